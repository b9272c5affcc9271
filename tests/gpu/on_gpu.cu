/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernels of traffic.h on a real GPU, against the first device of the simulator, with rings and
 * buffers in mapped host memory. It also prints the GPU's cycles for one post.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "traffic.h"

enum {
	WARP = 32,
	MOST_POSTERS = 4 * WARP,
	DEPTH = 256,
	ROUNDS = 20,
	TIMED_POSTS = DEPTH / 2,
	PAGE = 1 << 16,
};

#define MUST(call) ((call) ? errx(1, "%s: %s", #call, dv_last_error()) : (void)0)

template <uint32_t flags>
__global__ void post_everything(const __grid_constant__ struct traffic traffic)
{
	run_traffic(&traffic, blockIdx.x * blockDim.x + threadIdx.x, flags);
}

/* The queue has room for all, so no post waits. It leaves the cycles in the first poster's sum. */
template <uint32_t flags> __global__ void time_posts(const __grid_constant__ struct traffic traffic)
{
	struct poster *me = traffic.posters;
	const long long start = clock64();
	int error = 0; /* not in @me, which is host memory */

	for (uint32_t i = 0; i < TIMED_POSTS; i++)
		error |= dv_gpu_write(&traffic.queue, &traffic.peer,
				      local_at(&traffic, me->source[i % CELLS], 8 + i % 32),
				      remote_at(&traffic, me->target[i % CELLS]), flags);
	me->sum = (clock64() - start) / TIMED_POSTS;
	me->error = error | dv_gpu_wait(&traffic.queue, flags);
}

static struct dv_queues queues;
static struct dv_peer peer;
static struct dv_gpu_memory memory;
static struct traffic shared;
static struct poster *posters;
static bool cpu_rings;

static void launch(void (*kernel)(struct traffic), int blocks, int threads, const char *name)
{
	memset(posters, 0, MOST_POSTERS * sizeof(*posters));
	MUST(dv_gpu_create(&shared.queue, &queues, &memory, DEPTH, DV_GPU_HOST_MEMORY));
	cpu_rings = shared.queue.placement & DV_GPU_CPU_RINGS;
	dv_gpu_peer_init(&shared.peer, &shared.queue, &peer);
	kernel<<<blocks, threads>>>(shared);
	if (cudaGetLastError() || cudaDeviceSynchronize())
		errx(1, "%s: the kernel has failed", name);
	MUST(dv_gpu_check(&shared.queue, NULL));
	for (int i = 0; i < blocks * threads; i++)
		if (posters[i].error || posters[i].wrong_bytes)
			errx(1, "%s: thread %d has error %d and %d wrong bytes", name, i,
			     (int)posters[i].error, (int)posters[i].wrong_bytes);
	dv_gpu_destroy(&shared.queue);
}

template <uint32_t flags> static void check(int blocks, int threads, const char *name)
{
	launch(post_everything<flags>, blocks, threads, name);
	for (int i = 0; i < blocks * threads; i++)
		if (posters[i].signal != ROUNDS)
			errx(1, "%s: thread %d has not finished", name, i);
	printf("%s: %d threads moved every byte", name, blocks * threads);
	if (!(flags & DV_GPU_WARP)) {
		launch(time_posts<flags>, 1, 1, name);
		printf("; %d cycles for a write", (int)posters->sum);
	}
	puts(cpu_rings ? "; a CPU thread rang" : "");
}

int main(void)
{
	const size_t size = (MOST_POSTERS * sizeof(*posters) + PAGE - 1) / PAGE * PAGE;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	struct dv_queues_attr attr = {};
	struct ibv_mr *mr;

	if (!pd || dv_gpu_use_cuda(&memory))
		errx(1, "this needs %s", pd ? "an NVIDIA GPU and its driver" : "an RDMA device");
	attr.send_depth = attr.recv_depth = 16;
	MUST(dv_queues_create(&queues, pd, &attr));
	MUST(dv_peer_open(&peer, &queues, &queues.address));
	if (queues.address.nic == DV_NIC_MLX5)
		access |= IBV_ACCESS_REMOTE_ATOMIC;
	posters = (struct poster *)aligned_alloc(PAGE, size);
	mr = ibv_reg_mr(pd, posters, size, access);
	MUST(!mr || memory.map(memory.context, posters, size, false, (void **)&shared.posters));
	shared.addr = (uintptr_t)posters;
	shared.lkey = mr->lkey;
	shared.rkey = mr->rkey;
	shared.rounds = ROUNDS;

	check<DV_GPU_OWNED>(1, 1, "owned by a thread");
	check<DV_GPU_BLOCK>(1, WARP, "shared by a block");
	check<0>(4, 8, "shared by the GPU");
	check<DV_GPU_WARP | DV_GPU_OWNED>(1, WARP, "owned by a warp");
	check<DV_GPU_WARP>(MOST_POSTERS / WARP, WARP, "shared by warps");
	return 0;
}
