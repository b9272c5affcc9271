/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns EFA completion entries into dv_completions. */
#include "efa.h"

#include "../completion.h"

#define FLAGS offsetof(struct dv_efa_cqe, flags)

DV_ALWAYS_INLINE void describe_receive(const struct dv_efa_cqe *restrict cqe,
				       struct dv_completion *restrict out)
{
	out->kind = DV_RECEIVED;
	out->flags = cqe->flags / DV_EFA_CQE_IMM & DV_HAS_IMM;
	out->len = cqe->recv.len;
	out->imm = cqe->imm;
	out->src_qpn = cqe->recv.src_qpn;
	out->src = cqe->recv.src_ah;
	if ((cqe->flags & DV_EFA_CQE_OP_MASK) == DV_EFA_OP_WRITE << DV_EFA_CQE_OP_SHIFT) {
		out->kind = DV_WRITTEN;
		out->len |= (uint32_t)cqe->len_high << 16;
	}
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

static enum taken take_any(struct dv_cq_state *cq, const void *entry, struct dv_completion *out)
{
	const struct dv_efa_cqe *cqe = entry;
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
		return_tag(owner, efa_first_ticket(cq, sent) + tag);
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

/* The bits in which an entry's first word differs from a plain success of its tag's owner. */
DV_ALWAYS_INLINE uint64_t oddities(const struct dv_cq_state *cq, const struct dv_ledger *owner,
				   bool sends, size_t phase, uint64_t word)
{
	return (word & cq->checked) ^ owner->route.expected[sends][phase];
}

DV_ALWAYS_INLINE void complete(struct dv_ledger *owner, bool sends, uint64_t ticket, uint64_t tag,
			       const struct dv_efa_cqe *cqe, struct dv_completion *out)
{
	dv_host_acquire();
	start_completion(out, *(const dv_id *)(ticket * sizeof(dv_id)), owner->route.wide_qpn);
	if (!sends)
		describe_receive(cqe, out);
	return_tag(owner, sends ? ticket : tag);
}

/* Takes plain successes from the only ring. Returns the counter of the first that it left. */
DV_ALWAYS_INLINE ptrdiff_t take_run(const struct dv_cq_state *cq, bool mixed, struct run *run)
{
	const uint64_t first_ticket = efa_first_ticket(cq, true), phase = cq->ring->phase;
	struct dv_ledger *const *owners = cq->owners;
	ptrdiff_t at = -run->bytes;

	for (;;) {
		const struct dv_efa_cqe *cqe = entry_of(*run, DV_EFA_CQE_SIZE, at);
		/* One load holds the phase and all that a send completion says. */
		const uint64_t word = load_word(cqe);
		const uint64_t tag = word & cq->tag_mask, ticket = first_ticket + tag;
		struct dv_ledger *owner = owners[tag];
		const bool sends = !mixed || word >> EFA_FLAGS_SHIFT & DV_EFA_CQE_SEND_QUEUE;
		const uint64_t odd = sends ? oddities(cq, owner, true, phase, word)
					   : oddities(cq, owner, false, phase, word);

		if (dv_likely(!odd)) {
			complete(owner, sends, ticket, tag, cqe, completion_of(*run, at));
		} else if (mixed && sends && odd == DV_EFA_TAG_HIDDEN &&
			   run->entries_end != cq->ring->last) {
			/* It fills no completion, so the run grows by one entry. */
			return_tag(owner, ticket);
			run->entries_end += DV_EFA_CQE_SIZE;
			continue;
		} else {
			return at;
		}
		if (!(at += sizeof(struct dv_completion)))
			return 0;
	}
}

static inline void tell_device(struct dv_cq_state *cq, uint32_t events, uint32_t arm)
{
	dv_host_acquire();
	dv_mmio_store32(cq->doorbell, dv_efa_cq_doorbell(cq->consumed, events) | arm);
	cq->told = cq->consumed;
}

/* Whatever the runs left, and all of a CQ with sub-CQs. */
static __attribute__((noinline)) int poll_rest(struct dv_cq *cq, struct dv_completion *done,
					       int max, int count)
{
	static const uint8_t always_ready;
	struct dv_cq_state *state = cq->state;

	for (uint32_t i = 0; i < state->ring_count && count >= 0 && count < max; i++) {
		count = take_each(state, &state->ring[state->turn], FLAGS, take_any, done, count,
				  max);
		state->turn = state->turn + 1 < state->ring_count ? state->turn + 1 : 0;
	}
	if (state->ring_count == 1)
		aim_peek(cq, FLAGS);
	else
		cq->next_flags = &always_ready;
	if (state->doorbell && state->consumed != state->told)
		tell_device(state, state->verbs->comp_events_completed, 0);
	return count;
}

DV_ALWAYS_INLINE int poll_run(struct dv_cq *cq, struct dv_completion *done, int max, int count,
			      bool mixed, pass_fn *next_pass)
{
	struct dv_cq_state *state = cq->state;
	struct run run = plan_run(state->ring, DV_EFA_CQE_SIZE, done + count, max - count);
	ptrdiff_t at;

	if (dv_unlikely(run.bytes <= 0))
		return poll_rest(cq, done, max, count);
	at = take_run(state, mixed, &run);
	count += end_run(cq, state, run, DV_EFA_CQE_SIZE, at, FLAGS);
	if (count != max && dv_unlikely(peek_finds_entry(cq)))
		return next_pass(cq, done, max, count);
	if (state->doorbell)
		tell_device(state, state->verbs->comp_events_completed, 0);
	return count;
}

static __attribute__((noinline)) int poll_mixed(struct dv_cq *cq, struct dv_completion *done,
						int max, int count)
{
	return cq->state->ring_count == 1 ? poll_run(cq, done, max, count, true, poll_rest)
					  : poll_rest(cq, done, max, count);
}

static __attribute__((noinline)) int poll_sends(struct dv_cq *cq, struct dv_completion *done,
						int max)
{
	return poll_run(cq, done, max, 0, false, poll_mixed);
}

static __attribute__((noinline)) int poll_one(struct dv_cq *cq, struct dv_completion *done)
{
	return cq->state->ring_count == 1 ? poll_run(cq, done, 1, 0, true, poll_rest)
					  : poll_rest(cq, done, 1, 0);
}

/* With sub-CQs the peek is aimed at a byte of zeros, which is no send. */
int dv_internal_efa_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	if (max == 1)
		return poll_one(cq, done);
	if (*cq->next_flags & DV_EFA_CQE_SEND_QUEUE)
		return poll_sends(cq, done, max);
	return poll_mixed(cq, done, max, 0);
}

bool efa_has_completion(const struct dv_cq_state *cq)
{
	for (uint32_t i = 0; i < cq->ring_count; i++)
		if (efa_peek(cq, i, 0))
			return true;
	return false;
}

void efa_arm(struct dv_cq_state *cq, uint32_t events)
{
	tell_device(cq, events, DV_EFA_CQ_DB_ARM);
}
