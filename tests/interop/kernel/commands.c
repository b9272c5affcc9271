/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A real kernel judges the providers' commands, by ioctl and by write(). Where it can, a test
 * proves an object right by moving data through it.
 */
#include "rxe.h"

enum {
	PORT = 1,
	DEPTH = 8,
	SIZE = 1000,
	LANDING = 2048, /* where in the memory data arrives */
	GRH_SIZE = 40,
	IOVA = 0x7000000,
	QKEY = 0x1234,
	PSN = 0x4321,
};

static _Alignas(4096) uint8_t memory[4096];
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd pd;
static struct provider_mr mr;
static struct rxe_cq send_cq, recv_cq;
static struct ibv_ah_attr to_self = { .is_global = 1, .port_num = PORT, .grh.traffic_class = 0x28 };

/* The kernel adds the link's address to the table in the background. */
static void find_ipv4_gid(void)
{
	union ibv_gid *gid = &to_self.grh.dgid;

	for (unsigned int turns = 0; !IN6_IS_ADDR_V4MAPPED(gid->raw); test_pause(&turns, "a GID")) {
		to_self.grh.sgid_index = turns % 4;
		SUCCEEDS(ibv_query_gid(context, PORT, to_self.grh.sgid_index, gid));
	}
}

static void set_up(bool by_write)
{
	context = rxe_open(by_write);
	find_ipv4_gid();
	pd.context = context;
	SUCCEEDS(cmd_alloc_pd(context, &pd, NULL));
	SUCCEEDS(cmd_reg_mr(&pd, &mr, memory, sizeof(memory), IOVA, TEST_ALL_ACCESS));
	mr.ibv.context = context;
	channel = ibv_create_comp_channel(context);
	ck_assert_ptr_nonnull(channel);
	rxe_create_cq(context, &send_cq, DEPTH, NULL);
	rxe_create_cq(context, &recv_cq, DEPTH, channel);
	test_fill(memory, SIZE, 1);
}

/* The kernel refuses each of these while an object that the test should have destroyed uses it. */
static void tear_down(bool by_write)
{
	SUCCEEDS(cmd_destroy_cq(&send_cq.ibv));
	SUCCEEDS(cmd_destroy_cq(&recv_cq.ibv));
	ck_assert_int_eq(cmd_dealloc_pd(&pd), EBUSY);
	SUCCEEDS(cmd_dereg_mr(&mr.ibv));
	SUCCEEDS(cmd_dealloc_pd(&pd));
	ck_assert_int_eq(to_provider_context(context)->no_ioctls, by_write);
	/* A method that the kernel did not understand would have fallen back without a word. */
	for (size_t i = 0; i < TEST_COUNT(to_provider_context(context)->missing_methods); i++)
		ck_assert_uint_eq(to_provider_context(context)->missing_methods[i], 0);
	SUCCEEDS(ibv_close_device(context));
}

static struct rxe_sge range(size_t offset, uint32_t length)
{
	return (struct rxe_sge){ IOVA + offset, length, mr.ibv.lkey };
}

static void create_qp(struct rxe_qp *qp, enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr_ex attr = { .send_cq = &send_cq.ibv,
					    .recv_cq = &recv_cq.ibv,
					    .srq = srq,
					    .cap = { DEPTH, DEPTH, 1, 1, 0 },
					    .qp_type = type,
					    .sq_sig_all = 1,
					    .comp_mask = IBV_QP_INIT_ATTR_PD,
					    .pd = &pd };

	rxe_create_qp(qp, &attr);
	ck_assert_uint_ge(attr.cap.max_send_wr, DEPTH);
}

static void move_to(struct rxe_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	SUCCEEDS(cmd_modify_qp(&qp->ibv, attr, IBV_QP_STATE | mask));
}

/* No two values are alike, so that a field in the wrong place shows. */
static struct ibv_qp_attr connect_to(struct rxe_qp *qp, const struct rxe_qp *other)
{
	struct ibv_qp_attr attr = { .port_num = PORT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .ah_attr = to_self,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = other->ibv.qp_num,
				    .rq_psn = PSN + other->ibv.qp_num,
				    .sq_psn = PSN + qp->ibv.qp_num,
				    .max_dest_rd_atomic = 8,
				    .max_rd_atomic = 4,
				    .min_rnr_timer = 12,
				    .timeout = 20,
				    .retry_cnt = 5,
				    .rnr_retry = 6 };

	move_to(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_to(qp, &attr, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_to(qp, &attr, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			IBV_QP_RNR_RETRY);
	return attr;
}

static struct ib_uverbs_wc complete(struct rxe_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	const struct ib_uverbs_wc completion = rxe_wait(cq);

	ck_assert_uint_eq(completion.status, status);
	ck_assert_uint_eq(completion.wr_id, id);
	return completion;
}

static void expect_event(enum ibv_event_type type, const void *object)
{
	struct ibv_async_event event;

	SUCCEEDS(ibv_get_async_event(context, &event));
	ck_assert_int_eq(event.event_type, type);
	ck_assert_ptr_eq(event.element.qp, object);
	ibv_ack_async_event(&event);
}

START_TEST(device_and_port_are_as_the_driver_defines_them)
{
	struct ibv_device_attr_ex device;
	struct ibv_port_attr port;
	uint64_t firmware;

	set_up(_i);
	for (int extended = 0; extended < 2; extended++) {
		memset(&device, 0xff, sizeof(device));
		SUCCEEDS(cmd_query_device(context, NULL, &device,
					  extended ? sizeof(device) : sizeof(device.orig_attr),
					  &firmware, NULL));
		ck_assert_uint_eq(device.orig_attr.node_guid, ibv_get_device_guid(context->device));
		ck_assert_int_eq(device.orig_attr.max_sge_rd, 32);
		ck_assert_int_eq(device.orig_attr.phys_port_cnt, 1);
	}
	SUCCEEDS(cmd_query_port(context, PORT, &port));
	ck_assert_int_eq(port.state, IBV_PORT_ACTIVE);
	ck_assert_int_eq(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	ck_assert_int_eq(port.active_mtu, IBV_MTU_4096);
	ck_assert_int_eq(cmd_query_port(context, PORT + 1, &port), EINVAL);
	tear_down(_i);
}
END_TEST

#define SAME(field) ck_assert_uint_eq(found.field, set.field)

START_TEST(a_qp_reports_what_was_set)
{
	struct ibv_qp_attr set, found;
	struct ibv_qp_init_attr created;
	struct rxe_qp qp[2];

	set_up(_i);
	create_qp(&qp[0], IBV_QPT_RC, NULL);
	create_qp(&qp[1], IBV_QPT_RC, NULL);
	set = connect_to(&qp[0], &qp[1]);
	SUCCEEDS(cmd_query_qp(&qp[0].ibv, &found, IBV_QP_STATE | IBV_QP_AV | IBV_QP_CAP, &created));
	SAME(qp_state);
	SAME(qp_access_flags);
	SAME(path_mtu);
	SAME(dest_qp_num);
	SAME(rq_psn);
	SAME(sq_psn);
	SAME(max_dest_rd_atomic);
	SAME(max_rd_atomic);
	SAME(min_rnr_timer);
	SAME(timeout);
	SAME(retry_cnt);
	SAME(rnr_retry);
	SAME(ah_attr.grh.sgid_index);
	SAME(ah_attr.grh.traffic_class);
	SAME(ah_attr.grh.dgid.global.interface_id);
	ck_assert_uint_ge(created.cap.max_recv_wr, DEPTH);
	ck_assert_int_eq(cmd_modify_qp(&qp[1].ibv, &set, IBV_QP_STATE), EINVAL);
	ck_assert_int_eq(cmd_destroy_cq(&send_cq.ibv), EBUSY);
	SUCCEEDS(cmd_destroy_qp(&qp[0].ibv));
	SUCCEEDS(cmd_destroy_qp(&qp[1].ibv));
	tear_down(_i);
}
END_TEST

START_TEST(a_write_lands_at_its_iova_if_the_key_allows)
{
	struct rxe_send_wr write = { .wr_id = 7, .opcode = IBV_WR_RDMA_WRITE };
	struct provider_mr read_only;
	struct rxe_qp qp;

	set_up(_i);
	create_qp(&qp, IBV_QPT_RC, NULL);
	connect_to(&qp, &qp);
	write.wr.rdma.remote_addr = IOVA + LANDING;
	write.wr.rdma.rkey = mr.ibv.rkey;
	rxe_post_send(&qp, write, range(0, SIZE));
	complete(&send_cq, 7, IBV_WC_SUCCESS);
	test_expect_filled(memory + LANDING, SIZE, 1);

	SUCCEEDS(cmd_reg_mr(&pd, &read_only, memory, sizeof(memory), IOVA, IBV_ACCESS_REMOTE_READ));
	read_only.ibv.context = context;
	write.wr.rdma.rkey = read_only.ibv.rkey;
	test_fill(memory, SIZE, 2);
	rxe_post_send(&qp, write, range(0, SIZE));
	ck_assert_uint_ne(rxe_wait(&send_cq).status, IBV_WC_SUCCESS);
	test_expect_filled(memory + LANDING, SIZE, 1);
	SUCCEEDS(cmd_destroy_qp(&qp.ibv));
	SUCCEEDS(cmd_dereg_mr(&read_only.ibv));
	tear_down(_i);
}
END_TEST

START_TEST(a_datagram_follows_its_ah_and_raises_an_event)
{
	struct ibv_qp_attr attr = { .port_num = PORT, .qkey = QKEY };
	struct rxe_send_wr send = { .wr_id = 1, .opcode = IBV_WR_SEND };
	struct rxe_create_ah_resp reply;
	struct ibv_ah ah = { 0 };
	struct ibv_cq *woken;
	struct rxe_qp qp;
	void *cq_context;

	set_up(_i);
	create_qp(&qp, IBV_QPT_UD, NULL);
	move_to(&qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	move_to(&qp, &attr, IBV_QPS_RTR, 0);
	move_to(&qp, &attr, IBV_QPS_RTS, IBV_QP_SQ_PSN);
	SUCCEEDS(cmd_create_ah(&pd, &ah, &to_self, &(struct udata){ UDATA_OUT(&reply) }));
	ah.context = context;

	rxe_post_receive(qp.receives, 2, range(LANDING, GRH_SIZE + SIZE));
	rxe_arm(&recv_cq);
	send.wr.ud.remote_qpn = qp.ibv.qp_num;
	send.wr.ud.remote_qkey = QKEY;
	send.wr.ud.ah_num = reply.ah_num;
	rxe_post_send(&qp, send, range(0, SIZE));
	complete(&send_cq, 1, IBV_WC_SUCCESS);
	ck_assert_uint_eq(complete(&recv_cq, 2, IBV_WC_SUCCESS).src_qp, qp.ibv.qp_num);
	test_expect_filled(memory + LANDING + GRH_SIZE, SIZE, 1);
	/* The second half of the GRH is the IPv4 header, whose byte 1 is the traffic class. */
	ck_assert_uint_eq(memory[LANDING + GRH_SIZE / 2 + 1], to_self.grh.traffic_class);

	SUCCEEDS(ibv_get_cq_event(channel, &woken, &cq_context));
	ck_assert_ptr_eq(woken, &recv_cq.ibv);
	ibv_ack_cq_events(woken, 1);
	SUCCEEDS(cmd_destroy_ah(&ah));
	SUCCEEDS(cmd_destroy_qp(&qp.ibv));
	tear_down(_i);
}
END_TEST

/* The limit is set at creation: to modify an SRQ, this driver wants data that ours never send. */
START_TEST(an_srq_reports_its_limit_and_a_qp_that_it_has_drained)
{
	struct ibv_srq_attr sizes = { .max_wr = DEPTH, .max_sge = 2, .srq_limit = 3 }, found;
	struct ibv_qp_attr attr;
	struct rxe_srq srq;
	struct rxe_qp qp;

	set_up(_i);
	rxe_create_srq(&pd, &srq, &sizes);
	for (uint64_t id = 0; id < 3; id++)
		rxe_post_receive(srq.ring, id, range(LANDING, SIZE));
	SUCCEEDS(cmd_query_srq(&srq.ibv, &found));
	ck_assert(found.max_wr >= DEPTH && found.max_sge == 2 && found.srq_limit == 3);

	create_qp(&qp, IBV_QPT_RC, &srq.ibv);
	attr = connect_to(&qp, &qp);
	rxe_post_send(&qp, (struct rxe_send_wr){ .wr_id = 9, .opcode = IBV_WR_SEND },
		      range(0, SIZE));
	complete(&send_cq, 9, IBV_WC_SUCCESS);
	complete(&recv_cq, 0, IBV_WC_SUCCESS);
	test_expect_filled(memory + LANDING, SIZE, 1);
	expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, &srq.ibv);
	move_to(&qp, &attr, IBV_QPS_SQD, 0);
	expect_event(IBV_EVENT_SQ_DRAINED, &qp.ibv);

	ck_assert_int_eq(cmd_destroy_srq(&srq.ibv), EBUSY);
	SUCCEEDS(cmd_destroy_qp(&qp.ibv));
	SUCCEEDS(cmd_destroy_srq(&srq.ibv));
	tear_down(_i);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("commands on a real kernel");
	TCase *tests = tcase_create("rxe");

	tcase_add_loop_test(tests, device_and_port_are_as_the_driver_defines_them, 0, 2);
	tcase_add_loop_test(tests, a_qp_reports_what_was_set, 0, 2);
	tcase_add_loop_test(tests, a_write_lands_at_its_iova_if_the_key_allows, 0, 2);
	tcase_add_loop_test(tests, a_datagram_follows_its_ah_and_raises_an_event, 0, 2);
	tcase_add_loop_test(tests, an_srq_reports_its_limit_and_a_qp_that_it_has_drained, 0, 2);
	tcase_set_timeout(tests, 20);
	suite_add_tcase(suite, tests);
	return suite;
}
