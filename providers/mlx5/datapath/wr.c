/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ibv_wr_* and mlx5dv_wr_* calls. Each leaves a whole WQE in the ring. After the batch's first
 * error the rest write nothing, and ibv_wr_complete() undoes the batch and returns that error.
 */
#include "doorbell.h"

static struct send_queue *queue_of(struct ibv_qp_ex *qp)
{
	return &to_qp(qp)->sq;
}

/* Builders. Each gives its WQE an empty payload, which a setter then overwrites. */

/* @value is the immediate in network order, or an atomic's first operand. */
DV_ALWAYS_INLINE struct request describe(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
					 uint64_t value, uint64_t swap, enum ibv_wr_opcode opcode)
{
	struct request request = { opcode, &qp->wr_id, &qp->wr_flags, 0, rkey, addr, value, 0 };

	if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		request.swap_add = swap;
		request.compare = value;
	} else if (opcode != IBV_WR_ATOMIC_FETCH_AND_ADD) {
		request.imm = value;
	}
	return request;
}

static OUT_OF_LINE void build_any(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr,
				  uint64_t value, uint64_t swap, enum ibv_wr_opcode opcode)
{
	const struct request request = describe(qp, rkey, addr, value, swap, opcode);
	struct send_queue *sq = queue_of(qp);

	if (!close_request(sq))
		return;
	fail_batch(sq, stage_request(sq, &request));
	if (sq->blank_units)
		dv_mlx5_put_inline_header(sq->last.payload, 0);
	if (address_units(sq->transport))
		sq->state.cursor |= CURSOR_INCOMPLETE;
}

DV_ALWAYS_INLINE void build(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, uint64_t value,
			    uint64_t swap, enum ibv_wr_opcode opcode, uint32_t address_units)
{
	const struct request request = describe(qp, rkey, addr, value, swap, opcode);
	struct send_queue *sq = queue_of(qp);

	if (dv_unlikely(!has_usual_room(sq))) {
		build_any(qp, rkey, addr, value, swap, opcode);
		return;
	}
	sq->last = open_wqe(sq, &request, address_units, address_units ? CURSOR_INCOMPLETE : 0);
	dv_mlx5_put_inline_header(sq->last.payload, 0);
}

/* One for connected QPs, and one for those with an address vector. */
#define DEFINE_BUILDERS(name, parameters, ...)                \
	static void connected_##name parameters               \
	{                                                     \
		build(qp, __VA_ARGS__, DV_MLX5_NO_ADDRESS);   \
	}                                                     \
	static void addressed_##name parameters               \
	{                                                     \
		build(qp, __VA_ARGS__, DV_MLX5_FULL_ADDRESS); \
	}
#define QP struct ibv_qp_ex *qp
#define REMOTE uint32_t rkey, uint64_t addr

DEFINE_BUILDERS(send, (QP), 0, 0, 0, 0, IBV_WR_SEND)
DEFINE_BUILDERS(send_imm, (QP, __be32 imm), 0, 0, imm, 0, IBV_WR_SEND_WITH_IMM)
DEFINE_BUILDERS(send_inv, (QP, uint32_t rkey), 0, 0, dv_swap32(rkey), 0, IBV_WR_SEND_WITH_INV)
DEFINE_BUILDERS(write, (QP, REMOTE), rkey, addr, 0, 0, IBV_WR_RDMA_WRITE)
DEFINE_BUILDERS(write_imm, (QP, REMOTE, __be32 imm), rkey, addr, imm, 0, IBV_WR_RDMA_WRITE_WITH_IMM)
DEFINE_BUILDERS(read, (QP, REMOTE), rkey, addr, 0, 0, IBV_WR_RDMA_READ)
DEFINE_BUILDERS(cmp_swap, (QP, REMOTE, uint64_t compare, uint64_t swap), rkey, addr, compare, swap,
		IBV_WR_ATOMIC_CMP_AND_SWP)
DEFINE_BUILDERS(fetch_add, (QP, REMOTE, uint64_t add), rkey, addr, add, 0,
		IBV_WR_ATOMIC_FETCH_AND_ADD)

static void build_key_change(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, uint32_t old_key,
			     uint32_t new_key, const struct ibv_mw_bind_info *range)
{
	const struct request request = describe(qp, 0, 0, dv_swap32(old_key), 0, opcode);
	struct send_queue *sq = queue_of(qp);

	if (close_request(sq))
		fail_batch(sq, stage_bind(sq, &request, IBV_MW_TYPE_2, new_key, range));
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
		fail_batch(&qp->sq, stage_raw(qp, wqe));
}

/* Setters */

static OUT_OF_LINE void set_any_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr,
				    uint32_t len)
{
	struct send_queue *sq = queue_of(qp);

	if (!sq->error)
		fail_batch(sq, set_sges(sq, &(struct ibv_sge){ addr, len, lkey }, 1, 0));
}

/* For a signal: an empty write, which only loses the unit that the builder set aside. */
DV_ALWAYS_INLINE void set_empty_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr)
{
	struct send_queue *sq = queue_of(qp);
	const struct wqe wqe = sq->last;

	if (dv_unlikely(wqe.payload == sq->nowhere.payload ||
			(uintptr_t)wqe.payload % DV_MLX5_BLOCK_SIZE == 0 ||
			wqe.payload == wqe.control + 1)) {
		set_any_sge(qp, lkey, addr, 0);
		return;
	}
	sq->last.payload = sq->nowhere.payload;
	--*units_field(wqe.control);
}

static void set_sge(struct ibv_qp_ex *qp, uint32_t lkey, uint64_t addr, uint32_t len)
{
	if (dv_likely(is_plain_length(len)))
		put_data(queue_of(qp)->last.payload, addr, len, lkey);
	else if (!len)
		set_empty_sge(qp, lkey, addr);
	else
		set_any_sge(qp, lkey, addr, len);
}

static OUT_OF_LINE void set_any_sges(struct send_queue *sq, size_t count,
				     const struct ibv_sge *sges)
{
	if (dv_likely(!sq->error))
		fail_batch(sq, count > sq->max_sge ? refuse_sge_count(sq, count)
						   : set_sges(sq, sges, count, 0));
}

static void set_sge_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_sge *sges)
{
	struct send_queue *sq = queue_of(qp);

	if (count == 1 && dv_likely(sq->max_sge))
		set_sge(qp, sges->lkey, sges->addr, sges->length);
	else if (dv_unlikely(!put_plain_sges(sq, sges, count)))
		set_any_sges(sq, count, sges);
}

static void set_inline_list(struct ibv_qp_ex *qp, size_t count, const struct ibv_data_buf *bufs)
{
	struct send_queue *sq = queue_of(qp);

	if (dv_likely(!sq->error))
		fail_batch(sq, set_inline_bufs(sq, bufs, count));
}

static OUT_OF_LINE void set_long_inline(struct ibv_qp_ex *qp, void *addr, size_t len)
{
	if (dv_unlikely(!put_plain_inline(queue_of(qp), addr, len)))
		set_inline_list(qp, 1, &(struct ibv_data_buf){ addr, len });
}

static void set_inline(struct ibv_qp_ex *qp, void *addr, size_t len)
{
	struct send_queue *sq = queue_of(qp);
	const struct wqe wqe = sq->last;

	if (dv_unlikely(wqe.payload == sq->nowhere.payload ||
			!is_usual_inline(sq, (uintptr_t)wqe.payload % DV_MLX5_BLOCK_SIZE, len))) {
		set_long_inline(qp, addr, len);
		return;
	}
	sq->last.payload = sq->nowhere.payload;
	sq->inlined = true;
	put_usual_inline(wqe, addr, len);
}

static COLD void refuse_null_ah(struct send_queue *sq)
{
	if (!sq->error)
		fail_batch(sq, refuse(EINVAL, "the AH of a request on QP %u is NULL", sq->qpn));
}

DV_ALWAYS_INLINE void set_vector(struct send_queue *sq, const struct ibv_ah *ah, uint64_t key,
				 uint32_t destination)
{
	if (dv_unlikely(!ah)) {
		refuse_null_ah(sq);
		return;
	}
	sq->state.cursor &= ~CURSOR_INCOMPLETE;
	put_address_vector(sq->last.control, ah, key, destination);
}

static void set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	set_vector(queue_of(qp), ah, (uint64_t)qkey << 32, qpn);
}

static void set_dc_addr(struct mlx5dv_qp_ex *dv, struct ibv_ah *ah, uint32_t dctn, uint64_t key)
{
	set_vector(&qp_of(dv)->sq, ah, key, dctn);
}

static void set_dc_stream(struct mlx5dv_qp_ex *dv, struct ibv_ah *ah, uint32_t dctn, uint64_t key,
			  uint16_t stream)
{
	struct send_queue *sq = &qp_of(dv)->sq;

	memcpy((char *)sq->last.control + offsetof(struct dv_mlx5_ctrl, stream),
	       &(dv_be16){ dv_swap16(stream) }, sizeof(dv_be16));
	set_vector(sq, ah, key, dctn);
}

static void set_xrc_srqn(struct ibv_qp_ex *qp, uint32_t srqn)
{
	struct send_queue *sq = queue_of(qp);

	sq->state.cursor &= ~CURSOR_INCOMPLETE;
	dv_mlx5_put_xrc(sq->last.control + 1, srqn);
}

/* Batches. Releasing a lock that was not taken is harmless, and cheaper than asking. */

static void start_unlocked(struct ibv_qp_ex *qp)
{
	struct send_queue *sq = queue_of(qp);

	sq->rung = sq->state;
	sq->last = sq->nowhere;
}

static void start_locked(struct ibv_qp_ex *qp)
{
	spin_lock(&queue_of(qp)->lock);
	start_unlocked(qp);
}

static void abort_batch(struct ibv_qp_ex *qp)
{
	struct send_queue *sq = queue_of(qp);

	sq->state = sq->rung;
	sq->stop = sq->error = 0;
	sq->inlined = false;
	spin_unlock(&sq->lock);
}

static OUT_OF_LINE int complete_batch(struct ibv_qp_ex *qp)
{
	struct send_queue *sq = queue_of(qp);
	int err = sq->state.cursor < CURSOR_UNUSUAL || close_request(sq) ? 0 : sq->error;

	if (dv_unlikely(!sq->ready && !sq->claimed))
		err = refuse_unready(to_qp(qp), EINVAL);
	if (dv_unlikely(err)) {
		abort_batch(qp);
		return err;
	}
	ring_since(sq, sq->rung.cursor);
	spin_unlock(&sq->lock);
	return 0;
}

/* Whether the batch is too long for BlueFlame, and has left no flag that needs a closer look. */
DV_ALWAYS_INLINE bool is_long_batch(const struct send_queue *sq)
{
	/* Loaded afresh, so that a lone request keeps no register for it. */
	const uint32_t since = __atomic_load_n(&sq->rung.cursor, __ATOMIC_RELAXED);

	return sq->state.cursor < CURSOR_UNUSUAL &&
	       sq->state.cursor > since + dv_mlx5_blocks(sq->blueflame_units[false]) * BLOCK_WORDS;
}

/* Only a single usual WQE moves the cursor by just @blocks and leaves its flags as they were. */
DV_ALWAYS_INLINE int complete(struct ibv_qp_ex *qp, uint32_t blocks, enum register_kind kind)
{
	struct send_queue *sq = queue_of(qp);

	if (dv_likely(sq->state.cursor - blocks * BLOCK_WORDS == sq->rung.cursor))
		ring_usual(sq, sq->last.control, blocks, kind);
	else if (is_long_batch(sq))
		ring_usual(sq, sq->last.control, 0, kind);
	else
		return complete_batch(qp);
	spin_unlock(&sq->lock);
	return 0;
}

#define DEFINE_COMPLETE(kind)                              \
	static int complete_1_##kind(struct ibv_qp_ex *qp) \
	{                                                  \
		return complete(qp, 1, kind);              \
	}                                                  \
	static int complete_2_##kind(struct ibv_qp_ex *qp) \
	{                                                  \
		return complete(qp, 2, kind);              \
	}

DEFINE_COMPLETE(ANY_REGISTER)
DEFINE_COMPLETE(OWN_BLUEFLAME)
DEFINE_COMPLETE(NO_BLUEFLAME)

/* XRC never has usual room, so either set of builders serves it. */
#define BUILDER(name) (address_units(sq->transport) ? addressed_##name : connected_##name)

static void choose_builders(struct ibv_qp_ex *ex, const struct send_queue *sq)
{
	ex->wr_send = BUILDER(send);
	ex->wr_send_imm = BUILDER(send_imm);
	if (NOT_UD & 1 << sq->transport) {
		ex->wr_send_inv = BUILDER(send_inv);
		ex->wr_rdma_write = BUILDER(write);
		ex->wr_rdma_write_imm = BUILDER(write_imm);
		ex->wr_bind_mw = build_bind;
		ex->wr_local_inv = build_local_inv;
	}
	if (RELIABLE & 1 << sq->transport) {
		ex->wr_rdma_read = BUILDER(read);
		ex->wr_atomic_cmp_swp = BUILDER(cmp_swap);
		ex->wr_atomic_fetch_add = BUILDER(fetch_add);
	}
}

void THIS_VARIANT(set_builders)(struct mlx5_qp *qp)
{
	static int (*const completers[][2])(struct ibv_qp_ex *) = {
		[ANY_REGISTER] = { complete_1_ANY_REGISTER, complete_2_ANY_REGISTER },
		[OWN_BLUEFLAME] = { complete_1_OWN_BLUEFLAME, complete_2_OWN_BLUEFLAME },
		[NO_BLUEFLAME] = { complete_1_NO_BLUEFLAME, complete_2_NO_BLUEFLAME },
	};
	struct send_queue *sq = &qp->sq;
	struct ibv_qp_ex *ex = &qp->base.ex;

	choose_builders(ex, sq);
	ex->wr_start = sq->locked ? start_locked : start_unlocked;
	ex->wr_complete = rings_usually(sq) ? completers[sq->register_kind][sq->usual_blocks - 1]
					    : complete_batch;
	ex->wr_abort = abort_batch;
	ex->wr_set_sge = sq->blank_units ? set_sge : set_any_sge;
	ex->wr_set_sge_list = set_sge_list;
	ex->wr_set_inline_data = set_inline;
	ex->wr_set_inline_data_list = set_inline_list;
	qp->dv.wr_raw_wqe = build_raw;
	qp->dv.wr_memcpy = refuse_memcpy;
	if (sq->transport == TRANSPORT_RC) {
		set_key_builders(&qp->dv);
	} else if (sq->transport == TRANSPORT_UD) {
		ex->wr_set_ud_addr = set_ud_addr;
	} else if (sq->transport == TRANSPORT_XRC) {
		ex->wr_set_xrc_srqn = set_xrc_srqn;
	} else if (sq->transport == TRANSPORT_DC) {
		qp->dv.wr_set_dc_addr = set_dc_addr;
		qp->dv.wr_set_dc_addr_stream = set_dc_stream;
	}
}
