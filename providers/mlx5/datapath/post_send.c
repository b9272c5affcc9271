/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_post_send(). It stages requests as the ibv_wr_* calls do. For a lone request that makes a
 * usual WQE, those steps are compiled for each opcode and kind of queue.
 */
#include "doorbell.h"

DV_ALWAYS_INLINE bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static int check_request(struct mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	static const char *const transport_names[] = { "RC", "UC", "UD", "XRC", "DC" };
	struct send_queue *sq = &qp->sq;
	int err;

	if ((size_t)wr->opcode >= OPCODES ||
	    !(operations[wr->opcode].transports & 1 << sq->transport))
		return refuse(EINVAL, "opcode %d is not an operation of %s QPs", wr->opcode,
			      transport_names[sq->transport]);
	err = check_room(sq);
	if (err)
		return err;
	if (!sq->ready)
		return refuse_unready(qp, ENOMEM);
	if ((unsigned int)wr->num_sge > sq->max_sge)
		return refuse_sge_count(sq, wr->num_sge);
	if (sq->transport == TRANSPORT_DC)
		return refuse(EINVAL, "ibv_post_send cannot name a DC target; use the ibv_wr_* "
				      "calls and mlx5dv_wr_set_dc_addr");
	if (is_atomic(wr->opcode) && !sq->has_atomics)
		return refuse(EOPNOTSUPP, "opcode %d: the device has no atomics", wr->opcode);
	if (sq->transport == TRANSPORT_UD && !wr->wr.ud.ah)
		return refuse(EINVAL, "wr.ud.ah is NULL on UD QP %u", sq->qpn);
	return 0;
}

DV_ALWAYS_INLINE struct request describe(const struct ibv_send_wr *wr, enum ibv_wr_opcode opcode)
{
	struct request request = { opcode, &wr->wr_id, &wr->send_flags, .rkey = wr->wr.rdma.rkey,
				   .remote_addr = wr->wr.rdma.remote_addr };

	if (has_imm(opcode)) {
		request.imm = wr->imm_data;
	} else if (opcode == IBV_WR_SEND_WITH_INV || opcode == IBV_WR_LOCAL_INV) {
		request.imm = dv_swap32(wr->invalidate_rkey);
	} else if (is_atomic(opcode)) {
		const bool swaps = opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

		request.rkey = wr->wr.atomic.rkey;
		request.swap_add = swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
		request.compare = swaps ? wr->wr.atomic.compare_add : 0;
	}
	return request;
}

DV_ALWAYS_INLINE void put_datagram(struct dv_mlx5_unit *control, const struct ibv_send_wr *wr)
{
	put_address_vector(control, wr->wr.ud.ah, (uint64_t)wr->wr.ud.remote_qkey << 32,
			   wr->wr.ud.remote_qpn);
}

/* On RC, UC or UD, whether open_usual() may take the request. */
DV_ALWAYS_INLINE bool opens_usually(const struct send_queue *sq, const struct ibv_send_wr *wr,
				    bool datagram)
{
	return has_usual_room(sq) && (!datagram || wr->wr.ud.ah);
}

DV_ALWAYS_INLINE struct wqe open_usual(struct send_queue *sq, const struct ibv_send_wr *wr,
				       enum ibv_wr_opcode opcode, bool datagram)
{
	const struct request request = describe(wr, opcode);
	const struct wqe wqe = open_wqe(sq, &request, datagram ? DV_MLX5_FULL_ADDRESS : 0, 0);

	if (datagram)
		put_datagram(wqe.control, wr);
	return wqe;
}

/* For one SGE with a plain length. */
DV_ALWAYS_INLINE void put_buffer(struct wqe wqe, const struct ibv_sge *sge,
				 enum ibv_wr_opcode opcode)
{
	if (is_atomic(opcode))
		dv_mlx5_put_data(wqe.payload, sge->addr, DV_MLX5_ATOMIC_SIZE, sge->lkey);
	else
		put_sge(wqe.payload, sge);
}

/* Lists, and requests of any kind */

DV_ALWAYS_INLINE int set_payload(struct send_queue *sq, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sges = wr->sg_list;

	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge)
		return wr->num_sge == 1 &&
				       put_plain_inline(sq, (const void *)sges->addr, sges->length)
			       ? 0
			       : set_inline_sges(sq, sges, wr->num_sge);
	if (wr->num_sge == 1 && is_plain_length(sges->length)) {
		put_buffer(sq->last, sges, wr->opcode);
		return 0;
	}
	if (is_atomic(wr->opcode))
		return set_sges(sq, sges, wr->num_sge, DV_MLX5_ATOMIC_SIZE);
	return put_plain_sges(sq, sges, wr->num_sge) ? 0 : set_sges(sq, sges, wr->num_sge, 0);
}

static OUT_OF_LINE int stage_any(struct mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	struct request request = describe(wr, wr->opcode);
	struct send_queue *sq = &qp->sq;
	int err = check_request(qp, wr);

	if (err)
		return err;
	if (wr->opcode == IBV_WR_LOCAL_INV)
		return stage_bind(sq, &request, IBV_MW_TYPE_2, 0, &(struct ibv_mw_bind_info){ 0 });
	if (wr->opcode == IBV_WR_BIND_MW) {
		request.imm = dv_swap32(wr->bind_mw.mw->rkey);
		return stage_bind(sq, &request, wr->bind_mw.mw->type, wr->bind_mw.rkey,
				  &wr->bind_mw.bind_info);
	}
	err = stage_request(sq, &request);
	if (err)
		return err;
	if (sq->transport == TRANSPORT_UD)
		put_datagram(sq->last.control, wr);
	else if (sq->transport == TRANSPORT_XRC)
		dv_mlx5_put_xrc(sq->last.control + 1, wr->qp_type.xrc.remote_srqn);
	return set_payload(sq, wr);
}

DV_ALWAYS_INLINE bool is_usual_opcode(const struct send_queue *sq, enum ibv_wr_opcode opcode)
{
	return (uint32_t)opcode < OPCODES && sq->usual_opcodes >> opcode & 1;
}

DV_ALWAYS_INLINE int stage(struct mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	struct send_queue *sq = &qp->sq;

	if (dv_unlikely(!is_usual_opcode(sq, wr->opcode) || (uint32_t)wr->num_sge > sq->max_sge))
		return stage_any(qp, wr);
	if (dv_likely(sq->transport <= TRANSPORT_UC && opens_usually(sq, wr, false)))
		sq->last = wr->opcode == IBV_WR_RDMA_WRITE
				   ? open_usual(sq, wr, IBV_WR_RDMA_WRITE, false)
				   : open_usual(sq, wr, wr->opcode, false);
	else if (sq->transport == TRANSPORT_UD && opens_usually(sq, wr, true))
		sq->last = open_usual(sq, wr, wr->opcode, true);
	else
		return stage_any(qp, wr);
	return set_payload(sq, wr);
}

/* Called with the lock, which it releases. A request that is refused leaves no trace. */
static OUT_OF_LINE int post_list(struct mlx5_qp *qp, struct ibv_send_wr *wr,
				 struct ibv_send_wr **bad)
{
	struct send_queue *sq = &qp->sq;
	const uint32_t since = sq->state.cursor;
	int err = 0;

	for (; wr; wr = wr->next) {
		const struct send_state before = sq->state;
		struct dv_mlx5_unit *last = sq->last.control;

		err = stage(qp, wr);
		if (dv_unlikely(err)) {
			sq->state = before;
			sq->last.control = last;
			sq->stop = 0;
			*bad = wr;
			break;
		}
	}
	ring_since(sq, since);
	spin_unlock(&sq->lock);
	return err;
}

static OUT_OF_LINE int post_any(struct mlx5_qp *qp, struct ibv_send_wr *wr,
				struct ibv_send_wr **bad)
{
	lock_if(qp->sq.locked, &qp->sq.lock);
	return post_list(qp, wr, bad);
}

/* A lone request with one SGE */

/* What such a post is compiled for. */
struct path {
	bool inlined;
	bool datagram;
	enum register_kind kind;
};

/* False, with nothing done, if the payload makes no usual WQE. */
DV_ALWAYS_INLINE bool post_usual(struct send_queue *sq, const struct ibv_send_wr *wr,
				 enum ibv_wr_opcode opcode, struct path path)
{
	const uint32_t addressed = path.datagram ? DV_MLX5_FULL_ADDRESS : 0;
	const uint32_t header = 1 + addressed + dv_mlx5_operand_units(operations[opcode].op);
	const struct ibv_sge *sge = wr->sg_list;
	const uint32_t len = sge->length;
	struct wqe wqe;

	if (dv_unlikely(path.inlined
				? !is_usual_inline(
					  sq, header * DV_MLX5_UNIT_SIZE % DV_MLX5_BLOCK_SIZE, len)
				: !is_plain_length(len)))
		return false;
	wqe = open_usual(sq, wr, opcode, path.datagram);
	if (path.inlined)
		put_usual_inline(wqe, (const void *)sge->addr, len);
	else
		put_buffer(wqe, sge, opcode);
	ring_usual(sq, wqe.control, usual_blocks(addressed), path.kind);
	return true;
}

DV_ALWAYS_INLINE bool post_by_opcode(struct send_queue *sq, const struct ibv_send_wr *wr,
				     struct path path)
{
	if (!path.datagram && dv_likely(wr->opcode == IBV_WR_RDMA_WRITE))
		return post_usual(sq, wr, IBV_WR_RDMA_WRITE, path);
	if (dv_likely(wr->opcode == IBV_WR_SEND))
		return post_usual(sq, wr, IBV_WR_SEND, path);
	if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		return post_usual(sq, wr, IBV_WR_SEND_WITH_IMM, path);
	if (!path.datagram && wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return post_usual(sq, wr, IBV_WR_RDMA_WRITE_WITH_IMM, path);
	if (path.datagram || path.inlined || !is_usual_opcode(sq, wr->opcode))
		return false;
	if (wr->opcode == IBV_WR_RDMA_READ)
		return post_usual(sq, wr, IBV_WR_RDMA_READ, path);
	if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return post_usual(sq, wr, IBV_WR_ATOMIC_FETCH_AND_ADD, path);
	return wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP &&
	       post_usual(sq, wr, IBV_WR_ATOMIC_CMP_AND_SWP, path);
}

DV_ALWAYS_INLINE int post_one(struct mlx5_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
			      struct path path)
{
	struct send_queue *sq = &qp->sq;

	if (dv_unlikely(!opens_usually(sq, wr, path.datagram) || !post_by_opcode(sq, wr, path)))
		return post_list(qp, wr, bad);
	spin_unlock(&sq->lock);
	return 0;
}

/* Inline data has a function of its own, so that the other one needs fewer registers. */
#define DEFINE_POST(name, ...)                                                                \
	static OUT_OF_LINE int name##_inline(struct mlx5_qp * qp, struct ibv_send_wr * wr,    \
					     struct ibv_send_wr * *bad)                       \
	{                                                                                     \
		return post_one(qp, wr, bad, (struct path){ .inlined = true, __VA_ARGS__ });  \
	}                                                                                     \
	static int name(struct mlx5_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) \
	{                                                                                     \
		lock_if(dv_likely(qp->sq.locked), &qp->sq.lock);                              \
		if (dv_unlikely(!wr || wr->next || wr->num_sge != 1))                         \
			return post_list(qp, wr, bad);                                        \
		if (wr->send_flags & IBV_SEND_INLINE)                                         \
			return name##_inline(qp, wr, bad);                                    \
		return post_one(qp, wr, bad, (struct path){ __VA_ARGS__ });                   \
	}

DEFINE_POST(post_connected, .kind = ANY_REGISTER)
DEFINE_POST(post_blueflame, .kind = OWN_BLUEFLAME)
DEFINE_POST(post_datagram, .datagram = true)

void THIS_VARIANT(choose_post_send)(struct mlx5_qp *qp)
{
	struct send_queue *sq = &qp->sq;

	sq->last = sq->nowhere = (struct wqe){ sq->scratch, sq->scratch };
	if (!sq->max_sge || sq->transport == TRANSPORT_DC || !rings_usually(sq))
		qp->post_send = post_any;
	else if (sq->transport == TRANSPORT_UD)
		qp->post_send = post_datagram;
	else
		qp->post_send =
			sq->register_kind == OWN_BLUEFLAME ? post_blueflame : post_connected;
}
