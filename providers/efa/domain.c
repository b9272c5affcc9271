/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection, thread and parent domains. */
#include "efa.h"

struct ibv_pd *efa_alloc_pd(struct ibv_context *context)
{
	struct provider_pd *pd = allocate(sizeof(*pd), "a PD");
	struct uapi_efa_pd_resp reply = { 0 };

	if (!pd || cmd_alloc_pd(context, &pd->ibv, &(struct udata){ UDATA_OUT(&reply) })) {
		free(pd);
		return NULL;
	}
	pd->number = reply.pdn;
	return &pd->ibv;
}

struct ibv_pd *efa_alloc_parent_domain(struct ibv_context *context,
				       struct ibv_parent_domain_init_attr *attr)
{
	if (check_parent_attr(attr, IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT, EOPNOTSUPP))
		return NULL;
	if (to_pd(attr->pd)->wrapped)
		return refuse_null(EINVAL, "the parent domain's pd is itself a parent domain");
	return new_parent_domain(attr);
}

struct ibv_td *efa_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct provider_td *td;

	if (attr->comp_mask)
		return refuse_null(EOPNOTSUPP, "thread domain comp_mask %#x: no bit is defined",
				   attr->comp_mask);
	td = allocate(sizeof(*td), "a thread domain");
	if (!td)
		return NULL;
	td->ibv.context = context;
	return &td->ibv;
}

int efa_dealloc_td(struct ibv_td *td)
{
	int err = check_td_unused(td);

	if (!err)
		free(td);
	return err;
}
