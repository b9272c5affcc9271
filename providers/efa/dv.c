/* SPDX-License-Identifier: BSD-2-Clause */
/* The efadv exports. They adapt the caller's structs, which may be of any release. */
#include "qp.h"

#include <providers/common/forward.h>

static int check_inlen(const char *type, uint32_t inlen, size_t least)
{
	if (inlen < least)
		return refuse(EINVAL, "inlen %u: a %s has at least %zu bytes", inlen, type, least);
	return 0;
}

/* The oldest form of the struct ended with last_field. */
#define CHECK_INLEN(type, last_field, inlen) check_inlen(#type, inlen, END_OF(type, last_field))

static int read_input(void *ours, size_t size, const void *theirs, uint32_t inlen)
{
	if (!read_sized(ours, size, theirs, inlen))
		return refuse(EINVAL, "inlen %u: the bytes past the %zu that we know are not zero",
			      inlen, size);
	return 0;
}

static int check_comp_mask(uint64_t comp_mask)
{
	return check_bits(EINVAL, "efadv comp_mask", comp_mask, 0);
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t inlen)
{
	struct efadv_device_attr all;

	if (is_foreign(context))
		return FORWARD(context->device, EOPNOTSUPP, efadv_query_device, "EFA_1.1", context,
			       attr, inlen);
	if (CHECK_INLEN(struct efadv_device_attr, inline_buf_size_ex, inlen))
		return EINVAL;
	efa_describe_device(efa_context_of(context), &all);
	/* RDMA is of no use to a caller that cannot learn its size limit. */
	if (inlen < END_OF(struct efadv_device_attr, max_rdma_size))
		all.device_caps &=
			~(EFADV_DEVICE_ATTR_CAPS_RDMA_READ | EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE);
	write_sized(attr, inlen, &all, sizeof(all));
	return 0;
}

int efadv_get_max_sq_depth(struct ibv_context *context, struct efadv_sq_depth_attr *attr,
			   uint32_t inlen)
{
	const struct efa_context *ours = efa_context_of(context);

	if (is_foreign(context))
		return FORWARD(context->device, -EOPNOTSUPP, efadv_get_max_sq_depth, "EFA_1.5",
			       context, attr, inlen);
	if (CHECK_INLEN(struct efadv_sq_depth_attr, max_inline_data, inlen) ||
	    check_comp_mask(attr->comp_mask))
		return -EINVAL;
	if (attr->max_rdma_sge > ours->limits.rdma_sge)
		return -refuse(EINVAL, "max_rdma_sge %u is over the limit of %u",
			       attr->max_rdma_sge, ours->limits.rdma_sge);
	return efa_max_send_depth(ours, attr->max_send_sge, attr->max_inline_data,
				  attr->flags & EFADV_SQ_DEPTH_ATTR_INLINE_WRITE);
}

int efadv_get_max_rq_depth(struct ibv_context *context, struct efadv_rq_depth_attr *attr,
			   uint32_t inlen)
{
	if (is_foreign(context))
		return FORWARD(context->device, -EOPNOTSUPP, efadv_get_max_rq_depth, "EFA_1.5",
			       context, attr, inlen);
	if (CHECK_INLEN(struct efadv_rq_depth_attr, max_recv_sge, inlen) ||
	    check_comp_mask(attr->comp_mask))
		return -EINVAL;
	return efa_max_recv_depth(efa_context_of(context), attr->max_recv_sge);
}

int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t inlen)
{
	struct efadv_ah_attr all = { 0 };

	if (is_foreign(ah->context))
		return FORWARD(ah->context->device, EOPNOTSUPP, efadv_query_ah, "EFA_1.1", ah, attr,
			       inlen);
	if (CHECK_INLEN(struct efadv_ah_attr, ahn, inlen))
		return EINVAL;
	all.ahn = efa_ah_number(ah);
	write_sized(attr, inlen, &all, sizeof(all));
	return 0;
}

int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t inlen)
{
	struct efadv_mr_attr all;
	int err;

	if (is_foreign(mr->context))
		return FORWARD(mr->context->device, EOPNOTSUPP, efadv_query_mr, "EFA_1.3", mr, attr,
			       inlen);
	if (CHECK_INLEN(struct efadv_mr_attr, rdma_recv_ic_id, inlen))
		return EINVAL;
	err = efa_describe_mr(mr, &all);
	write_sized(attr, inlen, &all, sizeof(all));
	return err;
}

struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				  struct efadv_cq_init_attr *efa_attr, uint32_t inlen)
{
	struct efadv_cq_init_attr all;
	struct ibv_cq_ex *cq;

	if (is_foreign(context))
		return FORWARD(context->device, NULL, efadv_create_cq, "EFA_1.2", context, attr,
			       efa_attr, inlen);
	if (CHECK_INLEN(struct efadv_cq_init_attr, wc_flags, inlen) ||
	    read_input(&all, sizeof(all), efa_attr, inlen) || check_comp_mask(all.comp_mask))
		return NULL;
	cq = efa_new_cq(context, attr, &all);
	if (cq)
		cq_init_public(ibv_cq_ex_to_cq(cq), attr->channel, attr->cq_context);
	return cq;
}

int efadv_query_cq(struct ibv_cq *cq, struct efadv_cq_attr *attr, uint32_t inlen)
{
	struct efadv_cq_attr all = { .entry_size = DV_EFA_CQE_SIZE, .num_entries = cq->cqe };

	if (is_foreign(cq->context))
		return FORWARD(cq->context->device, EOPNOTSUPP, efadv_query_cq, "EFA_1.4", cq, attr,
			       inlen);
	if (CHECK_INLEN(struct efadv_cq_attr, num_entries, inlen))
		return EINVAL;
	all.buffer = efa_cq_of(cq)->buffer;
	all.doorbell = (uint32_t *)efa_cq_of(cq)->doorbell;
	write_sized(attr, inlen, &all, sizeof(all));
	return 0;
}

struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq)
{
	if (is_foreign(cq->context))
		return FORWARD(cq->context->device, NULL, efadv_cq_from_ibv_cq_ex, "EFA_1.2", cq);
	return &efa_cq_of(ibv_cq_ex_to_cq(cq))->dv;
}

static int check_is_driver_type(enum ibv_qp_type type)
{
	if (type != IBV_QPT_DRIVER)
		return refuse(EINVAL, "qp_type %d: an efadv call needs IBV_QPT_DRIVER", type);
	return 0;
}

struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				      uint32_t driver_qp_type)
{
	if (is_foreign(pd->context))
		return FORWARD(pd->context->device, NULL, efadv_create_driver_qp, "EFA_1.0", pd,
			       attr, driver_qp_type);
	if (check_is_driver_type(attr->qp_type))
		return NULL;
	return efa_new_basic_qp(pd, attr, driver_qp_type);
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct efadv_qp_init_attr *efa_attr, uint32_t inlen)
{
	struct efadv_qp_init_attr all;

	if (is_foreign(context))
		return FORWARD(context->device, NULL, efadv_create_qp_ex, "EFA_1.1", context, attr,
			       efa_attr, inlen);
	if (check_is_driver_type(attr->qp_type) ||
	    CHECK_INLEN(struct efadv_qp_init_attr, driver_qp_type, inlen) ||
	    read_input(&all, sizeof(all), efa_attr, inlen) || check_comp_mask(all.comp_mask))
		return NULL;
	if (all.reserved)
		return refuse_null(EINVAL, "the reserved byte of efadv_qp_init_attr is %u, not 0",
				   all.reserved);
	return efa_new_qp(context, attr, &all);
}

static void describe_queues(const struct efa_qp *qp, struct efadv_wq_attr *sq,
			    struct efadv_wq_attr *rq, uint32_t inlen)
{
	const struct efadv_wq_attr sends = {
		.buffer = (uint8_t *)qp->sq.ring,
		.doorbell = (uint32_t *)qp->sq.queue.doorbell,
		.entry_size = qp->sq.wqe_size,
		.num_entries = qp->sq.queue.depth,
		.max_batch = qp->sq.max_batch,
		.caps = qp->sq.queue.tags.free ? 0 : EFADV_WQ_CAPS_64_BIT_REQ_ID,
	};
	const struct efadv_wq_attr receives = {
		.buffer = (uint8_t *)qp->rq.ring,
		.doorbell = (uint32_t *)qp->rq.queue.doorbell,
		.entry_size = sizeof(struct dv_efa_recv),
		.num_entries = qp->rq.ring_mask + 1,
		.max_batch = qp->rq.ring_mask + 1,
	};

	write_sized(sq, inlen, &sends, sizeof(sends));
	write_sized(rq, inlen, &receives, sizeof(receives));
}

int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq,
		       uint32_t inlen)
{
	if (is_foreign(qp->context))
		return FORWARD(qp->context->device, EOPNOTSUPP, efadv_query_qp_wqs, "EFA_1.4", qp,
			       sq, rq, inlen);
	if (CHECK_INLEN(struct efadv_wq_attr, max_batch, inlen))
		return EINVAL;
	describe_queues(efa_qp_of(qp), sq, rq, inlen);
	return 0;
}

struct efadv_qp *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
	if (is_foreign(qp->qp_base.context))
		return FORWARD(qp->qp_base.context->device, NULL, efadv_qp_from_ibv_qp_ex,
			       "EFA_1.6", qp);
	return &efa_qp_of(&qp->qp_base)->dv;
}

struct ibv_comp_cntr *efadv_create_comp_cntr(struct ibv_context *context,
					     struct ibv_comp_cntr_init_attr *attr,
					     struct efadv_comp_cntr_init_attr *efa_attr,
					     uint32_t inlen)
{
	struct efadv_comp_cntr_init_attr all;

	if (is_foreign(context))
		return FORWARD(context->device, NULL, efadv_create_comp_cntr, "EFA_1.7", context,
			       attr, efa_attr, inlen);
	if (CHECK_INLEN(struct efadv_comp_cntr_init_attr, err_cntr_ext_mem, inlen) ||
	    read_input(&all, sizeof(all), efa_attr, inlen))
		return NULL;
	return (struct ibv_comp_cntr *)efa_new_counter(
		context, (const struct recent_comp_cntr_init_attr *)attr, &all);
}
