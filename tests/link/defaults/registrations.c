/* SPDX-License-Identifier: BSD-2-Clause */
/* Keys that are dead, and registrations that the caller did not ask for. */
#include "defaults.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <lib/link/memory/memory.h>

enum {
	PAGE = 4096,
	KEY_REUSE = 600,     /* a ConnectX has 256 tags for a key, and an EFA fewer */
	GUARD_INSTALL = 102, /* for madvise(), from Linux 6.13 on */
	GUARD_REMOVE,
	PROBES = 8,
};

START_TEST(a_dead_key_stays_dead)
{
	uint8_t *target = zeroed(PAGE), *source = filled(PAGE, 1);
	struct window first, later;

	world_open(2, (struct dvl_attr){ 0 });
	open_window(&first, 0, target, PAGE);
	later = first;
	for (int i = 0; i < KEY_REUSE; i++) {
		struct op put = { 0 };

		ok(dvl_deregister(EP(0), later.region));
		open_window(&later, 0, target, PAGE);
		ok(put_all(1, 0, source, &first, &put, 0));
		await_status(&put, -EACCES);
	}
	ck_assert(is_zero(target, PAGE));
}
END_TEST

START_TEST(endpoints_can_share_a_region)
{
	uint8_t *target = zeroed(LARGE);
	struct op put = { 0 };
	struct window window;

	world_open(2, (struct dvl_attr){ 0 });
	open_window(&window, 0, target, LARGE);
	EP(3) = node_open(3, (struct dvl_attr){ .share_with = EP(0) });
	node_close(0);
	ok(put_all(1, introduce(EP(1), EP(3)), filled(LARGE, 1), &window, &put, 1));
	await_status(&put, 0);
	pump_until(nodes[3].signal_count);
	test_expect_filled(target, LARGE, 1);
	refused(dvl_deregister(EP(1), window.region), EINVAL, "no region of this endpoint");
	ok(dvl_deregister(EP(3), window.region));
}
END_TEST

/* The kernel hands out the lowest free handles, so this grows with each object that it holds. */
static uint32_t kernel_objects(int node)
{
	struct ibv_pd *probes[PROBES];
	uint32_t highest;

	for (int i = 0; i < PROBES; i++)
		probes[i] = test_alloc_pd(EP(node)->domain->pds[0]->context);
	highest = probes[PROBES - 1]->handle;
	for (int i = 0; i < PROBES; i++)
		ok(ibv_dealloc_pd(probes[i]));
	return highest;
}

static void pass(uint8_t *source, uint8_t *landing, size_t len, uint32_t seed)
{
	struct op sent = { 0 }, received = { 0 };

	test_fill(source, len, seed);
	ok(dvl_recv(EP(0), 1, landing, len, 0, &received, NULL));
	ok(dvl_send(EP(1), 0, source, len, 0, &sent, NULL));
	await_status(&sent, 0);
	await_status(&received, 0);
	test_expect_filled(landing, len, seed);
}

static uint8_t *map(size_t len)
{
	return mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* So no peer can read the buffer later, and new pages are seen though the kernel tells nobody. */
START_TEST(no_registration_outlives_its_message)
{
	const size_t len = _i ? 2 << 20 : 32768;
	uint8_t *source = map(len), *landing = map(len);
	uint32_t before;

	world_open(2, (struct dvl_attr){ 0 });
	settle(1, 0);
	before = kernel_objects(0) + kernel_objects(1);
	for (uint32_t round = 0; round < 3; round++) {
		uint8_t *replaced = round % 2 ? source : landing;

		pass(source, landing, len, round);
		ck_assert_uint_eq(kernel_objects(0) + kernel_objects(1), before);
		ok(madvise(replaced, len,
			   madvise(replaced, len, GUARD_INSTALL) ? MADV_DONTNEED : GUARD_REMOVE));
	}
	ck_assert_uint_eq(info_of(1, DVL_ANY_PEER).registrations, _i ? 3 : 0);
}
END_TEST

/* _i chooses the cache. */
START_TEST(a_child_can_read_what_was_sent)
{
	uint8_t *source = map(HUGE);
	pid_t child;

	ok(ibv_fork_init());
	world_open(2, (struct dvl_attr){ .cache_regions = 8 * _i });
	pass(source, map(HUGE), HUGE, 1);
	child = check_fork();
	if (!child) {
		test_expect_filled(source, HUGE, 1);
		_exit(0);
	}
	await_child(child);
}
END_TEST

/* The device's memlock setting is 24 MiB. */
START_TEST(a_sent_buffer_leaves_room_for_a_registration)
{
	const size_t len = 12 << 20;
	uint8_t *source = map(len);
	struct dvl_region *region;

	world_open(2, (struct dvl_attr){ .cache_regions = 8 * _i });
	pass(source, map(len), len, 1);
	ok(munmap(source, len));
	ok(dvl_register(EP(1), map(len), len, 0, &region));
	refused(dvl_register(EP(1), map(len), len, 0, &region), ENOMEM, "ulimit -l");
}
END_TEST

void add_registration_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "registrations");
	TCase *limited = world_case(suite, "memlock");

	tcase_add_test(tests, a_dead_key_stays_dead);
	tcase_add_test(tests, endpoints_can_share_a_region);
	test_add_loop_if(mode_is("nic") && has_rdma(), tests, no_registration_outlives_its_message,
			 2);
	test_add_loop_if(mode_is("nic"), tests, a_child_can_read_what_was_sent, 2);
	test_add_loop_if(getenv("LINK_MEMLOCK"), limited,
			 a_sent_buffer_leaves_room_for_a_registration, 2);
}
