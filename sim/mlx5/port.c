/* SPDX-License-Identifier: BSD-2-Clause */
/* The device's one port as its settings make it: link, addresses and partitions. */
#include "nic.h"

enum {
	GID_SIZE = 16,
	PREFIX_SIZE = 8,
	LIMITED_DEFAULT_PKEY = 0x7fff,
	VL_0_TO_3 = 3,

	WIDTH_1X = 1,
	WIDTH_4X = 2,
	WIDTH_2X = 16,

	SPEED_QDR = 4,
	SPEED_FDR = 16,
	SPEED_EDR = 32,
	SPEED_HDR = 64,
	SPEED_NDR = 128,
};

static const struct link {
	uint32_t gbps;
	uint8_t width;
	uint8_t speed;
} links[] = {
	{ 10, WIDTH_1X, SPEED_QDR },  { 25, WIDTH_1X, SPEED_EDR },  { 40, WIDTH_4X, SPEED_QDR },
	{ 50, WIDTH_1X, SPEED_HDR },  { 56, WIDTH_4X, SPEED_FDR },  { 100, WIDTH_2X, SPEED_HDR },
	{ 200, WIDTH_4X, SPEED_HDR }, { 400, WIDTH_4X, SPEED_NDR },
};

/* The flags and table sizes are from public ibv_devinfo dumps. */
static void describe_port(struct mlx5_device *device, const struct link *link)
{
	bool roce = device->roce;

	device->base.gbps = link->gbps;
	device->base.port.active_speed_ex = link->speed;
	device->base.port.legacy = (struct ib_uverbs_query_port_resp){
		.state = device->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.phys_state = device->down ? SIM_LINK_DISABLED : SIM_LINK_UP,
		.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = roce || device->vf ? IB_UVERBS_QPF_GRH_REQUIRED : 0,
		.port_cap_flags = roce ? 0x04010000 : 0xa259e848,
		.max_msg_sz = MLX5_MAX_MESSAGE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.active_width = link->width,
		.active_speed = link->speed,
		.gid_tbl_len = roce ? 255 : 8,
		.pkey_tbl_len = roce ? 1 : 128,
		.max_vl_num = roce ? 0 : VL_0_TO_3,
		.subnet_timeout = roce ? 0 : 18,
	};
}

/* An IP address has an entry for each version of RoCE. Returns the next free one. */
static struct sim_gid *add_address(struct sim_gid *entry, const uint8_t address[GID_SIZE])
{
	memcpy(entry[0].raw, address, GID_SIZE);
	entry[0].type = IB_UVERBS_GID_TYPE_ROCE_V1;
	entry[1] = entry[0];
	entry[1].type = IB_UVERBS_GID_TYPE_ROCE_V2;
	return entry + 2;
}

/* The routable addresses are from blocks that are set aside for documentation and benchmarks. */
static void assign_ip_addresses(struct mlx5_device *device, const uint8_t link_local[GID_SIZE])
{
	uint8_t host = device->base.index + 1, subnet = device->subnet;
	const uint8_t first_ipv4[GID_SIZE] = { [10] = 0xff, 0xff, 192, 0, 2, host };
	const uint8_t other_ipv4[GID_SIZE] = { [10] = 0xff, 0xff, 198, 18, subnet, host };
	const uint8_t ipv6[GID_SIZE] = { 0x20, 0x01, 0x0d, 0xb8, 0, subnet, [15] = host };
	struct sim_gid *entry = add_address(device->base.gids, link_local) + device->gid_gap;

	if (device->ipv6)
		entry = add_address(entry, ipv6);
	if (device->ipv4)
		add_address(entry, subnet ? other_ipv4 : first_ipv4);
}

static void assign_addresses(struct mlx5_device *device)
{
	struct sim_device *base = &device->base;
	uint8_t host = base->index + 1;
	const uint8_t site_local[PREFIX_SIZE] = { 0xfe, 0xc0, [7] = device->subnet };
	const uint8_t link_local[GID_SIZE] = { 0xfe, 0x80, [8] = 0x00, 0x02, 0xc9,
					       0xff, 0xfe, 0x00,       0x00, host };

	memcpy(&base->attr.base.node_guid, link_local + PREFIX_SIZE,
	       sizeof(base->attr.base.node_guid));
	base->attr.base.sys_image_guid = base->attr.base.node_guid;
	if (device->roce) {
		if (!device->roce_off)
			assign_ip_addresses(device, link_local);
		return;
	}
	memcpy(base->gids[0].raw, link_local, GID_SIZE);
	if (device->subnet)
		memcpy(base->gids[0].raw, site_local, PREFIX_SIZE);
	base->gids[0].type = IB_UVERBS_GID_TYPE_IB;
	/* Without a link there is no subnet manager to give it a LID. */
	base->port.legacy.lid = device->down ? UINT16_MAX : host;
	base->port.legacy.sm_lid = !device->down;
}

const char *mlx5_port_init(struct mlx5_device *device)
{
	const struct link *link = links;

	while (link->gbps != device->gbps) {
		if (++link == links + ARRAY_SIZE(links))
			return "gbps must be 10, 25, 40, 50, 56, 100, 200 or 400";
	}
	if (device->roce && (device->pkey_index || device->pkey != UINT16_MAX))
		return "RoCE has only the default P_Key";
	if (!device->roce && (device->roce_off || device->ipv6 || device->gid_gap))
		return "roce_off, ipv6 and gid_gap are for Ethernet ports";
	describe_port(device, link);
	assign_addresses(device);
	device->base.pkeys[0] = LIMITED_DEFAULT_PKEY;
	device->base.pkeys[device->pkey_index] = device->pkey;
	if (device->traffic_class != MLX5_NO_TRAFFIC_CLASS)
		device->base.traffic_class = &device->traffic_class;
	return NULL;
}
