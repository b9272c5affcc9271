/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_poll_cq() and the extended poll calls. Each is one inline body, compiled for a CQ's
 * traits.
 */
#include "cq.h"

#include <common/wc_status.h>

enum cq_traits {
	LOCKED = 1 << 0,
	TAGGED_SENDS = 1 << 1,
	ANY_RINGS = 1 << 2, /* several, or in memory of unknown kind */
};

/* Rings */

/* A cursor, taken apart. */
struct place {
	const struct dv_efa_cqe *cqe;
	uintptr_t odd_lap;
};

DV_ALWAYS_INLINE struct place place_of(uintptr_t cursor)
{
	return (struct place){ (const struct dv_efa_cqe *)(cursor & ~(uintptr_t)1), cursor & 1 };
}

DV_ALWAYS_INLINE bool has_arrived(const struct dv_efa_cqe *cqe, uintptr_t lap)
{
	return (*(const volatile uint8_t *)&cqe->flags ^ lap) & DV_EFA_CQE_PHASE;
}

/*
 * Needs no lock. While another thread polls, it can be wrong only about a ring that got an entry
 * during the call, so a program that armed the CQ first still gets its event. For that, a poller
 * moves the cursor before it frees a slot.
 */
DV_ALWAYS_INLINE bool looks_empty(const struct efa_cq *cq)
{
	uintptr_t cursor = __atomic_load_n(&cq->ring.cursor, __ATOMIC_RELAXED);

	return !has_arrived(place_of(cursor).cqe, cursor);
}

DV_ALWAYS_INLINE struct place place_after(const struct efa_cq_ring *ring, struct place place)
{
	if (dv_likely(place.cqe != ring->last))
		return (struct place){ place.cqe + 1, place.odd_lap };
	return (struct place){ ring->first, place.odd_lap ^ 1 };
}

DV_ALWAYS_INLINE void move_cursor(struct efa_cq_ring *ring, struct place place)
{
	__atomic_store_n(&ring->cursor, (uintptr_t)place.cqe + place.odd_lap, __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE bool take_from(struct efa_cq_ring *ring, unsigned int traits,
				const struct dv_efa_cqe **cqe)
{
	uintptr_t cursor = ring->cursor;

	*cqe = place_of(cursor).cqe;
	if (dv_unlikely(!has_arrived(*cqe, cursor)))
		return false;
	if (traits & ANY_RINGS)
		dv_dma_acquire();
	else
		dv_host_acquire();
	if (dv_likely(*cqe != ring->last))
		__atomic_store_n(&ring->cursor, cursor + sizeof(**cqe), __ATOMIC_RELAXED);
	else
		move_cursor(ring, place_after(ring, place_of(cursor)));
	return true;
}

/* Sub-CQs take turns, so that a busy one starves no other. */
DV_ALWAYS_INLINE bool take(struct efa_cq *cq, unsigned int traits, const struct dv_efa_cqe **cqe)
{
	if (!(traits & ANY_RINGS))
		return take_from(&cq->ring, traits, cqe);
	for (uint32_t tried = 0; tried < cq->ring_count; tried++) {
		struct efa_cq_ring *ring = &cq->sub_rings[cq->next_ring];

		if (++cq->next_ring == cq->ring_count)
			cq->next_ring = 0;
		if (take_from(ring, traits, cqe))
			return true;
	}
	return false;
}

/* From an entry to its request */

DV_ALWAYS_INLINE struct efa_queue *queue_of(struct efa_cq *cq, const struct dv_efa_cqe *cqe,
					    bool receive)
{
	return __atomic_load_n(efa_cq_listing(cq, cqe->qpn, receive), __ATOMIC_ACQUIRE);
}

DV_ALWAYS_INLINE uint64_t word_at(const struct dv_efa_cqe *cqe, size_t offset)
{
	uint64_t word;

	memcpy(&word, (const char *)cqe + offset, sizeof(word));
	return word;
}

/*
 * The bits in which an entry's first word differs from a success of that queue in its present life.
 * The tag that is then used must come from the same load, or a device could change it in between.
 */
DV_ALWAYS_INLINE uint64_t oddities(const struct efa_queue *queue, uint64_t head)
{
	return (head & queue->signature_mask) ^ queue->signature;
}

DV_ALWAYS_INLINE uint64_t redeem(struct efa_queue *queue, const struct dv_efa_cqe *cqe,
				 uint64_t head, bool tagged)
{
	if (tagged)
		return efa_queue_return_tag(queue, head & EFA_HEAD_TAG);
	/* The high bits of the id follow the QP number, so that word has them in place. */
	return dv_efa_id_high(word_at(cqe, offsetof(struct dv_efa_cqe, qpn))) |
	       (head & EFA_HEAD_TAG);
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
	uint64_t head = word_at(cqe, 0);

	*outcome = (struct outcome){ 0 };
	if (oddities(queue, head) & identity)
		return refuse(EINVAL,
			      "dropped a completion for QP %u, which has been destroyed or reset "
			      "since; poll a QP's completions before either",
			      cqe->qpn);
	if (!unsolicited)
		*outcome = (struct outcome){ redeem(queue, cqe, head, queue->free_tags), queue };
	return 0;
}

/* ibv_poll_cq() */

/* As a success, and without the id. Fields that mean nothing for the entry are left alone. */
DV_ALWAYS_INLINE void describe(struct ibv_wc *restrict wc, const struct dv_efa_cqe *restrict cqe,
			       uint64_t head, bool receive)
{
	/* The status and the opcode are one word, in which a write sets one bit. */
	uint64_t status_and_opcode = (head & EFA_HEAD_FLAGS(EFA_CQE_WRITE)) *
				     ((UINT64_C(1) << 32) / EFA_HEAD_FLAGS(EFA_CQE_WRITE));

	static_assert(IBV_WC_SUCCESS == 0 && IBV_WC_SEND == 0 && IBV_WC_RDMA_WRITE == 1 &&
			      offsetof(struct ibv_wc, opcode) ==
				      offsetof(struct ibv_wc, status) + 4,
		      "the verbs ABI");
	wc->qp_num = cqe->qpn;
	wc->vendor_err = 0;
	wc->wc_flags = 0;
	if (receive) {
		wc->byte_len = cqe->recv.len;
		wc->src_qp = cqe->recv.src_qpn;
		wc->slid = cqe->recv.src_ah;
		wc->sl = 0;
		status_and_opcode = (uint64_t)IBV_WC_RECV << 32;
	}
	memcpy((char *)wc + offsetof(struct ibv_wc, status), &status_and_opcode, sizeof(uint64_t));
	if (!receive || !(head & EFA_HEAD_FLAGS(DV_EFA_CQE_IMM | EFA_CQE_WRITE)))
		return;
	wc->opcode = efa_cqe_opcode(cqe, true);
	wc->byte_len = efa_cqe_received_bytes(cqe);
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
	describe(wc, cqe, word_at(cqe, 0), efa_cqe_is_receive(cqe));
	wc->wr_id = outcome.wr_id;
	wc->status = dv_efa_wc_status(cqe->status);
	wc->vendor_err = cqe->status;
	if (outcome.queue)
		efa_queue_retire(outcome.queue);
	return 0;
}

DV_ALWAYS_INLINE int report_as(struct efa_cq *cq, const struct dv_efa_cqe *cqe, struct ibv_wc *wc,
			       bool receive, bool tagged)
{
	struct efa_queue *queue = queue_of(cq, cqe, receive);
	uint64_t head = word_at(cqe, 0);

	if (dv_unlikely(oddities(queue, head)))
		return report_unusual(cq, cqe, wc);
	describe(wc, cqe, head, receive);
	wc->wr_id = redeem(queue, cqe, head, tagged);
	/* Last, because a free slot lets the device overwrite the entry. */
	efa_queue_retire(queue);
	return 0;
}

DV_ALWAYS_INLINE int report(struct efa_cq *cq, const struct dv_efa_cqe *cqe, struct ibv_wc *wc,
			    unsigned int traits)
{
	return efa_cqe_is_receive(cqe) ? report_as(cq, cqe, wc, true, true)
				       : report_as(cq, cqe, wc, false, traits & TAGGED_SENDS);
}

/* These two fill from *wc up to end, and stop after an entry that they refuse. */

DV_ALWAYS_INLINE int drain_ring(struct efa_cq *cq, struct ibv_wc **wc, const struct ibv_wc *end,
				unsigned int traits)
{
	struct place place = place_of(cq->ring.cursor);
	int err = 0;

	while (dv_likely(has_arrived(place.cqe, place.odd_lap))) {
		dv_host_acquire();
		if (traits & LOCKED)
			move_cursor(&cq->ring, place_after(&cq->ring, place));
		err = report(cq, place.cqe, *wc, traits);
		place = place_after(&cq->ring, place);
		if (dv_unlikely(err) || ++*wc == end)
			break;
	}
	if (!(traits & LOCKED))
		move_cursor(&cq->ring, place);
	return err;
}

DV_ALWAYS_INLINE int drain_any_rings(struct efa_cq *cq, struct ibv_wc **wc,
				     const struct ibv_wc *end, unsigned int traits)
{
	const struct dv_efa_cqe *cqe;

	for (; *wc < end && take(cq, traits, &cqe); ++*wc)
		if (dv_unlikely(report(cq, cqe, *wc, traits)))
			return EINVAL;
	return 0;
}

DV_ALWAYS_INLINE int poll_entries(struct efa_cq *cq, int count, struct ibv_wc *first,
				  unsigned int traits)
{
	struct ibv_wc *wc = first;
	int found, err;

	if (dv_unlikely(count <= 0))
		return 0;
	if (traits & LOCKED)
		spin_lock(&cq->lock);
	err = traits & ANY_RINGS ? drain_any_rings(cq, &wc, first + count, traits)
				 : drain_ring(cq, &wc, first + count, traits);
	found = wc - first;
	__atomic_store_n(&cq->consumed, cq->consumed + found + !!err, __ATOMIC_RELAXED);
	if (cq->doorbell && found)
		efa_cq_ring(cq, 0);
	if (traits & LOCKED)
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

DV_ALWAYS_INLINE int present(struct efa_cq *cq, const struct dv_efa_cqe *cqe, bool receive,
			     bool tagged)
{
	struct efa_queue *queue = queue_of(cq, cqe, receive);
	uint64_t head = word_at(cqe, 0);

	if (dv_unlikely(oddities(queue, head)))
		return present_unusual(cq);
	cq->unretired = queue;
	cq->ex.wr_id = redeem(queue, cqe, head, tagged);
	cq->ex.status = IBV_WC_SUCCESS;
	return 0;
}

DV_ALWAYS_INLINE int advance(struct efa_cq *cq, unsigned int traits)
{
	const struct dv_efa_cqe *cqe;

	if (!take(cq, traits, &cqe)) {
		cq->current = NULL;
		cq->unretired = NULL;
		return ENOENT;
	}
	cq->current = cqe;
	publish_increment(&cq->consumed);
	return efa_cqe_is_receive(cqe) ? present(cq, cqe, true, true)
				       : present(cq, cqe, false, traits & TAGGED_SENDS);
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

DV_ALWAYS_INLINE int start_poll(struct efa_cq *cq, struct ibv_poll_cq_attr *attr,
				unsigned int traits)
{
	int err;

	if (dv_unlikely(attr->comp_mask))
		return refuse_poll_attr(attr);
	if (!(traits & LOCKED))
		return advance(cq, traits);
	if (!(traits & ANY_RINGS) && looks_empty(cq))
		return ENOENT;
	spin_lock(&cq->lock);
	err = advance(cq, traits);
	if (err)
		spin_unlock(&cq->lock);
	return err;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct efa_cq *cq = (struct efa_cq *)ex;

	leave_current(cq);
	if (cq->doorbell && cq->current)
		efa_cq_ring(cq, 0);
	if (!cq->single_threaded)
		spin_unlock(&cq->lock);
}

/* The variants */

struct poll_paths {
	int (*poll)(struct efa_cq *cq, int count, struct ibv_wc *wc);
	int (*start)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next)(struct ibv_cq_ex *cq);
};

#define POLL_PATHS(traits)                                                             \
	static int poll_##traits(struct efa_cq *cq, int count, struct ibv_wc *wc)      \
	{                                                                              \
		return poll_entries(cq, count, wc, traits);                            \
	}                                                                              \
	static int start_##traits(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr) \
	{                                                                              \
		return start_poll((struct efa_cq *)cq, attr, traits);                  \
	}                                                                              \
	static int next_##traits(struct ibv_cq_ex *cq)                                 \
	{                                                                              \
		leave_current((struct efa_cq *)cq);                                    \
		return advance((struct efa_cq *)cq, traits);                           \
	}

EFA_FOR_THREE_TRAITS(POLL_PATHS)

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

#define POLL_PATH_ROW(traits) { poll_##traits, start_##traits, next_##traits },

void efa_cq_choose_paths(struct efa_cq *cq)
{
	static const struct poll_paths variants[] = { EFA_FOR_THREE_TRAITS(POLL_PATH_ROW) };
	static const struct poll_paths refused = { poll_refused, start_refused, next_refused };
	static const struct dv_efa_cqe never_empty = { .flags = DV_EFA_CQE_PHASE };
	unsigned int traits = (cq->single_threaded ? 0 : LOCKED) |
			      (cq->tagged_sends ? TAGGED_SENDS : 0) |
			      (cq->sub_rings ? ANY_RINGS : 0);
	bool unreadable = cq->claimed || !cq->buffer;
	const struct poll_paths *paths = unreadable ? &refused : &variants[traits];

	if (unreadable || cq->sub_rings)
		cq->ring.cursor = (uintptr_t)&never_empty;
	cq->poll = paths->poll;
	cq->ex.start_poll = paths->start;
	cq->ex.next_poll = paths->next;
	cq->ex.end_poll = end_poll;
}
