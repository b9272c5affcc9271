/* SPDX-License-Identifier: BSD-2-Clause */
#include <support/fixture.h>

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum {
	SHORT_NAPS = 1000,
	LONG_NAPS = 60000,
};

TCase *test_add_case(Suite *suite, const char *name, SFun setup, SFun teardown)
{
	TCase *tests = tcase_create(name);

	tcase_add_checked_fixture(tests, setup, teardown);
	suite_add_tcase(suite, tests);
	return tests;
}

bool test_runs_if(bool condition, const char *name, const char *needs)
{
	if (!condition) {
		printf("left out: %s, which needs %s\n", name, needs);
		fflush(stdout); /* or each forked test would print it again */
	}
	return condition;
}

bool test_on_stock(void)
{
	const char *provider = getenv("DVERBS_PROVIDER");

	ck_assert_msg(provider, "this test has to run under `dverbs run`");
	return !strcmp(provider, "stock");
}

struct ibv_context *test_open_device(const char *name)
{
	struct ibv_context *context;

	ck_assert_msg(!open_verbs_context(&context, name, test_on_stock()), "%s", setup_error());
	return context;
}

struct ibv_pd *test_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);

	ck_assert_msg(pd, "ibv_alloc_pd: %s", strerror(errno));
	return pd;
}

struct ibv_mr *test_register(struct ibv_pd *pd, size_t size, unsigned int access)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	ck_assert_ptr_ne(bytes, MAP_FAILED);
	mr = ibv_reg_mr(pd, bytes, size, access);
	ck_assert_msg(mr, "ibv_reg_mr: %s", strerror(errno));
	return mr;
}

void test_deregister(struct ibv_mr *mr)
{
	void *bytes = mr->addr;
	size_t size = mr->length;

	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
	munmap(bytes, size);
}

struct ibv_qp *test_create_reliable_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp_init_attr_ex attr = usual_qp_attr(
		pd, cq, depth, TEST_INLINE,
		IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE);

	return create_reliable_qp(&attr);
}

static uint8_t pattern(size_t offset, uint32_t seed)
{
	return (uint32_t)((offset + 1) * (2 * seed + 1) * 0x9e3779b1U) >> 24;
}

void test_fill(void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = pattern(i, seed);
}

/* A passing ck_assert costs a system call, so loops test for themselves. */
void test_expect_filled(const void *bytes, size_t length, uint32_t seed)
{
	for (size_t i = 0; i < length; i++)
		if (((const uint8_t *)bytes)[i] != pattern(i, seed))
			ck_abort_msg("byte %zu of %zu is %#x, not %#x", i, length,
				     ((const uint8_t *)bytes)[i], pattern(i, seed));
}

void test_pause(unsigned int *turns, const char *waiting_for)
{
	struct timespec nap = { .tv_nsec = *turns < SHORT_NAPS ? 1000 : 1000000 };

	if (++*turns > SHORT_NAPS + LONG_NAPS)
		ck_abort_msg("gave up waiting for %s", waiting_for);
	nanosleep(&nap, NULL);
}

void test_wait(struct ibv_cq *cq, struct ibv_wc *completions, int count)
{
	unsigned int turns = 0;

	for (int done = 0, polled; done < count; done += polled) {
		polled = ibv_poll_cq(cq, count - done, completions + done);
		if (polled < 0)
			ck_abort_msg("ibv_poll_cq returned %d", polled);
		if (!polled)
			test_pause(&turns, "a completion");
	}
}

struct ibv_wc test_wait_for_status(struct ibv_cq *cq, enum ibv_wc_status status)
{
	struct ibv_wc completion;

	test_wait(cq, &completion, 1);
	if (completion.status != status)
		ck_abort_msg("request %ju ended with '%s' (vendor code %u), not '%s'",
			     (uintmax_t)completion.wr_id, ibv_wc_status_str(completion.status),
			     completion.vendor_err, ibv_wc_status_str(status));
	return completion;
}

/*
 * Without --strict, a post returns before the device has seen it. The device goes round all
 * doorbells, so two messages in a row on a QP of our own leave it time for every earlier one. They
 * use a new context, so that they overwrite no doorbell and take no number that a test counts on.
 */
static void let_device_catch_up(struct ibv_device *nic)
{
	uint64_t word = 0;
	struct ibv_sge sge = { (uintptr_t)&word, sizeof(word), 0 };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &sge, .num_sge = 1 };
	struct ibv_send_wr *bad, send = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_qp_init_attr_ex attr;
	struct verbs_device own;
	struct ibv_wc done[2];
	struct ibv_qp *qp;

	ck_assert_msg(!open_verbs_device(&own, nic->name, test_on_stock(), &word, sizeof(word)),
		      "%s", setup_error());
	attr = usual_qp_attr(own.pd, ibv_create_cq(own.context, 4, NULL, NULL, 0), 2, 0, 0);
	ck_assert((qp = create_reliable_qp(&attr)) && !connect_qp(qp, &own.path, qp->qp_num));
	send.wr.ud =
		(typeof(send.wr.ud)){ ibv_create_ah(own.pd, &own.path), qp->qp_num, SETUP_QKEY };
	sge.lkey = own.mr->lkey;
	for (int i = 0; i < 2; i++) {
		ck_assert(!ibv_post_recv(qp, &receive, &bad_receive) &&
			  !ibv_post_send(qp, &send, &bad));
		test_wait(qp->send_cq, done, 2);
	}
	ck_assert(!ibv_destroy_qp(qp) && !ibv_destroy_cq(attr.send_cq) &&
		  !ibv_destroy_ah(send.wr.ud.ah));
	close_verbs_device(&own);
}

void test_expect_empty(struct ibv_cq *cq)
{
	struct ibv_wc completion;

	let_device_catch_up(cq->context->device);
	ck_assert_int_eq(ibv_poll_cq(cq, 1, &completion), 0);
}

bool test_is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

void test_expect_cq_event(struct ibv_cq *cq)
{
	struct ibv_cq *woken;
	void *unused;

	ck_assert_int_eq(ibv_get_cq_event(cq->channel, &woken, &unused), 0);
	ibv_ack_cq_events(woken, 1);
	ck_assert_ptr_eq(woken, cq);
}

void test_expect_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	ck_assert_int_eq(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	ck_assert_str_eq(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
}
