/* SPDX-License-Identifier: BSD-2-Clause */
/* Carries commands to the firmware, and explains its refusals. */
#include "devx.h"

#include <inttypes.h>

struct status {
	uint8_t code;
	int err;
	const char *meaning;
};

static const struct status *status_of(const void *reply)
{
	static const struct status known[] = {
		{ 0x02, EINVAL, "unknown operation" },
		{ 0x03, EINVAL, "bad parameter" },
		{ 0x04, EIO, "the device is in the wrong state" },
		{ 0x05, EINVAL, "no such resource" },
		{ 0x06, EBUSY, "the resource is in use" },
		{ 0x08, ENOMEM, "a limit is exceeded" },
		{ 0x09, EINVAL, "the resource is in the wrong state" },
		{ 0x0a, EINVAL, "an index is out of range" },
		{ 0x0f, EAGAIN, "out of resources" },
		{ 0x10, EINVAL, "the QP is in the wrong state" },
		{ 0x30, EINVAL, "bad packet" },
		{ 0x40, EINVAL, "the CQ holds more entries than that" },
		{ 0x50, EIO, "wrong length of the command" },
		{ 0x51, EIO, "wrong length of the reply" },
	};
	static const struct status other = { 0, EIO, "internal error" };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (known[i].code == get_field(reply, REPLY_STATUS))
			return &known[i];
	return &other;
}

int translate_status(int err, const void *reply)
{
	return err == EREMOTEIO ? errno = status_of(reply)->err : err;
}

int check_attr_size(size_t size, const char *what)
{
	if (size > UINT16_MAX)
		return refuse(EINVAL, "%s of %zu bytes: the kernel takes up to %u", what, size,
			      UINT16_MAX);
	return 0;
}

static int explain(int err, const struct exchange *exchange)
{
	const void *reply = exchange->reply;

	if (!err)
		return 0;
	if (exchange->command_size < HEADER_SIZE || exchange->reply_size < HEADER_SIZE)
		return refuse(err, "a DEVX command of %zu bytes with a reply of %zu: each needs %d",
			      exchange->command_size, exchange->reply_size, HEADER_SIZE);
	if (err == EFAULT || !exchange->command)
		return refuse(err, "the kernel cannot reach the DEVX command or its reply");
	if (err != EREMOTEIO)
		return refuse(err, "the kernel refused the DEVX command %#" PRIx64 ": %m",
			      get_field(exchange->command, COMMAND_OPCODE));
	return refuse(err,
		      "the firmware refused the DEVX command %#" PRIx64 " with status %#" PRIx64
		      " (%s) and syndrome %#" PRIx64,
		      get_field(exchange->command, COMMAND_OPCODE), get_field(reply, REPLY_STATUS),
		      status_of(reply)->meaning, get_field(reply, REPLY_SYNDROME));
}

/* In every method, the reply's attribute follows the command's. */
static int transmit(struct ibv_context *context, union uverbs_call *call, uint16_t command_attr,
		    const struct exchange *exchange)
{
	uverbs_in(call, command_attr, exchange->command, exchange->command_size);
	uverbs_out_bytes(call, command_attr + 1, exchange->reply, exchange->reply_size);
	return uverbs_ioctl(context, call);
}

static int check_sizes(const struct exchange *exchange)
{
	return check_attr_size(exchange->command_size, "a DEVX command")
		       ?: check_attr_size(exchange->reply_size, "a DEVX reply");
}

int try_general(struct ibv_context *context, const struct exchange *exchange)
{
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER);

	return transmit(context, &call, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, exchange);
}

int devx_general_cmd(struct ibv_context *context, const void *in, size_t inlen, void *out,
		     size_t outlen)
{
	const struct exchange exchange = { in, inlen, out, outlen };

	return check_sizes(&exchange) ?: explain(try_general(context, &exchange), &exchange);
}

/* CREATE, MODIFY and QUERY number their attributes alike. CREATE fills in the handle. */
static int send_with_handle(struct ibv_context *context, uint16_t method, uint32_t *handle,
			    const struct exchange *exchange)
{
	const struct ib_uverbs_attr *attr;
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_DEVX_OBJ, method);
	int err = check_sizes(exchange);

	if (err)
		return err;
	attr = uverbs_handle(&call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, *handle);
	err = transmit(context, &call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, exchange);
	*handle = attr->data;
	return explain(err, exchange);
}

int send_to_object(struct ibv_context *context, uint16_t method, uint32_t handle,
		   const struct exchange *exchange)
{
	return send_with_handle(context, method, &handle, exchange);
}

int send_create(struct ibv_context *context, const struct exchange *exchange, uint32_t *handle)
{
	*handle = 0;
	return send_with_handle(context, MLX5_IB_METHOD_DEVX_OBJ_CREATE, handle, exchange);
}

int devx_query_eqn(struct ibv_context *context, uint32_t vector, uint32_t *eqn)
{
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN);

	uverbs_in32(&call, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC, vector);
	uverbs_out(&call, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, eqn);
	return refuse_if(uverbs_ioctl(context, &call),
			 "the kernel refused to name the EQ of vector %u, of %d: %m", vector,
			 context->num_comp_vectors);
}

/* A command on something that has a context and a handle. */
#define ON_HANDLE(name, type, handle, method)                                                 \
	int name(struct type *object, const void *in, size_t inlen, void *out, size_t outlen) \
	{                                                                                     \
		return send_to_object(object->context, MLX5_IB_METHOD_DEVX_OBJ_##method,      \
				      object->handle,                                         \
				      &(struct exchange){ in, inlen, out, outlen });          \
	}

ON_HANDLE(devx_obj_query, mlx5dv_devx_obj, identity.handle, QUERY)
ON_HANDLE(devx_obj_modify, mlx5dv_devx_obj, identity.handle, MODIFY)
ON_HANDLE(devx_cq_query, ibv_cq, handle, QUERY)
ON_HANDLE(devx_cq_modify, ibv_cq, handle, MODIFY)
ON_HANDLE(devx_srq_query, ibv_srq, handle, QUERY)
ON_HANDLE(devx_srq_modify, ibv_srq, handle, MODIFY)
ON_HANDLE(devx_qp_query, ibv_qp, handle, QUERY)

int destroy_handle(struct ibv_context *context, uint16_t object, uint16_t method, uint32_t handle,
		   const char *action)
{
	union uverbs_call call = UVERBS_CALL(object, method);

	uverbs_handle(&call, UAPI_DRIVER_NS, handle);
	return uverbs_result(uverbs_ioctl(context, &call), action);
}
