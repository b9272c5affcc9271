/* SPDX-License-Identifier: BSD-2-Clause */
/* Channels and their queues of events. */
#include <cm/id.h>

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <core/event.h>
#include <core/process.h>

static const char *const event_names[] = {
	[CM_ADDR_RESOLVED] = "addr_resolved",	  [CM_ADDR_ERROR] = "addr_error",
	[CM_ROUTE_RESOLVED] = "route_resolved",	  [CM_ROUTE_ERROR] = "route_error",
	[CM_CONNECT_REQUEST] = "connect_request", [CM_CONNECT_RESPONSE] = "connect_response",
	[CM_UNREACHABLE] = "unreachable",	  [CM_REJECTED] = "rejected",
	[CM_ESTABLISHED] = "established",	  [CM_DISCONNECTED] = "disconnected",
	[CM_DEVICE_REMOVAL] = "device_removal",	  [CM_MULTICAST_JOIN] = "multicast_join",
	[CM_MULTICAST_ERROR] = "multicast_error", [CM_TIMEWAIT_EXIT] = "timewait_exit",
};

static struct list channels = LIST_INITIALIZER(channels);

struct cm_channel *cm_channel_open(int fd, uint64_t inode)
{
	struct cm_channel *channel = sim_alloc(sizeof(*channel));

	channel->fd = fd;
	channel->inode = inode;
	list_init(&channel->ids);
	list_init(&channel->events);
	list_append(&channels, &channel->link);
	return channel;
}

/* Destroying a listener takes other ids with it, so this starts anew each time. */
void cm_channel_close(struct cm_channel *channel)
{
	channel->fd = -1;
	while (!list_empty(&channel->ids))
		cm_id_destroy(CONTAINER_OF(channel->ids.next, struct cm_id, link));
	list_remove(&channel->link);
	free(channel);
}

/* A pipe that is full is readable too, so a failure does no harm. */
static bool wake(const struct cm_channel *channel)
{
	return write(channel->fd, "", 1) == 1;
}

/* Makes the pipe readable if and only if there is an event. A client that waits takes a byte. */
static void update_pipe(const struct cm_channel *channel)
{
	char bytes[4096];
	int unread, reader;

	if (ioctl(channel->fd, FIONREAD, &unread) || !unread == list_empty(&channel->events))
		return;
	if (!unread) {
		wake(channel);
		return;
	}
	reader = sim_pipe_open_reader(channel->fd);
	while (read(reader, bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	close(reader);
}

struct cm_event *cm_event_queue(struct cm_id *id, const struct rdma_ucm_event_resp *body)
{
	const struct cm_id *subject = body->event == CM_CONNECT_REQUEST ? cm_id_at(body->id) : id;
	struct cm_event *event = sim_alloc(sizeof(*event));

	*event = (struct cm_event){ .body = *body, .id = id };
	list_append(&id->events, &event->id_link);
	list_append(&id->channel->events, &event->channel_link);
	/* For each event, since edge-triggered epoll counts on that. */
	wake(id->channel);
	sim_trace(subject->device, "cm_event", "{ss si si}", "type", event_names[body->event], "id",
		  subject->number, "status", (int32_t)body->status);
	return event;
}

void cm_event_send(struct cm_id *id, struct rdma_ucm_event_resp *body)
{
	body->uid = id->uid;
	body->id = id->number;
	if (id->uid)
		cm_event_queue(id, body);
}

void cm_raise(struct cm_id *id, enum cm_event_type type, int status)
{
	cm_event_send(id, &(struct rdma_ucm_event_resp){ .event = type, .status = status });
}

static void free_event(struct cm_event *event)
{
	list_remove(&event->id_link);
	list_remove(&event->channel_link);
	free(event);
}

void cm_events_drop(struct cm_id *id, const struct cm_join *join)
{
	LIST_FOR_EACH(event, &id->events, struct cm_event, id_link) {
		if (join && event->join != join)
			continue;
		/* Nobody else knows of the id that an unread request has made. */
		if (event->request)
			cm_id_destroy(event->request);
		free_event(event);
	}
	update_pipe(id->channel);
}

int cm_get_event(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_get_event *command = request;
	struct cm_event *event;
	int err = EAGAIN;

	if (!list_empty(&call->channel->events)) {
		event = CONTAINER_OF(call->channel->events.next, struct cm_event, channel_link);
		call->number = event->id->number;
		call->device = event->id->device;
		err = cm_respond(call, command->response, &event->body, sizeof(event->body));
	}
	if (!err) {
		event->id->events_read++;
		event->id->backlog += event->body.event == CM_CONNECT_REQUEST;
		if (event->join)
			event->join->events_read++;
		if (event->request)
			event->request->announcement = NULL;
		free_event(event);
	}
	update_pipe(call->channel);
	return err;
}

static struct cm_channel *find_channel(uint64_t inode)
{
	LIST_FOR_EACH(channel, &channels, struct cm_channel, link) {
		if (channel->inode == inode)
			return channel;
	}
	return NULL;
}

/* The command goes to the new channel, and names the old one by the caller's fd. */
int cm_migrate_id(struct cm_call *call, const void *request)
{
	const struct rdma_ucm_migrate_id *command = request;
	struct cm_channel *old;
	struct stat status;
	struct cm_id *id;

	if (sim_process_stat_fd(call->process, command->fd, &status))
		return ENOENT;
	old = status.st_mode == SIM_NODE_MODE ? find_channel(status.st_ino) : NULL;
	if (!old)
		return EINVAL;
	id = cm_id_find_in(call, old, command->id);
	if (!id)
		return call->error;
	id->channel = call->channel;
	list_move(&id->channel->ids, &id->link);
	LIST_FOR_EACH(event, &id->events, struct cm_event, id_link) {
		list_move(&id->channel->events, &event->channel_link);
	}
	update_pipe(old);
	update_pipe(id->channel);
	return cm_respond(call, command->response, &id->events_read, sizeof(id->events_read));
}
