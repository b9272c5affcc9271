/* SPDX-License-Identifier: BSD-2-Clause */
/* dverbs explain: the cause and remedy of a failed completion, from its codes or from a log. */
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <common/wc_status.h>

#include "commands.h"
#include "explain.h"
#include "text.h"

static const char usage[] =
	"usage: dverbs explain [--nic efa|mlx5] STATUS [VENDOR_CODE]\n"
	"       dverbs explain [--nic efa|mlx5] 'LINES'\n"
	"\n"
	"Gives the cause and remedy of a failed completion. STATUS is a number, a name such as\n"
	"IBV_WC_RETRY_EXC_ERR, or its text. LINES are from the log of NCCL, aws-ofi-nccl,\n"
	"libfabric, UCX, Open MPI, SPDK, Mooncake, perftest or the kernel, or are mlx5's dump\n"
	"of a CQE. Lines that do not show a completion are refused.\n"
	"\n"
	"  --nic efa|mlx5  whose vendor code it is, where the text does not show that\n";

static const char *const nic_names[] = { [DV_NIC_EFA] = "EFA", [DV_NIC_MLX5] = "mlx5" };

enum {
	LONGEST_LINE = 4096,
};

#define COLOUR "0123456789;"
#define VENDOR_CODE "[ ,/]+(vend(or)?[ _]?(err|error|code)?[ =:]*)?" NUMBER "\\s*$"

/* Reads "STATUS [VENDOR_CODE]", each with or without its label. */
static void read_codes(const char *text, struct failure *failure)
{
	const char *start = find_match(text, "^\\s*(status[ =:]*)?").end;
	const char *end = find_match(start, VENDOR_CODE).start;
	char *status = text_of("%.*s", (int)(end ? end - start : LONGEST_LINE), start);

	failure->status = find_number(status, "^" NUMBER "\\s*$", 10);
	if (failure->status == UNKNOWN)
		failure->status = status_called(status);
	if (failure->status != UNKNOWN)
		failure->vendor = find_number(start, VENDOR_CODE, 10);
}

/* A flush only follows from another failure, and success is none. */
static int weight(const struct failure *failure)
{
	if (failure->status == UNKNOWN)
		return failure->refusal != NULL;
	return failure->status == IBV_WC_SUCCESS	? 2
	       : failure->status == IBV_WC_WR_FLUSH_ERR ? 3
							: 4;
}

/* Of several failures, this takes the first cause. @text is cut into its lines. */
static struct failure read_failure(char *text, enum dv_nic nic)
{
	const struct failure nothing = { nic, UNKNOWN, UNKNOWN, NULL };
	struct failure best = nothing;

	if (strlen(text) <= LONGEST_LINE)
		read_codes(text, &best);
	if (best.status != UNKNOWN)
		return best;
	read_cqe_dump(text, &best);
	for (char *line; (line = strsep(&text, "\n"));) {
		struct failure next = nothing;

		if (strlen(line) > LONGEST_LINE)
			errx(1, "a line has %zu bytes; the limit is %d", strlen(line),
			     LONGEST_LINE);
		read_log_line(line, &next);
		if (weight(&next) > weight(&best) ||
		    (next.status == best.status && best.vendor == UNKNOWN && next.vendor > 0 &&
		     next.status != UNKNOWN))
			best = next;
	}
	return best;
}

static void print_failure(const struct failure *failure)
{
	const bool has_vendor = failure->vendor > 0;
	/* An EFA code implies the status. If it implies another, one of them is mistyped. */
	const bool usable = failure->vendor <= UINT8_MAX &&
			    (failure->nic != DV_NIC_EFA ||
			     dv_efa_wc_status(failure->vendor) == failure->status);

	printf("IBV_WC_%s (%ld)", status_name(failure->status), failure->status);
	if (has_vendor)
		printf(", %s%svendor code %ld (%#lx)", nic_names[failure->nic] ?: "",
		       failure->nic ? " " : "", failure->vendor, failure->vendor);
	printf("\n%s\n", dv_explain(failure->nic, failure->status,
				    has_vendor && usable ? failure->vendor : 0));
	if (has_vendor && !failure->nic)
		puts("Nothing here shows which NIC gave the vendor code; --nic may tell you more.");
}

/*
 * The arguments as one text, in which a typed \n is a line break, a tab or CR is a space, and a
 * terminal's colours are left out.
 */
static char *join(char **words)
{
	size_t size;
	char *text;
	FILE *to = open_memstream(&text, &size);

	if (!to)
		err(1, "cannot hold the text");
	for (; *words; words++) {
		for (const char *at = *words; *at; at++) {
			const bool breaks = at[0] == '\\' && at[1] == 'n';

			if (at[0] == '\033' && at[1] == '[' &&
			    at[2 + strspn(at + 2, COLOUR)] == 'm') {
				at += 2 + strspn(at + 2, COLOUR);
				continue;
			}
			fputc(breaks ? '\n' : strchr("\t\r", *at) ? ' ' : *at, to);
			at += breaks;
		}
		fputc(' ', to);
	}
	if (fclose(to))
		err(1, "cannot hold the text");
	return text;
}

int explain_command(int argc, char **argv)
{
	static const struct option known[] = { { "nic", required_argument, NULL, 'n' },
					       { "help", no_argument, NULL, 'h' },
					       { 0 } };
	enum dv_nic nic = DV_NIC_ANY;
	struct failure failure;
	char *text;
	int option;

	while ((option = getopt_long(argc, argv, "h", known, NULL)) == 'n')
		nic = is_word(parse_nic(optarg), "efa") ? DV_NIC_EFA : DV_NIC_MLX5;
	if (option != -1 || optind == argc)
		exit_with_usage(usage, option);
	text = join(argv + optind);
	failure = read_failure(text, nic);
	free(text);
	if (failure.status == UNKNOWN)
		errx(1, "%s",
		     failure.refusal
			     ?: "that names no completion status; give its number or name, "
				"then any vendor code");
	if (failure.status > IBV_WC_GENERAL_ERR)
		errx(1, "there is no status %ld; they run from 0 to %d", failure.status,
		     IBV_WC_GENERAL_ERR);
	if (nic && failure.nic != nic)
		errx(1, "--nic says %s, but the text comes from %s", nic_names[nic],
		     nic_names[failure.nic]);
	print_failure(&failure);
	return 0;
}
