/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The steps of a poll. poll.c and poll_ex.c compile them for successes in the CQ's only ring.
 * cqe.c finds entries anywhere else, and the requests of those that failed.
 */
#ifndef EFA_POLL_H
#define EFA_POLL_H

#include "cq.h"

/* The ring */

DV_ALWAYS_INLINE const struct dv_efa_cqe *entry_at(uintptr_t cursor)
{
	return (const struct dv_efa_cqe *)(cursor & ~(uintptr_t)1);
}

DV_ALWAYS_INLINE bool has_arrived(uintptr_t cursor)
{
	const volatile uint8_t *flags =
		(const uint8_t *)(cursor | offsetof(struct dv_efa_cqe, flags));

	return (*flags ^ cursor) & DV_EFA_CQE_PHASE;
}

/*
 * Needs no lock. While another thread polls, it can be wrong only about a ring that got an entry
 * during the call, so a program that armed the CQ first still gets its event. For that, a poller
 * moves the cursor before it frees a slot.
 */
DV_ALWAYS_INLINE bool looks_empty(const struct efa_cq *cq)
{
	return !has_arrived(__atomic_load_n(&cq->ring.cursor, __ATOMIC_RELAXED));
}

DV_ALWAYS_INLINE void move_cursor(struct efa_cq_ring *ring, uintptr_t cursor)
{
	__atomic_store_n(&ring->cursor, cursor, __ATOMIC_RELAXED);
}

/* Moves the cursor on to @next, which is at most the ring's end. */
DV_ALWAYS_INLINE void advance(struct efa_cq_ring *ring, const struct dv_efa_cqe *next)
{
	if (dv_unlikely(next == ring->end)) {
		ring->lap ^= EFA_SUMMARY_FLAGS(DV_EFA_CQE_PHASE);
		move_cursor(ring, (uintptr_t)ring->first + (~ring->cursor & 1));
	} else {
		move_cursor(ring, (uintptr_t)next + (ring->cursor & 1));
	}
}

/* What is checked and what is then used must come from one load, or the device could change it. */
DV_ALWAYS_INLINE uint64_t load_summary(const struct dv_efa_cqe *cqe)
{
	typedef uint64_t __attribute__((may_alias)) word;
	const uint64_t summary = *(const volatile word *)cqe;

	dv_host_acquire();
	return summary;
}

/* From an entry to its request */

DV_ALWAYS_INLINE bool is_receive(uint64_t summary)
{
	return summary & EFA_SUMMARY_FLAGS(DV_EFA_CQE_RECV_QUEUE);
}

DV_ALWAYS_INLINE struct efa_queue *queue_of(struct efa_cq *cq, const struct dv_efa_cqe *cqe,
					    bool receive)
{
	return __atomic_load_n(efa_cq_listing(cq, efa_decode(cqe).qpn, receive), __ATOMIC_ACQUIRE);
}

/* Where @summary differs from a success of @queue since its last reset, on an even lap. */
DV_ALWAYS_INLINE uint64_t mismatch(const struct efa_queue *queue, uint64_t summary)
{
	return (summary & queue->success_mask) ^ queue->success;
}

/* Returns the entry's wr_id. Its tag is free again once the queue's limit passes @limit. */
DV_ALWAYS_INLINE uint64_t finish_request(const struct efa_tags *tags, uint32_t limit,
					 const struct dv_efa_cqe *cqe, uint64_t summary,
					 bool tagged)
{
	const uint16_t req_id = summary;

	return tagged ? efa_return_tag(tags, limit, req_id) : efa_decode(cqe).id_high | req_id;
}

/* Fields, by an entry's flags. No operation but a write has this bit. */

#define WRITE_FLAG (DV_EFA_OP_WRITE << DV_EFA_CQE_OP_SHIFT)

/* A read completes as IBV_WC_SEND, which is what programs have always seen on EFA. */
DV_ALWAYS_INLINE enum ibv_wc_opcode opcode_of(uint32_t flags, bool receive)
{
	if (receive)
		return flags & WRITE_FLAG ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	return flags & WRITE_FLAG ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
}

DV_ALWAYS_INLINE unsigned int wc_flags_of(uint32_t flags)
{
	return flags & DV_EFA_CQE_IMM ? IBV_WC_WITH_IMM : 0;
}

/* cqe.c */

struct efa_outcome {
	const struct dv_efa_cqe *cqe; /* readable until its slot is freed */
	uint64_t wr_id;
	struct efa_queue *queue; /* that is owed the slot; NULL if the entry took none */
};

/* Consumes the next entry, wherever it is. ENOENT if there is none, or EINVAL with a text. */
int efa_take_entry(struct efa_cq *cq, struct efa_outcome *outcome);
/* 0, or why verbs cannot poll the CQ. */
int efa_check_readable(const struct efa_cq *cq);

#endif
