/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ibv_wr_* and mlx5dv_wr_* calls. Each leaves a whole WQE behind it. After the batch's first
 * error the rest write nothing, and ibv_wr_complete() undoes the batch and returns that error.
 */
#include "send.h"

static struct send_queue *queue_of(struct ibv_qp_ex *qp)
{
	return &to_qp(qp)->sq;
}

static struct mlx5_qp *qp_of(struct mlx5dv_qp_ex *dv)
{
	return CONTAINER_OF(dv, struct mlx5_qp, dv);
}

static COLD void set_error(struct send_queue *sq, int err)
{
	sq->error = err;
	sq->payload = &sq->scratch;
	sq->address = NULL;
	refresh_send_queue(sq);
}

DV_ALWAYS_INLINE void note_result(struct send_queue *sq, int err)
{
	sq->state.irregular = true;
	if (dv_unlikely(err))
		set_error(sq, err);
}

static COLD int refuse_unaddressed(const struct send_queue *sq)
{
	static const char *const setters[] = {
		[TRANSPORT_UD] = "ibv_wr_set_ud_addr",
		[TRANSPORT_XRC] = "ibv_wr_set_xrc_srqn",
		[TRANSPORT_DC] = "mlx5dv_wr_set_dc_addr",
	};

	return refuse(EINVAL, "a request on QP %u lacks its destination: call %s", sq->qpn,
		      setters[sq->transport]);
}

/* False if the batch has failed, or fails now as its last request is incomplete. */
DV_ALWAYS_INLINE bool close_request(struct send_queue *sq)
{
	if (dv_unlikely(sq->address))
		set_error(sq, refuse_unaddressed(sq));
	return !sq->error;
}

/* Builders for every transport and state. */

/*
 * It counts one unit of data and fills it with an empty payload, so the setter of one SGE only has
 * to overwrite that. An address vector fills the first block, and the rest then lies in a second.
 */
DV_ALWAYS_INLINE bool build_quickly(struct ibv_qp_ex *qp, bool vectored, struct request request)
{
	const struct operation *operation = &operations[request.opcode];
	struct send_queue *sq = queue_of(qp);
	struct dv_mlx5_unit *wqe, *operands;

	if (dv_unlikely(!has_quick_room(sq) || (vectored && sq->address)))
		return false;
	wqe = open_wqe(sq, &sq->heads[request.opcode], 1 + vectored, &qp->wr_id,
		       operation->wc_kind);
	wqe->word[1] = flag_word(sq, qp->wr_flags, request.imm);
	operands = vectored ? send_unit(sq, sq->state.blocks - 1, 0) : wqe + 1;
	if (operation->operand_units)
		dv_mlx5_put_remote(operands, request.remote_addr, request.rkey);
	if (operation->operand_units > 1)
		dv_mlx5_put_atomic(operands + 1, request.swap_add, request.compare);
	if (vectored)
		sq->address = wqe + 1;
	sq->last = wqe;
	sq->payload = operands + operation->operand_units;
	dv_mlx5_put_inline_header(sq->payload, 0);
	return true;
}

static OUT_OF_LINE void build_slowly(struct ibv_qp_ex *qp, struct request request)
{
	struct send_queue *sq = queue_of(qp);

	request.flags = qp->wr_flags;
	request.wr_id = qp->wr_id;
	if (close_request(sq))
		note_result(sq, stage_request(sq, &request));
}

DV_ALWAYS_INLINE void build(struct ibv_qp_ex *qp, struct request request)
{
	const uint8_t blocks =
		(size_t)request.opcode < PREPARED_OPCODES ? queue_of(qp)->simple_blocks : 0;

	if (blocks == 2 ? !build_quickly(qp, true, request)
			: !blocks || !build_quickly(qp, false, request))
		build_slowly(qp, request);
}

static OUT_OF_LINE void build_send(struct ibv_qp_ex *qp)
{
	build(qp, (struct request){ .opcode = IBV_WR_SEND });
}

static OUT_OF_LINE void build_send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
	build(qp, (struct request){ .opcode = IBV_WR_SEND_WITH_IMM, .imm = imm });
}

static void build_send_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	build(qp, (struct request){ .opcode = IBV_WR_SEND_WITH_INV, .imm = dv_swap32(rkey) });
}

static OUT_OF_LINE void build_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	build(qp, (struct request){ IBV_WR_RDMA_WRITE, .rkey = rkey, .remote_addr = addr });
}

static OUT_OF_LINE void build_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
					__be32 imm)
{
	build(qp, (struct request){ IBV_WR_RDMA_WRITE_WITH_IMM, .imm = imm, .rkey = rkey,
				    .remote_addr = addr });
}

static OUT_OF_LINE void build_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	build(qp, (struct request){ IBV_WR_RDMA_READ, .rkey = rkey, .remote_addr = addr });
}

static void build_cmp_swap(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t compare,
			   uint64_t swap)
{
	build(qp, (struct request){ IBV_WR_ATOMIC_CMP_AND_SWP, .rkey = rkey, .remote_addr = addr,
				    .swap_add = swap, .compare = compare });
}

static void build_fetch_add(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t add)
{
	build(qp, (struct request){ IBV_WR_ATOMIC_FETCH_AND_ADD, .rkey = rkey, .remote_addr = addr,
				    .swap_add = add });
}

static void build_key_change(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t old_key,
			     uint32_t new_key, const struct ibv_mw_bind_info *range)
{
	struct request request = { opcode, qp->wr_flags, qp->wr_id, .imm = dv_swap32(old_key) };
	struct send_queue *sq = queue_of(qp);

	if (close_request(sq))
		note_result(sq, stage_bind(sq, &request, IBV_MW_TYPE_2, new_key, range));
}

static void build_bind(struct ibv_qp_ex *qp, struct ibv_mw *mw, uint32_t rkey,
		       const struct ibv_mw_bind_info *range)
{
	build_key_change(qp, IBV_WR_BIND_MW, mw->rkey, rkey, range);
}

static void build_local_inv(struct ibv_qp_ex *qp, uint32_t rkey)
{
	build_key_change(qp, IBV_WR_LOCAL_INV, rkey, 0, &(struct ibv_mw_bind_info){ 0 });
}

static void build_raw(struct mlx5dv_qp_ex *dv, const void *wqe)
{
	struct mlx5_qp *qp = qp_of(dv);

	if (close_request(&qp->sq))
		note_result(&qp->sq, stage_raw(&qp->sq, qp->base.ex.wr_id, wqe));
}

/* Setters for every transport and state. */

/*
 * The units that the waiting payload can take in one piece, where a quick builder would leave
 * it.
 */
DV_ALWAYS_INLINE uint32_t payload_room(const struct send_queue *sq)
{
	const size_t header = sq->payload - sq->last;
	uint32_t room;

	if (dv_unlikely(sq->payload == &sq->scratch || !sq->simple_blocks))
		return 0;
	room = straight_units(sq, sq->last);
	return header && header < room ? room - header : 0;
}

/* Counts a payload in place of the one unit. False if there are no @units. */
DV_ALWAYS_INLINE bool close_payload(struct send_queue *sq, uint32_t units)
{
	const uint32_t counted = *units_field(sq->last);
	const uint32_t blocks = dv_mlx5_blocks(counted - 1 + units);

	if (dv_unlikely(!units))
		return false;
	*units_field(sq->last) = counted - 1 + units;
	sq->payload = &sq->scratch;
	if (blocks != sq->simple_blocks) {
		sq->state.blocks += blocks - sq->simple_blocks;
		sq->state.irregular = true;
	}
	return true;
}

static OUT_OF_LINE void set_any_sge(struct send_queue *sq, uint32_t lkey, uint64_t addr,
				    uint32_t len)
{
	if (!sq->error)
		note_result(sq, set_sges(sq, &(struct ibv_sge){ addr, len, lkey }, 1, 0));
}

static OUT_OF_LINE void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t len)
{
	struct send_queue *sq = queue_of(qp);

	if (dv_unlikely(!sq->simple_blocks || sq->payload == &sq->scratch ||
			!is_plain_length(len))) {
		set_any_sge(sq, lkey, addr, len);
		return;
	}
	dv_mlx5_put_data(sq->payload, addr, len, lkey);
	sq->payload = &sq->scratch;
}

static OUT_OF_LINE void set_any_sges(struct send_queue *sq, size_t count,
				     const struct ibv_sge *sges)
{
	if (!sq->error)
		note_result(sq, count > sq->max_sge ? refuse_sge_count(sq, count)
						    : set_sges(sq, sges, count, 0));
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	struct send_queue *sq = queue_of(qp);
	uint32_t room;

	if (count == 1 && dv_likely(sq->max_sge)) {
		set_sge(qp, sges->lkey, sges->addr, sges->length);
		return;
	}
	room = count <= MIN(sq->max_sge, sq->max_read_sge) ? payload_room(sq) : 0;
	if (!room || !close_payload(sq, put_sges(sq->payload, room, sges, count)))
		set_any_sges(sq, count, sges);
}

DV_ALWAYS_INLINE bool set_inline_quickly(struct send_queue *sq, size_t count,
					 const struct ibv_data_buf *bufs)
{
	const uint32_t room = payload_room(sq);

	if (!room ||
	    !close_payload(sq, put_inline(sq, sq->payload, room, NULL, bufs, false, count)))
		return false;
	/* Only then does the doorbell depend on it. */
	if (dv_unlikely(sq->blueflame_units[true] != sq->blueflame_units[false]))
		sq->state.inlined = sq->state.irregular = true;
	return true;
}

static OUT_OF_LINE void set_inline_list(struct ibv_qp_ex *qp, size_t count,
					const struct ibv_data_buf *bufs)
{
	struct send_queue *sq = queue_of(qp);

	if (!set_inline_quickly(sq, count, bufs) && !sq->error)
		note_result(sq, set_inline_bufs(sq, bufs, count));
}

static void set_inline_data(struct ibv_qp_ex *qp, void *addr, size_t len)
{
	if (!set_inline_quickly(queue_of(qp), 1, &(struct ibv_data_buf){ addr, len }))
		set_inline_list(qp, 1, &(struct ibv_data_buf){ addr, len });
}

/* NULL if no request is waiting for its destination. */
static struct dv_mlx5_unit *take_address(struct send_queue *sq)
{
	struct dv_mlx5_unit *unit = sq->address;

	sq->address = NULL;
	return unit;
}

static bool set_vector(struct send_queue *sq, const struct ibv_ah *ah, uint64_t key,
		       uint32_t destination)
{
	struct dv_mlx5_unit *unit = take_address(sq);

	if (unit && ah)
		put_address_vector(unit, ah, key, destination);
	else if (unit)
		set_error(sq, refuse(EINVAL, "the AH of a request on QP %u is NULL", sq->qpn));
	return unit;
}

static void set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	set_vector(queue_of(qp), ah, dv_swap32(qkey), qpn);
}

static void set_dc_addr(struct mlx5dv_qp_ex *dv, struct ibv_ah *ah, uint32_t dctn, uint64_t key)
{
	set_vector(&qp_of(dv)->sq, ah, dv_swap64(key), dctn);
}

static void set_dc_stream(struct mlx5dv_qp_ex *dv, struct ibv_ah *ah, uint32_t dctn, uint64_t key,
			  uint16_t stream)
{
	struct send_queue *sq = &qp_of(dv)->sq;
	dv_be16 swapped = dv_swap16(stream);

	if (set_vector(sq, ah, dv_swap64(key), dctn))
		memcpy((char *)sq->last + offsetof(struct dv_mlx5_ctrl, stream), &swapped,
		       sizeof(swapped));
}

static void set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t srqn)
{
	struct dv_mlx5_unit *unit = take_address(queue_of(qp));

	if (unit)
		dv_mlx5_put_xrc(unit, srqn);
}

/* The commonest calls again, compiled for RC and UC. */

static void quick_send(struct ibv_qp_ex *qp)
{
	if (!build_quickly(qp, false, (struct request){ .opcode = IBV_WR_SEND }))
		build_send(qp);
}

static void quick_send_imm(struct ibv_qp_ex *qp, __be32 imm)
{
	if (!build_quickly(qp, false, (struct request){ IBV_WR_SEND_WITH_IMM, .imm = imm }))
		build_send_imm(qp, imm);
}

static void quick_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	if (!build_quickly(
		    qp, false,
		    (struct request){ IBV_WR_RDMA_WRITE, .rkey = rkey, .remote_addr = addr }))
		build_write(qp, rkey, addr);
}

static void quick_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, __be32 imm)
{
	if (!build_quickly(qp, false,
			   (struct request){ IBV_WR_RDMA_WRITE_WITH_IMM, .imm = imm, .rkey = rkey,
					     .remote_addr = addr }))
		build_write_imm(qp, rkey, addr, imm);
}

static void quick_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr)
{
	if (!build_quickly(qp, false,
			   (struct request){ IBV_WR_RDMA_READ, .rkey = rkey, .remote_addr = addr }))
		build_read(qp, rkey, addr);
}

static void quick_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t len)
{
	if (dv_likely(is_plain_length(len)))
		dv_mlx5_put_data(queue_of(qp)->payload, addr, len, lkey);
	else
		set_any_sge(queue_of(qp), lkey, addr, len);
}

/* Batches. */

DV_ALWAYS_INLINE void start(struct ibv_qp_ex *qp, bool locked)
{
	struct send_queue *sq = queue_of(qp);

	lock_if(locked, &sq->lock);
	sq->rung = sq->state;
}

static void abort_batch(struct ibv_qp_ex *qp)
{
	struct send_queue *sq = queue_of(qp);

	sq->state = sq->rung;
	set_error(sq, 0);
	unlock_if(sq->locked, &sq->lock);
}

static OUT_OF_LINE int complete_any_batch(struct ibv_qp_ex *qp)
{
	struct send_queue *sq = queue_of(qp);
	int err = close_request(sq) ? 0 : sq->error;

	if (dv_unlikely(!sq->ready && !sq->claimed))
		err = refuse_unready(to_qp(qp), EINVAL);
	if (dv_unlikely(err)) {
		abort_batch(qp);
		return err;
	}
	sq->payload = &sq->scratch;
	sq->state.irregular = false;
	ring_since(sq, sq->rung.blocks);
	unlock_if(sq->locked, &sq->lock);
	return 0;
}

/* It rings itself for requests that all have the queue's simple_blocks. */
DV_ALWAYS_INLINE int complete(struct ibv_qp_ex *qp, uint32_t blocks, bool locked,
			      enum ringing known)
{
	struct send_queue *sq = queue_of(qp);
	uint32_t staged = sq->state.blocks - sq->rung.blocks;

	if (dv_unlikely(sq->state.irregular || !staged || (blocks > 1 && sq->address)))
		return complete_any_batch(qp);
	sq->payload = &sq->scratch;
	if (dv_likely(staged == blocks))
		ring_single(sq, words_of(sq->last), blocks, false, known);
	else
		ring_doorbell(sq, words_of(sq->last), known);
	unlock_if(locked, &sq->lock);
	return 0;
}

static void start_unlocked(struct ibv_qp_ex *qp)
{
	start(qp, false);
}

static void start_locked(struct ibv_qp_ex *qp)
{
	start(qp, true);
}

#define DEFINE_COMPLETE(name, locked, known)           \
	static int name(struct ibv_qp_ex *qp)          \
	{                                              \
		return complete(qp, 1, locked, known); \
	}

DEFINE_COMPLETE(complete_unlocked, false, RING_ANY)
DEFINE_COMPLETE(complete_locked, true, RING_ANY)
DEFINE_COMPLETE(complete_flaming, false, RING_OWN_BLUEFLAME)
DEFINE_COMPLETE(complete_flaming_locked, true, RING_OWN_BLUEFLAME)
DEFINE_COMPLETE(complete_bare, false, RING_BARE)
DEFINE_COMPLETE(complete_bare_locked, true, RING_BARE)

static int complete_vectored(struct ibv_qp_ex *qp)
{
	return complete(qp, 2, queue_of(qp)->locked, RING_ANY);
}

static int (*const completers[][2])(struct ibv_qp_ex *) = {
	[RING_ANY] = { complete_unlocked, complete_locked },
	[RING_OWN_BLUEFLAME] = { complete_flaming, complete_flaming_locked },
	[RING_BARE] = { complete_bare, complete_bare_locked },
};

static void set_connected_builders(struct ibv_qp_ex *ex, const struct send_queue *sq)
{
	ex->wr_send = quick_send;
	ex->wr_send_imm = quick_send_imm;
	ex->wr_rdma_write = quick_write;
	ex->wr_rdma_write_imm = quick_write_imm;
	if (sq->transport == TRANSPORT_RC)
		ex->wr_rdma_read = quick_read;
	ex->wr_set_sge = quick_sge;
	ex->wr_complete = completers[ringing_of(sq)][sq->locked];
}

void set_builders(struct mlx5_qp *qp)
{
	const struct send_queue *sq = &qp->sq;
	struct ibv_qp_ex *ex = &qp->base.ex;

	ex->wr_start = sq->locked ? start_locked : start_unlocked;
	ex->wr_complete = sq->simple_blocks == 2 ? complete_vectored : complete_any_batch;
	ex->wr_abort = abort_batch;
	ex->wr_send = build_send;
	ex->wr_send_imm = build_send_imm;
	ex->wr_set_sge = set_sge;
	ex->wr_set_sge_list = set_sge_list;
	ex->wr_set_inline_data = set_inline_data;
	ex->wr_set_inline_data_list = set_inline_list;
	qp->dv.wr_raw_wqe = build_raw;
	if (NOT_UD & 1 << sq->transport) {
		ex->wr_send_inv = build_send_inv;
		ex->wr_rdma_write = build_write;
		ex->wr_rdma_write_imm = build_write_imm;
		ex->wr_bind_mw = build_bind;
		ex->wr_local_inv = build_local_inv;
	}
	if (RELIABLE & 1 << sq->transport) {
		ex->wr_rdma_read = build_read;
		ex->wr_atomic_cmp_swp = build_cmp_swap;
		ex->wr_atomic_fetch_add = build_fetch_add;
	}
	switch (sq->transport) {
	case TRANSPORT_UD:
		ex->wr_set_ud_addr = set_ud_addr;
		break;
	case TRANSPORT_XRC:
		ex->wr_set_xrc_srqn = set_xrc_srqn;
		break;
	case TRANSPORT_DC:
		qp->dv.wr_set_dc_addr = set_dc_addr;
		qp->dv.wr_set_dc_addr_stream = set_dc_stream;
		break;
	default:
		set_connected_builders(ex, sq);
	}
}
