/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs status for each NIC's own completion code, as the stock providers report it. */
#ifndef COMMON_WC_STATUS_H
#define COMMON_WC_STATUS_H

#include <infiniband/verbs.h>

#include <dverbs/hw/efa_format.h>
#include <dverbs/hw/mlx5_format.h>

static inline enum ibv_wc_status dv_efa_wc_status(uint8_t status)
{
	switch (status) {
	case DV_EFA_OK:
		return IBV_WC_SUCCESS;
	case DV_EFA_FLUSHED:
		return IBV_WC_WR_FLUSH_ERR;
	case DV_EFA_INTERNAL_ERROR:
	case DV_EFA_UNSUPPORTED_OP:
	case DV_EFA_BAD_AH:
		return IBV_WC_LOC_QP_OP_ERR;
	case DV_EFA_BAD_LKEY:
		return IBV_WC_LOC_PROT_ERR;
	case DV_EFA_TOO_LONG:
		return IBV_WC_LOC_LEN_ERR;
	case DV_EFA_BAD_RKEY:
		return IBV_WC_REM_ACCESS_ERR;
	case DV_EFA_REMOTE_ABORT:
		return IBV_WC_REM_ABORT_ERR;
	case DV_EFA_BAD_DEST_QP:
		return IBV_WC_REM_INV_RD_REQ_ERR;
	case DV_EFA_RNR:
		return IBV_WC_RNR_RETRY_EXC_ERR;
	case DV_EFA_RECV_TOO_SHORT:
	case DV_EFA_FEATURE_MISMATCH:
		return IBV_WC_REM_INV_REQ_ERR;
	case DV_EFA_BAD_RESPONSE:
		return IBV_WC_BAD_RESP_ERR;
	case DV_EFA_PEER_WENT_SILENT:
	case DV_EFA_PEER_UNREACHABLE:
		return IBV_WC_RESP_TIMEOUT_ERR;
	case DV_EFA_UNKNOWN_TO_PEER:
		return IBV_WC_REM_OP_ERR;
	default:
		return IBV_WC_GENERAL_ERR;
	}
}

static inline enum ibv_wc_status dv_mlx5_wc_status(uint8_t syndrome)
{
	switch (syndrome) {
	case DV_MLX5_ERR_LOCAL_LENGTH:
		return IBV_WC_LOC_LEN_ERR;
	case DV_MLX5_ERR_LOCAL_QP_OP:
		return IBV_WC_LOC_QP_OP_ERR;
	case DV_MLX5_ERR_LOCAL_PROTECTION:
		return IBV_WC_LOC_PROT_ERR;
	case DV_MLX5_ERR_FLUSHED:
		return IBV_WC_WR_FLUSH_ERR;
	case DV_MLX5_ERR_BIND:
		return IBV_WC_MW_BIND_ERR;
	case DV_MLX5_ERR_BAD_RESPONSE:
		return IBV_WC_BAD_RESP_ERR;
	case DV_MLX5_ERR_LOCAL_ACCESS:
		return IBV_WC_LOC_ACCESS_ERR;
	case DV_MLX5_ERR_REMOTE_INVALID:
		return IBV_WC_REM_INV_REQ_ERR;
	case DV_MLX5_ERR_REMOTE_ACCESS:
		return IBV_WC_REM_ACCESS_ERR;
	case DV_MLX5_ERR_REMOTE_OP:
		return IBV_WC_REM_OP_ERR;
	case DV_MLX5_ERR_RETRIES:
		return IBV_WC_RETRY_EXC_ERR;
	case DV_MLX5_ERR_RNR_RETRIES:
		return IBV_WC_RNR_RETRY_EXC_ERR;
	case DV_MLX5_ERR_ABORTED:
		return IBV_WC_REM_ABORT_ERR;
	default:
		return IBV_WC_GENERAL_ERR;
	}
}

#endif
