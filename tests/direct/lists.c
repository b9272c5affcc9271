/* SPDX-License-Identifier: BSD-2-Clause */
/* Lists of pages, the count of free room, and requests without bytes. */
#include "pair.h"

#include <support/random.h>

enum {
	PAGES = 200,
	PAGE = 96,
	TARGETS = REGION / 2,
	LIST_ID = 0x115,
};

/* Page i goes to a place of its own, out of order. */
static size_t target_of(uint32_t page)
{
	return TARGETS + (size_t)(page * 37 % PAGES) * PAGE;
}

static struct dv_page_list list_of(struct dv_page *pages, uint32_t len)
{
	for (uint32_t i = 0; i < PAGES; i++)
		pages[i] = (struct dv_page){ (uintptr_t)bytes_at((size_t)i * PAGE),
					     (uintptr_t)bytes_at(target_of(i)) };
	return (struct dv_page_list){ pages, PAGES, len, mr->lkey, mr->rkey };
}

/* Stages the list in pieces of any length, and returns the number of completions. */
static uint32_t write_in_pieces(struct dv_page_list rest, uint32_t flags, uint64_t *seed)
{
	struct dv_sq *sq = &sender.queues.sq;
	uint32_t completions = 0;
	unsigned int turns = 0;

	while (rest.count || dv_sq_room(sq) < (flags ? 1 : limits.send_depth)) {
		struct dv_page_list piece = rest;
		struct dv_completion done[DEPTH];
		int count;

		piece.count = test_random(seed) % (rest.count + 1);
		count = dv_sq_write_list(sq, &sender.peer, &piece, LIST_ID, flags);
		ck_assert(count == -EAGAIN || (count >= 0 && count <= (int)piece.count));
		if (count > 0) {
			rest.pages += count;
			rest.count -= count;
		}
		if (count <= 0 || test_random(seed) % 2)
			dv_sq_ring(sq);
		count = dv_cq_poll(&sender.queues.cq, done, DEPTH);
		for (int i = 0; i < count; i++, completions++)
			ck_assert(!done[i].status && done[i].id == LIST_ID);
		if (!count)
			test_pause(&turns, "room");
	}
	return completions;
}

/* The loop's bits choose the transport and DV_UNSIGNALED. */
START_TEST(every_page_of_a_list_lands_in_its_place)
{
	const uint32_t flags = _i & 2 ? DV_UNSIGNALED : 0;
	struct dv_queues_attr attr = usual_attr(_i & 1);
	struct dv_page pages[PAGES];
	uint64_t seed = _i + 1;

	attr.send_depth = 3 * DEPTH;
	open_pair(attr);
	for (uint32_t len = 1; len < PAGE; len += 31) {
		uint32_t completions;

		test_fill(bytes_at(0), (size_t)PAGES * PAGE, len);
		completions = write_in_pieces(list_of(pages, len), flags, &seed);
		/* The read waits for the writes on mlx5; on EFA, room shows that they are done. */
		while (device.nic == DV_NIC_EFA &&
		       dv_sq_room(&sender.queues.sq) < limits.send_depth) {
			dv_sq_ring(&sender.queues.sq);
			ck_assert_int_eq(
				dv_cq_poll(&sender.queues.cq, &(struct dv_completion){ 0 }, 1), 0);
		}
		EXPECT_OK(dv_sq_read(&sender.queues.sq, &sender.peer, local_at(REGION - 8, 8),
				     remote_at(TARGETS), 1, 0));
		dv_sq_ring(&sender.queues.sq);
		while (wait_for(&sender.queues.cq).id == LIST_ID)
			completions++;
		ck_assert_uint_eq(completions, flags ? 0 : PAGES);
		for (uint32_t i = 0; i < PAGES; i++) {
			ck_assert_mem_eq(bytes_at(target_of(i)), bytes_at((size_t)i * PAGE), len);
			ck_assert_uint_eq(*bytes_at(target_of(i) + len), 0);
		}
	}
}
END_TEST

START_TEST(a_list_is_refused_as_its_first_page_would_be)
{
	struct dv_sq *sq = &sender.queues.sq;
	struct dv_page pages[PAGES];
	struct dv_page_list list = list_of(pages, UINT32_MAX);

	open_pair(usual_attr(DV_RELIABLE));
	EXPECT_REFUSED(dv_sq_write_list(sq, &sender.peer, &list, 1, 0), EMSGSIZE, "at most");
	list.len = 8;
	EXPECT_REFUSED(dv_sq_write_list(sq, &sender.peer, &list, 1, 1 << 9), EINVAL, "flags");
	ck_assert_uint_eq(dv_sq_room(sq), limits.send_depth);
	ck_assert_int_ge(dv_sq_write_list(sq, &sender.peer, &list, 1, 0), DEPTH);
	ck_assert_int_eq(dv_sq_write_list(sq, &sender.peer, &list, 1, 0), -EAGAIN);
	dv_sq_ring(sq);
	list.count = 0;
	ck_assert_int_eq(dv_sq_write_list(sq, &sender.peer, &list, 1, 0), 0);
}
END_TEST

/* The longest request that the queue takes is an inline write, or else any write. */
static int stage_longest(uint64_t id)
{
	return dv_sq_write(&sender.queues.sq, &sender.peer,
			   local_at(0, limits.max_inline_write ?: 8), remote_at(TARGETS), id,
			   limits.max_inline_write ? DV_INLINE : 0);
}

START_TEST(room_counts_requests_that_fit)
{
	struct dv_sq *sq = &sender.queues.sq;

	open_pair(usual_attr(_i));
	ck_assert_uint_eq(dv_sq_room(&(struct dv_sq){ 0 }), 0);
	for (uint32_t before = 0; before < 5; before++) {
		uint32_t room;

		ck_assert_uint_eq(dv_sq_room(sq), limits.send_depth);
		for (uint32_t i = 0; i < before; i++)
			EXPECT_OK(stage_longest(1));
		room = dv_sq_room(sq);
		ck_assert(room >= limits.send_depth - before &&
			  (!before || room < limits.send_depth));
		for (uint32_t i = 0; i < room; i++)
			EXPECT_OK(stage_longest(1));
		dv_sq_ring(sq);
		for (uint32_t i = 0; i < before + room; i++)
			expect_success(&sender.queues.cq, DV_SENT, 1);
	}
}
END_TEST

static void expect_signal(uint32_t imm, enum dv_completion_kind kind)
{
	struct dv_completion done;

	EXPECT_OK(dv_rq_recv(&target.queues.rq, (struct dv_buf){ 0 }, 7));
	dv_rq_ring(&target.queues.rq);
	done = expect_success(&target.queues.cq, kind, 7);
	ck_assert(done.flags == DV_HAS_IMM && done.imm == imm && done.len == 0);
	expect_success(&sender.queues.cq, DV_SENT, imm);
}

/* An empty buffer has no address or key, and the compiler may or may not know that it is empty. */
START_TEST(requests_without_bytes_need_no_key)
{
	static volatile uint32_t nothing;
	const struct dv_remote to = remote_at(TARGETS);
	struct dv_sq *sq = &sender.queues.sq;
	struct dv_burst burst;

	open_pair(usual_attr(_i));
	for (uint32_t imm = 0; imm < 5 * 3 * DEPTH; imm += 5) {
		const struct dv_buf empty = { 0, nothing, 0 };

		EXPECT_OK(dv_sq_write_imm(sq, &sender.peer, (struct dv_buf){ 0 }, to, imm, imm, 0));
		dv_sq_ring(sq);
		expect_signal(imm, DV_WRITTEN);
		dv_burst_begin(&burst, sq, &sender.peer);
		EXPECT_OK(dv_burst_write_imm(&burst, empty, to, imm + 1, imm + 1, 0));
		dv_burst_ring(&burst);
		expect_signal(imm + 1, DV_WRITTEN);
		EXPECT_OK(dv_sq_send_imm(sq, &sender.peer, empty, imm + 2, imm + 2, 0));
		dv_sq_ring(sq);
		expect_signal(imm + 2, DV_RECEIVED);
		EXPECT_OK(dv_sq_send_imm(sq, &sender.peer, empty, imm + 3, imm + 3, DV_INLINE));
		dv_sq_ring(sq);
		expect_signal(imm + 3, DV_RECEIVED);
		EXPECT_OK(dv_sq_read(sq, &sender.peer, empty, to, imm + 4, 0));
		dv_sq_ring(sq);
		expect_success(&sender.queues.cq, DV_SENT, imm + 4);
	}
}
END_TEST

void add_list_cases(Suite *suite)
{
	TCase *tcase = add_case(suite, "lists");

	tcase_add_loop_test(tcase, every_page_of_a_list_lands_in_its_place, 0, 4);
	tcase_add_test(tcase, a_list_is_refused_as_its_first_page_would_be);
	tcase_add_loop_test(tcase, room_counts_requests_that_fit, 0, RELIABLE_TRANSPORTS);
	tcase_add_loop_test(tcase, requests_without_bytes_need_no_key, 0, RELIABLE_TRANSPORTS);
}
