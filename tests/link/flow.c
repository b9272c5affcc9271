/* SPDX-License-Identifier: BSD-2-Clause */
/* Slow receivers, shallow queues and small pools. */
#include <unistd.h>

#include <lib/link/protocol/peer.h>

#include "world.h"

static struct op *new_ops(size_t count)
{
	return (struct op *)zeroed(count * sizeof(struct op));
}

static void await_all(struct op *ops, size_t count)
{
	for (size_t i = 0; i < count; i++)
		await_status(&ops[i], 0);
}

static uint32_t *counting(uint32_t count)
{
	uint32_t *values = (uint32_t *)zeroed(count * sizeof(*values));

	for (uint32_t i = 0; i < count; i++)
		values[i] = i;
	return values;
}

static void receive_in_order(int to, int from, uint32_t count)
{
	for (uint32_t i = 0, value; i < count; i++) {
		struct op received = { 0 };

		ok(dvl_recv(EP(to), from, &value, sizeof(value), 0, &received, NULL));
		await_status(&received, 0);
		expect(value == i);
	}
}

START_TEST(sixty_four_senders_share_four_buffers)
{
	const uint32_t each = 5, *values = counting(each);
	struct op *sent = new_ops(MAX_NODES * (size_t)each);

	world_open(MAX_NODES, (struct dvl_attr){ .send_depth = 4,
						 .recv_depth = 4,
						 .max_initiators = 2,
						 .probe_ms = 500 });
	for (int from = 1; from < MAX_NODES; from++)
		for (uint32_t i = 0; i < each; i++)
			ok(dvl_send(EP(from), 0, &values[i], 4, 0, &sent[from * each + i], NULL));
	for (int from = 1; from < MAX_NODES; from++)
		receive_in_order(0, from, each);
	await_all(sent + each, (MAX_NODES - 1) * (size_t)each);
}
END_TEST

START_TEST(a_receiver_that_stops_polling_holds_up_no_other)
{
	const uint32_t count = 400, *values = counting(count);
	struct op *sent = new_ops(count);

	world_open(3, (struct dvl_attr){ .send_depth = 8, .recv_depth = 16, .max_initiators = _i });
	exchange(0, 2, 8);
	nodes[2].paused = true;
	for (uint32_t i = 0; i < count; i++)
		ok(dvl_send(EP(0), 2, &values[i], 4, 0, &sent[i], NULL));
	if (!mode_is("shm"))
		pump_until(info_of(0, 2).resent_packets);
	for (int i = 0; i < 20; i++)
		exchange(0, 1, i % 2 ? 8 : LARGE);
	ck_assert(!sent[count - 1].done);
	nodes[2].paused = false;
	receive_in_order(2, 0, count);
	await_all(sent, count);
}
END_TEST

/* The receiver probes between the messages, and sends nothing else that could carry credit. */
START_TEST(a_slow_one_way_stream_keeps_its_credit)
{
	const uint32_t count = 160, *values = counting(count);

	world_open(2, (struct dvl_attr){ .probe_ms = 1 });
	for (uint32_t i = 0, value; i < count; i++) {
		struct op received = { 0 };

		ok(dvl_recv(EP(1), 0, &value, sizeof(value), 0, &received, NULL));
		for (unsigned int turns = 0; i % 16 == 0 && turns < 40; turns++) {
			usleep(100);
			pump();
		}
		ok(dvl_send(EP(0), 1, &values[i], 4, 0, NULL, OPTIONS(.flags = DVL_QUIET)));
		await_status(&received, 0);
		expect(value == i);
	}
}
END_TEST

START_TEST(the_last_of_many_unexpected_messages_comes_first)
{
	const uint32_t count = 10000, *values = counting(count);
	struct op received = { 0 };
	uint32_t last;

	world_open(3, (struct dvl_attr){ .send_depth = 256, .recv_depth = 256 });
	for (uint32_t i = 0; i < count; i++)
		ok(dvl_send(EP(2), 0, &values[i], 4, i == count - 1, NULL,
			    OPTIONS(.flags = DVL_QUIET)));
	ok(dvl_recv(EP(0), 2, &last, 4, 1, &received, NULL));
	await_status(&received, 0);
	ck_assert_uint_eq(last, count - 1);
	receive_in_order(0, 2, count - 1);
}
END_TEST

START_TEST(a_slow_receivers_memory_is_bounded)
{
	enum {
		COUNT = 600,
		BUDGET = 100000,
		ENVELOPE = 256,
	};
	const uint8_t *source = filled(EAGER, 1);
	uint8_t *landing = zeroed((size_t)COUNT * EAGER);
	struct op *sent = new_ops(COUNT + 1), *received = new_ops(COUNT);

	world_open(3, (struct dvl_attr){ .unexpected_bytes = BUDGET });
	for (int i = 0; i < COUNT; i++)
		ok(dvl_send(EP(2), 0, source, EAGER, 0, &sent[i], NULL));
	settle(2, 0);
	ck_assert_uint_le(info_of(0, 2).unexpected_bytes,
			  BUDGET + (CREDITS + 1) * EAGER + COUNT * ENVELOPE);
	ck_assert(!sent[COUNT - 1].done);
	for (size_t i = 0; i < COUNT; i++)
		ok(dvl_recv(EP(0), 2, landing + i * EAGER, EAGER, 0, &received[i], NULL));
	await_all(received, COUNT);
	for (size_t i = 0; i < COUNT; i++)
		expect(!memcmp(landing + i * EAGER, source, EAGER));
	await_all(sent, COUNT);

	/* Once it has caught up, a send again needs no receive. */
	settle(2, 0);
	ok(dvl_send(EP(2), 0, source, EAGER, 0, &sent[COUNT], NULL));
	await_status(&sent[COUNT], 0);
}
END_TEST

START_TEST(pending_sends_are_limited)
{
	const uint8_t *source = zeroed(LARGE);
	struct op *ops = new_ops(4);

	world_open(2, (struct dvl_attr){ .max_pending = 2 });
	ok(dvl_send(EP(1), 0, source, LARGE, 0, &ops[0], NULL));
	ok(dvl_send(EP(1), 0, source, LARGE, 0, &ops[1], NULL));
	ck_assert_int_eq(dvl_send(EP(1), 0, source, LARGE, 0, &ops[2], NULL), -EAGAIN);
	ok(dvl_recv(EP(0), 1, zeroed(LARGE), LARGE, 0, &ops[3], NULL));
	await_status(&ops[0], 0);
	ok(dvl_send(EP(1), 0, source, LARGE, 0, &ops[2], NULL));
}
END_TEST

/* Under a sanitizer this shows that growing tables and pools moves nothing that is held. */
START_TEST(each_completion_sends_to_a_new_peer)
{
	enum {
		PEERS = 20
	};
	const struct dvl_attr attr = { .send_depth = 16, .recv_depth = 16, .max_initiators = 4 };
	struct op *ops = new_ops(PEERS + 1), *posted = new_ops(300);
	const uint32_t value = 0;
	const struct peer *records[PEERS + 1];
	struct dvl_info info;

	world_open(1, attr);
	ck_assert_uint_eq(info_of(0, DVL_ANY_PEER).initiators, info_of(0, DVL_ANY_PEER).rails);
	for (int i = 1; i <= PEERS; i++) {
		EP(i) = node_open(i, attr);
		introduce(EP(i), EP(0));
		ok(dvl_send(EP(0), introduce(EP(0), EP(i)), &value, 4, 0, &ops[i], NULL));
		records[i] = record_of(0, i);
		for (int j = 0; j < 15; j++)
			ok(dvl_recv(EP(0), i, NULL, 0, j, posted++, NULL));
		await_status(&ops[i], 0);
	}
	for (int i = 1; i <= PEERS; i++) {
		ck_assert_ptr_eq(record_of(0, i), records[i]);
		ok(dvl_send(EP(0), i, &value, 4, 0, NULL, OPTIONS(.flags = DVL_QUIET)));
	}
	for (int i = 1; i <= 2 * PEERS; i++)
		receive_in_order((i + 1) / 2, 0, 1);
	info = info_of(0, DVL_ANY_PEER);
	if (info.transports == DVL_OVER_MLX5)
		ck_assert(info.initiators >= 4 && info.initiators <= 4 * info.rails);
	else if (info.transports == DVL_OVER_EFA)
		ck_assert_uint_eq(info.initiators, info.rails);
}
END_TEST

START_TEST(an_exhausted_pool_serves_its_waiters_in_turn)
{
	enum {
		PEERS = 6
	};
	const uint32_t value = 0;
	struct dvl_completion done;

	world_open(PEERS + 1,
		   (struct dvl_attr){ .send_depth = 1, .max_initiators = 1, .probe_ms = NEVER_MS });
	for (int i = 1; i <= PEERS; i++)
		settle(0, i);
	/* A peer whose notice is still on the NIC would join the waiters only after that. */
	for (int i = 1; i <= PEERS; i++)
		pump_until(!record_of(0, i)->in_flight && !record_of(0, i)->owes);
	/* The first peer has much to send, and gets only its turn. */
	for (int i = 0; i < 2 * PEERS; i++)
		ok(dvl_send(EP(0), 1, &value, 4, 0, NULL, NULL));
	for (int i = 2; i <= PEERS; i++)
		ok(dvl_send(EP(0), i, &value, 4, 0, NULL, NULL));
	for (unsigned int next = 2, first = 0, turns = 0; next <= PEERS;) {
		if (!dvl_poll(EP(0), &done, 1))
			test_pause(&turns, "a send");
		else if (done.peer == 1)
			ck_assert_uint_le(++first, 2);
		else
			next++;
	}
}
END_TEST

void add_flow_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "flow"), *crowds = world_case(suite, "crowds");

	tcase_add_loop_test(tests, a_receiver_that_stops_polling_holds_up_no_other, 1, 3);
	tcase_add_test(tests, a_slow_one_way_stream_keeps_its_credit);
	tcase_add_test(tests, a_slow_receivers_memory_is_bounded);
	tcase_add_test(tests, pending_sends_are_limited);
	/* Their endpoints stand for processes, each with a memlock limit of its own. */
	test_add_if(!getenv("LINK_MEMLOCK"), tests, each_completion_sends_to_a_new_peer);
	test_add_if(!getenv("LINK_MEMLOCK"), crowds, sixty_four_senders_share_four_buffers);
	/* A fault would send a waiter to the back. */
	test_add_if(mode_is("nic") && !getenv("LINK_FAULTS"), tests,
		    an_exhausted_pool_serves_its_waiters_in_turn);
	tcase_set_tags(crowds, "crowds");
	tcase_add_test(crowds, the_last_of_many_unexpected_messages_comes_first);
}
