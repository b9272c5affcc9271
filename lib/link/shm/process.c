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
	MOST_SEARCHES = 16,
};

/* Looks before opening, since on another host the same numbers may name a device. */
static bool file_is(char path[PATH_SIZE], pid_t thread, int fd, const char *kind)
{
	char target[PATH_SIZE] = "";

	snprintf(path, PATH_SIZE, "/proc/%d/fd/%d", thread, fd);
	errno = ENOENT; /* if it is another file */
	return readlink(path, target, sizeof(target) - 1) > 0 &&
	       !strncmp(target, kind, strlen(kind));
}

/* Returns a thread whose file @fd is @name, or 0 and a hash of the threads that it has seen. */
static pid_t search_threads(uint32_t pid, uint32_t fd, const char *name, uint64_t *seen)
{
	char path[PATH_SIZE];
	pid_t found = 0;
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	threads = opendir(path);
	*seen = 0;
	for (const struct dirent *entry; threads && !found && (entry = readdir(threads));) {
		const pid_t thread = strtol(entry->d_name, NULL, 10);

		found = thread > 0 && file_is(path, thread, fd, name) ? thread : 0;
		*seen += thread > 0 ? hash_of(thread) : 0;
	}
	if (threads)
		closedir(threads);
	return found;
}

/*
 * Once its first thread has ended, a process shows its files only under the others. While those
 * come and go a list may miss some, so only one that stays the same shows that none has the file.
 */
pid_t find_owner(const struct wire_address *address)
{
	char name[PATH_SIZE], path[PATH_SIZE];
	uint64_t seen = 0;

	snprintf(name, sizeof(name), "/memfd:" SEGMENT_NAME, (unsigned long long)address->id);
	if (file_is(path, address->pid, address->fd, name))
		return address->pid;
	for (int i = 0; i < MOST_SEARCHES; i++) {
		const uint64_t before = seen;
		const pid_t found = search_threads(address->pid, address->fd, name, &seen);

		if (found || seen == before)
			return found;
	}
	return 0;
}

/* For reading too, so that a write to a pipe never raises SIGPIPE. */
int open_file_of(const struct wire_address *address, pid_t *thread, int fd, const char *kind)
{
	for (;;) {
		char path[PATH_SIZE];
		const int file = file_is(path, *thread, fd, kind)
					 ? open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)
					 : -1;
		const int why = errno;
		const pid_t other = file < 0 ? find_owner(address) : 0;

		if (!other || other == *thread) {
			errno = why;
			return file;
		}
		*thread = other;
	}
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
