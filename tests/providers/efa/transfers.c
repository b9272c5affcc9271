/* SPDX-License-Identifier: BSD-2-Clause */
/* Every way to post, with the bytes checked. The runs are strict, so the rings are checked too. */
#include "suite.h"

#include <common/qp_states.h>

#include <arpa/inet.h>

static uint32_t most_inline(void)
{
	return provider_is_current() ? efa_device.inline_buf_size_ex : efa_device.inline_buf_size;
}

/* The target starts with these bytes of the source and no more. Clears it for the next round. */
static void expect_arrival(size_t from, size_t length)
{
	ck_assert_mem_eq(target_area, source_area + from, length);
	ck_assert_uint_eq(target_area[length], 0);
	memset(target_area, 0, length);
}

START_TEST(datagram_lands_behind_its_prefix)
{
	struct ibv_qp *from = make_qp(.ud = true, .plain = true), *to = make_qp(.ud = true);
	struct ibv_wc wc;

	ck_assert_ptr_null(ibv_qp_to_qp_ex(from));
	receive_bytes(to, 64, RECV_ID);
	send_bytes(from, to, 1);
	wc = await_delivery(near.cq);
	ck_assert(wc.wr_id == RECV_ID && wc.qp_num == to->qp_num && wc.src_qp == from->qp_num);
	ck_assert_uint_eq(wc.byte_len, DV_EFA_UD_PREFIX + 8);
	ck_assert_mem_eq(target_area + DV_EFA_UD_PREFIX, source_area, 8);
}
END_TEST

START_TEST(send_gathers_and_receive_scatters)
{
	struct ibv_sge gather[] = { sge_at(source_area, 100), sge_at(source_area + 100, 200) };
	struct ibv_sge scatter[] = { sge_at(target_area + 1000, 10), sge_at(target_area + 500, 90),
				     sge_at(target_area, 400) };
	struct ibv_qp *qp = make_qp(.max_inline = _i & 1 ? most_inline() : 0);
	struct ibv_send_wr wr = send_to(qp, gather, 2, 1);
	struct ibv_wc wc;

	ck_assert_int_eq(try_recv(qp, scatter, 3, RECV_ID), 0);
	if (_i & 2) {
		struct ibv_qp_ex *session = start_session(qp, 1);

		ibv_wr_send_imm(session, htonl(0x01020304));
		ibv_wr_set_sge_list(session, 2, gather);
		ck_assert_int_eq(finish_session(session, qp), 0);
	} else {
		wr.opcode = IBV_WR_SEND_WITH_IMM;
		wr.imm_data = htonl(0x01020304);
		post(qp, wr);
	}
	wc = await_delivery(near.cq);
	ck_assert(wc.opcode == IBV_WC_RECV && wc.byte_len == 300 && wc.wc_flags == IBV_WC_WITH_IMM);
	ck_assert_uint_eq(ntohl(wc.imm_data), 0x01020304);
	ck_assert_mem_eq(target_area + 1000, source_area, 10);
	ck_assert_mem_eq(target_area + 500, source_area + 10, 90);
	expect_arrival(100, 200);
}
END_TEST

enum inline_form {
	ONE_SGE,
	TWO_SGES,
	SETTER,
	LIST_SETTER,
	INLINE_FORMS
};

/* From a block of exactly that size, so that a sanitizer sees any read past it. */
static int send_inline(struct ibv_qp *qp, enum inline_form form, uint32_t length)
{
	uint8_t *data = memcpy(malloc(length ?: 1), source_area, length);
	uint32_t cut = form == ONE_SGE ? length : length / 3;
	struct ibv_sge sges[] = { { (uintptr_t)data, cut, 0 },
				  { (uintptr_t)data + cut, length - cut, 0 } };
	struct ibv_data_buf pieces[] = { { data, cut }, { data + cut, length - cut } };
	struct ibv_send_wr wr = send_to(qp, sges, form == ONE_SGE ? 1 : 2, 1);
	int err;

	if (form <= TWO_SGES) {
		wr.send_flags |= IBV_SEND_INLINE;
		err = try_post(qp, wr);
	} else {
		struct ibv_qp_ex *session = start_session(qp, 1);

		ibv_wr_send(session);
		if (form == SETTER)
			ibv_wr_set_inline_data(session, data, length);
		else
			ibv_wr_set_inline_data_list(session, 2, pieces);
		err = finish_session(session, qp);
	}
	free(data);
	return err;
}

START_TEST(inline_sends_of_every_length_arrive)
{
	uint32_t limit = _i < INLINE_FORMS ? efa_device.inline_buf_size : most_inline();
	struct ibv_qp *qp = make_qp(.max_inline = limit);

	for (uint32_t length = limit + 1; length-- > 0;) {
		receive_bytes(qp, 128, RECV_ID);
		ck_assert_int_eq(send_inline(qp, _i % INLINE_FORMS, length), 0);
		ck_assert_uint_eq(await_delivery(near.cq).byte_len, length);
		expect_arrival(0, length);
	}
	ck_assert_int_eq(send_inline(qp, _i % INLINE_FORMS, limit + 1), EINVAL);
	expect_text("max_inline_data");
}
END_TEST

START_TEST(empty_send_arrives)
{
	struct ibv_qp *qp = make_qp();
	struct ibv_send_wr wr = send_to(qp, NULL, 0, 1);

	receive_bytes(qp, 8, RECV_ID);
	post(qp, wr);
	ck_assert_uint_eq(await_delivery(near.cq).byte_len, 0);
}
END_TEST

START_TEST(read_fetches_and_completes_as_a_send)
{
	struct ibv_qp *qp = make_qp(.max_inline = _i ? most_inline() : 0);
	struct ibv_qp_ex *session = start_session(qp, UINT64_C(0xfedcba9876543210));
	struct ibv_wc wc;

	ibv_wr_rdma_read(session, near.mr->rkey, (uintptr_t)source_area + 3);
	ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)target_area, 100000);
	ck_assert_int_eq(finish_session(session, qp), 0);
	wc = expect(near.cq, IBV_WC_SUCCESS);
	ck_assert(wc.opcode == IBV_WC_SEND && wc.wr_id == UINT64_C(0xfedcba9876543210));
	expect_arrival(3, 100000);
}
END_TEST

/* An empty write is one SGE of no length. */
START_TEST(write_stores)
{
	struct ibv_sge sge = sge_at(source_area + 5, _i ? 100000 : 0);
	struct ibv_qp *qp = make_qp();
	struct ibv_qp_ex *session = start_session(qp, 1);

	ibv_wr_rdma_write(session, near.mr->rkey, (uintptr_t)target_area);
	ibv_wr_set_sge_list(session, 1, &sge);
	ck_assert_int_eq(finish_session(session, qp), 0);
	ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	expect_arrival(5, sge.length);
}
END_TEST

START_TEST(write_with_immediate_reports_a_length_past_16_bits)
{
	struct ibv_qp *qp = make_qp();
	struct ibv_qp_ex *session;
	struct ibv_wc wc;

	receive_bytes(qp, 0, RECV_ID);
	session = start_session(qp, 1);
	ibv_wr_rdma_write_imm(session, near.mr->rkey, (uintptr_t)target_area, htonl(77));
	ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)source_area, 100000);
	ck_assert_int_eq(finish_session(session, qp), 0);
	wc = await_delivery(near.cq);
	ck_assert(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wr_id == RECV_ID);
	ck_assert(wc.byte_len == 100000 && ntohl(wc.imm_data) == 77);
	expect_arrival(0, 100000);
}
END_TEST

static int write_inline(struct ibv_qp *qp, uint32_t length)
{
	struct ibv_qp_ex *session = start_session(qp, 1);

	ibv_wr_rdma_write(session, near.mr->rkey, (uintptr_t)target_area);
	ibv_wr_set_inline_data(session, source_area, length);
	return finish_session(session, qp);
}

START_TEST(inline_writes_of_every_length_arrive)
{
	struct ibv_qp *qp =
		make_qp(.max_inline = most_inline(), .flags = EFADV_QP_FLAGS_INLINE_WRITE);

	for (uint32_t length = most_inline() + 1; length-- > 0;) {
		ck_assert_int_eq(write_inline(qp, length), 0);
		expect(near.cq, IBV_WC_SUCCESS);
		expect_arrival(0, length);
	}
	ck_assert_int_eq(write_inline(make_qp(.max_inline = most_inline()), 8), EINVAL);
	expect_text("EFADV_QP_FLAGS_INLINE_WRITE");
}
END_TEST

static void add_reads(struct ibv_qp_ex *session, const struct ibv_qp *qp, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		session->wr_id = i;
		ibv_wr_rdma_read(session, near.mr->rkey, (uintptr_t)source_area + i);
		ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)target_area + i, 1);
		ibv_wr_set_ud_addr(session, near.ah, qp->qp_num, QKEY);
	}
}

/* Ids 0 to count - 1, each once, in any order. */
static void expect_ids(struct ibv_cq *cq, uint32_t count)
{
	uint64_t seen = 0;

	for (uint32_t i = 0; i < count; i++)
		seen |= UINT64_C(1) << expect(cq, IBV_WC_SUCCESS).wr_id;
	ck_assert_uint_eq(seen, UINT64_MAX >> (64 - count));
}

/* Each round ends somewhere else in the ring, so both kinds of rollback cross its end. */
START_TEST(aborted_and_failed_sessions_leave_no_trace)
{
	struct ibv_qp *qp = make_qp(.depth = 64);

	for (int round = 0; round < 5; round++) {
		struct ibv_qp_ex *session = start_session(qp, 0);

		add_reads(session, qp, 64);
		ibv_wr_abort(session);
		add_reads(start_session(qp, 0), qp, 65);
		ck_assert_int_eq(ibv_wr_complete(session), ENOMEM);
		expect_text("is full at its depth of 64");
		ck_assert_int_eq(ibv_wr_complete(start_session(qp, 0)), 0);
		test_expect_empty(near.cq);
		ck_assert_uint_eq(target_area[0], 0);

		add_reads(start_session(qp, 0), qp, 37);
		ck_assert_int_eq(ibv_wr_complete(session), 0);
		expect_ids(near.cq, 37);
		expect_arrival(0, 37);
	}
}
END_TEST

START_TEST(session_that_fills_the_ring_keeps_to_the_batch_limit)
{
	struct ibv_qp *qp = make_qp(.depth = 64, .max_inline = _i ? most_inline() : 0);
	struct ibv_qp_ex *session = start_session(qp, 0);

	add_reads(session, qp, 64);
	ck_assert_int_eq(ibv_wr_complete(session), 0);
	expect_ids(near.cq, 64);
	expect_arrival(0, 64);
}
END_TEST

START_TEST(session_fills_the_ring_with_the_most_inline_data)
{
	uint32_t length = _i ? most_inline() : efa_device.inline_buf_size;
	struct ibv_qp *qp = make_qp(.depth = 64, .max_inline = length);
	struct ibv_qp_ex *session = start_session(qp, 0);

	for (uint32_t i = 0; i < 64; i++) {
		receive_bytes(qp, length, RECV_ID);
		ibv_wr_send(session);
		ibv_wr_set_ud_addr(session, near.ah, qp->qp_num, QKEY);
		ibv_wr_set_inline_data(session, source_area, length);
	}
	ck_assert_int_eq(ibv_wr_complete(session), 0);
	for (uint32_t i = 0; i < 2 * 64; i++)
		expect(near.cq, IBV_WC_SUCCESS);
	expect_arrival(0, length);
}
END_TEST

START_TEST(list_is_posted_up_to_the_request_that_does_not_fit)
{
	struct ibv_cq *receives =
		ibv_cq_ex_to_cq(make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, NULL));
	struct ibv_qp *from = make_qp(.depth = 64), *to = make_qp(.depth = 64, .cq = receives);
	struct ibv_sge sge = sge_at(source_area, 8);
	struct ibv_send_wr wrs[66], *bad = NULL;

	for (int i = 0; i < 66; i++) {
		wrs[i] = send_to(to, &sge, 1, i);
		wrs[i].next = i < 65 ? &wrs[i + 1] : NULL;
		if (i < 64)
			receive_bytes(to, 8, i);
	}
	ck_assert_int_eq(ibv_post_send(from, wrs, &bad), ENOMEM);
	ck_assert_ptr_eq(bad, &wrs[64]);
	ck_assert_int_eq(try_post(from, wrs[65]), ENOMEM);
	expect_ids(near.cq, 64);
	expect_ids(receives, 64);
}
END_TEST

static int send_by_session(struct ibv_qp *from, const struct ibv_qp *to, uint64_t id)
{
	struct ibv_qp_ex *session = start_session(from, id);

	ibv_wr_send(session);
	ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)source_area, 8);
	return finish_session(session, to);
}

START_TEST(both_ways_of_posting_share_the_room)
{
	struct ibv_cq *receives =
		ibv_cq_ex_to_cq(make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, NULL));
	struct ibv_qp *from = make_qp(.depth = 64), *to = make_qp(.depth = 64, .cq = receives);
	struct ibv_sge sge = sge_at(source_area, 8);

	for (int lap = 0; lap < 2; lap++) {
		for (int i = 0; i < 64; i++) {
			receive_bytes(to, 8, i);
			ck_assert(!(i % 3 ? send_by_session(from, to, i)
					  : try_post(from, send_to(to, &sge, 1, i))));
		}
		ck_assert_int_eq(try_post(from, send_to(to, &sge, 1, 64)), ENOMEM);
		ck_assert_int_eq(send_by_session(from, to, 64), ENOMEM);
		expect_ids(near.cq, 64);
		expect_ids(receives, 64);
	}
	/* Room that was found earlier does not outlast the state. */
	receive_bytes(to, 8, 0);
	ck_assert_int_eq(send_by_session(from, to, 0), 0);
	expect_ids(near.cq, 1);
	move_to(from, IBV_QPS_ERR);
	ck_assert_int_eq(send_by_session(from, to, 1), EINVAL);
}
END_TEST

START_TEST(doorbell_counts_wrap_at_16_bits)
{
	enum {
		BATCH = 60
	};
	struct ibv_qp *qp = make_qp(.depth = 64);
	struct ibv_sge source = sge_at(source_area, 0), target = sge_at(target_area, 8);
	struct ibv_send_wr sends[BATCH], *bad_send;
	struct ibv_recv_wr receives[BATCH], *bad_receive;
	struct ibv_wc wc[2 * BATCH];

	for (uint64_t first = 0; first < 66000; first += BATCH) {
		uint64_t seen[2] = { 0 };

		for (int i = 0; i < BATCH; i++) {
			sends[i] = send_to(qp, &source, 1, first + i);
			sends[i].next = i + 1 < BATCH ? &sends[i + 1] : NULL;
			receives[i] = (struct ibv_recv_wr){ first + i,
							    i + 1 < BATCH ? &receives[i + 1] : NULL,
							    &target, 1 };
		}
		ck_assert(!ibv_post_recv(qp, receives, &bad_receive) &&
			  !ibv_post_send(qp, sends, &bad_send));
		test_wait(near.cq, wc, 2 * BATCH);
		for (int i = 0; i < 2 * BATCH; i++)
			if (!wc[i].status && wc[i].wr_id - first < BATCH)
				seen[wc[i].opcode == IBV_WC_RECV] |= UINT64_C(1)
								     << (wc[i].wr_id - first);
		ck_assert_uint_eq(seen[0] & seen[1], (UINT64_C(1) << BATCH) - 1);
	}
}
END_TEST

START_TEST(receive_queue_holds_what_creation_said)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(&(struct qp_options){ .depth = 7 });
	struct ibv_qp *qp = make_qp_from(&attr, &(struct efadv_qp_init_attr){ 0 });
	struct ibv_sge sge = sge_at(target_area, 8);

	ck_assert_uint_eq(attr.cap.max_recv_wr, 32 / 3);
	bring_to_rts(qp, 0);
	for (uint32_t i = 0; i < attr.cap.max_recv_wr; i++)
		receive_bytes(qp, 8, i);
	for (uint32_t i = 0; i < 100; i++) {
		ck_assert_int_eq(try_recv(qp, &sge, 1, 0), ENOMEM);
		send_bytes(qp, qp, 0);
		ck_assert_uint_eq(await_delivery(near.cq).wr_id, i);
		receive_bytes(qp, 8, i + attr.cap.max_recv_wr);
	}
	expect_text("receive queue of QP");
}
END_TEST

START_TEST(posts_are_refused_in_the_wrong_state)
{
	struct ibv_qp *qp = make_qp(.stay_in_reset = true);
	struct ibv_sge sge = sge_at(source_area, 8);
	struct ibv_send_wr wr = send_to(qp, &sge, 1, 1);

	ck_assert_int_eq(try_recv(qp, &sge, 1, 1), EINVAL);
	expect_text("state RESET");
	ck_assert(!start_qp(qp, QP_SRD, &(struct ibv_qp_attr){ .port_num = 1, .qkey = QKEY },
			    IBV_QPS_INIT));
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	add_reads(start_session(qp, 1), qp, 1);
	ck_assert_int_eq(ibv_wr_complete(ibv_qp_to_qp_ex(qp)), EINVAL);
	expect_text("state INIT");
	bring_to_rts(qp, 0);
	move_to(qp, IBV_QPS_ERR);
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	ck_assert_int_eq(try_recv(qp, &sge, 1, 1), EINVAL);
	test_expect_empty(near.cq);
}
END_TEST

START_TEST(bad_flags_and_counts_are_refused)
{
	struct ibv_qp *qp = make_qp(), *signalling = make_qp(.sig_all = true);
	struct ibv_sge sges[4] = { sge_at(source_area, 8) };
	struct ibv_send_wr wr = send_to(qp, sges, 3, 1);

	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	expect_text("num_sge 3 is outside 0 to its max_send_sge of 2");
	ck_assert_int_eq(try_recv(qp, sges, 4, 1), EINVAL);
	expect_text("max_recv_sge of 3");
	wr.num_sge = 1;
	wr.send_flags |= IBV_SEND_FENCE;
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	expect_text("send flags 0x3");
	wr.send_flags = 0;
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	expect_text("no unsignalled sends");

	receive_bytes(qp, 8, RECV_ID);
	post(signalling, wr);
	await_delivery(near.cq);
}
END_TEST

/* The simulated ring, unlike a real one, can be read back. */
START_TEST(processing_hint_marks_only_its_own_request)
{
	struct ibv_qp *qp = make_qp(.wr_flags = EFADV_WR_EX_WITH_PROCESSING_HINTS);
	struct ibv_qp_ex *session = start_session(qp, 0);
	struct efadv_wq_attr sq, rq;

	add_reads(session, qp, 1);
	efadv_wr_set_processing_hints(LATE(efadv_qp_from_ibv_qp_ex)(session), UINT32_MAX);
	ck_assert_int_eq(ibv_wr_complete(session), 0);
	add_reads(start_session(qp, 0), qp, 1);
	ck_assert_int_eq(ibv_wr_complete(session), 0);
	ck_assert_int_eq(LATE(efadv_query_qp_wqs)(qp, &sq, &rq, sizeof(sq)), 0);
	ck_assert_uint_eq(sq.buffer[offsetof(struct dv_efa_wqe, ctrl3)], DV_EFA_CTRL3_BURST);
	ck_assert_uint_eq(sq.buffer[sq.entry_size + offsetof(struct dv_efa_wqe, ctrl3)], 0);
	ck_assert_int_eq(!!(sq.caps & EFADV_WQ_CAPS_64_BIT_REQ_ID), run_has("id64"));
}
END_TEST

START_TEST(thread_domain_moves_data_every_way)
{
	struct ibv_pd *pd = make_threaded_pd();
	struct ibv_cq_init_attr_ex attr = { .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					    .parent_domain = pd };
	struct ibv_cq *cq = ibv_cq_ex_to_cq(make_cq(&attr, NULL));
	struct ibv_qp *qp = make_qp(.pd = pd, .cq = cq, .max_inline = _i ? most_inline() : 8);

	for (enum inline_form form = 0; form < INLINE_FORMS; form++) {
		receive_bytes(qp, 8, RECV_ID);
		ck_assert_int_eq(send_inline(qp, form, 8), 0);
		await_delivery(cq);
		expect_arrival(0, 8);
	}
	add_reads(start_session(qp, 0), qp, 8);
	ck_assert_int_eq(ibv_wr_complete(ibv_qp_to_qp_ex(qp)), 0);
	expect_ids(cq, 8);
	expect_arrival(0, 8);
}
END_TEST

void add_transfer_tests(Suite *suite)
{
	TCase *tests = add_rig_case(suite, "transfers");
	const bool current_provider = provider_is_current();

	tcase_add_test(tests, datagram_lands_behind_its_prefix);
	tcase_add_loop_test(tests, send_gathers_and_receive_scatters, 0, 4);
	tcase_add_loop_test(tests, inline_sends_of_every_length_arrive, 0, 2 * INLINE_FORMS);
	tcase_add_test(tests, empty_send_arrives);
	tcase_add_loop_test(tests, read_fetches_and_completes_as_a_send, 0, 2);
	tcase_add_test(tests, aborted_and_failed_sessions_leave_no_trace);
	tcase_add_loop_test(tests, session_that_fills_the_ring_keeps_to_the_batch_limit, 0, 2);
	tcase_add_loop_test(tests, session_fills_the_ring_with_the_most_inline_data, 0, 2);
	tcase_add_test(tests, list_is_posted_up_to_the_request_that_does_not_fit);
	test_add_if(provider_is_current(), tests, both_ways_of_posting_share_the_room);
	tcase_add_test(tests, receive_queue_holds_what_creation_said);
	tcase_add_test(tests, posts_are_refused_in_the_wrong_state);
	tcase_add_test(tests, bad_flags_and_counts_are_refused);
	test_add_if(run_has("time"), tests, doorbell_counts_wrap_at_16_bits);
	test_add_loop_if(current_provider, tests, write_stores, 2);
	test_add_if(current_provider, tests, write_with_immediate_reports_a_length_past_16_bits);
	test_add_if(current_provider, tests, processing_hint_marks_only_its_own_request);
	test_add_loop_if(current_provider, tests, thread_domain_moves_data_every_way, 2);
	test_add_if(current_provider && run_has("wide"), tests,
		    inline_writes_of_every_length_arrive);
}
