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

DV_ALWAYS_INLINE bool dv_is_send(uint32_t op)
{
	return op == DV_OP_SEND || op == DV_OP_SEND_IMM;
}

DV_ALWAYS_INLINE bool dv_is_atomic(uint32_t op)
{
	return op == DV_OP_FETCH_ADD || op == DV_OP_CMP_SWAP;
}

/* @remote is NULL for a send. */
DV_ALWAYS_INLINE struct dv_request dv_request_of(enum dv_op op, struct dv_buf local,
						 const struct dv_remote *remote, uint64_t operand,
						 uint64_t id, uint32_t flags)
{
	struct dv_request request;

	request.addr = local.addr;
	request.len_key = flags & DV_INLINE ? local.len : dv_len_key(local.len, local.lkey);
	request.remote_addr = remote ? remote->addr : 0;
	request.rkey = remote ? remote->rkey : 0;
	request.id = id;
	request.operand = operand;
	request.compare = 0;
	request.op = op;
	request.flags = flags;
	if (__builtin_constant_p(local.len))
		return request;
	if (flags & DV_INLINE) /* or gcc warns of copies that a small buffer never needs */
		__asm__("" : "+r"(request.addr));
	else /* one load instead of two */
		__builtin_memcpy(&request.len_key, (char *)&local + sizeof(local.addr), 8);
	return request;
}

/* The count that a doorbell gives for all that lies before @at. */
DV_ALWAYS_INLINE uint16_t dv_blocks_before(const struct dv_sq *sq, uintptr_t at)
{
	return (uint16_t)((at - sq->origin) / DV_BLOCK);
}

/* Returns the same position as @at, in the next lap. @rung is that of the queue's NIC. */
DV_ALWAYS_INLINE uintptr_t dv_start_next_lap(struct dv_sq *sq, uintptr_t at, uintptr_t *rung)
{
	sq->origin -= sq->size;
	*rung -= sq->size;
	return at - sq->size;
}

/* EFA */

DV_ALWAYS_INLINE uint32_t dv_efa_op_of(uint32_t op)
{
	const uint32_t imm = op == DV_OP_SEND_IMM || op == DV_OP_WRITE_IMM ? DV_EFA_CTRL1_IMM : 0;

	return imm | (dv_is_send(op)	 ? DV_EFA_OP_SEND
		      : op == DV_OP_READ ? DV_EFA_OP_READ
					 : DV_EFA_OP_WRITE);
}

/* Keeps the id in a slot. Returns what the slot adds to the descriptor's first word. */
DV_ALWAYS_INLINE uint64_t dv_efa_take_slot(struct dv_pending *pending,
					   const struct dv_request *request)
{
	struct dv_slot *slot = pending->free;

	pending->free = slot->next;
	slot->id = request->id;
	return slot->tag + (request->flags & DV_UNSIGNALED ? DV_EFA_TAG_UNSIGNALED : 0);
}

/* Writes a descriptor of @words. @head sums the queue's, the slot's and the address's shares. */
DV_ALWAYS_INLINE void dv_efa_put(uintptr_t wqe, size_t words, uint64_t head,
				 const struct dv_efa_address *address,
				 const struct dv_request *request)
{
	uint64_t word[DV_EFA_WIDE_WQE_WORDS];
	struct dv_efa_request efa;

	efa.op = dv_efa_op_of(request->op);
	/* The encoder adds a shape, which @head has already. The compiler cancels the two. */
	efa.head = head - dv_efa_shape(efa.op, 1);
	efa.op |= request->flags & DV_INLINE ? DV_EFA_CTRL1_INLINE : 0;
	efa.id_high = 0;
	efa.imm = (uint32_t)request->operand;
	efa.address = *address;
	efa.address.word[0] = 0;
	efa.remote_addr = request->remote_addr;
	efa.rkey = request->rkey;
	efa.addr = request->addr;
	efa.len_key = request->len_key;
	dv_efa_encode(word, words, &efa);
	dv_mmio_store_block((dv_mmio64 *)wqe, word);
	if (words == DV_EFA_WIDE_WQE_WORDS)
		dv_mmio_store_block((dv_mmio64 *)wqe + DV_EFA_WQE_WORDS, word + DV_EFA_WQE_WORDS);
}

DV_ALWAYS_INLINE void dv_efa_ring(struct dv_sq *sq, struct dv_cursor *cursor, uintptr_t at)
{
	sq->efa_rung = cursor->stop = at;
	dv_wc_fence();
	dv_mmio_store32((volatile uint32_t *)sq->doorbell, dv_blocks_before(sq, at));
}

/*
 * Whether there is room at @at, a copy of the cursor's position. At the ring's end it turns the lap
 * and moves @at back, so after true the caller must stage there and store the cursor.
 */
DV_ALWAYS_INLINE bool dv_efa_has_room(struct dv_sq *sq, struct dv_cursor *cursor, uintptr_t *at)
{
	uintptr_t end;

	if (dv_likely(*at < sq->room_end))
		return true;
	end = sq->origin + sq->pending.completed * DV_BLOCK;
	if (dv_unlikely(*at >= end))
		return false;
	if (dv_unlikely(*at == sq->end)) {
		*at = dv_start_next_lap(sq, *at, &sq->efa_rung);
		cursor->stop = sq->efa_rung;
		end -= sq->size;
		for (size_t op = 0; op < DV_OPS; op++)
			sq->head[op] ^= dv_efa_phase(1);
		DV_FORGET(sq->head);
	}
	sq->room_end = end < sq->end ? end : sq->end;
	return true;
}

/*
 * Finds room, fences before the first request of a batch, and rings a batch that is full. Sets @at
 * to where the request goes. The cursor tells three cases apart:
 *
 *   at < stop    Within a batch, with room.
 *   at == stop   Just after a doorbell, so it fences. @stop stays, since often no second follows.
 *   at > stop    The second of a batch, or past what was known to fit. @stop moves to the last byte
 *                of the batch or room, which is no position, so only a doorbell makes the two
 * equal.
 */
DV_ALWAYS_INLINE bool dv_efa_make_ready(struct dv_sq *sq, struct dv_cursor *cursor, uintptr_t *at)
{
	*at = cursor->at;
	if (*at < cursor->stop)
		return true;
	if (dv_likely(*at == cursor->stop)) {
		if (!dv_efa_has_room(sq, cursor, at))
			return false;
	} else {
		uintptr_t end;

		DV_FORGET(sq->room_end);
		if (!dv_efa_has_room(sq, cursor, at))
			return false;
		end = sq->efa_rung + sq->batch;
		if (dv_likely(*at != end)) {
			cursor->stop = (end < sq->room_end ? end : sq->room_end) - 1;
			return true;
		}
		dv_efa_ring(sq, cursor, *at);
	}
	dv_wc_fence();
	return true;
}

DV_ALWAYS_INLINE bool dv_efa_stage(struct dv_sq *sq, struct dv_cursor *cursor, size_t words,
				   const struct dv_efa_address *address, struct dv_request request)
{
	uintptr_t at, wqe;
	uint64_t head;

	if (dv_unlikely(!dv_efa_make_ready(sq, cursor, &at)))
		return false;
	/* Positions count one block for each descriptor, so a wide one lies twice as far in. */
	wqe = words == DV_EFA_WQE_WORDS ? at : 2 * at - (sq->end - sq->size);
	head = dv_opaque(sq->head[request.op] + dv_efa_take_slot(&sq->pending, &request) +
			 address->word[0]);
	/* Or gcc takes the length apart before it knows the NIC, and mlx5 pays for that too. */
	if (!(request.flags & DV_INLINE) && !__builtin_constant_p(dv_len_of(&request)))
		request.len_key = dv_opaque(request.len_key);
	if (request.flags & DV_INLINE) {
		dv_efa_put(wqe, words, head, address, &request);
	} else if (dv_likely(dv_len_of(&request))) {
		request.len_key &= sq->len_key_mask;
		/* With this, here and below, the compiler drops the encoder's mask. */
		DV_ASSUME(request.len_key <= dv_len_key(UINT32_MAX, DV_EFA_LKEY_MASK));
		dv_efa_put(wqe, words, head, address, &request);
	} else {
		/* As in libfabric, an empty send is inline, and a read or write has a valid key. */
		request.flags |= dv_is_send(request.op) ? DV_INLINE : 0;
		request.addr = sq->empty_addr;
		request.len_key = dv_is_send(request.op) ? 0 : sq->empty_len_key;
		DV_ASSUME(!(request.len_key & ~dv_len_key(0, DV_EFA_LKEY_MASK)));
		dv_efa_put(wqe, words, head, address, &request);
		DV_KEEP_APART(at);
	}
	cursor->at = at + DV_BLOCK;
	DV_ASSUME(cursor->at > sq->efa_rung); /* a ring that follows need not ask */
	return true;
}

/* The encoder cuts a buffer that is too long. A branch does that for less than its select. */
DV_ALWAYS_INLINE void dv_efa_put_slot(const struct dv_slot *slot, struct dv_buf buf)
{
	struct dv_efa_recv_words *to = (struct dv_efa_recv_words *)slot->descriptor;

	if (dv_likely(buf.len <= DV_EFA_MAX_RECV_LEN)) {
		dv_efa_put_recv(to, buf.addr, buf.len, buf.lkey, 0, slot->tag);
	} else {
		dv_efa_put_recv(to, buf.addr, DV_EFA_MAX_RECV_LEN, buf.lkey, 0, slot->tag);
		DV_KEEP_APART(to);
	}
}

/* mlx5 */

DV_ALWAYS_INLINE uint32_t dv_mlx5_op_of(uint32_t op)
{
	static const uint8_t ops[DV_OPS] = {
		DV_MLX5_OP_SEND, DV_MLX5_OP_SEND_IMM,  DV_MLX5_OP_WRITE,    DV_MLX5_OP_WRITE_IMM,
		DV_MLX5_OP_READ, DV_MLX5_OP_FETCH_ADD, DV_MLX5_OP_CMP_SWAP,
	};

	return ops[op];
}

DV_ALWAYS_INLINE bool dv_mlx5_has_short_address(const struct dv_peer *peer)
{
	return !(peer->mlx5.dest & dv_swap32(DV_MLX5_AV_FULL));
}

/* @request in the encoder's terms, but for its control segment. */
DV_ALWAYS_INLINE struct dv_mlx5_request dv_mlx5_request_of(uint32_t address_units,
							   const struct dv_peer *peer,
							   const struct dv_request *request)
{
	struct dv_mlx5_request mlx5;

	mlx5.head = mlx5.flags = mlx5.imm = 0;
	mlx5.op = dv_mlx5_op_of(request->op);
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

/* The bytes of a WQE, unless its payload is empty. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_bytes(const struct dv_mlx5_request *mlx5)
{
	return (uint64_t)dv_mlx5_header_units(mlx5) * DV_MLX5_UNIT_SIZE +
	       (mlx5->inlined ? (uint64_t)(uint32_t)mlx5->len_key + DV_MLX5_INLINE_HEADER
			      : (uint64_t)DV_MLX5_UNIT_SIZE);
}

DV_ALWAYS_INLINE uint64_t dv_whole_blocks(uint64_t bytes)
{
	return (bytes + DV_BLOCK - 1) & ~(uint64_t)(DV_BLOCK - 1);
}

/* Only a completion frees the ring, so one is asked for now and then, whatever the flags. */
DV_ALWAYS_INLINE bool dv_mlx5_must_signal(const struct dv_sq *sq, uintptr_t at, uint64_t bytes)
{
	return ((at + dv_whole_blocks(bytes)) ^ at) >= sq->signal_period;
}

DV_ALWAYS_INLINE dv_id *dv_mlx5_id_at(const struct dv_sq *sq, uintptr_t at)
{
	return (dv_id *)dv_opaque(sq->id_origin + at / (DV_BLOCK / sizeof(dv_id)));
}

/* Ids lie in the order of the ring's blocks, so the address of one gives its WQE's index. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_head_of(const dv_id *id)
{
	return (uintptr_t)id * (dv_mlx5_head(0, 1) / sizeof(dv_id));
}

/* Keeps the id of the WQE at @at. Returns its first word in host order, as if it filled a block. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_begin_wqe(struct dv_sq *sq, uintptr_t at,
					    const struct dv_request *request)
{
	dv_id *id = dv_mlx5_id_at(sq, at);

	*id = request->id;
	return dv_opaque(dv_mlx5_head_of(id) + sq->head[request->op]);
}

/* Writes the WQE for the cursor's position to @wqe, in one piece, and moves the cursor on. */
DV_ALWAYS_INLINE void dv_mlx5_put_wqe(struct dv_mlx5_unit *wqe, struct dv_cursor *cursor,
				      uint64_t head, uint32_t address_units,
				      const struct dv_peer *peer, const struct dv_request *request)
{
	const struct dv_mlx5_request mlx5 = dv_mlx5_request_of(address_units, peer, request);
	const uint8_t flags = (request->flags & DV_UNSIGNALED ? 0 : DV_MLX5_CTRL_SIGNALED) |
			      (request->flags & DV_FENCE ? DV_MLX5_CTRL_FENCE : 0);
	const uint32_t imm = dv_is_atomic(request->op) ? 0 : (uint32_t)request->operand;
	const uint64_t header = (uint64_t)dv_mlx5_header_units(&mlx5) * DV_MLX5_UNIT_SIZE;
	const uint64_t at = cursor->at, bytes = dv_len_of(request) ? dv_mlx5_bytes(&mlx5) : header;
	struct dv_mlx5_unit *payload;
	uintptr_t next;

	/* @head counts the units of one block already. */
	head += (bytes + DV_MLX5_UNIT_SIZE - 1) / DV_MLX5_UNIT_SIZE - DV_MLX5_BLOCK_UNITS;
	dv_mlx5_encode_control(wqe, head, dv_mlx5_ctrl_flags_swapped(flags, imm));
	payload = dv_mlx5_encode_operands(wqe, wqe + DV_MLX5_BLOCK_UNITS, &mlx5);
	/* An empty payload is left out, since the device would read its length as 2 GiB. */
	if (dv_len_of(request))
		dv_mlx5_encode_payload(payload, &mlx5);
	next = mlx5.inlined ? dv_whole_blocks(at + bytes) : at + dv_whole_blocks(bytes);
	if (address_units == DV_MLX5_SHORT_ADDRESS)
		DV_KEEP_APART(next);
	cursor->at = next;
	cursor->control = dv_swap64(head);
}

DV_ALWAYS_INLINE bool dv_mlx5_stage(struct dv_sq *sq, struct dv_cursor *cursor, bool addressed,
				    const struct dv_peer *peer, const struct dv_request *request)
{
	const uint32_t full = addressed ? DV_MLX5_FULL_ADDRESS : DV_MLX5_NO_ADDRESS;
	const struct dv_mlx5_request longest = dv_mlx5_request_of(full, peer, request);
	const uint64_t at = cursor->at, most = dv_mlx5_bytes(&longest);
	struct dv_mlx5_unit *wqe = (struct dv_mlx5_unit *)at;
	struct dv_request empty = *request;
	uint64_t head;

	/* Both forms ask whether it ends past @stop. The second's sum serves the cursor too. */
	if (dv_unlikely(longest.inlined ? at + most > cursor->stop
					: at + dv_whole_blocks(most) - DV_BLOCK >= cursor->stop))
		return false;
	if (request->flags & DV_UNSIGNALED && dv_unlikely(dv_mlx5_must_signal(sq, at, most)))
		return false;
	head = dv_mlx5_begin_wqe(sq, at, request);
	empty.len_key = 0;
	/* A branch for each size of WQE: with a payload or empty, and a short address or not. */
	if (addressed && dv_likely(dv_len_of(request) > peer->short_above)) {
		DV_ASSUME(dv_len_of(request));
		dv_mlx5_put_wqe(wqe, cursor, head, DV_MLX5_SHORT_ADDRESS, peer, request);
	} else if (dv_likely(dv_len_of(request))) {
		dv_mlx5_put_wqe(wqe, cursor, head, full, peer, request);
	} else if (addressed && dv_likely(dv_mlx5_has_short_address(peer))) {
		dv_mlx5_put_wqe(wqe, cursor, head, DV_MLX5_SHORT_ADDRESS, peer, &empty);
	} else {
		dv_mlx5_put_wqe(wqe, cursor, head, full, peer, &empty);
	}
	/* A ring that follows need not ask. */
	DV_ASSUME(cursor->at <= sq->efa_rung);
	DV_ASSUME(cursor->at > sq->mlx5_rung);
	return true;
}

/* Tells the device of the staged WQEs through the record. A store to the register follows. */
DV_ALWAYS_INLINE void dv_mlx5_publish(struct dv_sq *sq)
{
	const uintptr_t at = sq->cursor.at;

	sq->mlx5_rung = at;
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
	const uint64_t staged = sq->cursor.at - sq->mlx5_rung;
	const unsigned long long *wqe = (const unsigned long long *)sq->mlx5_rung;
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
	return !dv_serves(DV_NIC_MLX5) || (dv_serves(DV_NIC_EFA) && !((uintptr_t)doorbell & 2));
}

/* Whether the queue has @format, and that can carry @request. */
DV_ALWAYS_INLINE bool dv_takes(const struct dv_sq *sq, enum dv_format format,
			       const struct dv_request *request)
{
	const bool efa = format == DV_FORMAT_EFA, inlined = request->flags & DV_INLINE;
	const uint32_t known = DV_INLINE | DV_UNSIGNALED | (efa ? 0 : DV_FENCE);

	if (!dv_serves(efa ? DV_NIC_EFA : DV_NIC_MLX5) || request->flags & ~known)
		return false;
	if (dv_is_atomic(request->op) && (efa || dv_len_of(request) != DV_MLX5_ATOMIC_SIZE))
		return false;
	return dv_len_of(request) < sq->bound[request->op][inlined][format];
}

/*
 * @cursor and @efa are those of @sq and @peer, or a burst's copies. False leaves the request to the
 * library, with nothing staged.
 */
DV_ALWAYS_INLINE bool dv_stage(struct dv_sq *sq, struct dv_cursor *cursor,
			       const struct dv_peer *peer, const struct dv_efa_address *efa,
			       const struct dv_request *request)
{
	if (dv_takes(sq, DV_FORMAT_EFA, request))
		return dv_efa_stage(sq, cursor, DV_EFA_WQE_WORDS, efa, *request);
	if (dv_likely(dv_takes(sq, DV_FORMAT_ADDRESSED, request)))
		return dv_mlx5_stage(sq, cursor, true, peer, request);
	return dv_likely(dv_takes(sq, DV_FORMAT_CONNECTED, request)) &&
	       dv_mlx5_stage(sq, cursor, false, peer, request);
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
	if (dv_unlikely(!dv_stage(sq, &sq->cursor, peer, &peer->efa, &request)))
		return dv_post_by_library(sq, peer, request);
	return 0;
}

/* Field by field, since a struct that is copied whole stays in memory. */
DV_ALWAYS_INLINE void dv_copy_cursor(struct dv_cursor *to, const struct dv_cursor *from)
{
	to->at = from->at;
	to->stop = from->stop;
	to->control = from->control;
}

DV_ALWAYS_INLINE int dv_burst_post(struct dv_burst *burst, struct dv_request request)
{
	int err;

	if (dv_likely(dv_stage(burst->sq, &burst->cursor, burst->peer, &burst->efa, &request)))
		return 0;
	dv_copy_cursor(&burst->sq->cursor, &burst->cursor);
	err = dv_post_by_library(burst->sq, burst->peer, request);
	dv_copy_cursor(&burst->cursor, &burst->sq->cursor);
	return err;
}

#endif
