/* SPDX-License-Identifier: BSD-2-Clause */
/* A side of the conformance pass, through plain verbs. */
#include "side.h"

#include <poll.h>

#include <common/verb_error.h>

static struct {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_ah *ah; /* NULL for RC */
	uint32_t partner_qpn;
} state;

static void must(int err)
{
	if (err)
		fail("%s", setup_error());
}

static void describe_limits(struct side *side, uint64_t ops)
{
	const bool efa = is_efa(side->device.context), datagram = side->transport == DV_DATAGRAM;
	struct ibv_port_attr port;

	must(try_verb(ibv_query_port(side->device.context, side->device.path.port_num, &port),
		      "query the port"));
	side->limits = (struct dv_limits){
		.nic = efa ? DV_NIC_EFA : DV_NIC_MLX5,
		.caps = (ops & IBV_QP_EX_WITH_RDMA_WRITE ? DV_CAN_WRITE : 0) |
			(ops & IBV_QP_EX_WITH_RDMA_READ ? DV_CAN_READ : 0) |
			(ops & IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD ? DV_CAN_ATOMIC : 0),
		.max_send = datagram && !efa ? 128u << port.active_mtu : port.max_msg_sz,
		.max_rdma = REGION_BYTES,
		.max_inline_send = INLINE_BYTES,
		.max_inline_write = efa ? 0 : INLINE_BYTES,
		.recv_prefix = datagram ? sizeof(struct ibv_grh) : 0,
	};
}

static void create_cq(struct side *side)
{
	struct ibv_context *context = side->device.context;
	int err;

	must(try_create(state.channel = ibv_create_comp_channel(context), "create a channel"));
	err = try_create(state.cq = ibv_create_cq(context, 4 * DEPTH, NULL, state.channel, 0),
			 "create a CQ");
	side->can_sleep = !err;
	if (err == -EOPNOTSUPP && is_efa(context))
		err = try_create(state.cq = ibv_create_cq(context, 4 * DEPTH, NULL, NULL, 0),
				 "create a CQ");
	must(err);
}

static const char *open_queues(struct side *side)
{
	struct verbs_device *device = &side->device;
	const bool datagram = side->transport == DV_DATAGRAM;
	const uint64_t ops =
		datagram ? IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM : device->operations;
	struct ibv_qp_init_attr_ex attr;

	create_cq(side);
	attr = usual_qp_attr(device->pd, state.cq, DEPTH, INLINE_BYTES, ops);
	must(try_create(state.qp = datagram ? ibv_create_qp_ex(device->context, &attr)
					    : create_reliable_qp(&attr),
			"create a QP"));
	trade(side, &state.qp->qp_num, &state.partner_qpn, sizeof(state.partner_qpn));
	must(connect_qp(state.qp, &device->path, state.partner_qpn));
	if (state.qp->qp_type != IBV_QPT_RC)
		must(try_create(state.ah = ibv_create_ah(device->pd, &device->path),
				"create an address handle"));
	describe_limits(side, ops);
	return NULL;
}

static void close_queues(struct side *side)
{
	must(try_verb(ibv_destroy_qp(state.qp), "destroy the QP"));
	must(try_verb(ibv_destroy_cq(state.cq), "destroy the CQ"));
	must(try_verb(ibv_destroy_comp_channel(state.channel), "destroy the channel"));
	must(try_verb(state.ah ? ibv_destroy_ah(state.ah) : 0, "destroy the address handle"));
}

static void post_send(const struct request *r)
{
	struct ibv_sge sge = { r->local.addr, r->local.len, r->local.lkey };
	struct ibv_send_wr *refused, request = {
		.wr_id = r->id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = r->has_imm ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED | (r->inlined ? IBV_SEND_INLINE : 0),
		.imm_data = htobe32(r->imm),
		.wr.ud = { state.ah, state.partner_qpn, SETUP_QKEY },
	};

	must(try_verb(ibv_post_send(state.qp, &request, &refused), "post a send"));
}

static void build(struct ibv_qp_ex *qp, const struct request *r)
{
	qp->wr_id = r->id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (r->action == SEND && r->has_imm)
		ibv_wr_send_imm(qp, htobe32(r->imm));
	else if (r->action == SEND)
		ibv_wr_send(qp);
	else if (r->action == WRITE && r->has_imm)
		ibv_wr_rdma_write_imm(qp, r->remote.rkey, r->remote.addr, htobe32(r->imm));
	else if (r->action == WRITE)
		ibv_wr_rdma_write(qp, r->remote.rkey, r->remote.addr);
	else if (r->action == READ)
		ibv_wr_rdma_read(qp, r->remote.rkey, r->remote.addr);
	else if (r->action == FETCH_ADD)
		ibv_wr_atomic_fetch_add(qp, r->remote.rkey, r->remote.addr, r->operand);
	else
		ibv_wr_atomic_cmp_swp(qp, r->remote.rkey, r->remote.addr, r->compare, r->operand);
	if (r->inlined)
		ibv_wr_set_inline_data(qp, (void *)r->local.addr, r->local.len);
	else
		ibv_wr_set_sge(qp, r->local.lkey, r->local.addr, r->local.len);
	if (state.ah)
		ibv_wr_set_ud_addr(qp, state.ah, state.partner_qpn, SETUP_QKEY);
}

/* A lone send goes through ibv_post_send, and all else through ibv_wr_*. */
static void post(struct side *side, const struct request *requests, uint32_t count)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(state.qp);

	if (count == 1 && requests->action == SEND) {
		post_send(requests);
		return;
	}
	ibv_wr_start(qp);
	for (uint32_t i = 0; i < count; i++)
		build(qp, &requests[i]);
	must(try_verb(ibv_wr_complete(qp), "post a batch"));
}

static void receive(struct side *side, struct dv_buf buffer, uint64_t id)
{
	struct ibv_sge sge = { buffer.addr, buffer.len, buffer.lkey };
	struct ibv_recv_wr *refused, request = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	must(try_verb(ibv_post_recv(state.qp, &request, &refused), "post a receive"));
}

static bool poll_one(struct side *side, struct dv_completion *done)
{
	struct ibv_wc wc = { 0 };
	int count = ibv_poll_cq(state.cq, 1, &wc);

	must(try_verb(count < 0 ? EIO : 0, "poll"));
	*done = (struct dv_completion){
		.id = wc.wr_id,
		.kind = wc.opcode == IBV_WC_RECV		 ? DV_RECEIVED
			: wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM ? DV_WRITTEN
								 : DV_SENT,
		.flags = wc.wc_flags & IBV_WC_WITH_IMM ? DV_HAS_IMM : 0,
		.status = wc.status,
		.vendor = wc.vendor_err,
		.len = wc.byte_len,
		.imm = be32toh(wc.imm_data),
	};
	return count;
}

static bool sleep_and_poll(struct side *side, struct dv_completion *done, int timeout_ms)
{
	struct pollfd channel = { .fd = state.channel->fd, .events = POLLIN };
	struct ibv_cq *woken;
	void *context;

	must(try_verb(ibv_req_notify_cq(state.cq, false), "arm the CQ"));
	if (poll_one(side, done))
		return true;
	if (!poll(&channel, 1, timeout_ms))
		fail("no event woke the sleeper in %d ms", timeout_ms);
	must(try_verb(ibv_get_cq_event(state.channel, &woken, &context) ? errno : 0,
		      "take an event"));
	ibv_ack_cq_events(woken, 1);
	return poll_one(side, done);
}

const struct api verbs_api = {
	"verbs", open_queues, close_queues, post, receive, poll_one, sleep_and_poll,
};
