/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion levels, CQ formats, error entries and counters. */
#include "world.h"

#define SENT (FI_TAGGED | FI_SEND)

static void send_with(uint64_t flags, void *context)
{
	const struct fi_msg_tagged message = {
		&(struct iovec){ (void *)"x", 1 }, NULL, 1, 1, 0, 0, context, 0
	};

	expect_ok(fi_tsendmsg(alice->ep, &message, flags));
}

/* The receiver makes no progress meanwhile. */
static bool completes_alone(int attempts)
{
	struct fi_cq_tagged_entry entry;
	unsigned int turns = 0;

	while (attempts--) {
		if (fi_cq_read(alice->cq, &entry, 1) == 1)
			return true;
		test_pause(&turns, "a send");
	}
	return false;
}

START_TEST(each_level_waits_for_what_it_promises)
{
	char got[4];

	open_pair();
	catch_up(alice, bob);
	send_with(FI_INJECT_COMPLETE, NULL);
	ck_assert(completes_alone(-1));

	send_with(FI_TRANSMIT_COMPLETE, CONTEXT(1));
	expect_entry(alice, CONTEXT(1), SENT);

	send_with(FI_DELIVERY_COMPLETE, CONTEXT(2));
	ck_assert(!completes_alone(100));
	expect_entry(alice, CONTEXT(2), SENT);

	send_with(FI_MATCH_COMPLETE, CONTEXT(3));
	catch_up(alice, bob);
	expect_silence(alice);
	for (int i = 0; i < 4; i++)
		expect_ok(fi_trecv(bob->ep, &got[i], 1, NULL, 0, 0, 0, NULL));
	expect_entry(alice, CONTEXT(3), SENT);
	ck_assert_mem_eq(got, "xxxx", 4);
}

START_TEST(the_endpoints_flags_apply_to_calls_without_any)
{
	uint64_t flags = FI_TRANSMIT | FI_MATCH_COMPLETE;

	open_world(2, (struct style){ .selective = true, .tx_flags = FI_DELIVERY_COMPLETE });
	expect_ok(fi_tsend(alice->ep, NULL, 0, NULL, 1, 1, CONTEXT(1)));
	expect_ok(fi_send(alice->ep, NULL, 0, NULL, 1, CONTEXT(2)));
	send_with(0, CONTEXT(3));
	send_with(FI_COMPLETION, CONTEXT(4));
	expect_entry(alice, CONTEXT(4), SENT);
	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 0, 1, 0, CONTEXT(5)));
	catch_up(alice, bob);

	flags |= FI_COMPLETION;
	expect_ok(fi_control(&alice->ep->fid, FI_SETOPSFLAG, &flags));
	expect_ok(fi_tsend(alice->ep, NULL, 0, NULL, 1, 2, CONTEXT(6)));
	catch_up(alice, bob);
	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 0, 2, 0, CONTEXT(7)));
	expect_entry(alice, CONTEXT(6), SENT);
	flags = FI_TRANSMIT;
	expect_ok(fi_control(&alice->ep->fid, FI_GETOPSFLAG, &flags));
	ck_assert_uint_eq(flags, FI_MATCH_COMPLETE | FI_COMPLETION);

	/* A failure is reported all the same. */
	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 0, 0, 0, CONTEXT(8)));
	expect_error(bob, CONTEXT(8), FI_ETRUNC);
}

/* There are more entries than the queue first has room for, and nobody reads them as they come. */
START_TEST(each_format_is_a_prefix_of_the_longest)
{
	enum {
		COUNT = 100,
		GUARD = 0x5a
	};
	static const size_t sizes[] = { [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
					[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
					[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
					[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry) };
	_Alignas(8) uint8_t got[4 * sizeof(struct fi_cq_tagged_entry)];
	unsigned int turns = 0;
	char byte;

	open_world(2, (struct style){ .format = _i });
	for (int i = 0; i < COUNT; i++) {
		expect_ok(fi_trecv(bob->ep, &byte, 1, NULL, 0, i, 0, CONTEXT(i)));
		expect_injected(alice, fi_tinjectdata(alice->ep, "x", 1, 2 * i, 1, i));
	}
	for (int taken = 0; taken < COUNT; test_pause(&turns, "entries")) {
		const ssize_t count = fi_cq_read(bob->cq, memset(got, GUARD, sizeof(got)), 3);

		ck_assert_uint_eq(got[3 * sizes[_i]], GUARD);
		for (ssize_t i = 0; i < count; i++, taken++) {
			const struct fi_cq_tagged_entry wanted = {
				CONTEXT(taken),
				FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA,
				1,
				NULL,
				2 * taken,
				taken
			};

			ck_assert_mem_eq(got + i * sizes[_i], &wanted, sizes[_i]);
		}
		turn_world(NULL);
	}
}

START_TEST(an_error_waits_its_turn_and_has_a_text)
{
	union long_error sized;
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_tagged_entry entries[3];
	char data[12], text[200];

	open_world(1, (struct style){ 0 });
	expect_code(fi_cq_readerr(alice->cq, &error, 0), FI_EAGAIN);
	for (int i = 0; i < 2; i++) {
		expect_ok(fi_trecv(alice->ep, NULL, 0, NULL, 0, 0, 0, CONTEXT(i + 1)));
		expect_ok(fi_cancel(&alice->ep->fid, CONTEXT(i + 1)));
	}
	expect_code(fi_cq_read(alice->cq, entries, 3), FI_EAVAIL);
	expect_code(fi_cq_read(alice->cq, entries, 3), FI_EAVAIL);
	error = expect_error(alice, CONTEXT(1), FI_ECANCELED);
	ck_assert_ptr_eq(fi_cq_strerror(alice->cq, error.prov_errno, error.err_data, text, 200),
			 text);
	ck_assert_ptr_nonnull(strstr(text, "was cancelled"));

	sized.entry = (struct fi_cq_err_entry){ .err_data = data, .err_data_size = sizeof(data) };
	ck_assert_int_eq(fi_cq_readerr(alice->cq, &sized.entry, 0), 1);
	ck_assert(sized.entry.err_data == data && sized.entry.err_data_size == sizeof(data));
	ck_assert(strlen(data) == sizeof(data) - 1 && !strncmp(data, text, strlen(data)));
}

static void await_count(struct fid_cntr *counter, uint64_t count)
{
	unsigned int turns = 0;

	while (fi_cntr_wait(counter, count, 0) == -FI_ETIMEDOUT) {
		turn_world(NULL);
		test_pause(&turns, "a counter");
	}
	ck_assert_uint_eq(fi_cntr_read(counter), count);
}

START_TEST(counters_count_what_has_no_entry_too)
{
	uint64_t word = 1, old;
	struct window window;

	open_world(2, (struct style){ .counted = true, .selective = true });
	window = open_window(bob, sizeof(word), REMOTE_ACCESS);
	expect_injected(alice, fi_tinject(alice->ep, NULL, 0, 1, 0));
	expect_ok(fi_send(alice->ep, NULL, 0, NULL, 1, NULL));
	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 0, 0, 0, NULL));
	expect_ok(fi_recv(bob->ep, NULL, 0, NULL, 0, NULL));
	expect_ok(fi_inject_write(alice->ep, &word, 8, 1, window.address, window.key));
	await_count(alice->writes, 1);
	expect_ok(fi_inject_atomic(alice->ep, &word, 1, 1, window.address, window.key, FI_UINT64,
				   FI_SUM));
	expect_ok(fi_fetch_atomic(alice->ep, &word, 1, NULL, &old, NULL, 1, window.address,
				  window.key, FI_UINT64, FI_SUM, NULL));
	await_count(alice->reads, 1);
	expect_ok(fi_read(alice->ep, &word, 8, NULL, 1, window.address, window.key, NULL));
	await_count(alice->reads, 2);
	await_count(alice->writes, 2);
	await_count(alice->sends, 2);
	await_count(bob->receives, 2);
	ck_assert(old == 2 && word == 3);
	expect_silence(alice);

	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 0, 0, 0, bob));
	expect_ok(fi_cancel(&bob->ep->fid, bob));
	expect_code(fi_cntr_wait(bob->receives, 3, -1), FI_EAVAIL);
	ck_assert_uint_eq(fi_cntr_readerr(bob->receives), 1);
	expect_ok(fi_cntr_seterr(bob->receives, 0));
	expect_ok(fi_cntr_set(bob->receives, 10));
	expect_ok(fi_cntr_add(bob->receives, 5));
	await_count(bob->receives, 15);
	expect_code(fi_cntr_wait(bob->receives, 16, 1), FI_ETIMEDOUT);
	close_window(&window);
}

void add_completion_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "completions", NULL, close_world);

	tcase_add_test(tests, each_level_waits_for_what_it_promises);
	tcase_add_test(tests, the_endpoints_flags_apply_to_calls_without_any);
	tcase_add_test(tests, counters_count_what_has_no_entry_too);
	tests = test_add_case(suite, "entries", NULL, close_world);
	tcase_set_tags(tests, "local");
	tcase_add_loop_test(tests, each_format_is_a_prefix_of_the_longest, FI_CQ_FORMAT_CONTEXT,
			    FI_CQ_FORMAT_TAGGED + 1);
	tcase_add_test(tests, an_error_waits_its_turn_and_has_a_text);
}
