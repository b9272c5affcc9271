/* SPDX-License-Identifier: BSD-2-Clause */
/* One test for each row of the table of deliberate differences in docs/efa.md. */
#include "suite.h"

START_TEST(limits_are_what_a_descriptor_holds)
{
	struct efadv_sq_depth_attr depth = { .max_rdma_sge = 2 };
	struct ibv_device_attr attr;
	struct dv_limit rows[16];
	int count = provider_ext()->list_limits(near.context, rows, 16), clamped = 0;

	ck_assert_int_eq(ibv_query_device(near.context, &attr), 0);
	ck_assert(attr.max_sge_rd == 1 && attr.max_sge == 2 && efa_device.max_sq_sge == 2);
	ck_assert_uint_le(efa_device.inline_buf_size_ex, DV_EFA_WIDE_MAX_INLINE);
	ck_assert_int_eq(LATE(efadv_get_max_sq_depth)(near.context, &depth, sizeof(depth)),
			 -EINVAL);
	for (int i = 0; i < count; i++) {
		ck_assert(rows[i].effective <= rows[i].device &&
			  rows[i].effective <= rows[i].format);
		clamped += rows[i].effective < rows[i].device;
	}
	ck_assert_int_ge(clamped, run_has("excess") ? 2 : 0);
	ck_assert_int_eq(provider_ext()->list_limits(near.context, rows, 2), 2);
}
END_TEST

static struct ibv_qp *make_qp_for_receives(uint32_t count, uint32_t sges)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(&(struct qp_options){ 0 });
	struct ibv_qp *qp;

	attr.cap.max_recv_wr = count;
	attr.cap.max_recv_sge = sges;
	qp = make_qp_from(&attr, &(struct efadv_qp_init_attr){ 0 });
	bring_to_rts(qp, 0);
	return qp;
}

START_TEST(receive_without_an_sge_is_refused)
{
	struct ibv_qp *qp = make_qp_for_receives(1, 1);

	ck_assert_int_eq(try_recv(qp, NULL, 0, 1), EINVAL);
	expect_text("num_sge 0");
	receive_bytes(qp, 8, RECV_ID);
	send_bytes(qp, qp, 1);
	ck_assert_uint_eq(await_delivery(near.cq).wr_id, RECV_ID);
}
END_TEST

START_TEST(qp_without_a_receive_queue_sends)
{
	struct ibv_qp *from = make_qp_for_receives(0, _i ? 2 : 0), *to = make_qp();
	struct efadv_rq_depth_attr depth = { 0 };
	struct ibv_sge sge = sge_at(target_area, 8);

	ck_assert_int_eq(try_recv(from, &sge, 1, 1), _i ? ENOMEM : EINVAL);
	receive_bytes(to, 8, RECV_ID);
	send_bytes(from, to, 1);
	await_delivery(near.cq);
	ck_assert_int_eq(LATE(efadv_get_max_rq_depth)(near.context, &depth, sizeof(depth)), 32768);
}
END_TEST

START_TEST(null_ah_and_negative_counts_are_refused)
{
	struct ibv_qp *qp = make_qp(.max_inline = 8);
	struct ibv_sge sge = sge_at(source_area, 8);
	struct ibv_send_wr wr = send_to(qp, &sge, -1, 1);
	struct ibv_qp_ex *session;

	wr.send_flags |= _i ? IBV_SEND_INLINE : 0;
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	ck_assert_int_eq(try_recv(qp, &sge, -1, 1), EINVAL);
	wr.num_sge = 1;
	wr.wr.ud.ah = near.ah = NULL;
	ck_assert_int_eq(try_post(qp, wr), EINVAL);
	session = start_session(qp, 1);
	ibv_wr_send(session);
	ck_assert_int_eq(finish_session(session, qp), EINVAL);
	expect_text("AH is NULL");
	test_expect_empty(near.cq);
}
END_TEST

START_TEST(cq_without_a_doorbell_or_a_view_refuses)
{
	struct efadv_cq_init_attr efa_attr = {
		.flags = EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF,
		.ext_mem_dmabuf = { .fd = make_dmabuf().fd, .length = AREA_SIZE },
	};
	struct ibv_cq_ex *cq = make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, &efa_attr);
	struct ibv_wc wc;

	ck_assert_int_eq(ibv_req_notify_cq(ibv_cq_ex_to_cq(cq), 0), EOPNOTSUPP);
	expect_text("no doorbell");
	ck_assert_int_eq(ibv_poll_cq(ibv_cq_ex_to_cq(cq), 1, &wc), -EOPNOTSUPP);
	efa_attr.ext_mem_dmabuf.buffer = target_area + 1;
	ck_assert_ptr_null(efadv_create_cq(near.context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 },
					   &efa_attr, sizeof(efa_attr)));
	expect_text("not aligned");
	ck_assert_int_eq(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), EOPNOTSUPP);
	ck_assert_int_eq(
		provider_ext()->claim_cq(ibv_cq_ex_to_cq(cq), &(struct dv_cq_details){ 0 }),
		EOPNOTSUPP);
}
END_TEST

START_TEST(efadv_cq_keeps_its_channel_and_context)
{
	struct ibv_cq_init_attr_ex attr = { .channel = make_channel(), .cq_context = &near };
	struct ibv_cq_ex *cq = make_cq(&attr, &(struct efadv_cq_init_attr){ 0 });

	ck_assert(cq->channel == attr.channel && cq->cq_context == &near);
	ck_assert_int_eq(ibv_destroy_comp_channel(attr.channel), EBUSY);
}
END_TEST

/* It stops on the second lap, where the phase is 1, with one receive done but not polled. */
START_TEST(reset_starts_the_queues_afresh)
{
	struct ibv_qp *qp = make_qp(.depth = 64);
	struct ibv_cq *other = ibv_cq_ex_to_cq(make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, NULL));

	for (int life = 0; life < 3; life++) {
		for (int i = 0; i < 70; i++) {
			receive_bytes(qp, 8, i);
			send_bytes(qp, qp, 1);
			ck_assert_uint_eq(await_delivery(near.cq).wr_id, i);
		}
		receive_bytes(qp, 8, 666);
		send_bytes(make_qp(.cq = other), qp, 1);
		expect(other, IBV_WC_SUCCESS);
		move_to(qp, IBV_QPS_RESET);
		bring_to_rts(qp, 0);
		test_expect_empty(near.cq);
	}
}
END_TEST

/* The next @count receives of the CQ, by either way to poll, must have the ids from @first on. */
static void expect_receives(struct ibv_cq_ex *cq, bool extended, uint64_t first, int count)
{
	for (uint64_t id = first; id < first + count; id++) {
		if (!extended) {
			ck_assert_uint_eq(expect(ibv_cq_ex_to_cq(cq), IBV_WC_SUCCESS).wr_id, id);
			continue;
		}
		await_start(cq);
		ck_assert(cq->status == IBV_WC_SUCCESS && cq->wr_id == id);
		ibv_end_poll(cq);
	}
}

/*
 * In each round a QP dies with completed sends and posted receives, between two completions of a
 * live QP. Its heir has the same place in the CQ's table, and must find its whole queue free.
 */
START_TEST(a_dead_qp_leaves_nothing_in_a_shared_cq)
{
	struct ibv_cq_ex *cq = make_cq(&(struct ibv_cq_init_attr_ex){ 0 }, NULL);
	struct ibv_qp *sender = make_qp(), *live = make_qp(.cq = ibv_cq_ex_to_cq(cq)), *qp;
	struct ibv_sge sge = sge_at(source_area, 8);
	struct ibv_qp_init_attr granted;
	uint32_t room = 0;

	for (int round = 0; round < 3; round++) {
		qp = make_qp(.cq = live->send_cq);
		for (int i = 0; i < 2; i++) {
			receive_bytes(qp, 8, 666);
			receive_bytes(live, 8, 2 * round + i);
			send_bytes(sender, live, 1);
			expect(near.cq, IBV_WC_SUCCESS);
			receive_bytes(sender, 8, 1);
			send_bytes(qp, sender, 666);
			expect(near.cq, IBV_WC_SUCCESS);
		}
		discard(qp);
		expect_receives(cq, _i, round, 1);
	}
	qp = make_qp(.cq = live->send_cq);
	expect_receives(cq, _i, 3, 3);
	test_expect_empty(live->send_cq);

	ck_assert(!ibv_query_qp(qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_CAP, &granted));
	while (room <= granted.cap.max_send_wr && !try_post(qp, send_to(sender, &sge, 1, 0)))
		room++;
	ck_assert_uint_eq(room, granted.cap.max_send_wr);
}
END_TEST

START_TEST(blocks_in_order_are_not_reported_as_all_in_order)
{
	struct ibv_qp *qp = make_qp();
	int caps = ibv_query_qp_data_in_order(qp, IBV_WR_SEND, RECENT_IN_ORDER_RETURN_CAPS);

	ck_assert_int_eq(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, 0), 0);
#ifdef __x86_64__
	ck_assert_int_eq(caps, run_has("polling128") ? RECENT_IN_ORDER_ALIGNED_128_BYTES : 0);
#else
	ck_assert_int_eq(caps, 0);
#endif
}
END_TEST

START_TEST(inlen_covers_whole_fields_and_all_are_filled)
{
	struct {
		struct efadv_cq_attr attr;
		uint64_t later;
	} out = { .later = 1 };

	ck_assert_int_eq(LATE(efadv_query_cq)(near.cq, &out.attr, sizeof(out)), 0);
	ck_assert(out.attr.num_entries == 256 && out.attr.entry_size == 32 && out.later == 0);
	ck_assert_int_eq(LATE(efadv_query_cq)(near.cq, &out.attr,
					      offsetof(struct efadv_cq_attr, num_entries) + 1),
			 EINVAL);
}
END_TEST

void add_difference_tests(Suite *suite)
{
	TCase *tests = add_rig_case(suite, "differences");

	tcase_add_test(tests, limits_are_what_a_descriptor_holds);
	tcase_add_test(tests, receive_without_an_sge_is_refused);
	tcase_add_loop_test(tests, qp_without_a_receive_queue_sends, 0, 2);
	tcase_add_loop_test(tests, null_ah_and_negative_counts_are_refused, 0, 2);
	tcase_add_test(tests, efadv_cq_keeps_its_channel_and_context);
	tcase_add_test(tests, reset_starts_the_queues_afresh);
	tcase_add_loop_test(tests, a_dead_qp_leaves_nothing_in_a_shared_cq, 0, 2);
	tcase_add_test(tests, blocks_in_order_are_not_reported_as_all_in_order);
	tcase_add_test(tests, inlen_covers_whole_fields_and_all_are_filled);
	test_add_if(run_has("ioctl"), tests, cq_without_a_doorbell_or_a_view_refuses);
}
