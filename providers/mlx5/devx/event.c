/* SPDX-License-Identifier: BSD-2-Clause */
/* The two kinds of file that deliver DEVX's news: device events, and replies to queries. */
#include "devx.h"

struct event_channel {
	struct mlx5dv_devx_event_channel dv;
	struct ibv_context *context;
};

/* Completes a call that makes a file. Both methods give its descriptor in their first attribute. */
static int open_file(struct ibv_context *context, union uverbs_call *call, int *fd,
		     const char *action)
{
	int err = uverbs_result(uverbs_ioctl(context, call), action);

	*fd = (int)call->header.attrs[0].data;
	return err;
}

struct mlx5dv_devx_event_channel *
devx_create_event_channel(struct ibv_context *context,
			  enum mlx5dv_devx_create_event_channel_flags flags)
{
	struct event_channel *channel = allocate(sizeof(*channel), "an event channel");
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
					     MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC);

	uverbs_new_handle(&call, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE);
	uverbs_in32(&call, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS, flags);
	if (!channel || open_file(context, &call, &channel->dv.fd, "open a DEVX event channel")) {
		free(channel);
		return NULL;
	}
	channel->context = context;
	return &channel->dv;
}

void devx_destroy_event_channel(struct mlx5dv_devx_event_channel *channel)
{
	close(channel->fd);
	free(channel);
}

/* Adds the channel, the events and the object, if any, to @call, and makes it. */
static int subscribe(struct mlx5dv_devx_event_channel *channel, union uverbs_call *call,
		     const struct mlx5dv_devx_obj *object, const uint16_t *events, size_t size)
{
	uverbs_handle(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, channel->fd);
	if (object)
		uverbs_handle(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE,
			      object->identity.handle);
	uverbs_in(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, events, size);
	return uverbs_result(uverbs_ioctl(((struct event_channel *)channel)->context, call),
			     "subscribe to those DEVX events");
}

int devx_subscribe_devx_event(struct mlx5dv_devx_event_channel *channel,
			      struct mlx5dv_devx_obj *object, uint16_t size, uint16_t events[],
			      uint64_t cookie)
{
	union uverbs_call call =
		UVERBS_CALL(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT);

	uverbs_in64(&call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, cookie);
	return subscribe(channel, &call, object, events, size);
}

int devx_subscribe_devx_event_fd(struct mlx5dv_devx_event_channel *channel, int fd,
				 struct mlx5dv_devx_obj *object, uint16_t event)
{
	union uverbs_call call =
		UVERBS_CALL(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT);

	uverbs_in32(&call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM, fd);
	return subscribe(channel, &call, object, &event, sizeof(event));
}

/* A record starts with 8 bytes: an event's cookie, or a query's wr_id. -1 with errno on failure. */
static ssize_t read_record(int fd, void *record, size_t room)
{
	const ssize_t size = read(fd, record, room);

	if (size >= (ssize_t)sizeof(uint64_t))
		return size;
	/* Programs read until there is no more, which is no fault to explain. */
	if (size >= 0 || errno != EAGAIN)
		leave_error(size < 0 ? errno : EINVAL,
			    "cannot read the next DEVX event or reply into %zu bytes: %m", room);
	return -1;
}

ssize_t devx_get_event(struct mlx5dv_devx_event_channel *channel,
		       struct mlx5dv_devx_async_event_hdr *event, size_t room)
{
	return read_record(channel->fd, event, room);
}

struct mlx5dv_devx_cmd_comp *devx_create_cmd_comp(struct ibv_context *context)
{
	struct mlx5dv_devx_cmd_comp *replies = allocate(sizeof(*replies), "a reply channel");
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD,
					     MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC);

	uverbs_new_handle(&call, MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE);
	if (!replies ||
	    open_file(context, &call, &replies->fd, "open a channel for DEVX replies")) {
		free(replies);
		return NULL;
	}
	return replies;
}

void devx_destroy_cmd_comp(struct mlx5dv_devx_cmd_comp *replies)
{
	close(replies->fd);
	free(replies);
}

int devx_obj_query_async(struct mlx5dv_devx_obj *object, const void *in, size_t inlen,
			 size_t outlen, uint64_t wr_id, struct mlx5dv_devx_cmd_comp *replies)
{
	union uverbs_call call =
		UVERBS_CALL(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY);

	if (check_attr_size(inlen, "a DEVX command"))
		return EINVAL;
	uverbs_handle(&call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_HANDLE, object->identity.handle);
	uverbs_in(&call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_CMD_IN, in, inlen);
	uverbs_in64(&call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN, outlen);
	uverbs_in64(&call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID, wr_id);
	uverbs_handle(&call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD, replies->fd);
	return uverbs_result(uverbs_ioctl(object->context, &call), "start the DEVX query");
}

int devx_get_async_cmd_comp(struct mlx5dv_devx_cmd_comp *replies,
			    struct mlx5dv_devx_async_cmd_hdr *reply, size_t room)
{
	return read_record(replies->fd, reply, room) < 0 ? errno : 0;
}
