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
	uint32_t left; /* entries that are wanted, and that come before the ring's end */
};

DV_ALWAYS_INLINE struct place place_of(const struct efa_cq *cq, const struct dv_efa_cqe *cqe,
				       int most, struct ibv_wc *wc)
{
	return (struct place){ cqe, wc,
			       1 + MIN((uint32_t)most - 1, (uint32_t)(cq->ring.end - cqe - 1)) };
}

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
	const uint32_t qpn = dv_efa_summary_qpn(summary);
	const struct efa_tags tags = queue->tags;
	uint32_t limit = queue->limit;

	do {
		at->wc->wr_id = finish_request(&tags, limit++, at->cqe, summary, tagged);
		report(at->wc++, at->cqe++, qpn, flags, receive);
		if (!--at->left)
			break;
		KEEP_ONE_COUNTER(at->left);
		KEEP_ONE_COUNTER(at->cqe);
		KEEP_ONE_COUNTER(limit);
		summary = load_summary(at->cqe);
	} while (dv_likely(!((summary ^ first) & shared)));
	advance(&cq->ring, at->cqe);
	/* Last, because a free slot lets the device overwrite the entry. */
	__atomic_store_n(&queue->limit, limit, __ATOMIC_RELEASE);
}

/* Takes the run that starts with @summary. False if that is no new success. */
DV_ALWAYS_INLINE bool take_run(struct efa_cq *cq, uint64_t summary, bool receive, bool tagged,
			       struct place *at)
{
	const uint32_t flags = dv_efa_summary_flags(summary);
	struct efa_queue *queue = queue_of(cq, at->cqe, receive);

	if (dv_unlikely(mismatch(queue, summary ^ cq->ring.lap)))
		return false;
	if (receive && !(flags & (WRITE_FLAG | DV_EFA_CQE_IMM)))
		take_run_of(cq, queue, summary, 0, true, true, at);
	else if (receive || tagged)
		take_run_of(cq, queue, summary, flags, receive, true, at);
	else
		take_run_of(cq, queue, summary, flags, false, false, at);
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

/* Runs of any kind, after @count other entries. */
static OUT_OF_LINE int take_runs(struct efa_cq *cq, int most, struct ibv_wc *wcs, int count)
{
	struct place at;

	do {
		const struct dv_efa_cqe *first = entry_at(cq->ring.cursor);
		uint64_t summary;

		at = place_of(cq, first, most - count, wcs + count);
		do
			summary = load_summary(at.cqe);
		while ((is_receive(summary) ? take_run(cq, summary, true, true, &at)
					    : take_run(cq, summary, false, cq->tags_sends, &at)) &&
		       at.left);
		efa_cq_consume(cq, at.cqe - first);
		count += at.cqe - first;
	} while (!at.left && count != most);
	return count == most || looks_empty(cq) ? finish(cq, count)
						: take_any(cq, most, wcs, count);
}

/* The first run, which is all that most polls find. */
DV_ALWAYS_INLINE int take_first(struct efa_cq *cq, int most, struct ibv_wc *wcs,
				const struct dv_efa_cqe *cqe, uint64_t summary, bool receive,
				bool tagged)
{
	struct place at = place_of(cq, cqe, most, wcs);
	const uint32_t wanted = at.left;
	int count;

	if (dv_unlikely(most < 1 || !take_run(cq, summary, receive, tagged, &at)))
		return take_any(cq, most, wcs, 0);
	count = wanted - at.left;
	efa_cq_consume(cq, count);
	return count == most || looks_empty(cq) ? finish(cq, count)
						: take_runs(cq, most, wcs, count);
}

/* A function for each, so that none saves registers on behalf of another. */
#define DEFINE_FIRST(name, wanted, receive)                                                \
	static OUT_OF_LINE int name(struct efa_cq *cq, int most, struct ibv_wc *wcs,       \
				    const struct dv_efa_cqe *cqe, uint64_t summary)        \
	{                                                                                  \
		return take_first(cq, wanted, wcs, cqe, summary, receive, cq->tags_sends); \
	}

DEFINE_FIRST(take_first_sends, most, false)
DEFINE_FIRST(take_first_receives, most, true)
DEFINE_FIRST(take_one_receive, 1, true)

DV_ALWAYS_INLINE int take(struct efa_cq *cq, int most, struct ibv_wc *wcs, bool tagged)
{
	const struct dv_efa_cqe *cqe = entry_at(cq->ring.cursor);
	const uint64_t summary = load_summary(cqe);

	if (most != 1)
		return (is_receive(summary) ? take_first_receives : take_first_sends)(cq, most, wcs,
										      cqe, summary);
	if (is_receive(summary))
		return take_one_receive(cq, most, wcs, cqe, summary);
	return take_first(cq, 1, wcs, cqe, summary, false, tagged);
}

#define DEFINE_TAKE(locked, tagged)                                                       \
	static int take_##locked##tagged(struct efa_cq *cq, int most, struct ibv_wc *wcs) \
	{                                                                                 \
		lock_if(locked, &cq->lock);                                               \
		return take(cq, most, wcs, tagged);                                       \
	}

DEFINE_TAKE(0, 0)
DEFINE_TAKE(0, 1)
DEFINE_TAKE(1, 0)
DEFINE_TAKE(1, 1)

void efa_cq_choose_poll(struct efa_cq *cq)
{
	static __typeof__(take_00) *const takes[2][2] = { { take_00, take_01 },
							  { take_10, take_11 } };

	cq->take = takes[cq->locked][cq->tags_sends];
}

int efa_poll_cq(struct ibv_cq *ibv, int most, struct ibv_wc *wcs)
{
	struct efa_cq *cq = efa_cq_of(ibv);

	return looks_empty(cq) ? 0 : cq->take(cq, most, wcs);
}
