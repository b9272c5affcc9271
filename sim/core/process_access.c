/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching into another process. */
#include <core/process.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

struct proc_path {
	char text[64];
};

static int copy_result(const struct sim_process *process, ssize_t copied, size_t length)
{
	static bool warned;

	if (copied == (ssize_t)length)
		return 0;
	if (copied >= 0 || errno == EFAULT)
		return EFAULT;
	if ((errno == EPERM || errno == ENOSYS) && !warned) {
		warned = true;
		fprintf(stderr,
			"dverbs: the simulator may not reach the memory of process %d: it needs "
			"process_vm_readv, the same user, and kernel.yama.ptrace_scope below 2\n",
			process->pid);
	}
	return ESRCH;
}

int sim_process_read(const struct sim_process *process, uint64_t address, void *to, size_t length)
{
	struct iovec here = { to, length };
	struct iovec there = { (void *)(uintptr_t)address, length };

	if (!process->pid)
		return ESRCH;
	return copy_result(process, process_vm_readv(process->pid, &here, 1, &there, 1, 0), length);
}

int sim_process_write(const struct sim_process *process, const struct iovec *to,
		      const struct iovec *from, size_t count)
{
	size_t length = 0;

	if (!process->pid)
		return ESRCH;
	for (size_t i = 0; i < count; i++)
		length += to[i].iov_len;
	return copy_result(process, process_vm_writev(process->pid, from, count, to, count, 0),
			   length);
}

int sim_process_check_range(const struct sim_process *process, uint64_t address, uint64_t length,
			    bool writable)
{
	uint64_t end = address + length;
	struct proc_path path;
	char *line = NULL;
	size_t size = 0;
	FILE *maps;

	snprintf(path.text, sizeof(path.text), "/proc/%d/maps", process->pid);
	maps = fopen(path.text, "re");
	if (!maps)
		return EFAULT;
	while (address < end && getline(&line, &size, maps) > 0) {
		char *rest;
		uint64_t from = strtoull(line, &rest, 16);
		uint64_t to = strtoull(rest + 1, &rest, 16);

		if (to <= address)
			continue;
		if (from > address || (writable ? rest[2] != 'w' : rest[1] != 'r'))
			break;
		address = to;
	}
	free(line);
	fclose(maps);
	return address >= end ? 0 : EFAULT;
}

static const char *fd_path(struct proc_path *path, const struct sim_process *process, int fd)
{
	snprintf(path->text, sizeof(path->text), "/proc/%d/fd/%d", process->pid, fd);
	return path->text;
}

int sim_process_stat_fd(const struct sim_process *process, int fd, struct stat *status)
{
	struct proc_path path;

	return stat(fd_path(&path, process, fd), status);
}

int sim_process_open_fd(const struct sim_process *process, int fd, int flags)
{
	struct proc_path path;

	return open(fd_path(&path, process, fd), flags | O_CLOEXEC);
}
