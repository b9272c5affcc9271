/* SPDX-License-Identifier: BSD-2-Clause */
/* Entries that wait in a CQ: in another order than their requests, or after their QP has gone. */
#include "pair.h"

#include <sys/mman.h>
#include <unistd.h>

#include <support/random.h>

enum {
	MESSAGE = 64,
	TARGETS = REGION / 2,
};

/* The whole entry that lies @ahead places past the next one. */
static char *entry_at(const struct dv_cq *cq, size_t ahead, uint64_t *phase)
{
	const size_t size = cq->ring.last + cq->stride - cq->ring.first;
	const size_t offset = cq->ring.next - cq->ring.first + ahead * cq->stride;

	*phase = cq->ring.phase ^ (offset >= size ? dv_phase_bit(device.nic == DV_NIC_EFA) : 0);
	return (char *)cq->ring.first + offset % size;
}

static void wait_for_entries(const struct dv_cq *cq, size_t count)
{
	uint64_t phase;
	const char *last = entry_at(cq, count - 1, &phase);

	for (unsigned int turns = 0;
	     (dv_load_summary(last) ^ phase) & dv_phase_bit(device.nic == DV_NIC_EFA);)
		test_pause(&turns, "entries");
}

/* The simulator completes receives in order, so the test plays the NIC that does not. */
static void swap_entries(const struct dv_cq *cq, size_t one, size_t other)
{
	const size_t before = device.nic == DV_NIC_EFA ? 0 : DV_MLX5_SUMMARY_OFFSET;
	uint64_t phase[2];
	char *summary[2] = { entry_at(cq, one, &phase[0]), entry_at(cq, other, &phase[1]) };
	char copy[2][DV_MLX5_CQE_SIZE];

	for (int i = 0; i < 2; i++)
		memcpy(copy[i], summary[i] - before, cq->stride);
	for (int i = 0; i < 2; i++) {
		const uintptr_t page = (uintptr_t)summary[i] & -(uintptr_t)getpagesize();

		EXPECT_OK(mprotect((void *)page, 1, PROT_READ | PROT_WRITE));
		memcpy(summary[i] - before, copy[!i], cq->stride);
		*(uint64_t *)summary[i] ^= phase[0] ^ phase[1];
	}
}

static void post_receive(uint64_t slot)
{
	EXPECT_OK(dv_rq_recv(&target.queues.rq, local_at(TARGETS + slot * MESSAGE, MESSAGE), slot));
	dv_rq_ring(&target.queues.rq);
}

START_TEST(receives_that_complete_out_of_order_keep_their_ids)
{
	struct dv_cq *cq = &target.queues.cq;
	uint32_t message = 0;
	uint64_t seed = 5;

	open_pair(usual_attr(DV_RELIABLE));
	for (uint64_t slot = 0; slot < DEPTH; slot++)
		post_receive(slot);
	for (int round = 0; round < 30; round++) {
		const int count = 1 + (int)(test_random(&seed) % DEPTH);
		struct dv_completion done[DEPTH];

		for (int i = 0; i < count; i++, message++) {
			test_fill(bytes_at(0), MESSAGE, message);
			EXPECT_OK(dv_sq_send_imm(&sender.queues.sq, &sender.peer,
						 local_at(0, MESSAGE), message, 0, 0));
			dv_sq_ring(&sender.queues.sq);
			expect_success(&sender.queues.cq, DV_SENT, 0);
		}
		wait_for_entries(cq, count);
		for (int swaps = round % 4; swaps; swaps--)
			swap_entries(cq, test_random(&seed) % count, test_random(&seed) % count);
		ck_assert_int_eq(dv_cq_poll(cq, done, DEPTH), count);
		for (int i = 0; i < count; i++) {
			ck_assert(!done[i].status && done[i].id < DEPTH);
			test_expect_filled(bytes_at(TARGETS + done[i].id * MESSAGE), MESSAGE,
					   done[i].imm);
			post_receive(done[i].id);
		}
		ck_assert_int_eq(dv_rq_recv(&target.queues.rq, local_at(0, 1), 0), -EAGAIN);
	}
}
END_TEST

static uint32_t fill_queue(struct dv_sq *sq, uint64_t id)
{
	uint32_t count = 0;

	while (!dv_sq_write(sq, &sender.peer, local_at(0, 8), remote_at(TARGETS), id, 0))
		count++;
	dv_sq_ring(sq);
	return count;
}

/*
 * Many queues in turn fill their share of a CQ and leave it unpolled. Together their entries are
 * more than it holds. The loop chooses whether they are destroyed or reset.
 */
START_TEST(old_entries_make_room_and_others_are_kept)
{
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);
	struct dv_cq *cq = &sender.queues.cq;
	uint32_t kept, last = 0, found[2] = { 0 };
	struct end guest = { 0 };

	attr.cq_extra = DEPTH;
	open_pair(attr);
	attr = (struct dv_queues_attr){ .send_depth = DEPTH, .shared_cq = cq };
	kept = fill_queue(&sender.queues.sq, 0);
	for (int turn = 20; turn >= 0; turn--) {
		if (_i && guest.queues.state) {
			EXPECT_OK(dv_sq_reset(&guest.queues.sq));
		} else {
			close_end(&guest);
			EXPECT_OK(dv_queues_create(&guest.queues, pd, &attr));
		}
		last = fill_queue(&guest.queues.sq, 1 + turn);
		wait_for_entries(cq, last + (turn == 20 ? kept : 0));
	}
	for (uint32_t i = 0; i < kept + last; i++) {
		const struct dv_completion done = wait_for(cq);

		ck_assert_msg(!done.status && done.id < 2, "id %lu came back", done.id);
		found[done.id]++;
	}
	ck_assert(found[0] == kept && found[1] == last);
	ck_assert_int_eq(dv_cq_poll(cq, &(struct dv_completion){ 0 }, 1), 0);
	close_end(&guest);
	expect_message_passes(&sender, cq, &target, &target.queues.cq);
}
END_TEST

/* These tests read the CQ's ring, and so need one without sub-CQs. */
void add_entry_cases(Suite *suite)
{
	TCase *tcase = add_case(suite, "entries");

	tcase_add_test(tcase, receives_that_complete_out_of_order_keep_their_ids);
	tcase_add_loop_test(tcase, old_entries_make_room_and_others_are_kept, 0, 2);
}
