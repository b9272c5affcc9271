/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: cq.c makes them, poll.c reads them. */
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
	const struct dv_efa_cqe *first, *last;
};

struct efa_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct efadv_cq dv;

	/* The only ring, in host memory; for any other CQ, a stand-in that is never empty. */
	struct efa_cq_ring ring;
	int (*poll)(struct efa_cq *cq, int count, struct ibv_wc *wc);
	struct spinlock lock;
	uint32_t consumed, events;
	uint32_t qpn_mask;
	struct efa_queue **recv_queues; /* the second half of queues */
	volatile uint32_t *doorbell;	/* may be NULL */

	/* Between ibv_start_poll() and ibv_end_poll(). */
	const struct dv_efa_cqe *current;
	struct efa_queue *unretired; /* the queue that gets a slot back when we move on, if any */

	struct efa_cq_ring *sub_rings; /* instead of ring, if several or external */
	uint32_t ring_count, next_ring;

	uint8_t *buffer; /* NULL if the CPU cannot see the rings */
	bool single_threaded, tagged_sends, external, claimed;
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

/* arm is DV_EFA_CQ_DB_ARM or 0. */
DV_ALWAYS_INLINE void efa_cq_ring(struct efa_cq *cq, uint32_t arm)
{
	uint32_t consumed = __atomic_load_n(&cq->consumed, __ATOMIC_RELAXED);
	uint32_t events = __atomic_load_n(&cq->events, __ATOMIC_RELAXED);

	dv_mmio_store32(cq->doorbell, dv_efa_cq_doorbell(consumed, events) | arm);
}

/* cq.c */

/* A zeroed CQ that lists no queue. */
struct efa_cq *efa_alloc_cq(uint32_t qpn_mask, uint32_t ring_count, bool external);
/* Points the rings at the start of buffer, with ibv.cqe entries each. */
void efa_cq_lay_out_rings(struct efa_cq *cq);
void efa_free_cq(struct efa_cq *cq);
struct ibv_cq_ex *efa_new_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
			     const struct efadv_cq_init_attr *efa_attr);
struct ibv_cq *efa_create_cq(struct ibv_context *context, int entries,
			     struct ibv_comp_channel *channel, int vector);
struct ibv_cq_ex *efa_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int efa_destroy_cq(struct ibv_cq *cq);
int efa_arm_cq(struct ibv_cq *cq, int solicited_only);
void efa_count_cq_event(struct ibv_cq *cq);

/* poll.c */

int efa_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
/* Picks the poll functions that suit the CQ as it now is. */
void efa_cq_choose_paths(struct efa_cq *cq);

/* wc.c */

void efa_cq_set_readers(struct efa_cq *cq, uint64_t wc_flags, uint64_t efa_wc_flags);

/* Fields of an entry, for both ways to poll. */

DV_ALWAYS_INLINE bool efa_cqe_is_receive(const struct dv_efa_cqe *cqe)
{
	return cqe->flags & DV_EFA_CQE_RECV_QUEUE;
}

/* No other operation has this bit. */
#define EFA_CQE_WRITE (DV_EFA_OP_WRITE << DV_EFA_CQE_OP_SHIFT)

DV_ALWAYS_INLINE bool efa_cqe_is_write(const struct dv_efa_cqe *cqe)
{
	return cqe->flags & EFA_CQE_WRITE;
}

/* A read completes as IBV_WC_SEND, which is what programs have always seen on EFA. */
DV_ALWAYS_INLINE enum ibv_wc_opcode efa_cqe_opcode(const struct dv_efa_cqe *cqe, bool receive)
{
	if (receive)
		return efa_cqe_is_write(cqe) ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	return efa_cqe_is_write(cqe) ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
}

DV_ALWAYS_INLINE uint32_t efa_cqe_received_bytes(const struct dv_efa_cqe *cqe)
{
	return efa_cqe_is_write(cqe) ? (uint32_t)cqe->len_high << 16 | cqe->recv.len
				     : cqe->recv.len;
}

#endif
