/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens the one simulated device, and names the paths that run on libibverbs. */
#include "device.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool runs_on_right_provider(struct ibv_context *context, struct setup *setup)
{
	setup->library = provider_file(context);
	if (!provider_extension(context) == setup->stock)
		return true;
	warnx("%s serves the device, which is not the provider to measure", setup->library);
	return false;
}

static struct ibv_context *open_context(const struct setup *setup)
{
	struct ibv_context *context;
	struct ibv_device **list;

	setenv("MLX5_SHUT_UP_BF", setup->blueflame ? "0" : "1", true);
	setenv("MLX5_SINGLE_THREADED", setup->unlocked ? "1" : "0", true);
	list = ibv_get_device_list(NULL);
	if (!list)
		return NULL;
	context = list[0] ? ibv_open_device(list[0]) : NULL;
	ibv_free_device_list(list);
	return context;
}

bool open_device(struct device *device, struct setup *setup)
{
	struct ibv_device_attr limits;

	device->context = open_context(setup);
	if (!device->context || ibv_query_device(device->context, &limits)) {
		warn("cannot open the device");
		return false;
	}
	/* Older stock providers for EFA have no write. */
	device->can_write = reliable_operations(device->context) & IBV_QP_EX_WITH_RDMA_WRITE;
	device->pd = ibv_alloc_pd(device->context);
	if (device->pd)
		device->mr = ibv_reg_mr(device->pd, setup->memory, sizeof(*setup->memory),
					IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	if (!device->mr) {
		warn("cannot register memory");
		return false;
	}
	if (!setup->senders)
		setup->senders = MIN(limits.max_qp, MOST_SENDERS);
	return runs_on_right_provider(device->context, setup);
}

void close_device(struct device *device)
{
	if (device->mr)
		ibv_dereg_mr(device->mr);
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->context)
		ibv_close_device(device->context);
}

const struct path *find_path(const char *name, bool efa)
{
	if (!strcmp(name, "direct"))
		return efa ? &direct_efa_path : &direct_mlx5_path;
	return !strcmp(name, "stock") || !strcmp(name, "verbs") ? &verbs_path : NULL;
}
