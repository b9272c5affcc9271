/* SPDX-License-Identifier: BSD-2-Clause */
/* What the posts and polls of both providers are written with. */
#ifndef PROVIDERS_DATAPATH_H
#define PROVIDERS_DATAPATH_H

#include <string.h>

#include <infiniband/verbs.h>

#include "lock.h"

#define COLD __attribute__((cold, noinline))
#define OUT_OF_LINE __attribute__((noinline))

/* Has the compiler keep a value as it is, where it would work it out again for each use. */
#define KEEP_IN_REGISTER(variable) __asm__("" : "+r"(variable))

/* The same for a loop's counter, from which clang would derive several others. */
#ifdef __clang__
#define KEEP_ONE_COUNTER(variable) KEEP_IN_REGISTER(variable)
#else
#define KEEP_ONE_COUNTER(variable) ((void)0)
#endif

/* For the extended CQ @ex. */
#define DEFINE_READER(type, field, value)              \
	static type read_##field(struct ibv_cq_ex *ex) \
	{                                              \
		return value;                          \
	}

/* By a 16-bit load, where a cast would add an instruction. */
DV_ALWAYS_INLINE uint16_t low_half(const uint32_t *counter)
{
	uint16_t half;

	memcpy(&half, counter, sizeof(half));
	return half;
}

/* Sets two neighbouring 32-bit fields of a completion, from @field on, by one store. */
#define PUT_PAIR(wc, field, first, second)                    \
	memcpy((char *)(wc) + offsetof(struct ibv_wc, field), \
	       &(uint64_t){ (first) | (uint64_t)(second) << 32 }, sizeof(uint64_t))

/* The same for 16 bytes. */
typedef uint32_t four_words __attribute__((vector_size(16), aligned(4), may_alias));
#define PUT_VECTOR(wc, field, vector) \
	(*(four_words *)((char *)(wc) + offsetof(struct ibv_wc, field)) = (four_words)(vector))

#endif
