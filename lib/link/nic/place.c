/* SPDX-License-Identifier: BSD-2-Clause */
/* How near a NIC is to a CPU or to another PCI device, by the tree of sysfs. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>

#include <common/error.h>
#include <common/setting.h>
#include <common/sysfs.h>
#include <common/util.h>
#include <lib/link/nic/survey.h>

/* Each bridge above the device is a folder of the result, which is to be freed. */
static char *follow(const struct candidate *nic, const char *link)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", nic->device->ibdev_path, link);
	return realpath(path, NULL);
}

bool is_virtual_function_of(const struct candidate *nic, const struct candidate *other)
{
	char *parent = follow(nic, "device/physfn");
	char *path = parent ? follow(other, "device") : NULL;
	const bool same = path && !strcmp(parent, path);

	free(parent);
	free(path);
	return same;
}

/* lspci leaves the domain out, and CUDA gives it eight digits and capitals. */
static bool spell_address(const char *text, size_t len, struct place *place)
{
	unsigned long part[4] = { 0 };
	const char *colon = memchr(text, ':', len), *end = text + len;
	const bool has_domain = colon && memchr(colon + 1, ':', end - colon - 1);

	for (int i = !has_domain; i < 4; i++) {
		char *next;

		part[i] = strtoul(text, &next, 16);
		if (next == text || (i < 3 ? *next != "::."[i] : next != end))
			return false;
		text = next + 1;
	}
	snprintf(place->name, sizeof(place->name), "%04lx:%02lx:%02lx.%lx", part[0], part[1],
		 part[2], part[3]);
	return true;
}

int find_place(const char *address, struct place *place)
{
	char path[PATH_MAX];
	unsigned int cpu, node;
	size_t len;

	*place = (struct place){ .numa_node = getcpu(&cpu, &node) ? -1 : (int)node,
				 .name = "this CPU" };
	address = trim(address, &len) ?: read_setting("DVERBS_NEAR_PCI", &len);
	if (is_automatic(address, len))
		return 0;
	if (!spell_address(address, len, place))
		return refuse(-EINVAL, "'%.*s' is no PCI address such as 0000:53:00.0", (int)len,
			      address);
	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s", place->name);
	place->pci_path = realpath(path, NULL);
	if (!place->pci_path)
		return refuse(-ENODEV, "there is no PCI device %s to be near to", place->name);
	place->numa_node = sysfs_number("", "%s/numa_node", place->pci_path);
	return 0;
}

/* This grows with the bridges that both are behind. */
static int shared_folders(const char *a, const char *b)
{
	int count = 0;

	for (; *a && *a == *b; a++, b++)
		count += *a == '/';
	return count;
}

/* Where the node of either is not known, it is taken to be the same. */
int nearness(const struct candidate *nic, const struct place *place)
{
	char *path;
	int shared;

	if (nic->numa_node >= 0 && place->numa_node >= 0 && nic->numa_node != place->numa_node)
		return 0;
	path = place->pci_path ? follow(nic, "device") : NULL;
	shared = path ? shared_folders(path, place->pci_path) : 0;
	free(path);
	return 1 + shared;
}
