/* SPDX-License-Identifier: BSD-2-Clause */
/* What the simulated kernel driver reports, and what it refuses. */
#include "model.h"

START_TEST(the_device_looks_like_its_card)
{
	struct ibv_device_attr_ex attr;

	open_device(&near, 0, (struct shape){ 0 });
	ck_assert_int_eq(ibv_query_device_ex(near.context, NULL, &attr), 0);
	ck_assert_str_eq(attr.orig_attr.fw_ver, near.roce ? "22.36.1010" : "20.37.1700");
	ck_assert_int_eq(attr.orig_attr.vendor_part_id, near.roce ? 4125 : 4123);
	ck_assert_int_eq(attr.orig_attr.max_sge_rd, 30);
	ck_assert_uint_eq(attr.hca_core_clock, near.roce ? 1000000 : 156250);
}

START_TEST(sizes_past_the_limits_are_refused)
{
	struct ibv_modify_cq_attr moderation = { IBV_CQ_ATTR_MODERATE, { 10, 4096 } };
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 32768, .max_sge = 1 } };

	open_device(&near, 0, (struct shape){ 0 });
	ck_assert(!ibv_create_srq(near.pd, &srq) && errno == EINVAL);
	srq.attr = (struct ibv_srq_attr){ .max_wr = 1, .max_sge = 32 };
	ck_assert(!ibv_create_srq(near.pd, &srq) && errno == EINVAL);
	ck_assert_int_eq(ibv_modify_cq(near.cq, &moderation), EINVAL);
	moderation.moderate.cq_period--;
	ck_assert_int_eq(ibv_modify_cq(near.cq, &moderation), 0);
}

START_TEST(state_changes_are_checked)
{
	const int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	const int rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .pkey_index = 128 };

	open_device(&near, 0, (struct shape){ 0 });
	near.qp = create_qp(&near);
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, init), EINVAL);
	attr.pkey_index = 0;
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, init & ~IBV_QP_PORT), EINVAL);
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, init), 0);

	attr.qp_state = IBV_QPS_RTR;
	attr.ah_attr = near.address;
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, rtr), EINVAL);
	attr.path_mtu = IBV_MTU_1024;
	attr.max_dest_rd_atomic = 17;
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, rtr), EINVAL);
	attr.max_dest_rd_atomic = 16;
	if (near.roce) {
		attr.ah_attr.grh.dgid.raw[15] = 200;
		ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, rtr), ETIMEDOUT);
	}
	attr.ah_attr.is_global = 0;
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, rtr), near.roce ? EINVAL : 0);
}

START_TEST(dc_has_rules_of_its_own)
{
	const int init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	open_device(&near, 0, (struct shape){ .dc = MLX5DV_DCTYPE_DCI });
	open_device(&far, 1, (struct shape){ .dc = MLX5DV_DCTYPE_DCT });
	near.qp = create_qp(&near);
	far.qp = create_qp(&far);
	ck_assert_int_eq(ibv_modify_qp(near.qp, &attr, init | IBV_QP_ACCESS_FLAGS), EINVAL);
	ck_assert_int_eq(ibv_modify_qp(far.qp, &attr, init), EINVAL);
	ck_assert_uint_eq(far.qp->qp_num, 0);
	bring_up(&far, far.qp, &near, 0);
	ck_assert_uint_ne(far.qp->qp_num, 0);
	attr.qp_state = IBV_QPS_ERR;
	ck_assert_int_eq(ibv_modify_qp(far.qp, &attr, IBV_QP_STATE), EINVAL);
}

START_TEST(ece_settles_on_what_the_device_has)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_ece ece;

	open_device(&near, 0, (struct shape){ 0 });
	near.qp = create_qp(&near);
	ck_assert_int_eq(ibv_query_ece(near.qp, &ece), 0);
	ck_assert_uint_eq(ece.options, 0x10000000);
	ece.options |= 0xff;
	ck_assert_int_eq(ibv_set_ece(near.qp, &ece), 0);
	ck_assert(!ibv_modify_qp(near.qp, &attr,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					 IBV_QP_ACCESS_FLAGS));
	ck_assert_int_eq(ibv_query_ece(near.qp, &ece), 0);
	ck_assert_uint_eq(ece.options, 0x10000001);
}

START_TEST(a_thread_domain_gets_a_register_that_works)
{
	struct ibv_parent_domain_init_attr parent = { 0 };
	struct end own;

	open_device(&near, 0, (struct shape){ 0 });
	own = near;
	parent.pd = near.pd;
	ck_assert((parent.td = ibv_alloc_td(near.context, &(struct ibv_td_init_attr){ 0 })));
	ck_assert((own.pd = ibv_alloc_parent_domain(near.context, &parent)));
	own.qp = create_qp(&own);
	bring_up(&own, own.qp, &own, own.qp->qp_num);
	post(own.qp,
	     (struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED });
	expect(own.cq, IBV_WC_SUCCESS);
	ck_assert(!ibv_destroy_qp(own.qp) && !ibv_dealloc_pd(own.pd) && !ibv_dealloc_td(parent.td));
}

void add_command_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "commands");

	tcase_add_test(tests, the_device_looks_like_its_card);
	tcase_add_test(tests, sizes_past_the_limits_are_refused);
	tcase_add_test(tests, state_changes_are_checked);
	tcase_add_test(tests, dc_has_rules_of_its_own);
	tcase_add_test(tests, ece_settles_on_what_the_device_has);
	tcase_add_test(tests, a_thread_domain_gets_a_register_that_works);
}
