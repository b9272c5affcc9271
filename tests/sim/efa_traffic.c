/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages that arrive, and the events that announce them. */
#include "pair.h"

#include <infiniband/efadv.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

START_TEST(messages_of_any_size_arrive)
{
	static const uint32_t lengths[] = { 0, 1, 2, 33, 4096, 8928 };

	reopen_pair((struct endpoint_options){ .datagrams = _i });
	for (size_t i = 0; i < TEST_COUNT(lengths); i++)
		endpoint_exchange(&alice, &bob, lengths[i]);
}
END_TEST

/* In whatever order: each exactly once. */
START_TEST(full_rings_go_round_many_times)
{
	struct ibv_wc done[DEPTH];
	uint64_t *sent = (uint64_t *)alice.bytes;
	uint64_t *arrived = (uint64_t *)bob.bytes;

	for (int lap = 0; lap < 10; lap++) {
		uint64_t completed = 0;
		uint64_t received = 0;

		for (int i = 0; i < DEPTH; i++) {
			sent[i] = UINT64_C(1) << i;
			arrived[i] = 0;
			endpoint_receive(&bob, i,
					 endpoint_sge(&bob, i * sizeof(*sent), sizeof(*sent)));
		}
		endpoint_send_many(&alice, DEPTH);
		test_wait(alice.cq, done, DEPTH);
		for (int i = 0; i < DEPTH; i++)
			completed |= done[i].status ? 0 : UINT64_C(1) << done[i].wr_id;
		test_wait(bob.cq, done, DEPTH);
		for (int i = 0; i < DEPTH; i++)
			received |= done[i].status ? 0 : arrived[done[i].wr_id];
		ck_assert_uint_eq(completed, UINT64_MAX);
		ck_assert_uint_eq(received, UINT64_MAX);
	}
}
END_TEST

START_TEST(a_datagram_without_a_receive_is_dropped)
{
	reopen_pair((struct endpoint_options){ .datagrams = true });
	endpoint_send(&alice, 1, endpoint_sge(&alice, 0, 8));
	endpoint_expect(&alice, DV_EFA_OK);
	endpoint_exchange(&alice, &bob, 100);
}
END_TEST

static uint16_t source_of_next_message(void)
{
	endpoint_receive(&bob, 1, endpoint_sge(&bob, 0, 8));
	endpoint_send(&alice, 1, endpoint_sge(&alice, 0, 8));
	endpoint_expect(&alice, DV_EFA_OK);
	return endpoint_expect(&bob, DV_EFA_OK).slid;
}

START_TEST(the_source_is_the_receivers_ah)
{
	struct efadv_ah_attr ah;

	ck_assert_int_eq(efadv_query_ah(bob.ah, &ah, sizeof(ah)), 0);
	ck_assert_uint_eq(source_of_next_message(), ah.ahn);
	ibv_destroy_ah(bob.ah);
	bob.ah = NULL;
	ck_assert_uint_eq(source_of_next_message(), DV_EFA_NO_AH);
}
END_TEST

START_TEST(a_long_read_follows_the_iova)
{
	const uint64_t iova = UINT64_C(0x7700000000);
	const uint32_t length = BUFFER_SIZE - 3;
	struct ibv_mr *mr =
		ibv_reg_mr_iova2(bob.pd, bob.bytes, BUFFER_SIZE, iova, IBV_ACCESS_REMOTE_READ);

	ck_assert_ptr_nonnull(mr);
	test_fill(bob.bytes + 3, length, 9);
	endpoint_read(&alice, 1, endpoint_sge(&alice, 1, length),
		      (struct ibv_sge){ iova + 3, length, mr->rkey });
	endpoint_expect(&alice, DV_EFA_OK);
	test_expect_filled(alice.bytes + 1, length, 9);
	ck_assert(!alice.bytes[0] && !alice.bytes[length + 1]);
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
	ck_assert_ptr_null(ibv_reg_dmabuf_mr(bob.pd, offset, sizeof(bytes) + 1, 100, fd, 0));
	mr = ibv_reg_dmabuf_mr(bob.pd, offset, sizeof(bytes), 100, fd, IBV_ACCESS_LOCAL_WRITE);
	ck_assert_ptr_nonnull(mr);
	test_fill(alice.bytes, sizeof(bytes), 4);
	endpoint_receive(&bob, 1, (struct ibv_sge){ 100, sizeof(bytes), mr->lkey });
	endpoint_send(&alice, 1, endpoint_sge(&alice, 0, sizeof(bytes)));
	endpoint_expect(&bob, DV_EFA_OK);
	ck_assert_int_eq(pread(fd, bytes, sizeof(bytes), offset), sizeof(bytes));
	test_expect_filled(bytes, sizeof(bytes), 4);
	ibv_dereg_mr(mr);
}
END_TEST

/* The poll after the arming rings the same doorbell again, without the arm bit. */
START_TEST(a_sleeper_is_woken_although_it_polled_after_arming)
{
	struct ibv_wc done;

	reopen_pair((struct endpoint_options){ .with_channel = true });
	for (int round = 0; round < 10; round++) {
		endpoint_receive(&bob, 1, endpoint_sge(&bob, 0, 8));
		endpoint_receive(&bob, 2, endpoint_sge(&bob, 0, 8));
		endpoint_send(&alice, 1, endpoint_sge(&alice, 0, 8));
		endpoint_expect(&alice, DV_EFA_OK);
		signal_device(SIGSTOP); /* so that it samples nothing */
		ck_assert_int_eq(ibv_req_notify_cq(bob.cq, 0), 0);
		endpoint_expect(&bob, DV_EFA_OK);
		signal_device(SIGCONT);
		endpoint_send(&alice, 2, endpoint_sge(&alice, 0, 8));
		for (test_expect_cq_event(bob.cq);
		     ibv_req_notify_cq(bob.cq, 0) || !ibv_poll_cq(bob.cq, 1, &done);)
			test_expect_cq_event(bob.cq);
		ck_assert_uint_eq(done.wr_id, 2);
		endpoint_expect(&alice, DV_EFA_OK);
	}
}
END_TEST

START_TEST(an_unread_event_goes_with_its_cq)
{
	unsigned int turns = 0;

	reopen_pair((struct endpoint_options){ .with_channel = true });
	ck_assert_int_eq(ibv_req_notify_cq(bob.cq, 0), 0);
	endpoint_exchange(&alice, &bob, 8);
	while (!test_is_readable(bob.channel->fd))
		test_pause(&turns, "an event");
	ck_assert(!ibv_destroy_qp(bob.qp) && !ibv_destroy_cq(bob.cq));
	bob.qp = NULL;
	bob.cq = NULL;
	ck_assert(!test_is_readable(bob.channel->fd));
}
END_TEST

START_TEST(one_arming_gives_one_event)
{
	reopen_pair((struct endpoint_options){ .with_channel = true });
	endpoint_exchange(&alice, &bob, 8);
	ck_assert_int_eq(ibv_req_notify_cq(bob.cq, 0), 0);
	ck_assert(!test_is_readable(bob.channel->fd));
	endpoint_exchange(&alice, &bob, 8);
	test_expect_cq_event(bob.cq);
	endpoint_exchange(&alice, &bob, 8);
	ck_assert(!test_is_readable(bob.channel->fd));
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
