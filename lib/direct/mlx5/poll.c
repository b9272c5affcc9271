/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns mlx5 completion entries into dv_completions. */
#include "mlx5.h"

void mlx5_expect(struct dv_qp_entry *entry)
{
	const struct dv_queue_state *queue = entry->pending->state;
	const uint8_t may_vary = DV_MLX5_CQE_PLAIN_RECEIVES | DV_MLX5_CQE_SOLICITED;

	entry->expected = dv_mlx5_summary(entry->qpn, 0);
	if (queue->forced_count)
		entry->expected = entry->checked = NO_SUMMARY;
	else if (queue->sq)
		entry->checked = dv_mlx5_summary(DV_MLX5_NUMBER_MASK, UINT8_MAX);
	else
		entry->checked = dv_mlx5_summary(DV_MLX5_NUMBER_MASK, (uint8_t)~may_vary) |
				 dv_mlx5_summary_of_counter(entry->pending->mask);
}

void mlx5_count_forced(struct dv_queue_state *queue, uint32_t count)
{
	struct dv_qp_entry *entry = qp_table_find(table_of(queue), queue->qpn);

	queue->forced_count = count;
	if (!entry)
		return;
	mlx5_expect(entry);
	if (queue->cq->cq->first_sender.pending == queue->pending)
		queue->cq->cq->first_sender = *entry;
}

enum entry_kind mlx5_identify(const struct dv_cq *cq, const char *at, uint32_t *qpn)
{
	const struct dv_mlx5_completion cqe = dv_mlx5_decode(dv_mlx5_cqe_of(at));

	*qpn = cqe.qpn;
	if (cqe.format == DV_MLX5_CQE_COMPRESSED ||
	    (cqe.format == DV_MLX5_CQE_SCATTER_64 && cq->stride != DV_MLX5_WIDE_CQE_SIZE))
		return UNREADABLE_ENTRY;
	if (dv_mlx5_is_send(cqe.kind))
		return SEND_ENTRY;
	return dv_mlx5_is_receive(cqe.kind) ? RECEIVE_ENTRY : UNREADABLE_ENTRY;
}

static void describe_error(const struct dv_mlx5_completion *cqe, struct dv_completion *out)
{
	out->status = dv_mlx5_wc_status(cqe->syndrome);
	out->vendor = cqe->vendor_syndrome;
}

/* With scatter to CQE the device leaves a small payload in the entry, for us to deliver. */
static uint8_t deliver(const struct dv_mlx5_cqe *cqe, uint32_t len, const struct dv_mlx5_data *to)
{
	const bool before = cqe->op_own & DV_MLX5_CQE_SCATTER_64;
	const uint32_t room = dv_swap32(to->len);

	if (len > (before ? DV_MLX5_CQE_SIZE : sizeof(cqe->payload)) || len > room ||
	    room & DV_MLX5_INLINE)
		return IBV_WC_LOC_LEN_ERR;
	if (len)
		memcpy((void *)dv_swap64(to->addr), before ? cqe - 1 : cqe, len);
	return IBV_WC_SUCCESS;
}

static uint8_t deliver_response(const struct dv_queue_state *queue, const struct dv_mlx5_cqe *entry)
{
	const struct dv_mlx5_completion cqe = dv_mlx5_decode(entry);
	const struct dv_mlx5_ctrl *ctrl = mlx5_unit_at(queue, cqe.counter, 0);
	const uint32_t head = dv_swap32(ctrl->index_op), last = mlx5_units_of(ctrl) - 1;
	const struct dv_mlx5_data *data = mlx5_unit_at(queue, cqe.counter, last);
	const uint8_t op = head;

	if (mlx5_position_of(queue, cqe.counter) >= staged_so_far(queue->sq) ||
	    head >> 8 != cqe.counter || op < DV_MLX5_OP_READ || op > DV_MLX5_OP_FETCH_ADD)
		return IBV_WC_BAD_RESP_ERR;
	return deliver(entry, op == DV_MLX5_OP_READ ? cqe.len : DV_MLX5_ATOMIC_SIZE, data);
}

static bool take_send(struct dv_queue_state *queue, const char *at, struct dv_completion *out)
{
	const struct dv_mlx5_completion cqe = dv_mlx5_decode(dv_mlx5_cqe_of(at));
	const size_t block = cqe.counter & queue->pending->mask;
	const bool forced = queue->forced[block];

	queue->pending->completed = dv_mlx5_summary_of_counter(cqe.counter);
	queue->forced[block] = false;
	if (forced)
		mlx5_count_forced(queue, queue->forced_count - 1);
	dv_report(out, queue->pending->ids[block], dv_success(cqe.qpn, DV_SENT, 0));
	if (cqe.kind == DV_MLX5_CQE_SEND_ERROR)
		describe_error(&cqe, out);
	else if (cqe.format)
		out->status = deliver_response(queue, dv_mlx5_cqe_of(at));
	return !forced || out->status;
}

/* An SRQ's slot goes to the end of the free list. Those of a QP's own ring complete in order. */
static struct dv_slot *free_slot(struct dv_queue_state *queue, uint32_t counter)
{
	struct dv_pending *pending = queue->pending;

	if (queue->srq)
		mlx5_link_slot(pending->last, &queue->slots[counter & pending->mask]);
	dv_complete_receive(pending);
	return pending->last;
}

void mlx5_discard(struct dv_queue_state *queue, const char *at)
{
	free_slot(queue, dv_mlx5_decode(dv_mlx5_cqe_of(at)).counter);
}

/* The sender will try again, so the receive is posted again in silence. */
static bool repost(struct dv_queue_state *queue, const struct dv_mlx5_completion *cqe,
		   const struct dv_slot *slot)
{
	const struct dv_mlx5_data *data = slot->descriptor;
	const struct dv_buf buf = { dv_swap64(data->addr), dv_swap32(data->len),
				    dv_swap32(data->lkey) };

	if (!queue->srq || cqe->syndrome != DV_MLX5_ERR_ABORTED ||
	    (cqe->vendor_syndrome != DV_MLX5_VENDOR_PAGE_FAULT &&
	     cqe->vendor_syndrome != DV_MLX5_VENDOR_BAD_PSN) ||
	    dv_rq_recv(queue->rq, buf, slot->id))
		return false;
	dv_rq_ring(queue->rq);
	return true;
}

static bool take_receive(struct dv_queue_state *queue, const char *at, struct dv_completion *out)
{
	const struct dv_mlx5_completion cqe = dv_mlx5_decode(dv_mlx5_cqe_of(at));
	const struct dv_slot *slot = free_slot(queue, cqe.counter);
	const uint64_t success = dv_receive_success(false, cqe.qpn, dv_load_summary(at));

	dv_report(out, slot->id, success);
	dv_report_message(false, at, success, out);
	if (cqe.kind == DV_MLX5_CQE_RECV_ERROR) {
		describe_error(&cqe, out);
		return !repost(queue, &cqe, slot);
	}
	if (cqe.format)
		out->status = deliver(dv_mlx5_cqe_of(at), cqe.len, slot->descriptor);
	return true;
}

bool mlx5_take_any(const struct dv_qp_entry *entry, const char *at, struct dv_completion *out)
{
	struct dv_queue_state *queue = entry->pending->state;

	return queue->sq ? take_send(queue, at, out) : take_receive(queue, at, out);
}

void mlx5_arm(const struct dv_cq_state *state)
{
	const struct dv_cq *cq = state->cq;
	const uint32_t sequence = *cq->events & DV_MLX5_ARM_SEQUENCE_MASK;
	const uint32_t word =
		sequence << DV_MLX5_ARM_SEQUENCE_SHIFT | (cq->consumed & DV_MLX5_NUMBER_MASK);

	cq->doorbell[DV_MLX5_RECORD_ARM] = dv_swap32(word);
	dv_wc_fence();
	dv_mmio_store64(state->arm_register, dv_swap64((uint64_t)word << 32 | state->number));
	dv_wc_fence();
}
