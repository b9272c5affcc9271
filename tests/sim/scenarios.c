/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Clients for the tests of `dverbs run`, which pick one with CK_RUN_CASE and judge the run from
 * outside. Each passes as far as it can see itself.
 */
#include "raw.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <uring.h>

static struct raw_qp qp;

static struct dv_efa_wqe sound_send(void)
{
	if (!qp.end)
		raw_open(&qp, &near, DV_EFA_WQE_SIZE, 0);
	return raw_wqe(&qp, DV_EFA_OP_SEND);
}

static void expect_status(struct dv_efa_wqe wqe, unsigned int status)
{
	ck_assert_uint_eq(raw_run(&qp, wqe), status);
}

/* They end at once, as nobody has that number. */
static void go_once_round_the_ring(void)
{
	near.peer_qpn = 99;
	for (int i = 0; i < DEPTH; i++)
		expect_status(sound_send(), DV_EFA_BAD_DEST_QP);
}

static void doorbell_ahead(void)
{
	go_once_round_the_ring();
	qp.sent++;
	raw_ring(&qp);
	ck_assert_uint_eq(raw_wait(&qp).status, DV_EFA_INTERNAL_ERROR);
}

static void missing_doorbell(void)
{
	raw_stage(&qp, sound_send());
}

static void killed_in_mid_post(void)
{
	pid_t child = fork();

	if (!child) {
		open_ends((struct shape){ 0 }, (struct shape){ 0 });
		missing_doorbell();
		raise(SIGKILL);
	}
	ck_assert_int_eq(waitpid(child, NULL, 0), child);
}

static void wrong_phase(void)
{
	struct dv_efa_wqe wqe;

	go_once_round_the_ring();
	wqe = sound_send();
	wqe.ctrl2 ^= DV_EFA_CTRL2_PHASE;
	expect_status(wqe, DV_EFA_INTERNAL_ERROR);
}

static void stage_sends(int count)
{
	for (int i = 0; i < count; i++)
		raw_stage(&qp, sound_send());
	raw_ring(&qp);
}

static void long_batch(void)
{
	stage_sends(17);
}

static void reserved_bits(void)
{
	struct dv_efa_wqe wqe = sound_send();

	wqe.reserved1[5] = 1;
	expect_status(wqe, DV_EFA_INTERNAL_ERROR);
}

static void many_sges(void)
{
	struct dv_efa_wqe wqe = sound_send();

	wqe.ctrl1 |= DV_EFA_OP_READ;
	wqe.count = 2;
	expect_status(wqe, DV_EFA_INTERNAL_ERROR);
}

static void long_inline(void)
{
	struct dv_efa_wqe wqe = sound_send();

	wqe.ctrl1 |= DV_EFA_CTRL1_INLINE;
	wqe.count = DV_EFA_MAX_INLINE + 1;
	expect_status(wqe, DV_EFA_TOO_LONG);
}

/* Far has no receives, so none of them completes. */
static void send_overrun(void)
{
	for (int i = 0; i <= DEPTH; i++)
		stage_sends(1);
	ck_assert_uint_eq(raw_wait(&qp).status, DV_EFA_FLUSHED);
}

static void post_receives(int count, uint32_t control)
{
	sound_send();
	for (int i = 1; i < count; i++)
		raw_stage_receive(&qp, control);
	raw_stage_receive(&qp, control | DV_EFA_RECV_LAST);
	raw_ring_receives(&qp);
}

static void receive_overrun(void)
{
	post_receives(DEPTH + 1, DV_EFA_RECV_LAST);
}

static void many_receive_sges(void)
{
	post_receives(4, 0);
}

static void reserved_receive_bits(void)
{
	post_receives(1, 1 << 24);
}

static void receive_doorbell_ahead(void)
{
	sound_send();
	qp.receives++;
	raw_ring_receives(&qp);
}

static void stray_store(void)
{
	sound_send();
	qp.sq_doorbell[1] = 1;
}

/* Every send completes at once, as nobody has that number. A CQ of DEPTH holds one QP's. */
static void fill_small_cq(unsigned int polled)
{
	struct ibv_wc done[DEPTH];
	struct end small = near;
	struct ibv_qp *first = NULL;

	small.cq = ibv_create_cq(near.context, DEPTH, NULL, NULL, 0);
	small.peer_qpn = 99;
	for (int i = 0; i < 2; i++) {
		first = small.qp;
		small.qp = try_create_qp(&small);
		bring_up(&small, small.qp, &far, 0);
		post_sends(&small, i ? 1 : DEPTH);
		test_wait(small.cq, done, i ? 0 : polled);
	}
	/* Once this is through, so are they. */
	exchange(&near, &far, 8);
	exchange(&near, &far, 8);
	ck_assert(!ibv_destroy_qp(first) && !ibv_destroy_qp(small.qp) && !ibv_destroy_cq(small.cq));
}

static void never_polled(void)
{
	fill_small_cq(0);
}

static void polled_just_in_time(void)
{
	fill_small_cq(1);
}

static void wrong_key(void)
{
	struct ibv_sge sge = bytes_at(&near, 0, 8);

	sge.lkey ^= 1;
	post_send(&near, 1, sge);
	expect_efa(&near, DV_EFA_BAD_LKEY);
}

static void no_receive(void)
{
	post_send(&near, 1, bytes_at(&near, 0, 8));
	for (unsigned int turns = 0; access("told", F_OK);)
		test_pause(&turns, "the hint");
}

static void no_receive_for_datagram(void)
{
	reopen_ends((struct shape){ .type = IBV_QPT_UD });
	post_send(&near, 1, bytes_at(&near, 0, 8));
	expect_efa(&near, DV_EFA_OK);
}

static void freed_buffer(void)
{
	struct ibv_mr *mr = test_register(near.pd, 64, 0);
	struct ibv_wc done;

	ck_assert_int_eq(munmap(mr->addr, 64), 0);
	post_receive(&far, 1, bytes_at(&far, 0, 64));
	post_send(&near, 1, (struct ibv_sge){ (uintptr_t)mr->addr, 64, mr->lkey });
	test_wait(near.cq, &done, 1);
	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
}

static bool kernel_pins(void)
{
	struct io_uring_params layout = { 0 };

	return sim_uring_set_buffer(sim_uring_create(&layout), 0, (uintptr_t)far.buffer, 1);
}

/* A NIC sends the old bytes. Where nothing can pin them, there is nothing to send. */
static void unmapped_memory(void)
{
	struct ibv_mr *mr = test_register(near.pd, 64, 0);
	bool pins = kernel_pins();

	test_fill(mr->addr, 64, 1);
	ck_assert_ptr_eq(mmap(mr->addr, 64, pins ? PROT_READ | PROT_WRITE : PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 mr->addr);
	post_receive(&far, 1, bytes_at(&far, 0, 64));
	post_send(&near, 1, (struct ibv_sge){ (uintptr_t)mr->addr, 64, mr->lkey });
	expect_efa(&near, pins ? DV_EFA_OK : DV_EFA_BAD_LKEY);
	test_expect_filled(far.buffer, pins ? 64 : 0, 1);
	test_deregister(mr);
}

static sigjmp_buf recovery;

static void recover(int number)
{
	siglongjmp(recovery, 1);
}

static void *exchange_without_signals(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	exchange(&near, &far, 8);
	return NULL;
}

static void own_fault_handler(void)
{
	volatile char *guard = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;

	signal(SIGSEGV, recover);
	if (!sigsetjmp(recovery, true)) {
		ck_assert(!pthread_create(&thread, NULL, exchange_without_signals, NULL));
		pthread_join(thread, NULL);
		*guard = 1;
		ck_abort_msg("the store to a guard page went through");
	}
	ck_assert_uint_ne(far.buffer[0], 0);
}

static void print_completions(unsigned int count)
{
	struct ibv_wc done[DEPTH];

	test_wait(near.cq, done, count);
	for (unsigned int i = 0; i < count; i++)
		printf(done[i].status ? "%ju:%u " : "%ju ", (uintmax_t)done[i].wr_id,
		       done[i].vendor_err);
	putchar('\n');
	fflush(stdout);
}

static void print_batch(void)
{
	for (int i = 0; i < 8; i++)
		post_receive(&far, i, bytes_at(&far, 0, 64));
	post_sends(&near, 8);
	print_completions(8);
}

static void print_batch_without_retries(void)
{
	reopen_ends((struct shape){ .limited_retries = true });
	print_batch();
}

static void print_datagram_count(void)
{
	struct ibv_wc done[DEPTH];

	reopen_ends((struct shape){ .type = IBV_QPT_UD });
	print_batch();
	printf("arrived: %d\n", ibv_poll_cq(far.cq, DEPTH, done));
	fflush(stdout);
}

static void second_send_fails(unsigned int status)
{
	exchange(&near, &far, 8);
	post_send(&near, 1, bytes_at(&near, 0, 8));
	expect_efa(&near, status);
}

static void port_goes_down(void)
{
	struct ibv_port_attr port;

	second_send_fails(DV_EFA_PEER_WENT_SILENT);
	test_expect_event(near.context, IBV_EVENT_PORT_ERR);
	ck_assert_int_eq(ibv_query_port(near.context, 1, &port), 0);
	ck_assert_int_eq(port.state, IBV_PORT_DOWN);
}

static void device_fails(void)
{
	second_send_fails(DV_EFA_FLUSHED);
	test_expect_event(near.context, IBV_EVENT_DEVICE_FATAL);
	ck_assert(!ibv_alloc_pd(near.context) && errno == EIO);
}

static void print_failed_command(void)
{
	struct ibv_port_attr port;
	int count = 1;

	while (count < 1000 && !ibv_query_port(near.context, 1, &port))
		count++;
	printf("query %d: %s\n", count, strerror(errno));
	fflush(stdout);
	exchange(&near, &far, 8);
}

static void memlock_runs_out(void)
{
	/* The two ends already hold 1 MiB each. */
	ck_assert(!ibv_reg_mr(near.pd, near.buffer, 1, 0) && errno == ENOMEM);
}

static void simulator_dies(void)
{
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *unused;

	reopen_ends((struct shape){ .with_channel = true });
	signal_device(SIGKILL);
	ck_assert_int_eq(ibv_get_cq_event(near.channel, &cq, &unused), -1);
	ck_assert_int_eq(ibv_get_async_event(near.context, &event), -1);
	ck_assert(!ibv_alloc_pd(near.context) && errno == EIO);
	puts("every call failed");
	fflush(stdout);
	_exit(0);
}

static void simulator_dies_under_a_poller(void)
{
	/* Check would pass the signal on to the whole process group. */
	signal(SIGTERM, SIG_DFL);
	signal_device(SIGKILL);
	expect_efa(&near, DV_EFA_OK);
}

#define SCENARIO(name)      \
	{                   \
#name, name \
	}

static const struct {
	const char *name;
	void (*play)(void);
} scenarios[] = {
	SCENARIO(doorbell_ahead),
	SCENARIO(missing_doorbell),
	SCENARIO(killed_in_mid_post),
	SCENARIO(never_polled),
	SCENARIO(polled_just_in_time),
	SCENARIO(wrong_key),
	SCENARIO(no_receive),
	SCENARIO(no_receive_for_datagram),
	SCENARIO(freed_buffer),
	SCENARIO(wrong_phase),
	SCENARIO(long_batch),
	SCENARIO(reserved_bits),
	SCENARIO(many_sges),
	SCENARIO(long_inline),
	SCENARIO(send_overrun),
	SCENARIO(receive_overrun),
	SCENARIO(many_receive_sges),
	SCENARIO(reserved_receive_bits),
	SCENARIO(receive_doorbell_ahead),
	SCENARIO(stray_store),
	SCENARIO(unmapped_memory),
	SCENARIO(own_fault_handler),
	SCENARIO(print_batch),
	SCENARIO(print_batch_without_retries),
	SCENARIO(print_datagram_count),
	SCENARIO(port_goes_down),
	SCENARIO(device_fails),
	SCENARIO(print_failed_command),
	SCENARIO(memlock_runs_out),
	SCENARIO(simulator_dies),
	SCENARIO(simulator_dies_under_a_poller),
};

START_TEST(play)
{
	scenarios[_i].play();
	if (qp.end)
		raw_close(&qp);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("scenarios");

	for (int i = 0; i < (int)TEST_COUNT(scenarios); i++)
		tcase_add_loop_test(pair_case(suite, scenarios[i].name), play, i, i + 1);
	return suite;
}
