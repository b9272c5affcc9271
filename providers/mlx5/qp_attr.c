/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks what a program asks of a new QP, and puts it in the terms of the kernel driver. */
#include "qp.h"

#include <inttypes.h>

#include <providers/common/handover.h>

enum {
	ETHERNET_FIELDS = IBV_QP_INIT_ATTR_MAX_TSO_HEADER | IBV_QP_INIT_ATTR_IND_TABLE |
			  IBV_QP_INIT_ATTR_RX_HASH,
	SUPPORTED_FIELDS = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
			   IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
	DCT_DV_FIELDS = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS | MLX5DV_QP_INIT_ATTR_MASK_DC,
	DV_FIELDS = DCT_DV_FIELDS | MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS |
		    MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS,

	SCATTER_DV_FLAGS =
		MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE | MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE,
	SUPPORTED_DV_FLAGS = SCATTER_DV_FLAGS | MLX5DV_QP_CREATE_PACKET_BASED_CREDIT_MODE |
			     RECENT_MLX5DV_QP_CREATE_OOO_DP,
	/* The others are for raw Ethernet and signatures. */
	KNOWN_DV_FLAGS = 2 * RECENT_MLX5DV_QP_CREATE_OOO_DP - 1,

	UD_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UC_OPS = UD_OPS | IBV_QP_EX_WITH_SEND_WITH_INV | IBV_QP_EX_WITH_RDMA_WRITE |
		 IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | KEY_OPS,
	RELIABLE_OPS = UC_OPS | IBV_QP_EX_WITH_RDMA_READ | ATOMIC_OPS,
};

static int check_fields(const struct ibv_qp_init_attr_ex *attr, uint64_t dv_mask)
{
	bool is_underlay = attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS &&
			   attr->create_flags & IBV_QP_CREATE_SOURCE_QPN;

	if (attr->comp_mask & ETHERNET_FIELDS)
		return refuse_for_stock("a QP with TSO or RSS", "raw Ethernet");
	if (check_bits(EINVAL, "QP comp_mask", attr->comp_mask, SUPPORTED_FIELDS))
		return EINVAL;
	if (is_underlay && attr->qp_type == IBV_QPT_UD)
		return refuse_for_stock("a QP with IBV_QP_CREATE_SOURCE_QPN", "IPoIB offload");
	if (is_underlay)
		return refuse(EINVAL, "qp_type %d: IBV_QP_CREATE_SOURCE_QPN is for UD",
			      attr->qp_type);
	if (check_bits(EINVAL, "mlx5dv QP comp_mask", dv_mask, DV_FIELDS))
		return EINVAL;
	if (!(dv_mask & MLX5DV_QP_INIT_ATTR_MASK_DC) != (attr->qp_type != IBV_QPT_DRIVER))
		return refuse(EINVAL,
			      "qp_type %d with mlx5dv comp_mask %#" PRIx64
			      ": IBV_QPT_DRIVER and MLX5DV_QP_INIT_ATTR_MASK_DC go together",
			      attr->qp_type, dv_mask);
	if (attr->qp_type == IBV_QPT_XRC_RECV && attr->comp_mask & IBV_QP_INIT_ATTR_XRCD &&
	    !attr->xrcd)
		return refuse(EINVAL, "the QP's xrcd is NULL");
	if (attr->qp_type != IBV_QPT_XRC_RECV && !attr->pd)
		return refuse(EINVAL, "the QP's pd is NULL");
	return 0;
}

static int translate_flags(uint32_t dv_flags, uint32_t *flags)
{
	if (dv_flags & ~KNOWN_DV_FLAGS)
		return check_bits(EINVAL, "mlx5dv QP create_flags", dv_flags, SUPPORTED_DV_FLAGS);
	if (dv_flags & MLX5DV_QP_CREATE_SIG_PIPELINING)
		return refuse_for_stock("a QP with SIG_PIPELINING", "block signatures");
	if (dv_flags & ~SUPPORTED_DV_FLAGS)
		return refuse_for_stock("a QP with tunnel or loopback create_flags",
					"raw Ethernet");
	if ((dv_flags & SCATTER_DV_FLAGS) == SCATTER_DV_FLAGS)
		return refuse(EINVAL,
			      "mlx5dv QP create_flags %#x both allow and disable scatter to CQE",
			      dv_flags);
	if (dv_flags & MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE)
		*flags |= MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE;
	else if (!(dv_flags & SCATTER_DV_FLAGS) && !setting_is("MLX5_SCATTER_TO_CQE", "0"))
		*flags |= MLX5_QP_FLAG_SCATTER_CQE;
	if (dv_flags & MLX5DV_QP_CREATE_PACKET_BASED_CREDIT_MODE)
		*flags |= MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE;
	return 0;
}

static int plan_target(const struct mlx5_context *context, const struct ibv_qp_init_attr_ex *attr,
		       const struct mlx5dv_qp_init_attr *dv, struct uapi_mlx5_qp_cmd *request)
{
	if (check_bits(EINVAL, "a DCT's comp_mask", attr->comp_mask, IBV_QP_INIT_ATTR_PD) ||
	    check_bits(EINVAL, "a DCT's mlx5dv comp_mask", dv->comp_mask, DCT_DV_FIELDS))
		return EINVAL;
	if (request->flags & ~MLX5_QP_FLAG_SCATTER_CQE)
		return refuse(EINVAL,
			      "mlx5dv create_flags %#x: a DCT can only disable scatter to CQE",
			      dv->create_flags);
	if (!(context->device.flags & MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT))
		request->flags = 0;
	request->flags |= MLX5_QP_FLAG_TYPE_DCT;
	request->access_key = dv->dc_init_attr.dct_access_key;
	return 0;
}

static int plan_initiator(const struct mlx5_context *context, const struct mlx5dv_qp_init_attr *dv,
			  struct uapi_mlx5_qp_cmd *request)
{
	const struct uapi_mlx5_device_resp *device = &context->device;
	const struct mlx5dv_dci_streams *streams = &dv->dc_init_attr.dci_streams;

	request->flags |= MLX5_QP_FLAG_TYPE_DCI;
	if (!(dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS))
		return 0;
	if (streams->log_num_concurent > device->max_log_dci_streams ||
	    streams->log_num_errored > device->max_log_errored_dci_streams)
		return refuse(EINVAL,
			      "DCI streams with log_num_concurent %u and log_num_errored %u: the "
			      "limits are %u and %u",
			      streams->log_num_concurent, streams->log_num_errored,
			      device->max_log_dci_streams, device->max_log_errored_dci_streams);
	request->flags |= UAPI_MLX5_QP_DCI_STREAMS;
	request->log_dci_streams = streams->log_num_concurent;
	request->log_errored_dci_streams = streams->log_num_errored;
	return 0;
}

static int plan_type(const struct mlx5_context *context, const struct ibv_qp_init_attr_ex *attr,
		     const struct mlx5dv_qp_init_attr *dv, struct qp_plan *plan)
{
	const enum ibv_qp_type type = attr->qp_type;

	if (type == IBV_QPT_RAW_PACKET)
		return refuse_for_stock("a QP of type RAW_PACKET", "raw Ethernet");
	if (type == IBV_QPT_RC || type == IBV_QPT_UC || type == IBV_QPT_UD) {
		plan->transport = TRANSPORT_RC + (type - IBV_QPT_RC);
		return 0;
	}
	plan->transport = type == IBV_QPT_DRIVER ? TRANSPORT_DC : TRANSPORT_XRC;
	if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
		return 0;
	if (type != IBV_QPT_DRIVER)
		return refuse(EINVAL, "qp_type %d: RC, UC, UD, XRC and DC are supported", type);
	if (dv->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCT)
		return plan_target(context, attr, dv, &plan->request);
	if (dv->dc_init_attr.dc_type == MLX5DV_DCTYPE_DCI)
		return plan_initiator(context, dv, &plan->request);
	return refuse(EINVAL, "dc_type %d: it is MLX5DV_DCTYPE_DCT or MLX5DV_DCTYPE_DCI",
		      dv->dc_init_attr.dc_type);
}

static int plan_out_of_order(const struct mlx5_context *context, struct qp_plan *plan)
{
	const struct recent_mlx5dv_ooo_recv_wrs_caps *caps = &context->caps.unordered;
	const uint32_t limits[] = {
		[TRANSPORT_RC] = caps->max_rc,	[TRANSPORT_UC] = caps->max_uc,
		[TRANSPORT_UD] = caps->max_ud,	[TRANSPORT_XRC] = caps->max_xrc,
		[TRANSPORT_DC] = caps->max_dct,
	};

	plan->max_unordered_receives = limits[plan->transport];
	if (!(context->device.flags & UAPI_MLX5_DEVICE_OOO_DP) || !plan->max_unordered_receives)
		return refuse(EOPNOTSUPP, "%s has no MLX5DV_QP_CREATE_OOO_DP for this type of QP",
			      context->base.ibv.device->name);
	return 0;
}

static int check_operations(const struct mlx5_context *context,
			    const struct ibv_qp_init_attr_ex *attr, uint64_t dv_ops)
{
	uint64_t ops = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;
	uint64_t supported = attr->qp_type == IBV_QPT_UC ? UC_OPS : RELIABLE_OPS;

	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return refuse(EOPNOTSUPP, "an XRC receive QP takes no send_ops_flags");
	if (attr->qp_type == IBV_QPT_UD)
		supported = UD_OPS;
	if (!context->has_atomics)
		supported &= ~ATOMIC_OPS;
	if (check_bits(EOPNOTSUPP, "for this type of QP, send_ops_flags", ops, supported))
		return EOPNOTSUPP;
	if (dv_ops & MLX5DV_QP_EX_WITH_MEMCPY)
		return refuse_for_stock("a QP with MLX5DV_QP_EX_WITH_MEMCPY", "DMA offload");
	supported = MLX5DV_QP_EX_WITH_RAW_WQE | (attr->qp_type == IBV_QPT_RC ? KEY_DV_OPS : 0);
	return check_bits(EOPNOTSUPP, "for this type of QP, mlx5dv send_ops_flags", dv_ops,
			  supported);
}

int plan_qp(const struct mlx5_context *context, const struct ibv_qp_init_attr_ex *attr,
	    const struct mlx5dv_qp_init_attr *dv, struct qp_plan *plan)
{
	bool has_dv_flags = dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
	bool has_dv_ops = dv->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS;
	uint32_t *flags = &plan->request.flags;
	int err;

	*plan = (struct qp_plan){
		.has_builders = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS || has_dv_ops,
		.configures_keys = has_dv_ops && dv->send_ops_flags & KEY_DV_OPS,
	};
	err = check_fields(attr, dv->comp_mask)
		      ?: translate_flags(has_dv_flags ? dv->create_flags : 0, flags);
	err = err ?: plan_type(context, attr, dv, plan);
	if (!err && has_dv_flags && dv->create_flags & RECENT_MLX5DV_QP_CREATE_OOO_DP)
		err = plan_out_of_order(context, plan);
	if (!err && plan->has_builders)
		err = check_operations(context, attr, has_dv_ops ? dv->send_ops_flags : 0);
	if (plan->has_builders && plan->transport == TRANSPORT_DC)
		*flags &= ~MLX5_QP_FLAG_SCATTER_CQE;
	if (getenv("MLX5_QP_SIGNATURE") && !(*flags & MLX5_QP_FLAG_TYPE_DCT))
		*flags |= MLX5_QP_FLAG_SIGNATURE;
	return err;
}
