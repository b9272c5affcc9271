/* SPDX-License-Identifier: BSD-2-Clause */
/* UD: addressing, the GRH, loss, and multicast. */
#include "model.h"

static void open_ud(void)
{
	const struct shape ud = { .type = IBV_QPT_UD };

	open_ends(ud, ud);
	test_fill(near.buffer, 5000, 1);
}

static void send_to(struct ibv_ah_attr *address, uint32_t qpn, uint32_t qkey, uint32_t length,
		    enum ibv_wc_status status)
{
	struct ibv_sge sge = bytes_at(&near, 0, length);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge);

	ck_assert((wr.wr.ud.ah = ibv_create_ah(near.pd, address)));
	wr.wr.ud.remote_qpn = qpn;
	wr.wr.ud.remote_qkey = qkey;
	perform(wr, status);
	ck_assert_int_eq(ibv_destroy_ah(wr.wr.ud.ah), 0);
}

static struct ibv_wc expect_datagram(struct end *end, uint32_t length)
{
	struct ibv_wc wc = expect(end->cq, IBV_WC_SUCCESS);

	ck_assert_uint_eq(wc.byte_len, GRH_SIZE + length);
	ck_assert_uint_eq(wc.src_qp, near.qp->qp_num);
	ck_assert_mem_eq(end->buffer + BUFFER_SIZE / 2 + GRH_SIZE, near.buffer, length);
	return wc;
}

static void post_room(struct end *end)
{
	post_receive(end, 0, bytes_at(end, BUFFER_SIZE / 2, 5000));
}

/* On InfiniBand without and with a GRH; on RoCE from each kind of GID. */
START_TEST(a_completion_and_its_grh_lead_back_to_the_sender)
{
	struct ibv_ah_attr there, back;
	union ibv_gid source;
	struct ibv_wc wc;

	open_ud();
	there = far.address;
	there.is_global |= _i % 2;
	there.sl = 3;
	there.grh.sgid_index = far.roce ? _i : 0;
	ck_assert(!ibv_query_gid(far.context, 1, there.grh.sgid_index, &there.grh.dgid));
	ck_assert(!ibv_query_gid(near.context, 1, there.grh.sgid_index, &source));
	post_room(&far);
	send_to(&there, far.qp->qp_num, QKEY, 10, IBV_WC_SUCCESS);
	wc = expect_datagram(&far, 10);

	ck_assert_int_eq(!!(wc.wc_flags & IBV_WC_GRH), there.is_global);
	ck_assert(!ibv_init_ah_from_wc(far.context, 1, &wc, (void *)(far.buffer + BUFFER_SIZE / 2),
				       &back));
	if (there.is_global) {
		ck_assert_mem_eq(&back.grh.dgid, &source, sizeof(source));
		ck_assert_int_eq(back.grh.sgid_index, there.grh.sgid_index);
	}
	ck_assert(far.roce || (back.dlid == near.address.dlid && back.sl == 3));
}

START_TEST(what_cannot_be_delivered_is_lost_silently)
{
	open_ud();
	send_to(&far.address, far.qp->qp_num, QKEY, 1, IBV_WC_SUCCESS);
	post_room(&far);
	send_to(&far.address, far.qp->qp_num, QKEY + 1, 2, IBV_WC_SUCCESS);
	send_to(&far.address, far.qp->qp_num + 1, QKEY, 3, IBV_WC_SUCCESS);
	/* The top bit asks for the sender's own Q_Key. */
	send_to(&far.address, far.qp->qp_num, UINT32_C(1) << 31, 4096, IBV_WC_SUCCESS);
	expect_datagram(&far, 4096);
}

START_TEST(a_datagram_over_the_mtu_stops_only_the_send_queue)
{
	open_ud();
	send_to(&far.address, far.qp->qp_num, QKEY, 4097, IBV_WC_LOC_LEN_ERR);
	ck_assert_int_eq(state_of(near.qp), IBV_QPS_SQE);
	post_room(&near);
	send_to(&near.address, near.qp->qp_num, QKEY, 1, IBV_WC_WR_FLUSH_ERR);
	move_to(near.qp, IBV_QPS_RTS);
	post_room(&far);
	send_to(&far.address, far.qp->qp_num, QKEY, 2, IBV_WC_SUCCESS);
	expect_datagram(&far, 2);
	test_expect_empty(near.cq);
}

START_TEST(a_receive_needs_room_for_the_grh)
{
	open_ud();
	post_receive(&far, 0, bytes_at(&far, 0, GRH_SIZE + 9));
	send_to(&far.address, far.qp->qp_num, QKEY, 10, IBV_WC_SUCCESS);
	expect(far.cq, IBV_WC_LOC_LEN_ERR);
}

START_TEST(multicast_reaches_every_member)
{
	struct ibv_ah_attr group = { .port_num = 1, .is_global = 1, .dlid = 0xc001 };
	const union ibv_gid *gid = &group.grh.dgid;
	struct end third;

	group.grh.dgid = (union ibv_gid){ .raw = { 0xff, 0x0e, [15] = 7 } };
	open_ud();
	open_end(&third, 0, far.shape);
	ck_assert_int_eq(ibv_attach_mcast(far.qp, &far.address.grh.dgid, group.dlid), EINVAL);
	ck_assert_int_eq(ibv_attach_mcast(far.qp, gid, group.dlid), 0);
	ck_assert_int_eq(ibv_attach_mcast(third.qp, gid, group.dlid), 0);
	ck_assert_int_eq(ibv_attach_mcast(third.qp, gid, group.dlid), 0);
	ck_assert_int_eq(ibv_destroy_qp(third.qp), EBUSY);
	for (int i = 0; i < 2; i++) {
		post_room(&far);
		post_room(&third);
	}
	send_to(&group, 0xffffff, QKEY, 50, IBV_WC_SUCCESS);
	expect_datagram(&far, 50);
	expect_datagram(&third, 50);

	ck_assert_int_eq(ibv_detach_mcast(third.qp, gid, group.dlid), 0);
	ck_assert_int_eq(ibv_detach_mcast(third.qp, gid, group.dlid), EINVAL);
	send_to(&group, 0xffffff, QKEY, 60, IBV_WC_SUCCESS);
	expect_datagram(&far, 60);
	test_expect_empty(third.cq);
	ck_assert_int_eq(ibv_detach_mcast(far.qp, gid, group.dlid), 0);
	close_end(&third);
}

void add_datagram_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "datagram");

	tcase_add_loop_test(tests, a_completion_and_its_grh_lead_back_to_the_sender, 0, 4);
	tcase_add_test(tests, what_cannot_be_delivered_is_lost_silently);
	tcase_add_test(tests, a_datagram_over_the_mtu_stops_only_the_send_queue);
	tcase_add_test(tests, a_receive_needs_room_for_the_grh);
	tcase_add_test(tests, multicast_reaches_every_member);
}
