/* SPDX-License-Identifier: BSD-2-Clause */
/* Stands in for the simulator's access to other processes, which would here reach the fuzzer. */
#include "sim_client.h"

#include <string.h>

#include <core/process.h>

uint8_t client_memory[MEMORY_SIZE];

int sim_process_check_range(const struct sim_process *process, uint64_t address, uint64_t length,
			    bool writable)
{
	return sim_fits(address, length, MEMORY_SIZE) ? 0 : EFAULT;
}

int sim_process_read(const struct sim_process *process, uint64_t address, void *to, size_t length)
{
	if (!sim_fits(address, length, MEMORY_SIZE))
		return length ? EFAULT : 0;
	memcpy(to, client_memory + address, length);
	return 0;
}

int sim_process_write(const struct sim_process *process, const struct iovec *to,
		      const struct iovec *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t address = (uintptr_t)to[i].iov_base;

		if (!sim_fits(address, to[i].iov_len, MEMORY_SIZE))
			return EFAULT;
		memcpy(client_memory + address, from[i].iov_base, to[i].iov_len);
	}
	return 0;
}

int sim_process_stat_fd(const struct sim_process *process, int fd, struct stat *status)
{
	*status = (struct stat){ .st_mode = SIM_NODE_MODE, .st_ino = fd };
	return fd >= FIRST_CHANNEL_FD ? 0 : -1;
}

int sim_process_open_fd(const struct sim_process *process, int fd, int flags)
{
	return -1;
}

int sim_process_take_fd(const struct sim_process *process, int fd)
{
	return -1;
}
