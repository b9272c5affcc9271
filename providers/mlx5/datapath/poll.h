/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What both pollers are made of. Plain successes in host memory have quick paths, and
 * complete_any() takes the rest.
 */
#ifndef MLX5_POLL_H
#define MLX5_POLL_H

#include "../qp.h"

enum {
	POLL_FAILED = -2, /* the stock provider's value */
	PATH_BITS = 0x7f,
};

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

/* The bits in which an entry differs from a plain send that the device has written. */
DV_ALWAYS_INLINE uint32_t oddities(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	return load_op_own(cqe) ^ cq->plain_send;
}

/* A successful receive without an invalidation, whose payload is in place or in the entry. */
DV_ALWAYS_INLINE bool is_plain_receive(uint32_t odd)
{
	const uint32_t kinds = DV_MLX5_CQE_RECV_IMM << DV_MLX5_CQE_KIND_SHIFT;

	return !(odd & ~(kinds | DV_MLX5_CQE_SCATTER_32 | DV_MLX5_CQE_SOLICITED)) && odd & kinds;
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
DV_ALWAYS_INLINE void step(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	cq->consumed++;
	if (dv_likely(cqe != cq->last))
		__atomic_store_n(&cq->cursor, cq->cursor + cq->stride, __ATOMIC_RELEASE);
	else
		move_cursor(cq);
}

/* The quick paths leave an index with other bits beside it to complete_any(), which masks it. */
DV_ALWAYS_INLINE size_t unmasked_index(const struct dv_mlx5_cqe *cqe)
{
	return dv_swap32(cqe->user_index);
}

/* The entry's last word, which has the counter in its high half. One swap is cheaper than two. */
DV_ALWAYS_INLINE uint32_t last_word(const struct dv_mlx5_cqe *cqe)
{
	dv_be32 word;

	memcpy(&word, (const char *)cqe + offsetof(struct dv_mlx5_cqe, counter), sizeof(word));
	return dv_swap32(word);
}

DV_ALWAYS_INLINE const struct send_slot *slot_of(const struct send_queue *sq,
						 const struct dv_mlx5_cqe *cqe)
{
	size_t offset =
		last_word(cqe) / (0x10000 / sizeof(struct send_slot)) & sq->slot_offset_mask;

	return (const struct send_slot *)((const char *)sq->slots + offset);
}

DV_ALWAYS_INLINE uint32_t receive_index(const struct recv_queue *rq, const struct dv_mlx5_cqe *cqe)
{
	return last_word(cqe) >> 16 & rq->mask;
}

DV_ALWAYS_INLINE enum ibv_wc_opcode receive_opcode(uint8_t kind)
{
	return kind == DV_MLX5_CQE_RECV_WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
}

DV_ALWAYS_INLINE unsigned int receive_flags(uint8_t kind)
{
	if (kind == DV_MLX5_CQE_RECV_WRITE_IMM || kind == DV_MLX5_CQE_RECV_IMM)
		return IBV_WC_WITH_IMM;
	return kind == DV_MLX5_CQE_RECV_INV ? IBV_WC_WITH_INV : 0;
}

/* Verbs gives immediate data in network order, but an invalidated key in the host's. */
DV_ALWAYS_INLINE uint32_t imm_of(const struct dv_mlx5_cqe *cqe)
{
	return cqe_kind(cqe) == DV_MLX5_CQE_RECV_INV ? dv_swap32(cqe->imm) : cqe->imm;
}

/* Adds to wc_flags. A payload in the entry has taken the place of most of these fields. */
DV_ALWAYS_INLINE void read_source(const struct dv_mlx5_cqe *cqe, bool holds_payload,
				  struct ibv_wc *wc)
{
	uint32_t source = holds_payload ? 0 : dv_swap32(cqe->flags_src_qp);

	wc->src_qp = source & DV_MLX5_NUMBER_MASK;
	wc->wc_flags |= source & DV_MLX5_CQE_GRH_MASK ? IBV_WC_GRH : 0;
	wc->pkey_index = dv_swap32(cqe->imm);
	wc->slid = holds_payload ? 0 : dv_swap16(cqe->slid);
	wc->sl = source >> DV_MLX5_CQE_SL_SHIFT & 0xf;
	wc->dlid_path_bits = holds_payload ? 0 : cqe->path_bits & PATH_BITS;
}

/* Copy a payload in the entry to the receive's first buffer. False if that is not enough. */
DV_ALWAYS_INLINE bool scatter_quickly(const struct dv_mlx5_unit *list, dv_be32 null_key,
				      const struct dv_mlx5_cqe *cqe, uint32_t len)
{
	const char *buffer = (const char *)list;
	dv_be32 room, lkey;
	dv_be64 addr;

	memcpy(&room, buffer + offsetof(struct dv_mlx5_data, len), sizeof(room));
	memcpy(&lkey, buffer + offsetof(struct dv_mlx5_data, lkey), sizeof(lkey));
	memcpy(&addr, buffer + offsetof(struct dv_mlx5_data, addr), sizeof(addr));
	/* A signature in the buffer's place reads as no room. */
	if (dv_unlikely(len > dv_swap32(room) || lkey == null_key))
		return false;
	if (!is_short(len) && len > sizeof(cqe->payload))
		return false;
	copy_short((uint8_t *)dv_swap64(addr), cqe->payload, len);
	return true;
}

DV_ALWAYS_INLINE bool redeem_shared(const struct mlx5_cq *cq, struct mlx5_srq *srq,
				    const struct dv_mlx5_cqe *cqe, uint32_t len, bool scattered,
				    uint64_t *wr_id)
{
	const uint32_t slot = last_word(cqe) >> 16;

	if (dv_unlikely(!srq || slot >= srq->slots))
		return false;
	BACK_FROM_DEVICE(srq);
	if (scattered &&
	    !scatter_quickly(srq_slot(srq, slot) + 1, dv_swap32(cq->context->null_key), cqe, len))
		return false;
	*wr_id = srq->wr_ids[slot];
	srq_return_slot(srq, slot);
	return true;
}

/* Delivers a plain receive and frees its slot. False, with nothing done, if it cannot. */
DV_ALWAYS_INLINE bool redeem_receive(const struct mlx5_cq *cq, const struct owner_table *owners,
				     const struct dv_mlx5_cqe *cqe, uint32_t len, bool scattered,
				     uint64_t *wr_id)
{
	const size_t owner = unmasked_index(cqe);
	struct recv_queue *rq;
	size_t index;

	if (dv_unlikely(owner >= owners->indexed))
		return false;
	rq = owners->receivers[owner];
	if (dv_unlikely(!rq))
		return redeem_shared(cq, owners->entries[owner].srq, cqe, len, scattered, wr_id);
	BACK_FROM_DEVICE(rq);
	index = receive_index(rq, cqe);
	if (scattered &&
	    !scatter_quickly(rq->ring + (uint32_t)index * rq->slot_units, rq->null_key, cqe, len))
		return false;
	*wr_id = rq->wr_ids[index];
	retire(&rq->retired, rq->retired + 1);
	return true;
}

#endif
