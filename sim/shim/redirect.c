/* SPDX-License-Identifier: BSD-2-Clause */
/* Which paths lead into the simulator's folder, and the way back. */
#include <shim/shim.h>

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>

/* A path that starts so is the simulator's, whatever the host has there. */
static const char *const replaced[] = {
	"/dev/infiniband",
	"/sys/bus/pci/devices",
	"/sys/class/infiniband",
	"/sys/class/misc/rdma_cm",
	"/sys/devices/virtual/dmi/id/board_asset_tag",
};

/* A path that starts so is the simulator's if it has a folder of the name that follows. */
static const char *const shared[] = {
	"/sys/bus/pci/drivers/",
	"/sys/class/pci_bus/",
	"/sys/devices/pci",
};

/* Shell scripts often join paths with a slash too many. */
static const char *after(const char *path, const char *start)
{
	for (; *start; start++) {
		if (*path++ != *start)
			return NULL;
		while (*start == '/' && *path == '/')
			path++;
	}
	return path;
}

/* The simulator's own links are relative; an absolute one stands for a folder of the host. */
static bool has_folder(struct shim_path *room, const char *path, const char *name)
{
	int saved_errno = errno;
	int length = strchrnul(name, '/') - path;
	char first = '/';
	bool found;

	snprintf(room->text, sizeof(room->text), "%s%.*s", shim_folder(), length, path);
	if (syscall(SYS_readlinkat, AT_FDCWD, room->text, &first, 1L) < 0)
		found = errno == EINVAL;
	else
		found = first != '/';
	errno = saved_errno;
	return found;
}

static bool is_ours(struct shim_path *room, const char *path)
{
	const char *name;

	for (size_t i = 0; i < sizeof(replaced) / sizeof(replaced[0]); i++)
		if (after(path, replaced[i]))
			return true;
	for (size_t i = 0; i < sizeof(shared) / sizeof(shared[0]); i++)
		if ((name = after(path, shared[i])) && *name)
			return has_folder(room, path, name);
	return false;
}

/*
 * A device's network interface is whichever has the device's IP address. That depends on the
 * caller's network namespace, so it is looked up when asked for.
 */
static void list_interfaces(struct shim_path *room)
{
	int saved_errno = errno;
	struct ifaddrs *all = NULL;

	getifaddrs(&all);
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		const struct sockaddr_in *address = (const void *)one->ifa_addr;
		int length;

		if (!address || address->sin_family != AF_INET)
			continue;
		length = snprintf(room->text, sizeof(room->text) - IF_NAMESIZE - 1, "%s/%s/%s/net",
				  shim_folder(), SIM_BY_ADDRESS, inet_ntoa(address->sin_addr));
		if (mkdir(room->text, 0755) && errno != EEXIST)
			continue;
		snprintf(room->text + length, IF_NAMESIZE + 1, "/%s", one->ifa_name);
		mkdir(room->text, 0755);
	}
	freeifaddrs(all);
	errno = saved_errno;
}

const char *shim_redirect(struct shim_path *room, const char *path)
{
	/* Callers may pass NULL to get EFAULT, whatever libc declares. */
	const char *volatile checked = path;

	if (!checked || path[0] != '/' || !shim_folder() || !is_ours(room, path))
		return path;
	if (strstr(path, "/device/net"))
		list_interfaces(room);
	snprintf(room->text, sizeof(room->text), "%s%s", shim_folder(), path);
	return room->text;
}

char *shim_hide_folder(char *path)
{
	const char *rest = path && shim_folder() ? after(path, shim_folder()) : NULL;

	if (rest && (after(rest, "/sys/") || after(rest, "/dev/")))
		memmove(path, rest, strlen(rest) + 1);
	return path;
}
