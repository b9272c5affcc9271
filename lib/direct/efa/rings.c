/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the rings of EFA queues, and prepares them for the direct path. */
#include "efa.h"

#include <infiniband/efadv.h>

enum {
	FIRST_GENERATION = 0xefa0, /* the only part known to have several sub-CQs */
};

static int count_rings(const struct provider *provider, struct ibv_cq *cq, uint32_t *rings)
{
	struct dv_cq_details details = { .rings = 1 };
	struct ibv_device_attr device;
	int err = try_verb(provider->ext ? provider->ext->claim_cq(cq, &details)
					 : ibv_query_device(cq->context, &device),
			   "take over the CQ");

	if (err)
		return err;
	if (!provider->ext && device.vendor_part_id == FIRST_GENERATION)
		return refuse(-EOPNOTSUPP,
			      "%s hides the sub-CQs of a 0xefa0 device; use `dverbs run`",
			      provider->path);
	*rings = details.rings;
	return 0;
}

static int open_cq(struct dv_cq_state *state, struct cq_memory *memory)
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
	err = count_rings(provider, state->verbs, &memory->rings);
	if (err)
		return err;
	if (((const struct dv_efa_cqe *)attr.buffer)->flags)
		return refuse(-EBUSY, "the CQ has already had a completion; attach a new one");
	memory->buffer = (const char *)attr.buffer;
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

static int make_send_slots(struct dv_queue_state *queue)
{
	const int err = make_slots(queue);

	for (size_t i = 0; !err && i <= queue->pending->mask; i++)
		queue->slots[i].tag = i * EFA_SLOT_WORDS;
	queue->pending->slots = queue->slots;
	return err;
}

static int open_sq(struct dv_queue_state *queue, const struct attach_hints *hints)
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
	set_ring(queue, ring.buffer, slots, ring.entry_size, slots, hints);
	sq->doorbell = ring.doorbell;
	sq->size = (size_t)ring.num_entries * DV_BLOCK;
	sq->end = (uintptr_t)ring.buffer + sq->size;
	sq->len_key_mask = dv_len_key(UINT32_MAX, DV_EFA_LKEY_MASK);
	sq->batch = (uint64_t)MAX(ring.max_batch, 1) * DV_BLOCK;
	limits->send_depth = queue->depth;
	limits->max_inline_send = MIN(limits->max_inline_send, most_inline);
	limits->max_inline_write = wide ? MIN(limits->max_inline_write, most_inline) : 0;
	if (!wide)
		allow_fast_path(queue, DV_FORMAT_EFA);
	err = make_send_slots(queue);
	if (!err && limits->caps & (DV_CAN_READ | DV_CAN_WRITE))
		err = efa_get_empty_buffer(queue);
	if (err || !provider->ext)
		return err;
	return try_verb(provider->ext->claim_sq(queue->qp, &details), "take over the send queue");
}

static int open_rq(struct dv_queue_state *queue, const struct attach_hints *hints)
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
	set_ring(queue, ring.buffer, ring.num_entries, ring.entry_size,
		 MIN(ring.num_entries, queue->limits.recv_depth), hints);
	queue->rq->doorbell = ring.doorbell;
	queue->holders = allocate(ring.num_entries * sizeof(*queue->holders), "a queue's tags");
	err = queue->holders ? make_slots(queue) : -ENOMEM;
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
	struct dv_sq *sq = queue->sq;

	if (sq) {
		sq->cursor.at = sq->cursor.stop = sq->efa_rung = sq->origin = sq->room_end =
			(uintptr_t)queue->ring;
		sq->mlx5_rung = UINTPTR_MAX;
		for (int op = 0; op < DV_OPS; op++)
			sq->head[op] = dv_efa_shape(dv_efa_op_of(op), 1);
	} else {
		queue->rq->staged = 0;
	}
	reset_slots(queue);
}

static void close_queue(struct dv_queue_state *queue)
{
	efa_put_empty_buffer(queue);
	free(queue->holders);
}

const struct nic efa_nic = {
	.id = DV_NIC_EFA,
	.name = "EFA",
	.summary_to_end = DV_EFA_CQE_SIZE,
	.first_phase = (uint64_t)DV_EFA_CQE_PHASE << offsetof(struct dv_efa_cqe, flags) * 8,
	.open_cq = open_cq,
	.arm = efa_arm,
	.open_sq = open_sq,
	.open_rq = open_rq,
	.close_queue = close_queue,
	.rewind = rewind_queue,
	.encode_peer = efa_encode_peer,
	.expect = efa_expect,
	.identify = efa_identify,
	.take_any = efa_take_any,
	.poll_ring = efa_poll_ring,
};
