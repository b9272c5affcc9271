/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets up a queue's tags; see queue.h. */
#include "queue.h"

struct efa_queue efa_no_queue = { .signature = EFA_HEAD_QPN(1) };

int efa_queue_init(struct efa_queue *queue, struct efa_qp *qp, uint32_t depth, uint32_t max_sge,
		   bool tagged)
{
	size_t slots = efa_ring_entries(depth);

	queue->qp = qp;
	queue->depth = depth;
	queue->max_sge = max_sge;
	queue->mask = slots - 1;
	if (!tagged)
		return 0;
	queue->wr_ids = malloc(slots * (sizeof(*queue->wr_ids) + sizeof(*queue->free_tags)));
	if (!queue->wr_ids)
		return refuse(ENOMEM, "out of memory for the ids of %u requests", depth);
	queue->free_tags = (uint16_t *)(queue->wr_ids + slots);
	return 0;
}

void efa_queue_restart(struct efa_queue *queue, bool receive, uint16_t qpn, uint16_t generation)
{
	uint8_t kind = receive ? DV_EFA_CQE_RECV_QUEUE : DV_EFA_CQE_SEND_QUEUE;
	uint16_t first_tag = generation * (queue->mask + 1);

	queue->posted = 0;
	queue->limit = queue->depth;
	queue->signature = EFA_HEAD_QPN(qpn) | EFA_HEAD_FLAGS(kind);
	queue->signature_mask = EFA_HEAD_QPN(UINT16_MAX) | EFA_HEAD_STATUS |
				EFA_HEAD_FLAGS(DV_EFA_CQE_QUEUE_MASK | DV_EFA_CQE_UNSOLICITED);
	if (!queue->free_tags)
		return;
	queue->wr_id_base = (uintptr_t)queue->wr_ids - first_tag * sizeof(*queue->wr_ids);
	queue->signature |= first_tag;
	queue->signature_mask |= EFA_HEAD_TAG & ~queue->mask;
	for (uint32_t i = 0; i < queue->depth; i++)
		queue->free_tags[i] = first_tag + i;
}

void efa_queue_free(struct efa_queue *queue)
{
	efa_unmap(&queue->ring_mapping);
	efa_unmap(&queue->doorbell_mapping);
	free(queue->wr_ids);
}
