/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the rings of EFA queues, and moves their positions from lap to lap. */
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

static int open_cq(const struct provider *provider, struct ibv_cq *cq, struct dv_cq_state **out)
{
	typeof(&efadv_query_cq) query_cq = PROVIDER_FUNCTION(provider, efadv_query_cq);
	struct efadv_cq_attr attr = { 0 };
	struct dv_cq_state *state;
	uint32_t rings = 1;
	int err;

	if (!query_cq)
		return -EOPNOTSUPP;
	err = try_verb(query_cq(cq, &attr, sizeof(attr)), "find the CQ's ring");
	if (err)
		return err;
	if (!attr.buffer || attr.entry_size != DV_EFA_CQE_SIZE || !powerof2(attr.num_entries))
		return refuse(-EOPNOTSUPP, "the CQ is no mapped ring of 32-byte entries");
	if (cq->channel && !attr.doorbell)
		return refuse(-EOPNOTSUPP, "%s hides the CQ's doorbell; use `dverbs run`",
			      provider->path);
	err = count_rings(provider, cq, &rings);
	if (err)
		return err;
	if (((const struct dv_efa_cqe *)attr.buffer)->flags)
		return refuse(-EBUSY, "the CQ has already had a completion; attach a new one");
	state = cq_state_new(rings, attr.buffer, attr.num_entries, DV_EFA_CQE_SIZE);
	if (!state)
		return -ENOMEM;
	for (uint32_t i = 0; i < rings; i++)
		state->ring[i].phase = DV_EFA_CQE_PHASE;
	state->doorbell = attr.doorbell;
	err = efa_tags_init(state);
	if (err) {
		efa_tags_free(state);
		free(state);
		return err;
	}
	*out = state;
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

/* Only 64-byte descriptors are written inline. */
static void set_bounds(struct dv_sq *sq, const struct dv_limits *limits)
{
	uint32_t(*bound)[2] = sq->bound[DV_ROUTE_EFA];

	bound[DV_OP_SEND][false] = limits->max_send + 1;
	bound[DV_OP_SEND][true] = limits->max_inline_send + 1;
	if (limits->caps & DV_CAN_WRITE)
		bound[DV_OP_WRITE][false] = limits->max_rdma + 1;
	if (limits->caps & DV_CAN_READ)
		bound[DV_OP_READ][false] = limits->max_rdma + 1;
}

static int open_sq(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq_state *cq,
		   const struct attach_hints *hints, struct dv_limits *limits)
{
	struct efadv_wq_attr ring = { 0 }, other = { 0 };
	struct dv_sq_details details;
	int err = find_rings(&cq->provider, qp, &ring, &other);
	bool wide = ring.entry_size == DV_EFA_WIDE_WQE_SIZE;
	uint32_t most_inline = wide ? DV_EFA_WIDE_MAX_INLINE : DV_EFA_MAX_INLINE;

	if (err)
		return err;
	if ((!wide && ring.entry_size != DV_EFA_WQE_SIZE) || !powerof2(ring.num_entries))
		return refuse(-EOPNOTSUPP,
			      "QP %u has %u descriptors of %u bytes, an unknown format", qp->qp_num,
			      ring.num_entries, ring.entry_size);
	if (cq->provider.ext &&
	    (err = try_verb(cq->provider.ext->claim_sq(qp, &details), "take over the send queue")))
		return err;
	sq->ledger =
		ledger_new(ring.buffer, ring.num_entries, ring.entry_size, ring.num_entries, hints);
	if (!sq->ledger)
		return -ENOMEM;
	sq->doorbell = ring.doorbell;
	sq->batch = (uint64_t)MAX(ring.max_batch, 1) * DV_BLOCK_WORDS;
	limits->send_depth = sq->ledger->depth;
	limits->max_inline_send = MIN(limits->max_inline_send, most_inline);
	limits->max_inline_write = wide ? MIN(limits->max_inline_write, most_inline) : 0;
	if (!wide)
		set_bounds(sq, limits);
	return 0;
}

static int open_rq(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq_state *cq,
		   const struct attach_hints *hints, struct dv_limits *limits)
{
	struct efadv_wq_attr ring = { 0 }, other = { 0 };
	int err = find_rings(&cq->provider, qp, &other, &ring);

	if (err)
		return err;
	if (ring.entry_size != sizeof(struct dv_efa_recv) || !powerof2(ring.num_entries))
		return refuse(-EOPNOTSUPP, "QP %u has %u receives of %u bytes, an unknown format",
			      qp->qp_num, ring.num_entries, ring.entry_size);
	if (cq->provider.ext &&
	    (err = try_verb(cq->provider.ext->claim_rq(qp), "take over the receive queue")))
		return err;
	rq->ledger = ledger_new(ring.buffer, ring.num_entries, ring.entry_size,
				MIN(ring.num_entries, limits->recv_depth), hints);
	if (!rq->ledger)
		return -ENOMEM;
	rq->doorbell = ring.doorbell;
	rq->id_origin = (uintptr_t)cq->ids;
	return 0;
}

static int rewind_queue(struct dv_ledger *ledger)
{
	struct dv_sq *sq = ledger->sq;

	if (sq)
		sq->cursor.staged = sq->cursor.stop = sq->rung = sq->limit = sq->batch_end = 0;
	else
		ledger->rq->staged = ledger->rq->stop = 0;
	efa_purge(&ledger->route);
	return efa_take_tags(ledger);
}

bool efa_extend(struct dv_sq *sq)
{
	const struct dv_ledger *ledger = sq->ledger;
	const uint64_t size = (uint64_t)(ledger->mask + 1) * DV_BLOCK_WORDS;
	const uint64_t lap = lap_start(sq->cursor.staged, size),
		       room = ledger->returned * DV_BLOCK_WORDS;

	if (sq->cursor.staged - sq->rung == sq->batch)
		dv_efa_ring(sq);
	if (room <= sq->cursor.staged)
		return false;
	sq->cursor.ring_origin = (uintptr_t)ledger->ring - lap / DV_BLOCK_WORDS * ledger->stride;
	sq->cursor.slot_origin = (uintptr_t)ledger->slot - lap;
	sq->cursor.head = dv_efa_phase((lap & size) != 0) - efa_first_ticket(ledger->cq, true);
	sq->limit = MIN(room, lap + size);
	dv_efa_renew_batch(sq);
	return true;
}

static int encode_peer(struct dv_peer *peer, const struct dv_ledger *ledger, struct ibv_ah *ah,
		       uint32_t qpn, uint64_t key)
{
	typeof(&efadv_query_ah) query_ah = PROVIDER_FUNCTION(&ledger->cq->provider, efadv_query_ah);
	struct efadv_ah_attr attr;
	int err = try_verb(query_ah(ah, &attr, sizeof(attr)), "query the address handle");

	if (err)
		return err;
	if (qpn > UINT16_MAX)
		return refuse(-EINVAL, "QP number %u has more than EFA's 16 bits", qpn);
	peer->word[0] = dv_efa_dest(qpn);
	peer->word[1] = dv_efa_ah(attr.ahn);
	peer->word[2] = key;
	return 0;
}

const struct nic efa_nic = {
	.id = DV_NIC_EFA,
	.name = "EFA",
	.open_cq = open_cq,
	.close_cq = efa_tags_free,
	.has_completion = efa_has_completion,
	.arm = efa_arm,
	.open_sq = open_sq,
	.open_rq = open_rq,
	.rewind = rewind_queue,
	.expect = efa_expect,
	.purge = efa_purge,
	.close_queue = efa_release_tags,
	.encode_peer = encode_peer,
};
