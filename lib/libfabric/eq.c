/* SPDX-License-Identifier: BSD-2-Clause */
/* Event queues. We have no connections and no asynchronous set-up, so only the program writes. */
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "queues.h"

struct eq_event {
	struct list link;
	uint32_t kind;
	size_t len;
	uint8_t bytes[];
};

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
	bool writable, waitable;
	pthread_mutex_t lock;
	struct list events;
	int fd; /* readable while there are events */
};

static ssize_t take(struct eq *eq, uint32_t *kind, void *buf, size_t len, bool peek)
{
	struct eq_event *event = CONTAINER_OF(eq->events.next, struct eq_event, link);
	eventfd_t writes;

	if (list_empty(&eq->events))
		return -FI_EAGAIN;
	if (len < event->len)
		return -FI_ETOOSMALL;
	len = event->len;
	*kind = event->kind;
	memcpy(buf, event->bytes, len);
	if (peek)
		return len;
	list_remove(&event->link);
	free(event);
	if (list_empty(&eq->events))
		eventfd_read(eq->fd, &writes);
	return len;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	ssize_t result;

	if (!kind || !buf)
		return reject(-FI_EINVAL, "there is no place for the event");
	if (flags & ~FI_PEEK)
		return reject_flags(flags, FI_PEEK);
	pthread_mutex_lock(&eq->lock);
	result = take(eq, kind, buf, len, flags);
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_read_error(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t kind, const void *buf, size_t len,
			uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	struct eq_event *event;

	if (!eq->writable)
		return reject(-FI_EINVAL, "the EQ was opened without FI_WRITE");
	if (!buf || len > MAX_MESSAGE_SIZE)
		return reject(-FI_EINVAL, "%zu bytes at %p are no event", len, buf);
	event = malloc(sizeof(*event) + len);
	if (!event)
		return reject_memory();
	event->kind = kind;
	event->len = len;
	memcpy(event->bytes, buf, len);
	pthread_mutex_lock(&eq->lock);
	list_append(&eq->events, &event->link);
	eventfd_write(eq->fd, 1);
	pthread_mutex_unlock(&eq->lock);
	return len;
}

static ssize_t eq_wait(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, int timeout_ms,
		       uint64_t flags)
{
	const struct eq *eq = (struct eq *)fid;
	const uint64_t deadline = deadline_after(timeout_ms);
	struct pollfd file = { .fd = eq->fd, .events = POLLIN };
	ssize_t result;

	if (!eq->waitable)
		return reject(-FI_EINVAL, "the EQ was opened with FI_WAIT_NONE");
	do
		result = eq_read(fid, kind, buf, len, flags);
	while (result == -FI_EAGAIN && poll(&file, 1, time_left(deadline)) > 0);
	return result;
}

int eq_try_wait(struct fid *fid)
{
	struct pollfd file = { .fd = ((struct eq *)fid)->fd, .events = POLLIN };

	return poll(&file, 1, 0) ? -FI_EAGAIN : 0;
}

static const char *eq_describe(struct fid_eq *fid, int code, const void *data, char *buf,
			       size_t len)
{
	if (!buf || !len)
		return fi_strerror(code);
	snprintf(buf, len, "%s", fi_strerror(code));
	return buf;
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	const struct eq *eq = (struct eq *)fid;

	return describe_wait(eq->waitable ? FI_WAIT_FD : FI_WAIT_NONE, eq->fd, command, argument);
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = (struct eq *)fid;

	LIST_FOR_EACH(event, &eq->events, struct eq_event, link)
		free(event);
	eq->fabric->users--;
	pthread_mutex_destroy(&eq->lock);
	close(eq->fd);
	free(eq);
	return 0;
}

static struct fi_ops eq_fid_ops = FID_OPS(eq_close, UNSUPPORTED, eq_control);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_read_error,
	.write = eq_write,
	.sread = eq_wait,
	.strerror = eq_describe,
};

bool is_our_eq(const struct fid *fid)
{
	return fid->ops == &eq_fid_ops;
}

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out, void *context)
{
	struct eq *eq;

	if (!attr || !out)
		return reject(-FI_EINVAL, "an EQ needs attributes");
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return reject_flags(attr->flags, FI_WRITE | FI_AFFINITY);
	if (check_wait_obj(attr->wait_obj))
		return -FI_ENOSYS;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return reject_memory();
	eq->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (eq->fd < 0) {
		free(eq);
		return reject(-FI_EMFILE, "cannot create the file to wait on; check ulimit -n");
	}
	eq->fid = (struct fid_eq){ .fid = { FI_CLASS_EQ, context, &eq_fid_ops }, .ops = &eq_ops };
	eq->fabric = (struct fabric *)fabric;
	eq->fabric->users++;
	eq->writable = attr->flags & FI_WRITE;
	eq->waitable = attr->wait_obj != FI_WAIT_NONE;
	pthread_mutex_init(&eq->lock, NULL);
	list_init(&eq->events);
	*out = &eq->fid;
	return 0;
}
