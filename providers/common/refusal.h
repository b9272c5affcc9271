/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The text beside an error code. It names the argument, its value and the limit. A program reads
 * it with dv_last_error(), or sets DVERBS_VERBOSE to have each one printed.
 */
#ifndef PROVIDERS_REFUSAL_H
#define PROVIDERS_REFUSAL_H

#include <errno.h>
#include <stdlib.h>

#include <dverbs/provider_ext.h>

#define REFUSAL(format_at) __attribute__((cold, format(printf, format_at, (format_at) + 1)))

/* Leave a text, and set errno. */
REFUSAL(2) void leave_refusal(int err, const char *format, ...);

/* The same as an expression, for functions that return an errno or a pointer. err is read twice. */
#define refuse(err, ...) (leave_refusal(err, __VA_ARGS__), (err))
#define refuse_null(err, ...) (leave_refusal(err, __VA_ARGS__), NULL)

/*
 * For a full queue, which callers meet in their retry loops: the text is only formatted if someone
 * reads it. queue is a literal such as "send queue of QP". Returns ENOMEM.
 */
__attribute__((cold)) int refuse_full(const char *queue, uint32_t number, uint32_t depth);

const struct dv_refusal *last_refusal(void);

/* Zeroed memory for an object. NULL with a text that names what. */
void *allocate(size_t size, const char *what);

#endif
