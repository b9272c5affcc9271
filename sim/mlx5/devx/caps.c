/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands that name no object: capabilities, the port and its addresses. */
#include "devx.h"

enum {
	PAGE_GENERAL = 0x00,
	PAGE_PAGING = 0x02,
	PAGE_ATOMIC = 0x03,
	PAGE_ROCE = 0x04,
	PAGE_QOS = 0x0c,
	PAGE_GENERAL_2 = 0x20,
	LAST_PAGE = 0x25,

	ALL_ATOMICS = 0xf,	 /* compare-and-swap and add, plain and masked */
	SIZES_4_AND_8 = 4 | 8,	 /* a bit for each power of two */
	PCI_SIZES_4_AND_8 = 0x3, /* the same, from 4 */
	ROCE_1_AND_2 = 0x5,
	ROCE_UDP_PORT = 4791,
	FIRST_SOURCE_PORT = 0xc000,
	PAGES_ALL_BUT_RECEIVES = 0x2f,
};

/* A field of a reply, counted from the end of its header. */
struct value {
	uint16_t offset;
	uint8_t width;
	uint64_t value;
};

#define TELL(command, values) tell(command, values, ARRAY_SIZE(values))

static int tell(struct mlx5_command *command, const struct value *values, size_t count)
{
	for (size_t i = 0; i < count; i++)
		mlx5_set(command->out + HEADER_SIZE, FIELD(values[i].offset, values[i].width),
			 values[i].value);
	return 0;
}

static unsigned int log2_of(uint64_t value)
{
	return 63 - __builtin_clzll(value);
}

/* The comments give each field's name in the Linux headers. What is left out, the model lacks. */
static int tell_general(struct mlx5_command *command)
{
	const struct mlx5_device *device = command->device;
	const struct ib_uverbs_query_device_resp *limits = &device->base.attr.base;
	const struct value values[] = {
		{ 0x020, 1, device->extras },			 /* hca_cap_2 */
		{ 0x030, 16, device->base.index },		 /* vhca_id */
		{ 0x062, 1, true },				 /* qp_data_in_order */
		{ 0x080, 8, log2_of(MLX5_MAX_RING) },		 /* log_max_srq_sz */
		{ 0x088, 8, log2_of(MLX5_MAX_RING) },		 /* log_max_qp_sz */
		{ 0x09b, 5, log2_of(device->max_qp) },		 /* log_max_qp */
		{ 0x0a3, 1, device->ece },			 /* ece_support */
		{ 0x0ab, 5, log2_of(limits->max_srq) },		 /* log_max_srq */
		{ 0x0c8, 8, log2_of(MLX5_MAX_CQ_RING) },	 /* log_max_cq_sz */
		{ 0x0db, 5, log2_of(limits->max_cq) },		 /* log_max_cq */
		{ 0x0e8, 2, 3 },				 /* relaxed_ordering_{write,read} */
		{ 0x0ea, 6, log2_of(limits->max_mr) },		 /* log_max_mkey */
		{ 0x0f8, 1, true },				 /* dump_fill_mkey */
		{ 0x100, 8, MLX5_MAX_INDIRECTION },		 /* max_indirection */
		{ 0x108, 1, true },				 /* fixed_buffer_size */
		{ 0x119, 1, true },				 /* null_mkey */
		{ 0x11a, 6, MLX5_LOG_MAX_KEY_ENTRIES },		 /* log_max_klm_list_size */
		{ 0x122, 1, true },				 /* qpc_extension */
		{ 0x12a, 6, log2_of(device->dc_rd_atomic) },	 /* log_max_ra_req_dc */
		{ 0x13a, 6, log2_of(device->dc_rd_atomic) },	 /* log_max_ra_res_dc */
		{ 0x14a, 6, log2_of(MLX5_MAX_RD_ATOMIC) },	 /* log_max_ra_req_qp */
		{ 0x151, 1, device->roce },			 /* rts2rts_qp_udp_sport */
		{ 0x152, 1, device->bond },			 /* rts2rts_lag_tx_port_affinity */
		{ 0x15a, 6, log2_of(MLX5_MAX_RD_ATOMIC) },	 /* log_max_ra_res_qp */
		{ 0x1a8, 1, device->device_memory != 0 },	 /* device_memory */
		{ 0x1ab, 5, limits->local_ca_ack_delay },	 /* local_ca_ack_delay */
		{ 0x1b6, 2, device->roce },			 /* port_type */
		{ 0x1b8, 8, 1 },				 /* num_ports */
		{ 0x1c3, 5, log2_of(MLX5_MAX_MESSAGE) },	 /* log_max_msg */
		{ 0x1c8, 3, device->ooo_dp ? 7 : 0 },		 /* dp_ordering_ooo_rw_* */
		{ 0x1fc, 4, device->cqe_version },		 /* cqe_version */
		{ 0x200, 1, device->compact_av },		 /* compact_address_vector */
		{ 0x208, 1, !device->atomics },			 /* umr_modify_atomic_disabled */
		{ 0x20c, 1, device->scatter_to_cqe },		 /* dc_req_scat_data_cqe */
		{ 0x214, 1, true },				 /* wq_signature */
		{ 0x215, 1, device->scatter_to_cqe },		 /* sctr_data_cqe */
		{ 0x21a, 1, device->dc },			 /* dct */
		{ 0x21b, 1, device->extras },			 /* qos */
		{ 0x21d, 1, device->roce && !device->roce_off }, /* roce */
		{ 0x21e, 1, device->atomics },			 /* atomic */
		{ 0x220, 3, 7 },				 /* cq_{oi,resize,moderation} */
		{ 0x22c, 1, true },				 /* cd */
		{ 0x23c, 4, 0xf },				 /* xrc, ud, uc, rc */
		{ 0x258, 8, log2_of(DV_MLX5_UAR_SIZE) },	 /* log_pg_sz */
		{ 0x260, 1, device->blueflame },		 /* bf */
		{ 0x26b, 5, log2_of(MLX5_REGISTER_SIZE) },	 /* log_bf_reg_size */
		{ 0x278, 1, device->bond },			 /* lag_tx_port_affinity */
		{ 0x27c, 4, device->bond ? 2 : 0 },		 /* num_lag_ports */
		{ 0x290, 16, MLX5_MAX_WQE_SIZE },		 /* max_wqe_sz_sq */
		{ 0x2b0, 16, MLX5_MAX_RECV_SIZE },		 /* max_wqe_sz_rq */
		{ 0x2d0, 16, MLX5_MAX_WQE_SIZE },		 /* max_wqe_sz_sq_dc */
		{ 0x32b, 5, log2_of(limits->max_pd) },		 /* log_max_pd */
		{ 0x330, 5, device->ooo_dp ? 0x1f : 0 },	 /* dp_ordering_ooo_all_* */
		{ 0x380, 1, true },				 /* basic_cyclic_rcv_wqe */
		{ 0x383, 5, log2_of(limits->max_srq) },		 /* log_max_rmp */
		{ 0x3db, 5, log2_of(MLX5_MAX_RING) },		 /* log_max_wq_sz */
		{ 0x400, 64, device->extras ? MLX5_EXTRA_TYPES : 0 }, /* general_obj_types */
		{ 0x463, 5, 15 },				      /* log_max_uctx */
		{ 0x46b, 5, log2_of(MLX5_MAX_UMEMS) },		      /* log_max_umem */
		{ 0x4c0, 32, device->clock_khz / 1000 },	      /* device_frequency_mhz */
		{ 0x4e0, 32, device->clock_khz },		      /* device_frequency_khz */
		{ 0x58b, 5, device->dci_streams }, /* log_max_dci_stream_channels */
		{ 0x593, 5, device->dci_streams }, /* log_max_dci_errored_streams */
	};

	/* gid_table_size and pkey_table_size stay 0, which stands for 8 and 128. */
	return TELL(command, values);
}

static int tell_atomics(struct mlx5_command *command)
{
	uint64_t on_pci = command->device->pci_atomics ? PCI_SIZES_4_AND_8 : 0;
	const struct value values[] = {
		{ 0x040, 2, 1 },	      /* atomic_req_8B_endianness_mode: the host's */
		{ 0x046, 1, true },	      /* supported_atomic_req_8B_endianness_mode_1 */
		{ 0x090, 16, ALL_ATOMICS },   /* atomic_operations */
		{ 0x0b0, 16, SIZES_4_AND_8 }, /* atomic_size_qp */
		{ 0x0d0, 16, SIZES_4_AND_8 }, /* atomic_size_dc */
		{ 0x280, 16, on_pci },	      /* fetch_add_pci_atomic */
		{ 0x290, 16, on_pci },	      /* swap_pci_atomic */
		{ 0x2a0, 16, on_pci },	      /* compare_swap_pci_atomic */
	};

	return command->device->atomics ? TELL(command, values) : 0;
}

static int tell_roce(struct mlx5_command *command)
{
	const struct value values[] = {
		{ 0x04, 1, true },		 /* sw_r_roce_src_udp_port */
		{ 0x8c, 4, 3 },			 /* l3_type: IPv4 and IPv6 */
		{ 0x98, 8, ROCE_1_AND_2 },	 /* roce_version */
		{ 0xb0, 16, ROCE_UDP_PORT },	 /* r_roce_dest_udp_port */
		{ 0xc0, 16, UINT16_MAX },	 /* r_roce_max_src_udp_port */
		{ 0xd0, 16, FIRST_SOURCE_PORT }, /* r_roce_min_src_udp_port */
		{ 0xf0, 16, command->device->base.port.legacy.gid_tbl_len },
	};

	return command->device->roce ? TELL(command, values) : 0;
}

static int tell_paging(struct mlx5_command *command)
{
	const struct value values[] = {
		{ 0x080, 6, 0x3f },		      /* rc_odp_caps */
		{ 0x0c0, 1, true },		      /* ud_odp_caps: send */
		{ 0x0e0, 6, PAGES_ALL_BUT_RECEIVES }, /* xrc_odp_caps */
		{ 0x100, 6, PAGES_ALL_BUT_RECEIVES }, /* dc_odp_caps */
	};

	return command->device->odp ? TELL(command, values) : 0;
}

static int tell_qos(struct mlx5_command *command)
{
	const struct value values[] = {
		{ 0x000, 1, true }, /* packet_pacing */
		{ 0x008, 4, 0xf },  /* nic_{sq_scheduling,bw_share,rate_limit}, packet_pacing_uid */
		{ 0x021, 1, true }, /* nic_qp_scheduling */
		{ 0x100, 16, 0x11 }, /* nic_element_type: arbiters and groups of queues */
		{ 0x110, 16, 0x01 }, /* nic_tsar_type: weighted round robin */
	};

	return command->device->extras ? TELL(command, values) : 0;
}

static int tell_general_2(struct mlx5_command *command)
{
	const struct value values[] = {
		{ 0x093, 5, MLX5_LOG_RESERVED_QPNS }, /* log_reserved_qpn_granularity */
	};

	return command->device->extras ? TELL(command, values) : 0;
}

/* The low bit of the modifier asks for the current values, and here those are the highest too. */
static int query_capabilities(struct mlx5_command *command)
{
	switch (mlx5_get_within(command, IN_MODIFIER, "op_mod", 0, 2 * LAST_PAGE + 1) / 2) {
	case PAGE_GENERAL:
		return tell_general(command);
	case PAGE_PAGING:
		return tell_paging(command);
	case PAGE_ATOMIC:
		return tell_atomics(command);
	case PAGE_ROCE:
		return tell_roce(command);
	case PAGE_QOS:
		return tell_qos(command);
	case PAGE_GENERAL_2:
		return tell_general_2(command);
	default:
		return 0;
	}
}

static int query_port(struct mlx5_command *command)
{
	const struct sim_device *device = &command->device->base;
	const struct ib_uverbs_query_port_resp *port = &device->port.legacy;
	const struct value values[] = {
		{ 0x103, 1, command->device->vf }, /* grh_required */
		{ 0x110, 4, port->phys_state },
		{ 0x118, 4, port->state },
		{ 0x11c, 4, port->state },
		{ 0x140, 64, dv_swap64(device->attr.base.sys_image_guid) },
		{ 0x180, 64, dv_swap64(device->attr.base.node_guid) }, /* of the port */
		{ 0x1c0, 64, dv_swap64(device->attr.base.node_guid) },
		{ 0x200, 32, port->port_cap_flags },
		{ 0x300, 16, port->lid },
		{ 0x31b, 5, port->subnet_timeout },
		{ 0x320, 16, port->sm_lid },
	};

	mlx5_get_within(command, FIELD(0x4c, 4), "port_num", 0, SIM_PORT);
	return TELL(command, values);
}

static int query_roce_address(struct mlx5_command *command)
{
	const struct sim_device *device = &command->device->base;
	uint64_t index = mlx5_get_within(command, FIELD(0x40, 16), "roce_address_index", 0,
					 device->port.legacy.gid_tbl_len - 1);
	const struct sim_gid *gid = &device->gids[index % SIM_MAX_GIDS];
	bool in_udp = gid->type == IB_UVERBS_GID_TYPE_ROCE_V2;
	const struct value values[] = {
		{ 0xd4, 4, in_udp && !mlx5_gid_is_ipv4(gid->raw) }, /* roce_l3_type */
		{ 0xd8, 8, in_udp ? 2 : 0 },			    /* roce_version */
	};

	if (!command->device->roce)
		return mlx5_refuse(command, STATUS_BAD_PARAMETER, "the port is InfiniBand");
	if (index >= SIM_MAX_GIDS || sim_gid_is_empty(gid->raw))
		return 0;
	memcpy(command->out + HEADER_SIZE, gid->raw, sizeof(gid->raw));
	mlx5_port_mac(command->device, command->out + HEADER_SIZE + 0x90 / 8);
	return TELL(command, values);
}

/* The ports of a bond are both up, so each sends its own traffic. */
static int query_bond(struct mlx5_command *command)
{
	if (command->device->bond) {
		mlx5_set(command->out, FIELD(0x5d, 3), 1); /* lag_state */
		mlx5_set(command->out, FIELD(0x74, 4), 2); /* tx_remap_affinity_2 */
		mlx5_set(command->out, FIELD(0x7c, 4), 1); /* tx_remap_affinity_1 */
	}
	return 0;
}

static int do_nothing(struct mlx5_command *command)
{
	return 0;
}

const struct mlx5_operation mlx5_general_operations[] = {
	{ "QUERY_HCA_CAP", OP_QUERY_HCA_CAP, MLX5_GENERAL, query_capabilities,
	  .out_size = CAPS_SIZE },
	{ "QUERY_HCA_VPORT_CONTEXT", OP_QUERY_HCA_VPORT_CONTEXT, MLX5_GENERAL, query_port,
	  .out_size = 0x80 },
	{ "QUERY_ROCE_ADDRESS", OP_QUERY_ROCE_ADDRESS, MLX5_GENERAL, query_roce_address,
	  .out_size = 0x30 },
	{ "QUERY_LAG", OP_QUERY_LAG, .method = MLX5_GENERAL, .run = query_bond },
	{ "NOP", OP_NOP, .method = MLX5_GENERAL, .run = do_nothing },
	{ 0 },
};
