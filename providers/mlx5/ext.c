/* SPDX-License-Identifier: BSD-2-Clause */
/* What libdverbs asks of this provider: limits, and queues for the direct API. */
#include "qp.h"

static int list_limits(struct ibv_context *ibv, struct dv_limit *rows, int max)
{
	const struct mlx5_context *context = to_context(ibv);
	const uint32_t device_units = context->grant.max_sq_desc_sz / DV_MLX5_UNIT_SIZE;
	/* For an RC QP without send_ops_flags, whose slots also have room for a bind. */
	const uint32_t send_units = device_units - BIND_UNITS, format_units = DV_MLX5_MAX_UNITS - 3;
	const uint32_t recv_units = context->grant.max_rq_desc_sz / DV_MLX5_UNIT_SIZE;
	const uint32_t counted = (DV_MLX5_INDEX_MASK + 1) / 2;
	const struct dv_limit limits[] = {
		{ "max_send_sge", send_units, format_units, 0 },
		{ "max_recv_sge", recv_units, 0, 0 },
		{ "max_sge_rd", context->reported_read_sge, FORMAT_READ_SGE, 0 },
		{ "max_inline_data", send_units * DV_MLX5_UNIT_SIZE - DV_MLX5_INLINE_HEADER,
		  format_units * DV_MLX5_UNIT_SIZE - DV_MLX5_INLINE_HEADER, 0 },
		{ "send_ring_blocks", context->grant.max_send_wqebb, counted, 0 },
		{ "max_recv_wr", context->grant.max_recv_wr, counted, 0 },
		{ "max_srq_wr", context->grant.max_srq_recv_wr - 1, DV_MLX5_INDEX_MASK, 0 },
	};
	int count = MIN(max, (int)ARRAY_SIZE(limits));

	for (int i = 0; i < count; i++) {
		rows[i] = limits[i];
		rows[i].effective = limits[i].format ? MIN(limits[i].device, limits[i].format)
						     : limits[i].device;
	}
	return count;
}

static int refuse_used(const char *queue, uint32_t number, bool claimed)
{
	return refuse(EBUSY, "%s %u has been %s; the direct API takes only new queues", queue,
		      number, claimed ? "attached before" : "used through verbs");
}

static bool has_sent(const struct send_queue *sq)
{
	return next_block(sq) || sq->retired != NOTHING_RETIRED;
}

static void close_sends(struct send_queue *sq)
{
	lock_if(sq->locked, &sq->lock);
	sq->claimed = true;
	sq->stop = 0;
	unlock_if(sq->locked, &sq->lock);
}

static void close_receives(struct recv_queue *rq)
{
	lock_if(rq->locked, &rq->lock);
	rq->claimed = true;
	rq->open_depth = 0;
	unlock_if(rq->locked, &rq->lock);
}

static bool sends_to(const struct owner *owner, const struct mlx5_cq *cq)
{
	return owner->sq->depth && CONTAINER_OF(owner->sq, struct mlx5_qp, sq)->send_cq == cq;
}

static bool receives_to(const struct owner *owner, const struct mlx5_cq *cq)
{
	return owner->rq && !owner->srq &&
	       CONTAINER_OF(owner->rq, struct mlx5_qp, rq)->recv_cq == cq;
}

/* Nothing is closed if any queue of the CQ has had a post, whose completion could still come. */
static int close_queues(const struct owner_table *owners, const struct mlx5_cq *cq)
{
	const struct owner *end = owners->entries + owners->size;

	for (const struct owner *owner = owners->entries; owner < end; owner++)
		if ((sends_to(owner, cq) && has_sent(owner->sq)) ||
		    (receives_to(owner, cq) && owner->rq->posted))
			return refuse_used("the CQ's QP", owner->number, false);
	for (const struct owner *owner = owners->entries; owner < end; owner++) {
		if (sends_to(owner, cq))
			close_sends(owner->sq);
		if (receives_to(owner, cq))
			close_receives(owner->rq);
	}
	return 0;
}

static int claim_cq(struct ibv_cq *ibv, struct dv_cq_details *details)
{
	struct mlx5_cq *cq = to_cq(ibv);
	int err;

	if (cq->compressed || cq->foreign)
		return refuse(EOPNOTSUPP, "the direct API cannot poll CQ %u, as %s", cq->number,
			      cq->compressed ? "its entries are compressed"
					     : "its ring is from the program's allocator");
	if (cq->claimed || cq->consumed || cq->events ||
	    is_written(load_op_own(cq_entry(cq, 0)), 0))
		return refuse_used("CQ", cq->number, cq->claimed);
	pthread_mutex_lock(&cq->context->mutex);
	err = close_queues(cq->context->owners, cq);
	pthread_mutex_unlock(&cq->context->mutex);
	if (err)
		return err;
	cq->claimed = cq->exposed = true;
	cq_choose_polls(cq);
	*details = (struct dv_cq_details){ .rings = 1 };
	return 0;
}

static int check_unsigned(const struct mlx5_qp *qp)
{
	if (qp->sq.signs)
		return refuse(EOPNOTSUPP,
			      "QP %u expects signed WQEs, which the direct API does not write; "
			      "unset MLX5_QP_SIGNATURE",
			      qp->sq.qpn);
	return 0;
}

static int claim_sq(struct ibv_qp *ibv, struct dv_sq_details *details)
{
	struct mlx5_qp *qp = to_qp(ibv);
	struct send_queue *sq = &qp->sq;

	if (qp->send_claimed || has_sent(sq))
		return refuse_used("the send queue of QP", sq->qpn, qp->send_claimed);
	if (check_unsigned(qp))
		return EOPNOTSUPP;
	close_sends(sq);
	qp->send_claimed = true;
	*details = (struct dv_sq_details){ 0 };
	if (sq->blueflame_units[true] && !sq->doorbell->needs_lock)
		details->blueflame_offset = &sq->doorbell->offset;
	return 0;
}

static int claim_rq(struct ibv_qp *ibv)
{
	struct mlx5_qp *qp = to_qp(ibv);

	if (ibv->srq)
		return 0;
	if (qp->out_of_order && qp->rq.depth)
		return refuse(EOPNOTSUPP,
			      "QP %u has MLX5DV_QP_CREATE_OOO_DP, but the direct API takes "
			      "receives in order",
			      qp->rq.number);
	if (qp->recv_claimed || qp->rq.posted)
		return refuse_used("the receive queue of QP", qp->rq.number, qp->recv_claimed);
	if (check_unsigned(qp))
		return EOPNOTSUPP;
	close_receives(&qp->rq);
	qp->recv_claimed = true;
	return 0;
}

static int claim_srq(struct ibv_srq *ibv)
{
	struct mlx5_srq *srq = to_srq(ibv);

	if (srq->rq.claimed || srq->rq.posted)
		return refuse_used("SRQ", srq->rq.number, srq->rq.claimed);
	srq->rq.claimed = true;
	choose_post_recv(&srq->rq);
	return 0;
}

const struct dv_provider_ext *dverbs_provider_ext(uint32_t version)
{
	static const struct dv_provider_ext ext = {
		.last_error = own_error,
		.list_limits = list_limits,
		.claim_cq = claim_cq,
		.claim_sq = claim_sq,
		.claim_rq = claim_rq,
		.claim_srq = claim_srq,
	};

	return version == DV_PROVIDER_EXT_VERSION ? &ext : NULL;
}
