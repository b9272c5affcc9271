/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains and what belongs to one: registrations and address handles. */
#include <uverbs/commands.h>

static void release_pd(struct sim_object *object)
{
	sim_ids_remove(&object->context->device->pds, ((struct sim_pd *)object)->number);
}

static int alloc_pd(struct sim_call *call)
{
	struct sim_device *device = call->device;
	const struct sim_model *model = device->model;
	struct sim_pd *pd =
		sim_object_create(call, UVERBS_OBJECT_PD, MAX(model->pd_size, sizeof(*pd)));
	int err = sim_ids_add(&device->pds, pd, device->attr.base.max_pd, &pd->number);

	if (err)
		return err;
	pd->object.release = release_pd;
	err = model->create_pd(call, pd);
	return err ? err : sim_respond(call, &pd->object.handle, sizeof(pd->object.handle));
}

int sim_mr_check_access(uint32_t access)
{
	const uint32_t known = (IB_UVERBS_ACCESS_HUGETLB * 2 - 1) | IB_UVERBS_ACCESS_OPTIONAL_RANGE;
	const uint32_t remote = IB_UVERBS_ACCESS_REMOTE_WRITE | IB_UVERBS_ACCESS_REMOTE_ATOMIC;

	if ((access & ~known) || ((access & remote) && !(access & IB_UVERBS_ACCESS_LOCAL_WRITE)))
		return EINVAL;
	return 0;
}

static void release_mr(struct sim_object *object)
{
	struct sim_mr *mr = (struct sim_mr *)object;

	sim_memory_release(&mr->memory);
	sim_key_remove(object->context->device, &mr->key);
}

struct sim_mr *sim_mr_create(struct sim_call *call, struct sim_pd *pd, uint64_t iova,
			     uint64_t length, uint32_t access)
{
	struct sim_mr *mr;

	if (sim_call_fail(call, sim_mr_check_access(access)))
		return NULL;
	mr = sim_object_create(call, UVERBS_OBJECT_MR, sizeof(*mr));
	mr->key = (struct sim_key){
		.access = access, .pd = pd, .iova = iova, .length = length, .memory = &mr->memory
	};
	sim_object_use(&mr->object, pd);
	if (sim_call_fail(call, sim_key_add(call->device, &mr->key)))
		return NULL;
	mr->object.release = release_mr;
	if (sim_call_fail(call, call->device->model->create_mr(call, mr)))
		return NULL;
	sim_note(call, "{sI}", "key", (json_int_t)mr->key.value);
	return mr;
}

int sim_mr_take_memory(struct sim_call *call, struct sim_mr *mr, uint64_t start)
{
	const uint32_t writing = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_MW_BIND;
	uint64_t length = mr->key.length;
	int err;

	if (mr->key.access & IB_UVERBS_ACCESS_ON_DEMAND)
		return sim_memory_from_address(&mr->memory, call->process, start, length,
					       SIM_MEMORY_ON_DEMAND);
	err = sim_memory_from_address(&mr->memory, call->process, start, length,
				      SIM_MEMORY_REGISTERED |
					      (mr->key.access & writing ? SIM_MEMORY_WRITE : 0));
	if (err == EFAULT && call->device->model->take_device_memory)
		err = call->device->model->take_device_memory(call, mr, start);
	mr->memory.registration = &mr->key;
	return err ? err : length > call->device->attr.base.max_mr_size ? EINVAL : 0;
}

static int reg_mr(struct sim_call *call)
{
	const struct ib_uverbs_reg_mr *request = sim_request(call, ib_uverbs_reg_mr);
	struct sim_pd *pd = sim_object_find(call, UVERBS_OBJECT_PD, request->pd_handle);
	struct ib_uverbs_reg_mr_resp response;
	struct sim_mr *mr;

	/* An iova that differs from the address is a number that the program chose. */
	sim_note(call, "{si sI si so*}", "pd", request->pd_handle, "length",
		 (json_int_t)request->length, "access", request->access_flags, "iova",
		 request->hca_va == request->start ? NULL : json_integer(request->hca_va));
	if (!pd || (request->start ^ request->hca_va) % page_size())
		return EINVAL;
	mr = sim_mr_create(call, pd, request->hca_va, request->length, request->access_flags);
	if (!mr || sim_call_fail(call, sim_mr_take_memory(call, mr, request->start)))
		return call->error;
	response =
		(struct ib_uverbs_reg_mr_resp){ mr->object.handle, mr->key.value, mr->key.value };
	return sim_respond(call, &response, sizeof(response));
}

static int reg_dmabuf_mr(struct sim_call *call)
{
	struct sim_pd *pd = sim_attr_object(call, UAPI_ATTR_DMABUF_MR_PD, UVERBS_OBJECT_PD);
	uint64_t offset = sim_attr_number(call, UAPI_ATTR_DMABUF_MR_OFFSET);
	uint64_t length = sim_attr_number(call, UAPI_ATTR_DMABUF_MR_LENGTH);
	uint64_t iova = sim_attr_number(call, UAPI_ATTR_DMABUF_MR_IOVA);
	uint32_t access = sim_attr_number(call, UAPI_ATTR_DMABUF_MR_ACCESS);
	int fd = sim_attr_number(call, UAPI_ATTR_DMABUF_MR_FD);
	const uint32_t allowed = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE |
				 IB_UVERBS_ACCESS_REMOTE_READ | IB_UVERBS_ACCESS_REMOTE_ATOMIC |
				 IB_UVERBS_ACCESS_RELAXED_ORDERING;
	struct sim_mr *mr;

	if (!pd || call->error)
		return call->error;
	sim_note(call, "{si sI sI si}", "pd", pd->object.handle, "offset", (json_int_t)offset,
		 "length", (json_int_t)length, "access", access);
	if ((offset ^ iova) % page_size() || (access & ~allowed))
		return EINVAL;
	mr = sim_mr_create(call, pd, iova, length, access);
	if (!mr ||
	    sim_call_fail(call, sim_memory_from_fd(&mr->memory, call->process, fd, offset, length)))
		return call->error;
	sim_attr_put(call, UAPI_ATTR_DMABUF_MR_RESP_LKEY, mr->key.value);
	sim_attr_put(call, UAPI_ATTR_DMABUF_MR_RESP_RKEY, mr->key.value);
	return sim_attr_out_handle(call, UAPI_ATTR_DMABUF_MR_HANDLE, mr->object.handle);
}

static int query_mr(struct sim_call *call)
{
	struct sim_mr *mr = sim_attr_object(call, UVERBS_ATTR_QUERY_MR_HANDLE, UVERBS_OBJECT_MR);

	if (!mr)
		return call->error;
	sim_attr_put(call, UVERBS_ATTR_QUERY_MR_RESP_LKEY, mr->key.value);
	sim_attr_put(call, UVERBS_ATTR_QUERY_MR_RESP_RKEY, mr->key.value);
	sim_attr_put(call, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, mr->key.length);
	return sim_attr_put(call, UVERBS_ATTR_QUERY_MR_RESP_IOVA, mr->key.iova);
}

static void release_ah(struct sim_object *object)
{
	struct sim_device *device = object->context->device;

	if (device->model->destroy_ah)
		device->model->destroy_ah((struct sim_ah *)object);
	device->ah_count--;
}

static int create_ah(struct sim_call *call)
{
	const struct ib_uverbs_create_ah *request = sim_request(call, ib_uverbs_create_ah);
	struct sim_pd *pd = sim_object_find(call, UVERBS_OBJECT_PD, request->pd_handle);
	const struct ib_uverbs_ah_attr *attr = &request->attr;
	struct sim_device *device = call->device;
	struct sim_ah *ah;
	int err;

	sim_note(call, "{si si si si sb so*}", "pd", request->pd_handle, "port", attr->port_num,
		 "dlid", attr->dlid, "sl", attr->sl, "is_global", attr->is_global, "dgid",
		 attr->is_global ? sim_json_hex(attr->grh.dgid, sizeof(attr->grh.dgid)) : NULL);
	if (!pd)
		return call->error;
	err = sim_check_address(device, attr->port_num, attr->is_global, attr->grh.sgid_index);
	if (err)
		return err;
	if (!device->model->shares_ahs && device->ah_count >= device->attr.base.max_ah)
		return ENOMEM;
	ah = sim_object_create(call, UVERBS_OBJECT_AH, MAX(device->model->ah_size, sizeof(*ah)));
	ah->pd = pd;
	ah->attr = *attr;
	if (!attr->is_global)
		ah->attr.grh = (struct ib_uverbs_global_route){ 0 };
	sim_object_use(&ah->object, pd);
	err = device->model->create_ah(call, ah);
	if (err)
		return err;
	device->ah_count++;
	ah->object.release = release_ah;
	return sim_respond(call, &ah->object.handle, sizeof(ah->object.handle));
}

const struct sim_command sim_memory_commands[] = {
	{ SIM_PLAIN(alloc_pd, ALLOC_PD) },
	{ SIM_PLAIN(reg_mr, REG_MR) },
	{ SIM_PLAIN(create_ah, CREATE_AH) },
	{ SIM_DESTROY("dealloc_pd", UVERBS_OBJECT_PD, DEALLOC_PD) },
	{ SIM_DESTROY("dereg_mr", UVERBS_OBJECT_MR, DEREG_MR) },
	{ SIM_DESTROY("destroy_ah", UVERBS_OBJECT_AH, DESTROY_AH) },
	{ SIM_DESTROY_METHOD("dealloc_pd", UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, 0) },
	{ SIM_DESTROY_METHOD("dereg_mr", UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, 0) },
	{ SIM_DESTROY_METHOD("destroy_ah", UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, 0) },
	{ SIM_METHOD("reg_dmabuf_mr", reg_dmabuf_mr, UVERBS_OBJECT_MR, UAPI_METHOD_REG_DMABUF_MR,
		     UAPI_ATTR_DMABUF_MR_RESP_RKEY) },
	{ SIM_METHOD("query_mr", query_mr, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR,
		     UVERBS_ATTR_QUERY_MR_RESP_IOVA) },
	{ 0 },
};
