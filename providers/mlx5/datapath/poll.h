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

/* Moves the cursor on by @count entries, at most to the ring's end. Returns the new consumed. */
DV_ALWAYS_INLINE uint32_t advance(struct mlx5_cq *cq, uint32_t count)
{
	const uint32_t consumed = cq->consumed += count;

	if (dv_unlikely(!(consumed & cq->mask)))
		move_cursor(cq);
	else
		__atomic_store_n(&cq->cursor, cq->cursor + count * cq->stride, __ATOMIC_RELEASE);
	return consumed;
}

/* If it shows a new entry in host memory, all of that may be read. */
DV_ALWAYS_INLINE uint8_t acquire_op_own(const struct dv_mlx5_cqe *cqe)
{
	const uint8_t op_own = load_op_own(cqe);

	dv_host_acquire();
	return op_own;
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

/* False if the index is out of range, or has other bits beside it, which owner_of() masks. */
DV_ALWAYS_INLINE bool find_owner(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				 const struct owner **owner)
{
	const struct owner_table *owners = current_owners(cq->context);
	const uint32_t index = dv_mlx5_decode(cqe).user_index;

	if (dv_unlikely(index >= owners->indexed))
		return false;
	/* In 32 bits, the product needs no widening. */
	*owner = (const void *)((const char *)owners->entries + index * (uint32_t)sizeof(**owner));
	return true;
}

/* Sends */

/* False if its entries need complete_any(). */
DV_ALWAYS_INLINE bool find_sender(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				  struct send_queue **sq, const uint64_t **wr_ids)
{
	const struct owner *owner;

	if (!find_owner(cq, cqe, &owner))
		return false;
	*sq = owner->sq;
	BACK_FROM_DEVICE(*sq);
	*wr_ids = __atomic_load_n(&(*sq)->plain_ids, __ATOMIC_RELAXED);
	return dv_likely(*wr_ids);
}

/* For all but a UMR. */
DV_ALWAYS_INLINE enum ibv_wc_opcode sent_opcode(uint8_t op)
{
	static const uint8_t opcodes[UINT8_MAX + 1] = {
		[DV_MLX5_OP_WRITE] = IBV_WC_RDMA_WRITE,
		[DV_MLX5_OP_WRITE_IMM] = IBV_WC_RDMA_WRITE,
		[DV_MLX5_OP_READ] = IBV_WC_RDMA_READ,
		[DV_MLX5_OP_CMP_SWAP] = IBV_WC_COMP_SWAP,
		[DV_MLX5_OP_FETCH_ADD] = IBV_WC_FETCH_ADD,
	};

	static_assert(IBV_WC_SEND == 0, "the others are sends");
	return opcodes[op];
}

/* As a success, and without the id. The device's opcode decides, since a raw WQE can be any. */
DV_ALWAYS_INLINE void report_sent(struct ibv_wc *wc, const struct dv_mlx5_cqe *cqe, four_words tail,
				  uint8_t op)
{
	const bool with_imm = op == DV_MLX5_OP_SEND_IMM || op == DV_MLX5_OP_WRITE_IMM;

	PUT_PAIR(wc, status, IBV_WC_SUCCESS, sent_opcode(op));
	PUT_VECTOR(wc, imm_data, (tail | (four_words){ 0, 0, 0, with_imm ? IBV_WC_WITH_IMM : 0 }));
	if (op == DV_MLX5_OP_READ)
		wc->byte_len = dv_mlx5_decode(cqe).len;
	else if (dv_mlx5_is_atomic_op(op))
		wc->byte_len = DV_MLX5_ATOMIC_SIZE;
}

/* Receives */

/* A copy of what a poll needs of a receive queue or an SRQ, which can stay in registers. */
struct receives {
	bool shared;
	const uint64_t *wr_ids;
	const char *lists;
	size_t stride;
	size_t mask;
	uint8_t *returned;
};

DV_ALWAYS_INLINE struct receives receives_of(struct recv_queue *rq, bool shared)
{
	BACK_FROM_DEVICE(rq);
	return (struct receives){
		.shared = shared,
		.wr_ids = rq->wr_ids,
		.lists = (const char *)(rq->ring + rq->has_header),
		.stride = rq->slot_units * sizeof(*rq->ring),
		.mask = rq->mask,
		.returned = shared ? CONTAINER_OF(rq, struct mlx5_srq, rq)->returned : NULL,
	};
}

/* False if the entry names no slot. */
DV_ALWAYS_INLINE bool find_slot(const struct receives *queue, const struct dv_mlx5_cqe *cqe,
				size_t *slot)
{
	*slot = dv_mlx5_decode(cqe).counter;
	KEEP_IN_REGISTER(*slot);
	if (queue->shared)
		return dv_likely(*slot <= queue->mask);
	*slot &= queue->mask;
	return true;
}

/* Copy a payload in the entry to the receive's first buffer. False if that is not enough. */
DV_ALWAYS_INLINE bool scatter_to_first(const struct mlx5_cq *cq, const char *list,
				       const struct dv_mlx5_cqe *cqe)
{
	const uint32_t len = dv_mlx5_decode(cqe).len;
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
			      const struct dv_mlx5_cqe *cqe, bool scattered, uint64_t *wr_id)
{
	size_t slot;

	if (!find_slot(queue, cqe, &slot) ||
	    (scattered && !scatter_to_first(cq, queue->lists + slot * queue->stride, cqe)))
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

/* As a success, and without the id. A payload in the entry has taken the place of its source. */
DV_ALWAYS_INLINE void report_received(struct ibv_wc *wc, const struct dv_mlx5_cqe *cqe,
				      uint32_t kind, uint32_t qpn, bool holds_payload)
{
	/* The two kinds with an immediate are the odd ones. */
	const unsigned int flags = kind & 1 ? IBV_WC_WITH_IMM : 0;

#ifdef DV_MLX5_MOVBE
	PUT_VECTOR(wc, vendor_err, dv_mlx5_shuffle_message(cqe));
	PUT_VECTOR(wc, src_qp,
		   (holds_payload ? _mm_setzero_si128() : dv_mlx5_shuffle_source(cqe)) |
			   _mm_setr_epi32(0, flags, 0, 0));
#else
	const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);

	wc->byte_len = done.len;
	wc->imm_data = done.imm;
	wc->src_qp = holds_payload ? 0 : done.src_qpn;
	wc->wc_flags = flags | (!holds_payload && done.has_grh ? IBV_WC_GRH : 0);
	wc->slid = holds_payload ? 0 : done.slid;
	wc->sl = holds_payload ? 0 : done.service_level;
	wc->dlid_path_bits = holds_payload ? 0 : done.path_bits;
	wc->pkey_index = holds_payload ? 0 : dv_swap32(done.imm); /* one field serves both */
#endif
	wc->qp_num = qpn;
	PUT_PAIR(wc, status, IBV_WC_SUCCESS, receive_opcode(kind));
}

#endif
