/* SPDX-License-Identifier: BSD-2-Clause */
/* Packets that a transport loses or reverses, and buffers that it takes back. */
#include <lib/link/protocol/channel.h>

#include "world.h"

/* Takes completions from the first rail of node 0, which is paused, before dvlink can. */
static void intercept(struct dv_completion *done, int count, enum dv_completion_kind kind)
{
	struct rail *rail = EP(0)->nic->rails;

	for (unsigned int turns = 0; count;) {
		if (dv_cq_poll(&rail->first.queues.cq, done, 1) != 1) {
			pump_or_pause(&turns);
		} else if (done->kind != kind) {
			rail_take(EP(0), rail, done);
		} else {
			done++;
			count--;
		}
	}
}

static bool is_message(const struct dv_completion *done)
{
	return type_of((const struct wire_header *)(uintptr_t)done->id) == PACKET_EAGER;
}

/* The lost message is the last one or is not, and neither end waits for the other by name. */
START_TEST(a_packet_lost_after_its_acknowledgement_ends_the_session)
{
	struct op any = { 0 }, theirs = { 0 };
	struct dv_completion lost;

	world_setup();
	settle(2, 0);
	ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 1, &any, NULL));
	nodes[0].paused = true;
	ok(dvl_send(EP(2), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	for (intercept(&lost, 1, DV_RECEIVED); !is_message(&lost); intercept(&lost, 1, DV_RECEIVED))
		rail_take(EP(0), EP(0)->nic->rails, &lost);
	nodes[0].paused = false;
	if (_i)
		ok(dvl_send(EP(2), 0, NULL, 0, 1, NULL, OPTIONS(.flags = DVL_QUIET)));
	pump_until(info_of(0, 2).status);
	ck_assert(info_of(0, 2).status == -ECONNRESET && !any.done);
	if (!dvl_recv(EP(2), 0, NULL, 0, 1, &theirs, NULL))
		await_status(&theirs, -ECONNRESET);
	exchange(1, 0, LARGE);
}
END_TEST

START_TEST(a_get_waits_for_chunks_that_complete_in_reverse)
{
	enum {
		CHUNKS = 4,
		LEN = 1000,
	};
	uint8_t *far = filled((size_t)CHUNKS * LEN, 1), *near = zeroed((size_t)CHUNKS * LEN);
	struct dv_completion done[CHUNKS];
	struct dvl_local local[CHUNKS];
	struct dvl_region *region;
	struct dvl_key key;
	const struct dvl_remote remote = { (uintptr_t)far, (size_t)CHUNKS * LEN, &key };
	struct op get = { 0 };

	world_open(3, (struct dvl_attr){ .probe_ms = NEVER_MS });
	ok(dvl_register(EP(2), far, remote.len, DVL_ALLOW_GET, &region));
	dvl_get_key(region, &key);
	for (size_t i = 0; i < CHUNKS; i++)
		local[i] = (struct dvl_local){ near + i * LEN, LEN, NULL };
	settle(0, 2);
	pump_until(!record_of(0, 2)->busy && !record_of(0, 2)->in_flight);
	nodes[0].paused = true;
	ok(dvl_get(EP(0), 2, &(struct dvl_transfer){ local, CHUNKS, &remote, 1 }, &get, NULL));
	intercept(done, CHUNKS, DV_SENT);
	nodes[0].paused = false;
	for (int i = CHUNKS; i--;) {
		ck_assert(!pump());
		rail_take(EP(0), EP(0)->nic->rails, &done[i]);
	}
	await_status(&get, 0);
	test_expect_filled(near, remote.len, 1);
}
END_TEST

/* Overwrites every buffer through which node 0 has received. No packet may be on its way. */
static void poison(int sender)
{
	const struct shm_link *link = record_of(sender, 0)->shm;
	const struct nic *nic = EP(0)->nic;

	for (int i = 0; link && i < LANE_SLOTS; i++)
		memset(link->lane->slots[i].body, 0xdb, SLOT_BODY);
	if (link)
		memset(link->lane->bytes, 0xdb, LANE_BYTES);
	else
		memset(nic->rails->recv_buffers, 0xdb,
		       (size_t)nic->rail_count * nic->recv_depth * LONG_BUFFER);
}

START_TEST(nothing_is_read_from_a_released_buffer)
{
	static const size_t lens[] = { 8, 1000, LARGE };
	struct op sent[TEST_COUNT(lens)] = { 0 };

	world_open(3, (struct dvl_attr){ .probe_ms = NEVER_MS });
	settle(_i, 0);
	for (size_t i = 0; i < TEST_COUNT(lens); i++)
		ok(dvl_send(EP(_i), 0, filled(lens[i], i), lens[i], 1, &sent[i],
			    OPTIONS(.flags = DVL_DELIVERED)));
	settle(_i, 0);
	pump_until(!record_of(_i, 0)->in_flight && !record_of(_i, 0)->busy);
	transports_drain(EP(0));
	poison(_i);
	for (size_t i = 0; i < TEST_COUNT(lens); i++) {
		uint8_t *landing = zeroed(lens[i]);
		struct op received = { 0 };

		ok(dvl_recv(EP(0), _i, landing, lens[i], 1, &received, NULL));
		await_status(&received, 0);
		await_status(&sent[i], 0);
		test_expect_filled(landing, lens[i], i);
	}
}
END_TEST

void add_arrival_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "arrivals");

	if (test_runs_if(!getenv("LINK_FAULTS"), "nothing_is_read_from_a_released_buffer",
			 "no faults"))
		add_for_each_sender(tests, nothing_is_read_from_a_released_buffer);
	test_add_loop_if(!mode_is("shm"), tests,
			 a_packet_lost_after_its_acknowledgement_ends_the_session, 2);
	/* Only EFA completes in any order. The test watches one rail. */
	test_add_if(getenv("LINK_UNORDERED"), tests,
		    a_get_waits_for_chunks_that_complete_in_reverse);
}
