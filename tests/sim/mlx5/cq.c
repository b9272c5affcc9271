/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion events, resizing and timestamps. */
#include <time.h>

#include "model.h"

static void deliver(uint64_t id, unsigned int flags)
{
	struct ibv_send_wr wr = request(IBV_WR_SEND, NULL);

	wr.send_flags |= flags;
	post_receive(&far, id, bytes_at(&far, 0, 8));
	perform(wr, IBV_WC_SUCCESS);
}

/* More rounds than the sequence number has values. */
START_TEST(each_arming_gives_one_event)
{
	open_reliable();
	for (int round = 0; round < 6; round++) {
		ck_assert_int_eq(ibv_req_notify_cq(far.cq, 0), 0);
		deliver(0, 0);
		test_expect_cq_event(far.cq);
		deliver(1, 0);
		expect(far.cq, IBV_WC_SUCCESS);
		expect(far.cq, IBV_WC_SUCCESS);
		ck_assert(!test_is_readable(far.channel->fd));
	}
}

START_TEST(arming_again_before_taking_the_event_adds_none)
{
	open_reliable();
	for (int round = 0; round < 3; round++) {
		ck_assert_int_eq(ibv_req_notify_cq(far.cq, 0), 0);
		deliver(0, 0);
	}
	test_expect_cq_event(far.cq);
	ck_assert(!test_is_readable(far.channel->fd));
}

START_TEST(an_unpolled_completion_fires_at_once)
{
	open_reliable();
	deliver(0, IBV_SEND_SOLICITED);
	ck_assert_int_eq(ibv_req_notify_cq(far.cq, _i), 0);
	test_expect_cq_event(far.cq);
}

START_TEST(solicited_arming_waits_for_the_flag_or_an_error)
{
	open_reliable();
	ck_assert_int_eq(ibv_req_notify_cq(far.cq, 1), 0);
	deliver(0, 0);
	deliver(1, 0);
	ck_assert(!test_is_readable(far.channel->fd));
	if (_i) {
		post_receive(&far, 2, bytes_at(&far, 0, 8));
		move_to(far.qp, IBV_QPS_ERR);
	} else {
		deliver(2, IBV_SEND_SOLICITED);
	}
	test_expect_cq_event(far.cq);
}

/* All CQs of a context are armed through one register. */
START_TEST(no_arming_is_lost)
{
	struct end ends[20];

	open_device(&near, 0, (struct shape){ 0 });
	for (int i = 0; i < COUNT(ends); i++) {
		ends[i] = near;
		ck_assert((ends[i].cq = ibv_create_cq(near.context, 4, NULL, near.channel, 0)));
		ends[i].qp = create_qp(&ends[i]);
		bring_up(&near, ends[i].qp, &near, ends[i].qp->qp_num);
		post_receive(&ends[i], 0, bytes_at(&near, 0, 8));
	}
	for (int i = 0; i < COUNT(ends); i++)
		ck_assert_int_eq(ibv_req_notify_cq(ends[i].cq, 0), 0);
	for (int i = 0; i < COUNT(ends); i++) {
		move_to(ends[i].qp, IBV_QPS_ERR);
		test_expect_cq_event(ends[i].cq);
		ck_assert_int_eq(ibv_destroy_qp(ends[i].qp), 0);
		ck_assert_int_eq(ibv_destroy_cq(ends[i].cq), 0);
	}
}

START_TEST(resizing_keeps_unpolled_completions)
{
	static const int sizes[] = { 63, 7, 15 };
	uint64_t sent = 0, polled = 0;

	open_ends((struct shape){ 0 }, (struct shape){ .cq_entries = 7, .wide_cqes = _i });
	for (int i = 0; i < COUNT(sizes); i++) {
		while (sent < polled + 6)
			deliver(sent++, 0);
		ck_assert_int_eq(ibv_resize_cq(far.cq, 3), EINVAL);
		ck_assert_int_eq(ibv_resize_cq(far.cq, sizes[i]), 0);
		ck_assert_int_eq(far.cq->cqe, sizes[i]);
		deliver(sent++, 0);
		for (; polled < sent; polled++)
			ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).wr_id, polled);
		test_expect_empty(far.cq);
	}
}

static uint64_t read_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	ck_assert_int_eq(ibv_query_rt_values_ex(far.context, &values), 0);
	return values.raw_clock.tv_nsec;
}

START_TEST(timestamps_come_from_the_core_clock)
{
	struct mlx5dv_clock_info info;
	struct ibv_cq_ex *cq;
	uint64_t before, stamp;
	time_t start = time(NULL), day;

	open_reliable();
	cq = (struct ibv_cq_ex *)far.cq;
	before = read_clock();
	deliver(0, 0);
	ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), 0);
	stamp = ibv_wc_read_completion_ts(cq);
	ibv_end_poll(cq);
	ck_assert(before < stamp && stamp <= read_clock());
	while (read_clock() == stamp)
		continue;

	ck_assert_int_eq(mlx5dv_get_clock_info(far.context, &info), 0);
	day = mlx5dv_ts_to_ns(&info, stamp) / 1000000000;
	ck_assert(start <= day && day <= time(NULL) + 1);
}

void add_cq_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "cq");

	tcase_add_test(tests, each_arming_gives_one_event);
	tcase_add_test(tests, arming_again_before_taking_the_event_adds_none);
	tcase_add_loop_test(tests, an_unpolled_completion_fires_at_once, 0, 2);
	tcase_add_loop_test(tests, solicited_arming_waits_for_the_flag_or_an_error, 0, 2);
	tcase_add_test(tests, no_arming_is_lost);
	tcase_add_loop_test(tests, resizing_keeps_unpolled_completions, 0, 2);
	tcase_add_test(tests, timestamps_come_from_the_core_clock);
}
