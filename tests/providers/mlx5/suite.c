/* SPDX-License-Identifier: BSD-2-Clause */
#include "suite.h"

struct ibv_qp_init_attr_ex near_attr(struct ibv_qp_cap cap, uint64_t ops)
{
	struct ibv_qp_init_attr_ex attr = usual_qp_attr(near.pd, near.cq, 0, 0, ops);

	attr.qp_type = near.shape.type;
	attr.sq_sig_all = near.shape.signal_all;
	attr.cap = cap;
	return attr;
}

struct ibv_qp_ex *open_with(struct shape shape, struct ibv_qp_cap *cap, uint64_t ops)
{
	struct mlx5dv_qp_init_attr raw = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
					   .send_ops_flags = MLX5DV_QP_EX_WITH_RAW_WQE };
	struct ibv_qp_init_attr_ex attr;

	open_device(&near, 0, shape);
	open_device(&far, 1, shape);
	attr = near_attr(*cap, ops);
	ck_assert((near.qp = mlx5dv_create_qp(near.context, &attr, ops ? &raw : NULL)));
	*cap = attr.cap;
	far.qp = create_qp(&far);
	bring_up(&far, far.qp, &near, near.qp->qp_num);
	bring_up(&near, near.qp, &far, far.qp->qp_num);
	return ibv_qp_to_qp_ex(near.qp);
}

void build_write(struct ibv_qp_ex *qp, uint64_t id, struct ibv_sge sge)
{
	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, far.mr->rkey, (uintptr_t)far.buffer);
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
}

struct mlx5dv_qp rings_of(struct ibv_qp *qp)
{
	struct mlx5dv_qp rings = { 0 };

	ck_assert_int_eq(
		mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { qp, &rings } }, MLX5DV_OBJ_QP), 0);
	return rings;
}

struct mlx5dv_srq ring_of_srq(struct ibv_srq *srq)
{
	struct mlx5dv_srq ring = { 0 };

	ck_assert_int_eq(
		mlx5dv_init_obj(&(struct mlx5dv_obj){ .srq = { srq, &ring } }, MLX5DV_OBJ_SRQ), 0);
	return ring;
}

struct mlx5dv_cq ring_of_cq(struct ibv_cq *cq)
{
	struct mlx5dv_cq ring = { 0 };

	ck_assert_int_eq(
		mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &ring } }, MLX5DV_OBJ_CQ), 0);
	return ring;
}

void forge_completion(struct ibv_cq *cq, uint32_t nth, enum dv_mlx5_cqe_kind kind,
		      struct dv_mlx5_cqe cqe)
{
	struct mlx5dv_cq ring = ring_of_cq(cq);

	cqe.op_own |= kind << DV_MLX5_CQE_KIND_SHIFT;
	memcpy((char *)ring.buf + (nth + 1) * ring.cqe_size - sizeof(cqe), &cqe, sizeof(cqe));
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 provider");

	add_report_tests(suite);
	add_past_bug_tests(suite);
	add_setting_tests(suite);
	add_dv_tests(suite);
	add_room_tests(suite);
	add_difference_tests(suite);
	return suite;
}
