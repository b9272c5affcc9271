/* SPDX-License-Identifier: BSD-2-Clause */
/* Registrations beyond the plain kind, and memory on the device. */
#include <stdio.h>

#include <core/process.h>

#include "transfer.h"

enum {
	DEVICE_MEMORY_BLOCK = 64,
	MAX_LOG_ALIGNMENT = 12,
	MAX_DEVICE_MEMORIES = 1 << 16,
	DEVICE_MEMORY_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
			       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC |
			       IBV_ACCESS_ZERO_BASED | IB_UVERBS_ACCESS_OPTIONAL_RANGE,
	REREG_FLAGS = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD |
		      IBV_REREG_MR_CHANGE_ACCESS,
};

/* Each has pages of its own, but counts against the device's memory by the block. */
struct device_memory {
	struct sim_object object;
	struct sim_region *region;
	uint64_t length;
	uint32_t index;
};

int mlx5_create_mr(struct sim_call *call, struct sim_mr *mr)
{
	const struct mlx5_device *device = mlx5_device(call->device);
	uint64_t routes = device->data_direct ? UAPI_MLX5_DMABUF_DATA_DIRECT : 0;

	if (mr->key.access & IBV_ACCESS_ON_DEMAND && !device->odp)
		return EOPNOTSUPP;
	return sim_attr_number_or(call, UAPI_MLX5_ATTR_DMABUF_MR_ACCESS, 0) & ~routes ? EINVAL : 0;
}

static int tell_data_direct_path(struct sim_call *call)
{
	const struct ib_uverbs_attr *room = sim_attr(call, UAPI_MLX5_ATTR_DATA_DIRECT_PATH);
	char path[64];
	int length = snprintf(path, sizeof(path), "/devices/pci0001:00/0001:%02x:00.0",
			      call->device->index + 1);

	if (!room)
		return EINVAL;
	if (!mlx5_device(call->device)->data_direct)
		return ENODEV;
	if (length >= room->len)
		return ENOSPC;
	return sim_attr_out(call, UAPI_MLX5_ATTR_DATA_DIRECT_PATH, path, length + 1);
}

/* Leaves @mr as it was if the memory cannot be had on the new terms. */
static int take_memory_again(struct sim_call *call, struct sim_mr *mr, const struct sim_key *key,
			     uint64_t start)
{
	struct sim_mr before = *mr;
	int error;

	mr->memory = (struct sim_memory){ 0 };
	mr->key = *key;
	error = mlx5_create_mr(call, mr) ?: sim_mr_take_memory(call, mr, start);
	if (!error) {
		sim_memory_release(&before.memory);
		return 0;
	}
	sim_memory_release(&mr->memory);
	*mr = before;
	return error;
}

/* The firmware answers a command with a write of its own, behind those that the key let in. */
static int dereg_mr(struct sim_call *call)
{
	mlx5_push_writes(mlx5_device(call->device));
	return sim_destroy_command(call);
}

static int rereg_mr(struct sim_call *call)
{
	const struct ib_uverbs_rereg_mr *command = sim_request(call, ib_uverbs_rereg_mr);
	struct sim_mr *mr = sim_object_find(call, UVERBS_OBJECT_MR, command->mr_handle);
	bool moves = command->flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	struct ib_uverbs_rereg_mr_resp reply;
	struct sim_pd *old_pd;
	struct sim_key key;
	int error;

	sim_note(call, "{s:i, s:i, s:I, s:i}", "handle", command->mr_handle, "flags",
		 command->flags, "length", (json_int_t)command->length, "access",
		 command->access_flags);
	if (!mr || !command->flags)
		return EINVAL;
	if (command->flags & ~REREG_FLAGS || mr->memory.local || mr->memory.owns_mapping)
		return EOPNOTSUPP;
	mlx5_push_writes(mlx5_device(call->device));
	key = mr->key;
	old_pd = key.pd;
	if (command->flags & IBV_REREG_MR_CHANGE_ACCESS)
		key.access = command->access_flags;
	if (command->flags & IBV_REREG_MR_CHANGE_PD)
		key.pd = sim_object_find(call, UVERBS_OBJECT_PD, command->pd_handle);
	key.iova = moves ? command->hca_va : key.iova;
	key.length = moves ? command->length : key.length;
	if (!key.pd || sim_mr_check_access(key.access) ||
	    (moves && (command->start ^ command->hca_va) % page_size()))
		return EINVAL;
	error = take_memory_again(call, mr, &key, moves ? command->start : mr->memory.address);
	if (error)
		return error;
	sim_object_unuse(&mr->object, old_pd);
	sim_object_use(&mr->object, key.pd);
	reply = (struct ib_uverbs_rereg_mr_resp){ key.value, key.value };
	return sim_respond(call, &reply, sizeof(reply));
}

static int check_prefetch(struct sim_call *call, const struct sim_pd *pd,
			  const struct ib_uverbs_sge *range, bool writes)
{
	const struct sim_key *key = sim_key_find(call->device, range->lkey);
	struct sim_span span;

	if (!key)
		return ENOENT;
	if (key->pd != pd || (writes && !(key->access & IBV_ACCESS_LOCAL_WRITE)))
		return EPERM;
	if (!(key->access & IBV_ACCESS_ON_DEMAND))
		return EINVAL;
	return sim_key_resolve(pd, range->lkey, 0, range->addr, range->length, &span) ? 0 : EFAULT;
}

/* Pages are found when they are used, so there is nothing to fetch: only the request to check. */
static int advise_mr(struct sim_call *call)
{
	const struct sim_pd *pd =
		sim_attr_object(call, UVERBS_ATTR_ADVISE_MR_PD_HANDLE, UVERBS_OBJECT_PD);
	uint64_t advice = sim_attr_number(call, UVERBS_ATTR_ADVISE_MR_ADVICE);
	uint64_t flags = sim_attr_number(call, UVERBS_ATTR_ADVISE_MR_FLAGS);
	const struct ib_uverbs_attr *list = sim_attr(call, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
	struct ib_uverbs_sge range;
	int error = 0;

	if (!pd || call->error || flags & ~IB_UVERBS_ADVISE_MR_FLAG_FLUSH || !list || !list->len ||
	    list->len % sizeof(range))
		return EINVAL;
	if (!mlx5_device(call->device)->odp ||
	    advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return EOPNOTSUPP;
	for (size_t at = 0; !error && at < list->len; at += sizeof(range)) {
		if (sim_process_read(call->process, list->data + at, &range, sizeof(range)))
			return EFAULT;
		error = check_prefetch(call, pd, &range,
				       advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE);
	}
	return error;
}

static void release_device_memory(struct sim_object *object)
{
	struct device_memory *memory = (struct device_memory *)object;

	sim_region_destroy(memory->region);
	sim_ids_remove(&mlx5_context_of(object)->device_memories, memory->index);
	mlx5_device_of(object)->device_memory_used -= roundup(memory->length, DEVICE_MEMORY_BLOCK);
}

static int tell_place(struct sim_call *call, const struct device_memory *memory, uint16_t start_id,
		      uint16_t page_id)
{
	uint64_t start = (uint64_t)memory->index * page_size();
	uint16_t page = memory->index;

	sim_attr_put(call, start_id, start);
	return sim_attr_put(call, page_id, page);
}

static int alloc_device_memory(struct sim_call *call)
{
	struct mlx5_context *context = call->context->state;
	struct mlx5_device *device = context->device;
	uint64_t length = sim_attr_number(call, UVERBS_ATTR_ALLOC_DM_LENGTH);
	uint64_t alignment = sim_attr_number(call, UVERBS_ATTR_ALLOC_DM_ALIGNMENT);
	uint64_t taken = roundup(length, DEVICE_MEMORY_BLOCK);
	struct device_memory *memory;

	sim_note(call, "{s:I, s:I}", "length", (json_int_t)length, "log_alignment",
		 (json_int_t)alignment);
	if (sim_attr_number_or(call, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, 0))
		sim_unmodelled(call->device, "device memory for software steering");
	if (!device->device_memory || sim_attr_number_or(call, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, 0))
		return EOPNOTSUPP;
	if (call->error || !length || length > device->device_memory ||
	    alignment > MAX_LOG_ALIGNMENT)
		return EINVAL;
	memory = sim_object_create(call, UVERBS_OBJECT_DM, sizeof(*memory));
	if (!sim_fits(device->device_memory_used, taken, device->device_memory) ||
	    sim_ids_add(&context->device_memories, memory, MAX_DEVICE_MEMORIES, &memory->index))
		return ENOMEM;
	memory->length = length;
	memory->object.release = release_device_memory;
	device->device_memory_used += taken;
	memory->region = sim_region_create(
		call->context,
		uapi_mlx5_mmap_page(MLX5_IB_MMAP_DEVICE_MEM, memory->index) * page_size(), length,
		0);
	if (!memory->region)
		return ENOMEM;
	tell_place(call, memory, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET,
		   MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX);
	return sim_attr_out_handle(call, UVERBS_ATTR_ALLOC_DM_HANDLE, memory->object.handle);
}

static int query_device_memory(struct sim_call *call)
{
	const struct device_memory *memory =
		sim_attr_object(call, UAPI_MLX5_ATTR_QUERY_DM_HANDLE, UVERBS_OBJECT_DM);

	if (!memory)
		return call->error;
	tell_place(call, memory, UAPI_MLX5_ATTR_QUERY_DM_START_OFFSET,
		   UAPI_MLX5_ATTR_QUERY_DM_PAGE_INDEX);
	return sim_attr_put(call, UAPI_MLX5_ATTR_QUERY_DM_LENGTH, memory->length);
}

static int register_device_memory(struct sim_call *call)
{
	struct sim_pd *pd =
		sim_attr_object(call, UVERBS_ATTR_REG_DM_MR_PD_HANDLE, UVERBS_OBJECT_PD);
	struct device_memory *memory =
		sim_attr_object(call, UVERBS_ATTR_REG_DM_MR_DM_HANDLE, UVERBS_OBJECT_DM);
	uint64_t offset = sim_attr_number(call, UVERBS_ATTR_REG_DM_MR_OFFSET);
	uint64_t length = sim_attr_number(call, UVERBS_ATTR_REG_DM_MR_LENGTH);
	uint64_t access = sim_attr_number(call, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS);
	struct sim_mr *mr;

	sim_note(call, "{s:I, s:I, s:I}", "offset", (json_int_t)offset, "length",
		 (json_int_t)length, "access", (json_int_t)access);
	if (!pd || !memory || call->error || !(access & IBV_ACCESS_ZERO_BASED) ||
	    access & ~(uint64_t)DEVICE_MEMORY_ACCESS || !sim_fits(offset, length, memory->length))
		return EINVAL;
	mr = sim_mr_create(call, pd, 0, length, access);
	if (!mr)
		return call->error;
	sim_object_use(&mr->object, memory);
	sim_memory_from_local(&mr->memory, memory->region->bytes + offset, length);
	sim_attr_put(call, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, mr->key.value);
	sim_attr_put(call, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, mr->key.value);
	return sim_attr_out_handle(call, UVERBS_ATTR_REG_DM_MR_HANDLE, mr->object.handle);
}

const struct sim_command mlx5_memory_commands[] = {
	{ SIM_WRITE("dereg_mr", dereg_mr, DEREG_MR, sizeof(uint32_t), 0),
	  .frees = UVERBS_OBJECT_MR },
	{ SIM_METHOD("dereg_mr", dereg_mr, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, 0),
	  .frees = UVERBS_OBJECT_MR },
	{ SIM_PLAIN(rereg_mr, REREG_MR) },
	{ SIM_METHOD("advise_mr", advise_mr, UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR,
		     UVERBS_ATTR_ADVISE_MR_SGE_LIST) },
	{ SIM_METHOD("data_direct_path", tell_data_direct_path, UVERBS_OBJECT_DEVICE,
		     UAPI_MLX5_METHOD_DATA_DIRECT_PATH, 0) },
	{ SIM_METHOD("alloc_dm", alloc_device_memory, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
		     UVERBS_ATTR_ALLOC_DM_ALIGNMENT) },
	{ SIM_METHOD("query_dm", query_device_memory, UVERBS_OBJECT_DM, UAPI_MLX5_METHOD_DM_QUERY,
		     0) },
	{ SIM_DESTROY_METHOD("free_dm", UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, 0) },
	{ SIM_METHOD("reg_dm_mr", register_device_memory, UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG,
		     UVERBS_ATTR_REG_DM_MR_RESP_RKEY) },
	{ 0 },
};
