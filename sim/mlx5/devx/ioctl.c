/* SPDX-License-Identifier: BSD-2-Clause */
/* The kernel's part: which commands a method lets through, and on which objects. */
#include <stdio.h>
#include <stdlib.h>

#include <core/process.h>

#include "channel.h"
#include "devx.h"

enum {
	ROOM_FOR_FIELDS = 0x240,
	FIRST_OPEN_OPCODE = 0xb00, /* the kernel passes this range on unseen */
	LAST_OPEN_OPCODE = 0xcff,
	MAX_UNREAD_REPLIES = 1 << 20, /* bytes */
};

/* What Linux 6.1 lets through beside the commands that the model has. 0 ends a list. */
static const uint16_t *const also_allowed[] = {
	[MLX5_GENERAL] = (const uint16_t[]){ 0x101, 0x10a, 0x740, 0x750, 0x752, 0x754, 0x76f, 0x770,
					     0x80a, 0x822, 0x824, 0x826, 0 },
	[MLX5_CREATE] = (const uint16_t[]){ 0x600, 0x700, 0x705, 0x717, 0x771, 0x782, 0x800, 0x806,
					    0x80e, 0x816, 0x827, 0x829, 0x900, 0x904, 0x908, 0x912,
					    0x916, 0x930, 0x933, 0x936, 0x939, 0x93d, 0x940, 0 },
	/* The rest of these two are for kinds of object that cannot exist here. */
	[MLX5_MODIFY] = (const uint16_t[]){ 0x714, 0 },
	[MLX5_QUERY] = (const uint16_t[]){ 0 },
};

bool mlx5_has_devx(const struct sim_device *device)
{
	return ((const struct mlx5_device *)device)->devx;
}

static bool is_allowed(enum mlx5_method method, uint16_t opcode)
{
	const struct mlx5_operation *operation = mlx5_find_operation(opcode);

	if (operation)
		return operation->method == method;
	for (const uint16_t *other = also_allowed[method]; *other; other++) {
		if (*other == opcode)
			return true;
	}
	return method == MLX5_GENERAL && opcode >= FIRST_OPEN_OPCODE && opcode <= LAST_OPEN_OPCODE;
}

static bool works_without_uid(uint16_t opcode)
{
	return opcode == OP_QUERY_HCA_CAP || opcode == OP_QUERY_HCA_VPORT_CONTEXT ||
	       opcode == OP_QUERY_ESW_VPORT_CONTEXT || opcode == OP_QUERY_ESW_FUNCTIONS;
}

static void report(const struct mlx5_command *command, const char *rule, const char *reason)
{
	unsigned int opcode = mlx5_get(command->in, IN_OPCODE);
	const struct mlx5_operation *operation = mlx5_find_operation(opcode);
	const struct sim_text name = operation ? sim_text_of("command %s", operation->name)
					       : sim_text_of("command %#x", opcode);

	if (sim_strict)
		sim_violation(&command->device->base, rule, name.chars, NULL, "%s", reason);
}

static const char *objection(const struct mlx5_command *command, enum mlx5_method method)
{
	uint16_t opcode = mlx5_get(command->in, IN_OPCODE);
	const struct mlx5_operation *operation = mlx5_find_operation(opcode);

	if (command->in_size < HEADER_SIZE || command->out_size < HEADER_SIZE)
		return "a command and its reply have at least 16 bytes";
	if (!is_allowed(method, opcode))
		return "the kernel does not take it through this call";
	if (method != MLX5_GENERAL && mlx5_get(command->in, IN_TUNNEL))
		return "bytes 4 and 5 must be zero";
	if (opcode == OP_CREATE_MKEY && command->in_size < FIELD_BYTE(MKEY_CONTEXT_END))
		return "it ends inside the key's context";
	if (operation && operation->find && operation->find(command) != command->target)
		return "the number in it is not that of the object that it was sent to";
	return NULL;
}

/* The trace holds no addresses, and so only a part of a key's command. */
static void note_input(const struct mlx5_command *command)
{
	uint16_t opcode = mlx5_get(command->in, IN_OPCODE);
	const struct mlx5_operation *operation = mlx5_find_operation(opcode);
	uint8_t shown[ROOM_FOR_FIELDS];
	size_t size = opcode == OP_CREATE_MKEY ? QUEUE_COMMAND_SIZE : sizeof(shown);

	memcpy(shown, command->in, size);
	mlx5_set(shown, IN_UID, 0);
	if (opcode == OP_CREATE_MKEY)
		mlx5_set(shown, MKC_START, 0);
	while (size && !shown[size - 1])
		size--;
	sim_note(command->call, "{s:i, s:s*, s:o, s:i, s:i}", "opcode", opcode, "operation",
		 operation ? operation->name : NULL, "in", sim_json_hex(shown, size), "in_size",
		 (int)command->in_size, "out_size", (int)command->out_size);
}

/* Returns the kernel's errno. After EREMOTEIO the reply is in @command too. */
static int screen_and_run(struct mlx5_command *command, enum mlx5_method method)
{
	uint16_t opcode = mlx5_get(command->in, IN_OPCODE);
	const char *why = objection(command, method);

	if (sim_tracing)
		note_input(command);
	if (!command->context->devx && !works_without_uid(opcode))
		return EINVAL;
	if (why) {
		report(command, "bad-command", why);
		return EINVAL;
	}
	mlx5_execute(command, mlx5_find_operation(opcode));
	sim_note(command->call, "{s:i}", "status", command->status);
	if (!command->status)
		return 0;
	sim_note(command->call, "{s:s}", "reason", command->reason);
	if (command->status != STATUS_LIMIT)
		report(command,
		       command->status == STATUS_BAD_OPCODE ? "unknown-command" : "bad-command",
		       command->reason);
	return EREMOTEIO;
}

/* @out has room for any field. */
static int run_command(struct sim_call *call, enum mlx5_method method, void *target, uint16_t in_id,
		       uint8_t *out, size_t out_size)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, in_id);
	size_t room = MAX(attr ? attr->len : 0, ROOM_FOR_FIELDS);
	uint8_t *in = sim_alloc(room);
	struct mlx5_command command = {
		.call = call,
		.device = mlx5_device(call->device),
		.context = call->context->state,
		.in = in,
		.in_size = sim_attr_in(call, in_id, in, room),
		.out = out,
		.out_size = out_size,
		.target = target,
	};
	int error = call->error ? call->error : screen_and_run(&command, method);

	free(in);
	return error;
}

/* In every method the reply's attribute follows the command's. */
static int exchange(struct sim_call *call, enum mlx5_method method, void *target, uint16_t in_id)
{
	const struct ib_uverbs_attr *reply = sim_attr(call, in_id + 1);
	size_t size = reply ? reply->len : 0;
	uint8_t *out = sim_alloc(MAX(size, ROOM_FOR_FIELDS));
	int error = run_command(call, method, target, in_id, out, size);

	if ((!error || error == EREMOTEIO) && sim_attr_out(call, in_id + 1, out, size))
		error = call->error;
	free(out);
	return error;
}

static int general_command(struct sim_call *call)
{
	return exchange(call, MLX5_GENERAL, NULL, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN);
}

static int create_object(struct sim_call *call)
{
	int error = exchange(call, MLX5_CREATE, NULL, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);

	return error ? error
		     : sim_attr_out_handle(call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
					   call->created->handle);
}

/* It may be a verbs object as well. The handle is the first attribute of each method. */
static struct sim_object *find_target(struct sim_call *call)
{
	struct sim_object *target =
		sim_ids_find(&call->context->objects,
			     sim_attr_handle(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE));

	if (target)
		sim_note(call, "{s:i}", "handle", target->handle);
	else
		sim_call_fail(call, EINVAL);
	return target;
}

static int modify_object(struct sim_call *call)
{
	return exchange(call, MLX5_MODIFY, find_target(call), MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN);
}

static int query_object(struct sim_call *call)
{
	return exchange(call, MLX5_QUERY, find_target(call), MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN);
}

static int open_reply_channel(struct sim_call *call)
{
	mlx5_channel_create(call, MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE, SIM_DEVX_REPLIES);
	return call->error;
}

/* A refusal of the firmware's shows only in the reply. */
static int query_without_waiting(struct sim_call *call)
{
	struct mlx5_channel *channel =
		sim_event_file_find(call, SIM_DEVX_REPLIES,
				    sim_attr_handle(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD));
	uint64_t id = sim_attr_number(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID);
	uint64_t size = sim_attr_number(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN);
	struct sim_object *target = find_target(call);
	uint8_t out[MLX5_MAX_CHANNEL_DATA] = { 0 };
	int error;

	if (call->error)
		return call->error;
	if (size > sizeof(out)) {
		sim_unmodelled(call->device,
			       SIM_TEXT("asynchronous replies of over %zu bytes", sizeof(out)));
		return EINVAL;
	}
	if (mlx5_channel_unread_data(channel) + size > MAX_UNREAD_REPLIES)
		return EAGAIN;
	error = run_command(call, MLX5_QUERY, target, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_CMD_IN, out,
			    size);
	if (error && error != EREMOTEIO)
		return error;
	mlx5_channel_send(channel, id, out, size);
	return 0;
}

static int query_eqn(struct sim_call *call)
{
	uint64_t vector = sim_attr_number(call, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);
	uint32_t number = MLX5_FIRST_EQN + vector;

	sim_note(call, "{s:I}", "vector", (json_int_t)vector);
	if (vector >= call->device->comp_vectors)
		return sim_call_fail(call, ENOENT);
	return sim_attr_put(call, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, number);
}

/* With legacy UARs: the page of a register that the client has added. */
static int query_uar(struct sim_call *call)
{
	const struct mlx5_context *context = call->context->state;
	uint32_t index = sim_attr_number(call, MLX5_IB_ATTR_DEVX_QUERY_UAR_USER_IDX);
	uint32_t page =
		((uint64_t)context->terms.tot_bfregs + index) / DV_MLX5_UAR_USABLE_REGISTERS;

	sim_note(call, "{s:I}", "register", (json_int_t)index);
	if (!context->terms.tot_bfregs || !mlx5_uar_exists(context, page))
		return EINVAL;
	return sim_attr_put(call, MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX, page);
}

const struct sim_command mlx5_devx_commands[] = {
	{ MLX5_DEVX_METHOD("devx_general", general_command, DEVX, MLX5_IB_METHOD_DEVX_OTHER) },
	{ MLX5_DEVX_METHOD("devx_query_eqn", query_eqn, DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN) },
	{ MLX5_DEVX_METHOD("devx_query_uar", query_uar, DEVX, MLX5_IB_METHOD_DEVX_QUERY_UAR) },
	{ MLX5_DEVX_METHOD("devx_create", create_object, DEVX_OBJ,
			   MLX5_IB_METHOD_DEVX_OBJ_CREATE) },
	{ MLX5_DEVX_METHOD("devx_modify", modify_object, DEVX_OBJ,
			   MLX5_IB_METHOD_DEVX_OBJ_MODIFY) },
	{ MLX5_DEVX_METHOD("devx_query", query_object, DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY) },
	{ MLX5_DEVX_METHOD("devx_query_async", query_without_waiting, DEVX_OBJ,
			   MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY) },
	{ MLX5_DEVX_METHOD("devx_destroy", sim_destroy_command, DEVX_OBJ,
			   MLX5_IB_METHOD_DEVX_OBJ_DESTROY),
	  .frees = MLX5_IB_OBJECT_DEVX_OBJ },
	{ MLX5_DEVX_METHOD("devx_create_reply_channel", open_reply_channel, DEVX_ASYNC_CMD_FD,
			   MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC) },
	{ 0 },
};
