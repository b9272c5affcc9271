/* SPDX-License-Identifier: BSD-2-Clause */
/* Device pages that a program rings by itself: UARs for its queues, and VARs for virtio's. */
#include "devx.h"

/* With static pages, a register's index is the context's own and the kernel must translate it. */
static int find_page_id(struct ibv_context *context, const struct doorbell *doorbell, uint32_t *id)
{
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_UAR);

	*id = doorbell->kernel_index;
	if (doorbell->kernel_flag == MLX5_QP_FLAG_UAR_PAGE_INDEX)
		return 0;
	uverbs_in32(&call, MLX5_IB_ATTR_DEVX_QUERY_UAR_USER_IDX, doorbell->kernel_index);
	uverbs_out(&call, MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX, id);
	return uverbs_result(uverbs_ioctl(context, &call), "number the doorbell page for DEVX");
}

struct mlx5dv_devx_uar *devx_alloc_uar(struct ibv_context *ibv, uint32_t flags)
{
	struct mlx5_context *context = to_context(ibv);
	struct doorbell *doorbell = context->uars.uncached;

	if (flags & ~(MLX5DV_UAR_ALLOC_TYPE_NC | RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED))
		return refuse_null(EOPNOTSUPP,
				   "UAR flags %#x: the types are BF, NC and NC_DEDICATED", flags);
	if (flags && !doorbell)
		return refuse_null(EOPNOTSUPP,
				   "an uncached UAR needs UAR objects, which this kernel lacks");
	/* All who ask for a plain uncached one share the context's, and it is never given back. */
	if (flags & MLX5DV_UAR_ALLOC_TYPE_NC)
		return &doorbell->dv;
	doorbell = take_doorbell(context, flags ? FOR_PROGRAM_UNCACHED : FOR_PROGRAM_BLUEFLAME);
	if (!doorbell)
		return NULL;
	if (find_page_id(ibv, doorbell, &doorbell->dv.page_id)) {
		release_doorbell(doorbell);
		return NULL;
	}
	return &doorbell->dv;
}

void devx_free_uar(struct mlx5dv_devx_uar *uar)
{
	struct doorbell *doorbell = CONTAINER_OF(uar, struct doorbell, dv);

	if (doorbell != doorbell->context->uars.uncached)
		release_doorbell(doorbell);
}

int devx_uar_export_dmabuf_fd(struct mlx5dv_devx_uar *uar)
{
	return cmd_export_dmabuf(&CONTAINER_OF(uar, struct doorbell, dv)->context->base.ibv,
				 uar->mmap_off);
}

struct var {
	struct mlx5dv_var dv;
	struct ibv_context *context;
	uint32_t handle;
};

static struct var *to_var(struct mlx5dv_var *var)
{
	return (struct var *)var;
}

static struct var *new_var(struct ibv_context *context)
{
	struct var *var = allocate(sizeof(*var), "a VAR");

	if (var)
		var->context = context;
	return var;
}

struct mlx5dv_var *alloc_var(struct ibv_context *context, uint32_t flags)
{
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC);
	struct var *var;

	if (flags & ~UAPI_MLX5_VAR_TLP)
		return refuse_null(EOPNOTSUPP,
				   "VAR flags %#x: only MLX5DV_VAR_ALLOC_FLAG_TLP is defined",
				   flags);
	var = new_var(context);
	if (!var)
		return NULL;
	if (flags)
		uverbs_in32(&call, UAPI_MLX5_ATTR_VAR_FLAGS, flags);
	handle = uverbs_new_handle(&call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_HANDLE);
	uverbs_out(&call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_OFFSET, &var->dv.mmap_off);
	uverbs_out(&call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_LENGTH, &var->dv.length);
	uverbs_out(&call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_PAGE_ID, &var->dv.page_id);
	if (uverbs_result(uverbs_ioctl(context, &call), "allocate a VAR")) {
		free(var);
		return NULL;
	}
	var->handle = handle->data;
	return &var->dv;
}

/* The call has no result. Should it fail, closing the context frees the VAR. */
void free_var(struct mlx5dv_var *dv)
{
	destroy_handle(to_var(dv)->context, MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_DESTROY,
		       to_var(dv)->handle, "free the VAR");
	free(dv);
}

int var_export(struct mlx5dv_var *dv, void *data)
{
	const struct var_identity identity = { .handle = to_var(dv)->handle,
					       .page_id = dv->page_id,
					       .length = dv->length,
					       .mmap_offset = dv->mmap_off };

	memcpy(data, &identity, sizeof(identity));
	return 0;
}

struct mlx5dv_var *var_import(struct ibv_context *context, void *data)
{
	struct var *var = new_var(context);
	struct var_identity identity;

	if (!var)
		return NULL;
	memcpy(&identity, data, sizeof(identity));
	var->handle = identity.handle;
	var->dv = (struct mlx5dv_var){ .page_id = identity.page_id,
				       .length = identity.length,
				       .mmap_off = (off_t)identity.mmap_offset };
	return &var->dv;
}

void var_unimport(struct mlx5dv_var *dv)
{
	free(dv);
}
