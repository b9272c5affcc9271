/* SPDX-License-Identifier: BSD-2-Clause */
/* Extended CQs, events, CQs in external memory, and counters. */
#include "suite.h"

#include <arpa/inet.h>
#include <poll.h>

static struct ibv_qp *make_qp_on(struct ibv_cq_ex *cq)
{
	return make_qp(.cq = ibv_cq_ex_to_cq(cq));
}

START_TEST(extended_poll_reads_every_field)
{
	struct ibv_cq_init_attr_ex attr = { .comp_mask = _i ? IBV_CQ_INIT_ATTR_MASK_FLAGS : 0,
					    .flags = _i ? IBV_CREATE_CQ_ATTR_SINGLE_THREADED : 0 };
	struct ibv_cq_ex *cq = make_cq(&attr, NULL);
	struct ibv_qp *from = make_qp(), *to = make_qp_on(cq);
	struct ibv_sge sge = sge_at(source_area, 33);
	struct ibv_send_wr wr = send_to(to, &sge, 1, 1);
	struct efadv_ah_attr ah;

	ck_assert_int_eq(efadv_query_ah(near.ah, &ah, sizeof(ah)), 0);
	ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
	ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 1 }), EINVAL);
	receive_bytes(to, 64, RECV_ID);
	wr.opcode = IBV_WR_SEND_WITH_IMM;
	wr.imm_data = htonl(9);
	post(from, wr);

	await_start(cq);
	ck_assert(cq->wr_id == RECV_ID && cq->status == IBV_WC_SUCCESS);
	ck_assert(ibv_wc_read_opcode(cq) == IBV_WC_RECV && !ibv_wc_read_vendor_err(cq));
	ck_assert(ibv_wc_read_wc_flags(cq) == IBV_WC_WITH_IMM && ibv_wc_read_byte_len(cq) == 33);
	ck_assert(ibv_wc_read_qp_num(cq) == to->qp_num && ibv_wc_read_src_qp(cq) == from->qp_num);
	ck_assert(ibv_wc_read_imm_data(cq) == htonl(9) && ibv_wc_read_slid(cq) == ah.ahn);
	ck_assert(!ibv_wc_read_sl(cq) && !ibv_wc_read_dlid_path_bits(cq));
	ck_assert_int_eq(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}
END_TEST

START_TEST(extended_poll_frees_slots_across_many_laps)
{
	struct ibv_cq_ex *cq = make_cq(&(struct ibv_cq_init_attr_ex){ .cqe = 4 }, NULL);
	struct ibv_qp *qp = make_qp_on(cq);

	for (uint64_t id = 1; id <= 200; id++) {
		uint64_t sum = 0;

		receive_bytes(qp, 8, id << 32);
		send_bytes(qp, qp, id);
		while (sum != (id << 32) + id) {
			await_start(cq);
			do
				sum += cq->wr_id;
			while (id % 2 && !ibv_next_poll(cq));
			ibv_end_poll(cq);
		}
	}
	test_expect_empty(ibv_cq_ex_to_cq(cq));
}
END_TEST

START_TEST(qp_is_created_in_the_middle_of_an_extended_poll)
{
	struct ibv_cq_ex *cq = make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, NULL);
	struct ibv_qp *first = make_qp_on(cq), *second;

	send_bytes(first, first, 1);
	await_start(cq);
	second = make_qp_on(cq);
	ibv_end_poll(cq);
	receive_bytes(second, 8, RECV_ID);
	send_bytes(first, second, 2);
	ck_assert_uint_eq(await_delivery(second->recv_cq).qp_num, second->qp_num);
}
END_TEST

START_TEST(source_gid_is_given_until_the_receiver_has_an_ah)
{
	struct efadv_cq_init_attr efa_attr = { .wc_flags = EFADV_WC_EX_WITH_SGID };
	struct ibv_cq_ex *cq = make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, &efa_attr);
	struct ibv_pd *pd = make_pd();
	struct ibv_sge sge = { (uintptr_t)target_area, 8, make_mr(pd)->lkey };
	struct ibv_qp *from = make_qp(), *to = make_qp(.pd = pd, .cq = ibv_cq_ex_to_cq(cq));
	union ibv_gid gid = { 0 };

	for (int known = 0; known < 2; known++) {
		ck_assert_int_eq(try_recv(to, &sge, 1, RECV_ID), 0);
		send_bytes(from, to, 1);
		await_start(cq);
		ck_assert_int_eq(efadv_wc_read_sgid(efadv_cq_from_ibv_cq_ex(cq), &gid),
				 known ? -ENOENT : 0);
		ibv_end_poll(cq);
		ck_assert_mem_eq(&gid, &near.address.grh.dgid, sizeof(gid));
		make_ah(pd, &gid);
	}
}
END_TEST

START_TEST(unsolicited_write_takes_no_receive)
{
	struct efadv_cq_init_attr efa_attr = { .wc_flags = EFADV_WC_EX_WITH_IS_UNSOLICITED };
	struct ibv_cq_ex *cq = make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, &efa_attr);
	struct ibv_qp *from = make_qp(.flags = EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV);
	struct ibv_qp *to =
		make_qp(.flags = EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV, .cq = ibv_cq_ex_to_cq(cq));
	struct ibv_wc wc;

	receive_bytes(to, 8, RECV_ID);
	for (int i = 0; i < 2; i++) {
		struct ibv_qp_ex *session = start_session(from, 1);

		ibv_wr_rdma_write_imm(session, near.mr->rkey, (uintptr_t)target_area, htonl(5));
		ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)source_area, 20);
		ck_assert_int_eq(finish_session(session, to), 0);
	}
	await_start(cq);
	ck_assert(efadv_wc_is_unsolicited(efadv_cq_from_ibv_cq_ex(cq)) && cq->wr_id == 0);
	ibv_end_poll(cq);
	wc = expect(to->recv_cq, IBV_WC_SUCCESS);
	ck_assert(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wr_id == 0 && wc.byte_len == 20);

	send_bytes(from, to, 2);
	ck_assert_uint_eq(expect(to->recv_cq, IBV_WC_SUCCESS).wr_id, RECV_ID);
}
END_TEST

/* More rounds than the doorbell's two bits can count events. */
START_TEST(armed_cq_raises_one_event)
{
	struct ibv_cq_init_attr_ex attr = { .channel = make_channel(), .cq_context = &near };
	struct ibv_qp *qp = make_qp_on(make_cq(&attr, NULL));
	struct pollfd channel = { .fd = attr.channel->fd, .events = POLLIN };

	ck_assert_int_eq(ibv_req_notify_cq(qp->send_cq, 1), EOPNOTSUPP);
	for (int round = 0; round < 6; round++) {
		struct ibv_cq *cq;
		void *cq_context;

		ck_assert_int_eq(ibv_req_notify_cq(qp->send_cq, 0), 0);
		receive_bytes(qp, 8, RECV_ID);
		send_bytes(qp, qp, 1);
		ck_assert_int_eq(ibv_get_cq_event(attr.channel, &cq, &cq_context), 0);
		ck_assert(cq == qp->send_cq && cq_context == &near);
		ibv_ack_cq_events(cq, 1);
		await_delivery(cq);
		ck_assert_int_eq(poll(&channel, 1, 0), 0);
	}
}
END_TEST

START_TEST(completions_of_many_qps_reach_their_own)
{
	struct ibv_qp *qps[12];
	uint32_t seen = 0;

	for (uint32_t i = 0; i < 12; i++) {
		qps[i] = make_qp();
		receive_bytes(qps[i], 8, 12 + i);
	}
	for (uint32_t i = 0; i < 12; i++)
		send_bytes(qps[i], qps[(i + 5) % 12], i);
	for (uint32_t i = 0; i < 24; i++) {
		struct ibv_wc wc = expect(near.cq, IBV_WC_SUCCESS);

		ck_assert_uint_eq(wc.qp_num, qps[wc.wr_id % 12]->qp_num);
		seen |= 1 << wc.wr_id;
	}
	ck_assert_uint_eq(seen, (1 << 24) - 1);
}
END_TEST

START_TEST(cq_in_external_memory_is_polled_there)
{
	struct efadv_cq_init_attr efa_attr = { .flags = EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF };
	struct dmabuf memory = make_dmabuf();
	struct efadv_cq_attr described;
	struct ibv_qp *qp;

	efa_attr.ext_mem_dmabuf.fd = memory.fd;
	efa_attr.ext_mem_dmabuf.offset = AREA_SIZE / 2;
	efa_attr.ext_mem_dmabuf.length = AREA_SIZE / 2;
	efa_attr.ext_mem_dmabuf.buffer = memory.bytes + AREA_SIZE / 2;
	qp = make_qp_on(make_cq(&(struct ibv_cq_init_attr_ex){ .cqe = 16 }, &efa_attr));
	for (int i = 0; i < 40; i++) {
		receive_bytes(qp, 8, i);
		send_bytes(qp, qp, 1);
		ck_assert_uint_eq(await_delivery(qp->send_cq).wr_id, i);
	}
	ck_assert_int_eq(LATE(efadv_query_cq)(qp->send_cq, &described, sizeof(described)), 0);
	ck_assert(described.buffer == efa_attr.ext_mem_dmabuf.buffer && !described.doorbell);
}
END_TEST

static void await_count(late_ibv_read_comp_cntr *read, struct ibv_comp_cntr *counter,
			uint64_t wanted)
{
	unsigned int turns = 0;
	uint64_t value;

	while (!read(counter, &value) && value < wanted)
		test_pause(&turns, "a count");
	ck_assert_uint_eq(value, wanted);
}

START_TEST(counter_counts_completions_and_errors)
{
	struct recent_qp_attach_comp_cntr_attr sends = { .op_mask = RECENT_COMP_CNTR_OP_SEND };
	struct ibv_comp_cntr *counter = LATE_VERB(ibv_create_comp_cntr)(
		near.context, &(struct recent_comp_cntr_init_attr){ 0 });
	struct ibv_qp *qp = make_qp(.stay_in_reset = true);
	struct recent_comp_cntr_caps caps;

	ck_assert_ptr_nonnull(counter);
	ck_assert(!LATE_VERB(_ibv_query_comp_cntr_caps)(near.context, &caps, sizeof(caps)));
	ck_assert(caps.max_counters && caps.supported_qp_attach_ops & sends.op_mask);
	ck_assert_int_eq(LATE_VERB(ibv_qp_attach_comp_cntr)(qp, counter, &sends), 0);
	ck_assert_int_eq(LATE_VERB(ibv_destroy_comp_cntr)(counter), EBUSY);
	ck_assert(!LATE_VERB(ibv_set_comp_cntr)(counter, 100) &&
		  !LATE_VERB(ibv_inc_comp_cntr)(counter, 20));
	ck_assert(!LATE_VERB(ibv_set_err_comp_cntr)(counter, 500) &&
		  !LATE_VERB(ibv_inc_err_comp_cntr)(counter, 60));

	bring_to_rts(qp, 0);
	receive_bytes(qp, 8, RECV_ID);
	send_bytes(qp, qp, 1);
	await_count(LATE_VERB(ibv_read_comp_cntr), counter, 121);
	send_bytes(qp, qp, 2);
	await_count(LATE_VERB(ibv_read_err_comp_cntr), counter, 561);
	discard(qp);
	ck_assert_int_eq(LATE_VERB(ibv_destroy_comp_cntr)(counter), 0);
}
END_TEST

START_TEST(counter_lives_where_the_caller_says)
{
	struct dmabuf memory = make_dmabuf();
	struct efadv_comp_cntr_init_attr efa_attr = {
		.flags = EFADV_COMP_CNTR_INIT_WITH_COMP_EXTERNAL_MEM |
			 EFADV_COMP_CNTR_INIT_WITH_ERR_EXTERNAL_MEM,
		.comp_cntr_ext_mem.ptr = target_area,
		.err_cntr_ext_mem = { .type = EFADV_MEMORY_LOCATION_DMABUF,
				      .dmabuf = { .fd = memory.fd, .offset = 64 } },
	};
	struct recent_comp_cntr_init_attr attr = { 0 };
	struct ibv_comp_cntr *counter = LATE(efadv_create_comp_cntr)(near.context, (void *)&attr,
								     &efa_attr, sizeof(efa_attr));
	uint64_t value;

	ck_assert_ptr_nonnull(counter);
	ck_assert(!LATE_VERB(ibv_set_comp_cntr)(counter, 7) &&
		  !LATE_VERB(ibv_set_err_comp_cntr)(counter, 9));
	ck_assert(target_area[0] == 7 && memory.bytes[64] == 9);
	await_count(LATE_VERB(ibv_read_comp_cntr), counter, 7);
	ck_assert_int_eq(LATE_VERB(ibv_read_err_comp_cntr)(counter, &value), EOPNOTSUPP);
	ck_assert_int_eq(LATE_VERB(ibv_destroy_comp_cntr)(counter), 0);

	attr.type = RECENT_COMP_CNTR_TYPE_BYTES;
	ck_assert(!LATE_VERB(ibv_create_comp_cntr)(near.context, &attr) && errno == EOPNOTSUPP);
	expect_text("counts only work requests");
}
END_TEST

void add_completion_tests(Suite *suite)
{
	TCase *tests = add_rig_case(suite, "completions");
	const bool current_provider = provider_is_current();

	tcase_add_loop_test(tests, extended_poll_reads_every_field, 0, 1 + current_provider);
	tcase_add_test(tests, extended_poll_frees_slots_across_many_laps);
	tcase_add_test(tests, source_gid_is_given_until_the_receiver_has_an_ah);
	tcase_add_test(tests, armed_cq_raises_one_event);
	tcase_add_test(tests, completions_of_many_qps_reach_their_own);
	test_add_if(current_provider, tests, qp_is_created_in_the_middle_of_an_extended_poll);
	test_add_if(current_provider, tests, unsolicited_write_takes_no_receive);
	test_add_if(current_provider && run_has("ioctl"), tests,
		    cq_in_external_memory_is_polled_there);
	test_add_if(current_provider && run_has("counters") && LATE_VERB(ibv_create_comp_cntr),
		    tests, counter_counts_completions_and_errors);
	test_add_if(current_provider && run_has("counters") && LATE_VERB(ibv_create_comp_cntr),
		    tests, counter_lives_where_the_caller_says);
}
