/* SPDX-License-Identifier: BSD-2-Clause */
/* The receive queue. */
#include <efa/efa.h>

#include <string.h>

void efa_rq_rung(struct sim_doorbell *doorbell, uint64_t value)
{
	struct efa_qp *qp = CONTAINER_OF(doorbell, struct efa_qp, rq.doorbell.watch);
	uint32_t first = qp->rq.produced;

	if (!efa_queue_advance(qp, &qp->rq, value, first - qp->rq.consumed))
		return;
	sim_task_cancel(&qp->starved);
	for (uint32_t index = first; sim_tracing && index != qp->rq.produced; index++)
		sim_trace_write(qp->base.object.context->device, "descriptor",
				efa_describe_recv(qp, index));
	if (sim_strict)
		efa_check_receives(qp, first);
	if (qp->base.state == IBV_QPS_ERR)
		efa_rq_flush(qp);
	else if (!list_empty(&qp->waiters))
		sim_task_schedule(&qp->wake, 0);
}

bool efa_rq_has_receive(const struct efa_qp *qp)
{
	return qp->rq.consumed != qp->rq.produced;
}

static void add_buffer(const struct efa_qp *qp, struct efa_receive *receive,
		       const struct dv_efa_recv *buffer)
{
	if (!buffer->len)
		return;
	if (receive->count == efa_device_of(&qp->base.object)->set.max_rq_sge) {
		receive->status = DV_EFA_INTERNAL_ERROR;
	} else if (sim_key_resolve(qp->base.pd, buffer->lkey_ctrl & DV_EFA_LKEY_MASK,
				   IB_UVERBS_ACCESS_LOCAL_WRITE, buffer->addr, buffer->len,
				   &receive->spans[receive->count])) {
		receive->count++;
		receive->room += buffer->len;
	} else {
		receive->status = DV_EFA_BAD_LKEY;
	}
}

void efa_rq_take(struct efa_qp *qp, struct efa_receive *receive)
{
	struct dv_efa_recv buffer = { 0 };

	receive->status = DV_EFA_OK;
	receive->count = 0;
	receive->room = 0;
	receive->req_id =
		((const struct dv_efa_recv *)efa_queue_slot(&qp->rq, qp->rq.consumed))->req_id;
	while (efa_rq_has_receive(qp) && !(buffer.lkey_ctrl & DV_EFA_RECV_LAST)) {
		memcpy(&buffer, efa_queue_slot(&qp->rq, qp->rq.consumed++), sizeof(buffer));
		add_buffer(qp, receive, &buffer);
	}
}

void efa_rq_complete(struct efa_qp *qp, struct dv_efa_cqe *entry, const uint8_t *gid)
{
	entry->flags |= DV_EFA_CQE_RECV_QUEUE;
	entry->qpn = qp->base.number;
	if (!(entry->flags & DV_EFA_CQE_OP_MASK))
		efa_count(qp, UAPI_CNTR_OP_RECV, entry->status);
	efa_cq_push((struct efa_cq *)qp->base.recv_cq, qp->rq.sub_cq, entry, gid);
}

void efa_rq_flush(struct efa_qp *qp)
{
	while (efa_rq_has_receive(qp)) {
		struct dv_efa_cqe entry = { .status = DV_EFA_FLUSHED };
		struct efa_receive receive;

		efa_rq_take(qp, &receive);
		entry.req_id = receive.req_id;
		efa_rq_complete(qp, &entry, NULL);
	}
}
