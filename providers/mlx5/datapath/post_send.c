/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_post_send(). A write, send or read with one SGE takes a quick path that is compiled for its
 * opcode, transport and locking. Lists of SGEs, longer inline data and atomics come next, while
 * they lie in one piece; anything else goes through send.c.
 */
#include "../verbs.h"
#include "send.h"

static const char *const transport_names[] = { "RC", "UC", "UD", "XRC", "DC" };

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static int check_request(const struct mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	const struct send_queue *sq = &qp->sq;
	int err;

	if ((size_t)wr->opcode >= ARRAY_SIZE(operations) ||
	    !(operations[wr->opcode].transports & 1 << sq->transport))
		return refuse(EINVAL, "opcode %d is not an operation of %s QPs", wr->opcode,
			      transport_names[sq->transport]);
	err = has_quick_room(sq) ? 0 : check_room(sq);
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

DV_ALWAYS_INLINE struct request describe(const struct ibv_send_wr *wr)
{
	struct request request = { .opcode = wr->opcode,
				   .flags = wr->send_flags,
				   .wr_id = wr->wr_id };

	if (operations[wr->opcode].wc_kind & WITH_IMM)
		request.imm = wr->imm_data;
	else if (wr->opcode == IBV_WR_SEND_WITH_INV || wr->opcode == IBV_WR_LOCAL_INV)
		request.imm = dv_swap32(wr->invalidate_rkey);
	else if (wr->opcode == IBV_WR_BIND_MW)
		request.imm = dv_swap32(wr->bind_mw.mw->rkey);

	if (is_atomic(wr->opcode)) {
		bool swaps = wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;

		request.remote_addr = wr->wr.atomic.remote_addr;
		request.rkey = wr->wr.atomic.rkey;
		request.swap_add = swaps ? wr->wr.atomic.swap : wr->wr.atomic.compare_add;
		request.compare = swaps ? wr->wr.atomic.compare_add : 0;
	} else {
		request.remote_addr = wr->wr.rdma.remote_addr;
		request.rkey = wr->wr.rdma.rkey;
	}
	return request;
}

DV_ALWAYS_INLINE void put_datagram(struct dv_mlx5_unit *unit, const struct ibv_send_wr *wr)
{
	put_address_vector(unit, wr->wr.ud.ah, dv_swap32(wr->wr.ud.remote_qkey),
			   wr->wr.ud.remote_qpn);
}

static int stage_checked(struct send_queue *sq, const struct ibv_send_wr *wr)
{
	static const struct ibv_mw_bind_info no_range;
	struct request request = describe(wr);
	int err;

	if (wr->opcode == IBV_WR_BIND_MW)
		return stage_bind(sq, &request, wr->bind_mw.mw->type, wr->bind_mw.rkey,
				  &wr->bind_mw.bind_info);
	if (wr->opcode == IBV_WR_LOCAL_INV)
		return stage_bind(sq, &request, IBV_MW_TYPE_2, 0, &no_range);
	err = stage_request(sq, &request);
	if (err)
		return err;
	if (sq->transport == TRANSPORT_UD)
		put_datagram(sq->address, wr);
	else if (sq->transport == TRANSPORT_XRC)
		dv_mlx5_put_xrc(sq->address, wr->qp_type.xrc.remote_srqn);
	sq->address = NULL;
	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge)
		return set_inline_sges(sq, wr->sg_list, wr->num_sge);
	return set_sges(sq, wr->sg_list, wr->num_sge,
			is_atomic(wr->opcode) ? DV_MLX5_ATOMIC_SIZE : 0);
}

/* A request that is refused leaves the queue as it was. */
static OUT_OF_LINE int stage_any(struct mlx5_qp *qp, const struct ibv_send_wr *wr)
{
	struct send_queue *sq = &qp->sq;
	struct send_state before = sq->state;
	struct dv_mlx5_unit *last = sq->last;
	int err = check_request(qp, wr);

	if (!err)
		err = stage_checked(sq, wr);
	if (err) {
		sq->state = before;
		sq->last = last;
		sq->payload = &sq->scratch;
	}
	return err;
}

/* What a quick path is compiled for. */
struct path {
	bool datagram;
	bool inlined;
	bool rings; /* for a list of one */
	enum ringing known;
};

/* The WQE is still in registers, so BlueFlame takes it from there, with zeros after its end. */
DV_ALWAYS_INLINE void ring_from_registers(struct send_queue *sq, const struct dv_mlx5_unit *wqe,
					  uint32_t units, struct path path)
{
	const uint64_t words[DV_MLX5_BLOCK_SIZE / sizeof(uint64_t)] = {
		wqe[0].word[0],
		wqe[0].word[1],
		wqe[1].word[0],
		wqe[1].word[1],
		units > 2 ? wqe[2].word[0] : 0,
		units > 2 ? wqe[2].word[1] : 0,
	};

	ring_single(sq, words, 1, false, path.known);
}

/* One SGE, of which inline data must end in the block where it starts. False if it does not. */
DV_ALWAYS_INLINE bool post_simple(struct send_queue *sq, const struct ibv_send_wr *wr,
				  enum ibv_wr_opcode opcode, struct path path)
{
	const struct operation *operation = &operations[opcode];
	const uint32_t header = path.datagram ? DV_MLX5_BLOCK_UNITS : 1 + operation->operand_units;
	const uint32_t inline_room = DV_MLX5_BLOCK_SIZE - DV_MLX5_INLINE_HEADER -
				     header % DV_MLX5_BLOCK_UNITS * DV_MLX5_UNIT_SIZE;
	const struct ibv_sge *sge = wr->sg_list;
	uint32_t len = sge->length;
	struct dv_mlx5_unit *wqe, *payload;

	if (dv_unlikely(path.inlined ? len - 1 >= inline_room || len > sq->max_inline
				     : !is_plain_length(len)))
		return false;
	wqe = open_wqe(sq, &sq->heads[opcode], 1 + path.datagram, &wr->wr_id, operation->wc_kind);
	/* The head counts one unit of data, which holds 12 inline bytes. */
	if (path.inlined)
		wqe->word[0] += dv_mlx5_ctrl_shape(0, (len + DV_MLX5_INLINE_HEADER - 1) /
							      DV_MLX5_UNIT_SIZE);
	wqe->word[1] =
		flag_word(sq, wr->send_flags, operation->wc_kind & WITH_IMM ? wr->imm_data : 0);
	payload = path.datagram ? send_unit(sq, sq->state.blocks - 1, 0) : wqe + header;
	if (path.datagram)
		put_datagram(wqe + 1, wr);
	if (operation->operand_units)
		dv_mlx5_put_remote(wqe + 1, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
	if (path.inlined) {
		dv_mlx5_put_inline_header(payload, len);
		copy_short((uint8_t *)payload + DV_MLX5_INLINE_HEADER, (const uint8_t *)sge->addr,
			   len);
	} else {
		put_sge(payload, sge);
	}

	if (!path.rings)
		sq->last = wqe;
	else if (path.datagram || path.inlined)
		ring_single(sq, words_of(wqe), 1 + path.datagram, path.inlined, path.known);
	else
		ring_from_registers(sq, wqe, header + 1, path);
	return true;
}

/* False if the request is left to stage_any(). */
DV_ALWAYS_INLINE bool post_quickly(struct send_queue *sq, const struct ibv_send_wr *wr,
				   struct path path)
{
	if (dv_unlikely(wr->num_sge != 1 || !has_quick_room(sq) ||
			(path.datagram && !wr->wr.ud.ah)))
		return false;
	if (!path.datagram && dv_likely(wr->opcode == IBV_WR_RDMA_WRITE))
		return post_simple(sq, wr, IBV_WR_RDMA_WRITE, path);
	if (dv_likely(wr->opcode == IBV_WR_SEND))
		return post_simple(sq, wr, IBV_WR_SEND, path);
	if (wr->opcode == IBV_WR_SEND_WITH_IMM)
		return post_simple(sq, wr, IBV_WR_SEND_WITH_IMM, path);
	if (!path.datagram && wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return post_simple(sq, wr, IBV_WR_RDMA_WRITE_WITH_IMM, path);
	if (!path.datagram && !path.inlined && wr->opcode == IBV_WR_RDMA_READ &&
	    sq->transport == TRANSPORT_RC)
		return post_simple(sq, wr, IBV_WR_RDMA_READ, path);
	return false;
}

DV_ALWAYS_INLINE void put_atomic_operands(struct dv_mlx5_unit *unit, const struct ibv_send_wr *wr)
{
	const struct request request = describe(wr);

	dv_mlx5_put_remote(unit, request.remote_addr, request.rkey);
	dv_mlx5_put_atomic(unit + 1, request.swap_add, request.compare);
}

/* Returns its units, or 0. */
DV_ALWAYS_INLINE uint32_t put_payload(const struct send_queue *sq, struct dv_mlx5_unit *unit,
				      uint32_t room, const struct ibv_send_wr *wr, bool inlined)
{
	const struct ibv_sge *sge = wr->sg_list;

	if (inlined)
		return wr->num_sge == 1 ? put_inline(sq, unit, room, sge, NULL, true, 1)
					: put_inline(sq, unit, room, sge, NULL, true, wr->num_sge);
	if (wr->opcode == IBV_WR_RDMA_READ && wr->num_sge > sq->max_read_sge)
		return 0;
	if (!is_atomic(wr->opcode))
		return put_sges(unit, room, sge, wr->num_sge);
	if (wr->num_sge != 1 || !sge->length)
		return 0;
	dv_mlx5_put_data(unit, sge->addr, DV_MLX5_ATOMIC_SIZE, sge->lkey);
	return 1;
}

DV_ALWAYS_INLINE bool may_be_straight(const struct send_queue *sq, const struct ibv_send_wr *wr,
				      struct path path)
{
	const uint32_t opcode = wr->opcode;

	if ((unsigned int)wr->num_sge > sq->max_sge || !has_quick_room(sq))
		return false;
	if (path.datagram)
		return wr->wr.ud.ah && (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM);
	if (opcode < IBV_WR_RDMA_READ)
		return true;
	return !path.inlined && sq->transport == TRANSPORT_RC &&
	       (opcode == IBV_WR_RDMA_READ || (is_atomic(opcode) && sq->has_atomics));
}

/* A WQE of RC, UC or UD that does not wrap. False if the request is left to stage_any(). */
DV_ALWAYS_INLINE bool stage_straight(struct send_queue *sq, const struct ibv_send_wr *wr,
				     struct path path)
{
	const struct operation *operation;
	uint32_t header, room, units = 0;
	struct dv_mlx5_unit *wqe;
	uint64_t head;

	if (dv_unlikely(!may_be_straight(sq, wr, path)))
		return false;
	operation = &operations[wr->opcode];
	header = path.datagram ? DV_MLX5_BLOCK_UNITS : 1 + operation->operand_units;
	wqe = send_unit(sq, sq->state.blocks, 0);
	room = straight_units(sq, wqe);
	if (path.datagram && header == room)
		return false;
	wqe->word[1] =
		flag_word(sq, wr->send_flags, operation->wc_kind & WITH_IMM ? wr->imm_data : 0);
	if (path.datagram)
		put_datagram(wqe + 1, wr);
	else if (!path.inlined && is_atomic(wr->opcode))
		put_atomic_operands(wqe + 1, wr);
	else if (operation->operand_units)
		dv_mlx5_put_remote(wqe + 1, wr->wr.rdma.remote_addr, wr->wr.rdma.rkey);
	if (wr->num_sge) {
		units = put_payload(sq, wqe + header, room - header, wr, path.inlined);
		if (dv_unlikely(!units))
			return false;
		sq->state.inlined |= path.inlined;
	}
	/* The prepared head counts one unit of data. */
	head = sq->heads[wr->opcode] + dv_mlx5_ctrl_shape(0, units - 1);
	sq->last =
		open_wqe(sq, &head, dv_mlx5_blocks(header + units), &wr->wr_id, operation->wc_kind);
	return true;
}

static OUT_OF_LINE bool stage_gathered(struct send_queue *sq, const struct ibv_send_wr *wr)
{
	return sq->transport == TRANSPORT_UD
		       ? stage_straight(sq, wr, (struct path){ .datagram = true })
		       : stage_straight(sq, wr, (struct path){ .datagram = false });
}

static OUT_OF_LINE bool stage_inlined(struct send_queue *sq, const struct ibv_send_wr *wr)
{
	return sq->transport == TRANSPORT_UD
		       ? stage_straight(sq, wr, (struct path){ .datagram = true, .inlined = true })
		       : stage_straight(sq, wr, (struct path){ .inlined = true });
}

DV_ALWAYS_INLINE bool stage_other(struct send_queue *sq, const struct ibv_send_wr *wr)
{
	return wr->send_flags & IBV_SEND_INLINE ? stage_inlined(sq, wr) : stage_gathered(sq, wr);
}

static bool has_quick_path(const struct send_queue *sq)
{
	return sq->max_sge && sq->transport <= TRANSPORT_UD;
}

/* Any list of requests. Called with the lock, which it releases. */
static OUT_OF_LINE int post_list(struct mlx5_qp *qp, struct ibv_send_wr *wr,
				 struct ibv_send_wr **bad)
{
	struct send_queue *sq = &qp->sq;
	const uint32_t first_block = sq->state.blocks;
	const bool quick = has_quick_path(sq);
	int err = 0;

	for (; wr; wr = wr->next) {
		if (quick && !(wr->send_flags & IBV_SEND_INLINE) &&
		    (sq->transport == TRANSPORT_UD
			     ? post_quickly(sq, wr, (struct path){ .datagram = true })
			     : post_quickly(sq, wr, (struct path){ .datagram = false })))
			continue;
		err = quick && stage_other(sq, wr) ? 0 : stage_any(qp, wr);
		if (err) {
			*bad = wr;
			break;
		}
	}
	ring_since(sq, first_block);
	unlock_if(sq->locked, &sq->lock);
	return err;
}

/* A list of one that had no quick path. Called with the lock too. */
static OUT_OF_LINE int post_other(struct mlx5_qp *qp, struct ibv_send_wr *wr,
				  struct ibv_send_wr **bad)
{
	struct send_queue *sq = &qp->sq;
	const uint32_t first_block = sq->state.blocks;

	if (dv_unlikely(!stage_other(sq, wr)))
		return post_list(qp, wr, bad);
	ring_since(sq, first_block);
	unlock_if(sq->locked, &sq->lock);
	return 0;
}

static OUT_OF_LINE int post_generally(struct mlx5_qp *qp, struct ibv_send_wr *wr,
				      struct ibv_send_wr **bad)
{
	lock_if(qp->sq.locked, &qp->sq.lock);
	return post_list(qp, wr, bad);
}

DV_ALWAYS_INLINE int post_single(struct mlx5_qp *qp, struct ibv_send_wr *wr,
				 struct ibv_send_wr **bad, bool locked, struct path path)
{
	path.rings = true;
	if (dv_unlikely(!post_quickly(&qp->sq, wr, path)))
		return post_other(qp, wr, bad);
	unlock_if(locked, &qp->sq.lock);
	return 0;
}

/* Inline data has a function of its own, so that the other one needs fewer registers. */
#define DEFINE_POST(name, locked, ...)                                                        \
	static OUT_OF_LINE int name##_inline(struct mlx5_qp * qp, struct ibv_send_wr * wr,    \
					     struct ibv_send_wr * *bad)                       \
	{                                                                                     \
		return post_single(qp, wr, bad, locked,                                       \
				   (struct path){ .inlined = true, __VA_ARGS__ });            \
	}                                                                                     \
	static int name(struct mlx5_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) \
	{                                                                                     \
		if (dv_unlikely((locked) && !spin_trylock(&qp->sq.lock)))                     \
			return post_generally(qp, wr, bad);                                   \
		if (dv_unlikely(!wr || wr->next))                                             \
			return post_list(qp, wr, bad);                                        \
		if (wr->send_flags & IBV_SEND_INLINE)                                         \
			return name##_inline(qp, wr, bad);                                    \
		return post_single(qp, wr, bad, locked, (struct path){ __VA_ARGS__ });        \
	}

DEFINE_POST(post_connected, false, .known = RING_ANY)
DEFINE_POST(post_connected_locked, true, .known = RING_ANY)
DEFINE_POST(post_flaming, false, .known = RING_OWN_BLUEFLAME)
DEFINE_POST(post_flaming_locked, true, .known = RING_OWN_BLUEFLAME)
DEFINE_POST(post_datagram, false, .datagram = true)
DEFINE_POST(post_datagram_locked, true, .datagram = true)

void choose_post_send(struct mlx5_qp *qp)
{
	const struct send_queue *sq = &qp->sq;

	if (!has_quick_path(sq))
		qp->post_send = post_generally;
	else if (sq->transport == TRANSPORT_UD)
		qp->post_send = sq->locked ? post_datagram_locked : post_datagram;
	else if (ringing_of(sq) == RING_OWN_BLUEFLAME)
		qp->post_send = sq->locked ? post_flaming_locked : post_flaming;
	else
		qp->post_send = sq->locked ? post_connected_locked : post_connected;
}

int mlx5_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return to_qp(qp)->post_send(to_qp(qp), wr, bad);
}
