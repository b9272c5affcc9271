/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching into another process. */
#include <core/process.h>

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_memory(pid_t thread)
{
	char byte;

	return process_vm_readv(thread, &(struct iovec){ &byte, 1 }, 1, &(struct iovec){ NULL, 1 },
				1, 0) >= 0 ||
	       errno != ESRCH;
}

/* A pid names the first thread, which leads nowhere once it has left by pthread_exit(). */
static pid_t living_thread(const struct sim_process *process)
{
	const struct dirent *entry;
	pid_t found = 0;
	DIR *threads;

	if (!process->pid || has_memory(process->pid))
		return process->pid;
	threads = opendir(SIM_TEXT("/proc/%d/task", process->pid));
	if (!threads)
		return 0;
	while (!found && (entry = readdir(threads))) {
		pid_t thread = strtol(entry->d_name, NULL, 10);

		if (thread && has_memory(thread))
			found = thread;
	}
	closedir(threads);
	return found;
}

static int copy(__typeof__(process_vm_readv) *call, const struct sim_process *process,
		const struct iovec *here, const struct iovec *there, size_t count)
{
	static bool warned;
	ssize_t copied;

	if (!process->pid)
		return ESRCH;
	copied = call(process->pid, here, count, there, count, 0);
	if (copied < 0 && errno == ESRCH)
		copied = call(living_thread(process), here, count, there, count, 0);
	if (copied >= 0) {
		for (size_t i = 0; i < count; i++)
			copied -= here[i].iov_len;
		return copied ? EFAULT : 0;
	}
	if (errno == EFAULT)
		return EFAULT;
	if ((errno == EPERM || errno == ENOSYS) && !warned) {
		warned = true;
		fprintf(stderr,
			"dverbs: the simulator may not reach the memory of process %d: it needs "
			"process_vm_readv, a dumpable process of the same user, and "
			"kernel.yama.ptrace_scope below 2\n",
			process->pid);
	}
	return ESRCH;
}

int sim_process_read(const struct sim_process *process, uint64_t address, void *to, size_t length)
{
	return copy(process_vm_readv, process, &(struct iovec){ to, length },
		    &(struct iovec){ (void *)(uintptr_t)address, length }, 1);
}

int sim_process_write(const struct sim_process *process, const struct iovec *to,
		      const struct iovec *from, size_t count)
{
	return copy(process_vm_writev, process, from, to, count);
}

int sim_process_check_range(const struct sim_process *process, uint64_t address, uint64_t length,
			    bool writable)
{
	FILE *maps = fopen(SIM_TEXT("/proc/%d/maps", living_thread(process)), "re");
	uint64_t end = address + length;
	char *line = NULL;
	size_t size = 0;

	if (!maps)
		return errno == EMFILE ? EMFILE : EFAULT;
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

static struct sim_text fd_path(const struct sim_process *process, int fd)
{
	return sim_text_of("/proc/%d/fd/%d", living_thread(process), fd);
}

int sim_process_stat_fd(const struct sim_process *process, int fd, struct stat *status)
{
	return stat(fd_path(process, fd).chars, status);
}

int sim_process_open_fd(const struct sim_process *process, int fd, int flags)
{
	return open(fd_path(process, fd).chars, flags | O_CLOEXEC);
}

int sim_process_take_fd(const struct sim_process *process, int fd)
{
	int handle = syscall(SYS_pidfd_open, process->pid, 0);
	int taken;

	if (handle < 0)
		return -1;
	taken = syscall(SYS_pidfd_getfd, handle, fd, 0);
	close(handle);
	return taken;
}
