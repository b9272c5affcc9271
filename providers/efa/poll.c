/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_poll_cq(). Completions tend to come in runs of one QP and one kind, so the queue is looked
 * up, and told of the room that it gains, once for each run.
 */
#include "poll.h"

#include <common/wc_status.h>

/* Where a poll has come to. It stays in registers. */
struct place {
	const struct dv_efa_cqe *cqe;
	struct ibv_wc *wc;
	const struct ibv_wc *end; /* is reached before the ring's end */
	uintptr_t odd_lap;
	bool lone; /* a constant: only one entry is wanted */
};

/* As a success, and without the id. Fields that mean nothing for the entry are left alone. */
DV_ALWAYS_INLINE void report(struct ibv_wc *wc, const struct dv_efa_cqe *cqe, uint32_t qpn,
			     uint32_t flags, bool receive)
{
	PUT_PAIR(wc, status, IBV_WC_SUCCESS, opcode_of(flags, receive));
	wc->qp_num = qpn;
	if (!receive) {
		wc->vendor_err = wc->wc_flags = 0;
		return;
	}
	PUT_PAIR(wc, vendor_err, 0, dv_efa_received_len(cqe, flags & WRITE_FLAG));
	PUT_PAIR(wc, src_qp, efa_decode(cqe).src_qpn, wc_flags_of(flags));
	wc->slid = efa_decode(cqe).src_ah;
	wc->sl = 0;
	if (flags & DV_EFA_CQE_IMM)
		wc->imm_data = dv_swap32(efa_decode(cqe).imm);
}

/* Of @flags, those that the caller has made constants cost nothing. */
DV_ALWAYS_INLINE void take_run_of(struct efa_cq *cq, struct efa_queue *queue, uint64_t summary,
				  uint32_t flags, bool receive, bool tagged, struct place *at)
{
	const uint64_t first = summary, shared = queue->success_mask | EFA_SUMMARY_FLAGS(UINT8_MAX);
	const uint32_t qpn = efa_decode(at->cqe).qpn;
	const struct efa_tags tags = queue->tags;
	uint32_t limit = queue->limit;

	do {
		at->wc->wr_id = finish_request(&tags, limit++, at->cqe, summary, tagged);
		report(at->wc++, at->cqe++, qpn, flags, receive);
		if (at->lone || at->wc == at->end)
			break;
		summary = load_summary(at->cqe);
	} while (dv_likely(!((summary ^ first) & shared)));
	move_cursor(&cq->ring, at->lone ? cq->ring.cursor + sizeof(*at->cqe)
					: (uintptr_t)at->cqe + at->odd_lap);
	/* Last, because a free slot lets the device overwrite the entry. */
	__atomic_store_n(&queue->limit, limit, __ATOMIC_RELEASE);
}

/* These take the run that starts with @summary. False if that is no success. */

DV_ALWAYS_INLINE bool take_sends(struct efa_cq *cq, uint64_t summary, struct place *at)
{
	struct efa_queue *queue = queue_of(cq, at->cqe, false);

	if (dv_unlikely(mismatch(queue, summary)))
		return false;
	if (queue->tags.free)
		take_run_of(cq, queue, summary, dv_efa_summary_flags(summary), false, true, at);
	else
		take_run_of(cq, queue, summary, dv_efa_summary_flags(summary), false, false, at);
	return true;
}

DV_ALWAYS_INLINE bool take_receives(struct efa_cq *cq, uint64_t summary, struct place *at)
{
	const uint32_t flags = dv_efa_summary_flags(summary);
	struct efa_queue *queue = queue_of(cq, at->cqe, true);

	if (dv_unlikely(mismatch(queue, summary)))
		return false;
	if (!(flags & (WRITE_FLAG | DV_EFA_CQE_IMM)))
		take_run_of(cq, queue, summary, 0, true, true, at);
	else
		take_run_of(cq, queue, summary, flags, true, true, at);
	return true;
}

/* Releasing a lock that was not taken is harmless, and cheaper than asking. */
DV_ALWAYS_INLINE int finish(struct efa_cq *cq, int count)
{
	if (dv_unlikely(cq->doorbell) && count > 0)
		efa_cq_doorbell(cq, 0);
	spin_unlock(&cq->lock);
	return count;
}

/*
 * Entries of any kind, after @count others. As in stock, a bad one is dropped, and fails the poll
 * only if it is the first.
 */
static OUT_OF_LINE int take_any(struct efa_cq *cq, int most, struct ibv_wc *wcs, int count)
{
	int err = efa_check_readable(cq);
	struct efa_outcome outcome;

	for (; count < most && !err && !(err = efa_take_entry(cq, &outcome)); count++) {
		const uint64_t summary = load_summary(outcome.cqe);
		const struct dv_efa_completion done = efa_decode(outcome.cqe);
		struct ibv_wc *wc = &wcs[count];

		report(wc, outcome.cqe, done.qpn, dv_efa_summary_flags(summary),
		       is_receive(summary));
		wc->wr_id = outcome.wr_id;
		wc->status = dv_efa_wc_status(done.status);
		wc->vendor_err = done.status;
		if (outcome.queue)
			efa_queue_retire(outcome.queue);
	}
	return finish(cq, count || err == ENOENT ? count : -err);
}

/* Leaves the ring's last entry to take_any(). */
static OUT_OF_LINE int take_many(struct efa_cq *cq, int most, struct ibv_wc *wcs)
{
	const uintptr_t cursor = cq->ring.cursor;
	const int straight = MIN(most, (int)(cq->ring.last - entry_at(cursor)));
	struct place at = { entry_at(cursor), wcs, wcs + straight, cursor & 1, false };
	uint64_t summary;
	int count;

	do {
		summary = load_summary(at.cqe);
		if (!((dv_efa_summary_flags(summary) ^ at.odd_lap) & DV_EFA_CQE_PHASE))
			break;
	} while ((is_receive(summary) ? take_receives(cq, summary, &at)
				      : take_sends(cq, summary, &at)) &&
		 at.wc != at.end);
	count = at.cqe - entry_at(cursor);
	efa_cq_consume(cq, count);
	if (count != most && dv_unlikely(!looks_empty(cq)))
		return take_any(cq, most, wcs, count);
	return finish(cq, count);
}

/* The same for the one entry that a poll wants or finds, where latency counts. */

static OUT_OF_LINE int take_lone_receive(struct efa_cq *cq, uint64_t summary, struct ibv_wc *wc,
					 const struct dv_efa_cqe *cqe)
{
	if (!take_receives(cq, summary, &(struct place){ cqe, wc, .lone = true }))
		return take_any(cq, 1, wc, 0);
	efa_cq_consume(cq, 1);
	return finish(cq, 1);
}

static OUT_OF_LINE int take(struct efa_cq *cq, int most, struct ibv_wc *wcs)
{
	const struct dv_efa_cqe *cqe;
	uintptr_t cursor;
	uint64_t summary;

	lock_if(dv_likely(cq->locked), &cq->lock);
	cursor = cq->ring.cursor;
	cqe = entry_at(cursor);
	if (dv_unlikely(cqe == cq->ring.last))
		return take_any(cq, most, wcs, 0);
	summary = load_summary(cqe);
	if (dv_unlikely(!((dv_efa_summary_flags(summary) ^ cursor) & DV_EFA_CQE_PHASE)))
		return finish(cq, 0);
	if (most != 1 && (most < 1 || has_arrived(cursor + sizeof(*cqe))))
		return most < 1 ? finish(cq, 0) : take_many(cq, most, wcs);
	if (is_receive(summary))
		return take_lone_receive(cq, summary, wcs, cqe);
	if (!take_sends(cq, summary, &(struct place){ cqe, wcs, .lone = true }))
		return take_any(cq, 1, wcs, 0);
	efa_cq_consume(cq, 1);
	return finish(cq, 1);
}

int efa_poll_cq(struct ibv_cq *ibv, int most, struct ibv_wc *wcs)
{
	struct efa_cq *cq = efa_cq_of(ibv);

	return looks_empty(cq) ? 0 : take(cq, most, wcs);
}
