/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a send queue and a receive queue share: room, and the way from a completion to its wr_id.
 *
 * Requests finish in any order, so each carries a 16-bit tag that the device echoes: an index into
 * wr_ids, with the queue's generation above it. Unused tags wait in a ring, which the poster takes
 * from at `posted` and the poller adds to at `limit`. Each side writes only its own counter, so
 * they share no lock. A send queue with 64-bit request ids needs the counters alone.
 */
#ifndef EFA_QUEUE_H
#define EFA_QUEUE_H

#include "efa.h"

struct efa_tags {
	uintptr_t id_origin; /* where wr_ids would start if whole tags were its indices */
	uint16_t *free;	     /* NULL with 64-bit request ids */
	uint32_t mask;	     /* of a position in the queue */
};

struct efa_queue {
	uint32_t posted;
	uint32_t limit; /* completions + depth; the queue is full when posted gets here */
	struct efa_tags tags;
	struct spinlock lock; /* among posters */
	volatile uint32_t *doorbell;
	/* The dv_efa_summary() of a success of this queue, and its bits that never vary. */
	uint64_t success, success_mask;

	uint64_t *wr_ids;
	uint32_t depth;
	uint32_t max_sge;
	bool claimed;
	struct efa_qp *qp;
	struct efa_mapping ring_mapping, doorbell_mapping;
};

#define EFA_SUMMARY_FLAGS(flags) dv_efa_summary(0, 0, flags, 0)

/* Stands in for a missing queue. No completion matches it. */
extern struct efa_queue efa_no_queue;

int efa_queue_init(struct efa_queue *queue, struct efa_qp *qp, uint32_t depth, uint32_t max_sge,
		   bool tagged);
/* Empties the queue. */
void efa_queue_restart(struct efa_queue *queue, bool receive, uint16_t qpn, uint16_t generation);
void efa_queue_free(struct efa_queue *queue);

DV_ALWAYS_INLINE uint32_t efa_queue_limit(const struct efa_queue *queue)
{
	return __atomic_load_n(&queue->limit, __ATOMIC_ACQUIRE);
}

/*
 * What orders a poster's access to an id or a tag before the poller's is the device, which C knows
 * nothing of; hence the atomic accesses.
 */

DV_ALWAYS_INLINE uint64_t *efa_wr_id_of(const struct efa_tags *tags, size_t tag)
{
	return (uint64_t *)(tags->id_origin + tag * sizeof(uint64_t));
}

/* The tag for the request at @index, which is a position below the limit, masked. */
DV_ALWAYS_INLINE size_t efa_take_tag(const struct efa_tags *tags, size_t index, uint64_t wr_id)
{
	size_t tag = __atomic_load_n(&tags->free[index], __ATOMIC_RELAXED);

	__atomic_store_n(efa_wr_id_of(tags, tag), wr_id, __ATOMIC_RELAXED);
	return tag;
}

/*
 * Returns the wr_id of a tag that has the queue's generation. The poster gets the tag back only
 * once the queue's limit has passed @limit.
 */
DV_ALWAYS_INLINE uint64_t efa_return_tag(const struct efa_tags *tags, uint32_t limit, size_t tag)
{
	__atomic_store_n(&tags->free[limit & tags->mask], tag, __ATOMIC_RELAXED);
	return __atomic_load_n(efa_wr_id_of(tags, tag), __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE void efa_queue_retire(struct efa_queue *queue)
{
	add_in_place(&queue->limit, 1, __ATOMIC_RELEASE);
}

#endif
