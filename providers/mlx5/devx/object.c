/* SPDX-License-Identifier: BSD-2-Clause */
/* Objects that a firmware command makes. The kernel knows the command that destroys each. */
#include "devx.h"

/* The objects that stock's software steering can take over, should it import one of ours. */
static const struct {
	uint16_t opcode, object_type;
	uint8_t steering_type;
	uint32_t id_field; /* in the reply */
} steering_objects[] = {
	{ FW_CREATE_FLOW_TABLE, 0, 1, QUEUE_NUMBER },
	{ FW_ALLOC_FLOW_COUNTER, 0, 2, OBJECT_ID },
	{ FW_CREATE_GENERAL_OBJECT, OBJECT_FLOW_METER, 3, OBJECT_ID },
	{ FW_CREATE_QP, 0, 4, QUEUE_NUMBER },
	{ FW_ALLOC_PACKET_REFORMAT, 0, 5, OBJECT_ID },
	{ FW_CREATE_TIR, 0, 6, QUEUE_NUMBER },
	{ FW_CREATE_FLOW_GROUP, 0, 7, QUEUE_NUMBER },
	{ FW_SET_FLOW_TABLE_ENTRY, 0, 8, FIELD(0, 0) },
	{ FW_CREATE_GENERAL_OBJECT, OBJECT_FLOW_SAMPLER, 9, OBJECT_ID },
	{ FW_CREATE_GENERAL_OBJECT, OBJECT_ASO_FIRST_HIT, 10, OBJECT_ID },
	{ FW_CREATE_GENERAL_OBJECT, OBJECT_ASO_FLOW_METER, 11, OBJECT_ID },
	{ FW_CREATE_GENERAL_OBJECT, OBJECT_ASO_CONNECTION, 12, OBJECT_ID },
};

static void identify(struct object_identity *identity, const void *command, const void *reply)
{
	const uint16_t opcode = get_field(command, COMMAND_OPCODE);
	uint16_t object_type = 0;

	if (opcode == FW_CREATE_GENERAL_OBJECT) {
		object_type = get_field(command, COMMAND_MODIFIER);
		identity->id = get_field(reply, OBJECT_ID);
		identity->log_count = get_field(command, OBJECT_LOG_COUNT);
	}
	for (size_t i = 0; i < ARRAY_SIZE(steering_objects); i++) {
		if (steering_objects[i].opcode == opcode &&
		    steering_objects[i].object_type == object_type) {
			identity->steering_type = steering_objects[i].steering_type;
			identity->id = get_field(reply, steering_objects[i].id_field);
		}
	}
	if (opcode == FW_SET_FLOW_TABLE_ENTRY)
		identity->id = get_field(command, FLOW_ENTRY_INDEX);
	if (opcode == FW_CREATE_TIR)
		identity->tir_address = get_field(reply, TIR_ADDRESS_HIGH) << 40 |
					get_field(reply, TIR_ADDRESS_MIDDLE) << 32 |
					get_field(reply, TIR_ADDRESS_LOW);
}

static struct mlx5dv_devx_obj *new_object(struct ibv_context *context)
{
	struct mlx5dv_devx_obj *object = allocate(sizeof(*object), "a DEVX object");

	if (object)
		object->context = context;
	return object;
}

struct mlx5dv_devx_obj *devx_obj_create(struct ibv_context *context, const void *in, size_t inlen,
					void *out, size_t outlen)
{
	struct mlx5dv_devx_obj *object = new_object(context);

	if (!object || send_create(context, &(struct exchange){ in, inlen, out, outlen },
				   &object->identity.handle)) {
		free(object);
		return NULL;
	}
	identify(&object->identity, in, out);
	return object;
}

struct mlx5dv_devx_obj *create_object(struct ibv_context *context, const void *command, size_t size,
				      uint8_t reply[HEADER_SIZE])
{
	struct mlx5dv_devx_obj *object =
		devx_obj_create(context, command, size, reply, HEADER_SIZE);

	if (!object)
		translate_status(errno, reply);
	return object;
}

int devx_obj_destroy(struct mlx5dv_devx_obj *object)
{
	return free_unless(destroy_handle(object->context, MLX5_IB_OBJECT_DEVX_OBJ,
					  MLX5_IB_METHOD_DEVX_OBJ_DESTROY, object->identity.handle,
					  "destroy the DEVX object"),
			   object);
}

int devx_obj_export(struct mlx5dv_devx_obj *object, void *data)
{
	memcpy(data, &object->identity, sizeof(object->identity));
	return 0;
}

struct mlx5dv_devx_obj *devx_obj_import(struct ibv_context *context, void *data)
{
	struct mlx5dv_devx_obj *object = new_object(context);

	if (object)
		memcpy(&object->identity, data, sizeof(object->identity));
	return object;
}

void devx_obj_unimport(struct mlx5dv_devx_obj *object)
{
	free(object);
}

void get_export_sizes(struct mlx5dv_export_sizes *sizes, size_t size)
{
	const uint32_t ours[] = { sizeof(struct var_identity), sizeof(struct umem_identity),
				  sizeof(struct object_identity) };

	write_sized(sizes, size, ours, sizeof(ours));
}
