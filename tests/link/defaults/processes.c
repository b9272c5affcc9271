/* SPDX-License-Identifier: BSD-2-Clause */
/* Local peers that only look dead, that are dead, or that are stopped. */
#include "defaults.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <lib/link/endpoint.h>

enum {
	FILE_LIMIT = 64,
	STREAMED = 4 << 20,
	STOPS = 40,
	MEETINGS = 500,
};

static void send_word(uint64_t tag, uint32_t flags)
{
	struct op sent = { 0 };

	ok(dvl_send(EP(0), 0, &tag, sizeof(tag), tag, &sent, OPTIONS(.flags = flags)));
	await_status(&sent, 0);
}

static dvl_peer receive_word(uint64_t tag)
{
	struct op received = { 0 };
	struct dvl_address sender;
	uint64_t word = 0;
	dvl_peer peer;

	ok(dvl_recv(EP(0), DVL_ANY_PEER, &word, sizeof(word), tag, &received, NULL));
	await_status(&received, 0);
	expect(word == tag);
	ok(dvl_get_sender(EP(0), &received.result, &sender));
	ok(dvl_insert(EP(0), &sender, &peer));
	return peer;
}

static void *talk_across_a_probe(void *unused)
{
	send_word(1, 0);
	receive_word(2);
	outlast_a_probe();
	send_word(3, 0);
	receive_word(4);
	dvl_close(EP(0));
	_exit(0);
}

/* /proc then shows no files under the number of the process. */
static void end_the_main_thread(void)
{
	pthread_t worker;

	ok(pthread_create(&worker, NULL, talk_across_a_probe, NULL));
	pthread_exit(NULL);
}

/* The parent's entry in /proc is then closed to it. */
static void enter_a_namespace(void)
{
	if (mode_is("shm"))
		send_word(0, DVL_ARRIVED); /* later it could not reach the parent at all */
	ok(unshare(CLONE_NEWUSER));
	/* An endpoint that has not met the parent goes by NIC, and the parent by shared memory. */
	if (!mode_is("shm")) {
		struct dvl_endpoint *old = EP(0);
		dvl_peer peer;

		EP(0) = node_open(0, (struct dvl_attr){ 0 });
		ok(dvl_insert(EP(0), parents_address(), &peer));
		dvl_close(old);
	}
	talk_across_a_probe(NULL);
}

START_TEST(a_peer_that_cannot_be_seen_is_not_dead)
{
	pid_t child;

	world_open(1, (struct dvl_attr){ 0 });
	child = start_child(_i ? enter_a_namespace : end_the_main_thread);
	for (uint64_t tag = 2; tag <= 4; tag += 2)
		ok(dvl_send(EP(0), receive_word(tag - 1), &tag, sizeof(tag), tag, NULL,
			    OPTIONS(.flags = DVL_INJECT | DVL_QUIET)));
	await_child(child);
}
END_TEST

static int open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	expect(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static bool knows_a_peer(void)
{
	for (uint32_t i = 0; i < EP(0)->indexed.count; i++)
		if (EP(0)->indexed.items[i])
			return true;
	return false;
}

static void send_and_exit(void)
{
	send_word(1, DVL_DELIVERED);
}

START_TEST(clients_that_were_never_inserted_are_reaped)
{
	int before;

	ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FILE_LIMIT, FILE_LIMIT }));
	world_open(1, (struct dvl_attr){ 0 });
	before = open_files();
	for (int i = 0; i < FILE_LIMIT; i++) {
		const pid_t child = start_child(send_and_exit);
		struct op received = { 0 };
		uint64_t word;

		ok(dvl_recv(EP(0), DVL_ANY_PEER, &word, sizeof(word), 1, &received, NULL));
		await_status(&received, 0);
		await_child(child);
	}
	pump_until(!knows_a_peer());
	ck_assert_int_eq(open_files(), before);
}
END_TEST

static struct dvl_address *childs_address;

static void stop_at_once(void)
{
	dvl_get_address(EP(0), childs_address);
	raise(SIGSTOP);
}

/* Nobody reaps it, so its process number stays. */
START_TEST(a_zombie_that_never_answered_is_dead_however_many_files_are_open)
{
	struct op sent = { 0 };
	dvl_peer peer;
	pid_t child;

	ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FILE_LIMIT, FILE_LIMIT }));
	world_open(1, (struct dvl_attr){ 0 });
	childs_address = shared_bytes(sizeof(*childs_address));
	child = start_child(stop_at_once);
	expect(waitpid(child, NULL, WUNTRACED) == child);
	for (int file = 0; file < FILE_LIMIT / 2;)
		expect((file = dup(STDERR_FILENO)) >= 0);
	ok(dvl_insert(EP(0), childs_address, &peer));
	ok(dvl_send(EP(0), peer, zeroed(LARGE), LARGE, 0, &sent, NULL));
	ok(kill(child, SIGKILL));
	await_status(&sent, -ECONNRESET);
}
END_TEST

START_TEST(a_passing_lack_of_files_ends_no_session)
{
	struct op sent = { 0 }, received = { 0 };
	uint8_t *landing = zeroed(LARGE);
	struct rlimit limit;

	world_open(2, (struct dvl_attr){ 0 });
	ok(dvl_send(EP(0), 1, filled(LARGE, 1), LARGE, 0, &sent, NULL));
	ok(getrlimit(RLIMIT_NOFILE, &limit));
	ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, limit.rlim_max }));
	dvl_poll(EP(1), NULL, 0);
	ok(setrlimit(RLIMIT_NOFILE, &limit));
	ok(dvl_recv(EP(1), 0, landing, LARGE, 0, &received, NULL));
	await_status(&received, 0);
	await_status(&sent, 0);
	test_expect_filled(landing, LARGE, 1);
}
END_TEST

/* /proc leads a peer to the oldest thread, and that is always about to end. */
static void *hand_over(void *older)
{
	pthread_t younger;

	ok(pthread_join((pthread_t)older, NULL));
	ok(pthread_create(&younger, NULL, hand_over, (void *)pthread_self()));
	usleep(200);
	return NULL;
}

static void change_threads(void)
{
	pthread_t younger;

	dvl_get_address(EP(0), childs_address);
	raise(SIGSTOP);
	ok(pthread_create(&younger, NULL, hand_over, (void *)pthread_self()));
	pthread_exit(NULL);
}

START_TEST(a_peer_is_reached_while_its_threads_end)
{
	pid_t child;

	world_open(1, (struct dvl_attr){ 0 });
	childs_address = shared_bytes(sizeof(*childs_address));
	child = start_child(change_threads);
	expect(waitpid(child, NULL, WUNTRACED) == child);
	ok(kill(child, SIGCONT));
	for (int i = 0; i < MEETINGS; i++) {
		struct op sent = { 0 };
		dvl_peer peer;

		EP(1) = node_open(1, (struct dvl_attr){ 0 });
		ok(dvl_insert(EP(1), childs_address, &peer));
		ok(dvl_send(EP(1), peer, NULL, 0, 0, &sent, NULL));
		await_status(&sent, 0);
		node_close(1);
	}
	ok(kill(child, SIGKILL));
}
END_TEST

static void answer_and_stop(void)
{
	struct op received = { 0 };

	dvl_get_address(EP(0), childs_address);
	raise(SIGSTOP);
	ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 0, &received, NULL));
	await_status(&received, 0);
	raise(SIGSTOP);
}

/* Nothing of it is left waiting, which would have the peer probed anyway. */
START_TEST(a_send_that_is_refused_for_now_learns_of_a_death)
{
	const struct dvl_options *at_once = OPTIONS(.flags = DVL_AT_ONCE | DVL_QUIET);
	struct op sent = { 0 };
	dvl_peer peer;
	pid_t child;
	int err;

	world_open(1, (struct dvl_attr){ 0 });
	childs_address = shared_bytes(sizeof(*childs_address));
	child = start_child(answer_and_stop);
	expect(waitpid(child, NULL, WUNTRACED) == child);
	ok(dvl_insert(EP(0), childs_address, &peer));
	ok(dvl_send(EP(0), peer, NULL, 0, 0, &sent, OPTIONS(.flags = DVL_DELIVERED)));
	ok(kill(child, SIGCONT));
	await_status(&sent, 0);
	expect(waitpid(child, NULL, WUNTRACED) == child);
	for (int i = 0; i < 2 * CREDITS; i++) {
		err = dvl_send(EP(0), peer, NULL, 0, 0, NULL, at_once);
		ok(dvl_flush(EP(0), peer, -1));
	}
	ck_assert_int_eq(err, -EAGAIN);
	for (int i = 0; i < 2; i++)
		outlast_a_probe(); /* that follows the last packet */
	ok(kill(child, SIGKILL));
	pump_until((err = dvl_send(EP(0), peer, NULL, 0, 0, NULL, at_once)) != -EAGAIN);
	ck_assert_int_eq(err, -ECONNRESET);
}
END_TEST

static void stream(void)
{
	uint8_t *bytes = filled(STREAMED, 1);

	for (struct dvl_completion done;;) {
		ok(dvl_send(EP(0), 0, bytes, STREAMED, 0, NULL, NULL));
		while (!dvl_poll(EP(0), &done, 1))
			continue;
	}
}

static pid_t streamer;

static void stop_streamer(int signal)
{
	kill(streamer, SIGSTOP);
}

/* A timer stops it at any point of a copy. It goes on only after our calls have returned. */
START_TEST(a_stopped_sender_holds_up_no_call)
{
	uint8_t *landing = zeroed(STREAMED);
	struct dvl_completion done;
	int received = 0;

	world_open(1, (struct dvl_attr){ 0 });
	streamer = start_child(stream);
	signal(SIGVTALRM, stop_streamer);
	ok(dvl_recv(EP(0), DVL_ANY_PEER, landing, STREAMED, 0, NULL, NULL));
	for (int stops = 0; stops < STOPS; stops++) {
		timer_t timer;

		ok(timer_create(CLOCK_MONOTONIC,
				&(struct sigevent){ .sigev_notify = SIGEV_SIGNAL,
						    .sigev_signo = SIGVTALRM },
				&timer));
		ok(timer_settime(
			timer, 0,
			&(struct itimerspec){ .it_value.tv_nsec = 2000000 + 77777 * stops }, NULL));
		for (int after = 0; after < 3;
		     after += after || waitpid(streamer, NULL, WUNTRACED | WNOHANG)) {
			dvl_wait(EP(0), 1);
			if (!dvl_poll(EP(0), &done, 1))
				continue;
			expect(!done.status);
			received++;
			ok(dvl_recv(EP(0), DVL_ANY_PEER, landing, STREAMED, 0, NULL, NULL));
		}
		ok(timer_delete(timer));
		ok(kill(streamer, SIGCONT));
	}
	ok(kill(streamer, SIGKILL));
	ck_assert_int_gt(received, 0);
	test_expect_filled(landing, STREAMED, 1);
}
END_TEST

void add_process_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "processes");

	test_add_loop_if(!mode_is("nic"), tests, a_peer_that_cannot_be_seen_is_not_dead, 2);
	test_add_if(mode_is("shm"), tests, clients_that_were_never_inserted_are_reaped);
	test_add_if(mode_is("shm"), tests,
		    a_zombie_that_never_answered_is_dead_however_many_files_are_open);
	test_add_if(mode_is("shm"), tests, a_peer_is_reached_while_its_threads_end);
	tcase_add_test(tests, a_send_that_is_refused_for_now_learns_of_a_death);
	test_add_if(mode_is("shm"), tests, a_passing_lack_of_files_ends_no_session);
	test_add_if(mode_is("shm"), tests, a_stopped_sender_holds_up_no_call);
}
