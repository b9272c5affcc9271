/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions. */
#include "efa.h"

static struct provider_mr *new_mr(void)
{
	return calloc(1, sizeof(struct provider_mr))
		       ?: refuse_null(ENOMEM, "out of memory for an MR");
}

static struct ibv_mr *keep_unless(int err, struct provider_mr *mr)
{
	if (!err)
		return &mr->ibv;
	free(mr);
	return NULL;
}

struct ibv_mr *efa_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	struct provider_mr *mr = new_mr();

	return mr ? keep_unless(cmd_reg_mr(pd, mr, addr, length, iova, access), mr) : NULL;
}

struct ibv_mr *efa_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	struct provider_mr *mr = new_mr();

	if (!mr)
		return NULL;
	return keep_unless(cmd_reg_dmabuf_mr(pd, mr, offset, length, iova, fd, access, NULL), mr);
}

struct ibv_mr *efa_reg_mr_ex(struct ibv_pd *pd, struct recent_mr_init_attr *attr)
{
	if (check_mr_init_attr(attr))
		return NULL;
	if (attr->comp_mask & RECENT_MR_FD)
		return efa_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
					 attr->access);
	return efa_reg_mr(pd, attr->addr, attr->length,
			  attr->comp_mask & RECENT_MR_IOVA ? attr->iova : (uintptr_t)attr->addr,
			  attr->access);
}

static_assert((int)UAPI_EFA_MR_RECV_IC_VALID == EFADV_MR_ATTR_VALIDITY_RECV_IC_ID &&
		      (int)UAPI_EFA_MR_READ_IC_VALID == EFADV_MR_ATTR_VALIDITY_RDMA_READ_IC_ID &&
		      (int)UAPI_EFA_MR_RDMA_RECV_IC_VALID == EFADV_MR_ATTR_VALIDITY_RDMA_RECV_IC_ID,
	      "efadv and the kernel number the interconnects alike");

int efa_describe_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr)
{
	uint16_t *const ids[] = { &attr->recv_ic_id, &attr->rdma_read_ic_id,
				  &attr->rdma_recv_ic_id };
	union uverbs_call call;
	int err;

	*attr = (struct efadv_mr_attr){ 0 };
	uverbs_begin(&call, UVERBS_OBJECT_MR, UAPI_EFA_METHOD_MR_QUERY);
	uverbs_handle(&call, UAPI_EFA_ATTR_MR_HANDLE, mr->handle);
	uverbs_out(&call, UAPI_EFA_ATTR_MR_VALIDITY, &attr->ic_id_validity, sizeof(uint16_t));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		uverbs_out(&call, UAPI_EFA_ATTR_MR_RECV_IC + i, ids[i], sizeof(uint16_t));
	err = uverbs_ioctl(mr->context, &call);

	attr->ic_id_validity &= (1 << ARRAY_SIZE(ids)) - 1;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		if (!(attr->ic_id_validity & 1 << i))
			*ids[i] = 0;
	return uverbs_result(err, "query the MR");
}

int efa_dereg_mr(struct ibv_mr *mr)
{
	int err = cmd_dereg_mr(mr);

	if (!err)
		free(mr);
	return err;
}
