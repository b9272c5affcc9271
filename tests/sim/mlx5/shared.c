/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, and the transports that are built on them: XRC and DC. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "model.h"

START_TEST(an_srq_reports_its_limit_once)
{
	struct ibv_srq_attr attr = { .srq_limit = 3 };

	open_ends((struct shape){ 0 }, (struct shape){ .srq = true });
	for (int i = 0; i < 4; i++)
		post_receive(&far, i, bytes_at(&far, 0, 8));
	ck_assert_int_eq(ibv_modify_srq(far.srq, &attr, IBV_SRQ_MAX_WR), EINVAL);
	ck_assert_int_eq(ibv_modify_srq(far.srq, &attr, IBV_SRQ_LIMIT), 0);
	for (int left = 3; left >= 0; left--) {
		perform(request(IBV_WR_SEND, NULL), IBV_WC_SUCCESS);
		ck_assert_int_eq(ibv_query_srq(far.srq, &attr), 0);
		ck_assert_uint_eq(attr.srq_limit, left == 3 ? 3 : 0);
		if (left == 2)
			test_expect_event(far.context, IBV_EVENT_SRQ_LIMIT_REACHED);
		ck_assert(!test_is_readable(far.context->async_fd));
	}
}

START_TEST(a_failed_qp_leaves_its_srq_alone)
{
	open_ends((struct shape){ 0 }, (struct shape){ .srq = true });
	post_receive(&far, 42, bytes_at(&far, 0, 8));
	move_to(far.qp, IBV_QPS_ERR);
	test_expect_event(far.context, IBV_EVENT_QP_LAST_WQE_REACHED);
	ck_assert_int_eq(ibv_destroy_srq(far.srq), EBUSY);
	move_to(far.qp, IBV_QPS_RESET);
	bring_up(&far, far.qp, &near, near.qp->qp_num);
	perform(request(IBV_WR_SEND, NULL), IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).wr_id, 42);
}

static struct ibv_xrcd *open_domain(struct end *end, int fd, int oflags)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   oflags };

	return ibv_open_xrcd(end->context, &attr);
}

static struct ibv_srq *create_xrc_srq(struct end *end, struct ibv_xrcd *xrcd)
{
	struct ibv_srq_init_attr_ex attr = {
		.attr = { .max_wr = 4, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD |
			     IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_XRC,
		.xrcd = xrcd,
		.cq = end->cq,
		.pd = end->pd,
	};
	struct ibv_srq *srq = ibv_create_srq_ex(end->context, &attr);

	ck_assert(srq);
	return srq;
}

static void send_to_srq(enum ibv_wr_opcode opcode, struct ibv_srq *srq, enum ibv_wc_status status)
{
	struct ibv_sge sge = bytes_at(&near, 0, 100);
	struct ibv_send_wr wr = request(opcode, &sge);

	ck_assert_int_eq(ibv_get_srq_num(srq, &wr.qp_type.xrc.remote_srqn), 0);
	perform(wr, status);
}

/* One context creates the receive QP and leaves. Another has opened it, and has the SRQ. */
START_TEST(xrc_delivers_within_a_shared_domain)
{
	struct ibv_qp_init_attr_ex create = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD };
	struct ibv_qp_open_attr open = { .qp_type = IBV_QPT_XRC_RECV,
					 .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD |
						      IBV_QP_OPEN_ATTR_TYPE };
	int file = memfd_create("xrcd", MFD_CLOEXEC);
	struct ibv_xrcd *private;
	struct ibv_srq *outside;
	struct end creator;

	open_device(&near, 0, (struct shape){ .type = IBV_QPT_XRC_SEND });
	open_device(&far, 1, (struct shape){ 0 });
	open_device(&creator, 1, (struct shape){ 0 });
	ck_assert(!open_domain(&far, file, 0));
	ck_assert((create.xrcd = open_domain(&creator, file, O_CREAT)));
	ck_assert(!open_domain(&far, file, O_CREAT | O_EXCL));
	ck_assert((open.xrcd = open_domain(&far, file, 0)));
	ck_assert((private = open_domain(&far, -1, O_CREAT)));
	far.srq = create_xrc_srq(&far, open.xrcd);
	outside = create_xrc_srq(&far, private);

	near.qp = create_qp(&near);
	ck_assert((creator.qp = ibv_create_qp_ex(creator.context, &create)));
	open.qp_num = creator.qp->qp_num;
	ck_assert((far.qp = ibv_open_qp(far.context, &open)));
	bring_up(&creator, creator.qp, &near, near.qp->qp_num);
	bring_up(&near, near.qp, &far, open.qp_num);
	ck_assert(!ibv_destroy_qp(creator.qp) && !ibv_close_xrcd(create.xrcd));
	creator.qp = NULL;
	close_end(&creator);

	test_fill(near.buffer, 100, 1);
	post_receive(&far, 7, bytes_at(&far, 1000, 100));
	send_to_srq(IBV_WR_SEND, far.srq, IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).wr_id, 7);
	ck_assert_mem_eq(far.buffer + 1000, near.buffer, 100);
	send_to_srq(IBV_WR_RDMA_WRITE, far.srq, IBV_WC_SUCCESS);
	ck_assert_mem_eq(far.buffer, near.buffer, 100);
	send_to_srq(IBV_WR_SEND, outside, IBV_WC_REM_INV_REQ_ERR);
	test_expect_event(far.context, IBV_EVENT_QP_REQ_ERR);

	ck_assert(!ibv_destroy_srq(outside) && !ibv_close_xrcd(private) && !close(file));
	ck_assert_int_eq(ibv_close_xrcd(open.xrcd), EBUSY);
	/* Stock crashes when it destroys a QP that it opened, so far stays until the exit. */
	if (test_on_stock()) {
		far.context = NULL;
		return;
	}
	ck_assert(!ibv_destroy_qp(far.qp) && !ibv_destroy_srq(far.srq));
	ck_assert_int_eq(ibv_close_xrcd(open.xrcd), 0);
	far.qp = NULL;
	far.srq = NULL;
}

static void send_dc(enum ibv_wr_opcode opcode, uint32_t dct, uint64_t key, uint32_t length,
		    enum ibv_wc_status status)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);
	struct ibv_ah *ah = ibv_create_ah(near.pd, &far.address);
	uint64_t remote = (uintptr_t)far.buffer;

	ck_assert(ah);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, far.mr->rkey, remote);
	else if (opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, far.mr->rkey, remote);
	else
		ibv_wr_atomic_fetch_add(qp, far.mr->rkey, remote, 5);
	mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), ah, dct, key);
	ibv_wr_set_sge(qp, near.mr->lkey, (uintptr_t)near.buffer, length);
	ck_assert_int_eq(ibv_wr_complete(qp), 0);
	expect(near.cq, status);
	ck_assert_int_eq(ibv_destroy_ah(ah), 0);
}

START_TEST(dc_carries_every_operation)
{
	uint32_t dct;

	open_ends((struct shape){ .dc = MLX5DV_DCTYPE_DCI },
		  (struct shape){ .dc = MLX5DV_DCTYPE_DCT, .wide_cqes = _i });
	dct = far.qp->qp_num;
	test_fill(near.buffer, 20, 1);
	post_receive(&far, 3, bytes_at(&far, 100, 20));
	send_dc(IBV_WR_SEND, dct, DC_KEY, 20, IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(far.cq, IBV_WC_SUCCESS).src_qp, near.qp->qp_num);
	ck_assert_mem_eq(far.buffer + 100, near.buffer, 20);

	*(uint64_t *)near.buffer = 30;
	send_dc(IBV_WR_RDMA_WRITE, dct, DC_KEY, 8, IBV_WC_SUCCESS);
	send_dc(IBV_WR_ATOMIC_FETCH_AND_ADD, dct, DC_KEY, 8, IBV_WC_SUCCESS);
	send_dc(IBV_WR_RDMA_READ, dct, DC_KEY, 8, IBV_WC_SUCCESS);
	ck_assert_uint_eq(*(uint64_t *)near.buffer, 35);
}

START_TEST(one_bad_target_fails_a_dci_but_no_dct)
{
	uint32_t dct;

	open_ends((struct shape){ .dc = MLX5DV_DCTYPE_DCI },
		  (struct shape){ .dc = MLX5DV_DCTYPE_DCT });
	dct = far.qp->qp_num;
	send_dc(IBV_WR_RDMA_WRITE, dct + _i, DC_KEY + !_i, 8,
		_i ? IBV_WC_RETRY_EXC_ERR : IBV_WC_REM_ACCESS_ERR);
	send_dc(IBV_WR_RDMA_WRITE, dct, DC_KEY, 8, IBV_WC_WR_FLUSH_ERR);
	move_to(near.qp, IBV_QPS_RESET);
	bring_up(&near, near.qp, &far, 0);
	send_dc(IBV_WR_RDMA_WRITE, dct, DC_KEY, 8, IBV_WC_SUCCESS);
}

void add_shared_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "shared");

	tcase_add_test(tests, an_srq_reports_its_limit_once);
	tcase_add_test(tests, a_failed_qp_leaves_its_srq_alone);
	tcase_add_test(tests, xrc_delivers_within_a_shared_domain);
	tcase_add_loop_test(tests, dc_carries_every_operation, 0, 2);
	tcase_add_loop_test(tests, one_bad_target_fails_a_dci_but_no_dct, 0, 2);
}
