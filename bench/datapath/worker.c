/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Measures cases on one NIC and path, for `dverbs bench`, which sets up the simulator and the
 * provider. It prints a JSON object a case.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <jansson.h>

#include "measure.h"

static const struct bench_case cases[] = {
	{ "wr_write", .post = WRITE, .measured = WRITE },
	{ "wr_write_blueflame", .post = WRITE, .measured = WRITE, .blueflame = true,
	  .mlx5_only = true },
	{ "wr_write_x16", .post = WRITE_BATCHES, .measured = WRITE_BATCHES },
	{ "wr_write_imm_x16", .post = WRITE_IMM_BATCHES, .measured = WRITE_IMM_BATCHES },
	{ "wr_signal_x16", .post = WRITE_IMM_BATCHES, .measured = WRITE_IMM_BATCHES,
	  .lengths = EMPTY },
	{ "wr_write_list", .post = WRITE_LISTS, .measured = WRITE_LISTS, .lengths = ALIKE },
	{ "wr_send_inline", .post = SEND_INLINE, .measured = SEND_INLINE },
	{ "wr_send_sges", .post = SEND_SGES, .measured = SEND_SGES },
	{ "wr_fetch_add", .post = FETCH_ADD, .measured = FETCH_ADD, .lengths = ONE_WORD,
	  .mlx5_only = true },
	{ "post_send", .post = POST_SEND, .measured = POST_SEND, .blueflame = true,
	  .rc_only = true },
	{ "post_send_inline", .post = POST_SEND_INLINE, .measured = POST_SEND_INLINE,
	  .blueflame = true, .rc_only = true },
	{ "post_recv", .post = SEND_INLINE, .measured = POST_RECV },
	{ "poll_send", .post = WRITE, .measured = POLL_SENDS },
	{ "poll_send_singly", .post = WRITE, .measured = POLL_SENDS_SINGLY },
	{ "poll_recv", .post = SEND_INLINE, .measured = POLL_RECVS },
	{ "poll_mixed", .post = SEND_INLINE, .measured = POLL_SENDS, .one_cq = true },
	{ "poll_ex_send", .post = WRITE, .measured = POLL_SENDS, .extended_poll = true },
	{ "poll_empty", .measured = POLL_EMPTY },
	/* Before the many QPs, whose freed memory it would reuse unseen. */
	{ "create_qp", .measured = CREATE_QP, .manner = CREATING, .rc_only = true },
	{ "poll_send_many_qps", .post = WRITE_TO_EACH, .measured = POLL_SENDS, .many_senders = true,
	  .rc_only = true },
	{ "wr_write_two_threads", .post = WRITE, .measured = WRITE, .manner = TWO_THREADS },
};

#define CASES (sizeof(cases) / sizeof(*cases))

/* Marks the cases that @names lists, or all if it is empty. */
static void choose_cases(char **names, bool chosen[CASES])
{
	memset(chosen, !*names, CASES);
	for (; *names; names++) {
		size_t i = 0;

		while (i < CASES && strcasecmp(cases[i].name, *names) != 0)
			i++;
		if (i < CASES) {
			chosen[i] = true;
			continue;
		}
		fprintf(stderr, "dverbs bench: there is no case '%s'; the cases are", *names);
		for (i = 0; i < CASES; i++)
			fprintf(stderr, " %s", cases[i].name);
		fputc('\n', stderr);
		exit(2);
	}
}

static bool applies(const struct bench_case *what, const struct setup *setup, bool counting)
{
	if (setup->efa ? what->mlx5_only : what->rc_only && !setup->rc)
		return false;
	if (setup->unlocked && (what->manner != ALONE || what->many_senders))
		return false;
	if (what->manner == TWO_THREADS && sysconf(_SC_NPROCESSORS_ONLN) < 2)
		return false;
	return what->manner != TWO_THREADS || !counting;
}

static void print_result(const struct bench_case *what, const struct setup *setup,
			 const struct result *result)
{
	json_t *row = json_pack("{ss++ ss sI sf sI sI sI ss}", "case", what->name,
				setup->rc && !what->rc_only ? "_rc" : "",
				setup->unlocked ? "_td" : "", "transport",
				setup->efa  ? "srd"
				: setup->rc ? "rc"
					    : "dc",
				"ops", (json_int_t)result->ops, "ns", result->ns, "dump",
				(json_int_t)result->dump, "bytes", (json_int_t)result->bytes, "qps",
				(json_int_t)result->senders, "library", result->library);

	json_dumpf(row, stdout, JSON_COMPACT);
	puts("");
	fflush(stdout);
	json_decref(row);
}

static void run_cases(const struct path *path, const struct setup *setup, const bool chosen[CASES],
		      uint32_t rounds)
{
	for (size_t i = 0; i < CASES; i++) {
		struct result result;

		if (!chosen[i] || !applies(&cases[i], setup, !rounds))
			continue;
		result = measure(path, *setup, &cases[i], rounds ?: 1);
		if (result.ops)
			print_result(&cases[i], setup, &result);
	}
}

/* Arguments: NIC PATH ROUNDS [CASE...]. 0 rounds asks for what callgrind needs. */
int main(int argc, char **argv)
{
	struct setup setup = { 0 };
	const struct path *path;
	bool chosen[CASES];
	uint32_t rounds;

	if (argc < 4)
		errx(2, "run this through `dverbs bench`");
	setup.efa = !strcmp(argv[1], "efa");
	setup.stock = strcmp(argv[2], "verbs") != 0 && strcmp(argv[2], "direct") != 0;
	path = find_path(argv[2], setup.efa);
	if (!path)
		errx(2, "this program has no path %s", argv[2]);
	rounds = strtoul(argv[3], NULL, 10);
	choose_cases(argv + 4, chosen);
	for (int unlocked = 0; unlocked <= path->has_locks; unlocked++) {
		for (int rc = 0; rc <= !setup.efa; rc++) {
			setup.unlocked = unlocked;
			setup.rc = rc;
			run_cases(path, &setup, chosen, rounds);
		}
	}
	return 0;
}
