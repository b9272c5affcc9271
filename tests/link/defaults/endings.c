/* SPDX-License-Identifier: BSD-2-Clause */
/* What a completion, a flush and a close promise. */
#include "defaults.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
	SIZE = 65536,
	SENDERS = 3,
	EACH = 100, /* together more than a receiver has buffers for */
};

static void setup(int count)
{
	world_open(count, (struct dvl_attr){ 0 });
}

START_TEST(a_put_that_has_ended_lands_on_no_later_one)
{
	uint8_t *target = zeroed(SIZE);
	struct op first = { 0 }, second = { 0 };
	struct window window;

	if (_i)
		deny_system_call(SYS_process_vm_writev);
	setup(3);
	open_window(&window, 0, target, SIZE);
	settle(1, 0);
	settle(2, 0);
	ok(put_all(1, 0, filled(SIZE, 1), &window, &first, 1));
	ok(dvl_remove(EP(1), 0));
	/* The target gets no turn unless the put needs it. */
	nodes[0].paused = true;
	for (int i = 0; i < 1000 && !first.done; i++)
		pump();
	nodes[0].paused = false;
	ck_assert(!await(&first).status || first.result.status == -ECANCELED);
	ok(put_all(2, 0, filled(SIZE, 2), &window, &second, 2));
	await_status(&second, 0);
	pump_until(nodes[0].signal_count == 1U + !first.result.status);
	settle(2, 0);
	test_expect_filled(target, SIZE, 2);
	ck_assert_uint_eq(nodes[0].signal_count, 1U + !first.result.status);
}
END_TEST

/* Node 0 is busy while others fill its buffers, so a goodbye cannot reach it. */
START_TEST(a_failed_sends_buffer_is_never_received)
{
	const size_t len = _i % 2 ? HUGE : LARGE;
	uint8_t *source = filled(len, 1), *landing = zeroed(len);
	struct op sent = { 0 }, received = { 0 };
	struct dvl_options options = { 0 };
	struct dvl_completion found;

	setup(2 + SENDERS);
	if (_i / 2)
		ok(dvl_register(EP(1), source, len, DVL_ALLOW_GET, &options.region));
	ok(dvl_send(EP(1), 0, source, len, 5, &sent, &options));
	pump_until(!dvl_probe(EP(0), 1, 5, &found, NULL, NULL));
	nodes[0].paused = true;
	for (int i = 0; i < SENDERS * EACH; i++, pump())
		ok(dvl_send(EP(2 + i % SENDERS), 0, landing, 64, 9, NULL,
			    OPTIONS(.flags = DVL_QUIET)));
	ok(dvl_remove(EP(1), 0));
	await_status(&sent, -ECANCELED);
	memset(source, 0x53, len);
	ok(dvl_recv(EP(0), 1, landing, len, 5, &received, NULL));
	nodes[0].paused = false;
	await_status(&received, -ECONNRESET);
	ck_assert(is_zero(landing, len));
}
END_TEST

static _Atomic int *completed;

static void send_and_close(void)
{
	for (uint64_t i = 0; i < EACH; i++) {
		struct op sent = { 0 };

		ok(dvl_send(EP(0), 0, &i, sizeof(i), 0, &sent, NULL));
		await_status(&sent, 0);
		++*completed;
	}
	dvl_close(EP(0));
}

static void inject_and_close(void)
{
	for (uint64_t i = 0; i < EACH; i++, ++*completed)
		ok(dvl_send(EP(0), 0, &i, sizeof(i), 0, NULL,
			    OPTIONS(.flags = DVL_INJECT | DVL_QUIET)));
	dvl_close(EP(0));
}

START_TEST(a_busy_receiver_loses_nothing_to_senders_that_close)
{
	pid_t children[SENDERS];
	unsigned int turns = 0;
	uint64_t sum = 0;

	setup(1);
	completed = shared_bytes(sizeof(*completed));
	for (int i = 0; i < SENDERS; i++)
		children[i] = start_child(_i ? inject_and_close : send_and_close);
	while (*completed < EACH)
		test_pause(&turns, "the senders");
	/* Longer than a close waits for what it has not promised. */
	usleep(_i ? 2500000 : 300000);
	for (int i = 0; i < SENDERS * EACH; i++) {
		struct op received = { 0 };
		uint64_t value;

		ok(dvl_recv(EP(0), DVL_ANY_PEER, &value, sizeof(value), 0, &received, NULL));
		await_status(&received, 0);
		sum += value;
	}
	ck_assert_uint_eq(sum, SENDERS * EACH * (EACH - 1) / 2);
	for (int i = 0; i < SENDERS; i++)
		await_child(children[i]);
}
END_TEST

START_TEST(a_flush_tells_how_the_operations_ended)
{
	const struct dvl_options inject = { .flags = DVL_INJECT | DVL_QUIET };
	uint8_t *landing = zeroed(LARGE);
	struct op received = { 0 }, lost = { 0 };

	setup(2);
	ok(dvl_flush(EP(1), DVL_ANY_PEER, 0));
	ck_assert_int_eq(dvl_flush(EP(1), 7, 0), -EINVAL);
	ok(dvl_send(EP(1), 0, filled(LARGE, 1), LARGE, 1, NULL, &inject));
	ck_assert_int_eq(dvl_flush(EP(1), 0, 5), -ETIMEDOUT);
	ok(dvl_recv(EP(0), 1, landing, LARGE, 1, &received, NULL));
	pump_until(!dvl_flush(EP(1), 0, 0));
	await_status(&received, 0);
	test_expect_filled(landing, LARGE, 1);

	ok(dvl_send(EP(1), 0, landing, LARGE, 2, &lost, &inject));
	node_close(0);
	ck_assert_int_eq(dvl_flush(EP(1), DVL_ANY_PEER, -1), -ECONNRESET);
	ok(dvl_flush(EP(1), DVL_ANY_PEER, -1));
	await_status(&lost, -ECONNRESET);
}
END_TEST

START_TEST(a_sender_that_was_never_inserted_can_be_answered)
{
	struct op received = { 0 }, answered = { 0 };
	struct dvl_address sender, wanted;
	dvl_peer peer;

	setup(1);
	EP(1) = node_open(1, (struct dvl_attr){ 0 });
	ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 1, &received, NULL));
	ok(dvl_send(EP(1), introduce(EP(1), EP(0)), NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	ck_assert_uint_eq(await(&received).peer, DVL_UNKNOWN_PEER);
	ok(dvl_get_sender(EP(0), &received.result, &sender));
	dvl_get_address(EP(1), &wanted);
	ck_assert_mem_eq(&sender, &wanted, sizeof(sender));
	ok(dvl_insert(EP(0), &sender, &peer));
	ok(dvl_send(EP(0), peer, NULL, 0, 2, NULL, OPTIONS(.flags = DVL_QUIET)));
	ok(dvl_recv(EP(1), 0, NULL, 0, 2, &answered, NULL));
	await_status(&answered, 0);
}
END_TEST

/* With _i, the old session is still delivering an injected message when node 1 sends. */
START_TEST(no_message_passes_a_dropped_one_untold)
{
	struct op first = { 0 }, greeted = { 0 }, received = { 0 }, second = { 0 };
	dvl_peer again;

	setup(2);
	settle(0, 1);
	nodes[1].paused = true;
	if (_i)
		ok(dvl_send(EP(0), 1, zeroed(SIZE), SIZE, 7, NULL,
			    OPTIONS(.flags = DVL_INJECT | DVL_QUIET)));
	ok(dvl_remove(EP(0), 1));
	again = introduce(EP(0), EP(1));
	ok(dvl_send(EP(0), again, NULL, 0, 2, &greeted, OPTIONS(.flags = DVL_ARRIVED)));
	ok(dvl_recv(EP(0), again, NULL, 0, 0, &received, OPTIONS(.ignore = UINT64_MAX)));
	ok(dvl_send(EP(1), 0, NULL, 0, 3, &first, NULL));
	nodes[1].paused = false;
	await(&first);
	await_status(&greeted, 0);
	refused(dvl_send(EP(1), 0, NULL, 0, 4, NULL, NULL), ECONNRESET, "dropped messages");
	ok(dvl_send(EP(1), 0, NULL, 0, 5, &second, NULL));
	await_status(&second, 0);
	ck_assert_uint_eq(await(&received).tag, 5);
}
END_TEST

START_TEST(a_flush_tells_of_a_peer_that_had_closed_before)
{
	struct op put = { 0 };
	struct window window;

	setup(2);
	open_window(&window, 1, zeroed(64), 64);
	settle(0, 1);
	node_close(1);
	ok(put_all(0, 1, zeroed(64), &window, &put, 0));
	ck_assert_int_eq(dvl_flush(EP(0), 1, -1), -ECONNRESET);
	await_status(&put, -ECONNRESET);
}
END_TEST

/* Node 0 takes leave before it has heard of node 1's session, and has no buffer for the signal. */
START_TEST(a_signal_that_crosses_a_goodbye_has_a_definite_end)
{
	struct op put = { 0 }, awaited = { 0 };
	struct dvl_completion found;

	setup(2 + SENDERS);
	nodes[0].paused = nodes[1].paused = true;
	ok(dvl_send(EP(0), 1, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	ok(dvl_remove(EP(0), 1));
	for (int i = 0; i < SENDERS * EACH; i++, pump())
		ok(dvl_send(EP(2 + i % SENDERS), 0, NULL, 0, 9, NULL, OPTIONS(.flags = DVL_QUIET)));
	ok(dvl_recv(EP(1), 0, NULL, 0, 2, &awaited, NULL));
	ok(dvl_put(EP(1), 0, &(struct dvl_transfer){ 0 }, &put, OPTIONS(.flags = DVL_SIGNAL)));
	nodes[1].paused = false;
	await_status(&awaited, -ECONNRESET);
	ck_assert_int_eq(dvl_send(EP(1), 0, NULL, 0, 3, NULL, NULL), -ECONNRESET);
	ok(dvl_probe(EP(1), 0, 1, &found, NULL, NULL));
	nodes[0].paused = false;
	await_status(&put, 0);
	pump_until(nodes[0].signal_count == 1);
}
END_TEST

void add_ending_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "endings");

	tcase_add_loop_test(tests, a_put_that_has_ended_lands_on_no_later_one, 0,
			    1 + mode_is("shm"));
	tcase_add_loop_test(tests, a_failed_sends_buffer_is_never_received, 0, 4);
	tcase_add_loop_test(tests, a_busy_receiver_loses_nothing_to_senders_that_close, 0, 2);
	tcase_add_test(tests, a_flush_tells_how_the_operations_ended);
	tcase_add_test(tests, a_flush_tells_of_a_peer_that_had_closed_before);
	tcase_add_loop_test(tests, no_message_passes_a_dropped_one_untold, 0, 2);
	tcase_add_test(tests, a_signal_that_crosses_a_goodbye_has_a_definite_end);
	tcase_add_test(tests, a_sender_that_was_never_inserted_can_be_answered);
}
