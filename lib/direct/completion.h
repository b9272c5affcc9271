/* SPDX-License-Identifier: BSD-2-Clause */
/* What the polls of both NICs share. */
#ifndef DIRECT_COMPLETION_H
#define DIRECT_COMPLETION_H

#include "internal.h"

enum taken {
	DROPPED, /* stale, or a success that nobody asked for */
	REPORTED,
	UNREADABLE,
};

static_assert(DV_SENT == 0 && IBV_WC_SUCCESS == 0, "a send that succeeded is zeros after its QP");

DV_ALWAYS_INLINE void start_completion(struct dv_completion *out, uint64_t id, uint32_t qpn)
{
	const uint64_t qpn_and_zeros = qpn;

	out->id = id;
	memcpy((char *)out + offsetof(struct dv_completion, qpn), &qpn_and_zeros,
	       sizeof(qpn_and_zeros));
}

/*
 * Count an entry that was taken on its own, and say whether to step over it. One that we cannot
 * read ends the poll; it waits for the next if there are completions to return first.
 */
DV_ALWAYS_INLINE bool step_over(enum taken taken, uint8_t flags, int *count, int *max)
{
	if (taken != UNREADABLE) {
		*count += taken == REPORTED;
		return true;
	}
	if (*count)
		return false;
	*count = *max = refuse(EPROTO, "a completion has the unknown kind or format %#x", flags);
	return true;
}

DV_ALWAYS_INLINE void wrap_ring(struct cq_ring *ring)
{
	if (dv_unlikely(ring->next == ring->end)) {
		ring->next = ring->start;
		ring->phase ^= 1;
	}
}

/* Point dv_cq_poll()'s inline test at the byte that says whether the next entry is there. */
DV_ALWAYS_INLINE void aim_peek(struct dv_cq *cq, size_t flags_offset)
{
	const struct cq_ring *ring = cq->state->ring;

	cq->next_flags = (const uint8_t *)ring->next + flags_offset;
	cq->phase = ring->phase;
}

#endif
