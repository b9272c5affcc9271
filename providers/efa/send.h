/* SPDX-License-Identifier: BSD-2-Clause */
/* What ibv_post_send() and ibv_wr_*() share: checks, and the stores to the device. */
#ifndef EFA_SEND_H
#define EFA_SEND_H

#include "qp.h"

enum efa_sq_traits {
	EFA_SQ_LOCKED = 1 << 0,
	EFA_SQ_WIDE = 1 << 1,
	EFA_SQ_TAGGED = 1 << 2,
};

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

DV_ALWAYS_INLINE uint32_t efa_sq_open_depth(const struct efa_sq *sq)
{
	return __atomic_load_n(&sq->open_depth, __ATOMIC_RELAXED);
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

DV_ALWAYS_INLINE size_t efa_sq_words(unsigned int traits)
{
	return traits & EFA_SQ_WIDE ? DV_EFA_WIDE_WQE_WORDS : DV_EFA_WQE_WORDS;
}

DV_ALWAYS_INLINE uint32_t efa_sq_phase(const struct efa_sq *sq, uint32_t position)
{
	return position * sq->phase_scale & dv_efa_phase(1);
}

/* The request id as it goes into word 0, for the request at index. */
DV_ALWAYS_INLINE uint64_t efa_sq_id(struct efa_sq *sq, size_t index, uint64_t wr_id,
				    unsigned int traits)
{
	return traits & EFA_SQ_TAGGED ? efa_queue_take_tag(&sq->queue, index, wr_id)
				      : (uint16_t)wr_id;
}

/* The same for word 3. */
DV_ALWAYS_INLINE uint64_t efa_sq_id_high(uint64_t wr_id, unsigned int traits)
{
	return traits & EFA_SQ_TAGGED ? 0 : dv_efa_id_high(wr_id);
}

DV_ALWAYS_INLINE void efa_sq_store(dv_mmio64 *slot, const uint64_t *word, unsigned int traits)
{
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
