/* SPDX-License-Identifier: BSD-2-Clause */
/* Remembers the stock library, whose objects come back to us in calls that name no device. */
#include "forward.h"

#include <dlfcn.h>

static void *stock_library;

void *forwarded_function(const struct ibv_device *device, const char *name, const char *version,
			 struct stock_lookup *latest)
{
	void *function = stock_function(device, name, version, latest);
	Dl_info place;

	if (function && !__atomic_load_n(&stock_library, __ATOMIC_ACQUIRE) &&
	    dladdr(function, &place))
		__atomic_store_n(&stock_library, dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD),
				 __ATOMIC_RELEASE);
	return function;
}

void *function_of_noted_library(const char *name, const char *version)
{
	void *library = __atomic_load_n(&stock_library, __ATOMIC_ACQUIRE);

	return library ? dlvsym(library, name, version) : NULL;
}
