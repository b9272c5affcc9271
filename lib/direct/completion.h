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

DV_ALWAYS_INLINE void start_completion(struct dv_completion *out, uint64_t id, uint64_t qpn)
{
	out->id = id;
	memcpy((char *)out + offsetof(struct dv_completion, qpn), &qpn, sizeof(qpn));
}

/* Step over @count entries, which do not reach the end of the lap. */
DV_ALWAYS_INLINE void advance(struct dv_cq_state *cq, struct cq_ring *ring, size_t stride,
			      uint32_t count)
{
	ring->next += count * stride;
	ring->left -= count;
	cq->consumed += count;
}

static inline void step(struct dv_cq_state *cq, struct cq_ring *ring)
{
	advance(cq, ring, cq->stride, 1);
	if (!ring->left)
		*ring = (struct cq_ring){ ring->start, ring->start, cq->entries, ring->phase ^ 1 };
}

typedef enum taken take_fn(struct dv_cq_state *cq, const void *entry, struct dv_completion *out);

/*
 * Take entries of any kind one by one, from @done[@count] on. One that we cannot read ends the
 * poll; it waits for the next if there are completions to return first.
 */
DV_ALWAYS_INLINE int take_each(struct dv_cq_state *cq, struct cq_ring *ring, size_t flags_offset,
			       take_fn *take, struct dv_completion *done, int count, int max)
{
	while (count < max) {
		const uint8_t flags = __atomic_load_n(ring->next + flags_offset, __ATOMIC_RELAXED);
		enum taken taken;

		if ((flags ^ ring->phase) & 1)
			break;
		dv_host_acquire();
		taken = take(cq, ring->next, done + count);
		if (taken == UNREADABLE && count)
			break;
		step(cq, ring);
		if (taken == UNREADABLE)
			return refuse(EPROTO, "a completion has the unknown kind or format %#x",
				      flags);
		count += taken == REPORTED;
	}
	return count;
}

/* The most that a first pass may take: it stops short of the lap's last entry, and never wraps. */
DV_ALWAYS_INLINE int straight_run(const struct cq_ring *ring, int max)
{
	return MIN(max, (int)ring->left - 1);
}

DV_ALWAYS_INLINE bool peek_finds_entry(const struct dv_cq *cq)
{
	return !((*cq->next_flags ^ cq->phase) & 1);
}

/* Point dv_cq_poll()'s inline test at the byte that says whether the next entry is there. */
DV_ALWAYS_INLINE void aim_peek(struct dv_cq *cq, size_t flags_offset)
{
	const struct cq_ring *ring = cq->state->ring;

	cq->next_flags = (const uint8_t *)ring->next + flags_offset;
	cq->phase = ring->phase;
}

#endif
