/* SPDX-License-Identifier: BSD-2-Clause */
/* Many posters on one queue. GPU_POSTS sets the number of requests in the soak. */
#include "suite.h"

#include <pthread.h>

enum {
	POSTERS = 8,
	LANES = 4,
	SHORT_RUN = 6, /* rounds */
};

/* Four threads in step stand in for a warp. */
static struct warp {
	pthread_barrier_t barrier;
	uint32_t offered[LANES];
} warps[POSTERS / LANES];

static __thread uint32_t thread_number;

static void sync_warp(void)
{
	pthread_barrier_wait(&warps[thread_number / LANES].barrier);
}

/* The OR of all lanes' values. */
static uint32_t combine(uint32_t value)
{
	uint32_t *offered = warps[thread_number / LANES].offered;

	offered[thread_number % LANES] = value;
	sync_warp();
	for (int lane = 0; lane < LANES; lane++)
		value |= offered[lane];
	sync_warp();
	return value;
}

#define dv_gpu_lane() (thread_number % LANES)
#define dv_gpu_ballot(vote) combine((uint32_t) !!(vote) << dv_gpu_lane())
#define dv_gpu_from_first_lane(value) combine(dv_gpu_lane() ? 0 : (value))
#define dv_gpu_sync_warp() sync_warp()

#include "traffic.h"

static const struct sharing {
	uint32_t flags, posters;
} sharings[] = {
	{ 0, POSTERS },
	{ DV_GPU_BLOCK, POSTERS },
	{ DV_GPU_OWNED, 1 },
	{ DV_GPU_WARP, POSTERS },
	{ DV_GPU_WARP | DV_GPU_OWNED, LANES },
};

static struct traffic traffic;
static uint32_t flags;

static void *run_poster(void *given)
{
	thread_number = (uintptr_t)given;
	run_traffic(&traffic, thread_number, flags);
	return NULL;
}

/* Both NICs reach the same posters, which lie in far's buffer. */
static void run(const struct sharing *sharing, uint32_t rounds, uint32_t rkey)
{
	struct ibv_mr *mr = ibv_reg_mr(near.pd, far.buffer, BUFFER_SIZE, IBV_ACCESS_LOCAL_WRITE);
	pthread_t threads[POSTERS];

	static_assert(POSTERS * sizeof(struct poster) <= BUFFER_SIZE, "the posters fit");
	ck_assert_ptr_nonnull(mr);
	traffic = (struct traffic){
		gpu_queue, far_peer, (struct poster *)far.buffer, (uintptr_t)far.buffer, mr->lkey,
		rkey,	   rounds
	};
	flags = sharing->flags;
	for (int i = 0; i < COUNT(warps); i++)
		pthread_barrier_init(&warps[i].barrier, NULL, LANES);
	for (uintptr_t i = 0; i < sharing->posters; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, run_poster, (void *)i), 0);
	for (uint32_t i = 0; i < sharing->posters; i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
}

/* Returns how often the queue was full. */
static uint64_t run_and_check(const struct sharing *sharing, uint32_t rounds)
{
	uint64_t times_full = 0;

	run(sharing, rounds, far.mr->rkey);
	SUCCEEDS(dv_gpu_check(&gpu_queue, NULL));
	for (uint32_t i = 0; i < sharing->posters; i++) {
		ck_assert_int_eq(traffic.posters[i].error, 0);
		ck_assert_uint_eq(traffic.posters[i].wrong_bytes, 0);
		ck_assert_uint_eq(traffic.posters[i].signal, rounds);
		times_full += traffic.posters[i].times_full;
	}
	ck_assert_uint_eq(traffic.posters->sum, near.efa ? 0 : (uint64_t)rounds * sharing->posters);
	ck_assert_uint_eq(gpu_queue.counts->completed, gpu_queue.counts->reserved);
	ck_assert_uint_eq(gpu_queue.counts->room, gpu_queue.depth);
	return times_full;
}

START_TEST(each_way_of_sharing_moves_every_byte)
{
	create_queue(ANYTHING, 32);
	run_and_check(&sharings[_i], SHORT_RUN);
}
END_TEST

START_TEST(each_placement_moves_every_byte)
{
	create_queue(_i, 32);
	run_and_check(&sharings[0], SHORT_RUN);
}
END_TEST

START_TEST(a_failure_ends_every_poster)
{
	create_queue(ANYTHING, 32);
	run(&sharings[_i], SHORT_RUN, far.mr->rkey ^ 0x5500);
	for (uint32_t i = 0; i < sharings[_i].posters; i++)
		ck_assert_int_eq(traffic.posters[i].error, -EIO);
	ck_assert_int_eq(dv_gpu_check(&gpu_queue, NULL), -EIO);
}
END_TEST

/*
 * The NIC's counts wrap at 16 bits, so it cannot tell that ours start just short of their own wrap.
 * The CPU's thread could.
 */
START_TEST(a_long_run_passes_every_wrap)
{
	const uint32_t posts = strtoul(getenv("GPU_POSTS") ?: "0", NULL, 10);
	const uint32_t start = _i == ANYTHING ? -0x10000 : 0;
	struct dv_gpu_counts *counts;

	create_queue(_i, 32);
	counts = gpu_queue.counts;
	counts->reserved = counts->rung = counts->consumed = counts->completed = start;
	ck_assert_uint_gt(run_and_check(&sharings[0], posts / POSTERS / POSTS_A_ROUND + 1), 0);
	ck_assert_uint_ge(counts->completed - start, posts);
}
END_TEST

void add_thread_tests(Suite *suite)
{
	TCase *tests = gpu_case(suite, "threads"), *soak = gpu_case(suite, "soak");
	const enum setup setup = getenv("GPU_CPU_RINGS") ? NO_IO : ANYTHING;

	tcase_add_loop_test(tests, each_way_of_sharing_moves_every_byte, 0, COUNT(sharings));
	tcase_add_loop_test(tests, each_placement_moves_every_byte, ANYTHING + 1, SETUPS);
	tcase_add_loop_test(tests, a_failure_ends_every_poster, 0, COUNT(sharings));
	if (test_runs_if(getenv("GPU_POSTS"), "a_long_run_passes_every_wrap", "GPU_POSTS"))
		tcase_add_loop_test(soak, a_long_run_passes_every_wrap, setup, setup + 1);
}
