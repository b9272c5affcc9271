/* SPDX-License-Identifier: BSD-2-Clause */
/* RC requests that succeed. */
#include <pthread.h>

#include "model.h"

enum {
	ADDS_PER_THREAD = 50,
};

/* Around the sizes at which a payload goes in the completion, and a WQE takes another block. */
static const uint32_t sizes[] = { 0, 1, 12, 13, 32, 33, 44, 45, 64, 65, 200, 1025, 30000 };

START_TEST(sends_arrive_whole)
{
	bool inlined = _i & 1;

	open_ends((struct shape){ 0 }, (struct shape){ .wide_cqes = _i & 2, .srq = _i & 4 });
	for (int i = 0; i < 5 * COUNT(sizes); i++) {
		uint32_t size = sizes[i % COUNT(sizes)];
		struct ibv_sge sge = bytes_at(&near, 3, size);
		struct ibv_send_wr wr = request(IBV_WR_SEND_WITH_IMM, &sge);
		struct ibv_wc wc;

		test_fill(near.buffer + 3, size, i);
		memset(far.buffer, 0, size + 1);
		wr.imm_data = i;
		wr.send_flags |= inlined && size <= 200 ? IBV_SEND_INLINE : 0;
		post_receive(&far, i, bytes_at(&far, 0, BUFFER_SIZE));
		perform(wr, IBV_WC_SUCCESS);
		wc = expect(far.cq, IBV_WC_SUCCESS);
		ck_assert(wc.wr_id == (uint64_t)i && wc.imm_data == (uint32_t)i);
		ck_assert(wc.byte_len == size && wc.qp_num == far.qp->qp_num);
		ck_assert_mem_eq(far.buffer, near.buffer + 3, size);
		ck_assert_int_eq(far.buffer[size], 0);
	}
}

/* The provider copies such a payload out when it polls, so until then the buffer is untouched. */
START_TEST(small_payloads_travel_in_the_completion)
{
	uint32_t most = _i ? 64 : 32;

	open_ends((struct shape){ 0 }, (struct shape){ .wide_cqes = _i });
	test_fill(near.buffer, 100, 1);
	for (uint32_t size = most; size <= most + 1; size++) {
		struct ibv_sge sge = bytes_at(&near, 0, size);

		far.buffer[0] = 0;
		post_receive(&far, 0, bytes_at(&far, 0, 100));
		perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
		ck_assert_int_eq(far.buffer[0], size == most ? 0 : near.buffer[0]);
		expect(far.cq, IBV_WC_SUCCESS);
		ck_assert_mem_eq(far.buffer, near.buffer, size);
	}
}

START_TEST(lists_are_gathered_and_scattered)
{
	struct ibv_sge from[3], to[3];
	struct ibv_recv_wr receive = { .sg_list = to, .num_sge = 3 }, *bad;
	struct ibv_send_wr wr;

	open_reliable();
	test_fill(near.buffer, 3000, 2);
	from[0] = bytes_at(&near, 0, 100);
	from[1] = bytes_at(&near, 1000, 1);
	from[2] = bytes_at(&near, 2000, 199);
	to[0] = bytes_at(&far, 2000, 50);
	to[1] = bytes_at(&far, 1000, 51);
	to[2] = bytes_at(&far, 0, 500);
	ck_assert_int_eq(ibv_post_recv(far.qp, &receive, &bad), 0);
	wr = request(IBV_WR_SEND, from);
	wr.num_sge = 3;
	perform(wr, IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).byte_len, 300);
	ck_assert_mem_eq(far.buffer + 2000, near.buffer, 50);
	ck_assert_mem_eq(far.buffer + 1000, near.buffer + 50, 50);
	ck_assert_int_eq(far.buffer[1050], near.buffer[1000]);
	ck_assert_mem_eq(far.buffer, near.buffer + 2000, 199);
}

/* With signal_all, short responses come back in the completion. */
START_TEST(a_read_returns_what_was_written)
{
	open_ends((struct shape){ .signal_all = _i }, (struct shape){ 0 });
	for (int i = 0; i < COUNT(sizes); i++) {
		struct ibv_sge out = bytes_at(&near, 0, sizes[i]);
		struct ibv_sge in = bytes_at(&near, BUFFER_SIZE / 2, sizes[i]);

		test_fill(near.buffer, sizes[i], i);
		post(near.qp, request(IBV_WR_RDMA_WRITE, &out));
		post(near.qp, request(IBV_WR_RDMA_READ, &in));
		ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
		ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).byte_len, sizes[i]);
		ck_assert_mem_eq(far.buffer, near.buffer, sizes[i]);
		ck_assert_mem_eq(near.buffer + BUFFER_SIZE / 2, near.buffer, sizes[i]);
	}
	test_expect_empty(far.cq);
}

START_TEST(a_write_with_immediate_takes_a_receive_but_not_its_buffer)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct ibv_wc wc;

	open_reliable();
	test_fill(near.buffer, 20, 3);
	sge = bytes_at(&near, 0, 20);
	wr = request(IBV_WR_RDMA_WRITE_WITH_IMM, &sge);
	wr.imm_data = 0x11223344;
	post_receive(&far, 9, bytes_at(&far, 100, 4));
	perform(wr, IBV_WC_SUCCESS);
	wc = expect(far.cq, IBV_WC_SUCCESS);
	ck_assert(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.byte_len == 20 && wc.wr_id == 9);
	ck_assert_uint_eq(wc.imm_data, 0x11223344);
	ck_assert_mem_eq(far.buffer, near.buffer, 20);
	ck_assert_int_eq(far.buffer[100], 0);
}

START_TEST(an_empty_write_needs_no_key)
{
	open_reliable();
	perform((struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
				      .send_flags = IBV_SEND_SIGNALED },
		IBV_WC_SUCCESS);
}

static uint64_t atomically(enum ibv_wr_opcode opcode, uint64_t compare_add, uint64_t swap)
{
	struct ibv_sge sge = bytes_at(&near, 0, sizeof(uint64_t));
	struct ibv_send_wr wr = request(opcode, &sge);

	wr.wr.atomic.compare_add = compare_add;
	wr.wr.atomic.swap = swap;
	perform(wr, IBV_WC_SUCCESS);
	return *(uint64_t *)near.buffer;
}

START_TEST(atomics_work_in_host_order)
{
	open_ends((struct shape){ .signal_all = _i }, (struct shape){ 0 });
	*(uint64_t *)far.buffer = 0xff;
	ck_assert_uint_eq(atomically(IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0), 0xff);
	ck_assert_uint_eq(atomically(IBV_WR_ATOMIC_CMP_AND_SWP, 0xff, 5), 0x101);
	ck_assert_uint_eq(atomically(IBV_WR_ATOMIC_CMP_AND_SWP, 0x101, 7), 0x101);
	ck_assert_uint_eq(*(uint64_t *)far.buffer, 7);
}

START_TEST(later_requests_wait_behind_one_that_finds_no_receive)
{
	struct ibv_send_wr send;
	struct ibv_sge sge;

	open_reliable();
	test_fill(near.buffer, 8, 4);
	sge = bytes_at(&near, 0, 8);
	send = request(IBV_WR_SEND, NULL);
	send.send_flags = 0;
	post(near.qp, send);
	post(near.qp, request(IBV_WR_RDMA_WRITE, &sge));
	/* A round trip the other way gives the device time to get it wrong. */
	post_receive(&near, 0, sge);
	post(far.qp, request(IBV_WR_SEND, NULL));
	expect(far.cq, IBV_WC_SUCCESS);
	ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	ck_assert_int_eq(far.buffer[0], 0);

	post_receive(&far, 0, bytes_at(&far, 100, 8));
	ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	ck_assert_mem_eq(far.buffer, near.buffer, 8);
	test_expect_empty(near.cq);
}

START_TEST(counters_wrap)
{
	enum {
		BATCH = 500,
		BLOCKS = 4
	};
	static struct ibv_send_wr list[BATCH];
	struct ibv_sge sge;

	open_ends((struct shape){ .depth = BATCH }, (struct shape){ 0 });
	sge = bytes_at(&near, 0, 200);
	for (int i = 0; i < BATCH; i++) {
		list[i] = request(IBV_WR_RDMA_WRITE, &sge);
		list[i].next = i + 1 < BATCH ? &list[i + 1] : NULL;
		list[i].send_flags = IBV_SEND_INLINE | (list[i].next ? 0 : IBV_SEND_SIGNALED);
	}
	for (int round = 0; round * BATCH * BLOCKS < 0x10000 + BATCH * BLOCKS; round++) {
		test_fill(near.buffer, 200, round);
		perform(list[0], IBV_WC_SUCCESS);
		ck_assert_mem_eq(far.buffer, near.buffer, 200);
	}
}

/* Most of these doorbells are overwritten before the device can sample them. */
START_TEST(qps_that_share_a_register_all_run)
{
	struct ibv_qp *qps[60];

	open_device(&near, 0, (struct shape){ .cq_entries = COUNT(qps) });
	for (int i = 0; i < COUNT(qps); i++) {
		qps[i] = create_qp(&near);
		bring_up(&near, qps[i], &near, qps[i]->qp_num);
	}
	for (int i = 0; i < COUNT(qps); i++)
		post(qps[i], (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
						   .send_flags = IBV_SEND_SIGNALED });
	for (int i = 0; i < COUNT(qps); i++)
		expect(near.cq, IBV_WC_SUCCESS);
	for (int i = 0; i < COUNT(qps); i++)
		ck_assert_int_eq(ibv_destroy_qp(qps[i]), 0);
}

static void *count_up(void *argument)
{
	const struct end *own = argument;
	struct ibv_sge sge = bytes_at(own, 8, 8);
	struct ibv_send_wr wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, &sge);

	wr.wr.atomic.compare_add = 1;
	for (int i = 0; i < ADDS_PER_THREAD; i++) {
		post(own->qp, wr);
		expect(own->cq, IBV_WC_SUCCESS);
	}
	return NULL;
}

/* Their BlueFlame copies interleave, also on one UAR. */
START_TEST(threads_post_side_by_side)
{
	pthread_t threads[6];
	struct end ends[6];

	open_device(&far, 1, (struct shape){ 0 });
	for (int i = 0; i < COUNT(ends); i++) {
		ends[i] = far;
		ck_assert((ends[i].cq = ibv_create_cq(far.context, 4, NULL, NULL, 0)));
		ends[i].qp = create_qp(&ends[i]);
		bring_up(&far, ends[i].qp, &far, ends[i].qp->qp_num);
	}
	for (int i = 0; i < COUNT(ends); i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, count_up, &ends[i]), 0);
	for (int i = 0; i < COUNT(ends); i++) {
		ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
		ck_assert(!ibv_destroy_qp(ends[i].qp) && !ibv_destroy_cq(ends[i].cq));
	}
	ck_assert_uint_eq(*(uint64_t *)far.buffer, COUNT(ends) * ADDS_PER_THREAD);
}

void add_reliable_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "reliable");

	tcase_add_loop_test(tests, sends_arrive_whole, 0, 8);
	tcase_add_loop_test(tests, small_payloads_travel_in_the_completion, 0, 2);
	tcase_add_test(tests, lists_are_gathered_and_scattered);
	tcase_add_loop_test(tests, a_read_returns_what_was_written, 0, 2);
	tcase_add_test(tests, a_write_with_immediate_takes_a_receive_but_not_its_buffer);
	tcase_add_test(tests, an_empty_write_needs_no_key);
	tcase_add_loop_test(tests, atomics_work_in_host_order, 0, 2);
	tcase_add_test(tests, later_requests_wait_behind_one_that_finds_no_receive);
	tcase_add_test(tests, counters_wrap);
	tcase_add_test(tests, qps_that_share_a_register_all_run);
	tcase_add_test(tests, threads_post_side_by_side);
}
