/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Each test case breaks one rule or makes one mistake, and otherwise passes. CK_RUN_CASE picks
 * one.
 */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "raw.h"

static struct raw raw;
static struct raw_write *wqe;

static void stage_one(void)
{
	open_reliable();
	raw = raw_attach(&near);
	wqe = raw_stage(&raw, 0);
}

static void ring_and_expect(int syndrome)
{
	raw_ring(&raw, wqe, 1);
	ck_assert_int_eq(raw_poll(&raw), syndrome);
}

static void set_units(unsigned int units)
{
	wqe->ctrl.qpn_units = dv_swap32(raw.qpn << 8 | units);
}

static void copy_to_blueflame(size_t half, const struct raw_write *copy, uint16_t posted)
{
	raw_record(&raw, posted);
	raw_store(&raw, half * raw.qp.bf.size, copy, sizeof(*copy));
	ck_assert_int_eq(raw_poll(&raw), 0);
}

/* Shows that the others are reported for their one misstep. */
START_TEST(sound)
{
	ring_and_expect(0);
	copy_to_blueflame(1, raw_stage(&raw, 1), 2);
	copy_to_blueflame(0, raw_stage(&raw, 2), 3);
}

START_TEST(doorbell_before_record)
{
	raw_store(&raw, 0, wqe, sizeof(uint64_t));
	ring_and_expect(0);
}

START_TEST(doorbell_before_wqe)
{
	struct raw_write late = *wqe;

	memset(wqe, 0, sizeof(*wqe));
	raw_ring(&raw, &late, 1);
	ck_assert_int_eq(raw_poll(&raw), DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(record_inside_wqe)
{
	set_units(5);
	ring_and_expect(DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(no_doorbell)
{
	raw_record(&raw, 1);
}

START_TEST(no_doorbell_and_waiting)
{
	raw_record(&raw, 1);
	ck_assert_int_eq(raw_poll(&raw), 0);
}

START_TEST(stale_wqe)
{
	raw_stage(&raw, raw.qp.sq.wqe_cnt);
	raw_ring(&raw, raw_stage(&raw, 1), 2);
	ck_assert_int_eq(raw_poll(&raw), DV_MLX5_ERR_LOCAL_QP_OP);
	ck_assert_int_eq(raw_poll(&raw), DV_MLX5_ERR_FLUSHED);
}

START_TEST(reserved_bit)
{
	wqe->ctrl.flags |= 0x10;
	ring_and_expect(0);
}

START_TEST(unknown_opcode)
{
	wqe->ctrl.index_op = dv_swap32(DV_MLX5_OP_TSO);
	ring_and_expect(DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(inline_past_the_end)
{
	wqe->data[0].len = dv_swap32(DV_MLX5_INLINE | 13);
	ring_and_expect(DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(inline_read)
{
	wqe->ctrl.index_op = dv_swap32(DV_MLX5_OP_READ);
	wqe->data[0].len = dv_swap32(DV_MLX5_INLINE | 8);
	ring_and_expect(DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(short_atomic)
{
	wqe->ctrl.index_op = dv_swap32(DV_MLX5_OP_FETCH_ADD);
	ring_and_expect(DV_MLX5_ERR_LOCAL_LENGTH);
}

START_TEST(read_of_31_sges)
{
	struct dv_mlx5_data *list = (struct dv_mlx5_data *)raw.qp.sq.buf + 2;

	for (int i = 1; i < 31; i++)
		list[i] = list[0];
	wqe->ctrl.index_op = dv_swap32(DV_MLX5_OP_READ);
	set_units(33);
	raw_ring(&raw, wqe, 9);
	ck_assert_int_eq(raw_poll(&raw), DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(unsigned_wqe)
{
	close_ends();
	setenv("MLX5_QP_SIGNATURE", "1", 1);
	stage_one();
	ring_and_expect(DV_MLX5_ERR_LOCAL_QP_OP);
}

START_TEST(never_signalled)
{
	for (uint32_t i = 0; i <= raw.qp.sq.wqe_cnt; i++) {
		wqe = raw_stage(&raw, i);
		wqe->ctrl.flags = 0;
		raw_ring(&raw, wqe, i + 1);
	}
}

START_TEST(too_many_receives)
{
	raw.qp.dbrec[DV_MLX5_RECORD_RECV] = dv_swap32(raw.qp.rq.wqe_cnt + 1);
	post(far.qp, request(IBV_WR_SEND, NULL));
}

START_TEST(never_polled)
{
	for (uint32_t i = 0; i <= raw.cq.cqe_cnt; i++)
		raw_ring(&raw, raw_stage(&raw, i), i + 1);
	test_expect_event(near.context, IBV_EVENT_CQ_ERR);
}

START_TEST(before_rts)
{
	move_to(near.qp, IBV_QPS_RESET);
	raw_ring(&raw, wqe, 1);
}

START_TEST(another_uar)
{
	struct raw other = raw_attach(&far);

	raw_record(&raw, 1);
	raw_store(&other, 0, wqe, sizeof(uint64_t));
	ring_and_expect(0);
}

START_TEST(beside_the_register)
{
	raw_store(&raw, 8, wqe, sizeof(uint64_t));
	raw_record(&raw, 1);
	raw_store(&raw, raw.qp.bf.size, wqe, sizeof(uint64_t));
}

START_TEST(arm_before_record)
{
	uint64_t arm = dv_swap64((uint64_t)1 << 32 | raw.cq.cqn);

	*(volatile uint64_t *)((char *)raw.cq.cq_uar + DV_MLX5_UAR_CQ_REGISTER) = arm;
}

START_TEST(blueflame_differs)
{
	struct raw_write copy = *wqe;

	copy.data[0].len = dv_swap32(7);
	copy_to_blueflame(0, &copy, 1);
}

START_TEST(blueflame_cut_short)
{
	raw_record(&raw, 1);
	raw_store(&raw, 0, wqe, 48);
	copy_to_blueflame(1, raw_stage(&raw, 1), 2);
}

START_TEST(blueflame_never_toggles)
{
	copy_to_blueflame(0, wqe, 1);
	copy_to_blueflame(0, raw_stage(&raw, 1), 2);
}

START_TEST(forked_post)
{
	pid_t child;

	memset(wqe, 0, sizeof(*wqe));
	child = fork();
	if (!child) {
		post(near.qp, request(IBV_WR_RDMA_WRITE, NULL));
		_exit(0);
	}
	ck_assert_int_eq(waitpid(child, NULL, 0), child);
}

START_TEST(wrong_key)
{
	wqe->remote.rkey ^= dv_swap32(1);
	ring_and_expect(DV_MLX5_ERR_REMOTE_ACCESS);
}

START_TEST(no_receive)
{
	post(near.qp, request(IBV_WR_SEND, NULL));
	for (unsigned int turns = 0; access("told", F_OK);)
		test_pause(&turns, "the hint");
}

START_TEST(no_receive_for_datagram)
{
	const struct shape uc = { .type = IBV_QPT_UC };

	reopen_ends(uc);
	perform(request(IBV_WR_SEND, NULL), IBV_WC_SUCCESS);
}

START_TEST(freed_buffer)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(near.pd, page, 4096, 0);

	ck_assert(mr && !munmap(page, 4096));
	wqe->data[0] = (struct dv_mlx5_data){ dv_swap32(8), dv_swap32(mr->lkey),
					      dv_swap64((uintptr_t)page) };
	raw_ring(&raw, wqe, 1);
	raw_poll(&raw);
	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
}

Suite *test_suite(void)
{
	const TTest *const tests[] = {
		sound,
		doorbell_before_record,
		doorbell_before_wqe,
		record_inside_wqe,
		no_doorbell,
		no_doorbell_and_waiting,
		stale_wqe,
		reserved_bit,
		unknown_opcode,
		inline_past_the_end,
		inline_read,
		short_atomic,
		read_of_31_sges,
		unsigned_wqe,
		never_signalled,
		too_many_receives,
		never_polled,
		before_rts,
		another_uar,
		beside_the_register,
		arm_before_record,
		blueflame_differs,
		blueflame_cut_short,
		blueflame_never_toggles,
		forked_post,
		wrong_key,
		no_receive,
		no_receive_for_datagram,
		freed_buffer,
	};
	Suite *suite = suite_create("broken poster");

	for (int i = 0; i < COUNT(tests); i++)
		tcase_add_test(test_add_case(suite, tests[i]->name, stage_one, close_ends),
			       tests[i]);
	add_fault_tests(suite);
	return suite;
}
