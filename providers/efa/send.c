/* SPDX-License-Identifier: BSD-2-Clause */
/* Why a send queue refuses a request. */
#include "send.h"

int efa_sq_refuse(const struct efa_qp *qp, unsigned int flags)
{
	uint32_t qpn = qp->base.ibv.qp_num;

	if (efa_sq_is_taken(qp))
		return refuse(EBUSY, "the send queue of QP %u or its CQ belongs to the direct API",
			      qpn);
	if (!efa_sq_is_ready(qp))
		return refuse(EINVAL, "QP %u is in state %s; sending needs RTS", qpn,
			      qp_state_name(qp->base.ibv.state));
	if (!(flags & IBV_SEND_SIGNALED))
		return refuse(EINVAL,
			      "QP %u: EFA has no unsignalled sends; set IBV_SEND_SIGNALED or "
			      "sq_sig_all",
			      qpn);
	if (flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE))
		return refuse(EINVAL, "QP %u: send flags %#x: EFA has only SIGNALED and INLINE",
			      qpn, flags);
	return refuse_full("send queue of QP", qpn, qp->sq.queue.depth);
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
