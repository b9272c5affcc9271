/* SPDX-License-Identifier: BSD-2-Clause */
/* The orders that the simulated ConnectX does not keep. Each case has its settings, and a seed. */
#include <support/rig.h>

enum {
	TRIES = 100,
	LONG_WRITE = 32 << 10,
	ELSEWHERE = LONG_WRITE,
};

static int count_torn_writes(void)
{
	volatile const uint8_t *target = far.buffer;
	struct ibv_sge sge = bytes_at(&near, 0, LONG_WRITE);
	int torn = 0;

	for (int try = 1; try <= TRIES; try++) {
		memset(near.buffer, try, LONG_WRITE);
		post(near.qp, request(IBV_WR_RDMA_WRITE, &sge));
		while (target[LONG_WRITE - 1] != try)
			continue;
		torn += memcmp(far.buffer, near.buffer, LONG_WRITE) != 0;
		expect(near.cq, IBV_WC_SUCCESS);
		ck_assert_mem_eq(far.buffer, near.buffer, LONG_WRITE);
	}
	return torn;
}

START_TEST(the_last_byte_of_a_write_comes_last)
{
	ck_assert_int_eq(count_torn_writes(), 0);
}
END_TEST

START_TEST(adaptive_routing_lets_it_come_early)
{
	ck_assert_int_ge(count_torn_writes(), TRIES / 20);
}
END_TEST

/* Without the fence, and with it. */
START_TEST(a_send_overtakes_the_read_that_fills_it)
{
	struct ibv_sge sge = bytes_at(&near, 0, 256);
	struct ibv_send_wr read = request(IBV_WR_RDMA_READ, &sge),
			   send = request(IBV_WR_SEND, &sge);
	int stale = 0;

	read.next = &send;
	send.send_flags |= _i ? IBV_SEND_FENCE : 0;
	for (int try = 1; try <= TRIES; try++) {
		far.buffer[0] = try;
		post_receive(&far, 0, bytes_at(&far, ELSEWHERE, sge.length));
		post(near.qp, read);
		expect(far.cq, IBV_WC_SUCCESS);
		stale += far.buffer[ELSEWHERE] != try;
		expect(near.cq, IBV_WC_SUCCESS);
		expect(near.cq, IBV_WC_SUCCESS);
	}
	ck_assert(_i ? !stale : stale >= TRIES / 20);
}
END_TEST

START_TEST(an_acknowledged_write_is_visible_only_after_a_read)
{
	struct ibv_sge data = bytes_at(&near, 0, 1), other = bytes_at(&near, ELSEWHERE, 1);

	near.buffer[0] = 7;
	far.buffer[0] = 0;
	perform(request(IBV_WR_RDMA_WRITE, &data), IBV_WC_SUCCESS);
	ck_assert_uint_eq(far.buffer[0], 0);
	perform(request(IBV_WR_RDMA_READ, &other), IBV_WC_SUCCESS);
	ck_assert_uint_eq(far.buffer[0], 7);
}
END_TEST

static TCase *add_open_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, open_reliable, close_ends);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 as it is");
	TCase *tests = add_open_case(suite, "order");

	tcase_add_test(tests, the_last_byte_of_a_write_comes_last);
	tcase_add_loop_test(tests, a_send_overtakes_the_read_that_fills_it, 0, 2);
	tcase_add_test(add_open_case(suite, "routing"), adaptive_routing_lets_it_come_early);
	tcase_add_test(add_open_case(suite, "delay"),
		       an_acknowledged_write_is_visible_only_after_a_read);
	return suite;
}
