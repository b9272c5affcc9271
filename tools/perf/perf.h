/* SPDX-License-Identifier: BSD-2-Clause */
/* `dverbs perf`: its options and ranks (perf.c), two hosts (socket.c), and rank.c. */
#ifndef TOOLS_PERF_H
#define TOOLS_PERF_H

#include <stdbool.h>

#include <dverbs/link.h>

enum {
	PERF_MAX_RANKS = 256,
	PERF_MAX_SIZE = 1 << 30,
	PERF_MAX_MS = 60000,
};

/* What each rank tells the others. All follow the plan of rank 0. */
struct perf_card {
	char magic[12];
	uint32_t max_size, ms_per_size, verify;
	struct dvl_address address;
};

struct perf_rank {
	uint32_t index, count;
	bool crowded; /* the host has more ranks than CPUs */
	struct dvl_endpoint *ep;
	struct perf_card cards[PERF_MAX_RANKS];
};

/* These exit on failure. @place is [ADDRESS:]PORT, and HOST:PORT for the client. */
int perf_accept(const char *place);
int perf_connect(const char *place);
void perf_measure(struct perf_rank *rank);

#endif
