/* SPDX-License-Identifier: BSD-2-Clause */
/* Subscriptions to the events of DEVX objects and of the port. */
#include <search.h>
#include <stdlib.h>

#include <core/process.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "channel.h"
#include "devx.h"

enum {
	EVENT_COMPLETION = 0x00,
	EVENT_ESTABLISHED = 0x02,
	EVENT_CQ_ERROR = 0x04,
	EVENT_QP_FATAL = 0x05,
	EVENT_PORT_CHANGE = 0x09,
	EVENT_INVALID_REQUEST = 0x10,
	EVENT_ACCESS_ERROR = 0x11,
	EVENT_LAST_WQE = 0x13,
	EVENT_SRQ_LIMIT = 0x14,
	/* A bit for each event that the kernel knows of an object. */
	OBJECT_EVENTS = 0x311f00bf,
	MAX_EVENTS = 16, /* in one call */
};

/* An entry of the device's event queue. */
enum {
	ENTRY_SIZE = 64,
	ENTRY_TYPE = FIELD(0x008, 8),
	ENTRY_PORT_DOWN = FIELD(0x01f, 1),
	ENTRY_FAILED_CQ = FIELD(0x100, 32),
	ENTRY_PORT = FIELD(0x140, 4),
	ENTRY_CQ_OVERRAN = FIELD(0x15f, 1),
	ENTRY_OF_SRQ = FIELD(0x1a7, 1),
	ENTRY_NUMBER = FIELD(0x1c0, 32),
};

struct subscription {
	uint16_t event;
	struct mlx5_channel *channel;
	uint64_t cookie;
	uint64_t last_message;
	int eventfd; /* takes the place of the channel, unless it is -1 */
	struct list link;
};

struct subject {
	const struct sim_object *object; /* NULL: the port */
	struct list subscriptions;
};

static int compare_subjects(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct subject *)left)->object;
	uintptr_t b = (uintptr_t)((const struct subject *)right)->object;

	return (a > b) - (a < b);
}

static struct subject *find_subject(struct mlx5_context *context, const struct sim_object *object)
{
	struct subject **found = tfind(&(struct subject){ .object = object },
				       &context->subscriptions, compare_subjects);

	return found ? *found : NULL;
}

static struct subject *add_subject(struct mlx5_context *context, const struct sim_object *object)
{
	struct subject *subject = sim_alloc(sizeof(*subject));

	subject->object = object;
	list_init(&subject->subscriptions);
	if (!tsearch(subject, &context->subscriptions, compare_subjects))
		sim_die("the simulator is out of memory");
	return subject;
}

static void cancel(struct subscription *subscription)
{
	if (subscription->eventfd >= 0)
		close(subscription->eventfd);
	sim_event_file_release(&subscription->channel->file);
	list_remove(&subscription->link);
	free(subscription);
}

void mlx5_unsubscribe(struct mlx5_context *context, const struct sim_object *object)
{
	struct subject *subject = find_subject(context, object);

	if (!subject)
		return;
	LIST_FOR_EACH(subscription, &subject->subscriptions, struct subscription, link)
		cancel(subscription);
	tdelete(subject, &context->subscriptions, compare_subjects);
	free(subject);
}

/* Without data, an event that has not been read yet stands for its repeats too. */
static void deliver(struct subscription *to, const uint8_t entry[ENTRY_SIZE])
{
	const uint64_t one = 1;

	if (to->channel->file.watch.fd < 0)
		cancel(to);
	else if (to->eventfd >= 0)
		(void)!write(to->eventfd, &one, sizeof(one));
	else if (!to->channel->omits_data)
		mlx5_channel_send(to->channel, to->cookie, entry, ENTRY_SIZE);
	else if (mlx5_channel_has_read(to->channel, to->last_message))
		to->last_message = mlx5_channel_send(to->channel, to->cookie, entry, 0);
}

static void publish(struct mlx5_context *context, const struct sim_object *object, uint8_t event,
		    uint8_t entry[ENTRY_SIZE])
{
	struct subject *subject = find_subject(context, object);

	if (!subject)
		return;
	mlx5_set(entry, ENTRY_TYPE, event);
	LIST_FOR_EACH(subscription, &subject->subscriptions, struct subscription, link) {
		if (subscription->event == event)
			deliver(subscription, entry);
	}
}

static void raise_on_object(struct sim_object *object, uint32_t number, uint8_t event)
{
	uint8_t entry[ENTRY_SIZE] = { 0 };

	sim_trace(object->context->device, "devx_event", "{s:i, s:i}", "type", event, "handle",
		  object->handle);
	mlx5_set(entry, event == EVENT_CQ_ERROR ? ENTRY_FAILED_CQ : ENTRY_NUMBER, number);
	mlx5_set(entry, ENTRY_CQ_OVERRAN, event == EVENT_CQ_ERROR);
	mlx5_set(entry, ENTRY_OF_SRQ, event == EVENT_SRQ_LIMIT);
	publish(mlx5_context_of(object), object, event, entry);
}

void mlx5_raise(struct sim_object *object, uint32_t number, enum ibv_event_type event)
{
	static const uint8_t events[] = {
		[IBV_EVENT_CQ_ERR] = EVENT_CQ_ERROR,
		[IBV_EVENT_QP_FATAL] = EVENT_QP_FATAL,
		[IBV_EVENT_QP_REQ_ERR] = EVENT_INVALID_REQUEST,
		[IBV_EVENT_QP_ACCESS_ERR] = EVENT_ACCESS_ERROR,
		[IBV_EVENT_COMM_EST] = EVENT_ESTABLISHED,
		[IBV_EVENT_SRQ_LIMIT_REACHED] = EVENT_SRQ_LIMIT,
		[IBV_EVENT_QP_LAST_WQE_REACHED] = EVENT_LAST_WQE,
	};

	if (object->type == MLX5_IB_OBJECT_DEVX_OBJ)
		raise_on_object(object, number, events[event]);
	else
		sim_object_event(object, event);
}

void mlx5_raise_completion(struct sim_cq *cq, uint32_t number)
{
	if (cq->object.type == MLX5_IB_OBJECT_DEVX_OBJ)
		raise_on_object(&cq->object, number, EVENT_COMPLETION);
	else
		sim_cq_notify(cq);
}

void mlx5_raise_port_down(struct mlx5_device *device)
{
	uint8_t entry[ENTRY_SIZE] = { 0 };

	mlx5_set(entry, ENTRY_PORT_DOWN, true);
	mlx5_set(entry, ENTRY_PORT, SIM_PORT);
	LIST_FOR_EACH(context, &device->contexts, struct mlx5_context, link)
		publish(context, NULL, EVENT_PORT_CHANGE, entry);
}

static bool are_events_of(const struct sim_object *object, const uint16_t *events, size_t count)
{
	uint32_t known = object ? OBJECT_EVENTS : 1 << EVENT_PORT_CHANGE;

	for (size_t i = 0; i < count; i++) {
		if (events[i] >= 32 || !(known >> events[i] & 1))
			return false;
	}
	return true;
}

/* An eventfd is one of the files that have no type. */
static int take_eventfd(struct sim_call *call)
{
	int fd = sim_attr_number(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM);
	struct stat status;

	if (sim_process_stat_fd(call->process, fd, &status))
		sim_call_fail(call, EBADF);
	else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISCHR(status.st_mode) ||
		 status.st_size)
		sim_call_fail(call, EINVAL);
	fd = call->error ? -1 : sim_process_take_fd(call->process, fd);
	if (fd < 0)
		sim_call_fail(call, EBADF);
	return fd;
}

static int subscribe(struct sim_call *call)
{
	struct mlx5_context *context = call->context->state;
	struct mlx5_channel *channel = sim_event_file_find(
		call, SIM_DEVX_EVENTS,
		sim_attr_handle(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE));
	uint64_t cookie = sim_attr_number_or(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, 0);
	bool redirects = sim_attr(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM);
	const struct sim_object *object = NULL;
	uint16_t events[MAX_EVENTS];
	size_t size = sim_attr_in(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, events,
				  sizeof(events));
	struct subject *subject;

	if (sim_attr(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE))
		object = sim_attr_object(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE,
					 MLX5_IB_OBJECT_DEVX_OBJ);
	if (call->error || !context->devx || !size || size > sizeof(events) || size % 2 ||
	    !are_events_of(object, events, size / 2) ||
	    (redirects && sim_attr(call, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE)))
		return sim_call_fail(call, EINVAL);
	sim_note(call, "{s:o*, s:o, s:b}", "handle", object ? json_integer(object->handle) : NULL,
		 "events", sim_json_hex(events, size), "eventfd", redirects);
	subject = find_subject(context, object) ?: add_subject(context, object);
	for (size_t i = 0; i < size / 2; i++) {
		int eventfd = redirects ? take_eventfd(call) : -1;
		struct subscription *subscription;

		if (call->error)
			return call->error;
		subscription = sim_alloc(sizeof(*subscription));
		*subscription = (struct subscription){
			.event = events[i], .channel = channel, .cookie = cookie, .eventfd = eventfd
		};
		sim_event_file_hold(&channel->file);
		list_append(&subject->subscriptions, &subscription->link);
	}
	return 0;
}

static int open_event_channel(struct sim_call *call)
{
	uint64_t flags = sim_attr_number(call, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS);
	struct mlx5_channel *channel;

	sim_note(call, "{s:I}", "flags", (json_int_t)flags);
	if (call->error || flags & ~MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA)
		return EINVAL;
	channel = mlx5_channel_create(call, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE,
				      SIM_DEVX_EVENTS);
	if (channel)
		channel->omits_data = flags;
	return call->error;
}

const struct sim_command mlx5_event_commands[] = {
	{ MLX5_DEVX_METHOD("devx_subscribe", subscribe, DEVX,
			   MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT) },
	{ MLX5_DEVX_METHOD("devx_create_event_channel", open_event_channel, DEVX_ASYNC_EVENT_FD,
			   MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC) },
	{ 0 },
};
