/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns EFA completion entries into dv_completions. */
#include "efa.h"

/* The bits that the tags of a send queue may have. */
static uint16_t send_tags(const struct dv_pending *pending)
{
	return pending->mask * EFA_SLOT_WORDS;
}

void efa_expect(struct dv_qp_entry *entry)
{
	const uint8_t flags = DV_EFA_CQE_PHASE | DV_EFA_CQE_QUEUE_MASK | DV_EFA_CQE_UNSOLICITED;
	const bool sends = entry->pending->state->sq;

	entry->expected = dv_efa_summary(
		0, DV_EFA_OK, sends ? DV_EFA_CQE_SEND_QUEUE : DV_EFA_CQE_RECV_QUEUE, entry->qpn);
	/* A send's tag is checked as far as keeps it to the slots; a receive's is known. */
	entry->checked = dv_efa_summary(sends ? ~send_tags(entry->pending) : UINT16_MAX, UINT8_MAX,
					flags, UINT16_MAX);
}

enum entry_kind efa_identify(const struct dv_cq *cq, const char *at, uint32_t *qpn)
{
	const struct dv_efa_completion cqe = dv_efa_decode((const void *)at, DV_EFA_CQE_SIZE);

	*qpn = cqe.qpn;
	if (cqe.queue == DV_EFA_CQE_SEND_QUEUE)
		return SEND_ENTRY;
	return cqe.queue == DV_EFA_CQE_RECV_QUEUE ? RECEIVE_ENTRY : UNREADABLE_ENTRY;
}

/* Receives are completed oldest first, so the one with @tag changes places with the oldest. */
static void make_oldest(struct dv_queue_state *queue, uint16_t tag)
{
	struct dv_slot *oldest = queue->pending->last->next;
	struct dv_slot *holder = &queue->slots[queue->holders[tag]];
	const struct dv_slot overtaken = *oldest;

	oldest->id = holder->id;
	oldest->tag = holder->tag;
	holder->id = overtaken.id;
	holder->tag = overtaken.tag;
	queue->holders[(uint16_t)holder->tag] = holder - queue->slots;
	queue->holders[tag] = oldest - queue->slots;
}

static bool take_receive(struct dv_pending *pending, const struct dv_efa_completion *cqe,
			 const char *at, struct dv_completion *out)
{
	const uint64_t success = dv_receive_success(true, cqe->qpn, dv_load_summary(at));

	if (cqe->unsolicited) {
		dv_report(out, 0, success | dv_success(0, 0, DV_NO_RECEIVE));
	} else if (cqe->req_id <= pending->mask) {
		make_oldest(pending->state, cqe->req_id);
		dv_report(out, dv_complete_receive(pending), success);
	} else {
		return false;
	}
	dv_report_message(true, at, success, out);
	return true;
}

static bool take_send(struct dv_pending *pending, const struct dv_efa_completion *cqe,
		      struct dv_completion *out)
{
	const uint32_t tag = cqe->req_id & ~DV_EFA_TAG_UNSIGNALED;

	if (tag & ~send_tags(pending))
		return false;
	dv_report(out, dv_efa_complete_send(pending, tag), dv_success(cqe->qpn, DV_SENT, 0));
	return tag == cqe->req_id || cqe->status != DV_EFA_OK;
}

bool efa_take_any(const struct dv_qp_entry *entry, const char *at, struct dv_completion *out)
{
	const struct dv_efa_completion cqe = dv_efa_decode((const void *)at, DV_EFA_CQE_SIZE);

	if (cqe.queue == DV_EFA_CQE_RECV_QUEUE ? !take_receive(entry->pending, &cqe, at, out)
					       : !take_send(entry->pending, &cqe, out))
		return false;
	out->status = dv_efa_wc_status(cqe.status);
	out->vendor = cqe.status;
	return true;
}

void efa_arm(const struct dv_cq_state *state)
{
	const struct dv_cq *cq = state->cq;

	dv_host_acquire();
	dv_mmio_store32(cq->doorbell,
			dv_efa_cq_doorbell(cq->consumed, *cq->events) | DV_EFA_CQ_DB_ARM);
}
