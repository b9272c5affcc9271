/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses, attributes and shared segments: their bytes, and what is done with bad ones. */
#include <dirent.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <lib/link/protocol/channel.h>

#include "world.h"

/* The parts that the other golden tests leave zero, as any host must lay them out. */
START_TEST(a_greeting_and_a_key_have_these_bytes)
{
	const struct wire_rail rail = { { 1, [15] = 2 }, 0x050403, 6, 0x0807 };
	const struct wire_greeting greeting = { .from.rails[1] = rail,
						.index = 0x04030201,
						.session = 5,
						.echo = 6,
						.first = 7,
						.delivered = 8,
						.max_payload = 0x0a09,
						.state = PEER_READY,
						.caps = DV_CAN_READ,
						.to = 11,
						.rails[7] = rail };
	const struct wire_key key = {
		1, DVL_ALLOW_GET | KEY_DEVICE, 0, 2, 3, 4, 5, { 6, [7] = 7 }
	};
	static const uint8_t greeting_bytes[272] = {
		[42] = 1, [57] = 2,  3,		4,	  5,	    6,	      7,	8,  1, 2,
		3,	  4,	     5,		[72] = 6, [76] = 7, [80] = 8, [84] = 9, 10, 3, 2,
		11,	  [250] = 1, [265] = 2, 3,	  4,	    5,	      6,	7,  8
	};
	static const uint8_t key_bytes[64] = {
		1, 0x82, [4] = 2, [8] = 3, [16] = 4, [24] = 5, [32] = 6, [60] = 7
	};

	ck_assert_mem_eq(&greeting, greeting_bytes, sizeof(greeting_bytes));
	ck_assert_mem_eq(&key, key_bytes, sizeof(key_bytes));
}
END_TEST

START_TEST(an_address_has_these_bytes)
{
	uint8_t golden[64] = { 'd', 'l', 1, DVL_OVER_SHM, 0x34, 0x12 };
	const uint32_t pid = getpid();
	struct dvl_address address;

	EP(0) = node_open(0, (struct dvl_attr){ .max_eager = 0x1234 });
	dvl_get_address(EP(0), &address);
	for (int i = 0; i < 8; i++)
		golden[12 + i] = EP(0)->address.id >> 8 * i;
	for (int i = 0; i < 3; i++) {
		golden[6 + i] = pid >> 8 * i;
		golden[9 + i] = EP(0)->shm->fd >> 8 * i;
	}
	ck_assert_mem_eq(address.bytes, golden, sizeof(golden));
}
END_TEST

START_TEST(a_segment_has_these_bytes)
{
	static const uint8_t start[] = { 'd',  'l',  1,	   0,	 0xff, 0xff, 0xff, 0xff,
					 0x00, 0x11, 0x82, 0x04, 0,    0,    0,	   0 };
	static const uint8_t message[] = { 4, 3, 2, 1, 8, 7, 6, 5, 4, 3, 2, 1, 'h', 'i' };
	const uint8_t *segment, *slot;
	uint32_t filled_slots;

	world_open(2, (struct dvl_attr){ .flags = DVL_NO_WAIT, .probe_ms = NEVER_MS });
	settle(1, 0);
	ok(dvl_send(EP(1), 0, "hi", 2, 0x0102030405060708, NULL,
		    OPTIONS(.flags = DVL_DATA | DVL_QUIET, .data = 0x01020304)));
	segment = (const uint8_t *)EP(0)->shm->segment;
	ck_assert_mem_eq(segment, start, sizeof(start));
	ck_assert_mem_eq(segment + 16, &(uint64_t){ EP(0)->address.id }, 8);
	ck_assert_mem_eq(segment + 256, &(uint64_t){ EP(1)->address.id }, 8);
	filled_slots = record_of(1, 0)->shm->put.slots;
	slot = segment + 4352 + 256 + 64 * (size_t)(filled_slots - 1);
	ck_assert(slot[0] == filled_slots && slot[4] == 2 && slot[8] == 0x12);
	ck_assert_mem_eq(slot + 20, message, sizeof(message));
}
END_TEST

START_TEST(a_foreign_address_or_segment_is_refused_by_name)
{
	struct dvl_address good, bad;
	dvl_peer peer;

	world_open(1, (struct dvl_attr){ 0 });
	EP(1) = node_open(1, (struct dvl_attr){ 0 });
	dvl_get_address(EP(1), &good);
	memset(&bad, 0, sizeof(bad));
	refused(dvl_insert(EP(0), &bad, &peer), EPROTO, "not a dvlink address");
	bad = good;
	bad.bytes[2] = 9;
	refused(dvl_insert(EP(0), &bad, &peer), EPROTO, "version 9");
	bad = good;
	bad.bytes[3] = DVL_OVER_MLX5;
	refused(dvl_insert(EP(0), &bad, &peer), EHOSTUNREACH,
		"peer has mlx5, and this endpoint has shared memory");
	bad = good;
	bad.bytes[9] = STDIN_FILENO;
	refused(dvl_insert(EP(0), &bad, &peer), EHOSTUNREACH, "out of reach");
	EP(1)->shm->segment->header.version = 7;
	refused(dvl_insert(EP(0), &good, &peer), EPROTO, "segment has version 7");
	EP(1)->shm->segment->header.version = WIRE_VERSION;
	EP(1)->shm->segment->header.size++;
	refused(dvl_insert(EP(0), &good, &peer), EPROTO, "damaged");
}
END_TEST

START_TEST(attributes_can_grow_and_are_checked)
{
	struct {
		struct dvl_attr attr;
		uint64_t later;
	} newer = { { .size = sizeof(newer), .flags = DVL_NO_NIC }, 0 };
	struct {
		struct dvl_info info;
		uint64_t later;
	} info = { { .size = sizeof(info) }, 1 };
	struct dvl_attr attr = newer.attr;
	struct dvl_endpoint *ep;

	ok(dvl_open(&EP(0), &newer.attr));
	ok(dvl_query(EP(0), DVL_ANY_PEER, &info.info));
	ck_assert(info.info.transports == DVL_OVER_SHM && !info.later);
	newer.later = 1;
	refused(dvl_open(&ep, &newer.attr), E2BIG, "newer");
	attr.size = 0;
	refused(dvl_open(&ep, &attr), EINVAL, "size");
	attr = (struct dvl_attr){ .size = sizeof(attr), .flags = 1 << 20 };
	refused(dvl_open(&ep, &attr), EINVAL, "0x100000");
	attr.flags = DVL_NO_NIC | DVL_NO_SHM;
	refused(dvl_open(&ep, &attr), EINVAL, "DVL_NO_NIC");
	attr = (struct dvl_attr){ .size = sizeof(attr), .max_initiators = 65 };
	refused(dvl_open(&ep, &attr), EINVAL, "max_initiators is 65, and the most is 64");
	attr = (struct dvl_attr){ .size = sizeof(attr), .nics = " no_such_nic\r\n" };
	refused(dvl_open(&ep, &attr), ENODEV, "'no_such_nic'");
}
END_TEST

static int count_files(const char *path)
{
	DIR *folder = opendir(path);
	int count = 0;

	expect(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

START_TEST(a_segment_is_private_and_leaves_nothing)
{
	const int files = count_files("/proc/self/fd");
	struct stat file;

	world_setup();
	exchange(1, 0, 8);
	ok(fstat(EP(0)->shm->fd, &file));
	ck_assert(!file.st_nlink && (file.st_mode & ALLPERMS) == 0600);
	ck_assert(ftruncate(EP(0)->shm->fd, 0) && errno == EPERM);
	world_close();
	ck_assert_int_eq(count_files("/proc/self/fd"), files);
}
END_TEST

static bool has_peers_in_use(const struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->indexed.count; i++)
		if (ep->indexed.items[i])
			return true;
	return false;
}

START_TEST(lanes_and_records_of_departed_peers_are_reused)
{
	world_open(1, (struct dvl_attr){ .probe_ms = 1 });
	for (int i = 0; i < SEGMENT_LANES + 10; i++) {
		struct op sent = { 0 }, received = { 0 };

		EP(1) = node_open(1, (struct dvl_attr){ 0 });
		ok(dvl_send(EP(1), introduce(EP(1), EP(0)), NULL, 0, 1, &sent, NULL));
		ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 1, &received, NULL));
		await_status(&sent, 0);
		await_status(&received, 0);
		node_close(1);
	}
	pump_until(EP(0)->shm->end == EP(0)->shm->inboxes && !has_peers_in_use(EP(0)));
}
END_TEST

static void expect_only_node_1_is_lost(void)
{
	struct op waiting = { 0 };

	ok(dvl_recv(EP(0), 1, NULL, 0, 1, &waiting, NULL));
	await_status(&waiting, -EPROTO);
	ck_assert_uint_gt(info_of(0, DVL_ANY_PEER).rejected_packets, 0);
	exchange(2, 0, LARGE);
}

START_TEST(a_damaged_lane_costs_only_its_sender)
{
	struct shm_link *link;

	world_setup();
	settle(1, 0);
	link = record_of(1, 0)->shm;
	shm_send(link, (struct wire_header){ 0 }, _i ? UINT32_MAX : MAX_BODY + 1);
	expect_only_node_1_is_lost();
}
END_TEST

START_TEST(a_malformed_packet_costs_only_its_sender)
{
	static const uint8_t body[4];
	const struct outgoing out = {
		.type = _i, .flags = DVL_DELIVERED, .payload = body, .len = sizeof(body)
	};

	world_setup();
	settle(1, 0);
	expect(channel_send(EP(1), record_of(1, 0), &out));
	if (_i == PACKET_DATA) /* which is ignored when it is for no request */
		expect(channel_send(EP(1), record_of(1, 0), &(struct outgoing){ .type = 15 }));
	expect_only_node_1_is_lost();
}
END_TEST

START_TEST(a_forged_put_stays_inside_its_region)
{
	uint8_t *bytes = zeroed(64);
	struct dvl_region *region;
	struct wire_place place;
	const struct outgoing out = { .type = PACKET_PUT,
				      .prefix = &place,
				      .prefix_len = sizeof(place),
				      .payload = "sixteen letters",
				      .len = 16 };

	world_setup();
	settle(1, 0);
	ok(dvl_register(EP(0), bytes + 16, 32, _i ? DVL_ALLOW_PUT : 0, &region));
	place = (struct wire_place){ region->key.handle,
				     _i == 3 ? UINT64_MAX - 7
					     : (uintptr_t)bytes + (_i == 2 ? 33 : 16 - _i) };
	expect(channel_send(EP(1), record_of(1, 0), &out));
	settle(1, 0);
	ck_assert(is_zero(bytes, 64));
}
END_TEST

START_TEST(a_sender_helps_only_while_it_is_wanted)
{
	const uint8_t *message = filled(LARGE, 1);
	uint8_t *landing = zeroed(LARGE);
	struct wire_help help = { .len = LARGE, .addr = (uintptr_t)landing, .ticket = 8 };
	struct shm_link *link;

	world_setup();
	settle(1, 0);
	link = record_of(0, 1)->shm;
	help.lane = link->lane - link->segment->lanes;
	link->lane->help = (help.ticket + HELP_STATES) | HELP_WANTED;
	shm_help(EP(1), record_of(1, 0), &help, message);
	ck_assert(is_zero(landing, LARGE));
	link->lane->help = help.ticket | HELP_WANTED;
	shm_help(EP(1), record_of(1, 0), &help, message);
	ck_assert(link->lane->help == (help.ticket | HELP_DONE));
	test_expect_filled(landing, LARGE, 1);
}
END_TEST

void add_format_tests(Suite *suite)
{
	TCase *golden = world_case(suite, "golden"), *tests = world_case(suite, "formats");

	tcase_add_test(golden, an_address_has_these_bytes);
	tcase_add_test(golden, a_segment_has_these_bytes);
	tcase_add_test(golden, a_greeting_and_a_key_have_these_bytes);
	tcase_add_test(tests, a_sender_helps_only_while_it_is_wanted);
	tcase_add_test(tests, a_foreign_address_or_segment_is_refused_by_name);
	tcase_add_test(tests, attributes_can_grow_and_are_checked);
	tcase_add_test(tests, a_segment_is_private_and_leaves_nothing);
	tcase_add_test(tests, lanes_and_records_of_departed_peers_are_reused);
	tcase_add_loop_test(tests, a_damaged_lane_costs_only_its_sender, 0, 2);
	tcase_add_loop_test(tests, a_malformed_packet_costs_only_its_sender, PACKET_EAGER,
			    PACKET_BYE);
	tcase_add_loop_test(tests, a_forged_put_stays_inside_its_region, 0, 4);
}
