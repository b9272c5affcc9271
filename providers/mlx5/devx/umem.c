/* SPDX-License-Identifier: BSD-2-Clause */
/* Pinned memory that commands name by a number, such as the ring of a DEVX queue. */
#include "devx.h"

#include <inttypes.h>

enum {
	SMALLEST_DEVICE_PAGE = 4096,
};

struct umem {
	struct mlx5dv_devx_umem dv;
	struct ibv_context *context;
	uint32_t handle;
	void *start; /* with size, the range that a fork leaves out; empty if imported */
	size_t size;
};

static struct umem *to_umem(struct mlx5dv_devx_umem *umem)
{
	return (struct umem *)umem;
}

static struct umem *new_umem(struct ibv_context *context)
{
	struct umem *umem = allocate(sizeof(*umem), "a umem");

	if (umem)
		umem->context = context;
	return umem;
}

/* Unless the program @chose the page sizes, a kernel that does not know of them may ignore them. */
static int pin(struct umem *umem, const struct recent_mlx5dv_devx_umem_in *in, bool chose)
{
	struct ib_uverbs_attr *handle, *page_sizes;
	union uverbs_call call =
		UVERBS_CALL(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG);
	int err;

	uverbs_in64(&call, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, (uintptr_t)in->addr);
	uverbs_in64(&call, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, in->size);
	uverbs_in32(&call, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, in->access);
	if (in->comp_mask & RECENT_MLX5DV_UMEM_MASK_DMABUF)
		uverbs_handle(&call, UAPI_MLX5_ATTR_UMEM_DMABUF_FD, in->dmabuf_fd);
	page_sizes = uverbs_in64(&call, UAPI_MLX5_ATTR_UMEM_PAGE_SIZES, in->pgsz_bitmap);
	if (!chose)
		uverbs_optional(page_sizes);
	uverbs_out(&call, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, &umem->dv.umem_id);
	handle = uverbs_new_handle(&call, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE);
	err = uverbs_ioctl(umem->context, &call);
	umem->handle = handle->data;
	return refuse_if(err, "the kernel refused a umem of %zu bytes at %p with access %#x: %m%s",
			 in->size, in->addr, in->access, err == ENOMEM ? "; check ulimit -l" : "");
}

static void free_umem(struct umem *umem)
{
	const int saved_errno = errno;

	ibv_dofork_range(umem->start, umem->size);
	free(umem);
	errno = saved_errno;
}

static struct mlx5dv_devx_umem *
register_umem(struct ibv_context *context, const struct recent_mlx5dv_devx_umem_in *in, bool chose)
{
	struct umem *umem = new_umem(context);

	if (!umem)
		return NULL;
	/* For a dma-buf, addr is an offset into it. */
	if (!(in->comp_mask & RECENT_MLX5DV_UMEM_MASK_DMABUF)) {
		if (ibv_dontfork_range(in->addr, in->size)) {
			leave_error(errno, "cannot keep %zu bytes at %p out of forks: %m", in->size,
				    in->addr);
			free(umem);
			return NULL;
		}
		umem->start = in->addr;
		umem->size = in->size;
	}
	if (pin(umem, in, chose)) {
		free_umem(umem);
		return NULL;
	}
	return &umem->dv;
}

struct mlx5dv_devx_umem *devx_umem_reg(struct ibv_context *context, void *addr, size_t size,
				       uint32_t access)
{
	const struct recent_mlx5dv_devx_umem_in in = {
		.addr = addr,
		.size = size,
		.access = access,
		.pgsz_bitmap = -(uint64_t)SMALLEST_DEVICE_PAGE,
	};

	return register_umem(context, &in, false);
}

struct mlx5dv_devx_umem *devx_umem_reg_ex(struct ibv_context *context,
					  struct mlx5dv_devx_umem_in *given)
{
	struct recent_mlx5dv_devx_umem_in in = { 0 };

	if (given->comp_mask & ~RECENT_MLX5DV_UMEM_MASK_DMABUF)
		return refuse_null(EOPNOTSUPP,
				   "umem comp_mask %#" PRIx64
				   ": only MLX5DV_UMEM_MASK_DMABUF is defined",
				   given->comp_mask);
	/* An older program's struct ends before the descriptor. */
	memcpy(&in, given,
	       given->comp_mask ? END_OF(typeof(in), dmabuf_fd) : END_OF(typeof(in), comp_mask));
	if (in.dmabuf_fd == -1)
		return refuse_null(EBADF, "MLX5DV_UMEM_MASK_DMABUF is set, but dmabuf_fd is -1");
	return register_umem(context, &in, true);
}

int devx_umem_dereg(struct mlx5dv_devx_umem *dv)
{
	struct umem *umem = to_umem(dv);
	int err = destroy_handle(umem->context, MLX5_IB_OBJECT_DEVX_UMEM,
				 MLX5_IB_METHOD_DEVX_UMEM_DEREG, umem->handle, "release the umem");

	if (!err)
		free_umem(umem);
	return err;
}

int devx_umem_export(struct mlx5dv_devx_umem *dv, void *data)
{
	const struct umem_identity identity = { to_umem(dv)->handle, dv->umem_id };

	memcpy(data, &identity, sizeof(identity));
	return 0;
}

struct mlx5dv_devx_umem *devx_umem_import(struct ibv_context *context, void *data)
{
	struct umem *umem = new_umem(context);
	struct umem_identity identity;

	if (!umem)
		return NULL;
	memcpy(&identity, data, sizeof(identity));
	umem->handle = identity.handle;
	umem->dv.umem_id = identity.id;
	return &umem->dv;
}

void devx_umem_unimport(struct mlx5dv_devx_umem *dv)
{
	free(to_umem(dv));
}
