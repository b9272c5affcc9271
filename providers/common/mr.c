/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. */
#include "mr.h"

#include <inttypes.h>

struct provider_mr *new_mr(void)
{
	return allocate(sizeof(struct provider_mr), "an MR");
}

struct ibv_mr *keep_mr_unless(int err, struct provider_mr *mr)
{
	if (!err)
		return &mr->ibv;
	free(mr);
	return NULL;
}

struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	struct provider_mr *mr = new_mr();

	return mr ? keep_mr_unless(cmd_reg_mr(pd, mr, addr, length, iova, access), mr) : NULL;
}

struct ibv_mr *reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
			     int fd, int access)
{
	struct provider_mr *mr = new_mr();

	if (!mr)
		return NULL;
	return keep_mr_unless(cmd_reg_dmabuf_mr(pd, mr, offset, length, iova, fd, access, NULL),
			      mr);
}

/* The fields that are set must describe either memory or a dma-buf. */
static int check_mr_init_attr(const struct recent_mr_init_attr *attr)
{
	const uint64_t dmabuf = RECENT_MR_FD | RECENT_MR_FD_OFFSET | RECENT_MR_IOVA;
	uint64_t mask = attr->comp_mask;

	if (mask & ~(dmabuf | RECENT_MR_ADDR))
		return refuse(EOPNOTSUPP,
			      "MR comp_mask %#" PRIx64
			      ": only ADDR, IOVA, FD and FD_OFFSET are supported",
			      mask);
	if (mask != dmabuf && (mask & ~RECENT_MR_IOVA) != RECENT_MR_ADDR)
		return refuse(EINVAL,
			      "MR comp_mask %#" PRIx64
			      ": give either ADDR, or FD with FD_OFFSET and IOVA",
			      mask);
	return 0;
}

struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct recent_mr_init_attr *attr)
{
	if (check_mr_init_attr(attr))
		return NULL;
	if (attr->comp_mask & RECENT_MR_FD)
		return reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
				     attr->access);
	return reg_mr(pd, attr->addr, attr->length,
		      attr->comp_mask & RECENT_MR_IOVA ? attr->iova : (uintptr_t)attr->addr,
		      attr->access);
}

int dereg_mr(struct ibv_mr *mr)
{
	int err = ((struct provider_mr *)mr)->kind == MR_NULL ? 0 : cmd_dereg_mr(mr);

	if (!err)
		free(mr);
	return err;
}
