/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends and receives in every form, and matching. */
#include "world.h"

#define TAG UINT64_C(0xfedcba9876543210)
#define DATA UINT32_C(0x89abcdef)

enum form {
	PLAIN,
	LIST,
	MESSAGE,
	WITH_DATA,
	INJECTED,
	INJECTED_WITH_DATA,
	FORMS,
};

static ssize_t send_in_form(enum form form, bool tagged, uint8_t *bytes, size_t len)
{
	struct iovec iov[] = { { bytes, len / 3 },
			       { NULL, 0 },
			       { bytes + len / 3, len - len / 3 } };
	const struct fi_msg_tagged with_tag = { iov, NULL, 3, 1, TAG, 0, alice, DATA };
	const struct fi_msg without = { iov, NULL, 3, 1, alice, DATA };
	struct fid_ep *ep = alice->ep;

	switch (form) {
	case PLAIN:
		return tagged ? fi_tsend(ep, bytes, len, NULL, 1, TAG, alice)
			      : fi_send(ep, bytes, len, NULL, 1, alice);
	case LIST:
		return tagged ? fi_tsendv(ep, iov, NULL, 3, 1, TAG, alice)
			      : fi_sendv(ep, iov, NULL, 3, 1, alice);
	case MESSAGE:
		return tagged ? fi_tsendmsg(ep, &with_tag, FI_REMOTE_CQ_DATA)
			      : fi_sendmsg(ep, &without, FI_REMOTE_CQ_DATA);
	case WITH_DATA:
		return tagged ? fi_tsenddata(ep, bytes, len, NULL, DATA, 1, TAG, alice)
			      : fi_senddata(ep, bytes, len, NULL, DATA, 1, alice);
	case INJECTED:
		return tagged ? fi_tinject(ep, bytes, len, 1, TAG) : fi_inject(ep, bytes, len, 1);
	default:
		return tagged ? fi_tinjectdata(ep, bytes, len, DATA, 1, TAG)
			      : fi_injectdata(ep, bytes, len, DATA, 1);
	}
}

static ssize_t receive_in_form(enum form form, bool tagged, uint8_t *bytes, size_t len)
{
	struct iovec iov[] = { { bytes, len / 2 }, { bytes + len / 2, len - len / 2 } };
	struct fid_ep *ep = bob->ep;

	if (form == PLAIN)
		return tagged ? fi_trecv(ep, bytes, len, NULL, 0, TAG ^ 6, 7, bob)
			      : fi_recv(ep, bytes, len, NULL, 0, bob);
	if (form == LIST)
		return tagged ? fi_trecvv(ep, iov, NULL, 2, FI_ADDR_UNSPEC, TAG, 0, bob)
			      : fi_recvv(ep, iov, NULL, 2, FI_ADDR_UNSPEC, bob);
	return tagged ? fi_trecvmsg(ep, &(struct fi_msg_tagged){ iov, NULL, 2, 0, 0, ~0UL, bob, 0 },
				    0)
		      : fi_recvmsg(ep, &(struct fi_msg){ iov, NULL, 2, 0, bob, 0 }, 0);
}

static void pass_in_forms(enum form sent, enum form received, bool tagged, size_t len)
{
	const uint64_t kind = tagged ? FI_TAGGED : FI_MSG;
	const bool has_data = sent == MESSAGE || sent == WITH_DATA || sent == INJECTED_WITH_DATA;
	uint8_t *out = new_filled(len, sent), *in = new_filled(len, 99);
	struct fi_cq_err_entry entry;

	expect_injected(alice, send_in_form(sent, tagged, out, len));
	if (sent >= INJECTED)
		memset(out, 0, len);
	expect_ok(receive_in_form(received, tagged, in, len + 1));
	entry = expect_entry(bob, bob, kind | FI_RECV | (has_data ? FI_REMOTE_CQ_DATA : 0));
	ck_assert_uint_eq(entry.len, len);
	ck_assert_uint_eq(entry.tag, tagged ? TAG : 0);
	ck_assert_uint_eq(entry.data, has_data ? DATA : 0);
	test_expect_filled(in, len, sent);
	if (sent < INJECTED)
		expect_entry(alice, alice, kind | FI_SEND);
	free(out);
	free(in);
}

START_TEST(each_form_of_send_meets_each_form_of_receive)
{
	static const size_t lengths[] = { 0, 7, 1000, INJECT_SIZE, LONG_SIZE };

	open_world(2, (struct style){ .separate_cqs = _i });
	for (size_t i = 0; i < TEST_COUNT(lengths); i++)
		for (enum form sent = 0; sent < (lengths[i] > INJECT_SIZE ? INJECTED : FORMS);
		     sent++)
			for (int received = 0; received < 2 * WITH_DATA; received++)
				pass_in_forms(sent, received / 2, received % 2, lengths[i]);
	expect_silence(alice);
}

START_TEST(a_directed_receive_waits_for_its_source)
{
	fi_addr_t source;
	struct fi_cq_tagged_entry entry;
	unsigned int turns = 0;
	char got[2];

	open_world(3, (struct style){ 0 });
	expect_ok(fi_trecv(alice->ep, &got[0], 1, NULL, 2, 0, 0, carol));
	expect_injected(bob, fi_tinject(bob->ep, "b", 1, 0, 0));
	catch_up(bob, alice);
	expect_injected(carol, fi_tinject(carol->ep, "c", 1, 0, 0));
	expect_entry(alice, carol, FI_TAGGED | FI_RECV);
	expect_ok(fi_trecv(alice->ep, &got[1], 1, NULL, FI_ADDR_UNSPEC, 0, 0, bob));
	while (fi_cq_readfrom(alice->cq, &entry, 1, &source) != 1)
		test_pause(&turns, "the second message");
	ck_assert_uint_eq(source, 1);
	ck_assert_mem_eq(got, "cb", 2);
}

START_TEST(without_the_capability_a_source_is_ignored)
{
	open_world(2, (struct style){ .caps = FI_TAGGED });
	expect_ok(fi_trecv(bob->ep, NULL, 0, NULL, 1, 0, 0, bob));
	expect_injected(alice, fi_tinject(alice->ep, NULL, 0, 1, 0));
	expect_entry(bob, bob, FI_TAGGED | FI_RECV);
}

START_TEST(an_unknown_sender_is_named_on_request)
{
	const struct style style = { .caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR };
	struct fi_cq_err_entry error;
	char got = 0;

	open_node(alice, style);
	open_node(bob, style);
	expect_ok(fi_trecv(bob->ep, &got, 1, NULL, FI_ADDR_UNSPEC, 0, 0, bob));
	expect_ok(fi_tinject(alice->ep, "a", 1, insert(alice, bob->name), 0));
	error = expect_error(bob, bob, FI_EADDRNOTAVAIL);
	ck_assert(got == 'a' && error.len == 1 && error.err_data_size == NAME_SIZE);
	ck_assert_mem_eq(error.err_data, alice->name, NAME_SIZE);
}

START_TEST(a_truncated_message_tells_its_overflow)
{
	static const size_t lengths[] = { 30, LONG_SIZE };

	open_pair();
	for (size_t i = 0; i < 2 * TEST_COUNT(lengths); i++) {
		const size_t len = lengths[i / 2];
		uint8_t *out = new_filled(len, 1), *in = calloc(1, len);
		struct fi_cq_err_entry error;

		expect_ok(receive_in_form(PLAIN, i % 2, in, len - 9));
		expect_ok(send_in_form(WITH_DATA, i % 2, out, len));
		error = expect_error(bob, bob, FI_ETRUNC);
		ck_assert(error.len == len - 9 && error.olen == 9 && error.data == DATA);
		ck_assert_uint_eq(error.tag, i % 2 ? TAG : 0);
		test_expect_filled(in, len - 9, 1);
		ck_assert_uint_eq(in[len - 9], 0);
		expect_entries(alice, 1);
		free(out);
		free(in);
	}
}

static struct fi_cq_err_entry peek_until_found(struct fi_msg_tagged *message, uint64_t flags)
{
	struct fi_cq_err_entry entry;
	unsigned int turns = 0;

	do {
		turn_world(bob);
		test_pause(&turns, "a message to peek at");
		expect_ok(fi_trecvmsg(bob->ep, message, FI_PEEK | flags));
		entry = next_entry(bob->cq);
	} while (entry.err == FI_ENOMSG);
	ck_assert(!entry.err && entry.op_context == message->context);
	return entry;
}

START_TEST(messages_are_peeked_claimed_and_discarded)
{
	const size_t len = _i ? LONG_SIZE : 20;
	uint8_t *out = new_filled(len, 1), *in = calloc(1, len);
	struct fi_context context;
	struct fi_msg_tagged message = {
		&(struct iovec){ in, len }, NULL, 1, 0, 0, 3, &context, 0
	};
	struct fi_cq_err_entry entry;

	open_pair();
	for (uint64_t tag = 1; tag <= 3; tag++)
		expect_ok(fi_tsenddata(alice->ep, out, len, NULL, DATA, 1, tag, NULL));
	entry = peek_until_found(&message, 0);
	ck_assert(entry.tag == 1 && entry.len == len && entry.data == DATA && !in[0] && !in[1]);
	ck_assert_uint_eq(peek_until_found(&message, FI_DISCARD).tag, 1);

	ck_assert_uint_eq(peek_until_found(&message, FI_CLAIM).tag, 2);
	ck_assert_uint_eq(peek_until_found(&message, 0).tag, 3);
	expect_ok(fi_trecvmsg(bob->ep, &message, FI_CLAIM));
	entry = expect_entry(bob, &context, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
	ck_assert(entry.tag == 2 && entry.len == len);
	test_expect_filled(in, len, 1);
	expect_code(fi_trecvmsg(bob->ep, &message, FI_CLAIM), FI_EINVAL);

	ck_assert_uint_eq(peek_until_found(&message, FI_CLAIM).tag, 3);
	expect_ok(fi_trecvmsg(bob->ep, &message, FI_CLAIM | FI_DISCARD));
	expect_entries(bob, 1);
	expect_ok(fi_trecvmsg(bob->ep, &message, FI_PEEK));
	expect_error(bob, &context, FI_ENOMSG);
	expect_entries(alice, 3);
	free(out);
	free(in);
}

START_TEST(a_cancelled_receive_takes_no_message)
{
	char got[2] = "";

	open_pair();
	for (int tagged = 0; tagged < 2; tagged++) {
		expect_ok(receive_in_form(PLAIN, tagged, (uint8_t *)got, 1));
		expect_ok(fi_cancel(&bob->ep->fid, bob));
		expect_code(fi_cancel(&bob->ep->fid, bob), FI_ENOENT);
		ck_assert_uint_eq(expect_error(bob, bob, FI_ECANCELED).flags,
				  FI_RECV | (tagged ? FI_TAGGED : FI_MSG));
		expect_ok(send_in_form(INJECTED, tagged, (uint8_t *)"x", 1));
		expect_ok(receive_in_form(PLAIN, tagged, (uint8_t *)got + 1, 1));
		expect_entries(bob, 1);
		ck_assert_mem_eq(got, "\0x", 2);
	}
}

/* A descriptor that is wrong for its buffer, or is none at all, must do no harm. */
START_TEST(descriptors_are_optional)
{
	struct window out, in;

	open_pair();
	out = open_window(alice, LONG_SIZE, FI_SEND);
	in = open_window(bob, LONG_SIZE, _i ? FI_SEND : FI_RECV);
	test_fill(out.bytes, LONG_SIZE, 1);
	expect_ok(fi_trecv(bob->ep, in.bytes, LONG_SIZE, fi_mr_desc(in.mr), 0, 0, 0, bob));
	expect_ok(fi_tsend(alice->ep, out.bytes, LONG_SIZE, _i ? alice : fi_mr_desc(out.mr), 1, 0,
			   alice));
	expect_entries(bob, 1);
	expect_entries(alice, 1);
	test_expect_filled(in.bytes, LONG_SIZE, 1);
	close_window(&out);
	close_window(&in);
}

/* As an MPI rank does that sends, and then computes. */
START_TEST(an_injected_message_needs_no_later_poll)
{
	struct fi_cq_tagged_entry entry;
	unsigned int turns = 0;
	int sent = 0;

	open_pair();
	catch_up(alice, bob);
	while (sent < 1000 && !fi_tinject(alice->ep, NULL, 0, 1, sent))
		sent++;
	ck_assert_int_gt(sent, 0);
	for (int i = 0; i < sent; i++) {
		const struct fi_msg_tagged message = { .tag = i };

		expect_ok(fi_trecvmsg(bob->ep, &message, FI_COMPLETION | FI_REMOTE_CQ_DATA));
		while (fi_cq_read(bob->cq, &entry, 1) != 1)
			test_pause(&turns, "an injected message");
	}
	while (fi_tinject(alice->ep, NULL, 0, 1, sent) == -FI_EAGAIN) {
		turn_world(NULL);
		test_pause(&turns, "room to inject");
	}
	expect_silence(alice);
}

void add_message_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "messages", NULL, close_world);

	tcase_add_loop_test(tests, each_form_of_send_meets_each_form_of_receive, 0, 2);
	tcase_add_test(tests, a_directed_receive_waits_for_its_source);
	tcase_add_test(tests, without_the_capability_a_source_is_ignored);
	tcase_add_test(tests, an_unknown_sender_is_named_on_request);
	tcase_add_test(tests, a_truncated_message_tells_its_overflow);
	tcase_add_loop_test(tests, messages_are_peeked_claimed_and_discarded, 0, 2);
	tcase_add_test(tests, a_cancelled_receive_takes_no_message);
	tcase_add_loop_test(tests, descriptors_are_optional, 0, 2);
	/* A NIC that is told to refuse packets makes their sender try again. */
	tests = test_add_case(suite, "injecting", NULL, close_world);
	tcase_set_tags(tests, "flawless");
	tcase_add_test(tests, an_injected_message_needs_no_later_poll);
}
