/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection, thread and parent domains. */
#include "context.h"
#include "verbs.h"

enum {
	/* Lets queues lie outside a confidential VM's private memory. It has no effect here. */
	PARENT_ALLOWS_UNPROTECTED = 1 << 2,
	KNOWN_PARENT_FIELDS = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT | PARENT_ALLOWS_UNPROTECTED,
};

struct ibv_pd *mlx5_alloc_pd(struct ibv_context *context)
{
	struct mlx5_ib_alloc_pd_resp reply = { 0 };
	struct provider_pd *pd = new_pd(context, &(struct udata){ UDATA_OUT(&reply) });

	if (pd)
		pd->number = reply.pdn;
	return (struct ibv_pd *)pd;
}

struct ibv_pd *mlx5_import_pd(struct ibv_context *context, uint32_t handle)
{
	struct provider_pd *pd = allocate(sizeof(*pd), "a PD");
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY);

	if (!pd)
		return NULL;
	pd->ibv = (struct ibv_pd){ context, handle };
	uverbs_handle(&call, MLX5_IB_ATTR_QUERY_PD_HANDLE, handle);
	uverbs_out(&call, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, &pd->number);
	return keep_unless(refuse_if(uverbs_ioctl(context, &call),
				     "the kernel refused to import PD handle %u: %m", handle),
			   pd);
}

struct ibv_td *mlx5_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct mlx5_td *td = new_td(context, attr, sizeof(*td), EINVAL);

	if (!td)
		return NULL;
	td->doorbell = take_doorbell(to_context(context), FOR_THREAD_DOMAIN);
	return keep_unless(!td->doorbell, td);
}

int mlx5_dealloc_td(struct ibv_td *td)
{
	struct doorbell *doorbell = ((struct mlx5_td *)td)->doorbell;
	const int err = dealloc_td(td);

	if (!err)
		release_doorbell(doorbell);
	return err;
}

struct ibv_pd *mlx5_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr)
{
	return new_parent_domain(attr, KNOWN_PARENT_FIELDS, EINVAL);
}
