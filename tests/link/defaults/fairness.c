/* SPDX-License-Identifier: BSD-2-Clause */
/* Neither the caller's own work nor a peer that does not poll keeps the rest waiting. */
#include "defaults.h"

#include <lib/link/protocol/peer.h>

static void setup(void)
{
	world_setup();
	settle(0, 1);
	settle(0, 2);
}

START_TEST(a_caller_who_leaves_completions_behind_still_receives)
{
	struct dvl_completion done;
	struct op sent = { 0 };
	unsigned int turns = 0;

	nodes[0].paused = true;
	ok(dvl_recv(EP(0), 1, NULL, 0, 1, NULL, NULL));
	ok(dvl_send(EP(1), 0, NULL, 0, 1, &sent, NULL));
	await_status(&sent, 0);
	/* A cancelled receive completes at once, so two always wait when it polls for one. */
	ok(dvl_recv(EP(0), 2, NULL, 0, 2, &turns, NULL));
	ok(dvl_cancel(EP(0), &turns));
	do {
		ok(dvl_recv(EP(0), 2, NULL, 0, 2, &turns, NULL));
		ok(dvl_cancel(EP(0), &turns));
		expect(dvl_poll(EP(0), &done, 1) == 1);
		test_pause(&turns, "the message");
	} while (done.status);
	ck_assert_uint_eq(done.tag, 1);
}
END_TEST

/* Stops node 1, and returns how many sends for it dvlink takes. */
static int flood(int most)
{
	int count = 0;

	nodes[1].paused = true;
	while (count < most && !dvl_send(EP(0), 1, NULL, 0, 9, NULL, OPTIONS(.flags = DVL_QUIET)))
		count++;
	return count;
}

START_TEST(a_stuck_peer_takes_no_room_from_another)
{
	ck_assert_int_lt(flood(100000), 100000);
	exchange(0, 2, LARGE);
	node_close(1); /* or closing node 0 would deliver the flood */
}
END_TEST

START_TEST(a_receive_with_its_bytes_does_not_wait_for_a_stuck_sender)
{
	struct op sent = { 0 }, received = { 0 };
	uint8_t *landing = zeroed(8);
	struct dvl_completion found;

	ok(dvl_send(EP(1), 0, filled(8, 1), 8, 5, &sent, OPTIONS(.flags = DVL_DELIVERED)));
	pump_until(!dvl_probe(EP(0), 1, 5, &found, NULL, NULL));
	flood(2 * CREDITS);
	pump_until(record_of(0, 1)->sent - record_of(0, 1)->credited == CREDITS);
	ok(dvl_recv(EP(0), DVL_ANY_PEER, landing, 8, 5, &received, NULL));
	await_status(&received, 0);
	test_expect_filled(landing, 8, 1);
	nodes[1].paused = false;
	await_status(&sent, 0);
}
END_TEST

void add_fairness_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "fairness");

	tcase_add_checked_fixture(tests, setup, NULL);
	tcase_add_test(tests, a_caller_who_leaves_completions_behind_still_receives);
	tcase_add_test(tests, a_stuck_peer_takes_no_room_from_another);
	tcase_add_test(tests, a_receive_with_its_bytes_does_not_wait_for_a_stuck_sender);
}
