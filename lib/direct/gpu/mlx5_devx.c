/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A GPU queue on mlx5 with its rings in GPU memory. Verbs cannot place them there, so the CQ and
 * the DC initiator are made by firmware commands. One dma-buf holds all three parts:
 *
 *   send ring | CQ | doorbell records
 *
 * Where a CPU thread rings, the records are in host memory instead.
 */
#include "../mlx5/mlx5.h"
#include "gpu.h"

#include <infiniband/mlx5dv_recent.h>

#define CALL(name, ...) (PROVIDER_FUNCTION(&state->base->provider, mlx5dv_devx_##name)(__VA_ARGS__))

/* A field of a command: its first bit, counted from the top of byte 0, and its width. */
#define OPCODE 0x0, 16
#define NUMBER 0x48, 24 /* of the QP in a command, and of the new object in a reply */

#define CQ(bit, width) 0x80 + (bit), width
#define CQ_RECORD_IN_UMEM CQ(0x6, 1)
#define CQ_IGNORE_OVERRUN CQ(0xe, 1)
#define CQ_RECORD_UMEM CQ(0x20, 32)
#define CQ_LOG_SIZE CQ(0x63, 5)
#define CQ_UAR CQ(0x68, 24)
#define CQ_EVENT_QUEUE CQ(0xa0, 32)
#define CQ_RECORD_OFFSET CQ(0x1e0, 32) /* the low half, here and in the next two offsets */
#define CQ_RING_OFFSET 0x2a0, 32
#define CQ_RING_UMEM 0x2c0, 32
#define CQ_RING_IN_UMEM 0x2e0, 1

#define QP(bit, width) 0xc0 + (bit), width
#define QP_RECORD_OFFSET QP(0x520, 32)
#define QP_TRANSPORT QP(0x8, 8)
#define QP_MIGRATION QP(0x13, 2)
#define QP_PD QP(0x28, 24)
#define QP_MTU QP(0x40, 3)
#define QP_LOG_MAX_MESSAGE QP(0x43, 5)
#define QP_LOG_SQ_BLOCKS QP(0x51, 4)
#define QP_UAR QP(0x68, 24)
#define QP_LOG_MAX_READS QP(0x388, 3)
#define QP_RETRIES QP(0x38d, 3)
#define QP_RNR_RETRIES QP(0x390, 3)
#define QP_SEND_CQ QP(0x3e8, 24)
#define QP_RECEIVE_CQ QP(0x4e8, 24)
#define QP_RQ_TYPE QP(0x565, 3)
#define QP_RECORD_IN_UMEM QP(0x683, 1)
#define QP_RECORD_UMEM QP(0x720, 32)
#define QP_RING_UMEM 0x840, 32
#define QP_RING_IN_UMEM 0x860, 1

#define PATH(bit, width) QP(0xc0 + (bit), width)
#define PATH_PKEY_INDEX PATH(0x10, 16)
#define PATH_ACK_TIMEOUT PATH(0x40, 5)
#define PATH_TRAFFIC_CLASS PATH(0x64, 8)
#define PATH_DSCP PATH(0x10a, 6)
#define PATH_ETHERNET_PRIORITY PATH(0x121, 3)
#define PATH_SERVICE_LEVEL PATH(0x124, 4)
#define PATH_PORT PATH(0x128, 8)

enum {
	CREATE_CQ = 0x400,
	CREATE_QP = 0x500,
	RESET_TO_INIT = 0x502,
	INIT_TO_RTR = 0x503,
	RTR_TO_RTS = 0x504,

	TRANSPORT_DCI = 5,
	MIGRATED = 3,
	NO_RQ = 3,
	LOG_MAX_MESSAGE = 30,

	CQ_RECORD = 64, /* bytes after the QP's record */
};

struct command {
	dv_be32 in[68], out[4];
};

/* Where the parts lie. */
struct layout {
	size_t cq, records, size;
};

static void set(struct command *command, unsigned int bit, unsigned int width, uint32_t value)
{
	command->in[bit / 32] |=
		dv_swap32((value & UINT32_MAX >> (32 - width)) << (32 - bit % 32 - width));
}

static uint32_t get(const struct command *command, unsigned int bit, unsigned int width)
{
	return dv_swap32(command->out[bit / 32]) << bit % 32 >> (32 - width);
}

static uint32_t log_of(uint32_t value)
{
	return __builtin_ctz(round_down_pow2(MAX(value, 1)));
}

static int create(struct dv_gpu_state *state, struct command *command,
		  struct mlx5dv_devx_obj **object, uint32_t *number)
{
	const int err =
		try_create(*object = CALL(obj_create, state->base->pd->context, command->in,
					  sizeof(command->in), command->out, sizeof(command->out)),
			   "create a queue in GPU memory");

	*number = get(command, NUMBER);
	return err;
}

static int modify(struct dv_gpu_state *state, struct command *command, uint32_t opcode)
{
	set(command, OPCODE, opcode);
	set(command, NUMBER, state->queue.qpn);
	set(command, QP_MIGRATION, MIGRATED);
	return try_verb(CALL(obj_modify, state->devx_qp, command->in, sizeof(command->in),
			     command->out, sizeof(command->out)),
			"start a QP in GPU memory");
}

/* One that is not cached and not shared, if the provider has that kind. */
static int open_register(struct dv_gpu_state *state)
{
	struct ibv_context *context = state->base->pd->context;

	state->uar = CALL(alloc_uar, context, RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED);
	return (state->uar ? 0
			   : try_create(state->uar =
						CALL(alloc_uar, context, MLX5DV_UAR_ALLOC_TYPE_BF),
					"get a register for the GPU queue"))
		       ?: gpu_reach_mlx5_register(state, state->uar->reg_addr);
}

static int mark_entries_unwritten(struct dv_gpu_state *state, void *cq)
{
	const size_t size = (size_t)state->queue.depth * sizeof(struct dv_mlx5_cqe);
	struct dv_mlx5_cqe *entries = allocate(size, "a copy of the CQ");
	int err;

	if (!entries)
		return -ENOMEM;
	for (size_t i = 0; i < state->queue.depth; i++)
		entries[i].op_own =
			DV_MLX5_CQE_UNUSED << DV_MLX5_CQE_KIND_SHIFT | DV_MLX5_CQE_OWNER;
	err = gpu_copy(state, cq, entries, size);
	free(entries);
	return err;
}

static int place_rings(struct dv_gpu_state *state, const struct layout *layout)
{
	struct dv_gpu_queue *queue = &state->queue;
	struct mlx5dv_devx_umem_in umem = { .size = layout->size,
					    .access = IBV_ACCESS_LOCAL_WRITE,
					    .pgsz_bitmap = page_size(),
					    .comp_mask = MLX5DV_UMEM_MASK_DMABUF };
	const struct dv_gpu_block *block;
	int err = gpu_alloc(state, layout->size, &block);

	if (err || block->dmabuf < 0)
		return err ?: -EOPNOTSUPP;
	umem.dmabuf_fd = block->dmabuf;
	queue->ring = block->addr;
	queue->cq = queue->ring + layout->cq;
	queue->record = (uint32_t *)(queue->ring + layout->records) + DV_MLX5_RECORD_SEND;
	err = try_create(state->rings_umem = CALL(umem_reg_ex, state->base->pd->context, &umem),
			 "give the NIC GPU memory");
	return err ?: mark_entries_unwritten(state, queue->ring + layout->cq);
}

static int place_records_on_host(struct dv_gpu_state *state, struct layout *layout)
{
	void *host, *unused;
	const int err = gpu_alloc_host(state, page_size(), &host, &unused);

	if (err)
		return err;
	layout->records = 0;
	state->ringer.record = (uint32_t *)host + DV_MLX5_RECORD_SEND;
	return try_create(state->record_umem = CALL(umem_reg, state->base->pd->context, host,
						    page_size(), IBV_ACCESS_LOCAL_WRITE),
			  "give the NIC a doorbell record");
}

static int create_cq(struct dv_gpu_state *state, const struct layout *layout, uint32_t *number)
{
	struct command command = { 0 };
	uint32_t event_queue;
	const int err = try_verb(CALL(query_eqn, state->base->pd->context, 0, &event_queue),
				 "find an event queue");

	if (err)
		return err;
	set(&command, OPCODE, CREATE_CQ);
	set(&command, CQ_IGNORE_OVERRUN, true);
	set(&command, CQ_LOG_SIZE, log_of(state->queue.depth));
	set(&command, CQ_UAR, state->uar->page_id);
	set(&command, CQ_EVENT_QUEUE, event_queue);
	set(&command, CQ_RING_IN_UMEM, true);
	set(&command, CQ_RING_UMEM, state->rings_umem->umem_id);
	set(&command, CQ_RING_OFFSET, layout->cq);
	set(&command, CQ_RECORD_IN_UMEM, true);
	set(&command, CQ_RECORD_UMEM, (state->record_umem ?: state->rings_umem)->umem_id);
	set(&command, CQ_RECORD_OFFSET, layout->records + CQ_RECORD);
	return create(state, &command, &state->devx_cq, number);
}

static int create_qp(struct dv_gpu_state *state, const struct layout *layout, uint32_t cq)
{
	struct command command = { 0 };
	struct mlx5dv_pd pd = { 0 };
	const int err =
		mlx5_reveal(&state->base->provider,
			    &(struct mlx5dv_obj){ .pd = { state->base->pd, &pd } }, MLX5DV_OBJ_PD);

	if (err)
		return err;
	set(&command, OPCODE, CREATE_QP);
	set(&command, QP_TRANSPORT, TRANSPORT_DCI);
	set(&command, QP_MIGRATION, MIGRATED);
	set(&command, QP_PD, pd.pdn);
	set(&command, QP_UAR, state->uar->page_id);
	set(&command, QP_LOG_SQ_BLOCKS, log_of(state->queue.depth * DV_GPU_MLX5_SLOT_BLOCKS));
	set(&command, QP_RQ_TYPE, NO_RQ);
	set(&command, QP_SEND_CQ, cq);
	set(&command, QP_RECEIVE_CQ, cq);
	set(&command, QP_RING_IN_UMEM, true);
	set(&command, QP_RING_UMEM, state->rings_umem->umem_id);
	set(&command, QP_RECORD_IN_UMEM, true);
	set(&command, QP_RECORD_UMEM, (state->record_umem ?: state->rings_umem)->umem_id);
	set(&command, QP_RECORD_OFFSET, layout->records);
	return create(state, &command, &state->devx_qp, &state->queue.qpn);
}

/* With the settings of the host's queues. Each WQE brings the rest of its path. */
static int start(struct dv_gpu_state *state)
{
	const struct ibv_qp_attr *settings = &state->base->settings;
	const struct ibv_ah_attr *path = &settings->ah_attr;
	struct command init = { 0 }, receive = { 0 }, send = { 0 };

	set(&init, PATH_PORT, settings->port_num);
	if (state->base->roce) {
		set(&receive, PATH_ETHERNET_PRIORITY, path->sl);
		set(&receive, PATH_TRAFFIC_CLASS, path->grh.traffic_class);
		set(&receive, PATH_DSCP, path->grh.traffic_class >> 2);
	} else {
		set(&init, PATH_PKEY_INDEX, settings->pkey_index);
		set(&receive, PATH_SERVICE_LEVEL, path->sl);
	}
	set(&receive, QP_MTU, settings->path_mtu);
	set(&receive, QP_LOG_MAX_MESSAGE, LOG_MAX_MESSAGE);
	set(&send, QP_LOG_MAX_READS, log_of(settings->max_rd_atomic));
	set(&send, QP_RETRIES, settings->retry_cnt);
	set(&send, QP_RNR_RETRIES, settings->rnr_retry);
	set(&send, PATH_ACK_TIMEOUT, settings->timeout);
	return modify(state, &init, RESET_TO_INIT)   ?:
	       modify(state, &receive, INIT_TO_RTR) ?:
						      modify(state, &send, RTR_TO_RTS);
}

int gpu_open_devx(struct dv_gpu_state *state)
{
	struct dv_gpu_queue *queue = &state->queue;
	const size_t ring = (size_t)queue->depth * DV_GPU_MLX5_SLOT_BLOCKS * DV_MLX5_BLOCK_SIZE;
	struct layout layout = { .cq = roundup(ring, page_size()) };
	uint32_t cq;
	int err;

	/* The newest of the calls that follow. */
	if (!PROVIDER_FUNCTION(&state->base->provider, mlx5dv_devx_umem_reg_ex))
		return -EOPNOTSUPP;
	layout.records = layout.cq + roundup((size_t)queue->depth * DV_MLX5_CQE_SIZE, page_size());
	layout.size = layout.records + page_size();
	queue->slot_mask = queue->depth - 1;
	queue->cq_entries = queue->depth;
	queue->cq_stride = DV_MLX5_CQE_SIZE;
	queue->max_rdma = MIN(queue->max_rdma, 1u << LOG_MAX_MESSAGE);
	queue->placement = DV_GPU_RING_ON_GPU | DV_GPU_CQ_ON_GPU;
	err = place_rings(state, &layout) ?: open_register(state);
	if (!err && queue->placement & DV_GPU_CPU_RINGS)
		err = place_records_on_host(state, &layout);
	err = err ?: create_cq(state, &layout, &cq);
	err = err ?: create_qp(state, &layout, cq);
	return err ?: start(state);
}

void gpu_close_devx(struct dv_gpu_state *state)
{
	if (state->devx_qp)
		CALL(obj_destroy, state->devx_qp);
	if (state->devx_cq)
		CALL(obj_destroy, state->devx_cq);
	if (state->record_umem)
		CALL(umem_dereg, state->record_umem);
	if (state->rings_umem)
		CALL(umem_dereg, state->rings_umem);
	if (state->uar)
		CALL(free_uar, state->uar);
}
