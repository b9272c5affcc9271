/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the simulated EFA is as unforgiving as a real one. Each case has its profile. */
#include <sys/mman.h>
#include <unistd.h>

#include <dverbs/hw/efa_format.h>
#include <support/rig.h>

enum {
	TRIES = 100,
	LONG_WRITE = 16 << 10,
};

static void open_writable(void)
{
	const struct shape shape = { .access = TEST_ALL_ACCESS, .depth = 256 };

	open_ends(shape, shape);
}

static struct ibv_qp_ex *begin(void)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

/* Reads and writes are of the start of far's buffer. */
static void stage(struct ibv_qp_ex *qp, enum ibv_wr_opcode opcode, struct ibv_sge sge)
{
	if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, far.mr->rkey, (uintptr_t)far.buffer);
	else if (opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, far.mr->rkey, (uintptr_t)far.buffer);
	else
		ibv_wr_send(qp);
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	ibv_wr_set_ud_addr(qp, near.ah, near.peer_qpn, QKEY);
}

static void ring(struct ibv_qp_ex *qp)
{
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
}

static void post_one(enum ibv_wr_opcode opcode, struct ibv_sge sge)
{
	struct ibv_qp_ex *qp = begin();

	stage(qp, opcode, sge);
	ring(qp);
}

static void expect_code(struct end *end, enum dv_efa_status code)
{
	struct ibv_wc done;

	test_wait(end->cq, &done, 1);
	ck_assert_uint_eq(done.vendor_err, code);
}

/* The late request lands by the clock, so a nap before looking would hide it. */
static void spin_for_receive(void)
{
	struct ibv_wc done;

	while (!ibv_poll_cq(far.cq, 1, &done))
		continue;
	ck_assert_int_eq(done.status, IBV_WC_SUCCESS);
}

/* With one doorbell, and with two. */
START_TEST(a_flag_overtakes_its_data)
{
	volatile const uint8_t *target = far.buffer;
	int stale = 0;

	for (int try = 1; try <= TRIES; try++) {
		struct ibv_qp_ex *qp;

		near.buffer[0] = try;
		post_receive(&far, 0, bytes_at(&far, 64, 8));
		qp = begin();
		stage(qp, IBV_WR_RDMA_WRITE, bytes_at(&near, 0, 1));
		if (_i) {
			ring(qp);
			begin();
		}
		stage(qp, IBV_WR_SEND, bytes_at(&near, 64, 8));
		ring(qp);
		spin_for_receive();
		stale += *target != try;
		expect_code(&near, DV_EFA_OK);
		expect_code(&near, DV_EFA_OK);
		ck_assert_uint_eq(*target, try);
	}
	ck_assert_int_ge(stale, TRIES / 20);
}
END_TEST

START_TEST(a_send_overtakes_the_read_that_fills_it)
{
	int stale = 0;

	for (int try = 1; try <= TRIES; try++) {
		far.buffer[0] = try;
		post_receive(&far, 0, bytes_at(&far, 64, 1));
		post_one(IBV_WR_RDMA_READ, bytes_at(&near, 0, 1));
		post_one(IBV_WR_SEND, bytes_at(&near, 0, 1));
		expect_code(&far, DV_EFA_OK);
		stale += far.buffer[64] != try;
		expect_code(&near, DV_EFA_OK);
		expect_code(&near, DV_EFA_OK);
	}
	ck_assert_int_ge(stale, TRIES / 20);
}
END_TEST

START_TEST(the_last_byte_of_a_write_comes_before_the_first)
{
	volatile const uint8_t *target = far.buffer;
	int torn = 0;

	for (int try = 1; try <= TRIES; try++) {
		memset(near.buffer, try, LONG_WRITE);
		post_one(IBV_WR_RDMA_WRITE, bytes_at(&near, 0, LONG_WRITE));
		while (target[LONG_WRITE - 1] != try)
			continue;
		torn += *target != try;
		expect_code(&near, DV_EFA_OK);
		ck_assert_mem_eq(far.buffer, near.buffer, LONG_WRITE);
	}
	ck_assert_int_gt(torn, 0);
}
END_TEST

/* The send waits for a receive, so it is still outstanding. */
START_TEST(destroying_another_ah_of_the_gid_aborts_a_request)
{
	struct ibv_ah *other = ibv_create_ah(near.pd, &far.address);

	post_one(IBV_WR_SEND, bytes_at(&near, 0, 8));
	ck_assert_int_eq(ibv_destroy_ah(other), 0);
	expect_code(&near, DV_EFA_FLUSHED);
	post_one(IBV_WR_RDMA_WRITE, bytes_at(&near, 0, 8));
	expect_code(&near, DV_EFA_OK);
}
END_TEST

START_TEST(an_ah_of_another_gid_or_pd_aborts_nothing)
{
	struct ibv_pd *pd = test_alloc_pd(near.context);

	post_one(IBV_WR_SEND, bytes_at(&near, 0, 8));
	ck_assert_int_eq(ibv_destroy_ah(ibv_create_ah(near.pd, &near.address)), 0);
	ck_assert_int_eq(ibv_destroy_ah(ibv_create_ah(pd, &far.address)), 0);
	post_receive(&far, 0, bytes_at(&far, 0, 8));
	expect_code(&near, DV_EFA_OK);
	ibv_dealloc_pd(pd);
}
END_TEST

START_TEST(an_empty_request_needs_a_valid_key)
{
	post_one(IBV_WR_RDMA_WRITE, (struct ibv_sge){ .lkey = near.mr->lkey + 1000 });
	expect_code(&near, DV_EFA_BAD_LKEY);
	post_one(IBV_WR_RDMA_WRITE, bytes_at(&near, 0, 0));
	expect_code(&near, DV_EFA_OK);
}
END_TEST

START_TEST(a_read_between_generations_fails)
{
	const struct shape shape = { .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ };

	open_ends(shape, shape);
	post_one(IBV_WR_RDMA_READ, bytes_at(&near, 0, 8));
	expect_code(&near, DV_EFA_FEATURE_MISMATCH);
	post_receive(&far, 0, bytes_at(&far, 0, 8));
	post_one(IBV_WR_SEND, bytes_at(&near, 0, 8));
	expect_code(&near, DV_EFA_OK);
}
END_TEST

START_TEST(a_hung_device_gives_no_sign)
{
	struct ibv_port_attr port;

	post_one(IBV_WR_RDMA_WRITE, bytes_at(&near, 0, 8));
	expect_code(&near, DV_EFA_OK);
	post_one(IBV_WR_RDMA_WRITE, bytes_at(&near, 0, 8));
	ck_assert_int_eq(ibv_poll_cq(near.cq, 1, &(struct ibv_wc){ 0 }), 0); /* under --strict */
	ck_assert(!test_is_readable(near.context->async_fd));
	ck_assert(!ibv_query_port(near.context, 1, &port) && port.state == IBV_PORT_ACTIVE);
}
END_TEST

START_TEST(memory_that_the_cpu_cannot_touch_is_registered)
{
	const size_t size = sysconf(_SC_PAGESIZE);
	const int fd = memfd_create("gpu", 0);
	uint8_t bytes[64];
	struct ibv_mr *mr;
	void *pointer;

	ck_assert_int_eq(ftruncate(fd, size), 0);
	pointer = mmap(NULL, size, PROT_NONE, MAP_SHARED, fd, 0);
	ck_assert_ptr_null(ibv_reg_mr(far.pd, pointer, size, IBV_ACCESS_LOCAL_WRITE));
	ck_assert((mr = ibv_reg_mr(near.pd, pointer, size, IBV_ACCESS_LOCAL_WRITE)));
	test_fill(far.buffer, sizeof(bytes), 7);
	post_one(IBV_WR_RDMA_READ, (struct ibv_sge){ (uintptr_t)pointer, sizeof(bytes), mr->lkey });
	expect_code(&near, DV_EFA_OK);
	ck_assert_int_eq(pread(fd, bytes, sizeof(bytes), 0), sizeof(bytes));
	test_expect_filled(bytes, sizeof(bytes), 7);
	ibv_dereg_mr(mr);
}
END_TEST

/* efa_reports.sh reads what the simulator says of the next four. */
/* Each write has landed before the next is posted, so the device never sees a burst. */
START_TEST(overflow_a_cq)
{
	const struct shape shape = { .access = TEST_ALL_ACCESS,
				     .depth = 1024,
				     .cq_entries = strtol(getenv("CQ_ENTRIES") ?: "16", NULL, 10) };

	open_ends(shape, shape);
	for (uint32_t i = 1; i <= 600; i++) {
		memcpy(near.buffer, &i, sizeof(i));
		post_one(IBV_WR_RDMA_WRITE, bytes_at(&near, 0, sizeof(i)));
		for (unsigned int turns = 0; *(volatile uint32_t *)far.buffer != i;)
			test_pause(&turns, "a write");
		if (getenv("POLL"))
			expect_code(&near, DV_EFA_OK);
	}
}
END_TEST

START_TEST(post_more_receives_than_the_cq_holds)
{
	open_ends((struct shape){ .depth = 1024 },
		  (struct shape){ .depth = 1024, .cq_entries = 512 });
	for (int i = 0; i < 600; i++)
		post_receive(&far, i, bytes_at(&far, 0, 8));
	for (int i = 0; i < 600; i++) {
		post_one(IBV_WR_SEND, bytes_at(&near, 0, 8));
		expect_code(&far, DV_EFA_OK);
	}
}
END_TEST

START_TEST(destroy_a_busy_qp)
{
	post_receive(&near, 0, bytes_at(&near, 0, 8));
	post_one(IBV_WR_SEND, bytes_at(&near, 0, 8));
	ck_assert_int_eq(ibv_destroy_qp(near.qp), 0);
	near.qp = NULL;
}
END_TEST

START_TEST(send_to_another_host)
{
	union ibv_gid gid = far.address.grh.dgid;

	gid.raw[12] ^= 0x55;
	aim(&near, gid, 1);
	for (int i = 0; i < 3; i++) {
		post_one(IBV_WR_SEND, bytes_at(&near, 0, 8));
		expect_code(&near, DV_EFA_PEER_UNREACHABLE);
	}
}
END_TEST

static TCase *add_open_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, open_writable, close_ends);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("EFA as it is");
	TCase *tests = add_open_case(suite, "order");

	tcase_add_loop_test(tests, a_flag_overtakes_its_data, 0, 2);
	tcase_add_test(tests, a_send_overtakes_the_read_that_fills_it);
	tcase_add_test(tests, the_last_byte_of_a_write_comes_before_the_first);

	tests = add_open_case(suite, "rules");
	tcase_add_test(tests, destroying_another_ah_of_the_gid_aborts_a_request);
	tcase_add_test(tests, an_ah_of_another_gid_or_pd_aborts_nothing);
	tcase_add_test(tests, an_empty_request_needs_a_valid_key);
	tcase_add_test(tests, memory_that_the_cpu_cannot_touch_is_registered);

	tcase_add_test(add_case(suite, "generations"), a_read_between_generations_fails);
	tcase_add_test(add_open_case(suite, "hang"), a_hung_device_gives_no_sign);
	tcase_add_test(add_case(suite, "overflow"), overflow_a_cq);
	tcase_add_test(add_case(suite, "burst"), post_more_receives_than_the_cq_holds);
	tcase_add_test(add_open_case(suite, "other-host"), send_to_another_host);
	tcase_add_test(add_open_case(suite, "destroy"), destroy_a_busy_qp);
	return suite;
}
