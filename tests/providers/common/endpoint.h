/* SPDX-License-Identifier: BSD-2-Clause */
/* A reliable extended QP on either NIC: SRD on EFA, RC on mlx5. */
#ifndef TESTS_ENDPOINT_H
#define TESTS_ENDPOINT_H

#include <support/fixture.h>
#include <verbs_setup.h>

enum {
	ENDPOINT_INLINE = 32
};

/* It can send, read and write, with one SGE. NULL with errno on failure. */
static inline struct ibv_qp *create_endpoint(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp_init_attr_ex attr = {
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { depth, depth, 1, 1, ENDPOINT_INLINE },
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE,
	};

	return create_reliable_qp(&attr);
}

#endif
