/* SPDX-License-Identifier: BSD-2-Clause */
/* What libdverbs asks of this provider; see <common/provider_ext.h>. */
#include "qp.h"

#define LIMIT(name, field)                                                                    \
	{                                                                                     \
		name, context->reported.field, efa_format_limits.field, context->limits.field \
	}

static int list_limits(struct ibv_context *ibv, struct dv_limit *rows, int max)
{
	const struct efa_context *context = efa_context_of(ibv);
	const struct dv_limit all[] = {
		LIMIT("max_send_sge", send_sge),
		LIMIT("max_recv_sge", recv_sge),
		LIMIT("max_sge_rd", rdma_sge),
		LIMIT("max_inline_data", inline_bytes),
		LIMIT("max_inline_data_wide", wide_inline_bytes),
		LIMIT("max_send_wr", send_depth),
		LIMIT("max_send_wr_wide", wide_send_depth),
		LIMIT("max_recv_wr", recv_descriptors),
		{ "max_rdma_size", context->device.max_rdma_size, UINT32_MAX,
		  context->device.max_rdma_size },
	};
	int count = MIN(max, (int)ARRAY_SIZE(all));

	for (int i = 0; i < count; i++)
		rows[i] = all[i];
	return MAX(count, 0);
}

static int check_unused(const struct efa_queue *queue, const char *kind)
{
	if (!queue->claimed && !queue->posted)
		return 0;
	return refuse(EBUSY, "the %s queue of QP %u has been %s before", kind,
		      queue->qp->base.ibv.qp_num, queue->claimed ? "attached" : "posted to");
}

static int check_cq_claim(const struct efa_cq *cq)
{
	if (cq->external)
		return refuse(EOPNOTSUPP, "the direct API cannot poll a CQ in external memory");
	if (cq->claimed || cq->consumed)
		return refuse(EBUSY, "the CQ has been %s before",
			      cq->claimed ? "attached" : "polled");
	for (uint32_t i = 0; i <= cq->qpn_mask; i++)
		if (check_unused(cq->queues[i], "send") ||
		    check_unused(cq->recv_queues[i], "receive"))
			return EBUSY;
	return 0;
}

static void close_to_verbs(struct efa_cq *cq)
{
	cq->claimed = true;
	efa_cq_choose_ring(cq);
	for (size_t i = 0; i < 2 * ((size_t)cq->qpn_mask + 1); i++)
		if (cq->queues[i]->qp)
			efa_qp_follow_state(cq->queues[i]->qp);
}

static int claim_cq(struct ibv_cq *ibv, struct dv_cq_details *details)
{
	struct efa_cq *cq = efa_cq_of(ibv);
	int err;

	*details = (struct dv_cq_details){ .rings = cq->ring_count };
	spin_lock(&cq->lock);
	err = check_cq_claim(cq);
	if (!err)
		close_to_verbs(cq);
	spin_unlock(&cq->lock);
	return err;
}

static int claim_queue(struct efa_queue *queue, const char *kind)
{
	int err = check_unused(queue, kind);

	if (err)
		return err;
	queue->claimed = true;
	efa_qp_follow_state(queue->qp);
	return 0;
}

static int claim_sq(struct ibv_qp *qp, struct dv_sq_details *details)
{
	*details = (struct dv_sq_details){ 0 };
	return claim_queue(&efa_qp_of(qp)->sq.queue, "send");
}

static int claim_rq(struct ibv_qp *qp)
{
	return claim_queue(&efa_qp_of(qp)->rq.queue, "receive");
}

const struct dv_provider_ext *dverbs_provider_ext(uint32_t version)
{
	static const struct dv_provider_ext ext = {
		.last_error = own_error,
		.list_limits = list_limits,
		.claim_cq = claim_cq,
		.claim_sq = claim_sq,
		.claim_rq = claim_rq,
	};

	return version == DV_PROVIDER_EXT_VERSION ? &ext : NULL;
}
