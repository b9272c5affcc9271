/* SPDX-License-Identifier: BSD-2-Clause */
/* Two ends that remove and insert each other at random, in the midst of their messages. */
#include "world.h"

enum {
	STEPS = 400,
	LONGEST = 2 * EAGER,
};

static struct end {
	int node, other;
	dvl_peer peer;
	uint32_t sends, receives;
	struct op sent[STEPS], received[STEPS];
	uint8_t *landings[STEPS];
	bool arrived[STEPS];
} ends[2];

static void start_afresh(struct end *end)
{
	ok(dvl_remove(EP(end->node), end->peer));
	end->peer = introduce(EP(end->node), EP(end->other));
}

static void send_one(struct end *end)
{
	const size_t len = random_below(2) ? 8 : random_below(LONGEST);
	const uint32_t number = end->sends;
	const int err =
		dvl_send(EP(end->node), end->peer, filled(len, number), len, 0, &end->sent[number],
			 OPTIONS(.flags = DVL_DATA | DVL_DELIVERED, .data = number));

	if (err) {
		ck_assert_int_eq(err, -ECONNRESET);
		start_afresh(end);
	} else {
		end->sends++;
	}
}

/* As many as the other end has sent, though some of those will never come. */
static void post_receives(struct end *end, const struct end *sender)
{
	for (; end->receives < sender->sends; end->receives++) {
		end->landings[end->receives] = zeroed(LONGEST);
		ok(dvl_recv(EP(end->node), DVL_ANY_PEER, end->landings[end->receives], LONGEST, 0,
			    &end->received[end->receives], NULL));
	}
}

static void check_receives(struct end *end, struct end *sender)
{
	for (uint32_t i = 0; i < end->receives; i++) {
		const struct dvl_completion *result = &end->received[i].result;

		dvl_cancel(EP(end->node), &end->received[i]);
		if (await(&end->received[i]).status)
			continue;
		expect(result->data < sender->sends && !sender->arrived[result->data]);
		sender->arrived[result->data] = true;
		test_expect_filled(end->landings[i], result->len, result->data);
	}
}

START_TEST(each_message_ends_and_arrives_whole_or_not_at_all)
{
	const int other = mode_is("linked") ? 1 + _i % 2 : 1;
	uint32_t delivered = 0;

	srandom(_i);
	world_setup();
	ends[0] = (struct end){ .node = 0, .other = other, .peer = other };
	ends[1] = (struct end){ .node = other };
	for (int step = 0; step < STEPS; step++) {
		const int side = random_below(2);

		if (random_below(16))
			send_one(&ends[side]);
		else
			start_afresh(&ends[side]);
		post_receives(&ends[!side], &ends[side]);
		if (!random_below(4))
			pump();
		if (!random_below(16) && ends[side].sends)
			await(&ends[side].sent[ends[side].sends - 1]);
	}
	for (int side = 0; side < 2; side++) {
		for (uint32_t i = 0; i < ends[side].sends; i++)
			delivered += !await(&ends[side].sent[i]).status;
		check_receives(&ends[!side], &ends[side]);
		for (uint32_t i = 0; i < ends[side].sends; i++)
			expect(ends[side].sent[i].result.status || ends[side].arrived[i]);
	}
	ck_assert_uint_gt(delivered, 0);
}
END_TEST

void add_churn_tests(Suite *suite)
{
	tcase_add_loop_test(world_case(suite, "churn"),
			    each_message_ends_and_arrives_whole_or_not_at_all, 1, 1 + seed_count());
}
