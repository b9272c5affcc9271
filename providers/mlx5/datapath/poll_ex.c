/* SPDX-License-Identifier: BSD-2-Clause */
/* The extended CQ: ibv_start_poll(), ibv_next_poll(), and the readers of the current entry. */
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
		step(cq, cq->current);
		outcome = complete_any(cq, current_owners(cq->context), cq->current, &wc);
	} while (outcome == CQE_ABSORBED);
	if (outcome == CQE_BAD)
		return POLL_FAILED;
	cq->ex.wr_id = wc.wr_id;
	cq->ex.status = wc.status;
	cq->opcode = wc.opcode;
	return 0;
}

DV_ALWAYS_INLINE int present(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe, uint64_t wr_id,
			     enum ibv_wc_opcode opcode)
{
	cq->current = cqe;
	cq->ex.wr_id = wr_id;
	cq->ex.status = IBV_WC_SUCCESS;
	cq->opcode = opcode;
	step(cq, cqe);
	return 0;
}

static OUT_OF_LINE int take_receive(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	uint64_t wr_id;

	if (!redeem_receive(cq, current_owners(cq->context), cqe, dv_swap32(cqe->len),
			    cqe->op_own & DV_MLX5_CQE_SCATTER_32, &wr_id))
		return take_any(cq);
	return present(cq, cqe, wr_id, receive_opcode(cqe_kind(cqe)));
}

DV_ALWAYS_INLINE int take_send(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	const struct owner_table *owners = current_owners(cq->context);
	const size_t owner = unmasked_index(cqe);
	const struct send_slot *slot;
	struct send_queue *sq;
	uint32_t opcode;
	uint64_t wr_id;

	if (dv_unlikely(owner >= owners->indexed))
		return take_any(cq);
	sq = owners->senders[owner];
	BACK_FROM_DEVICE(sq);
	slot = slot_of(sq, cqe);
	wr_id = slot->wr_id;
	opcode = slot->wc_opcode;
	/* The stand-in for a missing queue has this opcode too. */
	if (dv_unlikely(opcode == WC_RAW_WQE))
		return take_any(cq);
	retire(&sq->retired, slot->posted);
	return present(cq, cqe, wr_id, opcode);
}

static OUT_OF_LINE int take_other(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe, uint8_t odd)
{
	if (odd & DV_MLX5_CQE_OWNER)
		return ENOENT;
	if (cq->foreign)
		dv_dma_acquire();
	if (!odd)
		return take_send(cq, cqe);
	return is_plain_receive(odd) ? take_receive(cq, cqe) : take_any(cq);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct mlx5_cq *cq = to_cq(ex);
	const struct dv_mlx5_cqe *cqe = entry_at_cursor(cq);
	const uint32_t odd = oddities(cq, cqe);

	dv_host_acquire();
	return dv_likely(!odd) ? take_send(cq, cqe) : take_other(cq, cqe, odd);
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct mlx5_cq *cq = to_cq(ex);

	publish_consumed(cq);
	unlock_if(cq->locked, &cq->lock);
}

/* A start that fails is not followed by an end. The clock is read before anything is consumed. */
static OUT_OF_LINE int open_batch(struct mlx5_cq *cq)
{
	int err = 0;

	lock_if(cq->locked, &cq->lock);
	if (dv_unlikely(cq->reads_clock))
		err = read_clock_info(cq->context, &cq->clock);
	if (!err)
		err = next_poll(&cq->ex);
	if (dv_unlikely(err))
		end_poll(&cq->ex);
	return err;
}

static COLD int refuse_attr(const struct ibv_poll_cq_attr *attr)
{
	return refuse(EINVAL, "comp_mask %#x of ibv_start_poll: no bit is defined",
		      attr->comp_mask);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (dv_unlikely(attr->comp_mask))
		return refuse_attr(attr);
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

void choose_extended_poll(struct mlx5_cq *cq)
{
	bool stalls = cq->context->settings.stall.enabled;

	cq->ex.start_poll = stalls ? start_stalling : start_poll;
	cq->ex.next_poll = next_poll;
	cq->ex.end_poll = stalls ? end_stalling : end_poll;
	if (cq->claimed)
		cq->ex.start_poll = start_claimed;
}

static const struct dv_mlx5_cqe *current(struct ibv_cq_ex *ex)
{
	return to_cq(ex)->current;
}

DV_ALWAYS_INLINE struct ibv_wc source_of(struct ibv_cq_ex *ex)
{
	struct ibv_wc wc = { 0 };

	read_source(current(ex), current(ex)->op_own & DV_MLX5_CQE_SCATTER_32, &wc);
	return wc;
}

#define DEFINE_READER(type, field, value)              \
	static type read_##field(struct ibv_cq_ex *ex) \
	{                                              \
		return value;                          \
	}

DEFINE_READER(enum ibv_wc_opcode, opcode, to_cq(ex)->opcode)
DEFINE_READER(uint32_t, vendor_err, current(ex)->vendor_syndrome)
DEFINE_READER(unsigned int, wc_flags, receive_flags(cqe_kind(current(ex))) | source_of(ex).wc_flags)
DEFINE_READER(uint32_t, byte_len, dv_swap32(current(ex)->len))
DEFINE_READER(__be32, imm_data, imm_of(current(ex)))
DEFINE_READER(uint32_t, qp_num, cqe_qpn(current(ex)))
DEFINE_READER(uint32_t, src_qp, source_of(ex).src_qp)
DEFINE_READER(uint32_t, slid, source_of(ex).slid)
DEFINE_READER(uint8_t, sl, source_of(ex).sl)
DEFINE_READER(uint8_t, dlid_path_bits, source_of(ex).dlid_path_bits)
DEFINE_READER(uint16_t, cvlan, dv_swap16(current(ex)->vlan))
DEFINE_READER(uint64_t, completion_ts, dv_swap64(current(ex)->timestamp))
DEFINE_READER(uint64_t, converted_ts, mlx5dv_ts_to_ns(&to_cq(ex)->clock, read_completion_ts(ex)))

/* Every entry has all the standard fields, so they are not made to depend on wc_flags. */
void set_field_readers(struct mlx5_cq *cq)
{
	struct ibv_cq_ex *ex = &cq->ex;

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
