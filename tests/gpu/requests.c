/* SPDX-License-Identifier: BSD-2-Clause */
/* What one thread sees of each call. */
#include "suite.h"

#include <dverbs/gpu.cuh>

static struct dv_buf here(size_t offset, uint32_t len)
{
	return (struct dv_buf){ (uintptr_t)near.buffer + offset, len, near.mr->lkey };
}

static struct dv_remote there(size_t offset)
{
	return (struct dv_remote){ (uintptr_t)far.buffer + offset, far.mr->rkey };
}

START_TEST(a_full_queue_refuses_until_it_is_polled)
{
	const uint32_t flags = _i ? DV_GPU_OWNED : 0;
	const uint64_t *words = (const uint64_t *)far.buffer;
	unsigned int turns = 0;

	create_queue(ANYTHING, 32);
	for (uint64_t i = 0; i < 32; i++)
		ck_assert_int_eq(dv_gpu_write64(&gpu_queue, &far_peer, i + 1, there(8 * i), flags),
				 0);
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(dv_gpu_write64(&gpu_queue, &far_peer, 7, there(0), flags),
				 -EAGAIN);
	while (dv_gpu_write64(&gpu_queue, &far_peer, 33, there(256), flags) == -EAGAIN) {
		ck_assert_int_eq(dv_gpu_poll(&gpu_queue), 0);
		test_pause(&turns, "room");
	}
	ck_assert_int_eq(dv_gpu_wait(&gpu_queue, flags), 0);
	for (uint64_t i = 0; i <= 32; i++)
		ck_assert_uint_eq(words[i], i + 1);
	ck_assert_int_eq(gpu_queue.counts->room, 32);
}
END_TEST

START_TEST(an_immediate_reaches_the_peers_host)
{
	struct dv_completion done;
	unsigned int turns = 0;

	create_queue(_i, 32);
	test_fill(near.buffer, 100, 1);
	SUCCEEDS(dv_rq_recv(&far_queues.rq,
			    (struct dv_buf){ (uintptr_t)far.buffer + 4096, 8, far.mr->lkey }, 5));
	dv_rq_ring(&far_queues.rq);
	ck_assert_int_eq(
		dv_gpu_write_imm(&gpu_queue, &far_peer, here(0, 100), there(0), 0x01020304, 0), 0);
	while (!dv_cq_poll(&far_queues.cq, &done, 1))
		test_pause(&turns, "the immediate");
	ck_assert(!done.status && done.kind == DV_WRITTEN && done.id == 5 && done.len == 100);
	ck_assert_uint_eq(done.imm, 0x01020304);
	test_expect_filled(far.buffer, 100, 1);
	ck_assert_int_eq(dv_gpu_wait(&gpu_queue, 0), 0);
}
END_TEST

START_TEST(atomics_work_where_the_nic_has_them)
{
	const uint64_t *old = (const uint64_t *)near.buffer;
	uint64_t *word = (uint64_t *)far.buffer;
	const int expected = near.efa ? -EOPNOTSUPP : 0;

	create_queue(ANYTHING, 32);
	*word = 40;
	ck_assert_int_eq(!!(gpu_queue.caps & DV_CAN_ATOMIC), !near.efa);
	ck_assert_int_eq(dv_gpu_fetch_add(&gpu_queue, &far_peer, here(0, 8), there(0), 2, 0),
			 expected);
	ck_assert_int_eq(dv_gpu_wait(&gpu_queue, 0), 0);
	ck_assert_int_eq(dv_gpu_cmp_swap(&gpu_queue, &far_peer, here(8, 8), there(0), 42, 7, 0),
			 expected);
	ck_assert_int_eq(dv_gpu_cmp_swap(&gpu_queue, &far_peer, here(16, 8), there(0), 1, 9, 0),
			 expected);
	ck_assert_int_eq(dv_gpu_cmp_swap(&gpu_queue, &far_peer, here(0, 4), there(0), 7, 9, 0),
			 expected ?: -EMSGSIZE);
	ck_assert_int_eq(dv_gpu_wait(&gpu_queue, 0), 0);
	ck_assert_uint_eq(*word, near.efa ? 40 : 7);
	ck_assert(near.efa || (old[0] == 40 && old[1] == 42));
}
END_TEST

START_TEST(too_long_a_request_takes_no_slot)
{
	create_queue(ANYTHING, 32);
	ck_assert_int_eq(
		dv_gpu_write(&gpu_queue, &far_peer, here(0, gpu_queue.max_rdma + 1), there(0), 0),
		-EMSGSIZE);
	ck_assert_int_eq(
		dv_gpu_read(&gpu_queue, &far_peer, here(0, UINT32_MAX), there(0), DV_GPU_WARP),
		-EMSGSIZE);
	ck_assert_uint_eq(gpu_queue.counts->reserved, 0);
}
END_TEST

START_TEST(a_read_is_flushed_once_if_the_gpu_needs_it)
{
	memory.orders_writes = _i;
	create_queue(ANYTHING, 32);
	test_fill(far.buffer, 64, 2);
	ck_assert_int_eq(dv_gpu_write(&gpu_queue, &far_peer, here(64, 8), there(64), 0), 0);
	ck_assert_int_eq(dv_gpu_wait(&gpu_queue, 0), 0);
	ck_assert_uint_eq(gpu_queue.counts->completed, 1);
	ck_assert_int_eq(dv_gpu_read(&gpu_queue, &far_peer, here(0, 64), there(0), 0), 0);
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(dv_gpu_wait(&gpu_queue, 0), 0);
		ck_assert_uint_eq(gpu_queue.counts->completed, memory.orders_writes ? 2 : 3);
	}
	test_expect_filled(near.buffer, 64, 2);
}
END_TEST

START_TEST(a_failure_stops_the_queue_and_reaches_both_sides)
{
	const uint64_t *signal = (const uint64_t *)(far.buffer + 64);
	struct dv_remote closed = there(0);
	struct dv_completion failed;
	int vendor;

	create_queue(_i, 32);
	closed.rkey ^= 0x5500;
	ck_assert_int_eq(dv_gpu_check(&gpu_queue, &failed), 0);
	ck_assert_int_eq(dv_gpu_failure(&gpu_queue, &vendor), IBV_WC_SUCCESS);
	ck_assert_int_eq(dv_gpu_write(&gpu_queue, &far_peer, here(0, 8), there(8), 0), 0);
	ck_assert_int_eq(dv_gpu_write(&gpu_queue, &far_peer, here(0, 8), closed, 0), 0);
	ck_assert_int_eq(dv_gpu_write(&gpu_queue, &far_peer, here(0, 8), there(16), 0), 0);
	ck_assert_int_eq(dv_gpu_signal(&gpu_queue, &far_peer, 1, there(64), 0), -EIO);
	ck_assert_uint_eq(*signal, 0);

	ck_assert_int_eq(dv_gpu_write(&gpu_queue, &far_peer, here(0, 8), there(0), 0), -EIO);
	ck_assert_int_eq(dv_gpu_poll(&gpu_queue), -EIO);
	ck_assert_int_eq(dv_gpu_wait(&gpu_queue, 0), -EIO);
	ck_assert_int_eq(dv_gpu_wait_signal(&gpu_queue, signal, 1, 0), -EIO);
	ck_assert_int_eq(dv_gpu_failure(&gpu_queue, &vendor), IBV_WC_REM_ACCESS_ERR);
	ck_assert_int_eq(dv_gpu_check(&gpu_queue, &failed), -EIO);
	ck_assert(failed.status == IBV_WC_REM_ACCESS_ERR && failed.vendor == vendor);
	if (near.efa)
		ck_assert_int_eq(vendor, DV_EFA_BAD_RKEY);
	ck_assert(strstr(dv_last_error(), dv_explain(gpu_queue.nic, failed.status, vendor)));
}
END_TEST

void add_request_tests(Suite *suite)
{
	TCase *tests = gpu_case(suite, "requests");

	tcase_add_loop_test(tests, a_full_queue_refuses_until_it_is_polled, 0, 2);
	tcase_add_loop_test(tests, an_immediate_reaches_the_peers_host, 0, SETUPS);
	tcase_add_test(tests, atomics_work_where_the_nic_has_them);
	tcase_add_test(tests, too_long_a_request_takes_no_slot);
	tcase_add_loop_test(tests, a_read_is_flushed_once_if_the_gpu_needs_it, 0, 2);
	tcase_add_loop_test(tests, a_failure_stops_the_queue_and_reaches_both_sides, 0, SETUPS);
}
