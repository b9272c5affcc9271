/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that are dead or stopped, with all the packets on their way that dvlink will send. */
#include "defaults.h"

#include <signal.h>
#include <sys/wait.h>

enum {
	MOST_VICTIMS = 64,
	FILLERS = 2, /* more senders, so that a stopped peer runs out of buffers */
};

static void greet_and_wait(void)
{
	ok(dvl_send(EP(0), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	for (;;)
		dvl_wait(EP(0), -1);
}

/* A dead peer's sends fail in the end, so their completions are of no interest. */
static void flood(struct dvl_endpoint *ep, const struct dvl_address *address)
{
	static const uint8_t bytes[64];
	dvl_peer peer;

	ok(dvl_insert(ep, address, &peer));
	for (int i = 0; i < CREDITS; i++) {
		dvl_send(ep, peer, bytes, sizeof(bytes), 0, NULL, OPTIONS(.flags = DVL_QUIET));
		dvl_poll(ep, NULL, 0);
	}
}

static void pass_a_message(void)
{
	struct dvl_completion done;
	unsigned int turns = 0;

	ok(dvl_recv(EP(1), 0, NULL, 0, 2, NULL, NULL));
	ok(dvl_send(EP(0), 1, NULL, 0, 2, NULL, OPTIONS(.flags = DVL_QUIET)));
	while (!dvl_poll(EP(1), &done, 1)) {
		dvl_poll(EP(0), NULL, 0);
		test_pause(&turns, "the healthy peer's message");
	}
	ck_assert_int_eq(done.status, 0);
}

/*
 * Nothing frees what a stopped peer holds. A ConnectX gives up on a dead one only after seconds, so
 * that one must still be waited for when the healthy peer has its messages.
 */
START_TEST(a_healthy_peer_waits_for_none_of_them)
{
	const int count = strtol(getenv("LINK_VICTIMS") ?: "12", NULL, 10);
	struct dvl_address addresses[MOST_VICTIMS];
	pid_t victims[MOST_VICTIMS];

	world_open(2 + FILLERS, (struct dvl_attr){ 0 });
	settle(0, 1);
	for (int i = 0; i < count; i++) {
		struct op greeted = { 0 };

		victims[i] = start_child(greet_and_wait);
		ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 1, &greeted, NULL));
		await_status(&greeted, 0);
		ok(dvl_get_sender(EP(0), &greeted.result, &addresses[i]));
	}
	for (int i = 0; i < count; i++) {
		ok(kill(victims[i], _i ? SIGKILL : SIGSTOP));
		expect(waitpid(victims[i], NULL, WUNTRACED) == victims[i]);
	}
	for (int i = 0; i < count; i++) {
		for (int filler = 0; !_i && filler < FILLERS; filler++)
			flood(EP(2 + filler), &addresses[i]);
		flood(EP(0), &addresses[i]);
	}
	for (int i = 0; i < 3; i++)
		pass_a_message();
	if (!_i || info_of(0, 1).transports == DVL_OVER_MLX5)
		ck_assert_int_eq(info_of(0, 2 + FILLERS + count - 1).status, 0);
	/* Closing would wait for them. */
	memset(nodes, 0, sizeof(nodes));
}
END_TEST

void add_bystander_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "bystanders");

	test_add_loop_if(mode_is("nic"), tests, a_healthy_peer_waits_for_none_of_them, 2);
}
