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

static bool on_efa(const struct dv_queue_state *queue)
{
	return queue->limits.nic == DV_NIC_EFA;
}

static int check_length(const struct dv_queue_state *queue, const struct dv_request *request)
{
	const struct dv_limits *limits = &queue->limits;
	const bool inlined = request->flags & DV_INLINE;
	const uint32_t len = dv_len_of(request);
	uint32_t most;

	if (dv_is_atomic(request) && len != DV_MLX5_ATOMIC_SIZE)
		return refuse(-EINVAL, "the buffer of an atomic has %u bytes, and must have 8",
			      len);
	if (request->op == DV_OP_SEND)
		most = inlined ? limits->max_inline_send : limits->max_send;
	else
		most = inlined ? limits->max_inline_write : limits->max_rdma;
	if (len > most)
		return refuse(-EMSGSIZE, "the %s%s has %u bytes, and QP %u takes at most %u",
			      inlined ? "inline " : "", ops[request->op].name, len, queue->qpn,
			      most);
	return 0;
}

static int check_request(const struct dv_queue_state *queue, const struct dv_request *request)
{
	const uint32_t caps = queue->limits.caps, flags = request->flags;

	if (ops[request->op].needs & ~caps)
		return refuse(-EOPNOTSUPP, "%s QP %u on this %s device has no %s",
			      qp_kind_name(queue->kind), queue->qpn, queue->cq->provider.nic->name,
			      ops[request->op].name);
	if (flags & ~(DV_INLINE | DV_UNSIGNALED | DV_FENCE))
		return refuse(-EINVAL, "flags %#x hold more than DV_INLINE, _UNSIGNALED and _FENCE",
			      flags);
	if (flags & DV_INLINE && request->op > DV_OP_WRITE)
		return refuse(-EINVAL, "an %s fills its buffer, so it cannot be DV_INLINE",
			      ops[request->op].name);
	if (flags & DV_FENCE && on_efa(queue))
		return refuse(-EOPNOTSUPP, "EFA keeps no order, so it has no DV_FENCE; "
					   "wait for the earlier completions");
	if (flags & DV_INLINE && request->op == DV_OP_WRITE && on_efa(queue) &&
	    queue->stride == DV_EFA_WQE_SIZE)
		return refuse(
			-EOPNOTSUPP,
			"QP %u has 64-byte descriptors, which hold no inline write; %s", queue->qpn,
			queue->device_writes_inline
				? "create it with DV_CREATE_INLINE_WRITE"
				: "this device has no wider ones, so write from registered memory");
	return check_length(queue, request);
}

int dv_internal_sq_stage(struct dv_sq *sq, const struct dv_peer *peer,
			 const struct dv_request *request)
{
	const int err = check_sq(sq) ?: check_request(sq->pending.state, request);

	if (err)
		return err;
	if (on_efa(sq->pending.state))
		return efa_stage_any(sq, peer, request) ? 0 : -EAGAIN;
	return mlx5_stage_any(sq, peer, request) ? 0 : -EAGAIN;
}

uint32_t dv_sq_room(struct dv_sq *sq)
{
	if (check_sq(sq))
		return 0;
	return on_efa(sq->pending.state) ? efa_room(sq) : mlx5_room(sq);
}

int dv_internal_rq_stage(struct dv_rq *rq, uint64_t addr, uint64_t len_key, uint64_t id)
{
	const struct dv_buf buf = { addr, (uint32_t)len_key, len_key >> 32 };
	const int err = check_rq(rq);

	if (err || rq->staged)
		return err ?: -EAGAIN;
	/* The first receive comes here for that check, and only then does the queue get its room.
	 */
	rq->pending.completed = rq->pending.state->depth;
	return dv_rq_recv(rq, buf, id);
}
