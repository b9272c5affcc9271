/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Takes entries of any kind from any ring, and clears a CQ of those that a dead queue left.
 *
 * The rings are read-only, so clearing copies the other queues' entries aside, where polls find
 * them first. Nothing else tells a dead queue's entries from those of the next QP with its number,
 * since a 64-bit request id has no room for a generation. It also gives the device back the room
 * that the flushed requests of a destroyed QP took.
 */
#include "poll.h"

/* Never empty, and no success: while the cursor points here, every poll comes to this file. */
static _Alignas(8) const
	struct dv_efa_cqe stand_in = { .status = UINT8_MAX, .flags = DV_EFA_CQE_PHASE };

static bool stands_in(const struct efa_cq *cq)
{
	return cq->ring.cursor == (uintptr_t)&stand_in;
}

void efa_cq_choose_ring(struct efa_cq *cq)
{
	const bool plain = cq->buffer && !cq->claimed && !cq->external && cq->ring_count == 1 &&
			   cq->aside.next == cq->aside.count;

	if (cq->ring.cursor && !stands_in(cq))
		cq->rings[0] = cq->ring;
	cq->ring.lap = cq->rings[0].lap;
	cq->ring.first = cq->rings[0].first;
	cq->ring.end = plain ? cq->rings[0].end : &stand_in + 1;
	move_cursor(&cq->ring, plain ? cq->rings[0].cursor : (uintptr_t)&stand_in);
}

int efa_check_readable(const struct efa_cq *cq)
{
	if (cq->claimed)
		return refuse(EBUSY, "the CQ belongs to the direct API; poll it with dv_cq_poll");
	if (!cq->buffer)
		return refuse(EOPNOTSUPP,
			      "the CQ is in a dma-buf, and was given no buffer to read it by");
	return 0;
}

static const struct dv_efa_cqe *take_from(struct efa_cq_ring *ring)
{
	const struct dv_efa_cqe *cqe = entry_at(ring->cursor);

	if (!has_arrived(ring->cursor))
		return NULL;
	dv_dma_acquire();
	advance(ring, cqe + 1);
	return cqe;
}

/* Sub-CQs take turns, so that a busy one starves no other. */
static const struct dv_efa_cqe *take_from_rings(struct efa_cq *cq)
{
	const struct dv_efa_cqe *cqe = NULL;

	if (!stands_in(cq))
		return take_from(&cq->ring);
	for (uint32_t tried = 0; tried < cq->ring_count && !cqe; tried++) {
		cqe = take_from(&cq->rings[cq->next_ring]);
		if (++cq->next_ring == cq->ring_count)
			cq->next_ring = 0;
	}
	return cqe;
}

static const struct dv_efa_cqe *take_next(struct efa_cq *cq)
{
	struct efa_aside *aside = &cq->aside;

	if (dv_likely(aside->next == aside->count))
		return take_from_rings(cq);
	aside->taken = aside->entries[aside->next++];
	if (aside->next == aside->count)
		efa_cq_choose_ring(cq);
	return &aside->taken;
}

int efa_take_entry(struct efa_cq *cq, struct efa_outcome *outcome)
{
	const struct dv_efa_cqe *cqe;

	*outcome = (struct efa_outcome){ 0 };
	while ((cqe = take_next(cq))) {
		const uint64_t summary = load_summary(cqe);
		const struct dv_efa_completion done = efa_decode(cqe);
		struct efa_queue *queue = queue_of(cq, cqe, is_receive(summary));
		const bool has_request = !is_receive(summary) || !done.unsolicited;

		efa_cq_consume(cq, 1);
		outcome->cqe = cqe;
		if (!(mismatch(queue, summary) &
		      dv_efa_summary(has_request ? UINT16_MAX : 0, 0, 0, UINT16_MAX))) {
			if (has_request)
				*outcome = (struct efa_outcome){
					cqe,
					finish_request(&queue->tags, queue->limit, cqe, summary,
						       queue->tags.free),
					queue
				};
			return 0;
		}
		/* A flush that came only after its QP was gone is of no concern to the program. */
		if (done.status != DV_EFA_FLUSHED)
			return refuse(EINVAL, "dropped a completion for QP %u, which this CQ lacks",
				      done.qpn);
	}
	outcome->cqe = NULL;
	return ENOENT;
}

static void keep_unless_from(struct efa_cq *cq, const struct dv_efa_cqe *cqe, uint32_t qpn,
			     bool receive)
{
	if (efa_decode(cqe).qpn == qpn && is_receive(load_summary(cqe)) == receive)
		efa_cq_consume(cq, 1);
	else
		cq->aside.entries[cq->aside.count++] = *cqe;
}

void efa_cq_purge(struct efa_cq *cq, uint32_t qpn, bool receive)
{
	const uint32_t first = cq->aside.next, end = cq->aside.count;
	const struct dv_efa_cqe *cqe;

	if (!cq->buffer || cq->claimed)
		return;
	/* So that a look without the lock does not take the ring's emptiness for the CQ's. */
	cq->aside.next = UINT32_MAX;
	efa_cq_choose_ring(cq);
	cq->aside.next = cq->aside.count = 0;
	for (uint32_t i = first; i < end; i++)
		keep_unless_from(cq, &cq->aside.entries[i], qpn, receive);
	while (cq->aside.count < cq->ring_count * cq->ibv.cqe && (cqe = take_from_rings(cq)))
		keep_unless_from(cq, cqe, qpn, receive);
	efa_cq_choose_ring(cq);
}
