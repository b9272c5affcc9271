/* SPDX-License-Identifier: BSD-2-Clause */
/* Umems: the pinned memory in which DEVX queues have their rings and records. */
#include <core/process.h>

#include "devx.h"

enum {
	FIRST_ID = 1,
	RING_ALIGNMENT = 64,
	KNOWN_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		       IBV_ACCESS_RELAXED_ORDERING,

	/* Kernels after 5.10 added these attributes. */
	ATTR_PAGE_SIZES = MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID + 1,
	ATTR_DMABUF,
};

struct mlx5_umem *mlx5_umem_find(const struct mlx5_device *device, uint32_t id)
{
	return sim_ids_find(&device->umems, id - FIRST_ID);
}

void mlx5_take_ring(struct mlx5_command *command, struct sim_memory *ring,
		    const struct mlx5_umem *umem, uint64_t offset, uint64_t length)
{
	if (command->status)
		return;
	if (!sim_fits(offset, length, umem->memory.length))
		mlx5_refuse(
			command, STATUS_BAD_PARAMETER,
			"a ring of %ju bytes at offset %ju does not fit in umem %u, which has %ju",
			(uintmax_t)length, (uintmax_t)offset, umem->id,
			(uintmax_t)umem->memory.length);
	else if (offset % RING_ALIGNMENT)
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    "the ring's offset %ju is no multiple of 64", (uintmax_t)offset);
	else /* The umem has been checked, and counted against the memlock limit. */
		sim_memory_from_address(ring, umem->memory.process, umem->memory.address + offset,
					length, SIM_MEMORY_ON_DEMAND);
}

void mlx5_take_record(struct mlx5_command *command, void *user, struct mlx5_record *record,
		      uint32_t umem_field, uint32_t offset_field)
{
	const struct mlx5_umem *umem = mlx5_use_umem(command, user, umem_field);
	uint64_t offset = mlx5_get(command->in, offset_field);

	if (!command->status &&
	    mlx5_record_attach_within(command->context, record, &umem->memory, offset))
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    "dbr_addr must be the aligned offset of a record in umem %u", umem->id);
}

static void release_umem(struct sim_object *object)
{
	struct mlx5_umem *umem = (struct mlx5_umem *)object;

	sim_ids_remove(&mlx5_device_of(umem)->umems, umem->id - FIRST_ID);
	sim_memory_release(&umem->memory);
}

/* For a dma-buf the address is an offset. */
static int take_memory(struct sim_call *call, struct mlx5_umem *umem, uint64_t address,
		       uint64_t length)
{
	int error;

	if (sim_attr(call, ATTR_DMABUF))
		return sim_memory_from_fd(&umem->memory, call->process,
					  sim_attr_handle(call, ATTR_DMABUF), address, length);
	error = sim_memory_from_address(&umem->memory, call->process, address, length, 0);
	return error ? error
		     : sim_process_check_range(call->process, address, length, umem->writable);
}

static int register_umem(struct sim_call *call)
{
	const struct mlx5_context *context = call->context->state;
	uint64_t address = sim_attr_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
	uint64_t length = sim_attr_number(call, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
	uint64_t access = sim_attr_number_or(call, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, 0);
	uint64_t page_sizes = sim_attr_number_or(call, ATTR_PAGE_SIZES, UINT64_MAX);
	struct mlx5_umem *umem;
	int error;

	sim_note(call, "{s:I, s:I, s:I, s:b}", "length", (json_int_t)length, "access",
		 (json_int_t)access, "page_sizes", (json_int_t)page_sizes, "dmabuf",
		 sim_attr(call, ATTR_DMABUF) != NULL);
	/* The memory has no huge pages, so the list must allow pages no larger than the host's. */
	if (call->error || !context->devx || access & ~(uint64_t)KNOWN_ACCESS ||
	    sim_mr_check_access(access) || !(page_sizes & (2 * page_size() - DV_MLX5_UAR_SIZE)))
		return EINVAL;
	umem = sim_object_create(call, MLX5_IB_OBJECT_DEVX_UMEM, sizeof(*umem));
	if (sim_ids_add(&context->device->umems, umem, MLX5_MAX_UMEMS, &umem->id))
		return ENOMEM;
	umem->id += FIRST_ID;
	umem->writable = access & IBV_ACCESS_LOCAL_WRITE;
	umem->object.release = release_umem;
	error = take_memory(call, umem, address, length);
	if (error)
		return error;
	sim_note(call, "{s:i}", "umem", umem->id);
	sim_attr_put(call, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, umem->id);
	return sim_attr_out_handle(call, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, umem->object.handle);
}

const struct sim_command mlx5_umem_commands[] = {
	{ MLX5_DEVX_METHOD("reg_umem", register_umem, DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG) },
	{ MLX5_DEVX_METHOD("dereg_umem", sim_destroy_command, DEVX_UMEM,
			   MLX5_IB_METHOD_DEVX_UMEM_DEREG),
	  .frees = MLX5_IB_OBJECT_DEVX_UMEM },
	{ 0 },
};
