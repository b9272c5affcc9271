/* SPDX-License-Identifier: BSD-2-Clause */
/* Sleeping. Probes are off, so that no timer hides a missed wake-up: the test would hang. */
#include <poll.h>
#include <pthread.h>

#include "world.h"

static const struct dvl_attr without_probes = { .probe_ms = NEVER_MS };

static void sleep_for_completion(struct dvl_endpoint *ep)
{
	struct dvl_completion done;

	while (!dvl_poll(ep, &done, 1))
		ok(dvl_wait(ep, -1));
	ok(done.status);
}

enum {
	ROUNDS = 60,
	BURST = 40, /* more than a lane holds */
};

static void *play(void *argument)
{
	const int self = (struct node *)argument - nodes;
	const dvl_peer other = self ? 0 : EP(1) ? 1 : 2;
	uint8_t *bytes = calloc(LARGE, 1);

	for (int round = 0; round < ROUNDS; round++) {
		const size_t len = round % 7 == 6 ? LARGE : round % 11 == 10 ? EAGER : 8;
		const int count = len == EAGER ? BURST : 1;

		for (int i = 0; i < count; i++)
			if ((self == 0) == round % 2)
				ok(dvl_send(EP(self), other, bytes, len, 0, NULL,
					    i == count - 1 ? OPTIONS(.flags = DVL_DELIVERED)
							   : NULL));
			else
				ok(dvl_recv(EP(self), other, bytes, len, 0, NULL, NULL));
		for (int i = 0; i < count; i++)
			sleep_for_completion(EP(self));
	}
	dvl_close(EP(self)); /* which lets its last answer leave */
	free(bytes);
	return NULL;
}

START_TEST(two_sleepers_wake_each_other)
{
	struct dvl_attr attr = without_probes;
	pthread_t thread;

	attr.linger_ms = NEVER_MS;
	attr.recv_depth = 8;
	world_open(3, attr);
	node_close(3 - _i);
	ok(pthread_create(&thread, NULL, play, &nodes[_i]));
	play(&nodes[0]);
	ok(pthread_join(thread, NULL));
	EP(0) = EP(_i) = NULL;
}
END_TEST

static int arm(void)
{
	int fd;

	while ((fd = dvl_arm(EP(0))) == -EAGAIN)
		pump();
	expect(fd >= 0);
	return fd;
}

/* The message comes before arming, after it, or after arming twice. */
START_TEST(a_message_at_any_step_wakes)
{
	world_open(3, without_probes);
	settle(_i, 0);
	for (int step = 0; step < 30; step++) {
		struct op received = { 0 };
		struct pollfd file = { .fd = -EAGAIN, .events = POLLIN };

		ok(dvl_recv(EP(0), _i, NULL, 0, 1, &received, NULL));
		for (int i = 0; i < step % 3; i++)
			file.fd = arm();
		ok(dvl_send(EP(_i), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
		while (!received.done) {
			struct pollfd files[2] = { file, { dvl_arm(EP(_i)), POLLIN, 0 } };

			if (file.fd >= 0 && files[1].fd >= 0)
				expect(poll(files, 2, -1) > 0);
			if (file.fd < 0 || files[0].revents) {
				pump();
				file.fd = dvl_arm(EP(0));
			}
		}
	}
}
END_TEST

START_TEST(a_wait_ends_for_a_timeout_or_a_message_to_probe)
{
	struct dvl_completion found;

	world_open(3, without_probes);
	ck_assert_int_eq(dvl_wait(EP(0), 0), -ETIMEDOUT);
	ck_assert_int_eq(dvl_wait(EP(0), 5), -ETIMEDOUT);
	ok(dvl_send(EP(1), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	settle(1, 0);
	ok(dvl_wait(EP(0), -1));
	ok(dvl_probe(EP(0), 1, 1, &found, NULL, NULL));
	ck_assert_int_eq(dvl_wait(EP(0), 1), -ETIMEDOUT);
}
END_TEST

START_TEST(a_message_that_another_probe_let_in_ends_a_wait)
{
	struct dvl_completion found;

	world_open(3, without_probes);
	nodes[0].paused = true;
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	pump_until(dvl_probe(EP(0), _i, 2, &found, NULL, NULL) && info_of(0, _i).unexpected_bytes);
	ok(dvl_wait(EP(0), 0));
}
END_TEST

START_TEST(room_for_a_refused_send_ends_a_wait)
{
	const struct dvl_options quiet = { .flags = DVL_QUIET | DVL_DELIVERED };
	struct op received = { 0 };

	world_open(3, (struct dvl_attr){ .probe_ms = NEVER_MS, .max_pending = 1 });
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, NULL, &quiet));
	ck_assert_int_eq(dvl_send(EP(_i), 0, NULL, 0, 1, NULL, &quiet), -EAGAIN);
	ok(dvl_recv(EP(0), _i, NULL, 0, 1, &received, NULL));
	nodes[_i].paused = true;
	pump_until(!dvl_wait(EP(_i), 0));
	ok(dvl_send(EP(_i), 0, NULL, 0, 1, NULL, &quiet));
}
END_TEST

START_TEST(a_sleeper_learns_of_a_peer_that_is_gone)
{
	struct dvl_completion done;

	world_setup();
	node_close(_i);
	ok(dvl_recv(EP(0), _i, NULL, 0, 1, NULL, NULL));
	while (!dvl_poll(EP(0), &done, 1))
		ok(dvl_wait(EP(0), -1));
	ck_assert_int_eq(done.status, -ECONNRESET);
}
END_TEST

START_TEST(a_polling_endpoint_works_and_refuses_to_wait)
{
	world_open(2, (struct dvl_attr){ .flags = DVL_NO_WAIT });
	exchange(0, 1, 8);
	exchange(1, 0, LARGE);
	refused(dvl_wait(EP(0), 0), EINVAL, "DVL_NO_WAIT");
	refused(dvl_arm(EP(0)), EINVAL, "DVL_NO_WAIT");
}
END_TEST

void add_wait_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "waiting");

	add_for_each_sender(tests, two_sleepers_wake_each_other);
	add_for_each_sender(tests, a_message_at_any_step_wakes);
	add_for_each_sender(tests, a_message_that_another_probe_let_in_ends_a_wait);
	add_for_each_sender(tests, room_for_a_refused_send_ends_a_wait);
	add_for_each_sender(tests, a_sleeper_learns_of_a_peer_that_is_gone);
	tcase_add_test(tests, a_wait_ends_for_a_timeout_or_a_message_to_probe);
	tcase_add_test(tests, a_polling_endpoint_works_and_refuses_to_wait);
}
