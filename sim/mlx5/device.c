/* SPDX-License-Identifier: BSD-2-Clause */
/* The profiles, what they report, and the table that plugs the model into the core. */
#include "devx/devx.h"

enum {
	MELLANOX_OUI = 0x02c9,
	MAX_SGE = 30,
	UNORDERED_PLACEMENT = 1 << 4, /* in the flags of the driver's device reply */
};

#define SETTING(name, initial, min, max, our_choice, help)                                     \
	{                                                                                      \
#name, offsetof(struct mlx5_device, name), initial, min, max, help, our_choice \
	}

static const struct sim_setting settings[] = {
	SETTING(connectx, 6, 6, 7, false, "the generation of the card"),
	SETTING(roce, 0, 0, 1, false, "1: on Ethernet"),
	SETTING(devx, 1, 0, 1, false, "0: no DEVX, masked atomics or DCI streams"),
	SETTING(dynamic_uar, 1, 0, 1, false, "0: a kernel that has only legacy UARs"),
	SETTING(first_uar, 128, 0, 1 << 23, true, "the page id of a context's first dynamic UAR"),
	SETTING(cqe_version, 1, 0, 1, false, "0: completions carry no user index"),
	SETTING(blueflame, 1, 0, 1, false, "0: a host without write combining"),
	SETTING(scatter_to_cqe, 1, 0, 1, false, "0: no payload is ever put in a completion"),
	SETTING(atomics, 1, 0, 1, false, "0: no atomic operations"),
	SETTING(ece, 1, 0, 1, true, "0: no enhanced connection establishment"),
	SETTING(odp, 1, 0, 1, true, "0: no on-demand paging"),
	SETTING(data_direct, 0, 0, 1, false, "1: a second PCI function for GPU memory"),
	SETTING(clock_khz, 156250, 10000, 1000000, false, "the frequency of the core clock"),
	SETTING(device_memory, 128 << 10, 0, 16 << 20, false, "bytes of memory on the device"),
	SETTING(max_qp, 1 << 17, 1, 1 << 18, false, "QPs on the device"),
	SETTING(dc, 1, 0, 1, false, "0: a card without the DC transport"),
	SETTING(bond, 0, 0, 1, false, "1: bonded ports, on a card that then has no DCTs"),
	SETTING(dc_rd_atomic, 16, 1, 16, true, "reads and atomics that a DCI may have outstanding"),
	SETTING(compact_av, 1, 0, 1, false, "0: no address vector of 16 bytes"),
	SETTING(dci_streams, 4, 0, MLX5_MAX_LOG_STREAMS, true,
		"log2 of a DCI's streams, and of those that may fail; 0: none"),
	SETTING(pci_atomics, 0, 0, 1, true, "1: the card reports PCIe atomics"),
	SETTING(ooo_dp, 0, 0, 1, true, "1: a QP may ask for placement out of order"),
	SETTING(extras, 0, 0, 1, true,
		"1: VARs, packet rates, scheduling and reserved QP numbers exist, without effect"),
	SETTING(late_rdma, 25, 0, 100, true,
		"with a seed, the percentage of responses, and of parts that may be overtaken, "
		"that are late"),
	SETTING(write_delay, 0, 0, 10000000, true,
		"microseconds from the acknowledgement of a write until it is in memory"),
	SETTING(adaptive_routing, 0, 0, 1, false,
		"1: with a seed, RC and DC writes are placed out of order"),
	SETTING(vf, 0, 0, 1, false, "1: a virtual function; on InfiniBand it requires a GRH"),
	SETTING(down, 0, 0, 1, false, "1: the port is down"),
	SETTING(roce_off, 0, 0, 1, false, "1: an Ethernet port on which RoCE is switched off"),
	SETTING(gbps, 200, 10, 400, false, "the speed of the link"),
	SETTING(subnet, 0, 0, 255, false, "the InfiniBand or IP subnet"),
	SETTING(pkey, 0xffff, 0x8001, 0xffff, false,
		"the P_Key of which the port is a full member"),
	SETTING(pkey_index, 0, 0, SIM_MAX_PKEYS - 1, false,
		"its place in the table; above 0, index 0 is a limited member"),
	SETTING(ipv4, 1, 0, 1, false, "0: RoCE without an IPv4 address"),
	SETTING(ipv6, 0, 0, 1, false, "1: RoCE with a routable IPv6 address"),
	SETTING(gid_gap, 0, 0, SIM_MAX_GIDS - 6, false, "empty GIDs after the link-local ones"),
	SETTING(traffic_class, MLX5_NO_TRAFFIC_CLASS, 0, MLX5_NO_TRAFFIC_CLASS, false,
		"the class that sysfs prescribes; 256: none"),
	SETTING(service_levels, 0xffff, 1, 0xffff, false,
		"a bit for each InfiniBand service level that the fabric carries"),
	{ 0 },
};

static const struct sim_profile profiles[] = {
	{ "mlx5", "ConnectX-6, InfiniBand", "" },
	{ "mlx5-roce", "ConnectX-6 Dx, RoCE", "roce=1:clock_khz=1000000:gbps=100" },
	{ "mlx5-cx7", "ConnectX-7, InfiniBand", "connectx=7:clock_khz=1000000:gbps=400" },
	{ "mlx5-cx7-roce", "ConnectX-7, RoCE", "connectx=7:roce=1:clock_khz=1000000:gbps=400" },
	{ 0 },
};

#define FIRMWARE(major, minor, build) ((uint64_t)(major) << 32 | (minor) << 16 | (build))

/* From public ibv_devinfo dumps of the cards. The ConnectX-7's flags are our choice. */
static const struct card {
	uint16_t part;
	uint16_t virtual_part;
	const char *board;
	uint64_t firmware;
	uint32_t device_flags;
} cards[][2] = {
	{ { 4123, 4124, "MT_0000000594", FIRMWARE(20, 37, 1700), 0x21361c36 },
	  { 4125, 4126, "MT_0000000359", FIRMWARE(22, 36, 1010), 0xed721c36 } },
	{ { 4129, 4126, "MT_0000000838", FIRMWARE(28, 39, 2048), 0x21361c36 },
	  { 4129, 4126, "MT_0000000838", FIRMWARE(28, 42, 1000), 0xed721c36 } },
};

static void describe_limits(struct mlx5_device *device, const struct card *card)
{
	device->base.attr.base = (struct ib_uverbs_query_device_resp){
		.fw_ver = card->firmware,
		.vendor_id = MELLANOX_OUI,
		.vendor_part_id = device->base.pci_device,
		.device_cap_flags = card->device_flags,
		.phys_port_cnt = 1,
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(0xfff),
		.max_pd = 1 << 23,
		.max_mr = 1 << 24,
		.max_mw = 1 << 24,
		.max_ah = INT32_MAX,
		.max_cq = 1 << 24,
		.max_cqe = MLX5_MAX_CQ_RING - 1,
		.max_qp = device->max_qp,
		.max_qp_wr = MLX5_MAX_RING,
		.max_sge = MAX_SGE,
		.max_sge_rd = MAX_SGE,
		.max_srq = 1 << 23,
		.max_srq_wr = MLX5_MAX_RING - 1,
		.max_srq_sge = MLX5_MAX_RECV_SIZE / DV_MLX5_UNIT_SIZE - 1,
		.atomic_cap = device->atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
		.max_qp_rd_atom = MLX5_MAX_RD_ATOMIC,
		.max_qp_init_rd_atom = MLX5_MAX_RD_ATOMIC,
		.max_res_rd_atom = device->max_qp * MLX5_MAX_RD_ATOMIC,
		.max_mcast_grp = 1 << 21,
		.max_mcast_qp_attach = 240,
		.max_total_mcast_qp_attach = 240 << 21,
		.max_pkeys = 128,
		.local_ca_ack_delay = 16,
	};
}

static void describe_extensions(struct mlx5_device *device)
{
	const uint32_t paged = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
			       IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
	struct ib_uverbs_ex_query_device_resp *attr = &device->base.attr;

	attr->device_cap_flags_ex = attr->base.device_cap_flags | IBV_DEVICE_PCI_WRITE_END_PADDING;
	attr->timestamp_mask = INT64_MAX;
	attr->hca_core_clock = device->clock_khz;
	attr->cq_moderation_caps.max_cq_moderation_count = 65535;
	attr->cq_moderation_caps.max_cq_moderation_period = 4095;
	attr->max_dm_size = device->device_memory;
	if (device->odp) {
		attr->odp_caps.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT;
		attr->odp_caps.per_transport_caps.rc_odp_caps = paged | IBV_ODP_SUPPORT_RECV;
		attr->odp_caps.per_transport_caps.ud_odp_caps = IBV_ODP_SUPPORT_SEND;
		attr->xrc_odp_caps = paged;
	}
}

static const char *init(struct sim_device *base)
{
	struct mlx5_device *device = mlx5_device(base);
	const struct card *card = &cards[device->connectx - 6][device->roce];

	base->pci_vendor = UAPI_MLX5_PCI_VENDOR;
	base->pci_device = device->vf ? card->virtual_part : card->part;
	base->board_id = card->board;
	base->node_type = IBV_NODE_CA;
	base->comp_vectors = 63;
	list_init(&device->contexts);
	list_init(&device->domains);
	list_init(&device->late_writes);
	list_init(&device->memberships);
	if (!sim_is_power_of_two(device->dc_rd_atomic))
		return "dc_rd_atomic must be a power of two";
	/* Dynamic UARs and DEVX are ioctls. */
	if (!base->ioctl)
		device->dynamic_uar = device->devx = 0;
	if (!device->devx)
		device->dci_streams = device->ooo_dp = device->extras = 0;
	describe_limits(device, card);
	describe_extensions(device);
	return mlx5_port_init(device);
}

static int query_device(struct sim_call *call)
{
	const struct mlx5_device *device = mlx5_device(call->device);
	struct uapi_mlx5_device_resp reply = {
		.response_length = MIN(sizeof(reply), call->udata_out.length),
		.flags = MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD |
			 (device->ooo_dp ? UNORDERED_PLACEMENT : 0),
		.max_log_dci_streams = device->dci_streams,
		.max_log_errored_dci_streams = device->dci_streams,
	};

	if (!sim_udata_in(call, NULL, 0))
		return EINVAL;
	if (device->scatter_to_cqe)
		reply.flags |= MLX5_IB_QUERY_DEV_RESP_FLAGS_SCAT2CQE_DCT;
	return sim_udata_out(call, &reply, sizeof(reply));
}

static const struct sim_command *const commands[] = {
	mlx5_context_commands,
	mlx5_uar_commands,
	mlx5_memory_commands,
	mlx5_window_commands,
	mlx5_cq_commands,
	mlx5_srq_commands,
	mlx5_multicast_commands,
	mlx5_xrc_commands,
	mlx5_devx_commands,
	mlx5_umem_commands,
	mlx5_event_commands,
	mlx5_extra_commands,
	NULL,
};

const struct sim_model sim_mlx5_model = {
	.name = "mlx5",
	.driver = "mlx5_core",
	.driver_id = RDMA_DRIVER_MLX5,
	.abi_version = MLX5_IB_UVERBS_ABI_VERSION,
	.key_tag_bits = 8,
	.profiles = profiles,
	.settings = settings,
	.commands = commands,
	.device_size = sizeof(struct mlx5_device),
	.cq_size = sizeof(struct mlx5_cq),
	.qp_size = sizeof(struct mlx5_qp),

	.init = init,
	.fail = mlx5_fail_device,
	.query_device = query_device,
	.open = mlx5_open,
	.close = mlx5_close,
	.mmap = mlx5_mmap,
	.create_pd = mlx5_create_pd,
	.create_mr = mlx5_create_mr,
	.create_ah = mlx5_create_ah,
	.create_cq = mlx5_create_cq,
	.destroy_cq = mlx5_destroy_cq,
	.create_qp = mlx5_create_qp,
	.modify_qp = mlx5_modify_qp,
	.query_qp = mlx5_query_qp,
	.destroy_qp = mlx5_destroy_qp,
};
