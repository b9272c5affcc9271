/* SPDX-License-Identifier: BSD-2-Clause */
/* What a program needs for count.sh, which counts the instructions of functions named counted_*. */
#ifndef BENCH_COUNTED_H
#define BENCH_COUNTED_H

#include <stdarg.h>
#include <stdio.h>

#include <valgrind/callgrind.h>

/* Hidden from the compiler, which would otherwise inline such a function or rename a copy. */
#define COUNTED __attribute__((noinline, used)) static

enum {
	REPEATS = 3 /* of a case; the cheapest counts, since a late device can only add polls */
};

/* Until the first of these, callgrind runs the program several times faster. */
static inline void begin_case(void)
{
	CALLGRIND_START_INSTRUMENTATION;
	CALLGRIND_ZERO_STATS;
}

static inline __attribute__((format(printf, 2, 3))) void end_case(int operations, const char *name,
								  ...)
{
	char text[128];
	const int used = snprintf(text, sizeof(text), "%d ", operations);
	va_list arguments;

	va_start(arguments, name);
	vsnprintf(text + used, sizeof(text) - used, name, arguments);
	va_end(arguments);
	CALLGRIND_DUMP_STATS_AT(text);
}

#endif
