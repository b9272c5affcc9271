/* SPDX-License-Identifier: BSD-2-Clause */
/* The contract between a poster and the device. */
#include <efa/efa.h>

#include <string.h>

#define REMINDER_PERIOD_NS (SIM_PATIENCE_NS / TURNS_BEFORE_REMINDER)

enum {
	TURNS_BEFORE_REMINDER = 4,
	CTRL1_KNOWN =
		DV_EFA_CTRL1_OP_MASK | DV_EFA_CTRL1_IMM | DV_EFA_CTRL1_INLINE | DV_EFA_CTRL1_META,
	CTRL2_ALWAYS = DV_EFA_CTRL2_FIRST | DV_EFA_CTRL2_LAST | DV_EFA_CTRL2_COMPLETE,
};

#define REPORT(request, rule, ...)                                             \
	sim_violation((request)->report.device, rule, (request)->report.queue, \
		      (request)->report.describe(&(request)->report), __VA_ARGS__)

static uint8_t *last_fetched(const struct efa_qp *qp, uint32_t index)
{
	return qp->fetched + ((const uint8_t *)efa_queue_slot(&qp->sq, index) - qp->sq.ring);
}

/* A slot that has been written anew differs from its last lap, if only in the phase. */
static bool is_fresh(struct efa_request *request)
{
	const struct efa_qp *qp = request->qp;
	unsigned int phase = !!(request->index & qp->sq.entries);

	if (qp->fetched) {
		uint8_t *before = last_fetched(qp, request->index);

		if (!memcmp(before, &request->wqe, qp->sq.entry_size)) {
			REPORT(request, "doorbell-ahead",
			       "the doorbell covers entry %u, which has not been written",
			       request->index);
			return false;
		}
		memcpy(before, &request->wqe, qp->sq.entry_size);
	}
	if ((request->wqe.ctrl2 & DV_EFA_CTRL2_PHASE) == phase)
		return true;
	REPORT(request, "wrong-phase", "entry %u has phase %u, but this lap of the ring takes %u",
	       request->index, !phase, phase);
	return false;
}

static const char *misused_field(const struct efa_request *request)
{
	const struct dv_efa_wqe *wqe = &request->wqe;

	if ((wqe->ctrl1 & ~CTRL1_KNOWN) || !(wqe->ctrl1 & DV_EFA_CTRL1_META))
		return "ctrl1";
	if ((wqe->ctrl2 & ~DV_EFA_CTRL2_PHASE) != CTRL2_ALWAYS)
		return "ctrl2";
	if (wqe->ctrl3 & ~DV_EFA_CTRL3_HINT_MASK)
		return "ctrl3";
	if (wqe->reserved0 || !sim_is_zero(wqe->reserved1, sizeof(wqe->reserved1)))
		return "the reserved bytes";
	if (!request->qp->wide_ids && !sim_is_zero(wqe->req_id_high, sizeof(wqe->req_id_high)))
		return "the upper request id of a queue with 16-bit ids";
	return NULL;
}

static bool is_supported(const struct efa_request *request)
{
	const struct efa_settings *set = &efa_device_of(&request->qp->base.object)->set;
	uint8_t ctrl1 = request->wqe.ctrl1;

	switch (efa_op(&request->wqe)) {
	case DV_EFA_OP_SEND:
		return true;
	case DV_EFA_OP_READ:
		return request->qp->is_srd && set->read &&
		       !(ctrl1 & (DV_EFA_CTRL1_IMM | DV_EFA_CTRL1_INLINE));
	case DV_EFA_OP_WRITE:
		return request->qp->is_srd && set->write &&
		       (!(ctrl1 & DV_EFA_CTRL1_INLINE) ||
			request->qp->sq.entry_size == DV_EFA_WIDE_WQE_SIZE);
	}
	return false;
}

static enum dv_efa_status check_count(struct efa_request *request)
{
	const struct efa_settings *set = &efa_device_of(&request->qp->base.object)->set;
	const struct dv_efa_wqe *wqe = &request->wqe;
	unsigned int limit;

	if (wqe->ctrl1 & DV_EFA_CTRL1_INLINE) {
		limit = request->qp->sq.entry_size == DV_EFA_WQE_SIZE ? set->inline_buf_size
								      : set->inline_buf_size_ex;
		if (wqe->count <= limit)
			return DV_EFA_OK;
		REPORT(request, "inline-too-long", "entry %u has %u inline bytes; the limit is %u",
		       request->index, wqe->count, limit);
		return DV_EFA_TOO_LONG;
	}
	limit = efa_op(wqe) == DV_EFA_OP_SEND ? MIN(set->max_sq_sge, DV_EFA_MAX_SEND_SGE)
					      : MIN(set->max_sge_rd, DV_EFA_MAX_RDMA_SGE);
	if (wqe->count <= limit)
		return DV_EFA_OK;
	REPORT(request, "too-many-sges", "entry %u has %u SGEs; the limit is %u", request->index,
	       wqe->count, limit);
	return DV_EFA_INTERNAL_ERROR;
}

enum dv_efa_status efa_check_wqe(struct efa_request *request)
{
	const char *field;

	if (!is_fresh(request))
		return DV_EFA_INTERNAL_ERROR;
	field = misused_field(request);
	if (field) {
		REPORT(request, "reserved-bits", "entry %u has a wrong value in fixed bits of %s",
		       request->index, field);
		return DV_EFA_INTERNAL_ERROR;
	}
	return is_supported(request) ? check_count(request) : DV_EFA_UNSUPPORTED_OP;
}

void efa_check_batch(struct efa_qp *qp, uint32_t count)
{
	struct efa_device *device = efa_device_of(&qp->base.object);
	uint32_t limit = qp->sq.entries - !!device->set.min_sq_wr;

	if (device->set.max_tx_batch)
		limit = MIN(limit,
			    device->set.max_tx_batch * DV_EFA_BATCH_UNIT / qp->sq.entry_size);
	if (sim_strict && count > limit)
		sim_violation(&device->base, "batch-too-long", qp->sq.name,
			      efa_describe_wqe(qp, NULL, qp->sq.produced - count + limit),
			      "%u descriptors came with one doorbell; the device takes %u", count,
			      limit);
}

void efa_check_receives(struct efa_qp *qp, uint32_t first)
{
	const uint32_t known = DV_EFA_LKEY_MASK | DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST;
	struct efa_device *device = efa_device_of(&qp->base.object);
	unsigned int buffers = 0;

	for (uint32_t index = first; index != qp->rq.produced; index++) {
		uint32_t bits =
			((const struct dv_efa_recv *)efa_queue_slot(&qp->rq, index))->lkey_ctrl;

		if (bits & ~known)
			sim_violation(&device->base, "reserved-bits", qp->rq.name,
				      efa_describe_recv(qp, index),
				      "entry %u has reserved bits set above its lkey", index);
		if (++buffers == device->set.max_rq_sge + 1)
			sim_violation(&device->base, "too-many-sges", qp->rq.name,
				      efa_describe_recv(qp, index),
				      "entry %u is SGE %u of one receive; the limit is %u", index,
				      buffers, buffers - 1);
		if (bits & DV_EFA_RECV_LAST)
			buffers = 0;
	}
	if (buffers)
		sim_violation(&device->base, "doorbell-ahead", qp->rq.name,
			      efa_describe_recv(qp, qp->rq.produced - 1),
			      "the doorbell ends at entry %u, which is not the last of a receive",
			      qp->rq.produced - 1);
}

static bool has_unrung_descriptor(const struct efa_qp *qp)
{
	const struct efa_queue *sq = &qp->sq;

	return qp->fetched && sq->ring && qp->base.state != IBV_QPS_ERR &&
	       sq->consumed == sq->produced &&
	       memcmp(last_fetched(qp, sq->produced), efa_queue_slot(sq, sq->produced),
		      sq->entry_size) != 0;
}

void efa_remind_of_receive(struct sim_task *task)
{
	struct efa_qp *qp = CONTAINER_OF(task, struct efa_qp, starved);
	const struct efa_request *request = EFA_FIRST_REQUEST(&qp->waiters, in_wait);

	if (request)
		sim_hint(request->report.device, request->report.queue,
			 "entry %u is still waiting for its target to post a receive",
			 request->index);
}

/* A slow poster looks the same, so this is a hint to whoever watches the hang, not a verdict. */
void efa_remind_of_doorbell(struct sim_task *task)
{
	struct efa_qp *qp = CONTAINER_OF(task, struct efa_qp, reminder);

	if (has_unrung_descriptor(qp) && ++qp->reminder_turns == TURNS_BEFORE_REMINDER)
		sim_hint(qp->base.object.context->device, qp->sq.name,
			 "entry %u is still waiting for a doorbell", qp->sq.produced);
	sim_task_schedule(task, REMINDER_PERIOD_NS);
}

void efa_check_all_rung(struct efa_qp *qp)
{
	const struct sim_context *context = qp->base.object.context;

	if (!has_unrung_descriptor(qp))
		return;
	/* A process that is killed in the middle of a post has broken no rule. */
	if (context->closing && qp->reminder_turns < 2)
		sim_hint(context->device, qp->sq.name,
			 "entry %u was written, but its process ended without a doorbell for it",
			 qp->sq.produced);
	else
		sim_violation(context->device, "missing-doorbell", qp->sq.name,
			      efa_describe_wqe(qp, NULL, qp->sq.produced),
			      "entry %u was written, but the QP ended without a doorbell for it",
			      qp->sq.produced);
}
