/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's side of <dverbs/gpu.cuh>. It is plain C, and needs no CUDA. */
#ifndef DVERBS_GPU_HOST_H
#define DVERBS_GPU_HOST_H

#include <dverbs/gpu/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Flags of a call in a kernel. With neither of the first two, the whole GPU may share the queue. */
enum {
	DV_GPU_OWNED = 1 << 0, /* only this thread, or with DV_GPU_WARP this warp, uses the queue */
	DV_GPU_BLOCK = 1 << 1, /* only this block uses the queue */
	DV_GPU_WARP = 1 << 2, /* all 32 lanes call, each with a request of its own or a NULL peer */
};

/* Flags of dv_gpu_create(). */
enum {
	DV_GPU_HOST_MEMORY = 1 << 0, /* keep the ring and the CQ out of GPU memory */
	DV_GPU_NO_THREAD = 1 << 1,   /* fail rather than have a CPU thread ring */
};

/* What dv_gpu_create() found possible. What is not on the GPU is in mapped host memory. */
enum {
	DV_GPU_RING_ON_GPU = 1 << 0, /* never on EFA, whose ring is in the NIC */
	DV_GPU_CQ_ON_GPU = 1 << 1,
	DV_GPU_CPU_RINGS = 1 << 2,
};

/* A piece of GPU memory. */
struct dv_gpu_block {
	void *addr;	 /* the GPU's address, at the start of a host page */
	int dmabuf;	 /* a file that holds it from offset 0, or -1 */
	void *allocated; /* for the allocator's own use */
};

/* How libdverbs reaches a GPU. The calls that return an int give 0 or a negative errno. */
struct dv_gpu_memory {
	void *context;	    /* the first argument of each call */
	bool orders_writes; /* a running kernel sees a NIC's writes in the order they were made */
	/* Zeroed memory. @size is a multiple of the host's page size. */
	int (*alloc)(void *context, size_t size, struct dv_gpu_block *block);
	/* It closes the dma-buf too. */
	void (*free)(void *context, const struct dv_gpu_block *block);
	/* The bytes are in GPU memory when it returns. */
	int (*copy)(void *context, void *to_gpu, const void *from_host, size_t size);
	/* Gives the GPU whole pages of host memory or, with @io, of a NIC. */
	int (*map)(void *context, void *host, size_t size, bool io, void **gpu);
	void (*unmap)(void *context, void *host);
};

int dv_internal_gpu_create(struct dv_gpu_queue *queue, struct dv_queues *queues,
			   const struct dv_gpu_memory *memory, uint32_t depth, uint32_t flags,
			   uint32_t layout);

/**
 * dv_gpu_create() - Create a send queue for kernels, beside the host's @queues.
 *
 * @queues must be DV_RELIABLE, have both a send and a receive queue, and outlive @queue. Their
 * peers serve @queue too, and their address is the one to give out. @depth is from 32 to 16,384,
 * and is rounded up to a power of two. @memory is copied. This call and dv_gpu_destroy() may wait
 * for every kernel that is running on the GPU, as cudaFree() does.
 *
 * Return: 0, -EINVAL, -EOPNOTSUPP if the NIC cannot read and write or the GPU cannot reach it, or
 * what the failed verb or call of @memory returned.
 */
DV_INLINE_CALL int dv_gpu_create(struct dv_gpu_queue *queue, struct dv_queues *queues,
				 const struct dv_gpu_memory *memory, uint32_t depth, uint32_t flags)
{
	return dv_internal_gpu_create(queue, queues, memory, depth, flags, DV_LAYOUT);
}

/**
 * dv_gpu_destroy() - Destroy @queue, once no kernel uses it.
 *
 * Outstanding requests end, and the NIC lets go of their buffers. After a failed dv_gpu_create() it
 * does nothing.
 */
void dv_gpu_destroy(struct dv_gpu_queue *queue);

/**
 * dv_gpu_peer_init() - Make the kernels' form of @from, which must stay open while they use it.
 *
 * It serves every GPU queue of the same PD.
 */
void dv_gpu_peer_init(struct dv_gpu_peer *peer, const struct dv_gpu_queue *queue,
		      const struct dv_peer *from);

/**
 * dv_gpu_check() - Ask on the host whether a kernel has met a failed completion.
 *
 * It does not wait for the GPU, and may be called while kernels run. @failed may be NULL.
 *
 * Return: 0, or -EIO with the status and vendor code in @failed, and their explanation in
 * dv_last_error().
 */
int dv_gpu_check(const struct dv_gpu_queue *queue, struct dv_completion *failed);

#ifdef __cplusplus
}
#endif

#endif
