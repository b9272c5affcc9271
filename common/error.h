/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The text beside an error code. It names the argument, its value and the limit. Each library keeps
 * one for each thread. A program reads it with dv_last_error() or dvl_last_error(), or sets
 * DVERBS_VERBOSE to have each one printed.
 */
#ifndef COMMON_ERROR_H
#define COMMON_ERROR_H

#include <errno.h>
#include <stdlib.h>

#include <common/provider_ext.h>

#define COLD_PRINTF(format_at) __attribute__((cold, format(printf, format_at, (format_at) + 1)))

/* Leave a text, and set errno to @code without its sign. */
COLD_PRINTF(2) void leave_error(int code, const char *format, ...);

/*
 * The same as an expression, whose value is @code just as it was written: EINVAL where the verbs
 * ABI wants a positive errno, and -EINVAL in our own APIs. @code is read twice.
 */
#define refuse(code, ...) (leave_error(code, __VA_ARGS__), (code))
#define refuse_null(code, ...) (leave_error(code, __VA_ARGS__), NULL)

/* refuse() if @result, which is read once, is not 0. */
#define refuse_if(result, ...)                              \
	({                                                  \
		const int result_ = (result);               \
		result_ ? refuse(result_, __VA_ARGS__) : 0; \
	})

/* Refuses with @code if @bits, which the program knows as @name, has any but the @supported. */
int check_bits(int code, const char *name, uint64_t bits, uint64_t supported);

/* For a system call that has just set errno. Returns its negative. */
__attribute__((cold)) int refuse_errno(const char *action);

/*
 * For a full verbs queue, which callers meet in their retry loops: the text is only formatted if
 * someone reads it. @queue is a literal such as "send queue of QP". Returns ENOMEM.
 */
__attribute__((cold)) int refuse_full(const char *queue, uint32_t number, uint32_t depth);

/* This library's own text. */
const struct dv_error *own_error(void);

/* The clock that puts the texts of several libraries in order. */
uint64_t error_clock(void);

/* Zeroed memory for an object. NULL with a text that names @what. */
void *allocate(size_t size, const char *what);

/* Ends a create: @object, unless @err says that it is to be freed. */
static inline void *keep_unless(int err, void *object)
{
	if (!err)
		return object;
	free(object);
	return NULL;
}

/* Ends a destroy: frees @object unless @err, which it returns. */
static inline int free_unless(int err, void *object)
{
	if (!err)
		free(object);
	return err;
}

#endif
