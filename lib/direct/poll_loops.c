/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loops of a poll that finds several entries. Each is compiled for both NICs, with a constant
 * @efa. From the cheapest on, each leaves what it cannot take to the next: poll_run() takes
 * successes of one queue and kind, poll_plain() those of any, and poll_each() everything.
 */
#include "internal.h"

enum {
	GROUP = 4, /* entries that a run takes between two looks at its end */
	PREFETCH_ENTRIES = 16,
};

/* A ConnectX wrote the entries ahead of @at, so they are in no cache of ours. */
DV_ALWAYS_INLINE void prefetch_entry(const char *at)
{
	__builtin_prefetch(at + (size_t)PREFETCH_ENTRIES * DV_MLX5_CQE_SIZE);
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
	const size_t stride = efa ? DV_EFA_CQE_SIZE : cq->stride;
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
		if (!efa)
			prefetch_entry(now.next);
		step_ring(efa, &now, stride);
		consumed++;
	}
	if (dv_unlikely(taken < 0) && out == done) {
		step_ring(efa, &now, stride);
		consumed++;
	}
	ring->next = now.next;
	ring->phase = now.phase;
	if (consumed)
		consume_across_laps(efa, cq, consumed);
	return taken < 0 && out == done ? taken : (int)(out - done);
}

__attribute__((noinline)) int poll_ring(bool efa, struct dv_cq *cq, struct dv_cq_ring *ring,
					struct dv_completion *done, int max, int count)
{
	return efa ? poll_each(true, cq, ring, done, max, count)
		   : poll_each(false, cq, ring, done, max, count);
}

/* Stops at the lap's last entry. It calls nothing until it is done, which keeps it in registers. */
DV_ALWAYS_INLINE int poll_plain(bool efa, struct dv_cq *cq, struct dv_completion *done, int max,
				int count)
{
	struct dv_completion *out = done + count, *const end = done + max;
	const char *at = cq->ring.next;
	bool more = true;
	int taken;

	for (; out < end && at != cq->ring.last; at += dv_usual_stride(efa), out++) {
		const uint64_t summary = dv_summary_at(cq, at);

		more = !(summary & dv_phase_bit(efa));
		if (!more || dv_unlikely(!dv_take(efa, cq, at, summary, out)))
			break;
		if (!efa)
			prefetch_entry(at);
	}
	taken = (size_t)(at - cq->ring.next) / dv_usual_stride(efa);
	cq->ring.next = at;
	dv_consume(efa, cq, taken);
	return more && out < end ? poll_ring(efa, cq, &cq->ring, done, max, count + taken)
				 : count + taken;
}

/* A function for each loop saves only the registers that it needs. */
static __attribute__((noinline)) int efa_plain(struct dv_cq *cq, struct dv_completion *done,
					       int max, int count)
{
	return poll_plain(true, cq, done, max, count);
}

static __attribute__((noinline)) int mlx5_plain(struct dv_cq *cq, struct dv_completion *done,
						int max, int count)
{
	return poll_plain(false, cq, done, max, count);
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
			      int max)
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
	size_t groups = MIN((size_t)max, (size_t)(cq->ring.last - at) / stride) / GROUP;
	struct dv_pending *const shared = entry->pending;
	struct dv_pending pending = { .free = shared->free,
				      .slots = shared->slots,
				      .mask = shared->mask };
	const struct dv_qp_entry alike = { entry->expected ^ cq->ring.phase ^ (summary & kind),
					   entry->checked | kind, &pending, qpn };
	struct dv_completion *out = done;
	int count;

	if (dv_unlikely(!groups || entry->expected == NO_SUMMARY))
		return (efa ? efa_plain : mlx5_plain)(cq, done, max, 0);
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
	return (efa ? efa_plain : mlx5_plain)(cq, done, max, count);
}

#define DEFINE_RUN(name, efa, received)                                                         \
	static __attribute__((noinline)) int name(struct dv_cq *cq, struct dv_completion *done, \
						  int max)                                      \
	{                                                                                       \
		return poll_run(efa, received, cq, done, max);                                  \
	}

DEFINE_RUN(efa_sends, true, false)
DEFINE_RUN(efa_receives, true, true)
DEFINE_RUN(mlx5_sends, false, false)
DEFINE_RUN(mlx5_receives, false, true)

/* A run pays if the next two entries are of one queue. */
DV_ALWAYS_INLINE int choose_loop(bool efa, struct dv_cq *cq, struct dv_completion *done, int max)
{
	const uint64_t summary = dv_load_summary(cq->ring.next);
	const uint64_t queue_bits =
		efa ? dv_efa_summary(0, 0, DV_EFA_CQE_RECV_QUEUE, UINT16_MAX)
		    : dv_mlx5_summary(DV_MLX5_NUMBER_MASK, DV_MLX5_CQE_PLAIN_RECEIVES);

	if ((summary ^ dv_load_summary(cq->ring.next + dv_usual_stride(efa))) & queue_bits)
		return (efa ? efa_plain : mlx5_plain)(cq, done, max, 0);
	if (dv_looks_received(efa, summary))
		return (efa ? efa_receives : mlx5_receives)(cq, done, max);
	if (efa && summary & DV_EFA_TAG_UNSIGNALED)
		return poll_ring(efa, cq, &cq->ring, done, max, 0);
	return (efa ? efa_sends : mlx5_sends)(cq, done, max);
}

int dv_internal_efa_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	return choose_loop(true, cq, done, max);
}

int dv_internal_mlx5_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	return choose_loop(false, cq, done, max);
}
