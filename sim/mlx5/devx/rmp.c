/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands for RMPs, the firmware's shared receive queues. A verbs SRQ is one too. */
#include "devx.h"

enum {
	STATE_READY = 1,
	TYPE_LINKED = 0,
	TYPE_CYCLIC = 1,
};

static void read_geometry(struct mlx5_command *command, struct mlx5_rq *rq)
{
	rq->linked = mlx5_get_within(command, RMP_TYPE, "wq_type", TYPE_LINKED, TYPE_CYCLIC) ==
		     TYPE_LINKED;
	if (rq->linked || !mlx5_get(command->in, RMP_NO_LINKS))
		rq->header_size = sizeof(struct dv_mlx5_srq_link);
	rq->slots = 1U << mlx5_get_within(command, RMP_LOG_SIZE, "log_wq_sz", 0,
					  __builtin_ctz(MLX5_MAX_RING));
	rq->slot_size = 1U << mlx5_get_within(command, RMP_LOG_STRIDE, "log_wq_stride",
					      __builtin_ctz(rq->header_size + DV_MLX5_UNIT_SIZE),
					      __builtin_ctz(MLX5_MAX_RECV_SIZE));
}

static int create_rmp(struct mlx5_command *command)
{
	struct mlx5_srq *srq = mlx5_create_object(command, sizeof(*srq));
	struct mlx5_rq *rq = &srq->rq;

	if (mlx5_srq_init(srq))
		return mlx5_refuse(command, STATUS_LIMIT, "the device has no more RMPs");
	mlx5_get_within(command, RMP_STATE, "state", STATE_READY, STATE_READY);
	read_geometry(command, rq);
	srq->pd = mlx5_use_pd(command, srq, RMP_PD);
	mlx5_take_ring(command, &rq->ring, mlx5_use_umem(command, srq, RMP_UMEM),
		       mlx5_get(command->in, RMP_UMEM_OFFSET), rq->slots * rq->slot_size);
	mlx5_take_record(command, srq, &srq->record, RMP_RECORD_UMEM, RMP_RECORD_OFFSET);
	mlx5_set(command->out, OBJECT_NUMBER, rq->owner);
	return command->status;
}

static void *named_rmp(const struct mlx5_command *command)
{
	struct mlx5_srq *srq = mlx5_srq_find(command->device, mlx5_get(command->in, OBJECT_NUMBER));

	return srq && !srq->domain ? srq : NULL;
}

static int modify_rmp(struct mlx5_command *command)
{
	struct mlx5_srq *srq = command->target;
	uint32_t limit = mlx5_get_within(command, RMP_LIMIT, "lwm", 0, srq->rq.slots - 1);

	mlx5_get_within(command, RMP_STATE, "state", STATE_READY, STATE_READY);
	if (!command->status && mlx5_get(command->in, RMP_SETS_LIMIT))
		srq->limit = limit;
	return command->status;
}

static int query_rmp(struct mlx5_command *command)
{
	const struct mlx5_srq *srq = command->target;
	uint8_t *out = command->out;

	mlx5_set(out, RMP_STATE, STATE_READY);
	mlx5_set(out, RMP_NO_LINKS, !srq->rq.header_size);
	mlx5_set(out, RMP_TYPE, srq->rq.linked ? TYPE_LINKED : TYPE_CYCLIC);
	mlx5_set(out, RMP_LIMIT, srq->limit);
	mlx5_set(out, RMP_PD, srq->pd->number);
	mlx5_set(out, RMP_DONE, srq->rq.taken);
	mlx5_set(out, RMP_LOG_STRIDE, __builtin_ctz(srq->rq.slot_size));
	mlx5_set(out, RMP_LOG_SIZE, __builtin_ctz(srq->rq.slots));
	return 0;
}

const struct mlx5_operation mlx5_rmp_operations[] = {
	{ "CREATE_RMP", OP_CREATE_RMP, MLX5_CREATE, create_rmp, .in_size = QUEUE_COMMAND_SIZE },
	{ "MODIFY_RMP", OP_MODIFY_RMP, MLX5_MODIFY, modify_rmp, QUEUE_COMMAND_SIZE, 0, named_rmp },
	{ "QUERY_RMP", OP_QUERY_RMP, MLX5_QUERY, query_rmp, 0, QUEUE_COMMAND_SIZE, named_rmp },
	{ 0 },
};
