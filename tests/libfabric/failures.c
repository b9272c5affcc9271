/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers that close or die, queues that fill, and requests that are malformed. */
#include "world.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dverbs/link.h>

enum {
	KINDS = 6,
	SHORT_QUEUE = 4,
};

static bool wants_short_queue;

/*
 * The provider calls this one, since its own queue would take a million sends to fill. On a NIC,
 * room might come back at any moment.
 */
int dvl_open(struct dvl_endpoint **ep, const struct dvl_attr *attr)
{
	typeof(dvl_open) *real = dlsym(RTLD_NEXT, "dvl_open");
	struct dvl_attr shorter;

	if (!wants_short_queue || !attr)
		return real(ep, attr);
	shorter = *attr;
	shorter.max_pending = SHORT_QUEUE;
	shorter.flags &= ~DVL_NO_SHM;
	return real(ep, &shorter);
}

/* None of them can complete while the peer makes no progress. */
static void start_every_kind(void)
{
	static char bytes[LONG_SIZE];
	const struct fi_msg multi = { &(struct iovec){ bytes, 100 }, NULL, 1, 1, CONTEXT(5), 0 };

	expect_ok(fi_trecv(alice->ep, bytes, 1, NULL, 1, 0, 0, CONTEXT(0)));
	expect_ok(fi_tsend(alice->ep, bytes, sizeof(bytes), NULL, 1, 0, CONTEXT(1)));
	expect_ok(fi_write(alice->ep, bytes, 8, NULL, 1, 0, 1, CONTEXT(2)));
	expect_ok(fi_read(alice->ep, bytes, 8, NULL, 1, 0, 1, CONTEXT(3)));
	expect_ok(fi_atomic(alice->ep, bytes, 1, NULL, 1, 0, 1, FI_UINT8, FI_SUM, CONTEXT(4)));
	expect_ok(fi_recvmsg(alice->ep, &multi, FI_MULTI_RECV));
}

static void expect_every_kind_to_fail(int err, const char *text)
{
	unsigned int seen = 0;

	for (int i = 0; i < KINDS; i++) {
		const struct fi_cq_err_entry error = next_entry(alice->cq);

		ck_assert_int_eq(error.err, err);
		ck_assert_uint_eq(last_error_source,
				  fi_version() < FI_VERSION(2, 0) ? 0 : FI_ADDR_NOTAVAIL);
		ck_assert_ptr_nonnull(
			strstr(fi_cq_strerror(alice->cq, error.prov_errno, error.err_data, NULL, 0),
			       text));
		seen |= 1 << (uintptr_t)error.op_context;
	}
	ck_assert_uint_eq(seen, (1 << KINDS) - 1);
	expect_silence(alice);
}

START_TEST(a_peer_that_closes_fails_all_that_waits_for_it)
{
	open_pair();
	catch_up(alice, bob);
	start_every_kind();
	close_node(bob);
	/* It may have answered a request as it closed, and refused the key. */
	for (int i = 0; i < KINDS; i++)
		ck_assert_int_ne(next_entry(alice->cq).err, 0);
	start_every_kind();
	expect_every_kind_to_fail(FI_ECONNRESET, "the peer closed");
	expect_injected(alice, fi_tinject(alice->ep, NULL, 0, 1, 0));
	expect_error(alice, NULL, FI_ECONNRESET);
}

START_TEST(a_peer_that_is_removed_notices_nothing)
{
	uint8_t one = 1, got = 0;
	struct window window;

	open_pair();
	window = open_window(alice, 1, REMOTE_ACCESS);
	catch_up(alice, bob);
	expect_ok(fi_trecv(alice->ep, NULL, 0, NULL, 1, 7, 0, CONTEXT(0)));
	expect_injected(bob, fi_tinject(bob->ep, &one, 1, 0, 1));
	expect_ok(fi_av_remove(alice->av, &(fi_addr_t){ 1 }, 1, 0));
	expect_error(alice, CONTEXT(0), FI_ECANCELED);
	expect_ok(fi_atomic(bob->ep, &one, 1, NULL, 0, window.address, window.key, FI_UINT8, FI_SUM,
			    NULL));
	expect_entries(bob, 1);
	ck_assert_uint_eq(insert(alice, bob->name), 1);
	expect_ok(fi_trecv(alice->ep, &got, 1, NULL, 1, 1, 0, CONTEXT(1)));
	expect_entry(alice, CONTEXT(1), FI_TAGGED | FI_RECV);
	ck_assert(got == 1 && window.bytes[0] == 1);
	catch_up(alice, bob);
	close_window(&window);
}

START_TEST(an_atomic_ends_as_it_would_have_though_its_target_is_removed)
{
	const uint8_t one = 1;
	struct window window;

	open_pair();
	window = open_window(bob, 1, REMOTE_ACCESS);
	expect_ok(fi_atomic(alice->ep, &one, 1, NULL, 1, window.address, window.key, FI_UINT8,
			    FI_SUM, NULL));
	expect_ok(fi_av_remove(alice->av, &(fi_addr_t){ 1 }, 1, 0));
	expect_entries(alice, 1);
	ck_assert_uint_eq(window.bytes[0], 1);
	close_window(&window);
}

START_TEST(a_peer_that_is_killed_fails_it_too)
{
	char name[NAME_SIZE];
	int names[2];
	pid_t child;

	expect_ok(pipe(names));
	child = fork();
	if (!child) {
		open_node(bob, (struct style){ 0 });
		if (write(names[1], bob->name, NAME_SIZE) == NAME_SIZE)
			pause();
		_exit(1);
	}
	close(names[1]);
	ck_assert_int_eq(read(names[0], name, NAME_SIZE), NAME_SIZE);
	close(names[0]);
	open_world(1, (struct style){ 0 });
	insert(alice, name);
	start_every_kind();
	expect_silence(alice);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	expect_every_kind_to_fail(FI_ECONNRESET, "died");
}

/* The target has more sends that await their receives than it says that its queue holds. */
START_TEST(waiting_sends_hold_up_no_other_send_or_reply)
{
	static const char bytes[LONG_SIZE];
	const uint8_t one = 1;
	struct window window;
	ssize_t err = 0;

	open_pair();
	window = open_window(bob, 1, REMOTE_ACCESS);
	for (size_t i = 0; !err && i <= bob->info->tx_attr->size; i++)
		err = fi_tsend(bob->ep, bytes, sizeof(bytes), NULL, 1, 0, NULL);
	expect_ok(err);
	for (int i = 0; i < 2; i++)
		expect_ok(fi_atomic(alice->ep, &one, 1, NULL, 1, window.address, window.key,
				    FI_UINT8, FI_SUM, NULL));
	expect_entries(alice, 2);
	ck_assert_uint_eq(window.bytes[0], 2);
	close_window(&window);
}

static struct {
	struct window window; /* of bob */
	int sends;
	uint8_t old_values[3];
} stall;

/* Adds 1 to the window. */
static void fetch_add(struct node *node, int index)
{
	static const uint8_t one = 1;

	stall.old_values[index] = UINT8_MAX;
	expect_ok(fi_fetch_atomic(node->ep, &one, 1, NULL, &stall.old_values[index], NULL, 1,
				  stall.window.address, stall.window.key, FI_UINT8, FI_SUM,
				  CONTEXT(index)));
}

/* While alice does not poll, bob fills his queue to her. He then cannot answer her first atomic. */
static void stall_a_reply(void)
{
	ssize_t err;

	wants_short_queue = true;
	open_world(3, (struct style){ 0 });
	wants_short_queue = false;
	stall.window = open_window(bob, 1, REMOTE_ACCESS);
	catch_up(bob, alice); /* she speaks last, so her atomics bring him no credit */
	for (stall.sends = 0; !(err = fi_tsend(bob->ep, NULL, 0, NULL, 0, 0, NULL));)
		stall.sends++;
	expect_code(err, FI_EAGAIN);
	fetch_add(alice, 0);
	fetch_add(alice, 1);
	for (int i = 0; i < 20; i++)
		turn_world(alice);
	ck_assert_uint_eq(stall.window.bytes[0], 1);
}

static void end_stall(void)
{
	close_window(&stall.window);
	close_world();
}

/* The second time, the target removes the address of the peer meanwhile. */
START_TEST(replies_that_wait_for_room_come_once_and_in_order)
{
	if (_i)
		expect_ok(fi_av_remove(bob->av, &(fi_addr_t){ 0 }, 1, 0));
	expect_entry(alice, CONTEXT(0), FI_ATOMIC | FI_READ);
	expect_entry(alice, CONTEXT(1), FI_ATOMIC | FI_READ);
	expect_silence(alice);
	ck_assert_mem_eq(stall.old_values, "\0\1", 2);
	ck_assert_uint_eq(stall.window.bytes[0], 2);
	expect_entries(bob, stall.sends);
	expect_silence(bob);
}

START_TEST(a_reply_that_waits_is_dropped_if_its_peer_closes)
{
	close_node(alice);
	fetch_add(carol, 2);
	expect_entry(carol, CONTEXT(2), FI_ATOMIC | FI_READ);
	ck_assert_uint_eq(stall.window.bytes[0], stall.old_values[2] + 1);
}

START_TEST(an_endpoint_may_close_while_a_reply_waits)
{
	expect_ok(fi_close(&bob->ep->fid));
	bob->ep = NULL;
	for (int i = 0; i < 2; i++)
		ck_assert_int_eq(next_entry(alice->cq).err, FI_ECONNRESET);
}

/* Sends a request as a bare dvlink endpoint, and returns the errno of its reply. */
static uint32_t ask(struct dvl_endpoint *link, dvl_peer peer, const uint64_t *words, size_t len)
{
	const struct dvl_options control = { .flags = DVL_CONTROL };
	const struct dvl_options quiet = { .flags = DVL_CONTROL | DVL_QUIET };
	struct dvl_completion reply;
	unsigned int turns = 0;

	expect_ok(dvl_recv(link, peer, NULL, 0, words[0], NULL, &control));
	expect_ok(dvl_send(link, peer, words, len, 0, NULL, &quiet));
	while (!dvl_poll(link, &reply, 1)) {
		turn_world(NULL);
		test_pause(&turns, "a reply");
	}
	expect_ok(reply.status);
	return reply.data;
}

START_TEST(malformed_requests_are_refused)
{
	static uint64_t words[2000];
	const uint64_t head = 1 | 1 << 8 | FI_SUM << 16 | FI_UINT64 << 24 | UINT64_C(1) << 32;
	const struct {
		int word;
		uint64_t value;
		size_t len;
	} changes[] = {
		{ 1, head, 8 },
		{ 1, head, 47 },
		{ 1, head, 55 },
		{ 1, head, 57 },
		{ 1, head, sizeof(words) },
		{ 1, head + 1, 56 },
		{ 1, head | 0xf0 << 8, 56 },
		{ 1, head | 0xf0 << 16, 56 },
		{ 1, head | 0x70 << 24, 56 },
		{ 1, head | UINT64_C(0xf0) << 32, 56 },
		{ 4, UINT64_C(1) << 61 | 1, 56 },
		{ 3, UINT64_MAX, 56 },
	};
	struct dvl_endpoint *link;
	struct window window;
	dvl_peer peer;

	open_world(1, (struct style){ 0 });
	window = open_window(alice, 8, REMOTE_ACCESS);
	expect_ok(dvl_open(&link, NULL));
	expect_ok(dvl_insert(link, (struct dvl_address *)alice->name, &peer));
	for (size_t i = 0; i <= TEST_COUNT(changes); i++) {
		memcpy(words, (uint64_t[]){ i + 1, head, 0, window.address, 1, window.key, 5 }, 56);
		if (i == TEST_COUNT(changes))
			break;
		words[changes[i].word] = changes[i].value;
		ck_assert_msg(ask(link, peer, words, changes[i].len), "change %zu passed", i);
	}
	ck_assert_uint_eq(ask(link, peer, words, 56), 0);
	ck_assert_uint_eq(window.bytes[0], 5);
	dvl_close(link);
	close_window(&window);
}

void add_failure_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "failures", NULL, close_world);

	tcase_add_test(tests, a_peer_that_closes_fails_all_that_waits_for_it);
	tcase_add_test(tests, a_peer_that_is_removed_notices_nothing);
	tcase_add_test(tests, an_atomic_ends_as_it_would_have_though_its_target_is_removed);
	tests = test_add_case(suite, "deaths", NULL, close_world);
	tcase_set_tags(tests, "slow");
	tcase_add_test(tests, a_peer_that_is_killed_fails_it_too);
	tests = test_add_case(suite, "limits", NULL, close_world);
	tcase_set_tags(tests, "local");
	tcase_add_test(tests, waiting_sends_hold_up_no_other_send_or_reply);
	tcase_add_test(tests, malformed_requests_are_refused);
	tests = test_add_case(suite, "stalls", stall_a_reply, end_stall);
	tcase_set_tags(tests, "local");
	tcase_add_loop_test(tests, replies_that_wait_for_room_come_once_and_in_order, 0, 2);
	tcase_add_test(tests, a_reply_that_waits_is_dropped_if_its_peer_closes);
	tcase_add_test(tests, an_endpoint_may_close_while_a_reply_waits);
}
