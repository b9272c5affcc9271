/* SPDX-License-Identifier: BSD-2-Clause */
/* LINK_RAIL_FAULTS says whether the simulator's faults are "passing" or "lasting". */
#include "defaults.h"

enum {
	MESSAGES = 100,
	STRIPED = 4096,
};

static bool faults_are(const char *kind)
{
	return !strcmp(getenv("LINK_RAIL_FAULTS") ?: "", kind);
}

START_TEST(a_rail_that_works_again_returns)
{
	unsigned int with_fewer = 0;

	world_open(2, (struct dvl_attr){ 0 });
	for (int i = 0; i < MESSAGES; i++) {
		exchange(1, 0, STRIPED);
		with_fewer += info_of(1, 0).rails < 2;
	}
	ck_assert(with_fewer || info_of(1, 0).resent_packets);
	pump_until(info_of(1, 0).rails == 2);
}
END_TEST

/* Node 2 has the failed rails too. Node 3 opens later, so its only rail is the others' last. */
START_TEST(the_last_rail_starts_new_sessions)
{
	world_open(3, (struct dvl_attr){ 0 });
	for (int i = 0; i < MESSAGES; i++)
		exchange(1, 0, STRIPED);
	pump_until(info_of(1, DVL_ANY_PEER).rails == 1);
	EP(3) = node_open(3, (struct dvl_attr){ 0 });
	ck_assert_uint_eq(info_of(3, DVL_ANY_PEER).rails, 1);
	for (int i = 0; i < 3; i++) {
		introduce(EP(3), EP(i));
		introduce(EP(i), EP(3));
	}
	exchange(1, 2, STRIPED);
	exchange(3, 0, HUGE);
	exchange(1, 3, HUGE);
}
END_TEST

void add_rail_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "rails");

	test_add_if(faults_are("passing"), tests, a_rail_that_works_again_returns);
	test_add_if(faults_are("lasting"), tests, the_last_rail_starts_new_sessions);
}
