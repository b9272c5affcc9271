/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds the library that serves a context. Linking to libefa and libmlx5 instead would need both on
 * every host, and could bind to another copy than the one that owns the device.
 */
#include "internal.h"

#include <dlfcn.h>

int find_provider(struct provider *provider, struct ibv_context *context)
{
	Dl_info file;

	if (!context)
		return refuse(-EINVAL, "the device context is NULL");
	memset(provider, 0, sizeof(*provider));
	if (dladdr(context->ops.post_send, &file))
		provider->library = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (provider->library) {
		provider->path = file.dli_fname;
		provider->ext = find_extension(provider->library);
		if (dlsym(provider->library, "efadv_query_device"))
			provider->nic = &efa_nic;
		else if (dlsym(provider->library, "mlx5dv_init_obj"))
			provider->nic = &mlx5_nic;
		/* The handle stays valid: a provider is never unloaded. */
		dlclose(provider->library);
	}
	if (!provider->nic)
		return refuse(-EOPNOTSUPP, "%s is neither an EFA nor an mlx5 device",
			      ibv_get_device_name(context->device));
	return 0;
}

void *provider_symbol(const struct provider *provider, const char *name)
{
	void *symbol = dlsym(provider->library, name);

	if (!symbol)
		leave_error(EOPNOTSUPP, "%s lacks %s; use `dverbs run` or a newer rdma-core",
			    provider->path, name);
	return symbol;
}
