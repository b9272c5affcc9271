/* SPDX-License-Identifier: BSD-2-Clause */
/* A device with its optional features switched off, and room for two QPs. */
#include "model.h"

static const struct shape without_atomics = { .denied = IBV_ACCESS_REMOTE_ATOMIC };

START_TEST(no_atomics)
{
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_ATOMIC };
	struct ibv_device_attr device;

	open_ends(without_atomics, without_atomics);
	ck_assert(!ibv_query_device(near.context, &device) && device.atomic_cap == IBV_ATOMIC_NONE);
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, IBV_QP_ACCESS_FLAGS), EOPNOTSUPP);
}

START_TEST(no_scatter_to_cqe)
{
	struct ibv_sge sge;

	open_ends(without_atomics, without_atomics);
	test_fill(near.buffer, 8, 1);
	sge = bytes_at(&near, 0, 8);
	post_receive(&far, 0, bytes_at(&far, 0, 8));
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	test_expect_filled(far.buffer, 8, 1);
}

START_TEST(no_ece_paging_or_device_memory)
{
	struct ibv_ece ece;

	open_ends(without_atomics, without_atomics);
	ck_assert(!ibv_query_ece(near.qp, &ece) && !ece.options);
	ck_assert_int_eq(ibv_set_ece(near.qp, &ece), EOPNOTSUPP);
	ck_assert(!ibv_reg_mr(near.pd, near.buffer, 8, IBV_ACCESS_ON_DEMAND) &&
		  errno == EOPNOTSUPP);
	ck_assert(!ibv_alloc_dm(near.context, &(struct ibv_alloc_dm_attr){ .length = 64 }));
}

START_TEST(qps_run_out)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap.max_send_wr = 1 };
	struct ibv_qp *second;

	open_ends(without_atomics, without_atomics);
	second = create_qp(&near);
	attr.send_cq = attr.recv_cq = near.cq;
	ck_assert(!ibv_create_qp(near.pd, &attr) && errno == ENOMEM);
	ck_assert_int_eq(ibv_destroy_qp(second), 0);
	ck_assert_int_eq(ibv_destroy_qp(create_qp(&near)), 0);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 settings");
	TCase *tests = add_case(suite, "settings");

	tcase_add_test(tests, no_atomics);
	tcase_add_test(tests, no_scatter_to_cqe);
	tcase_add_test(tests, no_ece_paging_or_device_memory);
	tcase_add_test(tests, qps_run_out);
	return suite;
}
