/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Deferred work and timers. The device process has one thread, so nothing takes a lock. Under
 * --strict, all work without a delay is done before the trapped store or command returns.
 */
#ifndef SIM_CORE_TASK_H
#define SIM_CORE_TASK_H

#include <core/util.h>

#define SIM_US UINT64_C(1000)
#define SIM_MS UINT64_C(1000000)
/* A client that has not taken its next step by then has not just lost the CPU. */
#define SIM_PATIENCE_NS (2000 * SIM_MS)

/* Zero it and set @run. */
struct sim_task {
	void (*run)(struct sim_task *task);
	uint64_t due_ns;
	uint32_t heap_position; /* from 1; 0 if it is not waiting for a time */
	bool ready;
	struct list link;
};

uint64_t sim_now_ns(void);

/* Runs @task once, after @delay_ns. If it is already scheduled, the earlier time holds. */
void sim_task_schedule(struct sim_task *task, uint64_t delay_ns);
/* Must be called before a task is freed. */
void sim_task_cancel(struct sim_task *task);

/* For the main loop: runs each task that is due. */
void sim_tasks_run(void);
/* For the main loop: runs tasks until only delayed ones are left. */
void sim_tasks_settle(void);
/* Nanoseconds until a task is due, or UINT64_MAX. */
uint64_t sim_tasks_wait_ns(void);

#endif
