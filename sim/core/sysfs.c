/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/sysfs.h>

#include <arpa/inet.h>
#include <rdma/rdma_user_cm.h>

#include <cm/cm.h>
#include <core/pci.h>
#include <core/tree.h>
#include <protocol.h>

static struct sim_text device_folder(const struct sim_device *device)
{
	return sim_text_of("%s/infiniband/%s", sim_pci_folder(device).chars, device->name);
}

static struct sim_text port_folder(const struct sim_device *device)
{
	return sim_text_of("%s/ports/%d", device_folder(device).chars, SIM_PORT);
}

static struct sim_text hex_groups(const void *bytes, size_t length)
{
	const uint8_t *byte = bytes;
	struct sim_text text = { "" };

	for (size_t i = 0; i < length; i += 2)
		text = sim_text_of("%s%s%02x%02x", text.chars, i ? ":" : "", byte[i], byte[i + 1]);
	return text;
}

static void put_gids(const struct sim_device *device, const char *port)
{
	for (uint32_t i = 0; i < device->port.legacy.gid_tbl_len; i++) {
		struct sim_gid gid = i < SIM_MAX_GIDS ? device->gids[i] : (struct sim_gid){ 0 };

		sim_tree_put(port, SIM_TEXT("gids/%u", i), "%s",
			     hex_groups(gid.raw, sizeof(gid.raw)).chars);
		if (sim_gid_is_empty(gid.raw))
			continue;
		sim_tree_put(port, SIM_TEXT("gid_attrs/types/%u", i),
			     gid.type == IB_UVERBS_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
		if (gid.type != IB_UVERBS_GID_TYPE_IB)
			sim_tree_put(port, SIM_TEXT("gid_attrs/ndevs/%u", i), "lo");
	}
}

static void put_port_state(const struct sim_device *device)
{
	static const char *const states[] = { "NOP", "DOWN", "INIT", "ARMED", "ACTIVE" };
	static const char *const links[] = {
		"<unknown>", "Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkUp",
	};
	const struct ib_uverbs_query_port_resp *attr = &device->port.legacy;
	struct sim_text port = port_folder(device);

	sim_tree_put(port.chars, "state", "%u: %s", attr->state, states[attr->state]);
	sim_tree_put(port.chars, "phys_state", "%u: %s", attr->phys_state, links[attr->phys_state]);
}

/* Width and speed are each one bit, which picks the name. */
static void put_rate(const struct sim_device *device, const char *port)
{
	static const char *const widths[] = { "1X", "4X", "8X", "12X", "2X" };
	static const char *const speeds[] = { "SDR", "DDR", "QDR", "FDR10",
					      "FDR", "EDR", "HDR", "NDR" };
	const struct ib_uverbs_query_port_resp *attr = &device->port.legacy;

	sim_tree_put(port, "rate", "%u Gb/sec (%s %s)", device->gbps,
		     widths[__builtin_ctz(attr->active_width | 1 << (ARRAY_SIZE(widths) - 1))],
		     speeds[__builtin_ctz(attr->active_speed | 1 << (ARRAY_SIZE(speeds) - 1))]);
}

static void put_port(const struct sim_device *device, const char *port)
{
	static const char *const link_layers[] = { "Unknown", "InfiniBand", "Ethernet" };
	const struct ib_uverbs_query_port_resp *attr = &device->port.legacy;

	put_port_state(device);
	put_rate(device, port);
	sim_tree_put(port, "link_layer", "%s", link_layers[attr->link_layer]);
	sim_tree_put(port, "cap_mask", "0x%08x", attr->port_cap_flags);
	sim_tree_put(port, "lid", "0x%x", attr->lid);
	sim_tree_put(port, "lid_mask_count", "%u", attr->lmc);
	sim_tree_put(port, "sm_lid", "0x%x", attr->sm_lid);
	sim_tree_put(port, "sm_sl", "%u", attr->sm_sl);
	for (uint32_t i = 0; i < attr->pkey_tbl_len; i++)
		sim_tree_put(port, SIM_TEXT("pkeys/%u", i), "0x%04x",
			     i < SIM_MAX_PKEYS ? device->pkeys[i] : 0);
	put_gids(device, port);
}

static void put_identity(const struct sim_device *device, const char *folder)
{
	const struct ib_uverbs_query_device_resp *attr = &device->attr.base;

	sim_tree_put(folder, "node_type", "%u: %s", device->node_type,
		     device->node_type == IBV_NODE_CA ? "CA" : "unspecified");
	sim_tree_put(folder, "node_guid", "%s",
		     hex_groups(&attr->node_guid, sizeof(uint64_t)).chars);
	sim_tree_put(folder, "sys_image_guid", "%s",
		     hex_groups(&attr->sys_image_guid, sizeof(uint64_t)).chars);
	sim_tree_put(folder, "node_desc", "dverbs simulator");
	sim_tree_put(folder, "fw_ver", "%u.%u.%u", (uint16_t)(attr->fw_ver >> 32),
		     (uint16_t)(attr->fw_ver >> 16), (uint16_t)attr->fw_ver);
	if (device->traffic_class)
		sim_tree_put(folder, "tc/1/traffic_class", "Global tclass=%ju",
			     (uintmax_t)*device->traffic_class);
	if (device->board_id) {
		sim_tree_put(folder, "board_id", "%s", device->board_id);
		sim_tree_put(folder, "hca_type", "MT%u", device->pci_device);
		sim_tree_put(folder, "hw_rev", "%x", attr->hw_ver);
	}
}

static void put_node(const char *name)
{
	sim_tree_put("dev/infiniband", name, "The shim makes this file look like a device.");
}

static void put_device(const struct sim_device *device)
{
	struct sim_text node = sim_text_of("uverbs%u", device->index);
	struct sim_text pci = sim_pci_folder(device);
	struct sim_text ibdev = device_folder(device);
	struct sim_text uverbs = sim_text_of("%s/infiniband_verbs/%s", pci.chars, node.chars);
	struct in_addr ip;

	put_identity(device, ibdev.chars);
	put_port(device, port_folder(device).chars);
	sim_tree_link(ibdev.chars, "device", pci.chars);
	sim_tree_link(ibdev.chars, "subsystem", "sys/class/infiniband");
	sim_tree_link("sys/class/infiniband", device->name, ibdev.chars);

	sim_tree_put(uverbs.chars, "ibdev", "%s", device->name);
	sim_tree_put(uverbs.chars, "dev", "%u:%u", SIM_NODE_MAJOR, SIM_FIRST_MINOR + device->index);
	sim_tree_put(uverbs.chars, "abi_version", "%u", device->model->abi_version);
	sim_tree_link(uverbs.chars, "device", pci.chars);
	sim_tree_link("sys/class/infiniband_verbs", node.chars, uverbs.chars);
	put_node(node.chars);
	if (cm_device_ipv4(device, &ip))
		sim_tree_link(SIM_BY_ADDRESS, inet_ntoa(ip), pci.chars);
}

void sim_sysfs_create(void)
{
	sim_tree_put("sys/class/infiniband_verbs", "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
	sim_tree_put("sys/class/misc/rdma_cm", "abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
	sim_tree_put("sys/class/misc/rdma_cm", "dev", "%d:%d", SIM_CM_MAJOR, SIM_CM_MINOR);
	put_node("rdma_cm");
	/* libfabric tells its peers the EC2 instance id, so it must not find a real one. */
	sim_tree_put("sys/devices/virtual/dmi/id", "board_asset_tag", "i-00000000000000001");
	sim_pci_create();
	for (unsigned int i = 0; sim_device_at(i); i++)
		put_device(sim_device_at(i));
	sim_port_changed = put_port_state;
}
