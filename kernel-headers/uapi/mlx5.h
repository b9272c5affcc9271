/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The driver data of the mlx5 kernel driver: the system's headers, plus what kernels after 5.10
 * added. A struct that has grown since then has a stand-in here, which is the one to use.
 */
#ifndef DVERBS_UAPI_MLX5_H
#define DVERBS_UAPI_MLX5_H

#include <uapi/uverbs.h>

#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

enum {
	UAPI_MLX5_PCI_VENDOR = 0x15b3,
	UAPI_MLX5_NO_USER_INDEX = 0xffffff,
};

/* In the comp_mask of mlx5_ib_alloc_ucontext_resp. */
enum {
	UAPI_MLX5_CONTEXT_REAL_TIME_TS = 1 << 4,
	UAPI_MLX5_CONTEXT_MKEY_UPDATE_TAG = 1 << 5,
};

/* The page number that mmap takes for an mlx5_ib_mmap_cmd and the index of a page. */
static inline uint64_t uapi_mlx5_mmap_page(uint32_t command, uint32_t index)
{
	return (index & 0xff) | command << 8 | (uint64_t)(index >> 8) << 16;
}

/* The read-only page of MLX5_IB_MMAP_CLOCK_INFO, under a sequence lock. */
struct uapi_mlx5_clock_page {
	uint32_t sequence; /* odd while the kernel updates the page */
	uint32_t reserved;
	uint64_t nsec;
	uint64_t cycles;
	uint64_t frac;
	uint32_t mult;
	uint32_t shift;
	uint64_t mask;
	uint64_t overflow_period;
};
static_assert(sizeof(struct uapi_mlx5_clock_page) == 56, "clock page");

struct uapi_mlx5_register {
	uint32_t value;
	uint32_t mask;
};

/* Stands in for mlx5_ib_query_device_resp. */
struct uapi_mlx5_device_resp {
	uint32_t comp_mask;
	uint32_t response_length;
	struct mlx5_ib_tso_caps tso;
	struct mlx5_ib_rss_caps rss;
	struct mlx5_ib_cqe_comp_caps cqe_compression;
	struct mlx5_packet_pacing_caps pacing;
	uint32_t multi_packet_wqes;
	uint32_t flags;
	struct mlx5_ib_sw_parsing_caps sw_parsing;
	struct mlx5_ib_striding_rq_caps striding_rq;
	uint32_t tunnel_offloads;
	uint8_t max_log_dci_streams;
	uint8_t max_log_errored_dci_streams;
	uint16_t reserved;
	struct uapi_mlx5_register reg_c0;
};
static_assert(offsetof(struct uapi_mlx5_device_resp, flags) == 60, "device reply");
static_assert(sizeof(struct uapi_mlx5_device_resp) == 112, "device reply");

enum {
	UAPI_MLX5_DEVICE_OOO_DP = 1 << 4,    /* in its flags */
	UAPI_MLX5_MODIFY_QP_OOO_DP = 1 << 0, /* in the comp_mask of mlx5_ib_modify_qp */
};

enum {
	UAPI_MLX5_CQ_REAL_TIME_TS = 1 << 2,
};

/* The driver's own attributes start after UHW_IN and UHW_OUT. */
enum {
	UAPI_MLX5_ATTR_CREATE_CQ_UAR_INDEX = UAPI_DRIVER_NS + 2,
};

enum {
	UAPI_MLX5_QP_DCI_STREAMS = 1 << 11,
};

/* Stands in for mlx5_ib_create_qp. */
struct uapi_mlx5_qp_cmd {
	uint64_t buf_addr;
	uint64_t db_addr;
	uint32_t sq_wqe_count; /* 64-byte blocks */
	uint32_t rq_wqe_count;
	uint32_t rq_wqe_shift;
	uint32_t flags;
	uint32_t uidx;
	uint32_t bfreg_index;
	uint64_t access_key; /* of a DCT */
	uint32_t ece_options;
	uint8_t log_dci_streams;
	uint8_t log_errored_dci_streams;
	uint16_t reserved;
};
static_assert(offsetof(struct uapi_mlx5_qp_cmd, access_key) == 40, "QP command");
static_assert(sizeof(struct uapi_mlx5_qp_cmd) == 56, "QP command");

/* Methods of UVERBS_OBJECT_DM. */
enum {
	UAPI_MLX5_METHOD_DM_MAP_OP = UAPI_DRIVER_NS,
	UAPI_MLX5_METHOD_DM_QUERY,
};

enum {
	UAPI_MLX5_ATTR_MAP_OP_HANDLE = UAPI_DRIVER_NS,
	UAPI_MLX5_ATTR_MAP_OP_OP,
	UAPI_MLX5_ATTR_MAP_OP_START_OFFSET,
	UAPI_MLX5_ATTR_MAP_OP_PAGE_INDEX,
};

enum {
	UAPI_MLX5_ATTR_QUERY_DM_HANDLE = UAPI_DRIVER_NS,
	UAPI_MLX5_ATTR_QUERY_DM_START_OFFSET,
	UAPI_MLX5_ATTR_QUERY_DM_PAGE_INDEX,
	UAPI_MLX5_ATTR_QUERY_DM_LENGTH,
};

enum {
	UAPI_MLX5_ATTR_DMABUF_MR_ACCESS = UAPI_DRIVER_NS,
};

enum {
	UAPI_MLX5_DMABUF_DATA_DIRECT = 1 << 0,
};

enum {
	UAPI_MLX5_ATTR_UMEM_PAGE_SIZES = UAPI_DRIVER_NS + 5,
	UAPI_MLX5_ATTR_UMEM_DMABUF_FD,
};

enum {
	UAPI_MLX5_ATTR_VAR_FLAGS = UAPI_DRIVER_NS + 4,
	UAPI_MLX5_VAR_TLP = 1 << 0,
};

/* Methods of UVERBS_OBJECT_DEVICE. */
enum {
	UAPI_MLX5_METHOD_QUERY_PORT = UAPI_DRIVER_NS,
	UAPI_MLX5_METHOD_DATA_DIRECT_PATH,
};

enum {
	UAPI_MLX5_ATTR_QUERY_PORT_NUM = UAPI_DRIVER_NS,
	UAPI_MLX5_ATTR_QUERY_PORT_RESP,
};

enum {
	UAPI_MLX5_ATTR_DATA_DIRECT_PATH = UAPI_DRIVER_NS,
};

struct uapi_mlx5_port_resp {
	uint64_t flags; /* which of the other fields are valid */
	uint16_t vport;
	uint16_t vport_vhca_id;
	uint16_t esw_owner_vhca_id;
	uint16_t reserved;
	uint64_t vport_steering_icm_rx;
	uint64_t vport_steering_icm_tx;
	struct uapi_mlx5_register reg_c0;
};
static_assert(sizeof(struct uapi_mlx5_port_resp) == 40, "port reply");

#endif
