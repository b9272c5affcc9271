/* SPDX-License-Identifier: BSD-2-Clause */
/* Creating and destroying a GPU queue, on either NIC. */
#include "gpu.h"

enum {
	LEAST_DEPTH = 32,   /* a warp must fit */
	MOST_DEPTH = 16384, /* mlx5 counts blocks in 16 bits */
	FLUSH_WORDS = 2,
	SCRATCH_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ,
};

static int check_queues(const struct dv_queues *queues)
{
	const uint32_t needed = DV_CAN_WRITE | DV_CAN_READ;
	const struct dv_queue_state *sq = queues->sq.pending.state;

	if (queues->address.transport != DV_RELIABLE || !sq || !queues->rq.pending.state)
		return refuse(-EINVAL, "a GPU queue needs DV_RELIABLE queues with both depths set");
	if ((sq->limits.caps & needed) != needed)
		return refuse(-EOPNOTSUPP, "a GPU queue needs RDMA read and write, which %s lacks",
			      ibv_get_device_name(queues->state->pd->context->device));
	if (sq->cq->ring_count > 1)
		return refuse(-EOPNOTSUPP, "kernels cannot poll a device with %u sub-CQs",
			      sq->cq->ring_count);
	return 0;
}

static int check_arguments(const struct dv_queues *queues, const struct dv_gpu_memory *memory,
			   uint32_t depth, uint32_t flags)
{
	const struct dv_queues_state *base = queues->state;
	struct dv_limits limits;
	uint32_t most;
	int err;

	if (!memory || !memory->alloc || !memory->free || !memory->copy || !memory->map ||
	    !memory->unmap)
		return refuse(-EINVAL, "the dv_gpu_memory is NULL, or lacks one of its calls");
	if (flags & ~(DV_GPU_HOST_MEMORY | DV_GPU_NO_THREAD))
		return refuse(-EOPNOTSUPP, "flags %#x need a newer libdverbs", flags);
	err = check_queues(queues)
		      ?: query_limits(&base->provider, base->pd->context, base->settings.port_num,
				      base->kind, &limits);
	if (err)
		return err;
	most = round_down_pow2(MIN(limits.send_depth, MOST_DEPTH));
	return depth < LEAST_DEPTH || depth > most
		       ? refuse(-EINVAL, "depth is %u, and this device takes %u to %u", depth,
				LEAST_DEPTH, most)
		       : 0;
}

int gpu_create_qp(struct dv_gpu_state *state)
{
	const struct dv_queues_state *base = state->base;
	const bool receives = base->kind == QP_SRD; /* not every EFA takes a QP that cannot */
	const struct dv_queues_attr attr = { .flags = base->flags & DV_CREATE_UNSOLICITED,
					     .service_level = base->settings.ah_attr.sl };
	struct ibv_qp_init_attr_ex init = {
		.send_cq = state->cq,
		.recv_cq = state->cq,
		.cap = { state->queue.depth, receives, 1, receives, 0 },
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = state->parent ?: base->pd,
	};
	const int err = try_create(state->qp = base->provider.nic->create_qp(
					   &base->provider, base->kind, &init, &attr),
				   "create the GPU queue's QP");

	return err ?: start_qp(state->qp, base->kind, &base->settings, IBV_QPS_RTS);
}

/* The GPU lets go of the NIC's memory first, and the NIC of the GPU's last. */
static void release(struct dv_gpu_state *state)
{
	gpu_stop_ringer(state);
	gpu_unmap_all(state);
	gpu_close_devx(state);
	if (state->qp)
		ibv_destroy_qp(state->qp);
	if (state->cq)
		ibv_destroy_cq(state->cq);
	if (state->parent)
		ibv_dealloc_pd(state->parent);
	if (state->td)
		ibv_dealloc_td(state->td);
	if (state->scratch)
		ibv_dereg_mr(state->scratch);
	gpu_free_all(state);
	dv_peer_close(&state->self);
}

static int open_rings(struct dv_gpu_state *state)
{
	const struct dv_gpu_state fresh = *state;

	if (state->queue.nic == DV_NIC_EFA)
		return gpu_open_efa(state);
	if (!(state->flags & DV_GPU_HOST_MEMORY) && !gpu_open_devx(state))
		return 0;
	release(state);
	*state = fresh;
	return gpu_open_mlx5(state);
}

/* Through its dma-buf, or else through nvidia-peermem. */
static int try_scratch_on_gpu(struct dv_gpu_state *state, size_t size)
{
	struct ibv_pd *pd = state->base->pd;
	const struct dv_gpu_block *block;
	const int err = gpu_alloc(state, size, &block);

	if (err)
		return err;
	state->queue.scratch = block->addr;
	state->queue.scratch_addr = (uintptr_t)block->addr;
	if (block->dmabuf >= 0)
		state->scratch = ibv_reg_dmabuf_mr(pd, 0, size, (uintptr_t)block->addr,
						   block->dmabuf, SCRATCH_ACCESS);
	state->scratch = state->scratch ?: ibv_reg_mr(pd, block->addr, size, SCRATCH_ACCESS);
	return 0;
}

static int place_scratch(struct dv_gpu_state *state)
{
	struct dv_gpu_queue *queue = &state->queue;
	const size_t size = (queue->slot_mask + 1 + FLUSH_WORDS) * sizeof(uint64_t);
	void *host;
	int err = 0;

	/* A flush must read GPU memory, and the payload may lie there wherever the queue does. */
	if (!(state->flags & DV_GPU_HOST_MEMORY) || !state->memory.orders_writes)
		err = try_scratch_on_gpu(state, size);
	if (err)
		return err;
	/* A NIC that cannot reach the GPU has nothing to flush. */
	if (state->scratch) {
		queue->needs_flush = !state->memory.orders_writes;
	} else {
		err = gpu_alloc_host(state, size, &host, &queue->scratch);
		err = err
			      ?: try_create(state->scratch = ibv_reg_mr(state->base->pd, host, size,
									SCRATCH_ACCESS),
					    "register the GPU queue's own memory");
		if (err)
			return err;
		queue->scratch_addr = (uintptr_t)host;
	}
	queue->scratch_lkey = state->scratch->lkey;
	queue->scratch_rkey = state->scratch->rkey;
	return 0;
}

static int place_counts(struct dv_gpu_state *state)
{
	struct dv_gpu_queue *queue = &state->queue;
	const struct dv_gpu_counts counts = { .room = queue->depth };
	const struct dv_gpu_block *block;
	void *host;
	int err = gpu_alloc_host(state, sizeof(*state->shared), &host, &queue->shared);

	err = err ?: gpu_alloc(state, sizeof(counts) + queue->slot_mask + 1, &block);
	if (err)
		return err;
	state->shared = host;
	for (size_t code = 0; code < sizeof(state->shared->status_of); code++)
		state->shared->status_of[code] =
			queue->nic == DV_NIC_EFA ? dv_efa_wc_status(code) : dv_mlx5_wc_status(code);
	queue->counts = block->addr;
	return gpu_copy(state, queue->counts, &counts, sizeof(counts));
}

static int open_queue(struct dv_gpu_state *state, struct dv_queues *queues)
{
	int err = open_rings(state) ?: place_scratch(state) ?: place_counts(state);

	err = err ?: dv_peer_open(&state->self, queues, &queues->address);
	if (err)
		return err;
	dv_gpu_peer_init(&state->queue.self, &state->queue, &state->self);
	return state->queue.placement & DV_GPU_CPU_RINGS ? gpu_start_ringer(state) : 0;
}

int dv_internal_gpu_create(struct dv_gpu_queue *queue, struct dv_queues *queues,
			   const struct dv_gpu_memory *memory, uint32_t depth, uint32_t flags,
			   uint32_t layout)
{
	const struct dv_limits *limits;
	struct dv_gpu_state *state;
	int err;

	/* The struct has this size only in a layout that we know. */
	if ((layout & LAYOUT_VERSION_MASK) == DV_LAYOUT_VERSION)
		memset(queue, 0, sizeof(*queue));
	if (!queues || !queues->state)
		return refuse(-EINVAL, "the dv_queues have not been created");
	err = check_layout(layout, &queues->state->provider)
		      ?: check_arguments(queues, memory, depth, flags);
	if (err)
		return err;
	state = allocate(sizeof(*state), "the state of a GPU queue");
	if (!state)
		return -ENOMEM;
	limits = &queues->sq.pending.state->limits;
	*state = (struct dv_gpu_state){
		.queue = { .nic = queues->address.nic,
			   .caps = limits->caps & (DV_CAN_WRITE | DV_CAN_READ | DV_CAN_ATOMIC),
			   .depth = round_up_pow2(depth),
			   .max_rdma = limits->max_rdma,
			   .all_ones = UINT32_MAX,
			   .state = state },
		.memory = *memory,
		.flags = flags,
		.base = queues->state,
	};
	err = open_queue(state, queues);
	*queue = state->queue;
	if (err)
		dv_gpu_destroy(queue);
	return err;
}

void dv_gpu_destroy(struct dv_gpu_queue *queue)
{
	if (queue->state)
		release(queue->state);
	free(queue->state);
	memset(queue, 0, sizeof(*queue));
}

void dv_gpu_peer_init(struct dv_gpu_peer *peer, const struct dv_gpu_queue *queue,
		      const struct dv_peer *from)
{
	struct dv_mlx5_av av = from->mlx5;

	memset(peer, 0, sizeof(*peer));
	if (queue->nic == DV_NIC_EFA) {
		peer->efa = from->efa;
	} else {
		av.dest |= dv_swap32(DV_MLX5_AV_FULL);
		memcpy(peer->mlx5, &av, sizeof(av));
	}
}

int dv_gpu_check(const struct dv_gpu_queue *queue, struct dv_completion *failed)
{
	uint32_t failure;
	uint8_t status, vendor;

	if (!queue->state)
		return refuse(-EINVAL, "the dv_gpu_queue has not been created");
	failure = __atomic_load_n(&queue->state->shared->failure, __ATOMIC_ACQUIRE);
	if (!failure)
		return 0;
	status = failure;
	vendor = failure >> 8;
	if (failed)
		*failed = (struct dv_completion){ .status = status, .vendor = vendor };
	return refuse(-EIO, "a kernel's request ended with status %u, vendor code %u. %s", status,
		      vendor, dv_explain(queue->nic, status, vendor));
}
