/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts and gets, at node 0. */
#include "world.h"

enum {
	SPACE = 400000,
	MAX_IOVS = 12,
};

struct window {
	uint8_t *bytes;
	struct dvl_region *region;
	struct dvl_key key;
};

static void open_window(struct window *window, int node, uint8_t *bytes, uint32_t flags)
{
	window->bytes = bytes;
	ok(dvl_register(EP(node), bytes, SPACE, flags, &window->region));
	dvl_get_key(window->region, &window->key);
}

/* Cuts @total bytes into stretches of a SPACE that do not overlap; some are empty. */
static size_t cut(size_t total, size_t offsets[MAX_IOVS], size_t lens[MAX_IOVS])
{
	const size_t count = 1 + random_below(MAX_IOVS);

	for (size_t i = 0, at = 0; i < count; at += lens[i++]) {
		lens[i] = i == count - 1 ? total : random_below(4) ? random_below(total + 1) : 0;
		offsets[i] = at += random_below(100);
		total -= lens[i];
	}
	return count;
}

static void transfer_at_random(int from, struct window far[2], struct window *near, bool put)
{
	const size_t total = random_below(random_below(2) ? SPACE - 100 * MAX_IOVS : 300);
	static uint8_t stream[SPACE], wanted[3][SPACE];
	size_t offsets[MAX_IOVS], lens[MAX_IOVS], at = 0;
	struct dvl_local local[MAX_IOVS];
	struct dvl_remote remote[MAX_IOVS];
	struct dvl_transfer transfer = { local, cut(total, offsets, lens), remote, 0 };
	struct op op = { 0 };

	test_fill(stream, total, random());
	for (int i = 0; i < 3; i++)
		memcpy(wanted[i], i < 2 ? far[i].bytes : near->bytes, SPACE);
	for (size_t i = 0; i < transfer.local_count; at += lens[i++]) {
		local[i] = (struct dvl_local){ near->bytes + offsets[i], lens[i],
					       random_below(2) ? near->region : NULL };
		memcpy(wanted[2] + offsets[i], stream + at, lens[i]);
		if (put)
			memcpy(local[i].addr, stream + at, lens[i]);
	}
	transfer.remote_count = cut(total, offsets, lens);
	at = 0;
	for (size_t i = 0; i < transfer.remote_count; at += lens[i++]) {
		const int side = random_below(2);
		uint8_t *place = far[side].bytes + offsets[i];

		remote[i] = (struct dvl_remote){ (uintptr_t)place, lens[i], &far[side].key };
		memcpy(wanted[side] + offsets[i], stream + at, lens[i]);
		if (!put)
			memcpy(place, stream + at, lens[i]);
	}
	ok(put ? dvl_put(EP(from), 0, &transfer, &op, OPTIONS(.flags = DVL_DELIVERED))
	       : dvl_get(EP(from), 0, &transfer, &op, NULL));
	memset(local, 0, sizeof(local));
	memset(remote, 0, sizeof(remote));
	await_status(&op, 0);
	expect(op.result.len == total && op.result.kind == (put ? DVL_PUT : DVL_GOT));
	for (int i = 0; i < 3; i++)
		expect(!memcmp(wanted[i], i < 2 ? far[i].bytes : near->bytes, SPACE));
}

START_TEST(random_lists_match_memcpy)
{
	struct window far[2], near;

	world_setup();
	open_window(&far[0], 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&far[1], 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&near, _i, zeroed(SPACE), 0);
	for (int i = 0; i < 40; i++)
		transfer_at_random(_i, far, &near, i % 2);
	ok(dvl_deregister(EP(_i), near.region));
}
END_TEST

#define WHOLE(near, far, len)                                                                     \
	(&(struct dvl_transfer){ &(struct dvl_local){ (near).bytes, len, (near).region }, 1,      \
				 &(struct dvl_remote){ (uintptr_t)(far).bytes, len, &(far).key }, \
				 1 })

START_TEST(a_signal_never_overtakes_its_data)
{
	struct window far, near;

	world_open(3, (struct dvl_attr){ .send_depth = 4 });
	open_window(&far, 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&near, _i, zeroed(SPACE), 0);
	for (unsigned int i = 0; i < 20; i++) {
		const size_t len = i % 4 ? SPACE : i;
		const struct dvl_completion *signal = &nodes[0].signals[i];
		struct op op = { 0 };

		test_fill(near.bytes, len, i);
		ok(dvl_put(EP(_i), 0, WHOLE(near, far, len), &op,
			   OPTIONS(.flags = DVL_SIGNAL | DVL_DATA | (i % 2 ? DVL_DELIVERED : 0),
				   .signal = ~(uint64_t)i, .data = i)));
		pump_until(nodes[0].signal_count > i);
		expect(!memcmp(far.bytes, near.bytes, len));
		expect(signal->tag == ~(uint64_t)i && signal->data == i && signal->len == len);
		expect(signal->peer == (dvl_peer)_i && signal->flags == DVL_DATA &&
		       !signal->context);
		await_status(&op, 0);
	}
	settle(_i, 0);
	ck_assert_uint_eq(nodes[0].signal_count, 20);
}
END_TEST

START_TEST(a_stale_key_opens_nothing_and_signals_nothing)
{
	struct window far, near, successor;
	struct op put = { 0 }, get = { 0 };

	world_setup();
	open_window(&far, 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&near, _i, filled(SPACE, 1), 0);
	ok(dvl_deregister(EP(0), far.region));
	open_window(&successor, 0, far.bytes, OPEN_TO_PEERS);
	ok(dvl_put(EP(_i), 0, WHOLE(near, far, SPACE), &put,
		   OPTIONS(.flags = DVL_SIGNAL | DVL_QUIET)));
	if (info_of(_i, 0).transports != DVL_OVER_SHM)
		refused(dvl_deregister(EP(_i), near.region), EBUSY, "use the region");
	ok(dvl_get(EP(_i), 0, WHOLE(near, far, SPACE), &get, NULL));
	await_status(&put, -EACCES);
	await_status(&get, -EACCES);
	exchange(_i, 0, LARGE);
	ck_assert(is_zero(far.bytes, SPACE) && !nodes[0].signal_count);
	test_expect_filled(near.bytes, SPACE, 1);
}
END_TEST

START_TEST(bad_transfers_are_named)
{
	struct window far, closed, near, landing;
	struct dvl_local local = { zeroed(SPACE + 1), SPACE + 1, NULL };
	struct dvl_remote remote = { 0, SPACE + 1, &far.key };
	const struct dvl_transfer transfer = { &local, 1, &remote, 1 };

	world_setup();
	open_window(&far, 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&closed, 0, zeroed(SPACE), 0);
	open_window(&near, 1, zeroed(SPACE), DVL_READ_ONLY);
	open_window(&landing, 1, zeroed(SPACE), 0);
	remote.addr = (uintptr_t)far.bytes;
	refused(dvl_put(EP(1), 0, &transfer, NULL, NULL), EACCES, "outside its region");
	remote.len = 5;
	refused(dvl_put(EP(1), 0, &transfer, NULL, NULL), EINVAL, "remote one 5");
	remote.key = NULL;
	refused(dvl_get(EP(1), 0, &transfer, NULL, NULL), EINVAL, "no key");
	refused(dvl_put(EP(1), 2, WHOLE(near, far, 8), NULL, NULL), EACCES, "not one of peer 2");
	refused(dvl_put(EP(1), 0, WHOLE(near, closed, 8), NULL, NULL), EACCES, "DVL_ALLOW_PUT");
	refused(dvl_get(EP(1), 0, WHOLE(landing, closed, 8), NULL, NULL), EACCES, "DVL_ALLOW_GET");
	refused(dvl_get(EP(1), 0, WHOLE(closed, far, 8), NULL, NULL), EINVAL, "another endpoint's");
	refused(dvl_deregister(EP(1), closed.region), EINVAL, "no region of this endpoint");
	refused(dvl_get(EP(1), 0, WHOLE(near, far, 8), NULL, NULL), EINVAL, "DVL_READ_ONLY");
	refused(dvl_get(EP(1), 0, &transfer, NULL, OPTIONS(.flags = DVL_SIGNAL)), EINVAL, "flags");
	ck_assert(!pump());
}
END_TEST

START_TEST(the_target_need_not_poll)
{
	struct window far, near;
	struct op put = { 0 }, get = { 0 };

	world_setup();
	open_window(&far, 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&near, _i, filled(SPACE, 1), 0);
	settle(_i, 0);
	nodes[0].paused = true;
	ok(dvl_put(EP(_i), 0, WHOLE(near, far, SPACE), &put, OPTIONS(.flags = DVL_DELIVERED)));
	await_status(&put, 0);
	test_expect_filled(far.bytes, SPACE, 1);
	test_fill(far.bytes, SPACE, 2);
	ok(dvl_get(EP(_i), 0, WHOLE(near, far, SPACE), &get, NULL));
	await_status(&get, 0);
	test_expect_filled(near.bytes, SPACE, 2);
	ck_assert_uint_eq(info_of(_i, 0).copied_bytes, 0);
}
END_TEST

static void move_one_buffer(int from, struct window *near, struct window *far, size_t len, bool put,
			    uint32_t flags)
{
	const struct dvl_local local = { near->bytes + 3, len, near->region };
	struct dvl_remote remote = { (uintptr_t)far->bytes + SPACE - len + 1, len, &far->key };
	const struct dvl_transfer transfer = { &local, 1, &remote, 1 };
	const struct dvl_options options = { .flags = flags, .data = 7, .signal = len };
	int (*const start)(struct dvl_endpoint *, dvl_peer, const struct dvl_transfer *, void *,
			   const struct dvl_options *) = put ? dvl_put : dvl_get;
	uint8_t *there = far->bytes + SPACE - len - 1, *to = put ? there : local.addr;
	struct op op = { 0 };

	memset(to - 1, 0, len + 2);
	test_fill(put ? local.addr : there, len, flags);
	settle(from, 0);
	refused(start(EP(from), 0, &transfer, &op, &options), EACCES, "outside its region");
	remote.addr = (uintptr_t)there;
	nodes[0].signal_count = 0;
	ok(start(EP(from), 0, &transfer, &op, &options));
	if (flags & DVL_QUIET)
		ok(dvl_flush(EP(from), 0, -1));
	else
		expect(!await(&op).status && op.result.len == len && op.result.peer == 0);
	settle(from, 0);
	test_expect_filled(to, len, flags);
	expect(!to[-1] && !to[len] && op.done == !(flags & DVL_QUIET));
	ck_assert_uint_eq(nodes[0].signal_count, !!(flags & DVL_SIGNAL));
	expect(!(flags & DVL_SIGNAL) ||
	       (nodes[0].signals[0].tag == len && nodes[0].signals[0].data == 7));
}

/* Between ends that have met, such a transfer takes a path of its own to the NIC. */
START_TEST(one_registered_buffer_moves_exactly)
{
	static const size_t lens[] = { 1, 4096, 32769, LARGE };
	static const uint32_t flags[] = { 0, DVL_DELIVERED, DVL_SIGNAL | DVL_DATA };
	struct window near, far;

	world_setup();
	open_window(&far, 0, zeroed(SPACE), OPEN_TO_PEERS);
	open_window(&near, _i, zeroed(SPACE), 0);
	for (size_t i = 0; i < TEST_COUNT(lens); i++) {
		for (size_t j = 0; j < TEST_COUNT(flags); j++)
			move_one_buffer(_i, &near, &far, lens[i], true, flags[j]);
		move_one_buffer(_i, &near, &far, lens[i], false, 0);
		/* A flush polls no target, and one without RDMA would have to copy. */
		if (has_rdma())
			move_one_buffer(_i, &near, &far, lens[i], false, DVL_QUIET);
	}
	ok(dvl_deregister(EP(_i), near.region));
}
END_TEST

void add_transfer_tests(Suite *suite)
{
	TCase *tests = world_case(suite, "transfers");

	add_for_each_sender(tests, random_lists_match_memcpy);
	add_for_each_sender(tests, one_registered_buffer_moves_exactly);
	add_for_each_sender(tests, a_signal_never_overtakes_its_data);
	add_for_each_sender(tests, a_stale_key_opens_nothing_and_signals_nothing);
	tcase_add_test(tests, bad_transfers_are_named);
	if (test_runs_if(!getenv("LINK_NO_RDMA"), "the_target_need_not_poll", "RDMA"))
		add_for_each_sender(tests, the_target_need_not_poll);
}
