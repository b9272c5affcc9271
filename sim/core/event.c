/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/event.h>

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <core/process.h>

static struct list open_files = LIST_INITIALIZER(open_files);

static size_t event_size(const struct sim_event_file *file)
{
	return file->kind == SIM_ASYNC_EVENTS ? sizeof(struct ib_uverbs_async_event_desc)
					      : sizeof(struct ib_uverbs_comp_event_desc);
}

static void client_closed(struct sim_watch *watch)
{
	struct sim_event_file *file = CONTAINER_OF(watch, struct sim_event_file, watch);

	sim_watch_stop(watch);
	list_remove(&file->link);
	if (file->closed)
		file->closed(file);
	sim_event_file_release(file);
}

void *sim_event_file_create(struct sim_call *call, enum sim_event_kind kind, size_t size,
			    uint64_t fd_address)
{
	const int packets = kind >= SIM_DEVX_REPLIES ? O_DIRECT : 0;
	struct sim_event_file *file;
	struct stat status;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | packets)) {
		sim_call_fail(call, errno);
		return NULL;
	}
	fcntl(ends[1], F_SETFL, O_NONBLOCK | packets);
	fstat(ends[1], &status);
	call->new_fd = ends[0];
	call->new_fd_address = fd_address;

	file = sim_alloc(MAX(size, sizeof(*file)));
	*file = (struct sim_event_file){ .inode = status.st_ino, .kind = kind, .references = 1 };
	sim_watch_start(&file->watch, ends[1], false, client_closed);
	list_append(&open_files, &file->link);
	return file;
}

void *sim_event_file_find(struct sim_call *call, enum sim_event_kind kind, int fd)
{
	struct stat status;

	if (!sim_process_stat_fd(call->process, fd, &status) && S_ISFIFO(status.st_mode))
		LIST_FOR_EACH(file, &open_files, struct sim_event_file, link)
			if (file->inode == status.st_ino && file->kind == kind)
				return file;
	sim_call_fail(call, EBADF);
	return NULL;
}

struct sim_event_file *sim_event_file_hold(struct sim_event_file *file)
{
	file->references++;
	return file;
}

void sim_event_file_release(struct sim_event_file *file)
{
	if (file && !--file->references)
		free(file);
}

bool sim_event_write(const struct sim_event_file *file, const void *bytes, size_t size)
{
	const int fd = file->watch.fd;

	while (write(fd, bytes, size) < 0)
		if (errno != EAGAIN || fcntl(fd, F_SETPIPE_SZ, 2 * fcntl(fd, F_GETPIPE_SZ)) < 0)
			return false;
	return true;
}

bool sim_event_send(struct sim_event_file *file, uint64_t element, uint32_t type)
{
	struct ib_uverbs_async_event_desc event = { .element = element, .event_type = type };

	return sim_event_write(file, &event, event_size(file));
}

int sim_pipe_open_reader(int fd)
{
	return sim_process_open_fd(&(struct sim_process){ .pid = getpid() }, fd,
				   O_RDONLY | O_NONBLOCK);
}

uint32_t sim_event_withdraw(struct sim_event_file *file, uint64_t element)
{
	int reader = sim_pipe_open_reader(file->watch.fd);
	ssize_t size = event_size(file);
	uint32_t withdrawn = 0;
	uint8_t *unread;
	ssize_t length;

	if (reader < 0)
		return 0;
	length = fcntl(reader, F_GETPIPE_SZ);
	unread = sim_alloc(length);
	length = read(reader, unread, length);
	for (ssize_t at = 0; at + size <= length; at += size) {
		struct ib_uverbs_async_event_desc event = { 0 };

		memcpy(&event, unread + at, size);
		if (event.element == element)
			withdrawn++;
		else
			sim_event_send(file, event.element, event.event_type);
	}
	free(unread);
	close(reader);
	return withdrawn;
}
