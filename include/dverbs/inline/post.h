/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the direct API stages requests and rings doorbells. Include <dverbs/direct.h>.
 *
 * dv_post() picks the descriptor format, dv_efa_stage() or dv_mlx5_stage() finds room, and the
 * encoders of hw/ write the descriptor. Whatever is rare or wrong goes to the library.
 */
#ifndef DVERBS_INLINE_POST_H
#define DVERBS_INLINE_POST_H

#include <dverbs/inline/layout.h>

DV_ALWAYS_INLINE bool dv_is_atomic(const struct dv_request *request)
{
	return request->op == DV_OP_FETCH_ADD || request->op == DV_OP_CMP_SWAP;
}

DV_ALWAYS_INLINE struct dv_slot *dv_take_slot(struct dv_pending *pending, uint64_t id)
{
	struct dv_slot *slot = pending->free;

	pending->free = slot->next;
	slot->id = id;
	return slot;
}

/* EFA */

/* Writes a descriptor of @words. One of either size is one block to the queue's positions. */
DV_ALWAYS_INLINE void dv_efa_put(struct dv_cursor *cursor, struct dv_pending *pending, size_t words,
				 const struct dv_peer *peer, const struct dv_request *request)
{
	dv_mmio64 *wqe = cursor->ring + cursor->at * (words / DV_BLOCK_WORDS);
	uint64_t word[DV_EFA_WIDE_WQE_WORDS];
	struct dv_efa_request efa;

	efa.head = cursor->head + dv_take_slot(pending, request->id)->tag +
		   (request->flags & DV_UNSIGNALED ? DV_EFA_TAG_UNSIGNALED : 0);
	efa.id_high = 0;
	efa.op = request->op == DV_OP_SEND   ? DV_EFA_OP_SEND
		 : request->op == DV_OP_READ ? DV_EFA_OP_READ
					     : DV_EFA_OP_WRITE;
	efa.op |= (request->has_imm ? DV_EFA_CTRL1_IMM : 0) |
		  (request->flags & DV_INLINE ? DV_EFA_CTRL1_INLINE : 0);
	efa.imm = request->imm;
	efa.address = peer->efa;
	efa.remote_addr = request->remote.addr;
	efa.rkey = request->remote.rkey;
	efa.addr = request->local.addr;
	efa.len_key = dv_len_key(request->local.len, request->local.lkey);
	dv_efa_encode(word, words, &efa);
	dv_mmio_store_block(wqe, word);
	if (words == DV_EFA_WIDE_WQE_WORDS)
		dv_mmio_store_block(wqe + DV_BLOCK_WORDS, word + DV_BLOCK_WORDS);
	cursor->at += DV_BLOCK_WORDS;
}

/* It pulls @stop back, so that the next descriptor comes after a fence. */
DV_ALWAYS_INLINE void dv_efa_ring(struct dv_sq *sq, struct dv_cursor *cursor)
{
	const uint64_t at = cursor->at, count = (sq->lap + at) / DV_BLOCK_WORDS;

	sq->rung = cursor->stop = at;
	dv_wc_fence();
	dv_mmio_store32((volatile uint32_t *)sq->doorbell, (uint16_t)count);
}

/* Moves @stop on, and rings first if the batch is full. False without room in this lap. */
DV_ALWAYS_INLINE bool dv_efa_resume(struct dv_sq *sq, struct dv_cursor *cursor)
{
	if (dv_unlikely(cursor->at == sq->batch_end)) {
		const uint64_t room = sq->pending.completed * DV_BLOCK_WORDS - sq->lap;
		const uint64_t end = room < sq->size ? room : sq->size;

		if (dv_unlikely(end <= cursor->at))
			return false;
		if (dv_unlikely(cursor->at == sq->rung + sq->batch))
			dv_efa_ring(sq, cursor);
		sq->batch_end = sq->rung + sq->batch < end ? sq->rung + sq->batch : end;
	}
	cursor->stop = sq->batch_end;
	dv_wc_fence();
	return true;
}

DV_ALWAYS_INLINE bool dv_efa_stage(struct dv_sq *sq, struct dv_cursor *cursor, size_t words,
				   const struct dv_peer *peer, const struct dv_request *request)
{
	struct dv_request empty = *request;

	if (cursor->at == cursor->stop && !dv_efa_resume(sq, cursor))
		return false;
	if (request->flags & DV_INLINE || dv_likely(request->local.len)) {
		dv_efa_put(cursor, &sq->pending, words, peer, request);
		return true;
	}
	/* As in libfabric, an empty send is inline, and an empty read or write has a valid key. */
	empty.flags |= request->op == DV_OP_SEND ? DV_INLINE : 0;
	empty.local.addr = sq->empty.addr;
	empty.local.lkey = sq->empty.lkey;
	dv_efa_put(cursor, &sq->pending, words, peer, &empty);
	return true;
}

/* mlx5 */

DV_ALWAYS_INLINE uint32_t dv_mlx5_op_of(const struct dv_request *request)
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

DV_ALWAYS_INLINE bool dv_mlx5_has_short_address(const struct dv_peer *peer)
{
	return !(peer->mlx5.dest & dv_swap32(DV_MLX5_AV_FULL));
}

/* @request in the encoder's terms, for the WQE at the cursor. */
DV_ALWAYS_INLINE struct dv_mlx5_request dv_mlx5_request_of(const struct dv_cursor *cursor,
							   uint32_t address_units,
							   const struct dv_peer *peer,
							   const struct dv_request *request)
{
	struct dv_mlx5_request mlx5;

	mlx5.head = cursor->head + cursor->at * (dv_mlx5_head(0, 1) / DV_BLOCK_WORDS);
	mlx5.op = dv_mlx5_op_of(request);
	mlx5.flags = (request->flags & DV_UNSIGNALED ? 0 : DV_MLX5_CTRL_SIGNALED) |
		     (request->flags & DV_FENCE ? DV_MLX5_CTRL_FENCE : 0);
	mlx5.imm = dv_swap32(request->imm);
	mlx5.address_units = address_units;
	mlx5.address = (const struct dv_mlx5_unit *)&peer->mlx5;
	mlx5.remote_addr = request->remote.addr;
	mlx5.rkey = request->remote.rkey;
	mlx5.swap_add = request->operand;
	mlx5.compare = request->compare;
	mlx5.inlined = request->flags & DV_INLINE;
	mlx5.addr = request->local.addr;
	mlx5.len_key = dv_len_key(request->local.len, request->local.lkey);
	return mlx5;
}

/* The words of the blocks that hold @units. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_words(uint64_t units)
{
	return (units + DV_MLX5_BLOCK_UNITS - 1) / DV_MLX5_BLOCK_UNITS * DV_BLOCK_WORDS;
}

/* Only a completion frees the ring, so one is asked for now and then, whatever the flags. */
DV_ALWAYS_INLINE bool dv_mlx5_must_signal(const struct dv_sq *sq, uint64_t at, uint64_t words)
{
	return ((at + words) ^ at) >= sq->signal_period;
}

/* Writes a WQE that takes @words and does not wrap. */
DV_ALWAYS_INLINE void dv_mlx5_put_wqe(struct dv_cursor *cursor, const struct dv_pending *pending,
				      const struct dv_mlx5_request *mlx5, uint64_t words,
				      uint64_t id)
{
	const uint64_t at = cursor->at;
	struct dv_mlx5_unit *wqe = (struct dv_mlx5_unit *)(cursor->ring + at);

	*(dv_id *)((char *)pending->ids + at) =
		id; /* a block has as many words as an id has bytes */
	dv_mlx5_encode(wqe, wqe + DV_MLX5_BLOCK_UNITS, mlx5);
	cursor->newest = at;
	cursor->at = at + words;
}

DV_ALWAYS_INLINE bool dv_mlx5_stage(struct dv_sq *sq, struct dv_cursor *cursor,
				    uint32_t address_units, const struct dv_peer *peer,
				    const struct dv_request *request)
{
	const struct dv_mlx5_request mlx5 =
		dv_mlx5_request_of(cursor, address_units, peer, request);
	const uint64_t at = cursor->at, written = dv_mlx5_words(dv_mlx5_written_units(&mlx5));
	/* An empty payload, which is written but not counted, may be all that its block holds. */
	const bool may_shrink = dv_mlx5_header_units(&mlx5) % DV_MLX5_BLOCK_UNITS == 0;
	const uint64_t words = may_shrink ? dv_mlx5_words(dv_mlx5_units(&mlx5)) : written;

	if (dv_unlikely(__builtin_constant_p(written) && written == DV_BLOCK_WORDS
				? at >= cursor->stop
				: at + written > cursor->stop))
		return false;
	if (request->flags & DV_UNSIGNALED && dv_unlikely(dv_mlx5_must_signal(sq, at, words)))
		return false;
	dv_mlx5_put_wqe(cursor, &sq->pending, &mlx5, words, request->id);
	return true;
}

/* Tells the device of the staged WQEs through the record. A store to the register follows. */
DV_ALWAYS_INLINE void dv_mlx5_publish(struct dv_sq *sq)
{
	const uint64_t at = sq->cursor.at, count = (sq->lap + at) / DV_BLOCK_WORDS;

	sq->rung = at;
	dv_dma_release();
	*sq->record = dv_swap16((uint16_t)count);
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring(struct dv_sq *sq)
{
	const uint64_t control = sq->cursor.ring[sq->cursor.newest];

	dv_mlx5_publish(sq);
	dv_mmio_store64((dv_mmio64 *)sq->doorbell, control);
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring_blueflame(struct dv_sq *sq)
{
	const uint64_t newest = sq->cursor.newest, words = sq->cursor.at - newest;
	const unsigned long long *wqe = sq->cursor.ring + newest;
	dv_mmio64 *half;

	if (dv_unlikely(newest != sq->rung || words - 1 >= sq->blueflame_words)) {
		dv_internal_sq_blueflame(sq);
		return;
	}
	dv_mlx5_publish(sq);
	half = (dv_mmio64 *)sq->doorbell;
	for (uint64_t at = 0; at < words; at += DV_BLOCK_WORDS)
		dv_mmio_copy_block(half + at, wqe + at);
	sq->doorbell = (volatile void *)((uintptr_t)half ^ sq->half_size);
	dv_wc_fence();
}

/* Both NICs */

/* One compare finds that the queue has @format, that it has the operation and that it fits. */
DV_ALWAYS_INLINE bool dv_takes(const struct dv_sq *sq, enum dv_format format,
			       const struct dv_request *request)
{
	const bool efa = format == DV_FORMAT_EFA, inlined = request->flags & DV_INLINE;
	const uint32_t known = DV_INLINE | DV_UNSIGNALED | (efa ? 0 : DV_FENCE);

	if (!dv_serves(efa ? DV_NIC_EFA : DV_NIC_MLX5) || request->flags & ~known)
		return false;
	if (dv_is_atomic(request) && (efa || request->local.len != DV_MLX5_ATOMIC_SIZE))
		return false;
	return request->local.len < sq->bound[format][request->op][inlined];
}

/* @cursor is the queue's own or a burst's. False leaves the request to the library. */
DV_ALWAYS_INLINE bool dv_stage(struct dv_sq *sq, struct dv_cursor *cursor,
			       const struct dv_peer *peer, const struct dv_request *request)
{
	if (dv_takes(sq, DV_FORMAT_EFA, request))
		return dv_efa_stage(sq, cursor, DV_EFA_WQE_WORDS, peer, request);
	if (dv_takes(sq, DV_FORMAT_ADDRESSED, request))
		return dv_mlx5_has_short_address(peer)
			       ? dv_mlx5_stage(sq, cursor, DV_MLX5_SHORT_ADDRESS, peer, request)
			       : dv_mlx5_stage(sq, cursor, DV_MLX5_FULL_ADDRESS, peer, request);
	return dv_likely(dv_takes(sq, DV_FORMAT_CONNECTED, request)) &&
	       dv_mlx5_stage(sq, cursor, DV_MLX5_NO_ADDRESS, peer, request);
}

/* Only the address of a copy escapes, so the caller's values stay in registers. */
DV_ALWAYS_INLINE int dv_post_by_library(struct dv_sq *sq, const struct dv_peer *peer,
					struct dv_request request)
{
	return dv_internal_sq_stage(sq, peer, &request);
}

DV_ALWAYS_INLINE int dv_post(struct dv_sq *sq, const struct dv_peer *peer,
			     struct dv_request request)
{
	if (dv_unlikely(!dv_stage(sq, &sq->cursor, peer, &request)))
		return dv_post_by_library(sq, peer, request);
	/* A ring that follows need not ask whether anything is staged. */
	if (sq->cursor.at == sq->rung)
		__builtin_unreachable();
	return 0;
}

/* Field by field, since a struct that is copied whole stays in memory. */
DV_ALWAYS_INLINE void dv_copy_cursor(struct dv_cursor *to, const struct dv_cursor *from)
{
	to->at = from->at;
	to->stop = from->stop;
	to->ring = from->ring;
	to->head = from->head;
	to->newest = from->newest;
}

DV_ALWAYS_INLINE int dv_burst_post(struct dv_burst *burst, struct dv_request request)
{
	int err;

	if (dv_likely(dv_stage(burst->sq, &burst->cursor, burst->peer, &request)))
		return 0;
	dv_copy_cursor(&burst->sq->cursor, &burst->cursor);
	err = dv_post_by_library(burst->sq, burst->peer, request);
	dv_copy_cursor(&burst->cursor, &burst->sq->cursor);
	return err;
}

DV_ALWAYS_INLINE struct dv_request dv_rdma_of(enum dv_op op, struct dv_buf local,
					      struct dv_remote remote, uint64_t id, uint32_t flags)
{
	const struct dv_request request = {
		local, remote, id, 0, 0, (uint32_t)op, flags, 0, false
	};

	return request;
}

DV_ALWAYS_INLINE struct dv_request dv_send_of(struct dv_buf local, uint64_t id, uint32_t flags)
{
	const struct dv_remote nowhere = { 0, 0 };

	return dv_rdma_of(DV_OP_SEND, local, nowhere, id, flags);
}

DV_ALWAYS_INLINE struct dv_request dv_with_imm(struct dv_request request, uint32_t imm)
{
	request.imm = imm;
	request.has_imm = true;
	return request;
}

DV_ALWAYS_INLINE struct dv_request dv_with_operands(struct dv_request request, uint64_t operand,
						    uint64_t compare)
{
	request.operand = operand;
	request.compare = compare;
	return request;
}

/* The device reads a length of 0 as 2 GiB, and a longer one than that as inline data. */
DV_ALWAYS_INLINE void dv_mlx5_put_recv(struct dv_mlx5_unit *segment, struct dv_buf buf)
{
	if (dv_likely((int32_t)buf.len > 0))
		dv_mlx5_put_data(segment, buf.addr, buf.len, buf.lkey);
	else if (buf.len)
		dv_mlx5_put_data(segment, buf.addr, INT32_MAX, buf.lkey);
	else
		dv_mlx5_put_end(segment);
}

#endif
