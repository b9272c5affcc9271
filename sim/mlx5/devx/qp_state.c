/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that move a QP, made by DEVX or by verbs, from state to state. */
#include "devx.h"

/* The transitions that carry a context. */
enum {
	TO_INIT = 1 << 0,
	IN_INIT = 1 << 1,
	TO_RTR = 1 << 2,
	TO_RTS = 1 << 3,
	IN_RTS = 1 << 4,
	LATER = IN_INIT | TO_RTR | TO_RTS | IN_RTS,
};

/* The bits of opt_param_mask, then those of its extension. */
enum {
	OPTION_READ = 1,
	OPTION_ATOMIC = 2,
	OPTION_WRITE = 3,
	OPTION_PKEY = 4,
	OPTION_QKEY = 5,
	OPTION_RNR_TIMER = 6,
	OPTION_LAG_PORT = 15,
	OPTION_PORT = 16,
	OPTION_COUNTER_SET = 25,
	OPTION_STREAM = 32,
	OPTION_UDP_PORT = 34,
};

enum {
	MAX_ATOMIC_MODE = 8,
	DSCP_SHIFT = 2,
};

enum coding {
	AS_IT_IS,
	LOGARITHM,
};

/* A field of the QP's context, and where the model keeps it. */
static const struct setting {
	uint32_t field;
	size_t offset, size;
	uint8_t always; /* the transitions that take it */
	uint8_t asked;	/* those that take it if @option is in their mask */
	uint8_t option;
	enum coding coding;
} settings[] = {
#define MEMBER(name) .offset = offsetof(struct mlx5_qp, name), sizeof(((struct mlx5_qp *)0)->name)
#define ATTR(name) MEMBER(base.attr.name)
	{ PATH_PORT, ATTR(port_num), TO_INIT, IN_INIT, OPTION_PORT },
	{ PATH_PKEY_INDEX, ATTR(pkey_index), TO_INIT, IN_INIT | TO_RTR, OPTION_PKEY },
	{ QPC_QKEY, ATTR(qkey), TO_INIT, LATER, OPTION_QKEY },
	{ QPC_ATOMIC_MODE, MEMBER(atomic_mode), TO_INIT, LATER, OPTION_ATOMIC },
	{ QPC_COUNTER_SET, MEMBER(counter_set), TO_INIT, IN_RTS, OPTION_COUNTER_SET },
	{ QPC_LAG_PORT, MEMBER(lag_port), TO_INIT, LATER, OPTION_LAG_PORT },
	{ QPC_MTU, ATTR(path_mtu), TO_RTR },
	{ QPC_LOG_MAX_MESSAGE, MEMBER(log_max_message), TO_RTR },
	{ QPC_REMOTE_QPN, ATTR(dest_qp_num), TO_RTR },
	{ QPC_RECEIVE_PSN, ATTR(rq_psn), TO_RTR },
	{ QPC_RNR_TIMER, ATTR(min_rnr_timer), TO_RTR, TO_RTS | IN_RTS, OPTION_RNR_TIMER },
	{ QPC_LOG_READS_IN, ATTR(max_dest_rd_atomic), TO_RTR, .coding = LOGARITHM },
	{ PATH_LID, ATTR(dest.dlid), TO_RTR },
	{ PATH_SOURCE_BITS, ATTR(dest.src_path_bits), TO_RTR },
	{ PATH_GID_INDEX, ATTR(dest.sgid_index), TO_RTR },
	{ PATH_HOP_LIMIT, ATTR(dest.hop_limit), TO_RTR },
	{ PATH_TRAFFIC_CLASS, ATTR(dest.traffic_class), TO_RTR },
	{ PATH_FLOW_LABEL, ATTR(dest.flow_label), TO_RTR },
	{ PATH_UDP_PORT, MEMBER(udp_port), TO_RTR, IN_RTS, OPTION_UDP_PORT },
	{ QPC_SEND_PSN, ATTR(sq_psn), TO_RTS },
	{ QPC_RETRIES, ATTR(retry_cnt), TO_RTS },
	{ QPC_RNR_RETRIES, ATTR(rnr_retry), TO_RTS },
	{ QPC_LOG_READS_OUT, ATTR(max_rd_atomic), TO_RTS, .coding = LOGARITHM },
	{ PATH_TIMEOUT, ATTR(timeout), TO_RTS },
};

static const struct right {
	uint32_t field;
	uint32_t access;
	uint8_t option;
} rights[] = {
	{ QPC_READ, IBV_ACCESS_REMOTE_READ, OPTION_READ },
	{ QPC_WRITE, IBV_ACCESS_REMOTE_WRITE, OPTION_WRITE },
	{ QPC_ATOMIC, IBV_ACCESS_REMOTE_ATOMIC, OPTION_ATOMIC },
};

void *mlx5_named_qp(const struct mlx5_command *command)
{
	struct mlx5_qp *qp = mlx5_qp_find(command->device, mlx5_get(command->in, OBJECT_NUMBER));

	return qp && qp->transport != MLX5_DCT ? qp : NULL;
}

static bool asks_for(const struct mlx5_command *command, unsigned int option)
{
	uint64_t options = mlx5_get(command->in, QP_MORE_OPTIONS) << 32;

	return (options | mlx5_get(command->in, QP_OPTIONS)) >> option & 1;
}

static void read_path(const struct mlx5_command *command, struct mlx5_qp *qp)
{
	struct ib_uverbs_qp_dest *path = &qp->base.attr.dest;
	bool roce = command->device->roce;
	const uint8_t *in = command->in;

	qp->connected_by_devx = true;
	path->port_num = SIM_PORT;
	path->is_global = roce || mlx5_get(in, PATH_GRH);
	path->sl = mlx5_get(in, roce ? PATH_PRIORITY : PATH_LEVEL);
	if (roce && mlx5_get(in, PATH_DSCP))
		path->traffic_class = mlx5_get(in, PATH_DSCP) << DSCP_SHIFT;
	memcpy(path->dgid, in + FIELD_BYTE(PATH_GID), sizeof(path->dgid));
	qp->unordered |= mlx5_get(in, QPC_UNORDERED) || mlx5_get(in, QPC_ALL_UNORDERED);
}

/* The members are little-endian, so their first bytes are their low ones. */
static void read_settings(const struct mlx5_command *command, struct mlx5_qp *qp, unsigned int step)
{
	for (const struct setting *at = settings; at < settings + ARRAY_SIZE(settings); at++) {
		uint64_t value = mlx5_get(command->in, at->field);

		if (at->coding == LOGARITHM)
			value = 1U << value;
		if (at->always & step || (at->asked & step && asks_for(command, at->option)))
			memcpy((char *)qp + at->offset, &value, at->size);
	}
	for (const struct right *at = rights; at < rights + ARRAY_SIZE(rights); at++) {
		if (step == TO_INIT || asks_for(command, at->option)) {
			qp->base.attr.qp_access_flags &= ~at->access;
			qp->base.attr.qp_access_flags |=
				mlx5_get(command->in, at->field) ? at->access : 0;
		}
	}
	if (step == TO_RTR)
		read_path(command, qp);
}

void mlx5_tell_qp_settings(const struct mlx5_qp *qp, uint8_t *out)
{
	const struct ib_uverbs_qp_dest *path = &qp->base.attr.dest;
	const struct mlx5_device *device = mlx5_device_of(qp);

	for (const struct setting *at = settings; at < settings + ARRAY_SIZE(settings); at++) {
		uint64_t value = 0;

		memcpy(&value, (const char *)qp + at->offset, at->size);
		if (at->coding == LOGARITHM)
			value = __builtin_ctzll(round_up_pow2(MAX(value, 1)));
		mlx5_set(out, at->field, value);
	}
	for (const struct right *at = rights; at < rights + ARRAY_SIZE(rights); at++)
		mlx5_set(out, at->field, !!(qp->base.attr.qp_access_flags & at->access));
	mlx5_set(out, PATH_GRH, path->is_global && !device->roce);
	mlx5_set(out, device->roce ? PATH_PRIORITY : PATH_LEVEL, path->sl);
	memcpy(out + FIELD_BYTE(PATH_GID), path->dgid, sizeof(path->dgid));
	if (device->roce) {
		mlx5_set(out, PATH_DSCP, path->traffic_class >> DSCP_SHIFT);
		mlx5_path_resolve(device, path->dgid, out + FIELD_BYTE(PATH_MAC));
	}
}

static void check_path(struct mlx5_command *command, const struct mlx5_qp *qp)
{
	const struct ib_uverbs_qp_dest *path = &qp->base.attr.dest;

	mlx5_get_within(command, QPC_MTU, "mtu", IBV_MTU_256, IBV_MTU_4096);
	mlx5_get_within(command, QPC_LOG_MAX_MESSAGE, "log_msg_max", 0,
			__builtin_ctz(MLX5_MAX_MESSAGE));
	if (qp->unordered && !command->device->ooo_dp)
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "this card has no dp_ordering");
	if (qp->transport != MLX5_RC && qp->transport != MLX5_UC)
		return;
	mlx5_get_within(command, QPC_LOG_READS_IN, "log_rra_max", 0,
			__builtin_ctz(MLX5_MAX_RD_ATOMIC));
	if (!mlx5_path_starts(command->device, path))
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    path->is_global ? "src_addr_index names an empty GID"
					    : "this port requires grh");
}

static int check_settings(struct mlx5_command *command, const struct mlx5_qp *qp, unsigned int step)
{
	const struct mlx5_device *device = command->device;
	const struct ib_uverbs_query_qp_resp *attr = &qp->base.attr;
	uint64_t depth = qp->transport == MLX5_DCI ? device->dc_rd_atomic : MLX5_MAX_RD_ATOMIC;

	if (attr->port_num != SIM_PORT)
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "vhca_port_num is %u, but must be 1",
			    attr->port_num);
	if (attr->pkey_index >= device->base.port.legacy.pkey_tbl_len)
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "pkey_index %u is past the table",
			    attr->pkey_index);
	if (qp->atomic_mode > MAX_ATOMIC_MODE || qp->lag_port > 2)
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    "atomic_mode or lag_tx_port_affinity is out of range");
	if (device->roce_off)
		mlx5_refuse(command, STATUS_BAD_RESOURCE_STATE, "RoCE is switched off");
	if (step == TO_RTR)
		check_path(command, qp);
	if (step == TO_RTS)
		mlx5_get_within(command, QPC_LOG_READS_OUT, "log_sra_max", 0, __builtin_ctz(depth));
	return command->status;
}

static int enter(struct mlx5_qp *qp, enum ibv_qp_state state)
{
	if (!qp->kernel_is_behind)
		qp->kernel_state = qp->base.state;
	qp->kernel_is_behind = true;
	mlx5_qp_enter(qp, state);
	return 0;
}

static int refuse_state(struct mlx5_command *command, const struct mlx5_qp *qp)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return mlx5_refuse(command, STATUS_BAD_QP_STATE, "QP %u is in the state %s",
			   qp->base.number, names[qp->base.state]);
}

static int move(struct mlx5_command *command, enum ibv_qp_state from, enum ibv_qp_state to,
		unsigned int step)
{
	struct mlx5_qp *qp = command->target, trial = *qp;

	if (qp->base.state != from)
		return refuse_state(command, qp);
	read_settings(command, &trial, step);
	if (check_settings(command, &trial, step))
		return command->status;
	read_settings(command, qp, step);
	mlx5_qp_set_ece(qp, mlx5_get(command->in, QP_ECE));
	mlx5_set(command->out, OUT_ECE, qp->ece);
	return enter(qp, to);
}

static int reset_to_init(struct mlx5_command *command)
{
	return move(command, IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT);
}

static int init_to_init(struct mlx5_command *command)
{
	return move(command, IBV_QPS_INIT, IBV_QPS_INIT, IN_INIT);
}

static int init_to_rtr(struct mlx5_command *command)
{
	return move(command, IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR);
}

static int rtr_to_rts(struct mlx5_command *command)
{
	return move(command, IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS);
}

static int sqe_to_rts(struct mlx5_command *command)
{
	return move(command, IBV_QPS_SQE, IBV_QPS_RTS, IN_RTS);
}

static int rts_to_rts(struct mlx5_command *command)
{
	struct mlx5_qp *qp = command->target;
	bool resets_stream =
		mlx5_get(command->in, QP_HAS_EXTENSION) && asks_for(command, OPTION_STREAM);
	uint64_t stream = mlx5_stream_bit(qp, mlx5_get(command->in, QP_STREAM));

	/* Some firmware lets that pass, but rdma-core 44's tests expect a refusal. */
	if (resets_stream && !(qp->log_streams && qp->sq.failed_streams & stream))
		return mlx5_refuse(command, STATUS_BAD_PARAMETER,
				   "QP %u has no such stream in error", qp->base.number);
	if (!move(command, IBV_QPS_RTS, IBV_QPS_RTS, IN_RTS) && resets_stream)
		qp->sq.failed_streams &= ~stream;
	return command->status;
}

static int to_error(struct mlx5_command *command)
{
	return enter(command->target, IBV_QPS_ERR);
}

static int to_reset(struct mlx5_command *command)
{
	return enter(command->target, IBV_QPS_RESET);
}

#define TRANSITION(name, run, size)                                        \
	{                                                                  \
#name, OP_##name, MLX5_MODIFY, run, size, 0, mlx5_named_qp \
	}

const struct mlx5_operation mlx5_qp_state_operations[] = {
	TRANSITION(RST2INIT_QP, reset_to_init, QUEUE_COMMAND_SIZE),
	TRANSITION(INIT2INIT_QP, init_to_init, QUEUE_COMMAND_SIZE),
	TRANSITION(INIT2RTR_QP, init_to_rtr, QUEUE_COMMAND_SIZE),
	TRANSITION(RTR2RTS_QP, rtr_to_rts, QUEUE_COMMAND_SIZE),
	TRANSITION(RTS2RTS_QP, rts_to_rts, QUEUE_COMMAND_SIZE),
	TRANSITION(SQERR2RTS_QP, sqe_to_rts, QUEUE_COMMAND_SIZE),
	TRANSITION(2ERR_QP, to_error, 0),
	TRANSITION(2RST_QP, to_reset, 0),
	{ 0 },
};
