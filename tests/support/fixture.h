/* SPDX-License-Identifier: BSD-2-Clause */
/* What tests of either NIC start from. Each function fails the test rather than return an error. */
#ifndef TESTS_SUPPORT_FIXTURE_H
#define TESTS_SUPPORT_FIXTURE_H

#include <check.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

#include <verbs_setup.h>

#define TEST_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TEST_INLINE 32
#define TEST_ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

/* Each test program defines it. */
Suite *test_suite(void);
/* A new case of @suite. @setup and @teardown, which may be NULL, run with each of its tests. */
TCase *test_add_case(Suite *suite, const char *name, SFun setup, SFun teardown);

/* For a test that only some runs can pass. The others print that they left it out, and why. */
#define test_add_if(condition, tests, test) test_add_loop_if(condition, tests, test, 1)
#define test_add_loop_if(condition, tests, test, count)                                          \
	(test_runs_if(condition, #test, #condition) ? tcase_add_loop_test(tests, test, 0, count) \
						    : (void)0)
bool test_runs_if(bool condition, const char *name, const char *needs);

/* Whether `dverbs run` was told --provider stock. */
bool test_on_stock(void);
/* The device @name, or the first if NULL. It must be served by the provider that was asked for. */
struct ibv_context *test_open_device(const char *name);

struct ibv_pd *test_alloc_pd(struct ibv_context *context);
/* Registers @size new zeroed bytes that start a page; they are at mr->addr. */
struct ibv_mr *test_register(struct ibv_pd *pd, size_t size, unsigned int access);
/* Frees the bytes too. */
void test_deregister(struct ibv_mr *mr);

/* SRD or RC, not yet connected, with one SGE and TEST_INLINE bytes. NULL with errno on failure. */
struct ibv_qp *test_create_reliable_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth);

/* Bytes that differ for each seed and offset. */
void test_fill(void *bytes, size_t length, uint32_t seed);
void test_expect_filled(const void *bytes, size_t length, uint32_t seed);

/* For a loop that waits: naps, and fails the test after a minute. @turns starts at 0. */
void test_pause(unsigned int *turns, const char *waiting_for);
void test_wait(struct ibv_cq *cq, struct ibv_wc *completions, int count);
struct ibv_wc test_wait_for_status(struct ibv_cq *cq, enum ibv_wc_status status);
/* Lets the device catch up with all that was posted, and then finds nothing in @cq. */
void test_expect_empty(struct ibv_cq *cq);

bool test_is_readable(int fd);
/* These wait for the next event, and acknowledge it. */
void test_expect_cq_event(struct ibv_cq *cq);
void test_expect_event(struct ibv_context *context, enum ibv_event_type type);

#endif
