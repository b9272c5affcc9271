/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * We own the mlx5dv_* symbols even in a process where the stock provider serves a device, so each
 * export passes a call for such a device on.
 */
#ifndef MLX5_FORWARD_H
#define MLX5_FORWARD_H

#include <common/libibverbs.h>

/* stock_function(), which also notes the library for the calls that name no device. */
void *forwarded_function(const struct ibv_device *device, const char *name, const char *version,
			 struct stock_lookup *latest);
/* NULL if no call has been forwarded yet. Leaves no text. */
void *function_of_noted_library(const char *name, const char *version);

/* Gives the function its exported name and version. "@@" marks the default one. */
#if defined(__has_attribute) && __has_attribute(symver)
#define EXPORT_AS(function, name) __typeof__(function) function __attribute__((symver(name)))
#else
#define EXPORT_AS(function, name) __asm__(".symver " #function ", " name)
#endif

#endif
