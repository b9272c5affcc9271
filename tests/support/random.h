/* SPDX-License-Identifier: BSD-2-Clause */
/* Seeded random numbers. Any value will do for the state. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include <stdint.h>

/* A Weyl sequence, scrambled by folding a 128-bit product. */
static inline uint64_t test_random(uint64_t *state)
{
	uint64_t step = *state += UINT64_C(0xa0761d6478bd642f);
	unsigned __int128 product = (unsigned __int128)step * (step ^ UINT64_C(0xe7037ed1a0b428db));

	return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

#endif
