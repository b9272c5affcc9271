/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the direct API turns a plain success into a dv_completion. Include <dverbs/direct.h>.
 *
 * dv_cq_poll() does that inline for a lone entry, and the library's loops use the same functions.
 * A @summary here has been XORed with the ring's phase, so its phase bit is 0 if the entry is new.
 * Only what ignores that bit may be given a summary as it was loaded.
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

DV_ALWAYS_INLINE uint64_t dv_summary_at(const struct dv_cq *cq, const char *at)
{
	return dv_load_summary(at) ^ cq->ring.phase;
}

/* The size of entries that are polled inline. */
DV_ALWAYS_INLINE size_t dv_usual_stride(bool efa)
{
	return efa ? (size_t)DV_EFA_CQE_SIZE : (size_t)DV_MLX5_CQE_SIZE;
}

DV_ALWAYS_INLINE uint64_t dv_phase_bit(bool efa)
{
	return efa ? dv_efa_summary(0, 0, DV_EFA_CQE_PHASE, 0)
		   : dv_mlx5_summary(0, DV_MLX5_CQE_OWNER);
}

/* Which table to try. An error may pick the wrong one, and fails in either. */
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
DV_ALWAYS_INLINE uint64_t dv_success(uint64_t qpn, uint64_t kind, uint64_t flags)
{
	return qpn | kind << 32 | flags << 40;
}

/* Whether a receive was taken by a peer's write with immediate. */
DV_ALWAYS_INLINE bool dv_was_written(bool efa, uint64_t summary)
{
	return efa ? dv_efa_summary_flags(summary) & DV_EFA_OP_WRITE << DV_EFA_CQE_OP_SHIFT
		   : dv_mlx5_summary_op_own(summary) >> DV_MLX5_CQE_KIND_SHIFT ==
			       DV_MLX5_CQE_RECV_WRITE_IMM;
}

/* That word for a receive, from its summary. */
DV_ALWAYS_INLINE uint64_t dv_receive_success(bool efa, uint32_t qpn, uint64_t summary)
{
	const uint32_t flags = dv_efa_summary_flags(summary);
	const uint32_t kind = dv_mlx5_summary_op_own(summary) >> DV_MLX5_CQE_KIND_SHIFT;
	/* On mlx5 the odd kinds of receive are those with an immediate. */
	const bool has_imm = efa ? flags & DV_EFA_CQE_IMM : kind & 1;

	return dv_success(qpn, dv_was_written(efa, summary) ? DV_WRITTEN : DV_RECEIVED,
			  has_imm ? DV_HAS_IMM : 0);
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

/* Frees the slot of an EFA send, and returns its id. */
DV_ALWAYS_INLINE uint64_t dv_efa_complete_send(struct dv_pending *pending, uint64_t tag)
{
	struct dv_slot *slot = (struct dv_slot *)((uint64_t *)pending->slots + tag);

	slot->next = pending->free;
	pending->free = slot;
	pending->completed++;
	return slot->id;
}

/* The same for the oldest receive. */
DV_ALWAYS_INLINE uint64_t dv_complete_receive(struct dv_pending *pending)
{
	pending->last = pending->last->next;
	pending->room++;
	return pending->last->id;
}

/*
 * Takes the entry at @at if its @summary is that of a plain success of the queue that @entry leads
 * to. A receive is plain only if it is the oldest; the library sorts the others. @success is what
 * dv_receive_success() gives, and is ignored for a send.
 */
DV_ALWAYS_INLINE bool dv_take_from(bool efa, bool received, const struct dv_qp_entry *entry,
				   const char *at, uint64_t summary, uint64_t success,
				   struct dv_completion *out)
{
	struct dv_pending *pending = entry->pending;
	const uint64_t rest = summary ^ entry->expected ^ (received ? pending->last->next->tag : 0);

	if (dv_unlikely(rest & entry->checked))
		return false;
	if (received) {
		dv_report(out, dv_complete_receive(pending), success);
		dv_host_acquire();
		dv_report_message(efa, at, success, out);
	} else if (efa) {
		dv_report(out, dv_efa_complete_send(pending, (uint16_t)rest), entry->qpn);
	} else {
		pending->completed = rest;
		dv_report(out, pending->ids[dv_mlx5_summary_counter_in(rest, pending->mask)],
			  entry->qpn);
	}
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

	if (dv_looks_received(efa, summary))
		return dv_take_from(efa, true, dv_first_entry(&cq->receivers, qpn), at, summary,
				    dv_receive_success(efa, qpn, summary), out);
	return dv_take_from(efa, false, dv_first_entry(&cq->senders, qpn), at, summary, 0, out);
}

/*
 * Ends a poll of @entries. The barrier has the caller see all that they completed, and has us read
 * them before the device learns that it may overwrite them.
 */
DV_ALWAYS_INLINE void dv_consume(bool efa, struct dv_cq *cq, uint32_t entries)
{
	uint32_t consumed;

	dv_host_acquire();
	if (efa && !cq->doorbell)
		return;
	consumed = cq->consumed += entries;
	*cq->doorbell = efa ? dv_efa_cq_doorbell(consumed, *cq->events) : dv_swap32(consumed);
}

/* dv_cq_poll() where the next entry, at @at, is not the ring's last. */
DV_ALWAYS_INLINE int dv_poll(bool efa, struct dv_cq *cq, const char *at, uint64_t summary,
			     struct dv_completion *done, int max)
{
	if (summary & dv_phase_bit(efa))
		return 0;
	DV_FORGET(cq->ring.phase);
	if (max != 1 && dv_unlikely(max < 1))
		return 0;
	/*
	 * The library takes over if a second entry is new too, or this one is no plain success.
	 * Loading the summary again is cheaper than keeping a copy for when the first try fails.
	 */
	if ((max != 1 && !(dv_summary_at(cq, at + dv_usual_stride(efa)) & dv_phase_bit(efa))) ||
	    (!dv_take_from(efa, false, &cq->first_sender, at, summary, 0, done) &&
	     !dv_take(efa, cq, at, dv_summary_at(cq, at), done)))
		return (efa ? dv_internal_efa_poll : dv_internal_mlx5_poll)(cq, done, max);
	cq->ring.next = at + dv_usual_stride(efa);
	dv_consume(efa, cq, 1);
	return 1;
}

#endif
