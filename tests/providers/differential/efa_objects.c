/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that the EFA driver keeps, and the steps that replace and modify its QPs. */
#include "efa.h"

#include <fcntl.h>
#include <stdlib.h>

#include <support/late.h>

struct world world;

static void create_cqs(void)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = CQ_DEPTH, .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct efadv_cq_init_attr efa_attr = { .wc_flags = EFADV_WC_EX_WITH_SGID };
	struct cq *cq = world.cqs;

	attr.channel = world.channel;
	cq[0].ex = ibv_create_cq_ex(world.context, &attr);
	if (!cq[0].ex) {
		attr.channel = NULL;
		cq[0].ex = ibv_create_cq_ex(world.context, &attr);
	}
	cq[1].ibv = ibv_create_cq(world.context, CQ_DEPTH - 1, NULL, NULL, 0);

	attr.channel = NULL;
	if (world.td) {
		attr.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD;
		attr.parent_domain = world.threaded_pd;
	}
	if (device_has(EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV))
		efa_attr.wc_flags |= EFADV_WC_EX_WITH_IS_UNSOLICITED;
	cq[2].ex = efadv_create_cq(world.context, &attr, &efa_attr, sizeof(efa_attr));
	cq[2].efa_wc_flags = efa_attr.wc_flags;
	for (size_t i = 0; i < CQ_COUNT; i++) {
		cq[i].ibv = cq[i].ibv ?: ibv_cq_ex_to_cq(cq[i].ex);
		cq[i].wc_flags = attr.wc_flags;
		REQUIRE(cq[i].ibv);
	}
}

static uint64_t all_operations(bool srd)
{
	uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;

	if (srd && device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ))
		operations |= IBV_QP_EX_WITH_RDMA_READ;
	if (srd && device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
		operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return operations;
}

static void choose_efa_attr(struct efadv_qp_init_attr *attr)
{
	if (device_has(EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV) && one_in(3))
		attr->flags |= EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV;
	if (device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE) &&
	    world.device.inline_buf_size_ex > world.device.inline_buf_size && one_in(3))
		attr->flags |= EFADV_QP_FLAGS_INLINE_WRITE;
	if (stock_is_current()) {
		attr->wr_flags = EFADV_WR_EX_WITH_PROCESSING_HINTS;
		attr->sl = PICK(0, 8);
	}
}

/* Valid attributes. */
void choose_qp(struct qp *qp)
{
	bool first = qp == world.qps, srd = first || !one_in(4);
	uint32_t most_inline = world.device.inline_buf_size_ex ?: world.device.inline_buf_size;

	*qp = (struct qp){ .mr = world.mr };
	qp->attr = (struct ibv_qp_init_attr_ex){
		.qp_type = srd ? IBV_QPT_DRIVER : IBV_QPT_UD,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = one_in(2) ? world.pd : world.threaded_pd,
		.send_cq = world.cqs[first ? 0 : random_below(CQ_COUNT)].ibv,
		.recv_cq = world.cqs[first ? 0 : random_below(CQ_COUNT)].ibv,
		.sq_sig_all = one_in(3),
		.cap = { .max_send_wr = first ? 64 : PICK(2, 3, 8, 20, 64),
			 .max_recv_wr = first ? 40 : 1 + random_below(40),
			 .max_send_sge = first ? 2 : PICK(0, 1, 2, 2),
			 .max_recv_sge = first ? 3 : PICK(1, 2, 3),
			 .max_inline_data = PICK(world.device.inline_buf_size, most_inline,
						 random_below(most_inline + 1)) },
	};
	/* Older releases have no status of their own for RDMA that a stranger refuses. */
	if (!first && stock_is_current() && one_in(6)) {
		qp->attr.pd = world.stranger_pd;
		qp->mr = world.stranger_mr;
	}
	if (first || !one_in(5)) {
		qp->attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		qp->attr.send_ops_flags = all_operations(srd);
	}
	if (srd)
		choose_efa_attr(&qp->efa_attr);
}

struct ibv_qp *create_qp(struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *efa_attr,
			 uint32_t inlen)
{
	struct ibv_qp_init_attr *basic = (struct ibv_qp_init_attr *)attr;
	struct ibv_qp *qp;

	if (attr->qp_type != IBV_QPT_DRIVER)
		qp = ibv_create_qp_ex(world.context, attr);
	else if (attr->comp_mask == IBV_QP_INIT_ATTR_PD && !efa_attr->flags)
		qp = efadv_create_driver_qp(attr->pd, basic, efa_attr->driver_qp_type);
	else
		qp = efadv_create_qp_ex(world.context, attr, efa_attr, inlen);
	if (log_created("create_qp", qp))
		log_bytes("cap", &attr->cap, sizeof(attr->cap));
	return qp;
}

static int modify(struct qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state, .port_num = 1, .qkey = QKEY };
	int err = ibv_modify_qp(qp->ibv, &attr, mask | IBV_QP_STATE);

	log_call("modify_qp %u to %d, mask %x: %d", qp->ibv->qp_num, state, mask, err);
	return err;
}

/* With rnr_retry 0, no request waits for a timer, which would make the order of events vary. */
static void advance_state(struct qp *qp)
{
	int rnr = qp->attr.qp_type == IBV_QPT_DRIVER ? IBV_QP_RNR_RETRY : 0;

	if (qp->ibv->state == IBV_QPS_RESET)
		modify(qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	else if (qp->ibv->state == IBV_QPS_INIT)
		modify(qp, IBV_QPS_RTR, 0);
	else if (qp->ibv->state == IBV_QPS_RTR)
		modify(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN | rnr);
	else if (qp->ibv->state != IBV_QPS_RTS)
		modify(qp, IBV_QPS_RTS, 0);
}

static void open_qp(struct qp *qp, int transitions)
{
	struct ibv_qp_init_attr_ex attr = qp->attr;

	qp->ibv = create_qp(&attr, &qp->efa_attr, sizeof(qp->efa_attr));
	REQUIRE(qp->ibv);
	qp->ex = ibv_qp_to_qp_ex(qp->ibv);
	REQUIRE(!qp->ex == !(attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS));
	while (transitions--)
		advance_state(qp);
}

static void close_qp(struct qp *qp)
{
	int err = ibv_destroy_qp(qp->ibv);

	log_call("destroy_qp: %d", err);
	REQUIRE(!err);
	qp->ibv = NULL;
}

/* Stock fails a poll for each request that the destruction flushed, where we drop them. */
void replace_qp(void)
{
	struct qp *qp = &world.qps[1 + random_below(QP_COUNT - 1)];

	/* Older releases crash on those. */
	if (!stock_is_current())
		modify(qp, IBV_QPS_ERR, 0);
	drain_cqs();
	close_qp(qp);
	skip_leftovers();
	if (!one_in(3))
		choose_qp(qp);
	open_qp(qp, one_in(4) ? random_below(3) : 3);
}

/* Never to RESET, where stock keeps the ring's phase. */
void change_qp_state(void)
{
	struct qp *qp = &world.qps[1 + random_below(QP_COUNT - 1)];

	if (one_in(8))
		modify(qp, PICK(IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_SQD, IBV_QPS_SQD, IBV_QPS_ERR),
		       PICK(0, 0, IBV_QP_QKEY, IBV_QP_TIMEOUT, IBV_QP_RATE_LIMIT));
	else
		advance_state(qp);
}

static struct ibv_mr *register_buffer(struct ibv_pd *pd)
{
	int access = IBV_ACCESS_LOCAL_WRITE;
	struct ibv_mr *mr;

	if (device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_READ))
		access |= IBV_ACCESS_REMOTE_READ;
	if (device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
		access |= IBV_ACCESS_REMOTE_WRITE;
	mr = ibv_reg_mr_iova2(pd, world.buffer, BUFFER_SIZE, BUFFER_IOVA, access);
	REQUIRE(mr);
	return mr;
}

static void create_domains(void)
{
	struct ibv_parent_domain_init_attr attr = { 0 };

	world.pd = world.threaded_pd = ibv_alloc_pd(world.context);
	world.stranger_pd = ibv_alloc_pd(world.context);
	REQUIRE(world.pd && world.stranger_pd);
	if (!stock_is_current())
		return;
	attr.pd = world.pd;
	attr.td = world.td = ibv_alloc_td(world.context, &(struct ibv_td_init_attr){ 0 });
	world.threaded_pd = ibv_alloc_parent_domain(world.context, &attr);
	REQUIRE(world.td && world.threaded_pd);
}

static void describe_device(void)
{
	REQUIRE(!efadv_query_device(world.context, &world.device, sizeof(world.device)));
	if (stock_is_current())
		return;
	world.device.inline_buf_size_ex = 0;
	world.device.device_caps &= EFADV_DEVICE_ATTR_CAPS_RDMA_READ;
}

void nic_start(struct ibv_context *context)
{
	struct ibv_ah_attr address = { .port_num = 1, .is_global = 1 };

	world.context = context;
	describe_device();
	world.buffer = aligned_alloc(BUFFER_SIZE, BUFFER_SIZE);
	world.channel = ibv_create_comp_channel(context);
	REQUIRE(world.buffer && world.channel && !fcntl(world.channel->fd, F_SETFL, O_NONBLOCK));
	for (size_t i = 0; i < BUFFER_SIZE; i++)
		world.buffer[i] = random_bits();
	create_domains();
	world.mr = register_buffer(world.pd);
	world.stranger_mr = register_buffer(world.stranger_pd);
	REQUIRE(!ibv_query_gid(context, 1, 0, &address.grh.dgid));
	world.ah = ibv_create_ah(world.pd, &address);
	REQUIRE(world.ah);
	create_cqs();
	for (size_t i = 0; i < QP_COUNT; i++) {
		choose_qp(&world.qps[i]);
		open_qp(&world.qps[i], 3);
	}
}

void nic_finish(void)
{
	drain_cqs();
	log_digest("buffer", world.buffer, BUFFER_SIZE);
	check_coverage();
	for (size_t i = 0; i < QP_COUNT; i++)
		close_qp(&world.qps[i]);
	for (size_t i = 0; i < CQ_COUNT; i++)
		REQUIRE(!ibv_destroy_cq(world.cqs[i].ibv));
	REQUIRE(!ibv_destroy_comp_channel(world.channel) && !ibv_destroy_ah(world.ah));
	REQUIRE(!ibv_dereg_mr(world.mr) && !ibv_dereg_mr(world.stranger_mr));
	if (world.td)
		REQUIRE(!ibv_dealloc_pd(world.threaded_pd) && !ibv_dealloc_td(world.td));
	REQUIRE(!ibv_dealloc_pd(world.pd) && !ibv_dealloc_pd(world.stranger_pd));
	free(world.buffer);
}
