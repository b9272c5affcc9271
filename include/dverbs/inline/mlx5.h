/* SPDX-License-Identifier: BSD-2-Clause */
/* How the direct API stages and rings on mlx5. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_MLX5_H
#define DVERBS_DIRECT_MLX5_H

#include <dverbs/hw/mlx5_decode.h>
#include <dverbs/hw/mlx5_encode.h>
#include <dverbs/inline/layout.h>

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

/* A queue's head includes this, so that an RC write, the commonest request, adds nothing. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_usual_shape(void)
{
	return dv_swap64(dv_mlx5_ctrl_shape(DV_MLX5_OP_WRITE, 3));
}

/* A segment in one register. */
typedef unsigned long long dv_mlx5_words
	__attribute__((vector_size(DV_MLX5_UNIT_SIZE), aligned(8)));

DV_ALWAYS_INLINE dv_mlx5_words dv_mlx5_words_of(uint64_t first, uint64_t second)
{
	const dv_mlx5_words words = { first, second };

	return words;
}

/* A request's buffers as segments. Made before any branch, what a loop keeps is swapped once. */
struct dv_mlx5_segments {
	struct dv_mlx5_unit remote;
	dv_mlx5_words data;
};

DV_ALWAYS_INLINE struct dv_mlx5_segments dv_mlx5_segments_of(const struct dv_request *request)
{
	struct dv_mlx5_segments segments;
	struct dv_mlx5_unit data;

	dv_mlx5_put_remote(&segments.remote, request->remote.addr, request->remote.rkey);
	dv_mlx5_put_data(&data, request->local.addr, request->local.len, request->local.lkey);
	segments.data = dv_mlx5_words_of(data.word[0], data.word[1]);
	return segments;
}

/* Write the WQE for position @at to @unit, without wrapping. */
DV_ALWAYS_INLINE void dv_mlx5_compose(struct dv_mlx5_unit *unit, const struct dv_cursor *cursor,
				      uint64_t at, bool addressed, bool empty,
				      const struct dv_peer *peer, const struct dv_request *request,
				      struct dv_mlx5_segments segments)
{
	const struct dv_buf local = request->local;
	const uint8_t flags = (request->flags & DV_UNSIGNALED ? 0 : DV_MLX5_CTRL_SIGNALED) |
			      (request->flags & DV_FENCE ? DV_MLX5_CTRL_FENCE : 0);
	const uint64_t shape = dv_mlx5_ctrl_shape(dv_mlx5_opcode(request),
						  dv_mlx5_request_units(addressed, empty, request));
	/* The index lands in bits 55:40; the head holds the QP number and takes off whole laps. */
	const uint64_t first = dv_swap64(
		dv_summed(dv_swap64(shape) - dv_mlx5_usual_shape() + (at << 37)) + cursor->head);

	dv_mlx5_put(unit++, first, dv_mlx5_ctrl_flags(flags, dv_swap32(request->imm)));
	if (addressed) {
		__builtin_memcpy(unit, peer->word, sizeof(struct dv_mlx5_av));
		unit += sizeof(struct dv_mlx5_av) / DV_MLX5_UNIT_SIZE;
	}
	if (request->op != DV_OP_SEND)
		dv_mlx5_put(unit++, segments.remote.word[0], segments.remote.word[1]);
	if (dv_mlx5_is_atomic(request))
		dv_mlx5_put_atomic(unit++, request->operand, request->compare);
	if (empty)
		return;
	if (request->flags & DV_INLINE)
		dv_mlx5_put_inline(unit, (const void *)(uintptr_t)local.addr, local.len);
	else
		*(dv_mlx5_words *)unit = segments.data;
}

/* Only a completion frees the ring, so one is asked for now and then whatever the flags. */
DV_ALWAYS_INLINE bool dv_mlx5_must_signal(const struct dv_sq *sq, uint64_t at, uint64_t words)
{
	return ((at + words) ^ at) >= sq->signal_period;
}

/* @at is the position of @cursor, which is the queue's own or a burst's. False if it cannot. */
DV_ALWAYS_INLINE bool dv_mlx5_stage(struct dv_sq *sq, struct dv_cursor *cursor, uint64_t at,
				    bool may_extend, bool addressed, const struct dv_peer *peer,
				    const struct dv_request *request,
				    struct dv_mlx5_segments segments)
{
	const uint64_t words = dv_mlx5_blocks(dv_mlx5_request_units(addressed, false, request)) *
			       (uint64_t)DV_BLOCK_WORDS;
	const bool fits = words == DV_BLOCK_WORDS && !(request->flags & DV_INLINE)
				  ? at < cursor->stop
				  : at + words <= cursor->stop;
	struct dv_mlx5_unit *wqe;

	if (dv_unlikely(!fits) && !(may_extend && dv_internal_sq_extend(sq, words)))
		return false;
	if (request->flags & DV_UNSIGNALED && dv_unlikely(dv_mlx5_must_signal(sq, at, words)))
		return false;
	*(dv_id *)(cursor->slot_origin + at) = request->id;
	wqe = (struct dv_mlx5_unit *)(cursor->ring_origin + at * 8);
	cursor->newest = wqe->word;
	dv_mlx5_compose(wqe, cursor, at, addressed, false, peer, request, segments);
	cursor->staged = at + words;
	return true;
}

/* Tell the device of the staged WQEs through the record. A store to the register follows. */
DV_ALWAYS_INLINE void dv_mlx5_publish(struct dv_sq *sq)
{
	const uint64_t staged = sq->cursor.staged;

	sq->rung = staged;
	dv_dma_release();
	*sq->record = dv_swap16((uint16_t)(staged / DV_BLOCK_WORDS));
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring(struct dv_sq *sq)
{
	const uint64_t last = *sq->cursor.newest;

	dv_mlx5_publish(sq);
	dv_mmio_store64((dv_mmio64 *)sq->doorbell, last);
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring_blueflame(struct dv_sq *sq)
{
	const dv_id *wqe = sq->cursor.newest;
	dv_mmio64 *half = (dv_mmio64 *)sq->doorbell;

	if (dv_unlikely(sq->rung + sq->blueflame_words != sq->cursor.staged)) {
		dv_internal_sq_blueflame(sq, wqe);
		return;
	}
	dv_mlx5_publish(sq);
	dv_mmio_copy_block(half, wqe);
	sq->doorbell = (volatile void *)((uintptr_t)half ^ sq->half_size);
	dv_wc_fence();
}

/* A tag is the address of a slot's data segment. An SRQ gets its slots back in any order. */
DV_ALWAYS_INLINE struct dv_mlx5_unit *dv_mlx5_take_recv(struct dv_rq *rq, uint64_t id)
{
	const uint64_t at = rq->staged, tag = *(const dv_id *)(rq->tag_origin + at * 8);

	*(dv_id *)(rq->id_origin + tag) = id;
	rq->staged = at + 1;
	return (struct dv_mlx5_unit *)tag;
}

#endif
