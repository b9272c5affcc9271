/* SPDX-License-Identifier: BSD-2-Clause */
/* RC requests that fail: what each end is told, and what becomes of its queues. */
#include "model.h"

enum {
	NO_EVENT = -1,
};

static const struct failure {
	enum ibv_wr_opcode opcode;
	uint32_t lkey_flip, rkey_flip;
	int local_offset, remote_offset;
	unsigned int denied;
	enum ibv_wc_status status;
	int event;
} failures[] = {
	{ IBV_WR_SEND, .lkey_flip = 1, .status = IBV_WC_LOC_PROT_ERR, NO_EVENT },
	{ IBV_WR_RDMA_WRITE, .local_offset = BUFFER_SIZE - 7, .status = IBV_WC_LOC_PROT_ERR,
	  NO_EVENT },
	{ IBV_WR_RDMA_READ, .local_offset = -1, .status = IBV_WC_LOC_PROT_ERR, NO_EVENT },
	{ IBV_WR_RDMA_WRITE, .rkey_flip = 1, .status = IBV_WC_REM_ACCESS_ERR,
	  IBV_EVENT_QP_ACCESS_ERR },
	{ IBV_WR_RDMA_READ, .remote_offset = BUFFER_SIZE - 7, .status = IBV_WC_REM_ACCESS_ERR,
	  IBV_EVENT_QP_ACCESS_ERR },
	{ IBV_WR_RDMA_WRITE, .denied = IBV_ACCESS_REMOTE_WRITE, IBV_WC_REM_INV_REQ_ERR,
	  IBV_EVENT_QP_REQ_ERR },
	{ IBV_WR_RDMA_READ, .denied = IBV_ACCESS_REMOTE_READ, IBV_WC_REM_INV_REQ_ERR,
	  IBV_EVENT_QP_REQ_ERR },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, .denied = IBV_ACCESS_REMOTE_ATOMIC, IBV_WC_REM_INV_REQ_ERR,
	  IBV_EVENT_QP_REQ_ERR },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, .remote_offset = 4, .status = IBV_WC_REM_INV_REQ_ERR,
	  IBV_EVENT_QP_REQ_ERR },
};

START_TEST(a_bad_request_fails_with_its_status)
{
	const struct failure *failure = &failures[_i];
	static const uint8_t untouched[BUFFER_SIZE];
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	open_ends((struct shape){ 0 }, (struct shape){ .denied = failure->denied });
	test_fill(near.buffer, BUFFER_SIZE, 1);
	post_receive(&far, 5, bytes_at(&far, 0, 100));
	sge = bytes_at(&near, failure->local_offset, 8);
	sge.lkey ^= failure->lkey_flip;
	wr = request(failure->opcode, &sge);
	wr.wr.rdma.remote_addr += failure->remote_offset;
	wr.wr.rdma.rkey ^= failure->rkey_flip;
	wr.send_flags = 0;
	perform(wr, failure->status);

	ck_assert_int_eq(state_of(near.qp), IBV_QPS_ERR);
	ck_assert_int_eq(state_of(far.qp), failure->event == NO_EVENT ? IBV_QPS_RTS : IBV_QPS_ERR);
	ck_assert(!memcmp(far.buffer, untouched, BUFFER_SIZE));
	if (failure->event != NO_EVENT) {
		test_expect_event(far.context, failure->event);
		ck_assert_uint_eq(expect(far.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 5);
	}
}

START_TEST(a_key_opens_only_its_own_pd_and_rights)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct ibv_pd *pd;
	struct ibv_mr *mr;

	open_reliable();
	ck_assert((pd = ibv_alloc_pd(far.context)));
	mr = _i ? ibv_reg_mr(pd, far.buffer, 8, FULL_ACCESS)
		: ibv_reg_mr(far.pd, far.buffer, 8,
			     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
	ck_assert(mr);
	sge = bytes_at(&near, 0, 8);
	wr = request(IBV_WR_RDMA_WRITE, &sge);
	wr.wr.rdma.rkey = mr->rkey;
	perform(wr, IBV_WC_REM_ACCESS_ERR);
	ck_assert(!ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd));
}

START_TEST(a_bad_receive_fails_both_ends)
{
	struct ibv_sge sge, room;

	open_reliable();
	sge = bytes_at(&near, 0, 100);
	room = bytes_at(&far, 0, _i ? 99 : 100);
	room.lkey ^= !_i;
	post_receive(&far, 1, room);
	post_receive(&far, 2, room);
	perform(request(IBV_WR_SEND, &sge), _i ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
	ck_assert_uint_eq(expect(far.cq, _i ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR).wr_id, 1);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
}

START_TEST(rnr_retries_run_out)
{
	open_ends((struct shape){ .limited_retries = true }, (struct shape){ 0 });
	perform(request(_i ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, NULL),
		IBV_WC_RNR_RETRY_EXC_ERR);
	ck_assert_int_eq(state_of(far.qp), IBV_QPS_RTS);
}

enum silence {
	DESTROYED,
	FAILED,
	OTHER_PEER,
	STALE_PSN,
	SILENCES
};

START_TEST(retries_run_out)
{
	open_reliable();
	perform(request(IBV_WR_RDMA_WRITE, NULL), IBV_WC_SUCCESS);
	if (_i == DESTROYED) {
		ck_assert_int_eq(ibv_destroy_qp(far.qp), 0);
		far.qp = NULL;
	} else {
		move_to(far.qp, _i == FAILED ? IBV_QPS_ERR : IBV_QPS_RESET);
	}
	if (_i == OTHER_PEER) {
		move_to(near.qp, IBV_QPS_RESET);
		bring_up(&near, near.qp, &far, far.qp->qp_num);
	}
	if (_i >= OTHER_PEER)
		bring_up(&far, far.qp, &near, near.qp->qp_num + (_i == OTHER_PEER));
	perform(request(IBV_WR_RDMA_WRITE, NULL), IBV_WC_RETRY_EXC_ERR);
}

START_TEST(both_ends_need_one_mtu)
{
	struct ibv_sge sge;

	open_ends((struct shape){ .mtu = IBV_MTU_4096 }, (struct shape){ .mtu = IBV_MTU_512 });
	sge = bytes_at(&near, 0, 512);
	perform(request(IBV_WR_RDMA_WRITE, &sge), IBV_WC_SUCCESS);
	sge.length++;
	perform(request(IBV_WR_RDMA_WRITE, &sge), IBV_WC_REM_INV_REQ_ERR);
}

START_TEST(a_failed_qp_flushes_everything_and_can_be_reset)
{
	struct ibv_send_wr wr;

	open_reliable();
	wr = request(IBV_WR_SEND, NULL);
	wr.send_flags = 0;
	for (wr.wr_id = 0; wr.wr_id < 4; wr.wr_id++) {
		if (wr.wr_id == 3)
			move_to(near.qp, IBV_QPS_ERR);
		post(near.qp, wr);
	}
	for (uint64_t id = 0; id < 4; id++)
		ck_assert_uint_eq(expect(near.cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	post_receive(&near, 77, bytes_at(&near, 0, 8));
	ck_assert_uint_eq(expect(near.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 77);

	move_to(near.qp, IBV_QPS_RESET);
	bring_up(&near, near.qp, &far, far.qp->qp_num);
	post_receive(&far, 0, bytes_at(&far, 0, 8));
	perform(request(IBV_WR_SEND, NULL), IBV_WC_SUCCESS);
	expect(far.cq, IBV_WC_SUCCESS);
	test_expect_empty(far.cq);
}

START_TEST(uc_drops_what_it_cannot_take)
{
	const struct shape uc = { .type = IBV_QPT_UC };
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	open_ends(uc, uc);
	test_fill(near.buffer, 100, 1);
	sge = bytes_at(&near, 0, 100);
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	wr = request(IBV_WR_RDMA_WRITE, &sge);
	wr.wr.rdma.rkey ^= 1;
	perform(wr, IBV_WC_SUCCESS);
	ck_assert_int_eq(far.buffer[0], 0);

	post_receive(&far, 0, bytes_at(&far, 0, 100));
	sge.length = 99;
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).byte_len, 99);
	ck_assert_mem_eq(far.buffer, near.buffer, 99);
}

void add_error_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "errors");

	tcase_add_loop_test(tests, a_bad_request_fails_with_its_status, 0, COUNT(failures));
	tcase_add_loop_test(tests, a_key_opens_only_its_own_pd_and_rights, 0, 2);
	tcase_add_loop_test(tests, a_bad_receive_fails_both_ends, 0, 2);
	tcase_add_loop_test(tests, rnr_retries_run_out, 0, 2);
	tcase_add_loop_test(tests, retries_run_out, 0, SILENCES);
	tcase_add_test(tests, both_ends_need_one_mtu);
	tcase_add_test(tests, a_failed_qp_flushes_everything_and_can_be_reset);
	tcase_add_test(tests, uc_drops_what_it_cannot_take);
}
