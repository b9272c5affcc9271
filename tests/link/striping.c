/* SPDX-License-Identifier: BSD-2-Clause */
/* Choosing two rails, and a peer that loses one without a word. */
#include <limits.h>
#include <stdio.h>

#include <lib/link/nic/nic.h>

#include "world.h"

static void lose_rail(int node, int index)
{
	rail_break(EP(node), &EP(node)->nic->rails[index], "the test says so");
	pump_until(!EP(node)->nic->rails[index].pool_size);
}

/* The first rail is lost at the sender, or at the receiver, after the addresses were traded. */
START_TEST(a_session_starts_without_the_first_rail)
{
	world_setup();
	lose_rail(_i ? 0 : 2, 0);
	exchange(2, 0, 8);
	exchange(2, 0, LARGE);
	exchange(0, 2, LARGE);
	ck_assert(info_of(2, 0).rails == 1 && info_of(0, 2).rails == 1);
}
END_TEST

/* Node 2 has met node 0, which then pauses. Their buffers have the seeds 2 and 1. */
static const struct dvl_transfer *prepare_transfer(void)
{
	static struct dvl_key key;
	static struct dvl_local near;
	static struct dvl_remote far;
	static const struct dvl_transfer transfer = { &near, 1, &far, 1 };
	struct dvl_region *region;

	world_setup();
	near = (struct dvl_local){ filled(LARGE, 2), LARGE, NULL };
	far = (struct dvl_remote){ (uintptr_t)filled(LARGE, 1), LARGE, &key };
	ok(dvl_register(EP(0), (void *)far.addr, LARGE, OPEN_TO_PEERS, &region));
	dvl_get_key(region, &key);
	settle(2, 0);
	nodes[0].paused = true;
	return &transfer;
}

/* Node 3 gets the number of that queue, so its NIC answers as it does to a wrong key. */
static void hand_queue_number_on(uint32_t qpn, int rail)
{
	EP(3) = node_open(3, (struct dvl_attr){ 0 });
	ck_assert_uint_eq(EP(3)->nic->rails[rail].address.qpn, qpn);
}

START_TEST(what_a_lost_rail_refuses_moves_to_the_other)
{
	const struct dvl_transfer *transfer = prepare_transfer();
	const bool put = _i & 1, reused = _i & 2;
	struct op first = { 0 }, second = { 0 };

	rail_stop(EP(0), &EP(0)->nic->rails[1]); /* and it tells nobody */
	if (reused)
		hand_queue_number_on(EP(0)->nic->rails[1].address.qpn, 1);
	if (put) {
		ok(dvl_put(EP(2), 0, transfer, &first, OPTIONS(.flags = DVL_SIGNAL)));
		/* A ConnectX can no longer show whether that rail's writes have landed. */
		await_status(&first, EP(0)->nic->is_mlx5 ? -ETIMEDOUT : 0);
	}
	ok((put ? dvl_put : dvl_get)(EP(2), 0, transfer, &second, NULL));
	await_status(&second, 0);
	test_expect_filled(transfer->local->addr, LARGE, put ? 2 : 1);
	test_expect_filled((void *)transfer->remote->addr, LARGE, put ? 2 : 1);
	ck_assert_uint_eq(info_of(2, 0).rails, 1);
	nodes[0].paused = false;
	rail_break(EP(0), &EP(0)->nic->rails[1], "the test says so");
	settle(2, 0);
	ck_assert_uint_eq(nodes[0].signal_count, put && !first.result.status);
	exchange(1, 0, LARGE);
}
END_TEST

/* It is removed just after the NIC's answer, before anything has found out that it is gone. */
START_TEST(a_stranger_in_a_dead_peers_place_refuses_no_key)
{
	const struct dvl_transfer *transfer = prepare_transfer();
	const uint32_t qpn = EP(0)->nic->rails[0].address.qpn;
	struct op op = { 0 };

	forget_silently(0, 2);
	node_close(0);
	hand_queue_number_on(qpn, 0);
	ok((_i ? dvl_put : dvl_get)(EP(2), 0, transfer, &op, NULL));
	pump_until(!record_of(2, 0)->rdma_in_flight);
	ok(dvl_remove(EP(2), 0));
	await(&op);
	ck_assert_msg(op.result.status == -ECANCELED || op.result.status == -ECONNRESET,
		      "the status is %d", op.result.status);
}
END_TEST

static void place_on_node(const struct ibv_device *device, const char *node)
{
	char path[PATH_MAX];
	FILE *file;

	/* Only the simulator's tree may be written. */
	expect(strncmp(device->ibdev_path, "/sys/", strlen("/sys/")) != 0);
	snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);
	file = fopen(path, "we");
	expect(file && fputs(node, file) >= 0 && !fclose(file));
}

static void expect_rails(const char *names, uint32_t count, const struct ibv_device *first)
{
	EP(0) = node_open(0, (struct dvl_attr){ .nics = names });
	ck_assert_uint_eq(info_of(0, DVL_ANY_PEER).rails, count);
	ck_assert_str_eq(rail_name(EP(0), 0), first->name);
	node_close(0);
}

START_TEST(it_takes_the_nearest_nics_or_those_named)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	const int low = strcmp(devices[0]->name, devices[1]->name) > 0;
	const struct ibv_device *first = devices[low], *second = devices[!low];
	char names[2 * IBV_SYSFS_NAME_MAX + 8];

	place_on_node(first, "999\n");
	expect_rails(NULL, 1, second);
	place_on_node(second, "999\n");
	expect_rails(NULL, 2, first);
	place_on_node(first, "-1\n");
	place_on_node(second, "-1\n");
	snprintf(names, sizeof(names), " %s, %s\r\n", second->name, first->name);
	names[1] += 'A' - 'a';
	expect_rails(names, 2, second);
	ibv_free_device_list(devices);
}
END_TEST

void add_striping_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "striping");

	tcase_add_loop_test(tests, what_a_lost_rail_refuses_moves_to_the_other, 0, 4);
	tcase_add_loop_test(tests, a_stranger_in_a_dead_peers_place_refuses_no_key, 0, 2);
	tcase_add_loop_test(tests, a_session_starts_without_the_first_rail, 0, 2);
	tcase_add_test(tests, it_takes_the_nearest_nics_or_those_named);
}
