/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/pci.h>

#include <dirent.h>
#include <endian.h>
#include <linux/pci_regs.h>
#include <string.h>
#include <unistd.h>

#include <core/hosts.h>

enum {
	CLASS_ETHERNET = 0x020000,
	CLASS_INFINIBAND = 0x020700,
	CLASS_GPU = 0x030200,
	CLASS_BRIDGE = 0x060400,
};

struct function {
	uint16_t vendor;
	uint16_t device;
	uint32_t class;
	/* The buses behind a bridge. */
	uint8_t first_bus;
	uint8_t last_bus;
};

static unsigned int domain;

static struct sim_text root_folder(unsigned int bus)
{
	return sim_text_of("sys/devices/pci%04x:%02x", domain, bus);
}

static struct sim_text below(struct sim_text parent, unsigned int bus, unsigned int slot)
{
	return sim_text_of("%s/%04x:%02x:%02x.0", parent.chars, domain, bus, slot);
}

/* A switch takes three buses: that of its root port, its own, and that of its lower ports. */
static struct sim_text root_port(const struct sim_pci_switch *hub)
{
	return below(root_folder(hub->root_bus), hub->root_bus, 0);
}

static struct sim_text upper_port(const struct sim_pci_switch *hub)
{
	return below(root_port(hub), hub->root_bus + 1, 0);
}

static struct sim_text lower_port(const struct sim_pci_switch *hub, unsigned int to_bus)
{
	return below(upper_port(hub), hub->root_bus + 2, to_bus - hub->root_bus - SIM_SWITCH_BUSES);
}

struct sim_text sim_pci_folder(const struct sim_device *device)
{
	unsigned int bus = device->pci_bus;

	return below(device->pci_switch.last_bus ? lower_port(&device->pci_switch, bus)
						 : root_folder(bus),
		     bus, 0);
}

static void put_identity(const char *folder, const struct function *function)
{
	uint32_t ids = htole32((uint32_t)function->device << 16 | function->vendor);
	uint32_t header[PCI_STD_HEADER_SIZEOF / 4] = {
		[PCI_VENDOR_ID / 4] = ids,
		[PCI_CLASS_REVISION / 4] = htole32(function->class << 8),
		[PCI_SUBSYSTEM_VENDOR_ID / 4] = ids,
	};
	uint8_t *bytes = (uint8_t *)header;

	if (function->class == CLASS_BRIDGE) {
		bytes[PCI_HEADER_TYPE] = PCI_HEADER_TYPE_BRIDGE;
		bytes[PCI_SECONDARY_BUS] = function->first_bus;
		bytes[PCI_SUBORDINATE_BUS] = function->last_bus;
	}
	sim_tree_put_bytes(folder, "config", header, sizeof(header));
	sim_tree_put(folder, "vendor", "0x%04x", function->vendor);
	sim_tree_put(folder, "device", "0x%04x", function->device);
	sim_tree_put(folder, "class", "0x%06x", function->class);
}

/* The CPUs are the host's. A node that it lacks borrows those of its first. */
static void put_place(const char *folder, int numa)
{
	struct sim_text node = sim_text_of("/sys/devices/system/node/node%d", numa);

	if (access(node.chars, F_OK))
		node = sim_text_of("/sys/devices/system/node/node0");
	sim_tree_put(folder, "numa_node", "%d", numa);
	sim_tree_symlink(folder, "local_cpus", SIM_TEXT("%s/cpumap", node.chars));
	sim_tree_symlink(folder, "local_cpulist", SIM_TEXT("%s/cpulist", node.chars));
}

/* @nic gives the node, and the speed that all links on its way have. */
static void put_function(struct sim_text place, const struct function *function,
			 const struct sim_device *nic)
{
	const char *speed = nic->gbps > 200 ? "32.0 GT/s PCIe" : "16.0 GT/s PCIe";
	const char *folder = place.chars;

	put_identity(folder, function);
	put_place(folder, (int)nic->numa);
	sim_tree_put(folder, "current_link_speed", "%s", speed);
	sim_tree_put(folder, "max_link_speed", "%s", speed);
	sim_tree_put(folder, "current_link_width", "16");
	sim_tree_put(folder, "max_link_width", "16");
	sim_tree_put_bytes(folder, "resource", "", 0);
	sim_tree_put(folder, "irq", "0");
	sim_tree_link(folder, "subsystem", "sys/bus/pci");
	sim_tree_link("sys/bus/pci/devices", strrchr(folder, '/') + 1, folder);
}

/* Lists the bus on which the function at @place sits. */
static void put_bus(struct sim_text place, unsigned int bus)
{
	struct sim_text name = sim_text_of("%04x:%02x", domain, bus);

	*strrchr(place.chars, '/') = '\0';
	place = sim_text_of("%s/pci_bus/%s", place.chars, name.chars);
	sim_tree_put(place.chars, "uevent", "%s", "");
	sim_tree_link("sys/class/pci_bus", name.chars, place.chars);
}

static void put_bridge(struct sim_text place, unsigned int first_bus, unsigned int last_bus,
		       const struct sim_device *nic)
{
	put_function(place, &(struct function){ 0x1d0f, 0x0200, CLASS_BRIDGE, first_bus, last_bus },
		     nic);
}

/* Its last port leads to an H100 that no driver has claimed. */
static void put_switch(const struct sim_device *nic)
{
	const struct sim_pci_switch *hub = &nic->pci_switch;
	struct sim_text gpu = below(lower_port(hub, hub->last_bus), hub->last_bus, 0);

	put_bridge(root_port(hub), hub->root_bus + 1, hub->last_bus, nic);
	put_bridge(upper_port(hub), hub->root_bus + 2, hub->last_bus, nic);
	for (unsigned int bus = hub->root_bus + SIM_SWITCH_BUSES; bus <= hub->last_bus; bus++)
		put_bridge(lower_port(hub, bus), bus, bus, nic);
	put_function(gpu, &(struct function){ 0x10de, 0x2330, CLASS_GPU, 0, 0 }, nic);
	put_bus(gpu, hub->last_bus);
}

static void put_nic(const struct sim_device *nic)
{
	bool is_infiniband = nic->port.legacy.link_layer == IBV_LINK_LAYER_INFINIBAND;
	struct function function = { nic->pci_vendor, nic->pci_device,
				     is_infiniband ? CLASS_INFINIBAND : CLASS_ETHERNET, 0, 0 };
	struct sim_text driver = sim_text_of("sys/bus/pci/drivers/%s", nic->model->driver);
	struct sim_text place = sim_pci_folder(nic);
	const char *folder = place.chars, *address = strrchr(folder, '/') + 1;

	if (nic->pci_switch.last_bus && nic->pci_bus == nic->pci_switch.root_bus + SIM_SWITCH_BUSES)
		put_switch(nic);
	put_function(place, &function, nic);
	put_bus(place, nic->pci_bus);
	sim_tree_put(folder, "subsystem_vendor", "0x%04x", function.vendor);
	sim_tree_put(folder, "subsystem_device", "0x%04x", function.device);
	sim_tree_put(folder, "revision", "0x00");
	sim_tree_put(folder, "modalias", "pci:v%08Xd%08Xsv%08Xsd%08Xbc02sc%02Xi00", function.vendor,
		     function.device, function.vendor, function.device,
		     (uint8_t)(function.class >> 8));
	sim_tree_put(folder, "uevent",
		     "DRIVER=%s\nPCI_CLASS=%X\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s",
		     nic->model->driver, function.class, function.vendor, function.device, address);
	sim_tree_link(folder, "driver", driver.chars);
	sim_tree_link(driver.chars, address, folder);
	if (nic->physical_function) {
		struct sim_text physical = sim_pci_folder(nic->physical_function);

		sim_tree_link(folder, "physfn", physical.chars);
		sim_tree_link(physical.chars, "virtfn0", folder);
	}
}

static bool host_has_one_of_our_buses(void)
{
	const struct sim_device *nic;

	for (unsigned int i = 0; (nic = sim_device_at(i)); i++) {
		const struct sim_pci_switch *hub = &nic->pci_switch;

		for (unsigned int bus = hub->last_bus ? hub->root_bus : nic->pci_bus;
		     bus <= MAX(hub->last_bus, nic->pci_bus); bus++)
			if (!access(SIM_TEXT("/sys/class/pci_bus/%04x:%02x", domain, bus), F_OK))
				return true;
	}
	return false;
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

void sim_pci_create(void)
{
	while (host_has_one_of_our_buses())
		domain++;
	for (unsigned int i = 0; sim_device_at(i); i++)
		put_nic(sim_device_at(i));
	/* The list of PCI devices is the only one that programs must see whole. */
	add_host_entries("sys/bus/pci/devices");
	add_host_entries("sys/devices");
}
