/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes and the newest features, which the distro's provider may lack. efa_1 has them all. */
#include "raw.h"

static struct end carol; /* beside Far on efa_1 */
static struct raw_qp sender;
static struct raw_qp target;
static struct ibv_mr *window;

static void open_raw(struct end *from, uint32_t wqe_size, uint16_t sender_flags,
		     uint16_t target_flags)
{
	raw_open(&sender, from, wqe_size, sender_flags);
	raw_open(&target, &far, DV_EFA_WQE_SIZE, target_flags);
	aim(from, far.address.grh.dgid, target.number);
	aim(&far, from->address.grh.dgid, sender.number);
}

static void setup(void)
{
	open_end(&carol, 1, (struct shape){ 0 });
	window = test_register(far.pd, EFA_BUFFER_SIZE, TEST_ALL_ACCESS);
}

static void teardown(void)
{
	raw_close(&sender);
	raw_close(&target);
	test_deregister(window);
	close_end(&carol);
}

static struct dv_efa_wqe write_of(uint32_t length, uint8_t ctrl1)
{
	struct dv_efa_wqe wqe = raw_wqe(&sender, DV_EFA_OP_WRITE);

	wqe.ctrl1 |= ctrl1;
	wqe.imm = 77;
	wqe.rdma.local.len = length;
	wqe.rdma.remote = (struct dv_efa_span){ length, window->rkey, (uintptr_t)window->addr };
	return wqe;
}

START_TEST(a_write_with_immediate_takes_a_receive)
{
	const uint32_t length = 0x54321;
	struct dv_efa_cqe arrival;

	open_raw(&near, DV_EFA_WQE_SIZE, 0, 0);
	test_fill(near.buffer, length, 1);
	raw_stage(&sender, write_of(length, DV_EFA_CTRL1_IMM));
	raw_ring(&sender);
	raw_stage_receive(&target, DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST);
	raw_ring_receives(&target);
	arrival = raw_wait(&target);
	ck_assert_uint_eq(arrival.flags, DV_EFA_CQE_PHASE | DV_EFA_CQE_RECV_QUEUE | DV_EFA_CQE_IMM |
						 DV_EFA_OP_WRITE << DV_EFA_CQE_OP_SHIFT);
	ck_assert_uint_eq(arrival.len_high << 16 | arrival.recv.len, length);
	ck_assert_uint_eq(arrival.imm, 77);
	test_expect_filled(window->addr, length, 1);
	ck_assert_uint_eq(raw_wait(&sender).status, DV_EFA_OK);
}
END_TEST

START_TEST(a_write_needs_the_right_and_the_targets_ah)
{
	struct dv_efa_wqe wqe;

	open_raw(&near, DV_EFA_WQE_SIZE, 0, 0);
	test_fill(near.buffer, 8, 1);
	wqe = write_of(8, 0);
	wqe.rdma.remote = (struct dv_efa_span){ 8, far.mr->rkey, (uintptr_t)far.buffer };
	ck_assert_uint_eq(raw_run(&sender, wqe), DV_EFA_BAD_RKEY);
	ck_assert_uint_eq(far.buffer[0], 0);
	aim(&far, far.address.grh.dgid, 0);
	ck_assert_uint_eq(raw_run(&sender, write_of(8, 0)), DV_EFA_UNKNOWN_TO_PEER);
}
END_TEST

START_TEST(an_unsolicited_write_takes_none)
{
	const uint16_t flag = UAPI_EFA_QP_UNSOLICITED_WRITE_RECV;

	open_raw(&carol, DV_EFA_WQE_SIZE, flag, _i ? flag : 0);
	ck_assert_uint_eq(raw_run(&sender, write_of(8, DV_EFA_CTRL1_IMM)),
			  _i ? DV_EFA_OK : DV_EFA_FEATURE_MISMATCH);
	ck_assert(!_i || (raw_wait(&target).flags & DV_EFA_CQE_UNSOLICITED));
}
END_TEST

START_TEST(a_wide_descriptor_carries_an_inline_write_and_a_long_id)
{
	struct dv_efa_wqe wqe;

	open_raw(&carol, DV_EFA_WIDE_WQE_SIZE, UAPI_EFA_QP_REQ_ID_64, 0);
	wqe = write_of(DV_EFA_WIDE_MAX_INLINE, DV_EFA_CTRL1_INLINE);
	wqe.count = DV_EFA_WIDE_MAX_INLINE;
	wqe.req_id_high[2] = 0xabcd;
	test_fill(wqe.rdma.bytes, wqe.count, 2);
	raw_stage(&sender, wqe);
	raw_ring(&sender);
	ck_assert_uint_eq(raw_wait(&sender).req_id_high[2], 0xabcd);
	test_expect_filled(window->addr, wqe.count, 2);
}
END_TEST

START_TEST(a_narrow_one_does_not)
{
	open_raw(&carol, DV_EFA_WQE_SIZE, 0, 0);
	ck_assert_uint_eq(raw_run(&sender, write_of(8, DV_EFA_CTRL1_INLINE)),
			  DV_EFA_UNSUPPORTED_OP);
	ck_assert_uint_eq(raw_run(&sender, raw_wqe(&sender, 9)), DV_EFA_UNSUPPORTED_OP);
}
END_TEST

START_TEST(an_unknown_sender_comes_with_its_gid)
{
	union ibv_gid gid = near.address.grh.dgid;

	open_raw(&near, DV_EFA_WQE_SIZE, 0, 0);
	aim(&far, far.address.grh.dgid, 0);
	raw_stage_receive(&target, DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST);
	raw_ring_receives(&target);
	ck_assert_uint_eq(raw_run(&sender, raw_wqe(&sender, DV_EFA_OP_SEND)), DV_EFA_OK);
	ck_assert_mem_eq(target.cq->src_gid, gid.raw, sizeof(gid));
}
END_TEST

void add_raw_tests(Suite *suite)
{
	TCase *tests = pair_case(suite, "raw");

	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_add_test(tests, a_write_with_immediate_takes_a_receive);
	tcase_add_test(tests, a_write_needs_the_right_and_the_targets_ah);
	tcase_add_loop_test(tests, an_unsolicited_write_takes_none, 0, 2);
	tcase_add_test(tests, a_wide_descriptor_carries_an_inline_write_and_a_long_id);
	tcase_add_test(tests, a_narrow_one_does_not);
	tcase_add_test(tests, an_unknown_sender_comes_with_its_gid);
}
