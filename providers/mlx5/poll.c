/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_poll_cq(). */
#include "poll.h"
#include "verbs.h"

/* Fills 8 bytes of a completion from this field on. After pkey_index, two of them are padding. */
#define PUT_WORD(wc, field, word) \
	memcpy((char *)(wc) + offsetof(struct ibv_wc, field), &(uint64_t){ word }, sizeof(uint64_t))

/*
 * The take_*() functions move a run into the caller's array, and return how far they came: they
 * stop at an entry that they must leave to complete_any(). Each is a function of its own, to have
 * all the registers.
 */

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

static OUT_OF_LINE const struct dv_mlx5_cqe *
take_sends(const struct dv_mlx5_cqe *cqe, const struct dv_mlx5_cqe *end, struct ibv_wc *wc,
	   const struct owner_table *owners, size_t stride)
{
	do {
		size_t owner = unmasked_index(cqe);
		const struct send_slot *slot;
		struct send_queue *sq;

		if (dv_unlikely(owner >= owners->indexed))
			break;
		sq = owners->senders[owner];
		BACK_FROM_DEVICE(sq);
		slot = slot_of(sq, cqe);
		wc->wc_flags = 0;
		if (dv_unlikely(slot->wc_kind > IBV_WC_RDMA_WRITE)) {
			if (slot->wc_opcode > IBV_WC_RDMA_READ)
				break;
			wc->wc_flags = slot->wc_flags;
			wc->byte_len = dv_swap32(cqe->len);
		}
		copy_id_and_opcode(wc, slot);
		wc->qp_num = sq->qpn;
		retire(&sq->retired, slot->posted);
		wc++;
		cqe = entry_after(cqe, stride);
	} while (cqe != end);
	return cqe;
}

DV_ALWAYS_INLINE const struct dv_mlx5_cqe *
take_receives(const struct dv_mlx5_cqe *cqe, const struct dv_mlx5_cqe *end, struct ibv_wc *wc,
	      const struct owner_table *owners, size_t stride, bool scattered)
{
	struct recv_queue *const *receivers = owners->receivers;
	const uint64_t status_and_opcode = (uint64_t)receive_opcode(cqe_kind(cqe)) << 32;
	const uint64_t source_and_flags = (uint64_t)receive_flags(cqe_kind(cqe)) << 32;

	do {
		size_t owner = unmasked_index(cqe);
		struct recv_queue *rq =
			dv_likely(owner < owners->indexed) ? receivers[owner] : NULL;
		uint32_t index, len = dv_swap32(cqe->len);

		if (dv_unlikely(!rq))
			break;
		BACK_FROM_DEVICE(rq);
		index = receive_index(rq, cqe);
		wc->wr_id = rq->wr_ids[index];
		PUT_WORD(wc, status, status_and_opcode);
		wc->byte_len = len;
		wc->imm_data = cqe->imm;
		wc->qp_num = rq->qpn;
		PUT_WORD(wc, src_qp, source_and_flags);
		if (scattered) {
			PUT_WORD(wc, pkey_index, (uint16_t)dv_swap32(cqe->imm));
			if (!scatter_quickly(rq, index, cqe, len))
				break;
		} else {
			read_source(cqe, false, wc);
		}
		retire(&rq->retired, rq->retired + 1);
		wc++;
		cqe = entry_after(cqe, stride);
	} while (cqe != end);
	return cqe;
}

static OUT_OF_LINE const struct dv_mlx5_cqe *
take_placed(const struct dv_mlx5_cqe *cqe, const struct dv_mlx5_cqe *end, struct ibv_wc *wc,
	    const struct owner_table *owners, size_t stride)
{
	return take_receives(cqe, end, wc, owners, stride, false);
}

static OUT_OF_LINE const struct dv_mlx5_cqe *
take_scattered(const struct dv_mlx5_cqe *cqe, const struct dv_mlx5_cqe *end, struct ibv_wc *wc,
	       const struct owner_table *owners, size_t stride)
{
	return take_receives(cqe, end, wc, owners, stride, true);
}

DV_ALWAYS_INLINE const struct dv_mlx5_cqe *take_quickly(const struct mlx5_cq *cq,
							const struct dv_mlx5_cqe *first,
							const struct dv_mlx5_cqe *end,
							struct ibv_wc *wc)
{
	const struct owner_table *owners = current_owners(cq->context);

	if (is_plain_send(first->op_own))
		return take_sends(first, end, wc, owners, cq->stride);
	if (!is_plain_receive(first->op_own))
		return first;
	if (first->op_own & DV_MLX5_CQE_SCATTER_32)
		return take_scattered(first, end, wc, owners, cq->stride);
	return take_placed(first, end, wc, owners, cq->stride);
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
		const struct dv_mlx5_cqe *first = entry_at_cursor(cq);
		const struct dv_mlx5_cqe *end = find_run(cq, first, cq->cursor, most - count),
					 *reached;
		uint32_t taken;

		if (end == first)
			break;
		reached = take_quickly(cq, first, end, wcs + count);
		taken = ((uintptr_t)reached - (uintptr_t)first) >> __builtin_ctzl(cq->stride);
		cq->consumed += taken;
		count += taken;
		if (dv_unlikely(reached != end)) {
			int total = count;

			if (!take_any(cq, reached, end, wcs, &total))
				most = POLL_FAILED;
			count = total;
		}
		move_cursor(cq);
	}
	publish_consumed(cq);
	unlock_if(cq->locked, &cq->lock);
	return count;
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
