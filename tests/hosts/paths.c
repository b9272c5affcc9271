/* SPDX-License-Identifier: BSD-2-Clause */
/* The direct API between mlx5 ports as clusters have them. CMakeLists.txt lists the devices. */
#include <arpa/inet.h>
#include <netinet/ip.h>

#include <support/rig.h>

#include "station.h"

#define PLAIN "mlx5_0"
#define VIRTUAL_FUNCTION "mlx5_1"
#define PARTITIONED "mlx5_2"
#define OTHER_SUBNET "mlx5_3"
#define ONLY_LEVEL_5 "mlx5_4"
#define SHALLOW_DC "mlx5_5"
#define LONG_VECTORS "mlx5_6"
#define ROCE "mlx5_7"
#define PRESCRIBED_CLASS "mlx5_8"
#define IPV6_ONLY "mlx5_9"
#define IPV6_ELSEWHERE "mlx5_10"
#define ROCE_OFF "mlx5_11"

#define ATTR(...) ((struct dv_queues_attr){ __VA_ARGS__ })

enum {
	TRANSPORTS = 3
};

static const char *const pairs[][2] = {
	{ VIRTUAL_FUNCTION, VIRTUAL_FUNCTION },
	{ PLAIN, VIRTUAL_FUNCTION },
	{ PARTITIONED, PARTITIONED },
	{ SHALLOW_DC, PLAIN },
	{ LONG_VECTORS, PLAIN },
	{ IPV6_ONLY, IPV6_ELSEWHERE }, /* a link-local GID does not get there */
};

START_TEST(ports_talk_with_default_settings)
{
	open_stations(pairs[_i / TRANSPORTS][0], pairs[_i / TRANSPORTS][1],
		      ATTR(.transport = _i % TRANSPORTS));
	deliver(&alice, &bob);
	deliver(&bob, &alice);
}
END_TEST

static const char *const strangers[][3] = {
	{ PLAIN, ROCE, "is on Ethernet, and ours on InfiniBand" },
	{ ROCE, PLAIN, "is on InfiniBand, and ours on Ethernet" },
	{ PLAIN, OTHER_SUBNET, "another InfiniBand subnet" },
	{ ROCE, IPV6_ONLY, "another IP version" },
};

START_TEST(a_peer_on_another_network_is_refused)
{
	const char *const *row = strangers[_i / TRANSPORTS];

	open_station(&alice, row[0], ATTR(.transport = _i % TRANSPORTS));
	open_station(&bob, row[1], ATTR(.transport = _i % TRANSPORTS));
	REFUSES(dv_peer_open(&alice.peer, &alice.queues, &bob.queues.address), -EHOSTUNREACH,
		row[2]);
}
END_TEST

/* On DC the answers have a service level of their own, which the fabric must carry too. */
START_TEST(the_service_level_holds_both_ways)
{
	open_stations(ONLY_LEVEL_5, ONLY_LEVEL_5, ATTR(.transport = _i, .service_level = 5));
	deliver(&alice, &bob);
	setenv("DVERBS_SERVICE_LEVEL", " 5\r\n", true);
	open_stations(ONLY_LEVEL_5, ONLY_LEVEL_5, ATTR(.transport = _i));
	deliver(&alice, &bob);
}
END_TEST

/* As the IP header of a datagram shows it. */
static uint8_t class_on_the_wire(const char *device, struct dv_queues_attr attr)
{
	struct iphdr header;

	attr.transport = DV_DATAGRAM;
	open_stations(device, ROCE, attr);
	memcpy(&header, deliver(&alice, &bob) + sizeof(struct ibv_grh) - sizeof(header),
	       sizeof(header));
	return header.tos;
}

START_TEST(the_traffic_class_comes_from_the_first_that_sets_it)
{
	ck_assert_uint_eq(class_on_the_wire(ROCE, ATTR(0)), 106);
	ck_assert_uint_eq(class_on_the_wire(PRESCRIBED_CLASS, ATTR(0)), 160);
	setenv("DVERBS_TRAFFIC_CLASS", "0", true);
	ck_assert_uint_eq(class_on_the_wire(PRESCRIBED_CLASS, ATTR(0)), 0);
	setenv("DVERBS_TRAFFIC_CLASS", "0X28", true);
	ck_assert_uint_eq(class_on_the_wire(PRESCRIBED_CLASS, ATTR(0)), 40);
	ck_assert_uint_eq(class_on_the_wire(ROCE, ATTR(.traffic_class = 8)), 8);
	ck_assert_uint_eq(class_on_the_wire(ROCE, ATTR(.flags = DV_CREATE_TRAFFIC_CLASS)), 0);
}
END_TEST

static const char *gid_of(const char *device, struct dv_queues_attr attr)
{
	static char text[INET6_ADDRSTRLEN];

	open_station(&alice, device, attr);
	return inet_ntop(AF_INET6, alice.queues.address.gid, text, sizeof(text));
}

START_TEST(the_gid_comes_from_the_first_that_sets_it)
{
	ck_assert_str_eq(gid_of(IPV6_ONLY, ATTR(0)), "2001:db8:1::a");
	ck_assert_str_eq(gid_of(ROCE, ATTR(0)), "::ffff:192.0.2.8");
	setenv("DVERBS_GID", "2001:0DB8::8", true);
	ck_assert_str_eq(gid_of(ROCE, ATTR(0)), "2001:db8::8");
	setenv("DVERBS_GID", "1", true);
	ck_assert_str_eq(gid_of(ROCE, ATTR(0)), "fe80::2:c9ff:fe00:8");
	ck_assert_str_eq(gid_of(ROCE, ATTR(.flags = DV_CREATE_GID_INDEX, .gid_index = 3)),
			 "2001:db8::8");
	setenv("DVERBS_GID", " Auto ", true);
	ck_assert_str_eq(gid_of(ROCE, ATTR(0)), "::ffff:192.0.2.8");
}
END_TEST

/* The partitioned port is a limited member of the default partition, and the plain one a full. */
START_TEST(the_partition_can_be_set)
{
	open_stations(PARTITIONED, PLAIN, ATTR(.pkey = 0xffff));
	deliver(&alice, &bob);
	setenv("DVERBS_PKEY", "0x7fff", true);
	open_stations(PARTITIONED, PLAIN, ATTR(0));
	deliver(&alice, &bob);
}
END_TEST

static const struct {
	const char *device, *variable, *value;
	int err;
	const char *words;
} bad_settings[] = {
	{ PLAIN, "DVERBS_PORT", "2", -EINVAL, "mlx5_0 has no port 2" },
	{ PLAIN, "DVERBS_PORT", "0", -EINVAL, "DVERBS_PORT is '0'" },
	{ PLAIN, "DVERBS_PKEY", "0x8005", -EADDRNOTAVAIL, "not in the partition of P_Key 0x8005" },
	{ PLAIN, "DVERBS_PKEY", "ffff", -EINVAL, "with 0x" },
	{ PLAIN, "DVERBS_SERVICE_LEVEL", "16", -EINVAL, "from 0 to 15" },
	{ ROCE, "DVERBS_TRAFFIC_CLASS", "-1", -EINVAL, "from 0 to 255" },
	{ ROCE, "DVERBS_TRAFFIC_CLASS", "1 06", -EINVAL, "is '1 06'" },
	{ ROCE, "DVERBS_GID", "99", -EADDRNOTAVAIL, "no GID at index 99" },
	{ ROCE, "DVERBS_GID", "192.0.2.77", -EADDRNOTAVAIL, "no such GID as 192.0.2.77" },
	{ ROCE, "DVERBS_GID", "eth0", -EINVAL, "DVERBS_GID is 'eth0'" },
	{ ROCE_OFF, "DVERBS_GID", "", -EADDRNOTAVAIL, "RoCE may be off" },
};

START_TEST(a_setting_that_cannot_hold_is_named)
{
	setenv(bad_settings[_i].variable, bad_settings[_i].value, true);
	REFUSES(try_station(&alice, bad_settings[_i].device, ATTR(0)), bad_settings[_i].err,
		bad_settings[_i].words);
}
END_TEST

START_TEST(no_two_send_queues_share_a_register)
{
	struct dv_queues queues[24];

	open_station(&alice, PLAIN, ATTR(0));
	for (size_t i = 0; i < TEST_COUNT(queues); i++) {
		ck_assert_int_eq(
			dv_queues_create(&queues[i], alice.pd,
					 &ATTR(.transport = i % TRANSPORTS, .send_depth = 1)),
			0);
		for (size_t j = 0; j < i; j++)
			ck_assert(queues[i].sq.doorbell != queues[j].sq.doorbell);
	}
	for (size_t i = 0; i < TEST_COUNT(queues); i++)
		dv_queues_destroy(&queues[i]);
}
END_TEST

/* The kernel tells no path of a DCI that the program made, so the reset must find one. */
START_TEST(an_attached_dci_is_reset)
{
	static const char *const names[] = { PLAIN, VIRTUAL_FUNCTION, IPV6_ONLY };
	static const int places[] = { 0, 1, 9 };
	struct dv_queues *attached = &alice.queues;

	open_station(&bob, names[_i], ATTR(0));
	open_end(&near, places[_i], (struct shape){ .dc = MLX5DV_DCTYPE_DCI, .mtu = IBV_MTU_4096 });
	aim(&near, near.address.grh.dgid, 0);
	alice.mr = near.mr;
	ck_assert_msg(!dv_cq_attach(&attached->cq, near.cq) &&
			      !dv_sq_attach(&attached->sq, near.qp, &attached->cq) &&
			      !dv_sq_reset(&attached->sq) &&
			      !dv_peer_init(&alice.peer, &attached->sq, near.ah,
					    bob.queues.address.qpn, 0),
		      "%s", dv_last_error());
	deliver(&alice, &bob);
	dv_sq_detach(&attached->sq);
	dv_cq_detach(&attached->cq);
	close_end(&near);
}
END_TEST

static const struct {
	const char *from, *to;
	bool is_short;
} vectors[] = {
	{ PLAIN, PLAIN, true },
	{ LONG_VECTORS, PLAIN, false },
	{ PLAIN, VIRTUAL_FUNCTION, false },
	{ ROCE, ROCE, false },
};

START_TEST(dc_takes_the_short_address_vector_where_it_may)
{
	open_stations(vectors[_i].from, vectors[_i].to, ATTR(0));
	ck_assert_int_eq(!(dv_swap32(alice.peer.mlx5.dest) & DV_MLX5_AV_FULL),
			 vectors[_i].is_short);
	deliver(&alice, &bob);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("paths");
	TCase *tests = test_add_case(suite, "paths", NULL, close_stations);

	tcase_add_loop_test(tests, ports_talk_with_default_settings, 0,
			    TRANSPORTS * TEST_COUNT(pairs));
	tcase_add_loop_test(tests, a_peer_on_another_network_is_refused, 0,
			    TRANSPORTS * TEST_COUNT(strangers));
	tcase_add_loop_test(tests, the_service_level_holds_both_ways, 0, TRANSPORTS);
	tcase_add_test(tests, the_traffic_class_comes_from_the_first_that_sets_it);
	tcase_add_test(tests, the_gid_comes_from_the_first_that_sets_it);
	tcase_add_test(tests, the_partition_can_be_set);
	tcase_add_loop_test(tests, a_setting_that_cannot_hold_is_named, 0,
			    TEST_COUNT(bad_settings));
	tcase_add_test(tests, no_two_send_queues_share_a_register);
	tcase_add_loop_test(tests, an_attached_dci_is_reset, 0, 3);
	tcase_add_loop_test(tests, dc_takes_the_short_address_vector_where_it_may, 0,
			    TEST_COUNT(vectors));
	return suite;
}
