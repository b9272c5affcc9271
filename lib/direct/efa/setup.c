/* SPDX-License-Identifier: BSD-2-Clause */
/* What an EFA device can do, how its QPs are created, and where their rings are. */
#include "efa.h"

#include <infiniband/efadv.h>

enum {
	FIRST_GENERATION = 0xefa0, /* the only part known to have several sub-CQs */
};

static int query(const struct provider *provider, struct ibv_context *context,
		 struct dv_limits *limits)
{
	typeof(&efadv_query_device) query_efa = PROVIDER_FUNCTION(provider, efadv_query_device);
	struct ibv_device_attr device;
	struct efadv_device_attr efa = { 0 };
	int err = try_verb(ibv_query_device(context, &device)
				   ?: query_efa(context, &efa, sizeof(efa)),
			   "query the device");

	if (err)
		return err;
	if (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ)
		limits->caps |= DV_CAN_READ;
	if (efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE)
		limits->caps |= DV_CAN_WRITE;
	limits->max_rdma = limits->caps ? MIN(efa.max_rdma_size, INT32_MAX) : 0;
	if (limits->caps & DV_CAN_WRITE &&
	    efa.device_caps & EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV)
		limits->caps |= DV_CAN_UNSOLICITED;
	limits->max_inline_send =
		MIN(MAX(efa.inline_buf_size, efa.inline_buf_size_ex), DV_EFA_WIDE_MAX_INLINE);
	if (limits->caps & DV_CAN_WRITE && limits->max_inline_send > DV_EFA_MAX_INLINE)
		limits->max_inline_write = limits->max_inline_send;
	limits->max_recv = DV_EFA_MAX_RECV_LEN;
	limits->send_depth = MIN(device.max_qp_wr, EFA_MOST_SENDS);
	limits->recv_depth = MIN(efa.max_rq_wr, EFA_MOST_RECEIVES);
	return 0;
}

static uint32_t request_slots(enum qp_kind kind, uint32_t max_inline)
{
	return 1;
}

static struct ibv_qp *create_qp(const struct provider *provider, enum qp_kind kind,
				struct ibv_qp_init_attr_ex *init, const struct dv_queues_attr *attr)
{
	struct efadv_qp_init_attr efa = {
		.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD,
		.sl = attr->service_level,
	};

	if (kind == QP_UD)
		return ibv_create_qp_ex(init->pd->context, init);
	if (attr->flags & DV_CREATE_UNSOLICITED)
		efa.flags |= EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV;
	if (attr->flags & DV_CREATE_INLINE_WRITE) {
		efa.flags |= EFADV_QP_FLAGS_INLINE_WRITE;
		init->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init->send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE;
	}
	return PROVIDER_FUNCTION(provider, efadv_create_qp_ex)(init->pd->context, init, &efa,
							       sizeof(efa));
}

static int encode_peer(struct dv_peer *peer, const struct dv_queue_state *queue, struct ibv_ah *ah,
		       uint32_t qpn, uint64_t key)
{
	typeof(&efadv_query_ah) query_ah = PROVIDER_FUNCTION(&queue->cq->provider, efadv_query_ah);
	struct efadv_ah_attr attr;
	int err = try_verb(query_ah(ah, &attr, sizeof(attr)), "query the address handle");

	if (err)
		return err;
	if (qpn > UINT16_MAX)
		return refuse(-EINVAL, "QP number %u has more than EFA's 16 bits", qpn);
	peer->efa = dv_efa_address_of(qpn, attr.ahn, key);
	return 0;
}

static int count_rings(struct dv_cq_state *state)
{
	const struct provider *provider = &state->provider;
	struct dv_cq_details details = { .rings = 1 };
	struct ibv_device_attr device;
	int err = try_verb(provider->ext ? provider->ext->claim_cq(state->verbs, &details)
					 : ibv_query_device(state->verbs->context, &device),
			   "take over the CQ");

	if (!err && !provider->ext && device.vendor_part_id == FIRST_GENERATION)
		return refuse(-EOPNOTSUPP,
			      "%s hides the sub-CQs of a 0xefa0 device; use `dverbs run`",
			      provider->path);
	state->ring_count = details.rings;
	return err;
}

static int open_cq(struct dv_cq_state *state)
{
	const struct provider *provider = &state->provider;
	typeof(&efadv_query_cq) query_cq = PROVIDER_FUNCTION(provider, efadv_query_cq);
	struct efadv_cq_attr attr = { 0 };
	int err;

	if (!query_cq)
		return -EOPNOTSUPP;
	err = try_verb(query_cq(state->verbs, &attr, sizeof(attr)), "find the CQ's ring");
	if (err)
		return err;
	if (!attr.buffer || attr.entry_size != DV_EFA_CQE_SIZE || !powerof2(attr.num_entries))
		return refuse(-EOPNOTSUPP, "the CQ is no mapped ring of 32-byte entries");
	if (state->verbs->channel && !attr.doorbell)
		return refuse(-EOPNOTSUPP, "%s hides the CQ's doorbell; use `dverbs run`",
			      provider->path);
	err = count_rings(state);
	if (err)
		return err;
	if (((const struct dv_efa_cqe *)attr.buffer)->flags)
		return refuse(-EBUSY, "the CQ has already had a completion; attach a new one");
	state->buffer = (const char *)attr.buffer;
	state->entries = attr.num_entries;
	state->cq->stride = DV_EFA_CQE_SIZE;
	state->cq->doorbell = attr.doorbell;
	return 0;
}

static int find_rings(const struct provider *provider, struct ibv_qp *qp, struct efadv_wq_attr *sq,
		      struct efadv_wq_attr *rq)
{
	typeof(&efadv_query_qp_wqs) query_wqs = PROVIDER_FUNCTION(provider, efadv_query_qp_wqs);

	if (!query_wqs)
		return -EOPNOTSUPP;
	return try_verb(query_wqs(qp, sq, rq, sizeof(*sq)), "find the QP's rings");
}

static int open_sq(struct dv_queue_state *queue)
{
	const struct provider *provider = &queue->cq->provider;
	struct efadv_wq_attr ring = { 0 }, other = { 0 };
	struct dv_limits *limits = &queue->limits;
	struct dv_sq *sq = queue->sq;
	struct dv_sq_details details;
	int err = find_rings(provider, queue->qp, &ring, &other);
	const uint32_t slots = MIN(ring.num_entries, EFA_MOST_SENDS);
	const bool wide = ring.entry_size == DV_EFA_WIDE_WQE_SIZE;
	const uint32_t most_inline = wide ? DV_EFA_WIDE_MAX_INLINE : DV_EFA_MAX_INLINE;

	if (err)
		return err;
	if ((!wide && ring.entry_size != DV_EFA_WQE_SIZE) || !powerof2(ring.num_entries))
		return refuse(-EOPNOTSUPP,
			      "QP %u has %u descriptors of %u bytes, an unknown format", queue->qpn,
			      ring.num_entries, ring.entry_size);
	err = set_ring(queue, ring.buffer, slots, ring.entry_size, slots);
	if (!err && limits->caps & (DV_CAN_READ | DV_CAN_WRITE))
		err = get_shared(queue->qp->pd, NULL, true, &queue->empty);
	if (err)
		return err;
	for (size_t i = 0; i < slots; i++)
		queue->slots[i].tag = i * EFA_SLOT_WORDS;
	if (queue->empty) {
		sq->empty_addr = (uintptr_t)queue->empty->mr->addr;
		sq->empty_len_key = dv_len_key(0, queue->empty->mr->lkey & DV_EFA_LKEY_MASK);
	}
	sq->pending.slots = queue->slots;
	sq->doorbell = ring.doorbell;
	sq->size = (size_t)ring.num_entries * DV_BLOCK;
	sq->len_key_mask = dv_len_key(UINT32_MAX, DV_EFA_LKEY_MASK);
	sq->batch = (uint64_t)MAX(ring.max_batch, 1) * DV_BLOCK;
	limits->send_depth = queue->depth;
	limits->max_inline_send = MIN(limits->max_inline_send, most_inline);
	limits->max_inline_write = wide ? MIN(limits->max_inline_write, most_inline) : 0;
	if (!wide)
		allow_fast_path(queue, DV_FORMAT_EFA);
	if (!provider->ext)
		return 0;
	return try_verb(provider->ext->claim_sq(queue->qp, &details), "take over the send queue");
}

static int open_rq(struct dv_queue_state *queue)
{
	const struct provider *provider = &queue->cq->provider;
	struct efadv_wq_attr ring = { 0 }, other = { 0 };
	int err = find_rings(provider, queue->qp, &other, &ring);

	if (err)
		return err;
	if (ring.entry_size != sizeof(struct dv_efa_recv) || !powerof2(ring.num_entries) ||
	    ring.num_entries > EFA_MOST_RECEIVES)
		return refuse(-EOPNOTSUPP, "QP %u has %u receives of %u bytes, an unknown format",
			      queue->qpn, ring.num_entries, ring.entry_size);
	queue->rq->doorbell = ring.doorbell;
	queue->holders = allocate(ring.num_entries * sizeof(*queue->holders), "a queue's tags");
	err = queue->holders ? set_ring(queue, ring.buffer, ring.num_entries, ring.entry_size,
					MIN(ring.num_entries, queue->limits.recv_depth))
			     : -ENOMEM;
	for (size_t i = 0; !err && i < ring.num_entries; i++) {
		/* Each receive is one descriptor, so its tag brings along the bits that say so. */
		queue->slots[i].tag = i | (uint64_t)(DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST) << 32;
		queue->slots[i].descriptor = (struct dv_efa_recv *)ring.buffer + i;
		queue->holders[i] = i;
	}
	if (err || !provider->ext)
		return err;
	return try_verb(provider->ext->claim_rq(queue->qp), "take over the receive queue");
}

static void rewind_queue(struct dv_queue_state *queue)
{
	for (int op = 0; queue->sq && op < DV_OPS; op++)
		queue->sq->head[op] = dv_efa_shape(dv_efa_op_of(op), 1);
}

const struct nic efa_nic = {
	.id = DV_NIC_EFA,
	.name = "EFA",
	.summary_to_end = DV_EFA_CQE_SIZE,
	.query = query,
	.request_slots = request_slots,
	.create_qp = create_qp,
	.open_cq = open_cq,
	.arm = efa_arm,
	.open_sq = open_sq,
	.open_rq = open_rq,
	.rewind = rewind_queue,
	.encode_peer = encode_peer,
	.expect = efa_expect,
	.identify = efa_identify,
	.take_any = efa_take_any,
};
