/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion channels, async event files and DEVX channels: pipes whose read end a client holds. */
#ifndef SIM_CORE_EVENT_H
#define SIM_CORE_EVENT_H

#include <core/loop.h>
#include <core/object.h>

enum sim_event_kind {
	SIM_COMPLETION_EVENTS,
	SIM_ASYNC_EVENTS,
	/* These pipes are in packet mode, which keeps messages apart as the kernel's files do. */
	SIM_DEVX_REPLIES,
	SIM_DEVX_EVENTS,
};

/* A model's own struct for one starts with this. */
struct sim_event_file {
	struct sim_watch watch; /* the write end; -1 once the client has closed its own */
	ino_t inode;
	enum sim_event_kind kind;
	uint32_t references;			     /* one of them is the client's */
	void (*closed)(struct sim_event_file *file); /* optional */
	struct list link;
};

/*
 * @size is that of the model's struct, or 0. The client's fd goes to @fd_address when the command
 * succeeds. NULL, with call->error set, on failure.
 */
void *sim_event_file_create(struct sim_call *call, enum sim_event_kind kind, size_t size,
			    uint64_t fd_address);
/* NULL, with EBADF in call->error, unless the caller's @fd is such a file. */
void *sim_event_file_find(struct sim_call *call, enum sim_event_kind kind, int fd);
struct sim_event_file *sim_event_file_hold(struct sim_event_file *file);
/* Takes NULL too. */
void sim_event_file_release(struct sim_event_file *file);

/* These say whether it went out. A completion event has no @type. */
bool sim_event_write(const struct sim_event_file *file, const void *bytes, size_t size);
bool sim_event_send(struct sim_event_file *file, uint64_t element, uint32_t type);
/* Takes back the unread events about @element, as the kernel does, and counts them. */
uint32_t sim_event_withdraw(struct sim_event_file *file, uint64_t element);

/*
 * Opens a pipe for reading, given its write end. Close it at once: while it is open, the client's
 * last close goes unseen.
 */
int sim_pipe_open_reader(int fd);

#endif
