/* SPDX-License-Identifier: BSD-2-Clause */
/* Requests that leave the inline path: those to refuse, and the rare shapes. */
#include "internal.h"

static const struct {
	const char *name;
	uint32_t needs;
} ops[DV_OPS] = {
	[DV_OP_SEND] = { "send", 0 },
	[DV_OP_SEND_IMM] = { "send", 0 },
	[DV_OP_WRITE_IMM] = { "RDMA write", DV_CAN_WRITE },
	[DV_OP_WRITE] = { "RDMA write", DV_CAN_WRITE },
	[DV_OP_READ] = { "RDMA read", DV_CAN_READ },
	[DV_OP_FETCH_ADD] = { "atomic", DV_CAN_ATOMIC },
	[DV_OP_CMP_SWAP] = { "atomic", DV_CAN_ATOMIC },
};

static uint32_t longest(const struct dv_limits *limits, uint32_t op, bool inlined)
{
	if (dv_is_send(op))
		return inlined ? limits->max_inline_send : limits->max_send;
	if (inlined)
		return ops[op].needs == DV_CAN_WRITE ? limits->max_inline_write : 0;
	return limits->max_rdma;
}

void allow_fast_path(struct dv_queue_state *queue, enum dv_format format)
{
	for (int op = 0; op < DV_OPS; op++) {
		for (int inlined = 0; inlined < 2; inlined++) {
			const uint32_t most = longest(&queue->limits, op, inlined);

			if (most && !(ops[op].needs & ~queue->limits.caps))
				queue->sq->bound[op][inlined][format] = most + 1;
		}
	}
}

static int check_request(const struct dv_queue_state *queue, const struct dv_request *request)
{
	const uint32_t op = request->op, flags = request->flags, len = dv_len_of(request);
	const uint32_t most = longest(&queue->limits, op, flags & DV_INLINE);

	if (ops[op].needs & ~queue->limits.caps)
		return refuse(-EOPNOTSUPP, "%s QP %u on this %s device has no %s",
			      qp_kind_name(queue->kind), queue->qpn, queue->cq->provider.nic->name,
			      ops[op].name);
	if (flags & ~(DV_INLINE | DV_UNSIGNALED | DV_FENCE))
		return refuse(-EINVAL, "flags %#x hold more than DV_INLINE, _UNSIGNALED and _FENCE",
			      flags);
	if (flags & DV_INLINE && op >= DV_OP_READ)
		return refuse(-EINVAL, "an %s fills its buffer, so it cannot be DV_INLINE",
			      ops[op].name);
	if (flags & DV_FENCE && is_efa(queue->cq))
		return refuse(-EOPNOTSUPP, "EFA keeps no order, so it has no DV_FENCE; "
					   "wait for the earlier completions");
	if (flags & DV_INLINE && !dv_is_send(op) && is_efa(queue->cq) &&
	    queue->stride == DV_EFA_WQE_SIZE)
		return refuse(
			-EOPNOTSUPP,
			"QP %u has 64-byte descriptors, which hold no inline write; %s", queue->qpn,
			queue->device_writes_inline
				? "create it with DV_CREATE_INLINE_WRITE"
				: "this device has no wider ones, so write from registered memory");
	if (dv_is_atomic(op) && len != DV_MLX5_ATOMIC_SIZE)
		return refuse(-EINVAL, "the buffer of an atomic has %u bytes, and must have 8",
			      len);
	if (len > most)
		return refuse(-EMSGSIZE, "the %s%s has %u bytes, and QP %u takes at most %u",
			      flags & DV_INLINE ? "inline " : "", ops[op].name, len, queue->qpn,
			      most);
	return 0;
}

/* Its caller is cold, but every wide descriptor comes here. */
static __attribute__((noinline, hot)) bool
efa_stage_any(struct dv_sq *sq, const struct dv_peer *peer, struct dv_request request)
{
	const struct dv_queue_state *queue = sq->pending.state;

	/* The first request comes here for its checks, and only then is there any room. */
	if (!staged_so_far(sq))
		sq->pending.completed = queue->depth;
	if (!dv_len_of(&request))
		request.flags &= ~DV_INLINE; /* an empty write names a key, even if asked inline */
	return queue->stride == DV_EFA_WQE_SIZE
		       ? dv_efa_stage(sq, &sq->cursor, DV_EFA_WQE_WORDS, &peer->efa, request)
		       : dv_efa_stage(sq, &sq->cursor, DV_EFA_WIDE_WQE_WORDS, &peer->efa, request);
}

int dv_internal_sq_stage(struct dv_sq *sq, const struct dv_peer *peer,
			 const struct dv_request *request)
{
	const int err = check_sq(sq) ?: check_request(sq->pending.state, request);

	if (err)
		return err;
	if (is_efa(sq->pending.state->cq))
		return efa_stage_any(sq, peer, *request) ? 0 : -EAGAIN;
	return mlx5_stage_any(sq, peer, request) ? 0 : -EAGAIN;
}

uint32_t dv_sq_room(struct dv_sq *sq)
{
	if (check_sq(sq))
		return 0;
	if (!is_efa(sq->pending.state->cq))
		return mlx5_room(sq);
	return staged_so_far(sq) ? sq->pending.completed - staged_so_far(sq) / DV_BLOCK
				 : sq->pending.state->depth;
}

int dv_internal_rq_stage(struct dv_rq *rq, uint64_t addr, uint32_t len, uint32_t lkey, uint64_t id)
{
	const struct dv_buf buf = { addr, len, lkey };
	const int err = check_rq(rq);

	rq->pending.room++; /* dv_rq_recv() took one that was not there */
	if (err || rq->staged)
		return err ?: -EAGAIN;
	/* The first receive comes here for that check, and only then is there any room. */
	rq->pending.room = rq->pending.state->depth;
	return dv_rq_recv(rq, buf, id);
}
