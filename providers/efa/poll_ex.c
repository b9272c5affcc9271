/* SPDX-License-Identifier: BSD-2-Clause */
/* The extended CQ: ibv_start_poll(), ibv_next_poll(), and the readers of the current entry. */
#include "poll.h"

#include <common/wc_status.h>

static struct efa_cq *cq_of(struct ibv_cq_ex *ex)
{
	return (struct efa_cq *)ex;
}

/* The take_*() functions complete the next entry, which becomes the current one. */

static OUT_OF_LINE int take_any(struct efa_cq *cq)
{
	struct efa_outcome outcome = { 0 };
	const int err =
		looks_empty(cq) ? ENOENT : (efa_check_readable(cq) ?: efa_take_entry(cq, &outcome));

	cq->current = outcome.cqe;
	cq->unretired = outcome.queue;
	if (err)
		return err;
	cq->ex.wr_id = outcome.wr_id;
	cq->ex.status = dv_efa_wc_status(efa_decode(outcome.cqe).status);
	return 0;
}

DV_ALWAYS_INLINE int take_success(struct efa_cq *cq, const struct dv_efa_cqe *cqe, uint64_t summary,
				  bool receive)
{
	struct efa_queue *queue = queue_of(cq, cqe, receive);

	if (dv_unlikely(mismatch(queue, summary ^ cq->ring.lap)))
		return take_any(cq);
	advance(&cq->ring, cqe + 1);
	cq->current = cqe;
	cq->unretired = queue;
	cq->ex.status = IBV_WC_SUCCESS;
	cq->ex.wr_id = finish_request(&queue->tags, queue->limit, cqe, summary,
				      receive || dv_likely(queue->tags.free));
	efa_cq_consume(cq, 1);
	return 0;
}

DV_ALWAYS_INLINE int take_next(struct efa_cq *cq)
{
	const struct dv_efa_cqe *cqe = entry_at(cq->ring.cursor);
	const uint64_t summary = load_summary(cqe);

	return is_receive(summary) ? take_success(cq, cqe, summary, true)
				   : take_success(cq, cqe, summary, false);
}

/* The program reads the entry in place, so its slot stays taken until the program moves on. */
DV_ALWAYS_INLINE void leave_current(struct efa_cq *cq)
{
	if (dv_likely(cq->unretired))
		efa_queue_retire(cq->unretired);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	leave_current(cq_of(ex));
	return take_next(cq_of(ex));
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct efa_cq *cq = cq_of(ex);

	leave_current(cq);
	if (cq->doorbell && cq->current)
		efa_cq_doorbell(cq, 0);
	spin_unlock(&cq->lock);
}

/* A start that fails is not followed by an end. */
static OUT_OF_LINE int open_batch(struct efa_cq *cq)
{
	int err;

	lock_if(cq->locked, &cq->lock);
	err = take_next(cq);
	if (dv_unlikely(err))
		spin_unlock(&cq->lock);
	return err;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	if (dv_unlikely(attr->comp_mask))
		return check_bits(EINVAL, "poll comp_mask", attr->comp_mask, 0);
	return looks_empty(cq_of(ex)) ? ENOENT : open_batch(cq_of(ex));
}

DV_ALWAYS_INLINE struct dv_efa_completion current(struct ibv_cq_ex *ex)
{
	return efa_decode(cq_of(ex)->current);
}

DV_ALWAYS_INLINE bool current_is_receive(struct ibv_cq_ex *ex)
{
	return current(ex).queue & DV_EFA_CQE_RECV_QUEUE;
}

DEFINE_READER(enum ibv_wc_opcode, opcode,
	      opcode_of(cq_of(ex)->current->flags, current_is_receive(ex)))
DEFINE_READER(uint32_t, vendor_err, current(ex).status)
DEFINE_READER(unsigned int, wc_flags, wc_flags_of(cq_of(ex)->current->flags))
DEFINE_READER(uint32_t, byte_len, current_is_receive(ex) ? current(ex).len : 0)
DEFINE_READER(__be32, imm_data, dv_swap32(current(ex).imm))
DEFINE_READER(uint32_t, qp_num, current(ex).qpn)
DEFINE_READER(uint32_t, src_qp, current(ex).src_qpn)
DEFINE_READER(uint32_t, slid, current(ex).src_ah)
DEFINE_READER(uint8_t, zero, 0)

static int read_sgid(struct efadv_cq *dv, union ibv_gid *sgid)
{
	struct efa_cq *cq = CONTAINER_OF(dv, struct efa_cq, dv);

	if (current(&cq->ex).src_ah != DV_EFA_NO_AH)
		return -ENOENT;
	memcpy(sgid, cq->current->src_gid, sizeof(*sgid));
	return 0;
}

static bool is_unsolicited(struct efadv_cq *dv)
{
	return current(&CONTAINER_OF(dv, struct efa_cq, dv)->ex).unsolicited;
}

#define IF_ASKED(field, reader) (wc_flags & IBV_WC_EX_WITH_##field ? (reader) : NULL)

void efa_cq_set_extended_calls(struct efa_cq *cq, uint64_t wc_flags, uint64_t efa_wc_flags)
{
	cq->ex.start_poll = start_poll;
	cq->ex.next_poll = next_poll;
	cq->ex.end_poll = end_poll;
	cq->ex.read_opcode = read_opcode;
	cq->ex.read_vendor_err = read_vendor_err;
	cq->ex.read_wc_flags = read_wc_flags;
	cq->ex.read_byte_len = IF_ASKED(BYTE_LEN, read_byte_len);
	cq->ex.read_imm_data = IF_ASKED(IMM, read_imm_data);
	cq->ex.read_qp_num = IF_ASKED(QP_NUM, read_qp_num);
	cq->ex.read_src_qp = IF_ASKED(SRC_QP, read_src_qp);
	cq->ex.read_slid = IF_ASKED(SLID, read_slid);
	cq->ex.read_sl = IF_ASKED(SL, read_zero);
	cq->ex.read_dlid_path_bits = IF_ASKED(DLID_PATH_BITS, read_zero);
	cq->dv.wc_read_sgid = efa_wc_flags & EFADV_WC_EX_WITH_SGID ? read_sgid : NULL;
	cq->dv.wc_is_unsolicited =
		efa_wc_flags & EFADV_WC_EX_WITH_IS_UNSOLICITED ? is_unsolicited : NULL;
}
