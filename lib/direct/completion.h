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

/* What to add to a QP number for the word of a completion that holds it. */
#define COMPLETION_TRAITS(kind, flags) ((uint64_t)(kind) << 32 | (uint64_t)(flags) << 40)

DV_ALWAYS_INLINE void start_completion(struct dv_completion *out, uint64_t id, uint64_t qpn)
{
	out->id = id;
	memcpy((char *)out + offsetof(struct dv_completion, qpn), &qpn, sizeof(qpn));
}

/* One load of an aligned word that the device may be writing. A volatile one costs gcc a lea. */
DV_ALWAYS_INLINE uint64_t load_word(const void *at)
{
	uint64_t word;

	memcpy(&word, __builtin_assume_aligned(at, sizeof(word)), sizeof(word));
	return dv_summed(word);
}

static inline void step(struct dv_cq_state *cq, struct cq_ring *ring)
{
	const bool wraps = ring->next == ring->last;

	ring->next = wraps ? ring->start : ring->next + cq->stride;
	ring->phase ^= wraps;
	cq->consumed++;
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
			return refuse(-EPROTO, "a completion has the unknown kind or format %#x",
				      flags);
		count += taken == REPORTED;
	}
	return count;
}

/*
 * A poll makes up to three passes: over plain sends, over plain entries of any kind, and over the
 * rest. The first two are runs, which stop short of the lap's last entry. A run's loop has one
 * counter, which goes up to 0: the bytes to the end of the caller's array.
 */
typedef int pass_fn(struct dv_cq *cq, struct dv_completion *done, int max, int count);

struct run {
	const char *entries_end;
	char *done_end;
	ptrdiff_t bytes;
};

DV_ALWAYS_INLINE struct run plan_run(const struct cq_ring *ring, ptrdiff_t stride,
				     struct dv_completion *done, int max)
{
	const size_t scale = stride / sizeof(*done);
	const ptrdiff_t straight = (size_t)(ring->last - ring->next) / scale;
	const ptrdiff_t bytes = MIN(max * (ptrdiff_t)sizeof(*done), straight);

	/* Said this way, the compiler sees that there is no loop. */
	if (__builtin_constant_p(max) && max == 1)
		return (struct run){ ring->next + stride, (char *)(done + 1),
				     straight ? sizeof(*done) : 0 };
	return (struct run){ (const char *)dv_summed((uintptr_t)ring->next + bytes * scale),
			     (char *)dv_summed((uintptr_t)done + bytes), bytes };
}

DV_ALWAYS_INLINE const void *entry_of(struct run run, ptrdiff_t stride, ptrdiff_t at)
{
	return run.entries_end + at * (stride / (ptrdiff_t)sizeof(struct dv_completion));
}

DV_ALWAYS_INLINE struct dv_completion *completion_of(struct run run, ptrdiff_t at)
{
	return (struct dv_completion *)(run.done_end + at);
}

/* Steps over the entries before @at, and returns the number of completions. */
DV_ALWAYS_INLINE int end_run(struct dv_cq *cq, struct dv_cq_state *state, struct run run,
			     ptrdiff_t stride, ptrdiff_t at, size_t flags_offset)
{
	char *next = (char *)entry_of(run, stride, at);

	state->consumed += (size_t)(next - state->ring->next) / stride;
	state->ring->next = next;
	cq->next_flags = (const uint8_t *)next + flags_offset;
	return (size_t)(run.bytes + at) / sizeof(struct dv_completion);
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
