/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of `dverbs bench` share. */
#ifndef TOOLS_BENCH_H
#define TOOLS_BENCH_H

#include "text.h"

/* One worker process: a NIC, and a way to drive it. */
struct bench_job {
	const char *nic;
	const char *path;
	const char *provider;
	char *worker;
	char **cases;	/* ends with NULL; all of them if it is empty */
	json_t *best;	/* by case, what the worker printed for its quickest round */
	json_t *counts; /* by case, instructions an operation */
};

/* job.c: the first two return 0, or the worker's exit status. */
int time_bench_job(struct bench_job *job, long rounds);
int count_bench_job(struct bench_job *job);
void append_bench_rows(const struct bench_job *job, json_t *rows);
bool have_callgrind(void);

/* table.c */
void print_bench_table(const char *nic, const json_t *rows);

#endif
