/* SPDX-License-Identifier: BSD-2-Clause */
/* A GPU queue on EFA. Its ring is in the NIC, and its CQ on the GPU if the device can do that. */
#include "gpu.h"

#include <infiniband/efadv.h>

/* The QP's receive queue is never used, but a CQ must have room for all the queues it serves. */
static uint32_t entries_of(const struct dv_gpu_state *state)
{
	return 2 * state->queue.depth;
}

/* With a @block, the CQ lies there. */
static int create_cq(struct dv_gpu_state *state, const struct dv_gpu_block *block, size_t size)
{
	typeof(&efadv_create_cq) create =
		PROVIDER_FUNCTION(&state->base->provider, efadv_create_cq);
	struct ibv_cq_init_attr_ex attr = { .cqe = entries_of(state) };
	struct efadv_cq_init_attr efa = { 0 };
	struct ibv_cq_ex *cq;
	int err;

	if (!create)
		return -EOPNOTSUPP;
	if (block) {
		efa.flags = EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF;
		efa.ext_mem_dmabuf.length = size;
		efa.ext_mem_dmabuf.fd = block->dmabuf;
	}
	err = try_create(cq = create(state->base->pd->context, &attr, &efa, sizeof(efa)),
			 "create the GPU queue's CQ");
	if (!err)
		state->cq = ibv_cq_ex_to_cq(cq);
	return err;
}

/* Sets *@host_ring if the ring is not on the GPU. */
static int open_cq(struct dv_gpu_state *state, const void **host_ring)
{
	const struct provider *provider = &state->base->provider;
	struct dv_gpu_queue *queue = &state->queue;
	const size_t size = roundup((size_t)entries_of(state) * DV_EFA_CQE_SIZE, page_size());
	const struct dv_gpu_block *block;
	struct efadv_cq_attr ring = { 0 };
	const bool on_gpu = !(state->flags & DV_GPU_HOST_MEMORY) &&
			    !gpu_alloc(state, size, &block) && block->dmabuf >= 0 &&
			    !create_cq(state, block, size);
	int err = on_gpu ? 0 : create_cq(state, NULL, 0);

	err = err
		      ?: try_verb(PROVIDER_FUNCTION(provider, efadv_query_cq)(state->cq, &ring,
									      sizeof(ring)),
				  "find the CQ's ring");
	if (err)
		return err;
	queue->cq_entries = ring.num_entries;
	queue->cq_stride = ring.entry_size;
	if (!on_gpu) {
		*host_ring = ring.buffer;
		return 0;
	}
	queue->cq = block->addr;
	queue->placement |= DV_GPU_CQ_ON_GPU;
	return 0;
}

/* The CPU's sequence of <dverbs/hw/barrier.h>, once for each batch. */
static void copy_and_ring(const struct dv_gpu_state *state, uint32_t from, uint32_t to)
{
	const struct gpu_ringer *ringer = &state->ringer;

	/* The doorbell counts in 16 bits. */
	to = from + (uint16_t)(to - from);
	while (from != to) {
		const uint32_t end = from + MIN(to - from, state->queue.batch);

		dv_wc_fence();
		for (; from != end; from++) {
			const size_t word =
				(size_t)(from & state->queue.slot_mask) * DV_EFA_WQE_WORDS;

			dv_mmio_store_block(ringer->device_ring + word, ringer->staged + word);
		}
		dv_wc_fence();
		dv_mmio_store32(ringer->doorbell, (uint16_t)end);
	}
}

static int open_send_queue(struct dv_gpu_state *state)
{
	typeof(&efadv_query_qp_wqs) query =
		PROVIDER_FUNCTION(&state->base->provider, efadv_query_qp_wqs);
	struct dv_gpu_queue *queue = &state->queue;
	struct efadv_wq_attr ring = { 0 }, receives = { 0 };
	size_t size;
	int err = gpu_create_qp(state);

	err = err
		      ?: try_verb(query(state->qp, &ring, &receives, sizeof(ring)),
				  "find the QP's rings");
	if (err)
		return err;
	if (ring.entry_size != DV_EFA_WQE_SIZE || !powerof2(ring.num_entries))
		return refuse(-EOPNOTSUPP,
			      "the QP has %u descriptors of %u bytes, an unknown format",
			      ring.num_entries, ring.entry_size);
	size = (size_t)ring.num_entries * ring.entry_size;
	queue->slot_mask = ring.num_entries - 1;
	queue->batch = MAX(ring.max_batch, 1);
	if (!gpu_map(state, ring.buffer, size, true, &queue->ring) &&
	    !gpu_map(state, ring.doorbell, sizeof(uint32_t), true, &queue->doorbell))
		return 0;
	state->ringer.ring = copy_and_ring;
	state->ringer.device_ring = (void *)ring.buffer;
	state->ringer.doorbell = ring.doorbell;
	return gpu_prepare_ringer(state, size);
}

/* The doorbell is mapped first, since its refusal is the one that names the driver's setting. */
int gpu_open_efa(struct dv_gpu_state *state)
{
	struct dv_gpu_queue *queue = &state->queue;
	const void *host_ring = NULL;
	const int err = open_cq(state, &host_ring) ?: open_send_queue(state);

	if (err || !host_ring)
		return err;
	return gpu_map(state, host_ring, (size_t)queue->cq_entries * queue->cq_stride, false,
		       &queue->cq);
}
