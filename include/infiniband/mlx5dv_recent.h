/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The part of the mlx5dv interface that older releases of <infiniband/mlx5dv.h> lack. Types and
 * constants have names of our own, so that a newer header does not clash.
 */
#ifndef DVERBS_MLX5DV_RECENT_H
#define DVERBS_MLX5DV_RECENT_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/mlx5dv.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
	RECENT_MLX5DV_MASK_REG_C0 = 1 << 15,   /* in the comp_mask of mlx5dv_context */
	RECENT_MLX5DV_FLAG_BLUEFLAME = 1 << 8, /* in its flags */
	RECENT_MLX5DV_QP_CREATE_OOO_DP = 1 << 7,
	RECENT_MLX5DV_OBJ_DEVX = 1 << 7,
	RECENT_MLX5DV_OPEN_FD_ARRAY = 1 << 0, /* in the comp_mask of mlx5dv_context_attr */
};

/* How struct mlx5dv_context goes on. A field exists only if the caller sets its bit. */
struct recent_mlx5dv_context {
	char through_crypto_caps[152];
	uint64_t max_dc_rd_atom;
	uint64_t max_dc_init_rd_atom;
	uint32_t reg_c0_value;
	uint32_t reg_c0_mask;
};
static_assert(offsetof(struct mlx5dv_context, crypto_caps) == 136, "it ends, padded, at byte 152");

struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int mlx5_access);
int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *buf, size_t buf_len);

#ifdef __cplusplus
}
#endif

#endif
