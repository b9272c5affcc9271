/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests that leave the inline path: those to refuse, and the rare shapes. */
#include "internal.h"

static const struct {
	const char *name;
	uint32_t needs;
} ops[DV_OPS] = {
	[DV_OP_SEND] = { "send", 0 },
	[DV_OP_WRITE] = { "RDMA write", DV_CAN_WRITE },
	[DV_OP_READ] = { "RDMA read", DV_CAN_READ },
	[DV_OP_FETCH_ADD] = { "atomic", DV_CAN_ATOMIC },
	[DV_OP_CMP_SWAP] = { "atomic", DV_CAN_ATOMIC },
};

static int check_length(const struct dv_ledger *ledger, const struct dv_request *request)
{
	const struct dv_limits *limits = &ledger->limits;
	const bool inlined = request->flags & DV_INLINE;
	const uint32_t len = request->local.len;
	uint32_t most;

	if (dv_mlx5_is_atomic(request) && len != DV_MLX5_ATOMIC_SIZE)
		return refuse(-EINVAL, "the buffer of an atomic has %u bytes, and must have 8",
			      len);
	if (request->op == DV_OP_SEND)
		most = inlined ? limits->max_inline_send : limits->max_send;
	else
		most = inlined ? limits->max_inline_write : limits->max_rdma;
	if (len > most)
		return refuse(-EMSGSIZE, "the %s%s has %u bytes, and QP %u takes at most %u",
			      inlined ? "inline " : "", ops[request->op].name, len,
			      ledger->route.qpn, most);
	return 0;
}

static int check_request(const struct dv_ledger *ledger, const struct dv_request *request)
{
	const uint32_t caps = ledger->limits.caps, flags = request->flags;

	if (ops[request->op].needs & ~caps)
		return refuse(-EOPNOTSUPP, "%s QP %u on this %s device has no %s",
			      qp_kind_name(ledger->kind), ledger->route.qpn,
			      ledger->cq->provider.nic->name, ops[request->op].name);
	if (flags & ~(DV_INLINE | DV_UNSIGNALED | DV_FENCE))
		return refuse(-EINVAL, "flags %#x hold more than DV_INLINE, _UNSIGNALED and _FENCE",
			      flags);
	if (flags & DV_INLINE && request->op > DV_OP_WRITE)
		return refuse(-EINVAL, "an %s fills its buffer, so it cannot be DV_INLINE",
			      ops[request->op].name);
	if (flags & DV_FENCE && ledger->sq->nic == DV_NIC_EFA)
		return refuse(-EOPNOTSUPP, "EFA keeps no order, so it has no DV_FENCE; "
					   "wait for the earlier completions");
	if (flags & DV_INLINE && request->op == DV_OP_WRITE && ledger->sq->nic == DV_NIC_EFA &&
	    ledger->stride == DV_EFA_WQE_SIZE)
		return refuse(-EOPNOTSUPP,
			      "QP %u has 64-byte descriptors, which hold no inline write; "
			      "create it with DV_CREATE_INLINE_WRITE",
			      ledger->route.qpn);
	return check_length(ledger, request);
}

int dv_internal_sq_stage(struct dv_sq *sq, const struct dv_peer *peer,
			 const struct dv_request *request)
{
	int err = check_sq(sq) ?: check_request(sq->ledger, request);
	bool staged;

	if (err)
		return err;
	if (sq->nic == DV_NIC_MLX5)
		staged = mlx5_stage_any(sq, peer, request);
	else if (sq->ledger->stride == DV_EFA_WIDE_WQE_SIZE)
		staged = dv_efa_stage(sq, sq->cursor.staged, DV_EFA_WIDE_WQE_WORDS, peer, request);
	else
		staged = dv_efa_stage(sq, sq->cursor.staged, DV_EFA_WQE_WORDS, peer, request);
	return staged ? 0 : -EAGAIN;
}

bool dv_internal_sq_extend(struct dv_sq *sq, uint64_t words)
{
	if (!sq->ledger || sq->ledger->sq != sq)
		return false;
	return sq->nic == DV_NIC_EFA ? efa_extend(sq) : mlx5_extend(sq, words);
}

static bool extend_rq(struct dv_rq *rq)
{
	const struct dv_ledger *ledger = rq->ledger;
	const uint64_t slots = ledger->mask + 1, lap = lap_start(rq->staged, slots);
	/* On mlx5 every slot has a tag, even those that the depth leaves unused. */
	const uint64_t room =
		ledger->returned - (rq->nic == DV_NIC_EFA ? 0 : slots - ledger->depth);

	if (room <= rq->staged)
		return false;
	rq->stop = MIN(room, lap + slots);
	rq->tag_origin = (uintptr_t)ledger->slot - lap * sizeof(dv_id);
	if (rq->nic == DV_NIC_EFA)
		rq->ring_origin = (uintptr_t)ledger->ring - lap * sizeof(struct dv_efa_recv);
	return true;
}

int dv_internal_rq_stage(struct dv_rq *rq, struct dv_buf buf, uint64_t id)
{
	int err = check_rq(rq);

	if (err)
		return err;
	if (rq->staged == rq->stop && !extend_rq(rq))
		return -EAGAIN;
	if (rq->nic == DV_NIC_EFA)
		dv_efa_stage_recv(rq, buf, id);
	else if (buf.len)
		dv_mlx5_put_data(dv_mlx5_take_recv(rq, id), buf.addr, MIN(buf.len, INT32_MAX),
				 buf.lkey);
	else
		dv_mlx5_put_end(dv_mlx5_take_recv(rq, id));
	return 0;
}
