/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends and receives. Looped tests run from node 1, which may be local, and then from node 2. */
#include <sys/syscall.h>

#include "world.h"

static const size_t protocol_lens[] = { 0, 8, 1000, LARGE };

static void send_and_check(int from, size_t len, bool posted_first)
{
	uint8_t *landing = zeroed(len + 1);
	struct op sent = { 0 }, received = { 0 };
	struct dvl_completion found;

	if (posted_first)
		ok(dvl_recv(EP(0), from, landing, len + 1, len, &received, NULL));
	ok(dvl_send(EP(from), 0, filled(len, len), len, len, &sent, NULL));
	if (!posted_first) {
		pump_until(!dvl_probe(EP(0), from, len, &found, NULL, NULL));
		ok(dvl_recv(EP(0), from, landing, len + 1, len, &received, NULL));
	}
	await_status(&sent, 0);
	await_status(&received, 0);
	expect(sent.result.kind == DVL_SENT && sent.result.peer == 0 && sent.result.len == len);
	expect(received.result.kind == DVL_RECEIVED && received.result.peer == (dvl_peer)from);
	expect(received.result.len == len && received.result.sent_len == len);
	expect(received.result.tag == len && !received.result.flags && !landing[len]);
	test_expect_filled(landing, len, len);
}

START_TEST(each_threshold_and_its_neighbours)
{
	struct dvl_info limits;

	world_setup();
	limits = info_of(_i, 0);
	const size_t edges[] = { 1, 16, limits.max_inline, 2048, limits.max_eager, 32768, 65536 };

	for (size_t i = 0; i < TEST_COUNT(edges); i++)
		for (size_t len = edges[i] - 1; len <= edges[i] + 1; len++)
			for (int posted_first = 0; posted_first < 2; posted_first++)
				send_and_check(_i, len, posted_first);
	ck_assert_uint_eq(info_of(0, DVL_ANY_PEER).unexpected_bytes, 0);
	ck_assert_uint_eq(info_of(0, DVL_ANY_PEER).rejected_packets, 0);
}
END_TEST

START_TEST(the_transport_is_the_one_asked_for)
{
	const bool local = mode_is("shm") || (mode_is("linked") && _i == 1);

	world_setup();
	exchange(_i, 0, 8);
	ck_assert_int_eq(info_of(0, _i).transports == DVL_OVER_SHM, local);
	ck_assert_int_eq(info_of(_i, 0).transports == DVL_OVER_SHM, local);
	ck_assert_uint_eq(info_of(0, _i).rails, info_of(0, DVL_ANY_PEER).rails);
	ck_assert_uint_eq(info_of(0, _i).rails, strtoul(getenv("LINK_RAILS") ?: "0", NULL, 10));
}
END_TEST

START_TEST(only_a_very_long_message_is_registered)
{
	const bool local = mode_is("shm"), copies = !local && !has_rdma();

	world_setup();
	exchange(2, 0, LARGE);
	ck_assert_uint_eq(info_of(2, 0).copied_bytes, local ? 0 : LARGE);
	ck_assert_uint_eq(info_of(2, 0).registrations + info_of(0, 2).registrations, 0);
	exchange(2, 0, HUGE);
	if (getenv("LINK_LOW_MEMLOCK"))
		return; /* it may have been refused, and has arrived all the same */
	ck_assert_uint_eq(info_of(2, 0).copied_bytes, local ? 0 : LARGE + copies * HUGE);
	ck_assert_uint_ge(info_of(0, 2).direct_bytes, copies ? 0 : HUGE);
	ck_assert_uint_eq(info_of(2, 0).registrations, !local && !copies);
}
END_TEST

START_TEST(a_rendezvous_copies_where_processes_may_not_read_each_other)
{
	world_setup();
	deny_system_call(SYS_process_vm_readv);
	for (int i = 1; i <= 2; i++) {
		exchange(1, 0, LARGE);
		ck_assert_uint_eq(info_of(1, 0).copied_bytes, i * LARGE);
	}
}
END_TEST

START_TEST(thresholds_are_the_lesser_of_two_and_stay)
{
	uint8_t *bytes = zeroed(101);
	struct op ops[3] = { 0 };

	EP(0) = node_open(0, (struct dvl_attr){ .max_eager = 100, .max_inline = 4 });
	EP(1) = node_open(1, (struct dvl_attr){ .max_eager = 200 });
	for (int i = 0; i < 4; i++)
		introduce(EP(i / 2), EP(i % 2));
	for (int round = 0; round < 2; round++) {
		ck_assert_uint_eq(info_of(1, 0).max_eager, 100);
		ck_assert_uint_eq(info_of(0, 1).max_eager, 100);
		if (mode_is("nic"))
			ck_assert_uint_eq(info_of(0, 1).max_inline, 4);
		memset(ops, 0, sizeof(ops));
		ok(dvl_send(EP(1), 0, bytes, 101, 1, &ops[1], NULL));
		ok(dvl_send(EP(1), 0, bytes, 100, 0, &ops[0], NULL));
		settle(1, 0);
		await_status(&ops[0], 0);
		ck_assert(!ops[1].done);
		ok(dvl_recv(EP(0), 1, zeroed(101), 101, 1, &ops[2], NULL));
		await_status(&ops[1], 0);
		await_status(&ops[2], 0);
		for (int i = 0; !round && i < 1000; i++) {
			ok(dvl_send(EP(1), 0, bytes, 8, 7, NULL, OPTIONS(.flags = DVL_QUIET)));
			pump();
		}
	}
}
END_TEST

START_TEST(a_long_message_is_cut_and_says_so)
{
	static const size_t rooms[][2] = {
		{ 8, 0 }, { 100, 99 }, { LARGE, 0 }, { LARGE, 10 }, { LARGE, LARGE - 1 }
	};

	world_setup();
	for (size_t i = 0; i < TEST_COUNT(rooms); i++) {
		const size_t len = rooms[i][0], room = rooms[i][1];
		uint8_t *landing = zeroed(len);
		struct op sent = { 0 }, received = { 0 };

		ok(dvl_recv(EP(0), _i, landing, room, 5, &received, NULL));
		ok(dvl_send(EP(_i), 0, filled(len, i), len, 5, &sent, NULL));
		await_status(&received, -EMSGSIZE);
		await_status(&sent, 0);
		expect(received.result.len == room && received.result.sent_len == len);
		test_expect_filled(landing, room, i);
		expect(is_zero(landing + room, len - room));
	}
}
END_TEST

START_TEST(untagged_messages_and_data_keep_apart)
{
	world_setup();
	for (size_t i = 0; i < TEST_COUNT(protocol_lens); i++) {
		const size_t len = protocol_lens[i];
		uint8_t *landing = zeroed(len);
		struct op any_tag = { 0 }, untagged = { 0 }, sent = { 0 };

		ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 0, &any_tag,
			    OPTIONS(.ignore = UINT64_MAX)));
		ok(dvl_recv(EP(0), DVL_ANY_PEER, landing, len, 77, &untagged,
			    OPTIONS(.flags = DVL_UNTAGGED)));
		ok(dvl_send(EP(_i), 0, filled(len, 3), len, 99, &sent,
			    OPTIONS(.flags = DVL_UNTAGGED | DVL_DATA, .data = 0xfeedf00d)));
		await_status(&untagged, 0);
		await_status(&sent, 0);
		expect(untagged.result.flags == (DVL_UNTAGGED | DVL_DATA));
		expect(untagged.result.data == 0xfeedf00d && untagged.result.peer == (dvl_peer)_i);
		test_expect_filled(landing, len, 3);
		expect(!any_tag.done);
		ok(dvl_cancel(EP(0), &any_tag));
		await_status(&any_tag, -ECANCELED);
	}
}
END_TEST

START_TEST(a_buffer_must_lie_in_the_region_that_it_names)
{
	world_setup();
	exchange(_i, 0, 8);
	for (size_t i = 1; i < TEST_COUNT(protocol_lens); i++) {
		const size_t len = protocol_lens[i];
		uint8_t *source = filled(len, i), *landing = zeroed(len);
		struct dvl_options from = { .flags = i % 2 ? DVL_UNTAGGED : 0 }, to = from;
		struct op sent = { 0 }, received = { 0 };

		ok(dvl_register(EP(_i), source, len, DVL_READ_ONLY, &from.region));
		ok(dvl_register(EP(0), landing, len, 0, &to.region));
		refused(dvl_send(EP(_i), 0, source + 1, len, 7, NULL, &from), EINVAL, "outside");
		refused(dvl_recv(EP(0), _i, landing + 1, len, 7, NULL, &to), EINVAL, "outside");
		refused(dvl_send(EP(_i), 0, landing, len, 7, NULL, &to), EINVAL, "another");
		refused(dvl_recv(EP(_i), 0, landing, len, 7, NULL, &to), EINVAL, "another");
		ok(dvl_recv(EP(0), _i, landing, len, 7, &received, &to));
		ok(dvl_send(EP(_i), 0, source, len, 7, &sent, &from));
		await_status(&received, 0);
		await_status(&sent, 0);
		ck_assert_uint_eq(received.result.flags, to.flags);
		test_expect_filled(landing, len, i);
	}
}
END_TEST

START_TEST(a_claimed_message_is_no_one_elses)
{
	world_setup();
	for (size_t i = 0; i < TEST_COUNT(protocol_lens); i++) {
		const size_t len = protocol_lens[i];
		uint8_t *landing = zeroed(len);
		struct op sent = { 0 }, received = { 0 };
		struct dvl_completion found;
		struct dvl_message *message;

		ck_assert_int_eq(dvl_probe(EP(0), DVL_ANY_PEER, 9, &found, NULL, NULL), -ENOMSG);
		ok(dvl_send(EP(_i), 0, filled(len, 4), len, 9, &sent,
			    OPTIONS(.flags = DVL_DATA, .data = 6)));
		pump_until(!dvl_probe(EP(0), DVL_ANY_PEER, 8, &found, NULL, OPTIONS(.ignore = 1)));
		expect(found.tag == 9 && found.sent_len == len && found.data == 6);
		ck_assert_int_eq(dvl_probe(EP(0), 3 - _i, 9, &found, NULL, NULL), -ENOMSG);
		ok(dvl_probe(EP(0), _i, 9, &found, &message, NULL));
		ck_assert_int_eq(dvl_probe(EP(0), _i, 9, &found, NULL, NULL), -ENOMSG);
		ok(dvl_recv_claimed(EP(0), message, landing, len, &received, NULL));
		await_status(&received, 0);
		await_status(&sent, 0);
		test_expect_filled(landing, len, 4);
	}
}
END_TEST

START_TEST(cancelling_works_until_the_match)
{
	struct op first = { 0 }, second = { 0 }, unsent = { 0 }, sent = { 0 };
	uint8_t *landing = zeroed(8);

	world_setup();
	ok(dvl_recv(EP(0), 1, zeroed(8), 8, 1, &first, NULL));
	ok(dvl_recv(EP(0), 1, landing, 8, 1, &second, NULL));
	for (int i = 0; i < CREDITS; i++)
		ok(dvl_send(EP(1), 0, NULL, 0, 2, NULL, OPTIONS(.flags = DVL_QUIET)));
	ok(dvl_send(EP(1), 0, filled(8, 1), 8, 1, &unsent, NULL));
	ok(dvl_send(EP(1), 0, filled(8, 2), 8, 1, &sent, NULL));
	ok(dvl_cancel(EP(0), &first));
	ok(dvl_cancel(EP(1), &unsent));
	await_status(&first, -ECANCELED);
	await_status(&unsent, -ECANCELED);
	await_status(&second, 0);
	await_status(&sent, 0);
	test_expect_filled(landing, 8, 2);
	refused(dvl_cancel(EP(0), &second), ENOENT, "context");
}
END_TEST

START_TEST(delivered_means_in_the_targets_buffer)
{
	world_setup();
	for (size_t i = 0; i < TEST_COUNT(protocol_lens); i++) {
		const size_t len = protocol_lens[i];
		uint8_t *landing = zeroed(len);
		struct op sent = { 0 }, received = { 0 };

		ok(dvl_send(EP(_i), 0, filled(len, 8), len, 1, &sent,
			    OPTIONS(.flags = DVL_DELIVERED)));
		settle(_i, 0);
		expect(!sent.done);
		ok(dvl_recv(EP(0), _i, landing, len, 1, &received, NULL));
		await_status(&sent, 0);
		test_expect_filled(landing, len, 8);
		await_status(&received, 0);
	}
}
END_TEST

START_TEST(an_injected_buffer_is_free_at_once)
{
	world_setup();
	for (size_t i = TEST_COUNT(protocol_lens); i--;) {
		const size_t len = protocol_lens[i];
		uint8_t *source = filled(len, 2), *landing = zeroed(len);
		struct op received = { 0 };

		ok(dvl_send(EP(_i), 0, source, len, 1, NULL,
			    OPTIONS(.flags = DVL_INJECT | DVL_QUIET)));
		memset(source, 0, len);
		ok(dvl_recv(EP(0), _i, landing, len, 1, &received, NULL));
		await_status(&received, 0);
		test_expect_filled(landing, len, 2);
	}
	settle(_i, 0);
}
END_TEST

START_TEST(an_endpoint_can_send_to_itself)
{
	world_setup();
	for (size_t i = 0; i < TEST_COUNT(protocol_lens); i++)
		exchange(_i, _i, protocol_lens[i]);
}
END_TEST

START_TEST(bad_arguments_are_named)
{
	struct dvl_region *region;
	uint8_t *bytes = zeroed(64);

	world_setup();
	exchange(0, 1, 8);
	ok(dvl_register(EP(0), bytes, 32, DVL_READ_ONLY, &region));
	refused(dvl_send(EP(0), 3, bytes, 8, 0, NULL, NULL), EINVAL, "no peer 3");
	refused(dvl_send(EP(0), DVL_ANY_PEER, bytes, 8, 0, NULL, NULL), EINVAL, "no peer");
	refused(dvl_recv(EP(0), 3, bytes, 8, 0, NULL, NULL), EINVAL, "no peer 3");
	refused(dvl_send(EP(0), 1, NULL, 8, 0, NULL, NULL), EINVAL, "NULL");
	refused(dvl_recv(EP(0), 1, NULL, 8, 0, NULL, NULL), EINVAL, "NULL");
	refused(dvl_send(EP(0), 1, bytes, 8, 0, NULL, OPTIONS(.flags = DVL_SIGNAL)), EINVAL,
		"0x20");
	refused(dvl_recv(EP(0), 1, bytes, 8, 0, NULL, OPTIONS(.flags = 1 << 30)), EINVAL, "flags");
	refused(dvl_send(EP(0), 1, bytes, 33, 0, NULL, OPTIONS(.region = region)), EINVAL,
		"outside");
	refused(dvl_recv(EP(0), 1, bytes, 8, 0, NULL, OPTIONS(.region = region)), EINVAL,
		"DVL_READ_ONLY");
	refused(dvl_register(EP(0), bytes, 0, 0, &region), EINVAL, "no range");
	refused(dvl_register(EP(0), bytes, 8, 16, &region), EINVAL, "flags");
	refused(dvl_register(EP(0), bytes, 8, DVL_ALLOW_PUT | DVL_READ_ONLY, &region), EINVAL,
		"exclude");
	ck_assert(!pump());
}
END_TEST

void add_message_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "messages");

	add_for_each_sender(tests, each_threshold_and_its_neighbours);
	add_for_each_sender(tests, the_transport_is_the_one_asked_for);
	add_for_each_sender(tests, a_long_message_is_cut_and_says_so);
	add_for_each_sender(tests, untagged_messages_and_data_keep_apart);
	add_for_each_sender(tests, a_buffer_must_lie_in_the_region_that_it_names);
	add_for_each_sender(tests, a_claimed_message_is_no_one_elses);
	add_for_each_sender(tests, delivered_means_in_the_targets_buffer);
	add_for_each_sender(tests, an_injected_buffer_is_free_at_once);
	add_for_each_sender(tests, an_endpoint_can_send_to_itself);
	tcase_add_test(tests, only_a_very_long_message_is_registered);
	tcase_add_test(tests, thresholds_are_the_lesser_of_two_and_stay);
	tcase_add_test(tests, cancelling_works_until_the_match);
	tcase_add_test(tests, bad_arguments_are_named);
	test_add_if(mode_is("shm"), tests,
		    a_rendezvous_copies_where_processes_may_not_read_each_other);
}
