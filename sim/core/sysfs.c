/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/sysfs.h>

#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <core/model.h>
#include <protocol.h>

enum {
	FIRST_PCI_BUS = 0xc0,
	MAX_PATH = 256,
};

struct text {
	char chars[MAX_PATH];
};

/* The result lives to the end of the statement that asked for it. */
__attribute__((format(printf, 1, 2))) static struct text text_of(const char *format, ...)
{
	struct text text;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text.chars, sizeof(text.chars), format, arguments);
	va_end(arguments);
	return text;
}

static void make_parents(char *path)
{
	for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
}

__attribute__((format(printf, 3, 4))) static void put(const char *folder, const char *name,
						      const char *format, ...)
{
	struct text path = text_of("%s/%s", folder, name);
	FILE *file = fopen(path.chars, "we");
	va_list arguments;

	if (!file) {
		make_parents(path.chars);
		file = fopen(path.chars, "we");
	}
	if (!file)
		sim_die("the simulator cannot create its %s: %m", path.chars);
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	fputc('\n', file);
	if (fclose(file))
		sim_die("the simulator cannot write its %s: %m", path.chars);
}

/* As in sysfs, links are relative and end in the name of their target. */
static void link_to(const char *folder, const char *name, const char *target)
{
	struct text path = text_of("%s/%s", folder, name);
	struct text up = { "" };

	for (const char *slash = strchr(path.chars, '/'); slash; slash = strchr(slash + 1, '/'))
		up = text_of("../%s", up.chars);
	make_parents(path.chars);
	if (symlink(text_of("%s%s", up.chars, target).chars, path.chars))
		sim_die("the simulator cannot create its %s: %m", path.chars);
}

static struct text hex_groups(const void *bytes, size_t length)
{
	const uint8_t *byte = bytes;
	struct text text = { "" };

	for (size_t i = 0; i < length; i += 2)
		text = text_of("%s%s%02x%02x", text.chars, i ? ":" : "", byte[i], byte[i + 1]);
	return text;
}

static void put_pci(const struct sim_device *device, const char *pci)
{
	struct text driver = text_of("sys/bus/pci/drivers/%s", device->model->driver);

	put(pci, "vendor", "%#06x", device->pci_vendor);
	put(pci, "device", "%#06x", device->pci_device);
	put(pci, "modalias", "pci:v%08Xd%08Xsv%08Xsd%08Xbc02sc00i00", device->pci_vendor,
	    device->pci_device, device->pci_vendor, device->pci_device);
	put(pci, "numa_node", "-1");
	put(pci, "current_link_speed", "16.0 GT/s PCIe");
	put(pci, "current_link_width", "16");
	link_to(driver.chars, strrchr(pci, '/') + 1, pci);
	link_to("sys/bus/pci/devices", strrchr(pci, '/') + 1, pci);
	link_to(pci, "driver", driver.chars);
}

static void put_gids(const struct sim_device *device, const char *port)
{
	for (uint32_t i = 0; i < device->port.legacy.gid_tbl_len; i++) {
		struct sim_gid gid = i < SIM_MAX_GIDS ? device->gids[i] : (struct sim_gid){ 0 };

		put(port, text_of("gids/%u", i).chars, "%s",
		    hex_groups(gid.raw, sizeof(gid.raw)).chars);
		if (sim_gid_is_empty(gid.raw))
			continue;
		put(port, text_of("gid_attrs/types/%u", i).chars,
		    gid.type == IB_UVERBS_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
		if (gid.type != IB_UVERBS_GID_TYPE_IB)
			put(port, text_of("gid_attrs/ndevs/%u", i).chars, "lo");
	}
}

static void put_port(const struct sim_device *device, const char *port)
{
	static const char *const link_layers[] = { "Unknown", "InfiniBand", "Ethernet" };
	const struct ib_uverbs_query_port_resp *attr = &device->port.legacy;

	put(port, "state", "4: ACTIVE");
	put(port, "phys_state", "5: LinkUp");
	put(port, "link_layer", "%s", link_layers[attr->link_layer]);
	put(port, "lid", "%#x", attr->lid);
	put(port, "rate", "%u Gb/sec", device->gbps);
	for (uint32_t i = 0; i < attr->pkey_tbl_len; i++)
		put(port, text_of("pkeys/%u", i).chars, "0x%04x",
		    i < SIM_MAX_PKEYS ? device->pkeys[i] : 0);
	put_gids(device, port);
}

static void put_identity(const struct sim_device *device, const char *folder)
{
	const struct ib_uverbs_query_device_resp *attr = &device->attr.base;

	put(folder, "node_type", "%u: %s", device->node_type,
	    device->node_type == IBV_NODE_CA ? "CA" : "unspecified");
	put(folder, "node_guid", "%s", hex_groups(&attr->node_guid, sizeof(uint64_t)).chars);
	put(folder, "sys_image_guid", "%s",
	    hex_groups(&attr->sys_image_guid, sizeof(uint64_t)).chars);
	put(folder, "node_desc", "dverbs simulator");
	put(folder, "fw_ver", "%u.%u.%u", (uint16_t)(attr->fw_ver >> 32),
	    (uint16_t)(attr->fw_ver >> 16), (uint16_t)attr->fw_ver);
	if (device->traffic_class)
		put(folder, "tc/1/traffic_class", "Global tclass=%ju",
		    (uintmax_t)*device->traffic_class);
	if (device->board_id)
		put(folder, "board_id", "%s", device->board_id);
}

static void put_device(const struct sim_device *device)
{
	unsigned int bus = FIRST_PCI_BUS + device->index;
	struct text node = text_of("uverbs%u", device->index);
	struct text pci = text_of("sys/devices/pci0000:%02x/0000:%02x:00.0", bus, bus);
	struct text ibdev = text_of("%s/infiniband/%s", pci.chars, device->name);
	struct text uverbs = text_of("%s/infiniband_verbs/%s", pci.chars, node.chars);

	put_pci(device, pci.chars);
	put_identity(device, ibdev.chars);
	put_port(device, text_of("%s/ports/%d", ibdev.chars, SIM_PORT).chars);
	link_to(ibdev.chars, "device", pci.chars);
	link_to("sys/class/infiniband", device->name, ibdev.chars);

	put(uverbs.chars, "ibdev", "%s", device->name);
	put(uverbs.chars, "dev", "%u:%u", SIM_NODE_MAJOR, SIM_FIRST_MINOR + device->index);
	put(uverbs.chars, "abi_version", "%u", device->model->abi_version);
	link_to(uverbs.chars, "device", pci.chars);
	link_to("sys/class/infiniband_verbs", node.chars, uverbs.chars);
	put("dev/infiniband", node.chars, "The shim makes this file look like a device.");
}

void sim_sysfs_create(void)
{
	put("sys/class/infiniband_verbs", "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
	/* libfabric tells its peers the EC2 instance id, so it must not find a real one. */
	put("sys/devices/virtual/dmi/id", "board_asset_tag", "i-00000000000000001");
	for (unsigned int i = 0; sim_device_at(i); i++)
		put_device(sim_device_at(i));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void sim_remove_tree(const char *path)
{
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}
