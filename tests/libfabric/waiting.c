/* SPDX-License-Identifier: BSD-2-Clause */
/* Blocking reads, wait files, and threads. A lost wake-up shows as a test that never ends. */
#include "world.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
	ROUNDS = 50,
	THREADS = 4,
};

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	expect_ok(pthread_create(&thread, NULL, function, argument));
	return thread;
}

static void wait_by_read(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	ck_assert_int_eq(fi_cq_sread(node->cq, &entry, 1, NULL, -1), 1);
}

static void wait_by_file(struct node *node)
{
	struct pollfd file = { .events = POLLIN };
	struct fi_cq_tagged_entry entry;

	expect_ok(fi_control(&node->cq->fid, FI_GETWAIT, &file.fd));
	while (fi_cq_read(node->cq, &entry, 1) == -FI_EAGAIN)
		if (!fi_trywait(node->fabric, (struct fid *[]){ &node->cq->fid }, 1))
			ck_assert_int_eq(poll(&file, 1, -1), 1);
}

static void wait_by_counter(struct node *node)
{
	static uint64_t awaited[NODES];

	expect_ok(fi_cntr_wait(node->receives, ++awaited[node - nodes], -1));
}

static const struct way {
	struct style style;
	void (*wait)(struct node *node);
} ways[] = {
	{ { .wait_obj = FI_WAIT_UNSPEC }, wait_by_read },
	{ { .wait_obj = FI_WAIT_YIELD }, wait_by_read },
	{ { .wait_obj = FI_WAIT_FD }, wait_by_file },
	{ { .wait_obj = FI_WAIT_FD, .counted = true }, wait_by_counter },
	{ { .counted = true }, wait_by_counter },
}, *way;

/* The messages go to a multi-receive buffer, for which dvlink itself completes nothing. */
static void *play(void *argument)
{
	static char bytes[NODES][1000];
	struct node *node = argument;
	const struct iovec iov = { bytes[node - nodes], sizeof(*bytes) };

	expect_ok(fi_recvmsg(node->ep, &(struct fi_msg){ &iov, NULL, 1, FI_ADDR_UNSPEC, NULL, 0 },
			     FI_MULTI_RECV));
	for (int i = 0; i < ROUNDS; i++) {
		if (node == bob)
			way->wait(node);
		expect_injected(node, fi_inject(node->ep, "x", 1, node == alice));
		if (node == alice)
			way->wait(node);
	}
	/* The last message may need its sender. */
	if (node == alice)
		expect_injected(node, fi_inject(node->ep, "x", 1, 1));
	else
		way->wait(node);
	return NULL;
}

START_TEST(each_way_of_waiting_wakes_for_a_peer)
{
	unsigned int turns = 0;
	pthread_t thread;

	way = &ways[_i];
	open_world(2, way->style);
	thread = start(play, bob);
	play(alice);
	while (pthread_tryjoin_np(thread, NULL)) {
		turn_world(bob);
		test_pause(&turns, "the other thread");
	}
}

static void *signal_cq(void *argument)
{
	usleep(2000);
	expect_ok(fi_cq_signal(alice->cq));
	return NULL;
}

START_TEST(a_wait_ends_by_timeout_signal_or_threshold)
{
	struct fi_cq_tagged_entry entries[3];
	const void *threshold = (void *)3;
	pthread_t thread;

	open_world(1, (struct style){ .wait_obj = FI_WAIT_FD, .wait_cond = FI_CQ_COND_THRESHOLD });
	expect_code(fi_cq_sread(alice->cq, entries, 3, threshold, 2), FI_EAGAIN);
	thread = start(signal_cq, NULL);
	expect_code(fi_cq_sread(alice->cq, entries, 3, threshold, -1), FI_EAGAIN);
	pthread_join(thread, NULL);
	for (int i = 0; i < 3; i++) {
		expect_ok(fi_recv(alice->ep, NULL, 0, NULL, 0, NULL));
		expect_injected(alice, fi_inject(alice->ep, NULL, 0, 0));
	}
	ck_assert_int_eq(fi_cq_sread(alice->cq, entries, 3, threshold, -1), 3);
}

static void *cancel_receive(void *argument)
{
	usleep(2000);
	expect_ok(fi_cancel(&alice->ep->fid, alice));
	return NULL;
}

START_TEST(a_sleeper_wakes_for_what_another_thread_does)
{
	struct fi_cq_tagged_entry entry;
	pthread_t thread;
	int fd;

	open_world(1, (struct style){ .wait_obj = FI_WAIT_FD, .thread_safe = true });
	expect_ok(fi_trecv(alice->ep, NULL, 0, NULL, 0, 0, 0, alice));
	thread = start(cancel_receive, NULL);
	expect_code(fi_cq_sread(alice->cq, &entry, 1, NULL, -1), FI_EAVAIL);
	pthread_join(thread, NULL);
	expect_error(alice, alice, FI_ECANCELED);

	/* The same for a program that sleeps on the file: no timer stands in for this. */
	expect_ok(fi_trecv(alice->ep, NULL, 0, NULL, 0, 0, 0, alice));
	while (fi_trywait(alice->fabric, (struct fid *[]){ &alice->cq->fid }, 1))
		;
	expect_ok(fi_cancel(&alice->ep->fid, alice));
	expect_ok(fi_control(&alice->cq->fid, FI_GETWAIT, &fd));
	ck_assert(test_is_readable(fd));
}

static struct window tally;

/* Any thread may read any other's entry, whose context counts down what its owner awaits. */
static void read_both_cqs(void)
{
	for (int i = 0; i < 2; i++) {
		struct fi_cq_tagged_entry entry;
		const ssize_t count = fi_cq_read(nodes[i].cq, &entry, 1);

		if (count == 1)
			atomic_fetch_sub((atomic_int *)entry.op_context, 1);
		else if (count != -FI_EAGAIN)
			ck_abort_msg("fi_cq_read() gave %zd", count);
	}
}

static void *use_shared_endpoints(void *argument)
{
	const uint64_t tag = (uintptr_t)argument, one = 1;
	atomic_int awaited;

	for (uint64_t i = 0; i < ROUNDS; i++) {
		const uint64_t sent = tag << 32 | i;
		unsigned int turns = 0;
		uint64_t got;

		awaited = 3;
		expect_ok(fi_trecv(bob->ep, &got, 8, NULL, 0, tag, 0, &awaited));
		expect_ok(fi_tsend(alice->ep, &sent, 8, NULL, 1, tag, &awaited));
		expect_ok(fi_atomic(alice->ep, &one, 1, NULL, 1, tally.address, tally.key,
				    FI_UINT64, FI_SUM, &awaited));
		while (awaited) {
			read_both_cqs();
			test_pause(&turns, "three entries");
		}
		ck_assert_uint_eq(got, sent);
	}
	return NULL;
}

START_TEST(threads_share_an_endpoint)
{
	pthread_t threads[THREADS];

	open_world(2, (struct style){ .thread_safe = true });
	tally = open_window(bob, sizeof(uint64_t), REMOTE_ACCESS);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(use_shared_endpoints, CONTEXT(i));
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ck_assert_uint_eq(*(uint64_t *)tally.bytes, THREADS * ROUNDS);
	close_window(&tally);
}

static _Atomic uint64_t newest_key;
static atomic_int registering;

static void *register_and_close(void *argument)
{
	for (int i = 0; i < 20 * ROUNDS; i++) {
		struct fid_mr *mr;
		uint64_t key;

		expect_ok(
			fi_mr_reg(bob->domain, tally.bytes, 8, REMOTE_ACCESS, 0, 0, 0, &mr, NULL));
		newest_key = key = fi_mr_key(mr);
		sched_yield();
		ck_assert_uint_eq(fi_mr_key(mr), key);
		expect_ok(fi_close(&mr->fid));
	}
	registering--;
	return NULL;
}

/* As MPICH does under FI_THREAD_DOMAIN. Each key that is used here is closed at about that time. */
START_TEST(other_threads_register_while_one_polls)
{
	pthread_t threads[THREADS];
	const uint64_t one = 1;
	uint64_t added = 0;

	open_world(2, (struct style){ 0 });
	tally = open_window(bob, sizeof(uint64_t), REMOTE_ACCESS);
	registering = THREADS;
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(register_and_close, NULL);
	while (registering) {
		uint64_t old;
		int err;

		expect_ok(fi_fetch_atomic(alice->ep, &one, 1, (void *)newest_key, &old, NULL, 1,
					  tally.address, newest_key, FI_UINT64, FI_SUM, NULL));
		err = next_entry(alice->cq).err;
		if (err)
			ck_assert_int_eq(err, FI_EACCES);
		else
			ck_assert_uint_eq(old, added++);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ck_assert_uint_eq(*(uint64_t *)tally.bytes, added);
	close_window(&tally);
}

enum {
	BURST = 1000,
};

static void *receive_burst(void *argument)
{
	usleep(20000);
	for (int i = 0; i < BURST; i++) {
		expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
		wait_by_read(bob);
	}
	return NULL;
}

START_TEST(an_endpoint_that_closes_lets_another_of_its_domain_be_polled)
{
	pthread_t thread;

	open_node(bob, (struct style){ .thread_safe = true, .wait_obj = FI_WAIT_UNSPEC });
	open_node(carol, (struct style){ .in_domain_of = bob, .selective = true });
	insert(carol, bob->name);
	for (int i = 0; i < BURST; i++)
		expect_ok(fi_tsend(carol->ep, NULL, 0, NULL, 0, 0, NULL));
	thread = start(receive_burst, NULL);
	close_node(carol);
	pthread_join(thread, NULL);
}

void add_waiting_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "waiting", NULL, close_world);

	tcase_add_loop_test(tests, each_way_of_waiting_wakes_for_a_peer, 0, TEST_COUNT(ways));
	tcase_add_test(tests, a_wait_ends_by_timeout_signal_or_threshold);
	tcase_add_test(tests, a_sleeper_wakes_for_what_another_thread_does);
	tcase_add_test(tests, threads_share_an_endpoint);
	tcase_add_test(tests, other_threads_register_while_one_polls);
	tcase_add_test(tests, an_endpoint_that_closes_lets_another_of_its_domain_be_polled);
}
