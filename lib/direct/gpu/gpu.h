/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's side of a GPU queue. Functions that return int give 0 or a negative errno. */
#ifndef DIRECT_GPU_H
#define DIRECT_GPU_H

#include <dverbs/gpu_host.h>

#include "../queues.h"

enum {
	MOST_PIECES = 8, /* of each kind of memory that a queue holds */
};

/* For a GPU that cannot reach the NIC's doorbell: what a CPU thread watches, and where it rings. */
struct gpu_ringer {
	struct list link;
	const uint32_t *watched; /* the kernel's EFA doorbell, or its mlx5 record */
	uint32_t seen;
	void (*ring)(const struct dv_gpu_state *state, uint32_t from, uint32_t to);
	volatile void *doorbell;
	volatile uint32_t *record; /* mlx5 */
	const uint64_t *staged;	   /* EFA: the kernel's ring, in host memory */
	dv_mmio64 *device_ring;
};

struct dv_gpu_state {
	struct dv_gpu_queue queue;
	struct dv_gpu_memory memory;
	uint32_t flags;
	const struct dv_queues_state *base; /* of the host's queues */
	struct dv_gpu_shared *shared;
	struct dv_peer self;
	struct gpu_ringer ringer;

	struct dv_gpu_block blocks[MOST_PIECES];
	struct gpu_mapping *mappings[MOST_PIECES];
	struct {
		void *addr;
		size_t size;
	} host_pages[MOST_PIECES];
	uint32_t block_count, mapping_count, host_count;

	struct ibv_mr *scratch;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_td *td;
	struct ibv_pd *parent;

	struct mlx5dv_devx_uar *uar;
	struct mlx5dv_devx_umem *rings_umem, *record_umem;
	struct mlx5dv_devx_obj *devx_cq, *devx_qp;
};

/* memory.c. The state keeps what these get, until gpu_unmap_all() and gpu_free_all(). */

int gpu_alloc(struct dv_gpu_state *state, size_t size, const struct dv_gpu_block **block);
int gpu_copy(const struct dv_gpu_state *state, void *to_gpu, const void *from, size_t size);
/* Zeroed host pages that the GPU can reach. @gpu, here and below, points to any pointer. */
int gpu_alloc_host(struct dv_gpu_state *state, size_t size, void **host, void *gpu);
int gpu_map(struct dv_gpu_state *state, const volatile void *host, size_t size, bool io, void *gpu);
void gpu_unmap_all(struct dv_gpu_state *state);
void gpu_free_all(struct dv_gpu_state *state);

/* queue.c */

/* A QP on state->cq, ready to send. */
int gpu_create_qp(struct dv_gpu_state *state);

/* ringer.c */

/* Points the queue's doorbell and record at host memory, which state->ringer then watches. */
int gpu_prepare_ringer(struct dv_gpu_state *state, size_t staged_size);
int gpu_start_ringer(struct dv_gpu_state *state);
void gpu_stop_ringer(struct dv_gpu_state *state);

/* efa.c, mlx5.c and mlx5_devx.c. The opens fill the queue's rings, doorbell and placement. */

int gpu_open_efa(struct dv_gpu_state *state);
int gpu_open_mlx5(struct dv_gpu_state *state);
int gpu_reach_mlx5_register(struct dv_gpu_state *state, void *doorbell);
int gpu_open_devx(struct dv_gpu_state *state);
void gpu_close_devx(struct dv_gpu_state *state);

#endif
