/* SPDX-License-Identifier: BSD-2-Clause */
/* Arming and sleeping. Each loop runs past the two bits of the event count. */
#include "pair.h"

#include <poll.h>

enum {
	EVENTS = 9,
	PATIENCE_MS = 60000
};

static void open_sleepers(void)
{
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);

	attr.flags = DV_CREATE_CHANNEL;
	open_pair(attr);
}

static void write_something(uint64_t id)
{
	EXPECT_OK(
		dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, 8), remote_at(8), id, 0));
	dv_sq_ring(&sender.queues.sq);
}

START_TEST(a_wait_ends_with_each_completion)
{
	struct dv_completion done;

	open_sleepers();
	ck_assert_int_eq(dv_cq_wait(&sender.queues.cq, 1), -ETIMEDOUT);
	for (int i = 0; i < EVENTS; i++) {
		write_something(i);
		do
			EXPECT_OK(dv_cq_wait(&sender.queues.cq, PATIENCE_MS));
		while (!dv_cq_poll(&sender.queues.cq, &done, 1));
		ck_assert_uint_eq(done.id, i);
	}
}
END_TEST

START_TEST(the_armed_file_becomes_readable)
{
	open_sleepers();
	for (int i = 0; i < EVENTS; i++) {
		struct pollfd file = { .fd = dv_cq_arm(&sender.queues.cq), .events = POLLIN };

		ck_assert_int_ge(file.fd, 0);
		write_something(i);
		ck_assert_int_eq(poll(&file, 1, PATIENCE_MS), 1);
		expect_success(&sender.queues.cq, DV_SENT, i);
		dv_cq_wait(&sender.queues.cq, 0);
	}
}
END_TEST

START_TEST(sleeping_needs_a_channel)
{
	open_pair(usual_attr(DV_RELIABLE));
	EXPECT_REFUSED(dv_cq_arm(&sender.queues.cq), EINVAL, "channel");
	EXPECT_REFUSED(dv_cq_wait(&sender.queues.cq, -1), EINVAL, "channel");
}
END_TEST

void add_sleep_cases(Suite *suite)
{
	TCase *tcase = add_case(suite, "sleep");

	tcase_add_test(tcase, a_wait_ends_with_each_completion);
	tcase_add_test(tcase, the_armed_file_becomes_readable);
	tcase_add_test(tcase, sleeping_needs_a_channel);
}
