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

#define UNLOCKED "_td"

static const struct bench_case cases[] = {
	{ "post_send", .post = POST_SEND, .measured = POST_SEND, .blueflame = true },
	{ "post_send_inline", .post = POST_SEND_INLINE, .measured = POST_SEND_INLINE,
	  .blueflame = true },
	{ "wr_write", .post = WRITE, .measured = WRITE },
	{ "wr_write_blueflame", .post = WRITE, .measured = WRITE, .blueflame = true },
	{ "wr_write_x16", .post = WRITE_BATCHES, .measured = WRITE_BATCHES },
	{ "post_recv", .post = SEND, .measured = POST_RECV },
	{ "poll_send", .post = POST_SEND, .measured = POLL_SENDS },
	{ "poll_recv", .post = SEND, .measured = POLL_RECVS },
	{ "poll_ex_send", .post = POST_SEND, .measured = POLL_SENDS, .extended_poll = true },
	{ "poll_empty", .measured = POLL_EMPTY },
	/* Before the many QPs, whose freed memory it would reuse unseen. */
	{ "create_qp", .measured = CREATE_QP, .manner = CREATING },
	{ "poll_send_many_qps", .post = WRITE_TO_EACH, .measured = POLL_SENDS,
	  .many_senders = true },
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
	if (setup->efa && what->blueflame && what->measured == WRITE)
		return false;
	if (setup->unlocked && (what->manner != ALONE || what->many_senders))
		return false;
	if (what->manner == TWO_THREADS && sysconf(_SC_NPROCESSORS_ONLN) < 2)
		return false;
	return what->manner != TWO_THREADS || !counting;
}

static void print_result(const char *name, const struct setup *setup, const struct result *result)
{
	json_t *row =
		json_pack("{ss+ sI sf sI sI sI ss}", "case", name, setup->unlocked ? UNLOCKED : "",
			  "ops", (json_int_t)result->ops, "ns", result->ns, "dump",
			  (json_int_t)result->dump, "bytes", (json_int_t)result->bytes, "qps",
			  (json_int_t)result->senders, "library", result->library);

	json_dumpf(row, stdout, JSON_COMPACT);
	puts("");
	fflush(stdout);
	json_decref(row);
}

/* Arguments: NIC PATH ROUNDS [CASE...]. 0 rounds asks for what callgrind needs. */
int main(int argc, char **argv)
{
	struct setup setup = { .len = sizeof(uint64_t) };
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
		setup.unlocked = unlocked;
		for (size_t i = 0; i < CASES; i++) {
			struct result result;

			if (!chosen[i] || !applies(&cases[i], &setup, !rounds))
				continue;
			result = measure(path, setup, &cases[i], rounds ?: 1);
			if (result.ops)
				print_result(cases[i].name, &setup, &result);
		}
	}
	return 0;
}
