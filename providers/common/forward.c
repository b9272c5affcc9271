/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the stock library's functions. */
#include "forward.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include <common/error.h>

/* The library that a call was last passed on to. We hold a reference. */
static void *noted_library;

static void *find_beside(const void *provider, const char *name, const char *version)
{
	void *library = NULL, *function = NULL;
	Dl_info place;

	if (dladdr(provider, &place))
		library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	if (library)
		function = dlvsym(library, name, version);
	if (function)
		library = __atomic_exchange_n(&noted_library, library, __ATOMIC_ACQ_REL);
	if (library)
		dlclose(library);
	return function;
}

void *stock_function(const struct ibv_device *device, const char *name, const char *version,
		     struct stock_lookup *latest)
{
	const void *provider = provider_of(device);

	if (latest->provider != provider)
		*latest = (struct stock_lookup){ provider, find_beside(provider, name, version) };
	if (!latest->function)
		return refuse_null(EOPNOTSUPP, "the provider that serves %s has no %s",
				   device->name, name);
	return latest->function;
}

/* Each rdma-core installs its providers beside its libibverbs. */
static void *open_stock(char path[PATH_MAX])
{
	Dl_info place;

	*path = '\0';
	if (!dladdr(libibverbs_address(), &place))
		return NULL;
	snprintf(path, PATH_MAX, "%.*slib%s.so.1",
		 (int)(basename(place.dli_fname) - place.dli_fname), place.dli_fname,
		 this_provider->name);
	return dlopen(path, RTLD_NOW | RTLD_NODELETE);
}

static void *load_stock(void)
{
	char path[PATH_MAX];
	void *library = open_stock(path);

	/* A call passed on to ourselves would never end. */
	if (!library || dlsym(library, "dverbs_provider_declined"))
		return refuse_null(EOPNOTSUPP, "the stock provider does not load from %s", path);
	__atomic_store_n(&noted_library, library, __ATOMIC_RELEASE);
	return library;
}

void restore_linked_stock(void)
{
	char path[PATH_MAX];

	if (provider_is_linked() && !open_stock(path))
		dlerror();
}

bool stock_serves(void)
{
	return !has_own_devices() &&
	       (__atomic_load_n(&noted_library, __ATOMIC_ACQUIRE) || dverbs_provider_declined());
}

void *stock_function_by_name(const char *name, const char *version)
{
	void *library = __atomic_load_n(&noted_library, __ATOMIC_ACQUIRE) ?: load_stock();

	if (!library)
		return NULL;
	return dlvsym(library, name, version)
		       ?: refuse_null(EOPNOTSUPP, "the stock provider has no %s", name);
}
