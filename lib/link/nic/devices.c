/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the NICs of an endpoint. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <strings.h>

#include <common/error.h>
#include <common/util.h>
#include <lib/link/nic/devices.h>

#define SEPARATORS ", \t\r\n"

static int open_named(struct devices *chosen, struct ibv_device **devices, const char *name,
		      int len)
{
	struct device *device = &chosen->list[chosen->count];

	if (chosen->count == MAX_DEVICES)
		return refuse(-EINVAL, "more than %d NICs are named", MAX_DEVICES);
	for (; devices && *devices; devices++) {
		if (strlen((*devices)->name) != (size_t)len ||
		    strncasecmp((*devices)->name, name, len) != 0)
			continue;
		device->context = ibv_open_device(*devices);
		chosen->count += !!device->context;
		return device->context ? 0 : refuse_errno("open a NIC");
	}
	return refuse(-ENODEV, "there is no NIC named '%.*s'; `dverbs info` lists them", len, name);
}

static int open_list(struct devices *chosen, struct ibv_device **devices, const char *names)
{
	int err = 0;

	for (const char *at = names; !err && *(at += strspn(at, SEPARATORS));
	     at += strcspn(at, SEPARATORS))
		err = open_named(chosen, devices, at, strcspn(at, SEPARATORS));
	if (!err && !chosen->count)
		return refuse(-EINVAL, "the list of NICs is empty; NULL takes the nearest");
	return err;
}

/* One whose place is not known is as near as any. */
static bool is_near(const struct ibv_device *device)
{
	char path[PATH_MAX], text[16] = "-1";
	unsigned int cpu, node;
	FILE *file;
	long place;

	snprintf(path, sizeof(path), "%s/device/numa_node", device->ibdev_path);
	file = fopen(path, "re");
	if (!file)
		return true;
	place = fgets(text, sizeof(text), file) ? strtol(text, NULL, 10) : -1;
	fclose(file);
	return place < 0 || getcpu(&cpu, &node) || place == node;
}

/* Takes it if it is of @kind, which the first one sets, and its port is up. */
static void open_if_usable(struct devices *chosen, struct ibv_device *device, uint32_t *kind)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_port_attr port;
	struct dv_limits limits;

	if (context && !dv_query_device(context, &limits) && (!*kind || limits.nic == *kind) &&
	    !ibv_query_port(context, 1, &port) && port.state == IBV_PORT_ACTIVE) {
		*kind = limits.nic;
		chosen->list[chosen->count++].context = context;
	} else if (context) {
		ibv_close_device(context);
	}
}

static int by_name(const void *a, const void *b)
{
	return strverscmp((*(struct ibv_device *const *)a)->name,
			  (*(struct ibv_device *const *)b)->name);
}

int devices_open(struct devices *chosen, const struct dvl_attr *attr)
{
	const char *names = attr->nics;
	uint32_t kind = DV_NIC_ANY;
	int total = 0;
	struct ibv_device **devices = ibv_get_device_list(&total);
	const int err = names ? open_list(chosen, devices, names) : 0;

	if (!devices)
		return err;
	/* Rails are paired by position, so all hosts must list them alike. */
	qsort(devices, total, sizeof(void *), by_name);
	for (int near = 1; !names && near >= 0 && !chosen->count; near--)
		for (int i = 0; i < total && chosen->count < MAX_DEVICES; i++)
			if (is_near(devices[i]) == near)
				open_if_usable(chosen, devices[i], &kind);
	ibv_free_device_list(devices);
	return err;
}

void devices_close(struct devices *chosen)
{
	while (chosen->count)
		ibv_close_device(chosen->list[--chosen->count].context);
}

int devices_check_network(uint16_t ours, uint16_t theirs)
{
	if (ours != theirs)
		return refuse(-EHOSTUNREACH, "the peer's NICs are on another network");
	return 0;
}
