/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands for protection domains and memory regions. */
#include "cmd_extra.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

int cmd_alloc_pd(struct ibv_context *context, struct ibv_pd *pd, const struct udata *udata)
{
	struct ib_uverbs_alloc_pd request = { 0 };
	struct ib_uverbs_alloc_pd_resp reply = { 0 };
	int err = uverbs_ask(context, IB_USER_VERBS_CMD_ALLOC_PD, &request, &reply, udata);

	pd->context = context;
	pd->handle = reply.pd_handle;
	return uverbs_result(err, "allocate a PD");
}

int cmd_dealloc_pd(struct ibv_pd *pd)
{
	return uverbs_destroy(pd->context, UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY,
			      IB_USER_VERBS_CMD_DEALLOC_PD, pd->handle, "free the PD");
}

static int refuse_registration(int err, void *addr, size_t length, int access)
{
	char limit[32] = "unlimited";
	struct rlimit memlock;

	if (!getrlimit(RLIMIT_MEMLOCK, &memlock) && memlock.rlim_cur != RLIM_INFINITY)
		snprintf(limit, sizeof(limit), "%ju bytes", (uintmax_t)memlock.rlim_cur);
	return refuse(err,
		      "the kernel refused to register %zu bytes at %p with access %#x: %m; "
		      "the memlock limit (ulimit -l) is %s",
		      length, addr, access, limit);
}

int cmd_reg_mr(struct ibv_pd *pd, struct provider_mr *mr, void *addr, size_t length, uint64_t iova,
	       int access)
{
	struct ib_uverbs_reg_mr request = {
		.pd_handle = pd->handle,
		.start = (uintptr_t)addr,
		.length = length,
		.hca_va = iova,
		.access_flags = access,
	};
	struct ib_uverbs_reg_mr_resp reply = { 0 };
	int err;

	if (access & IBV_ACCESS_ON_DEMAND && length == SIZE_MAX && addr)
		return refuse(EINVAL, "a region for the whole address space starts at 0, not %p",
			      addr);
	err = uverbs_ask(pd->context, IB_USER_VERBS_CMD_REG_MR, &request, &reply, NULL);
	if (err)
		return refuse_registration(err, addr, length, access);

	*mr = (struct provider_mr){
		.ibv = { pd->context, pd, addr, length, reply.mr_handle, reply.lkey, reply.rkey },
		.kind = MR_PLAIN,
		.access = access,
	};
	return 0;
}

struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	struct provider_mr *mr = allocate(sizeof(*mr), "an MR");

	return mr ? keep_unless(cmd_reg_mr(pd, mr, addr, length, iova, access), mr) : NULL;
}

struct ibv_mr *reg_dmabuf_mr_with(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				  int fd, int access, const struct udata *udata)
{
	struct provider_mr *mr = allocate(sizeof(*mr), "an MR");
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_MR, UAPI_METHOD_REG_DMABUF_MR);
	int err;

	if (!mr)
		return NULL;
	*mr = (struct provider_mr){ { pd->context, pd, (void *)offset, length, 0, 0, 0 },
				    MR_DMABUF,
				    access };
	handle = uverbs_new_handle(&call, UAPI_ATTR_DMABUF_MR_HANDLE);
	uverbs_handle(&call, UAPI_ATTR_DMABUF_MR_PD, pd->handle);
	uverbs_in64(&call, UAPI_ATTR_DMABUF_MR_OFFSET, offset);
	uverbs_in64(&call, UAPI_ATTR_DMABUF_MR_LENGTH, length);
	uverbs_in64(&call, UAPI_ATTR_DMABUF_MR_IOVA, iova);
	uverbs_in32(&call, UAPI_ATTR_DMABUF_MR_FD, fd);
	uverbs_in32(&call, UAPI_ATTR_DMABUF_MR_ACCESS, access);
	uverbs_out(&call, UAPI_ATTR_DMABUF_MR_RESP_LKEY, &mr->ibv.lkey);
	uverbs_out(&call, UAPI_ATTR_DMABUF_MR_RESP_RKEY, &mr->ibv.rkey);
	uverbs_add_udata(&call, udata);
	err = refuse_if(uverbs_ioctl(pd->context, &call),
			"the kernel refused to register %zu bytes at offset %" PRIu64
			" of dma-buf %d with access %#x: %m",
			length, offset, fd, access);
	mr->ibv.handle = handle->data;
	return keep_unless(err, mr);
}

struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
			     int fd, int access)
{
	return reg_dmabuf_mr_with(pd, offset, length, iova, fd, access, NULL);
}

/* The fields that are set must describe either memory or a dma-buf. */
struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct recent_mr_init_attr *attr)
{
	const uint64_t dmabuf = RECENT_MR_FD | RECENT_MR_FD_OFFSET | RECENT_MR_IOVA;
	const uint64_t mask = attr->comp_mask;

	if (check_bits(EOPNOTSUPP, "MR comp_mask", mask, dmabuf | RECENT_MR_ADDR))
		return NULL;
	if (mask == dmabuf)
		return reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
				     attr->access);
	if ((mask & ~RECENT_MR_IOVA) != RECENT_MR_ADDR)
		return refuse_null(EINVAL,
				   "MR comp_mask %#" PRIx64
				   ": give either ADDR, or FD with FD_OFFSET and IOVA",
				   mask);
	return reg_mr(pd, attr->addr, attr->length,
		      mask & RECENT_MR_IOVA ? attr->iova : (uintptr_t)attr->addr, attr->access);
}

int cmd_dereg_mr(struct ibv_mr *mr)
{
	return uverbs_destroy(mr->context, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY,
			      IB_USER_VERBS_CMD_DEREG_MR, mr->handle, "deregister the MR");
}

int dereg_mr(struct ibv_mr *mr)
{
	return free_unless(((struct provider_mr *)mr)->kind == MR_NULL ? 0 : cmd_dereg_mr(mr), mr);
}

int cmd_export_dmabuf(struct ibv_context *context, uint64_t mmap_offset)
{
	const struct ib_uverbs_attr *fd;
	union uverbs_call call = UVERBS_CALL(UAPI_OBJECT_DMABUF, UAPI_METHOD_DMABUF_ALLOC);

	fd = uverbs_new_handle(&call, UAPI_ATTR_DMABUF_FD);
	uverbs_in64(&call, UAPI_ATTR_DMABUF_MMAP_OFFSET, mmap_offset);
	if (uverbs_result(uverbs_ioctl(context, &call), "export device pages as a dma-buf"))
		return -1;
	return (int)fd->data;
}
