/* SPDX-License-Identifier: BSD-2-Clause */
/* Completes any entry: errors, payloads for several buffers, and entries with no owner. */
#include "poll.h"

#include <stdio.h>

#include <common/wc_status.h>

static bool is_page_fault(const struct dv_mlx5_completion *done)
{
	return done->kind == DV_MLX5_CQE_RECV_ERROR && done->syndrome == DV_MLX5_ERR_ABORTED &&
	       done->vendor_syndrome == DV_MLX5_VENDOR_PAGE_FAULT;
}

/* MLX5_FREEZE_ON_ERROR_CQE keeps the queues as they are, for a debugger. */
static COLD void report_error(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
			      struct ibv_wc *wc)
{
	const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);

	wc->status = dv_mlx5_wc_status(done.syndrome);
	wc->vendor_err = done.vendor_syndrome;
	if (!cq->context->settings.freeze_on_error || wc->status == IBV_WC_WR_FLUSH_ERR ||
	    wc->status == IBV_WC_RETRY_EXC_ERR || is_page_fault(&done))
		return;
	fprintf(stderr,
		"dverbs: QP %u failed with syndrome %#x and vendor code %#x; process %d waits "
		"here, as MLX5_FREEZE_ON_ERROR_CQE asks\n",
		done.qpn, done.syndrome, done.vendor_syndrome, getpid());
	for (;;)
		pause();
}

/* A small payload that came in the CQ, on its way to the buffers that the request named. */
struct scatter {
	const uint8_t *from;
	uint32_t left;
	dv_be32 null_key;
};

/* False if the entry cannot hold so many bytes. */
static bool begin_scatter(struct scatter *scatter, const struct mlx5_cq *cq,
			  const struct dv_mlx5_cqe *cqe, uint32_t len)
{
	bool in_entry = dv_mlx5_decode(cqe).format & DV_MLX5_CQE_SCATTER_32;
	size_t room = in_entry ? sizeof(cqe->payload) : cq->stride - sizeof(*cqe);

	*scatter =
		(struct scatter){ (const uint8_t *)cqe - (in_entry ? 0 : room), len, cq->null_key };
	return len <= room;
}

/* False at the end of the list. */
static bool scatter_to(struct scatter *scatter, const void *unit)
{
	struct dv_mlx5_data buffer;
	uint32_t len;

	memcpy(&buffer, unit, sizeof(buffer));
	len = dv_swap32(buffer.len);
	if (!is_plain_length(len))
		return false;
	len = MIN(len, scatter->left);
	if (buffer.lkey != scatter->null_key)
		dv_copy_short((void *)dv_swap64(buffer.addr), scatter->from, len);
	scatter->from += len;
	scatter->left -= len;
	return scatter->left;
}

static enum ibv_wc_status scatter_receive(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
					  const char *list, uint32_t count)
{
	struct scatter scatter;

	if (!begin_scatter(&scatter, cq, cqe, dv_mlx5_decode(cqe).len))
		return IBV_WC_GENERAL_ERR;
	while (count-- && scatter_to(&scatter, list))
		list += DV_MLX5_UNIT_SIZE;
	return scatter.left ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

static enum ibv_wc_status scatter_response(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
					   const struct send_queue *sq, uint32_t len)
{
	const uint32_t block = dv_mlx5_decode(cqe).counter;
	struct dv_mlx5_unit *control = send_unit(sq, block, 0);
	const uint32_t op = op_of(control), units = *units_field(control) & DV_MLX5_MAX_UNITS;
	struct scatter scatter;

	if (op != DV_MLX5_OP_READ && !dv_mlx5_is_atomic_op(op))
		return IBV_WC_REM_INV_REQ_ERR;
	if (!begin_scatter(&scatter, cq, cqe, len))
		return IBV_WC_GENERAL_ERR;
	for (uint32_t n = 1 + address_units(sq->transport) + dv_mlx5_operand_units(op);
	     n < units && scatter_to(&scatter, send_unit(sq, block, n)); n++)
		;
	return scatter.left ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

static enum cqe_outcome complete_send(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				      struct send_queue *sq, struct ibv_wc *wc)
{
	const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);
	const uint32_t block = done.counter & sq->mask;

	BACK_FROM_DEVICE(sq);
	report_sent(wc, cqe, (four_words){ 0, done.qpn }, done.op);
	wc->wr_id = sq->wr_ids[block];
	if (done.op == DV_MLX5_OP_UMR || sq->wc_opcodes[block] == MLX5DV_WC_RAW_WQE)
		wc->opcode = sq->wc_opcodes[block];
	if (done.kind == DV_MLX5_CQE_SEND_ERROR)
		report_error(cq, cqe, wc);
	else if (done.format)
		wc->status = scatter_response(cq, cqe, sq, wc->byte_len);
	retire(&sq->retired, done.counter);
	return CQE_REPORTED;
}

/* The slot's list is read before the slot is given back. */
static enum cqe_outcome complete_receive(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
					 const struct owner *owner, struct ibv_wc *wc)
{
	const struct receives queue = receives_of(owner->rq, owner->srq);
	const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);
	size_t slot;

	if (!find_slot(&queue, cqe, &slot)) {
		leave_error(EIO, "a completion on CQ %u names slot %zu of SRQ %u, which has %u",
			    cq->number, slot, owner->rq->number, recv_slots(owner->rq));
		return CQE_BAD;
	}
	if (queue.shared && is_page_fault(&done)) {
		srq_repost(owner->srq, slot);
		return CQE_ABSORBED;
	}
	wc->wr_id = queue.wr_ids[slot];
	if (done.kind == DV_MLX5_CQE_RECV_ERROR) {
		report_error(cq, cqe, wc);
	} else {
		report_received(wc, cqe, done.kind, done.qpn, done.format & DV_MLX5_CQE_SCATTER_32);
		/* Verbs gives immediate data in network order, but a key in the host's. */
		if (done.kind == DV_MLX5_CQE_RECV_INV) {
			wc->invalidated_rkey = dv_swap32(done.imm);
			wc->wc_flags |= IBV_WC_WITH_INV;
		}
		if (done.format)
			wc->status = scatter_receive(cq, cqe, queue.lists + slot * queue.stride,
						     owner->rq->max_sge);
	}
	if (queue.shared)
		srq_return_slot(queue.returned, slot);
	else
		retire_receives(owner->rq, 1);
	return CQE_REPORTED;
}

enum cqe_outcome complete_any(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
			      struct ibv_wc *wc)
{
	const struct owner *owner = owner_of(current_owners(cq->context), cqe);
	const struct dv_mlx5_completion done = dv_mlx5_decode(cqe);

	if (done.format == DV_MLX5_CQE_COMPRESSED) {
		leave_error(EIO,
			    "CQ %u holds compressed entries, which only a program that reads the "
			    "ring itself can expand",
			    cq->number);
		return CQE_BAD;
	}
	*wc = (struct ibv_wc){ .qp_num = done.qpn };
	if (owner && owner->sq->depth && dv_mlx5_is_send(done.kind))
		return complete_send(cq, cqe, owner->sq, wc);
	if (owner && owner->rq && dv_mlx5_is_receive(done.kind))
		return complete_receive(cq, cqe, owner, wc);
	leave_error(EIO,
		    "CQ %u holds an entry of kind %u for QP %u and user index %u, which matches "
		    "no queue of this context",
		    cq->number, done.kind, done.qpn, done.user_index & DV_MLX5_NUMBER_MASK);
	return CQE_BAD;
}
