/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates queues that suit the direct API in one call. */
#include "queues.h"

#include <common/port.h>

enum {
	CREATE_FLAGS = DV_CREATE_CHANNEL | DV_CREATE_BLUEFLAME | DV_CREATE_INLINE_WRITE |
		       DV_CREATE_UNSOLICITED | DV_CREATE_GID_INDEX | DV_CREATE_SERVICE_LEVEL |
		       DV_CREATE_TRAFFIC_CLASS,
	MOST_RNR_TRIES = 7,
	MOST_ACK_TIMEOUT = 31,
	SHARER_INLINE = 128, /* queues that share a CQ are taken to have this much at least */
};

static enum qp_kind choose_kind(const struct nic *nic, enum dv_transport transport)
{
	if (transport == DV_DATAGRAM)
		return QP_UD;
	if (nic->id == DV_NIC_EFA)
		return QP_SRD;
	return transport == DV_CONNECTED ? QP_RC : QP_DCI;
}

static int check_limit(const char *name, uint32_t value, uint32_t most)
{
	return value > most ? refuse(-EINVAL, "%s is %u, and this device takes at most %u", name,
				     value, most)
			    : 0;
}

static int check_attr(const struct dv_queues_attr *attr)
{
	static const struct dv_queues_attr zero;

	if (attr->transport > DV_DATAGRAM)
		return refuse(-EINVAL, "transport %u is no dv_transport", attr->transport);
	if (attr->flags & ~CREATE_FLAGS ||
	    memcmp(attr->reserved, zero.reserved, sizeof(zero.reserved)) != 0)
		return refuse(-EOPNOTSUPP, "flags %#x or a reserved field need a newer libdverbs",
			      attr->flags);
	if (!attr->send_depth && !attr->recv_depth)
		return refuse(-EINVAL, "send_depth and recv_depth are both 0");
	if (check_limit("rnr_tries", attr->rnr_tries, MOST_RNR_TRIES) ||
	    check_limit("ack_timeout", attr->ack_timeout, MOST_ACK_TIMEOUT))
		return -EINVAL;
	if (attr->shared_cq && (attr->cq_extra || attr->flags & DV_CREATE_CHANNEL))
		return refuse(-EINVAL, "cq_extra and DV_CREATE_CHANNEL describe a new CQ, "
				       "but shared_cq is set");
	return attr->shared_cq ? check_cq(attr->shared_cq) : 0;
}

static int check_limits(const struct dv_queues_state *state, const struct dv_queues_attr *attr)
{
	struct dv_limits limits;
	int err = query_limits(&state->provider, state->pd->context, state->settings.port_num,
			       state->kind, &limits);

	if (!err && attr->flags & DV_CREATE_INLINE_WRITE && !limits.max_inline_write)
		return refuse(-EOPNOTSUPP, "%s QPs of this device have no inline write",
			      qp_kind_name(state->kind));
	if (!err && attr->flags & DV_CREATE_UNSOLICITED && !(limits.caps & DV_CAN_UNSOLICITED))
		return refuse(-EOPNOTSUPP,
			      "on %s QPs of this device, each write with immediate takes a receive",
			      qp_kind_name(state->kind));
	err = err ?: check_limit("send_depth", attr->send_depth, limits.send_depth);
	err = err ?: check_limit("recv_depth", attr->recv_depth, limits.recv_depth);
	return err ?: check_limit("max_inline", attr->max_inline, limits.max_inline_send);
}

/* Ring slots, each of which may end in a completion of its own. */
static uint32_t send_slots(const struct dv_queues_state *state, const struct dv_queues_attr *attr)
{
	return attr->send_depth * state->provider.nic->request_slots(state->kind, attr->max_inline);
}

static int create_cq(struct dv_queues *queues, const struct dv_queues_attr *attr, uint32_t layout)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_context *context = state->pd->context;
	const uint64_t each_extra =
		state->provider.nic->request_slots(QP_DCI, MAX(attr->max_inline, SHARER_INLINE));
	const uint64_t entries =
		send_slots(state, attr) + attr->recv_depth + attr->cq_extra * each_extra;
	int err = 0;

	if (attr->flags & DV_CREATE_CHANNEL)
		err = try_create(state->channel = ibv_create_comp_channel(context),
				 "create a completion channel");
	if (!err)
		err = try_create(state->cq = ibv_create_cq(context, MIN(entries, INT32_MAX), NULL,
							   state->channel, 0),
				 "create a CQ for both depths and cq_extra");
	return err ?: dv_internal_cq_attach(&queues->cq, state->cq, layout);
}

static int check_shared_cq(const struct dv_queues_state *state, const struct dv_queues_attr *attr)
{
	const struct dv_cq_state *cq = attr->shared_cq->state;
	const uint64_t needed = send_slots(state, attr) + attr->recv_depth;

	if (cq->verbs->context != state->pd->context)
		return refuse(-EINVAL, "shared_cq belongs to another device context than the PD");
	if (cq->promised + needed > (uint64_t)cq->verbs->cqe)
		return refuse(
			-ENOSPC,
			"shared_cq has %d entries, its queues can fill %lu, and these need %lu; "
			"raise its cq_extra",
			cq->verbs->cqe, cq->promised, needed);
	return 0;
}

/*
 * An mlx5 doorbell must not land in the middle of another thread's BlueFlame copy to the same
 * register. Every thread domain has a register of its own, and ours holds no other QP.
 */
static int create_private_domain(struct dv_queues_state *state, bool required)
{
	struct ibv_context *context = state->pd->context;
	struct ibv_parent_domain_init_attr domain = { .pd = state->pd };
	struct ibv_td_init_attr thread = { 0 };
	const int err = try_create(domain.td = state->td = ibv_alloc_td(context, &thread),
				   "get a BlueFlame register");

	/* A card has far fewer registers than QPs. */
	if (err)
		return required ? err : 0;
	return try_create(state->parent = ibv_alloc_parent_domain(context, &domain),
			  "create a parent domain");
}

/* The address takes the QP's number, so a DC target comes after its initiator. */
static int create_qp(struct dv_queues *queues, const struct dv_queues_attr *attr, struct dv_cq *cq,
		     enum qp_kind kind)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_qp **qp = kind == QP_DCT ? &state->dct : &state->qp;
	const bool receives = kind != QP_DCI;
	struct ibv_qp_init_attr_ex init = {
		.send_cq = cq->state->verbs,
		.recv_cq = cq->state->verbs,
		.srq = state->srq,
		.qp_type = kind == QP_UD   ? IBV_QPT_UD
			   : kind == QP_RC ? IBV_QPT_RC
					   : IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = state->parent && kind != QP_DCT ? state->parent : state->pd,
	};
	int err;

	/* Not every device takes a QP without one of its queues. */
	if (kind != QP_DCT)
		init.cap =
			(struct ibv_qp_cap){ .max_send_wr = MAX(attr->send_depth, 1),
					     .max_recv_wr = receives ? MAX(attr->recv_depth, 1) : 0,
					     .max_send_sge = 1,
					     .max_recv_sge = receives,
					     .max_inline_data = attr->max_inline };
	err = try_create(*qp = state->provider.nic->create_qp(&state->provider, kind, &init, attr),
			 kind == QP_DCT ? "create a DC target" : "create the QP");
	if (err)
		return err;
	err = start_qp(*qp, kind, &state->settings,
		       kind == QP_RC	? IBV_QPS_INIT
		       : kind == QP_DCT ? IBV_QPS_RTR
					: IBV_QPS_RTS);
	queues->address.qpn = (*qp)->qp_num;
	return err;
}

static int create_and_attach(struct dv_queues *queues, const struct dv_queues_attr *attr,
			     struct dv_cq *cq)
{
	struct dv_queues_state *state = queues->state;
	struct ibv_srq_init_attr list = { .attr = { .max_wr = attr->recv_depth, .max_sge = 1 } };
	const bool dc = state->kind == QP_DCI;
	int err = 0;

	if (state->provider.nic->id == DV_NIC_MLX5 && attr->send_depth)
		err = create_private_domain(state, attr->flags & DV_CREATE_BLUEFLAME);
	if (!err && (!dc || attr->send_depth))
		err = create_qp(queues, attr, cq, state->kind);
	if (!err && dc && attr->recv_depth)
		err = try_create(state->srq = ibv_create_srq(state->pd, &list), "create an SRQ")
			      ?: create_qp(queues, attr, cq, QP_DCT);
	if (!err && attr->send_depth)
		err = attach(&queues->sq, NULL, state->qp, cq, send_slots(state, attr),
			     state->parent);
	if (!err && attr->send_depth && state->kind != QP_RC)
		queues->sq.pending.state->chosen = &state->settings;
	if (!err && attr->recv_depth)
		err = attach(NULL, &queues->rq, dc ? state->dct : state->qp, cq, attr->recv_depth,
			     false);
	return err;
}

static void destroy(struct dv_queues *queues)
{
	struct dv_queues_state *state = queues->state;

	dv_sq_detach(&queues->sq);
	dv_rq_detach(&queues->rq);
	if (queues->cq.state)
		dv_cq_detach(&queues->cq);
	if (state->qp)
		ibv_destroy_qp(state->qp);
	if (state->dct)
		ibv_destroy_qp(state->dct);
	if (state->srq)
		ibv_destroy_srq(state->srq);
	if (state->cq)
		ibv_destroy_cq(state->cq);
	if (state->channel)
		ibv_destroy_comp_channel(state->channel);
	if (state->parent)
		ibv_dealloc_pd(state->parent);
	if (state->td)
		ibv_dealloc_td(state->td);
	free(state);
	memset(queues, 0, sizeof(*queues));
}

int dv_internal_queues_create(struct dv_queues *queues, struct ibv_pd *pd,
			      const struct dv_queues_attr *given, uint32_t layout)
{
	struct dv_queues_attr attr = *given;
	struct dv_queues_state *state;
	struct provider provider;
	union ibv_gid gid;
	int err = pd ? find_provider(&provider, pd->context) : refuse(-EINVAL, "the PD is NULL");

	/* The struct has this size only in a layout that we know. */
	if ((layout & LAYOUT_VERSION_MASK) == DV_LAYOUT_VERSION)
		memset(queues, 0, sizeof(*queues));
	err = err ?: check_layout(layout, &provider);
	err = err ?: check_attr(&attr) ?: read_port_settings(&attr, &gid);
	if (err)
		return err;
	queues->state = state = allocate(sizeof(*state), "the state of the queues");
	if (!state)
		return -ENOMEM;
	state->provider = provider;
	state->pd = pd;
	state->flags = attr.flags;
	state->kind = choose_kind(provider.nic, attr.transport);
	err = describe_port(queues, &attr) ?: check_limits(state, &attr);
	if (!err)
		err = attr.shared_cq ? check_shared_cq(state, &attr)
				     : create_cq(queues, &attr, layout);
	err = err ?: create_and_attach(queues, &attr, attr.shared_cq ?: &queues->cq);
	if (err)
		destroy(queues);
	return err;
}

int dv_queues_destroy(struct dv_queues *queues)
{
	const struct dv_cq *cq = &queues->cq;
	const uint32_t own = !!queues->sq.pending.state + !!queues->rq.pending.state;
	int err;

	if (!queues->state)
		return 0;
	err = queues->sq.pending.state ? check_sq(&queues->sq) : 0;
	if (!err && queues->rq.pending.state)
		err = check_rq(&queues->rq);
	if (!err && cq->senders.count + cq->receivers.count > own)
		err = refuse(-EBUSY, "other queues share the CQ; destroy them first");
	if (!err)
		destroy(queues);
	return err;
}
