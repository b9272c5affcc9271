/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_poll_cq(). Completions tend to come in runs of one QP and one kind, so the queue is looked
 * up, and told of the room that it gains, once for each run.
 */
#include "poll.h"
#include "../verbs.h"

/* Where a poll has come to. It stays in registers. */
struct place {
	const struct dv_mlx5_cqe *cqe;
	struct ibv_wc *wc;
	const struct ibv_wc *end; /* is reached before the ring's end */
	size_t stride;
	bool lone; /* a constant: only one entry is wanted */
};

/* Moves on. True if the next entry is wanted, and has the same kind, opcode and QP. */
DV_ALWAYS_INLINE bool run_goes_on(struct place *at, uint8_t op_own, dv_be32 op_qpn)
{
	at->cqe = entry_after(at->cqe, at->stride);
	if (++at->wc == at->end || at->lone || dv_unlikely(load_op_own(at->cqe) != op_own))
		return false;
	dv_host_acquire();
	return dv_likely(at->cqe->op_qpn == op_qpn);
}

DV_ALWAYS_INLINE void take_sends_of(struct send_queue *sq, const struct send_slot *slot,
				    uint8_t op_own, bool detailed, struct place *at)
{
	const uint32_t offset_mask = sq->slot_offset_mask, qpn = sq->qpn;
	const uint8_t op = dv_mlx5_decode(at->cqe).op;
	const struct send_slot *slots = sq->slots;
	const dv_be32 op_qpn = at->cqe->op_qpn;

	for (;;) {
		report_sent(at->wc, slot, qpn);
		if (detailed)
			report_details(at->wc, at->cqe, op);
		if (!run_goes_on(at, op_own, op_qpn))
			break;
		slot = slot_of(slots, offset_mask, at->cqe);
	}
	retire(&sq->retired, slot->posted);
}

/* Each of these takes a run. False if it stopped at an entry that needs complete_any(). */

DV_ALWAYS_INLINE bool take_sends(const struct mlx5_cq *cq, uint8_t op_own, struct place *at)
{
	const struct send_slot *slot;
	struct send_queue *sq;

	if (!find_sender(cq, at->cqe, &sq))
		return false;
	slot = slot_of(sq->slots, sq->slot_offset_mask, at->cqe);
	if (dv_unlikely(slot->wc_opcode == MLX5DV_WC_RAW_WQE))
		return false;
	/* The two differ in one bit. */
	if (dv_likely((dv_mlx5_decode(at->cqe).op & ~(DV_MLX5_OP_WRITE ^ DV_MLX5_OP_SEND)) ==
		      DV_MLX5_OP_WRITE))
		take_sends_of(sq, slot, op_own, false, at);
	else
		take_sends_of(sq, slot, op_own, true, at);
	return true;
}

DV_ALWAYS_INLINE bool take_receives_of(const struct mlx5_cq *cq, const struct owner *owner,
				       uint8_t op_own, bool shared, bool scattered,
				       struct place *at)
{
	const uint32_t kind = op_own >> DV_MLX5_CQE_KIND_SHIFT, qpn = dv_mlx5_decode(at->cqe).qpn;
	const unsigned int flags = kind & 1 ? IBV_WC_WITH_IMM : 0, opcode = receive_opcode(kind);
	const struct receives queue = receives_of(owner, shared);
	const struct ibv_wc *first = at->wc;
	/* One XRC QP feeds many SRQs, so its number makes no run. */
	const dv_be32 op_qpn = at->cqe->op_qpn ^ (shared && owner->kind == OWNER_SRQ);
	bool whole;

	do {
		const uint32_t len = dv_mlx5_decode(at->cqe).len;

		whole = deliver(cq, &queue, at->cqe, len, scattered, &at->wc->wr_id);
		if (dv_unlikely(!whole))
			break;
		PUT_PAIR(at->wc, status, IBV_WC_SUCCESS, opcode);
		at->wc->byte_len = len;
		at->wc->imm_data = dv_mlx5_decode(at->cqe).imm;
		at->wc->qp_num = qpn;
		report_source(at->wc, at->cqe, flags, scattered);
	} while (run_goes_on(at, op_own, op_qpn));
	if (!shared)
		retire_receives(owner->rq, at->wc - first);
	return whole;
}

DV_ALWAYS_INLINE bool take_receives(const struct mlx5_cq *cq, uint8_t op_own, struct place *at)
{
	const bool scattered = op_own & DV_MLX5_CQE_SCATTER_32;
	const struct owner *owner;

	if (!find_receiver(cq, at->cqe, &owner))
		return false;
	if (owner->rq)
		return scattered ? take_receives_of(cq, owner, op_own, false, true, at)
				 : take_receives_of(cq, owner, op_own, false, false, at);
	if (dv_unlikely(!owner->srq))
		return false;
	return scattered ? take_receives_of(cq, owner, op_own, true, true, at)
			 : take_receives_of(cq, owner, op_own, true, false, at);
}

/* Takes up to @most entries, none of them the ring's last. @sent is the CQ's send_op_own. */
static OUT_OF_LINE int take_runs(struct mlx5_cq *cq, int most, struct ibv_wc *wcs, uint32_t sent)
{
	struct place at = { entry_at_cursor(cq), wcs, wcs + most, cq->stride, false };
	bool whole;

	do {
		const uint8_t op_own = load_op_own(at.cqe);

		dv_host_acquire();
		if (op_own == sent)
			whole = take_sends(cq, op_own, &at);
		else
			whole = is_plain_receive(op_own ^ sent) && take_receives(cq, op_own, &at);
	} while (whole && at.wc != at.end);
	cq->consumed += at.wc - wcs;
	__atomic_store_n(&cq->cursor, (uintptr_t)at.cqe | (cq->cursor & DV_MLX5_CQE_OWNER),
			 __ATOMIC_RELEASE);
	return at.wc - wcs;
}

/* Releasing a lock that was not taken is harmless, and cheaper than asking. */
DV_ALWAYS_INLINE int finish(struct mlx5_cq *cq, int count)
{
	publish_consumed(cq);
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
		/* Each entry of a foreign ring needs its own barrier. */
		const int straight =
			MIN(cq->foreign ? 1 : most - count, (int)(~cq->consumed & cq->mask));
		const int taken =
			straight ? take_runs(cq, straight, &wcs[count], (uint8_t)cq->send_op_own)
				 : 0;
		enum cqe_outcome outcome;

		count += taken;
		if (taken)
			continue;
		outcome = complete_any(cq, entry_at_cursor(cq), &wcs[count]);
		if (outcome == CQE_BAD && count)
			break;
		step(cq, !straight);
		if (outcome == CQE_BAD)
			return finish(cq, POLL_FAILED);
		count += outcome == CQE_REPORTED;
	}
	return finish(cq, count);
}

static OUT_OF_LINE int take_many(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	const int straight = MIN(most, (int)(~cq->consumed & cq->mask));
	const int count =
		dv_likely(straight > 0) ? take_runs(cq, straight, wcs, cq->send_op_own) : 0;

	if (count != most && dv_unlikely(!looks_empty(cq, false)))
		return take_any(cq, most, wcs, count);
	return finish(cq, count);
}

/* The same for the one entry that a poll wants or finds, where latency counts. */

static OUT_OF_LINE int take_lone_receive(struct mlx5_cq *cq, uint32_t op_own, struct ibv_wc *wc,
					 const struct dv_mlx5_cqe *cqe)
{
	if (dv_unlikely(!is_plain_receive(op_own ^ cq->send_op_own) ||
			!take_receives(cq, op_own, &(struct place){ cqe, wc, .lone = true })))
		return take_any(cq, 1, wc, 0);
	step(cq, false);
	return finish(cq, 1);
}

DV_ALWAYS_INLINE int take(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	const struct dv_mlx5_cqe *cqe = entry_at_cursor(cq);
	uint32_t op_own;

	if (dv_unlikely(cqe == cq->last))
		return take_any(cq, most, wcs, 0);
	op_own = load_op_own(cqe);
	if (most != 1 &&
	    (most < 1 ||
	     !((load_op_own(entry_after(cqe, cq->stride)) ^ cq->send_op_own) & DV_MLX5_CQE_OWNER)))
		return take_many(cq, most, wcs);
	dv_host_acquire();
	if (op_own != cq->send_op_own)
		return take_lone_receive(cq, op_own, wcs, cqe);
	if (dv_unlikely(!take_sends(cq, op_own, &(struct place){ cqe, wcs, .lone = true })))
		return take_any(cq, 1, wcs, 0);
	step(cq, false);
	return finish(cq, 1);
}

static int poll_locked(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	if (looks_empty(cq, true))
		return 0;
	spin_lock(&cq->lock);
	return take(cq, most, wcs);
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

int refuse_claimed_cq(const struct mlx5_cq *cq)
{
	return refuse(EBUSY, "CQ %u belongs to the direct API", cq->number);
}

static int poll_claimed(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return -refuse_claimed_cq(cq);
}

void choose_poll(struct mlx5_cq *cq)
{
	if (cq->claimed)
		cq->poll = poll_claimed;
	else if (cq->context->settings.stall.enabled)
		cq->poll = poll_stalling;
	else
		cq->poll = cq->locked ? poll_locked : poll_unlocked;
}

int mlx5_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	return to_cq(cq)->poll(to_cq(cq), most, wcs);
}
