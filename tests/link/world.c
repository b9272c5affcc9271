/* SPDX-License-Identifier: BSD-2-Clause */
#include "world.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <lib/link/protocol/peer.h>

enum {
	SETTLE_TAG = 0x5e771e,
	MAX_BUFFERS = 4096,
};

struct node nodes[MAX_NODES];
static void *buffers[MAX_BUFFERS];
static size_t buffer_count;

bool mode_is(const char *mode)
{
	const char *setting = getenv("LINK_MODE");

	return !strcmp(setting ? setting : "shm", mode);
}

bool has_rdma(void)
{
	return !mode_is("shm") && !getenv("LINK_NO_RDMA");
}

int seed_count(void)
{
	return strtol(getenv("LINK_SEEDS") ?: "1", NULL, 10);
}

struct dvl_endpoint *node_open(int index, struct dvl_attr attr)
{
	struct dvl_endpoint *ep;

	attr.size = sizeof(attr);
	if (mode_is("shm"))
		attr.flags |= DVL_NO_NIC;
	else if (mode_is("nic") || index == 2)
		attr.flags |= DVL_NO_SHM;
	if (getenv("LINK_SHARED_INITIATORS"))
		attr.flags |= DVL_SHARED_INITIATORS;
	/* Small queues fill sooner, and short times keep the suite quick. */
	if (!getenv("LINK_DEFAULTS")) {
		attr.probe_ms = attr.probe_ms ?: 20;
		attr.timeout_ms = attr.timeout_ms ?: 30;
		attr.linger_ms = attr.linger_ms ?: 1;
		attr.send_depth = attr.send_depth ?: 64;
		attr.recv_depth = attr.recv_depth ?: 64;
	}
	ok(dvl_open(&ep, &attr));
	return ep;
}

dvl_peer introduce(struct dvl_endpoint *to, struct dvl_endpoint *whom)
{
	struct dvl_address address;
	dvl_peer peer;

	dvl_get_address(whom, &address);
	ok(dvl_insert(to, &address, &peer));
	return peer;
}

void world_open(int count, struct dvl_attr attr)
{
	if (!mode_is("shm"))
		ibv_close_device(test_open_device(NULL)); /* asserts the provider */
	for (int i = 0; i < count; i++)
		nodes[i] = (struct node){ .ep = node_open(i, attr) };
	for (int i = 0; i < count; i++)
		for (int j = 0; j < count; j++)
			expect(introduce(EP(i), EP(j)) == (dvl_peer)j);
}

void world_setup(void)
{
	world_open(3, (struct dvl_attr){ 0 });
}

void node_close(int index)
{
	dvl_close(EP(index));
	EP(index) = NULL;
}

void world_close(void)
{
	for (int i = 0; i < MAX_NODES; i++)
		node_close(i);
	while (buffer_count)
		free(buffers[--buffer_count]);
}

TCase *world_case(Suite *suite, const char *name)
{
	TCase *tests = tcase_create(name);

	tcase_add_checked_fixture(tests, NULL, world_close);
	suite_add_tcase(suite, tests);
	return tests;
}

void add_for_each_sender(TCase *tests, const TTest *test)
{
	tcase_add_loop_test(tests, test, 1, mode_is("linked") ? 3 : 2);
}

static bool pump_node(struct node *node)
{
	struct dvl_completion done[16];
	const int count = dvl_poll(node->ep, done, TEST_COUNT(done));

	for (int i = 0; i < count; i++) {
		struct op *op = done[i].context;

		if (done[i].kind == DVL_SIGNALED) {
			node->signals[node->signal_count++ % MAX_SIGNALS] = done[i];
			continue;
		}
		expect(op && !op->done);
		*op = (struct op){ true, done[i] };
	}
	return count;
}

bool pump(void)
{
	bool completed = false;

	for (int i = 0; i < MAX_NODES; i++)
		if (EP(i) && !nodes[i].paused)
			completed |= pump_node(&nodes[i]);
	return completed;
}

void pump_or_pause(unsigned int *turns)
{
	for (int i = 0; i < 8; i++)
		if (pump())
			return;
	test_pause(turns, "dvlink");
}

struct dvl_completion await(struct op *op)
{
	pump_until(op->done);
	return op->result;
}

void await_status(struct op *op, int status)
{
	const int got = await(op).status;

	if (got != status)
		ck_abort_msg("a completion of kind %u has status %d, not %d; last error: %s",
			     op->result.kind, got, status, dvl_last_error());
}

void settle(int from, int to)
{
	struct op sent = { 0 }, received = { 0 };

	ok(dvl_recv(EP(to), from, NULL, 0, SETTLE_TAG, &received, NULL));
	ok(dvl_send(EP(from), to, NULL, 0, SETTLE_TAG, &sent, OPTIONS(.flags = DVL_DELIVERED)));
	await_status(&sent, 0);
	await_status(&received, 0);
}

struct dvl_info info_of(int index, dvl_peer peer)
{
	struct dvl_info info = { .size = sizeof(info) };

	ok(dvl_query(EP(index), peer, &info));
	return info;
}

struct peer *record_of(int index, dvl_peer peer)
{
	return table_get(&EP(index)->numbered, peer);
}

void forget_silently(int index, dvl_peer peer)
{
	info_of(index, peer);
	record_of(index, peer)->gone = true;
}

uint8_t *zeroed(size_t len)
{
	expect(buffer_count < MAX_BUFFERS);
	buffers[buffer_count] = calloc(len ? len : 1, 1);
	expect(buffers[buffer_count]);
	return buffers[buffer_count++];
}

uint8_t *filled(size_t len, uint32_t seed)
{
	uint8_t *bytes = zeroed(len);

	test_fill(bytes, len, seed);
	return bytes;
}

bool is_zero(const uint8_t *bytes, size_t len)
{
	return !len || (!bytes[0] && !memcmp(bytes, bytes + 1, len - 1));
}

uint32_t random_below(uint32_t bound)
{
	return random() % bound;
}

void exchange(int from, int to, size_t len)
{
	const uint32_t seed = random();
	uint8_t *landing = zeroed(len);
	struct op sent = { 0 }, received = { 0 };

	ok(dvl_recv(EP(to), from, landing, len, seed, &received, NULL));
	ok(dvl_send(EP(from), to, filled(len, seed), len, seed, &sent, NULL));
	await_status(&sent, 0);
	await_status(&received, 0);
	test_expect_filled(landing, len, seed);
}

void deny_system_call(int number)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { TEST_COUNT(steps), steps };

	ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}
