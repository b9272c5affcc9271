/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands for changed and imported MRs, for windows and for device memory. */
#include "cmd_extra.h"

#include <inttypes.h>

int cmd_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		 int access)
{
	struct ib_uverbs_rereg_mr request = {
		.mr_handle = mr->handle,
		.flags = flags,
		.pd_handle = flags & IBV_REREG_MR_CHANGE_PD ? pd->handle : 0,
		.start = (uintptr_t)addr,
		.hca_va = (uintptr_t)addr,
		.length = length,
		.access_flags = access,
	};
	struct ib_uverbs_rereg_mr_resp reply = { 0 };
	int err = uverbs_ask(mr->context, IB_USER_VERBS_CMD_REREG_MR, &request, &reply, NULL);

	if (err)
		return refuse(err,
			      "the kernel refused to change the MR with flags %#x to %zu bytes at "
			      "%p and access %#x: %m",
			      flags, length, addr, access);
	mr->lkey = reply.lkey;
	mr->rkey = reply.rkey;
	return 0;
}

int cmd_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		  struct ibv_sge *ranges, uint32_t count)
{
	const uint32_t most = UINT16_MAX / sizeof(*ranges);
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR);

	if (count > most)
		return refuse(EINVAL, "num_sge %u: one piece of advice takes up to %u", count,
			      most);
	uverbs_handle(&call, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, pd->handle);
	uverbs_in64(&call, UVERBS_ATTR_ADVISE_MR_ADVICE, advice);
	uverbs_in32(&call, UVERBS_ATTR_ADVISE_MR_FLAGS, flags);
	uverbs_in(&call, UVERBS_ATTR_ADVISE_MR_SGE_LIST, ranges, count * sizeof(*ranges));
	return refuse_if(uverbs_ioctl(pd->context, &call),
			 "the kernel refused advice %d with flags %#x for %u ranges: %m; each "
			 "must lie in an on-demand MR",
			 advice, flags, count);
}

struct ibv_mr *import_mr(struct ibv_pd *pd, uint32_t handle)
{
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR);
	struct provider_mr *mr = allocate(sizeof(*mr), "an MR");

	if (!mr)
		return NULL;
	mr->ibv = (struct ibv_mr){ .context = pd->context, .pd = pd, .handle = handle };
	mr->kind = MR_IMPORTED;
	uverbs_handle(&call, UVERBS_ATTR_QUERY_MR_HANDLE, handle);
	uverbs_out(&call, UVERBS_ATTR_QUERY_MR_RESP_LKEY, &mr->ibv.lkey);
	uverbs_out(&call, UVERBS_ATTR_QUERY_MR_RESP_RKEY, &mr->ibv.rkey);
	uverbs_out(&call, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, &mr->ibv.length);
	return keep_unless(refuse_if(uverbs_ioctl(pd->context, &call),
				     "the kernel refused to import MR handle %u: %m", handle),
			   mr);
}

struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ib_uverbs_alloc_mw request = { .pd_handle = pd->handle, .mw_type = type };
	struct ib_uverbs_alloc_mw_resp reply = { 0 };
	struct ibv_mw *mw = allocate(sizeof(*mw), "a window");
	int err;

	if (!mw)
		return NULL;
	err = refuse_if(uverbs_ask(pd->context, IB_USER_VERBS_CMD_ALLOC_MW, &request, &reply, NULL),
			"the kernel refused a window of type %d (1 and 2 exist): %m", type);
	*mw = (struct ibv_mw){ pd->context, pd, reply.rkey, reply.mw_handle, type };
	return keep_unless(err, mw);
}

int dealloc_mw(struct ibv_mw *mw)
{
	return free_unless(uverbs_destroy(mw->context, UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY,
					  IB_USER_VERBS_CMD_DEALLOC_MW, mw->handle,
					  "free the window"),
			   mw);
}

int cmd_alloc_dm(struct ibv_context *context, struct ibv_dm *dm,
		 const struct ibv_alloc_dm_attr *attr, const struct udata *udata)
{
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC);
	int err;

	handle = uverbs_new_handle(&call, UVERBS_ATTR_ALLOC_DM_HANDLE);
	uverbs_in64(&call, UVERBS_ATTR_ALLOC_DM_LENGTH, attr->length);
	uverbs_in32(&call, UVERBS_ATTR_ALLOC_DM_ALIGNMENT, attr->log_align_req);
	uverbs_add_udata(&call, udata);
	err = uverbs_ioctl(context, &call);
	if (err)
		return refuse(err,
			      "the kernel refused %zu bytes of device memory with log_align_req "
			      "%u: %m; all programs share the max_dm_size bytes",
			      attr->length, attr->log_align_req);
	dm->context = context;
	dm->comp_mask = IBV_DM_MASK_HANDLE;
	dm->handle = handle->data;
	return 0;
}

int cmd_free_dm(struct ibv_dm *dm)
{
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE);

	uverbs_handle(&call, UVERBS_ATTR_FREE_DM_HANDLE, dm->handle);
	return uverbs_destroy_result(uverbs_ioctl(dm->context, &call), "free the device memory");
}

struct ibv_mr *reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
			 unsigned int access)
{
	const uint32_t allowed = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
				 IBV_ACCESS_ZERO_BASED | IB_UVERBS_ACCESS_OPTIONAL_RANGE;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG);
	struct ib_uverbs_attr *handle;
	struct provider_mr *mr;
	int err;

	if (access & ~allowed || !(access & IBV_ACCESS_ZERO_BASED))
		return refuse_null(EINVAL,
				   "access %#x: an MR on device memory needs "
				   "IBV_ACCESS_ZERO_BASED, and allows only %#x",
				   access, allowed);
	mr = allocate(sizeof(*mr), "an MR");
	if (!mr)
		return NULL;
	mr->ibv = (struct ibv_mr){ .context = pd->context, .pd = pd, .length = length };
	mr->access = access;
	handle = uverbs_new_handle(&call, UVERBS_ATTR_REG_DM_MR_HANDLE);
	uverbs_out(&call, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, &mr->ibv.lkey);
	uverbs_out(&call, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, &mr->ibv.rkey);
	uverbs_handle(&call, UVERBS_ATTR_REG_DM_MR_PD_HANDLE, pd->handle);
	uverbs_handle(&call, UVERBS_ATTR_REG_DM_MR_DM_HANDLE, dm->handle);
	uverbs_in64(&call, UVERBS_ATTR_REG_DM_MR_OFFSET, offset);
	uverbs_in64(&call, UVERBS_ATTR_REG_DM_MR_LENGTH, length);
	uverbs_in32(&call, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, access);
	err = refuse_if(uverbs_ioctl(pd->context, &call),
			"the kernel refused to register %zu bytes at offset %" PRIu64
			" of device memory with access %#x: %m",
			length, offset, access);
	mr->ibv.handle = handle->data;
	return keep_unless(err, mr);
}
