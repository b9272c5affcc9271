/* SPDX-License-Identifier: BSD-2-Clause */
/* Encodes commands for the kernel, and remembers which ioctl methods it lacks. */
#include "uverbs.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

static const struct udata no_udata;

struct ib_uverbs_attr *uverbs_attr(union uverbs_call *call, uint16_t id, size_t size, uint64_t data)
{
	struct ib_uverbs_attr *attr = &call->header.attrs[call->header.num_attrs++];

	assert(call->header.num_attrs <= UVERBS_MAX_ATTRS && size <= UINT16_MAX);
	*attr = (struct ib_uverbs_attr){
		.attr_id = id,
		.len = size,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
	return attr;
}

struct ib_uverbs_attr *uverbs_in(union uverbs_call *call, uint16_t id, const void *data,
				 size_t size)
{
	uint64_t in_place = 0;

	if (size > sizeof(in_place))
		return uverbs_attr(call, id, size, (uintptr_t)data);
	if (size)
		memcpy(&in_place, data, size);
	return uverbs_attr(call, id, size, in_place);
}

void uverbs_add_udata(union uverbs_call *call, const struct udata *udata)
{
	if (!udata)
		return;
	if (udata->in_size)
		uverbs_in(call, UVERBS_ATTR_UHW_IN, udata->in, udata->in_size);
	if (udata->out_size)
		uverbs_out_bytes(call, UVERBS_ATTR_UHW_OUT, udata->out, udata->out_size);
	for (size_t i = 0; udata->attrs && i < udata->attrs->header.num_attrs; i++)
		*uverbs_attr(call, 0, 0, 0) = udata->attrs->header.attrs[i];
}

bool uverbs_needs_ioctl(const struct udata *udata)
{
	for (size_t i = 0; udata && udata->attrs && i < udata->attrs->header.num_attrs; i++)
		if (udata->attrs->header.attrs[i].flags & UVERBS_ATTR_F_MANDATORY)
			return true;
	return false;
}

int uverbs_ioctl(struct ibv_context *context, union uverbs_call *call)
{
	struct ib_uverbs_ioctl_hdr *header = &call->header;

	header->length = sizeof(*header) + header->num_attrs * sizeof(header->attrs[0]);
	header->driver_id = this_provider->driver_id;
	return ioctl(context->cmd_fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}

int uverbs_try_ioctl(struct ibv_context *context, union uverbs_call *call)
{
	struct provider_context *known = to_provider_context(context);
	uint32_t *missing = &known->missing_methods[call->header.object_id];
	uint32_t method = UINT32_C(1) << call->header.method_id;
	int err;

	if (__atomic_load_n(&known->no_ioctls, __ATOMIC_RELAXED) ||
	    __atomic_load_n(missing, __ATOMIC_RELAXED) & method)
		return UVERBS_NO_METHOD;

	err = uverbs_ioctl(context, call);
	if (err == ENOTTY)
		__atomic_store_n(&known->no_ioctls, true, __ATOMIC_RELAXED);
	else if (err == EPROTONOSUPPORT)
		__atomic_fetch_or(missing, method, __ATOMIC_RELAXED);
	else
		return err;
	return UVERBS_NO_METHOD;
}

/* For write(), the core and driver parts of a request, and of a reply, must be contiguous. */
struct flat_buffer {
	_Alignas(8) char bytes[1024];
	size_t size;
};

static void append(struct flat_buffer *buffer, const void *part, size_t size)
{
	assert(buffer->size + size <= sizeof(buffer->bytes));
	if (size)
		memcpy(buffer->bytes + buffer->size, part, size);
	buffer->size += size;
}

static int write_to_device(int fd, uint32_t command, void *request, size_t request_size,
			   void *reply, size_t reply_size, const struct udata *udata)
{
	struct ib_uverbs_cmd_hdr header = { .command = command };
	struct flat_buffer in = { 0 }, out = { 0 };
	uint64_t response = (uintptr_t)out.bytes;

	append(&out, reply, reply_size);
	append(&out, udata->out, udata->out_size);
	if (command & IB_USER_VERBS_CMD_FLAG_EXTENDED) {
		struct ib_uverbs_ex_cmd_hdr extension = {
			.response = out.size ? response : 0,
			.provider_in_words = udata->in_size / 8,
			.provider_out_words = udata->out_size / 8,
		};

		header.in_words = request_size / 8;
		header.out_words = reply_size / 8;
		append(&in, &header, sizeof(header));
		append(&in, &extension, sizeof(extension));
	} else {
		header.in_words = (sizeof(header) + request_size + udata->in_size) / 4;
		header.out_words = out.size / 4;
		append(&in, &header, sizeof(header));
		if (reply_size)
			memcpy(request, &response, sizeof(response));
	}
	append(&in, request, request_size);
	append(&in, udata->in, udata->in_size);

	if (write(fd, in.bytes, in.size) < 0)
		return errno;
	if (reply_size)
		memcpy(reply, out.bytes, reply_size);
	if (udata->out_size)
		memcpy(udata->out, out.bytes + reply_size, udata->out_size);
	return 0;
}

int uverbs_write(struct ibv_context *context, uint32_t command, void *request, size_t request_size,
		 void *reply, size_t reply_size, const struct udata *udata)
{
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	int err;

	uverbs_in64(&call, UVERBS_ATTR_WRITE_CMD, command);
	uverbs_in(&call, UVERBS_ATTR_CORE_IN, request, request_size);
	if (reply_size)
		uverbs_out_bytes(&call, UVERBS_ATTR_CORE_OUT, reply, reply_size);
	uverbs_add_udata(&call, udata);
	err = uverbs_try_ioctl(context, &call);
	if (err != UVERBS_NO_METHOD)
		return err;
	return write_to_device(context->cmd_fd, command, request, request_size, reply, reply_size,
			       udata ? udata : &no_udata);
}

int uverbs_result(int err, const char *action)
{
	return refuse_if(err, "the kernel refused to %s: %m", action);
}

int uverbs_destroy_result(int err, const char *action)
{
	/* libibverbs' own switches, which it applies in the command layer that we replace. */
	if (err == EIO && (is_switched_on("RDMAV_ALLOW_DISASSOC_DESTROY") ||
			   is_switched_on("MLX4_DEVICE_FATAL_CLEANUP")))
		return 0;
	if (err == EBUSY)
		return refuse(err, "cannot %s while other objects still use it", action);
	return uverbs_result(err, action);
}

int uverbs_destroy(struct ibv_context *context, uint16_t object, uint16_t method,
		   uint32_t write_command, uint32_t handle, const char *action)
{
	uint32_t request[2] = { handle };
	/* Only this command's request has a reserved word after the handle. */
	size_t size = write_command == IB_USER_VERBS_CMD_DEALLOC_MW ? 8 : 4;
	union uverbs_call call = UVERBS_CALL(object, method);
	int err;

	uverbs_handle(&call, 0, handle);
	err = uverbs_try_ioctl(context, &call);
	if (err == UVERBS_NO_METHOD)
		err = uverbs_write(context, write_command, request, size, NULL, 0, NULL);
	return uverbs_destroy_result(err, action);
}

int uverbs_destroy_with_events(struct ibv_context *context, uint16_t object, uint16_t method,
			       uint32_t write_command, uint32_t handle, struct event_counts events,
			       const char *action)
{
	/* The three objects have the same request, and number their attributes alike. */
	struct ib_uverbs_destroy_cq request = { .cq_handle = handle };
	union uverbs_call call = UVERBS_CALL(object, method);
	const size_t kinds = events.acknowledged[1] ? 2 : 1;
	uint32_t sent[2] = { 0 };
	int err;

	uverbs_out_bytes(&call, UVERBS_ATTR_DESTROY_CQ_RESP, sent, kinds * sizeof(*sent));
	uverbs_handle(&call, UVERBS_ATTR_DESTROY_CQ_HANDLE, handle);
	err = uverbs_try_ioctl(context, &call);
	if (err == UVERBS_NO_METHOD)
		err = uverbs_write(context, write_command, &request, sizeof(request), sent,
				   kinds * sizeof(*sent), NULL);
	if (err)
		return uverbs_destroy_result(err, action);
	pthread_mutex_lock(events.mutex);
	for (size_t i = 0; i < kinds; i++)
		while (*events.acknowledged[i] != sent[i])
			pthread_cond_wait(events.cond, events.mutex);
	pthread_mutex_unlock(events.mutex);
	return 0;
}

void *uverbs_map(struct ibv_context *context, uint64_t key, size_t size, int protection,
		 const char *what)
{
	void *mapping = mmap(NULL, size, protection, MAP_SHARED, context->cmd_fd, key);

	if (mapping == MAP_FAILED)
		return refuse_null(errno, "cannot map %s of %zu bytes: %m", what, size);
	return mapping;
}
