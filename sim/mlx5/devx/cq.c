/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands for CQs. */
#include "devx.h"

enum {
	PADDED_128_BYTES = 2,
	STATUS_OVERRUN = 9,
};

static void release_cq(struct sim_object *object)
{
	mlx5_destroy_cq((struct sim_cq *)object);
}

static void take_memory(struct mlx5_command *command, struct mlx5_cq *cq)
{
	const struct mlx5_umem *umem = mlx5_use_umem(command, cq, CQ_UMEM);

	if (umem && !umem->writable)
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    "umem %u was registered without IBV_ACCESS_LOCAL_WRITE", umem->id);
	mlx5_take_ring(command, &cq->ring, umem, mlx5_get(command->in, CQ_UMEM_OFFSET),
		       (uint64_t)(cq->collapsed ? 1 : cq->slots) * cq->slot_size);
	mlx5_take_record(command, cq, &cq->record, CQC_RECORD_UMEM, CQC_RECORD_OFFSET);
}

static int create_cq(struct mlx5_command *command)
{
	struct mlx5_cq *cq = mlx5_create_object(command, sizeof(*cq));

	if (mlx5_cq_take_number(cq))
		return mlx5_refuse(command, STATUS_LIMIT, "the device has no more CQs");
	cq->base.object.release = release_cq;
	if (mlx5_get(command->in, CQC_COMPRESSED))
		return mlx5_refuse_unmodelled(command, "CQE compression");
	cq->slots = 1U << mlx5_get_within(command, CQC_LOG_SIZE, "log_cq_size", 0,
					  __builtin_ctz(MLX5_MAX_CQ_RING));
	cq->slot_size = mlx5_get_within(command, CQC_ENTRY_SIZE, "cqe_sz", 0, PADDED_128_BYTES)
				? DV_MLX5_WIDE_CQE_SIZE
				: DV_MLX5_CQE_SIZE;
	cq->collapsed = mlx5_get(command->in, CQC_COLLAPSED);
	if (mlx5_get(command->in, CQC_IGNORE_OVERRUN))
		cq->base.flags = IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	cq->uar = mlx5_get_uar(command, CQC_UAR);
	cq->eqn = mlx5_get_within(command, CQC_EQN, "c_eqn, from mlx5dv_devx_query_eqn(),",
				  MLX5_FIRST_EQN,
				  MLX5_FIRST_EQN + command->device->base.comp_vectors - 1);
	take_memory(command, cq);
	if (command->status)
		return command->status;
	mlx5_cq_start(cq);
	mlx5_set(command->out, OBJECT_NUMBER, cq->number);
	return 0;
}

static void *named_cq(const struct mlx5_command *command)
{
	return mlx5_cq_find(command->context, mlx5_get(command->in, OBJECT_NUMBER));
}

static int query_cq(struct mlx5_command *command)
{
	struct mlx5_cq *cq = command->target;
	uint8_t *out = command->out;

	mlx5_record_read(&cq->record, DV_MLX5_RECORD_CONSUMED, &cq->consumed);
	mlx5_set(out, CQC_STATUS, cq->overrun ? STATUS_OVERRUN : 0);
	mlx5_set(out, CQC_ENTRY_SIZE, cq->slot_size == DV_MLX5_WIDE_CQE_SIZE);
	mlx5_set(out, CQC_COLLAPSED, cq->collapsed);
	mlx5_set(out, CQC_IGNORE_OVERRUN, !!(cq->base.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN));
	mlx5_set(out, CQC_LOG_SIZE, __builtin_ctz(cq->slots));
	mlx5_set(out, CQC_UAR, cq->uar);
	mlx5_set(out, CQC_EQN, cq->eqn ? cq->eqn : MLX5_FIRST_EQN);
	mlx5_set(out, CQC_CONSUMED, cq->consumed);
	mlx5_set(out, CQC_PRODUCED, cq->produced);
	return 0;
}

/* As with verbs, moderation is accepted and holds no event back. */
static int modify_cq(struct mlx5_command *command)
{
	return mlx5_get(command->in, IN_MODIFIER)
		       ? mlx5_refuse_unmodelled(command, "resizing a CQ through DEVX")
		       : 0;
}

const struct mlx5_operation mlx5_cq_operations[] = {
	{ "CREATE_CQ", OP_CREATE_CQ, MLX5_CREATE, create_cq, .in_size = QUEUE_COMMAND_SIZE },
	{ "MODIFY_CQ", OP_MODIFY_CQ, MLX5_MODIFY, modify_cq, QUEUE_COMMAND_SIZE, 0, named_cq },
	{ "QUERY_CQ", OP_QUERY_CQ, MLX5_QUERY, query_cq, 0, QUEUE_COMMAND_SIZE, named_cq },
	{ 0 },
};
