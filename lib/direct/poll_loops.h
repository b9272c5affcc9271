/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loops of a poll that finds several entries. Each NIC's poll.c compiles them with a constant
 * @efa. A poll begins with a run of entries that are alike, and takes the rest one by one.
 */
#ifndef DIRECT_POLL_LOOPS_H
#define DIRECT_POLL_LOOPS_H

#include "internal.h"

DV_ALWAYS_INLINE size_t stride_of(bool efa, const struct dv_cq *cq)
{
	return efa ? DV_EFA_CQE_SIZE : cq->stride;
}

/* Frees the slot of an EFA request that succeeded and was DV_UNSIGNALED. */
DV_ALWAYS_INLINE bool take_unsignaled(const struct dv_cq *cq, uint64_t summary)
{
	const struct dv_qp_entry *entry = dv_first_entry(&cq->senders, dv_efa_summary_qpn(summary));
	const uint64_t rest = summary ^ entry->expected ^ DV_EFA_TAG_UNSIGNALED;

	if (rest & entry->checked)
		return false;
	dv_efa_complete(entry->pending, (uint16_t)rest);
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
		if (dv_likely(dv_take(efa, cq, now.next, summary, out))) {
			out++;
		} else if (!efa || !take_unsignaled(cq, summary)) {
			dv_host_acquire();
			taken = cq_take_any(cq, now.next, out);
			if (dv_unlikely(taken < 0))
				break;
			out += taken;
		}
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
		dv_consume(efa, cq, consumed);
	return taken < 0 && out == done ? taken : (int)(out - done);
}

/* The bits of a receive's summary that decide its kind and flags. */
DV_ALWAYS_INLINE uint64_t kind_bits(bool efa)
{
	return efa ? dv_efa_summary(0, 0, DV_EFA_CQE_OP_MASK | DV_EFA_CQE_IMM, 0)
		   : dv_mlx5_summary(0, DV_MLX5_CQE_PLAIN_RECEIVES);
}

/*
 * Takes plain successes of the same queue and kind as the next entry, whose @summary is given. The
 * queue's state stays in registers. Returns their number, which is at most @max.
 */
DV_ALWAYS_INLINE size_t take_run(bool efa, bool received, struct dv_cq *cq, uint64_t summary,
				 struct dv_completion *done, size_t max)
{
	const uint32_t qpn = dv_summary_qpn(efa, summary);
	const struct dv_qp_entry *entry =
		dv_first_entry(received ? &cq->receivers : &cq->senders, qpn);
	const uint64_t kind = received ? kind_bits(efa) : 0;
	const uint64_t expected = entry->expected ^ cq->ring.phase ^ (summary & kind);
	const uint64_t checked = entry->checked | kind;
	const uint64_t success =
		received ? dv_receive_success(efa, qpn, summary) : dv_success(qpn, DV_SENT, 0);
	const size_t stride = stride_of(efa, cq);
	struct dv_pending *const shared = entry->pending;
	struct dv_pending pending = {
		shared->completed, shared->free, { shared->slots }, .mask = shared->mask
	};
	const char *at = cq->ring.next;
	size_t count = 0;

	if (dv_unlikely(entry->expected == NO_SUMMARY))
		return 0;
	/* The lap's last entry is left to poll_each(). */
	if (dv_unlikely(max * stride > (size_t)(cq->ring.last - at)))
		max = (size_t)(cq->ring.last - at) / stride;
	do {
		if (!dv_take_from(efa, received, &pending, dv_load_summary(at) ^ expected, checked,
				  at, success, &done[count]))
			break;
		at += stride;
	} while (++count != max);
	shared->completed = efa || received ? shared->completed + count : pending.completed;
	if (efa)
		shared->free = pending.free;
	else if (received)
		shared->last = pending.last;
	cq->ring.next = at;
	return count;
}

/* dv_cq_poll() has seen that the next entry is new, and not the ring's last. */
DV_ALWAYS_INLINE int poll_batch(bool efa, struct dv_cq *cq, struct dv_completion *done, int max,
				typeof(efa_nic.poll_ring) poll_rest)
{
	const uint64_t summary = dv_load_summary(cq->ring.next) ^ cq->ring.phase;
	int count;

	if (dv_unlikely(max <= 0))
		return 0;
	count = dv_looks_received(efa, summary) ? take_run(efa, true, cq, summary, done, max)
						: take_run(efa, false, cq, summary, done, max);
	dv_consume(efa, cq, count);
	if (count == max || (dv_load_summary(cq->ring.next) ^ cq->ring.phase) & dv_phase_bit(efa))
		return count;
	return poll_rest(cq, &cq->ring, done, max, count);
}

#endif
