/* SPDX-License-Identifier: BSD-2-Clause */
/* The copy for short payloads, where a call to memcpy() would cost more than the bytes do. */
#ifndef DVERBS_COPY_H
#define DVERBS_COPY_H

#include <dverbs/hw/base.h>

/* The first and the last @size bytes, which may overlap, and so any length up to twice @size. */
DV_HW_INLINE void dv_copy_ends(uint8_t *to, const uint8_t *from, size_t len, size_t size)
{
	__builtin_memcpy(to, from, size);
	__builtin_memcpy(to + len - size, from + len - size, size);
}

/* Takes any length, and touches no byte outside either range. */
DV_HW_INLINE void dv_copy_short(void *destination, const void *source, size_t len)
{
	const uint8_t *from = (const uint8_t *)source;
	uint8_t *to = (uint8_t *)destination;

	if (len >= 16) {
		dv_copy_ends(to, from, len, 16);
		for (size_t end = 32; end < len; end += 16) {
			__builtin_memcpy(to + end - 16, from + end - 16, 16);
#ifndef __CUDA_ARCH__
			__asm__("" : "+r"(end)); /* or the compiler turns the loop into that call */
#endif
		}
	} else if (len >= 8) {
		dv_copy_ends(to, from, len, 8);
	} else if (len >= 4) {
		dv_copy_ends(to, from, len, 4);
	} else if (len) {
		*to = *from;
		if (len > 1)
			__builtin_memcpy(to + len - 2, from + len - 2, 2);
	}
}

#endif
