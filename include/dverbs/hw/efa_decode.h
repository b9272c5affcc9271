/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The decoder of EFA completion entries, for the provider, the direct API and GPU kernels. A field
 * that the caller does not use is never loaded.
 */
#ifndef DVERBS_EFA_DECODE_H
#define DVERBS_EFA_DECODE_H

#include <dverbs/hw/efa_format.h>

struct dv_efa_completion {
	uint32_t queue; /* DV_EFA_CQE_SEND_QUEUE or _RECV_QUEUE, unless the entry is garbled */
	uint32_t op;	/* enum dv_efa_op */
	uint32_t status;
	uint32_t qpn;
	uint32_t req_id;
	uint64_t id_high; /* of a send with a 64-bit id: its bits 63:16, in place */
	/* Of a receive. */
	bool has_imm, unsolicited;
	uint32_t len;
	uint32_t imm;
	uint32_t src_qpn, src_ah;
};

/* Only a write, in an entry of full size, has more than 16 bits of it. */
DV_HW_INLINE uint32_t dv_efa_received_len(const struct dv_efa_cqe *cqe, bool has_high_half)
{
	return cqe->recv.len | (has_high_half ? (uint32_t)cqe->len_high << 16 : 0);
}

/*
 * Call it only after the phase bit has been seen and a barrier has followed. @size is the entry's:
 * a short one lacks the high half of a write's length.
 */
DV_HW_INLINE struct dv_efa_completion dv_efa_decode(const struct dv_efa_cqe *cqe, size_t size)
{
	struct dv_efa_completion done;
	uint64_t qpn_and_id;

	__builtin_memcpy(&qpn_and_id, (const char *)cqe + offsetof(struct dv_efa_cqe, qpn), 8);
	done.queue = cqe->flags & DV_EFA_CQE_QUEUE_MASK;
	done.op = (cqe->flags & DV_EFA_CQE_OP_MASK) >> DV_EFA_CQE_OP_SHIFT;
	done.status = cqe->status;
	done.qpn = cqe->qpn;
	done.req_id = cqe->req_id;
	done.id_high = qpn_and_id & ~UINT64_C(0xffff);
	done.has_imm = cqe->flags & DV_EFA_CQE_IMM;
	done.unsolicited = cqe->flags & DV_EFA_CQE_UNSOLICITED;
	done.len = dv_efa_received_len(cqe,
				       size > DV_EFA_SHORT_CQE_SIZE && done.op == DV_EFA_OP_WRITE);
	done.imm = cqe->imm;
	done.src_qpn = cqe->recv.src_qpn;
	done.src_ah = cqe->recv.src_ah;
	return done;
}

/*
 * An entry's summary is its first 8 bytes as one load gives them. They hold the request id, the
 * status, the phase bit and the QP number, so one compare tells a success of a known queue.
 */
DV_HW_INLINE uint64_t dv_efa_summary(uint16_t req_id, uint8_t status, uint8_t flags, uint16_t qpn)
{
	return req_id | (uint64_t)status << 16 | (uint64_t)flags << 24 | (uint64_t)qpn << 32;
}

DV_HW_INLINE uint32_t dv_efa_summary_flags(uint64_t summary)
{
	return (uint8_t)(summary >> 24);
}

DV_HW_INLINE uint32_t dv_efa_summary_qpn(uint64_t summary)
{
	return (uint16_t)(summary >> 32);
}

#endif
