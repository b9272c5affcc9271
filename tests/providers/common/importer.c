/* SPDX-License-Identifier: BSD-2-Clause */
/* A plugin that imports the one call that the build names. */
#include <infiniband/mlx5dv.h>

__typeof__(&IMPORTED) imported = IMPORTED;
