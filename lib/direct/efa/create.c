/* SPDX-License-Identifier: BSD-2-Clause */
/* What an EFA device can do, and how its QPs are created. */
#include "../create.h"

#include <infiniband/efadv.h>

static int query(const struct provider *provider, struct ibv_context *context,
		 struct dv_limits *limits)
{
	typeof(&efadv_query_device) query_efa = PROVIDER_FUNCTION(provider, efadv_query_device);
	struct ibv_device_attr device;
	struct efadv_device_attr efa = { 0 };
	int err = try_verb(ibv_query_device(context, &device)
				   ?: query_efa(context, &efa, sizeof(efa)),
			   "query the device");

	if (err)
		return err;
	if (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		limits->caps |= DV_CAN_READ;
	if (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE)
		limits->caps |= DV_CAN_WRITE;
	limits->max_rdma = limits->caps ? MIN(efa.max_rdma_size, INT32_MAX) : 0;
	if (limits->caps & DV_CAN_WRITE &&
	    efa.device_caps & EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV)
		limits->caps |= DV_CAN_UNSOLICITED;
	limits->max_inline_send =
		MIN(MAX(efa.inline_buf_size, efa.inline_buf_size_ex), DV_EFA_WIDE_MAX_INLINE);
	if (limits->caps & DV_CAN_WRITE && limits->max_inline_send > DV_EFA_MAX_INLINE)
		limits->max_inline_write = limits->max_inline_send;
	limits->max_recv = DV_EFA_MAX_RECV_LEN;
	limits->send_depth = MIN(device.max_qp_wr, EFA_MOST_SENDS);
	limits->recv_depth = MIN(efa.max_rq_wr, EFA_MOST_RECEIVES);
	return 0;
}

static uint32_t request_slots(enum qp_kind kind, uint32_t max_inline)
{
	return 1;
}

static struct ibv_qp *create_qp(const struct provider *provider, enum qp_kind kind,
				struct ibv_qp_init_attr_ex *init, const struct dv_queues_attr *attr)
{
	struct efadv_qp_init_attr efa = {
		.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD,
		.sl = attr->service_level,
	};

	if (kind == QP_UD)
		return ibv_create_qp_ex(init->pd->context, init);
	if (attr->flags & DV_CREATE_UNSOLICITED)
		efa.flags |= EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV;
	if (attr->flags & DV_CREATE_INLINE_WRITE) {
		efa.flags |= EFADV_QP_FLAGS_INLINE_WRITE;
		init->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init->send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
	}
	return PROVIDER_FUNCTION(provider, efadv_create_qp_ex)(init->pd->context, init, &efa,
							       sizeof(efa));
}

const struct nic_setup efa_setup = {
	.query = query,
	.request_slots = request_slots,
	.create_qp = create_qp,
};
