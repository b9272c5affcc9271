/* SPDX-License-Identifier: BSD-2-Clause */
/* What only EFA has: wide descriptors, unsolicited writes, the deepest queue. */
#include "pair.h"

#include <dlfcn.h>
#include <infiniband/efadv.h>
#include <search.h>

enum {
	TARGETS = REGION / 2
};

START_TEST(inline_writes_of_every_length_arrive)
{
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);

	attr.flags = DV_CREATE_INLINE_WRITE;
	attr.max_inline = device.max_inline_write;
	open_pair(attr);
	ck_assert_uint_eq(limits.max_inline_write, DV_EFA_WIDE_MAX_INLINE);
	for (uint32_t len = 1; len <= limits.max_inline_write; len++) {
		uint8_t bytes[DV_EFA_WIDE_MAX_INLINE];

		test_fill(bytes, len, len);
		EXPECT_OK(dv_sq_write(&sender.queues.sq, &sender.peer,
				      (struct dv_buf){ (uintptr_t)bytes, len, 0 }, remote_at(0),
				      len, DV_INLINE));
		memset(bytes, 0, sizeof(bytes));
		dv_sq_ring(&sender.queues.sq);
		expect_success(&sender.queues.cq, DV_SENT, len);
		test_expect_filled(bytes_at(0), len, len);
		ck_assert_uint_eq(*bytes_at(len), 0);
	}
}
END_TEST

START_TEST(an_empty_inline_write_names_registered_memory)
{
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);
	const struct dv_efa_wqe *wqe;

	attr.flags = DV_CREATE_INLINE_WRITE;
	open_pair(attr);
	wqe = (const struct dv_efa_wqe *)sender.queues.sq.cursor.at;
	EXPECT_OK(dv_sq_write(&sender.queues.sq, &sender.peer, (struct dv_buf){ 0 }, remote_at(0),
			      1, DV_INLINE));
	ck_assert(!(wqe->ctrl1 & DV_EFA_CTRL1_INLINE) && wqe->rdma.local.addr);
	dv_sq_ring(&sender.queues.sq);
	expect_success(&sender.queues.cq, DV_SENT, 1);
}
END_TEST

START_TEST(an_unsolicited_write_takes_no_receive)
{
	struct efadv_qp_init_attr efa = { .flags = EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV };
	struct ibv_cq *verbs_cq = ibv_create_cq(context, 16 * DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = verbs_cq,
		.recv_cq = verbs_cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = efadv_create_qp_ex(context, &attr, &efa, sizeof(efa));
	struct dv_completion done;
	struct ibv_ah_attr path;
	struct dv_peer peer;
	struct ibv_ah *ah;
	struct dv_cq cq;
	struct dv_sq sq;
	struct dv_rq rq;

	connect_plain_qp(qp, qp);
	EXPECT_OK(path_to_self(context, &path));
	ah = ibv_create_ah(pd, &path);
	EXPECT_OK(dv_cq_attach(&cq, verbs_cq));
	EXPECT_OK(dv_sq_attach(&sq, qp, &cq));
	EXPECT_OK(dv_rq_attach(&rq, qp, &cq));
	EXPECT_REFUSED(dv_peer_init(&peer, &sq, NULL, 1, 1), EINVAL, "address handle");
	EXPECT_REFUSED(dv_peer_init(&peer, &sq, ah, 1 << 16, 1), EINVAL, "16 bits");
	EXPECT_OK(dv_peer_init(&peer, &sq, ah, qp->qp_num, SETUP_QKEY));

	/* The strict simulator completes the first at once; the reset must drop it. */
	for (uint32_t imm = 1; imm <= 2; imm++) {
		EXPECT_OK(dv_sq_reset(&sq));
		EXPECT_OK(dv_sq_write_imm(&sq, &peer, local_at(0, 70000), remote_at(TARGETS), imm,
					  9, DV_UNSIGNALED));
		dv_sq_ring(&sq);
	}
	done = expect_success(&cq, DV_WRITTEN, 0);
	ck_assert_uint_eq(done.flags, DV_HAS_IMM | DV_NO_RECEIVE);
	ck_assert_uint_eq(done.imm, 2);
	ck_assert_uint_eq(done.len, 70000);
	ck_assert_int_eq(dv_cq_poll(&cq, &done, 1), 0);

	dv_sq_detach(&sq);
	dv_rq_detach(&rq);
	EXPECT_OK(dv_cq_detach(&cq));
	EXPECT_OK(ibv_destroy_qp(qp));
	EXPECT_OK(ibv_destroy_ah(ah));
	EXPECT_OK(ibv_destroy_cq(verbs_cq));
}
END_TEST

START_TEST(the_deepest_receive_queue_leaves_room_for_sends)
{
	struct ibv_cq *verbs_cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = verbs_cq,
		.recv_cq = verbs_cq,
		.cap = { DEPTH, 32768, 1, 1, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
	};
	struct ibv_qp *qp = create_reliable_qp(&attr);
	struct dv_cq cq;
	struct dv_sq sq;
	struct dv_rq rq;

	EXPECT_OK(dv_cq_attach(&cq, verbs_cq));
	EXPECT_OK(dv_rq_attach(&rq, qp, &cq));
	EXPECT_OK(dv_sq_attach(&sq, qp, &cq));
	ck_assert_uint_ge(dv_sq_room(&sq), DEPTH);
	dv_sq_detach(&sq);
	dv_rq_detach(&rq);
	EXPECT_OK(dv_cq_detach(&cq));
	EXPECT_OK(ibv_destroy_qp(qp));
	EXPECT_OK(ibv_destroy_cq(verbs_cq));
}
END_TEST

static bool tables_are_full;

/* libdverbs calls this in place of libc's. */
__attribute__((visibility("default"))) void *tsearch(const void *key, void **root,
						     int (*compare)(const void *, const void *))
{
	typeof(&tsearch) real = dlsym(RTLD_NEXT, "tsearch");

	return tables_are_full ? NULL : real(key, root, compare);
}

START_TEST(a_full_table_is_named_by_what_it_holds)
{
	const struct dv_queues_attr attr = usual_attr(DV_RELIABLE);
	struct dv_queues queues;
	struct dv_peer peer;

	tables_are_full = true;
	EXPECT_REFUSED(dv_queues_create(&queues, pd, &attr), ENOMEM, "empty reads and writes");
	tables_are_full = false;
	EXPECT_OK(dv_queues_create(&queues, pd, &attr));
	tables_are_full = true;
	EXPECT_REFUSED(dv_peer_open(&peer, &queues, &queues.address), ENOMEM, "address handles");
	tables_are_full = false;
	EXPECT_OK(dv_queues_destroy(&queues));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("direct on EFA");
	TCase *tcase = add_case(suite, "efa");

	tcase_add_test(tcase, inline_writes_of_every_length_arrive);
	tcase_add_test(tcase, an_empty_inline_write_names_registered_memory);
	tcase_add_test(tcase, an_unsolicited_write_takes_no_receive);
	tcase_add_test(tcase, the_deepest_receive_queue_leaves_room_for_sends);
	tcase_add_test(tcase, a_full_table_is_named_by_what_it_holds);
	return suite;
}
