/* SPDX-License-Identifier: BSD-2-Clause */
/* Many QPs, in one process and in many. SCALE_QPS and SCALE_PROCESSES say how many. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "model.h"

enum {
	BUSY_QPS = 48, /* enough to overwrite each other's doorbells */
	TIMED_ROUNDS = 51,
};

struct crowd {
	struct end end;
	struct ibv_qp **qps;
	uint32_t count;
};

static uint32_t setting(const char *name)
{
	const char *value = getenv(name);

	ck_assert_msg(value, "%s is not set", name);
	return strtoul(value, NULL, 10);
}

/* QP i is connected to QP i ^ 1. */
static void gather(struct crowd *crowd, struct end *end, uint32_t count)
{
	*crowd = (struct crowd){ .end = *end, .count = count + count % 2 };
	ck_assert((crowd->qps = calloc(crowd->count, sizeof(struct ibv_qp *))));
	ck_assert((crowd->end.cq = ibv_create_cq(end->context, crowd->count, NULL, NULL, 0)));
	crowd->end.shape.depth = 1;
	for (uint32_t i = 0; i < crowd->count; i++)
		crowd->qps[i] = create_qp(&crowd->end);
	for (uint32_t i = 0; i < crowd->count; i++)
		bring_up(end, crowd->qps[i], end, crowd->qps[i ^ 1]->qp_num);
}

/* Every QP adds one to a counter. */
static void count_off(struct crowd *crowd)
{
	struct ibv_sge sge = bytes_at(&crowd->end, 8, 8);
	uint64_t *counter = (uint64_t *)crowd->end.buffer;
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.atomic = { (uintptr_t)counter, 1, 0, crowd->end.mr->rkey },
	};

	*counter = 0;
	for (uint32_t i = 0; i < crowd->count; i++)
		post(crowd->qps[i], wr);
	for (uint32_t i = 0; i < crowd->count; i++)
		expect(crowd->end.cq, IBV_WC_SUCCESS);
	ck_assert_uint_eq(*counter, crowd->count);
}

static void disperse(struct crowd *crowd)
{
	for (uint32_t i = 0; i < crowd->count; i++)
		ck_assert_int_eq(ibv_destroy_qp(crowd->qps[i]), 0);
	ck_assert_int_eq(ibv_destroy_cq(crowd->end.cq), 0);
	free(crowd->qps);
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* For the reader of the output: no test passes or fails by it. */
static void time_busy_qps(const char *company)
{
	double rounds[TIMED_ROUNDS];
	struct crowd busy;

	gather(&busy, &near, BUSY_QPS);
	for (int i = 0; i < TIMED_ROUNDS; i++) {
		struct timespec start, end;

		clock_gettime(CLOCK_MONOTONIC, &start);
		count_off(&busy);
		clock_gettime(CLOCK_MONOTONIC, &end);
		rounds[i] = (end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3;
	}
	disperse(&busy);
	qsort(rounds, TIMED_ROUNDS, sizeof(*rounds), by_value);
	printf("%d busy QPs, %s: a round takes %.0f us at best, %.0f us in the median\n", BUSY_QPS,
	       company, rounds[0], rounds[TIMED_ROUNDS / 2]);
	fflush(stdout);
}

START_TEST(one_process)
{
	struct crowd crowd;

	open_device(&near, 0, (struct shape){ 0 });
	time_busy_qps("alone");
	gather(&crowd, &near, setting("SCALE_QPS"));
	time_busy_qps("beside idle ones in their context");
	count_off(&crowd);
	disperse(&crowd);
}

static void be_one_of_many(uint32_t rank, uint32_t qps, int ready, int go)
{
	struct crowd crowd;
	struct end end;
	char byte;

	open_device(&end, rank % 2, (struct shape){ 0 });
	gather(&crowd, &end, qps);
	ck_assert(!close(ready) && !read(go, &byte, 1));
	count_off(&crowd);
	disperse(&crowd);
	close_end(&end);
	_exit(0);
}

START_TEST(many_processes)
{
	uint32_t processes = setting("SCALE_PROCESSES");
	int ready[2], go[2], status;
	char byte;

	open_device(&near, 0, (struct shape){ 0 });
	ck_assert(processes && !pipe(ready) && !pipe(go));
	for (uint32_t rank = 0; rank < processes; rank++) {
		if (!fork()) {
			close(go[1]);
			be_one_of_many(rank, setting("SCALE_QPS") / processes + 1, ready[1], go[0]);
		}
	}
	ck_assert(!close(ready[1]) && !read(ready[0], &byte, 1));
	time_busy_qps("beside idle ones in other processes");
	close(go[1]);
	for (uint32_t rank = 0; rank < processes; rank++)
		ck_assert(wait(&status) > 0 && status == 0);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 scale");
	TCase *tests = add_case(suite, "scale");

	tcase_add_test(tests, one_process);
	tcase_add_test(tests, many_processes);
	return suite;
}
