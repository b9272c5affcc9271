/* SPDX-License-Identifier: BSD-2-Clause */
/* The EFA driver's control-path calls. */
#include "efa.h"

#include <errno.h>
#include <string.h>

#include <support/late.h>

/* Room for any efadv struct as a later release might have it. */
union sized {
	uint8_t bytes[128];
	struct efadv_device_attr device;
	struct efadv_ah_attr ah;
	struct efadv_mr_attr mr;
	struct efadv_cq_attr cq;
	struct efadv_wq_attr wq;
	struct efadv_cq_init_attr cq_init;
	struct efadv_qp_init_attr qp_init;
	struct efadv_comp_cntr_init_attr counter_init;
};

/* What an older or a newer header would give, or nonsense. An old stock knows only its own. */
static uint32_t some_inlen(uint32_t ours)
{
	return !stock_is_current() || one_in(2) ? ours : 8 * (1 + random_below(ours / 8 + 2));
}

static void query_device(void)
{
	struct ibv_device_attr_ex attr;
	struct ibv_port_attr port;
	uint8_t number = PICK(1, 1, 0, 2);

	memset(&attr, 0, sizeof(attr));
	memset(&port, 0, sizeof(port));
	log_call("query_device: %d", one_in(2) ? ibv_query_device_ex(world.context, NULL, &attr)
					       : ibv_query_device(world.context, &attr.orig_attr));
	log_digest("device", &attr, sizeof(attr));
	log_call("query_port %u: %d", number, ibv_query_port(world.context, number, &port));
	log_bytes("port", &port, offsetof(struct ibv_port_attr, port_cap_flags2));
}

static void query_qp(void)
{
	struct ibv_qp *qp = world.qps[random_below(QP_COUNT)].ibv;
	int mask = PICK(IBV_QP_STATE | IBV_QP_CAP, IBV_QP_QKEY | IBV_QP_PORT, IBV_QP_TIMEOUT);
	struct ibv_qp_init_attr init = { 0 };
	struct ibv_qp_attr attr = { 0 };
	int err = ibv_query_qp(qp, &attr, mask, &init);

	log_call("query_qp %x: %d, state %d of %d, qkey %x, port %u, sig_all %d, type %d", mask,
		 err, attr.qp_state, qp->state, attr.qkey, attr.port_num, init.sq_sig_all,
		 init.qp_type);
	log_bytes("cap", &attr.cap, sizeof(attr.cap));
	log_call("in order: %d",
		 ibv_query_qp_data_in_order(qp, IBV_WR_SEND, stock_is_current() && one_in(2)));
}

#define QUERY_SIZED(call, object, member)                                                 \
	do {                                                                              \
		union sized out;                                                          \
		uint32_t inlen = some_inlen(sizeof(out.member));                          \
                                                                                          \
		memset(&out, 0x5a, sizeof(out));                                          \
		log_call(#call " %u: %d", inlen, LATE(call)(object, &out.member, inlen)); \
		log_bytes(#member, &out, sizeof(out.member) + 24);                        \
	} while (0)

static void query_efadv(void)
{
	QUERY_SIZED(efadv_query_ah, world.ah, ah);
	if (!stock_is_current())
		return;
	QUERY_SIZED(efadv_query_device, world.context, device);
	QUERY_SIZED(efadv_query_mr, world.mr, mr);
}

static void log_queue(const struct efadv_wq_attr *wq)
{
	const uint32_t fields[] = { wq->entry_size, wq->num_entries, wq->max_batch,
				    wq->caps,	    !wq->buffer,     !wq->doorbell };

	log_bytes("queue", fields, sizeof(fields));
}

static void query_rings(void)
{
	uint32_t inlen = some_inlen(sizeof(struct efadv_wq_attr));
	union sized sq = { 0 }, rq = { 0 }, cq = { 0 };
	int err = LATE(efadv_query_qp_wqs)(world.qps[random_below(QP_COUNT)].ibv, &sq.wq, &rq.wq,
					   inlen);

	log_call("query_qp_wqs %u: %d", inlen, err);
	log_queue(&sq.wq);
	log_queue(&rq.wq);
	inlen = some_inlen(sizeof(cq.cq));
	err = LATE(efadv_query_cq)(world.cqs[random_below(CQ_COUNT)].ibv, &cq.cq, inlen);
	log_call("query_cq %u: %d, %u of %u bytes, doorbell %d", inlen, err, cq.cq.num_entries,
		 cq.cq.entry_size, !!cq.cq.doorbell);
}

static void query_depths(void)
{
	struct efadv_sq_depth_attr sq = { one_in(10), random_below(2), random_below(4),
					  random_below(3), PICK(0, 32, 33, 80, 81) };
	struct efadv_rq_depth_attr rq = { one_in(10), 1 + random_below(4) };

	log_call("max_sq_depth: %d",
		 LATE(efadv_get_max_sq_depth)(world.context, &sq, some_inlen(sizeof(sq))));
	log_call("max_rq_depth: %d",
		 LATE(efadv_get_max_rq_depth)(world.context, &rq, some_inlen(sizeof(rq))));
}

void attempt_query(void)
{
	static void (*const queries[])(void) = { query_device, query_qp, query_efadv, query_rings,
						 query_depths };

	queries[random_below(stock_is_current() ? TEST_COUNT(queries) : 3)]();
}

static void spoil_cq_attr(struct ibv_cq_init_attr_ex *attr, union sized *efa)
{
	switch (random_below(stock_is_current() ? 12 : 4)) {
	case 0:
		attr->wc_flags |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
		break;
	case 1:
		attr->comp_vector = 1000;
		break;
	case 2:
		efa->cq_init.comp_mask = 1;
		break;
	case 4:
		attr->comp_mask |= IBV_CQ_INIT_ATTR_MASK_FLAGS;
		attr->flags =
			PICK(IBV_CREATE_CQ_ATTR_SINGLE_THREADED, IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
		break;
	case 5:
		attr->comp_mask |= PICK(IBV_CQ_INIT_ATTR_MASK_PD, IBV_CQ_INIT_ATTR_MASK_PD, 1 << 7);
		attr->parent_domain = one_in(2) ? world.pd : world.threaded_pd;
		break;
	case 6:
		efa->cq_init.wc_flags = random_below(8);
		break;
	case 7:
		efa->bytes[sizeof(efa->cq_init)] = 1;
		break;
	case 8:
		efa->cq_init.flags = EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF;
		efa->cq_init.ext_mem_dmabuf.fd = PICK(-1, 999);
		break;
	default:
		break;
	}
}

void attempt_cq(void)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = PICK(1, 2, 100, 4096, 1 << 20, stock_is_current() ? 0 : 3),
		.wc_flags = random_bits() & IBV_WC_STANDARD_FLAGS,
		.channel = one_in(3) ? world.channel : NULL,
	};
	uint32_t inlen = some_inlen(sizeof(struct efadv_cq_init_attr));
	union sized efa = { 0 };
	struct ibv_cq_ex *cq;

	spoil_cq_attr(&attr, &efa);
	spoil_cq_attr(&attr, &efa);
	cq = one_in(2) ? ibv_create_cq_ex(world.context, &attr)
		       : efadv_create_cq(world.context, &attr, &efa.cq_init, inlen);
	if (!log_created("create_cq", cq))
		return;
	log_call("CQ of %d, asked as %u, readers %d%d%d", cq->cqe, attr.cqe, !cq->read_byte_len,
		 !cq->read_imm_data, !cq->read_slid);
	log_call("destroy_cq: %d", ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}

static void spoil_capacity(struct ibv_qp_cap *cap)
{
	switch (random_below(stock_is_current() ? 6 : 3)) {
	case 0:
		cap->max_send_wr = PICK(2048, 2049, 4096, 4097, 1 << 20);
		break;
	case 1:
		cap->max_send_sge = 3;
		break;
	case 2:
		cap->max_recv_sge = 4;
		break;
	case 3:
		cap->max_recv_wr = PICK(0, 10922, 10923, 16385, 32768, 32769);
		break;
	case 4:
		cap->max_inline_data = PICK(32, 33, 80, 81);
		break;
	default:
		cap->max_send_wr = random_below(2);
	}
}

static void spoil_qp_attr(struct ibv_qp_init_attr_ex *attr, union sized *efa)
{
	switch (random_below(stock_is_current() ? 14 : 7)) {
	case 0:
		attr->qp_type = PICK(IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_RAW_PACKET);
		break;
	case 1:
		attr->send_ops_flags |= PICK(IBV_QP_EX_WITH_RDMA_READ, IBV_QP_EX_WITH_TSO);
		break;
	case 2:
		attr->comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
		break;
	case 3:
		*(one_in(2) ? &attr->send_cq : &attr->recv_cq) = NULL;
		break;
	case 4:
		efa->qp_init.driver_qp_type = 1;
		break;
	case 5:
		efa->qp_init.comp_mask = 1;
		break;
	case 7:
		efa->qp_init.flags = random_below(8);
		break;
	case 8:
		efa->qp_init.wr_flags = 2;
		break;
	case 9:
		efa->bytes[sizeof(efa->qp_init)] = 1;
		break;
	case 10:
		attr->comp_mask &= ~IBV_QP_INIT_ATTR_PD;
		break;
	default:
		spoil_capacity(&attr->cap);
	}
}

void attempt_qp(void)
{
	union sized efa = { 0 };
	struct ibv_qp *qp;
	struct qp plan;

	choose_qp(&plan);
	efa.qp_init = plan.efa_attr;
	for (uint32_t faults = 1 + random_below(2); faults--;)
		spoil_qp_attr(&plan.attr, &efa);
	qp = create_qp(&plan.attr, &efa.qp_init, some_inlen(sizeof(efa.qp_init)));
	if (qp)
		log_call("destroy_qp: %d", ibv_destroy_qp(qp));
}

void attempt_memory(void)
{
	struct ibv_ah_attr address = { .port_num = PICK(1, 1, 2), .is_global = !one_in(5) };
	uint32_t offset = random_below(BUFFER_SIZE / 2);
	struct ibv_mr *mr =
		ibv_reg_mr_iova2(world.threaded_pd, world.buffer + offset,
				 random_below(BUFFER_SIZE / 2), offset + one_in(8),
				 random_below(16) | (one_in(2) ? IBV_ACCESS_RELAXED_ORDERING : 0));
	struct ibv_ah *ah;

	if (log_created("reg_mr", mr)) {
		log_call("MR of %zu with keys %x and %x", mr->length, mr->lkey, mr->rkey);
		log_call("dereg_mr: %d", ibv_dereg_mr(mr));
	}
	REQUIRE(!log_created("reg_dmabuf_mr", ibv_reg_dmabuf_mr(world.pd, 0, 4096, 0, -1, 0)));
	address.grh.dgid.global.subnet_prefix = 0x80fe;
	address.grh.dgid.global.interface_id = random_bits();
	ah = ibv_create_ah(world.pd, &address);
	if (log_created("create_ah", ah))
		log_call("destroy_ah: %d", ibv_destroy_ah(ah));
}

void attempt_domain(void)
{
	struct ibv_parent_domain_init_attr attr = { .comp_mask = random_below(4) };
	struct ibv_pd *const bases[] = { world.pd, world.pd, world.threaded_pd, NULL };
	struct ibv_pd *parent;

	log_call("dealloc_pd in use: %d", ibv_dealloc_pd(world.pd));
	if (!stock_is_current())
		return;
	log_call("dealloc_pd of a parent in use: %d", ibv_dealloc_pd(world.threaded_pd));
	attr.pd = bases[random_below(TEST_COUNT(bases))];
	attr.td = log_created("alloc_td",
			      ibv_alloc_td(world.context, &(struct ibv_td_init_attr){ one_in(4) }));
	parent = log_created("alloc_parent_domain", ibv_alloc_parent_domain(world.context, &attr));
	if (parent && attr.td)
		log_call("dealloc_td in use: %d", ibv_dealloc_td(attr.td));
	if (parent)
		log_call("dealloc_pd: %d", ibv_dealloc_pd(parent));
	if (attr.td)
		log_call("dealloc_td: %d", ibv_dealloc_td(attr.td));
}

static void exercise_counter(struct ibv_comp_cntr *counter)
{
	struct recent_qp_attach_comp_cntr_attr attach = { .op_mask = random_below(128) };
	uint64_t values[2] = { 0 };
	struct ibv_qp *qp;
	struct qp plan;

	log_call("set: %d", LATE_VERB(ibv_set_comp_cntr)(counter, random_below(1000)));
	log_call("add: %d", LATE_VERB(ibv_inc_comp_cntr)(counter, random_below(1000)));
	log_call("set errors: %d", LATE_VERB(ibv_set_err_comp_cntr)(counter, random_bits()));
	log_call("add errors: %d", LATE_VERB(ibv_inc_err_comp_cntr)(counter, random_below(1000)));
	log_call("read: %d", LATE_VERB(ibv_read_comp_cntr)(counter, &values[0]));
	log_call("read errors: %d", LATE_VERB(ibv_read_err_comp_cntr)(counter, &values[1]));
	log_bytes("values", values, sizeof(values));

	choose_qp(&plan);
	qp = create_qp(&plan.attr, &plan.efa_attr, sizeof(plan.efa_attr));
	REQUIRE(qp);
	log_call("attach: %d", LATE_VERB(ibv_qp_attach_comp_cntr)(qp, counter, &attach));
	log_call("destroy_qp: %d", ibv_destroy_qp(qp));
}

void attempt_counter(void)
{
	struct recent_comp_cntr_init_attr attr = { one_in(10), one_in(10), one_in(10) };
	struct recent_comp_cntr_caps caps = { 0 };
	struct ibv_comp_cntr *counter;
	static uint64_t words[2];
	union sized efa = { 0 };

	if (!stock_is_current())
		return;
	log_call("counter caps: %d",
		 LATE_VERB(_ibv_query_comp_cntr_caps)(world.context, &caps, sizeof(caps)));
	log_bytes("caps", &caps, sizeof(caps));
	efa.counter_init.flags = random_below(5);
	efa.counter_init.comp_cntr_ext_mem.ptr = (uint8_t *)&words[0];
	efa.counter_init.err_cntr_ext_mem.ptr = (uint8_t *)&words[1];
	efa.counter_init.err_cntr_ext_mem.dmabuf.fd = -1;
	efa.counter_init.err_cntr_ext_mem.type = PICK(0, 0, 0, 1, 2);
	if (one_in(2))
		counter = LATE_VERB(ibv_create_comp_cntr)(world.context, &attr);
	else
		counter = LATE(efadv_create_comp_cntr)(world.context, (void *)&attr,
						       &efa.counter_init, PICK(48, 80, 80, 96));
	if (!log_created("create_comp_cntr", counter))
		return;
	exercise_counter(counter);
	log_call("destroy_comp_cntr: %d", LATE_VERB(ibv_destroy_comp_cntr)(counter));
}
