/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_poll_cq() and the extended poll calls. Each is one inline body, compiled with and without
 * the lock and for one or several sub-CQs.
 */
#include "cq.h"

#include <dverbs/wc_status.h>

/* Rings */

DV_ALWAYS_INLINE const struct dv_efa_cqe *entry_at(uintptr_t cursor)
{
	return (const struct dv_efa_cqe *)(cursor & ~(uintptr_t)DV_EFA_CQE_PHASE);
}

DV_ALWAYS_INLINE bool has_arrived(uintptr_t cursor)
{
	return (*(const volatile uint8_t *)&entry_at(cursor)->flags ^ cursor) & DV_EFA_CQE_PHASE;
}

/*
 * Needs no lock. While another thread polls, it can be wrong only about a ring that got an entry
 * during the call, so a program that armed the CQ first still gets its event.
 */
DV_ALWAYS_INLINE bool looks_empty(const struct efa_cq *cq)
{
	return !has_arrived(__atomic_load_n(&cq->ring.cursor, __ATOMIC_RELAXED));
}

DV_ALWAYS_INLINE bool take_from(struct efa_cq_ring *ring, const struct dv_efa_cqe **cqe)
{
	uintptr_t cursor = ring->cursor;

	if (!has_arrived(cursor))
		return false;
	dv_dma_acquire();
	*cqe = entry_at(cursor);
	if (dv_likely(*cqe != ring->last))
		cursor += sizeof(**cqe);
	else
		cursor = (uintptr_t)ring->first | (~cursor & DV_EFA_CQE_PHASE);
	__atomic_store_n(&ring->cursor, cursor, __ATOMIC_RELAXED);
	return true;
}

/* Sub-CQs take turns, so that a busy one starves no other. */
DV_ALWAYS_INLINE bool take(struct efa_cq *cq, bool several, const struct dv_efa_cqe **cqe)
{
	if (!several)
		return take_from(&cq->ring, cqe);
	for (uint32_t tried = 0; tried < cq->ring_count; tried++) {
		struct efa_cq_ring *ring = &cq->sub_rings[cq->next_ring];

		if (++cq->next_ring == cq->ring_count)
			cq->next_ring = 0;
		if (take_from(ring, cqe))
			return true;
	}
	return false;
}

DV_ALWAYS_INLINE void count_consumed(struct efa_cq *cq, uint32_t entries)
{
	__atomic_store_n(&cq->consumed, cq->consumed + entries, __ATOMIC_RELAXED);
}

/* From an entry to its request */

DV_ALWAYS_INLINE struct efa_queue *queue_of(struct efa_cq *cq, const struct dv_efa_cqe *cqe,
					    bool receive)
{
	struct efa_cq_queues *queues = &cq->queues[cqe->qpn & cq->qpn_mask];

	return __atomic_load_n(receive ? &queues->recv : &queues->send, __ATOMIC_ACQUIRE);
}

/* The bits in which an entry differs from a success of that queue in its present life. */
DV_ALWAYS_INLINE uint64_t oddities(const struct efa_queue *queue, const struct dv_efa_cqe *cqe)
{
	uint64_t head;

	memcpy(&head, cqe, sizeof(head));
	return (head ^ queue->signature) & queue->signature_mask;
}

DV_ALWAYS_INLINE uint64_t redeem(struct efa_queue *queue, const struct dv_efa_cqe *cqe,
				 bool receive)
{
	uint64_t from_qpn;

	if (receive || queue->free_tags)
		return efa_queue_return_tag(queue, cqe->req_id);
	/* The high bits of the id follow the QP number, so this word has them in place. */
	memcpy(&from_qpn, (const char *)cqe + offsetof(struct dv_efa_cqe, qpn), sizeof(from_qpn));
	return dv_efa_id_high(from_qpn) | cqe->req_id;
}

/* What an entry that is no plain success stands for. */
struct outcome {
	uint64_t wr_id;
	struct efa_queue *queue; /* NULL if it took no slot */
};

static int examine(struct efa_cq *cq, const struct dv_efa_cqe *cqe, struct outcome *outcome)
{
	bool receive = efa_cqe_is_receive(cqe);
	bool unsolicited = receive && cqe->flags & DV_EFA_CQE_UNSOLICITED;
	struct efa_queue *queue = queue_of(cq, cqe, receive);
	uint64_t identity = EFA_HEAD_QPN(UINT16_MAX) | (unsolicited ? 0 : EFA_HEAD_TAG);

	*outcome = (struct outcome){ 0 };
	if (!queue || oddities(queue, cqe) & identity)
		return refuse(EINVAL,
			      "dropped a completion for QP %u, which has been destroyed or reset "
			      "since; poll a QP's completions before either",
			      cqe->qpn);
	if (!unsolicited)
		*outcome = (struct outcome){ redeem(queue, cqe, receive), queue };
	return 0;
}

/* ibv_poll_cq() */

/* All but the id and the status. Fields that mean nothing for the entry are left alone. */
DV_ALWAYS_INLINE void describe(struct ibv_wc *restrict wc, const struct dv_efa_cqe *restrict cqe,
			       bool receive)
{
	wc->opcode = efa_cqe_opcode(cqe, receive);
	wc->qp_num = cqe->qpn;
	wc->wc_flags = 0;
	if (!receive)
		return;
	wc->byte_len = efa_cqe_received_bytes(cqe);
	wc->src_qp = cqe->recv.src_qpn;
	wc->slid = cqe->recv.src_ah;
	wc->sl = 0;
	if (cqe->flags & DV_EFA_CQE_IMM) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = dv_swap32(cqe->imm);
	}
}

static __attribute__((noinline)) int report_unusual(struct efa_cq *cq, const struct dv_efa_cqe *cqe,
						    struct ibv_wc *wc)
{
	struct outcome outcome;
	int err = examine(cq, cqe, &outcome);

	if (err)
		return err;
	wc->wr_id = outcome.wr_id;
	wc->status = dv_efa_wc_status(cqe->status);
	wc->vendor_err = cqe->status;
	describe(wc, cqe, efa_cqe_is_receive(cqe));
	if (outcome.queue)
		efa_queue_retire(outcome.queue);
	return 0;
}

DV_ALWAYS_INLINE int report(struct efa_cq *cq, const struct dv_efa_cqe *cqe, struct ibv_wc *wc,
			    bool receive)
{
	struct efa_queue *queue = queue_of(cq, cqe, receive);

	if (dv_unlikely(!queue || oddities(queue, cqe)))
		return report_unusual(cq, cqe, wc);
	describe(wc, cqe, receive);
	wc->status = IBV_WC_SUCCESS;
	wc->vendor_err = 0;
	wc->wr_id = redeem(queue, cqe, receive);
	/* Last, because a free slot lets the device overwrite the entry. */
	efa_queue_retire(queue);
	return 0;
}

DV_ALWAYS_INLINE int poll_entries(struct efa_cq *cq, int count, struct ibv_wc *wc, bool locked,
				  bool several)
{
	const struct dv_efa_cqe *cqe;
	int found, err = 0;

	if (locked)
		spin_lock(&cq->lock);
	for (found = 0; found < count && take(cq, several, &cqe); found++, wc++) {
		err = efa_cqe_is_receive(cqe) ? report(cq, cqe, wc, true)
					      : report(cq, cqe, wc, false);
		if (dv_unlikely(err)) {
			count_consumed(cq, 1);
			break;
		}
	}
	count_consumed(cq, found);
	if (cq->doorbell && found)
		efa_cq_ring(cq, 0);
	if (locked)
		spin_unlock(&cq->lock);
	return found ?: -err;
}

int efa_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
	struct efa_cq *cq = efa_cq_of(ibv);

	return looks_empty(cq) ? 0 : cq->poll(cq, count, wc);
}

/* ibv_start_poll(), ibv_next_poll() and ibv_end_poll() */

static __attribute__((noinline)) int present_unusual(struct efa_cq *cq)
{
	struct outcome outcome;
	int err = examine(cq, cq->current, &outcome);

	cq->unretired = outcome.queue;
	if (err)
		return err;
	cq->ex.wr_id = outcome.wr_id;
	cq->ex.status = dv_efa_wc_status(cq->current->status);
	return 0;
}

DV_ALWAYS_INLINE int present(struct efa_cq *cq, const struct dv_efa_cqe *cqe, bool receive)
{
	struct efa_queue *queue = queue_of(cq, cqe, receive);

	if (dv_unlikely(!queue || oddities(queue, cqe)))
		return present_unusual(cq);
	cq->unretired = queue;
	cq->ex.wr_id = redeem(queue, cqe, receive);
	cq->ex.status = IBV_WC_SUCCESS;
	return 0;
}

DV_ALWAYS_INLINE int advance(struct efa_cq *cq, bool several)
{
	const struct dv_efa_cqe *cqe;

	if (!take(cq, several, &cqe)) {
		cq->current = NULL;
		cq->unretired = NULL;
		return ENOENT;
	}
	cq->current = cqe;
	count_consumed(cq, 1);
	return efa_cqe_is_receive(cqe) ? present(cq, cqe, true) : present(cq, cqe, false);
}

/* The program reads the entry in place, so its slot stays taken until the program moves on. */
DV_ALWAYS_INLINE void leave_current(struct efa_cq *cq)
{
	if (dv_likely(cq->unretired))
		efa_queue_retire(cq->unretired);
}

static __attribute__((cold, noinline)) int refuse_poll_attr(const struct ibv_poll_cq_attr *attr)
{
	return refuse(EINVAL, "poll comp_mask %#x: no bit is defined", attr->comp_mask);
}

DV_ALWAYS_INLINE int start_poll(struct efa_cq *cq, struct ibv_poll_cq_attr *attr, bool locked,
				bool several)
{
	int err;

	if (dv_unlikely(attr->comp_mask))
		return refuse_poll_attr(attr);
	if (!locked)
		return advance(cq, several);
	if (!several && looks_empty(cq))
		return ENOENT;
	spin_lock(&cq->lock);
	err = advance(cq, several);
	if (err)
		spin_unlock(&cq->lock);
	return err;
}

DV_ALWAYS_INLINE void end_poll(struct efa_cq *cq, bool locked)
{
	leave_current(cq);
	if (cq->doorbell && cq->current)
		efa_cq_ring(cq, 0);
	if (locked)
		spin_unlock(&cq->lock);
}

/* The variants */

struct poll_paths {
	int (*poll)(struct efa_cq *cq, int count, struct ibv_wc *wc);
	int (*start)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next)(struct ibv_cq_ex *cq);
	void (*end)(struct ibv_cq_ex *cq);
};

#define POLL_PATHS(name, locked, several)                                            \
	static int poll_##name(struct efa_cq *cq, int count, struct ibv_wc *wc)      \
	{                                                                            \
		return poll_entries(cq, count, wc, locked, several);                 \
	}                                                                            \
	static int start_##name(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr) \
	{                                                                            \
		return start_poll((struct efa_cq *)cq, attr, locked, several);       \
	}                                                                            \
	static int next_##name(struct ibv_cq_ex *cq)                                 \
	{                                                                            \
		leave_current((struct efa_cq *)cq);                                  \
		return advance((struct efa_cq *)cq, several);                        \
	}                                                                            \
	static void end_##name(struct ibv_cq_ex *cq)                                 \
	{                                                                            \
		end_poll((struct efa_cq *)cq, locked);                               \
	}                                                                            \
	static const struct poll_paths name = { poll_##name, start_##name, next_##name, end_##name }

POLL_PATHS(one_ring, false, false);
POLL_PATHS(one_ring_locked, true, false);
POLL_PATHS(sub_rings, false, true);
POLL_PATHS(sub_rings_locked, true, true);

static int start_refused(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	if (((struct efa_cq *)cq)->claimed)
		return refuse(EBUSY, "the CQ belongs to the direct API; poll it with dv_cq_poll");
	return refuse(EOPNOTSUPP, "the CQ is in a dma-buf, and was given no buffer to read it by");
}

static int next_refused(struct ibv_cq_ex *cq)
{
	return start_refused(cq, NULL);
}

static int poll_refused(struct efa_cq *cq, int count, struct ibv_wc *wc)
{
	return -start_refused(&cq->ex, NULL);
}

static const struct poll_paths refused = { poll_refused, start_refused, next_refused,
					   end_one_ring };

void efa_cq_choose_paths(struct efa_cq *cq)
{
	static const struct dv_efa_cqe never_empty = { .flags = DV_EFA_CQE_PHASE };
	const struct poll_paths *paths = cq->single_threaded ? &one_ring : &one_ring_locked;
	bool unreadable = cq->claimed || !cq->buffer;

	if (cq->sub_rings)
		paths = cq->single_threaded ? &sub_rings : &sub_rings_locked;
	if (unreadable)
		paths = &refused;
	if (unreadable || cq->sub_rings)
		cq->ring.cursor = (uintptr_t)&never_empty;
	cq->poll = paths->poll;
	cq->ex.start_poll = paths->start;
	cq->ex.next_poll = paths->next;
	cq->ex.end_poll = paths->end;
}
