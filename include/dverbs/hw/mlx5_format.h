/* SPDX-License-Identifier: BSD-2-Clause */
/* What a ConnectX device reads from and writes to its rings, doorbell records and UAR pages. */
#ifndef DVERBS_MLX5_FORMAT_H
#define DVERBS_MLX5_FORMAT_H

#include <dverbs/hw/base.h>

/*
 * A send WQE starts on a block and is a run of segments, measured in units: control; then the XRC
 * segment or an address vector; remote address; atomic operands; data. At the end of the ring it
 * goes on at the start, at any block boundary, even inside inline data.
 */
enum {
	DV_MLX5_BLOCK_SHIFT = 6,
	DV_MLX5_BLOCK_SIZE = 64,
	DV_MLX5_UNIT_SIZE = 16,
	DV_MLX5_BLOCK_UNITS = 4,
	DV_MLX5_MAX_UNITS = 63,		/* the size field has six bits */
	DV_MLX5_MAX_READ_UNITS = 32,	/* the device takes no longer RDMA read */
	DV_MLX5_INDEX_MASK = 0xffff,	/* WQE indices and counters wrap here, whatever the ring */
	DV_MLX5_NUMBER_MASK = 0xffffff, /* QP, SRQ and CQ numbers, user and consumer indices */
	DV_MLX5_ATOMIC_SIZE = 8,
	DV_MLX5_GRH_SIZE = 40, /* a UD payload lands this far into the receive buffer */
};

enum dv_mlx5_op {
	DV_MLX5_OP_NOP = 0x00,
	DV_MLX5_OP_SEND_INV = 0x01,
	DV_MLX5_OP_WRITE = 0x08,
	DV_MLX5_OP_WRITE_IMM = 0x09,
	DV_MLX5_OP_SEND = 0x0a,
	DV_MLX5_OP_SEND_IMM = 0x0b,
	DV_MLX5_OP_TSO = 0x0e,
	DV_MLX5_OP_READ = 0x10,
	DV_MLX5_OP_CMP_SWAP = 0x11,
	DV_MLX5_OP_FETCH_ADD = 0x12,
	DV_MLX5_OP_MASKED_CMP_SWAP = 0x14,
	DV_MLX5_OP_MASKED_FETCH_ADD = 0x15,
	DV_MLX5_OP_SET_PSV = 0x20,
	DV_MLX5_OP_UMR = 0x25, /* changes a memory key: window binds and local invalidation */
	DV_MLX5_OP_MMO = 0x2f,
};

enum {
	DV_MLX5_CTRL_SOLICITED = 0x02,
	DV_MLX5_CTRL_SIGNALED = 0x08,
	DV_MLX5_CTRL_FENCE_MASK = 0xe0,
	DV_MLX5_CTRL_SMALL_FENCE = 0x20, /* waits for an earlier UMR */
	DV_MLX5_CTRL_FENCE = 0x80,	 /* waits for earlier reads and atomics */
};

struct dv_mlx5_ctrl {
	dv_be32 index_op;  /* modifier 31:24, index of the first block 23:8, opcode 7:0 */
	dv_be32 qpn_units; /* QP number 31:8, units 5:0, this segment included */
	uint8_t signature;
	uint8_t stream[2]; /* DCI stream, high byte first */
	uint8_t flags;
	dv_be32 imm; /* or the key to invalidate or change */
};
static_assert(offsetof(struct dv_mlx5_ctrl, flags) == 11, "flags end the third word");
static_assert(sizeof(struct dv_mlx5_ctrl) == DV_MLX5_UNIT_SIZE, "a control segment");

struct dv_mlx5_xrc {
	dv_be32 srqn;
	uint8_t reserved[12];
};
static_assert(sizeof(struct dv_mlx5_xrc) == DV_MLX5_UNIT_SIZE, "an XRC segment");

/* In dest: the vector has all 48 bytes. Without it, it ends after rlid. */
#define DV_MLX5_AV_FULL (UINT32_C(1) << 31)

enum {
	DV_MLX5_AV_SHORT_SIZE = 16,
	DV_MLX5_AV_GRH = 1 << 30,
	DV_MLX5_AV_GID_INDEX_SHIFT = 20,
	DV_MLX5_AV_FLOW_LABEL_MASK = 0xfffff,
};

/* The destination of a UD or DC request. */
struct dv_mlx5_av {
	union {
		dv_be32 qkey;
		dv_be64 dc_key;
	};
	dv_be32 dest;	   /* QP or DCT number */
	uint8_t rate_sl;   /* static rate 7:4; service level 3:0, on RoCE 3:1 */
	uint8_t path_bits; /* low bits of the source LID */
	dv_be16 rlid;	   /* on RoCE v2, the UDP source port */
	uint8_t reserved[4];
	uint8_t rmac[6];
	uint8_t traffic_class;
	uint8_t hop_limit;
	dv_be32 grh_gid_flow; /* GRH flag (InfiniBand only), source GID index, flow label */
	uint8_t rgid[16];
};
static_assert(offsetof(struct dv_mlx5_av, reserved) == DV_MLX5_AV_SHORT_SIZE, "the short form");
static_assert(offsetof(struct dv_mlx5_av, rgid) == 32, "the GID fills the last unit");
static_assert(sizeof(struct dv_mlx5_av) == 48, "control and vector make one block");

struct dv_mlx5_remote {
	dv_be64 addr;
	dv_be32 rkey;
	dv_be32 reserved;
};
static_assert(sizeof(struct dv_mlx5_remote) == DV_MLX5_UNIT_SIZE, "a remote-address segment");

struct dv_mlx5_atomic {
	dv_be64 swap_add;
	dv_be64 compare; /* ignored by fetch-and-add */
};
static_assert(sizeof(struct dv_mlx5_atomic) == DV_MLX5_UNIT_SIZE, "an atomic segment");

/* In len: the bytes themselves follow this word, padded to a whole unit. */
#define DV_MLX5_INLINE (UINT32_C(1) << 31)

enum {
	DV_MLX5_INLINE_HEADER = 4,
	DV_MLX5_END_LKEY = 0x100, /* ends a receive's list before the end of its slot */
};

/* A local buffer, and an entry of a UMR's list. A length of 0 stands for 2 GiB. */
struct dv_mlx5_data {
	dv_be32 len;
	dv_be32 lkey;
	dv_be64 addr;
};
static_assert(sizeof(struct dv_mlx5_data) == DV_MLX5_UNIT_SIZE, "a data segment");

/* A UMR is control, dv_mlx5_umr, dv_mlx5_mkey, then data segments padded to a whole block. */
enum {
	DV_MLX5_UMR_CHECK_QPN = 0x08,
	DV_MLX5_UMR_LIST_OFFSET = 0x10,
	DV_MLX5_UMR_CHECK_FREE = 0x20,
	DV_MLX5_UMR_INLINE = 0x80,
};

/* Which fields of the key a UMR changes. */
enum {
	DV_MLX5_UMR_SET_LEN = 1 << 0,
	DV_MLX5_UMR_SET_START = 1 << 6,
	DV_MLX5_UMR_SET_TAG = 1 << 13,
	DV_MLX5_UMR_SET_QPN = 1 << 14,
	DV_MLX5_UMR_SET_LOCAL_WRITE = 1 << 18,
	DV_MLX5_UMR_SET_REMOTE_READ = 1 << 19,
	DV_MLX5_UMR_SET_REMOTE_WRITE = 1 << 20,
	DV_MLX5_UMR_SET_ATOMIC = 1 << 21,
	DV_MLX5_UMR_SET_FREE = 1 << 29,
};

struct dv_mlx5_umr {
	uint8_t flags;
	uint8_t reserved0[3];
	dv_be16 list_units;
	dv_be16 list_offset;
	dv_be64 set;
	uint8_t reserved1[32];
};
static_assert(offsetof(struct dv_mlx5_umr, set) == 8, "the mask is the second word");
static_assert(sizeof(struct dv_mlx5_umr) == 48, "control and UMR segment make one block");

enum {
	DV_MLX5_MKEY_FREE = 0x40,

	DV_MLX5_MKEY_LOCAL_READ = 0x04,
	DV_MLX5_MKEY_LOCAL_WRITE = 0x08,
	DV_MLX5_MKEY_REMOTE_READ = 0x10,
	DV_MLX5_MKEY_REMOTE_WRITE = 0x20,
	DV_MLX5_MKEY_ATOMIC = 0x40,

	DV_MLX5_MKEY_ANY_QP = 0xffffff,
};

struct dv_mlx5_mkey {
	uint8_t state;
	uint8_t reserved0;
	uint8_t access;
	uint8_t reserved1;
	dv_be32 qpn_tag; /* the QP that may use the key 31:8, the key's low byte 7:0 */
	uint8_t reserved2[8];
	dv_be64 start;
	dv_be64 len;
	uint8_t reserved3[32];
};
static_assert(offsetof(struct dv_mlx5_mkey, start) == 16, "the range is the second unit");
static_assert(sizeof(struct dv_mlx5_mkey) == DV_MLX5_BLOCK_SIZE, "a key context");

enum {
	DV_MLX5_UMR_REPEAT = 0x400, /* where a data segment has its key */
};

/* Opens a UMR's list of interleaved buffers. Each round takes some bytes from each in turn. */
struct dv_mlx5_repeat {
	dv_be32 round_len;
	dv_be32 marker; /* DV_MLX5_UMR_REPEAT */
	dv_be32 rounds;
	uint8_t reserved[2];
	dv_be16 count; /* of the strides that follow */
};
static_assert(sizeof(struct dv_mlx5_repeat) == DV_MLX5_UNIT_SIZE, "a repeat segment");

struct dv_mlx5_stride {
	dv_be16 stride; /* from one round's bytes to the next one's */
	dv_be16 len;
	dv_be32 lkey;
	dv_be64 addr;
};
static_assert(sizeof(struct dv_mlx5_stride) == DV_MLX5_UNIT_SIZE, "an interleaved buffer");

/* Opens each slot of an SRQ; data segments follow. The device walks the links from slot 0. */
struct dv_mlx5_srq_link {
	uint8_t reserved0[2];
	dv_be16 next;
	uint8_t signature;
	uint8_t reserved1[11];
};
static_assert(sizeof(struct dv_mlx5_srq_link) == DV_MLX5_UNIT_SIZE, "an SRQ link");

/* Opens each receive of a QP that was created with WQE signatures. */
struct dv_mlx5_recv_signature {
	uint8_t reserved0[4];
	uint8_t signature;
	uint8_t reserved1[11];
};
static_assert(sizeof(struct dv_mlx5_recv_signature) == DV_MLX5_UNIT_SIZE, "a signature segment");

/* The high half of op_own. */
enum dv_mlx5_cqe_kind {
	DV_MLX5_CQE_SENT = 0,
	DV_MLX5_CQE_RECV_WRITE_IMM = 1,
	DV_MLX5_CQE_RECV = 2,
	DV_MLX5_CQE_RECV_IMM = 3,
	DV_MLX5_CQE_RECV_INV = 4,
	DV_MLX5_CQE_RESIZED = 5, /* the last entry of a ring that was replaced */
	DV_MLX5_CQE_SEND_ERROR = 13,
	DV_MLX5_CQE_RECV_ERROR = 14,
	DV_MLX5_CQE_UNUSED = 15, /* what software fills a new ring with */
};

enum {
	DV_MLX5_CQE_OWNER = 0x01, /* 0 on the first lap of the ring */
	DV_MLX5_CQE_SOLICITED = 0x02,
	DV_MLX5_CQE_SCATTER_32 = 0x04, /* the payload is in the entry's first 32 bytes */
	DV_MLX5_CQE_SCATTER_64 = 0x08, /* the payload is in the 64 bytes before the entry */
	DV_MLX5_CQE_FORMAT_MASK = 0x0c,
	DV_MLX5_CQE_COMPRESSED = 0x0c,
	DV_MLX5_CQE_KIND_SHIFT = 4,
	DV_MLX5_CQE_PLAIN_RECEIVES =
		0x30, /* the bits of the kinds from RECV_WRITE_IMM to RECV_IMM */

	DV_MLX5_CQE_SIZE = 64,
	DV_MLX5_WIDE_CQE_SIZE = 128, /* the entry is the second half of such a slot */
};

enum {
	/* in flags_src_qp */
	DV_MLX5_CQE_SL_SHIFT = 24,
	DV_MLX5_CQE_ROCE_IPV4 = 1 << 25, /* the IPv4 header ends the 40 GRH bytes */
	DV_MLX5_CQE_GRH = 1 << 28,
	DV_MLX5_CQE_GRH_MASK = 3 << 28,

	/* in checks */
	DV_MLX5_CQE_L3_OK = 0x02,
	DV_MLX5_CQE_L4_OK = 0x04,

	/* in headers */
	DV_MLX5_CQE_L3_MASK = 0x0c,
	DV_MLX5_CQE_L3_IPV4 = 0x08,
};

enum dv_mlx5_syndrome {
	DV_MLX5_ERR_LOCAL_LENGTH = 0x01,
	DV_MLX5_ERR_LOCAL_QP_OP = 0x02,
	DV_MLX5_ERR_LOCAL_PROTECTION = 0x04,
	DV_MLX5_ERR_FLUSHED = 0x05,
	DV_MLX5_ERR_BIND = 0x06,
	DV_MLX5_ERR_BAD_RESPONSE = 0x10,
	DV_MLX5_ERR_LOCAL_ACCESS = 0x11,
	DV_MLX5_ERR_REMOTE_INVALID = 0x12,
	DV_MLX5_ERR_REMOTE_ACCESS = 0x13,
	DV_MLX5_ERR_REMOTE_OP = 0x14,
	DV_MLX5_ERR_RETRIES = 0x15,
	DV_MLX5_ERR_RNR_RETRIES = 0x16,
	DV_MLX5_ERR_ABORTED = 0x22,
};

/* With DV_MLX5_ERR_ABORTED: the SRQ slot was not used, and the sender will try again. */
enum {
	DV_MLX5_VENDOR_PAGE_FAULT = 0x93,
	DV_MLX5_VENDOR_BAD_PSN = 0x99,
};

/*
 * A completion. The device writes op_own last. An error entry lacks the fields
 * before user_index, and imm, len and timestamp.
 */
struct dv_mlx5_cqe {
	__extension__ union {
		uint8_t payload[32];
		struct {
			uint8_t reserved0[17];
			uint8_t path_bits;
			uint8_t reserved1[4];
			dv_be16 slid;
			dv_be32 flags_src_qp;
			uint8_t checks;
			uint8_t headers;
			dv_be16 vlan;
		};
	};
	dv_be32 user_index; /* with version 0 entries, the SRQ number or 0 */
	dv_be32 imm;	    /* or the invalidated key, or the P_Key index */
	uint8_t reserved2[4];
	dv_be32 len;
	__extension__ union {
		dv_be64 timestamp;
		struct {
			uint8_t reserved3[6];
			uint8_t vendor_syndrome;
			uint8_t syndrome;
		};
	};
	dv_be32 op_qpn;	 /* opcode of a send WQE or flow tag 31:24, QP number 23:0 */
	dv_be16 counter; /* a send WQE's index, the count of earlier receives, or an SRQ slot */
	uint8_t signature;
	uint8_t op_own;
};
static_assert(offsetof(struct dv_mlx5_cqe, slid) == 22, "the source LID is at byte 22");
static_assert(offsetof(struct dv_mlx5_cqe, user_index) == 32, "a short payload ends here");
static_assert(offsetof(struct dv_mlx5_cqe, len) == 44, "the length is at byte 44");
static_assert(offsetof(struct dv_mlx5_cqe, syndrome) == 55, "the syndrome is at byte 55");
static_assert(sizeof(struct dv_mlx5_cqe) == DV_MLX5_CQE_SIZE, "a completion");

/* A doorbell record is two big-endian 32-bit words in host memory. */
enum {
	DV_MLX5_RECORD_RECV = 0, /* QP and SRQ: receives posted, 16 bits */
	DV_MLX5_RECORD_SEND = 1, /* QP: blocks posted, 16 bits */

	DV_MLX5_RECORD_CONSUMED = 0, /* CQ: entries polled, 24 bits */
	DV_MLX5_RECORD_ARM = 1,	     /* CQ: sequence, solicited flag, entries polled */

	DV_MLX5_ARM_SOLICITED = 1 << 24,
	DV_MLX5_ARM_SEQUENCE_SHIFT = 28,
	DV_MLX5_ARM_SEQUENCE_MASK = 3,
};

/*
 * A UAR is a page of write-only registers. The CQ register takes the arm word, then the CQ number.
 * A send register has two halves, used in turn; each takes the first 8 bytes of the last WQE or,
 * as BlueFlame, a whole WQE.
 */
enum {
	DV_MLX5_UAR_SIZE = 4096,
	DV_MLX5_UAR_CQ_REGISTER = 0x20,
	DV_MLX5_UAR_SEND_REGISTERS = 0x800,
	DV_MLX5_UAR_REGISTER_SLOTS = 4, /* kernel register indices count these per UAR */
	DV_MLX5_UAR_USABLE_REGISTERS = 2,
};

#endif
