/* SPDX-License-Identifier: BSD-2-Clause */
/* What an EFA device reads from and writes to its rings. */
#ifndef DVERBS_EFA_FORMAT_H
#define DVERBS_EFA_FORMAT_H

#include <dverbs/hw/base.h>

/* What the formats can hold, whatever the device reports. */
enum {
	DV_EFA_WQE_SIZE = 64,
	DV_EFA_WIDE_WQE_SIZE = 128,
	DV_EFA_MAX_SEND_SGE = 2,
	DV_EFA_MAX_RDMA_SGE = 1,
	DV_EFA_MAX_INLINE = 32,
	DV_EFA_WIDE_MAX_INLINE = 80,
	DV_EFA_MAX_RECV_LEN = 0xffff,
	DV_EFA_LKEY_MASK = 0xffffff,
	DV_EFA_NO_AH = 0xffff,
	DV_EFA_BATCH_UNIT = 64, /* max_tx_batch counts in these bytes */
	DV_EFA_UD_PREFIX = 40,	/* a UD payload lands this far into the receive buffer */
};

enum dv_efa_op {
	DV_EFA_OP_SEND = 0,
	DV_EFA_OP_READ = 1,
	DV_EFA_OP_WRITE = 2,
};

enum {
	DV_EFA_CTRL1_OP_MASK = 0x0f,
	DV_EFA_CTRL1_IMM = 0x10,
	DV_EFA_CTRL1_INLINE = 0x20,
	DV_EFA_CTRL1_META = 0x80,

	DV_EFA_CTRL2_PHASE = 0x01, /* 0 on the first lap of the ring */
	DV_EFA_CTRL2_FIRST = 0x04,
	DV_EFA_CTRL2_LAST = 0x08,
	DV_EFA_CTRL2_COMPLETE = 0x10,

	DV_EFA_CTRL3_BURST = 0x01,
	DV_EFA_CTRL3_HINT_MASK = 0x03,
};

/* A local buffer or, with an rkey, the far end of a read or write. */
struct dv_efa_span {
	dv_le32 len;
	dv_le32 key;
	dv_le64 addr;
};

/* A send descriptor. A queue uses either the first 64 bytes or all 128; unused bytes are zero. */
struct dv_efa_wqe {
	dv_le16 req_id;
	uint8_t ctrl1;
	uint8_t ctrl2;
	dv_le16 dest_qpn;
	dv_le16 count; /* bytes if inline, else spans */
	dv_le32 imm;
	dv_le16 ah;
	uint8_t ctrl3;
	uint8_t reserved0;
	dv_le32 qkey;
	uint8_t reserved1[6];
	dv_le16 req_id_high[3]; /* bits 63:16, with 64-bit request ids */
	__extension__ union {
		struct dv_efa_span local[DV_EFA_MAX_SEND_SGE];
		uint8_t bytes[DV_EFA_WIDE_MAX_INLINE];
		struct {
			struct dv_efa_span remote;
			union {
				struct dv_efa_span local;
				uint8_t bytes[DV_EFA_WIDE_MAX_INLINE];
			};
		} rdma;
	};
};
static_assert(offsetof(struct dv_efa_wqe, imm) == 8, "the immediate opens the second word");
static_assert(offsetof(struct dv_efa_wqe, qkey) == 16, "the Q_Key opens the third word");
static_assert(offsetof(struct dv_efa_wqe, req_id_high) == 26, "id bits keep their place in a word");
static_assert(offsetof(struct dv_efa_wqe, bytes) == 32, "inline sends start at byte 32");
static_assert(offsetof(struct dv_efa_wqe, rdma.bytes) == 48, "inline writes start at byte 48");
static_assert(sizeof(struct dv_efa_wqe) == DV_EFA_WIDE_WQE_SIZE, "a wide descriptor");

#define DV_EFA_RECV_FIRST (UINT32_C(1) << 30)
#define DV_EFA_RECV_LAST (UINT32_C(1) << 31)

/* One buffer of a receive. A request runs up to the descriptor marked LAST. */
struct dv_efa_recv {
	dv_le64 addr;
	dv_le16 req_id;
	dv_le16 len;
	dv_le32 lkey_ctrl;
};
static_assert(sizeof(struct dv_efa_recv) == 16, "a receive descriptor");

enum {
	DV_EFA_CQE_PHASE = 0x01, /* 1 on the first lap of the ring */
	DV_EFA_CQE_SEND_QUEUE = 0x02,
	DV_EFA_CQE_RECV_QUEUE = 0x04,
	DV_EFA_CQE_QUEUE_MASK = 0x06,
	DV_EFA_CQE_IMM = 0x08,
	DV_EFA_CQE_OP_SHIFT = 4,
	DV_EFA_CQE_OP_MASK = 0x70,
	DV_EFA_CQE_UNSOLICITED = 0x80,

	DV_EFA_SHORT_CQE_SIZE = 16,
	DV_EFA_CQE_SIZE = 32,
};

/* A completion. The device writes flags last. A short entry ends before len_high. */
struct dv_efa_cqe {
	dv_le16 req_id;
	uint8_t status;
	uint8_t flags;
	dv_le16 qpn;
	__extension__ union {
		dv_le16 req_id_high[3]; /* send queue */
		struct {
			dv_le16 len;
			dv_le16 src_ah;
			dv_le16 src_qpn;
		} recv;
	};
	dv_le32 imm;
	union {
		dv_le16 len_high;    /* write with immediate */
		uint8_t src_gid[16]; /* if src_ah is DV_EFA_NO_AH and the CQ asked for it */
	};
};
static_assert(offsetof(struct dv_efa_cqe, imm) == 12, "the immediate ends a short entry");
static_assert(sizeof(struct dv_efa_cqe) == DV_EFA_CQE_SIZE, "a full completion entry");

enum dv_efa_status {
	DV_EFA_OK = 0,
	DV_EFA_FLUSHED = 1,
	DV_EFA_INTERNAL_ERROR = 2,
	DV_EFA_UNSUPPORTED_OP = 3,
	DV_EFA_BAD_AH = 4,
	DV_EFA_BAD_LKEY = 5,
	DV_EFA_TOO_LONG = 6,
	DV_EFA_BAD_RKEY = 7,
	DV_EFA_REMOTE_ABORT = 8,
	DV_EFA_BAD_DEST_QP = 9,
	DV_EFA_RNR = 10,
	DV_EFA_RECV_TOO_SHORT = 11,
	DV_EFA_BAD_RESPONSE = 12,
	DV_EFA_PEER_WENT_SILENT = 13,
	DV_EFA_UNKNOWN_TO_PEER = 14,
	DV_EFA_PEER_UNREACHABLE = 15,
	DV_EFA_FEATURE_MISMATCH = 18,
};

/* The CQ doorbell. The send and receive doorbells take a plain 16-bit producer count. */
#define DV_EFA_CQ_DB_CONSUMED_MASK UINT32_C(0xffff)
#define DV_EFA_CQ_DB_EVENTS_SHIFT 29
#define DV_EFA_CQ_DB_EVENTS_MASK (UINT32_C(3) << DV_EFA_CQ_DB_EVENTS_SHIFT)
#define DV_EFA_CQ_DB_ARM (UINT32_C(1) << 31)

#endif
