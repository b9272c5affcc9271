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
	RECENT_MLX5DV_MASK_MAX_DC_RD_ATOM = 1 << 14, /* in the comp_mask of mlx5dv_context */
	RECENT_MLX5DV_MASK_REG_C0 = 1 << 15,
	RECENT_MLX5DV_MASK_OOO_RECV_WRS = 1 << 16,
	RECENT_MLX5DV_FLAG_BLUEFLAME = 1 << 8, /* in its flags */
	RECENT_MLX5DV_QP_CREATE_OOO_DP = 1 << 7,
	RECENT_MLX5DV_OBJ_DEVX = 1 << 7,
	RECENT_MLX5DV_OPEN_FD_ARRAY = 1 << 0, /* in the comp_mask of mlx5dv_context_attr */
	RECENT_MLX5DV_MKEY_INIT_ATTR_FLAGS_UPDATE_TAG = 1 << 3,
	RECENT_MLX5DV_MKEY_INIT_ATTR_FLAGS_REMOTE_INVALIDATE = 1 << 4,
	RECENT_MLX5DV_UMEM_MASK_DMABUF = 1 << 0,
};

#define RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED (1U << 31)

/* The deepest receive queue that may take its messages out of order; 0 if none may. */
struct recent_mlx5dv_ooo_recv_wrs_caps {
	uint32_t max_rc, max_xrc, max_dct, max_ud, max_uc;
};

/* How struct mlx5dv_context goes on. A field exists only if the caller sets its bit. */
struct recent_mlx5dv_context {
	char through_crypto_caps[152];
	uint64_t max_dc_rd_atom;
	uint64_t max_dc_init_rd_atom;
	uint32_t reg_c0_value;
	uint32_t reg_c0_mask;
	struct recent_mlx5dv_ooo_recv_wrs_caps ooo_recv_wrs_caps;
};
static_assert(offsetof(struct mlx5dv_context, crypto_caps) == 136, "it ends, padded, at byte 152");

/* So do these three. */

struct recent_mlx5dv_context_attr {
	uint32_t flags;
	uint64_t comp_mask;
	const struct {
		int *arr;
		uint32_t count;
	} * fds;
};

struct recent_mlx5dv_devx_umem_in {
	void *addr;
	size_t size;
	uint32_t access;
	uint64_t pgsz_bitmap;
	uint64_t comp_mask;
	int dmabuf_fd;
};

struct recent_mlx5dv_obj {
	struct {
		void *in, *out;
	} qp, cq, srq, rwq, dm, ah, pd;
	struct {
		struct mlx5dv_devx_obj *in;
		uint32_t *out; /* the kernel's handle */
	} devx;
};

/* Three 32-bit sizes: of an exported VAR, umem and DEVX object. */
struct mlx5dv_export_sizes;

void _mlx5dv_get_export_sizes(struct mlx5dv_export_sizes *sizes, size_t sizes_len);
int mlx5dv_devx_obj_export(struct mlx5dv_devx_obj *obj, void *data);
struct mlx5dv_devx_obj *mlx5dv_devx_obj_import(struct ibv_context *context, void *data);
void mlx5dv_devx_obj_unimport(struct mlx5dv_devx_obj *obj);
int mlx5dv_devx_umem_export(struct mlx5dv_devx_umem *umem, void *data);
struct mlx5dv_devx_umem *mlx5dv_devx_umem_import(struct ibv_context *context, void *data);
void mlx5dv_devx_umem_unimport(struct mlx5dv_devx_umem *umem);
int mlx5dv_var_export(struct mlx5dv_var *var, void *data);
struct mlx5dv_var *mlx5dv_var_import(struct ibv_context *context, void *data);
void mlx5dv_var_unimport(struct mlx5dv_var *var);
int mlx5dv_devx_uar_export_dmabuf_fd(struct mlx5dv_devx_uar *uar);
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int mlx5_access);
int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *buf, size_t buf_len);

#ifdef __cplusplus
}
#endif

#endif
