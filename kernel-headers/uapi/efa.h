/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The driver data of the EFA kernel driver, ABI version 1. Most of its structs have grown since
 * Linux 5.10, so this header stands in for <rdma/efa-abi.h> as a whole.
 */
#ifndef DVERBS_UAPI_EFA_H
#define DVERBS_UAPI_EFA_H

#include <uapi/uverbs.h>

enum {
	UAPI_EFA_ABI_VERSION = 1,
	UAPI_EFA_PCI_VENDOR = 0x1d0f,
};

enum {
	UAPI_EFA_KNOWS_TX_BATCH = 1 << 0,
	UAPI_EFA_KNOWS_MIN_SQ_WR = 1 << 1,
};

struct uapi_efa_context_cmd {
	uint32_t known_limits;
	uint8_t reserved[4];
};
static_assert(sizeof(struct uapi_efa_context_cmd) == 8, "context command");

enum {
	UAPI_EFA_UDATA_QUERY_DEVICE = 1 << 0,
	UAPI_EFA_UDATA_CREATE_AH = 1 << 1,
};

struct uapi_efa_context_resp {
	uint32_t comp_mask;
	uint32_t udata_commands;
	uint16_t sub_cqs_per_cq;
	uint16_t inline_buf_size;
	uint32_t max_llq_size; /* bytes */
	uint16_t max_tx_batch; /* 64-byte units */
	uint16_t min_sq_wr;
	uint16_t inline_buf_size_ex;
	uint8_t reserved[2];
};
static_assert(offsetof(struct uapi_efa_context_resp, max_tx_batch) == 16, "context reply");
static_assert(sizeof(struct uapi_efa_context_resp) == 24, "context reply");

enum {
	UAPI_EFA_CAP_READ = 1 << 0,
	UAPI_EFA_CAP_RNR_RETRY = 1 << 1,
	UAPI_EFA_CAP_CQ_EVENTS = 1 << 2,
	UAPI_EFA_CAP_CQ_SGID = 1 << 3,
	UAPI_EFA_CAP_DATA_POLLING_128 = 1 << 4,
	UAPI_EFA_CAP_WRITE = 1 << 5,
	UAPI_EFA_CAP_UNSOLICITED_WRITE_RECV = 1 << 6,
	UAPI_EFA_CAP_CQ_EXT_MEM = 1 << 7,
	UAPI_EFA_CAP_COMP_CNTR = 1 << 8,
	UAPI_EFA_CAP_REQ_ID_64 = 1 << 9,
};

struct uapi_efa_device_resp {
	uint32_t comp_mask;
	uint32_t max_sq_wr;
	uint32_t max_rq_wr;
	uint16_t max_sq_sge;
	uint16_t max_rq_sge;
	uint32_t max_rdma_size;
	uint32_t caps;
};
static_assert(sizeof(struct uapi_efa_device_resp) == 24, "device reply");

struct uapi_efa_pd_resp {
	uint32_t comp_mask;
	uint16_t pdn;
	uint8_t reserved[2];
};
static_assert(sizeof(struct uapi_efa_pd_resp) == 8, "PD reply");

struct uapi_efa_ah_resp {
	uint32_t comp_mask;
	uint16_t ahn;
	uint8_t reserved[2];
};
static_assert(sizeof(struct uapi_efa_ah_resp) == 8, "AH reply");

enum {
	UAPI_EFA_CQ_CHANNEL = 1 << 0,
	UAPI_EFA_CQ_SGID = 1 << 1,
	UAPI_EFA_CQ_REQ_ID_64 = 1 << 2,
};

struct uapi_efa_cq_cmd {
	uint32_t comp_mask;
	uint32_t entry_size;
	uint16_t num_sub_cqs;
	uint8_t flags;
	uint8_t reserved[5];
};
static_assert(sizeof(struct uapi_efa_cq_cmd) == 16, "CQ command");

enum {
	UAPI_EFA_CQ_RESP_DOORBELL = 1 << 0,
};

struct uapi_efa_cq_resp {
	uint32_t comp_mask;
	uint8_t reserved0[4];
	uint64_t ring_key;
	uint64_t ring_size;
	uint16_t cqn;
	uint8_t reserved1[2];
	uint32_t db_offset;
	uint64_t db_key;
};
static_assert(offsetof(struct uapi_efa_cq_resp, db_offset) == 28, "CQ reply");
static_assert(sizeof(struct uapi_efa_cq_resp) == 40, "CQ reply");

enum {
	UAPI_EFA_QP_TYPE_SRD = 0,
};

enum {
	UAPI_EFA_QP_UNSOLICITED_WRITE_RECV = 1 << 0,
	UAPI_EFA_QP_REQ_ID_64 = 1 << 1,
};

struct uapi_efa_qp_cmd {
	uint32_t comp_mask;
	uint32_t rq_ring_size; /* bytes */
	uint32_t sq_ring_size; /* bytes */
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl;
	uint8_t reserved[5];
};
static_assert(sizeof(struct uapi_efa_qp_cmd) == 24, "QP command");

/* Keys are mmap offsets on the command fd; each offset lies inside the page that its key maps. */
struct uapi_efa_qp_resp {
	uint32_t comp_mask;
	uint32_t rq_db_offset;
	uint32_t sq_db_offset;
	uint32_t llq_offset;
	uint64_t rq_key;
	uint64_t rq_size;
	uint64_t rq_db_key;
	uint64_t sq_db_key;
	uint64_t llq_key;
	uint16_t send_sub_cq;
	uint16_t recv_sub_cq;
	uint8_t reserved[4];
};
static_assert(offsetof(struct uapi_efa_qp_resp, send_sub_cq) == 56, "QP reply");
static_assert(sizeof(struct uapi_efa_qp_resp) == 64, "QP reply");

enum {
	UAPI_EFA_METHOD_MR_QUERY = UAPI_DRIVER_NS,
};

enum {
	UAPI_EFA_ATTR_MR_HANDLE = UAPI_DRIVER_NS,
	UAPI_EFA_ATTR_MR_VALIDITY,
	UAPI_EFA_ATTR_MR_RECV_IC,
	UAPI_EFA_ATTR_MR_READ_IC,
	UAPI_EFA_ATTR_MR_RDMA_RECV_IC,
};

enum {
	UAPI_EFA_MR_RECV_IC_VALID = 1 << 0,
	UAPI_EFA_MR_READ_IC_VALID = 1 << 1,
	UAPI_EFA_MR_RDMA_RECV_IC_VALID = 1 << 2,
};

enum {
	UAPI_EFA_ATTR_CNTR_COMP_BUFFER = UAPI_DRIVER_NS,
	UAPI_EFA_ATTR_CNTR_ERR_BUFFER,
};

#endif
