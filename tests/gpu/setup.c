/* SPDX-License-Identifier: BSD-2-Clause */
/* Where dv_gpu_create() puts a queue, and what it refuses. */
#include "suite.h"

#include <dverbs/gpu.cuh>

#define NOT_MADE(call, err, words)                                                    \
	do {                                                                          \
		ck_assert_int_eq(call, err);                                          \
		ck_assert_msg(strstr(dv_last_error(), words), "%s", dv_last_error()); \
		ck_assert(!gpu.blocks && !gpu.mappings);                              \
	} while (0)

static void expect_working(const struct dv_gpu_queue *which, uint64_t value)
{
	const struct dv_remote to = { (uintptr_t)far.buffer, far.mr->rkey };

	ck_assert_int_eq(dv_gpu_write64(which, &far_peer, value, to, 0), 0);
	ck_assert_int_eq(dv_gpu_wait(which, 0), 0);
	ck_assert_mem_eq(far.buffer, &value, sizeof(value));
}

/* GPU_PLACEMENT is what this device can do at best. */
START_TEST(it_takes_the_best_placement_that_works)
{
	const char *best = getenv("GPU_PLACEMENT") ?: "";
	const bool on_gpu = _i == ANYTHING || _i == NO_IO;

	create_queue(_i, 33);
	ck_assert_uint_eq(gpu_queue.depth, 64);
	ck_assert_int_eq(!!(gpu_queue.placement & DV_GPU_RING_ON_GPU),
			 on_gpu && strstr(best, "ring"));
	ck_assert_int_eq(!!(gpu_queue.placement & DV_GPU_CQ_ON_GPU), on_gpu && strstr(best, "cq"));
	ck_assert_int_eq(!!(gpu_queue.placement & DV_GPU_CPU_RINGS), gpu.no_io);
	ck_assert(fake_gpu_maps(&gpu, gpu_queue.doorbell));
	ck_assert_int_eq(fake_gpu_maps(&gpu, gpu_queue.ring),
			 !(gpu_queue.placement & DV_GPU_RING_ON_GPU));
	ck_assert_int_eq(fake_gpu_maps(&gpu, gpu_queue.cq),
			 !(gpu_queue.placement & DV_GPU_CQ_ON_GPU));
	if (!near.efa)
		ck_assert_int_eq(gpu_queue.system_fences, fake_gpu_maps(&gpu, gpu_queue.record));
	expect_working(&gpu_queue, 42);
}
END_TEST

/* They share pages of registers and of records, and the CPU's thread. */
START_TEST(queues_come_and_go_beside_each_other)
{
	struct dv_gpu_queue others[4];

	create_queue(_i, 32);
	for (int i = 0; i < COUNT(others); i++)
		SUCCEEDS(dv_gpu_create(&others[i], &near_queues, &memory, 32, 0));
	dv_gpu_destroy(&gpu_queue);
	for (int i = 0; i < COUNT(others); i++) {
		ck_assert(fake_gpu_maps(&gpu, others[i].doorbell));
		expect_working(&others[i], i + 1);
		dv_gpu_destroy(&others[i]);
	}
	create_queue(_i, 32);
	expect_working(&gpu_queue, 99);
}
END_TEST

static int map_from_another_file(void *context, void *host, size_t size, bool io, void **to)
{
	ck_assert_msg(!fake_gpu_maps(&gpu, host), "a page is mapped twice");
	return memory.map(context, host, size, io, to);
}

START_TEST(queues_from_two_source_files_share_their_pages)
{
	struct dv_gpu_memory other_memory = memory;
	struct dv_gpu_queue other;

	other_memory.map = map_from_another_file;
	create_queue(HOST_MEMORY, 32);
	SUCCEEDS(dv_gpu_create(&other, &near_queues, &other_memory, 32, DV_GPU_HOST_MEMORY));
	expect_working(&other, 1);
	dv_gpu_destroy(&other);
}
END_TEST

START_TEST(a_gpu_without_order_is_flushed_wherever_the_queue_lies)
{
	memory.orders_writes = false;
	create_queue(_i, 32);
	ck_assert_int_eq(dv_gpu_flush(&gpu_queue, 0), 0);
	ck_assert_uint_eq(gpu_queue.counts->completed, 1);
}
END_TEST

START_TEST(each_call_of_the_gpu_may_fail)
{
	unsigned int calls, refusals = 0;

	create_queue(_i, 32);
	calls = gpu.calls;
	for (gpu.failing = 1; gpu.failing <= calls; gpu.failing++) {
		dv_gpu_destroy(&gpu_queue);
		ck_assert(!gpu.blocks && !gpu.mappings);
		gpu.calls = 0;
		if (dv_gpu_create(&gpu_queue, &near_queues, &memory, 32, 0))
			refusals += !!strstr(dv_last_error(), "GPU");
		else
			expect_working(&gpu_queue, gpu.failing);
	}
	ck_assert_uint_ge(refusals, 3);
}
END_TEST

START_TEST(a_gpu_that_cannot_ring_is_told_the_setting)
{
	gpu.no_io = true;
	NOT_MADE(dv_gpu_create(&gpu_queue, &near_queues, &memory, 32, DV_GPU_NO_THREAD),
		 -EOPNOTSUPP, "PeerMappingOverride=1");
	gpu.no_host_mapping = true;
	NOT_MADE(dv_gpu_create(&gpu_queue, &near_queues, &memory, 32, 0), -EOPNOTSUPP,
		 "PeerMappingOverride=1");
}
END_TEST

START_TEST(wrong_arguments_are_named)
{
	const struct dv_queues_attr connected = { DV_CONNECTED, .send_depth = 1, .recv_depth = 1 };
	struct dv_gpu_memory partial = memory;
	struct dv_queues other = { 0 };

	partial.copy = NULL;
	NOT_MADE(dv_gpu_create(&gpu_queue, &near_queues, &memory, 31, 0), -EINVAL, "depth is 31");
	NOT_MADE(dv_gpu_create(&gpu_queue, &near_queues, &memory, 16385, 0), -EINVAL,
		 "depth is 16385");
	NOT_MADE(dv_gpu_create(&gpu_queue, &near_queues, &memory, 32, 4), -EOPNOTSUPP, "flags 0x4");
	NOT_MADE(dv_gpu_create(&gpu_queue, &near_queues, &partial, 32, 0), -EINVAL, "lacks");
	NOT_MADE(dv_gpu_create(&gpu_queue, &other, &memory, 32, 0), -EINVAL, "not been created");
	NOT_MADE(dv_gpu_check(&gpu_queue, NULL), -EINVAL, "not been created");
	NOT_MADE(dv_internal_gpu_create(&gpu_queue, &near_queues, &memory, 32, 0, 1), -EOPNOTSUPP,
		 "layout 1");
	SUCCEEDS(dv_queues_create(&other, near.pd, &connected));
	NOT_MADE(dv_gpu_create(&gpu_queue, &other, &memory, 32, 0), -EINVAL, "DV_RELIABLE");
	SUCCEEDS(dv_queues_destroy(&other));
}
END_TEST

void add_setup_tests(Suite *suite)
{
	TCase *tests = gpu_case(suite, "setup");

	tcase_add_loop_test(tests, it_takes_the_best_placement_that_works, 0, SETUPS);
	tcase_add_loop_test(tests, queues_come_and_go_beside_each_other, 0, SETUPS);
	tcase_add_test(tests, queues_from_two_source_files_share_their_pages);
	tcase_add_loop_test(tests, a_gpu_without_order_is_flushed_wherever_the_queue_lies, 0,
			    SETUPS);
	tcase_add_loop_test(tests, each_call_of_the_gpu_may_fail, 0, SETUPS);
	tcase_add_test(tests, a_gpu_that_cannot_ring_is_told_the_setting);
	tcase_add_test(tests, wrong_arguments_are_named);
}
