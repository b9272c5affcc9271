/* SPDX-License-Identifier: BSD-2-Clause */
/* What script.c cannot ask a kernel with one soft RoCE port: waiting, deaths, faults, fabrics. */
#include "raw.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <support/fixture.h>

enum {
	PORT = 7000,
};

static int server, client;
static struct id listener, caller, accepted;

static void open_channels(void)
{
	server = open_channel();
	client = open_channel();
	listener = start_listener(server, RDMA_PS_TCP, PORT, 1);
	caller = create_id(client, RDMA_PS_TCP, 1);
}

static void call(struct id id, const char *from, const char *to)
{
	find_route(id, from, to, PORT);
	ck_assert_int_eq(connect_id(id, QP(id.number)), 0);
}

static void accept_request(void)
{
	accepted = (struct id){ server, expect_event(server, RDMA_CM_EVENT_CONNECT_REQUEST, 0).id };
	ck_assert_int_eq(accept_id(accepted, 2, QP(accepted.number)), 0);
}

static void connect_ends(const char *from, const char *to)
{
	call(caller, from, to);
	accept_request();
	expect_event(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	ck_assert_int_eq(establish(caller), 0);
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static void *wait_for_event(void *event)
{
	ck_assert_int_eq(get_event(server, event), 0);
	return event;
}

/* The call succeeds only if the thread that waits leaves the process's other commands alone. */
START_TEST(a_thread_waits_for_an_event_while_others_work)
{
	struct ucma_abi_event_resp event;
	pthread_t thread;
	void *result;

	ck_assert_int_eq(pthread_create(&thread, NULL, wait_for_event, &event), 0);
	usleep(10000);
	ck_assert(!pthread_cancel(thread) && !pthread_join(thread, &result));
	ck_assert_ptr_eq(result, PTHREAD_CANCELED);
	ck_assert_int_eq(pthread_create(&thread, NULL, wait_for_event, &event), 0);
	call(caller, NULL, FIRST_IP);
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
	ck_assert_int_eq(event.event, RDMA_CM_EVENT_CONNECT_REQUEST);
	ck_assert(!has_event(server));
}
END_TEST

static void resolve_in_handler(int number)
{
	static int ticks;

	if (++ticks == 3)
		resolve_address(caller, NULL, FIRST_IP, PORT);
}

START_TEST(a_signal_ends_the_wait_unless_it_restarts)
{
	struct sigaction action = { .sa_handler = resolve_in_handler, .sa_flags = SA_RESTART };
	struct itimerval often = { { 0, 5000 }, { 0, 5000 } };
	struct ucma_abi_event_resp event;

	ck_assert(!sigaction(SIGALRM, &action, NULL) && !setitimer(ITIMER_REAL, &often, NULL));
	ck_assert_int_eq(get_event(client, &event), 0);
	action.sa_flags = 0;
	ck_assert(!sigaction(SIGALRM, &action, NULL));
	ck_assert_int_eq(get_event(client, &event), EINTR);
	ck_assert(!setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
}
END_TEST

START_TEST(each_event_is_an_edge_and_the_last_ends_readability)
{
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	struct ucma_abi_event_resp event;
	int epoll = epoll_create1(0);

	ck_assert(!epoll_ctl(epoll, EPOLL_CTL_ADD, client, &edge));
	ck_assert(!fcntl(client, F_SETFL, O_NONBLOCK));
	for (int step = 0; step < 2; step++) {
		ck_assert_int_eq(epoll_wait(epoll, &edge, 1, 0), 0);
		ck_assert(!(step ? resolve_route(caller)
				 : resolve_address(caller, NULL, FIRST_IP, PORT)));
		ck_assert_int_eq(epoll_wait(epoll, &edge, 1, 0), 1);
	}
	for (int step = 0; step < 2; step++)
		ck_assert(has_event(client) && !get_event(client, &event));
	ck_assert(!has_event(client));
	ck_assert_int_eq(get_event(client, &event), EAGAIN);
}
END_TEST

START_TEST(a_killed_process_disconnects_and_frees_its_port)
{
	pid_t child = fork();

	if (!child) {
		client = open_channel();
		start_listener(client, RDMA_PS_TCP, PORT + 1, 0);
		caller = create_id(client, RDMA_PS_TCP, 1);
		call(caller, SECOND_IP, FIRST_IP);
		expect_event(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
		establish(caller);
		pause();
	}
	accept_request();
	expect_event(server, RDMA_CM_EVENT_ESTABLISHED, 0);
	ck_assert_int_eq(bind_id(caller, FIRST_IP, PORT + 1), EADDRNOTAVAIL);
	ck_assert(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
	ck_assert_int_eq(bind_id(caller, FIRST_IP, PORT + 1), 0);
	expect_event(server, RDMA_CM_EVENT_DISCONNECTED, 0);
}
END_TEST

START_TEST(a_request_beyond_the_backlog_is_sent_again_and_then_given_up)
{
	struct id second = create_id(client, RDMA_PS_TCP, 2);
	struct id third = create_id(open_channel(), RDMA_PS_TCP, 3);

	call(caller, NULL, FIRST_IP);
	call(second, NULL, FIRST_IP);
	ck_assert_uint_eq(expect_event(client, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT).uid, 2);
	call(third, NULL, FIRST_IP);
	expect_event(server, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	accept_request();
	expect_event(third.channel, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}
END_TEST

START_TEST(a_disconnect_that_is_not_answered_times_out)
{
	connect_ends(SECOND_IP, FIRST_IP);
	ck_assert_int_eq(disconnect(caller), 0);
	expect_event(server, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(client, RDMA_CM_EVENT_DISCONNECTED, -ETIMEDOUT);
}
END_TEST

START_TEST(connections_come_about_although_messages_are_lost)
{
	for (int i = 0; i < 10; i++) {
		connect_ends(SECOND_IP, FIRST_IP);
		ck_assert(!destroy_id(accepted, NULL) && !disconnect(caller));
		expect_event(client, RDMA_CM_EVENT_DISCONNECTED, 0);
		ck_assert_int_eq(destroy_id(caller, NULL), 0);
		caller = create_id(client, RDMA_PS_TCP, 1);
	}
}
END_TEST

START_TEST(a_fault_rejects_the_request)
{
	call(caller, NULL, FIRST_IP);
	expect_event(client, RDMA_CM_EVENT_REJECTED, 28);
	ck_assert(!has_event(server));
}
END_TEST

/* The second request kills its device. */
START_TEST(a_device_that_fails_is_removed)
{
	struct id second = create_id(open_channel(), RDMA_PS_TCP, 3);
	uint32_t events_read;

	connect_ends(SECOND_IP, FIRST_IP);
	call(second, FIRST_IP, SECOND_IP);
	expect_event(second.channel, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	ck_assert_uint_eq(expect_event(server, RDMA_CM_EVENT_DEVICE_REMOVAL, 0).id,
			  accepted.number);
	ck_assert(!has_event(client) && !has_event(server));
	ck_assert_int_eq(disconnect(accepted), ENXIO);
	ck_assert(!destroy_id(accepted, &events_read) && events_read == 2);
	ck_assert_int_eq(bind_id(create_id(client, RDMA_PS_UDP, 1), FIRST_IP, 0), EADDRNOTAVAIL);
}
END_TEST

/* On the profile `mixed`. A LID of 0 stands for RoCE. */
static const struct {
	const char *from, *to;
	bool reaches, is_global;
	uint16_t lid;
} routes[] = {
	{ "192.0.2.3", "192.0.2.5", true, false, 5 }, { "192.0.2.3", "192.0.2.4", true, true, 4 },
	{ "192.0.2.4", "192.0.2.3", true, true, 3 },  { "192.0.2.1", "192.0.2.7", true, true, 0 },
	{ NULL, "198.18.1.6", true, false, 6 },	      { NULL, "127.0.0.1", true, true, 0 },
	{ "192.0.2.1", "192.0.2.3", false, 0, 0 },    { "192.0.2.3", "192.0.2.2", false, 0, 0 },
	{ "192.0.2.3", "198.18.1.6", false, 0, 0 },   { NULL, "192.0.2.6", false, 0, 0 },
};

START_TEST(a_path_suits_the_two_ports)
{
	struct ib_uverbs_qp_attr attr;

	if (!routes[_i].reaches) {
		ck_assert_int_eq(resolve_address(caller, routes[_i].from, routes[_i].to, PORT), 0);
		expect_event(client, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
		return;
	}
	connect_ends(routes[_i].from, routes[_i].to);
	ck_assert_int_eq(qp_attr(caller, IBV_QPS_RTR, &attr), 0);
	ck_assert_uint_eq(attr.ah_attr.dlid, routes[_i].lid);
	ck_assert_uint_eq(attr.ah_attr.is_global, routes[_i].is_global);
	ck_assert_uint_eq(attr.ah_attr.grh.sgid_index, routes[_i].lid ? 0 : 3);
}
END_TEST

START_TEST(an_id_can_try_another_peer)
{
	ck_assert_int_eq(resolve_address(caller, NULL, SECOND_IP, PORT), 0);
	expect_event(client, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	connect_ends(NULL, "192.0.2.3");
}
END_TEST

START_TEST(an_infiniband_group_is_named_as_ipoib_would)
{
	struct id id = create_id(client, RDMA_PS_UDP, 1);
	struct ucma_abi_event_resp event;
	uint32_t join;

	ck_assert(!bind_id(id, "192.0.2.3", 0) && !join_group(id, "239.1.2.3", 1, &join));
	event = expect_event(client, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	ck_assert_mem_eq(event.param.ud.ah_attr.grh.dgid,
			 make_address("ff12:4001:ffff::f01:203", 0).v6.sin6_addr.s6_addr, 16);
	ck_assert_uint_ge(event.param.ud.ah_attr.dlid, 0xc000);
}
END_TEST

START_TEST(efa_has_no_connection_manager)
{
	ck_assert_int_eq(resolve_address(caller, NULL, "127.0.0.1", PORT), ENODEV);
	ck_assert_int_eq(bind_id(create_id(client, RDMA_PS_TCP, 1), FIRST_IP, 0), EADDRNOTAVAIL);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rdma_cm");
	TCase *tests = test_add_case(suite, "plain", open_channels, NULL);

	tcase_add_test(tests, a_thread_waits_for_an_event_while_others_work);
	tcase_add_test(tests, a_signal_ends_the_wait_unless_it_restarts);
	tcase_add_test(tests, each_event_is_an_edge_and_the_last_ends_readability);
	tcase_add_test(tests, a_killed_process_disconnects_and_frees_its_port);
	tests = test_add_case(suite, "timeouts", open_channels, NULL);
	tcase_add_test(tests, a_request_beyond_the_backlog_is_sent_again_and_then_given_up);
	tcase_add_test(tests, a_disconnect_that_is_not_answered_times_out);
	tests = test_add_case(suite, "mixed", open_channels, NULL);
	tcase_add_loop_test(tests, a_path_suits_the_two_ports, 0, TEST_COUNT(routes));
	tcase_add_test(tests, an_id_can_try_another_peer);
	tcase_add_test(tests, an_infiniband_group_is_named_as_ipoib_would);
	tcase_add_test(test_add_case(suite, "loss", open_channels, NULL),
		       connections_come_about_although_messages_are_lost);
	tcase_add_test(test_add_case(suite, "reject", open_channels, NULL),
		       a_fault_rejects_the_request);
	tcase_add_test(test_add_case(suite, "fatal", open_channels, NULL),
		       a_device_that_fails_is_removed);
	tcase_add_test(test_add_case(suite, "efa", open_channels, NULL),
		       efa_has_no_connection_manager);
	return suite;
}
