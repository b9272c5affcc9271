/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a completion of any kind. The pollers handle the most common ones themselves. */
#include "poll.h"

#include <stdio.h>

#include <common/wc_status.h>

static bool is_page_fault(const struct dv_mlx5_cqe *cqe)
{
	return cqe_kind(cqe) == DV_MLX5_CQE_RECV_ERROR && cqe->syndrome == DV_MLX5_ERR_ABORTED &&
	       cqe->vendor_syndrome == DV_MLX5_VENDOR_PAGE_FAULT;
}

/* MLX5_FREEZE_ON_ERROR_CQE keeps the queues as they are, for a debugger. */
static COLD void freeze(const struct dv_mlx5_cqe *cqe)
{
	fprintf(stderr,
		"dverbs: QP %u failed with syndrome %#x and vendor code %#x; process %d waits "
		"here, as MLX5_FREEZE_ON_ERROR_CQE asks\n",
		cqe_qpn(cqe), cqe->syndrome, cqe->vendor_syndrome, getpid());
	for (;;)
		pause();
}

static void report_error(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe, struct ibv_wc *wc)
{
	wc->status = dv_mlx5_wc_status(cqe->syndrome);
	wc->vendor_err = cqe->vendor_syndrome;
	if (cq->context->settings.freeze_on_error && wc->status != IBV_WC_WR_FLUSH_ERR &&
	    wc->status != IBV_WC_RETRY_EXC_ERR && !is_page_fault(cqe))
		freeze(cqe);
}

/* A small payload that came in the CQ, on its way to the buffers that the request named. */
struct scatter {
	const uint8_t *from;
	uint32_t left;
	dv_be32 null_key;
};

static bool is_scattered(const struct dv_mlx5_cqe *cqe)
{
	return cqe->op_own & DV_MLX5_CQE_FORMAT_MASK;
}

/* False if the entry cannot hold so many bytes. */
static bool begin_scatter(struct scatter *scatter, const struct mlx5_cq *cq,
			  const struct dv_mlx5_cqe *cqe, uint32_t len)
{
	bool in_entry = cqe->op_own & DV_MLX5_CQE_SCATTER_32;
	size_t room = in_entry ? sizeof(cqe->payload) : cq->stride - sizeof(*cqe);

	*scatter = (struct scatter){
		.from = (const uint8_t *)cqe - (in_entry ? 0 : room),
		.left = len,
		.null_key = dv_swap32(cq->context->null_key),
	};
	return len <= room;
}

/* False at the end of the list. */
static bool scatter_to(struct scatter *scatter, const struct dv_mlx5_unit *unit)
{
	struct dv_mlx5_data buffer;
	uint32_t len;

	memcpy(&buffer, unit, sizeof(buffer));
	len = dv_swap32(buffer.len);
	if (!is_plain_length(len))
		return false;
	len = MIN(len, scatter->left);
	if (buffer.lkey != scatter->null_key)
		dv_mlx5_copy((uint8_t *)dv_swap64(buffer.addr), scatter->from, len);
	scatter->from += len;
	scatter->left -= len;
	return scatter->left;
}

static enum ibv_wc_status scatter_receive(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
					  const struct dv_mlx5_unit *list, uint32_t count)
{
	struct scatter scatter;

	if (!begin_scatter(&scatter, cq, cqe, dv_swap32(cqe->len)))
		return IBV_WC_GENERAL_ERR;
	for (uint32_t i = 0; i < count && scatter_to(&scatter, &list[i]); i++)
		;
	return scatter.left ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

static enum ibv_wc_status scatter_response(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
					   const struct send_queue *sq, uint32_t len)
{
	uint32_t block = dv_swap16(cqe->counter);
	struct dv_mlx5_unit *wqe = send_unit(sq, block, 0);
	uint8_t op = op_of(wqe);
	bool is_atomic = op == DV_MLX5_OP_CMP_SWAP || op == DV_MLX5_OP_FETCH_ADD;
	uint32_t units = *units_field(wqe) & DV_MLX5_MAX_UNITS;
	struct scatter scatter;

	if (op != DV_MLX5_OP_READ && !is_atomic)
		return IBV_WC_REM_INV_REQ_ERR;
	if (!begin_scatter(&scatter, cq, cqe, len))
		return IBV_WC_GENERAL_ERR;
	for (uint32_t n = 2 + address_units(sq->transport) + is_atomic;
	     n < units && scatter_to(&scatter, send_unit(sq, block, n)); n++)
		;
	return scatter.left ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS;
}

/* The device's own opcode decides these, since a raw WQE can be any operation. */
static void describe_sent(const struct dv_mlx5_cqe *cqe, struct ibv_wc *wc)
{
	uint8_t op = dv_swap32(cqe->op_qpn) >> 24;

	if (op == DV_MLX5_OP_READ)
		wc->byte_len = dv_swap32(cqe->len);
	else if (op == DV_MLX5_OP_CMP_SWAP || op == DV_MLX5_OP_FETCH_ADD)
		wc->byte_len = DV_MLX5_ATOMIC_SIZE;
	else if (op == DV_MLX5_OP_SEND_IMM || op == DV_MLX5_OP_WRITE_IMM)
		wc->wc_flags = IBV_WC_WITH_IMM;
}

static void complete_send(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
			  struct send_queue *sq, struct ibv_wc *wc)
{
	const struct send_slot *slot = slot_of(sq, cqe);

	BACK_FROM_DEVICE(sq);
	wc->wr_id = slot->wr_id;
	if (cqe_kind(cqe) == DV_MLX5_CQE_SEND_ERROR) {
		report_error(cq, cqe, wc);
	} else {
		wc->opcode = slot->wc_opcode;
		describe_sent(cqe, wc);
		if (is_scattered(cqe))
			wc->status = scatter_response(cq, cqe, sq, wc->byte_len);
	}
	retire(&sq->retired, slot->posted);
}

/* The slot is still ours: its list is read before it is given back. */
static void describe_receive(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
			     const struct dv_mlx5_unit *list, uint32_t count, struct ibv_wc *wc)
{
	uint8_t kind = cqe_kind(cqe);

	if (kind == DV_MLX5_CQE_RECV_ERROR) {
		report_error(cq, cqe, wc);
		return;
	}
	wc->opcode = receive_opcode(kind);
	wc->wc_flags = receive_flags(kind);
	wc->byte_len = dv_swap32(cqe->len);
	wc->imm_data = imm_of(cqe);
	read_source(cqe, cqe->op_own & DV_MLX5_CQE_SCATTER_32, wc);
	if (is_scattered(cqe))
		wc->status = scatter_receive(cq, cqe, list, count);
}

static void complete_receive(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
			     struct recv_queue *rq, struct ibv_wc *wc)
{
	uint32_t index = receive_index(rq, cqe);

	BACK_FROM_DEVICE(rq);
	wc->wr_id = rq->wr_ids[index];
	describe_receive(cq, cqe, recv_slot(rq, index) + rq->signs, rq->max_sge, wc);
	retire(&rq->retired, rq->retired + 1);
}

static enum cqe_outcome complete_shared(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
					struct mlx5_srq *srq, struct ibv_wc *wc)
{
	uint32_t slot = dv_swap16(cqe->counter);

	if (slot >= srq->slots) {
		leave_error(EIO, "a completion on CQ %u names slot %u of SRQ %u, which has %u",
			    cq->number, slot, srq->number, srq->slots);
		return CQE_BAD;
	}
	BACK_FROM_DEVICE(srq);
	if (is_page_fault(cqe)) {
		srq_repost(srq, slot);
		return CQE_ABSORBED;
	}
	wc->wr_id = srq->wr_ids[slot];
	describe_receive(cq, cqe, srq_slot(srq, slot) + 1, srq->slot_units - 1, wc);
	srq_return_slot(srq, slot);
	return CQE_REPORTED;
}

enum cqe_outcome complete_any(const struct mlx5_cq *cq, const struct owner_table *owners,
			      const struct dv_mlx5_cqe *cqe, struct ibv_wc *wc)
{
	const struct owner *owner = owner_of(owners, cqe);
	uint8_t kind = cqe_kind(cqe);

	if ((cqe->op_own & DV_MLX5_CQE_FORMAT_MASK) == DV_MLX5_CQE_COMPRESSED) {
		leave_error(EIO,
			    "CQ %u holds compressed entries, which only a program that reads the "
			    "ring itself can expand",
			    cq->number);
		return CQE_BAD;
	}
	*wc = (struct ibv_wc){ .qp_num = cqe_qpn(cqe) };
	if (owner && owner->sq && (kind == DV_MLX5_CQE_SENT || kind == DV_MLX5_CQE_SEND_ERROR)) {
		complete_send(cq, cqe, owner->sq, wc);
		return CQE_REPORTED;
	}
	if (owner && owner->rq && cqe_is_receive(cqe)) {
		complete_receive(cq, cqe, owner->rq, wc);
		return CQE_REPORTED;
	}
	if (owner && owner->srq && cqe_is_receive(cqe))
		return complete_shared(cq, cqe, owner->srq, wc);
	leave_error(EIO,
		    "CQ %u holds an entry of kind %u for QP %u and user index %u, which matches "
		    "no queue of this context",
		    cq->number, kind, wc->qp_num, dv_swap32(cqe->user_index) & DV_MLX5_NUMBER_MASK);
	return CQE_BAD;
}
