/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns EFA completion entries into dv_completions. */
#include "efa.h"

#include "completion.h"

/* Of an entry's first word, what must be as its queue expects. The tag's high bits join them. */
#define CHECKED_BITS                                                                   \
	(UINT64_C(0xffff) << EFA_QPN_SHIFT | UINT64_C(0xff0000) |                      \
	 (uint64_t)(DV_EFA_CQE_PHASE | DV_EFA_CQE_QUEUE_MASK | DV_EFA_CQE_UNSOLICITED) \
		 << EFA_FLAGS_SHIFT)

DV_ALWAYS_INLINE void describe_receive(const struct dv_efa_cqe *cqe, struct dv_completion *out)
{
	const bool written =
		(cqe->flags & DV_EFA_CQE_OP_MASK) >> DV_EFA_CQE_OP_SHIFT == DV_EFA_OP_WRITE;

	out->kind = written ? DV_WRITTEN : DV_RECEIVED;
	out->flags = cqe->flags & DV_EFA_CQE_IMM ? DV_HAS_IMM : 0;
	out->len = cqe->recv.len | (written ? (uint32_t)cqe->len_high << 16 : 0);
	out->imm = cqe->imm;
	out->src_qpn = cqe->recv.src_qpn;
	out->src = cqe->recv.src_ah;
}

static bool is_wanted_unsolicited(struct dv_cq_state *cq, const struct dv_efa_cqe *cqe)
{
	struct route *route = routes_find(&cq->receivers, cqe->qpn);

	if (route && route->ledger->stale_unsolicited) {
		route->ledger->stale_unsolicited--;
		return false;
	}
	return route;
}

static enum taken take_any(struct dv_cq_state *cq, const struct dv_efa_cqe *cqe,
			   struct dv_completion *out)
{
	const uint8_t queue = cqe->flags & DV_EFA_CQE_QUEUE_MASK;
	const bool sent = queue == DV_EFA_CQE_SEND_QUEUE;
	const bool unsolicited = !sent && cqe->flags & DV_EFA_CQE_UNSOLICITED;
	const uint32_t tag = cqe->req_id % EFA_MAX_TAGS;

	if (!sent && queue != DV_EFA_CQE_RECV_QUEUE)
		return UNREADABLE;
	if (unsolicited) {
		if (!is_wanted_unsolicited(cq, cqe))
			return DROPPED;
	} else {
		struct dv_ledger *owner = cq->owners[tag & cq->tag_mask];

		if (tag > cq->tag_mask || owner->route.qpn != cqe->qpn ||
		    (sent ? !owner->sq : !owner->rq))
			return DROPPED;
		return_tag(owner, tag);
		if (cqe->req_id & DV_EFA_TAG_HIDDEN && cqe->status == DV_EFA_OK)
			return DROPPED;
	}
	start_completion(out, unsolicited ? 0 : cq->ids[tag], cqe->qpn);
	if (!sent)
		describe_receive(cqe, out);
	out->flags |= unsolicited ? DV_NO_RECEIVE : 0;
	out->status = dv_efa_wc_status(cqe->status);
	out->vendor = cqe->status;
	return REPORTED;
}

/* Takes plain successes of one kind of queue, up to @stop, and returns where it got to. */
DV_ALWAYS_INLINE struct dv_completion *take_run(const struct dv_cq_state *cq, struct cq_ring *ring,
						bool sends, struct dv_completion *out,
						const struct dv_completion *stop)
{
	const uint64_t tag_mask = cq->tag_mask, checked = CHECKED_BITS | (0xffff & ~tag_mask);
	const uint64_t queue = sends ? DV_EFA_CQE_SEND_QUEUE : DV_EFA_CQE_RECV_QUEUE;
	const uint64_t flags = (ring->phase | queue) << EFA_FLAGS_SHIFT;
	struct dv_ledger *const *owners = cq->owners;
	const dv_id *ids = cq->ids;
	char *next = ring->next;

	do {
		/* One load holds the phase and all that a send completion says. */
		const uint64_t word = __atomic_load_n((const dv_id *)next, __ATOMIC_RELAXED);
		const uint64_t tag = word & tag_mask;
		struct dv_ledger *owner = owners[tag];

		if (dv_unlikely((word ^ flags ^ owner->expected) & checked))
			break;
		dv_host_acquire();
		start_completion(out, ids[tag], owner->route.qpn);
		if (!sends)
			describe_receive((const struct dv_efa_cqe *)next, out);
		return_tag(owner, tag);
		next += DV_EFA_CQE_SIZE;
	} while (++out != stop);
	ring->next = next;
	return out;
}

DV_ALWAYS_INLINE int poll_ring(struct dv_cq_state *cq, struct cq_ring *ring,
			       struct dv_completion *done, int count, int max)
{
	while (count < max) {
		const struct dv_efa_cqe *cqe = (const void *)ring->next;
		const uint8_t flags = __atomic_load_n(&cqe->flags, __ATOMIC_RELAXED);
		struct dv_completion *out = done + count, *stop;
		int run;

		if ((flags ^ ring->phase) & DV_EFA_CQE_PHASE)
			break;
		stop = out + MIN((size_t)(max - count),
				 (size_t)(ring->end - ring->next) / DV_EFA_CQE_SIZE);
		if (flags & DV_EFA_CQE_SEND_QUEUE)
			run = take_run(cq, ring, true, out, stop) - out;
		else
			run = take_run(cq, ring, false, out, stop) - out;
		count += run;
		if (dv_unlikely(!run)) {
			dv_host_acquire();
			if (!step_over(take_any(cq, cqe, out), flags, &count, &max))
				break;
			ring->next += DV_EFA_CQE_SIZE;
			run = 1;
		}
		cq->consumed += run;
		wrap_ring(ring);
	}
	return count;
}

static __attribute__((noinline)) int poll_rings(struct dv_cq *cq, struct dv_completion *done,
						int max)
{
	static const uint8_t always_ready;
	struct dv_cq_state *state = cq->state;
	int count = 0;

	for (uint32_t i = 0; i < state->ring_count && count >= 0 && count < max; i++) {
		count = poll_ring(state, &state->ring[state->turn], done, count, max);
		state->turn = state->turn + 1 < state->ring_count ? state->turn + 1 : 0;
	}
	cq->next_flags = &always_ready;
	cq->phase = 0;
	return count;
}

static void tell_device(struct dv_cq_state *cq, uint32_t events, uint32_t arm)
{
	dv_host_acquire();
	dv_mmio_store32(cq->doorbell, dv_efa_cq_doorbell(cq->consumed, events) | arm);
}

int efa_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	struct dv_cq_state *state = cq->state;
	const uint32_t consumed = state->consumed;
	int count;

	if (dv_likely(state->ring_count == 1)) {
		count = poll_ring(state, state->ring, done, 0, max);
		aim_peek(cq, offsetof(struct dv_efa_cqe, flags));
	} else {
		count = poll_rings(cq, done, max);
	}
	if (state->doorbell && state->consumed != consumed)
		tell_device(state, state->verbs->comp_events_completed, 0);
	return count;
}

bool efa_has_completion(const struct dv_cq_state *cq)
{
	for (uint32_t i = 0; i < cq->ring_count; i++)
		if (efa_peek(&cq->ring[i], 0))
			return true;
	return false;
}

void efa_arm(struct dv_cq_state *cq, uint32_t events)
{
	tell_device(cq, events, DV_EFA_CQ_DB_ARM);
}
