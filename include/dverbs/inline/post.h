/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the direct API stages requests and rings doorbells. Include <dverbs/direct.h>.
 *
 * dv_stage() picks the descriptor format, dv_efa_stage() or dv_mlx5_stage() finds room, and the
 * encoders of hw/ write the descriptor. Whatever is rare or wrong goes to the library.
 */
#ifndef DVERBS_INLINE_POST_H
#define DVERBS_INLINE_POST_H

#include <dverbs/inline/layout.h>

/* Requests */

DV_ALWAYS_INLINE uint32_t dv_len_of(const struct dv_request *request)
{
	return (uint32_t)request->len_key;
}

DV_ALWAYS_INLINE bool dv_is_atomic(const struct dv_request *request)
{
	return request->op == DV_OP_FETCH_ADD || request->op == DV_OP_CMP_SWAP;
}

DV_ALWAYS_INLINE struct dv_request dv_rdma_of(enum dv_op op, struct dv_buf local,
					      struct dv_remote remote, uint64_t id, uint32_t flags)
{
	struct dv_request request = { local.addr,  dv_len_key(local.len, local.lkey),
				      remote.addr, id,
				      0,	   0,
				      remote.rkey, (uint32_t)op,
				      flags,	   0,
				      false };

	if (__builtin_constant_p(local.len))
		return request;
	if (flags & DV_INLINE) {
		request.len_key = local.len;
		/* Or gcc warns of the copies for lengths that a small buffer never has. */
		__asm__("" : "+r"(request.addr));
	} else {
		/* One load instead of two. */
		__builtin_memcpy(&request.len_key, (char *)&local + offsetof(struct dv_buf, len),
				 8);
	}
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

/* As in libfabric, an empty send on EFA is inline, and an empty read or write has a valid key. */
DV_ALWAYS_INLINE struct dv_request dv_emptied(const struct dv_sq *sq, bool efa,
					      struct dv_request request)
{
	request.flags &= ~(uint32_t)DV_INLINE;
	request.flags |= efa && request.op == DV_OP_SEND ? DV_INLINE : 0;
	request.addr = efa ? sq->empty.addr : 0;
	request.len_key = efa ? sq->empty.len_key & ~(uint64_t)UINT32_MAX : 0;
	return request;
}

/* The count that a doorbell gives for all that lies before @at. */
DV_ALWAYS_INLINE uint16_t dv_blocks_before(const struct dv_sq *sq, uintptr_t at)
{
	return (uint16_t)((at - sq->origin) / DV_BLOCK);
}

/* EFA */

/*
 * A queue's head includes this, and dv_efa_put() takes it off again. The compiler cancels that
 * against the shape that the encoder adds, which spares most requests a 64-bit constant.
 */
DV_ALWAYS_INLINE uint64_t dv_efa_write_shape(void)
{
	return dv_efa_shape(DV_EFA_OP_WRITE, 1);
}

/* Takes a slot for @request, and writes its descriptor of @words to @wqe. */
DV_ALWAYS_INLINE void dv_efa_put(dv_mmio64 *wqe, size_t words, uint64_t head,
				 struct dv_pending *pending, const struct dv_efa_address *address,
				 const struct dv_request *request)
{
	struct dv_slot *slot = pending->free;
	uint64_t word[DV_EFA_WIDE_WQE_WORDS];
	struct dv_efa_request efa;

	pending->free = slot->next;
	slot->id = request->id;
	efa.head = (request->flags & DV_INLINE ? head + slot->tag : dv_opaque(head + slot->tag)) -
		   dv_efa_write_shape() +
		   (request->flags & DV_UNSIGNALED ? DV_EFA_TAG_UNSIGNALED : 0);
	efa.id_high = 0;
	efa.op = request->op == DV_OP_SEND   ? DV_EFA_OP_SEND
		 : request->op == DV_OP_READ ? DV_EFA_OP_READ
					     : DV_EFA_OP_WRITE;
	efa.op |= (request->has_imm ? DV_EFA_CTRL1_IMM : 0) |
		  (request->flags & DV_INLINE ? DV_EFA_CTRL1_INLINE : 0);
	efa.imm = request->imm;
	efa.address = *address;
	efa.remote_addr = request->remote_addr;
	efa.rkey = request->rkey;
	efa.addr = request->addr;
	efa.len_key = request->len_key;
	dv_efa_encode(word, words, &efa);
	dv_mmio_store_block(wqe, word);
	if (words == DV_EFA_WIDE_WQE_WORDS)
		dv_mmio_store_block(wqe + DV_EFA_WQE_WORDS, word + DV_EFA_WQE_WORDS);
}

/* It pulls @stop back, so that the next descriptor comes after a fence. */
DV_ALWAYS_INLINE void dv_efa_ring(struct dv_sq *sq, struct dv_cursor *cursor)
{
	const uintptr_t at = cursor->at;

	sq->rung = cursor->stop = at;
	dv_wc_fence();
	dv_mmio_store32((volatile uint32_t *)sq->doorbell, dv_blocks_before(sq, at));
}

/* Where the room in this lap ends. */
DV_ALWAYS_INLINE uintptr_t dv_efa_room_end(const struct dv_sq *sq)
{
	const uintptr_t end = sq->origin + sq->pending.completed * DV_BLOCK;

	return end < sq->end ? end : sq->end;
}

/* Makes ready for a batch, which lasts up to @batch_end. False without room in this lap. */
DV_ALWAYS_INLINE bool dv_efa_resume(struct dv_sq *sq, struct dv_cursor *cursor)
{
	if (dv_unlikely(cursor->at == sq->batch_end)) {
		const uintptr_t end = dv_efa_room_end(sq);

		if (dv_unlikely(end <= cursor->at))
			return false;
		if (dv_unlikely(cursor->at == sq->rung + sq->batch))
			dv_efa_ring(sq, cursor);
		sq->batch_end = sq->rung + sq->batch < end ? sq->rung + sq->batch : end;
	}
	dv_wc_fence();
	return true;
}

DV_ALWAYS_INLINE bool dv_efa_stage(struct dv_sq *sq, struct dv_cursor *cursor,
				   const struct dv_peer *peer, const struct dv_request *request)
{
	const uintptr_t at = cursor->at;

	/* Each doorbell sets @stop to @at, so being there is usual: the request starts a batch. */
	if (dv_unlikely(at != cursor->stop)) {
		dv_efa_put((dv_mmio64 *)at, DV_EFA_WQE_WORDS, cursor->head, &sq->pending,
			   &peer->efa, request);
	} else if (dv_likely(dv_efa_resume(sq, cursor))) {
		dv_efa_put((dv_mmio64 *)at, DV_EFA_WQE_WORDS, cursor->head, &sq->pending,
			   &peer->efa, request);
		/* Last, so that the compiler drops this store if dv_sq_ring() follows. */
		cursor->stop = sq->batch_end;
	} else {
		return false;
	}
	cursor->at = at + DV_BLOCK;
	DV_ASSUME(!cursor->control); /* a ring that follows need not ask which NIC this is */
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

/* What a WQE's address adds to the cursor's head: its number in blocks, in the place of the index.
 */
DV_ALWAYS_INLINE uint64_t dv_mlx5_head_of(uintptr_t at)
{
	return at * (dv_mlx5_head(0, 1) / DV_BLOCK);
}

/* @request in the encoder's terms, but for its control segment. */
DV_ALWAYS_INLINE struct dv_mlx5_request dv_mlx5_request_of(uint32_t address_units,
							   const struct dv_peer *peer,
							   const struct dv_request *request)
{
	struct dv_mlx5_request mlx5;

	mlx5.head = mlx5.flags = mlx5.imm = 0;
	mlx5.op = dv_mlx5_op_of(request);
	mlx5.address_units = address_units;
	mlx5.address = (const struct dv_mlx5_unit *)&peer->mlx5;
	mlx5.remote_addr = request->remote_addr;
	mlx5.rkey = request->rkey;
	mlx5.swap_add = request->operand;
	mlx5.compare = request->compare;
	mlx5.inlined = request->flags & DV_INLINE;
	mlx5.addr = request->addr;
	mlx5.len_key = request->len_key;
	DV_ASSUME(mlx5.address);
	return mlx5;
}

/* The bytes of the blocks that hold @units. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_span(uint64_t units)
{
	return (units * DV_MLX5_UNIT_SIZE + DV_BLOCK - 1) & ~(uint64_t)(DV_BLOCK - 1);
}

/* Only a completion frees the ring, so one is asked for now and then, whatever the flags. */
DV_ALWAYS_INLINE bool dv_mlx5_must_signal(const struct dv_sq *sq, uintptr_t at, uint64_t span)
{
	return ((at + span) ^ at) >= sq->signal_period;
}

DV_ALWAYS_INLINE dv_id *dv_mlx5_id_at(const struct dv_sq *sq, uintptr_t at)
{
	return (dv_id *)(sq->id_origin + at / (DV_BLOCK / sizeof(dv_id)));
}

/* The dv_mlx5_shaped_head() of @request at the cursor, less its size. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_head_at(const struct dv_cursor *cursor,
					  const struct dv_request *request)
{
	/*
	 * The index is at bit 40 and counts 64-byte blocks, so dv_mlx5_head_of(at) is at * 4 << 32.
	 * The opcode is at bit 32 too, so one shift places both, without a 64-bit constant.
	 */
	return dv_opaque((dv_opaque(cursor->at * 4 + dv_mlx5_op_of(request)) << 32) + cursor->head);
}

/* Writes the WQE for the cursor's position to @wqe, in one piece, and moves the cursor on. */
DV_ALWAYS_INLINE void dv_mlx5_put_wqe(struct dv_mlx5_unit *wqe, struct dv_cursor *cursor,
				      uint64_t head, uint32_t address_units,
				      const struct dv_peer *peer, const struct dv_request *request)
{
	const struct dv_mlx5_request mlx5 = dv_mlx5_request_of(address_units, peer, request);
	const uint8_t flags = (request->flags & DV_UNSIGNALED ? 0 : DV_MLX5_CTRL_SIGNALED) |
			      (request->flags & DV_FENCE ? DV_MLX5_CTRL_FENCE : 0);
	const uint64_t at = cursor->at, units = dv_mlx5_units(&mlx5);

	dv_mlx5_encode_control(wqe, head + units, dv_mlx5_ctrl_flags_swapped(flags, request->imm));
	dv_mlx5_encode_payload(dv_mlx5_encode_operands(wqe, wqe + DV_MLX5_BLOCK_UNITS, &mlx5),
			       &mlx5);
	cursor->at = at + dv_mlx5_span(units);
	cursor->control = dv_swap64(head + units);
}

DV_ALWAYS_INLINE bool dv_mlx5_stage(struct dv_sq *sq, struct dv_cursor *cursor, bool addressed,
				    const struct dv_peer *peer, const struct dv_request *request)
{
	const uint32_t full = addressed ? DV_MLX5_FULL_ADDRESS : DV_MLX5_NO_ADDRESS;
	const struct dv_mlx5_request longest = dv_mlx5_request_of(full, peer, request);
	const uint64_t most = dv_mlx5_span(dv_mlx5_written_units(&longest));
	struct dv_mlx5_unit *wqe = (struct dv_mlx5_unit *)cursor->at;
	uint64_t head;

	/* Positions are whole blocks, so this asks whether at + most > stop. */
	if (dv_unlikely(cursor->at + (most - DV_BLOCK) >= cursor->stop))
		return false;
	if (request->flags & DV_UNSIGNALED &&
	    dv_unlikely(dv_mlx5_must_signal(sq, cursor->at, most)))
		return false;
	*dv_mlx5_id_at(sq, cursor->at) = request->id;
	head = dv_mlx5_head_at(cursor, request);
	if (addressed && dv_likely(dv_mlx5_has_short_address(peer))) {
		dv_mlx5_put_wqe(wqe, cursor, head, DV_MLX5_SHORT_ADDRESS, peer, request);
		__asm__(""); /* or clang merges the two branches, and their constants are lost */
	} else {
		dv_mlx5_put_wqe(wqe, cursor, head, full, peer, request);
	}
	DV_ASSUME(cursor->control); /* a ring that follows need not ask which NIC this is */
	return true;
}

/* Tells the device of the staged WQEs through the record. A store to the register follows. */
DV_ALWAYS_INLINE void dv_mlx5_publish(struct dv_sq *sq)
{
	const uintptr_t at = sq->cursor.at;

	sq->rung = at;
	dv_dma_release();
	*sq->record = dv_swap16(dv_blocks_before(sq, at));
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring(struct dv_sq *sq)
{
	const uint64_t control = sq->cursor.control;

	dv_mlx5_publish(sq);
	dv_mmio_store64((dv_mmio64 *)sq->doorbell, control);
	dv_wc_fence();
}

DV_ALWAYS_INLINE void dv_mlx5_ring_blueflame(struct dv_sq *sq)
{
	const uint64_t staged = sq->cursor.at - sq->rung;
	const unsigned long long *wqe = (const unsigned long long *)sq->rung;
	dv_mmio64 *half;

	/* One block is one WQE, and lies in this lap. */
	if (dv_unlikely(staged != sq->blueflame_size)) {
		dv_internal_sq_blueflame(sq);
		return;
	}
	dv_mlx5_publish(sq);
	half = (dv_mmio64 *)sq->doorbell;
	dv_mmio_copy_block(half, wqe);
	sq->doorbell = (volatile void *)((uintptr_t)half ^ sq->half_size);
	dv_wc_fence();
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

/* Both NICs */

/* EFA's register is aligned to 4 bytes, and the second half of an mlx5 record is not. */
DV_ALWAYS_INLINE bool dv_is_efa_doorbell(const volatile void *doorbell)
{
	return dv_is_efa(!((uintptr_t)doorbell & 2));
}

/* Whether the queue has @format, and that can carry @request, which is @empty or is not. */
DV_ALWAYS_INLINE bool dv_takes(const struct dv_sq *sq, enum dv_format format, bool empty,
			       const struct dv_request *request)
{
	const bool efa = format == DV_FORMAT_EFA, inlined = request->flags & DV_INLINE;
	const uint32_t known = DV_INLINE | DV_UNSIGNALED | (efa ? 0 : DV_FENCE);

	if (!dv_serves(efa ? DV_NIC_EFA : DV_NIC_MLX5) || request->flags & ~known)
		return false;
	if (dv_is_atomic(request) && (efa || dv_len_of(request) != DV_MLX5_ATOMIC_SIZE))
		return false;
	if (empty)
		return sq->takes_empty[format][request->op][inlined];
	/* Less one, a length of 0 is the largest of all. So this one compare checks everything. */
	if (dv_len_of(request) - 1 >= sq->most[format][request->op][inlined])
		return false;
	DV_ASSUME(dv_len_of(request));
	return true;
}

DV_ALWAYS_INLINE bool dv_stage_empty(struct dv_sq *sq, struct dv_cursor *cursor,
				     const struct dv_peer *peer, const struct dv_request *request)
{
	const struct dv_request efa = dv_emptied(sq, true, *request);
	const struct dv_request mlx5 = dv_emptied(sq, false, *request);

	if (dv_takes(sq, DV_FORMAT_EFA, true, request))
		return dv_efa_stage(sq, cursor, peer, &efa);
	if (dv_likely(dv_takes(sq, DV_FORMAT_ADDRESSED, true, request)))
		return dv_mlx5_stage(sq, cursor, true, peer, &mlx5);
	return dv_likely(dv_takes(sq, DV_FORMAT_CONNECTED, true, request)) &&
	       dv_mlx5_stage(sq, cursor, false, peer, &mlx5);
}

/* @cursor is the queue's own or a burst's. False leaves the request to the library. */
DV_ALWAYS_INLINE bool dv_stage(struct dv_sq *sq, struct dv_cursor *cursor,
			       const struct dv_peer *peer, const struct dv_request *request)
{
	if (dv_takes(sq, DV_FORMAT_EFA, false, request))
		return dv_efa_stage(sq, cursor, peer, request);
	if (dv_likely(dv_takes(sq, DV_FORMAT_ADDRESSED, false, request)))
		return dv_mlx5_stage(sq, cursor, true, peer, request);
	if (dv_likely(dv_takes(sq, DV_FORMAT_CONNECTED, false, request)))
		return dv_mlx5_stage(sq, cursor, false, peer, request);
	return !(uint32_t)dv_opaque(request->len_key) && dv_stage_empty(sq, cursor, peer, request);
}

/* It passes a copy. Opaque fields keep gcc from moving its making into the caller's fast path. */
DV_ALWAYS_INLINE int dv_post_by_library(struct dv_sq *sq, const struct dv_peer *peer,
					struct dv_request request)
{
	request.len_key = dv_opaque(request.len_key);
	request.id = dv_opaque(request.id);
	return dv_internal_sq_stage(sq, peer, &request);
}

DV_ALWAYS_INLINE int dv_post(struct dv_sq *sq, const struct dv_peer *peer,
			     struct dv_request request)
{
	if (dv_unlikely(!dv_stage(sq, &sq->cursor, peer, &request)))
		return dv_post_by_library(sq, peer, request);
	DV_ASSUME(sq->cursor.at != sq->rung); /* a ring need not ask whether anything is staged */
	return 0;
}

/* Field by field, since a struct that is copied whole stays in memory. */
DV_ALWAYS_INLINE void dv_copy_cursor(struct dv_cursor *to, const struct dv_cursor *from)
{
	to->at = from->at;
	to->stop = from->stop;
	to->head = from->head;
	to->control = from->control;
}

DV_ALWAYS_INLINE int dv_burst_post(struct dv_burst *burst, struct dv_request request)
{
	struct dv_cursor *cursor = &burst->cursor;
	int err;

	/* In a burst a fence is rare, and the peer's words can stay in registers. */
	if (dv_takes(burst->sq, DV_FORMAT_EFA, false, &request) &&
	    dv_likely(cursor->at != cursor->stop)) {
		dv_efa_put((dv_mmio64 *)cursor->at, DV_EFA_WQE_WORDS, cursor->head,
			   &burst->sq->pending, &burst->efa, &request);
		cursor->at += DV_BLOCK;
		return 0;
	}
	if (dv_likely(dv_stage(burst->sq, cursor, burst->peer, &request)))
		return 0;
	dv_copy_cursor(&burst->sq->cursor, &burst->cursor);
	err = dv_post_by_library(burst->sq, burst->peer, request);
	dv_copy_cursor(&burst->cursor, &burst->sq->cursor);
	return err;
}

#endif
