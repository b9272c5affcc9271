/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of a receive that recv.c and srq_list.c share, with the queue's lock held. */
#ifndef MLX5_RECV_H
#define MLX5_RECV_H

#include "../qp.h"

/* Link in the run of returned slots that is nearest after the spare. False if there is none. */
bool srq_extend(struct mlx5_srq *srq);

DV_ALWAYS_INLINE void srq_set_next(const struct mlx5_srq *srq, uint32_t slot, uint32_t next)
{
	srq->links[slot] = next;
	((struct dv_mlx5_srq_link *)recv_slot(&srq->rq, slot))->next = dv_swap16(next);
}

DV_ALWAYS_INLINE void srq_append(struct mlx5_srq *srq, uint32_t slot)
{
	srq_set_next(srq, srq->tail, slot);
	srq->tail = slot;
	__atomic_store_n(&srq->returned[slot], 0, __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE bool srq_is_returned(const struct mlx5_srq *srq, uint32_t slot)
{
	return __atomic_load_n(&srq->returned[slot], __ATOMIC_ACQUIRE);
}

/* Counts a receive, and returns its slot. */
DV_ALWAYS_INLINE size_t take_slot(struct recv_queue *rq, uint64_t wr_id, bool shared)
{
	struct mlx5_srq *srq = CONTAINER_OF(rq, struct mlx5_srq, rq);
	const size_t slot = shared ? srq->head : rq->posted & rq->mask;

	if (shared)
		srq->head = srq->links[slot];
	rq->wr_ids[slot] = wr_id;
	add_in_place(&rq->posted, 1, __ATOMIC_RELAXED);
	return slot;
}

/* The device learns of receives from the doorbell record alone. */
DV_ALWAYS_INLINE void publish_receives(struct recv_queue *rq)
{
	const uint16_t posted = low_half(&rq->posted);

	HANDED_TO_DEVICE(rq);
	dv_dma_release();
	*rq->record = dv_mlx5_record(posted);
}

#endif
