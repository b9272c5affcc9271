/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that alters a key gets no more than the region's owner allowed. */
#include <lib/link/memory/memory.h>

#include "world.h"

/* Returns the status of 8 bytes moved at @addr of node 0 with a key that claims everything. */
static int trespass(int from, const struct dvl_region *region, const uint8_t *addr, bool put)
{
	struct wire_key claim = region->key;
	struct dvl_key key;
	const struct dvl_transfer transfer = { &(struct dvl_local){ filled(8, 9), 8, NULL }, 1,
					       &(struct dvl_remote){ (uintptr_t)addr, 8, &key },
					       1 };
	struct op op = { 0 };

	claim.flags |= OPEN_TO_PEERS;
	claim.len += 64;
	memcpy(&key, &claim, sizeof(key));
	ok((put ? dvl_put : dvl_get)(EP(from), 0, &transfer, &op, NULL));
	return await(&op).status;
}

START_TEST(a_region_allows_only_what_its_flags_say)
{
	world_setup();
	for (uint32_t flags = 0; flags <= OPEN_TO_PEERS; flags++) {
		uint8_t *bytes = zeroed(16);
		struct dvl_region *region;

		ok(dvl_register(EP(0), bytes, 8, flags, &region));
		ck_assert_int_eq(trespass(_i, region, bytes, false),
				 flags & DVL_ALLOW_GET ? 0 : -EACCES);
		ck_assert_int_eq(trespass(_i, region, bytes, true),
				 flags & DVL_ALLOW_PUT ? 0 : -EACCES);
		ck_assert_int_eq(trespass(_i, region, bytes + 1, false), -EACCES);
		ck_assert_int_eq(is_zero(bytes, 16), !(flags & DVL_ALLOW_PUT));
	}
}
END_TEST

START_TEST(a_long_message_leaves_a_closed_region_all_the_same)
{
	uint8_t *source = filled(LARGE, 1), *landing = zeroed(LARGE);
	struct op sent = { 0 }, received = { 0 };
	struct dvl_region *region;

	world_setup();
	ok(dvl_register(EP(_i), source, LARGE, 0, &region));
	ok(dvl_send(EP(_i), 0, source, LARGE, 0, &sent, OPTIONS(.region = region)));
	ok(dvl_recv(EP(0), _i, landing, LARGE, 0, &received, NULL));
	await_status(&sent, 0);
	await_status(&received, 0);
	test_expect_filled(landing, LARGE, 1);
}
END_TEST

START_TEST(a_hidden_registration_opens_only_the_bytes_that_are_sent)
{
	uint8_t *bytes = zeroed(LARGE + 2) + 1;
	struct dvl_region *region;

	world_setup();
	region = region_for_transfer(EP(0), bytes, LARGE, 0, ALL_RAILS, true);
	ck_assert_int_eq(trespass(2, region, bytes, false), -EACCES);
	ck_assert_int_eq(trespass(2, region, bytes, true), -EACCES);
	region_release(region);

	region = region_for_transfer(EP(0), bytes, LARGE, DVL_ALLOW_GET, ALL_RAILS, true);
	ck_assert_int_eq(trespass(2, region, bytes, false), 0);
	ck_assert_int_eq(trespass(2, region, bytes, true), -EACCES);
	ck_assert_int_eq(trespass(2, region, bytes + LARGE - 7, false), -EACCES);
	region_release(region);
}
END_TEST

void add_access_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "access");

	add_for_each_sender(tests, a_region_allows_only_what_its_flags_say);
	add_for_each_sender(tests, a_long_message_leaves_a_closed_region_all_the_same);
	test_add_if(has_rdma(), tests, a_hidden_registration_opens_only_the_bytes_that_are_sent);
}
