/* SPDX-License-Identifier: BSD-2-Clause */
/* A client process: its memory and its file descriptors. */
#ifndef SIM_CORE_PROCESS_H
#define SIM_CORE_PROCESS_H

#include <sys/stat.h>
#include <sys/uio.h>

#include <core/util.h>

struct sim_process {
	pid_t pid; /* 0 once it has exited or run another program */
	uint32_t references;
	uint64_t locked_bytes;	   /* counted against sim_memlock_limit */
	struct sim_pin_ring *ring; /* NULL until it has a pin */
};

struct sim_process *sim_process_create(pid_t pid);
struct sim_process *sim_process_hold(struct sim_process *process);
void sim_process_release(struct sim_process *process);

/* These return 0, EFAULT, or ESRCH if the process is gone. The pieces are written in order. */
int sim_process_read(const struct sim_process *process, uint64_t address, void *to, size_t length);
int sim_process_write(const struct sim_process *process, const struct iovec *to,
		      const struct iovec *from, size_t count);
/* Returns 0 if the whole range is mapped with the rights asked for, else an errno. */
int sim_process_check_range(const struct sim_process *process, uint64_t address, uint64_t length,
			    bool writable);

/* As stat() and open(), of the file that the process has as @fd. */
int sim_process_stat_fd(const struct sim_process *process, int fd, struct stat *status);
int sim_process_open_fd(const struct sim_process *process, int fd, int flags);
/* A duplicate, for files that cannot be opened again, such as an eventfd. -1 on failure. */
int sim_process_take_fd(const struct sim_process *process, int fd);

static inline int sim_process_put(const struct sim_process *process, uint64_t address,
				  const void *from, size_t length)
{
	return sim_process_write(process, &(struct iovec){ (void *)(uintptr_t)address, length },
				 &(struct iovec){ (void *)from, length }, 1);
}

#endif
