/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection, thread and parent domains. */
#include "efa.h"

struct ibv_pd *efa_alloc_pd(struct ibv_context *context)
{
	struct uapi_efa_pd_resp reply = { 0 };
	struct provider_pd *pd = new_pd(context, &(struct udata){ UDATA_OUT(&reply) });

	if (pd)
		pd->number = reply.pdn;
	return (struct ibv_pd *)pd;
}

struct ibv_pd *efa_alloc_parent_domain(struct ibv_context *context,
				       struct ibv_parent_domain_init_attr *attr)
{
	const uint32_t supported = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;

	if (attr->pd && !(attr->comp_mask & ~supported) && to_pd(attr->pd)->wrapped)
		return refuse_null(EINVAL, "the parent domain's pd is itself a parent domain");
	return new_parent_domain(attr, supported, EOPNOTSUPP);
}

struct ibv_td *efa_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return new_td(context, attr, sizeof(struct provider_td), EOPNOTSUPP);
}
