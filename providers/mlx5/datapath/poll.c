/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_poll_cq(). Completions tend to come in runs of one QP and one kind, so the queue is looked
 * up, and told of the room that it gains, once for each run.
 */
#include "poll.h"

/* Where a poll has come to. It stays in registers. */
struct place {
	const struct dv_mlx5_cqe *cqe;
	struct ibv_wc *wc;
	uint32_t left; /* entries that are wanted, and that come before the ring's end */
	size_t stride;
};

DV_ALWAYS_INLINE struct place place_of(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				       int most, struct ibv_wc *wc)
{
	const uint32_t more = MIN((uint32_t)most - 1, ~cq->consumed & cq->mask);

	return (struct place){ cqe, wc, 1 + more, cq->stride };
}

/* Moves on. True if the next entry is wanted, and has the same kind, opcode and QP. */
DV_ALWAYS_INLINE bool run_goes_on(struct place *at, uint8_t op_own, dv_be32 op_qpn)
{
	at->cqe = entry_after(at->cqe, at->stride);
	at->wc++;
	if (!--at->left)
		return false;
	KEEP_ONE_COUNTER(at->left);
	KEEP_ONE_COUNTER(at->cqe);
	if (dv_unlikely(at->cqe->op_own != op_own))
		return false;
	dv_host_acquire();
	return dv_likely(at->cqe->op_qpn == op_qpn);
}

/* False, with nothing taken, if the run may hold the first raw WQE of another thread. */
DV_ALWAYS_INLINE bool take_sends_of(struct send_queue *sq, const uint64_t *wr_ids, uint8_t op_own,
				    uint8_t op, struct place *at)
{
	const four_words tail = sq->wc_tail;
	const uint32_t mask = sq->mask;
	const dv_be32 op_qpn = at->cqe->op_qpn;
	const struct place start = *at;
	uint32_t block;

	do {
		block = dv_mlx5_decode(at->cqe).counter;
		at->wc->wr_id = wr_ids[block & mask];
		report_sent(at->wc, at->cqe, tail, op);
	} while (run_goes_on(at, op_own, op_qpn));
	if (start.left > 1 && dv_unlikely(!__atomic_load_n(&sq->plain_ids, __ATOMIC_RELAXED))) {
		*at = start;
		return false;
	}
	retire(&sq->retired, block);
	return true;
}

/* Each of these takes a run. False if it stopped at an entry that needs complete_any(). */

DV_ALWAYS_INLINE bool take_sends(const struct mlx5_cq *cq, uint8_t op_own, struct place *at)
{
	const uint64_t *wr_ids;
	struct send_queue *sq;
	uint8_t op;

	if (!find_sender(cq, at->cqe, &sq, &wr_ids))
		return false;
	op = dv_mlx5_decode(at->cqe).op;
	if (dv_likely(op == DV_MLX5_OP_WRITE))
		return take_sends_of(sq, wr_ids, op_own, DV_MLX5_OP_WRITE, at);
	if (op == DV_MLX5_OP_SEND)
		return take_sends_of(sq, wr_ids, op_own, DV_MLX5_OP_SEND, at);
	return dv_likely(op != DV_MLX5_OP_UMR) && take_sends_of(sq, wr_ids, op_own, op, at);
}

DV_ALWAYS_INLINE bool take_receives_of(const struct mlx5_cq *cq, const struct owner *owner,
				       uint8_t op_own, bool shared, bool scattered,
				       struct place *at)
{
	const uint32_t kind = op_own >> DV_MLX5_CQE_KIND_SHIFT, qpn = dv_mlx5_decode(at->cqe).qpn;
	const struct receives queue = receives_of(owner->rq, shared);
	/* One XRC QP feeds many SRQs, so its number makes no run. */
	const dv_be32 op_qpn = at->cqe->op_qpn ^ (shared && owner->kind == OWNER_SRQ);
	const uint32_t left = at->left;
	bool whole;

	do {
		whole = deliver(cq, &queue, at->cqe, scattered, &at->wc->wr_id);
		if (dv_unlikely(!whole))
			break;
		report_received(at->wc, at->cqe, kind, qpn, scattered);
	} while (run_goes_on(at, op_own, op_qpn));
	if (!shared)
		retire_receives(owner->rq, left - at->left);
	return whole;
}

DV_ALWAYS_INLINE bool take_receives(const struct mlx5_cq *cq, uint8_t op_own, struct place *at)
{
	const bool scattered = op_own & DV_MLX5_CQE_SCATTER_32;
	const struct owner *owner;

	if (!is_plain_receive(op_own ^ cq->send_op_own) || !find_owner(cq, at->cqe, &owner) ||
	    dv_unlikely(!owner->rq))
		return false;
	if (!owner->srq)
		return scattered ? take_receives_of(cq, owner, op_own, false, true, at)
				 : take_receives_of(cq, owner, op_own, false, false, at);
	return scattered ? take_receives_of(cq, owner, op_own, true, true, at)
			 : take_receives_of(cq, owner, op_own, true, false, at);
}

/* Releasing a lock that was not taken is harmless, and cheaper than asking. */
DV_ALWAYS_INLINE int finish(struct mlx5_cq *cq, uint32_t consumed, int count)
{
	publish_consumed(cq, consumed);
	spin_unlock(&cq->lock);
	return count;
}

/*
 * Entries of any kind, after @count others. A bad one is consumed, and fails the poll, only when it
 * is the first; until then it stays, so that the completions before it are not lost.
 */
static OUT_OF_LINE int take_any(struct mlx5_cq *cq, int most, struct ibv_wc *wcs, int count)
{
	while (count < most && acquire_next(cq)) {
		const enum cqe_outcome outcome = complete_any(cq, entry_at_cursor(cq), &wcs[count]);

		if (outcome == CQE_BAD && count)
			break;
		advance(cq, 1);
		if (outcome == CQE_BAD)
			return finish(cq, cq->consumed, POLL_FAILED);
		count += outcome == CQE_REPORTED;
	}
	return finish(cq, cq->consumed, count);
}

/* Runs of any kind, after @count other entries. */
static OUT_OF_LINE int take_runs(struct mlx5_cq *cq, int most, struct ibv_wc *wcs, int count)
{
	bool whole;

	do {
		struct place at = place_of(cq, entry_at_cursor(cq), most - count, wcs + count);
		const uint32_t wanted = at.left;

		do {
			const uint8_t op_own = acquire_op_own(at.cqe);

			whole = op_own == cq->send_op_own ? take_sends(cq, op_own, &at)
							  : take_receives(cq, op_own, &at);
		} while (whole && at.left);
		advance(cq, wanted - at.left);
		count += wanted - at.left;
	} while (whole && count != most);
	if (count == most || looks_empty(cq, false))
		return finish(cq, cq->consumed, count);
	return take_any(cq, most, wcs, count);
}

/* The first run, which is all that most polls find. */
DV_ALWAYS_INLINE int take_first(struct mlx5_cq *cq, int most, struct ibv_wc *wcs,
				const struct dv_mlx5_cqe *cqe, uint8_t op_own, bool sent)
{
	struct place at = place_of(cq, cqe, most, wcs);
	const uint32_t wanted = at.left;
	uint32_t consumed;

	if (dv_unlikely(most < 1 ||
			!(sent ? take_sends(cq, op_own, &at) : take_receives(cq, op_own, &at))) &&
	    at.left == wanted)
		return take_any(cq, most, wcs, 0);
	consumed = advance(cq, wanted - at.left);
	if (wanted - at.left == (uint32_t)most || looks_empty(cq, false))
		return finish(cq, consumed, wanted - at.left);
	return take_runs(cq, most, wcs, wanted - at.left);
}

/* A function for each, so that none saves registers on behalf of another. */
#define DEFINE_FIRST(name, wanted, sent)                                              \
	static OUT_OF_LINE int name(struct mlx5_cq *cq, int most, struct ibv_wc *wcs, \
				    const struct dv_mlx5_cqe *cqe, uint8_t op_own)    \
	{                                                                             \
		return take_first(cq, wanted, wcs, cqe, op_own, sent);                \
	}

DEFINE_FIRST(take_first_sends, most, true)
DEFINE_FIRST(take_first_receives, most, false)
DEFINE_FIRST(take_one_receive, 1, false)

DV_ALWAYS_INLINE int take(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	const struct dv_mlx5_cqe *cqe = entry_at_cursor(cq);
	const uint32_t op_own = acquire_op_own(cqe);

	if (op_own != cq->send_op_own)
		return most == 1 ? take_one_receive(cq, most, wcs, cqe, op_own)
				 : take_first_receives(cq, most, wcs, cqe, op_own);
	if (dv_likely(most == 1))
		return take_first(cq, 1, wcs, cqe, op_own, true);
	return take_first_sends(cq, most, wcs, cqe, op_own);
}

/* Apart, so that an empty poll saves no registers. */
static OUT_OF_LINE int take_locked(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	spin_lock(&cq->lock);
	return take(cq, most, wcs);
}

static int poll_locked(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return looks_empty(cq, true) ? 0 : take_locked(cq, most, wcs);
}

static int poll_unlocked(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return looks_empty(cq, false) ? 0 : take(cq, most, wcs);
}

static int poll_stalling(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	int count;

	stall_before_poll(cq);
	count = cq->locked ? poll_locked(cq, most, wcs) : poll_unlocked(cq, most, wcs);
	stall_after_poll(cq, count > 0, count < most);
	return count;
}

static int poll_claimed(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return -refuse_claimed_cq(cq);
}

void THIS_VARIANT(choose_poll)(struct mlx5_cq *cq)
{
	if (cq->claimed)
		cq->poll = poll_claimed;
	else if (cq->context->settings.stall.enabled)
		cq->poll = poll_stalling;
	else
		cq->poll = cq->locked ? poll_locked : poll_unlocked;
}
