/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory windows, and the kinds of region that only mlx5 has. */
#include "context.h"
#include "verbs.h"

struct ibv_mr *mlx5_alloc_null_mr(struct ibv_pd *pd)
{
	uint32_t key = to_context(pd->context)->null_key;
	struct provider_mr *mr;

	if (key == DV_MLX5_END_LKEY)
		return refuse_null(EOPNOTSUPP, "%s has no key that discards data",
				   pd->context->device->name);
	mr = allocate(sizeof(*mr), "an MR");
	if (!mr)
		return NULL;
	mr->ibv = (struct ibv_mr){ pd->context, pd, .length = SIZE_MAX, .lkey = key };
	mr->kind = MR_NULL;
	return &mr->ibv;
}

void mlx5_unimport_mr(struct ibv_mr *mr)
{
	free(mr);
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
