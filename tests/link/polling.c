/* SPDX-License-Identifier: BSD-2-Clause */
/* What dvl_poll() does with the caller's array. Looped tests run from node 1, then from node 2. */
#include "world.h"

enum {
	ROUND = 12,
	LONGEST = 140, /* past each length at which a copy, a slot or a buffer changes */
	UNTOUCHED = 0xa5,
};

/* Polls into exactly @max places, and files each completion with its operation. */
static int poll_into(int node, int max)
{
	struct dvl_completion done[ROUND + 1];
	int count;

	memset(done, UNTOUCHED, sizeof(done));
	count = dvl_poll(EP(node), done, max);
	expect(count >= 0 && count <= (max < 0 ? 0 : max));
	for (size_t at = (max < 0 ? 0 : max) * sizeof(*done); at < sizeof(done); at++)
		expect(((uint8_t *)done)[at] == UNTOUCHED);
	for (int i = 0; i < count; i++) {
		struct op *op = done[i].context;

		expect(!op->done && !done[i].status && !done[i].reserved);
		*op = (struct op){ true, done[i] };
	}
	return count;
}

/* Each round sends in another order than it posted, and polls with arrays of -1 places and more. */
START_TEST(any_array_gets_each_message_of_any_short_length)
{
	uint8_t *landing = zeroed(ROUND * (LONGEST + 1));

	world_setup();
	settle(_i, 0);
	for (size_t len = 0; len <= LONGEST; len++) {
		struct op sent[ROUND] = { 0 }, received[ROUND] = { 0 };
		unsigned int turns = 0;

		for (int i = 0; i < ROUND; i++)
			ok(dvl_recv(EP(0), i % 3 ? (dvl_peer)_i : DVL_ANY_PEER,
				    len ? landing + i * (LONGEST + 1) : NULL, len, i, &received[i],
				    NULL));
		for (int i = 0; i < ROUND; i++) {
			const int tag = (i * (len % 2 ? 5 : 1) + len / 2) % ROUND;

			ok(dvl_send(EP(_i), 0, len ? filled(len, len + tag) : NULL, len, tag,
				    &sent[tag], OPTIONS(.flags = tag % 2 * DVL_DATA, .data = 7)));
		}
		expect(!dvl_poll(EP(_i), NULL, -(int)(len % 2)));
		for (int left = 2 * ROUND; left;) {
			const int count = poll_into(0, (int)random_below(ROUND + 2) - 1) +
					  poll_into(_i, (int)random_below(ROUND + 2) - 1);

			left -= count;
			if (!count)
				test_pause(&turns, "the messages");
		}
		for (int i = 0; i < ROUND; i++) {
			const struct dvl_completion *got = &received[i].result;

			expect(got->kind == DVL_RECEIVED && got->peer == (dvl_peer)_i);
			expect(got->tag == (uint64_t)i && got->len == len && got->sent_len == len);
			expect(got->data == i % 2 * 7U && got->flags == i % 2 * DVL_DATA);
			expect(sent[i].result.kind == DVL_SENT && sent[i].result.len == len);
			expect(!sent[i].result.sent_len && !sent[i].result.sender);
			expect(!landing[i * (LONGEST + 1) + len]);
			test_expect_filled(landing + i * (LONGEST + 1), len, len + i);
		}
	}
}
END_TEST

/* A local send is complete at once, so each poll of this sender finds its array filled. */
START_TEST(a_poll_that_fills_its_array_still_takes_credit)
{
	world_setup();
	settle(1, 0);
	for (int round = 0; round < 4 * CREDITS / ROUND; round++) {
		struct op sent[ROUND] = { 0 }, received[ROUND] = { 0 };

		for (int i = 0; i < ROUND; i++) {
			ok(dvl_recv(EP(0), 1, NULL, 0, 0, &received[i], NULL));
			ok(dvl_send(EP(1), 0, NULL, 0, 0, &sent[i], OPTIONS(.flags = DVL_AT_ONCE)));
		}
		expect(poll_into(1, ROUND) == ROUND && poll_into(0, ROUND) == ROUND);
	}
}
END_TEST

void add_poll_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "polling");

	add_for_each_sender(tests, any_array_gets_each_message_of_any_short_length);
	test_add_if(!mode_is("nic"), tests, a_poll_that_fills_its_array_still_takes_credit);
}
