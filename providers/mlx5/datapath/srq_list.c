/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The list of an SRQ's free slots, and posting to it. The device is much faster on neighbouring
 * slots, so completed ones are only marked, and linked in later as runs.
 */
#include "recv.h"

DV_ALWAYS_INLINE void set_next(const struct mlx5_srq *srq, uint32_t slot, uint32_t next)
{
	srq->links[slot] = next;
	((struct dv_mlx5_srq_link *)srq_slot(srq, slot))->next = dv_swap16(next);
}

void srq_link_slots(struct mlx5_srq *srq)
{
	srq->tail = srq->depth;
	srq->circulating = srq->depth + 1;
	srq->reserve_head = srq->depth + 1;
	srq->reserve_tail = srq->slots - 1;
	for (uint32_t slot = 0; slot < srq->slots - 1; slot++)
		if (slot != srq->tail)
			set_next(srq, slot, slot + 1);
}

DV_ALWAYS_INLINE bool is_returned(const struct mlx5_srq *srq, uint32_t slot)
{
	return __atomic_load_n(&srq->returned[slot], __ATOMIC_ACQUIRE);
}

/* The first returned slot from @start on, or @end. */
static uint32_t find_returned(const struct mlx5_srq *srq, uint32_t start, uint32_t end)
{
#ifndef __SANITIZE_THREAD__
	/* A poller may be marking a slot, so this only skips ahead. */
	const uint8_t *found = start < end ? memchr(srq->returned + start, 1, end - start) : NULL;

	start = found ? found - srq->returned : end;
#endif
	while (start < end && !is_returned(srq, start))
		start++;
	return start;
}

DV_ALWAYS_INLINE void append(struct mlx5_srq *srq, uint32_t slot)
{
	set_next(srq, srq->tail, slot);
	srq->tail = slot;
	__atomic_store_n(&srq->returned[slot], 0, __ATOMIC_RELAXED);
}

/* Link in the first run of returned slots in the range. False if it has none. */
static OUT_OF_LINE bool append_run(struct mlx5_srq *srq, uint32_t start, uint32_t end)
{
	uint32_t first = find_returned(srq, start, end);

	for (uint32_t slot = first; slot < end && is_returned(srq, slot); slot++)
		append(srq, slot);
	return first < end;
}

DV_ALWAYS_INLINE bool append_neighbour(struct mlx5_srq *srq)
{
	const uint32_t neighbour = (srq->tail + 1) & (srq->circulating - 1);

	if (dv_unlikely(!is_returned(srq, neighbour)))
		return false;
	append(srq, neighbour);
	return true;
}

/* The list is down to its spare. Prefer the slot after that, then the nearest run. */
DV_ALWAYS_INLINE bool extend_list(struct mlx5_srq *srq)
{
	const uint32_t spare = srq->tail;

	return append_neighbour(srq) || append_run(srq, spare + 1, srq->circulating) ||
	       append_run(srq, 0, spare);
}

/* Returns the list of the slot that it takes. */
DV_ALWAYS_INLINE struct dv_mlx5_unit *take_head(struct mlx5_srq *srq, uint64_t wr_id,
						uint32_t slot_units)
{
	const size_t slot = srq->head;

	srq->head = srq->links[slot];
	srq->wr_ids[slot] = wr_id;
	srq->posted++;
	return srq->ring + slot * slot_units + 1;
}

DV_ALWAYS_INLINE void publish(struct mlx5_srq *srq)
{
	const dv_be32 record = dv_mlx5_record(srq->posted);

	HANDED_TO_DEVICE(srq);
	dv_dma_release();
	srq->record.words[DV_MLX5_RECORD_RECV] = record;
}

DV_ALWAYS_INLINE int stage(struct mlx5_srq *srq, const struct ibv_recv_wr *wr)
{
	uint32_t max_sge = srq->slot_units - 1;

	if (dv_unlikely(srq->claimed))
		return refuse(EBUSY, "SRQ %u belongs to the direct API", srq->number);
	if (dv_unlikely((unsigned int)wr->num_sge > max_sge))
		return refuse(EINVAL, "num_sge %d on SRQ %u: its max_sge is %u", wr->num_sge,
			      srq->number, max_sge);
	if (srq->head == srq->tail && dv_unlikely(!extend_list(srq)))
		return refuse_full("SRQ", srq->number, srq->depth);
	put_receive(take_head(srq, wr->wr_id, srq->slot_units), max_sge, wr->sg_list, wr->num_sge);
	return 0;
}

/* Called with the lock, which it releases. */
static OUT_OF_LINE int post_list(struct mlx5_srq *srq, struct ibv_recv_wr *first,
				 struct ibv_recv_wr **bad)
{
	struct ibv_recv_wr *wr = first;
	int err = 0;

	for (; wr; wr = wr->next) {
		err = stage(srq, wr);
		if (dv_unlikely(err)) {
			*bad = wr;
			break;
		}
	}
	if (wr != first)
		publish(srq);
	unlock_if(srq->locked, &srq->lock);
	return err;
}

static OUT_OF_LINE int post_any(struct mlx5_srq *srq, struct ibv_recv_wr *wr,
				struct ibv_recv_wr **bad)
{
	lock_if(srq->locked, &srq->lock);
	return post_list(srq, wr, bad);
}

/* The same steps for a lone receive with one SGE. */
DV_ALWAYS_INLINE int post(struct mlx5_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			  bool one_unit, bool locked)
{
	const struct ibv_sge *sge;

	if (locked && dv_unlikely(!spin_trylock(&srq->lock)))
		return post_any(srq, wr, bad);
	if (dv_unlikely(!is_lone_receive(wr)))
		return post_list(srq, wr, bad);
	sge = wr->sg_list;
	if (srq->head == srq->tail && dv_unlikely(!append_neighbour(srq)))
		return post_list(srq, wr, bad);
	put_one_receive(take_head(srq, wr->wr_id, one_unit ? 2 : srq->slot_units), sge, one_unit);
	publish(srq);
	unlock_if(locked, &srq->lock);
	return 0;
}

DEFINE_RECEIVE_POSTS(struct mlx5_srq)

void choose_post_srq_recv(struct mlx5_srq *srq)
{
	srq->post = srq->claimed ? post_any : posts[srq->slot_units == 2][srq->locked];
}

int mlx5_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return to_srq(srq)->post(to_srq(srq), wr, bad);
}

/* Put the slot at the end of the reserve, and return the one that has rested longest. */
static uint32_t exchange_with_reserve(struct mlx5_srq *srq, uint32_t slot)
{
	uint32_t rested = srq->reserve_head;

	set_next(srq, srq->reserve_tail, slot);
	srq->reserve_tail = slot;
	srq->reserve_head = srq->links[rested];
	return rested;
}

/* The kernel reads the faulted slot to find the pages, so it is the last to be written again. */
void srq_repost(struct mlx5_srq *srq, uint32_t slot)
{
	const struct dv_mlx5_unit *old_list = srq_slot(srq, slot) + 1;
	struct dv_mlx5_unit *list;

	lock_if(srq->locked, &srq->lock);
	while (append_run(srq, 0, srq->circulating))
		;
	srq->circulating = srq->slots;
	append(srq, srq->has_reserve ? exchange_with_reserve(srq, slot) : slot);
	list = take_head(srq, srq->wr_ids[slot], srq->slot_units);
	memmove(list, old_list, (srq->slot_units - 1) * sizeof(*list));
	publish(srq);
	unlock_if(srq->locked, &srq->lock);
}
