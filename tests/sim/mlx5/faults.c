/* SPDX-License-Identifier: BSD-2-Clause */
/* What each --fault looks like to a program. CK_RUN_CASE picks the case that goes with it. */
#include "model.h"

enum {
	MESSAGES = 100,
};

/* Delays and RNRs, which RC hides. */
START_TEST(hidden)
{
	open_ends((struct shape){ .depth = MESSAGES }, (struct shape){ .depth = MESSAGES });
	test_fill(near.buffer, MESSAGES * 100, 1);
	for (int i = 0; i < MESSAGES; i++)
		post_receive(&far, i, bytes_at(&far, i * 100, 100));
	for (int i = 0; i < MESSAGES; i++) {
		struct ibv_sge sge = bytes_at(&near, i * 100, 100);

		perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	}
	for (int i = 0; i < MESSAGES; i++)
		ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).wr_id, i);
	test_expect_filled(far.buffer, MESSAGES * 100, 1);
}

START_TEST(rnr)
{
	open_ends((struct shape){ .limited_retries = true }, (struct shape){ 0 });
	post_receive(&far, 0, bytes_at(&far, 0, 8));
	perform(request(IBV_WR_SEND, NULL), IBV_WC_RNR_RETRY_EXC_ERR);
}

START_TEST(unreachable)
{
	open_reliable();
	perform(request(IBV_WR_RDMA_WRITE, NULL), IBV_WC_RETRY_EXC_ERR);
}

START_TEST(ud_loss)
{
	const struct shape ud = { .type = IBV_QPT_UD, .depth = MESSAGES };
	struct ibv_wc arrived[MESSAGES];
	struct ibv_send_wr wr;
	int count;

	open_ends(ud, ud);
	wr = request(IBV_WR_SEND, NULL);
	ck_assert((wr.wr.ud.ah = ibv_create_ah(near.pd, &far.address)));
	wr.wr.ud.remote_qpn = far.qp->qp_num;
	wr.wr.ud.remote_qkey = QKEY;
	for (int i = 0; i < MESSAGES; i++) {
		post_receive(&far, i, bytes_at(&far, 0, GRH_SIZE));
		perform(wr, IBV_WC_SUCCESS);
	}
	count = ibv_poll_cq(far.cq, MESSAGES, arrived);
	ck_assert(count > MESSAGES / 4 && count < 3 * MESSAGES / 4);
	ck_assert_int_eq(ibv_destroy_ah(wr.wr.ud.ah), 0);
}

/* Both come with one doorbell. */
static void second_write_fails(enum ibv_wc_status status)
{
	struct ibv_send_wr second = request(IBV_WR_RDMA_WRITE, NULL), first = second;

	first.next = &second;
	perform(first, IBV_WC_SUCCESS);
	expect(near.cq, status);
}

START_TEST(port_goes_down)
{
	open_reliable();
	second_write_fails(IBV_WC_RETRY_EXC_ERR);
	test_expect_event(near.context, IBV_EVENT_PORT_ERR);
}

START_TEST(device_fails)
{
	const union ibv_gid group = { .raw = { 0xff, 0x0e } };
	struct end member;

	open_device(&member, 0, (struct shape){ .type = IBV_QPT_UD });
	member.qp = create_qp(&member);
	ck_assert_int_eq(ibv_attach_mcast(member.qp, &group, 0xc001), 0);
	open_reliable();
	post_receive(&near, 9, bytes_at(&near, 0, 8));
	second_write_fails(IBV_WC_WR_FLUSH_ERR);
	test_expect_event(near.context, IBV_EVENT_DEVICE_FATAL);
	ck_assert_uint_eq(expect(near.cq, IBV_WC_WR_FLUSH_ERR).wr_id, 9);
	post(far.qp, request(IBV_WR_RDMA_WRITE, NULL));
	expect(far.cq, IBV_WC_RETRY_EXC_ERR);
	/* All that it holds can still be freed. */
	ck_assert_int_eq(ibv_detach_mcast(member.qp, &group, 0xc001), 0);
	close_end(&member);
}

void add_fault_tests(Suite *suite)
{
	const TTest *const tests[] = { hidden,	       rnr,	    unreachable, ud_loss,
				       port_goes_down, device_fails };

	for (int i = 0; i < COUNT(tests); i++)
		tcase_add_test(add_case(suite, tests[i]->name), tests[i]);
}
