/* SPDX-License-Identifier: BSD-2-Clause */
/* The extended CQ: ibv_start_poll(), ibv_next_poll(), and the readers of the current entry. */
#include "poll.h"

enum {
	/* A caller may stop at any entry, and what was checked beyond that is checked again. */
	LOOKAHEAD = 16,
};

/* The take_*() functions complete the current entry. */

static OUT_OF_LINE int take_any(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	enum cqe_outcome outcome;
	struct ibv_wc wc;

	/* The next entry must set the status again. */
	cq->sends_last = cqe;
	while ((outcome = complete_any(cq, cq->owners, cqe, &wc)) == CQE_ABSORBED) {
		forget_run(cq);
		cqe = cq_entry(cq, cq->consumed);
		if (find_run(cq, cqe, cq_lap(cq, cq->consumed), 1) == cqe)
			return ENOENT;
		cq->owners = current_owners(cq->context);
		cq->current = cqe;
		cq->consumed++;
		forget_run(cq);
	}
	if (outcome == CQE_BAD)
		return POLL_FAILED;
	cq->ex.wr_id = wc.wr_id;
	cq->ex.status = wc.status;
	cq->opcode = wc.opcode;
	return 0;
}

static OUT_OF_LINE int take_receive(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	size_t owner = unmasked_index(cqe);
	struct recv_queue *rq = owner < cq->owners->indexed ? cq->owners->receivers[owner] : NULL;
	uint32_t index;

	if (dv_unlikely(!rq || !is_plain_receive(cqe->op_own)))
		return take_any(cq, cqe);
	BACK_FROM_DEVICE(rq);
	index = receive_index(rq, cqe);
	if (cqe->op_own & DV_MLX5_CQE_SCATTER_32 &&
	    !scatter_quickly(rq, index, cqe, dv_swap32(cqe->len)))
		return take_any(cq, cqe);
	cq->sends_last = cqe;
	cq->ex.wr_id = rq->wr_ids[index];
	cq->opcode = receive_opcode(cqe_kind(cqe));
	retire(&rq->retired, rq->retired + 1);
	return 0;
}

DV_ALWAYS_INLINE int take_send(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	size_t owner = unmasked_index(cqe);
	const struct send_slot *slot;
	struct send_queue *sq;

	if (dv_unlikely(owner >= cq->owners->indexed))
		return take_any(cq, cqe);
	sq = cq->owners->senders[owner];
	if (dv_unlikely(!sq->depth))
		return take_any(cq, cqe);
	BACK_FROM_DEVICE(sq);
	slot = slot_of(sq, cqe);
	cq->ex.wr_id = slot->wr_id;
	cq->opcode = slot->wc_opcode;
	retire(&sq->retired, slot->posted);
	return 0;
}

/* Make a checked entry of any kind the current one. */
DV_ALWAYS_INLINE int step_to(struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	cq->current = cqe;
	cq->consumed++;
	cq->ex.status = IBV_WC_SUCCESS;
	if (!is_plain_send(cqe->op_own))
		return take_receive(cq, cqe);
	cq->sends_last = cq->run_last;
	return take_send(cq, cqe);
}

DV_ALWAYS_INLINE int begin_run(struct mlx5_cq *cq, const struct dv_mlx5_cqe *first, uint32_t lap)
{
	const struct dv_mlx5_cqe *end = find_run(cq, first, lap, LOOKAHEAD);

	if (end == first)
		return ENOENT;
	cq->run_last = (const struct dv_mlx5_cqe *)((const char *)end - cq->stride);
	cq->owners = current_owners(cq->context);
	return step_to(cq, first);
}

static OUT_OF_LINE int next_of_any_kind(struct mlx5_cq *cq)
{
	if (cq->current == cq->run_last)
		return begin_run(cq, cq_entry(cq, cq->consumed), cq_lap(cq, cq->consumed));
	return step_to(cq, entry_after(cq->current, cq->stride));
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct mlx5_cq *cq = to_cq(ex);

	if (dv_unlikely(cq->current == cq->sends_last))
		return next_of_any_kind(cq);
	cq->current = entry_after(cq->current, cq->stride);
	cq->consumed++;
	return take_send(cq, cq->current);
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct mlx5_cq *cq = to_cq(ex);

	cq_publish(cq);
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
		err = begin_run(cq, entry_at_cursor(cq), cq->cursor);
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
