/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/process.h>

#include <stdlib.h>

#include <core/pin.h>

struct sim_process *sim_process_create(pid_t pid)
{
	struct sim_process *process = sim_alloc(sizeof(*process));

	process->pid = pid;
	return sim_process_hold(process);
}

struct sim_process *sim_process_hold(struct sim_process *process)
{
	process->references++;
	return process;
}

void sim_process_release(struct sim_process *process)
{
	if (--process->references)
		return;
	sim_pin_ring_free(process->ring);
	free(process);
}
