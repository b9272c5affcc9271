/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A segment is a memfd, reached through /proc. So it has no name to outlive its processes, only
 * its user can open it, and a peer is local exactly if that works.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <lib/link/shm/shm.h>

enum {
	PATH_SIZE = 64,
};

/* Looks before opening, since on another host the same numbers may name a device. */
static bool file_is(char path[PATH_SIZE], pid_t thread, int fd, const char *kind)
{
	char target[PATH_SIZE] = "";

	snprintf(path, PATH_SIZE, "/proc/%d/fd/%d", thread, fd);
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       !strncmp(target, kind, strlen(kind));
}

pid_t find_owner(uint32_t pid, uint32_t fd, uint64_t id)
{
	char name[PATH_SIZE], path[PATH_SIZE];
	pid_t found = 0;
	DIR *threads;

	snprintf(name, sizeof(name), "/memfd:" SEGMENT_NAME, (unsigned long long)id);
	if (file_is(path, pid, fd, name))
		return pid;
	/* Once its first thread has ended, a process shows its files only under the others. */
	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	threads = opendir(path);
	for (const struct dirent *entry; threads && !found && (entry = readdir(threads));) {
		const pid_t thread = strtol(entry->d_name, NULL, 10);

		found = thread > 0 && file_is(path, thread, fd, name) ? thread : 0;
	}
	if (threads)
		closedir(threads);
	return found;
}

/* For reading too, so that a write to a pipe never raises SIGPIPE. */
int open_file_of(pid_t thread, int fd, const char *kind)
{
	char path[PATH_SIZE];

	if (!file_is(path, thread, fd, kind))
		return -1;
	return open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
}

bool file_is_affordable(int fd)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)fd < limit.rlim_cur / 4;
}

void *segment_map(int fd, uint64_t offset, size_t size, void *hint)
{
	void *mapping = mmap(hint, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	if (mapping == MAP_FAILED)
		return NULL;
	madvise(mapping, size, MADV_DONTFORK);
	madvise(mapping, size, MADV_DONTDUMP);
	return mapping;
}

bool segment_lock(int fd, uint32_t byte, bool locked)
{
	struct flock lock = { .l_type = locked ? F_WRLCK : F_UNLCK, .l_start = byte, .l_len = 1 };

	return !fcntl(fd, F_OFD_SETLK, &lock);
}

bool segment_is_locked(int fd, uint32_t byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

	return fcntl(fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

/*
 * A signal stops a thread only between system calls, and inside a copy it either runs or waits for
 * a page. If we cannot look, @patient is the answer.
 */
bool thread_may_be_copying(pid_t thread, bool patient)
{
	char path[PATH_SIZE], line[128] = "";
	const char *state;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/stat", thread);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno != ENOENT && errno != ESRCH && patient;
	state = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
	close(fd);
	return state && state[1] && (state[2] == 'R' || state[2] == 'D');
}
