/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets up a queue's tags; see queue.h. */
#include "queue.h"

struct efa_queue efa_no_queue = { .success = UINT64_MAX };

int efa_queue_init(struct efa_queue *queue, struct efa_qp *qp, uint32_t depth, uint32_t max_sge,
		   bool tagged)
{
	size_t slots = efa_ring_entries(depth);

	queue->qp = qp;
	queue->depth = depth;
	queue->max_sge = max_sge;
	queue->tags.mask = slots - 1;
	if (!tagged)
		return 0;
	queue->wr_ids = malloc(slots * (sizeof(*queue->wr_ids) + sizeof(*queue->tags.free)));
	if (!queue->wr_ids)
		return refuse(ENOMEM, "out of memory for the ids of %u requests", depth);
	queue->tags.free = (uint16_t *)(queue->wr_ids + slots);
	return 0;
}

void efa_queue_restart(struct efa_queue *queue, bool receive, uint16_t qpn, uint16_t generation)
{
	uint8_t kind = receive ? DV_EFA_CQE_RECV_QUEUE : DV_EFA_CQE_SEND_QUEUE;
	uint16_t first_tag = generation * (queue->tags.mask + 1);

	queue->posted = 0;
	queue->limit = queue->depth;
	queue->success = dv_efa_summary(0, DV_EFA_OK, kind | DV_EFA_CQE_PHASE, qpn);
	queue->success_mask = dv_efa_summary(
		0, UINT8_MAX, DV_EFA_CQE_PHASE | DV_EFA_CQE_QUEUE_MASK | DV_EFA_CQE_UNSOLICITED,
		UINT16_MAX);
	if (!queue->tags.free)
		return;
	queue->tags.id_origin = (uintptr_t)queue->wr_ids - first_tag * sizeof(*queue->wr_ids);
	queue->success |= dv_efa_summary(first_tag, 0, 0, 0);
	queue->success_mask |= dv_efa_summary(~queue->tags.mask, 0, 0, 0);
	for (uint32_t i = 0; i < queue->depth; i++)
		queue->tags.free[i] = first_tag + i;
}

void efa_queue_free(struct efa_queue *queue)
{
	efa_unmap(&queue->ring_mapping);
	efa_unmap(&queue->doorbell_mapping);
	free(queue->wr_ids);
}
