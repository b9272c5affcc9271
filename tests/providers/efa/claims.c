/* SPDX-License-Identifier: BSD-2-Clause */
/* Queues that the direct API has claimed are closed to verbs. */
#include "suite.h"

static int claim_cq(struct ibv_cq *cq)
{
	return provider_ext()->claim_cq(cq, &(struct dv_cq_details){ 0 });
}

static int claim_sq(struct ibv_qp *qp)
{
	return provider_ext()->claim_sq(qp, &(struct dv_sq_details){ 0 });
}

static void expect_sends_refused(struct ibv_qp *qp)
{
	struct ibv_sge sge = sge_at(source_area, 8);
	struct ibv_send_wr wr = send_to(qp, &sge, 1, 1);
	struct ibv_qp_ex *session;

	ck_assert_int_eq(try_post(qp, wr), EBUSY);
	session = start_session(qp, 1);
	ibv_wr_send(session);
	ibv_wr_set_sge_list(session, 1, &sge);
	ck_assert_int_eq(finish_session(session, qp), EBUSY);
	expect_text("direct API");
}

START_TEST(claimed_cq_closes_its_earlier_and_later_qps)
{
	struct ibv_cq_init_attr_ex attr = { .channel = make_channel() };
	struct ibv_cq_ex *ex = make_cq(&attr, NULL);
	struct ibv_cq *cq = ibv_cq_ex_to_cq(ex);
	struct ibv_qp *earlier = make_qp(.cq = cq);
	struct ibv_sge sge = sge_at(target_area, 8);
	struct ibv_wc wc;

	ck_assert_int_eq(claim_cq(cq), 0);
	ck_assert_int_eq(claim_cq(cq), EBUSY);
	ck_assert_int_eq(ibv_poll_cq(cq, 1, &wc), -EBUSY);
	ck_assert_int_eq(ibv_start_poll(ex, &(struct ibv_poll_cq_attr){ 0 }), EBUSY);
	ck_assert_int_eq(ibv_req_notify_cq(cq, 0), EBUSY);
	expect_sends_refused(earlier);
	expect_sends_refused(make_qp(.cq = cq));
	ck_assert_int_eq(try_recv(earlier, &sge, 1, 1), EBUSY);
}
END_TEST

START_TEST(claim_of_one_queue_lasts_through_a_reset)
{
	struct ibv_qp *qp = make_qp(.flags = EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV);

	ck_assert_int_eq(claim_sq(qp), 0);
	receive_bytes(qp, 8, RECV_ID);
	ck_assert_int_eq(provider_ext()->claim_rq(qp), EBUSY);
	move_to(qp, IBV_QPS_RESET);
	bring_to_rts(qp, 0);
	expect_sends_refused(qp);
	ck_assert_int_eq(claim_sq(qp), EBUSY);
	ck_assert_int_eq(provider_ext()->claim_rq(qp), 0);
}
END_TEST

START_TEST(used_queues_cannot_be_claimed)
{
	struct ibv_qp *qp = make_qp();

	send_bytes(qp, qp, 1);
	ck_assert_int_eq(claim_sq(qp), EBUSY);
	ck_assert_int_eq(claim_cq(near.cq), EBUSY);
	expect_text("posted to before");
	expect(near.cq, IBV_WC_RNR_RETRY_EXC_ERR);
	discard(qp);
	ck_assert_int_eq(claim_cq(near.cq), EBUSY);
	expect_text("polled before");
	ck_assert_ptr_null(LATE(dverbs_provider_ext)(DV_PROVIDER_EXT_VERSION + 1));
}
END_TEST

void add_claim_tests(Suite *suite)
{
	TCase *tests = add_rig_case(suite, "claims");

	tcase_add_test(tests, claimed_cq_closes_its_earlier_and_later_qps);
	tcase_add_test(tests, claim_of_one_queue_lasts_through_a_reset);
	tcase_add_test(tests, used_queues_cannot_be_claimed);
}
