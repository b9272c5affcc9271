/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection, thread, parent and XRC domains. */
#include "context.h"
#include "verbs.h"

enum {
	/* Lets queues lie outside a confidential VM's private memory. It asks for nothing. */
	PARENT_ALLOWS_UNPROTECTED = 1 << 2,
	KNOWN_PARENT_FIELDS = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			      IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT | PARENT_ALLOWS_UNPROTECTED,
};

static void count_user(uint32_t *users, int change)
{
	__atomic_fetch_add(users, change, __ATOMIC_ACQ_REL);
}

static int check_unused(const uint32_t *users, const char *what, const char *by)
{
	uint32_t count = __atomic_load_n(users, __ATOMIC_ACQUIRE);

	return count ? refuse(EBUSY, "cannot free the %s while %u %s use it", what, count, by) : 0;
}

struct ibv_pd *mlx5_alloc_pd(struct ibv_context *context)
{
	struct mlx5_pd *pd = allocate(sizeof(*pd), "a PD");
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
	struct mlx5_pd *pd = allocate(sizeof(*pd), "a PD");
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

static int free_domain(struct mlx5_pd *pd, bool in_kernel_too)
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

int mlx5_dealloc_pd(struct ibv_pd *pd)
{
	return free_domain(to_pd(pd), true);
}

void mlx5_unimport_pd(struct ibv_pd *pd)
{
	free_domain(to_pd(pd), false);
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
	td->ibv.context = context;
	td->doorbell = doorbell_for_thread_domain(to_context(context));
	if (!td->doorbell) {
		free(td);
		return NULL;
	}
	return &td->ibv;
}

int mlx5_dealloc_td(struct ibv_td *ibv)
{
	struct mlx5_td *td = (struct mlx5_td *)ibv;
	int err = check_unused(&td->users, "thread domain", "parent domains");

	if (err)
		return err;
	doorbell_release(to_context(ibv->context), td->doorbell);
	free(td);
	return 0;
}

struct ibv_pd *mlx5_alloc_parent_domain(struct ibv_context *context,
					struct ibv_parent_domain_init_attr *attr)
{
	struct mlx5_pd *wrapped = to_pd(attr->pd), *parent;

	if (!wrapped)
		return refuse_null(EINVAL, "the parent domain's pd is NULL");
	if (attr->comp_mask & ~KNOWN_PARENT_FIELDS)
		return refuse_null(EINVAL, "parent domain comp_mask %#x: the known bits are %#x",
				   attr->comp_mask, KNOWN_PARENT_FIELDS);
	parent = allocate(sizeof(*parent), "a parent domain");
	if (!parent)
		return NULL;
	parent->ibv = wrapped->ibv;
	parent->number = wrapped->number;
	parent->wrapped = wrapped->wrapped ? wrapped->wrapped : wrapped;
	parent->td = (struct mlx5_td *)attr->td;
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

struct mlx5_pd *parent_hold(struct ibv_pd *pd)
{
	if (!pd || !to_pd(pd)->wrapped)
		return NULL;
	count_user(&to_pd(pd)->users, 1);
	return to_pd(pd);
}

void parent_release(struct mlx5_pd *parent)
{
	if (parent)
		count_user(&parent->users, -1);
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
