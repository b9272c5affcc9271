/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Programs bind the efadv_* and mlx5dv_* names to us even where the stock provider serves a device,
 * so each export passes a call for such a device on.
 */
#ifndef PROVIDERS_FORWARD_H
#define PROVIDERS_FORWARD_H

#include <providers/common/export.h>
#include <providers/common/handover.h>

static inline bool is_foreign(const struct ibv_context *context)
{
	return !provider_owns(context->device);
}

/* The result of the same call in the library that serves the device, or failure if it has none. */
#define FORWARD(device, failure, function, version, ...)                     \
	({                                                                   \
		static _Thread_local struct stock_lookup latest;             \
		__typeof__(&(function)) stock =                              \
			stock_function(device, #function, version, &latest); \
		stock ? stock(__VA_ARGS__) : (failure);                      \
	})

/* Programs make some dv calls for each completion, so each call site remembers its answer. */
struct stock_lookup {
	const void *provider;
	void *function;
};

/* NULL, with a text and errno EOPNOTSUPP, if the device's library has no such function. */
void *stock_function(const struct ibv_device *device, const char *name, const char *version,
		     struct stock_lookup *latest);
/*
 * Loads the stock library if the process links it and got us instead. libibverbs may have no driver
 * file that leads there, as in a bundle.
 */
void restore_linked_stock(void);
/* Whether a call that names no device, such as one on a DEVX handle, is for the stock library. */
bool stock_serves(void);
/* stock_function() for such a call. It loads the stock library if nothing else has. */
void *stock_function_by_name(const char *name, const char *version);

#endif
