/* SPDX-License-Identifier: BSD-2-Clause */
/* What ibv_post_send() and ibv_wr_*() share: checks, and the stores to the device. */
#ifndef EFA_SEND_H
#define EFA_SEND_H

#include "qp.h"

/* What a fast path is compiled for. Each combination is an index into a table of variants. */
enum efa_sq_traits {
	EFA_SQ_LOCKED = 1 << 0,
	EFA_SQ_WIDE = 1 << 1,
	EFA_SQ_TAGGED = 1 << 2,
};

#define EFA_FOR_ALL_SQ_TRAITS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

static inline unsigned int efa_sq_traits(const struct efa_qp *qp)
{
	return (qp->locked ? EFA_SQ_LOCKED : 0) |
	       (qp->sq.wqe_size == DV_EFA_WIDE_WQE_SIZE ? EFA_SQ_WIDE : 0) |
	       (qp->sq.queue.free_tags ? EFA_SQ_TAGGED : 0);
}

/* These return 0, or an errno with a text. */

/* Owner, state, flags and room, for a request that would be at position. */
int efa_sq_admit(const struct efa_qp *qp, unsigned int send_flags, uint32_t position);
int efa_sq_check_inline(const struct efa_qp *qp, size_t bytes);
__attribute__((cold)) int efa_sq_refuse_null_ah(const struct efa_qp *qp);

DV_ALWAYS_INLINE uint32_t efa_sq_open_mask(const struct efa_sq *sq)
{
	return __atomic_load_n(&sq->open_mask, __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE void efa_sq_enter(struct efa_sq *sq, unsigned int traits)
{
	if (traits & EFA_SQ_LOCKED)
		spin_lock_wc(&sq->queue.lock);
	else
		dv_wc_fence();
}

DV_ALWAYS_INLINE void efa_sq_leave(struct efa_sq *sq, unsigned int traits)
{
	if (traits & EFA_SQ_LOCKED)
		spin_unlock(&sq->queue.lock);
}

/* Adds the id and the phase to a descriptor, and stores it at position. */
DV_ALWAYS_INLINE void efa_sq_store(struct efa_sq *sq, uint32_t position, uint64_t *word,
				   uint64_t wr_id, unsigned int traits)
{
	size_t words = traits & EFA_SQ_WIDE ? DV_EFA_WIDE_WQE_WORDS : DV_EFA_WQE_WORDS;
	dv_mmio64 *slot = sq->ring + (position & sq->queue.mask) * words;

	word[0] |= position * sq->phase_scale & dv_efa_phase(1);
	if (traits & EFA_SQ_TAGGED) {
		word[0] |= efa_queue_take_tag(&sq->queue, position, wr_id);
		word[3] = 0;
	} else {
		word[0] |= (uint16_t)wr_id;
		word[3] = dv_efa_id_high(wr_id);
	}
	dv_mmio_store_block(slot, word);
	if (traits & EFA_SQ_WIDE)
		dv_mmio_store_block(slot + DV_EFA_WQE_WORDS, word + DV_EFA_WQE_WORDS);
}

/* Hands the device all that was stored before position. More stores need a dv_wc_fence() first. */
DV_ALWAYS_INLINE void efa_sq_ring(struct efa_sq *sq, uint32_t position)
{
	sq->queue.posted = position;
	dv_wc_fence();
	dv_mmio_store32(sq->queue.doorbell, (uint16_t)position);
}

#endif
