/* SPDX-License-Identifier: BSD-2-Clause */
/* One call in each kernel, with unknown arguments, whose machine code sequences.sh reads. */
#include <dverbs/gpu.cuh>

#define KERNEL(name, call)                                                                         \
	extern "C" __global__ void name(dv_gpu_queue queue, const dv_gpu_peer *peer, dv_buf local, \
					dv_remote remote, uint64_t value, int *result)             \
	{                                                                                          \
		*result = call;                                                                    \
	}

KERNEL(shared_write, dv_gpu_write(&queue, peer, local, remote, 0))
KERNEL(block_write, dv_gpu_write(&queue, peer, local, remote, DV_GPU_BLOCK))
KERNEL(owned_write, dv_gpu_write(&queue, peer, local, remote, DV_GPU_OWNED))
KERNEL(warp_write, dv_gpu_write(&queue, peer, local, remote, DV_GPU_WARP))
KERNEL(write_imm, dv_gpu_write_imm(&queue, peer, local, remote, (uint32_t)value, 0))
KERNEL(write_value, dv_gpu_write64(&queue, peer, value, remote, 0))
KERNEL(shared_read, dv_gpu_read(&queue, peer, local, remote, 0))
KERNEL(fetch_add, dv_gpu_fetch_add(&queue, peer, local, remote, value, 0))
KERNEL(poll_queue, dv_gpu_poll(&queue))
