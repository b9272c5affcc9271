/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of `dverbs bench` share. */
#ifndef TOOLS_BENCH_H
#define TOOLS_BENCH_H

#include <stdbool.h>

#include <jansson.h>

/* One worker process: a NIC, and a way to drive it. */
struct bench_job {
	const char *nic;
	const char *path;
	const char *provider;
	const char *worker;
	const char *rounds;
	char **cases; /* ends with NULL; all of them if it is empty */
};

/* bench_job.c: appends the job's rows to @rows. Returns 0, or the worker's exit status. */
int run_bench_job(const struct bench_job *job, bool count_instructions, json_t *rows);
bool have_callgrind(void);

/* bench_table.c */
void print_bench_table(const char *nic, const json_t *rows);

#endif
