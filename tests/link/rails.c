/* SPDX-License-Identifier: BSD-2-Clause */
/* Two rails, of which the simulator's fault takes one in the midst of this traffic. */
#include "world.h"

enum {
	SIZE = 1 << 17,
	BATCH = 8,
	ROUNDS = 12,
};

static const size_t lens[BATCH] = { 8, 4000, SIZE, 8, 4000, 4000, SIZE, 8 };

/* A put that is caught by the failure may end with an error, and then gives no signal. */
static void put_and_get(struct dvl_transfer *transfer, uint8_t *far, unsigned int *signals)
{
	uint8_t *near = transfer->local->addr;
	struct op put = { 0 }, get = { 0 };

	test_fill(near, SIZE, random());
	ok(dvl_put(EP(1), 0, transfer, &put, OPTIONS(.flags = DVL_SIGNAL | DVL_DELIVERED)));
	if (await(&put).status) {
		ck_assert_int_eq(put.result.status, -ETIMEDOUT);
	} else {
		expect(!memcmp(near, far, SIZE));
		++*signals;
		pump_until(nodes[0].signal_count == *signals);
	}
	memset(near, 0, SIZE);
	ok(dvl_get(EP(1), 0, transfer, &get, NULL));
	await_status(&get, 0);
	expect(!memcmp(near, far, SIZE) && nodes[0].signal_count == *signals);
}

static void send_batch(int round)
{
	struct op sent[BATCH] = { 0 }, received[BATCH] = { 0 };
	uint8_t *landings[BATCH];

	for (int i = 0; i < BATCH; i++) {
		landings[i] = zeroed(lens[i]);
		ok(dvl_recv(EP(0), 1, landings[i], lens[i], 0, &received[i], NULL));
		ok(dvl_send(EP(1), 0, filled(lens[i], round + i), lens[i], 0, &sent[i], NULL));
	}
	for (int i = 0; i < BATCH; i++) {
		await_status(&sent[i], 0);
		await_status(&received[i], 0);
		test_expect_filled(landings[i], lens[i], round + i);
	}
}

START_TEST(the_other_rail_carries_on)
{
	uint8_t *far = zeroed(SIZE);
	struct dvl_region *region;
	struct dvl_key key;
	struct dvl_transfer transfer = { &(struct dvl_local){ zeroed(SIZE), SIZE, NULL }, 1,
					 &(struct dvl_remote){ (uintptr_t)far, SIZE, &key }, 1 };
	unsigned int signals = 0;

	world_open(2, (struct dvl_attr){ 0 });
	ok(dvl_register(EP(0), far, SIZE, OPEN_TO_PEERS, &region));
	dvl_get_key(region, &key);
	settle(1, 0);
	ck_assert_uint_eq(info_of(1, 0).rails, 2);
	for (int round = 0; round < ROUNDS; round++) {
		send_batch(round);
		put_and_get(&transfer, far, &signals);
	}
	ck_assert_uint_ge(signals, ROUNDS - 1);
	pump_until(info_of(1, 0).rails == 1 && info_of(0, 1).rails == 1);
	pump_until(info_of(0, DVL_ANY_PEER).rails == 1);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rails");

	tcase_add_test(world_case(suite, "rails"), the_other_rail_carries_on);
	return suite;
}
