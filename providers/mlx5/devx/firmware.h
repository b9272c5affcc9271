/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The firmware commands that the provider sends by itself. Commands and replies are strings of
 * bits, most significant first; Linux's mlx5_ifc.h is the reference. Sizes are in bytes.
 */
#ifndef MLX5_DEVX_FIRMWARE_H
#define MLX5_DEVX_FIRMWARE_H

#include <stdint.h>

/* A field is named by its first bit and its width. */
#define FIELD(first, width) ((first) << 8 | (width))

static inline uint64_t get_field(const void *message, uint32_t field)
{
	const uint32_t first = field >> 8, end = first + (field & 0xff);
	const uint8_t *bytes = message;
	uint64_t value = 0;

	for (uint32_t bit = first; bit < end; bit++)
		value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

/* The field must still be zero. Bits of @value that do not fit are dropped. */
static inline void set_field(void *message, uint32_t field, uint64_t value)
{
	const uint32_t first = field >> 8, end = first + (field & 0xff);
	uint8_t *bytes = message;

	for (uint32_t bit = end; bit-- > first; value >>= 1)
		bytes[bit / 8] |= (value & 1) << (7 - bit % 8);
}

enum firmware_opcode {
	FW_QUERY_HCA_CAP = 0x100,
	FW_CREATE_MKEY = 0x200,
	FW_CREATE_QP = 0x500,
	FW_RST2INIT_QP = 0x502,
	FW_RTR2RTS_QP = 0x504,
	FW_RTS2RTS_QP = 0x505,
	FW_SQERR2RTS_QP = 0x506,
	FW_2RST_QP = 0x50a,
	FW_QUERY_QP = 0x50b,
	FW_SQD2RTS_QP = 0x50c,
	FW_INIT2INIT_QP = 0x50e,
	FW_QUERY_DCT = 0x713,
	FW_QUERY_LAG = 0x842,
	FW_CREATE_TIR = 0x900,
	FW_CREATE_FLOW_TABLE = 0x930,
	FW_CREATE_FLOW_GROUP = 0x933,
	FW_SET_FLOW_TABLE_ENTRY = 0x936,
	FW_ALLOC_FLOW_COUNTER = 0x939,
	FW_ALLOC_PACKET_REFORMAT = 0x93d,
	FW_CREATE_GENERAL_OBJECT = 0xa00,
	FW_MODIFY_GENERAL_OBJECT = 0xa01,
};

/* Every command and every reply starts with a header. */
enum {
	HEADER_SIZE = 16,
	COMMAND_OPCODE = FIELD(0, 16),
	COMMAND_MODIFIER = FIELD(0x30, 16),
	REPLY_STATUS = FIELD(0, 8),
	REPLY_SYNDROME = FIELD(0x20, 32),
	QUEUE_NUMBER = FIELD(0x48, 24), /* also of a key or a table */
};

/* QUERY_HCA_CAP. Its reply is a header and then a page. */
enum caps_page {
	PAGE_GENERAL = 0,
	PAGE_ODP = 2,
	PAGE_ATOMIC = 3,
	PAGE_QOS = 0xc,
	PAGE_GENERAL_2 = 0x20,
};

#define CAP(first, width) FIELD(8 * HEADER_SIZE + (first), width)

enum {
	CAPS_REPLY_SIZE = HEADER_SIZE + 4096,

	GENERAL_HAS_PAGE_2 = CAP(0x20, 1),
	GENERAL_DATA_IN_ORDER = CAP(0x62, 1),
	GENERAL_QP_EXTENSION = CAP(0x122, 1),
	GENERAL_LOG_DC_REQUESTER_READS = CAP(0x12a, 6),
	GENERAL_LOG_DC_RESPONDER_READS = CAP(0x13a, 6),
	GENERAL_RTS_UDP_PORT = CAP(0x151, 1),
	GENERAL_RTS_LAG_PORT = CAP(0x152, 1),
	GENERAL_HAS_QOS = CAP(0x21b, 1),
	GENERAL_LAG_AFFINITY = CAP(0x278, 1),
	GENERAL_LAG_PORTS = CAP(0x27c, 4),
	GENERAL_UNORDERED_UD = CAP(0x330, 1),
	GENERAL_UNORDERED_UC = CAP(0x331, 1),
	GENERAL_UNORDERED_XRC = CAP(0x332, 1),
	GENERAL_UNORDERED_DC = CAP(0x333, 1),
	GENERAL_UNORDERED_RC = CAP(0x334, 1),
	GENERAL_OBJECT_TYPES = CAP(0x400, 64),

	GENERAL_2_LOG_QPN_BLOCK = CAP(0x93, 5),

	/* Send, receive, write, read, atomics and SRQ: the verbs bits, in reverse order. */
	ODP_DC_OPERATIONS = CAP(0x100, 6),

	ATOMIC_PCI_FETCH_ADD = CAP(0x280, 16),
	ATOMIC_PCI_SWAP = CAP(0x290, 16),
	ATOMIC_PCI_COMPARE_SWAP = CAP(0x2a0, 16),

	QOS_SQ_SCHEDULING = CAP(0x8, 1),
	QOS_BANDWIDTH_SHARE = CAP(0x9, 1),
	QOS_RATE_LIMIT = CAP(0xa, 1),
	QOS_QP_SCHEDULING = CAP(0x21, 1),
	QOS_HAS_LEAVES = CAP(0x10b, 1),
	QOS_HAS_NODES = CAP(0x10f, 1),
	QOS_HAS_WEIGHTED_ROUND_ROBIN = CAP(0x11f, 1),
};

/* QUERY_QP, QUERY_DCT and QUERY_LAG */
enum {
	QP_REPLY_SIZE = 272,
	QP_LAG_PORT = FIELD(0xc4, 4), /* also in a transition */
	QP_DATA_IN_ORDER = FIELD(0x11a, 1),
	DCT_REPLY_SIZE = 128,
	DCT_DATA_IN_ORDER = FIELD(0x9d, 1),
	LAG_STATE = FIELD(0x5d, 3),
	LAG_ACTIVE_PORT_2 = FIELD(0x74, 4),
	LAG_ACTIVE_PORT_1 = FIELD(0x7c, 4),
};

/* INIT2INIT_QP and RTS2RTS_QP. A QP_SETS_ bit says that the transition changes that field. */
enum {
	TRANSITION_SIZE = 464,
	QP_HAS_EXTENSION = FIELD(0x40, 1),
	QP_SETS_LAG_PORT = FIELD(0x90, 1),
	QP_UDP_PORT = FIELD(0x290, 16),
	QP_SETS_UDP_PORT = FIELD(0x87d, 1),
	QP_SETS_LEAVES = FIELD(0x87e, 1),
	QP_SETS_STREAM = FIELD(0x87f, 1),
	QP_STREAM = FIELD(0x890, 16),
	QP_REQUESTER_LEAF = FIELD(0x8a0, 32),
	QP_RESPONDER_LEAF = FIELD(0x8c0, 32),
};

/* CREATE_MKEY */
enum {
	MKEY_COMMAND_SIZE = 272,
	MKEY_IS_FREE = FIELD(0x81, 1),
	MKEY_TAKES_UMR = FIELD(0x90, 1),
	MKEY_LOCAL_READ = FIELD(0x95, 1),
	MKEY_ACCESS_MODE = FIELD(0x96, 2),
	MKEY_QPN = FIELD(0xa0, 24),
	MKEY_REMOTE_INVALIDATE = FIELD(0xe7, 1),
	MKEY_PD = FIELD(0xe8, 24),
	MKEY_ENTRIES = FIELD(0x220, 32),

	ACCESS_MODE_KLM = 2,
	ANY_QPN = 0xffffff,
};

/* General objects. The type goes into the modifier, and is also a bit of GENERAL_OBJECT_TYPES. */
enum object_type {
	OBJECT_FLOW_METER = 0xa,
	OBJECT_FLOW_SAMPLER = 0x20,
	OBJECT_ASO_FLOW_METER = 0x24,
	OBJECT_ASO_FIRST_HIT = 0x25,
	OBJECT_SCHEDULING_ELEMENT = 0x26,
	OBJECT_RESERVED_QPNS = 0x2c,
	OBJECT_ASO_CONNECTION = 0x31,
	OBJECT_AH_MAPPING = 0x3a,
};

enum {
	OBJECT_ID = FIELD(0x40, 32),
	OBJECT_LOG_COUNT = FIELD(0x63, 5),

	RESERVED_QPNS_SIZE = 32,

	AH_MAPPING_SIZE = 80,
	AH_MAPPING_QPN = FIELD(0xe0, 32),
	AH_MAPPING_PRIORITY = FIELD(0x164, 4),
	AH_MAPPING_GID_INDEX = FIELD(0x1e4, 8),
	AH_MAPPING_GID_BYTE = 64,

	ELEMENT_SIZE = 144,
	ELEMENT_SETS = FIELD(0x80, 64), /* MLX5DV_SCHED_ELEM_ATTR_FLAGS_* */
	ELEMENT_HIERARCHY = FIELD(0xc0, 8),
	ELEMENT_KIND = FIELD(0x180, 8),
	ELEMENT_PARENT = FIELD(0x1c0, 32),
	ELEMENT_BANDWIDTH_SHARE = FIELD(0x220, 32),
	ELEMENT_MAX_BANDWIDTH = FIELD(0x240, 32),

	HIERARCHY_NIC = 3,
	KIND_NODE = 0,
	KIND_LEAF = 4,
};

/* What only an export needs to know of flow steering's objects. */
enum {
	FLOW_ENTRY_INDEX = FIELD(0x100, 32), /* in the command */
	TIR_ADDRESS_HIGH = FIELD(0x8, 24),
	TIR_ADDRESS_MIDDLE = FIELD(0x40, 8),
	TIR_ADDRESS_LOW = FIELD(0x60, 32),
};

#endif
