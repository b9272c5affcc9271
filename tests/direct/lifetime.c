/* SPDX-License-Identifier: BSD-2-Clause */
/* Attaching, ownership, detaching and reset. */
#include "pair.h"

struct plain {
	struct ibv_cq *verbs_cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah;
	struct dv_cq cq;
	struct dv_sq sq;
	struct dv_rq rq;
};

static void create_plain(struct plain *plain)
{
	struct ibv_ah_attr path;

	plain->verbs_cq = ibv_create_cq(context, 16 * DEPTH, NULL, NULL, 0);
	ck_assert_ptr_nonnull(plain->verbs_cq);
	plain->qp = create_plain_qp(plain->verbs_cq, NULL);
	EXPECT_OK(path_to_self(context, &path));
	plain->ah = ibv_create_ah(pd, &path);
}

static void destroy_plain(struct plain *plain)
{
	dv_sq_detach(&plain->sq);
	dv_rq_detach(&plain->rq);
	if (plain->cq.state)
		EXPECT_OK(dv_cq_detach(&plain->cq));
	EXPECT_OK(ibv_destroy_qp(plain->qp));
	EXPECT_OK(ibv_destroy_ah(plain->ah));
	EXPECT_OK(ibv_destroy_cq(plain->verbs_cq));
}

static int post_verbs_recv(struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)bytes_at(0), 64, mr->lkey };
	struct ibv_recv_wr *refused, request = { .sg_list = &sge, .num_sge = 1 };

	return ibv_post_recv(qp, &request, &refused);
}

static int post_verbs_send(const struct plain *plain)
{
	struct ibv_sge sge = { (uintptr_t)bytes_at(64), 8, mr->lkey };
	struct ibv_send_wr *refused, request = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { plain->ah, plain->qp->qp_num, SETUP_QKEY },
	};

	return ibv_post_send(plain->qp, &request, &refused);
}

START_TEST(queues_that_the_program_made_carry_traffic)
{
	struct dv_completion first, second;
	struct plain plain = { 0 };
	struct dv_peer peer;

	create_plain(&plain);
	EXPECT_OK(dv_cq_attach(&plain.cq, plain.verbs_cq));
	EXPECT_OK(dv_sq_attach(&plain.sq, plain.qp, &plain.cq));
	EXPECT_OK(dv_rq_attach(&plain.rq, plain.qp, &plain.cq));
	EXPECT_REFUSED(dv_peer_init(&peer, &plain.sq, plain.ah, 0, 0), ENOTCONN, "RTS");
	EXPECT_REFUSED(dv_sq_reset(&plain.sq), ENOTCONN, "never");
	connect_plain_qp(plain.qp, plain.qp);
	EXPECT_OK(dv_peer_init(&peer, &plain.sq, plain.ah, plain.qp->qp_num, SETUP_QKEY));
	for (uint32_t i = 0; i < 20 * DEPTH; i++) {
		test_fill(bytes_at(0), 300, i);
		EXPECT_OK(dv_rq_recv(&plain.rq, local_at(1024, 300), 7));
		dv_rq_ring(&plain.rq);
		EXPECT_OK(dv_sq_send(&plain.sq, &peer, local_at(0, 1 + i % 300), 8, 0));
		dv_sq_ring(&plain.sq);
		first = wait_for(&plain.cq);
		second = wait_for(&plain.cq);
		ck_assert(!first.status && !second.status && first.id + second.id == 15);
		test_expect_filled(bytes_at(1024), 1 + i % 300, i);
	}
	destroy_plain(&plain);
}
END_TEST

START_TEST(ownership_is_exclusive)
{
	struct plain plain = { 0 }, other = { 0 };
	struct ibv_wc wc;

	create_plain(&plain);
	create_plain(&other);
	connect_plain_qp(plain.qp, plain.qp);
	EXPECT_REFUSED(dv_sq_attach(&plain.sq, plain.qp, &plain.cq), EINVAL, "not attached");
	EXPECT_OK(dv_cq_attach(&plain.cq, plain.verbs_cq));
	EXPECT_REFUSED(dv_cq_attach(&other.cq, plain.verbs_cq), EBUSY, "already");
	EXPECT_REFUSED(dv_sq_attach(&other.sq, other.qp, &plain.cq), EINVAL, "another CQ");
	EXPECT_OK(dv_sq_attach(&plain.sq, plain.qp, &plain.cq));
	EXPECT_REFUSED(dv_sq_attach(&other.sq, plain.qp, &plain.cq), EBUSY, "already");
	EXPECT_REFUSED(dv_cq_detach(&plain.cq), EBUSY, "1 queues");
	if (!test_on_stock()) {
		ck_assert_int_ne(post_verbs_send(&plain), 0);
		ck_assert_int_ne(post_verbs_recv(plain.qp), 0);
		ck_assert_int_lt(ibv_poll_cq(plain.verbs_cq, 1, &wc), 0);
		ck_assert_msg(strstr(dv_last_error(), "direct"), "%s", dv_last_error());
	}
	destroy_plain(&plain);
	destroy_plain(&other);
}
END_TEST

START_TEST(a_used_cq_is_refused)
{
	struct plain plain = { 0 };
	struct ibv_wc wc[2];

	create_plain(&plain);
	connect_plain_qp(plain.qp, plain.qp);
	EXPECT_OK(post_verbs_recv(plain.qp));
	EXPECT_OK(post_verbs_send(&plain));
	test_wait(plain.verbs_cq, wc, 2);
	EXPECT_REFUSED(dv_cq_attach(&plain.cq, plain.verbs_cq), EBUSY, "CQ");
	destroy_plain(&plain);
}
END_TEST

static void open_sharer(struct end *end)
{
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);

	attr.shared_cq = &sender.queues.cq;
	attr.recv_depth = 0;
	EXPECT_OK(dv_queues_create(&end->queues, pd, &attr));
}

static void write_from(struct end *end, uint64_t id)
{
	EXPECT_OK(dv_sq_write(&end->queues.sq, &sender.peer, local_at(0, 8), remote_at(64), id, 0));
	dv_sq_ring(&end->queues.sq);
}

/* The simulator hands a number out again sooner or later. */
START_TEST(a_reused_qp_number_gets_no_stale_completion)
{
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);
	struct dv_completion none;
	struct end sharer = { 0 };
	uint32_t first_qpn, qpn;

	attr.cq_extra = DEPTH;
	open_pair(attr);
	open_sharer(&sharer);
	first_qpn = sharer.queues.address.qpn;
	write_from(&sharer, 111);
	wait_until_pending(&sender.queues.cq);
	for (int tries = 0; tries == 0 || (qpn != first_qpn && tries < 300); tries++) {
		close_end(&sharer);
		open_sharer(&sharer);
		qpn = sharer.queues.address.qpn;
	}
	ck_assert_uint_eq(qpn, first_qpn);
	write_from(&sharer, 222);
	ck_assert_uint_eq(expect_success(&sender.queues.cq, DV_SENT, 222).qpn, qpn);
	ck_assert_int_eq(dv_cq_poll(&sender.queues.cq, &none, 1), 0);
	close_end(&sharer);
}
END_TEST

START_TEST(many_queues_share_a_cq_until_it_is_promised_away)
{
	enum {
		SHARERS = 40
	};
	static struct end sharer[4 * SHARERS];
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);
	bool seen[4 * SHARERS] = { false };
	int count = 0, err;

	attr.cq_extra = SHARERS * DEPTH;
	open_pair(attr);
	attr = (struct dv_queues_attr){ .send_depth = DEPTH,
					.max_inline = device.nic == DV_NIC_EFA ? 0 : 128,
					.shared_cq = &sender.queues.cq };
	while (!(err = dv_queues_create(&sharer[count].queues, pd, &attr))) {
		write_from(&sharer[count], count);
		count++;
	}
	EXPECT_REFUSED(err, ENOSPC, "cq_extra");
	ck_assert_int_ge(count, SHARERS);
	EXPECT_REFUSED(dv_queues_destroy(&sender.queues), EBUSY, "share");
	for (int i = 0; i < count; i++) {
		const struct dv_completion done = wait_for(&sender.queues.cq);

		ck_assert(!done.status && done.id < (uint64_t)count && !seen[done.id]);
		ck_assert_uint_eq(done.qpn, sharer[done.id].queues.address.qpn);
		seen[done.id] = true;
	}
	while (count)
		close_end(&sharer[--count]);
}
END_TEST

START_TEST(a_reset_brings_a_failed_queue_back)
{
	struct dv_buf wrong = local_at(0, 8);

	open_pair(usual_attr(_i));
	wrong.lkey ^= 0x777700;
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 3 + round * DEPTH; i++)
			expect_message_passes(&sender, &sender.queues.cq, &target,
					      &target.queues.cq);
		EXPECT_OK(dv_sq_send(&sender.queues.sq, &sender.peer, wrong, 1, 0));
		dv_sq_ring(&sender.queues.sq);
		ck_assert_uint_eq(wait_for(&sender.queues.cq).status, IBV_WC_LOC_PROT_ERR);
		/* This one fails too, and is left in the CQ for the reset to drop. */
		EXPECT_OK(dv_sq_send(&sender.queues.sq, &sender.peer, wrong, 2, 0));
		dv_sq_ring(&sender.queues.sq);
		wait_until_pending(&sender.queues.cq);
		EXPECT_OK(dv_sq_reset(&sender.queues.sq));
		EXPECT_OK(dv_sq_reset(&target.queues.sq));
		expect_message_passes(&target, &target.queues.cq, &sender, &sender.queues.cq);
	}
}
END_TEST

START_TEST(a_qp_that_the_program_made_is_reset_to_its_own_settings)
{
	struct plain plain = { 0 };
	struct dv_buf wrong = local_at(0, 8);
	struct dv_peer peer;

	create_plain(&plain);
	connect_plain_qp(plain.qp, plain.qp);
	EXPECT_OK(dv_cq_attach(&plain.cq, plain.verbs_cq));
	EXPECT_OK(dv_sq_attach(&plain.sq, plain.qp, &plain.cq));
	EXPECT_OK(dv_peer_init(&peer, &plain.sq, plain.ah, plain.qp->qp_num, SETUP_QKEY));
	wrong.lkey ^= 0x777700;
	EXPECT_OK(dv_sq_write(&plain.sq, &peer, wrong, remote_at(64), 1, 0));
	dv_sq_ring(&plain.sq);
	ck_assert_uint_eq(wait_for(&plain.cq).status, IBV_WC_LOC_PROT_ERR);
	EXPECT_OK(dv_sq_reset(&plain.sq));
	test_fill(bytes_at(0), 8, 1);
	EXPECT_OK(dv_sq_write(&plain.sq, &peer, local_at(0, 8), remote_at(64), 2, 0));
	dv_sq_ring(&plain.sq);
	expect_success(&plain.cq, DV_SENT, 2);
	test_expect_filled(bytes_at(64), 8, 1);
	destroy_plain(&plain);
}
END_TEST

void add_lifetime_cases(Suite *suite)
{
	TCase *tcase = add_case(suite, "lifetime");

	tcase_add_test(tcase, queues_that_the_program_made_carry_traffic);
	tcase_add_test(tcase, ownership_is_exclusive);
	tcase_add_test(tcase, a_used_cq_is_refused);
	tcase_add_test(tcase, a_reused_qp_number_gets_no_stale_completion);
	tcase_add_test(tcase, many_queues_share_a_cq_until_it_is_promised_away);
	tcase_add_test(tcase, a_qp_that_the_program_made_is_reset_to_its_own_settings);
	tcase_add_loop_test(tcase, a_reset_brings_a_failed_queue_back, 0, TRANSPORTS);
}
