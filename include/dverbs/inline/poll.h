/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the direct API turns a plain success into a dv_completion. Include <dverbs/direct.h>.
 *
 * dv_cq_poll() does that inline for a lone entry, and the library's loops use the same functions.
 * A @summary here has been XORed with the ring's phase, so its phase bit is 0 if the entry is new.
 */
#ifndef DVERBS_INLINE_POLL_H
#define DVERBS_INLINE_POLL_H

#include <dverbs/hw/efa_decode.h>
#include <dverbs/hw/mlx5_decode.h>
#include <dverbs/inline/layout.h>

static_assert(DV_SENT == 0 && IBV_WC_SUCCESS == 0, "a send that succeeded is zeros after its QP");

/* One load of an aligned word that the device may be writing. */
DV_ALWAYS_INLINE uint64_t dv_load_summary(const char *at)
{
	typedef uint64_t aliasing __attribute__((may_alias));

	return *(const volatile aliasing *)at;
}

DV_ALWAYS_INLINE uint64_t dv_phase_bit(bool efa)
{
	return efa ? dv_efa_summary(0, 0, DV_EFA_CQE_PHASE, 0)
		   : dv_mlx5_summary(0, DV_MLX5_CQE_OWNER);
}

/* Whether an entry can only be a plain success if it is a receive. */
DV_ALWAYS_INLINE bool dv_looks_received(bool efa, uint64_t summary)
{
	return summary & (efa ? dv_efa_summary(0, 0, DV_EFA_CQE_RECV_QUEUE, 0)
			      : dv_mlx5_summary(0, DV_MLX5_CQE_PLAIN_RECEIVES));
}

DV_ALWAYS_INLINE uint32_t dv_summary_qpn(bool efa, uint64_t summary)
{
	return efa ? dv_efa_summary_qpn(summary)
		   : dv_mlx5_summary_qpn(summary) & DV_MLX5_NUMBER_MASK;
}

/* The word of a dv_completion that holds its QP, kind, flags, status and vendor code. */
DV_ALWAYS_INLINE uint64_t dv_success(uint32_t qpn, uint64_t kind, uint64_t flags)
{
	return qpn | kind << 32 | flags << 40;
}

/* That word for a receive, from its summary. */
DV_ALWAYS_INLINE uint64_t dv_receive_success(bool efa, uint32_t qpn, uint64_t summary)
{
	const uint32_t flags = dv_efa_summary_flags(summary);
	const uint32_t kind = dv_mlx5_summary_op_own(summary) >> DV_MLX5_CQE_KIND_SHIFT;
	const bool written = efa ? flags & DV_EFA_OP_WRITE << DV_EFA_CQE_OP_SHIFT
				 : kind == DV_MLX5_CQE_RECV_WRITE_IMM;
	/* On mlx5 the odd kinds of receive are those with an immediate. */
	const bool has_imm = efa ? flags & DV_EFA_CQE_IMM : kind & 1;

	return dv_success(qpn, written ? DV_WRITTEN : DV_RECEIVED, has_imm ? DV_HAS_IMM : 0);
}

DV_ALWAYS_INLINE void dv_report(struct dv_completion *out, uint64_t id, uint64_t success)
{
	out->id = id;
	__builtin_memcpy((char *)out + offsetof(struct dv_completion, qpn), &success, 8);
}

/* Fills in what only a receive has. @at leads to the entry's summary. */
DV_ALWAYS_INLINE void dv_report_message(bool efa, const char *at, uint64_t success,
					struct dv_completion *out)
{
	if (efa) {
		const bool written = success & dv_success(0, DV_WRITTEN, 0);
		const struct dv_efa_cqe *cqe = (const struct dv_efa_cqe *)at;

		out->len = dv_efa_received_len(cqe, written);
		out->imm = cqe->imm;
		out->src_qpn = cqe->recv.src_qpn;
		out->src = cqe->recv.src_ah;
	} else {
		const struct dv_mlx5_cqe *cqe = dv_mlx5_cqe_of(at);
		const uint64_t source = dv_mlx5_source(cqe);

		out->len = dv_mlx5_decode(cqe).len;
		out->imm = dv_swap32(dv_mlx5_decode(cqe).imm);
		__builtin_memcpy((char *)out + offsetof(struct dv_completion, src_qpn), &source, 8);
	}
}

/* Frees an EFA request's slot, and returns its id. */
DV_ALWAYS_INLINE uint64_t dv_efa_complete(struct dv_pending *pending, uint64_t tag)
{
	struct dv_slot *slot = &pending->slots[tag];

	slot->next = pending->free;
	pending->free = slot;
	pending->completed++;
	return slot->id;
}

/*
 * Takes the entry whose summary is at @at if it is a plain success of @pending. @rest is that
 * summary XOR the expected one, and @success what to report.
 */
DV_ALWAYS_INLINE bool dv_take_from(bool efa, bool received, struct dv_pending *pending,
				   uint64_t rest, uint64_t checked, const char *at,
				   uint64_t success, struct dv_completion *out)
{
	/* Only a receive that completes in the order of the free list leaves that list as it is. */
	struct dv_slot *in_order = !efa && received ? pending->last->next : NULL;

	if (dv_unlikely((!efa && received ? rest ^ in_order->tag : rest) & checked))
		return false;
	dv_host_acquire();
	if (efa) {
		dv_report(out, dv_efa_complete(pending, (uint16_t)rest), success);
	} else if (received) {
		pending->last = in_order;
		pending->completed++;
		dv_report(out, in_order->id, success);
	} else {
		pending->completed = rest;
		dv_report(out, pending->ids[dv_mlx5_summary_counter(rest) & pending->mask],
			  success);
	}
	if (received)
		dv_report_message(efa, at, success, out);
	return true;
}

DV_ALWAYS_INLINE const struct dv_qp_entry *dv_first_entry(const struct dv_qp_table *table,
							  uint32_t qpn)
{
	return &table->entries[qpn & table->mask];
}

/* The same for a new entry of any queue. */
DV_ALWAYS_INLINE bool dv_take(bool efa, const struct dv_cq *cq, const char *at, uint64_t summary,
			      struct dv_completion *out)
{
	const uint32_t qpn = dv_summary_qpn(efa, summary);
	const struct dv_qp_entry *entry;

	if (dv_looks_received(efa, summary)) {
		entry = dv_first_entry(&cq->receivers, qpn);
		return dv_take_from(efa, true, entry->pending, summary ^ entry->expected,
				    entry->checked, at, dv_receive_success(efa, qpn, summary), out);
	}
	entry = dv_first_entry(&cq->senders, qpn);
	return dv_take_from(efa, false, entry->pending, summary ^ entry->expected, entry->checked,
			    at, dv_success(qpn, DV_SENT, 0), out);
}

/* Counts @entries as consumed. The device may overwrite them once it has read that. */
DV_ALWAYS_INLINE void dv_consume(bool efa, struct dv_cq *cq, uint32_t entries)
{
	const uint32_t consumed = cq->consumed += entries;

	if (efa && !cq->doorbell)
		return;
	dv_host_acquire();
	*cq->doorbell = efa ? dv_efa_cq_doorbell(consumed, *cq->events)
			    : dv_swap32(consumed & DV_MLX5_NUMBER_MASK);
}

/* The entry at @at is new, and not the ring's last. */
DV_ALWAYS_INLINE int dv_poll(bool efa, struct dv_cq *cq, const char *at, uint64_t summary,
			     struct dv_completion *done, int max)
{
	const char *next = at + (efa ? (uint64_t)DV_EFA_CQE_SIZE : cq->stride);
	const bool alone =
		max == 1 || (max > 1 && (dv_load_summary(next) ^ cq->ring.phase) & cq->phase_bit);

	if (!alone || !dv_take(efa, cq, at, summary, done))
		return efa ? dv_internal_efa_poll(cq, done, max)
			   : dv_internal_mlx5_poll(cq, done, max);
	cq->ring.next = next;
	dv_consume(efa, cq, 1);
	return 1;
}

#endif
