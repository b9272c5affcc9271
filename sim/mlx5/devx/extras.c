/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What extras=1 adds: objects that can be created and destroyed but have no effect on traffic. They
 * let the calls that manage them be compared between providers.
 */
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "devx.h"

enum {
	GENERAL_TYPE = FIELD(0x30, 16),
	GENERAL_ID = FIELD(0x40, 32),
	GENERAL_LOG_RANGE = FIELD(0x63, 5),

	MAX_EXTRAS = 1 << 16,
	FIRST_RESERVED_QPN = 0xf00000, /* above the numbers of all devices' QPs */
	CONTEXT_SIZE = 0x40,
	RATE_SIZE = 0x30,
};

struct extra {
	struct sim_object object;
	uint32_t index;
	uint32_t number;
	uint16_t general_type;
	bool shared;
	struct sim_region *page;
	uint8_t context[CONTEXT_SIZE];
};

static bool has_extras(const struct sim_device *device)
{
	return ((const struct mlx5_device *)device)->extras;
}

static void release_extra(struct sim_object *object)
{
	struct extra *extra = (struct extra *)object;

	mlx5_unsubscribe(mlx5_context_of(extra), object);
	sim_region_destroy(extra->page);
	sim_ids_remove(&mlx5_device_of(extra)->extra_objects, extra->index);
}

/* NULL if there are too many. */
static struct extra *create_extra(struct sim_call *call, uint16_t type)
{
	struct extra *extra = sim_object_create(call, type, sizeof(*extra));

	if (sim_ids_add(&mlx5_device(call->device)->extra_objects, extra, MAX_EXTRAS,
			&extra->index))
		return NULL;
	extra->number = ++mlx5_device(call->device)->extras_made % MAX_EXTRAS;
	extra->object.release = release_extra;
	return extra;
}

static int create_general_object(struct mlx5_command *command)
{
	unsigned int type = mlx5_get(command->in, GENERAL_TYPE);
	struct extra *extra;

	if (!command->device->extras || type >= 64 || !(MLX5_EXTRA_TYPES >> type & 1))
		return mlx5_refuse_unmodelled(command, "this type of general object");
	if (type == MLX5_TYPE_RESERVED_QPNS)
		mlx5_get_within(command, GENERAL_LOG_RANGE, "log_obj_range", MLX5_LOG_RESERVED_QPNS,
				MLX5_LOG_RESERVED_QPNS);
	extra = create_extra(command->call, MLX5_IB_OBJECT_DEVX_OBJ);
	if (!extra)
		return mlx5_refuse(command, STATUS_LIMIT, "the device has no more objects");
	extra->general_type = type;
	if (type == MLX5_TYPE_RESERVED_QPNS)
		extra->number = FIRST_RESERVED_QPN + (extra->index << MLX5_LOG_RESERVED_QPNS);
	memcpy(extra->context, command->in + HEADER_SIZE, sizeof(extra->context));
	mlx5_set(command->out, GENERAL_ID, extra->number);
	return command->status;
}

static void *named_general_object(const struct mlx5_command *command)
{
	const struct sim_object *target = command->target;
	struct extra *extra = command->target;

	return target->release == release_extra && target->type == MLX5_IB_OBJECT_DEVX_OBJ &&
			       extra->general_type == mlx5_get(command->in, GENERAL_TYPE) &&
			       extra->number == mlx5_get(command->in, GENERAL_ID)
		       ? extra
		       : NULL;
}

static int modify_general_object(struct mlx5_command *command)
{
	struct extra *extra = command->target;

	memcpy(extra->context, command->in + HEADER_SIZE, sizeof(extra->context));
	return 0;
}

static int query_general_object(struct mlx5_command *command)
{
	const struct extra *extra = command->target;

	memcpy(command->out + HEADER_SIZE, extra->context, sizeof(extra->context));
	return 0;
}

const struct mlx5_operation mlx5_extra_operations[] = {
	{ "CREATE_GENERAL_OBJECT", OP_CREATE_GENERAL_OBJECT, .method = MLX5_CREATE,
	  .run = create_general_object },
	{ "MODIFY_GENERAL_OBJECT", OP_MODIFY_GENERAL_OBJECT, MLX5_MODIFY, modify_general_object, 0,
	  0, named_general_object },
	{ "QUERY_GENERAL_OBJECT", OP_QUERY_GENERAL_OBJECT, MLX5_QUERY, query_general_object, 0, 0,
	  named_general_object },
	{ 0 },
};

/* The doorbell page of a virtio queue. */
static int alloc_var(struct sim_call *call)
{
	struct extra *var = create_extra(call, MLX5_IB_OBJECT_VAR);
	uint32_t length = page_size();
	uint64_t page = var ? (var->index + UINT64_C(1)) << 24 | MLX5_FIRST_DYNAMIC_PAGE : 0;

	if (!var || !(var->page = sim_region_create(call->context, page * length, length, 0)))
		return ENOMEM;
	sim_attr_out(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_OFFSET, &var->page->key,
		     sizeof(uint64_t));
	sim_attr_put(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_MMAP_LENGTH, length);
	sim_attr_put(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_PAGE_ID, var->index);
	return sim_attr_out_handle(call, MLX5_IB_ATTR_VAR_OBJ_ALLOC_HANDLE, var->object.handle);
}

static void share_index(const struct sim_ids *extras, struct extra *rate)
{
	for (uint32_t i = 0; i < extras->size; i++) {
		const struct extra *other = extras->items[i];

		if (other && other->shared && !memcmp(other->context, rate->context, RATE_SIZE))
			rate->number = other->number;
	}
	rate->shared = true;
}

/* An entry of the table of packet rates. */
static int alloc_rate(struct sim_call *call)
{
	const struct mlx5_context *context = call->context->state;
	uint64_t flags = sim_attr_number_or(call, MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS, 0);
	struct extra *rate = create_extra(call, MLX5_IB_OBJECT_PP);
	size_t size;

	if (!rate)
		return ENOSPC;
	size = sim_attr_in(call, MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, rate->context, RATE_SIZE);
	sim_note(call, "{s:I, s:o}", "flags", (json_int_t)flags, "rate",
		 sim_json_hex(rate->context, RATE_SIZE));
	if (!context->devx || size > RATE_SIZE || !mlx5_get(rate->context, FIELD(0, 32)) ||
	    flags & ~MLX5_IB_UAPI_PP_ALLOC_FLAGS_DEDICATED_INDEX)
		return EINVAL;
	if (!flags)
		share_index(&context->device->extra_objects, rate);
	sim_attr_out(call, MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, &(uint16_t){ rate->number },
		     sizeof(uint16_t));
	return sim_attr_out_handle(call, MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE, rate->object.handle);
}

const struct sim_command mlx5_extra_commands[] = {
	{ SIM_METHOD("alloc_var", alloc_var, MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC, 0),
	  .exists = has_extras },
	{ SIM_DESTROY_METHOD("free_var", MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_DESTROY, 0),
	  .exists = has_extras },
	{ SIM_METHOD("alloc_rate", alloc_rate, MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC, 0),
	  .exists = has_extras },
	{ SIM_DESTROY_METHOD("free_rate", MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY, 0),
	  .exists = has_extras },
	{ 0 },
};
