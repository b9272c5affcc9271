/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A send queue's room, and WQEs and payloads of any size, which may wrap around the ring.
 *
 * The depth is in requests, but a completion names a block. So that a usual WQE need not record a
 * count, room is reckoned in blocks. A request weighs as many as a usual WQE has. One that outgrows
 * its slot, which is sized for the operations that the QP declared, weighs that for each slot that
 * it fills, so that it can never reach a live WQE.
 */
#include "send.h"

static uint32_t header_units(const struct send_queue *sq, enum ibv_wr_opcode opcode)
{
	return dv_mlx5_header_units(&(struct dv_mlx5_request){
		.op = operations[opcode].op, .address_units = address_units(sq->transport) });
}

static uint64_t head_of(const struct send_queue *sq, enum ibv_wr_opcode opcode, uint32_t units)
{
	return dv_mlx5_shaped_head(dv_mlx5_head(sq->qpn, 0), operations[opcode].op, units);
}

static void prepare_control(struct send_queue *sq, bool signal_all)
{
	for (int opcode = 0; opcode < OPCODES; opcode++) {
		const struct operation *operation = &operations[opcode];

		sq->heads[opcode] = head_of(sq, opcode, header_units(sq, opcode) + 1);
		if (operation->transports & 1 << sq->transport && operation->op != DV_MLX5_OP_UMR &&
		    (sq->has_atomics || !dv_mlx5_is_atomic_op(operation->op)))
			sq->usual_opcodes |= 1 << opcode;
	}
	for (unsigned int flags = 0; flags <= CONTROL_FLAGS; flags++) {
		uint8_t bits = signal_all || flags & IBV_SEND_SIGNALED ? DV_MLX5_CTRL_SIGNALED : 0;

		bits |= flags & IBV_SEND_SOLICITED ? DV_MLX5_CTRL_SOLICITED : 0;
		bits |= flags & IBV_SEND_FENCE ? DV_MLX5_CTRL_FENCE : 0;
		sq->flag_words[flags] = dv_mlx5_ctrl_flags(bits, 0);
	}
}

void prepare_send_queue(struct mlx5_qp *qp, bool signal_all)
{
	const struct settings *settings = &to_context(qp->base.ibv.context)->settings;
	struct send_queue *sq = &qp->sq;
	const uint32_t addressed = address_units(sq->transport);

	prepare_control(sq, signal_all);
	sq->plain_ids = sq->wr_ids;
	sq->wc_tail = (four_words){ 0, sq->qpn, 0, 0 };
	sq->blank_units = sq->slot_units > 1 + addressed;
	/* On XRC an atomic takes more blocks than a write, so no size is the usual one. */
	sq->has_usual = sq->blank_units && sq->transport != TRANSPORT_XRC;
	sq->usual_blocks = sq->has_usual ? usual_blocks(addressed) : 1;
	if (!settings->no_blueflame)
		sq->blueflame_units[true] =
			MIN(sq->doorbell->half_size / DV_MLX5_UNIT_SIZE, DV_MLX5_MAX_UNITS);
	if (!settings->blueflame_only_inline)
		sq->blueflame_units[false] = sq->blueflame_units[true];
	if (sq->doorbell->needs_lock)
		sq->register_kind = ANY_REGISTER;
	else if (!sq->doorbell->half_size)
		sq->register_kind = NO_BLUEFLAME;
	else if (sq->blueflame_units[false])
		sq->register_kind = OWN_BLUEFLAME;
}

static uint32_t weight_of(const struct send_queue *sq, uint32_t units)
{
	return (units > sq->slot_units ? howmany(units, MAX(sq->slot_units, 1)) : 1) *
	       sq->usual_blocks;
}

/*
 * Moves the tail past what has completed. While usual_from lies between the tail and the cursor,
 * sizes differ, and each is read from the ring. Otherwise one step will do.
 */
static void catch_up(struct send_queue *sq)
{
	const uint16_t retired = __atomic_load_n(&sq->retired, __ATOMIC_ACQUIRE);

	while ((int16_t)(retired - sq->tail) >= 0) {
		if ((uint16_t)(sq->state.usual_from - sq->tail - 1) <
		    (uint16_t)(next_block(sq) - sq->tail)) {
			const uint32_t units = MAX(*units_field(send_unit(sq, sq->tail, 0)), 1);

			sq->freed += weight_of(sq, units);
			sq->tail += dv_mlx5_blocks(units);
		} else {
			sq->freed += retired + sq->usual_blocks - sq->tail;
			sq->tail = sq->state.usual_from = retired + sq->usual_blocks;
		}
	}
}

/* The weight that the queue could still take. */
static int room_of(const struct send_queue *sq)
{
	return (int)(sq->depth * sq->usual_blocks) -
	       (uint16_t)(next_block(sq) - sq->state.surplus - sq->freed);
}

int check_room(struct send_queue *sq)
{
	if (sq->claimed)
		return refuse(EBUSY, "the sends of QP %u belong to the direct API", sq->qpn);
	if (!sq->depth)
		return refuse(ENOMEM, "QP %u has no send queue: its max_send_wr is 0", sq->qpn);
	catch_up(sq);
	return room_of(sq) > 0 ? 0 : refuse_full("send queue of QP", sq->qpn, sq->depth);
}

int refuse_unready(const struct mlx5_qp *qp, int err)
{
	return refuse(err, "QP %u is in state %s, and takes sends only once it has reached RTS",
		      qp->sq.qpn, qp_state_name(qp->base.ibv.state));
}

int refuse_sge_count(const struct send_queue *sq, long count)
{
	return refuse(ENOMEM, "num_sge %ld on QP %u: its max_send_sge is %u", count, sq->qpn,
		      sq->max_sge);
}

/* Drop the cursor's flags, and set the origins and stop for its place in the ring. */
static void look_ahead(struct send_queue *sq)
{
	const uint32_t block = next_block(sq), lap = block & ~sq->mask;
	const uint32_t end = MIN(block + room_of(sq), lap + sq->mask + 1);

	sq->state.cursor = block * BLOCK_WORDS;
	sq->ring_origin = (uintptr_t)sq->ring - (size_t)lap * DV_MLX5_BLOCK_SIZE;
	sq->ids_origin = (uintptr_t)sq->wr_ids - lap * sizeof(*sq->wr_ids);
	sq->stop = sq->ready && sq->has_usual && sq->plain_ids
			   ? (end + 1 - sq->usual_blocks) * BLOCK_WORDS
			   : 0;
}

static COLD int check_oversize(struct send_queue *sq, uint32_t units, int added_weight)
{
	if (units > DV_MLX5_MAX_UNITS)
		return refuse(ENOMEM, "the request takes %u bytes on QP %u: a WQE holds %u",
			      units * DV_MLX5_UNIT_SIZE, sq->qpn,
			      DV_MLX5_MAX_UNITS * DV_MLX5_UNIT_SIZE);
	catch_up(sq);
	if (added_weight > room_of(sq))
		return refuse(ENOMEM,
			      "the send queue of QP %u lacks room for a WQE of %u bytes, as its %u "
			      "slots have %u each; name all operations in send_ops_flags",
			      sq->qpn, units * DV_MLX5_UNIT_SIZE, sq->depth,
			      sq->slot_units * DV_MLX5_UNIT_SIZE);
	sq->stop = 0;
	return 0;
}

int resize_last(struct send_queue *sq, uint32_t units)
{
	const uint32_t old_units = *units_field(sq->last.control);
	const uint32_t blocks = dv_mlx5_blocks(units) - dv_mlx5_blocks(old_units);
	uint32_t weight = 0;

	if (dv_unlikely(MAX(units, old_units) > sq->slot_units)) {
		weight = weight_of(sq, units) - weight_of(sq, old_units);
		if (check_oversize(sq, units, (int)weight))
			return ENOMEM;
	}
	*units_field(sq->last.control) = units;
	if (blocks)
		note_growth(sq, blocks, weight);
	/* A send with no payload. */
	if (dv_unlikely(units <= 1 + (sq->usual_blocks - 1U) * DV_MLX5_FULL_ADDRESS))
		sq->state.cursor |= CURSOR_UNUSUAL;
	return 0;
}

/* The request after a key change waits for it, unless it asks for the stronger fence itself. */
int stage_control(struct send_queue *sq, const struct request *request, uint32_t wc_opcode,
		  uint32_t units)
{
	const bool waits = sq->state.cursor & CURSOR_FENCE && !(*request->flags & IBV_SEND_FENCE);
	const uint64_t head = head_of(sq, request->opcode, sq->usual_blocks * DV_MLX5_BLOCK_UNITS);
	const int err = check_room(sq);

	if (dv_unlikely(err))
		return err;
	look_ahead(sq);
	sq->last.payload = sq->nowhere.payload;
	sq->wc_opcodes[next_block(sq) & sq->mask] = wc_opcode;
	sq->last.control = send_unit(sq, next_block(sq), 0);
	open_control(sq, sq->last.control, sq->state.cursor, request,
		     sq->usual_blocks * BLOCK_WORDS + (has_usual_room(sq) ? 0 : CURSOR_UNUSUAL),
		     &head);
	if (waits)
		sq->last.control->word[1] |= dv_mlx5_ctrl_flags(DV_MLX5_CTRL_SMALL_FENCE, 0);
	return resize_last(sq, units);
}

int stage_request(struct send_queue *sq, const struct request *request)
{
	const int err =
		stage_control(sq, request, 0, header_units(sq, request->opcode) + sq->blank_units);

	if (dv_likely(!err))
		sq->last.payload =
			put_operands(sq->last.control, unit_of_last(sq, DV_MLX5_BLOCK_UNITS),
				     request, address_units(sq->transport));
	return err;
}

/* Gives the units before the payload, and where that goes. A request takes no second one. */
DV_ALWAYS_INLINE int open_payload(struct send_queue *sq, uint32_t *header,
				  struct dv_mlx5_unit **payload)
{
	*header = *units_field(sq->last.control) - sq->blank_units;
	*payload = sq->last.payload;
	if (dv_unlikely(*payload == sq->nowhere.payload))
		return refuse(EINVAL, "data was set on QP %u, but no request is waiting for any",
			      sq->qpn);
	sq->last.payload = sq->nowhere.payload;
	return 0;
}

int set_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count, uint32_t fixed_len)
{
	const struct dv_mlx5_unit *end = ring_end(sq);
	struct dv_mlx5_unit *unit;
	uint32_t header, used = count;

	if (open_payload(sq, &header, &unit))
		return EINVAL;
	if (dv_unlikely(header + count > sq->slot_units) && resize_last(sq, header + count))
		return ENOMEM;
	for (const struct ibv_sge *sge = sges; count--; sge++) {
		if (dv_unlikely(unit == end))
			unit = sq->ring;
		if (dv_likely(is_plain_length(sge->length) && !fixed_len))
			put_sge(unit++, sge);
		else if (!sge->length)
			used--;
		else if (fixed_len)
			dv_mlx5_put_data(unit++, sge->addr, fixed_len, sge->lkey);
		else
			return refuse(EINVAL, "SGE %td has length %u: the limit is %d", sge - sges,
				      sge->length, MAX_SGE_LENGTH);
	}
	if (dv_unlikely(used > MAX(sq->max_read_sge, 1)) &&
	    op_of(sq->last.control) == DV_MLX5_OP_READ)
		return refuse(ENOMEM,
			      "an RDMA read with %u SGEs on QP %u: the limit (max_sge_rd) is %u",
			      used, sq->qpn, sq->max_read_sge);
	return resize_last(sq, header + used);
}

/* Returns where the next byte goes. */
DV_ALWAYS_INLINE uint8_t *copy_to_ring(const struct send_queue *sq, uint8_t *to,
				       const uint8_t *from, size_t len)
{
	const size_t room = (uint8_t *)ring_end(sq) - to;

	if (dv_unlikely(len > room)) {
		dv_copy_short(to, from, room);
		to = (uint8_t *)sq->ring;
		from += room;
		len -= room;
	}
	dv_copy_short(to, from, len);
	return to + len;
}

/* The two kinds of list differ only in the width of their lengths. */
DV_ALWAYS_INLINE int set_inline(struct send_queue *sq, const struct ibv_sge *sges,
				const struct ibv_data_buf *bufs, bool in_sges, size_t count)
{
	struct dv_mlx5_unit *unit;
	uint32_t header;
	size_t total = 0;
	uint8_t *to;

	if (open_payload(sq, &header, &unit))
		return EINVAL;
	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(total, in_sges ? sges[i].length : bufs[i].length,
					   &total))
			total = SIZE_MAX;
	if (dv_unlikely(total > sq->max_inline))
		return refuse(ENOMEM,
			      "%zu bytes of inline data on QP %u: its max_inline_data is %zu",
			      total, sq->qpn, sq->max_inline);
	if (resize_last(sq, header + (total ? dv_mlx5_inline_units(total) : 0)))
		return ENOMEM;
	sq->inlined = true;
	if (!total)
		return 0;
	dv_mlx5_put_inline_header(unit, total);
	to = (uint8_t *)unit + DV_MLX5_INLINE_HEADER;
	for (size_t i = 0; i < count; i++)
		to = copy_to_ring(sq, to, in_sges ? (void *)sges[i].addr : bufs[i].addr,
				  in_sges ? sges[i].length : bufs[i].length);
	return 0;
}

int set_inline_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count)
{
	return set_inline(sq, sges, NULL, true, count);
}

int set_inline_bufs(struct send_queue *sq, const struct ibv_data_buf *bufs, size_t count)
{
	return set_inline(sq, NULL, bufs, false, count);
}

/*
 * The program's WQE goes out as it is, but for its index. It may have any opcode, so from now on
 * each request must record whether it is raw, and none takes the usual path.
 */
int stage_raw(struct mlx5_qp *qp, const void *wqe)
{
	struct send_queue *sq = &qp->sq;
	const uint64_t ours =
		dv_mlx5_ctrl_index(DV_MLX5_INDEX_MASK) | dv_mlx5_ctrl_shape(0, UINT8_MAX);
	const struct request request = { .wr_id = &qp->base.ex.wr_id,
					 .flags = &(unsigned int){ 0 } };
	struct dv_mlx5_unit given, *control;
	uint32_t units;
	int err;

	memcpy(&given, wqe, sizeof(given));
	units = *units_field(&given) & DV_MLX5_MAX_UNITS;
	if (!units)
		return refuse(EINVAL, "the raw WQE gives its size as 0: the range is 1 to %d units",
			      DV_MLX5_MAX_UNITS);
	__atomic_store_n(&sq->plain_ids, NULL, __ATOMIC_RELAXED);
	err = stage_control(sq, &request, MLX5DV_WC_RAW_WQE, units);
	if (err)
		return err;
	control = sq->last.control;
	dv_mlx5_put(control, (given.word[0] & ~ours) | (control->word[0] & ours), given.word[1]);
	copy_to_ring(sq, (uint8_t *)(control + 1), (const uint8_t *)wqe + sizeof(given),
		     (units - 1) * DV_MLX5_UNIT_SIZE);
	return 0;
}

void fail_batch(struct send_queue *sq, int err)
{
	if (dv_likely(!err))
		return;
	sq->error = err;
	sq->last = sq->nowhere;
	sq->state.cursor |= CURSOR_UNUSUAL;
}

static COLD int refuse_incomplete(const struct send_queue *sq)
{
	static const char *const setters[] = {
		[TRANSPORT_UD] = "ibv_wr_set_ud_addr",
		[TRANSPORT_XRC] = "ibv_wr_set_xrc_srqn",
		[TRANSPORT_DC] = "mlx5dv_wr_set_dc_addr",
	};

	if (sq->transport == TRANSPORT_RC)
		return refuse(EINVAL, "mlx5dv_wr_mkey_configure on QP %u lacks %u of its setters",
			      sq->qpn, sq->setters_left);
	return refuse(EINVAL, "a request on QP %u lacks its destination: call %s", sq->qpn,
		      setters[sq->transport]);
}

bool close_request(struct send_queue *sq)
{
	if (dv_unlikely(sq->state.cursor & CURSOR_INCOMPLETE) && !sq->error)
		fail_batch(sq, refuse_incomplete(sq));
	return !sq->error;
}
