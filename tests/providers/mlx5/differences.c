/* SPDX-License-Identifier: BSD-2-Clause */
/* One test for each row of the table of differences in docs/mlx5.md. */
#include "suite.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <support/late.h>

#define RC_SHAPE ((struct shape){ 0 })

START_TEST(what_stays_with_stock_is_refused)
{
	struct mlx5dv_mkey_init_attr key = { .create_flags = MLX5DV_MKEY_INIT_ATTR_FLAGS_CRYPTO };
	struct mlx5dv_context dv = { .comp_mask = ~UINT64_C(0) >> 50 };
	struct ibv_qp_init_attr_ex raw;
	struct ibv_device_attr_ex device;

	open_reliable();
	NOT_CREATED(mlx5dv_dr_action_create_drop(), EOPNOTSUPP, "flow steering");
	NOT_CREATED(ibv_create_flow(near.qp, &(struct ibv_flow_attr){ 0 }), EOPNOTSUPP,
		    "DVERBS_PROVIDER=stock");
	NOT_CREATED(
		ibv_create_flow_action_esp(near.context, &(struct ibv_flow_action_esp_attr){ 0 }),
		EOPNOTSUPP, "crypto offload");
	if (LATE_VERB(ibv_alloc_dmah))
		NOT_CREATED(LATE_VERB(ibv_alloc_dmah)(near.context, (uint64_t[4]){ 0 }), EOPNOTSUPP,
			    "DMA handles");
	key.pd = near.pd;
	NOT_CREATED(mlx5dv_create_mkey(&key), EOPNOTSUPP, "crypto or signature");
	raw = near_attr((struct ibv_qp_cap){ 0 }, 0);
	raw.qp_type = IBV_QPT_RAW_PACKET;
	NOT_CREATED(ibv_create_qp_ex(near.context, &raw), EOPNOTSUPP, "raw Ethernet");

	ck_assert(!ibv_query_device_ex(near.context, NULL, &device) &&
		  !mlx5dv_query_device(near.context, &dv));
	ck_assert(!(device.orig_attr.device_cap_flags &
		    (IBV_DEVICE_MANAGED_FLOW_STEERING | IBV_DEVICE_RAW_IP_CSUM)));
	ck_assert(!device.raw_packet_caps && !device.tm_caps.max_num_tags &&
		  !device.tso_caps.max_tso && !device.rss_caps.supported_qpts);
	ck_assert(!dv.tunnel_offloads_caps && !dv.striding_rq_caps.supported_qpts &&
		  !(dv.flags & MLX5DV_CONTEXT_FLAGS_ENHANCED_MPW));
}
END_TEST

START_TEST(an_undeclared_memcpy_is_refused)
{
	struct ibv_qp_cap cap = { .max_send_wr = 1, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with(RC_SHAPE, &cap, PLAIN_OPS);

	ibv_wr_start(qp);
	mlx5dv_wr_memcpy(mlx5dv_qp_ex_from_ibv_qp_ex(qp), near.mr->lkey, (uintptr_t)near.buffer,
			 near.mr->lkey, (uintptr_t)near.buffer + 8, 8);
	ck_assert_int_eq(ibv_wr_complete(qp), EOPNOTSUPP);
}
END_TEST

START_TEST(reads_keep_to_max_sge_rd)
{
	struct ibv_qp_cap cap = { .max_send_wr = 1, .max_send_sge = 40 };
	struct ibv_sge sges[31];
	struct ibv_send_wr wr;

	open_with(RC_SHAPE, &cap, 0);
	for (int i = 0; i < COUNT(sges); i++)
		sges[i] = bytes_at(&near, i, 1);
	wr = request(IBV_WR_RDMA_READ, sges);
	wr.num_sge = 31;
	REFUSED(try_post(near.qp, wr), ENOMEM, "(max_sge_rd) is 30");
	wr.num_sge = 30;
	test_fill(far.buffer, 30, 1);
	perform(wr, IBV_WC_SUCCESS);
	test_expect_filled(near.buffer, 30, 1);
}
END_TEST

START_TEST(caps_fit_the_size_field)
{
	struct ibv_qp_init_attr_ex attr;

	open_device(&near, 0, (struct shape){ .type = IBV_QPT_UD });
	attr = near_attr((struct ibv_qp_cap){ .max_send_wr = 1, .max_inline_data = 941 }, 0);
	NOT_CREATED(ibv_create_qp_ex(near.context, &attr), EINVAL, "is 940");
	attr.cap.max_inline_data = 900;
	ck_assert((near.qp = ibv_create_qp_ex(near.context, &attr)));
	ck_assert_uint_eq(attr.cap.max_inline_data, 940);
}
END_TEST

START_TEST(an_unused_max_recv_wr_is_ignored)
{
	struct ibv_qp_init_attr_ex attr;

	open_device(&near, 0, (struct shape){ .srq = true });
	attr = near_attr((struct ibv_qp_cap){ .max_send_wr = 1, .max_recv_wr = 1 << 30 }, 0);
	attr.srq = near.srq;
	ck_assert((near.qp = ibv_create_qp_ex(near.context, &attr)) && !ibv_destroy_qp(near.qp));
	attr = near_attr((struct ibv_qp_cap){ .max_send_wr = 1, .max_recv_wr = 16 }, 0);
	attr.qp_type = IBV_QPT_XRC_SEND;
	ck_assert((near.qp = ibv_create_qp_ex(near.context, &attr)));
	ck_assert_uint_eq(rings_of(near.qp).rq.wqe_cnt, 0);
}
END_TEST

START_TEST(impossible_requests_are_refused)
{
	struct ibv_sge sge;

	open_ends((struct shape){ .type = IBV_QPT_UC }, (struct shape){ .dc = MLX5DV_DCTYPE_DCI });
	sge = bytes_at(&near, 0, 8);
	REFUSED(try_post(near.qp, request(IBV_WR_RDMA_READ, &sge)), EINVAL,
		"not an operation of UC");
	REFUSED(try_post(far.qp, request(IBV_WR_SEND, NULL)), EINVAL, "mlx5dv_wr_set_dc_addr");
}
END_TEST

/* In a WQE, that length would be an empty inline segment, and the write would succeed. */
START_TEST(a_send_sge_of_2_gib_is_refused)
{
	struct ibv_qp_cap cap = { .max_send_wr = 1, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with(RC_SHAPE, &cap, PLAIN_OPS);
	struct ibv_sge sge = bytes_at(&near, 0, DV_MLX5_INLINE + _i);

	REFUSED(try_post(near.qp, request(IBV_WR_RDMA_WRITE, &sge)), EINVAL,
		"the limit is 2147483647");
	ibv_wr_start(qp);
	build_write(qp, 1, sge);
	ck_assert_int_eq(ibv_wr_complete(qp), EINVAL);
	test_expect_empty(near.cq);
}
END_TEST

/* _i chooses an SRQ, and a message that is small enough to come in the completion. */
START_TEST(a_receive_sge_past_2_gib_takes_a_message)
{
	const uint32_t room = DV_MLX5_INLINE + 4, length = _i & 2 ? 12 : 200;
	uint8_t *bytes = mmap(NULL, room, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct ibv_sge sge;
	struct ibv_mr *mr;

	open_ends(RC_SHAPE, (struct shape){ .srq = _i & 1 });
	ck_assert(bytes != MAP_FAILED &&
		  (mr = ibv_reg_mr(far.pd, bytes, room,
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND)));
	post_receive(&far, 1, (struct ibv_sge){ (uintptr_t)bytes, room, mr->lkey });
	test_fill(near.buffer, length, 1);
	sge = bytes_at(&near, 0, length);
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	expect(far.cq, IBV_WC_SUCCESS);
	test_expect_filled(bytes, length, 1);
	ck_assert(!ibv_dereg_mr(mr) && !munmap(bytes, room));
}
END_TEST

START_TEST(a_full_queue_is_left_alone)
{
	struct ibv_qp_cap cap = { .max_send_wr = 2, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with(RC_SHAPE, &cap, PLAIN_OPS);
	char before[2 * DV_MLX5_BLOCK_SIZE];

	for (int i = 0; i < 3; i++) {
		memcpy(before, rings_of(near.qp).sq.buf, sizeof(before));
		ibv_wr_start(qp);
		build_write(qp, i, bytes_at(&near, i, 8));
		ck_assert_int_eq(ibv_wr_complete(qp), i < 2 ? 0 : ENOMEM);
	}
	expect_text("full");
	ck_assert_mem_eq(before, rings_of(near.qp).sq.buf, sizeof(before));
	ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, 0);
}
END_TEST

START_TEST(a_key_keeps_to_its_fields)
{
	struct mlx5dv_qp_init_attr dv = { .comp_mask = MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
					  .send_ops_flags = MLX5DV_QP_EX_WITH_MR_INTERLEAVED };
	struct mlx5dv_mkey_init_attr key_attr = { .create_flags =
							  MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT,
						  .max_entries = UINT16_MAX };
	struct mlx5dv_mr_interleaved entries[4] = { { .bytes_count = 1, .bytes_skip = _i << 16 } };
	struct ibv_qp_init_attr_ex attr;
	struct mlx5dv_mkey *key;
	struct ibv_qp_ex *qp;

	open_device(&near, 0, RC_SHAPE);
	key_attr.pd = near.pd;
	NOT_CREATED(mlx5dv_create_mkey(&key_attr), EINVAL, "the limit is 65532");
	key_attr.max_entries = COUNT(entries);
	ck_assert((key = mlx5dv_create_mkey(&key_attr)));
	attr = near_attr((struct ibv_qp_cap){ .max_send_wr = 1, .max_inline_data = 128 },
			 PLAIN_OPS);
	ck_assert((near.qp = mlx5dv_create_qp(near.context, &attr, &dv)));
	bring_up(&near, near.qp, &near, near.qp->qp_num);
	qp = ibv_qp_to_qp_ex(near.qp);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_INLINE;
	mlx5dv_wr_mr_interleaved(mlx5dv_qp_ex_from_ibv_qp_ex(qp), key, 0, 2, _i ? 1 : 4, entries);
	ck_assert_int_eq(ibv_wr_complete(qp), _i ? EINVAL : ENOMEM);
	ck_assert_int_eq(mlx5dv_destroy_mkey(key), 0);
}
END_TEST

START_TEST(an_undeclared_bind_counts_for_its_size)
{
	struct ibv_qp_cap cap = { .max_send_wr = 4, .max_send_sge = 1 };
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED };
	struct ibv_mw *window;

	open_with(RC_SHAPE, &cap, PLAIN_OPS);
	bind.bind_info = (struct ibv_mw_bind_info){ near.mr, (uintptr_t)near.buffer, 8,
						    IBV_ACCESS_REMOTE_READ };
	ck_assert((window = ibv_alloc_mw(near.pd, IBV_MW_TYPE_1)));
	ck_assert_int_eq(ibv_bind_mw(near.qp, window, &bind), 0);
	REFUSED(ibv_bind_mw(near.qp, window, &bind), ENOMEM, "send_ops_flags");
	post(near.qp, request(IBV_WR_RDMA_WRITE, NULL));
	REFUSED(try_post(near.qp, request(IBV_WR_RDMA_WRITE, NULL)), ENOMEM, "full");
	ck_assert_int_eq(expect(near.cq, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
	ck_assert_int_eq(ibv_bind_mw(near.qp, window, &bind), 0);
	ck_assert_int_eq(ibv_dealloc_mw(window), 0);
}
END_TEST

START_TEST(incomplete_requests_send_nothing_stale)
{
	struct ibv_qp_cap cap = { .max_send_wr = 1, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with((struct shape){ .type = _i ? IBV_QPT_UD : IBV_QPT_RC },
					 &cap, IBV_QP_EX_WITH_SEND);

	post_receive(&far, 1, bytes_at(&far, 0, 64));
	ibv_wr_start(qp);
	ibv_wr_send(qp);
	if (_i) {
		REFUSED(ibv_wr_complete(qp), EINVAL, "ibv_wr_set_ud_addr");
		test_expect_empty(far.cq);
	} else {
		ck_assert_int_eq(ibv_wr_complete(qp), 0);
		ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).byte_len, 0);
	}
}
END_TEST

/* The strict device checks that the doorbell names the last WQE of the record. */
START_TEST(a_refused_request_leaves_no_trace)
{
	struct ibv_sge sge;
	struct ibv_send_wr *bad, list[2];
	struct dv_mlx5_ctrl next;
	struct ibv_mw *window;

	open_reliable();
	ck_assert((window = ibv_alloc_mw(near.pd, IBV_MW_TYPE_1)));
	sge = bytes_at(&near, 0, 1000);
	list[0] = request(IBV_WR_BIND_MW, NULL);
	list[0].bind_mw.mw = window;
	list[0].bind_mw.rkey = window->rkey;
	list[0].next = &list[1];
	list[1] = request(IBV_WR_RDMA_WRITE, &sge);
	list[1].send_flags |= IBV_SEND_INLINE;
	REFUSED(ibv_post_send(near.qp, list, &bad), ENOMEM, "inline");
	expect(near.cq, IBV_WC_SUCCESS);
	perform(request(IBV_WR_RDMA_WRITE, &sge), IBV_WC_SUCCESS);
	memcpy(&next, (char *)rings_of(near.qp).sq.buf + 2 * DV_MLX5_BLOCK_SIZE, sizeof(next));
	ck_assert_uint_eq(next.flags & DV_MLX5_CTRL_FENCE_MASK, DV_MLX5_CTRL_SMALL_FENCE);
	ck_assert_int_eq(ibv_dealloc_mw(window), 0);
}
END_TEST

START_TEST(an_srq_drops_empty_sges_and_honours_the_null_mr)
{
	struct ibv_sge sge, list[3];
	struct ibv_recv_wr *bad, wr = { .sg_list = list, .num_sge = 3 };
	struct ibv_mr *null;

	open_ends(RC_SHAPE, (struct shape){ .srq = true });
	ck_assert((null = ibv_alloc_null_mr(far.pd)));
	list[0] = bytes_at(&far, 100, 0);
	list[1] = (struct ibv_sge){ 0, 4, null->lkey };
	list[2] = bytes_at(&far, 0, 200);
	sge = bytes_at(&near, 0, _i ? 200 : 12);
	test_fill(near.buffer + 4, sge.length - 4, 1);
	ck_assert_int_eq(ibv_post_srq_recv(far.srq, &wr, &bad), 0);
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	expect(far.cq, IBV_WC_SUCCESS);
	test_expect_filled(far.buffer, sge.length - 4, 1);
	ck_assert_int_eq(ibv_dereg_mr(null), 0);
}
END_TEST

START_TEST(a_small_payload_is_not_read_as_its_source)
{
	struct ibv_sge sge;
	struct ibv_wc wc;

	open_reliable();
	memset(near.buffer, 0xff, 32);
	sge = bytes_at(&near, 0, 32);
	post_receive(&far, 1, bytes_at(&far, 0, 32));
	perform(request(IBV_WR_SEND, &sge), IBV_WC_SUCCESS);
	wc = expect(far.cq, IBV_WC_SUCCESS);
	ck_assert(!wc.wc_flags && !wc.src_qp && !wc.slid && !wc.sl && !wc.dlid_path_bits);
}
END_TEST

START_TEST(a_bad_entry_loses_no_completion)
{
	const struct dv_mlx5_cqe bad[] = { { .user_index = dv_swap32(9) },
					   { .op_own = DV_MLX5_CQE_COMPRESSED } };
	struct ibv_wc wc[4];

	open_reliable();
	post(near.qp, request(IBV_WR_RDMA_WRITE, NULL));
	forge_completion(near.cq, 1, DV_MLX5_CQE_SENT, bad[_i]);
	ck_assert_int_eq(ibv_poll_cq(near.cq, 4, wc), 1);
	REFUSED(ibv_poll_cq(near.cq, 4, wc), -2, _i ? "compressed" : "matches no queue");
	test_expect_empty(near.cq);
}
END_TEST

START_TEST(xrc_objects_are_destroyed_cleanly)
{
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					     O_CREAT };
	struct ibv_srq_init_attr_ex srq = { .attr = { 1, 1, 0 },
					    .comp_mask = IBV_SRQ_INIT_ATTR_TM - 1,
					    .srq_type = IBV_SRQT_XRC };
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_qp_open_attr share = { IBV_QP_OPEN_ATTR_RESERVED - 1,
					  .qp_type = IBV_QPT_XRC_RECV };
	struct ibv_send_wr wr;
	struct ibv_qp *opened;

	open_device(&near, 0, (struct shape){ .type = IBV_QPT_XRC_SEND });
	open_device(&far, 1, RC_SHAPE);
	near.qp = create_qp(&near);
	ck_assert((share.xrcd = target.xrcd = srq.xrcd = ibv_open_xrcd(far.context, &domain)));
	srq.pd = far.pd;
	srq.cq = far.cq;
	ck_assert((far.srq = ibv_create_srq_ex(far.context, &srq)) &&
		  (far.qp = ibv_create_qp_ex(far.context, &target)));
	bring_up(&far, far.qp, &near, near.qp->qp_num);
	bring_up(&near, near.qp, &far, far.qp->qp_num);
	share.qp_num = far.qp->qp_num;
	ck_assert((opened = ibv_open_qp(far.context, &share)) && !ibv_destroy_qp(opened));

	post_receive(&far, 1, bytes_at(&far, 0, 8));
	wr = request(IBV_WR_SEND, NULL);
	ck_assert_int_eq(ibv_get_srq_num(far.srq, &wr.qp_type.xrc.remote_srqn), 0);
	perform(wr, IBV_WC_SUCCESS);
	ck_assert(!ibv_destroy_srq(far.srq) && !ibv_destroy_qp(far.qp) &&
		  !ibv_close_xrcd(srq.xrcd));
	far.srq = NULL;
	far.qp = NULL;
	test_expect_empty(far.cq);
}
END_TEST

START_TEST(an_srq_holds_its_parent_domain)
{
	struct ibv_srq_init_attr attr = { .attr = { 1, 1, 0 } };
	struct ibv_srq *srq;
	struct ibv_pd *parent;

	open_device(&near, 0, RC_SHAPE);
	ck_assert((parent = ibv_alloc_parent_domain(
			   near.context, &(struct ibv_parent_domain_init_attr){ .pd = near.pd })));
	ck_assert((srq = ibv_create_srq(parent, &attr)));
	REFUSED(ibv_dealloc_pd(parent), EBUSY, "1 queues");
	ck_assert(!ibv_destroy_srq(srq) && !ibv_dealloc_pd(parent));
}
END_TEST

START_TEST(errno_gives_the_real_cause)
{
	struct ibv_alloc_dm_attr all = { .length = 128 << 10 };
	struct ibv_qp_init_attr_ex attr;
	struct ibv_dm *dm;

	open_device(&near, 0, RC_SHAPE);
	NOT_CREATED(ibv_create_ah(near.pd, &(struct ibv_ah_attr){ .port_num = 9 }), EINVAL,
		    "port_num 9");
	attr = near_attr((struct ibv_qp_cap){ 0 }, 0);
	attr.comp_mask |= 1 << 20;
	errno = 0;
	NOT_CREATED(ibv_create_qp_ex(near.context, &attr), EINVAL, "comp_mask 0x100001");
	ck_assert((dm = ibv_alloc_dm(near.context, &all)));
	NOT_CREATED(ibv_alloc_dm(near.context, &all), ENOMEM, "131072 bytes");
	ck_assert_int_eq(ibv_free_dm(dm), 0);
}
END_TEST

START_TEST(a_malformed_setting_is_named)
{
	open_device(&near, 0, RC_SHAPE);
	setenv("MLX5_TOTAL_UUARS", "12x", 1);
	NOT_CREATED(ibv_open_device(near.context->device), EINVAL, "MLX5_TOTAL_UUARS is \"12x\"");
	unsetenv("MLX5_TOTAL_UUARS");
	setenv("DVERBS_MOVBE", "perhaps", 1);
	NOT_CREATED(ibv_open_device(near.context->device), EINVAL, "DVERBS_MOVBE");
	unsetenv("DVERBS_MOVBE");
}
END_TEST

/* It reads one bit of a ring, which must therefore outlive a resize. */
START_TEST(an_empty_poll_needs_no_lock)
{
	struct dv_mlx5_cqe *first;
	int entries;

	open_reliable();
	entries = near.cq->cqe;
	first = ring_of_cq(near.cq).buf;
	ck_assert_uint_eq(first->op_own,
			  DV_MLX5_CQE_UNUSED << DV_MLX5_CQE_KIND_SHIFT | DV_MLX5_CQE_OWNER);
	post(near.qp, request(IBV_WR_RDMA_WRITE, NULL));
	ck_assert(!ibv_resize_cq(near.cq, 1000) && ring_of_cq(near.cq).buf != first);
	ck_assert(!ibv_resize_cq(near.cq, entries) && ring_of_cq(near.cq).buf == first);
	expect(near.cq, IBV_WC_SUCCESS);
	test_expect_empty(near.cq);
}
END_TEST

START_TEST(claimed_queues_refuse_verbs)
{
	const struct dv_provider_ext *ext;
	struct ibv_recv_wr *bad, receive = { 0 };
	struct dv_cq_details cq;
	struct dv_sq_details sq;
	struct ibv_wc wc;

	open_reliable();
	ext = provider_extension(near.context);
	post_receive(&far, 1, bytes_at(&far, 0, 8));
	REFUSED(ext->claim_cq(far.cq, &cq), EBUSY, "used through verbs");
	ck_assert_int_eq(ext->claim_cq(near.cq, &cq), 0);
	REFUSED(ibv_poll_cq(near.cq, 1, &wc), -EBUSY, "direct API");
	REFUSED(try_post(near.qp, request(IBV_WR_SEND, NULL)), EBUSY, "direct API");
	REFUSED(ibv_post_recv(near.qp, &receive, &bad), EBUSY, "direct API");
	ck_assert(!ext->claim_sq(near.qp, &sq) && sq.blueflame_offset);
	REFUSED(ext->claim_sq(near.qp, &sq), EBUSY, "attached before");
}
END_TEST

void add_difference_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "differences");

	tcase_set_tags(tests, "ours");
	tcase_add_test(tests, what_stays_with_stock_is_refused);
	tcase_add_test(tests, an_undeclared_memcpy_is_refused);
	tcase_add_test(tests, reads_keep_to_max_sge_rd);
	tcase_add_test(tests, caps_fit_the_size_field);
	tcase_add_test(tests, an_unused_max_recv_wr_is_ignored);
	tcase_add_test(tests, impossible_requests_are_refused);
	tcase_add_loop_test(tests, a_send_sge_of_2_gib_is_refused, 0, 2);
	tcase_add_loop_test(tests, a_receive_sge_past_2_gib_takes_a_message, 0, 4);
	tcase_add_test(tests, a_full_queue_is_left_alone);
	tcase_add_loop_test(tests, a_key_keeps_to_its_fields, 0, 2);
	tcase_add_test(tests, an_undeclared_bind_counts_for_its_size);
	tcase_add_loop_test(tests, incomplete_requests_send_nothing_stale, 0, 2);
	tcase_add_test(tests, a_refused_request_leaves_no_trace);
	tcase_add_loop_test(tests, an_srq_drops_empty_sges_and_honours_the_null_mr, 0, 2);
	tcase_add_test(tests, a_small_payload_is_not_read_as_its_source);
	tcase_add_loop_test(tests, a_bad_entry_loses_no_completion, 0, 2);
	tcase_add_test(tests, xrc_objects_are_destroyed_cleanly);
	tcase_add_test(tests, an_srq_holds_its_parent_domain);
	tcase_add_test(tests, errno_gives_the_real_cause);
	tcase_add_test(tests, a_malformed_setting_is_named);
	tcase_add_test(tests, an_empty_poll_needs_no_lock);
	tcase_add_test(tests, claimed_queues_refuse_verbs);
}
