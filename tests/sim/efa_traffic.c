/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages that arrive, and the events that announce them. */
#include "raw.h"

#include <infiniband/efadv.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

START_TEST(messages_of_any_size_arrive)
{
	static const uint32_t lengths[] = { 0, 1, 2, 33, 4096, 8928 };

	reopen_ends((struct shape){ .type = _i ? IBV_QPT_UD : 0 });
	for (size_t i = 0; i < TEST_COUNT(lengths); i++)
		exchange(&near, &far, lengths[i]);
}
END_TEST

/* In whatever order: each exactly once. */
START_TEST(full_rings_go_round_many_times)
{
	struct ibv_wc done[DEPTH];
	uint64_t *sent = (uint64_t *)near.buffer;
	uint64_t *arrived = (uint64_t *)far.buffer;

	for (int lap = 0; lap < 10; lap++) {
		uint64_t completed = 0;
		uint64_t received = 0;

		for (int i = 0; i < DEPTH; i++) {
			sent[i] = UINT64_C(1) << i;
			arrived[i] = 0;
			post_receive(&far, i, bytes_at(&far, i * sizeof(*sent), sizeof(*sent)));
		}
		post_sends(&near, DEPTH);
		test_wait(near.cq, done, DEPTH);
		for (int i = 0; i < DEPTH; i++)
			completed |= done[i].status ? 0 : UINT64_C(1) << done[i].wr_id;
		test_wait(far.cq, done, DEPTH);
		for (int i = 0; i < DEPTH; i++)
			received |= done[i].status ? 0 : arrived[done[i].wr_id];
		ck_assert_uint_eq(completed, UINT64_MAX);
		ck_assert_uint_eq(received, UINT64_MAX);
	}
}
END_TEST

START_TEST(a_datagram_without_a_receive_is_dropped)
{
	reopen_ends((struct shape){ .type = IBV_QPT_UD });
	post_send(&near, 1, bytes_at(&near, 0, 8));
	expect_efa(&near, DV_EFA_OK);
	exchange(&near, &far, 100);
}
END_TEST

static uint16_t source_of_next_message(void)
{
	post_receive(&far, 1, bytes_at(&far, 0, 8));
	post_send(&near, 1, bytes_at(&near, 0, 8));
	expect_efa(&near, DV_EFA_OK);
	return expect_efa(&far, DV_EFA_OK).slid;
}

START_TEST(the_source_is_the_receivers_ah)
{
	struct efadv_ah_attr ah;

	ck_assert_int_eq(efadv_query_ah(far.ah, &ah, sizeof(ah)), 0);
	ck_assert_uint_eq(source_of_next_message(), ah.ahn);
	ibv_destroy_ah(far.ah);
	far.ah = NULL;
	ck_assert_uint_eq(source_of_next_message(), DV_EFA_NO_AH);
}
END_TEST

START_TEST(a_long_read_follows_the_iova)
{
	const uint64_t iova = UINT64_C(0x7700000000);
	const uint32_t length = EFA_BUFFER_SIZE - 3;
	struct ibv_mr *mr =
		ibv_reg_mr_iova2(far.pd, far.buffer, EFA_BUFFER_SIZE, iova, IBV_ACCESS_REMOTE_READ);

	ck_assert_ptr_nonnull(mr);
	test_fill(far.buffer + 3, length, 9);
	post_read(&near, 1, bytes_at(&near, 1, length),
		  (struct ibv_sge){ iova + 3, length, mr->rkey });
	expect_efa(&near, DV_EFA_OK);
	test_expect_filled(near.buffer + 1, length, 9);
	ck_assert(!near.buffer[0] && !near.buffer[length + 1]);
	ibv_dereg_mr(mr);
}
END_TEST

START_TEST(a_memfd_serves_as_a_dma_buf)
{
	const off_t offset = 65536 + 100;
	int fd = memfd_create("dma-buf", 0);
	uint8_t bytes[64];
	struct ibv_mr *mr;

	ck_assert_int_eq(ftruncate(fd, offset + sizeof(bytes)), 0);
	ck_assert_ptr_null(ibv_reg_dmabuf_mr(far.pd, offset, sizeof(bytes) + 1, 100, fd, 0));
	mr = ibv_reg_dmabuf_mr(far.pd, offset, sizeof(bytes), 100, fd, IBV_ACCESS_LOCAL_WRITE);
	ck_assert_ptr_nonnull(mr);
	test_fill(near.buffer, sizeof(bytes), 4);
	post_receive(&far, 1, (struct ibv_sge){ 100, sizeof(bytes), mr->lkey });
	post_send(&near, 1, bytes_at(&near, 0, sizeof(bytes)));
	expect_efa(&far, DV_EFA_OK);
	ck_assert_int_eq(pread(fd, bytes, sizeof(bytes), offset), sizeof(bytes));
	test_expect_filled(bytes, sizeof(bytes), 4);
	ibv_dereg_mr(mr);
}
END_TEST

/* The poll after the arming rings the same doorbell again, without the arm bit. */
START_TEST(a_sleeper_is_woken_although_it_polled_after_arming)
{
	struct ibv_wc done;

	reopen_ends((struct shape){ .with_channel = true });
	for (int round = 0; round < 10; round++) {
		post_receive(&far, 1, bytes_at(&far, 0, 8));
		post_receive(&far, 2, bytes_at(&far, 0, 8));
		post_send(&near, 1, bytes_at(&near, 0, 8));
		expect_efa(&near, DV_EFA_OK);
		signal_device(SIGSTOP); /* so that it samples nothing */
		ck_assert_int_eq(ibv_req_notify_cq(far.cq, 0), 0);
		expect_efa(&far, DV_EFA_OK);
		signal_device(SIGCONT);
		post_send(&near, 2, bytes_at(&near, 0, 8));
		for (test_expect_cq_event(far.cq);
		     ibv_req_notify_cq(far.cq, 0) || !ibv_poll_cq(far.cq, 1, &done);)
			test_expect_cq_event(far.cq);
		ck_assert_uint_eq(done.wr_id, 2);
		expect_efa(&near, DV_EFA_OK);
	}
}
END_TEST

START_TEST(an_unread_event_goes_with_its_cq)
{
	unsigned int turns = 0;

	reopen_ends((struct shape){ .with_channel = true });
	ck_assert_int_eq(ibv_req_notify_cq(far.cq, 0), 0);
	exchange(&near, &far, 8);
	while (!test_is_readable(far.channel->fd))
		test_pause(&turns, "an event");
	ck_assert(!ibv_destroy_qp(far.qp) && !ibv_destroy_cq(far.cq));
	far.qp = NULL;
	far.cq = NULL;
	ck_assert(!test_is_readable(far.channel->fd));
}
END_TEST

START_TEST(one_arming_gives_one_event)
{
	reopen_ends((struct shape){ .with_channel = true });
	exchange(&near, &far, 8);
	ck_assert_int_eq(ibv_req_notify_cq(far.cq, 0), 0);
	ck_assert(!test_is_readable(far.channel->fd));
	exchange(&near, &far, 8);
	test_expect_cq_event(far.cq);
	exchange(&near, &far, 8);
	ck_assert(!test_is_readable(far.channel->fd));
}
END_TEST

void add_traffic_tests(Suite *suite)
{
	TCase *tests = pair_case(suite, "messages");

	tcase_add_loop_test(tests, messages_of_any_size_arrive, 0, 2);
	tcase_add_test(tests, full_rings_go_round_many_times);

	tests = pair_case(suite, "traffic");
	tcase_add_test(tests, a_datagram_without_a_receive_is_dropped);
	tcase_add_test(tests, the_source_is_the_receivers_ah);
	tcase_add_test(tests, a_long_read_follows_the_iova);
	tcase_add_test(tests, an_unread_event_goes_with_its_cq);

	tests = pair_case(suite, "dma-buf traffic");
	tcase_set_tags(tests, "ioctl");
	tcase_add_test(tests, a_memfd_serves_as_a_dma_buf);

	tests = pair_case(suite, "sampled arming");
	tcase_set_tags(tests, "sampled");
	tcase_add_test(tests, a_sleeper_is_woken_although_it_polled_after_arming);

	tests = pair_case(suite, "exact arming");
	tcase_set_tags(tests, "strict");
	tcase_add_test(tests, one_arming_gives_one_event);
}
