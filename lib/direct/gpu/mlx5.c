/* SPDX-License-Identifier: BSD-2-Clause */
/* A GPU queue on mlx5 through verbs, whose rings are in host memory. */
#include "../mlx5/mlx5.h"
#include "gpu.h"

/* The CPU's sequence of <dverbs/hw/barrier.h>. The kernel has stored the value of the record. */
static void ring(const struct dv_gpu_state *state, uint32_t old_record, uint32_t record)
{
	dv_dma_release();
	dv_mmio_store32(state->ringer.record, record);
	dv_wc_fence();
	dv_mmio_store64(state->ringer.doorbell,
			dv_mlx5_ctrl_qpn(state->queue.qpn) | dv_mlx5_ctrl_index(dv_swap32(record)));
	dv_wc_fence();
}

int gpu_reach_mlx5_register(struct dv_gpu_state *state, void *doorbell)
{
	if (!gpu_map(state, doorbell, sizeof(uint64_t), true, &state->queue.doorbell))
		return 0;
	state->ringer.ring = ring;
	state->ringer.doorbell = doorbell;
	return gpu_prepare_ringer(state, 0);
}

/* A thread domain gives the QP a register to which no other QP copies a WQE. */
static int create_objects(struct dv_gpu_state *state)
{
	struct ibv_context *context = state->base->pd->context;
	struct ibv_parent_domain_init_attr domain = { .pd = state->base->pd };
	struct ibv_td_init_attr thread = { 0 };
	struct ibv_cq_init_attr_ex attr = { .cqe = state->queue.depth,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					    .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN };
	int err = try_create(state->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(context, &attr)),
			     "create the GPU queue's CQ");

	err = err
		      ?: try_create(domain.td = state->td = ibv_alloc_td(context, &thread),
				    "get a register for the GPU queue");
	err = err
		      ?: try_create(state->parent = ibv_alloc_parent_domain(context, &domain),
				    "create a parent domain");
	return err ?: gpu_create_qp(state);
}

static int map_cq(struct dv_gpu_state *state, const struct mlx5dv_cq *cq)
{
	struct dv_gpu_queue *queue = &state->queue;
	const size_t first = cq->cqe_size - DV_MLX5_CQE_SIZE;

	/* Then the owner bit alone tells an entry that is not yet written, on the first lap too. */
	for (size_t i = 0; i < cq->cqe_cnt; i++)
		((struct dv_mlx5_cqe *)((char *)cq->buf + first + i * cq->cqe_size))->op_own |=
			DV_MLX5_CQE_OWNER;
	queue->cq_entries = cq->cqe_cnt;
	queue->cq_stride = cq->cqe_size;
	return gpu_map(state, (char *)cq->buf + first, (size_t)cq->cqe_cnt * cq->cqe_size - first,
		       false, &queue->cq);
}

int gpu_open_mlx5(struct dv_gpu_state *state)
{
	struct dv_gpu_queue *queue = &state->queue;
	struct mlx5dv_qp qp = { 0 };
	struct mlx5dv_cq cq = { 0 };
	int err = create_objects(state);

	err = err
		      ?: mlx5_reveal(&state->base->provider,
				     &(struct mlx5dv_obj){ .qp = { state->qp, &qp },
							   .cq = { state->cq, &cq } },
				     MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ);
	err = err ?: gpu_reach_mlx5_register(state, qp.bf.reg);
	if (err)
		return err;
	if (qp.sq.wqe_cnt < queue->depth * DV_GPU_MLX5_SLOT_BLOCKS)
		return refuse(-EOPNOTSUPP, "the QP has %u blocks, too few for a depth of %u",
			      qp.sq.wqe_cnt, queue->depth);
	queue->qpn = state->qp->qp_num;
	queue->slot_mask = qp.sq.wqe_cnt / DV_GPU_MLX5_SLOT_BLOCKS - 1;
	queue->system_fences = true;
	state->ringer.record = &qp.dbrec[DV_MLX5_RECORD_SEND];
	if (!(queue->placement & DV_GPU_CPU_RINGS))
		err = gpu_map(state, state->ringer.record, sizeof(dv_be32), false, &queue->record);
	err = err
		      ?: gpu_map(state, qp.sq.buf, (size_t)qp.sq.wqe_cnt * qp.sq.stride, false,
				 &queue->ring);
	return err ?: map_cq(state, &cq);
}
