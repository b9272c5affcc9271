/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Programs bind the efadv_* and mlx5dv_* names to us even where the stock provider serves a device,
 * so each export passes a call for such a device on.
 */
#ifndef PROVIDERS_FORWARD_H
#define PROVIDERS_FORWARD_H

#include <providers/common/libibverbs.h>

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
/* For calls that name no device. NULL, without a text, until another call has been passed on. */
void *function_of_noted_library(const char *name, const char *version);

/* Gives the function its exported name and version. "@@" marks the default one. */
#if defined(__has_attribute) && __has_attribute(symver)
#define EXPORT_AS(function, name) __typeof__(function) function __attribute__((symver(name)))
#else
#define EXPORT_AS(function, name) __asm__(".symver " #function ", " name)
#endif

#endif
