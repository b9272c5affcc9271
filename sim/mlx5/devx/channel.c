/* SPDX-License-Identifier: BSD-2-Clause */
#include "channel.h"

#include <stdlib.h>
#include <sys/ioctl.h>

struct message {
	struct list link;
	size_t size;
	uint8_t bytes[];
};

static void free_messages(struct list *messages)
{
	LIST_FOR_EACH(message, messages, struct message, link)
		free(message);
	list_init(messages);
}

static void client_closed(struct sim_event_file *file)
{
	struct mlx5_channel *channel = (struct mlx5_channel *)file;

	sim_task_cancel(&channel->refill);
	free_messages(&channel->piped);
	free_messages(&channel->waiting);
}

static void forget_read_messages(struct mlx5_channel *channel)
{
	int unread;

	if (ioctl(channel->file.watch.fd, FIONREAD, &unread))
		return;
	LIST_FOR_EACH(message, &channel->piped, struct message, link) {
		if (channel->piped_bytes <= (uint64_t)unread)
			break;
		channel->piped_bytes -= message->size;
		channel->unread_data -= message->size - sizeof(uint64_t);
		channel->read++;
		list_remove(&message->link);
		free(message);
	}
}

static void refill(struct sim_task *task)
{
	struct mlx5_channel *channel = CONTAINER_OF(task, struct mlx5_channel, refill);

	forget_read_messages(channel);
	LIST_FOR_EACH(message, &channel->waiting, struct message, link) {
		if (!sim_event_write(&channel->file, message->bytes, message->size)) {
			sim_task_schedule(task, SIM_MS);
			return;
		}
		list_move(&channel->piped, &message->link);
		channel->piped_bytes += message->size;
	}
}

struct mlx5_channel *mlx5_channel_create(struct sim_call *call, uint16_t id,
					 enum sim_event_kind kind)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);
	struct mlx5_channel *channel;

	if (!attr) {
		sim_call_fail(call, EINVAL);
		return NULL;
	}
	channel = sim_event_file_create(call, kind, sizeof(*channel),
					sim_attr_data_address(call, attr));
	if (!channel)
		return NULL;
	channel->file.closed = client_closed;
	channel->refill.run = refill;
	list_init(&channel->piped);
	list_init(&channel->waiting);
	return channel;
}

uint64_t mlx5_channel_send(struct mlx5_channel *channel, uint64_t cookie, const void *data,
			   size_t size)
{
	struct message *message;

	if (channel->file.watch.fd < 0)
		return 0;
	message = sim_alloc(sizeof(*message) + sizeof(cookie) + size);
	message->size = sizeof(cookie) + size;
	memcpy(message->bytes, &cookie, sizeof(cookie));
	memcpy(message->bytes + sizeof(cookie), data, size);
	list_append(&channel->waiting, &message->link);
	channel->unread_data += size;
	refill(&channel->refill);
	return ++channel->sent;
}

bool mlx5_channel_has_read(struct mlx5_channel *channel, uint64_t number)
{
	if (number > channel->read)
		forget_read_messages(channel);
	return number <= channel->read;
}

uint64_t mlx5_channel_unread_data(struct mlx5_channel *channel)
{
	forget_read_messages(channel);
	return channel->unread_data;
}
