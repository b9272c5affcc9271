/* SPDX-License-Identifier: BSD-2-Clause */
/* Running a command, refusing it, and finding the objects that it names. */
#include <stdarg.h>
#include <stdio.h>

#include "devx.h"

const struct mlx5_operation *mlx5_find_operation(uint16_t opcode)
{
	static const struct mlx5_operation *const tables[] = {
		mlx5_general_operations,  mlx5_cq_operations,	 mlx5_qp_operations,
		mlx5_qp_state_operations, mlx5_dct_operations,	 mlx5_rmp_operations,
		mlx5_mkey_operations,	  mlx5_extra_operations,
	};

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct mlx5_operation *entry = tables[i]; entry->name; entry++) {
			if (entry->opcode == opcode)
				return entry;
		}
	}
	return NULL;
}

/* A card's syndromes are not public. Ours is a hash of the cause, and never 0. */
static uint32_t syndrome_of(const char *cause)
{
	uint32_t hash = 0;

	while (*cause)
		hash = hash * 31 + *cause++;
	return hash % DV_MLX5_NUMBER_MASK + 1;
}

int mlx5_refuse(struct mlx5_command *command, uint8_t status, const char *format, ...)
{
	va_list arguments;

	if (command->status)
		return command->status;
	va_start(arguments, format);
	vsnprintf(command->reason, sizeof(command->reason), format, arguments);
	va_end(arguments);
	return command->status = status;
}

int mlx5_refuse_unmodelled(struct mlx5_command *command, const char *feature)
{
	sim_unmodelled(&command->device->base, feature);
	return mlx5_refuse(command, STATUS_BAD_PARAMETER, "the device's capabilities lack %s",
			   feature);
}

void mlx5_execute(struct mlx5_command *command, const struct mlx5_operation *operation)
{
	unsigned int opcode = mlx5_get(command->in, IN_OPCODE);

	/* The reply comes by the same way to memory as they do. */
	mlx5_push_writes(command->device);
	if (!operation) {
		sim_unmodelled(&command->device->base,
			       SIM_TEXT("the firmware command %#x", opcode));
		mlx5_refuse(command, STATUS_BAD_OPCODE, "this firmware has no such command");
	} else if (command->in_size < operation->in_size) {
		mlx5_refuse(command, STATUS_SHORT_INPUT, "it has %zu bytes, but takes %u",
			    command->in_size, operation->in_size);
	} else if (command->out_size < operation->out_size) {
		mlx5_refuse(command, STATUS_SHORT_OUTPUT,
			    "the reply has room for %zu bytes, but takes %u", command->out_size,
			    operation->out_size);
	} else {
		operation->run(command);
	}
	if (command->status) {
		memset(command->out, 0, command->out_size);
		mlx5_set(command->out, OUT_STATUS, command->status);
		mlx5_set(command->out, OUT_SYNDROME, syndrome_of(command->reason));
	}
}

uint64_t mlx5_get_within(struct mlx5_command *command, uint32_t field, const char *name,
			 uint64_t min, uint64_t max)
{
	uint64_t value = mlx5_get(command->in, field);

	if (value >= min && value <= max)
		return value;
	mlx5_refuse(command, STATUS_BAD_PARAMETER, "%s is %ju, but must be from %ju to %ju", name,
		    (uintmax_t)value, (uintmax_t)min, (uintmax_t)max);
	return 0;
}

/* The kernel stamps every command with the caller's uid, and the firmware holds objects to it. */
static void *use(struct mlx5_command *command, void *user, void *object, const char *kind,
		 uint32_t number)
{
	if (object && mlx5_context_of(object) == command->context) {
		sim_object_use(user, object);
		return object;
	}
	mlx5_refuse(command, STATUS_BAD_RESOURCE, "this context has no %s %u", kind, number);
	return NULL;
}

struct sim_pd *mlx5_use_pd(struct mlx5_command *command, void *user, uint32_t field)
{
	uint32_t number = mlx5_get(command->in, field);

	return use(command, user, sim_ids_find(&command->device->base.pds, number), "PD", number);
}

struct sim_cq *mlx5_use_cq(struct mlx5_command *command, void *user, uint32_t field)
{
	uint32_t number = mlx5_get(command->in, field);

	return use(command, user, mlx5_cq_find(command->context, number), "CQ", number);
}

struct sim_object *mlx5_use_srq(struct mlx5_command *command, void *user, uint32_t field)
{
	uint32_t number = mlx5_get(command->in, field);
	struct mlx5_srq *srq = mlx5_srq_find(command->device, number);

	return use(command, user, srq && !srq->domain ? srq : NULL, "RMP or SRQ", number);
}

struct mlx5_umem *mlx5_use_umem(struct mlx5_command *command, void *user, uint32_t field)
{
	uint32_t id = mlx5_get(command->in, field);

	return use(command, user, mlx5_umem_find(command->device, id), "umem", id);
}

uint32_t mlx5_get_uar(struct mlx5_command *command, uint32_t field)
{
	uint32_t number = mlx5_get(command->in, field);

	if (!mlx5_uar_exists(command->context, number))
		mlx5_refuse(command, STATUS_BAD_RESOURCE, "this context has no UAR %u", number);
	return number;
}

void *mlx5_create_object(struct mlx5_command *command, size_t size)
{
	return sim_object_create(command->call, MLX5_IB_OBJECT_DEVX_OBJ, size);
}
