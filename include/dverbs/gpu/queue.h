/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What kernels share with libdverbs. Programs compile it in, so a change needs a new
 * DV_LAYOUT_VERSION.
 *
 * Every request takes one slot: 64 bytes on EFA, 128 on mlx5. Slots are numbered by counts that run
 * free and wrap at 32 bits:
 *
 *   completed ............. rung ............. reserved ............. completed + depth
 *            with the NIC         being written           room
 */
#ifndef DVERBS_GPU_QUEUE_H
#define DVERBS_GPU_QUEUE_H

#include <dverbs/direct.h>

enum {
	DV_GPU_MLX5_SLOT_BLOCKS = 2, /* the whole address vector leaves no room in one */
	/* A failure takes this off the room, so that posts need no test of their own for it. */
	DV_GPU_FAILED_ROOM = 1 << 30,
};

/* In GPU memory. On EFA a byte for each slot follows, which is set while it is complete early. */
struct dv_gpu_counts {
	uint32_t room; /* signed: posts that find too little overdraw it for a moment */
	uint32_t reserved;
	uint32_t rung;	    /* the post whose first slot this is has the turn to ring */
	uint32_t last_read; /* @rung after the newest read or atomic */
	uint32_t flushed;   /* a @last_read whose data is known to be visible */
	uint32_t failure;   /* as in struct dv_gpu_shared */
	uint32_t polling;   /* a lock, which covers the rest */
	uint32_t consumed;  /* entries of the CQ */
	uint32_t completed; /* all slots before this one are */
};

/* In mapped host memory. */
struct dv_gpu_shared {
	uint32_t failure;	/* of the first request that failed: status | vendor code << 8 */
	uint8_t status_of[256]; /* enum ibv_wc_status, by EFA's code or mlx5's syndrome */
};

/* A destination, as its share of a descriptor. Copy it to the GPU as you like. */
struct __attribute__((aligned(16))) dv_gpu_peer {
	__extension__ union {
		struct dv_mlx5_unit mlx5[DV_MLX5_FULL_ADDRESS];
		struct dv_efa_address efa;
	};
};

struct dv_gpu_state;

/* A handle that never changes. Pass it to kernels by value, or copy it to the GPU. */
struct dv_gpu_queue {
	/* For the program. */
	uint32_t nic;	    /* enum dv_nic */
	uint32_t caps;	    /* DV_CAN_WRITE, DV_CAN_READ and DV_CAN_ATOMIC */
	uint32_t placement; /* DV_GPU_RING_ON_GPU and the like */
	uint32_t depth;
	uint32_t max_rdma;

	/* The rest is private. All pointers but @state are the GPU's. */
	uint32_t slot_mask;
	uint32_t all_ones; /* for dv_gpu_step() */
	struct dv_gpu_counts *counts;
	char *ring;
	void *doorbell;
	uint32_t *record;	/* mlx5 */
	uint32_t qpn;		/* mlx5 */
	uint32_t system_fences; /* mlx5: the ring or the doorbell is in host memory */
	uint32_t batch;		/* EFA: the most that one doorbell may announce */
	uint32_t needs_flush;	/* this GPU may show a kernel the NIC's writes out of order */

	const char *cq;
	uint32_t cq_entries, cq_stride;
	struct dv_gpu_shared *shared;

	/* Registered words: one for each slot, which holds a value on EFA, and two for flushes. */
	uint64_t *scratch;
	uint64_t scratch_addr;
	uint32_t scratch_lkey, scratch_rkey;
	struct dv_gpu_peer self;

	struct dv_gpu_state *state;
};

#endif
