/* SPDX-License-Identifier: BSD-2-Clause */
/* The main loop: file descriptors, doorbells and tasks. */
#ifndef SIM_CORE_LOOP_H
#define SIM_CORE_LOOP_H

#include <core/util.h>

struct sim_watch {
	int fd;
	void (*ready)(struct sim_watch *watch);
};

/* @ready runs when @fd has input if @for_input, and in any case when its other end is closed. */
void sim_watch_start(struct sim_watch *watch, int fd, bool for_input,
		     void (*ready)(struct sim_watch *watch));
/* Closes the fd. */
void sim_watch_stop(struct sim_watch *watch);

/* Runs the watches, among those not for input, whose other end is closed by now. */
void sim_loop_notice_closes(void);
/* One turn of the loop, without waiting. */
void sim_loop_pass(void);
void sim_loop_run(void);
void sim_loop_quit(void);

#endif
