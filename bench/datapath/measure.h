/* SPDX-License-Identifier: BSD-2-Clause */
/* Rounds of a case: each is prepared, measured with the device stopped, then checked. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include "path.h"

enum manner {
	ALONE,
	TWO_THREADS,
	CREATING
};

enum lengths {
	VARYING, /* from 9 to MOST_BYTES */
	EMPTY,
	ONE_WORD,
	ALIKE
};

struct bench_case {
	const char *name;
	enum step post; /* what makes the traffic, if any */
	enum step measured;
	enum manner manner;
	enum lengths lengths;
	bool blueflame, extended_poll, many_senders, one_cq;
	bool mlx5_only, rc_only;
};

struct result {
	uint32_t ops; /* under the clock; 0 if the path cannot do the case */
	double ns;    /* an operation, in the best round */
	long dump;    /* under callgrind, the dump that holds the last good lap; else -1 */
	long bytes;   /* CREATING: address space for each QP */
	uint32_t senders;
	const char *library;
};

/* Exits with a message if an operation failed, or did not do what it should. */
struct result measure(const struct path *path, struct setup setup, const struct bench_case *what,
		      uint32_t rounds);

#endif
