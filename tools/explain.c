/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs explain: the cause and remedy of a failed completion, from its codes or a log line. */
#include <err.h>
#include <getopt.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

#include <common/wc_status.h>
#include <dverbs/direct.h>

#include "commands.h"
#include "text.h"

static const char usage[] =
	"usage: dverbs explain [--nic efa|mlx5] STATUS [VENDOR_CODE]\n"
	"       dverbs explain [--nic efa|mlx5] 'LINE'\n"
	"\n"
	"Gives the cause and remedy of a failed completion. STATUS is a number or a name such as\n"
	"IBV_WC_RETRY_EXC_ERR; LINE is from the log of NCCL, UCX, libfabric or perftest.\n"
	"\n"
	"  --nic efa|mlx5  whose vendor code it is; otherwise the text and the codes decide\n";

#define NUMBER "(0x[0-9a-f]+|[0-9]+)\\b"
#define STATUS(name) [IBV_WC_##name] = #name

enum {
	UNKNOWN = -1,
	MOST_GROUPS = 4, /* in a pattern */
};

static const char *const status_names[] = {
	STATUS(SUCCESS),	   STATUS(LOC_LEN_ERR),
	STATUS(LOC_QP_OP_ERR),	   STATUS(LOC_EEC_OP_ERR),
	STATUS(LOC_PROT_ERR),	   STATUS(WR_FLUSH_ERR),
	STATUS(MW_BIND_ERR),	   STATUS(BAD_RESP_ERR),
	STATUS(LOC_ACCESS_ERR),	   STATUS(REM_INV_REQ_ERR),
	STATUS(REM_ACCESS_ERR),	   STATUS(REM_OP_ERR),
	STATUS(RETRY_EXC_ERR),	   STATUS(RNR_RETRY_EXC_ERR),
	STATUS(LOC_RDD_VIOL_ERR),  STATUS(REM_INV_RD_REQ_ERR),
	STATUS(REM_ABORT_ERR),	   STATUS(INV_EECN_ERR),
	STATUS(INV_EEC_STATE_ERR), STATUS(FATAL_ERR),
	STATUS(RESP_TIMEOUT_ERR),  STATUS(GENERAL_ERR),
};

struct failure {
	enum dv_nic nic;
	long status, vendor;
};

/* Where the last group of @pattern matches in @text, or NULL. */
static const char *find(const char *text, const char *pattern)
{
	const char *found = NULL;
	regmatch_t group[MOST_GROUPS + 1];
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE))
		errx(1, "no memory for a pattern");
	if (!regexec(&regex, text, regex.re_nsub + 1, group, 0))
		found = text + group[regex.re_nsub].rm_so;
	regfree(&regex);
	return found;
}

static long find_number(const char *text, const char *pattern)
{
	const char *digits = find(text, pattern);
	long number;
	char *end;

	if (!digits)
		return UNKNOWN;
	number = strtol(digits, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);
	if (number > UINT32_MAX)
		errx(1, "%.*s is too large for a status or a vendor code", (int)(end - digits),
		     digits);
	return number;
}

/* Logs use these words for much else. */
static bool is_vague(int status)
{
	return status == IBV_WC_SUCCESS || status == IBV_WC_FATAL_ERR ||
	       status == IBV_WC_GENERAL_ERR;
}

/* By its constant, or by the words of ibv_wc_status_str(). */
static long find_named_status(const char *text)
{
	for (int status = IBV_WC_GENERAL_ERR; status >= 0; status--) {
		const char *name = status_names[status], *words = ibv_wc_status_str(status);
		char *pattern =
			is_vague(status)
				? text_of("WC_%s\\b|(^\\s*|with error: )(%s|%s)\\s*($|[[0-9])",
					  name, name, words)
				: text_of("(WC_|\\b)(%s|%s)\\b", name, words);
		const bool named = find(text, pattern);

		free(pattern);
		if (named)
			return status;
	}
	return UNKNOWN;
}

static long find_status(const char *text)
{
	long status = find_number(text, "(status|completion.* with error)[ =:]+" NUMBER);

	if (status == UNKNOWN)
		status = find_named_status(text);
	if (status == UNKNOWN)
		status = find_number(text, "prov_errno[^0-9]*" NUMBER);
	/* A line of a log may start with a number too: a rank, or a date. */
	if (status == UNKNOWN && find(text, "^\\s*" NUMBER "[ ,/]*(vend.*|" NUMBER ")?\\s*$"))
		status = find_number(text, NUMBER);
	return status;
}

static long find_vendor_code(const char *text)
{
	/* "syndrom" is perftest's word for it. */
	const long code =
		find_number(text, "\\b(vend(or)?[ _]?(err|error|code)?|syndrom)[ =:]+" NUMBER);

	return code != UNKNOWN || find(text, "^\\s*(status|prov_errno)")
		       ? code
		       : find_number(text, "^\\s*\\w+[ ,/]+" NUMBER "\\s*$");
}

/* libfabric passes EFA's code on by itself, and aws-ofi-nccl prints it after its own. */
static bool read_libfabric_failure(const char *text, struct failure *failure)
{
	const long code = find_number(text, "(prov_errno[^0-9]*|RC: -?[0-9]+[.] Error: )" NUMBER);

	/* Over other NICs the number is a verbs status, and comes with its words. */
	if (code == UNKNOWN || failure->nic == DV_NIC_MLX5 || code == find_named_status(text))
		return false;
	if (code > UINT8_MAX)
		errx(1, "code %ld is libfabric's own, and comes from no completion", code);
	*failure = (struct failure){ DV_NIC_EFA, dv_efa_wc_status(code), code };
	return true;
}

static void read_failure(const char *text, struct failure *failure)
{
	const long syndrome = find_number(text, "\\bsynd(rome)?[ =:]+" NUMBER);

	if (read_libfabric_failure(text, failure))
		return;
	failure->vendor = find_vendor_code(text);
	failure->status = syndrome != UNKNOWN && syndrome <= UINT8_MAX
				  ? (long)dv_mlx5_wc_status(syndrome)
				  : find_status(text);
	if (!failure->nic && (syndrome != UNKNOWN || find(text, "mlx5")))
		failure->nic = DV_NIC_MLX5;
	/* EFA's vendor code implies its status; the two agree on mlx5 only by chance. */
	if (!failure->nic && failure->vendor > 0 && failure->vendor <= DV_EFA_FEATURE_MISMATCH &&
	    dv_efa_wc_status(failure->vendor) == failure->status)
		failure->nic = DV_NIC_EFA;
}

static void print_failure(const struct failure *failure)
{
	static const char *const nics[] = { "", "EFA ", "mlx5 " };

	printf("IBV_WC_%s (%ld)", status_names[failure->status], failure->status);
	if (failure->vendor > 0)
		printf(", %svendor code %ld (%#lx)", nics[failure->nic], failure->vendor,
		       failure->vendor);
	printf("\n%s\n", dv_explain(failure->nic, failure->status,
				    failure->vendor > UINT8_MAX ? 0 : failure->vendor));
}

int explain_command(int argc, char **argv)
{
	static const struct option known[] = { { "nic", required_argument, NULL, 'n' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	struct failure failure = { DV_NIC_ANY, UNKNOWN, UNKNOWN };
	size_t size;
	FILE *words;
	char *text;
	int option;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) == 'n')
		failure.nic = is_word(parse_nic(optarg), "efa") ? DV_NIC_EFA : DV_NIC_MLX5;
	if (option != -1 || optind == argc)
		exit_with_usage(usage, option);
	words = open_memstream(&text, &size);
	if (!words)
		err(1, "cannot hold the text");
	for (int i = optind; i < argc; i++)
		fprintf(words, "%s ", argv[i]);
	fclose(words);
	read_failure(text, &failure);
	free(text);
	if (failure.status == UNKNOWN)
		errx(1, "that names no completion status; give its number or name, then any vendor "
			"code");
	if (failure.status > IBV_WC_GENERAL_ERR)
		errx(1, "there is no status %ld; they run from 0 to %d", failure.status,
		     IBV_WC_GENERAL_ERR);
	print_failure(&failure);
	return 0;
}
