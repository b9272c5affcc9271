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
	const struct wire_key key = { 2, DVL_ALLOW_GET, 0x81, 0, 2, 3, 4, 5, { 6, [7] = 7 } };
	const struct wire_greeting greeting = { .to = 11,
						.index = 0x04030201,
						.session = 5,
						.echo = 6,
						.first = 7,
						.delivered = 8,
						.max_payload = 0x0a09,
						.flags = GREETING_GOODBYE,
						.caps = DV_CAN_READ,
						.working = 3,
						.opened = 1,
						.status.version = 2,
						.rails[7] = {
							{ 1, [15] = 2 }, 0x050403, 5, 1, 0x0807 } };
	static const uint8_t greeting_bytes[344] = {
		[64] = 11, [72] = 1,  2,  3, 4, 5,    [80] = 6, [84] = 7,
		[88] = 8,  [92] = 9,  10, 2, 2, 3,    1,	[104] = 2,
		[322] = 1, [337] = 2, 3,  4, 5, 0x15, 7,	8
	};
	static const uint8_t key_bytes[64] = {
		2, 2, 0x81, [4] = 2, [8] = 3, [16] = 4, [24] = 5, [32] = 6, [60] = 7
	};

	ck_assert_mem_eq(&greeting, greeting_bytes, sizeof(greeting_bytes));
	ck_assert_mem_eq(&key, key_bytes, sizeof(key_bytes));
}
END_TEST

START_TEST(an_address_keeps_what_its_rails_share_once)
{
	static const uint8_t golden[42] = { 0x05, 0x01, 0x00, 0x08, 0x00, 0x80, 0x01,
					    0xfe, 4,	1,    7,    2,	  9 };
	struct wire_rail rails[MAX_RAILS] = {
		{ { 0xfe, [15] = 1 }, 7, 4, 0, 0 }, [2] = { { 0xfe, [15] = 2 }, 9, 4, 0, 0 }
	};
	struct wire_rail unpacked[MAX_RAILS];
	struct wire_address address = { 0 };

	address_pack(&address, rails, ALL_RAILS);
	ck_assert_mem_eq((uint8_t *)&address + 22, golden, sizeof(golden));
	/* Any two of one subnet fit, and a rail that works goes before one that does not. */
	for (int i = 0; i < MAX_RAILS; i++) {
		test_fill(&rails[i], sizeof(rails[i]), i);
		memset(rails[i].gid, 0xaa, 8);
		rails[i].mtu = 5;
		rails[i].flags = rails[i].lid = 0;
	}
	address_pack(&address, rails, 0xa0);
	ck_assert_uint_eq(address.rails, 0xa0);
	address_unpack(&address, unpacked);
	ck_assert(!memcmp(&unpacked[5], &rails[5], sizeof(*rails)) && !unpacked[6].mtu);
	ck_assert_mem_eq(&unpacked[7], &rails[7], sizeof(*rails));
}
END_TEST

START_TEST(an_address_has_these_bytes)
{
	uint8_t golden[64] = { 'd', 'l', 3, DVL_OVER_SHM, 0x34, 0x12 };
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
	static const uint8_t start[] = { 'd',  'l',  3,	   0, 0xff, 0xff, 0xff, 0xff,
					 0x80, 0x29, 0x4c, 0, 0,    0,	  0,	0 };
	static const uint8_t tag_and_body[] = { 8, 7, 6, 5, 4, 3, 2, 1, 'h', 'i' };
	uint8_t segment[24], slot[64];
	uint32_t filled_slots;
	uint64_t sender;

	world_open(2, (struct dvl_attr){ .flags = DVL_NO_WAIT, .probe_ms = NEVER_MS });
	settle(1, 0);
	ok(dvl_send(EP(1), 0, "hi", 2, 0x0102030405060708, NULL,
		    OPTIONS(.flags = DVL_DATA | DVL_QUIET, .data = 0x01020304)));
	filled_slots = record_of(1, 0)->shm->put.slots;
	expect(pread(EP(0)->shm->fd, segment, sizeof(segment), 0) > 0);
	expect(pread(EP(0)->shm->fd, &sender, sizeof(sender), 272768) > 0);
	expect(pread(EP(0)->shm->fd, slot, sizeof(slot), 5046272 + 384 + 128 * (filled_slots - 1)) >
	       0);
	ck_assert_mem_eq(segment, start, sizeof(start));
	ck_assert_mem_eq(segment + 16, &(uint64_t){ EP(0)->address.id }, 8);
	ck_assert_uint_eq(sender, EP(1)->address.id);
	ck_assert(slot[0] == filled_slots && slot[4] == 2 && slot[8] == 2 && slot[12] == 4);
	ck_assert_mem_eq(slot + 24, tag_and_body, sizeof(tag_and_body));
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
	bad.bytes[2] = 1;
	refused(dvl_insert(EP(0), &bad, &peer), EPROTO, "version 1 of dvlink's protocol");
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
	for (int i = 0; i < 100; i++) {
		struct op sent = { 0 }, received = { 0 };

		EP(1) = node_open(1, (struct dvl_attr){ 0 });
		ok(dvl_send(EP(1), introduce(EP(1), EP(0)), NULL, 0, 1, &sent, NULL));
		ok(dvl_recv(EP(0), DVL_ANY_PEER, NULL, 0, 1, &received, NULL));
		await_status(&sent, 0);
		await_status(&received, 0);
		node_close(1);
	}
	pump_until(!EP(0)->lanes && !has_peers_in_use(EP(0)));
	ck_assert_uint_le(EP(0)->shm->segment->lanes_used, 2);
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
	link->next->len = _i ? UINT32_MAX : MAX_BODY + 1;
	shm_send(link, link->next);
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
	/* These have no body, or are ignored when they are for no request. */
	if (_i == PACKET_DATA || _i == PACKET_NOTICE || _i >= PACKET_DONE)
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
	struct wire_help help = { .len = LARGE, .addr = (uintptr_t)landing, .serial = 8 };
	struct shm_link *link;

	world_setup();
	settle(1, 0);
	link = record_of(0, 1)->shm;
	link->lane->help = help.serial + 1;
	shm_help(EP(1), record_of(1, 0), &help, message);
	ck_assert(is_zero(landing, LARGE));
	link->lane->help = help.serial;
	shm_help(EP(1), record_of(1, 0), &help, message);
	ck_assert(link->lane->helped == help.serial);
	test_expect_filled(landing, LARGE, 1);
}
END_TEST

void add_format_tests(Suite *suite)
{
	TCase *golden = world_case(suite, "golden"), *tests = world_case(suite, "formats");

	tcase_add_test(golden, an_address_has_these_bytes);
	tcase_add_test(golden, an_address_keeps_what_its_rails_share_once);
	tcase_add_test(golden, a_segment_has_these_bytes);
	tcase_add_test(golden, a_greeting_and_a_key_have_these_bytes);
	tcase_add_test(tests, a_sender_helps_only_while_it_is_wanted);
	tcase_add_test(tests, a_foreign_address_or_segment_is_refused_by_name);
	tcase_add_test(tests, attributes_can_grow_and_are_checked);
	tcase_add_test(tests, a_segment_is_private_and_leaves_nothing);
	tcase_add_test(tests, lanes_and_records_of_departed_peers_are_reused);
	tcase_add_loop_test(tests, a_damaged_lane_costs_only_its_sender, 0, 2);
	tcase_add_loop_test(tests, a_malformed_packet_costs_only_its_sender, PACKET_EAGER,
			    PACKET_TYPES);
	tcase_add_loop_test(tests, a_forged_put_stays_inside_its_region, 0, 4);
}
