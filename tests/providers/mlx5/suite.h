/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests of the mlx5 provider, on a strict device: it has finished when a post returns. */
#ifndef TESTS_MLX5_SUITE_H
#define TESTS_MLX5_SUITE_H

#include <dverbs/hw/mlx5_format.h>
#include <support/rig.h>

enum {
	PLAIN_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ,
};

/* For a QP like near's. With ops, it has the ibv_wr_* calls and takes raw WQEs. */
struct ibv_qp_init_attr_ex near_attr(struct ibv_qp_cap cap, uint64_t ops);
/* Opens near and far, with a near QP of those caps, which are updated. */
struct ibv_qp_ex *open_with(struct shape shape, struct ibv_qp_cap *cap, uint64_t ops);
void build_write(struct ibv_qp_ex *qp, uint64_t id, struct ibv_sge sge);

struct mlx5dv_qp rings_of(struct ibv_qp *qp);
/* The provider no longer cleans the CQ after this. */
struct mlx5dv_cq ring_of_cq(struct ibv_cq *cq);
struct mlx5dv_srq ring_of_srq(struct ibv_srq *srq);
/* Writes a CQ's nth entry as a device would. The first queue of a context has user index 0. */
void forge_completion(struct ibv_cq *cq, uint32_t nth, enum dv_mlx5_cqe_kind kind,
		      struct dv_mlx5_cqe cqe);

void add_report_tests(Suite *suite);
void add_past_bug_tests(Suite *suite);
void add_difference_tests(Suite *suite);
void add_dv_tests(Suite *suite);
void add_room_tests(Suite *suite);
void add_setting_tests(Suite *suite);

#endif
