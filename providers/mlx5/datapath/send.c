/* SPDX-License-Identifier: BSD-2-Clause */
/* Stages a request of any shape, with every check, wrapping around the ring where it must. */
#include "send.h"

#include <inttypes.h>

#define MAX_WINDOW_LENGTH (UINT32_C(1) << 31)

void refresh_send_queue(struct send_queue *sq)
{
	bool quick = sq->ready && !sq->claimed && !sq->signs && !sq->state.fence_next && !sq->error;

	sq->state.quick_depth = quick ? sq->depth : 0;
}

static uint64_t head_word(const struct send_queue *sq, uint8_t op, uint32_t units)
{
	return dv_mlx5_ctrl_qpn(sq->qpn) | dv_mlx5_ctrl_shape(op, units);
}

void prepare_send_queue(struct mlx5_qp *qp, bool signal_all)
{
	const struct settings *settings = &to_context(qp->base.ibv.context)->settings;
	struct send_queue *sq = &qp->sq;
	uint32_t most = MIN(sq->doorbell->half_size / DV_MLX5_UNIT_SIZE, DV_MLX5_MAX_UNITS);

	for (int opcode = 0; opcode < PREPARED_OPCODES; opcode++)
		sq->heads[opcode] = head_word(sq, operations[opcode].op,
					      2 + address_units(sq->transport) +
						      operations[opcode].operand_units);
	for (unsigned int flags = 0; flags <= CONTROL_FLAGS; flags++) {
		uint8_t bits = signal_all || flags & IBV_SEND_SIGNALED ? DV_MLX5_CTRL_SIGNALED : 0;

		bits |= flags & IBV_SEND_SOLICITED ? DV_MLX5_CTRL_SOLICITED : 0;
		bits |= flags & IBV_SEND_FENCE ? DV_MLX5_CTRL_FENCE : 0;
		sq->flag_words[flags] = dv_mlx5_ctrl_flags(bits, 0);
	}
	if (!address_units(sq->transport))
		sq->simple_blocks = 1;
	else if (sq->transport != TRANSPORT_XRC && sq->slot_units > DV_MLX5_BLOCK_UNITS)
		sq->simple_blocks = 2;
	sq->blueflame_units[true] = settings->no_blueflame ? 0 : most;
	sq->blueflame_units[false] =
		settings->blueflame_only_inline ? 0 : sq->blueflame_units[true];
}

int check_room(const struct send_queue *sq)
{
	if (sq->claimed)
		return refuse(EBUSY, "the sends of QP %u belong to the direct API", sq->qpn);
	if (!sq->depth)
		return refuse(ENOMEM, "QP %u has no send queue: its max_send_wr is 0", sq->qpn);
	if (outstanding(sq->state.posted, &sq->retired) >= sq->depth)
		return refuse_full("send queue of QP", sq->qpn, sq->depth);
	return 0;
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

static uint32_t slots_filled(const struct send_queue *sq, uint32_t units)
{
	return howmany(units, sq->slot_units);
}

/*
 * Slots are sized for the operations that the QP declared. A larger WQE counts for several, so
 * that it can never reach a live one.
 */
static COLD int recount_last(struct send_queue *sq, uint32_t old_units, uint32_t units)
{
	uint32_t posted = sq->state.posted - slots_filled(sq, old_units) + slots_filled(sq, units);

	if (units > DV_MLX5_MAX_UNITS)
		return refuse(ENOMEM, "the request takes %u bytes on QP %u: a WQE holds %u",
			      units * DV_MLX5_UNIT_SIZE, sq->qpn,
			      DV_MLX5_MAX_UNITS * DV_MLX5_UNIT_SIZE);
	if (outstanding(posted, &sq->retired) > sq->depth)
		return refuse(ENOMEM,
			      "the send queue of QP %u lacks room for a WQE of %u bytes, as its %u "
			      "slots have %u each; name all operations in send_ops_flags",
			      sq->qpn, units * DV_MLX5_UNIT_SIZE, sq->depth,
			      sq->slot_units * DV_MLX5_UNIT_SIZE);
	sq->state.posted = posted;
	sq->slots[(sq->last - sq->ring) / DV_MLX5_BLOCK_UNITS].posted = posted;
	return 0;
}

/* Set the size of the last WQE. Nothing past its old end may be written before this succeeds. */
DV_ALWAYS_INLINE int resize_last(struct send_queue *sq, uint32_t units)
{
	uint32_t old_units = *units_field(sq->last);

	if (dv_unlikely(MAX(units, old_units) > sq->slot_units) &&
	    recount_last(sq, old_units, units))
		return ENOMEM;
	sq->state.blocks += dv_mlx5_blocks(units) - dv_mlx5_blocks(old_units);
	*units_field(sq->last) = units;
	return 0;
}

DV_ALWAYS_INLINE uint32_t ring_units(const struct send_queue *sq)
{
	return (sq->mask + 1) * DV_MLX5_BLOCK_UNITS;
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *advance(const struct send_queue *sq,
					      const struct dv_mlx5_unit *unit, uint32_t count)
{
	return sq->ring + ((unit - sq->ring + count) & (ring_units(sq) - 1));
}

static void set_fence_next(struct send_queue *sq, bool fence)
{
	sq->state.fence_next = fence;
	refresh_send_queue(sq);
}

/* The request after a key change waits for it, unless it asks for the stronger fence itself. */
DV_ALWAYS_INLINE int open_request(struct send_queue *sq, const struct request *request,
				  uint32_t units)
{
	const struct operation *operation = &operations[request->opcode];
	uint64_t head = head_word(sq, operation->op, 1);
	uint64_t flags = flag_word(sq, request->flags, request->imm);

	if (dv_unlikely(!has_quick_room(sq))) {
		int err = check_room(sq);

		if (err)
			return err;
		if (sq->state.fence_next && !(request->flags & IBV_SEND_FENCE))
			flags |= dv_mlx5_ctrl_flags(DV_MLX5_CTRL_SMALL_FENCE, 0);
		set_fence_next(sq, false);
	}
	sq->payload = &sq->scratch;
	sq->last = open_wqe(sq, &head, 1, &request->wr_id, operation->wc_kind);
	sq->last->word[1] = flags;
	return resize_last(sq, units);
}

int stage_request(struct send_queue *sq, const struct request *request)
{
	uint32_t addressed = address_units(sq->transport);
	uint32_t operands = operations[request->opcode].operand_units;
	/* The quick setters expect the payload's first unit to be counted already. */
	int err = open_request(sq, request, 1 + addressed + operands + !!sq->simple_blocks);
	struct dv_mlx5_unit *remote;

	if (dv_unlikely(err))
		return err;
	remote = advance(sq, sq->last, 1 + addressed);
	if (operands)
		dv_mlx5_put_remote(remote, request->remote_addr, request->rkey);
	if (operands > 1)
		dv_mlx5_put_atomic(remote + 1, request->swap_add, request->compare);
	sq->payload = advance(sq, remote, operands);
	if (addressed)
		sq->address = sq->last + 1;
	if (sq->simple_blocks)
		dv_mlx5_put_inline_header(sq->payload, 0);
	return 0;
}

/* Make room for a payload of so many units. The request takes no second one. */
DV_ALWAYS_INLINE int open_payload(struct send_queue *sq, uint32_t units, struct dv_mlx5_unit **at)
{
	/* Counted from 1, since a header can fill a whole ring of one block. */
	uint32_t header = ((sq->payload - sq->last - 1) & (ring_units(sq) - 1)) + 1;

	*at = sq->payload;
	sq->payload = &sq->scratch;
	return resize_last(sq, header + units);
}

static COLD int refuse_stray_payload(const struct send_queue *sq)
{
	return refuse(EINVAL, "data was set on QP %u, but no request is waiting for any", sq->qpn);
}

int set_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count, uint32_t fixed_len)
{
	struct dv_mlx5_unit *unit;
	uint32_t used = 0;

	if (dv_unlikely(sq->payload == &sq->scratch))
		return refuse_stray_payload(sq);
	for (size_t i = 0; i < count; i++) {
		if (dv_unlikely(sges[i].length > MAX_SGE_LENGTH && !fixed_len))
			return refuse(EINVAL, "SGE %zu has length %u: the limit is %d", i,
				      sges[i].length, MAX_SGE_LENGTH);
		used += sges[i].length != 0;
	}
	if (dv_unlikely(used > sq->max_read_sge) && op_of(sq->last) == DV_MLX5_OP_READ)
		return refuse(ENOMEM,
			      "an RDMA read with %u SGEs on QP %u: the limit (max_sge_rd) is %u",
			      used, sq->qpn, sq->max_read_sge);
	if (open_payload(sq, used, &unit))
		return ENOMEM;
	for (const struct ibv_sge *sge = sges; used; sge++) {
		if (sge->length) {
			dv_mlx5_put_data(unit, sge->addr, fixed_len ? fixed_len : sge->length,
					 sge->lkey);
			unit = advance(sq, unit, 1);
			used--;
		}
	}
	return 0;
}

/* Returns where the next byte goes. */
DV_ALWAYS_INLINE uint8_t *copy_to_ring(const struct send_queue *sq, uint8_t *to,
				       const uint8_t *from, size_t len)
{
	size_t room = (uint8_t *)ring_end(sq) - to;

	if (dv_unlikely(len > room)) {
		dv_mlx5_copy(to, from, room);
		to = (uint8_t *)sq->ring;
		from += room;
		len -= room;
	}
	dv_mlx5_copy(to, from, len);
	return to + len;
}

/* The two kinds of list differ only in the width of their lengths. */
DV_ALWAYS_INLINE int set_inline(struct send_queue *sq, const struct ibv_sge *sges,
				const struct ibv_data_buf *bufs, bool in_sges, size_t count)
{
	struct dv_mlx5_unit *unit;
	size_t total = 0;
	uint8_t *to;

	if (dv_unlikely(sq->payload == &sq->scratch))
		return refuse_stray_payload(sq);
	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(total, in_sges ? sges[i].length : bufs[i].length,
					   &total))
			total = SIZE_MAX;
	if (dv_unlikely(total > sq->max_inline))
		return refuse(ENOMEM,
			      "%zu bytes of inline data on QP %u: its max_inline_data is %u", total,
			      sq->qpn, sq->max_inline);
	if (open_payload(sq, total ? dv_mlx5_inline_units(total) : 0, &unit))
		return ENOMEM;
	sq->state.inlined = true;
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

/* What follows the control segment of a bind. An invalidation ends before the list. */
struct bind_segments {
	struct dv_mlx5_umr umr;
	struct dv_mlx5_mkey key;
	struct dv_mlx5_data list[DV_MLX5_BLOCK_UNITS];
};
static_assert(1 + sizeof(struct bind_segments) / DV_MLX5_UNIT_SIZE == BIND_UNITS, "a bind");

static uint8_t window_access(unsigned int flags)
{
	return (flags & IBV_ACCESS_LOCAL_WRITE ? DV_MLX5_MKEY_LOCAL_WRITE : 0) |
	       (flags & IBV_ACCESS_REMOTE_READ ? DV_MLX5_MKEY_REMOTE_READ : 0) |
	       (flags & IBV_ACCESS_REMOTE_WRITE ? DV_MLX5_MKEY_REMOTE_WRITE : 0) |
	       (flags & IBV_ACCESS_REMOTE_ATOMIC ? DV_MLX5_MKEY_ATOMIC : 0);
}

/* A type 2 window must be free to be bound, and then belongs to the QP until that frees it. */
static void describe_bind(struct bind_segments *bind, uint32_t qpn, bool belongs_to_qp, uint8_t tag,
			  const struct ibv_mw_bind_info *range)
{
	uint64_t set = DV_MLX5_UMR_SET_FREE | DV_MLX5_UMR_SET_TAG;
	uint32_t user = belongs_to_qp && range->length ? qpn : DV_MLX5_MKEY_ANY_QP;

	*bind = (struct bind_segments){
		.umr.flags = DV_MLX5_UMR_INLINE | DV_MLX5_UMR_LIST_OFFSET,
		.key.state = range->length ? 0 : DV_MLX5_MKEY_FREE,
		.key.qpn_tag = dv_swap32(user << 8 | tag),
	};
	if (belongs_to_qp) {
		set |= DV_MLX5_UMR_SET_QPN;
		bind->umr.flags |= range->length ? DV_MLX5_UMR_CHECK_FREE : DV_MLX5_UMR_CHECK_QPN;
	}
	if (range->length) {
		set |= DV_MLX5_UMR_SET_START | DV_MLX5_UMR_SET_LEN | DV_MLX5_UMR_SET_LOCAL_WRITE |
		       DV_MLX5_UMR_SET_REMOTE_READ | DV_MLX5_UMR_SET_REMOTE_WRITE |
		       DV_MLX5_UMR_SET_ATOMIC;
		bind->umr.list_units = dv_swap16(ARRAY_SIZE(bind->list));
		bind->key.access = window_access(range->mw_access_flags);
		if (!(range->mw_access_flags & IBV_ACCESS_ZERO_BASED))
			bind->key.start = dv_swap64(range->addr);
		bind->key.len = dv_swap64(range->length);
		bind->list[0] =
			(struct dv_mlx5_data){ dv_swap32(range->length), dv_swap32(range->mr->lkey),
					       dv_swap64(range->addr) };
	}
	bind->umr.set = dv_swap64(set);
}

int stage_bind(struct send_queue *sq, const struct request *request, enum ibv_mw_type type,
	       uint32_t new_key, const struct ibv_mw_bind_info *range)
{
	struct bind_segments bind;
	size_t size = range->length ? sizeof(bind) : offsetof(struct bind_segments, list);
	int err;

	if (range->length > MAX_WINDOW_LENGTH)
		return refuse(EOPNOTSUPP, "a window of %" PRIu64 " bytes: the limit is %u",
			      range->length, MAX_WINDOW_LENGTH);
	if (range->length && !range->mr)
		return refuse(EINVAL, "a window of %" PRIu64 " bytes needs an MR, but mr is NULL",
			      range->length);
	err = open_request(sq, request, 1 + size / DV_MLX5_UNIT_SIZE);
	if (err)
		return err;
	describe_bind(&bind, sq->qpn, type != IBV_MW_TYPE_1, new_key, range);
	copy_to_ring(sq, (uint8_t *)(sq->last + 1), (const uint8_t *)&bind, size);
	set_fence_next(sq, true);
	return 0;
}

int stage_raw(struct send_queue *sq, uint64_t wr_id, const void *wqe)
{
	const uint64_t replaced =
		dv_mlx5_ctrl_index(DV_MLX5_INDEX_MASK) | dv_mlx5_ctrl_shape(0, UINT8_MAX);
	struct dv_mlx5_unit control;
	uint64_t head;
	uint32_t units;
	int err = check_room(sq);

	if (err)
		return err;
	memcpy(&control, wqe, sizeof(control));
	units = *units_field(&control) & DV_MLX5_MAX_UNITS;
	if (!units)
		return refuse(EINVAL, "the raw WQE gives its size as 0: the range is 1 to %d units",
			      DV_MLX5_MAX_UNITS);
	set_fence_next(sq, false);
	sq->payload = &sq->scratch;
	head = (control.word[0] & ~replaced) | dv_mlx5_ctrl_shape(0, 1);
	sq->last = open_wqe(sq, &head, 1, &wr_id, WC_RAW_WQE);
	sq->last->word[1] = control.word[1];
	err = resize_last(sq, units);
	if (!err)
		copy_to_ring(sq, (uint8_t *)(sq->last + 1), (const uint8_t *)wqe + sizeof(control),
			     (units - 1) * DV_MLX5_UNIT_SIZE);
	return err;
}

static COLD void sign_since(const struct send_queue *sq, uint32_t block)
{
	while (block != sq->state.blocks) {
		struct dv_mlx5_unit *wqe = send_unit(sq, block, 0);
		uint32_t units = *units_field(wqe);
		uint8_t sum = 0;

		for (uint32_t n = 0; n < units; n++)
			sum ^= xor_of_bytes(send_unit(sq, block, n), DV_MLX5_UNIT_SIZE);
		((uint8_t *)wqe)[offsetof(struct dv_mlx5_ctrl, signature)] = ~sum;
		block += dv_mlx5_blocks(units);
	}
}

void ring_since(struct send_queue *sq, uint32_t block)
{
	uint32_t blocks = sq->state.blocks - block, units;
	bool inlined = sq->state.inlined;

	if (!blocks)
		return;
	if (dv_unlikely(sq->signs))
		sign_since(sq, block);
	sq->state.inlined = false;
	units = *units_field(sq->last);
	if (blocks == dv_mlx5_blocks(units) && units > 1 && units <= sq->blueflame_units[inlined])
		ring_blueflame(sq, words_of(sq->last), blocks, RING_ANY);
	else
		ring_doorbell(sq, words_of(sq->last), RING_ANY);
}
