/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The steps of a poll. poll.c and poll_ex.c compile them for successes whose payload, if the entry
 * carries one, fits the first buffer. complete_any() in cqe.c adds what other entries need.
 */
#ifndef MLX5_POLL_H
#define MLX5_POLL_H

#include "../qp.h"

enum {
	POLL_FAILED = -2, /* the stock provider's value */
};

/* The ring */

/*
 * Needs no lock. If other threads poll too, a cursor that moved meanwhile may have shown a slot
 * that was used again. An unused entry can pass for a written one, which only costs a closer look.
 */
DV_ALWAYS_INLINE bool looks_empty(const struct mlx5_cq *cq, bool shared)
{
	uintptr_t cursor = __atomic_load_n(&cq->cursor, __ATOMIC_ACQUIRE);
	const uint8_t *op_own = (const uint8_t *)(cursor | offsetof(struct dv_mlx5_cqe, op_own));

	if (!((__atomic_load_n(op_own, __ATOMIC_ACQUIRE) ^ cursor) & DV_MLX5_CQE_OWNER))
		return false;
	return !shared || cursor == __atomic_load_n(&cq->cursor, __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE const struct dv_mlx5_cqe *entry_at_cursor(const struct mlx5_cq *cq)
{
	return (const struct dv_mlx5_cqe *)(cq->cursor & ~(uintptr_t)DV_MLX5_CQE_OWNER);
}

DV_ALWAYS_INLINE const struct dv_mlx5_cqe *entry_after(const struct dv_mlx5_cqe *cqe, size_t stride)
{
	return (const struct dv_mlx5_cqe *)((const char *)cqe + stride);
}

/* Whether the next entry has come. If so, all of it may be read. */
DV_ALWAYS_INLINE bool acquire_next(const struct mlx5_cq *cq)
{
	if (!is_written(load_op_own(entry_at_cursor(cq)), cq->cursor))
		return false;
	if (cq->foreign)
		dv_dma_acquire();
	else
		dv_host_acquire();
	return true;
}

/* Steps over the entry at the cursor. */
DV_ALWAYS_INLINE void step(struct mlx5_cq *cq, bool is_last)
{
	cq->consumed++;
	if (dv_unlikely(is_last))
		move_cursor(cq);
	else
		__atomic_store_n(&cq->cursor, cq->cursor + cq->stride, __ATOMIC_RELEASE);
}

/*
 * Whether op_own shows a successful receive with no invalidation, whose payload is in place or in
 * the entry. @difference is its XOR with that of a successful send on this lap.
 */
DV_ALWAYS_INLINE bool is_plain_receive(uint32_t difference)
{
	const uint32_t kinds = DV_MLX5_CQE_RECV_IMM << DV_MLX5_CQE_KIND_SHIFT;

	return !(difference & ~(kinds | DV_MLX5_CQE_SCATTER_32 | DV_MLX5_CQE_SOLICITED)) &&
	       difference & kinds;
}

/* Sends. A user index with other bits beside it is out of range here; owner_of() masks them. */

/*
 * False if the index is out of range. An unused index leads to a dummy queue whose one slot says
 * MLX5DV_WC_RAW_WQE, which sends the entry to complete_any().
 */
DV_ALWAYS_INLINE bool find_sender(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				  struct send_queue **sq)
{
	const struct owner_table *owners = current_owners(cq->context);
	const size_t index = dv_mlx5_decode(cqe).user_index;

	if (dv_unlikely(index >= owners->indexed))
		return false;
	*sq = owners->senders[index];
	BACK_FROM_DEVICE(*sq);
	return true;
}

DV_ALWAYS_INLINE const struct send_slot *
slot_of(const struct send_slot *slots, uint32_t offset_mask, const struct dv_mlx5_cqe *cqe)
{
	const size_t offset = dv_mlx5_decode(cqe).counter * sizeof(*slots) & offset_mask;

	return (const struct send_slot *)((const char *)slots + offset);
}

/* A slot is the first 16 bytes of a completion, but for the count in the place of its status. */
DV_ALWAYS_INLINE void report_sent(struct ibv_wc *wc, const struct send_slot *slot, uint32_t qpn)
{
	typedef uint32_t quad __attribute__((vector_size(16)));
	quad head;

	static_assert(offsetof(struct ibv_wc, opcode) == offsetof(struct send_slot, wc_opcode),
		      "the opcode stays in place");
	memcpy(&head, slot, sizeof(head));
	head &= (quad){ UINT32_MAX, UINT32_MAX, IBV_WC_SUCCESS, UINT32_MAX };
	memcpy(wc, &head, sizeof(head));
	wc->qp_num = qpn;
	wc->wc_flags = 0;
}

/* What only some operations report. The device's opcode decides, since a raw WQE can be any. */
DV_ALWAYS_INLINE void report_details(struct ibv_wc *wc, const struct dv_mlx5_cqe *cqe, uint8_t op)
{
	if (op == DV_MLX5_OP_SEND_IMM || op == DV_MLX5_OP_WRITE_IMM)
		wc->wc_flags = IBV_WC_WITH_IMM;
	else if (op == DV_MLX5_OP_READ)
		wc->byte_len = dv_mlx5_decode(cqe).len;
	else if (dv_mlx5_is_atomic_op(op))
		wc->byte_len = DV_MLX5_ATOMIC_SIZE;
}

/* Receives */

/* False if the index is out of range. */
DV_ALWAYS_INLINE bool find_receiver(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				    const struct owner **owner)
{
	const struct owner_table *owners = current_owners(cq->context);
	const size_t index = dv_mlx5_decode(cqe).user_index;

	if (dv_unlikely(index >= owners->indexed))
		return false;
	*owner = &owners->entries[index];
	return true;
}

/* A copy of what a poll needs of a receive queue or an SRQ, which can stay in registers. */
struct receives {
	bool shared;
	const uint64_t *wr_ids;
	const char *lists;
	size_t stride;
	size_t bound; /* an SRQ's slots, or a receive queue's mask */
	uint8_t *returned;
};

DV_ALWAYS_INLINE struct receives receives_of(const struct owner *owner, bool shared)
{
	const struct recv_queue *rq = owner->rq;
	const struct mlx5_srq *srq = owner->srq;

	BACK_FROM_DEVICE(shared ? (void *)srq : (void *)rq);
	if (shared)
		return (struct receives){ true,
					  srq->wr_ids,
					  (const char *)(srq->ring + 1),
					  srq->slot_units * sizeof(*srq->ring),
					  srq->slots,
					  srq->returned };
	return (struct receives){ false,
				  rq->wr_ids,
				  (const char *)(rq->ring + rq->signs),
				  rq->slot_units * sizeof(*rq->ring),
				  rq->mask,
				  NULL };
}

/* False if the entry names no slot. */
DV_ALWAYS_INLINE bool find_slot(const struct receives *queue, const struct dv_mlx5_cqe *cqe,
				size_t *slot)
{
	*slot = dv_mlx5_decode(cqe).counter;
	if (queue->shared)
		return dv_likely(*slot < queue->bound);
	*slot &= queue->bound;
	return true;
}

/* Copy a payload in the entry to the receive's first buffer. False if that is not enough. */
DV_ALWAYS_INLINE bool scatter_to_first(const struct mlx5_cq *cq, const char *list,
				       const struct dv_mlx5_cqe *cqe, uint32_t len)
{
	const struct dv_mlx5_data *buffer = (const void *)list;

	if (dv_unlikely(len > sizeof(cqe->payload) || len > dv_swap32(buffer->len) ||
			buffer->lkey == cq->null_key))
		return false;
	dv_copy_short((void *)dv_swap64(buffer->addr), cqe->payload, len);
	return true;
}

/*
 * Deliver a plain receive, and give an SRQ its slot back. A receive queue is told by
 * retire_receives(). False, with nothing done, if the entry needs complete_any().
 */
DV_ALWAYS_INLINE bool deliver(const struct mlx5_cq *cq, const struct receives *queue,
			      const struct dv_mlx5_cqe *cqe, uint32_t len, bool scattered,
			      uint64_t *wr_id)
{
	size_t slot;

	if (!find_slot(queue, cqe, &slot) ||
	    (scattered && !scatter_to_first(cq, queue->lists + slot * queue->stride, cqe, len)))
		return false;
	*wr_id = queue->wr_ids[slot];
	if (queue->shared)
		srq_return_slot(queue->returned, slot);
	return true;
}

DV_ALWAYS_INLINE void retire_receives(struct recv_queue *rq, uint32_t count)
{
	retire(&rq->retired, rq->retired + count);
}

DV_ALWAYS_INLINE enum ibv_wc_opcode receive_opcode(uint32_t kind)
{
	return kind == DV_MLX5_CQE_RECV_WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
}

DV_ALWAYS_INLINE unsigned int receive_flags(uint32_t kind)
{
	if (kind == DV_MLX5_CQE_RECV_INV)
		return IBV_WC_WITH_INV;
	return kind == DV_MLX5_CQE_RECV_WRITE_IMM || kind == DV_MLX5_CQE_RECV_IMM ? IBV_WC_WITH_IMM
										  : 0;
}

/* Verbs gives immediate data in network order, but an invalidated key in the host's. */
DV_ALWAYS_INLINE uint32_t imm_of(struct dv_mlx5_completion done)
{
	return done.kind == DV_MLX5_CQE_RECV_INV ? dv_swap32(done.imm) : done.imm;
}

/* The fields from src_qp on. A payload in the entry has taken the place of most of them. */
DV_ALWAYS_INLINE void report_source(struct ibv_wc *wc, const struct dv_mlx5_cqe *cqe,
				    unsigned int flags, bool holds_payload)
{
	const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);

	if (holds_payload) {
		PUT_PAIR(wc, src_qp, 0, flags);
		PUT_PAIR(wc, pkey_index, 0, 0);
		return;
	}
	wc->src_qp = done.src_qpn;
	wc->wc_flags = flags | (done.has_grh ? IBV_WC_GRH : 0);
	wc->pkey_index = dv_swap32(done.imm); /* the entry has one field for both */
	wc->slid = done.slid;
	wc->sl = done.service_level;
	wc->dlid_path_bits = done.path_bits;
}

#endif
