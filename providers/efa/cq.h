/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: cq.c makes them, and poll.h says how they are read. */
#ifndef EFA_CQ_H
#define EFA_CQ_H

#include "queue.h"

/* One sub-CQ. */
struct efa_cq_ring {
	/*
	 * The address of the next entry, plus 1 on odd laps. Being one word, it can be read without
	 * the lock to find the ring empty.
	 */
	uintptr_t cursor;
	uint64_t lap; /* the same bit, in the place of a summary's phase bit */
	const struct dv_efa_cqe *first, *end;
};

/* Entries that efa_cq_purge() took from the rings, and that are yet to be polled. */
struct efa_aside {
	struct dv_efa_cqe *entries; /* as many as the rings hold; untouched until needed */
	uint32_t next, count;
	_Alignas(8) struct dv_efa_cqe taken; /* the latest, safe from another purge */
};

struct efa_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct efadv_cq dv;

	/* The only ring, if it is in host memory and nothing is set aside; else a stand-in. */
	struct efa_cq_ring ring;
	struct spinlock lock;
	uint32_t consumed, events;
	uint32_t qpn_mask;
	bool locked;
	bool tags_sends; /* the device has no 64-bit request ids */
	int (*take)(struct efa_cq *cq, int most,
		    struct ibv_wc *wcs); /* a poll that finds entries */
	struct efa_queue **recv_queues;	 /* the second half of queues */
	volatile uint32_t *doorbell;	 /* may be NULL */

	/* Between ibv_start_poll() and ibv_end_poll(). */
	const struct dv_efa_cqe *current;
	struct efa_queue *unretired; /* the queue that gets a slot back when we move on, if any */

	struct efa_cq_ring *rings; /* in use while ring is the stand-in */
	uint32_t ring_count, next_ring;
	struct efa_aside aside;

	uint8_t *buffer; /* NULL if the CPU cannot see the rings */
	bool external, claimed;
	struct provider_pd *domain;
	struct efa_mapping ring_mapping, doorbell_mapping;

	/*
	 * The queues that complete here by QP number & qpn_mask, or efa_no_queue: first all send
	 * queues, then all receive queues. A queue is removed under the lock.
	 */
	struct efa_queue *queues[];
};

static inline struct efa_cq *efa_cq_of(struct ibv_cq *cq)
{
	return (struct efa_cq *)cq;
}

DV_ALWAYS_INLINE struct efa_queue **efa_cq_listing(struct efa_cq *cq, uint32_t qpn, bool receive)
{
	return &(receive ? cq->recv_queues : cq->queues)[qpn & cq->qpn_mask];
}

DV_ALWAYS_INLINE struct dv_efa_completion efa_decode(const struct dv_efa_cqe *cqe)
{
	return dv_efa_decode(cqe, DV_EFA_CQE_SIZE);
}

/* Arming reads the count without the lock. */
DV_ALWAYS_INLINE void efa_cq_consume(struct efa_cq *cq, uint32_t count)
{
	add_in_place(&cq->consumed, count, __ATOMIC_RELAXED);
}

/* arm is DV_EFA_CQ_DB_ARM or 0. */
DV_ALWAYS_INLINE void efa_cq_doorbell(struct efa_cq *cq, uint32_t arm)
{
	uint32_t consumed = __atomic_load_n(&cq->consumed, __ATOMIC_RELAXED);
	uint32_t events = __atomic_load_n(&cq->events, __ATOMIC_RELAXED);

	dv_mmio_store32(cq->doorbell, dv_efa_cq_doorbell(consumed, events) | arm);
}

/* cq.c */

/* A zeroed CQ that lists no queue. */
struct efa_cq *efa_alloc_cq(uint32_t qpn_mask, uint32_t ring_count, bool external);
/* Points the rings at the start of buffer, with ibv.cqe entries each. 0, or ENOMEM with a text. */
int efa_cq_lay_out_rings(struct efa_cq *cq);
void efa_free_cq(struct efa_cq *cq);
struct ibv_cq_ex *efa_new_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
			     const struct efadv_cq_init_attr *efa_attr);

/* poll.c and poll_ex.c */

void efa_cq_choose_poll(struct efa_cq *cq);
void efa_cq_set_extended_calls(struct efa_cq *cq, uint64_t wc_flags, uint64_t efa_wc_flags);

/* cqe.c. Both need the lock. */

/* Sets cq->ring to suit the CQ as it now is. */
void efa_cq_choose_ring(struct efa_cq *cq);
/* Drops the entries of a queue for which the device writes no more. */
void efa_cq_purge(struct efa_cq *cq, uint32_t qpn, bool receive);

#endif
