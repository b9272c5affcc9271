/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps each thread's latest refusal. */
#include "refusal.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static bool verbose;

static _Thread_local struct {
	struct dv_refusal refusal;
	/* A full queue whose text is not formatted yet. */
	const char *full_queue;
	uint32_t number, depth;
} latest;

static __attribute__((constructor)) void read_environment(void)
{
	const char *setting = getenv("DVERBS_VERBOSE");

	verbose = setting && *setting && *setting != '0';
}

static void record(int err)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	latest.refusal.when_ns = now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
	if (verbose)
		fprintf(stderr, "dverbs: %s\n", last_refusal()->text);
	errno = err;
}

void leave_refusal(int err, const char *format, ...)
{
	va_list args;

	errno = err; /* for %m */
	va_start(args, format);
	vsnprintf(latest.refusal.text, sizeof(latest.refusal.text), format, args);
	va_end(args);
	latest.full_queue = NULL;
	record(err);
}

int refuse_full(const char *queue, uint32_t number, uint32_t depth)
{
	latest.full_queue = queue;
	latest.number = number;
	latest.depth = depth;
	record(ENOMEM);
	return ENOMEM;
}

const struct dv_refusal *last_refusal(void)
{
	if (latest.full_queue)
		snprintf(latest.refusal.text, sizeof(latest.refusal.text),
			 "the %s %u is full at its depth of %u; poll its completions to free slots",
			 latest.full_queue, latest.number, latest.depth);
	return &latest.refusal;
}

void *allocate(size_t size, const char *what)
{
	return calloc(1, size)
		       ?: refuse_null(ENOMEM, "out of memory for %s of %zu bytes", what, size);
}
