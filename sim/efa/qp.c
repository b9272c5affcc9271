/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs: creation, states and destruction. */
#include <efa/efa.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	LLQ_OFFSET_STEP = 256,
	/* What both modify and query take. */
	COMMON_ATTRIBUTES = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY |
			    IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY,
};

/* Only these bits of a QP number are unique among live QPs. */
static uint32_t id_mask(const struct efa_device *device)
{
	return round_up_pow2(device->set.max_qp) - 1;
}

struct efa_qp *efa_find_qp(struct sim_device *base, uint16_t number)
{
	struct efa_device *device = (struct efa_device *)base;
	struct efa_qp *qp = sim_ids_find(&device->qps, number & id_mask(device));

	return qp && qp->base.number == number ? qp : NULL;
}

static int check_attributes(const struct sim_qp *qp, const struct efa_settings *set)
{
	const struct ib_uverbs_qp_cap *cap = &qp->cap;

	if (cap->max_send_wr > set->max_sq_wr || cap->max_recv_wr > set->max_rq_wr ||
	    cap->max_send_sge > set->max_sq_sge || cap->max_recv_sge > set->max_rq_sge ||
	    cap->max_inline_data > set->inline_buf_size_ex)
		return EINVAL;
	if ((qp->type != IB_UVERBS_QPT_UD && qp->type != IB_UVERBS_QPT_DRIVER) || qp->srq ||
	    qp->flags)
		return EOPNOTSUPP;
	return 0;
}

static int check_command(struct sim_call *call, const struct sim_qp *qp,
			 struct uapi_efa_qp_cmd *command)
{
	const struct efa_settings *set = &efa_device_of(&qp->object)->set;
	uint32_t supported = set->unsolicited * UAPI_EFA_QP_UNSOLICITED_WRITE_RECV |
			     set->req_id_64 * UAPI_EFA_QP_REQ_ID_64;
	bool understood = sim_udata_in(call, command, sizeof(*command));
	int err = check_attributes(qp, set);

	sim_note(call, "{si si si si si}", "sq_ring_size", command->sq_ring_size, "rq_ring_size",
		 command->rq_ring_size, "driver_qp_type", command->driver_qp_type, "efa_flags",
		 command->flags, "sl", command->sl);
	if (err)
		return err;
	if (call->udata_length < offsetof(struct uapi_efa_qp_cmd, flags) || !understood ||
	    command->comp_mask || !sim_is_zero(command->reserved, sizeof(command->reserved)))
		return EINVAL;
	if ((command->flags & ~supported) ||
	    (qp->type == IB_UVERBS_QPT_DRIVER && command->driver_qp_type != UAPI_EFA_QP_TYPE_SRD))
		return EOPNOTSUPP;
	return 0;
}

/* The driver passes the sizes on unchecked; these are the rings that the formats can describe. */
static int size_queues(struct efa_qp *qp, const struct uapi_efa_qp_cmd *command)
{
	const struct efa_settings *set = &efa_device_of(&qp->base.object)->set;
	struct efa_queue *sq = &qp->sq;
	struct efa_queue *rq = &qp->rq;

	sq->entries = qp->base.cap.max_send_wr;
	sq->entry_size = sq->entries ? command->sq_ring_size / sq->entries : DV_EFA_WQE_SIZE;
	rq->entry_size = sizeof(struct dv_efa_recv);
	rq->entries = command->rq_ring_size / rq->entry_size;
	if ((sq->entries & (sq->entries - 1)) || (rq->entries & (rq->entries - 1)) ||
	    sq->entries * sq->entry_size != command->sq_ring_size ||
	    rq->entries * rq->entry_size != command->rq_ring_size ||
	    command->sq_ring_size > set->max_llq_size || rq->entries > set->max_rq_wr ||
	    (sq->entries && sq->entries < set->min_sq_wr))
		return EINVAL;
	if (sq->entry_size == DV_EFA_WIDE_WQE_SIZE)
		return set->inline_buf_size_ex > DV_EFA_MAX_INLINE ? 0 : EINVAL;
	return sq->entry_size == DV_EFA_WQE_SIZE ? 0 : EINVAL;
}

static int open_queue(struct efa_qp *qp, struct efa_queue *queue, struct sim_cq *cq, size_t offset,
		      void (*rung)(struct sim_doorbell *doorbell, uint64_t value))
{
	struct sim_context *context = qp->base.object.context;
	bool unbounded = queue == &qp->rq && qp->unsolicited;

	snprintf(queue->name, sizeof(queue->name), "%s queue of QP %u",
		 queue == &qp->sq ? "send" : "receive", qp->base.number);
	queue->sub_cq =
		efa_cq_add_queue((struct efa_cq *)cq, unbounded ? UINT32_MAX : queue->entries);
	if (queue->entries) {
		queue->region = sim_region_create(context, SIM_ANY_KEY,
						  offset + queue->entries * queue->entry_size, 0);
		if (!queue->region)
			return ENOMEM;
		queue->ring = queue->region->bytes + offset;
	}
	return efa_doorbell_open(&queue->doorbell, context, rung);
}

static int open_queues(struct sim_call *call, struct efa_qp *qp)
{
	const struct efa_queue *sq = &qp->sq;
	const struct efa_queue *rq = &qp->rq;
	struct uapi_efa_qp_resp response = { .llq_offset = LLQ_OFFSET_STEP * (1 + qp->id % 4) };

	if (open_queue(qp, &qp->sq, qp->base.send_cq, response.llq_offset, efa_sq_rung) ||
	    open_queue(qp, &qp->rq, qp->base.recv_cq, 0, efa_rq_rung))
		return ENOMEM;
	response.sq_db_key = sq->doorbell.watch.region->key;
	response.sq_db_offset = sq->doorbell.watch.offset;
	response.send_sub_cq = sq->sub_cq;
	response.llq_key = sq->region ? sq->region->key : 0;
	response.rq_db_key = rq->doorbell.watch.region->key;
	response.rq_db_offset = rq->doorbell.watch.offset;
	response.recv_sub_cq = rq->sub_cq;
	response.rq_key = rq->region ? rq->region->key : 0;
	response.rq_size = rq->region ? rq->region->length : 0;
	return sim_udata_out(call, &response, sizeof(response));
}

static void reset_attributes(struct efa_qp *qp)
{
	qp->base.attr = (struct ib_uverbs_query_qp_resp){
		.port_num = SIM_PORT,
		.rnr_retry = qp->is_srd ? EFA_RETRY_FOREVER : 0,
	};
}

int efa_create_qp(struct sim_call *call, struct sim_qp *base)
{
	struct efa_device *device = efa_device_of(&base->object);
	struct efa_qp *qp = (struct efa_qp *)base;
	struct uapi_efa_qp_cmd command;
	int err = check_command(call, base, &command) ?: size_queues(qp, &command);

	err = err ?: sim_ids_add(&device->qps, qp, device->set.max_qp, &qp->id);
	if (err)
		return err;
	base->number = qp->id;
	if (device->set.qpn_generations)
		base->number |= (uint16_t)(device->qps_made++ * (id_mask(device) + 1));
	qp->is_srd = base->type == IB_UVERBS_QPT_DRIVER;
	qp->unsolicited = command.flags & UAPI_EFA_QP_UNSOLICITED_WRITE_RECV;
	qp->wide_ids = command.flags & UAPI_EFA_QP_REQ_ID_64;
	qp->wake.run = efa_wake_waiters;
	qp->starved.run = efa_remind_of_receive;
	qp->reminder.run = efa_remind_of_doorbell;
	qp->release_late.run = efa_release_late;
	list_init(&qp->requests);
	list_init(&qp->waiters);
	list_init(&qp->late);
	sim_random_init(&qp->random, &device->base, base->number);
	reset_attributes(qp);
	if (sim_strict && command.sq_ring_size)
		qp->fetched = sim_alloc(command.sq_ring_size);
	err = open_queues(call, qp);
	if (err)
		efa_destroy_qp(base);
	return err;
}

bool efa_queue_advance(struct efa_qp *qp, struct efa_queue *queue, uint32_t value, uint32_t busy)
{
	struct sim_device *device = qp->base.object.context->device;
	struct sim_cq *cq = queue == &qp->sq ? qp->base.send_cq : qp->base.recv_cq;
	uint16_t added = value - queue->produced;

	((struct efa_cq *)cq)->since_post = 0;
	sim_trace(device, "doorbell", "{ss si sI}", "queue", queue == &qp->sq ? "sq" : "rq", "qpn",
		  qp->base.number, "value", (json_int_t)value);
	if (busy + added <= queue->entries) {
		queue->produced += added;
		return true;
	}
	sim_violation(
		device, "ring-overrun", queue->name, NULL,
		"the doorbell moves from %u to %u, but only %u of the ring's %u entries are free",
		(uint16_t)queue->produced, (uint16_t)value, queue->entries - busy, queue->entries);
	efa_qp_fail(qp);
	return false;
}

/* They will find out what has become of this QP. */
static void dismiss_waiters(struct efa_qp *qp)
{
	LIST_FOR_EACH(request, &qp->waiters, struct efa_request, in_wait)
		efa_request_release(request);
}

void efa_qp_fail(struct efa_qp *qp)
{
	qp->base.state = IBV_QPS_ERR;
	LIST_FOR_EACH(request, &qp->requests, struct efa_request, in_qp)
		efa_request_complete(request, DV_EFA_FLUSHED);
	efa_sq_fetch(qp);
	efa_rq_flush(qp);
	dismiss_waiters(qp);
}

static void drop_requests(struct efa_qp *qp)
{
	LIST_FOR_EACH(request, &qp->requests, struct efa_request, in_qp)
		efa_request_discard(request);
	dismiss_waiters(qp);
	sim_task_cancel(&qp->release_late);
	sim_task_cancel(&qp->wake);
	sim_task_cancel(&qp->starved);
	sim_task_cancel(&qp->reminder);
}

static void reset(struct efa_qp *qp)
{
	drop_requests(qp);
	qp->sq.produced = qp->sq.consumed = 0;
	qp->rq.produced = qp->rq.consumed = 0;
	if (qp->sq.region)
		memset(qp->sq.region->bytes, 0, qp->sq.region->length);
	if (qp->fetched)
		memset(qp->fetched, 0, qp->sq.entries * qp->sq.entry_size);
	reset_attributes(qp);
}

static int check_change(const struct efa_qp *qp, const struct ib_uverbs_modify_qp *change)
{
	enum ibv_qp_state from = sim_qp_state_before(&qp->base, change);
	enum ibv_qp_state to = sim_qp_state_after(&qp->base, change);
	uint32_t mask = change->attr_mask;

	if (mask & ~(COMMON_ATTRIBUTES | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY))
		return EOPNOTSUPP;
	/* SRD follows the table of UD, with this one addition. */
	if (qp->is_srd && from == IBV_QPS_RTR && to == IBV_QPS_RTS)
		mask &= ~IBV_QP_RNR_RETRY;
	if (!sim_qp_transition_ok(IB_UVERBS_QPT_UD, from, to, mask))
		return EINVAL;
	if ((mask & IBV_QP_PKEY_INDEX) && change->pkey_index)
		return EOPNOTSUPP;
	if ((change->attr_mask & IBV_QP_RNR_RETRY) &&
	    (change->rnr_retry > EFA_RETRY_FOREVER ||
	     !efa_device_of(&qp->base.object)->set.rnr_retry))
		return EINVAL;
	return 0;
}

int efa_modify_qp(struct sim_call *call, struct sim_qp *base,
		  const struct ib_uverbs_ex_modify_qp *change)
{
	struct efa_qp *qp = (struct efa_qp *)base;
	const int err = efa_refuse_udata(call) ?: check_change(qp, &change->base);

	if (err)
		return err;
	sim_doorbell_sample(&qp->sq.doorbell.watch);
	sim_doorbell_sample(&qp->rq.doorbell.watch);
	sim_qp_apply(base, &change->base);
	if (base->state == IBV_QPS_RESET)
		reset(qp);
	else if (base->state == IBV_QPS_ERR)
		efa_qp_fail(qp);
	else
		efa_sq_fetch(qp);
	if (base->state == IBV_QPS_RTS && qp->fetched)
		sim_task_schedule(&qp->reminder, 0);
	return 0;
}

int efa_query_qp(struct sim_call *call, struct sim_qp *qp, uint32_t mask)
{
	return mask & ~(COMMON_ATTRIBUTES | IBV_QP_CAP) ? EOPNOTSUPP : 0;
}

static void close_queue(struct efa_queue *queue)
{
	efa_doorbell_close(&queue->doorbell);
	sim_region_destroy(queue->region);
}

void efa_destroy_qp(struct sim_qp *base)
{
	struct efa_qp *qp = (struct efa_qp *)base;

	efa_check_all_rung(qp);
	if (base->state != IBV_QPS_RESET && !base->object.context->closing) {
		sim_doorbell_sample(&qp->sq.doorbell.watch);
		sim_doorbell_sample(&qp->rq.doorbell.watch);
		efa_qp_fail(qp);
	}
	drop_requests(qp);
	efa_detach_counters(qp);
	close_queue(&qp->sq);
	close_queue(&qp->rq);
	free(qp->fetched);
	sim_ids_remove(&efa_device_of(&base->object)->qps, qp->id);
}
