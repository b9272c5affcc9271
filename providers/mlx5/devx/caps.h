/* SPDX-License-Identifier: BSD-2-Clause */
/* What only the firmware can tell of a device. All of it is zero if the firmware is not asked. */
#ifndef MLX5_DEVX_CAPS_H
#define MLX5_DEVX_CAPS_H

#include <infiniband/mlx5dv_recent.h>

struct firmware_caps {
	uint64_t object_types; /* a bit for each enum object_type */
	uint64_t dc_requester_reads, dc_responder_reads;
	struct recent_mlx5dv_ooo_recv_wrs_caps unordered;
	uint32_t sched_flags; /* the MLX5DV_SCHED_ELEM_ATTR_FLAGS_* that work */
	uint8_t log_qpn_block;
	uint8_t lag_ports;
	bool lag_affinity;
	bool changes_lag_port, changes_udp_port; /* of a QP in RTS */
	bool reports_data_in_order;
	bool has_qp_extension;
	bool has_sched_nodes, schedules_qps;
};

struct mlx5_context;

void learn_firmware_caps(struct mlx5_context *context);
void add_pci_atomics(struct ibv_context *context, struct ibv_device_attr_ex *attr);
/* IBV_ODP_SUPPORT_* */
uint32_t query_dc_odp(struct ibv_context *context);

#endif
