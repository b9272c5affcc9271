/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens the first device. packaged.sh links it with libefa and libmlx5, as libfabric is. */
#include <stdio.h>

#include <infiniband/verbs.h>

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;

	if (!context || !ibv_alloc_pd(context))
		return 1;
	puts(ibv_get_device_name(*devices));
	return 0;
}
