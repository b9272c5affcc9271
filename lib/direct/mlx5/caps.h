/* SPDX-License-Identifier: BSD-2-Clause */
/* What only the firmware of an mlx5 card can tell. */
#ifndef DIRECT_MLX5_CAPS_H
#define DIRECT_MLX5_CAPS_H

#include <stdbool.h>

struct ibv_context;
struct provider;

/*
 * Whether a WQE may carry only the first 16 bytes of an address vector without a GRH. Each call is
 * a firmware command. A context without DEVX cannot ask, and gets false.
 */
bool mlx5_has_short_av(const struct provider *provider, struct ibv_context *context);

#endif
