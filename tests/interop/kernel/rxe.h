/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The least of a provider for the kernel's soft RoCE, on our common command layer. Each function
 * fails the test rather than return an error.
 */
#ifndef TESTS_INTEROP_RXE_H
#define TESTS_INTEROP_RXE_H

#include <netinet/in.h> /* before the kernel's own declarations of the same */

#include <providers/common/cmd_extra.h>
#include <support/fixture.h>

#include <rdma/rdma_user_rxe.h>

#define SUCCEEDS(call) ck_assert_int_eq(call, 0)

struct rxe_cq {
	struct ibv_cq ibv;
	struct rxe_queue_buf *ring;
};

struct rxe_qp {
	struct ibv_qp ibv;
	struct rxe_queue_buf *sends, *receives;
};

struct rxe_srq {
	struct ibv_srq ibv;
	struct rxe_queue_buf *ring;
};

/* With @by_write, every command takes the route of kernels that have no ioctls. */
struct ibv_context *rxe_open(bool by_write);

void rxe_create_cq(struct ibv_context *context, struct rxe_cq *cq, uint32_t entries,
		   struct ibv_comp_channel *channel);
void rxe_create_qp(struct rxe_qp *qp, struct ibv_qp_init_attr_ex *attr);
void rxe_create_srq(struct ibv_pd *pd, struct rxe_srq *srq, struct ibv_srq_attr *sizes);

void rxe_post_send(struct rxe_qp *qp, struct rxe_send_wr request, struct rxe_sge data);
void rxe_post_receive(struct rxe_queue_buf *ring, uint64_t id, struct rxe_sge buffer);
void rxe_arm(struct rxe_cq *cq);
struct ib_uverbs_wc rxe_wait(struct rxe_cq *cq);

#endif
