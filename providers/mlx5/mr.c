/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory windows, and the kinds of region that only mlx5 has. */
#include "context.h"
#include "verbs.h"

enum {
	DEVICE_MEMORY_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
			       IBV_ACCESS_ZERO_BASED | IB_UVERBS_ACCESS_OPTIONAL_RANGE,
};

struct ibv_mr *mlx5_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
			      unsigned int access)
{
	struct provider_mr *mr;

	if (access & ~DEVICE_MEMORY_ACCESS)
		return refuse_null(EINVAL, "access %#x: device memory allows only %#x", access,
				   DEVICE_MEMORY_ACCESS);
	mr = new_mr();
	return mr ? keep_mr_unless(cmd_reg_dm_mr(pd, mr, dm, offset, length, access), mr) : NULL;
}

struct ibv_mr *mlx5_alloc_null_mr(struct ibv_pd *pd)
{
	uint32_t key = to_context(pd->context)->null_key;
	struct provider_mr *mr;

	if (key == DV_MLX5_END_LKEY)
		return refuse_null(EOPNOTSUPP, "%s has no key that discards data",
				   pd->context->device->name);
	mr = new_mr();
	if (!mr)
		return NULL;
	mr->ibv = (struct ibv_mr){ pd->context, pd, .length = SIZE_MAX, .lkey = key };
	mr->kind = MR_NULL;
	return &mr->ibv;
}

struct ibv_mr *mlx5_import_mr(struct ibv_pd *pd, uint32_t handle)
{
	struct provider_mr *mr = new_mr();

	return mr ? keep_mr_unless(cmd_import_mr(pd, mr, handle), mr) : NULL;
}

void mlx5_unimport_mr(struct ibv_mr *mr)
{
	free(mr);
}

struct ibv_mw *mlx5_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibv_mw *mw = allocate(sizeof(*mw), "a window");

	if (mw && !cmd_alloc_mw(pd, mw, type))
		return mw;
	free(mw);
	return NULL;
}

/* A type 1 window has its own verb, which posts the same request as a type 2 bind. */
int mlx5_bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	const struct provider_mr *mr = (const struct provider_mr *)bind->bind_info.mr;
	struct ibv_send_wr wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info },
	};
	struct ibv_send_wr *bad;
	int err;

	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return refuse(EINVAL, "mw_access_flags %#x: a type 1 window cannot be zero-based",
			      bind->bind_info.mw_access_flags);
	if (mr && mr->kind != MR_PLAIN)
		return refuse(EOPNOTSUPP, "a window cannot bind to a null, imported or dma-buf MR");
	if (mr && mr->access & IBV_ACCESS_ZERO_BASED)
		return refuse(EINVAL, "a type 1 window cannot bind to a zero-based MR");
	err = mlx5_post_send(qp, &wr, &bad);
	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}

int mlx5_dealloc_mw(struct ibv_mw *mw)
{
	int err = cmd_dealloc_mw(mw);

	if (!err)
		free(mw);
	return err;
}
