/* SPDX-License-Identifier: BSD-2-Clause */
/* Clients that die, fork, crowd the device or scribble on their rings. */
#include "raw.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	MAX_QP = 256,
};

/* Forks; the child runs @part and ends, without the test's teardown. */
static pid_t start_child(void (*part)(void))
{
	pid_t child = fork();

	ck_assert_int_ge(child, 0);
	if (!child) {
		part();
		_exit(0);
	}
	return child;
}

static int end_of(pid_t child, int options)
{
	int status;

	ck_assert_int_eq(waitpid(child, &status, options), child);
	return status;
}

static void hoard_queues_and_stop(void)
{
	struct end end;

	open_end(&end, 1, (struct shape){ 0 });
	while (try_create_qp(&end))
		continue;
	raise(SIGSTOP);
}

START_TEST(a_killed_process_leaves_nothing)
{
	struct ibv_qp *qps[MAX_QP - 1];
	pid_t child = start_child(hoard_queues_and_stop);

	ck_assert(WIFSTOPPED(end_of(child, WUNTRACED)));
	ck_assert_ptr_null(try_create_qp(&far));
	ck_assert_int_eq(errno, ENOMEM);
	/* Its first QP has the next number, and no receive. */
	near.peer_qpn++;
	post_send(&near, 1, bytes_at(&near, 0, 8));
	kill(child, SIGKILL);
	end_of(child, 0);
	expect_efa(&near, DV_EFA_BAD_DEST_QP);

	for (size_t i = 0; i < TEST_COUNT(qps); i++)
		qps[i] = try_create_qp(&far);
	for (size_t i = 0; i < TEST_COUNT(qps); i++)
		ck_assert(qps[i] && !ibv_destroy_qp(qps[i]));
}
END_TEST

static void use_inherited_context(void)
{
	near.mr = test_register(near.pd, EFA_BUFFER_SIZE, 0);
	near.buffer = near.mr->addr;
	test_fill(near.buffer, 8, 5);
	near.qp = try_create_qp(&near);
	bring_up(&near, near.qp, &far, 0);
	post_send(&near, 1, bytes_at(&near, 0, 8));
	expect_efa(&near, DV_EFA_OK);
	ibv_destroy_qp(near.qp);
	test_deregister(near.mr);
}

START_TEST(a_child_registers_its_own_memory_and_the_parent_keeps_its)
{
	post_receive(&far, 1, bytes_at(&far, 0, 8));
	ck_assert_int_eq(end_of(start_child(use_inherited_context), 0), 0);
	expect_efa(&far, DV_EFA_OK);
	test_expect_filled(far.buffer, 8, 5);
}
END_TEST

static void talk_to_self(void)
{
	struct end a, b;

	open_two(&a, &b, (struct shape){ 0 }, (struct shape){ 0 });
	raise(SIGSTOP);
	for (int i = 0; i < 3; i++)
		exchange(&a, &b, 1000);
}

static void *outlive(void *first_thread)
{
	ck_assert_int_eq(pthread_join(*(pthread_t *)first_thread, NULL), 0);
	open_ends((struct shape){ .with_channel = true }, (struct shape){ .with_channel = true });
	exchange(&near, &far, 8);
	_exit(0);
}

static void leave_the_work_to_a_thread(void)
{
	static pthread_t self;
	pthread_t other;

	self = pthread_self();
	ck_assert_int_eq(pthread_create(&other, NULL, outlive, &self), 0);
	pthread_exit(NULL);
}

START_TEST(a_process_works_on_after_its_first_thread)
{
	ck_assert_int_eq(end_of(start_child(leave_the_work_to_a_thread), 0), 0);
}
END_TEST

static _Atomic int handled;

/* Programs tidy up in their handlers, and a command is one system call to a real kernel. */
static void run_a_command(int number)
{
	uint32_t no_handle = UINT32_MAX;
	int saved_errno = errno;

	handled += raw_command(near.context, IB_USER_VERBS_CMD_DEALLOC_PD, &no_handle,
			       sizeof(no_handle), 0) == EINVAL;
	errno = saved_errno;
}

static void *pester(void *target)
{
	for (unsigned int turns = 0; handled < 50;) {
		pthread_kill(*(pthread_t *)target, SIGUSR1);
		test_pause(&turns, "the handler");
	}
	return NULL;
}

START_TEST(a_signal_handler_may_interrupt_a_command_with_its_own)
{
	pthread_t self = pthread_self(), other;

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = run_a_command }, NULL);
	ck_assert_int_eq(pthread_create(&other, NULL, pester, &self), 0);
	while (pthread_tryjoin_np(other, NULL))
		ck_assert_int_eq(ibv_dealloc_pd(near.pd), EBUSY);
}
END_TEST

START_TEST(sixty_four_processes_work_at_once)
{
	pid_t children[64];

	for (size_t i = 0; i < TEST_COUNT(children); i++)
		children[i] = start_child(talk_to_self);
	for (size_t i = 0; i < TEST_COUNT(children); i++)
		ck_assert(WIFSTOPPED(end_of(children[i], WUNTRACED)));
	for (size_t i = 0; i < TEST_COUNT(children); i++)
		kill(children[i], SIGCONT);
	for (size_t i = 0; i < TEST_COUNT(children); i++)
		ck_assert_int_eq(end_of(children[i], 0), 0);
}
END_TEST

/* Sound descriptors with a few bytes spoilt get further than noise would. */
static void scribble(struct raw_qp *qp)
{
	struct dv_efa_wqe wqe = raw_wqe(qp, random() % 3);

	for (int i = 0; i < 3; i++)
		((uint8_t *)&wqe)[random() % DV_EFA_WQE_SIZE] = random();
	raw_stage(qp, wqe);
	raw_stage_receive(qp, random() % 2 ? DV_EFA_RECV_LAST : (uint32_t)random());
	*qp->sq_doorbell = random() % 64 ? qp->sent : (uint32_t)random();
	*qp->rq_doorbell = random() % 64 ? qp->receives : (uint32_t)random();
	((uint8_t *)qp->cq)[random() % 4096] = random();
}

START_TEST(garbage_in_one_clients_rings_harms_no_other)
{
	struct end vandal;
	struct raw_qp qp;

	srandom(1);
	open_end(&vandal, 0, (struct shape){ 0 });
	for (int round = 0; round < 20; round++) {
		raw_open(&qp, &vandal, DV_EFA_WQE_SIZE, 0);
		aim(&vandal, vandal.address.grh.dgid, qp.number);
		for (int i = 1; i <= 100; i++) {
			scribble(&qp);
			if (i % 10 == 0)
				exchange(&near, &far, 100);
		}
		raw_close(&qp);
	}
	close_end(&vandal);
}
END_TEST

START_TEST(any_of_ten_thousand_idle_qps_can_wake)
{
	static struct ibv_qp *qps[10000];
	struct ibv_qp *own = near.qp;

	for (size_t i = 0; i < TEST_COUNT(qps); i++) {
		qps[i] = try_create_qp(&near);
		bring_up(&near, qps[i], &far, 0);
	}
	for (size_t i = 0; i < TEST_COUNT(qps); i += 37) {
		near.qp = qps[i];
		exchange(&near, &far, 64);
	}
	near.qp = own;
	for (size_t i = 0; i < TEST_COUNT(qps); i++)
		ck_assert_int_eq(ibv_destroy_qp(qps[i]), 0);
}
END_TEST

void add_process_tests(Suite *suite)
{
	TCase *tests = pair_case(suite, "processes");

	tcase_add_test(tests, a_killed_process_leaves_nothing);
	tcase_add_test(tests, a_child_registers_its_own_memory_and_the_parent_keeps_its);
	tcase_add_test(tests, a_process_works_on_after_its_first_thread);
	tcase_add_test(tests, a_signal_handler_may_interrupt_a_command_with_its_own);

	tests = pair_case(suite, "crowds");
	tcase_set_tags(tests, "sampled");
	tcase_add_test(tests, sixty_four_processes_work_at_once);
	tcase_add_test(tests, garbage_in_one_clients_rings_harms_no_other);

	tests = pair_case(suite, "scale");
	tcase_set_tags(tests, "scale");
	tcase_add_test(tests, any_of_ten_thousand_idle_qps_can_wake);
}
