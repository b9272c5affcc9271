/* SPDX-License-Identifier: BSD-2-Clause */
/* The MLX5_* variables. Those that only choose a doorbell are also in the differential test. */
#include "suite.h"

static const char *const variants[][2] = {
	{ "MLX5_QP_SIGNATURE", "1" },	     { "MLX5_SRQ_SIGNATURE", "1" },
	{ "MLX5_SINGLE_THREADED", "1" },     { "MLX5_SHUT_UP_BF", "1" },
	{ "MLX5_POST_SEND_PREFER_BF", "0" }, { "MLX5_SCATTER_TO_CQE", "0" },
	{ "MLX5_NUM_LOW_LAT_UUARS", "0" },   { "MLX5_STALL_NUM_LOOP", "10" },
	{ "MLX5_STALL_NUM_LOOP", "-1" },
};

static void unset_all(void)
{
	for (int i = 0; i < COUNT(variants); i++)
		unsetenv(variants[i][0]);
	unsetenv("MLX5_STALL_CQ_POLL");
	unsetenv("MLX5_CQE_SIZE");
	unsetenv("MLX5_TOTAL_UUARS");
}

/* The strict device checks signatures and doorbells. */
START_TEST(messages_arrive_under_each_setting)
{
	struct ibv_cq_ex *cq;

	setenv(variants[_i][0], variants[_i][1], 1);
	setenv("MLX5_STALL_CQ_POLL", strstr(variants[_i][0], "STALL") ? "1" : "0", 1);
	open_ends((struct shape){ 0 }, (struct shape){ .srq = strstr(variants[_i][0], "SRQ") });
	cq = (struct ibv_cq_ex *)far.cq;
	for (uint32_t length = 1; length < 200; length *= 3) {
		struct ibv_sge sge = bytes_at(&near, 0, length);
		struct ibv_send_wr wr = request(IBV_WR_SEND, &sge);

		test_fill(near.buffer, length, length);
		wr.send_flags |= length > 5 ? IBV_SEND_INLINE : 0;
		ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
		post_receive(&far, length, bytes_at(&far, 0, 200));
		perform(wr, IBV_WC_SUCCESS);
		ck_assert(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }) && !cq->status &&
			  cq->wr_id == length);
		ibv_end_poll(cq);
		test_expect_filled(far.buffer, length, length);
	}
}
END_TEST

START_TEST(the_entry_size_follows_its_variable)
{
	struct mlx5dv_cq ring;
	struct mlx5dv_obj objects = { .cq.out = &ring };

	open_device(&near, 0, (struct shape){ 0 });
	setenv("MLX5_CQE_SIZE", "96", 1);
	NOT_CREATED(ibv_create_cq(near.context, 1, NULL, NULL, 0), EINVAL, "MLX5_CQE_SIZE is 96");
	setenv("MLX5_CQE_SIZE", "128", 1);
	ck_assert((objects.cq.in = ibv_create_cq(near.context, 1, NULL, NULL, 0)));
	ck_assert(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ) && ring.cqe_size == 128);
	ck_assert_int_eq(ibv_destroy_cq(objects.cq.in), 0);
}
END_TEST

START_TEST(qps_share_what_is_left_of_the_registers)
{
	struct ibv_qp *qps[6];
	void *registers[6];

	setenv("MLX5_TOTAL_UUARS", "4", 1);
	setenv("MLX5_NUM_LOW_LAT_UUARS", "2", 1);
	open_device(&near, 0, (struct shape){ 0 });
	for (int i = 0; i < COUNT(qps); i++)
		registers[i] = rings_of(qps[i] = create_qp(&near)).bf.reg;
	for (int i = 0; i < COUNT(qps); i++) {
		for (int earlier = 0; earlier < i; earlier++)
			ck_assert_int_eq(registers[i] == registers[earlier],
					 i >= 4 && earlier == i - 2);
		ck_assert_int_eq(ibv_destroy_qp(qps[i]), 0);
	}
	setenv("MLX5_NUM_LOW_LAT_UUARS", "4", 1);
	NOT_CREATED(ibv_open_device(near.context->device), ENOMEM, "range is 0 to 3");
}
END_TEST

void add_setting_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "settings");

	tcase_add_checked_fixture(tests, NULL, unset_all);
	tcase_add_loop_test(tests, messages_arrive_under_each_setting, 0, COUNT(variants));
	tcase_add_test(tests, the_entry_size_follows_its_variable);
	tcase_add_test(tests, qps_share_what_is_left_of_the_registers);
}
