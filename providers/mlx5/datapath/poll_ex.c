/* SPDX-License-Identifier: BSD-2-Clause */
/* The extended CQ: ibv_start_poll(), ibv_next_poll(), and the readers of the current entry. */
#include "../devx/devx.h"
#include "poll.h"

/* The take_*() functions complete the next entry, which becomes the current one. */

static OUT_OF_LINE int take_any(struct mlx5_cq *cq)
{
	enum cqe_outcome outcome;
	struct ibv_wc wc;

	do {
		if (!acquire_next(cq))
			return ENOENT;
		cq->current = entry_at_cursor(cq);
		advance(cq, 1);
		outcome = complete_any(cq, cq->current, &wc);
	} while (outcome == CQE_ABSORBED);
	if (outcome == CQE_BAD)
		return POLL_FAILED;
	cq->ex.wr_id = wc.wr_id;
	cq->ex.status = wc.status;
	cq->opcode = wc.opcode;
	return 0;
}

DV_ALWAYS_INLINE int present(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	cq->current = cqe;
	cq->ex.status = IBV_WC_SUCCESS;
	advance(cq, 1);
	return 0;
}

DV_ALWAYS_INLINE int take_receive_of(struct mlx5_cq *cq, struct recv_queue *rq,
				     const struct dv_mlx5_cqe *cqe, bool shared)
{
	const struct receives queue = receives_of(rq, shared);

	if (dv_unlikely(!deliver(cq, &queue, cqe, dv_mlx5_decode(cqe).format, &cq->ex.wr_id)))
		return take_any(cq);
	if (!shared)
		retire_receives(rq, 1);
	cq->opcode = receive_opcode(dv_mlx5_decode(cqe).kind);
	return present(cq, cqe);
}

static OUT_OF_LINE int take_receive(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	const struct owner *owner;

	if (!find_owner(cq, cqe, &owner) || dv_unlikely(!owner->rq))
		return take_any(cq);
	return owner->srq ? take_receive_of(cq, owner->rq, cqe, true)
			  : take_receive_of(cq, owner->rq, cqe, false);
}

DV_ALWAYS_INLINE int take_send(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	const uint64_t *wr_ids;
	struct send_queue *sq;
	uint32_t block;

	if (!find_sender(cq, cqe, &sq, &wr_ids) ||
	    dv_unlikely(dv_mlx5_decode(cqe).op == DV_MLX5_OP_UMR))
		return take_any(cq);
	block = dv_mlx5_decode(cqe).counter;
	cq->opcode = sent_opcode(dv_mlx5_decode(cqe).op);
	cq->ex.wr_id = wr_ids[block & sq->mask];
	retire(&sq->retired, block);
	return present(cq, cqe);
}

/* @difference is as for is_plain_receive(), less the bit that marks a foreign ring. */
static OUT_OF_LINE int take_other(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
				  uint8_t difference)
{
	if (difference & DV_MLX5_CQE_OWNER)
		return ENOENT;
	if (cq->foreign)
		dv_dma_acquire();
	if (!difference)
		return take_send(cq, cqe);
	return is_plain_receive(difference) ? take_receive(cq, cqe) : take_any(cq);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct mlx5_cq *cq = to_cq(ex);
	const struct dv_mlx5_cqe *cqe = entry_at_cursor(cq);
	const uint32_t difference = load_op_own(cqe) ^ cq->send_op_own;

	dv_host_acquire();
	return dv_likely(!difference) ? take_send(cq, cqe) : take_other(cq, cqe, difference);
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct mlx5_cq *cq = to_cq(ex);

	publish_consumed(cq, cq->consumed);
	unlock_if(cq->locked, &cq->lock);
}

/* A start that fails is not followed by an end. The clock is read before anything is consumed. */
static OUT_OF_LINE int open_batch(struct mlx5_cq *cq)
{
	int err = 0;

	lock_if(cq->locked, &cq->lock);
	if (dv_unlikely(cq->reads_clock))
		err = get_clock_info(cq->ibv.context, &cq->clock);
	if (!err)
		err = next_poll(&cq->ex);
	if (dv_unlikely(err))
		end_poll(&cq->ex);
	return err;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (dv_unlikely(attr->comp_mask))
		return check_bits(EINVAL, "poll comp_mask", attr->comp_mask, 0);
	return dv_likely(looks_empty(to_cq(ex), true)) ? ENOENT : open_batch(to_cq(ex));
}

static int start_stalling(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	int err;

	stall_before_poll(to_cq(ex));
	err = start_poll(ex, attr);
	if (err == ENOENT)
		stall_after_poll(to_cq(ex), false, true);
	return err;
}

static void end_stalling(struct ibv_cq_ex *ex)
{
	end_poll(ex);
	stall_after_poll(to_cq(ex), true, looks_empty(to_cq(ex), true));
}

static int start_claimed(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	return refuse_claimed_cq(to_cq(ex));
}

DV_ALWAYS_INLINE struct dv_mlx5_completion current(struct ibv_cq_ex *ex)
{
	return dv_mlx5_decode(to_cq(ex)->current);
}

DV_ALWAYS_INLINE bool has_source(struct ibv_cq_ex *ex)
{
	return !(current(ex).format & DV_MLX5_CQE_SCATTER_32);
}

DV_ALWAYS_INLINE bool invalidates(struct ibv_cq_ex *ex)
{
	return current(ex).kind == DV_MLX5_CQE_RECV_INV;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	const uint32_t kind = current(ex).kind;

	return (invalidates(ex) ? IBV_WC_WITH_INV : 0) |
	       (kind == DV_MLX5_CQE_RECV_WRITE_IMM || kind == DV_MLX5_CQE_RECV_IMM ? IBV_WC_WITH_IMM
										   : 0) |
	       (has_source(ex) && current(ex).has_grh ? IBV_WC_GRH : 0);
}

DEFINE_READER(enum ibv_wc_opcode, opcode, to_cq(ex)->opcode)
DEFINE_READER(uint32_t, vendor_err, current(ex).vendor_syndrome)
DEFINE_READER(uint32_t, byte_len, current(ex).len)
DEFINE_READER(__be32, imm_data, invalidates(ex) ? dv_swap32(current(ex).imm) : current(ex).imm)
DEFINE_READER(uint32_t, qp_num, current(ex).qpn)
DEFINE_READER(uint32_t, src_qp, has_source(ex) ? current(ex).src_qpn : 0)
DEFINE_READER(uint32_t, slid, has_source(ex) ? current(ex).slid : 0)
DEFINE_READER(uint8_t, sl, has_source(ex) ? current(ex).service_level : 0)
DEFINE_READER(uint8_t, dlid_path_bits, has_source(ex) ? current(ex).path_bits : 0)
DEFINE_READER(uint16_t, cvlan, dv_swap16(to_cq(ex)->current->vlan))
DEFINE_READER(uint64_t, completion_ts, dv_swap64(to_cq(ex)->current->timestamp))
DEFINE_READER(uint64_t, converted_ts, mlx5dv_ts_to_ns(&to_cq(ex)->clock, read_completion_ts(ex)))

/* Every entry has all the standard fields, so they are not made to depend on wc_flags. */
void THIS_VARIANT(choose_extended_poll)(struct mlx5_cq *cq)
{
	const bool stalls = cq->context->settings.stall.enabled;
	struct ibv_cq_ex *ex = &cq->ex;

	ex->start_poll = cq->claimed ? start_claimed : stalls ? start_stalling : start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = stalls ? end_stalling : end_poll;

	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_wc_flags = read_wc_flags;
	ex->read_byte_len = read_byte_len;
	ex->read_imm_data = read_imm_data;
	ex->read_qp_num = read_qp_num;
	ex->read_src_qp = read_src_qp;
	ex->read_slid = read_slid;
	ex->read_sl = read_sl;
	ex->read_dlid_path_bits = read_dlid_path_bits;
	ex->read_cvlan = read_cvlan;
	ex->read_flow_tag = read_qp_num; /* the two share their bits */
	ex->read_completion_ts = read_completion_ts;
	ex->read_completion_wallclock_ns = cq->reads_clock ? read_converted_ts : read_completion_ts;
}
