/* SPDX-License-Identifier: BSD-2-Clause */
/* Carrying out a send, read or write, from the sender's checks to the target's completion. */
#include <efa/efa.h>

#define RNR_BACKOFF_NS (100 * SIM_US)

enum {
	ORDERED_BLOCK = 128, /* the most that any EFA is known to place in order */
};

/* A request's local side and its target, for the length of one attempt. */
struct message {
	struct efa_request *request;
	const struct dv_efa_wqe *wqe;
	struct sim_device *device;
	struct sim_memory inline_bytes;
	struct sim_span local[DV_EFA_MAX_SEND_SGE];
	size_t local_count;
	uint64_t length;
	struct efa_qp *target;
	struct efa_dest *dest_back;
	bool injected_rnr;
};

static bool resolve(const struct sim_pd *pd, const struct dv_efa_span *buffer, uint32_t key,
		    uint32_t access, struct sim_span *span)
{
	*span = (struct sim_span){ 0 };
	return !buffer->len || sim_key_resolve(pd, key, access, buffer->addr, buffer->len, span);
}

/* For a request without bytes, whose keys resolve() has not looked at. */
static bool has_valid_lkey(const struct message *message, const struct dv_efa_span *buffer)
{
	const struct sim_key *key = sim_key_find(message->device, buffer->key & DV_EFA_LKEY_MASK);

	if (message->local_count && key && key->pd == message->request->qp->base.pd)
		return true;
	sim_explain("a request without bytes must be inline, or have an SGE with a valid lkey");
	return false;
}

static enum dv_efa_status gather(struct message *message)
{
	struct dv_efa_wqe *wqe = &message->request->wqe;
	bool is_send = efa_op(wqe) == DV_EFA_OP_SEND;
	const struct dv_efa_span *buffers = is_send ? wqe->local : &wqe->rdma.local;
	uint32_t access = efa_op(wqe) == DV_EFA_OP_READ ? IB_UVERBS_ACCESS_LOCAL_WRITE : 0;

	if (wqe->ctrl1 & DV_EFA_CTRL1_INLINE) {
		sim_memory_from_local(&message->inline_bytes,
				      is_send ? wqe->bytes : wqe->rdma.bytes, wqe->count);
		message->local[message->local_count++] =
			(struct sim_span){ &message->inline_bytes, 0, wqe->count };
		message->length = wqe->count;
		return DV_EFA_OK;
	}
	message->local_count = MIN(wqe->count, ARRAY_SIZE(message->local));
	for (size_t i = 0; i < message->local_count; i++) {
		message->length += buffers[i].len;
		if (!resolve(message->request->qp->base.pd, &buffers[i],
			     buffers[i].key & DV_EFA_LKEY_MASK, access, &message->local[i]))
			return DV_EFA_BAD_LKEY;
	}
	if (!message->length && ((struct efa_device *)message->device)->set.empty_needs_key &&
	    !has_valid_lkey(message, buffers))
		return DV_EFA_BAD_LKEY;
	return DV_EFA_OK;
}

static enum dv_efa_status check_locally(struct message *message)
{
	const struct efa_settings *set = &((struct efa_device *)message->device)->set;
	enum dv_efa_status status = message->request->verdict;

	if (status)
		return status;
	if (!message->request->dest)
		return DV_EFA_BAD_AH;
	status = gather(message);
	if (status)
		return status;
	if (efa_op(message->wqe) == DV_EFA_OP_SEND)
		return message->length > set->max_msg_sz ? DV_EFA_TOO_LONG : DV_EFA_OK;
	if (message->length > set->max_rdma_size ||
	    message->length != message->wqe->rdma.remote.len)
		return DV_EFA_TOO_LONG;
	return DV_EFA_OK;
}

static bool strikes(const struct message *message, enum sim_fault fault)
{
	return sim_fault_strikes(message->device, &message->request->random, fault);
}

static enum dv_efa_status no_answer(const struct efa_dest *dest)
{
	return dest->answered ? DV_EFA_PEER_WENT_SILENT : DV_EFA_PEER_UNREACHABLE;
}

static enum dv_efa_status find_target(struct message *message)
{
	struct efa_request *request = message->request;
	struct efa_dest *dest = request->dest;
	struct efa_qp *target;

	if (!dest->peer)
		sim_unmodelled(message->device,
			       "other hosts, and none of its devices has the GID of a request");
	if (!sim_device_reaches(message->device, dest->peer))
		return no_answer(dest);
	dest->answered |= request->qp->is_srd;
	target = efa_find_qp(dest->peer, message->wqe->dest_qpn);
	if (!target || target->is_srd != request->qp->is_srd || target->base.state < IBV_QPS_RTR ||
	    target->base.state == IBV_QPS_ERR || target->base.attr.qkey != message->wqe->qkey)
		return DV_EFA_BAD_DEST_QP;
	message->target = target;
	message->dest_back = efa_find_dest(target->base.pd, message->device->gids[0].raw);
	return DV_EFA_OK;
}

static bool take_receive(struct message *message, struct efa_receive *receive)
{
	if (!efa_rq_has_receive(message->target))
		return false;
	message->injected_rnr = message->target->is_srd && strikes(message, SIM_FAULT_RNR);
	if (message->injected_rnr)
		return false;
	efa_rq_take(message->target, receive);
	return true;
}

static void announce(const struct message *message, const struct efa_receive *receive,
		     uint64_t length, uint8_t flags)
{
	const struct dv_efa_wqe *wqe = message->wqe;
	struct dv_efa_cqe entry = {
		.req_id = receive->req_id,
		.status = receive->status,
		.flags = flags | efa_op(wqe) << DV_EFA_CQE_OP_SHIFT,
		.recv.len = length,
		.recv.src_ah = message->dest_back ? message->dest_back->number : DV_EFA_NO_AH,
		.recv.src_qpn = message->request->qp->base.number,
	};

	entry.len_high = length >> 16;
	if (wqe->ctrl1 & DV_EFA_CTRL1_IMM) {
		entry.flags |= DV_EFA_CQE_IMM;
		entry.imm = wqe->imm;
	}
	efa_rq_complete(message->target, &entry,
			message->dest_back ? NULL : message->device->gids[0].raw);
}

/* Returns the sender's status, and leaves the receiver's in @receive. */
static enum dv_efa_status scatter(const struct message *message, struct efa_receive *receive,
				  uint64_t prefix)
{
	enum sim_copy_result result;

	if (receive->status)
		return DV_EFA_BAD_RESPONSE;
	if (prefix + message->length > receive->room) {
		receive->status = DV_EFA_TOO_LONG;
		return DV_EFA_RECV_TOO_SHORT;
	}
	result = sim_copy(receive->spans, receive->count, prefix, message->local,
			  message->local_count);
	if (result == SIM_COPY_BAD_SOURCE)
		return DV_EFA_BAD_LKEY;
	if (result == SIM_COPY_BAD_TARGET) {
		receive->status = DV_EFA_BAD_LKEY;
		return DV_EFA_REMOTE_ABORT;
	}
	return DV_EFA_OK;
}

static enum dv_efa_status deliver_send(struct message *message)
{
	struct efa_queue *rq = &message->target->rq;
	uint64_t prefix = message->target->is_srd ? 0 : DV_EFA_UD_PREFIX;
	uint32_t first = rq->consumed;
	struct efa_receive receive;
	enum dv_efa_status status;

	if (!take_receive(message, &receive))
		return DV_EFA_RNR;
	status = scatter(message, &receive, prefix);
	/* A sender that could not read its own bytes has sent nothing. */
	if (status == DV_EFA_BAD_LKEY)
		rq->consumed = first;
	else
		announce(message, &receive, prefix + message->length, 0);
	return status;
}

static bool is_first_generation(const struct efa_qp *qp)
{
	return efa_device_of(&qp->base.object)->set.part_id == EFA_FIRST_GENERATION;
}

static enum dv_efa_status admit_rdma(const struct message *message, struct sim_span *remote)
{
	const struct dv_efa_span *far = &message->wqe->rdma.remote;
	const struct efa_qp *target = message->target;
	const struct efa_settings *set = &efa_device_of(&target->base.object)->set;
	bool is_read = efa_op(message->wqe) == DV_EFA_OP_READ;

	if (!(is_read ? set->read : set->write) ||
	    ((message->wqe->ctrl1 & DV_EFA_CTRL1_IMM) && message->request->qp->unsolicited &&
	     !target->unsolicited))
		return DV_EFA_FEATURE_MISMATCH;
	if (is_read && is_first_generation(message->request->qp) != is_first_generation(target)) {
		sim_explain("reads between a 0xefa0 device and a later one fail");
		return DV_EFA_FEATURE_MISMATCH;
	}
	if (!message->dest_back)
		return DV_EFA_UNKNOWN_TO_PEER;
	if (!resolve(target->base.pd, far, far->key,
		     is_read ? IB_UVERBS_ACCESS_REMOTE_READ : IB_UVERBS_ACCESS_REMOTE_WRITE,
		     remote))
		return DV_EFA_BAD_RKEY;
	return DV_EFA_OK;
}

/* Moves the bytes of a read or write from @start on, but for those that have landed before. */
static enum sim_copy_result move_bytes(const struct message *message, const struct sim_span *remote,
				       uint64_t start)
{
	const uint64_t length = message->length - message->request->tail_landed - start;
	const struct sim_span near = { message->local->memory, message->local->offset + start,
				       length };
	const struct sim_span far = { remote->memory, remote->offset + start, length };

	if (efa_op(message->wqe) == DV_EFA_OP_READ)
		return sim_copy(&near, 1, 0, &far, 1);
	return sim_copy(&far, 1, 0, &near, 1);
}

static enum dv_efa_status serve_read(const struct message *message, const struct sim_span *remote)
{
	enum sim_copy_result result = move_bytes(message, remote, 0);

	if (result != SIM_COPIED)
		return result == SIM_COPY_BAD_TARGET ? DV_EFA_BAD_LKEY : DV_EFA_REMOTE_ABORT;
	efa_count(message->target, UAPI_CNTR_OP_REMOTE_READ, DV_EFA_OK);
	return DV_EFA_OK;
}

static enum dv_efa_status serve_write(struct message *message, const struct sim_span *remote)
{
	struct efa_qp *target = message->target;
	bool has_imm = message->wqe->ctrl1 & DV_EFA_CTRL1_IMM;
	uint32_t first = target->rq.consumed;
	struct efa_receive receive = { 0 };
	enum sim_copy_result result;

	if (has_imm && !target->unsolicited && !take_receive(message, &receive))
		return DV_EFA_RNR;
	result = move_bytes(message, remote, 0);
	if (result != SIM_COPIED) {
		target->rq.consumed = first;
		return result == SIM_COPY_BAD_SOURCE ? DV_EFA_BAD_LKEY : DV_EFA_REMOTE_ABORT;
	}
	efa_count(target, UAPI_CNTR_OP_REMOTE_WRITE, DV_EFA_OK);
	/* The receive's buffers play no part. */
	receive.status = DV_EFA_OK;
	if (has_imm)
		announce(message, &receive, message->length,
			 target->unsolicited ? DV_EFA_CQE_UNSOLICITED : 0);
	return DV_EFA_OK;
}

static enum dv_efa_status deliver(struct message *message)
{
	enum dv_efa_status status;
	struct sim_span remote;

	if (!message->request->retries && strikes(message, SIM_FAULT_UNREACHABLE))
		return no_answer(message->request->dest);
	status = find_target(message);
	if (status)
		return status;
	if (efa_op(message->wqe) == DV_EFA_OP_SEND)
		return deliver_send(message);
	status = admit_rdma(message, &remote);
	if (status)
		return status;
	return efa_op(message->wqe) == DV_EFA_OP_READ ? serve_read(message, &remote)
						      : serve_write(message, &remote);
}

/* The sender of a datagram learns nothing of its fate. */
static enum dv_efa_status deliver_datagram(struct message *message)
{
	enum dv_efa_status status =
		strikes(message, SIM_FAULT_UD_LOSS) ? DV_EFA_OK : deliver(message);

	if (status == DV_EFA_RNR)
		sim_explain("a message was dropped, as its target had no receive");
	return status == DV_EFA_BAD_LKEY ? status : DV_EFA_OK;
}

/* Says whether there will be another attempt. Under --strict no outcome may hang on a timer. */
static bool retry_later(const struct message *message)
{
	struct efa_request *request = message->request;
	uint32_t allowed = request->qp->base.attr.rnr_retry;

	if (request->retries++ >= allowed && allowed != EFA_RETRY_FOREVER)
		return false;
	if (allowed != EFA_RETRY_FOREVER) {
		sim_task_schedule(&request->task, sim_strict ? 0 : RNR_BACKOFF_NS);
	} else if (message->injected_rnr) {
		sim_task_schedule(&request->task, RNR_BACKOFF_NS);
	} else {
		list_append(&message->target->waiters, &request->in_wait);
		sim_task_schedule(&message->target->starved, SIM_PATIENCE_NS);
	}
	return true;
}

static struct message message_of(struct efa_request *request)
{
	return (struct message){
		.request = request,
		.wqe = &request->wqe,
		.device = request->qp->base.object.context->device,
	};
}

void efa_land_tail(struct efa_request *request)
{
	struct message message = message_of(request);
	const struct dv_efa_wqe *wqe = message.wqe;
	const uint64_t target =
		efa_op(wqe) == DV_EFA_OP_READ ? wqe->rdma.local.addr : wqe->rdma.remote.addr;
	const uint64_t first_cut = ORDERED_BLOCK - target % ORDERED_BLOCK;
	struct sim_span remote;
	uint64_t cuts, cut;

	if (check_locally(&message) || message.length <= first_cut || find_target(&message) ||
	    admit_rdma(&message, &remote))
		return;
	cuts = howmany(message.length - first_cut, ORDERED_BLOCK);
	cut = first_cut + ORDERED_BLOCK * sim_random_below(&request->random, cuts);
	if (move_bytes(&message, &remote, cut) == SIM_COPIED)
		request->tail_landed = message.length - cut;
}

void efa_request_execute(struct efa_request *request)
{
	struct message message = message_of(request);
	enum dv_efa_status status;

	sim_current_work = &request->report;
	status = check_locally(&message);
	if (!status)
		status = request->qp->is_srd ? deliver(&message) : deliver_datagram(&message);
	sim_current_work = NULL;
	if (status != DV_EFA_RNR || !message.target || !retry_later(&message))
		efa_request_complete(request, status);
}

void efa_wake_waiters(struct sim_task *task)
{
	struct efa_qp *qp = CONTAINER_OF(task, struct efa_qp, wake);
	struct efa_request *request;

	while (efa_rq_has_receive(qp) && (request = EFA_FIRST_REQUEST(&qp->waiters, in_wait))) {
		efa_request_stop_waiting(request);
		if (!efa_device_of(&request->qp->base.object)->hung)
			efa_request_execute(request);
	}
}
