/* SPDX-License-Identifier: BSD-2-Clause */
/* What a device and its queues can do. */
#include "internal.h"

static_assert((int)DV_EFA_UD_PREFIX == (int)DV_MLX5_GRH_SIZE, "one UD prefix on both NICs");

int query_limits(const struct provider *provider, struct ibv_context *context, uint8_t port,
		 enum qp_kind kind, struct dv_limits *limits)
{
	struct ibv_port_attr link;
	int err = try_verb(ibv_query_port(context, port ?: 1, &link), "query the port");

	*limits = (struct dv_limits){ .nic = provider->nic->id };
	if (err)
		return err;
	limits->max_send = MIN(link.max_msg_sz, INT32_MAX);
	err = provider->nic->query(provider, context, limits);
	if (kind == QP_UC)
		limits->caps &= DV_CAN_WRITE;
	if (kind == QP_UD) {
		limits->caps = limits->max_rdma = limits->max_inline_write = 0;
		limits->recv_prefix = DV_EFA_UD_PREFIX;
		/* EFA's datagrams are as long as its other messages, whatever its MTU says. */
		if (limits->nic == DV_NIC_MLX5)
			limits->max_send = 128u << link.active_mtu;
	}
	return err;
}

int dv_query_device(struct ibv_context *context, struct dv_limits *limits)
{
	struct provider provider;

	return find_provider(&provider, context)
		       ?: query_limits(&provider, context, 1, QP_RC, limits);
}

void dv_query_queues(const struct dv_sq *sq, const struct dv_rq *rq, struct dv_limits *limits)
{
	const struct dv_limits none = { 0 };
	const struct dv_limits *receives =
		rq && rq->pending.state ? &rq->pending.state->limits : &none;

	*limits = sq && sq->pending.state ? sq->pending.state->limits : none;
	limits->nic |= receives->nic;
	limits->max_recv = receives->max_recv;
	limits->recv_depth = receives->recv_depth;
	limits->recv_prefix = receives->recv_prefix;
}
