/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection, thread, parent and XRC domains. */
#include "context.h"
#include "verbs.h"

enum {
	/* Lets queues lie outside a confidential VM's private memory. We accept it, and do nothing.
	 */
	PARENT_ALLOWS_UNPROTECTED = 1 << 2,
	KNOWN_PARENT_FIELDS = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT | PARENT_ALLOWS_UNPROTECTED,
};

struct ibv_pd *mlx5_alloc_pd(struct ibv_context *context)
{
	struct provider_pd *pd = allocate(sizeof(*pd), "a PD");
	struct mlx5_ib_alloc_pd_resp reply = { 0 };

	if (!pd || cmd_alloc_pd(context, &pd->ibv, &(struct udata){ UDATA_OUT(&reply) })) {
		free(pd);
		return NULL;
	}
	pd->number = reply.pdn;
	return &pd->ibv;
}

struct ibv_pd *mlx5_import_pd(struct ibv_context *context, uint32_t handle)
{
	struct provider_pd *pd = allocate(sizeof(*pd), "a PD");
	union uverbs_call call;
	int err;

	if (!pd)
		return NULL;
	uverbs_begin(&call, UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY);
	uverbs_handle(&call, MLX5_IB_ATTR_QUERY_PD_HANDLE, handle);
	uverbs_out(&call, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, &pd->number, sizeof(pd->number));
	err = uverbs_ioctl(context, &call);
	if (err) {
		free(pd);
		return refuse_null(err, "the kernel refused to import PD handle %u: %m", handle);
	}
	pd->ibv = (struct ibv_pd){ context, handle };
	return &pd->ibv;
}

struct ibv_td *mlx5_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct mlx5_td *td;

	if (attr->comp_mask)
		return refuse_null(EINVAL, "thread domain comp_mask %#x: no bit is defined",
				   attr->comp_mask);
	td = allocate(sizeof(*td), "a thread domain");
	if (!td)
		return NULL;
	td->base.ibv.context = context;
	td->doorbell = doorbell_for_thread_domain(to_context(context));
	if (!td->doorbell) {
		free(td);
		return NULL;
	}
	return &td->base.ibv;
}

int mlx5_dealloc_td(struct ibv_td *td)
{
	int err = check_td_unused(td);

	if (err)
		return err;
	doorbell_release(to_context(td->context), ((struct mlx5_td *)td)->doorbell);
	free(td);
	return 0;
}

struct ibv_pd *mlx5_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr)
{
	return check_parent_attr(attr, KNOWN_PARENT_FIELDS, EINVAL) ? NULL
								    : new_parent_domain(attr);
}

struct ibv_xrcd *mlx5_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct provider_xrcd *xrcd = allocate(sizeof(*xrcd), "an XRC domain");

	if (xrcd && !cmd_open_xrcd(context, xrcd, attr))
		return &xrcd->ibv;
	free(xrcd);
	return NULL;
}

int mlx5_close_xrcd(struct ibv_xrcd *xrcd)
{
	int err = cmd_close_xrcd(xrcd);

	if (!err)
		free(xrcd);
	return err;
}
