/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Public verbs structs that older releases of <infiniband/verbs.h> lack. They have the layouts of
 * their ibv_ namesakes, under names of our own so that a newer header does not clash.
 */
#ifndef DVERBS_VERBS_RECENT_H
#define DVERBS_VERBS_RECENT_H

#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>

/* Results and flags of ibv_query_qp_data_in_order(), from rdma-core 46. */
enum {
	RECENT_IN_ORDER_RETURN_CAPS = 1 << 0,
};

enum {
	RECENT_IN_ORDER_ALIGNED_128_BYTES = 1 << 1,
};

/* struct ibv_port_attr ends with this 32-bit field from rdma-core 49. */
enum {
	RECENT_PORT_ACTIVE_SPEED_EX_OFFSET = 52,
};

/* The argument of ibv_reg_mr_ex(), from rdma-core 59. Only fields in comp_mask may be read. */

enum {
	RECENT_MR_IOVA = 1 << 0,
	RECENT_MR_ADDR = 1 << 1,
	RECENT_MR_FD = 1 << 2,
	RECENT_MR_FD_OFFSET = 1 << 3,
};

struct recent_mr_init_attr {
	size_t length;
	int access;
	uint64_t comp_mask;
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
};

/* Completion counters, from rdma-core 65. */

struct recent_comp_cntr {
	struct ibv_context *context;
	uint32_t handle;
};

struct recent_comp_cntr_caps {
	uint64_t max_value;
	uint32_t max_counters;
	uint32_t supported_qp_attach_ops;
};

enum {
	RECENT_COMP_CNTR_TYPE_WRS,
	RECENT_COMP_CNTR_TYPE_BYTES,
};

struct recent_comp_cntr_init_attr {
	uint32_t comp_mask;
	uint32_t type;
	uint32_t flags;
};

/* The first and the last of the operations that a counter can count. */
enum {
	RECENT_COMP_CNTR_OP_SEND = 1 << 0,
	RECENT_COMP_CNTR_OP_REMOTE_WRITE = 1 << 5,
};

struct recent_qp_attach_comp_cntr_attr {
	uint32_t comp_mask;
	uint32_t op_mask;
};

#endif
