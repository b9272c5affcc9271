/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a send queue takes a request, and if not, why. */
#include "send.h"

static bool is_ready(const struct efa_qp *qp)
{
	return qp->base.ibv.state == IBV_QPS_RTS || qp->base.ibv.state == IBV_QPS_SQD;
}

void efa_sq_follow_state(struct efa_qp *qp)
{
	uint32_t flags = IBV_SEND_INLINE | (qp->sq.signals_all ? IBV_SEND_SIGNALED : 0);

	if (!is_ready(qp) || efa_is_taken(&qp->sq.queue, qp->base.ibv.send_cq))
		flags = UINT32_MAX;
	__atomic_store_n(&qp->sq.added_flags, flags, __ATOMIC_RELAXED);
}

static COLD int refuse_request(const struct efa_qp *qp, unsigned int flags)
{
	uint32_t qpn = qp->base.ibv.qp_num;

	if (efa_is_taken(&qp->sq.queue, qp->base.ibv.send_cq))
		return refuse(EBUSY, "the send queue of QP %u or its CQ belongs to the direct API",
			      qpn);
	if (!is_ready(qp))
		return refuse(EINVAL, "QP %u is in state %s; sending needs RTS", qpn,
			      qp_state_name(qp->base.ibv.state));
	if (!(flags & IBV_SEND_SIGNALED) && !qp->sq.signals_all)
		return refuse(EINVAL,
			      "QP %u: EFA has no unsignalled sends; set IBV_SEND_SIGNALED or "
			      "sq_sig_all",
			      qpn);
	if (flags & ~EFA_GOOD_FLAGS)
		return refuse(EINVAL, "QP %u: send flags %#x: EFA has only SIGNALED and INLINE",
			      qpn, flags);
	return refuse_full("send queue of QP", qpn, qp->sq.queue.depth);
}

int efa_sq_admit_slowly(struct efa_qp *qp, unsigned int flags, uint32_t pending)
{
	struct efa_sq *sq = &qp->sq;
	const uint32_t free_slots = efa_queue_limit(&sq->queue) - sq->queue.posted;

	/* The depth bounds what a garbled completion can credit. */
	sq->room = (int32_t)(MIN(free_slots, sq->queue.depth) - pending);
	return efa_sq_admits(sq, flags) ? 0 : refuse_request(qp, flags);
}

int efa_sq_check_inline(const struct efa_qp *qp, size_t bytes)
{
	if (bytes > qp->sq.max_inline)
		return refuse(EINVAL, "QP %u: %zu inline bytes are over its max_inline_data of %u",
			      qp->base.ibv.qp_num, bytes, qp->sq.max_inline);
	return 0;
}

int efa_sq_refuse_null_ah(const struct efa_qp *qp)
{
	return refuse(EINVAL, "QP %u: the request's AH is NULL", qp->base.ibv.qp_num);
}
