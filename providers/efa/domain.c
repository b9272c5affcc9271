/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and the thread and parent domains that exist only in this library. */
#include "efa.h"

struct efa_td {
	struct ibv_td ibv;
	uint32_t users;
};

static void count_users(uint32_t *users, int change)
{
	__atomic_add_fetch(users, change, __ATOMIC_ACQ_REL);
}

static int check_unused(const uint32_t *users, const char *what, const char *used_by)
{
	uint32_t count = __atomic_load_n(users, __ATOMIC_ACQUIRE);

	return count ? refuse(EBUSY, "cannot free a %s that %u %s still use", what, count, used_by)
		     : 0;
}

struct ibv_pd *efa_alloc_pd(struct ibv_context *context)
{
	struct efa_pd *pd = calloc(1, sizeof(*pd));
	struct uapi_efa_pd_resp reply = { 0 };

	if (!pd)
		return refuse_null(ENOMEM, "out of memory for a PD");
	if (cmd_alloc_pd(context, &pd->ibv, &(struct udata){ UDATA_OUT(&reply) })) {
		free(pd);
		return NULL;
	}
	return &pd->ibv;
}

struct ibv_pd *efa_alloc_parent_domain(struct ibv_context *context,
				       struct ibv_parent_domain_init_attr *attr)
{
	struct efa_pd *base = efa_pd_of(attr->pd), *domain;

	if (!base)
		return refuse_null(EINVAL, "the parent domain's pd is NULL");
	if (attr->comp_mask & ~IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		return refuse_null(EOPNOTSUPP,
				   "parent domain comp_mask %#x: EFA supports only PD_CONTEXT",
				   attr->comp_mask);
	if (base->base)
		return refuse_null(EINVAL, "the parent domain's pd is itself a parent domain");
	domain = malloc(sizeof(*domain));
	if (!domain)
		return refuse_null(ENOMEM, "out of memory for a parent domain");

	*domain =
		(struct efa_pd){ .ibv = base->ibv, .base = base, .td = (struct efa_td *)attr->td };
	count_users(&base->users, 1);
	if (domain->td)
		count_users(&domain->td->users, 1);
	return &domain->ibv;
}

static int free_parent_domain(struct efa_pd *domain)
{
	int err = check_unused(&domain->users, "parent domain", "QPs and CQs");

	if (err)
		return err;
	count_users(&domain->base->users, -1);
	if (domain->td)
		count_users(&domain->td->users, -1);
	free(domain);
	return 0;
}

int efa_dealloc_pd(struct ibv_pd *ibv)
{
	struct efa_pd *pd = efa_pd_of(ibv);
	int err;

	if (pd->base)
		return free_parent_domain(pd);
	err = check_unused(&pd->users, "PD", "parent domains") ?: cmd_dealloc_pd(ibv);
	if (!err)
		free(pd);
	return err;
}

void efa_domain_hold(struct efa_pd *domain)
{
	if (domain && domain->base)
		count_users(&domain->users, 1);
}

void efa_domain_release(struct efa_pd *domain)
{
	if (domain && domain->base)
		count_users(&domain->users, -1);
}

struct ibv_td *efa_alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct efa_td *td;

	if (attr->comp_mask)
		return refuse_null(EOPNOTSUPP, "thread domain comp_mask %#x: no bit is defined",
				   attr->comp_mask);
	td = malloc(sizeof(*td));
	if (!td)
		return refuse_null(ENOMEM, "out of memory for a thread domain");
	*td = (struct efa_td){ .ibv.context = context };
	return &td->ibv;
}

int efa_dealloc_td(struct ibv_td *td)
{
	int err = check_unused(&((struct efa_td *)td)->users, "thread domain", "parent domains");

	if (!err)
		free(td);
	return err;
}
