/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the firmware's capability pages. A page that cannot be read offers nothing. */
#include "devx.h"

/* Leaves no text, as the call that asks goes on without the page. */
static bool read_page(struct ibv_context *context, enum caps_page page,
		      uint8_t reply[CAPS_REPLY_SIZE])
{
	const int saved_errno = errno;
	uint8_t command[HEADER_SIZE] = { 0 };
	int err;

	set_field(command, COMMAND_OPCODE, FW_QUERY_HCA_CAP);
	/* The low bit asks for what is turned on, and not for what the hardware could do. */
	set_field(command, COMMAND_MODIFIER, page << 1 | 1);
	memset(reply, 0, CAPS_REPLY_SIZE);
	err = try_general(context,
			  &(struct exchange){ command, sizeof(command), reply, CAPS_REPLY_SIZE });
	errno = saved_errno;
	return !err;
}

/* A QP's own ring is twice its depth then. XRC and DC receive from SRQs, which need no more. */
static struct recent_mlx5dv_ooo_recv_wrs_caps unordered_depths(const void *page, uint32_t most)
{
	const uint32_t half = most > 1 ? most / 2 : most;

	return (struct recent_mlx5dv_ooo_recv_wrs_caps){
		.max_rc = get_field(page, GENERAL_UNORDERED_RC) ? half : 0,
		.max_uc = get_field(page, GENERAL_UNORDERED_UC) ? half : 0,
		.max_ud = get_field(page, GENERAL_UNORDERED_UD) ? half : 0,
		.max_xrc = get_field(page, GENERAL_UNORDERED_XRC) ? most : 0,
		.max_dct = get_field(page, GENERAL_UNORDERED_DC) ? most : 0,
	};
}

static void learn_scheduling(struct firmware_caps *caps, const void *page)
{
	caps->schedules_qps = get_field(page, QOS_QP_SCHEDULING);
	caps->has_sched_nodes = get_field(page, QOS_HAS_NODES) && get_field(page, QOS_HAS_LEAVES) &&
				get_field(page, QOS_HAS_WEIGHTED_ROUND_ROBIN);
	if (!get_field(page, QOS_SQ_SCHEDULING))
		return;
	if (get_field(page, QOS_BANDWIDTH_SHARE))
		caps->sched_flags |= MLX5DV_SCHED_ELEM_ATTR_FLAGS_BW_SHARE;
	if (get_field(page, QOS_RATE_LIMIT))
		caps->sched_flags |= MLX5DV_SCHED_ELEM_ATTR_FLAGS_MAX_AVG_BW;
}

void learn_firmware_caps(struct mlx5_context *context)
{
	struct ibv_context *ibv = &context->base.ibv;
	uint8_t page[CAPS_REPLY_SIZE];
	bool has_qos;

	if (!read_page(ibv, PAGE_GENERAL, page))
		return;
	context->caps = (struct firmware_caps){
		.object_types = get_field(page, GENERAL_OBJECT_TYPES),
		.dc_requester_reads = UINT64_C(1)
				      << get_field(page, GENERAL_LOG_DC_REQUESTER_READS),
		.dc_responder_reads = UINT64_C(1)
				      << get_field(page, GENERAL_LOG_DC_RESPONDER_READS),
		.unordered = unordered_depths(page, context->grant.max_recv_wr),
		.lag_ports = get_field(page, GENERAL_LAG_PORTS),
		.lag_affinity = get_field(page, GENERAL_LAG_AFFINITY),
		.changes_lag_port = get_field(page, GENERAL_RTS_LAG_PORT),
		.changes_udp_port = get_field(page, GENERAL_RTS_UDP_PORT),
		.reports_data_in_order = get_field(page, GENERAL_DATA_IN_ORDER),
		.has_qp_extension = get_field(page, GENERAL_QP_EXTENSION),
	};
	has_qos = get_field(page, GENERAL_HAS_QOS);
	if (get_field(page, GENERAL_HAS_PAGE_2) && read_page(ibv, PAGE_GENERAL_2, page))
		context->caps.log_qpn_block = get_field(page, GENERAL_2_LOG_QPN_BLOCK);
	if (has_qos && read_page(ibv, PAGE_QOS, page))
		learn_scheduling(&context->caps, page);
}

void add_pci_atomics(struct ibv_context *context, struct ibv_device_attr_ex *attr)
{
	struct ibv_pci_atomic_caps *pci = &attr->pci_atomic_caps;
	uint8_t page[CAPS_REPLY_SIZE];

	if (!read_page(context, PAGE_ATOMIC, page))
		return;
	pci->fetch_add = get_field(page, ATOMIC_PCI_FETCH_ADD);
	pci->swap = get_field(page, ATOMIC_PCI_SWAP);
	pci->compare_swap = get_field(page, ATOMIC_PCI_COMPARE_SWAP);
	/* Done as PCI atomics, both verbs operations are atomic for the CPU too. */
	if (attr->orig_attr.atomic_cap == IBV_ATOMIC_HCA &&
	    pci->fetch_add & pci->compare_swap & IBV_PCI_ATOMIC_OPERATION_8_BYTE_SIZE_SUP)
		attr->orig_attr.atomic_cap = IBV_ATOMIC_GLOB;
}

uint32_t query_dc_odp(struct ibv_context *context)
{
	uint8_t page[CAPS_REPLY_SIZE];
	uint32_t operations, flags = 0;

	if (!read_page(context, PAGE_ODP, page))
		return 0;
	operations = get_field(page, ODP_DC_OPERATIONS);
	for (uint32_t flag = IBV_ODP_SUPPORT_SRQ_RECV; flag; flag >>= 1, operations >>= 1)
		flags |= operations & 1 ? flag : 0;
	return flags;
}
