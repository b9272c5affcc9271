/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands for DCTs. One that DEVX creates is ready at once. */
#include "devx.h"

static void read_addressing(struct mlx5_command *command, struct ib_uverbs_query_qp_resp *attr)
{
	const struct mlx5_device *device = command->device;

	attr->port_num = SIM_PORT;
	mlx5_get_within(command, DCTC_PORT, "port", 0, SIM_PORT);
	attr->path_mtu = mlx5_get_within(command, DCTC_MTU, "mtu", IBV_MTU_256, IBV_MTU_4096);
	attr->pkey_index = mlx5_get_within(command, DCTC_PKEY_INDEX, "pkey_index", 0,
					   device->base.port.legacy.pkey_tbl_len - 1);
	attr->dest = (struct ib_uverbs_qp_dest){
		.is_global = true,
		.sgid_index = mlx5_get(command->in, DCTC_GID_INDEX),
		.hop_limit = mlx5_get(command->in, DCTC_HOP_LIMIT),
		.traffic_class = mlx5_get(command->in, DCTC_TRAFFIC_CLASS),
		.flow_label = mlx5_get(command->in, DCTC_FLOW_LABEL),
	};
	if (device->roce && !mlx5_path_starts(device, &attr->dest))
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "my_addr_index names an empty GID");
}

static int create_dct(struct mlx5_command *command)
{
	struct mlx5_qp *dct = mlx5_create_devx_qp(command, MLX5_DCT);
	const uint8_t *in = command->in;

	if (command->device->bond)
		return mlx5_refuse(command, STATUS_BAD_PARAMETER, "bonded ports have no DCTs");
	dct->base.pd = mlx5_use_pd(command, dct, DCTC_PD);
	dct->base.recv_cq = mlx5_use_cq(command, dct, DCTC_CQ);
	dct->base.srq = mlx5_use_srq(command, dct, DCTC_SRQ);
	dct->user_index = mlx5_get(in, DCTC_USER_INDEX);
	dct->dc_key = mlx5_get(in, DCTC_KEY);
	dct->counter_set = mlx5_get(in, DCTC_COUNTER_SET);
	dct->atomic_mode = mlx5_get(in, DCTC_ATOMIC_MODE);
	dct->unordered = mlx5_get(in, DCTC_UNORDERED);
	/* Its completions need their first 32 bytes, so the payload goes only into a wide one. */
	if (mlx5_get_scatter(command, DCTC_SCATTER_RECEIVES, dct->base.recv_cq) == DV_MLX5_CQE_SIZE)
		dct->max_scattered_receive = DV_MLX5_CQE_SIZE;
	dct->base.attr.min_rnr_timer = mlx5_get(in, DCTC_RNR_TIMER);
	dct->base.attr.qp_access_flags = mlx5_get(in, DCTC_READ) * IBV_ACCESS_REMOTE_READ |
					 mlx5_get(in, DCTC_WRITE) * IBV_ACCESS_REMOTE_WRITE |
					 mlx5_get(in, DCTC_ATOMIC) * IBV_ACCESS_REMOTE_ATOMIC;
	read_addressing(command, &dct->base.attr);
	dct->base.state = IBV_QPS_RTR;
	return command->status;
}

static void *named_dct(const struct mlx5_command *command)
{
	struct mlx5_qp *dct = mlx5_qp_find(command->device, mlx5_get(command->in, OBJECT_NUMBER));

	return dct && dct->transport == MLX5_DCT ? dct : NULL;
}

static int query_dct(struct mlx5_command *command)
{
	const struct mlx5_qp *dct = command->target;
	const struct ib_uverbs_query_qp_resp *attr = &dct->base.attr;
	uint8_t *out = command->out;

	mlx5_set(out, DCTC_DATA_IN_ORDER, !mlx5_places_out_of_order(dct));
	mlx5_set(out, DCTC_USER_INDEX, dct->user_index);
	mlx5_set(out, DCTC_PD, dct->base.pd->number);
	mlx5_set(out, DCTC_CQ, mlx5_cq(dct->base.recv_cq)->number);
	mlx5_set(out, DCTC_SRQ, ((const struct mlx5_srq *)dct->base.srq)->rq.owner);
	mlx5_set(out, DCTC_KEY, dct->dc_key);
	mlx5_set(out, DCTC_COUNTER_SET, dct->counter_set);
	mlx5_set(out, DCTC_ATOMIC_MODE, dct->atomic_mode);
	mlx5_set(out, DCTC_READ, !!(attr->qp_access_flags & IBV_ACCESS_REMOTE_READ));
	mlx5_set(out, DCTC_WRITE, !!(attr->qp_access_flags & IBV_ACCESS_REMOTE_WRITE));
	mlx5_set(out, DCTC_ATOMIC, !!(attr->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC));
	mlx5_set(out, DCTC_RNR_TIMER, attr->min_rnr_timer);
	mlx5_set(out, DCTC_MTU, attr->path_mtu);
	mlx5_set(out, DCTC_PORT, attr->port_num);
	mlx5_set(out, DCTC_PKEY_INDEX, attr->pkey_index);
	mlx5_set(out, DCTC_GID_INDEX, attr->dest.sgid_index);
	mlx5_set(out, DCTC_HOP_LIMIT, attr->dest.hop_limit);
	mlx5_set(out, DCTC_TRAFFIC_CLASS, attr->dest.traffic_class);
	mlx5_set(out, DCTC_FLOW_LABEL, attr->dest.flow_label);
	return 0;
}

const struct mlx5_operation mlx5_dct_operations[] = {
	{ "CREATE_DCT", OP_CREATE_DCT, MLX5_CREATE, create_dct, .in_size = DCT_COMMAND_SIZE },
	{ "QUERY_DCT", OP_QUERY_DCT, MLX5_QUERY, query_dct, 0, DCT_COMMAND_SIZE, named_dct },
	{ 0 },
};
