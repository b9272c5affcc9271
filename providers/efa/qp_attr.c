/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides whether the device can have the QP that a program asks for. */
#include "qp.h"

static int check_limit(const char *name, uint32_t value, uint32_t limit)
{
	return value > limit ? refuse(EINVAL, "%s %u is over the limit of %u", name, value, limit)
			     : 0;
}

int efa_max_send_depth(const struct efa_context *context, uint32_t max_sge, uint32_t max_inline,
		       bool inline_write)
{
	const struct efa_limits *limits = &context->limits;

	if (check_limit("max_send_sge", max_sge, limits->send_sge) ||
	    check_limit("max_inline_data", max_inline, limits->wide_inline_bytes))
		return -EINVAL;
	return efa_needs_wide_wqes(max_inline, inline_write) ? limits->wide_send_depth
							     : limits->send_depth;
}

int efa_max_recv_depth(const struct efa_context *context, uint32_t max_sge)
{
	if (check_limit("max_recv_sge", max_sge, context->limits.recv_sge))
		return -EINVAL;
	return context->limits.recv_descriptors / MAX(max_sge, 1);
}

static int check_capacity(const struct efa_context *context, const struct ibv_qp_cap *cap,
			  bool inline_write)
{
	int sends, receives;

	sends = efa_max_send_depth(context, cap->max_send_sge, cap->max_inline_data, inline_write);
	if (sends < 0)
		return -sends;
	receives = efa_max_recv_depth(context, cap->max_recv_sge);
	if (receives < 0)
		return -receives;
	if (cap->max_send_wr > (uint32_t)sends)
		return refuse(EINVAL, "max_send_wr %u is over the limit of %d%s", cap->max_send_wr,
			      sends,
			      efa_needs_wide_wqes(cap->max_inline_data, inline_write)
				      ? " for 128-byte descriptors, which this inline data needs"
				      : "");
	if (cap->max_recv_wr > (uint32_t)receives)
		return refuse(EINVAL, "max_recv_wr %u is over the limit of %d with max_recv_sge %u",
			      cap->max_recv_wr, receives, cap->max_recv_sge);
	return 0;
}

static uint64_t supported_flags(const struct efa_context *context)
{
	return (efa_has(context, UAPI_EFA_CAP_WRITE) ? EFADV_QP_FLAGS_INLINE_WRITE : 0) |
	       (efa_has(context, UAPI_EFA_CAP_UNSOLICITED_WRITE_RECV)
			? EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV
			: 0);
}

static uint64_t supported_operations(const struct efa_context *context, bool srd)
{
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (srd && efa_has(context, UAPI_EFA_CAP_READ))
		operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (srd && efa_has(context, UAPI_EFA_CAP_WRITE))
		operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return operations;
}

int efa_check_qp_attr(const struct efa_context *context, const struct ibv_qp_init_attr_ex *attr,
		      const struct efadv_qp_init_attr *efa_attr)
{
	bool extended = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

	if (efa_attr->driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD)
		return refuse(EOPNOTSUPP, "driver_qp_type %u: the only one is SRD (0)",
			      efa_attr->driver_qp_type);
	if (check_bits(EOPNOTSUPP, "efadv QP flags", efa_attr->flags, supported_flags(context)) ||
	    check_bits(EOPNOTSUPP, "QP comp_mask", attr->comp_mask,
		       IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return EOPNOTSUPP;
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd)
		return refuse(EINVAL, "the QP has no PD: set pd and IBV_QP_INIT_ATTR_PD");
	if (check_bits(EOPNOTSUPP, "send_ops_flags", extended ? attr->send_ops_flags : 0,
		       supported_operations(context, attr->qp_type == IBV_QPT_DRIVER)) ||
	    check_bits(EOPNOTSUPP, "efadv wr_flags", efa_attr->wr_flags,
		       EFADV_WR_EX_WITH_PROCESSING_HINTS))
		return EOPNOTSUPP;
	if (!attr->send_cq || !attr->recv_cq)
		return refuse(EINVAL, "the QP's %s is NULL", attr->send_cq ? "recv_cq" : "send_cq");
	if (attr->srq)
		return refuse(EINVAL, "EFA has no shared receive queues; leave srq NULL");
	return check_capacity(context, &attr->cap, efa_attr->flags & EFADV_QP_FLAGS_INLINE_WRITE);
}

int efa_check_is_ud(enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return 0;
	return refuse(EOPNOTSUPP,
		      "qp_type %d: this call makes only UD QPs on EFA, whose reliable transport is "
		      "SRD; create one with efadv_create_qp_ex and IBV_QPT_DRIVER",
		      type);
}
