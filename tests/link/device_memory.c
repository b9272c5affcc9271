/* SPDX-License-Identifier: BSD-2-Clause */
/* A memfd stands in for a dma-buf. Its address is one that the CPU cannot touch. */
#include <sys/mman.h>
#include <unistd.h>

#include <link/protocol/request.h>

#include "world.h"

enum {
	SIZE = 1 << 17
};

struct device_memory {
	int fd;
	uint8_t *addr;
	struct dvl_region *region;
	struct dvl_key key;
};

static struct device_memory device_memory_on(int node, uint32_t seed)
{
	struct device_memory memory = {
		.fd = memfd_create("device", MFD_CLOEXEC),
		.addr = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};

	expect(write(memory.fd, filled(SIZE, seed), SIZE) == SIZE);
	ok(dvl_register_dmabuf(EP(node), memory.fd, 0, memory.addr, SIZE, OPEN_TO_PEERS,
			       &memory.region));
	dvl_get_key(memory.region, &memory.key);
	return memory;
}

static void expect_holds(const struct device_memory *memory, size_t len, uint32_t seed)
{
	uint8_t *copy = zeroed(len);

	expect(pread(memory->fd, copy, len, 0) == (ssize_t)len);
	test_expect_filled(copy, len, seed);
}

static void send_between(int from, size_t len, bool from_device, bool to_device, bool posted_first)
{
	const uint32_t seed = random();
	const struct device_memory source = device_memory_on(from, seed),
				   target = device_memory_on(0, 0);
	uint8_t *landing = to_device ? target.addr : zeroed(len);
	struct op sent = { 0 }, received = { 0 };

	ok(dvl_send(EP(from), 0, from_device ? source.addr : filled(len, seed), len, 1, &sent,
		    OPTIONS(.flags = DVL_DELIVERED, .region = from_device ? source.region : NULL)));
	if (!posted_first)
		settle(from, 0);
	ok(dvl_recv(EP(0), from, landing, len, 1, &received,
		    OPTIONS(.region = to_device ? target.region : NULL)));
	await_status(&sent, 0);
	if (to_device)
		expect_holds(&target, len, seed);
	else
		test_expect_filled(landing, len, seed);
	await_status(&received, 0);
	ok(dvl_deregister(EP(from), source.region));
	ok(dvl_deregister(EP(0), target.region));
}

START_TEST(messages_reach_and_leave_it_without_the_cpu)
{
	static const size_t lens[] = { 0, 8, 5000, SIZE };

	world_setup();
	for (size_t i = 0; i < TEST_COUNT(lens); i++)
		for (int kind = 2; kind < 8; kind++)
			send_between(_i, lens[i], kind & 4, kind & 2, kind & 1);
}
END_TEST

START_TEST(puts_and_gets_reach_it_without_the_cpu)
{
	struct device_memory near, far;
	struct op put = { 0 }, get = { 0 };
	struct dvl_local local;
	struct dvl_remote remote;
	const struct dvl_transfer transfer = { &local, 1, &remote, 1 };

	world_setup();
	near = device_memory_on(_i, 1);
	far = device_memory_on(0, 2);
	local = (struct dvl_local){ near.addr, SIZE, near.region };
	remote = (struct dvl_remote){ (uintptr_t)far.addr, SIZE, &far.key };
	ok(dvl_put(EP(_i), 0, &transfer, &put, OPTIONS(.flags = DVL_SIGNAL)));
	pump_until(nodes[0].signal_count);
	expect_holds(&far, SIZE, 1);
	await_status(&put, 0);

	local = (struct dvl_local){ zeroed(100), 100, NULL };
	remote.len = 100;
	ok(dvl_get(EP(_i), 0, &transfer, &get, NULL));
	await_status(&get, 0);
	test_expect_filled(local.addr, 100, 1);
	refused(dvl_send(EP(_i), 0, near.addr, 8, 0, NULL,
			 OPTIONS(.flags = DVL_INJECT, .region = near.region)),
		EINVAL, "device memory");
	ok(dvl_register_dmabuf(EP(_i), near.fd, 0, near.addr, SIZE, 0, &near.region));
	refused(dvl_send(EP(_i), 0, near.addr, 8, 0, NULL, OPTIONS(.region = near.region)), EINVAL,
		"DVL_ALLOW_GET");
}
END_TEST

/* An eager message gets there by a read from the endpoint itself. */
START_TEST(messages_reach_it_after_the_own_address_is_removed)
{
	world_setup();
	send_between(1, 100, false, true, true);
	ok(dvl_remove(EP(0), 0));
	send_between(1, 100, false, true, true);
}
END_TEST

START_TEST(a_sender_is_told_when_that_read_fails)
{
	struct op sent = { 0 }, received = { 0 };
	struct device_memory target;
	struct dvl_completion found;

	world_setup();
	target = device_memory_on(0, 0);
	ok(dvl_send(EP(1), 0, filled(100, 1), 100, 1, &sent, OPTIONS(.flags = DVL_DELIVERED)));
	pump_until(!dvl_probe(EP(0), 1, 1, &found, NULL, NULL));
	ok(dvl_recv(EP(0), 1, target.addr, 100, 1, &received, OPTIONS(.region = target.region)));
	session_fail(EP(0), record_of(0, 0), -ECONNRESET, "the test says so");
	await_status(&received, -ECONNRESET);
	await_status(&sent, -ECONNRESET);
	ok(dvl_deregister(EP(0), target.region));
	exchange(1, 0, 100);
}
END_TEST

START_TEST(a_peer_without_a_nic_gets_an_error_for_it)
{
	struct op sent = { 0 }, received = { 0 };
	struct device_memory source;

	EP(0) = node_open(0, (struct dvl_attr){ 0 });
	EP(1) = node_open(1, (struct dvl_attr){ .flags = DVL_NO_NIC });
	source = device_memory_on(0, 1);
	refused(dvl_register_dmabuf(EP(1), source.fd, 0, source.addr, SIZE, 0, &source.region),
		EOPNOTSUPP, "needs a NIC");
	ok(dvl_send(EP(0), introduce(EP(0), EP(1)), source.addr, 8, 0, &sent,
		    OPTIONS(.region = source.region)));
	ok(dvl_recv(EP(1), DVL_ANY_PEER, zeroed(8), 8, 0, &received, NULL));
	await_status(&sent, -EOPNOTSUPP);
	await_status(&received, -EOPNOTSUPP);
}
END_TEST

void add_device_memory_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "device memory");

	add_for_each_sender(tests, messages_reach_and_leave_it_without_the_cpu);
	add_for_each_sender(tests, puts_and_gets_reach_it_without_the_cpu);
	test_add_if(!mode_is("shm") && has_rdma(), tests,
		    messages_reach_it_after_the_own_address_is_removed);
	test_add_if(!mode_is("shm") && has_rdma(), tests, a_sender_is_told_when_that_read_fails);
	test_add_if(mode_is("linked"), tests, a_peer_without_a_nic_gets_an_error_for_it);
}
