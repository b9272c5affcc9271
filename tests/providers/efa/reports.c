/* SPDX-License-Identifier: BSD-2-Clause */
/* What users of EFA have run into, and bugs that other drivers have had. */
#include "suite.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void expect_failure(enum ibv_wc_status status, enum dv_efa_status vendor_code)
{
	ck_assert_uint_eq(expect(near.cq, status).vendor_err, vendor_code);
}

static int read_into(struct ibv_qp *qp, uint32_t rkey, const struct ibv_sge *sges, size_t count)
{
	struct ibv_qp_ex *session = start_session(qp, 1);

	ibv_wr_rdma_read(session, rkey, (uintptr_t)source_area);
	ibv_wr_set_sge_list(session, count, sges);
	return finish_session(session, qp);
}

START_TEST(rdma_with_two_sges_fails_its_whole_session)
{
	struct ibv_sge sges[] = { sge_at(target_area, 8), sge_at(target_area + 8, 8) };
	struct ibv_qp *qp = make_qp();
	struct ibv_qp_ex *session = start_session(qp, 7);

	ibv_wr_rdma_read(session, near.mr->rkey, (uintptr_t)source_area);
	ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)target_area + 100, 8);
	ibv_wr_set_ud_addr(session, near.ah, qp->qp_num, QKEY);
	(_i ? ibv_wr_rdma_write : ibv_wr_rdma_read)(session, near.mr->rkey, (uintptr_t)source_area);
	ibv_wr_set_sge_list(session, 2, sges);
	ibv_wr_set_inline_data(session, source_area, 1000);
	ck_assert_int_eq(finish_session(session, qp), EINVAL);
	expect_text("2 SGEs in an RDMA read or write are over the max_sge_rd of 1");

	ck_assert_int_eq(read_into(qp, near.mr->rkey, sges, 1), 0);
	ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, 1);
	ck_assert(target_area[0] == source_area[0] && target_area[100] == 0);
	test_expect_empty(near.cq);
}
END_TEST

START_TEST(write_to_a_target_without_our_ah_fails)
{
	struct ibv_pd *pd = make_pd();
	struct ibv_mr *mr = make_mr(pd);
	struct ibv_qp *to = make_qp(.pd = pd);
	struct ibv_sge sge = { (uintptr_t)target_area, 8, mr->lkey };
	struct ibv_qp_ex *session = start_session(make_qp(), 1);

	ck_assert_int_eq(try_recv(to, &sge, 1, RECV_ID), 0);
	ibv_wr_rdma_write_imm(session, mr->rkey, (uintptr_t)target_area, 0);
	ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)source_area, 8);
	ck_assert_int_eq(finish_session(session, to), 0);
	expect_failure(IBV_WC_REM_OP_ERR, DV_EFA_UNKNOWN_TO_PEER);
}
END_TEST

START_TEST(read_through_post_send_is_refused)
{
	struct ibv_qp *qp = make_qp();
	struct ibv_sge sge = sge_at(target_area, 8);
	struct ibv_send_wr wr = send_to(qp, &sge, 1, 1);

	wr.opcode = IBV_WR_RDMA_READ;
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	expect_text("ibv_wr_rdma_read");
}
END_TEST

START_TEST(rc_qp_is_refused)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .send_cq = near.cq,
					 .recv_cq = near.cq,
					 .cap = { 1, 1, 1, 1, 0 } };

	ck_assert(!ibv_create_qp(near.pd, &attr) && errno == EOPNOTSUPP);
	expect_text("SRD");
}
END_TEST

START_TEST(receive_of_64_kib_takes_a_message)
{
	struct ibv_qp *qp = make_qp();

	receive_bytes(qp, 65536, RECV_ID);
	send_bytes(qp, qp, 1);
	ck_assert_uint_eq(await_delivery(near.cq).byte_len, 8);
}
END_TEST

START_TEST(send_without_a_receive_fails_after_its_retries)
{
	struct ibv_qp *qp = make_qp(.rnr_retry = _i ? 3 : 0);

	send_bytes(qp, qp, 1);
	expect_failure(IBV_WC_RNR_RETRY_EXC_ERR, DV_EFA_RNR);
}
END_TEST

START_TEST(send_that_retries_for_ever_waits_and_holds_up_nothing)
{
	struct ibv_cq *own = ibv_cq_ex_to_cq(make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, NULL));
	struct ibv_qp *from = make_qp(.rnr_retry = RETRY_FOR_EVER), *to = make_qp(.cq = own);
	struct ibv_sge sge = sge_at(target_area + 100, 8);

	send_bytes(from, to, 500);
	/* Many laps of the ring go by while that request keeps its id. */
	for (int i = 0; i < 200; i++) {
		ck_assert_int_eq(read_into(from, near.mr->rkey, &sge, 1), 0);
		ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, 1);
	}
	receive_bytes(to, 8, RECV_ID);
	ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, 500);
}
END_TEST

START_TEST(send_to_a_destroyed_qp_fails)
{
	struct ibv_qp *from = make_qp(), *to = make_qp(), gone = { .qp_num = to->qp_num };

	discard(to);
	send_bytes(from, &gone, 1);
	expect_failure(IBV_WC_REM_INV_RD_REQ_ERR, DV_EFA_BAD_DEST_QP);
}
END_TEST

START_TEST(send_to_a_peer_that_never_answered_times_out)
{
	union ibv_gid nobody = near.address.grh.dgid;
	struct ibv_qp *qp;

	nobody.raw[10] ^= 0x55;
	near.ah = make_ah(near.pd, &nobody);
	qp = make_qp();
	send_bytes(qp, qp, 1);
	expect_failure(IBV_WC_RESP_TIMEOUT_ERR, DV_EFA_PEER_UNREACHABLE);
}
END_TEST

/* The run makes every other message or so go unanswered. */
START_TEST(send_to_a_peer_that_stopped_answering_times_out)
{
	struct ibv_sge sge = sge_at(target_area, 8);
	struct ibv_qp *qp = make_qp();
	bool answered = false;
	struct ibv_wc wc;

	do {
		ck_assert_int_eq(read_into(qp, near.mr->rkey, &sge, 1), 0);
		test_wait(near.cq, &wc, 1);
		answered |= wc.status == IBV_WC_SUCCESS;
	} while (!answered || wc.status == IBV_WC_SUCCESS);
	ck_assert(wc.status == IBV_WC_RESP_TIMEOUT_ERR && wc.vendor_err == DV_EFA_PEER_WENT_SILENT);
}
END_TEST

START_TEST(bad_rkey_is_an_access_error)
{
	struct ibv_sge sge = sge_at(target_area, 8);

	ck_assert_int_eq(read_into(make_qp(), near.mr->rkey ^ 0x5555, &sge, 1), 0);
	expect_failure(IBV_WC_REM_ACCESS_ERR, DV_EFA_BAD_RKEY);
}
END_TEST

START_TEST(cq_is_made_from_an_older_headers_struct)
{
	struct efadv_cq_init_attr efa_attr = { .flags = UINT64_MAX };
	struct ibv_cq_ex *cq =
		efadv_create_cq(near.context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 }, &efa_attr,
				offsetof(struct efadv_cq_init_attr, flags));

	ck_assert(cq && !ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}
END_TEST

static int count_device_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], permissions[5];
	int shared = 0;

	ck_assert_ptr_nonnull(maps);
	while (fgets(line, sizeof(line), maps))
		shared += sscanf(line, "%*s %4s", permissions) == 1 && permissions[3] == 's';
	fclose(maps);
	return shared;
}

START_TEST(doorbells_at_an_offset_are_unmapped)
{
	struct ibv_cq_init_attr_ex attr = { .channel = make_channel() };
	int before = count_device_mappings();
	struct ibv_cq *cq = ibv_cq_ex_to_cq(make_cq(&attr, NULL));
	struct ibv_qp *qp = make_qp(.cq = cq);

	ck_assert_int_gt(count_device_mappings(), before);
	discard(qp);
	discard(cq);
	ck_assert_int_eq(count_device_mappings(), before);
}
END_TEST

static bool acknowledged;

static void *acknowledge_later(void *cq)
{
	usleep(20000);
	__atomic_store_n(&acknowledged, true, __ATOMIC_RELEASE);
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

START_TEST(destroying_a_cq_waits_for_its_event_to_be_acknowledged)
{
	struct ibv_cq_init_attr_ex attr = { .channel = make_channel() };
	struct ibv_cq *cq = ibv_cq_ex_to_cq(make_cq(&attr, NULL));
	struct ibv_qp *qp = make_qp(.cq = cq);
	pthread_t thread;
	void *cq_context;

	ck_assert_int_eq(ibv_req_notify_cq(cq, 0), 0);
	send_bytes(qp, qp, 1);
	ck_assert_int_eq(ibv_get_cq_event(attr.channel, &cq, &cq_context), 0);
	discard(qp);
	ck_assert_int_eq(pthread_create(&thread, NULL, acknowledge_later, cq), 0);
	discard(cq);
	ck_assert(__atomic_load_n(&acknowledged, __ATOMIC_ACQUIRE));
	ck_assert_int_eq(pthread_join(thread, NULL), 0);
}
END_TEST

void add_report_tests(Suite *suite)
{
	TCase *tests = add_rig_case(suite, "reports");
	const bool current_provider = provider_is_current();

	tcase_add_loop_test(tests, rdma_with_two_sges_fails_its_whole_session, 0,
			    1 + current_provider);
	tcase_add_test(tests, read_through_post_send_is_refused);
	tcase_add_test(tests, rc_qp_is_refused);
	tcase_add_loop_test(tests, send_without_a_receive_fails_after_its_retries, 0, 2);
	tcase_add_test(tests, send_that_retries_for_ever_waits_and_holds_up_nothing);
	tcase_add_test(tests, send_to_a_destroyed_qp_fails);
	tcase_add_test(tests, destroying_a_cq_waits_for_its_event_to_be_acknowledged);
	test_add_if(current_provider, tests, cq_is_made_from_an_older_headers_struct);
	test_add_if(current_provider, tests, write_to_a_target_without_our_ah_fails);
	test_add_if(current_provider, tests, receive_of_64_kib_takes_a_message);
	test_add_if(current_provider, tests, send_to_a_peer_that_never_answered_times_out);
	test_add_if(current_provider, tests, bad_rkey_is_an_access_error);
	test_add_if(current_provider, tests, doorbells_at_an_offset_are_unmapped);
	test_add_if(current_provider && run_has("silence"), add_rig_case(suite, "silence"),
		    send_to_a_peer_that_stopped_answering_times_out);
}
