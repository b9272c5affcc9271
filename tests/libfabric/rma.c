/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads, writes, and what a key opens. */
#include "world.h"

#define WRITTEN (FI_RMA | FI_WRITE)
#define READ (FI_RMA | FI_READ)
#define ANNOUNCED (FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA)

static void write_word(const struct window *window, uint64_t offset, uint64_t key)
{
	expect_ok(
		fi_write(alice->ep, "12345678", 8, NULL, 1, window->address + offset, key, alice));
}

static void read_word(const struct window *window, uint64_t key)
{
	static char word[8];

	expect_ok(fi_read(alice->ep, word, 8, NULL, 1, window->address, key, alice));
}

START_TEST(bytes_go_there_and_back)
{
	static const size_t lengths[] = { 1, 0, 3000, 1 << 20 };
	struct window local, remote;

	open_pair();
	local = open_window(alice, 1 << 20, FI_READ | FI_WRITE);
	remote = open_window(bob, (1 << 20) + 2, REMOTE_ACCESS);
	for (size_t i = 0; i < 2 * TEST_COUNT(lengths); i++) {
		void *descriptor = i % 2 ? fi_mr_desc(local.mr) : NULL;
		const size_t len = lengths[i / 2];

		test_fill(local.bytes, len, i);
		expect_ok(fi_write(alice->ep, local.bytes, len, descriptor, 1, remote.address + 1,
				   remote.key, alice));
		expect_entry(alice, alice, WRITTEN);
		test_expect_filled(remote.bytes + 1, len, i);
		memset(local.bytes, 0, len);
		expect_ok(fi_read(alice->ep, local.bytes, len, descriptor, 1, remote.address + 1,
				  remote.key, alice));
		expect_entry(alice, alice, READ);
		test_expect_filled(local.bytes, len, i);
	}
	ck_assert(!remote.bytes[0] && !remote.bytes[(1 << 20) + 1]);
	expect_silence(bob);
	close_window(&local);
	close_window(&remote);
}

START_TEST(lists_are_cut_anywhere_and_span_regions)
{
	char text[] = "abcdefgh", got[9] = "";
	struct iovec iov[] = { { text, 3 }, { text + 3, 5 } };
	struct fi_rma_iov targets[2];
	const struct fi_msg_rma message = { iov, NULL, 2, 1, targets, 2, alice, 0 };
	struct window windows[2];

	open_pair();
	for (int i = 0; i < 2; i++) {
		windows[i] = open_window(bob, 9, REMOTE_ACCESS);
		targets[i] = (struct fi_rma_iov){ windows[i].address, i ? 2 : 6, windows[i].key };
	}
	expect_ok(fi_writemsg(alice->ep, &message, FI_DELIVERY_COMPLETE));
	expect_entry(alice, alice, WRITTEN);
	ck_assert_str_eq((char *)windows[0].bytes, "abcdef");
	ck_assert_str_eq((char *)windows[1].bytes, "gh");
	expect_ok(fi_writev(alice->ep, iov, NULL, 2, 1, windows[1].address, windows[1].key, alice));
	expect_entry(alice, alice, WRITTEN);

	iov[0].iov_base = got + 5;
	iov[1].iov_base = got;
	expect_ok(fi_readmsg(alice->ep, &message, 0));
	expect_entry(alice, alice, READ);
	ck_assert_str_eq(got, "defababc");
	expect_ok(fi_readv(alice->ep, iov, NULL, 2, 1, windows[1].address, windows[1].key, alice));
	expect_entry(alice, alice, READ);
	ck_assert_str_eq(got, "defghabc");
	targets[1].len = 1;
	expect_code(fi_readmsg(alice->ep, &message, 0), FI_EINVAL);
	close_window(&windows[0]);
	close_window(&windows[1]);
}

START_TEST(cq_data_follows_the_bytes)
{
	uint8_t *bytes = new_filled(LONG_SIZE, 1);
	struct fi_cq_err_entry entry;
	struct window window;

	open_world(2, (struct style){ .separate_cqs = true });
	window = open_window(bob, LONG_SIZE, FI_REMOTE_WRITE);
	expect_ok(fi_inject_writedata(alice->ep, bytes, INJECT_SIZE, 5, 1, window.address,
				      window.key));
	test_fill(bytes, LONG_SIZE, 2);
	entry = expect_entry(bob, NULL, ANNOUNCED);
	ck_assert(entry.data == 5 && entry.len == INJECT_SIZE);
	test_expect_filled(window.bytes, INJECT_SIZE, 1);
	for (size_t len = 0; len <= LONG_SIZE; len += LONG_SIZE) {
		expect_ok(fi_writedata(alice->ep, bytes, len, NULL, len, 1, window.address,
				       window.key, alice));
		ck_assert_uint_eq(expect_entry(bob, NULL, ANNOUNCED).data, len);
		test_expect_filled(window.bytes, len, 2);
		expect_entry(alice, alice, WRITTEN);
	}
	expect_code(
		fi_inject_write(alice->ep, bytes, INJECT_SIZE + 1, 1, window.address, window.key),
		FI_EMSGSIZE);
	close_window(&window);
	free(bytes);
}

START_TEST(a_key_opens_its_range_and_access_alone)
{
	struct window readable, writable, private;

	open_pair();
	readable = open_window(bob, 16, FI_REMOTE_READ);
	writable = open_window(bob, 16, FI_REMOTE_WRITE);
	private = open_window(bob, 16, FI_SEND | FI_RECV);
	/* The second time, the keys are known. */
	for (int i = 0; i < 2; i++) {
		write_word(&readable, 0, readable.key);
		read_word(&writable, writable.key);
		write_word(&writable, 9, writable.key);
		write_word(&readable, 0, writable.key);
		read_word(&private, private.key);
		write_word(&writable, 0, writable.key ^ UINT64_C(1) << 40);
		write_word(&writable, 0, 0);
		for (int failures = 0; failures < 7; failures++)
			expect_error(alice, alice, FI_EACCES);
	}
	ck_assert(!readable.bytes[0] && !writable.bytes[0] && !writable.bytes[9]);
	write_word(&writable, 8, writable.key);
	expect_entry(alice, alice, WRITTEN);
	close_window(&readable);
	close_window(&writable);
	close_window(&private);
}

START_TEST(a_closed_regions_key_stays_dead)
{
	struct window window;
	uint64_t old_key;

	open_pair();
	window = open_window(bob, 8, REMOTE_ACCESS);
	old_key = window.key;
	write_word(&window, 0, old_key);
	expect_entry(alice, alice, WRITTEN);
	expect_ok(fi_close(&window.mr->fid));
	expect_ok(fi_mr_reg(bob->domain, memset(window.bytes, 0, 8), 8, REMOTE_ACCESS, 0, 0, 0,
			    &window.mr, NULL));
	write_word(&window, 0, old_key);
	expect_error(alice, alice, FI_EACCES);
	ck_assert_uint_eq(window.bytes[0], 0);
	write_word(&window, 0, fi_mr_key(window.mr));
	expect_entry(alice, alice, WRITTEN);
	close_window(&window);
}

/* The target never inserts the initiator, as Open MPI's does not. */
START_TEST(a_region_belongs_to_the_domain)
{
	struct window window;

	open_node(alice, (struct style){ 0 });
	insert(alice, alice->name);
	prepare_node(bob, (struct style){ 0 });
	window = open_window(bob, 8, REMOTE_ACCESS);
	for (int i = 0; i < 2; i++) {
		open_node(carol, (struct style){ .in_domain_of = bob });
		ck_assert_uint_eq(insert(alice, carol->name), 1);
		write_word(&window, 0, window.key);
		expect_entry(alice, alice, WRITTEN);
		ck_assert_mem_eq(window.bytes, "12345678", 8);
		memset(window.bytes, 0, 8);
		close_node(carol);
		expect_ok(fi_av_remove(alice->av, &(fi_addr_t){ 1 }, 1, 0));
	}
	close_window(&window);
}

START_TEST(constant_memory_is_a_source_whatever_access_was_asked)
{
	static const char text[] = "constant";
	struct window remote;
	struct fid_mr *mr;

	open_pair();
	remote = open_window(bob, sizeof(text), REMOTE_ACCESS);
	expect_ok(fi_mr_reg(alice->domain, text, sizeof(text), FI_READ | FI_WRITE | REMOTE_ACCESS,
			    0, 0, 0, &mr, NULL));
	expect_ok(fi_write(alice->ep, text, sizeof(text), fi_mr_desc(mr), 1, remote.address,
			   remote.key, alice));
	expect_entry(alice, alice, WRITTEN);
	ck_assert_str_eq((char *)remote.bytes, text);
	expect_ok(fi_close(&mr->fid));
	close_window(&remote);
}

void add_rma_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "rma", NULL, close_world);

	tcase_add_test(tests, bytes_go_there_and_back);
	tcase_add_test(tests, lists_are_cut_anywhere_and_span_regions);
	tcase_add_test(tests, cq_data_follows_the_bytes);
	tcase_add_test(tests, a_key_opens_its_range_and_access_alone);
	tcase_add_test(tests, constant_memory_is_a_source_whatever_access_was_asked);
	tcase_add_test(tests, a_closed_regions_key_stays_dead);
	tcase_add_test(tests, a_region_belongs_to_the_domain);
}
