/* SPDX-License-Identifier: BSD-2-Clause */
/* The GPU API on threads of the CPU, from the first device to the last. */
#ifndef TESTS_GPU_SUITE_H
#define TESTS_GPU_SUITE_H

#include <support/rig.h>

#include "fake_gpu.h"

#define SUCCEEDS(call) ck_assert_msg(!(call), "%s: %s", #call, dv_last_error())

/* How a queue is asked to be, and what the GPU allows. */
enum setup {
	ANYTHING,
	NO_DMABUF,
	HOST_MEMORY,
	NO_IO,
	NO_IO_OR_DMABUF,
	SETUPS,
};

extern struct fake_gpu gpu;
extern struct dv_gpu_memory memory;
extern struct dv_queues near_queues, far_queues;
extern struct dv_gpu_queue gpu_queue;
extern struct dv_gpu_peer far_peer; /* far, as near sees it */

void create_queue(enum setup setup, uint32_t depth);
/* A case whose tests start with both ends' queues open, and must leave nothing on the GPU. */
TCase *gpu_case(Suite *suite, const char *name);

void add_setup_tests(Suite *suite);
void add_request_tests(Suite *suite);
void add_thread_tests(Suite *suite);

#endif
