/* SPDX-License-Identifier: BSD-2-Clause */
/* What the EFA files of libdverbs share. */
#ifndef DIRECT_EFA_H
#define DIRECT_EFA_H

#include "../internal.h"

enum {
	EFA_MAX_TAGS = DV_EFA_TAG_HIDDEN,
	/* Where fields lie in the first word of a completion. */
	EFA_FLAGS_SHIFT = offsetof(struct dv_efa_cqe, flags) * 8,
	EFA_QPN_SHIFT = offsetof(struct dv_efa_cqe, qpn) * 8,
};

/* efa/tags.c */
int efa_tags_init(struct dv_cq_state *cq);
void efa_tags_free(struct dv_cq_state *cq);
/* Give @ledger a fresh tag for each request of its depth, in place of those that it had. */
int efa_take_tags(struct dv_ledger *ledger);
void efa_release_tags(struct dv_ledger *ledger);
void efa_expect(struct route *route);
void efa_purge(const struct route *route);

/* efa/poll.c */
bool efa_has_completion(const struct dv_cq_state *cq);
void efa_arm(struct dv_cq_state *cq, uint32_t events);

/* What a queue keeps for tag 0. */
static inline uint64_t efa_first_ticket(const struct dv_cq_state *cq, bool sends)
{
	return sends ? (uintptr_t)cq->ids / sizeof(dv_id) : 0;
}

/* The entry @ahead places past the next one of ring @index, if the device has written it. */
static inline const struct dv_efa_cqe *efa_peek(const struct dv_cq_state *cq, uint32_t index,
						size_t ahead)
{
	const struct cq_ring *ring = &cq->ring[index];
	const size_t size = (size_t)cq->entries * DV_EFA_CQE_SIZE;
	const size_t offset = ring->next - ring->start + ahead * DV_EFA_CQE_SIZE;
	const struct dv_efa_cqe *cqe = (const void *)(ring->start + (offset & (size - 1)));
	const uint8_t flags = __atomic_load_n(&cqe->flags, __ATOMIC_RELAXED);

	if (ahead * DV_EFA_CQE_SIZE >= size || (flags ^ ring->phase ^ (offset >= size)) & 1)
		return NULL;
	dv_host_acquire();
	return cqe;
}

#endif
