/* SPDX-License-Identifier: BSD-2-Clause */
/* Attributes, domains, memory regions, and efadv structs of other sizes than ours. */
#include "suite.h"

START_TEST(device_and_port_are_described)
{
	struct ibv_device_attr_ex all;
	struct ibv_device_attr basic;
	struct ibv_port_attr port;

	ck_assert_int_eq(ibv_query_device(near.context, &basic), 0);
	ck_assert_int_eq(ibv_query_device_ex(near.context, NULL, &all), 0);
	ck_assert(basic.vendor_id == 0x1d0f && basic.max_qp == 256 && basic.phys_port_cnt == 1);
	ck_assert(all.orig_attr.max_qp_wr == 4096 && all.phys_port_cnt_ex == 1);
	ck_assert_str_eq(basic.fw_ver, "0.0.0.0");
	ck_assert_int_eq(ibv_query_port(near.context, 1, &port), 0);
	ck_assert(port.state == IBV_PORT_ACTIVE && port.max_msg_sz == 8928 &&
		  port.gid_tbl_len == 1);
	ck_assert_int_eq(ibv_query_port(near.context, 2, &port), EINVAL);
	ck_assert(efa_device.max_sq_wr == 4096 && efa_device.max_rq_wr == 32768);
	ck_assert(efa_device.max_rq_sge == 3 && efa_device.max_rdma_size == 1 << 30);
}
END_TEST

START_TEST(port_speed_is_reported)
{
	uint64_t speed = 0;

	ck_assert_int_eq(LATE_VERB(ibv_query_port_speed)(near.context, 1, &speed), 0);
	ck_assert_uint_gt(speed, 0);
}
END_TEST

START_TEST(qp_reports_what_it_was_given)
{
	struct ibv_qp_init_attr init, basic = { .qp_type = IBV_QPT_DRIVER,
						.qp_context = &near,
						.send_cq = near.cq,
						.recv_cq = near.cq,
						.cap = { 100, 5, 1, 1, 16 } };
	struct ibv_qp *qp = efadv_create_driver_qp(near.pd, &basic, EFADV_QP_DRIVER_TYPE_SRD);
	struct ibv_qp_attr attr;

	ck_assert(qp && qp->qp_context == &near && qp->pd == near.pd && qp->state == IBV_QPS_RESET);
	ck_assert(basic.cap.max_send_wr == 128 && basic.cap.max_recv_wr == 8);
	bring_to_rts(qp, 3);
	ck_assert(!ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_CAP | IBV_QP_RNR_RETRY, &init));
	ck_assert(attr.qp_state == IBV_QPS_RTS && attr.rnr_retry == 3 && init.send_cq == near.cq);
	ck_assert_mem_eq(&init.cap, &basic.cap, sizeof(init.cap));
	attr.qp_state = IBV_QPS_RTR;
	ck_assert_int_eq(ibv_modify_qp(qp, &attr, IBV_QP_STATE), EINVAL);
	expect_text("from RTS to RTR");
	ck_assert_int_eq(ibv_destroy_cq(near.cq), EBUSY);
	ck_assert_int_eq(ibv_destroy_qp(qp), 0);
}
END_TEST

static void expect_qp_refusal(struct ibv_qp_init_attr_ex attr, int err, const char *words)
{
	struct efadv_qp_init_attr efa_attr = { 0 };

	ck_assert_ptr_null(efadv_create_qp_ex(near.context, &attr, &efa_attr, sizeof(efa_attr)));
	ck_assert_int_eq(errno, err);
	expect_text(words);
}

START_TEST(qp_beyond_the_device_is_refused)
{
	const struct ibv_qp_init_attr_ex good = qp_attr(&(struct qp_options){ 0 });
	struct ibv_qp_init_attr_ex attr = good;

	attr.cap.max_send_wr = 4097;
	expect_qp_refusal(attr, EINVAL, "max_send_wr 4097 is over the limit of 4096");
	attr.cap.max_send_sge = 3;
	expect_qp_refusal(attr, EINVAL, "max_send_sge 3 is over the limit of 2");
	attr.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP;
	expect_qp_refusal(attr, EOPNOTSUPP, "send_ops_flags");
	attr = good;
	attr.cap.max_inline_data = 81;
	expect_qp_refusal(attr, EINVAL, "max_inline_data 81");
	attr.recv_cq = NULL;
	expect_qp_refusal(attr, EINVAL, "recv_cq is NULL");
}
END_TEST

START_TEST(depth_calls_give_the_deepest_queue_that_can_be_made)
{
	struct efadv_sq_depth_attr sq = { .max_send_sge = 2,
					  .max_inline_data =
						  _i ? efa_device.inline_buf_size_ex : 0 };
	struct efadv_rq_depth_attr rq = { .max_recv_sge = 3 };
	struct ibv_qp_init_attr_ex attr = qp_attr(&(struct qp_options){ 0 });

	attr.cap.max_inline_data = sq.max_inline_data;
	attr.cap.max_send_wr = LATE(efadv_get_max_sq_depth)(near.context, &sq, sizeof(sq));
	attr.cap.max_recv_wr = LATE(efadv_get_max_rq_depth)(near.context, &rq, sizeof(rq));
	ck_assert_uint_eq(attr.cap.max_send_wr, _i && run_has("wide") ? 2048 : 4096);
	ck_assert_uint_eq(attr.cap.max_recv_wr, 32768 / 3);
	make_qp_from(&attr, &(struct efadv_qp_init_attr){ 0 });
	attr.cap.max_recv_wr++;
	expect_qp_refusal(attr, EINVAL, "limit of 10922 with max_recv_sge 3");
	rq.max_recv_sge = 4;
	ck_assert_int_eq(LATE(efadv_get_max_rq_depth)(near.context, &rq, sizeof(rq)), -EINVAL);
}
END_TEST

START_TEST(domains_outlive_their_users)
{
	struct ibv_parent_domain_init_attr attr = { .pd = make_pd() };
	struct ibv_pd *parent;
	struct ibv_qp *qp;

	attr.td = ibv_alloc_td(near.context, &(struct ibv_td_init_attr){ 0 });
	parent = ibv_alloc_parent_domain(near.context, &attr);
	ck_assert(attr.td && parent);
	qp = make_qp(.pd = parent);
	ck_assert_int_eq(ibv_dealloc_pd(parent), EBUSY);
	discard(qp);
	ck_assert_int_eq(ibv_dealloc_pd(attr.pd), EBUSY);
	ck_assert_int_eq(ibv_dealloc_td(attr.td), EBUSY);
	attr.pd = parent;
	ck_assert(!ibv_alloc_parent_domain(near.context, &attr) && errno == EINVAL);
	ck_assert(!ibv_dealloc_pd(parent) && !ibv_dealloc_td(attr.td));
}
END_TEST

enum {
	IOVA = 1 << 30,
	READABLE = IBV_ACCESS_REMOTE_READ
};

/* The region must start with the bytes of the source. */
static void expect_readable_at_iova(struct ibv_mr *mr)
{
	struct ibv_qp *qp = make_qp();
	struct ibv_qp_ex *session = start_session(qp, 1);

	ck_assert_ptr_nonnull(mr);
	memset(target_area, 0, 100);
	ibv_wr_rdma_read(session, mr->rkey, IOVA + 10);
	ibv_wr_set_sge(session, near.mr->lkey, (uintptr_t)target_area, 100);
	ck_assert_int_eq(finish_session(session, qp), 0);
	expect(near.cq, IBV_WC_SUCCESS);
	ck_assert_mem_eq(target_area, source_area + 10, 100);
	ck_assert_int_eq(ibv_dereg_mr(mr), 0);
}

START_TEST(region_is_addressed_by_its_iova)
{
	expect_readable_at_iova(ibv_reg_mr_iova2(near.pd, source_area, 4096, IOVA,
						 READABLE | IBV_ACCESS_RELAXED_ORDERING));
}
END_TEST

START_TEST(dmabuf_is_registered)
{
	struct dmabuf memory = make_dmabuf();

	memcpy(memory.bytes + AREA_SIZE / 2, source_area, 4096);
	expect_readable_at_iova(
		ibv_reg_dmabuf_mr(near.pd, AREA_SIZE / 2, 4096, IOVA, memory.fd, READABLE));
}
END_TEST

START_TEST(extended_registration_takes_memory_or_a_dmabuf)
{
	struct dmabuf memory = make_dmabuf();
	struct recent_mr_init_attr attr = { 4096, READABLE,    RECENT_MR_ADDR | RECENT_MR_IOVA,
					    IOVA, source_area, memory.fd,
					    0 };

	expect_readable_at_iova(LATE_VERB(ibv_reg_mr_ex)(near.pd, &attr));
	memcpy(memory.bytes, source_area, 4096);
	attr.comp_mask = RECENT_MR_FD | RECENT_MR_FD_OFFSET | RECENT_MR_IOVA;
	expect_readable_at_iova(LATE_VERB(ibv_reg_mr_ex)(near.pd, &attr));
	attr.comp_mask = RECENT_MR_IOVA;
	ck_assert(!LATE_VERB(ibv_reg_mr_ex)(near.pd, &attr) && errno == EINVAL);
}
END_TEST

START_TEST(region_reports_its_interconnects)
{
	struct efadv_mr_attr attr;

	memset(&attr, 0xff, sizeof(attr));
	ck_assert_int_eq(LATE(efadv_query_mr)(near.mr, &attr, sizeof(attr)), 0);
	ck_assert(!attr.comp_mask && attr.ic_id_validity <= 7);
	ck_assert_int_eq(LATE(efadv_query_mr)(near.mr, &attr, 8), EINVAL);
}
END_TEST

START_TEST(query_fills_exactly_inlen)
{
	const size_t oldest = offsetof(struct efadv_device_attr, device_caps);
	struct {
		struct efadv_device_attr attr;
		uint64_t later[2];
	} out;

	memset(&out, 0xff, sizeof(out));
	ck_assert_int_eq(efadv_query_device(near.context, &out.attr, oldest - 4), EINVAL);
	expect_text("inlen 20");
	ck_assert_int_eq(efadv_query_device(near.context, &out.attr, oldest), 0);
	ck_assert(out.attr.inline_buf_size == 32 && out.attr.device_caps == UINT32_MAX);
	ck_assert_int_eq(efadv_query_device(near.context, &out.attr, oldest + 4), 0);
	ck_assert(!(out.attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ));
	ck_assert_int_eq(efadv_query_device(near.context, &out.attr, sizeof(out) - 8), 0);
	ck_assert(out.attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ);
	ck_assert(out.later[0] == 0 && out.later[1] == UINT64_MAX);
}
END_TEST

START_TEST(input_is_read_exactly_to_inlen)
{
	struct ibv_qp_init_attr_ex attr = qp_attr(&(struct qp_options){ 0 });
	struct {
		struct efadv_qp_init_attr attr;
		uint64_t later;
	} in = { .attr.wr_flags = UINT64_MAX };
	struct ibv_qp *qp = efadv_create_qp_ex(near.context, &attr, &in.attr,
					       offsetof(struct efadv_qp_init_attr, wr_flags));

	ck_assert(qp && !ibv_destroy_qp(qp));
	in.attr.wr_flags = 0;
	qp = efadv_create_qp_ex(near.context, &attr, &in.attr, sizeof(in));
	ck_assert(qp && !ibv_destroy_qp(qp));
	in.later = 1;
	ck_assert(!efadv_create_qp_ex(near.context, &attr, &in.attr, sizeof(in)) &&
		  errno == EINVAL);
	expect_text("are not zero");
}
END_TEST

START_TEST(failed_registration_names_the_memlock_limit)
{
	ck_assert_ptr_null(ibv_reg_mr(near.pd, (void *)4096, 4096, IBV_ACCESS_LOCAL_WRITE));
	expect_text("4096 bytes at 0x1000");
	expect_text("memlock limit (ulimit -l) is");
}
END_TEST

void add_device_tests(Suite *suite)
{
	TCase *tests = add_rig_case(suite, "device");
	const bool current_provider = provider_is_current();

	tcase_add_test(tests, device_and_port_are_described);
	tcase_add_test(tests, qp_reports_what_it_was_given);
	tcase_add_test(tests, qp_beyond_the_device_is_refused);
	tcase_add_test(tests, region_is_addressed_by_its_iova);
	tcase_add_test(tests, query_fills_exactly_inlen);
	tcase_add_test(tests, failed_registration_names_the_memlock_limit);
	test_add_loop_if(current_provider, tests,
			 depth_calls_give_the_deepest_queue_that_can_be_made, 2);
	test_add_if(current_provider, tests, domains_outlive_their_users);
	test_add_if(current_provider, tests, input_is_read_exactly_to_inlen);
	test_add_if(current_provider && run_has("ioctl"), tests, dmabuf_is_registered);
	test_add_if(current_provider && run_has("ioctl"), tests, region_reports_its_interconnects);
	test_add_if(current_provider && run_has("ioctl") && LATE_VERB(ibv_reg_mr_ex), tests,
		    extended_registration_takes_memory_or_a_dmabuf);
	test_add_if(current_provider && run_has("ioctl") && LATE_VERB(ibv_query_port_speed), tests,
		    port_speed_is_reported);
}
