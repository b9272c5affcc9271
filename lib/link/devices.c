/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the NICs of an endpoint. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <strings.h>

#include "nic.h"

#define SEPARATORS ", \t\r\n"

static void close_all(struct ibv_context **contexts, int count)
{
	while (count--)
		ibv_close_device(contexts[count]);
}

static int open_named(struct ibv_device **devices, const char *name, int len,
		      struct ibv_context **context)
{
	for (; *devices; devices++) {
		const char *own = ibv_get_device_name(*devices);

		if (strlen(own) == (size_t)len && !strncasecmp(own, name, len)) {
			*context = ibv_open_device(*devices);
			return *context ? 0 : refuse_errno("open a NIC");
		}
	}
	return refuse(ENODEV, "there is no NIC named '%.*s'; `dverbs info` lists them", len, name);
}

static int open_list(struct ibv_device **devices, const char *names, struct ibv_context **contexts)
{
	int count = 0, err = 0;

	for (const char *at = names; !err && *(at += strspn(at, SEPARATORS));) {
		const int len = strcspn(at, SEPARATORS);

		err = count == MAX_RAILS ? refuse(EINVAL, "more than %d NICs are named", MAX_RAILS)
					 : open_named(devices, at, len, &contexts[count]);
		count += !err;
		at += len;
	}
	if (err)
		close_all(contexts, count);
	if (!err && !count)
		err = refuse(EINVAL, "the list of NICs is empty; NULL takes the nearest");
	return err ? err : count;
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

/* Returns NULL unless it is of @kind, which the first one sets, and its port is up. */
static struct ibv_context *open_usable(struct ibv_device *device, uint32_t *kind)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_port_attr port;
	struct dv_limits limits;

	if (!context)
		return NULL;
	if (dv_query_device(context, &limits) || (*kind && limits.nic != *kind) ||
	    ibv_query_port(context, 1, &port) || port.state != IBV_PORT_ACTIVE) {
		ibv_close_device(context);
		return NULL;
	}
	*kind = limits.nic;
	return context;
}

static int by_name(const void *a, const void *b)
{
	return strverscmp((*(struct ibv_device *const *)a)->name,
			  (*(struct ibv_device *const *)b)->name);
}

static int open_nearest(struct ibv_device **devices, int total, struct ibv_context **contexts)
{
	uint32_t kind = DV_NIC_ANY;
	int count = 0;

	/* Rails are paired by position, so all hosts must list them alike. */
	qsort(devices, total, sizeof(void *), by_name);
	for (int near = 1; near >= 0 && !count; near--)
		for (int i = 0; i < total && count < MAX_RAILS; i++)
			if (is_near(devices[i]) == near &&
			    (contexts[count] = open_usable(devices[i], &kind)))
				count++;
	return count;
}

int devices_open(const char *names, struct ibv_context *contexts[MAX_RAILS])
{
	struct ibv_device *none = NULL;
	int total = 0, count;
	struct ibv_device **devices = ibv_get_device_list(&total);

	if (names)
		count = open_list(devices ? devices : &none, names, contexts);
	else
		count = devices ? open_nearest(devices, total, contexts) : 0;
	if (devices)
		ibv_free_device_list(devices);
	return count;
}
