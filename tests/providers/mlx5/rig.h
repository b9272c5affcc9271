/* SPDX-License-Identifier: BSD-2-Clause */
/* Tests of the mlx5 provider, on a strict device: it has finished when a post returns. */
#ifndef TESTS_MLX5_RIG_H
#define TESTS_MLX5_RIG_H

#include <stdlib.h>

#include <common/provider_ext.h>
#include <dverbs/hw/mlx5_format.h>
#include <sim/mlx5/ends.h>
#include <verbs_setup.h>

#define REFUSED(call, err, words)            \
	do {                                 \
		ck_assert_int_eq(call, err); \
		expect_text(words);          \
	} while (0)

#define NOT_CREATED(call, err, words) REFUSED((call) ? 0 : errno, err, words)

enum {
	PLAIN_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ,
};

/* The last refusal must say this. Stock leaves no text, and passes. */
void expect_text(const char *words);

/* For a QP like near's. With ops, it has the ibv_wr_* calls and takes raw WQEs. */
struct ibv_qp_init_attr_ex near_attr(struct ibv_qp_cap cap, uint64_t ops);
/* Opens near and far, with a near QP of those caps, which are updated. */
struct ibv_qp_ex *open_with(struct shape shape, struct ibv_qp_cap *cap, uint64_t ops);
/* Returns the errno, and checks bad_wr against it. */
int try_post(struct ibv_qp *qp, struct ibv_send_wr wr);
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
void add_setting_tests(Suite *suite);

#endif
