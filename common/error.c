/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps each thread's latest error text. */
#include "error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "setting.h"

static bool verbose;

static _Thread_local struct {
	struct dv_error error;
	/* A full queue whose text is not formatted yet. */
	const char *full_queue;
	uint32_t number, depth;
} latest;

static __attribute__((constructor)) void read_environment(void)
{
	/* A value that is neither on nor off turns printing on, so that its refusal is seen. */
	verbose = true;
	verbose = read_switch("DVERBS_VERBOSE", false) != 0;
}

uint64_t error_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void record(int code)
{
	latest.error.when_ns = error_clock();
	if (verbose)
		fprintf(stderr, "dverbs: %s\n", own_error()->text);
	errno = abs(code);
}

void leave_error(int code, const char *format, ...)
{
	/* An argument may be the text that this one replaces. */
	char text[sizeof(latest.error.text)];
	va_list args;

	errno = abs(code); /* for %m */
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(latest.error.text, text, sizeof(text));
	latest.full_queue = NULL;
	record(code);
}

int refuse_errno(const char *action)
{
	const int code = errno > 0 ? -errno : -EIO;

	return refuse(code, "cannot %s: %m", action);
}

int check_bits(int code, const char *name, uint64_t bits, uint64_t supported)
{
	if (!(bits & ~supported))
		return 0;
	if (!supported)
		return refuse(code, "%s %#" PRIx64 ": no bit is defined", name, bits);
	return refuse(code, "%s %#" PRIx64 ": only bits %#" PRIx64 " are supported", name, bits,
		      supported);
}

int refuse_full(const char *queue, uint32_t number, uint32_t depth)
{
	latest.full_queue = queue;
	latest.number = number;
	latest.depth = depth;
	record(ENOMEM);
	return ENOMEM;
}

const struct dv_error *own_error(void)
{
	if (latest.full_queue)
		snprintf(latest.error.text, sizeof(latest.error.text),
			 "the %s %u is full at its depth of %u; poll its completions to free slots",
			 latest.full_queue, latest.number, latest.depth);
	return &latest.error;
}

void *allocate(size_t size, const char *what)
{
	return calloc(1, size)
		       ?: refuse_null(ENOMEM, "out of memory for %s of %zu bytes", what, size);
}
