/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One line of a log. Numbers called "status", "error" or "syndrome" are everywhere: in exit codes,
 * firmware commands and connection events. So a number counts only in a form that is known to
 * report a completion.
 */

#include <common/wc_status.h>

#include "explain.h"

#define IS "[ =:(\"]+"
#define SYNDROME "\\bsynd(rome?)?" IS NUMBER
#define VENDOR_FIELD "\\bvend(or)?[ _]?(err|synd)"
#define STATUS_FIELD "\\bstatus( number)?" IS NUMBER
/* bnxt_re prints wr_id[N] and cxgb4 wrid.hi, each beside a status of the hardware's own. */
#define WR_ID_FIELD "\\bwr_?id\\b([^.[]|$)"

/* A line that matches @context holds the number in the last group of @pattern. */
struct form {
	const char *context, *pattern;
};

static const struct form status_forms[] = {
	/* NCCL */
	{ "got (probing )?completion", "(status|with error)[ =]+" NUMBER },
	/* Programs that print a struct ibv_wc, such as Open MPI, perftest and IPoIB */
	{ "\\bvend(or)?_?err|" WR_ID_FIELD, STATUS_FIELD },
	{ "(completion|\\b(cqe?|wc|qpn?|opcode)\\b).*" VENDOR_FIELD, STATUS_FIELD },
	{ "\\b(wc|work completion)\\b",
	  "\\b(wc(\\[\\w+\\])?|work completion)( error| failed)?( with)?(->|[ ._:,]+)status" IS
		  NUMBER },
	/* The kernel's mlx5 driver */
	{ ", message: ", "\\bwc error: " NUMBER },
	/* NVMe, iSER and SRP, whatever the text was in that kernel; SRP's target, and RDS */
	{ "\\bfor cqe\\b|\\bvend_err\\b", "(status|failure:) [a-z ]+ \\(([0-9]+)\\)" },
	{ "\\bib_srpt?\\b", "(failed (send|receive)|ioctx \\w+( failed)? with) status " NUMBER },
	{ "\\brds/ib: ", "completion on .* had status " NUMBER },
	/* SPDK, rping and NVSHMEM */
	{ "\\bcq completion|poll_cq",
	  "(cq completion (error|failed)|poll_cq failed,) status" IS NUMBER },
};

/* The CQE's own code, which only UCX, SPDK, DOCA, NVSHMEM and the kernel print, for mlx5. */
static const struct form syndrome_forms[] = {
	{ SYNDROME "[ ,]+vend", SYNDROME },
	{ "task 0x[0-9a-f]+, wc status [0-9]+, core ", "wc status " NUMBER },
};

/* The kernel prints some of these in hexadecimal without 0x. */
static const struct vendor_form {
	const char *pattern;
	int base;
} vendor_forms[] = {
	{ "\\b(vend_err|vendor syndrome)" IS "(0x[0-9a-f]+|[0-9a-f]+)\\b", 16 },
	{ "\\bvendor code=(0x[0-9a-f]+|[0-9a-f]+)\\b", 16 }, /* MVAPICH */
	/* UCX may leave out the space before it. */
	{ "(\\bvend|vendor[ _]?err(or)?(_synd| code)?)" IS NUMBER, 10 },
	{ "completion with error on qp .* syndrome " NUMBER, 10 }, /* UCX 1.2 */
	{ "wr_id [0-9]+ syndrom " NUMBER, 10 },			   /* perftest */
	{ "\\([0-9]+/(0x[0-9a-f]+)\\)", 16 },			   /* NFS */
};

/* The provider's own code in a libfabric completion. */
static const char *const provider_code_forms[] = {
	"(prov_err(no)?|provider (errno|err_code))[ =:]+" NUMBER,
	"rc: -?[0-9]+[.]( flags: -?[0-9]+[.])? error: " NUMBER, /* aws-ofi-nccl */
	/* After its text, which may hold brackets and addresses. */
	"(prov_err(no)?:|err: -?[0-9]+, message:|(send|receive) error:?) .* \\(([0-9]+)\\)",
};

static enum dv_nic find_nic(const char *line)
{
	/* A bare "efa" may be part of a host name or GID. udev names an EFA "rdmap...". */
	const bool efa = matches(line, ":efa:[a-z_]+:|\\befa_[0-9]+\\b|\\b(efa|rxr)_\\w+\\(\\)|"
				       "\\brxr_cq_|\\befa (addr|cq|internal|provider)\\b|"
				       "\\brdmap[0-9]+s[0-9]");
	const bool mlx5 = matches(line, "mlx5(_[0-9a-z]|:)");

	/* NCCL's own transport needs RC, which EFA lacks. */
	if (!mlx5 && matches(line, "\\bnet/ib"))
		return DV_NIC_ANY;
	return efa == mlx5 ? DV_NIC_ANY : efa ? DV_NIC_EFA : DV_NIC_MLX5;
}

static long read_forms(const char *line, const struct form *forms, size_t count)
{
	long number = UNKNOWN;

	for (size_t i = 0; i < count && number == UNKNOWN; i++)
		if (matches(line, forms[i].context))
			number = find_number(line, forms[i].pattern, 10);
	return number;
}

static long find_vendor_code(const char *line)
{
	long code = UNKNOWN;

	for (size_t i = 0; i < COUNT(vendor_forms) && code == UNKNOWN; i++)
		code = find_number(line, vendor_forms[i].pattern, vendor_forms[i].base);
	return code;
}

static bool read_syndrome(const char *line, struct failure *failure)
{
	long syndrome = read_forms(line, syndrome_forms, COUNT(syndrome_forms));

	if (syndrome != UNKNOWN)
		failure->nic = DV_NIC_MLX5;
	else if (matches(line, "\\b(cqe (with )?error|error cqe)\\b") &&
		 !matches(line, VENDOR_FIELD) && failure->nic == DV_NIC_MLX5)
		syndrome = find_number(line, SYNDROME, 10);
	if (syndrome <= 0 || syndrome > UINT8_MAX)
		return false;
	failure->status = dv_mlx5_wc_status(syndrome);
	return true;
}

static void take_efa_code(long code, struct failure *failure)
{
	*failure = (struct failure){ DV_NIC_EFA, dv_efa_wc_status(code), code, NULL };
}

/*
 * libfabric passes on a number whose meaning depends on the provider and its release: a verbs
 * status, an EFA code, or a code of its own or of another kind of NIC.
 */
static void read_provider_code(const char *line, long code, struct failure *failure)
{
	const long status = find_status_text(line);
	bool certain;
	const long named = find_efa_text(line, &certain);

	if (named != UNKNOWN && (certain || named == code))
		take_efa_code(named, failure);
	else if (status != UNKNOWN)
		failure->status = status;
	else if (code > UINT8_MAX || !code)
		failure->refusal = "that code is libfabric's own, and is no completion status";
	else if (matches(line, "rxr_cq_handle_[tr]x_error"))
		failure->refusal =
			"libfabric 1.9 prints EFA's code there, but 1.10 to 1.12 print a "
			"verbs status; give the number as the one or the other";
	else if (failure->nic == DV_NIC_MLX5 || matches(line, "rxr_cq_write_[tr]x_error|:verbs:"))
		failure->status = code;
	else if (failure->nic == DV_NIC_EFA)
		take_efa_code(code, failure);
	else
		failure->refusal = "that code depends on libfabric's provider, which the line does "
				   "not show; add --nic if you know the NIC";
}

static bool read_libfabric(const char *line, struct failure *failure)
{
	long code = UNKNOWN;
	bool certain;

	for (size_t i = 0; i < COUNT(provider_code_forms) && code == UNKNOWN; i++)
		code = find_number(line, provider_code_forms[i], 10);
	if (code != UNKNOWN) {
		read_provider_code(line, code, failure);
		return true;
	}
	code = find_efa_text(line, &certain);
	if (!certain &&
	    (code == UNKNOWN || failure->nic != DV_NIC_EFA ||
	     !matches(line, "cq error|completion status|completed with err|cq_readerr")))
		return false;
	take_efa_code(code, failure);
	return true;
}

void read_log_line(const char *line, struct failure *failure)
{
	/* Connection events and asynchronous events borrow the words of completions. */
	if (matches(line, "eq_readerr|:verbs:eq:|\\basync\\w* (fatal )?event"))
		return;
	failure->nic = find_nic(line) ?: failure->nic;
	failure->vendor = find_vendor_code(line);
	if (read_syndrome(line, failure))
		return;
	failure->status = read_forms(line, status_forms, COUNT(status_forms));
	if (failure->status == UNKNOWN && !read_libfabric(line, failure))
		failure->status = find_status_text(line);
}
