/* SPDX-License-Identifier: BSD-2-Clause */
/* Random traffic, checked against a matcher that is two plain queues. */
#include <lib/link/protocol/peer.h>

#include "world.h"

enum {
	ROUNDS = 40,
	STEPS = 30,
	MOST = ROUNDS * STEPS * 2,
	TAGS = 8,
	NONE = -1,
};

static struct message {
	struct op op;
	int from, receive;
	uint64_t tag;
	size_t len;
} messages[MOST];

static struct receive {
	struct op op;
	dvl_peer from;
	int message;
	bool cancelled;
	uint64_t tag, ignore;
	uint8_t *landing;
} receives[MOST];

static int message_count, receive_count;

static bool try_match(int message, int receive)
{
	struct message *m = &messages[message];
	struct receive *r = &receives[receive];

	if (m->receive != NONE || r->message != NONE || r->cancelled ||
	    (r->from != DVL_ANY_PEER && r->from != (dvl_peer)m->from) ||
	    (m->tag ^ r->tag) & ~r->ignore)
		return false;
	m->receive = receive;
	r->message = message;
	return true;
}

static void send_one(int from)
{
	static const size_t longest[] = { 1, 9, 9, 40, 3000, 3000, 2 * (size_t)EAGER };
	const int index = message_count++;
	struct message *m = &messages[index];

	*m = (struct message){ .from = from,
			       .receive = NONE,
			       .tag = random_below(TAGS),
			       .len = random_below(longest[random_below(TEST_COUNT(longest))]) };
	ok(dvl_send(
		EP(from), 0, filled(m->len, index), m->len, m->tag, &m->op,
		OPTIONS(.flags = DVL_DATA | (random_below(8) ? 0 : DVL_DELIVERED), .data = index)));
	for (int i = 0; i < receive_count && !try_match(index, i); i++)
		continue;
}

static void receive_one(dvl_peer from, uint64_t tag, uint64_t ignore)
{
	const int index = receive_count++;
	struct receive *r = &receives[index];

	*r = (struct receive){ .from = from, .message = NONE, .tag = tag, .ignore = ignore };
	r->landing = zeroed(2 * (size_t)EAGER);
	ok(dvl_recv(EP(0), from, r->landing, 2 * (size_t)EAGER, tag, &r->op,
		    ignore ? OPTIONS(.ignore = ignore) : NULL));
	for (int i = 0; i < message_count && !try_match(i, index); i++)
		continue;
}

static void cancel_unmatched(struct receive *r)
{
	if (r->message != NONE || r->cancelled)
		return;
	r->cancelled = true;
	ok(dvl_cancel(EP(0), &r->op));
}

/* With one sender at a time, the outcome does not depend on when its messages arrive. */
static void play_round(int from)
{
	for (int step = 0; step < STEPS; step++) {
		const dvl_peer source = random_below(3);

		if (random_below(2))
			send_one(from);
		else
			receive_one(source ? source : DVL_ANY_PEER, random_below(TAGS),
				    random_below(3) ? 0 : random_below(TAGS));
		if (!random_below(8))
			pump();
	}
	settle(from, 0);
	if (receive_count)
		cancel_unmatched(&receives[random_below(receive_count)]);
}

/* Has the next session of @ep number its packets from just below the wrap. */
static void start_near_wrap(struct dvl_endpoint *ep)
{
	const uint64_t inverse = UINT64_C(0xf1de83e19937733d);

	expect(hash_of(inverse) == 1);
	ep->serial = ((uint64_t)(UINT32_MAX - 50) << 32) * inverse - 1;
}

START_TEST(matching_equals_two_plain_queues)
{
	srandom(_i);
	world_setup();
	for (int peer = 1; peer <= 2; peer++) {
		start_near_wrap(EP(peer));
		info_of(peer, 0);
	}
	for (int round = 0; round < ROUNDS; round++)
		play_round(1 + random_below(2));
	for (int peer = 1; peer <= 2; peer++)
		expect(record_of(0, peer)->expected < MOST);
	for (int i = 0; i < receive_count; i++)
		cancel_unmatched(&receives[i]);
	for (int i = 0; i < message_count; i++)
		if (messages[i].receive == NONE)
			receive_one(DVL_ANY_PEER, 0, UINT64_MAX);

	for (int i = 0; i < message_count; i++)
		await_status(&messages[i].op, 0);
	for (struct receive *r = receives; r < receives + receive_count; r++) {
		await_status(&r->op, r->cancelled ? -ECANCELED : 0);
		if (r->cancelled)
			continue;
		expect(r->op.result.data == (uint32_t)r->message);
		expect(r->op.result.tag == messages[r->message].tag);
		expect(r->op.result.peer == (dvl_peer)messages[r->message].from);
		expect(r->op.result.len == messages[r->message].len);
		test_expect_filled(r->landing, r->op.result.len, r->message);
	}
	ck_assert_uint_eq(info_of(0, DVL_ANY_PEER).rejected_packets, 0);
}
END_TEST

START_TEST(a_wildcard_raced_from_two_sides_completes_once)
{
	enum {
		EACH = 100
	};
	static struct op ops[2 * EACH];
	static uint32_t landings[2 * EACH], values[EACH];
	uint32_t next[3] = { 0 };

	world_setup();
	for (int i = 0; i < EACH; i++) {
		values[i] = i;
		ok(dvl_recv(EP(0), DVL_ANY_PEER, &landings[i], 4, 1, &ops[i], NULL));
		for (int from = 1; from <= 2; from++)
			ok(dvl_send(EP(from), 0, &values[i], 4, 1, NULL,
				    OPTIONS(.flags = DVL_QUIET)));
		await_status(&ops[i], 0);
	}
	for (int i = EACH; i < 2 * EACH; i++)
		ok(dvl_recv(EP(0), DVL_ANY_PEER, &landings[i], 4, 1, &ops[i], NULL));
	for (int i = 0; i < 2 * EACH; i++) {
		await_status(&ops[i], 0);
		expect(landings[i] == next[ops[i].result.peer]++);
	}
	ck_assert(next[1] == EACH && next[2] == EACH);
}
END_TEST

void add_model_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "model");

	tcase_add_loop_test(tests, matching_equals_two_plain_queues, 1, 1 + seed_count());
	tcase_add_test(tests, a_wildcard_raced_from_two_sides_completes_once);
}
