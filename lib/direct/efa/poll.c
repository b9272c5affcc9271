/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns EFA completion entries into dv_completions. */
#include "efa.h"

#include "../poll_loops.h"

void efa_expect(struct dv_qp_entry *entry)
{
	const uint8_t flags = DV_EFA_CQE_PHASE | DV_EFA_CQE_QUEUE_MASK | DV_EFA_CQE_UNSOLICITED;
	const bool sends = entry->pending->state->sq;

	entry->expected = dv_efa_summary(
		0, DV_EFA_OK, sends ? DV_EFA_CQE_SEND_QUEUE : DV_EFA_CQE_RECV_QUEUE, entry->qpn);
	/* The high bits of the tag are checked too, which keeps it within the slots. */
	entry->checked = dv_efa_summary(~entry->pending->mask, UINT8_MAX, flags, UINT16_MAX);
}

enum entry_kind efa_identify(const struct dv_cq *cq, const char *at, uint32_t *qpn)
{
	const struct dv_efa_completion cqe = dv_efa_decode((const void *)at, DV_EFA_CQE_SIZE);

	*qpn = cqe.qpn;
	if (cqe.queue == DV_EFA_CQE_SEND_QUEUE)
		return SEND_ENTRY;
	return cqe.queue == DV_EFA_CQE_RECV_QUEUE ? RECEIVE_ENTRY : UNREADABLE_ENTRY;
}

bool efa_take_any(const struct dv_qp_entry *entry, const char *at, struct dv_completion *out)
{
	const struct dv_efa_completion cqe = dv_efa_decode((const void *)at, DV_EFA_CQE_SIZE);
	const bool received = cqe.queue == DV_EFA_CQE_RECV_QUEUE;
	const uint32_t tag = cqe.req_id & ~DV_EFA_TAG_UNSIGNALED;
	const uint64_t success = received ? dv_receive_success(true, cqe.qpn, dv_load_summary(at))
					  : dv_success(cqe.qpn, DV_SENT, 0);

	if (received && cqe.unsolicited) {
		dv_report(out, 0, success | dv_success(0, 0, DV_NO_RECEIVE));
	} else if (tag <= entry->pending->mask) {
		const uint64_t id = dv_efa_complete(entry->pending, tag);

		if (tag != cqe.req_id && cqe.status == DV_EFA_OK)
			return false;
		dv_report(out, id, success);
	} else {
		return false;
	}
	if (received)
		dv_report_message(true, at, success, out);
	out->status = dv_efa_wc_status(cqe.status);
	out->vendor = cqe.status;
	return true;
}

__attribute__((noinline)) int efa_poll_ring(struct dv_cq *cq, struct dv_cq_ring *ring,
					    struct dv_completion *done, int max, int count)
{
	return poll_each(true, cq, ring, done, max, count);
}

int dv_internal_efa_poll(struct dv_cq *cq, struct dv_completion *done, int max)
{
	return poll_batch(true, cq, done, max, efa_poll_ring);
}

void efa_arm(const struct dv_cq_state *state)
{
	const struct dv_cq *cq = state->cq;

	dv_host_acquire();
	dv_mmio_store32(cq->doorbell,
			dv_efa_cq_doorbell(cq->consumed, *cq->events) | DV_EFA_CQ_DB_ARM);
}
