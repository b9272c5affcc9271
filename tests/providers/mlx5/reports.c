/* SPDX-License-Identifier: BSD-2-Clause */
/* Call sequences from the public reports of verbs users. */
#include "suite.h"

#include <pthread.h>

START_TEST(three_causes_of_enomem_have_three_texts)
{
	struct ibv_qp_cap cap = { .max_send_wr = 4, .max_send_sge = 1 };
	struct ibv_sge sges[2];
	struct ibv_send_wr wr;

	open_with((struct shape){ 0 }, &cap, 0);
	sges[0] = sges[1] = bytes_at(&near, 0, cap.max_inline_data + 1);
	wr = request(IBV_WR_RDMA_WRITE, sges);
	wr.num_sge = 2;
	REFUSED(try_post(near.qp, wr), ENOMEM, "max_send_sge is 1");
	wr.num_sge = 1;
	wr.send_flags |= IBV_SEND_INLINE;
	REFUSED(try_post(near.qp, wr), ENOMEM, "61 bytes of inline data");
	wr.send_flags = IBV_SEND_SIGNALED;
	for (uint32_t i = 0; i < cap.max_send_wr; i++)
		post(near.qp, wr);
	REFUSED(try_post(near.qp, wr), ENOMEM, "full at its depth of 4");
	expect(near.cq, IBV_WC_SUCCESS);
	post(near.qp, wr);
}
END_TEST

START_TEST(early_posts_are_refused_and_never_run)
{
	struct ibv_sge sge;
	struct ibv_recv_wr *bad, receive = { .sg_list = &sge, .num_sge = 1 };

	open_reliable();
	sge = bytes_at(&near, 0, 8);
	move_to(near.qp, IBV_QPS_RESET);
	REFUSED(try_post(near.qp, request(IBV_WR_RDMA_WRITE, &sge)), ENOMEM, "state RESET");
	REFUSED(ibv_post_recv(near.qp, &receive, &bad), EINVAL, "state RESET");
	ck_assert_ptr_eq(bad, &receive);
	bring_up(&near, near.qp, &far, far.qp->qp_num);
	move_to(near.qp, IBV_QPS_ERR);
	test_expect_empty(near.cq);
}
END_TEST

START_TEST(roce_needs_a_grh)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .path_mtu = IBV_MTU_1024 };
	const int to_rtr =
		IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	struct ibv_ah *ah;

	open_device(&near, 0, (struct shape){ .type = IBV_QPT_UC });
	near.qp = create_qp(&near);
	ck_assert(!ibv_modify_qp(near.qp, &attr,
				 IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
					 IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	attr.ah_attr = near.address;
	attr.ah_attr.is_global = 0;
	if (near.roce) {
		NOT_CREATED(ibv_create_ah(near.pd, &attr.ah_attr), EINVAL, "is_global");
		REFUSED(ibv_modify_qp(near.qp, &attr, to_rtr), EINVAL,
			"is_global is 0, but port 1");
	} else {
		ck_assert((ah = ibv_create_ah(near.pd, &attr.ah_attr)) && !ibv_destroy_ah(ah));
		ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, to_rtr), 0);
	}
}
END_TEST

START_TEST(an_empty_sge_sends_an_empty_message)
{
	struct ibv_sge sge;

	open_reliable();
	sge = bytes_at(&near, 0, 0);
	post_receive(&far, 1, bytes_at(&far, 0, 64));
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).byte_len, 0);
}
END_TEST

static void write_to_dct(struct ibv_ah *ah, uint32_t dctn, enum ibv_wc_status status)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);

	ibv_wr_start(qp);
	build_write(qp, dctn, bytes_at(&near, 0, 100));
	mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), ah, dctn, DC_KEY);
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
	ck_assert_uint_eq(expect(near.cq, status).wr_id, dctn);
}

START_TEST(a_dci_recovers_from_a_failed_peer)
{
	struct ibv_ah *ah;

	open_ends((struct shape){ .dc = MLX5DV_DCTYPE_DCI },
		  (struct shape){ .dc = MLX5DV_DCTYPE_DCT });
	ck_assert((ah = ibv_create_ah(near.pd, &far.address)));
	test_fill(near.buffer, 100, 1);
	write_to_dct(ah, far.qp->qp_num + 1, IBV_WC_RETRY_EXC_ERR);
	write_to_dct(ah, far.qp->qp_num, IBV_WC_WR_FLUSH_ERR);
	move_to(near.qp, IBV_QPS_RESET);
	bring_up(&near, near.qp, &far, 0);
	write_to_dct(ah, far.qp->qp_num, IBV_WC_SUCCESS);
	test_expect_filled(far.buffer, 100, 1);
	ck_assert_int_eq(ibv_destroy_ah(ah), 0);
}
END_TEST

START_TEST(a_slot_forgets_its_raw_wqe)
{
	struct ibv_qp_cap cap = { .max_send_wr = 2, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with((struct shape){ 0 }, &cap, PLAIN_OPS);
	struct dv_mlx5_ctrl nop = { .qpn_units = dv_swap32(near.qp->qp_num << 8 | 1),
				    .flags = DV_MLX5_CTRL_SIGNALED };

	ibv_wr_start(qp);
	mlx5dv_wr_raw_wqe(mlx5dv_qp_ex_from_ibv_qp_ex(qp), &nop);
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
	ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_DRIVER2);
	for (uint32_t i = 0; i < rings_of(near.qp).sq.wqe_cnt; i++) {
		post(near.qp, request(IBV_WR_RDMA_WRITE, NULL));
		ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	}
}
END_TEST

START_TEST(wide_entries_deliver_reads_and_atomics)
{
	const struct shape shape = { .wide_cqes = true, .signal_all = true };
	struct ibv_sge sge;

	open_ends(shape, shape);
	for (uint32_t length = 8; length <= 48; length += 40) {
		test_fill(far.buffer, length, length);
		sge = bytes_at(&near, 0, length);
		perform(request(IBV_WR_RDMA_READ, &sge), IBV_WC_SUCCESS);
		test_expect_filled(near.buffer, length, length);
	}
	sge = bytes_at(&near, 64, 8);
	memset(far.buffer, 0x77, 8);
	perform(request(IBV_WR_ATOMIC_FETCH_AND_ADD, &sge), IBV_WC_SUCCESS);
	ck_assert_mem_eq(near.buffer + 64, far.buffer, 8);
}
END_TEST

static bool acknowledged;

static void *destroy_cq(void *cq)
{
	bool waited = !ibv_destroy_cq(cq) && __atomic_load_n(&acknowledged, __ATOMIC_SEQ_CST);

	return waited ? cq : NULL;
}

START_TEST(destroying_a_cq_waits_for_the_ack)
{
	struct ibv_cq *cq;
	unsigned int turns = 0;
	pthread_t thread;
	void *result;

	open_reliable();
	ck_assert_int_eq(ibv_req_notify_cq(near.cq, 0), 0);
	perform(request(IBV_WR_RDMA_WRITE, NULL), IBV_WC_SUCCESS);
	ck_assert_int_eq(ibv_get_cq_event(near.channel, &cq, &result), 0);
	ck_assert_int_eq(ibv_destroy_qp(near.qp), 0);
	near.qp = NULL;
	ck_assert((near.cq = ibv_create_cq(near.context, 1, NULL, NULL, 0)));
	ck_assert_int_eq(pthread_create(&thread, NULL, destroy_cq, cq), 0);
	/* Time for a destroy that does not wait to show itself. */
	while (turns < 100)
		test_pause(&turns, "nothing");
	__atomic_store_n(&acknowledged, true, __ATOMIC_SEQ_CST);
	ibv_ack_cq_events(cq, 1);
	ck_assert(!pthread_join(thread, &result) && result);
}
END_TEST

void add_report_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "reports"), *recent = add_case(suite, "reports_since_64");

	tcase_add_test(tests, three_causes_of_enomem_have_three_texts);
	tcase_add_test(tests, early_posts_are_refused_and_never_run);
	tcase_add_test(tests, roce_needs_a_grh);
	tcase_add_test(tests, an_empty_sge_sends_an_empty_message);
	tcase_add_test(tests, a_dci_recovers_from_a_failed_peer);
	tcase_add_test(tests, a_slot_forgets_its_raw_wqe);
	tcase_add_test(tests, destroying_a_cq_waits_for_the_ack);
	tcase_set_tags(recent, "recent");
	tcase_add_test(recent, wide_entries_deliver_reads_and_atomics);
}
