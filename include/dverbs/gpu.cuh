/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The GPU API: post RDMA requests from CUDA kernels, with the same code on EFA and mlx5.
 * Link with -ldverbs -libverbs. Only what this file and gpu_host.h declare is public.
 *
 * Errors     Calls return 0 or a negative errno. A post that fails has posted nothing. After a
 *            failed completion the queue is stopped, and posts, polls and waits return -EIO.
 * Threads    The flags of each call say who else uses the queue. Make them constants, so that the
 *            other cases compile to nothing. A post waits for those that reserved a slot before it.
 * Warps      Only posts give all lanes one result. Before a lane leaves on another call's error,
 *            have the warp agree on it, as with __any_sync(), or the next post will lack that lane.
 * Order      Requests arrive and complete in any order, but for dv_gpu_signal().
 * Sources    The NIC reads what this thread has written, and what others wrote before a barrier
 *            with it. For a source in host memory, call __threadfence_system() first.
 */
#ifndef DVERBS_GPU_CUH
#define DVERBS_GPU_CUH

#include <dverbs/gpu/cuda.h>
#include <dverbs/gpu/poll.h>

#ifdef __CUDACC__
/**
 * dv_gpu_use_cuda() - Fill @memory with calls that use the current CUDA device.
 *
 * That device must also be current for dv_gpu_create() and dv_gpu_destroy().
 *
 * Return: 0, or -EOPNOTSUPP if there is no device or no driver.
 */
static inline int dv_gpu_use_cuda(struct dv_gpu_memory *memory)
{
	int device, order = 0;
	int err = dv_cuda_errno(cudaGetDevice(&device));

	if (!err)
		err = dv_cuda_errno(cudaDeviceGetAttribute(
			&order, cudaDevAttrGPUDirectRDMAWritesOrdering, device));
	*memory = { NULL,	   order >= cudaGPUDirectRDMAWritesOrderingOwner,
		    dv_cuda_alloc, dv_cuda_free,
		    dv_cuda_copy,  dv_cuda_map,
		    dv_cuda_unmap };
	return err;
}
#endif

/**
 * dv_gpu_write() - Post an RDMA write of @src to @dst, and ring.
 *
 * The NIC owns @src until dv_gpu_wait() has returned 0. With DV_GPU_WARP the lanes share one
 * doorbell, and all get the same result.
 *
 * Return: 0, -EAGAIN if the queue is full (call dv_gpu_poll(), then retry), -EMSGSIZE if @src is
 * longer than @queue->max_rdma, or -EIO.
 */
DV_GPU_CALL int dv_gpu_write(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
			     struct dv_buf src, struct dv_remote dst, uint32_t flags)
{
	const struct dv_gpu_request request = dv_gpu_request_of(DV_OP_WRITE, src, dst);

	return dv_gpu_post(queue, peer, &request, flags);
}

/**
 * dv_gpu_write_imm() - Post a write that also takes a receive at the peer, and gives it @imm.
 *
 * The peer's host sees a DV_WRITTEN completion, with dv_cq_poll().
 *
 * Return: as dv_gpu_write().
 */
DV_GPU_CALL int dv_gpu_write_imm(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				 struct dv_buf src, struct dv_remote dst, uint32_t imm,
				 uint32_t flags)
{
	struct dv_gpu_request request = dv_gpu_request_of(DV_OP_WRITE, src, dst);

	request.has_imm = true;
	request.imm = imm;
	return dv_gpu_post(queue, peer, &request, flags);
}

/**
 * dv_gpu_write32() - Post a write of 4 bytes, which need no registered source.
 *
 * Return: as dv_gpu_write().
 */
DV_GPU_CALL int dv_gpu_write32(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
			       uint32_t value, struct dv_remote dst, uint32_t flags)
{
	return dv_gpu_post_value(queue, peer, value, sizeof(value), dst, flags);
}

/**
 * dv_gpu_write64() - Post a write of 8 bytes, which need no registered source.
 *
 * Return: as dv_gpu_write().
 */
DV_GPU_CALL int dv_gpu_write64(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
			       uint64_t value, struct dv_remote dst, uint32_t flags)
{
	return dv_gpu_post_value(queue, peer, value, sizeof(value), dst, flags);
}

/**
 * dv_gpu_read() - Post an RDMA read of @src into @dst.
 *
 * The bytes are there, and visible to the caller, when dv_gpu_wait() has returned 0.
 *
 * Return: as dv_gpu_write().
 */
DV_GPU_CALL int dv_gpu_read(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
			    struct dv_buf dst, struct dv_remote src, uint32_t flags)
{
	const struct dv_gpu_request request = dv_gpu_request_of(DV_OP_READ, dst, src);

	return dv_gpu_post(queue, peer, &request, flags);
}

/**
 * dv_gpu_fetch_add() - Post an atomic add to the aligned 8 bytes at @target.
 *
 * Their old value arrives in the 8 bytes of @result, as for dv_sq_fetch_add().
 *
 * Return: as dv_gpu_write(), or -EOPNOTSUPP unless @queue->caps has DV_CAN_ATOMIC, as on EFA.
 */
DV_GPU_CALL int dv_gpu_fetch_add(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				 struct dv_buf result, struct dv_remote target, uint64_t add,
				 uint32_t flags)
{
	struct dv_gpu_request request = dv_gpu_request_of(DV_OP_FETCH_ADD, result, target);

	request.operand = add;
	return dv_gpu_post(queue, peer, &request, flags);
}

/**
 * dv_gpu_cmp_swap() - Post an atomic store of @swap to @target, if that holds @compare.
 *
 * Return: as dv_gpu_fetch_add().
 */
DV_GPU_CALL int dv_gpu_cmp_swap(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
				struct dv_buf result, struct dv_remote target, uint64_t compare,
				uint64_t swap, uint32_t flags)
{
	struct dv_gpu_request request = dv_gpu_request_of(DV_OP_CMP_SWAP, result, target);

	request.operand = swap;
	request.compare = compare;
	return dv_gpu_post(queue, peer, &request, flags);
}

/**
 * dv_gpu_poll() - Free the slots of the requests that have completed, without waiting.
 *
 * Return: 0, or -EIO once a request has failed.
 */
DV_GPU_CALL int dv_gpu_poll(const struct dv_gpu_queue *queue)
{
	return dv_gpu_progress(queue);
}

/**
 * dv_gpu_failure() - After -EIO, give the codes of the first failed request, for dv_explain().
 *
 * Return: its enum ibv_wc_status, with the NIC's own code in @vendor. 0 if none has failed.
 */
DV_GPU_CALL int dv_gpu_failure(const struct dv_gpu_queue *queue, int *vendor)
{
	uint32_t failure;

	dv_gpu_acquire(false);
	failure = dv_gpu_load(&queue->counts->failure, false);
	*vendor = (int)(failure >> 8);
	return (uint8_t)failure;
}

/**
 * dv_gpu_flush() - Make all that this queue's NIC has written to the GPU visible to the caller.
 *
 * On a GPU that does not order such writes, the NIC reads a word of GPU memory, as NCCL has it do
 * after a receive. This then also waits for the queue's earlier requests. DV_GPU_WARP is ignored.
 *
 * Return: 0 or -EIO.
 */
DV_GPU_CALL int dv_gpu_flush(const struct dv_gpu_queue *queue, uint32_t flags)
{
	const uint64_t words = queue->scratch_addr + (queue->slot_mask + 1) * sizeof(uint64_t);
	const struct dv_buf to = { words, sizeof(uint64_t), queue->scratch_lkey };
	const struct dv_remote from = { words + sizeof(uint64_t), queue->scratch_rkey };
	struct dv_gpu_request request = dv_gpu_request_of(DV_OP_READ, to, from);
	int err = 0;

	request.is_flush = true;
	if (queue->needs_flush) {
		do
			err = dv_gpu_post(queue, &queue->self, &request, dv_gpu_alone(flags));
		while (err == -EAGAIN && !(err = dv_gpu_progress(queue)));
		if (!err)
			err = dv_gpu_drain(queue);
	}
	dv_gpu_acquire(true);
	return err;
}

/**
 * dv_gpu_wait() - Wait until all that any thread has posted to @queue so far is complete.
 *
 * The peers then have the writes, and the caller sees the results of reads and atomics. Other
 * threads see those after a barrier with the caller. DV_GPU_WARP is ignored.
 *
 * Return: 0 or -EIO. After -EIO the NIC may use the buffers until dv_gpu_destroy().
 */
DV_GPU_CALL int dv_gpu_wait(const struct dv_gpu_queue *queue, uint32_t flags)
{
	struct dv_gpu_counts *counts = queue->counts;
	const uint32_t last_read = dv_gpu_load(&counts->last_read, false);
	int err;

	dv_gpu_acquire(false);
	err = dv_gpu_drain(queue);
	if (!err && dv_gpu_load(&counts->flushed, false) != last_read) {
		err = dv_gpu_flush(queue, flags);
		dv_gpu_release(false);
		if (!err)
			dv_gpu_store(&counts->flushed, last_read, false);
	}
	dv_gpu_acquire(false);
	return err;
}

/**
 * dv_gpu_signal() - Write @value to the aligned 8 bytes at @dst, after all that was posted before.
 *
 * It first waits for those requests to complete, since neither EFA nor a network with adaptive
 * routing keeps writes in order. It also waits for room, but not for the signal to arrive.
 * DV_GPU_WARP is ignored.
 *
 * Return: 0 or -EIO. After a failed request no signal is sent.
 */
DV_GPU_CALL int dv_gpu_signal(const struct dv_gpu_queue *queue, const struct dv_gpu_peer *peer,
			      uint64_t value, struct dv_remote dst, uint32_t flags)
{
	int err = dv_gpu_drain(queue);

	while (!err &&
	       (err = dv_gpu_write64(queue, peer, value, dst, dv_gpu_alone(flags))) == -EAGAIN)
		err = dv_gpu_progress(queue);
	return err;
}

/**
 * dv_gpu_wait_signal() - Wait until the word at @signal is @value or more.
 *
 * The caller then sees all that the sender posted before that signal, if it came through the NIC of
 * @queue. Other threads see it after a barrier with the caller. There is no time limit. DV_GPU_WARP
 * is ignored.
 *
 * Return: 0, or -EIO if a request of @queue fails meanwhile.
 */
DV_GPU_CALL int dv_gpu_wait_signal(const struct dv_gpu_queue *queue, const uint64_t *signal,
				   uint64_t value, uint32_t flags)
{
	int err = 0;

	while (!err && dv_gpu_load_system(signal) < value)
		err = dv_gpu_progress(queue);
	return err ? err : dv_gpu_flush(queue, flags);
}

#endif
