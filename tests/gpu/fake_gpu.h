/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for CUDA. Its "GPU memory" is a memfd, which the simulator takes as a dma-buf. */
#ifndef TESTS_GPU_FAKE_GPU_H
#define TESTS_GPU_FAKE_GPU_H

#include <dverbs/gpu_host.h>

struct fake_gpu {
	bool no_dmabuf;
	bool no_io; /* as without PeerMappingOverride */
	bool no_host_mapping;
	unsigned int failing; /* that call fails, counted from 1 */
	unsigned int calls;
	int blocks;
	struct {
		char *start, *end;
	} mapped[64];
	int mappings;
};

struct dv_gpu_memory fake_gpu_memory(struct fake_gpu *gpu);
/* Whether a kernel could reach the host's or the NIC's memory at @addr. */
bool fake_gpu_maps(const struct fake_gpu *gpu, const void *addr);

#endif
