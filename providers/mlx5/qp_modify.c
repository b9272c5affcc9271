/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes and queries a QP, and keeps its queues in step with its state. */
#include "qp.h"
#include "verbs.h"

/* A queue that is not ready also starts afresh. */
static void set_send_readiness(struct send_queue *sq, bool ready)
{
	lock_if(sq->locked, &sq->lock);
	sq->ready = ready;
	sq->stop = 0;
	if (!ready) {
		sq->state = (struct send_state){ .cursor = sq->state.cursor & CURSOR_FENCE };
		sq->tail = sq->freed = 0;
		sq->retired = NOTHING_RETIRED;
	}
	unlock_if(sq->locked, &sq->lock);
}

static void set_recv_readiness(struct recv_queue *rq, bool ready)
{
	lock_if(rq->locked, &rq->lock);
	rq->ready = ready;
	rq->open_depth = ready && !rq->claimed ? rq->depth : 0;
	if (!ready)
		rq->posted = rq->retired = 0;
	unlock_if(rq->locked, &rq->lock);
}

/* Once a queue is open it stays so until RESET: in the error state, posts are flushed. */
void follow_state(struct mlx5_qp *qp, enum ibv_qp_state state)
{
	if (state == IBV_QPS_RESET) {
		qp_purge(qp);
		set_send_readiness(&qp->sq, false);
		set_recv_readiness(&qp->rq, false);
		if (qp->record.words)
			*qp->sq.record = *qp->rq.record = 0;
	} else if (state == IBV_QPS_INIT && !qp->rq.ready) {
		set_recv_readiness(&qp->rq, true);
	} else if (state == IBV_QPS_RTS && !qp->sq.ready) {
		set_send_readiness(&qp->sq, true);
	}
}

static int number_target(struct mlx5_qp *qp, const struct mlx5_ib_modify_qp_resp *reply)
{
	if (reply->response_length < END_OF(struct mlx5_ib_modify_qp_resp, dctn))
		return refuse(EINVAL, "the kernel's reply of %u bytes ends before the DCT's number",
			      reply->response_length);
	qp->base.ibv.qp_num = qp->sq.qpn = qp->rq.number = reply->dctn;
	owner_set_number(to_context(qp->base.ibv.context), qp->owner_index, reply->dctn);
	return 0;
}

/* A DCT exists in the device, with a number and its options, only from RTR on. */
static int modify_extended(struct mlx5_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const bool to_init = mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_INIT;
	struct mlx5_ib_modify_qp request = {
		.comp_mask = qp->out_of_order && to_init ? UAPI_MLX5_MODIFY_QP_OOO_DP : 0,
		.ece_options = qp->ece_wanted,
	};
	struct mlx5_ib_modify_qp_resp reply = { 0 };
	int err = cmd_modify_qp_extended(&qp->base.ibv, attr, mask,
					 &(struct udata){ UDATA_IN(&request), UDATA_OUT(&reply) });

	if (err || (qp->is_dct && !(mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_RTR)))
		return err;
	if (qp->ece_wanted)
		qp->ece_granted = reply.ece_options;
	qp->ece_wanted = 0;
	return qp->is_dct ? number_target(qp, &reply) : 0;
}

/* The kernel says only EINVAL. Where the path is to blame, put that in the text's place. */
static void explain_path(struct ibv_context *context, const struct ibv_ah_attr *path)
{
	struct port_traits port;

	check_path(to_context(context), path, &port);
	errno = EINVAL;
}

int mlx5_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct mlx5_qp *qp = to_qp(ibv);
	bool extended =
		qp->is_dct || qp->out_of_order || qp->ece_wanted || mask & IBV_QP_RATE_LIMIT;
	int err = extended ? modify_extended(qp, attr, mask) : cmd_modify_qp(ibv, attr, mask);

	if (err == EINVAL && mask & IBV_QP_AV)
		explain_path(ibv->context, &attr->ah_attr);
	if (!err && mask & IBV_QP_STATE)
		follow_state(qp, attr->qp_state);
	return err;
}

int mlx5_modify_qp_rate_limit(struct ibv_qp *qp, struct ibv_qp_rate_limit_attr *attr)
{
	bool can_burst =
		to_context(qp->context)->device.pacing.cap_flags & MLX5_IB_PP_SUPPORT_BURST;
	struct mlx5_ib_modify_qp request = {
		.burst_info = { .max_burst_sz = attr->max_burst_sz,
				.typical_pkt_sz = attr->typical_pkt_sz },
	};

	if (check_bits(EINVAL, "rate limit comp_mask", attr->comp_mask, 0))
		return EINVAL;
	if ((attr->max_burst_sz || attr->typical_pkt_sz) && !(attr->rate_limit && can_burst))
		return refuse(EINVAL, "max_burst_sz %u and typical_pkt_sz %u must be 0, as %s",
			      attr->max_burst_sz, attr->typical_pkt_sz,
			      can_burst ? "rate_limit is 0" : "the device cannot shape bursts");
	return cmd_modify_qp_extended(qp, &(struct ibv_qp_attr){ .rate_limit = attr->rate_limit },
				      IBV_QP_RATE_LIMIT, &(struct udata){ UDATA_IN(&request) });
}

/* The kernel knows the send ring only as blocks. */
int mlx5_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		  struct ibv_qp_init_attr *init_attr)
{
	const struct send_queue *sq = &to_qp(qp)->sq;
	int err = cmd_query_qp(qp, attr, mask, init_attr);

	if (err)
		return err;
	attr->cap.max_send_wr = sq->depth;
	attr->cap.max_send_sge = sq->max_sge;
	attr->cap.max_inline_data = sq->max_inline;
	/* Half of such a receive ring is spare. */
	if (to_qp(qp)->out_of_order && attr->cap.max_recv_wr > 1)
		attr->cap.max_recv_wr /= 2;
	init_attr->cap = attr->cap;
	return 0;
}

int mlx5_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	*ece = (struct ibv_ece){ .vendor_id = UAPI_MLX5_PCI_VENDOR,
				 .options = to_qp(qp)->ece_granted };
	return 0;
}

/* The options go to the kernel with the next modify. */
int mlx5_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	if (ece->comp_mask || ece->vendor_id != UAPI_MLX5_PCI_VENDOR)
		return refuse(EINVAL,
			      "ECE with vendor_id %#x and comp_mask %#x: they must be %#x and 0",
			      ece->vendor_id, ece->comp_mask, UAPI_MLX5_PCI_VENDOR);
	if (!(to_context(qp->context)->grant.comp_mask & MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE))
		return refuse(EOPNOTSUPP, "%s has no enhanced connection establishment",
			      qp->context->device->name);
	to_qp(qp)->ece_wanted = ece->options;
	to_qp(qp)->ece_granted = 0;
	return 0;
}
