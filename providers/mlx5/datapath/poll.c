/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_poll_cq(). */
#include "poll.h"
#include "../verbs.h"

/* Fills 8 bytes of a completion from this field on. After pkey_index, two of them are padding. */
#define PUT_WORD(wc, field, word) \
	memcpy((char *)(wc) + offsetof(struct ibv_wc, field), &(uint64_t){ word }, sizeof(uint64_t))

/* A slot is the first 16 bytes of a completion, but for the count in the place of its status. */
DV_ALWAYS_INLINE void copy_id_and_opcode(struct ibv_wc *wc, const struct send_slot *slot)
{
	typedef uint32_t quad __attribute__((vector_size(16)));
	quad head;

	static_assert(offsetof(struct ibv_wc, opcode) == offsetof(struct send_slot, wc_opcode),
		      "the opcode stays in place");
	memcpy(&head, slot, sizeof(head));
	head &= (quad){ UINT32_MAX, UINT32_MAX, IBV_WC_SUCCESS, UINT16_MAX };
	memcpy(wc, &head, sizeof(head));
}

/* These two are false for an entry that they must leave to complete_any(). */

DV_ALWAYS_INLINE bool take_send(const struct owner_table *owners, const struct dv_mlx5_cqe *cqe,
				struct ibv_wc *wc)
{
	const size_t owner = unmasked_index(cqe);
	const struct send_slot *slot;
	struct send_queue *sq;

	if (dv_unlikely(owner >= owners->indexed))
		return false;
	sq = owners->senders[owner];
	BACK_FROM_DEVICE(sq);
	slot = slot_of(sq, cqe);
	wc->wc_flags = 0;
	if (dv_unlikely(slot->wc_kind > IBV_WC_RDMA_WRITE)) {
		if (slot->wc_opcode > IBV_WC_RDMA_READ)
			return false;
		wc->wc_flags = slot->wc_flags;
		wc->byte_len = dv_swap32(cqe->len);
	}
	copy_id_and_opcode(wc, slot);
	wc->qp_num = sq->qpn;
	retire(&sq->retired, slot->posted);
	return true;
}

DV_ALWAYS_INLINE bool take_receive(const struct mlx5_cq *cq, const struct owner_table *owners,
				   const struct dv_mlx5_cqe *cqe, size_t op_own, bool scattered,
				   struct ibv_wc *wc)
{
	/* By kind, the words that start at status and at src_qp. */
	static const uint64_t words[][2] = {
		[DV_MLX5_CQE_RECV_WRITE_IMM] = { (uint64_t)IBV_WC_RECV_RDMA_WITH_IMM << 32,
						 (uint64_t)IBV_WC_WITH_IMM << 32 },
		[DV_MLX5_CQE_RECV] = { (uint64_t)IBV_WC_RECV << 32, 0 },
		[DV_MLX5_CQE_RECV_IMM] = { (uint64_t)IBV_WC_RECV << 32,
					   (uint64_t)IBV_WC_WITH_IMM << 32 },
	};
	const size_t kind = op_own >> DV_MLX5_CQE_KIND_SHIFT;
	const uint32_t len = dv_swap32(cqe->len);

	if (!redeem_receive(cq, owners, cqe, len, scattered, &wc->wr_id))
		return false;
	PUT_WORD(wc, status, words[kind][0]);
	wc->byte_len = len;
	wc->imm_data = cqe->imm;
	wc->qp_num = cqe_qpn(cqe);
	PUT_WORD(wc, src_qp, words[kind][1]);
	if (scattered)
		PUT_WORD(wc, pkey_index, (uint16_t)dv_swap32(cqe->imm));
	else
		read_source(cqe, false, wc);
	return true;
}

/* Where a poll has come to. It stays in registers. */
struct place {
	const struct dv_mlx5_cqe *cqe;
	struct ibv_wc *wc;
};

enum run {
	SENDS,
	PLACED_RECEIVES,
	SCATTERED_RECEIVES,
};

/* Takes entries while their last byte stays @op_own. False if it stopped at one of those. */
DV_ALWAYS_INLINE bool take_run(const struct mlx5_cq *cq, struct mlx5_context *context, enum run run,
			       uint8_t op_own, struct place *at, const struct ibv_wc *end)
{
	do {
		const struct owner_table *owners;

		dv_host_acquire();
		owners = current_owners(context);
		if (dv_unlikely(run == SENDS ? !take_send(owners, at->cqe, at->wc)
					     : !take_receive(cq, owners, at->cqe, op_own,
							     run == SCATTERED_RECEIVES, at->wc)))
			return false;
		at->cqe = (const void *)((const char *)at->cqe + cq->stride);
	} while (++at->wc != end && dv_likely(load_op_own(at->cqe) == op_own));
	return true;
}

/* @end is reached before the ring's. */
DV_ALWAYS_INLINE struct place take_quickly(const struct mlx5_cq *cq, struct place at,
					   const struct ibv_wc *end)
{
	struct mlx5_context *context = cq->context;
	bool whole;

	do {
		const uint8_t op_own = load_op_own(at.cqe);

		if (op_own == cq->plain_send)
			whole = take_run(cq, context, SENDS, op_own, &at, end);
		else if (!is_plain_receive(op_own ^ cq->plain_send))
			break;
		else if (op_own & DV_MLX5_CQE_SCATTER_32)
			whole = take_run(cq, context, SCATTERED_RECEIVES, op_own, &at, end);
		else
			whole = take_run(cq, context, PLACED_RECEIVES, op_own, &at, end);
	} while (whole && at.wc != end);
	return at;
}

DV_ALWAYS_INLINE int finish(struct mlx5_cq *cq, int count)
{
	publish_consumed(cq);
	unlock_if(cq->locked, &cq->lock);
	return count;
}

/* The next entry has been acquired, so the quick paths now serve a foreign ring too. */
static enum cqe_outcome take_any(const struct mlx5_cq *cq, struct ibv_wc *wc)
{
	const struct owner_table *owners = current_owners(cq->context);
	const struct dv_mlx5_cqe *cqe = entry_at_cursor(cq);
	const uint8_t odd = oddities(cq, cqe);

	if (odd ? is_plain_receive(odd) &&
			    take_receive(cq, owners, cqe, odd, odd & DV_MLX5_CQE_SCATTER_32, wc)
		: take_send(owners, cqe, wc))
		return CQE_REPORTED;
	return complete_any(cq, owners, cqe, wc);
}

/*
 * A bad entry is consumed, and fails the poll, only when it is the first; until then it stays, so
 * that the completions before it are not lost.
 */
static OUT_OF_LINE int drain_any(struct mlx5_cq *cq, int most, struct ibv_wc *wcs, int count)
{
	while (count < most && acquire_next(cq)) {
		const enum cqe_outcome outcome = take_any(cq, &wcs[count]);

		if (outcome == CQE_BAD && count)
			break;
		step(cq, entry_at_cursor(cq));
		if (outcome == CQE_BAD)
			return finish(cq, POLL_FAILED);
		count += outcome == CQE_REPORTED;
	}
	return finish(cq, count);
}

static OUT_OF_LINE int drain(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	struct place at;
	int straight, count;

	lock_if(cq->locked, &cq->lock);
	/* The last entry of a lap is left to drain_any(), so the cursor does not wrap here. */
	straight = MIN(most, (int)(~cq->consumed & cq->mask));
	if (dv_unlikely(straight <= 0))
		return drain_any(cq, most, wcs, 0);
	at = take_quickly(cq, (struct place){ entry_at_cursor(cq), wcs }, wcs + straight);
	count = at.wc - wcs;
	cq->consumed += count;
	__atomic_store_n(&cq->cursor, (uintptr_t)at.cqe | (cq->cursor & DV_MLX5_CQE_OWNER),
			 __ATOMIC_RELEASE);
	if (count != most && dv_unlikely(!looks_empty(cq, false)))
		return drain_any(cq, most, wcs, count);
	return finish(cq, count);
}

static int poll_shared(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return dv_likely(looks_empty(cq, true)) ? 0 : drain(cq, most, wcs);
}

static int poll_alone(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	return dv_likely(looks_empty(cq, false)) ? 0 : drain(cq, most, wcs);
}

static int poll_stalling(struct mlx5_cq *cq, int most, struct ibv_wc *wcs)
{
	int count;

	stall_before_poll(cq);
	count = poll_shared(cq, most, wcs);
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
		cq->poll = cq->locked ? poll_shared : poll_alone;
}

int mlx5_poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wcs)
{
	return to_cq(cq)->poll(to_cq(cq), most, wcs);
}
