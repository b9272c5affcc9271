/* SPDX-License-Identifier: BSD-2-Clause */
#include "suite.h"

struct fake_gpu gpu;
struct dv_gpu_memory memory;
struct dv_queues near_queues, far_queues;
struct dv_gpu_queue gpu_queue;
struct dv_gpu_peer far_peer;

static struct dv_peer to_far, to_near;

static void open_queues(void)
{
	const struct dv_queues_attr attr = { .send_depth = 8, .recv_depth = 8, .ack_timeout = 12 };
	const struct shape shape = { .bytes = BUFFER_SIZE, .access = TEST_ALL_ACCESS };

	gpu = (struct fake_gpu){ 0 };
	memory = fake_gpu_memory(&gpu);
	open_device(&near, 0, shape);
	open_device(&far, 1, near.efa ? shape : (struct shape){ 0 });
	SUCCEEDS(dv_queues_create(&near_queues, near.pd, &attr));
	SUCCEEDS(dv_queues_create(&far_queues, far.pd, &attr));
	SUCCEEDS(dv_peer_open(&to_far, &near_queues, &far_queues.address));
	SUCCEEDS(dv_peer_open(&to_near, &far_queues, &near_queues.address));
}

static void close_queues(void)
{
	dv_gpu_destroy(&gpu_queue);
	ck_assert_int_eq(gpu.blocks, 0);
	ck_assert_int_eq(gpu.mappings, 0);
	dv_peer_close(&to_far);
	dv_peer_close(&to_near);
	SUCCEEDS(dv_queues_destroy(&near_queues));
	SUCCEEDS(dv_queues_destroy(&far_queues));
	close_ends();
}

void create_queue(enum setup setup, uint32_t depth)
{
	gpu.no_dmabuf = setup == NO_DMABUF || setup == NO_IO_OR_DMABUF;
	gpu.no_io = setup == NO_IO || setup == NO_IO_OR_DMABUF;
	SUCCEEDS(dv_gpu_create(&gpu_queue, &near_queues, &memory, depth,
			       setup == HOST_MEMORY ? DV_GPU_HOST_MEMORY : 0));
	dv_gpu_peer_init(&far_peer, &gpu_queue, &to_far);
}

TCase *gpu_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, open_queues, close_queues);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("gpu");

	add_setup_tests(suite);
	add_request_tests(suite);
	add_thread_tests(suite);
	return suite;
}
