/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes parent domains, and keeps each domain from being freed while it has users. */
#include "domain.h"

static void count_user(uint32_t *users, int change)
{
	__atomic_fetch_add(users, change, __ATOMIC_ACQ_REL);
}

static int check_unused(const uint32_t *users, const char *what, const char *by)
{
	uint32_t count = __atomic_load_n(users, __ATOMIC_ACQUIRE);

	return count ? refuse(EBUSY, "cannot free the %s while %u %s use it", what, count, by) : 0;
}

struct provider_pd *new_pd(struct ibv_context *context, const struct udata *udata)
{
	struct provider_pd *pd = allocate(sizeof(*pd), "a PD");

	return pd ? keep_unless(cmd_alloc_pd(context, &pd->ibv, udata), pd) : NULL;
}

static int free_domain(struct provider_pd *pd, bool in_kernel_too)
{
	int err = pd->wrapped ? check_unused(&pd->users, "parent domain", "queues")
			      : check_unused(&pd->users, "PD", "parent domains");

	if (!err && !pd->wrapped && in_kernel_too)
		err = cmd_dealloc_pd(&pd->ibv);
	if (err)
		return err;
	if (pd->wrapped)
		count_user(&pd->wrapped->users, -1);
	if (pd->td)
		count_user(&pd->td->users, -1);
	free(pd);
	return 0;
}

int dealloc_pd(struct ibv_pd *pd)
{
	return free_domain(to_pd(pd), true);
}

void unimport_pd(struct ibv_pd *pd)
{
	free_domain(to_pd(pd), false);
}

void *new_td(struct ibv_context *context, const struct ibv_td_init_attr *attr, size_t size, int err)
{
	struct ibv_td *td = check_bits(err, "thread domain comp_mask", attr->comp_mask, 0)
				    ? NULL
				    : allocate(size, "a thread domain");

	if (td)
		td->context = context;
	return td;
}

int dealloc_td(struct ibv_td *td)
{
	return free_unless(
		check_unused(&((struct provider_td *)td)->users, "thread domain", "parent domains"),
		td);
}

struct ibv_pd *new_parent_domain(const struct ibv_parent_domain_init_attr *attr, uint32_t supported,
				 int err)
{
	struct provider_pd *given = to_pd(attr->pd), *parent;

	if (!given)
		return refuse_null(EINVAL, "the parent domain's pd is NULL");
	if (check_bits(err, "parent domain comp_mask", attr->comp_mask, supported))
		return NULL;
	parent = allocate(sizeof(*parent), "a parent domain");
	if (!parent)
		return NULL;
	parent->ibv = given->ibv;
	parent->number = given->number;
	parent->wrapped = given->wrapped ?: given;
	parent->td = (struct provider_td *)attr->td;
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
		parent->alloc = attr->alloc;
		parent->free = attr->free;
	}
	if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		parent->cookie = attr->pd_context;
	count_user(&parent->wrapped->users, 1);
	if (parent->td)
		count_user(&parent->td->users, 1);
	return &parent->ibv;
}

static bool is_parent(const struct provider_pd *pd)
{
	return pd && pd->wrapped;
}

int check_cq_parent(const struct ibv_cq_init_attr_ex *attr)
{
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD && !is_parent(to_pd(attr->parent_domain)))
		return refuse(EINVAL, "the CQ's parent_domain is not from ibv_alloc_parent_domain");
	return 0;
}

struct provider_pd *parent_hold(struct ibv_pd *pd)
{
	if (!is_parent(to_pd(pd)))
		return NULL;
	count_user(&to_pd(pd)->users, 1);
	return to_pd(pd);
}

void parent_release(struct provider_pd *parent)
{
	if (is_parent(parent))
		count_user(&parent->users, -1);
}
