/* SPDX-License-Identifier: BSD-2-Clause */
/* An indirect key. It is made empty through DEVX, and UMR requests fill it. */
#ifndef MLX5_DEVX_MKEY_H
#define MLX5_DEVX_MKEY_H

#include <infiniband/mlx5dv_recent.h>

struct mlx5_mkey {
	struct mlx5dv_mkey dv;
	struct mlx5dv_devx_obj *object;
	uint32_t max_entries; /* of 16 bytes each; a multiple of 4 */
	bool may_change_tag;  /* the kernel lets a UMR change the low byte of the key */
};

static inline struct mlx5_mkey *to_mkey(struct mlx5dv_mkey *key)
{
	return (struct mlx5_mkey *)key;
}

#endif
