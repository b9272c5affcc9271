/* SPDX-License-Identifier: BSD-2-Clause */
/* What an mlx5 device can do, and how its QPs are created. */
#include "../create.h"

#include <infiniband/mlx5dv.h>

/* What fits the longest WQE that a DCI takes, however the provider sizes its slots. */
enum {
	LONGEST_WQE = 256,
	SURE_INLINE =
		LONGEST_WQE - MLX5_LONGEST_HEAD_UNITS * DV_MLX5_UNIT_SIZE - DV_MLX5_INLINE_HEADER,
};

static int query(const struct provider *provider, struct ibv_context *context,
		 struct dv_limits *limits)
{
	struct ibv_device_attr device;
	int err = try_verb(ibv_query_device(context, &device), "query the device");

	if (err)
		return err;
	limits->caps = DV_CAN_WRITE | DV_CAN_READ | DV_CAN_ORDER |
		       (device.atomic_cap == IBV_ATOMIC_NONE ? 0 : DV_CAN_ATOMIC);
	limits->max_rdma = limits->max_send;
	limits->max_inline_send = limits->max_inline_write = SURE_INLINE;
	limits->max_recv = INT32_MAX;
	limits->send_depth = device.max_qp_wr / (LONGEST_WQE / DV_MLX5_BLOCK_SIZE);
	limits->recv_depth = MIN(device.max_qp_wr, device.max_srq_wr);
	return 0;
}

/* A provider rounds inline room up to whole blocks, after the longest head of the QP's kind. */
static uint32_t request_slots(enum qp_kind kind, uint32_t max_inline)
{
	const uint32_t head = kind == QP_UD   ? DV_MLX5_BLOCK_UNITS
			      : kind == QP_RC ? MLX5_LONGEST_HEAD_UNITS - DV_MLX5_BLOCK_UNITS + 1
					      : MLX5_LONGEST_HEAD_UNITS;

	return dv_mlx5_blocks(head + dv_mlx5_inline_units(max_inline));
}

static struct ibv_qp *create_qp(const struct provider *provider, enum qp_kind kind,
				struct ibv_qp_init_attr_ex *init, const struct dv_queues_attr *attr)
{
	struct mlx5dv_qp_init_attr mlx5 = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};
	struct ibv_device_attr device;

	if (ibv_query_device(init->pd->context, &device))
		return NULL;
	if (kind == QP_DCT || kind == QP_DCI) {
		mlx5.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC;
		mlx5.dc_init_attr.dc_type = kind == QP_DCT ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI;
		mlx5.dc_init_attr.dct_access_key = kind == QP_DCT ? attr->key : 0;
	}
	/* Naming the operations keeps room for a window bind out of every slot. */
	if (kind != QP_DCT) {
		init->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init->send_ops_flags = IBV_QP_EX_WITH_SEND;
	}
	if (kind == QP_RC || kind == QP_DCI) {
		init->send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
		if (device.atomic_cap != IBV_ATOMIC_NONE)
			init->send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	return PROVIDER_FUNCTION(provider, mlx5dv_create_qp)(init->pd->context, init, &mlx5);
}

const struct nic_setup mlx5_setup = {
	.query = query,
	.request_slots = request_slots,
	.create_qp = create_qp,
};
