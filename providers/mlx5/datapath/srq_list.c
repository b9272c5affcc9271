/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The list of an SRQ's free slots. The device is much faster on neighbouring
 * slots, so completed ones are only marked, and linked in later as runs.
 */
#include "recv.h"

void srq_link_slots(struct mlx5_srq *srq)
{
	srq->tail = srq->rq.depth;
	srq->circulating = srq->reserve_head = srq->tail + 1;
	srq->reserve_tail = srq->rq.mask;
	for (uint32_t slot = 0; slot < srq->rq.mask; slot++)
		if (slot != srq->tail)
			srq_set_next(srq, slot, slot + 1);
}

/* The first returned slot from @start on, or @end. */
static uint32_t find_returned(const struct mlx5_srq *srq, uint32_t start, uint32_t end)
{
#ifndef __SANITIZE_THREAD__
	/* A poller may be marking a slot, so this only skips ahead. */
	const uint8_t *found = start < end ? memchr(srq->returned + start, 1, end - start) : NULL;

	start = found ? found - srq->returned : end;
#endif
	while (start < end && !srq_is_returned(srq, start))
		start++;
	return start;
}

/* Link in the first run of returned slots in the range. False if it has none. */
static bool append_run(struct mlx5_srq *srq, uint32_t start, uint32_t end)
{
	uint32_t first = find_returned(srq, start, end);

	for (uint32_t slot = first; slot < end && srq_is_returned(srq, slot); slot++)
		srq_append(srq, slot);
	return first < end;
}

bool srq_extend(struct mlx5_srq *srq)
{
	return append_run(srq, srq->tail + 1, srq->circulating) || append_run(srq, 0, srq->tail);
}

/* Put the slot at the end of the reserve, and return the one that has rested longest. */
static uint32_t exchange_with_reserve(struct mlx5_srq *srq, uint32_t slot)
{
	uint32_t rested = srq->reserve_head;

	srq_set_next(srq, srq->reserve_tail, slot);
	srq->reserve_tail = slot;
	srq->reserve_head = srq->links[rested];
	return rested;
}

/* The kernel reads the faulted slot to find the pages, so it is the last to be written again. */
void srq_repost(struct mlx5_srq *srq, uint32_t slot)
{
	struct recv_queue *rq = &srq->rq;
	const bool has_reserve = rq->mask > rq->depth;

	lock_if(rq->locked, &rq->lock);
	while (append_run(srq, 0, srq->circulating))
		;
	srq->circulating = rq->mask + 1;
	srq_append(srq, has_reserve ? exchange_with_reserve(srq, slot) : slot);
	memmove(recv_slot(rq, take_slot(rq, rq->wr_ids[slot], true)) + 1, recv_slot(rq, slot) + 1,
		rq->max_sge * sizeof(*rq->ring));
	publish_receives(rq);
	unlock_if(rq->locked, &rq->lock);
}
