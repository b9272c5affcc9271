/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loops of a poll that finds several entries. Each NIC's poll.c compiles them with a constant
 * @efa. A poll begins with a run of entries that are alike, and takes the rest one by one.
 */
#ifndef DIRECT_POLL_LOOPS_H
#define DIRECT_POLL_LOOPS_H

#include "internal.h"

enum {
	GROUP = 4, /* entries that a run takes between two looks at its end */
	PREFETCH_ENTRIES = 16,
};

DV_ALWAYS_INLINE size_t stride_of(bool efa, const struct dv_cq *cq)
{
	return efa ? DV_EFA_CQE_SIZE : cq->stride;
}

/* Frees the slot of an EFA request that succeeded and was DV_UNSIGNALED. */
DV_ALWAYS_INLINE bool take_unsignaled(const struct dv_cq *cq, uint64_t summary)
{
	const struct dv_qp_entry *entry;
	uint64_t rest;

	if (!(summary & DV_EFA_TAG_UNSIGNALED) || dv_looks_received(true, summary))
		return false;
	entry = dv_first_entry(&cq->senders, dv_efa_summary_qpn(summary));
	rest = summary ^ entry->expected ^ DV_EFA_TAG_UNSIGNALED;
	if (rest & entry->checked)
		return false;
	dv_efa_complete_send(entry->pending, (uint16_t)rest);
	return true;
}

/* Takes a peer's write that took no receive, and so has no tag. */
DV_ALWAYS_INLINE bool take_unsolicited(const struct dv_cq *cq, const char *at, uint64_t summary,
				       struct dv_completion *out)
{
	const uint32_t qpn = dv_efa_summary_qpn(summary);
	const struct dv_qp_entry *entry = dv_first_entry(&cq->receivers, qpn);
	const uint64_t rest =
		summary ^ entry->expected ^ dv_efa_summary(0, 0, DV_EFA_CQE_UNSOLICITED, 0);
	const uint64_t success =
		dv_receive_success(true, qpn, summary) | dv_success(0, 0, DV_NO_RECEIVE);

	if (rest & entry->checked & ~dv_efa_summary(UINT16_MAX, 0, 0, 0))
		return false;
	dv_host_acquire();
	dv_report(out, 0, success);
	dv_report_message(true, at, success, out);
	return true;
}

/*
 * Takes entries of any kind, from @done[@count] on. One that we cannot read ends the poll; it waits
 * for the next if there are completions to return first.
 */
DV_ALWAYS_INLINE int poll_each(bool efa, struct dv_cq *cq, struct dv_cq_ring *ring,
			       struct dv_completion *done, int max, int count)
{
	struct dv_completion *out = done + count, *const end = done + MAX(max, count);
	struct dv_cq_ring now = *ring;
	uint32_t consumed = 0;
	int taken = 0;

	while (out != end) {
		const uint64_t summary = dv_load_summary(now.next) ^ now.phase;

		if (summary & dv_phase_bit(efa))
			break;
		if (efa && take_unsignaled(cq, summary)) {
			/* nothing to report */
		} else if (dv_likely(dv_take(efa, cq, now.next, summary, out)) ||
			   (efa && take_unsolicited(cq, now.next, summary, out))) {
			out++;
		} else {
			dv_host_acquire();
			taken = cq_take_any(cq, now.next, out);
			if (dv_unlikely(taken < 0))
				break;
			out += taken;
		}
		if (!efa) /* the NIC wrote these, so they are in no cache of ours */
			__builtin_prefetch(now.next + (size_t)PREFETCH_ENTRIES * DV_MLX5_CQE_SIZE);
		step_ring(efa, &now, stride_of(efa, cq));
		consumed++;
	}
	if (dv_unlikely(taken < 0) && out == done) {
		step_ring(efa, &now, stride_of(efa, cq));
		consumed++;
	}
	ring->next = now.next;
	ring->phase = now.phase;
	if (consumed)
		consume_across_laps(efa, cq, consumed);
	return taken < 0 && out == done ? taken : (int)(out - done);
}

/* The bits of a receive's summary that decide its kind and flags. */
DV_ALWAYS_INLINE uint64_t kind_bits(bool efa)
{
	return efa ? dv_efa_summary(0, 0, DV_EFA_CQE_OP_MASK | DV_EFA_CQE_IMM, 0)
		   : dv_mlx5_summary(0, DV_MLX5_CQE_PLAIN_RECEIVES);
}

/*
 * Begins with the plain successes that are of the same queue and kind as the next entry. That
 * queue's state stays in registers.
 */
DV_ALWAYS_INLINE int poll_run(bool efa, bool received, struct dv_cq *cq, struct dv_completion *done,
			      int max, typeof(efa_nic.poll_ring) poll_rest)
{
	const char *at = cq->ring.next;
	const uint64_t summary = dv_load_summary(at) ^ cq->ring.phase;
	const uint32_t qpn = dv_summary_qpn(efa, summary);
	const struct dv_qp_entry *entry =
		dv_first_entry(received ? &cq->receivers : &cq->senders, qpn);
	const uint64_t kind = received ? kind_bits(efa) : 0;
	const uint64_t success =
		received ? dv_receive_success(efa, qpn, summary) : dv_success(qpn, DV_SENT, 0);
	const size_t stride = dv_usual_stride(efa);
	/* The lap's last entry is left to poll_each(). */
	int groups = MIN(max, (int)((size_t)(cq->ring.last - at) / stride)) / GROUP;
	struct dv_pending *const shared = entry->pending;
	struct dv_pending pending = {
		shared->completed, shared->free, { shared->slots }, .mask = shared->mask
	};
	const struct dv_qp_entry alike = { entry->expected ^ cq->ring.phase ^ (summary & kind),
					   entry->checked | kind, &pending, qpn };
	struct dv_completion *out = done;
	int count;

	if (dv_unlikely(groups <= 0 || entry->expected == NO_SUMMARY))
		return poll_rest(cq, &cq->ring, done, max, 0);
	do {
		DV_UNROLL
		for (int i = 0; i < GROUP; i++, at += stride, out++)
			if (!dv_take_from(efa, received, &alike, at, dv_load_summary(at), success,
					  out))
				goto ended;
	} while (--groups);
ended:
	count = out - done;
	if (efa || received)
		shared->completed += count;
	else if (count)
		shared->completed = dv_load_summary(at - stride);
	if (received)
		shared->last = pending.last;
	else if (efa)
		shared->free = pending.free;
	cq->ring.next = at;
	dv_consume(efa, cq, count);
	if (count == max || (dv_load_summary(at) ^ cq->ring.phase) & dv_phase_bit(efa))
		return count;
	return poll_rest(cq, &cq->ring, done, max, count);
}

#endif
