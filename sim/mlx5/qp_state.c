/* SPDX-License-Identifier: BSD-2-Clause */
/* A QP's states: the changes that the kernel allows, and those that errors force. */
#include "transfer.h"

enum {
	ON_PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	KNOWN_MASK = ((IBV_QP_DEST_QPN << 1) - 1) | IBV_QP_RATE_LIMIT,
	ANY_STATE = -1,
	MODIFY_UNORDERED = 1 << 0, /* in the comp_mask of the driver data */
};

/* The version, in the top four bits, and the one option that we choose to have. */
#define ECE_SUPPORTED UINT32_C(0xf0000001)

static const struct dc_transition {
	enum mlx5_transport transport;
	int from;
	enum ibv_qp_state to;
	uint32_t required;
	uint32_t optional;
} dc_transitions[] = {
	{ MLX5_DCT, IBV_QPS_RESET, IBV_QPS_INIT, ON_PORT | IBV_QP_ACCESS_FLAGS, 0 },
	{ MLX5_DCT, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV | IBV_QP_MIN_RNR_TIMER,
	  0 },
	{ MLX5_DCI, IBV_QPS_RESET, IBV_QPS_INIT, ON_PORT, 0 },
	{ MLX5_DCI, IBV_QPS_INIT, IBV_QPS_INIT, 0, ON_PORT },
	{ MLX5_DCI, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV },
	{ MLX5_DCI, IBV_QPS_RTR, IBV_QPS_RTS,
	  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		  IBV_QP_MAX_QP_RD_ATOMIC,
	  IBV_QP_MIN_RNR_TIMER },
	{ MLX5_DCI, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_MIN_RNR_TIMER },
	{ MLX5_DCI, ANY_STATE, IBV_QPS_RESET, 0, 0 },
	{ MLX5_DCI, ANY_STATE, IBV_QPS_ERR, 0, 0 },
};

static bool is_dc(const struct mlx5_qp *qp)
{
	return qp->transport == MLX5_DCI || qp->transport == MLX5_DCT;
}

static bool may_change(const struct mlx5_qp *qp, const struct ib_uverbs_modify_qp *change)
{
	enum ibv_qp_state from = sim_qp_state_before(&qp->base, change);
	enum ibv_qp_state to = sim_qp_state_after(&qp->base, change);

	if (qp->kernel_is_behind && !(change->attr_mask & IBV_QP_CUR_STATE))
		from = qp->kernel_state;
	/* The firmware knows the true state, and the driver has no command that enters SQD. */
	if ((from != qp->base.state && to != IBV_QPS_RESET && to != IBV_QPS_ERR) ||
	    to == IBV_QPS_SQD || (from == IBV_QPS_RESET && to == IBV_QPS_ERR))
		return false;
	if (!is_dc(qp))
		return sim_qp_transition_ok(qp->base.type, from, to, change->attr_mask);
	for (size_t i = 0; i < ARRAY_SIZE(dc_transitions); i++) {
		const struct dc_transition *rule = &dc_transitions[i];

		if (rule->transport == qp->transport && rule->to == to &&
		    (rule->from == ANY_STATE || rule->from == (int)from))
			return (change->attr_mask & ~rule->optional) ==
			       (rule->required | IBV_QP_STATE);
	}
	return false;
}

static int check_values(const struct mlx5_qp *qp, const struct ib_uverbs_modify_qp *change)
{
	const struct mlx5_device *device = mlx5_device_of(qp);
	uint32_t mask = change->attr_mask;
	uint32_t depth = qp->transport == MLX5_DCI ? device->dc_rd_atomic : MLX5_MAX_RD_ATOMIC;
	uint8_t mac[6];

	if ((mask & IBV_QP_PKEY_INDEX &&
	     change->pkey_index >= device->base.port.legacy.pkey_tbl_len) ||
	    (mask & IBV_QP_PATH_MTU &&
	     (change->path_mtu < IBV_MTU_256 || change->path_mtu > IBV_MTU_4096)) ||
	    (mask & IBV_QP_MAX_QP_RD_ATOMIC && change->max_rd_atomic > depth) ||
	    (mask & IBV_QP_MAX_DEST_RD_ATOMIC && change->max_dest_rd_atomic > MLX5_MAX_RD_ATOMIC) ||
	    (mask & IBV_QP_ALT_PATH && (device->roce || change->alt_port_num != SIM_PORT)))
		return EINVAL;
	if (mask & IBV_QP_ACCESS_FLAGS && change->qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC &&
	    !device->atomics)
		return EOPNOTSUPP;
	if (!(mask & IBV_QP_AV) || !device->roce || is_dc(qp))
		return 0;
	return mlx5_path_resolve(device, change->dest.dgid, mac);
}

static int read_driver_data(struct sim_call *call, struct mlx5_ib_modify_qp *request)
{
	bool known = sim_udata_in(call, request, sizeof(*request));
	uint32_t offered = mlx5_device(call->device)->ooo_dp ? MODIFY_UNORDERED : 0;

	if (call->udata_length && call->udata_length < sizeof(*request))
		return EINVAL;
	if (request->ece_options)
		sim_note(call, "{s:I}", "ece", (json_int_t)request->ece_options);
	if (request->comp_mask)
		sim_note(call, "{s:I}", "driver_mask", (json_int_t)request->comp_mask);
	return !known || request->comp_mask & ~offered || request->burst_info.reserved ? EOPNOTSUPP
										       : 0;
}

/* The device keeps only as many bits of these as its QP context has. */
static void trim_attributes(struct ib_uverbs_query_qp_resp *attr)
{
	attr->sq_psn &= DV_MLX5_NUMBER_MASK;
	attr->rq_psn &= DV_MLX5_NUMBER_MASK;
	attr->dest_qp_num &= DV_MLX5_NUMBER_MASK;
	attr->timeout &= 31;
	attr->min_rnr_timer &= 31;
	attr->retry_cnt &= 7;
	attr->rnr_retry &= 7;
}

static void reset(struct mlx5_qp *qp)
{
	mlx5_sq_stop(qp);
	qp->sq = (struct mlx5_sq){ .ring = qp->sq.ring, .blocks = qp->sq.blocks };
	qp->rq.posted = qp->rq.taken = 0;
	qp->established = qp->unordered = qp->connected_by_devx = false;
}

void mlx5_qp_enter(struct mlx5_qp *qp, enum ibv_qp_state to)
{
	/* Whatever was rung before this command has a head start on it, as on a device. */
	if (!sim_strict && qp->base.state == IBV_QPS_RTS && to == IBV_QPS_ERR)
		qp->task.run(&qp->task);
	if (to == IBV_QPS_RESET)
		reset(qp);
	if (to == IBV_QPS_ERR) {
		mlx5_catch_up(qp);
		mlx5_qp_fail(qp);
		qp->task.run(&qp->task);
	}
	qp->base.state = to;
	if (sim_strict && to == IBV_QPS_RTS)
		mlx5_sweep_soon(mlx5_context_of(qp), SIM_MS);
}

void mlx5_qp_set_ece(struct mlx5_qp *qp, uint32_t options)
{
	if (options && mlx5_device_of(qp)->ece)
		qp->ece = options & ECE_SUPPORTED;
}

/* Programs set XRC QPs up as they do RC ones, so the kernel drops what is for the other half. */
static uint32_t ignored_attributes(const struct mlx5_qp *qp)
{
	if (qp->transport == MLX5_XRC_SEND)
		return IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (qp->transport == MLX5_XRC_RECV)
		return IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	return 0;
}

int mlx5_modify_qp(struct sim_call *call, struct sim_qp *base,
		   const struct ib_uverbs_ex_modify_qp *command)
{
	struct mlx5_qp *qp = mlx5_qp_working(mlx5_qp(base));
	struct ib_uverbs_modify_qp change = command->base;
	struct mlx5_ib_modify_qp_resp reply = { 0 };
	struct mlx5_ib_modify_qp request;
	int error = read_driver_data(call, &request);

	change.attr_mask &= ~ignored_attributes(qp);
	if (error || change.attr_mask & ~KNOWN_MASK || mlx5_device_of(qp)->roce_off)
		return error ? error : EOPNOTSUPP;
	error = may_change(qp, &change) ? check_values(qp, &change) : EINVAL;
	if (!error && qp->transport == MLX5_DCT && change.qp_state == IBV_QPS_RTR) {
		if (call->udata_out.length < offsetof(struct mlx5_ib_modify_qp_resp, ece_options))
			return EINVAL;
		error = mlx5_qp_take_number(qp);
		reply.dctn = qp->base.number;
	}
	if (error)
		return error;
	mlx5_qp_set_ece(qp, request.ece_options);
	mlx5_qp_enter(qp, sim_qp_state_after(&qp->base, &change));
	sim_qp_apply(&qp->base, &change);
	trim_attributes(&qp->base.attr);
	qp->kernel_is_behind = false;
	qp->unordered |= request.comp_mask & MODIFY_UNORDERED;
	reply.response_length = MIN(sizeof(reply), call->udata_out.length);
	reply.ece_options = qp->ece;
	return sim_udata_out(call, &reply, sizeof(reply));
}

/* A DCT serves many senders, and outlives their errors. */
void mlx5_qp_fail(struct mlx5_qp *qp)
{
	if (qp->base.state == IBV_QPS_ERR || qp->transport == MLX5_DCT)
		return;
	qp->base.state = IBV_QPS_ERR;
	if (qp->base.srq || qp->transport == MLX5_XRC_RECV)
		mlx5_qp_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
	mlx5_sq_ring(qp);
}

void mlx5_qp_fail_with_event(struct mlx5_qp *qp, enum ibv_event_type event)
{
	if (qp->base.state != IBV_QPS_ERR && qp->transport != MLX5_DCT)
		mlx5_qp_event(qp, event);
	mlx5_qp_fail(qp);
}

void mlx5_fail_device(struct sim_device *base)
{
	const struct sim_ids *qps = &mlx5_device(base)->qps;

	for (uint32_t i = 0; i < qps->size; i++) {
		struct mlx5_qp *qp = sim_ids_find(qps, i);

		if (qp && qp->base.state != IBV_QPS_RESET)
			mlx5_qp_fail(qp);
	}
}
