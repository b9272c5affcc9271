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

/* Posts are compiled once for each combination of traits, which then indexes a table. */
#define EFA_FOR_THREE_TRAITS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)

static inline unsigned int efa_sq_traits(const struct efa_qp *qp)
{
	return (qp->locked ? EFA_SQ_LOCKED : 0) |
	       (qp->sq.wqe_size == DV_EFA_WIDE_WQE_SIZE ? EFA_SQ_WIDE : 0) |
	       (qp->sq.queue.tags.free ? EFA_SQ_TAGGED : 0);
}

/* send.c. These return 0, or an errno with a text. */

/* Why efa_sq_admit() failed. */
COLD int efa_sq_refuse(const struct efa_qp *qp, unsigned int flags);
int efa_sq_check_inline(const struct efa_qp *qp, size_t bytes);
COLD int efa_sq_refuse_null_ah(const struct efa_qp *qp);

static inline bool efa_sq_is_ready(const struct efa_qp *qp)
{
	return qp->base.ibv.state == IBV_QPS_RTS || qp->base.ibv.state == IBV_QPS_SQD;
}

DV_ALWAYS_INLINE uint32_t efa_sq_open_depth(const struct efa_sq *sq)
{
	return __atomic_load_n(&sq->open_depth, __ATOMIC_RELAXED);
}

/* Checks owner, state, flags and room, for a request that would be at @position. */
DV_ALWAYS_INLINE int efa_sq_admit(const struct efa_qp *qp, unsigned int send_flags,
				  uint32_t position)
{
	unsigned int flags = send_flags | qp->sq.implied_flags;

	if (dv_likely(efa_sq_open_depth(&qp->sq) &&
		      (flags & ~IBV_SEND_INLINE) == IBV_SEND_SIGNALED &&
		      position != efa_queue_limit(&qp->sq.queue)))
		return 0;
	return efa_sq_refuse(qp, flags);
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
	return traits & EFA_SQ_TAGGED ? efa_take_tag(&sq->queue.tags, index, wr_id)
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
