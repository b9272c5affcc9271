/* SPDX-License-Identifier: BSD-2-Clause */
/* Small helpers. */
#ifndef COMMON_UTIL_H
#define COMMON_UTIL_H

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <dverbs/hw/base.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define END_OF(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* 0 stays 0. */
static inline uint64_t round_up_pow2(uint64_t value)
{
	return value <= 1 ? value : UINT64_C(2) << (63 - __builtin_clzll(value - 1));
}

static inline uint64_t round_down_pow2(uint64_t value)
{
	return value ? UINT64_C(1) << (63 - __builtin_clzll(value)) : 0;
}

static inline size_t page_size(void)
{
	return sysconf(_SC_PAGESIZE);
}

/* How rdma-core reads a variable that is a switch. */
static inline bool is_switched_on(const char *variable)
{
	const char *value = getenv(variable);

	return value && strcmp(value, "0") != 0;
}

/*
 * Read a caller's struct, which may be from an older or a newer header than ours. Fields that it
 * lacks read as zero. False if it sets fields that we lack.
 */
static inline bool read_sized(void *ours, size_t our_size, const void *theirs, size_t their_size)
{
	memset(ours, 0, our_size);
	memcpy(ours, theirs, MIN(our_size, their_size));
	for (size_t i = our_size; i < their_size; i++)
		if (((const char *)theirs)[i])
			return false;
	return true;
}

/* Fill a caller's struct as far as it reaches. Fields that we lack become zero. */
static inline void write_sized(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, MIN(our_size, their_size));
}

#endif
