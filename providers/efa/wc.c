/* SPDX-License-Identifier: BSD-2-Clause */
/* Serves the ibv_wc_read_* calls of an extended CQ. */
#include "cq.h"

static const struct dv_efa_cqe *current(struct ibv_cq_ex *cq)
{
	return ((struct efa_cq *)cq)->current;
}

static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *cq)
{
	return efa_cqe_opcode(current(cq), efa_cqe_is_receive(current(cq)));
}

static uint32_t read_vendor_err(struct ibv_cq_ex *cq)
{
	return current(cq)->status;
}

static unsigned int read_wc_flags(struct ibv_cq_ex *cq)
{
	return current(cq)->flags & DV_EFA_CQE_IMM ? IBV_WC_WITH_IMM : 0;
}

static uint32_t read_byte_len(struct ibv_cq_ex *cq)
{
	return efa_cqe_is_receive(current(cq)) ? efa_cqe_received_bytes(current(cq)) : 0;
}

static __be32 read_imm_data(struct ibv_cq_ex *cq)
{
	return dv_swap32(current(cq)->imm);
}

static uint32_t read_qp_num(struct ibv_cq_ex *cq)
{
	return current(cq)->qpn;
}

static uint32_t read_src_qp(struct ibv_cq_ex *cq)
{
	return current(cq)->recv.src_qpn;
}

static uint32_t read_slid(struct ibv_cq_ex *cq)
{
	return current(cq)->recv.src_ah;
}

static uint8_t read_zero(struct ibv_cq_ex *cq)
{
	return 0;
}

static int read_sgid(struct efadv_cq *dv, union ibv_gid *sgid)
{
	const struct dv_efa_cqe *cqe = CONTAINER_OF(dv, struct efa_cq, dv)->current;

	if (cqe->recv.src_ah != DV_EFA_NO_AH)
		return -ENOENT;
	memcpy(sgid, cqe->src_gid, sizeof(*sgid));
	return 0;
}

static bool is_unsolicited(struct efadv_cq *dv)
{
	return CONTAINER_OF(dv, struct efa_cq, dv)->current->flags & DV_EFA_CQE_UNSOLICITED;
}

#define IF_ASKED(field, reader) (wc_flags & IBV_WC_EX_WITH_##field ? (reader) : NULL)

void efa_cq_set_readers(struct efa_cq *cq, uint64_t wc_flags, uint64_t efa_wc_flags)
{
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
