/* SPDX-License-Identifier: BSD-2-Clause */
/* How the direct API stages and rings on mlx5. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_MLX5_H
#define DVERBS_DIRECT_MLX5_H

#include <dverbs/direct_layout.h>
#include <dverbs/mlx5_encode.h>

DV_ALWAYS_INLINE bool dv_mlx5_is_atomic(const struct dv_request *request)
{
	return request->op == DV_OP_FETCH_ADD || request->op == DV_OP_CMP_SWAP;
}

DV_ALWAYS_INLINE uint8_t dv_mlx5_opcode(const struct dv_request *request)
{
	switch (request->op) {
	case DV_OP_SEND:
		return request->has_imm ? DV_MLX5_OP_SEND_IMM : DV_MLX5_OP_SEND;
	case DV_OP_WRITE:
		return request->has_imm ? DV_MLX5_OP_WRITE_IMM : DV_MLX5_OP_WRITE;
	case DV_OP_READ:
		return DV_MLX5_OP_READ;
	case DV_OP_FETCH_ADD:
		return DV_MLX5_OP_FETCH_ADD;
	default:
		return DV_MLX5_OP_CMP_SWAP;
	}
}

/* An empty buffer takes no segment, as the device would read its length as 2 GiB. */
DV_ALWAYS_INLINE uint32_t dv_mlx5_request_units(bool addressed, bool empty,
						const struct dv_request *request)
{
	uint32_t units = addressed ? DV_MLX5_BLOCK_UNITS : 1;

	units += (request->op != DV_OP_SEND) + dv_mlx5_is_atomic(request);
	if (empty)
		return units;
	return units + (request->flags & DV_INLINE ? dv_mlx5_inline_units(request->local.len) : 1);
}

/* Write the WQE for position @at to @unit, without wrapping, and return its word 0. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_compose(struct dv_mlx5_unit *unit, const struct dv_sq *sq,
					  uint64_t at, bool addressed, bool empty,
					  const struct dv_peer *peer,
					  const struct dv_request *request)
{
	const struct dv_buf local = request->local;
	const uint8_t flags = (request->flags & DV_UNSIGNALED ? 0 : DV_MLX5_CTRL_SIGNALED) |
			      (request->flags & DV_FENCE ? DV_MLX5_CTRL_FENCE : 0);
	const uint64_t shape = dv_mlx5_ctrl_shape(dv_mlx5_opcode(request),
						  dv_mlx5_request_units(addressed, empty, request));
	/* The index lands in bits 55:40; the head holds the QP number and takes off whole laps. */
	const uint64_t first = dv_swap64(sq->head + dv_swap64(shape) + (at << 37));

	dv_mlx5_put(unit++, first, dv_mlx5_ctrl_flags(flags, dv_swap32(request->imm)));
	if (addressed) {
		__builtin_memcpy(unit, peer->word, sizeof(struct dv_mlx5_av));
		unit += sizeof(struct dv_mlx5_av) / DV_MLX5_UNIT_SIZE;
	}
	if (request->op != DV_OP_SEND)
		dv_mlx5_put_remote(unit++, request->remote.addr, request->remote.rkey);
	if (dv_mlx5_is_atomic(request))
		dv_mlx5_put_atomic(unit++, request->operand, request->compare);
	if (empty)
		return first;
	if (request->flags & DV_INLINE)
		dv_mlx5_put_inline(unit, (const void *)(uintptr_t)local.addr, local.len);
	else
		dv_mlx5_put_data(unit, local.addr, local.len, local.lkey);
	return first;
}

/* Only a completion frees the ring, so one is asked for now and then whatever the flags. */
DV_ALWAYS_INLINE bool dv_mlx5_must_signal(const struct dv_sq *sq, uint64_t words)
{
	return ((sq->staged + words) ^ sq->staged) >= sq->signal_period;
}

DV_ALWAYS_INLINE bool dv_mlx5_stage(struct dv_sq *sq, bool addressed, const struct dv_peer *peer,
				    const struct dv_request *request)
{
	const uint64_t words = dv_mlx5_blocks(dv_mlx5_request_units(addressed, false, request)) *
			       (uint64_t)DV_BLOCK_WORDS;
	uint64_t at;

	if (dv_unlikely(sq->staged + words > sq->stop) && !dv_internal_sq_extend(sq, words))
		return false;
	if (request->flags & DV_UNSIGNALED && dv_unlikely(dv_mlx5_must_signal(sq, words)))
		return false;
	at = sq->staged;
	*(dv_id *)(sq->slot_origin + at) = request->id;
	sq->last = dv_mlx5_compose((struct dv_mlx5_unit *)(sq->ring_origin + at * 8), sq, at,
				   addressed, false, peer, request);
	sq->staged = at + words;
	return true;
}

/* Tell the device of the staged WQEs through the record, and return the register half to write. */
DV_ALWAYS_INLINE dv_mmio64 *dv_mlx5_publish(struct dv_sq *sq)
{
	const uint64_t staged = sq->staged;
	const uint32_t half = *sq->half;

	sq->rung = staged;
	*sq->half = half ^ sq->half_size;
	dv_dma_release();
	*sq->record = dv_mlx5_record((uint32_t)(staged / DV_BLOCK_WORDS));
	dv_wc_fence();
	return (dv_mmio64 *)((volatile char *)sq->doorbell + half);
}

DV_ALWAYS_INLINE void dv_mlx5_ring(struct dv_sq *sq)
{
	const uint64_t last = sq->last;

	dv_mmio_store64(dv_mlx5_publish(sq), last);
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring_blueflame(struct dv_sq *sq)
{
	const uint64_t rung = sq->rung;
	const void *wqe = (const void *)(sq->ring_origin + rung * 8);

	/* The origin never moves past a block that is not rung unless more is staged after it. */
	if (dv_unlikely(sq->staged - rung != sq->blueflame_words)) {
		dv_internal_sq_blueflame(sq);
		return;
	}
	dv_mmio_copy_block(dv_mlx5_publish(sq), wqe);
	dv_wc_fence();
}

/* A tag is the offset of a slot in the ring. An SRQ gets its slots back in any order. */
DV_ALWAYS_INLINE struct dv_mlx5_unit *dv_mlx5_take_recv(struct dv_rq *rq, uint64_t id)
{
	const uint64_t at = rq->staged, tag = *(const dv_id *)(rq->tag_origin + at * 8);

	*(dv_id *)((char *)rq->ids + tag) = id;
	rq->staged = at + 1;
	return (struct dv_mlx5_unit *)(rq->ring_origin + tag);
}

#endif
