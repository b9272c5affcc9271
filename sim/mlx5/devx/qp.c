/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating and querying a QP. */
#include "devx.h"

enum {
	RQ_OWN = 0,
	RQ_SHARED = 1,
	RQ_NONE = 3,
	MIGRATED = 3,
	/* cs_req has this digit twice, and cs_res once. Each step is 32 bytes. */
	SCATTER_STEP = 32,
	MAX_SCATTER_STEPS = 2,
	SCATTER_BOTH = 0x11,
};

static const uint8_t transport_codes[] = {
	[MLX5_RC] = 0,	     [MLX5_UC] = 1,	  [MLX5_UD] = 2,
	[MLX5_XRC_SEND] = 3, [MLX5_XRC_RECV] = 3, [MLX5_DCI] = 5,
};

static void release_qp(struct sim_object *object)
{
	mlx5_destroy_qp((struct sim_qp *)object);
}

struct mlx5_qp *mlx5_create_devx_qp(struct mlx5_command *command, enum mlx5_transport transport)
{
	struct mlx5_qp *qp = mlx5_create_object(command, sizeof(*qp));

	qp->transport = transport;
	mlx5_qp_init(qp);
	qp->base.object.release = release_qp;
	if (!command->device->dc && (transport == MLX5_DCI || transport == MLX5_DCT))
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "this card has no DC transport");
	if (mlx5_qp_take_number(qp))
		mlx5_refuse(command, STATUS_LIMIT, "the device has no more QPs");
	mlx5_set(command->out, OBJECT_NUMBER, qp->base.number);
	return qp;
}

uint8_t mlx5_get_scatter(struct mlx5_command *command, uint32_t field, struct sim_cq *cq)
{
	unsigned int value = mlx5_get(command->in, field), steps = value & 0xf;

	if (steps > MAX_SCATTER_STEPS ||
	    value != (field == QPC_SCATTER_RESPONSES ? steps * SCATTER_BOTH : steps))
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "cs_req or cs_res is %#x", value);
	if (!cq || !command->device->scatter_to_cqe)
		return 0;
	return MIN(steps * SCATTER_STEP, mlx5_cq(cq)->slot_size / 2);
}

static enum mlx5_transport read_transport(struct mlx5_command *command)
{
	unsigned int code = mlx5_get(command->in, QPC_TRANSPORT);

	for (enum mlx5_transport transport = 0; transport < ARRAY_SIZE(transport_codes);
	     transport++) {
		if (transport == MLX5_XRC_SEND && transport_codes[transport] == code)
			mlx5_refuse_unmodelled(command, "XRC through DEVX");
		if (transport_codes[transport] == code)
			return transport;
	}
	mlx5_refuse(command, STATUS_BAD_PARAMETER, "st %u is not RC, UC, UD or DCI", code);
	return MLX5_RC;
}

static void read_receive_side(struct mlx5_command *command, struct mlx5_qp *qp)
{
	unsigned int type = mlx5_get(command->in, QPC_RQ_TYPE);
	struct mlx5_rq *rq = &qp->rq;

	if (type == RQ_NONE)
		return;
	if (type == RQ_SHARED) {
		qp->base.srq = mlx5_use_srq(command, qp, QPC_SRQ);
	} else if (type == RQ_OWN) {
		rq->slots = 1U << mlx5_get(command->in, QPC_LOG_RQ_SIZE);
		rq->slot_size = DV_MLX5_UNIT_SIZE << mlx5_get_within(
					command, QPC_LOG_RQ_STRIDE, "log_rq_stride", 0,
					__builtin_ctz(MLX5_MAX_RECV_SIZE / DV_MLX5_UNIT_SIZE));
		rq->header_size = qp->flags & MLX5_QP_FLAG_SIGNATURE ? DV_MLX5_UNIT_SIZE : 0;
		rq->record = &qp->record;
	} else {
		mlx5_refuse(command, STATUS_BAD_PARAMETER, "rq_type %u is not 0, 1 or 3", type);
	}
	qp->base.recv_cq = mlx5_use_cq(command, qp, QPC_RECEIVE_CQ);
	if (qp->transport != MLX5_UD)
		qp->max_scattered_receive =
			mlx5_get_scatter(command, QPC_SCATTER_RECEIVES, qp->base.recv_cq);
}

static void read_send_side(struct mlx5_command *command, struct mlx5_qp *qp)
{
	uint64_t streams = qp->transport == MLX5_DCI ? command->device->dci_streams : 0;

	if (mlx5_get(command->in, QPC_NO_SQ))
		return;
	qp->sq.blocks = 1U << mlx5_get(command->in, QPC_LOG_SQ_SIZE);
	qp->uar = mlx5_get_uar(command, QPC_UAR);
	qp->base.send_cq = mlx5_use_cq(command, qp, QPC_SEND_CQ);
	qp->max_scattered_response =
		mlx5_get_scatter(command, QPC_SCATTER_RESPONSES, qp->base.send_cq);
	qp->may_wait = mlx5_get(command->in, QPC_MAY_WAIT);
	qp->log_streams = mlx5_get_within(command, QPC_LOG_STREAMS, "log_num_dci_stream_channels",
					  0, streams);
	qp->log_failed_streams = mlx5_get_within(command, QPC_LOG_FAILED_STREAMS,
						 "log_num_dci_errored_streams", 0, streams);
}

/* The receive ring comes first, and the send ring starts at the next whole block. */
static void take_memory(struct mlx5_command *command, struct mlx5_qp *qp)
{
	uint64_t offset = mlx5_get(command->in, QP_UMEM_OFFSET);
	uint64_t rq_size = qp->rq.slots * qp->rq.slot_size;
	const struct mlx5_umem *umem =
		qp->rq.slots || qp->sq.blocks ? mlx5_use_umem(command, qp, QP_UMEM) : NULL;

	if (qp->rq.slots)
		mlx5_take_ring(command, &qp->rq.ring, umem, offset, rq_size);
	if (qp->sq.blocks)
		mlx5_take_ring(command, &qp->sq.ring, umem,
			       offset + roundup(rq_size, DV_MLX5_BLOCK_SIZE),
			       qp->sq.blocks * DV_MLX5_BLOCK_SIZE);
	mlx5_take_record(command, qp, &qp->record, QPC_RECORD_UMEM, QPC_RECORD_OFFSET);
}

static int create_qp(struct mlx5_command *command)
{
	struct mlx5_qp *qp = mlx5_create_devx_qp(command, read_transport(command));

	if (mlx5_get(command->in, QPC_RECORD_MODE))
		return mlx5_refuse_unmodelled(command, "QPs without a doorbell record");
	if (mlx5_get(command->in, QPC_MANAGED))
		return mlx5_refuse_unmodelled(command, "queues that another QP enables");
	qp->flags = mlx5_get(command->in, QPC_SIGNATURES) ? MLX5_QP_FLAG_SIGNATURE : 0;
	qp->user_index = mlx5_get(command->in, QPC_USER_INDEX);
	qp->base.pd = mlx5_use_pd(command, qp, QPC_PD);
	read_receive_side(command, qp);
	read_send_side(command, qp);
	take_memory(command, qp);
	mlx5_qp_set_ece(qp, mlx5_get(command->in, QP_ECE));
	mlx5_set(command->out, OUT_ECE, qp->ece);
	return command->status;
}

static void tell_queues(const struct mlx5_qp *qp, uint8_t *out)
{
	const struct mlx5_srq *srq = (const struct mlx5_srq *)qp->base.srq;

	mlx5_set(out, QPC_NO_SQ, !qp->sq.blocks);
	if (qp->sq.blocks) {
		mlx5_set(out, QPC_LOG_SQ_SIZE, __builtin_ctz(qp->sq.blocks));
		mlx5_set(out, QPC_UAR, qp->uar);
		mlx5_set(out, QPC_SEND_CQ, mlx5_cq(qp->base.send_cq)->number);
		mlx5_set(out, QPC_SQ_DONE, qp->sq.next);
		mlx5_set(out, QPC_SQ_POSTED, qp->sq.posted);
	}
	mlx5_set(out, QPC_RQ_TYPE, srq ? RQ_SHARED : qp->rq.slots ? RQ_OWN : RQ_NONE);
	mlx5_set(out, QPC_SRQ, srq ? srq->rq.owner : 0);
	if (qp->rq.slots) {
		mlx5_set(out, QPC_LOG_RQ_SIZE, __builtin_ctz(qp->rq.slots));
		mlx5_set(out, QPC_LOG_RQ_STRIDE,
			 __builtin_ctz(qp->rq.slot_size / DV_MLX5_UNIT_SIZE));
		mlx5_set(out, QPC_RQ_DONE, qp->rq.taken);
	}
	if (qp->base.recv_cq)
		mlx5_set(out, QPC_RECEIVE_CQ, mlx5_cq(qp->base.recv_cq)->number);
}

static int query_qp(struct mlx5_command *command)
{
	static const uint8_t states[] = {
		[IBV_QPS_INIT] = 1, [IBV_QPS_RTR] = 2, [IBV_QPS_RTS] = 3,
		[IBV_QPS_SQE] = 4,  [IBV_QPS_ERR] = 6,
	};
	const struct mlx5_qp *qp = command->target;
	uint8_t *out = command->out;

	mlx5_set(out, QP_ECE, qp->ece);
	mlx5_set(out, QPC_STATE, states[qp->base.state]);
	mlx5_set(out, QPC_TRANSPORT, transport_codes[qp->transport]);
	mlx5_set(out, QPC_MIGRATION, MIGRATED);
	mlx5_set(out, QPC_PD, qp->base.pd ? qp->base.pd->number : 0);
	mlx5_set(out, QPC_USER_INDEX, qp->user_index);
	mlx5_set(out, QPC_DATA_IN_ORDER, !mlx5_places_out_of_order(qp));
	mlx5_set(out, QPC_LOG_STREAMS, qp->log_streams);
	mlx5_set(out, QPC_LOG_FAILED_STREAMS, qp->log_failed_streams);
	mlx5_set(out, QPC_MAY_WAIT, qp->may_wait);
	mlx5_set(out, QPC_SCATTER_RESPONSES,
		 qp->max_scattered_response / SCATTER_STEP * SCATTER_BOTH);
	mlx5_set(out, QPC_SCATTER_RECEIVES, qp->max_scattered_receive / SCATTER_STEP);
	tell_queues(qp, out);
	mlx5_tell_qp_settings(qp, out);
	return 0;
}

const struct mlx5_operation mlx5_qp_operations[] = {
	{ "CREATE_QP", OP_CREATE_QP, MLX5_CREATE, create_qp, .in_size = QUEUE_COMMAND_SIZE },
	{ "QUERY_QP", OP_QUERY_QP, MLX5_QUERY, query_qp, 0, QUEUE_COMMAND_SIZE, mlx5_named_qp },
	{ 0 },
};
