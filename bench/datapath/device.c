/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens the one simulated device, and names the paths that run on libibverbs. */
#include "device.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void open_device(struct verbs_device *device, struct setup *setup)
{
	struct ibv_device_attr limits;

	setenv("MLX5_SHUT_UP_BF", setup->blueflame ? "0" : "1", true);
	setenv("MLX5_SINGLE_THREADED", setup->unlocked ? "1" : "0", true);
	if (open_verbs_device(device, NULL, setup->stock, setup->memory, sizeof(*setup->memory)))
		errx(1, "%s", setup_error());
	if (ibv_query_device(device->context, &limits))
		err(1, "cannot query the device");
	setup->senders = setup->senders ?: (uint32_t)MIN(limits.max_qp, MOST_SENDERS);
	setup->library = provider_file(device->context);
}

void fail_completion(int status)
{
	errx(1, "an operation failed: %s", ibv_wc_status_str(status));
}

const struct path *find_path(const char *name, bool efa)
{
	if (!strcmp(name, "direct"))
		return &direct_path;
	return !strcmp(name, "stock") || !strcmp(name, "verbs") ? &verbs_path : NULL;
}
