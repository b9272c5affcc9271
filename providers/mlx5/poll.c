/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_poll_cq(). */
#include "poll.h"
#include "verbs.h"

/* A run on its way to the caller's array. */
struct transfer {
	const struct dv_mlx5_cqe *cqe, *end;
	struct ibv_wc *wc;
};

/* These two stop at an entry that they must leave to complete_any(). */

DV_ALWAYS_INLINE void take_sends(struct transfer *run, const struct owner_table *owners,
				 size_t stride)
{
	do {
		const struct owner *owner = indexed_owner(owners, run->cqe);
		struct send_queue *sq = owner ? owner->sq : NULL;
		struct ibv_wc *wc = run->wc;
		struct send_slot slot;

		if (dv_unlikely(!sq))
			return;
		BACK_FROM_DEVICE(sq);
		slot = *slot_of(sq, run->cqe);
		if (slot.wc_opcode > IBV_WC_RDMA_WRITE) {
			if (dv_unlikely(slot.wc_opcode != IBV_WC_RDMA_READ))
				return;
			wc->byte_len = dv_swap32(run->cqe->len);
		}
		wc->wr_id = slot.wr_id;
		wc->status = IBV_WC_SUCCESS;
		wc->opcode = slot.wc_opcode;
		wc->wc_flags = slot.wc_flags;
		wc->qp_num = sq->qpn;
		retire(&sq->retired, slot.posted);
		run->wc++;
		run->cqe = entry_after(run->cqe, stride);
	} while (run->cqe != run->end);
}

DV_ALWAYS_INLINE void take_receives(struct transfer *run, const struct owner_table *owners,
				    size_t stride, bool scattered)
{
	const enum ibv_wc_opcode opcode = receive_opcode(cqe_kind(run->cqe));
	const unsigned int flags = receive_flags(cqe_kind(run->cqe));

	do {
		const struct dv_mlx5_cqe *cqe = run->cqe;
		const struct owner *owner = indexed_owner(owners, cqe);
		struct recv_queue *rq = owner ? owner->rq : NULL;
		uint32_t index, len = dv_swap32(cqe->len);
		struct ibv_wc *wc = run->wc;

		if (dv_unlikely(!rq))
			return;
		BACK_FROM_DEVICE(rq);
		index = dv_swap16(cqe->counter) & rq->mask;
		wc->wr_id = rq->wr_ids[index];
		if (scattered && !scatter_quickly(rq, index, cqe, len))
			return;
		wc->status = IBV_WC_SUCCESS;
		wc->opcode = opcode;
		wc->byte_len = len;
		wc->imm_data = cqe->imm;
		wc->qp_num = rq->qpn;
		wc->wc_flags = flags;
		read_source(cqe, scattered, wc);
		retire(&rq->retired, rq->retired + 1);
		run->wc++;
		run->cqe = entry_after(cqe, stride);
	} while (run->cqe != run->end);
}

/*
 * The rest of a run. A bad entry is consumed, and fails the poll, only when it is the first; until
 * then it stays, so that the completions before it are not lost. False if the poll must end.
 */
static OUT_OF_LINE bool take_any(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				 const struct dv_mlx5_cqe *end, struct ibv_wc *wcs, int *count)
{
	const struct owner_table *owners = current_owners(cq->context);

	for (; cqe != end; cqe = entry_after(cqe, cq->stride)) {
		enum cqe_outcome outcome = complete_any(cq, owners, cqe, &wcs[*count]);

		if (outcome == CQE_BAD && *count)
			return false;
		cq->consumed++;
		if (outcome == CQE_BAD) {
			*count = POLL_FAILED;
			return false;
		}
		*count += outcome == CQE_REPORTED;
	}
	return true;
}

static OUT_OF_LINE int drain(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	int count = 0;

	lock_if(cq->locked, &cq->lock);
	while (count < most) {
		struct transfer run = { .cqe = cq_entry(cq, cq->consumed), .wc = wcs + count };
		const struct owner_table *owners;
		uint32_t taken;

		run.end = find_run(cq, run.cqe, most - count);
		if (run.end == run.cqe)
			break;
		owners = current_owners(cq->context);
		if (is_plain_send(run.cqe->op_own))
			take_sends(&run, owners, cq->stride);
		else if (is_plain_receive(run.cqe->op_own) &&
			 run.cqe->op_own & DV_MLX5_CQE_SCATTER_32)
			take_receives(&run, owners, cq->stride, true);
		else if (is_plain_receive(run.cqe->op_own))
			take_receives(&run, owners, cq->stride, false);
		taken = run.wc - wcs - count;
		cq->consumed += taken;
		count += taken;
		if (dv_unlikely(run.cqe != run.end)) {
			int total = count;
			bool goes_on = take_any(cq, run.cqe, run.end, wcs, &total);

			count = total;
			if (!goes_on)
				break;
		}
	}
	cq_publish(cq);
	unlock_if(cq->locked, &cq->lock);
	return count;
}

static int poll_plainly(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return dv_likely(looks_empty(cq)) ? 0 : drain(cq, most, wcs);
}

static int poll_stalling(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	int count;

	stall_before_poll(cq);
	count = poll_plainly(cq, most, wcs);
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
	else
		cq->poll = cq->context->settings.stall.enabled ? poll_stalling : poll_plainly;
}

int mlx5_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	return to_cq(cq)->poll(to_cq(cq), most, wcs);
}
