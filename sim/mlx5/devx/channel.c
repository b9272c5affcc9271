/* SPDX-License-Identifier: BSD-2-Clause */
/* A channel is a pipe in packet mode, which keeps messages apart as the kernel's own file does. */
#include "channel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include <core/process.h>

struct message {
	struct list link;
	size_t size;
	uint8_t bytes[];
};

static struct list channels = LIST_INITIALIZER(channels);

static void free_messages(struct list *messages)
{
	LIST_FOR_EACH(message, messages, struct message, link)
		free(message);
	list_init(messages);
}

void mlx5_channel_release(struct mlx5_channel *channel)
{
	if (!--channel->references)
		free(channel);
}

static void client_closed(struct sim_watch *watch)
{
	struct mlx5_channel *channel = sim_container(watch, struct mlx5_channel, watch);

	sim_watch_stop(watch);
	sim_task_cancel(&channel->refill);
	free_messages(&channel->piped);
	free_messages(&channel->waiting);
	list_remove(&channel->link);
	mlx5_channel_release(channel);
}

static void forget_read_messages(struct mlx5_channel *channel)
{
	int unread;

	if (ioctl(channel->watch.fd, FIONREAD, &unread))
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

static bool put_in_pipe(int fd, const struct message *message)
{
	while (write(fd, message->bytes, message->size) < 0) {
		if (errno != EAGAIN || fcntl(fd, F_SETPIPE_SZ, 2 * fcntl(fd, F_GETPIPE_SZ)) < 0)
			return false;
	}
	return true;
}

static void refill(struct sim_task *task)
{
	struct mlx5_channel *channel = sim_container(task, struct mlx5_channel, refill);

	forget_read_messages(channel);
	LIST_FOR_EACH(message, &channel->waiting, struct message, link) {
		if (!put_in_pipe(channel->watch.fd, message)) {
			sim_task_schedule(task, SIM_MS);
			return;
		}
		list_move(&channel->piped, &message->link);
		channel->piped_bytes += message->size;
	}
}

struct mlx5_channel *mlx5_channel_create(struct sim_call *call, uint16_t id,
					 enum mlx5_channel_kind kind)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);
	struct mlx5_channel *channel;
	struct stat status;
	int ends[2];

	if (!attr || pipe2(ends, O_CLOEXEC | O_DIRECT)) {
		sim_call_fail(call, attr ? errno : EINVAL);
		return NULL;
	}
	fcntl(ends[1], F_SETFL, O_NONBLOCK | O_DIRECT);
	fstat(ends[1], &status);
	call->new_fd = ends[0];
	call->new_fd_address = sim_attr_address(call, attr) + offsetof(struct ib_uverbs_attr, data);

	channel = sim_alloc(sizeof(*channel));
	channel->inode = status.st_ino;
	channel->kind = kind;
	channel->references = 1;
	channel->refill.run = refill;
	list_init(&channel->piped);
	list_init(&channel->waiting);
	list_append(&channels, &channel->link);
	sim_watch_start(&channel->watch, ends[1], false, client_closed);
	return channel;
}

struct mlx5_channel *mlx5_channel_find(struct sim_call *call, uint16_t id,
				       enum mlx5_channel_kind kind)
{
	struct stat status;

	if (!sim_process_stat_fd(call->process, sim_attr_handle(call, id), &status) &&
	    S_ISFIFO(status.st_mode)) {
		LIST_FOR_EACH(channel, &channels, struct mlx5_channel, link) {
			if (channel->inode == status.st_ino && channel->kind == kind)
				return channel;
		}
	}
	sim_call_fail(call, EBADF);
	return NULL;
}

uint64_t mlx5_channel_send(struct mlx5_channel *channel, uint64_t cookie, const void *data,
			   size_t size)
{
	struct message *message;

	if (channel->watch.fd < 0)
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
