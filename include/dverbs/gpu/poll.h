/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How a kernel learns of completions. Every request has one, and the CQ holds a queue's worth, so
 * the NIC needs no consumer index. On both NICs the sequence is that of DOCA GPUNetIO: a relaxed
 * system load of the phase bit, a system acquire, the rest of the entry. efa-dp-direct has the same
 * with a fence of the block alone.
 */
#ifndef DVERBS_GPU_POLL_H
#define DVERBS_GPU_POLL_H

#include <dverbs/gpu/post.h>
#include <dverbs/hw/efa_decode.h>
#include <dverbs/hw/mlx5_decode.h>

/* Entry @number of the CQ, or NULL if the NIC has yet to write it. */
DV_GPU_CALL const char *dv_gpu_find_entry(const struct dv_gpu_queue *queue, uint32_t number)
{
	const char *entry = queue->cq + (number & (queue->cq_entries - 1)) * queue->cq_stride;
	const bool odd_lap = number & queue->cq_entries;
	bool written;

	if (dv_gpu_is_efa(queue)) {
		const uint64_t summary = dv_gpu_load_system((const uint64_t *)entry);

		written = (bool)(dv_efa_summary_flags(summary) & DV_EFA_CQE_PHASE) != odd_lap;
	} else {
		const uint64_t summary =
			dv_gpu_load_system((const uint64_t *)(entry + DV_MLX5_SUMMARY_OFFSET));

		written = (bool)(dv_mlx5_summary_op_own(summary) & DV_MLX5_CQE_OWNER) == odd_lap;
	}
	if (!written)
		return NULL;
	dv_gpu_acquire(true);
	return entry;
}

/* Stops the queue. @code is EFA's status or mlx5's syndrome. */
DV_GPU_CALL void dv_gpu_fail(const struct dv_gpu_queue *queue, uint32_t code, uint32_t vendor)
{
	const uint32_t failure = queue->shared->status_of[code] | vendor << 8;

	dv_gpu_store_system(&queue->shared->failure, failure);
	dv_gpu_store(&queue->counts->failure, failure, false);
	dv_gpu_fence(true);
	dv_gpu_add(&queue->counts->room, (uint32_t)-DV_GPU_FAILED_ROOM, false);
}

/* These two take one entry, and move *@completed on. False if its request failed. */
DV_GPU_CALL bool dv_gpu_efa_take(const struct dv_gpu_queue *queue, const char *entry,
				 uint32_t *completed)
{
	const struct dv_efa_completion done =
		dv_efa_decode((const struct dv_efa_cqe *)entry, DV_EFA_CQE_SIZE);
	uint8_t *early = (uint8_t *)(queue->counts + 1);

	if (done.status) {
		dv_gpu_fail(queue, done.status, done.status);
		return false;
	}
	/* Requests complete in any order, but a slot is free only once all before it are. */
	early[done.req_id & queue->slot_mask] = true;
	for (; early[*completed & queue->slot_mask]; ++*completed)
		early[*completed & queue->slot_mask] = false;
	return true;
}

DV_GPU_CALL bool dv_gpu_mlx5_take(const struct dv_gpu_queue *queue, const char *entry,
				  uint32_t *completed)
{
	const struct dv_mlx5_completion done = dv_mlx5_decode((const struct dv_mlx5_cqe *)entry);

	if (done.kind != DV_MLX5_CQE_SENT) {
		dv_gpu_fail(queue, done.syndrome, done.vendor_syndrome);
		return false;
	}
	++*completed;
	return true;
}

/* The caller holds the lock. Returns the slots that have become free. */
DV_GPU_CALL uint32_t dv_gpu_take_entries(const struct dv_gpu_queue *queue)
{
	struct dv_gpu_counts *counts = queue->counts;
	const uint32_t before = dv_gpu_load(&counts->completed, false);
	uint32_t completed = before, consumed = counts->consumed;
	const char *entry;

	if (dv_gpu_load(&counts->failure, false))
		return 0;
	while ((entry = dv_gpu_find_entry(queue, consumed)) &&
	       (dv_gpu_is_efa(queue) ? dv_gpu_efa_take(queue, entry, &completed)
				     : dv_gpu_mlx5_take(queue, entry, &completed)))
		consumed++;
	counts->consumed = consumed;
	dv_gpu_release(false);
	dv_gpu_store(&counts->completed, completed, false);
	return completed - before;
}

/* One thread at a time reads the CQ. The others go on, as it does their work too. */
DV_GPU_CALL int dv_gpu_progress(const struct dv_gpu_queue *queue)
{
	struct dv_gpu_counts *counts = queue->counts;
	uint32_t freed = 0;

	if (!dv_gpu_load(&counts->polling, false) && !dv_gpu_exchange(&counts->polling, 1)) {
		dv_gpu_acquire(false);
		freed = dv_gpu_take_entries(queue);
		dv_gpu_release(false);
		dv_gpu_store(&counts->polling, 0, false);
	}
	if (freed)
		dv_gpu_add(&counts->room, freed, false);
	else
		dv_gpu_pause();
	return dv_gpu_load(&counts->failure, false) ? -EIO : 0;
}

/* Waits for every request that has its slot by now. */
DV_GPU_CALL int dv_gpu_drain(const struct dv_gpu_queue *queue)
{
	const uint32_t goal = dv_gpu_load(&queue->counts->reserved, false);
	int err = 0;

	while (!err && (int32_t)(dv_gpu_load(&queue->counts->completed, false) - goal) < 0)
		err = dv_gpu_progress(queue);
	dv_gpu_acquire(false);
	return err;
}

#endif
