/* SPDX-License-Identifier: BSD-2-Clause */
/* What ibv_post_send() and ibv_wr_*() share: checks, and the stores to the device. */
#ifndef EFA_SEND_H
#define EFA_SEND_H

#include "qp.h"

enum {
	EFA_GOOD_FLAGS = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
};

enum efa_sq_traits {
	EFA_SQ_WIDE = 1 << 0,
	EFA_SQ_TAGGED = 1 << 1,
};

/* Posts are compiled once for each combination of traits, which then indexes a table. */
#define EFA_FOR_ALL_TRAITS(X) X(0) X(1) X(2) X(3)

static inline unsigned int efa_sq_traits(const struct efa_sq *sq)
{
	return (sq->wqe_size == DV_EFA_WIDE_WQE_SIZE ? EFA_SQ_WIDE : 0) |
	       (sq->queue.tags.free ? EFA_SQ_TAGGED : 0);
}

/* send.c. Those that return an errno leave a text. */

/* After efa_sq_admits() has failed: looks for new room, beside @pending requests not yet rung. */
int efa_sq_admit_slowly(struct efa_qp *qp, unsigned int flags, uint32_t pending);
int efa_sq_check_inline(const struct efa_qp *qp, size_t bytes);
COLD int efa_sq_refuse_null_ah(const struct efa_qp *qp);

/* False if that leaves it below 0. */
DV_ALWAYS_INLINE bool efa_count_down(int32_t *count)
{
#if defined(__x86_64__) && defined(__clang__) && !defined(__SANITIZE_THREAD__)
	bool negative;

	/* clang makes four instructions of the portable form. */
	__asm__("subl $1, %0" : "+m"(*count), "=@ccs"(negative));
	return !negative;
#else
	return --*count >= 0;
#endif
}

/* Checks owner, state and flags, and takes room for a request. */
DV_ALWAYS_INLINE bool efa_sq_admits(struct efa_sq *sq, unsigned int flags)
{
	return dv_likely((flags | __atomic_load_n(&sq->added_flags, __ATOMIC_RELAXED)) ==
			 EFA_GOOD_FLAGS) &&
	       dv_likely(efa_count_down(&sq->room));
}

/* To leave, release the lock, which is harmless if it was not taken. */
DV_ALWAYS_INLINE void efa_sq_enter(struct efa_sq *sq, bool locked)
{
	if (dv_likely(locked))
		spin_lock_wc(&sq->queue.lock);
	else
		dv_wc_fence();
}

DV_ALWAYS_INLINE size_t efa_sq_words(unsigned int traits)
{
	return traits & EFA_SQ_WIDE ? DV_EFA_WIDE_WQE_WORDS : DV_EFA_WQE_WORDS;
}

/* Where a descriptor goes. */
struct efa_sq_place {
	dv_mmio64 *slot;
	size_t index;
	uint32_t phase;
	struct efa_tags tags;
};

DV_ALWAYS_INLINE struct efa_sq_place efa_sq_place_of(const struct efa_sq *sq, uint32_t position,
						     unsigned int traits)
{
	const size_t index = position & sq->queue.tags.mask;

	return (struct efa_sq_place){ sq->ring + index * efa_sq_words(traits), index,
				      position * sq->phase_scale & dv_efa_phase(1),
				      sq->queue.tags };
}

/* The request id and the phase, as they go into word 0. */
DV_ALWAYS_INLINE uint64_t efa_sq_head(struct efa_sq_place at, uint64_t wr_id, unsigned int traits)
{
	return (traits & EFA_SQ_TAGGED ? efa_take_tag(&at.tags, at.index, wr_id)
				       : (uint16_t)wr_id) |
	       at.phase;
}

/* The rest of the id, for word 3. */
DV_ALWAYS_INLINE uint64_t efa_sq_id_high(uint64_t wr_id, unsigned int traits)
{
	return traits & EFA_SQ_TAGGED ? 0 : dv_efa_id_high(wr_id);
}

/* Hands the device all that was stored before position. More stores need a dv_wc_fence() first. */
DV_ALWAYS_INLINE void efa_sq_ring(struct efa_sq *sq, uint32_t position)
{
	sq->queue.posted = position;
	dv_wc_fence();
	dv_mmio_store32(sq->queue.doorbell, (uint16_t)position);
}

#endif
