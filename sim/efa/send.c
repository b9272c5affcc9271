/* SPDX-License-Identifier: BSD-2-Clause */
/* The send queue: from the doorbell to a descriptor's completion. */
#include <efa/efa.h>

#include <stdlib.h>
#include <string.h>

void efa_request_stop_waiting(struct efa_request *request)
{
	list_remove(&request->in_wait);
	list_init(&request->in_wait);
}

void efa_request_discard(struct efa_request *request)
{
	efa_request_stop_waiting(request);
	sim_task_cancel(&request->task);
	if (request->dest)
		list_remove(&request->in_dest);
	list_remove(&request->in_qp);
	request->qp->request_count--;
	free(request);
}

static uint32_t counted_as(enum dv_efa_op op)
{
	if (op == DV_EFA_OP_READ)
		return UAPI_CNTR_OP_READ;
	return op == DV_EFA_OP_WRITE ? UAPI_CNTR_OP_WRITE : UAPI_CNTR_OP_SEND;
}

void efa_request_complete(struct efa_request *request, enum dv_efa_status status)
{
	struct efa_qp *qp = request->qp;
	enum dv_efa_op op = efa_op(&request->wqe);
	struct dv_efa_cqe entry = {
		.req_id = request->wqe.req_id,
		.status = status,
		.flags = DV_EFA_CQE_SEND_QUEUE | (op << DV_EFA_CQE_OP_SHIFT & DV_EFA_CQE_OP_MASK),
		.qpn = qp->base.number,
	};

	if (qp->wide_ids)
		memcpy(entry.req_id_high, request->wqe.req_id_high, sizeof(entry.req_id_high));
	efa_request_discard(request);
	efa_count(qp, counted_as(op), status);
	efa_cq_push((struct efa_cq *)qp->base.send_cq, qp->sq.sub_cq, &entry, NULL);
}

static void run_request(struct sim_task *task)
{
	struct efa_request *request = CONTAINER_OF(task, struct efa_request, task);
	struct sim_device *peer = request->dest ? request->dest->peer : NULL;
	struct efa_qp *target = peer ? efa_find_qp(peer, request->wqe.dest_qpn) : NULL;
	struct efa_qp *qp = request->qp;
	struct efa_device *device = efa_device_of(&qp->base.object);

	if (!request->retries && ++device->requests_started == device->set.hang) {
		device->hung = device->base.cut_off = true;
		sim_trace(&device->base, "fault", "{ss}", "kind", "hang");
	}
	if (device->hung)
		return;
	if (!request->retries)
		sim_fault_count_request(&device->base);
	/* The receive may have been rung before the send and not be sampled yet. */
	if (target)
		sim_doorbell_sample(&target->rq.doorbell.watch);
	/* If either step failed the sender's QP, the request has been flushed and freed. */
	if (qp->base.state != IBV_QPS_ERR)
		efa_request_execute(request);
}

static json_t *describe_request(const struct sim_work *report)
{
	const struct efa_request *request = CONTAINER_OF(report, struct efa_request, report);

	return efa_describe_wqe(request->qp, &request->wqe, request->index);
}

static void find_dest(struct efa_request *request)
{
	struct efa_qp *qp = request->qp;
	struct efa_dest *dest =
		sim_ids_find(&efa_device_of(&qp->base.object)->dests, request->wqe.ah);

	if (!dest || &dest->pd->base != qp->base.pd)
		return;
	request->dest = dest;
	list_append(&dest->requests, &request->in_dest);
}

/* The descriptor is copied once, so that a client cannot change it after it has been checked. */
static struct efa_request *fetch_one(struct efa_qp *qp)
{
	struct sim_device *device = qp->base.object.context->device;
	struct efa_request *request = sim_alloc(sizeof(*request));

	request->qp = qp;
	request->index = qp->sq.consumed++;
	request->task.run = run_request;
	request->report = (struct sim_work){ device, qp->sq.name, describe_request };
	request->random.state = sim_random_below(&qp->random, UINT64_MAX);
	request->order = sim_random_below(&request->random, UINT64_MAX);
	memcpy(&request->wqe, efa_queue_slot(&qp->sq, request->index), qp->sq.entry_size);
	list_append(&qp->requests, &request->in_qp);
	list_init(&request->in_wait);
	qp->request_count++;
	find_dest(request);
	sim_trace(device, "descriptor", "o", describe_request(&request->report));
	request->verdict = efa_check_wqe(request);
	return request;
}

void efa_sq_fetch(struct efa_qp *qp)
{
	uint32_t count = qp->sq.produced - qp->sq.consumed;
	struct efa_request **batch;

	if (!count || (qp->base.state != IBV_QPS_RTS && qp->base.state != IBV_QPS_ERR))
		return;
	batch = sim_alloc(count * sizeof(void *));
	for (uint32_t i = 0; i < count; i++)
		batch[i] = fetch_one(qp);
	efa_launch(qp, batch, count);
	free(batch);
}

void efa_sq_rung(struct sim_doorbell *doorbell, uint64_t value)
{
	struct efa_qp *qp = CONTAINER_OF(doorbell, struct efa_qp, sq.doorbell.watch);
	uint32_t before = qp->sq.produced;

	if (!efa_queue_advance(qp, &qp->sq, value, before - qp->sq.consumed + qp->request_count))
		return;
	efa_check_batch(qp, qp->sq.produced - before);
	qp->reminder_turns = 0;
	efa_sq_fetch(qp);
}
