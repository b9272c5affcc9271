/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs explain: the cause and remedy of a failed completion, from its codes or a log line. */
#include <err.h>
#include <getopt.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

#include <dverbs/direct.h>
#include <dverbs/wc_status.h>

#include "commands.h"

static const char usage[] =
	"usage: dverbs explain [--nic efa|mlx5] STATUS [VENDOR_CODE]\n"
	"       dverbs explain [--nic efa|mlx5] 'A LINE FROM THE LOG OF NCCL, UCX OR LIBFABRIC'\n"
	"\n"
	"STATUS is a number or a name such as IBV_WC_RETRY_EXC_ERR.\n";

#define NUMBER "(0x[0-9a-f]+|[0-9]+)\\b"
#define STATUS(name) [IBV_WC_##name] = #name

enum {
	UNKNOWN = -1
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

/* The number that the last group of @pattern matches in @text. */
static long find_number(const char *text, const char *pattern)
{
	long number = UNKNOWN;
	regmatch_t group[4];
	regex_t regex;

	if (regcomp(&regex, pattern, REG_EXTENDED | REG_ICASE))
		errx(1, "no memory for a pattern");
	if (!regexec(&regex, text, regex.re_nsub + 1, group, 0)) {
		const char *digits = text + group[regex.re_nsub].rm_so;

		number = strtol(digits, NULL, strncasecmp(digits, "0x", 2) ? 10 : 16);
	}
	regfree(&regex);
	return number;
}

/* The last match wins, since RNR_RETRY_EXC_ERR holds RETRY_EXC_ERR. */
static long find_named_status(const char *text)
{
	long status = UNKNOWN;

	for (int i = IBV_WC_SUCCESS; i <= IBV_WC_GENERAL_ERR; i++)
		if (strcasestr(text, status_names[i]) || strcasestr(text, ibv_wc_status_str(i)))
			status = i;
	return status;
}

static void read_failure(const char *text, struct failure *failure)
{
	const long syndrome = find_number(text, "\\bsynd(rome)?[ =:]+" NUMBER);
	/* libfabric passes EFA's code on by itself, and aws-ofi-nccl prints it after its own. */
	const long efa_code =
		find_number(text, "(prov_errno[^0-9]*|RC: -?[0-9]+[.] Error: )" NUMBER);

	failure->vendor = find_number(text, "\\bvend(or)?[ _]?(err|error|code)?[ =:]+" NUMBER);
	if (failure->vendor == UNKNOWN)
		failure->vendor = find_number(text, "^\\s*\\w+[ ,/]+" NUMBER "\\s*$");
	if (efa_code > UINT8_MAX && failure->nic != DV_NIC_MLX5)
		errx(1, "code %ld is libfabric's own, and comes from no completion", efa_code);
	if (efa_code != UNKNOWN && failure->nic != DV_NIC_MLX5) {
		*failure = (struct failure){ DV_NIC_EFA, dv_efa_wc_status(efa_code), efa_code };
		return;
	}
	if (!failure->nic && (syndrome != UNKNOWN || strcasestr(text, "mlx5")))
		failure->nic = DV_NIC_MLX5;
	failure->status = syndrome != UNKNOWN && syndrome <= UINT8_MAX
				  ? (long)dv_mlx5_wc_status(syndrome)
				  : find_named_status(text);
	if (failure->status == UNKNOWN)
		failure->status = find_number(
			text, "(status[ =:]+|with error[ =:]+|prov_errno[^0-9]*)" NUMBER);
	if (failure->status == UNKNOWN)
		failure->status = find_number(text, "^\\s*" NUMBER);
	/* EFA's vendor code implies its status; the two agree on mlx5 only by chance. */
	if (!failure->nic && failure->vendor > 0 && failure->vendor <= DV_EFA_FEATURE_MISMATCH &&
	    dv_efa_wc_status(failure->vendor) == failure->status)
		failure->nic = DV_NIC_EFA;
}

static enum dv_nic parse_nic(const char *name)
{
	if (!strcasecmp(name, "efa"))
		return DV_NIC_EFA;
	if (strcasecmp(name, "mlx5") != 0)
		errx(EXIT_USAGE, "there is no NIC '%s'; the NICs are efa and mlx5", name);
	return DV_NIC_MLX5;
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
		failure.nic = parse_nic(optarg);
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
		errx(1, "that names no completion status; give its number or name");
	if (failure.status > IBV_WC_GENERAL_ERR)
		errx(1, "there is no status %ld; they run from 0 to %d", failure.status,
		     IBV_WC_GENERAL_ERR);
	print_failure(&failure);
	return 0;
}
