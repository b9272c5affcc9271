/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion channels and async event files: pipes whose read end a client holds. */
#ifndef SIM_CORE_EVENT_H
#define SIM_CORE_EVENT_H

#include <core/object.h>

enum sim_event_kind {
	SIM_COMPLETION_EVENTS,
	SIM_ASYNC_EVENTS,
};

/* The client's fd for it goes to @fd_address when the command succeeds. NULL on failure. */
struct sim_event_file *sim_event_file_create(struct sim_call *call, enum sim_event_kind kind,
					     uint64_t fd_address);
/* NULL, with EBADF in call->error, unless the caller's @fd is such a file. */
struct sim_event_file *sim_event_file_find(struct sim_call *call, enum sim_event_kind kind, int fd);
struct sim_event_file *sim_event_file_hold(struct sim_event_file *file);
/* Takes NULL too. */
void sim_event_file_release(struct sim_event_file *file);

/* Says whether the event went out. A completion event has no @type. */
bool sim_event_send(struct sim_event_file *file, uint64_t element, uint32_t type);
/* Takes back the unread events about @element, as the kernel does, and counts them. */
uint32_t sim_event_withdraw(struct sim_event_file *file, uint64_t element);

/*
 * Opens a pipe for reading, given its write end. Close it at once: while it is open, the client's
 * last close goes unseen.
 */
int sim_pipe_open_reader(int fd);

#endif
