/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_MULTI_RECV. */
#include "world.h"

#include <pthread.h>
#include <unistd.h>

#include <support/random.h>

#define RECEIVED (FI_MSG | FI_RECV)

static void post_buffer(void *bytes, size_t len, size_t min_free, fi_addr_t from)
{
	const struct fi_msg message = { &(struct iovec){ bytes, len }, NULL, 1, from, bytes, 0 };

	expect_ok(fi_setopt(&bob->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_free,
			    sizeof(min_free)));
	expect_ok(fi_recvmsg(bob->ep, &message, FI_MULTI_RECV));
}

static void say(struct node *node, const char *text)
{
	expect_injected(node, fi_inject(node->ep, text, strlen(text), 1));
}

START_TEST(messages_are_packed_until_too_little_is_left)
{
	char first[10] = "", plain[4] = "", second[10] = "";

	open_pair();
	post_buffer(first, sizeof(first), 4, FI_ADDR_UNSPEC);
	expect_ok(fi_recv(bob->ep, plain, sizeof(plain), NULL, FI_ADDR_UNSPEC, plain));
	post_buffer(second, sizeof(second), 4, FI_ADDR_UNSPEC);
	say(alice, "abc");
	say(alice, "");
	say(alice, "defg");
	say(alice, "hi");
	say(alice, "jk");
	ck_assert_ptr_eq(expect_entry(bob, first, RECEIVED).buf, first);
	ck_assert_uint_eq(expect_entry(bob, first, RECEIVED).len, 0);
	ck_assert_ptr_eq(expect_entry(bob, first, RECEIVED | FI_MULTI_RECV).buf, first + 3);
	expect_entry(bob, plain, RECEIVED);
	expect_entry(bob, second, RECEIVED);
	ck_assert(!strcmp(first, "abcdefg") && !strcmp(plain, "hi") && !strcmp(second, "jk"));
	expect_ok(fi_cancel(&bob->ep->fid, second));
	ck_assert(expect_error(bob, second, FI_ECANCELED).flags & FI_MULTI_RECV);
}

START_TEST(a_message_is_cut_only_by_an_empty_buffer)
{
	char first[8] = "", second[6] = "";

	open_pair();
	post_buffer(first, sizeof(first), 1, FI_ADDR_UNSPEC);
	say(alice, "abc");
	expect_entry(bob, first, RECEIVED);
	say(alice, "defghijk");
	expect_entry(bob, first, FI_MULTI_RECV);
	post_buffer(second, sizeof(second), 1, FI_ADDR_UNSPEC);
	ck_assert_uint_eq(expect_error(bob, second, FI_ETRUNC).olen, 2);
	expect_entry(bob, second, FI_MULTI_RECV);
	ck_assert_mem_eq(second, "defghi", 6);
}

START_TEST(a_directed_buffer_holds_up_no_other_source)
{
	char directed[8] = "", any[8] = "";

	open_world(3, (struct style){ 0 });
	post_buffer(directed, sizeof(directed), 1, 2);
	expect_ok(fi_recv(bob->ep, any, sizeof(any), NULL, FI_ADDR_UNSPEC, any));
	say(carol, "c");
	expect_entry(bob, directed, RECEIVED);
	say(alice, "a");
	expect_entry(bob, any, RECEIVED);
	ck_assert(!strcmp(directed, "c") && !strcmp(any, "a"));
	expect_ok(fi_av_remove(bob->av, &(fi_addr_t){ 2 }, 1, 0));
	expect_error(bob, directed, FI_ECANCELED);
}

static void *say_later(void *argument)
{
	usleep(2000);
	say(carol, "c");
	return NULL;
}

/* It arrives while bob looks at one receive after another. */
START_TEST(a_later_receive_never_takes_a_directed_buffers_message)
{
	char directed[8] = "", later[64][8];
	struct fi_cq_tagged_entry entry;
	pthread_t thread;

	open_world(3, (struct style){ 0 });
	catch_up(carol, bob);
	post_buffer(directed, sizeof(directed), 1, 2);
	for (size_t i = 0; i < TEST_COUNT(later); i++)
		post_buffer(later[i], sizeof(later[i]), 1, 2);
	expect_ok(pthread_create(&thread, NULL, say_later, NULL));
	while (fi_cq_read(bob->cq, &entry, 1) == -FI_EAGAIN)
		continue;
	pthread_join(thread, NULL);
	ck_assert_ptr_eq(entry.op_context, directed);
}

START_TEST(only_the_release_is_reported_if_completions_are_selective)
{
	char bytes[2];

	open_world(2, (struct style){ .selective = true });
	post_buffer(bytes, sizeof(bytes), 1, FI_ADDR_UNSPEC);
	say(alice, "a");
	say(alice, "b");
	expect_entry(bob, bytes, RECEIVED | FI_MULTI_RECV);
	ck_assert_mem_eq(bytes, "ab", 2);
}

/* Each buffer is overwritten as soon as it comes back, and short messages overtake long ones. */
START_TEST(a_buffer_comes_back_after_all_its_messages)
{
	enum {
		MESSAGES = 100,
		LONGEST = 30000,
		BUFFER_SIZE = 4 * LONGEST
	};
	static uint8_t buffers[2][BUFFER_SIZE], out[MESSAGES][LONGEST];
	bool seen[MESSAGES] = { false };
	uint64_t random = 1;

	open_pair();
	for (int i = 0; i < 2; i++)
		post_buffer(buffers[i], BUFFER_SIZE, LONGEST, FI_ADDR_UNSPEC);
	for (int i = 0; i < MESSAGES; i++) {
		const size_t len = test_random(&random) % (i % 2 ? LONGEST : 100);

		test_fill(out[i], len, i);
		expect_ok(fi_senddata(alice->ep, out[i], len, NULL, i, 1, NULL));
	}
	for (int i = 0; i < MESSAGES; i++) {
		const struct fi_cq_err_entry entry = next_entry(bob->cq);

		ck_assert(!entry.err && entry.data < MESSAGES && !seen[entry.data]);
		seen[entry.data] = true;
		test_expect_filled(entry.buf, entry.len, entry.data);
		if (entry.flags & FI_MULTI_RECV)
			post_buffer(memset(entry.op_context, 0, BUFFER_SIZE), BUFFER_SIZE, LONGEST,
				    FI_ADDR_UNSPEC);
	}
	expect_entries(alice, MESSAGES);
}

void add_multi_receive_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "multi_receive", NULL, close_world);

	tcase_add_test(tests, messages_are_packed_until_too_little_is_left);
	tcase_add_test(tests, a_message_is_cut_only_by_an_empty_buffer);
	tcase_add_test(tests, a_directed_buffer_holds_up_no_other_source);
	tcase_add_test(tests, only_the_release_is_reported_if_completions_are_selective);
	tcase_add_test(tests, a_buffer_comes_back_after_all_its_messages);
	tests = test_add_case(suite, "multi-receive races", NULL, close_world);
	tcase_set_tags(tests, "flawless");
	tcase_add_test(tests, a_later_receive_never_takes_a_directed_buffers_message);
}
