/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Staging a request, for ibv_post_send() and the ibv_wr_* calls alike, with the queue's lock held.
 * open_wqe() writes all but the destination and the payload, which setters then add.
 *
 * A usual WQE has one unit of payload, or inline bytes that end in the same block. It takes one
 * block on RC and UC, and two on UD and DC. The queue works out how many of those fit from time to
 * time, so that a post needs one comparison:
 *
 *           in flight        room for usual WQEs
 *   ring  [ . . # # # # # # # . . . . . . . . . . . . ]
 *                             ^ cursor              ^ stop: the queue's depth or the ring's end
 *
 * A request that finds the cursor at stop goes through stage_request(), which looks again.
 */
#ifndef MLX5_SEND_H
#define MLX5_SEND_H

#include "../qp.h"

enum {
	RELIABLE = 1 << TRANSPORT_RC | 1 << TRANSPORT_XRC | 1 << TRANSPORT_DC,
	NOT_UD = RELIABLE | 1 << TRANSPORT_UC,
	ANY_TRANSPORT = NOT_UD | 1 << TRANSPORT_UD,
};

static const struct operation {
	uint8_t op;
	uint8_t transports;
} operations[OPCODES] = {
	[IBV_WR_RDMA_WRITE] = { DV_MLX5_OP_WRITE, NOT_UD },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { DV_MLX5_OP_WRITE_IMM, NOT_UD },
	[IBV_WR_SEND] = { DV_MLX5_OP_SEND, ANY_TRANSPORT },
	[IBV_WR_SEND_WITH_IMM] = { DV_MLX5_OP_SEND_IMM, ANY_TRANSPORT },
	[IBV_WR_RDMA_READ] = { DV_MLX5_OP_READ, RELIABLE },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { DV_MLX5_OP_CMP_SWAP, RELIABLE },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { DV_MLX5_OP_FETCH_ADD, RELIABLE },
	[IBV_WR_LOCAL_INV] = { DV_MLX5_OP_UMR, NOT_UD },
	[IBV_WR_BIND_MW] = { DV_MLX5_OP_UMR, NOT_UD },
	[IBV_WR_SEND_WITH_INV] = { DV_MLX5_OP_SEND_INV, NOT_UD },
};

/* A request, but for its destination and payload. */
struct request {
	enum ibv_wr_opcode opcode;
	/* By address, so that each is loaded just before it is stored, which saves registers. */
	const uint64_t *wr_id;
	const unsigned int *flags;
	dv_be32 imm;
	uint32_t rkey;
	uint64_t remote_addr;
	uint64_t swap_add, compare;
};

/* send.c and umr.c. Those that return an errno leave a text, and the caller restores the state. */

/* 0 if the queue takes one more request. */
int check_room(struct send_queue *sq);
int refuse_unready(const struct mlx5_qp *qp, int err);
int refuse_sge_count(const struct send_queue *sq, long count);
/* open_wqe() for any state of the queue and any transport. The WQE becomes sq->last. */
int stage_request(struct send_queue *sq, const struct request *request);
/*
 * The same for a WQE of @units, of which it writes only the control segment. @wc_opcode is for a
 * UMR or a raw WQE, whose completion does not show what it was.
 */
int stage_control(struct send_queue *sq, const struct request *request, uint32_t wc_opcode,
		  uint32_t units);
/* Set the size of the last WQE. Nothing past its slot may be written before this succeeds. */
int resize_last(struct send_queue *sq, uint32_t units);
/* These give the last WQE its payload. @fixed_len, if not 0, replaces each length that is not. */
int set_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count, uint32_t fixed_len);
int set_inline_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count);
int set_inline_bufs(struct send_queue *sq, const struct ibv_data_buf *bufs, size_t count);
int stage_raw(struct mlx5_qp *qp, const void *wqe);
/* Stage a bind of the window whose key is in request->imm. With no length, it invalidates. */
int stage_bind(struct send_queue *sq, const struct request *request, enum ibv_mw_type type,
	       uint32_t new_key, const struct ibv_mw_bind_info *range);
void set_key_builders(struct mlx5dv_qp_ex *dv);
void refuse_memcpy(struct mlx5dv_qp_ex *dv, uint32_t to_key, uint64_t to, uint32_t from_key,
		   uint64_t from, size_t length);

/* Makes @err, if it is not 0, the batch's result. Its later calls then write nothing. */
void fail_batch(struct send_queue *sq, int err);
/* False if the batch has failed, or fails now because its last request is incomplete. */
bool close_request(struct send_queue *sq);

DV_ALWAYS_INLINE struct mlx5_qp *qp_of(struct mlx5dv_qp_ex *dv)
{
	return CONTAINER_OF(dv, struct mlx5_qp, dv);
}

DV_ALWAYS_INLINE bool has_imm(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

DV_ALWAYS_INLINE bool has_usual_room(const struct send_queue *sq)
{
	return sq->state.cursor < sq->stop;
}

DV_ALWAYS_INLINE uint32_t usual_blocks(uint32_t address_units)
{
	return address_units == DV_MLX5_FULL_ADDRESS ? 2 : 1;
}

/* Unit @n of the last WQE. */
DV_ALWAYS_INLINE struct dv_mlx5_unit *unit_of_last(const struct send_queue *sq, uint32_t n)
{
	return send_unit(sq, (sq->last.control - sq->ring) / DV_MLX5_BLOCK_UNITS, n);
}

/* Keep the id, add @step to the cursor, and write the control segment. */
DV_ALWAYS_INLINE void open_control(struct send_queue *sq, struct dv_mlx5_unit *control,
				   size_t cursor, const struct request *request, uint32_t step,
				   const uint64_t *head)
{
	*(uint64_t *)(sq->ids_origin + cursor * (sizeof(uint64_t) / BLOCK_WORDS)) = *request->wr_id;
	dv_mlx5_encode_control(control, *head + cursor * (dv_mlx5_head(0, 1) / BLOCK_WORDS),
			       sq->flag_words[*request->flags & CONTROL_FLAGS]);
	/* An invalidation, a bind and a send with invalidation have a key in that place. */
	if (request->opcode >= IBV_WR_LOCAL_INV || has_imm(request->opcode))
		memcpy((char *)control + offsetof(struct dv_mlx5_ctrl, imm), &request->imm,
		       sizeof(request->imm));
	add_in_place(&sq->state.cursor, step, __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *put_operands(struct dv_mlx5_unit *first,
						   struct dv_mlx5_unit *second,
						   const struct request *request,
						   uint32_t address_units)
{
	return dv_mlx5_encode_operands(first, second,
				       &(struct dv_mlx5_request){
					       .op = operations[request->opcode].op,
					       .address_units = address_units,
					       .remote_addr = request->remote_addr,
					       .rkey = request->rkey,
					       .swap_add = request->swap_add,
					       .compare = request->compare,
				       });
}

/* Open a usual WQE, for which there is room. @cursor_flags is CURSOR_INCOMPLETE or 0. */
DV_ALWAYS_INLINE struct wqe open_wqe(struct send_queue *sq, const struct request *request,
				     uint32_t address_units, uint32_t cursor_flags)
{
	const uint32_t step = usual_blocks(address_units) * BLOCK_WORDS + cursor_flags;
	size_t cursor = sq->state.cursor;
	struct wqe wqe;

	KEEP_IN_REGISTER(cursor);
	wqe.control = (void *)(sq->ring_origin + cursor * sizeof(uint64_t));
	KEEP_IN_REGISTER(wqe.control);
	/* Whichever order frees the registers of the arguments sooner. */
	if (has_imm(request->opcode))
		open_control(sq, wqe.control, cursor, request, step, &sq->heads[request->opcode]);
	wqe.payload = put_operands(wqe.control, wqe.control + DV_MLX5_BLOCK_UNITS, request,
				   address_units);
	if (!has_imm(request->opcode))
		open_control(sq, wqe.control, cursor, request, step, &sq->heads[request->opcode]);
	return wqe;
}

/* The last WQE has grown by @blocks, which may be negative, and its weight by @weight. */
DV_ALWAYS_INLINE void note_growth(struct send_queue *sq, uint32_t blocks, uint32_t weight)
{
	sq->state.cursor += blocks * BLOCK_WORDS;
	sq->state.surplus += blocks - weight;
	sq->state.usual_from = next_block(sq);
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *ring_end(const struct send_queue *sq)
{
	return sq->ring + ((size_t)sq->mask + 1) * DV_MLX5_BLOCK_UNITS;
}

/*
 * Give the last WQE @units of payload, at least 1, in place of its blank one. False, with nothing
 * done, if it has none, or they would cross the ring's end or outgrow a slot. That is for send.c.
 */
DV_ALWAYS_INLINE bool widen_payload(struct send_queue *sq, struct wqe wqe, size_t units)
{
	const size_t last =
		(uintptr_t)wqe.payload % DV_MLX5_BLOCK_SIZE + (units - 1) * DV_MLX5_UNIT_SIZE;

	if (dv_unlikely(wqe.payload == sq->nowhere.payload))
		return false;
	if (dv_unlikely(last >= DV_MLX5_BLOCK_SIZE)) {
		if (*units_field(wqe.control) + units - 1 > sq->slot_units ||
		    wqe.payload + units > ring_end(sq))
			return false;
		note_growth(sq, last / DV_MLX5_BLOCK_SIZE, 0);
	}
	*units_field(wqe.control) += units - 1;
	sq->last.payload = sq->nowhere.payload;
	return true;
}

DV_ALWAYS_INLINE bool put_plain_sges(struct send_queue *sq, const struct ibv_sge *sges,
				     size_t count)
{
	const struct wqe wqe = sq->last;

	if (count - 1 >= sq->max_read_sge)
		return false;
	for (const struct ibv_sge *sge = sges; sge != sges + count; sge++)
		if (dv_unlikely(!is_plain_length(sge->length)))
			return false;
	if (!widen_payload(sq, wqe, count))
		return false;
	for (size_t i = 0; i < count; i++)
		put_sge(wqe.payload + i, sges + i);
	return true;
}

DV_ALWAYS_INLINE bool put_plain_inline(struct send_queue *sq, const void *bytes, size_t len)
{
	const struct wqe wqe = sq->last;

	if (len - 1 >= sq->max_inline || !widen_payload(sq, wqe, dv_mlx5_inline_units(len)))
		return false;
	sq->inlined = true;
	dv_mlx5_put_inline(wqe.payload, bytes, len);
	return true;
}

/* Whether @len inline bytes leave the WQE a usual one, if they start @offset bytes into a block. */
DV_ALWAYS_INLINE bool is_usual_inline(const struct send_queue *sq, size_t offset, size_t len)
{
	return len - 1 < sq->max_inline &&
	       offset + len <= DV_MLX5_BLOCK_SIZE - DV_MLX5_INLINE_HEADER;
}

DV_ALWAYS_INLINE void put_usual_inline(struct wqe wqe, const void *bytes, size_t len)
{
	*units_field(wqe.control) += (len + DV_MLX5_INLINE_HEADER - 1) / DV_MLX5_UNIT_SIZE;
	dv_mlx5_put_inline_header(wqe.payload, len);
	dv_copy_short((char *)wqe.payload + DV_MLX5_INLINE_HEADER, bytes, len);
}

/* @key is a DC key, or a Q_Key in its high half. */
DV_ALWAYS_INLINE void put_address_vector(struct dv_mlx5_unit *control, const struct ibv_ah *ah,
					 uint64_t key, uint32_t destination)
{
	struct dv_mlx5_av *to = (struct dv_mlx5_av *)(control + 1);

	memcpy(to, &((const struct mlx5_ah *)ah)->av, sizeof(*to));
	to->dc_key = dv_swap64(key);
	to->dest = dv_swap32(destination | DV_MLX5_AV_FULL);
}

#endif
