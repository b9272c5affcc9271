/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/sysfs.h>

#include <dirent.h>
#include <endian.h>
#include <linux/pci_regs.h>
#include <string.h>
#include <unistd.h>

#include <core/model.h>
#include <core/tree.h>
#include <protocol.h>

enum {
	CLASS_ETHERNET = 0x020000,
	CLASS_INFINIBAND = 0x020700,
};

static unsigned int pci_domain;

static struct sim_text bus_name(const struct sim_device *device)
{
	return sim_text_of("%04x:%02x", pci_domain, device->pci_bus);
}

static struct sim_text pci_folder(const struct sim_device *device)
{
	struct sim_text bus = bus_name(device);

	return sim_text_of("sys/devices/pci%s/%s:00.0", bus.chars, bus.chars);
}

static struct sim_text device_folder(const struct sim_device *device)
{
	return sim_text_of("%s/infiniband/%s", pci_folder(device).chars, device->name);
}

static struct sim_text port_folder(const struct sim_device *device)
{
	return sim_text_of("%s/ports/%d", device_folder(device).chars, SIM_PORT);
}

static bool host_has_one_of_our_buses(void)
{
	for (unsigned int i = 0; sim_device_at(i); i++)
		if (!access(SIM_TEXT("/sys/class/pci_bus/%s", bus_name(sim_device_at(i)).chars),
			    F_OK))
			return true;
	return false;
}

static struct sim_text hex_groups(const void *bytes, size_t length)
{
	const uint8_t *byte = bytes;
	struct sim_text text = { "" };

	for (size_t i = 0; i < length; i += 2)
		text = sim_text_of("%s%s%02x%02x", text.chars, i ? ":" : "", byte[i], byte[i + 1]);
	return text;
}

static void put_pci_identity(const struct sim_device *device, const char *pci)
{
	uint32_t class = device->port.legacy.link_layer == IBV_LINK_LAYER_INFINIBAND
				 ? CLASS_INFINIBAND
				 : CLASS_ETHERNET;
	uint32_t ids = htole32((uint32_t)device->pci_device << 16 | device->pci_vendor);
	uint32_t header[PCI_STD_HEADER_SIZEOF / 4] = {
		[PCI_VENDOR_ID / 4] = ids,
		[PCI_CLASS_REVISION / 4] = htole32(class << 8),
		[PCI_SUBSYSTEM_VENDOR_ID / 4] = ids,
	};

	sim_tree_put_bytes(pci, "config", header, sizeof(header));
	sim_tree_put(pci, "vendor", "0x%04x", device->pci_vendor);
	sim_tree_put(pci, "device", "0x%04x", device->pci_device);
	sim_tree_put(pci, "subsystem_vendor", "0x%04x", device->pci_vendor);
	sim_tree_put(pci, "subsystem_device", "0x%04x", device->pci_device);
	sim_tree_put(pci, "class", "0x%06x", class);
	sim_tree_put(pci, "revision", "0x00");
	sim_tree_put(pci, "irq", "0");
	sim_tree_put_bytes(pci, "resource", "", 0);
	sim_tree_put(pci, "modalias", "pci:v%08Xd%08Xsv%08Xsd%08Xbc02sc%02Xi00", device->pci_vendor,
		     device->pci_device, device->pci_vendor, device->pci_device,
		     (uint8_t)(class >> 8));
	sim_tree_put(pci, "uevent", "DRIVER=%s\nPCI_CLASS=%X\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s",
		     device->model->driver, class, device->pci_vendor, device->pci_device,
		     strrchr(pci, '/') + 1);
}

/* The CPUs are the host's. A node that it lacks borrows those of its first. */
static void put_place(const struct sim_device *device, const char *pci)
{
	struct sim_text node = sim_text_of("/sys/devices/system/node/node%d", (int)device->numa);

	if (access(node.chars, F_OK))
		node = sim_text_of("/sys/devices/system/node/node0");
	sim_tree_put(pci, "numa_node", "%d", (int)device->numa);
	sim_tree_symlink(pci, "local_cpus", SIM_TEXT("%s/cpumap", node.chars));
	sim_tree_symlink(pci, "local_cpulist", SIM_TEXT("%s/cpulist", node.chars));
}

static void put_pci(const struct sim_device *device, const char *pci)
{
	struct sim_text driver = sim_text_of("sys/bus/pci/drivers/%s", device->model->driver);
	struct sim_text bus = bus_name(device);
	struct sim_text bus_folder =
		sim_text_of("sys/devices/pci%s/pci_bus/%s", bus.chars, bus.chars);
	const char *speed = device->gbps > 200 ? "32.0 GT/s PCIe" : "16.0 GT/s PCIe";
	const char *address = strrchr(pci, '/') + 1;

	put_pci_identity(device, pci);
	put_place(device, pci);
	sim_tree_put(pci, "current_link_speed", "%s", speed);
	sim_tree_put(pci, "max_link_speed", "%s", speed);
	sim_tree_put(pci, "current_link_width", "16");
	sim_tree_put(pci, "max_link_width", "16");
	sim_tree_link(pci, "driver", driver.chars);
	sim_tree_link(pci, "subsystem", "sys/bus/pci");
	sim_tree_link(driver.chars, address, pci);
	sim_tree_link("sys/bus/pci/devices", address, pci);
	sim_tree_put(bus_folder.chars, "uevent", "%s", "");
	sim_tree_link("sys/class/pci_bus", bus.chars, bus_folder.chars);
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
		     widths[__builtin_ctz(attr->active_width | 1 << (SIM_COUNT(widths) - 1))],
		     speeds[__builtin_ctz(attr->active_speed | 1 << (SIM_COUNT(speeds) - 1))]);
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

static void put_device(const struct sim_device *device)
{
	struct sim_text node = sim_text_of("uverbs%u", device->index);
	struct sim_text pci = pci_folder(device);
	struct sim_text ibdev = device_folder(device);
	struct sim_text uverbs = sim_text_of("%s/infiniband_verbs/%s", pci.chars, node.chars);

	put_pci(device, pci.chars);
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
	sim_tree_put("dev/infiniband", node.chars, "The shim makes this file look like a device.");
}

/* Adds the host's entries of a folder. Its links keep their text, since programs parse that. */
static void add_host_entries(const char *folder)
{
	DIR *host = opendir(SIM_TEXT("/%s", folder));
	const struct dirent *entry;
	struct stat status;

	while (host && (entry = readdir(host))) {
		struct sim_text path = sim_text_of("/%s/%s", folder, entry->d_name);
		struct sim_text text = { "" };

		if (!lstat(path.chars + 1, &status))
			continue;
		if (readlink(path.chars, text.chars, sizeof(text.chars) - 1) < 0)
			text = path;
		sim_tree_symlink(folder, entry->d_name, text.chars);
	}
	if (host)
		closedir(host);
}

void sim_sysfs_create(void)
{
	while (host_has_one_of_our_buses())
		pci_domain++;
	sim_tree_put("sys/class/infiniband_verbs", "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
	/* libfabric tells its peers the EC2 instance id, so it must not find a real one. */
	sim_tree_put("sys/devices/virtual/dmi/id", "board_asset_tag", "i-00000000000000001");
	for (unsigned int i = 0; sim_device_at(i); i++)
		put_device(sim_device_at(i));
	/* The list of PCI devices is the only one that programs must see whole. */
	add_host_entries("sys/bus/pci/devices");
	add_host_entries("sys/devices");
	sim_port_changed = put_port_state;
}
