/* SPDX-License-Identifier: BSD-2-Clause */
/* The send queue: from the doorbell to a descriptor's completion. */
#include <efa/efa.h>

#include <stdlib.h>
#include <string.h>

void efa_work_stop_waiting(struct efa_work *work)
{
	if (work->waits_at)
		TAILQ_REMOVE(&work->waits_at->waiters, work, in_waiters);
	work->waits_at = NULL;
}

void efa_work_discard(struct efa_work *work)
{
	efa_work_stop_waiting(work);
	sim_task_cancel(&work->task);
	if (work->route)
		LIST_REMOVE(work, in_route);
	TAILQ_REMOVE(&work->qp->works, work, in_qp);
	work->qp->work_count--;
	free(work);
}

static uint32_t counted_as(enum dv_efa_op op)
{
	if (op == DV_EFA_OP_READ)
		return UAPI_CNTR_OP_READ;
	return op == DV_EFA_OP_WRITE ? UAPI_CNTR_OP_WRITE : UAPI_CNTR_OP_SEND;
}

void efa_work_complete(struct efa_work *work, enum dv_efa_status status)
{
	struct efa_qp *qp = work->qp;
	enum dv_efa_op op = efa_op(&work->wqe);
	struct dv_efa_cqe entry = {
		.req_id = work->wqe.req_id,
		.status = status,
		.flags = DV_EFA_CQE_SEND_QUEUE | (op << DV_EFA_CQE_OP_SHIFT & DV_EFA_CQE_OP_MASK),
		.qpn = qp->base.number,
	};

	if (qp->wide_ids)
		memcpy(entry.req_id_high, work->wqe.req_id_high, sizeof(entry.req_id_high));
	efa_work_discard(work);
	efa_count(qp, counted_as(op), status);
	efa_cq_push((struct efa_cq *)qp->base.send_cq, qp->sq.sub_cq, &entry, NULL);
}

static void run_work(struct sim_task *task)
{
	struct efa_work *work = sim_container(task, struct efa_work, task);
	struct sim_device *peer = work->route ? work->route->peer : NULL;
	struct efa_qp *target = peer ? efa_find_qp(peer, work->wqe.dest_qpn) : NULL;
	struct efa_qp *qp = work->qp;

	if (!work->retries)
		sim_fault_count_request(qp->base.object.context->device);
	/* The receive may have been rung before the send and not be sampled yet. */
	if (target)
		sim_doorbell_sample(&target->rq.doorbell.watch);
	/* If either step failed the sender's QP, the work has been flushed and freed. */
	if (qp->base.state != IBV_QPS_ERR)
		efa_work_execute(work);
}

static json_t *describe_work(const struct sim_work *report)
{
	const struct efa_work *work = sim_container(report, struct efa_work, report);

	return efa_describe_wqe(work->qp, &work->wqe, work->index);
}

static void find_route(struct efa_work *work)
{
	struct efa_qp *qp = work->qp;
	struct efa_route *route =
		sim_ids_find(&efa_device_of(&qp->base.object)->routes, work->wqe.ah);

	if (!route || &route->pd->base != qp->base.pd)
		return;
	work->route = route;
	LIST_INSERT_HEAD(&route->works, work, in_route);
}

/* The descriptor is copied once, so that a client cannot change it after it has been checked. */
static struct efa_work *fetch_one(struct efa_qp *qp)
{
	struct sim_device *device = qp->base.object.context->device;
	struct efa_work *work = sim_alloc(sizeof(*work));

	work->qp = qp;
	work->index = qp->sq.consumed++;
	work->task.run = run_work;
	work->report = (struct sim_work){ device, qp->sq.name, describe_work };
	work->random.state = sim_random_below(&qp->random, UINT64_MAX);
	work->order = sim_random_below(&work->random, UINT64_MAX);
	memcpy(&work->wqe, efa_queue_slot(&qp->sq, work->index), qp->sq.entry_size);
	TAILQ_INSERT_TAIL(&qp->works, work, in_qp);
	qp->work_count++;
	find_route(work);
	if (sim_tracing)
		sim_trace_write(device, "descriptor", describe_work(&work->report));
	work->verdict = efa_check_wqe(work);
	return work;
}

static void launch(struct efa_work *work)
{
	struct sim_device *device = work->qp->base.object.context->device;

	if (work->qp->base.state == IBV_QPS_ERR)
		efa_work_complete(work, DV_EFA_FLUSHED);
	else
		sim_task_schedule(&work->task, sim_fault_hold_ns(device, &work->random));
}

static int compare_order(const void *left, const void *right)
{
	uint64_t a = (*(struct efa_work *const *)left)->order;
	uint64_t b = (*(struct efa_work *const *)right)->order;

	return (a > b) - (a < b);
}

void efa_sq_fetch(struct efa_qp *qp)
{
	uint32_t count = qp->sq.produced - qp->sq.consumed;
	void **batch;

	if (!count || (qp->base.state != IBV_QPS_RTS && qp->base.state != IBV_QPS_ERR))
		return;
	batch = sim_alloc(count * sizeof(*batch));
	for (uint32_t i = 0; i < count; i++)
		batch[i] = fetch_one(qp);
	if (sim_seeded && qp->is_srd)
		qsort(batch, count, sizeof(*batch), compare_order);
	for (uint32_t i = 0; i < count; i++)
		launch(batch[i]);
	free(batch);
}

void efa_sq_rung(struct sim_doorbell *doorbell, uint64_t value)
{
	struct efa_qp *qp = sim_container(doorbell, struct efa_qp, sq.doorbell.watch);
	uint32_t before = qp->sq.produced;

	if (!efa_queue_advance(qp, &qp->sq, value, before - qp->sq.consumed + qp->work_count))
		return;
	efa_check_batch(qp, qp->sq.produced - before);
	qp->reminder_turns = 0;
	efa_sq_fetch(qp);
}
