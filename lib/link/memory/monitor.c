/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Learns of unmapping from userfaultfd, which patches no code and sees raw system calls too. Ranges
 * are watched in write-protect mode with nothing protected, so no page fault ever comes to us.
 *
 * A range takes one watcher, so the process has one monitor. Whoever unmaps waits in the kernel
 * until its thread has read the event, perhaps holding the allocator's lock: the thread therefore
 * only writes to a static log, and lives as long as the process.
 */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <lib/link/memory/memory.h>

#ifndef UFFD_USER_MODE_ONLY /* Linux 5.11 */
#define UFFD_USER_MODE_ONLY 1
#endif

enum {
	LOG_SIZE = 1024,
	SETTLE_TRIES = 64,
};

enum state {
	NOT_TRIED,
	RUNNING,
	REFUSED,
};

static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum state state;
static int watcher = -1;
static atomic_bool reading;
static _Atomic uint64_t logged;
static struct {
	_Atomic uint64_t start, end;
} changes[LOG_SIZE];

static void record(const struct uffd_msg *event)
{
	const bool moved = event->event == UFFD_EVENT_REMAP;
	const uint64_t at = logged % LOG_SIZE;

	changes[at].start = moved ? event->arg.remap.from : event->arg.remove.start;
	changes[at].end =
		moved ? event->arg.remap.from + event->arg.remap.len : event->arg.remove.end;
	logged++;
}

static void *read_events(void *started)
{
	struct pollfd file = { .fd = watcher, .events = POLLIN };
	struct uffd_msg event;

	sem_post(started);
	while (poll(&file, 1, -1) < 0 || !(file.revents & POLLNVAL)) {
		/* Reading lets the unmapper go on, so readers of the log must know first. */
		reading = true;
		if (read(file.fd, &event, sizeof(event)) == sizeof(event))
			record(&event);
		reading = false;
	}
	state = REFUSED;
	return NULL;
}

static bool start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;
	sem_t started;
	int err;

	sem_init(&started, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(&thread, NULL, read_events, &started);
	while (!err && sem_wait(&started))
		continue;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	sem_destroy(&started);
	return !err && !pthread_detach(thread);
}

static bool open_watcher(void)
{
	struct uffdio_api api = { .api = UFFD_API,
				  .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE |
					      UFFD_FEATURE_EVENT_REMAP |
					      UFFD_FEATURE_PAGEFAULT_FLAG_WP };

	watcher = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
	if (watcher < 0 && errno == EINVAL)
		watcher = syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	if (watcher >= 0 && !ioctl(watcher, UFFDIO_API, &api) && start_thread())
		return true;
	close_file(watcher);
	watcher = -1;
	return false;
}

/* A child has neither the thread nor the watches. */
static void forget_in_child(void)
{
	close_file(watcher);
	watcher = -1;
	reading = false;
	state = NOT_TRIED;
	pthread_mutex_init(&starting, NULL);
}

bool monitor_start(void)
{
	static bool fork_is_handled;

	if (state == NOT_TRIED) {
		pthread_mutex_lock(&starting);
		if (!fork_is_handled)
			fork_is_handled = !pthread_atfork(NULL, NULL, forget_in_child);
		if (state == NOT_TRIED)
			state = fork_is_handled && open_watcher() ? RUNNING : REFUSED;
		pthread_mutex_unlock(&starting);
	}
	return state == RUNNING;
}

/* A line is "start-end rwxp offset device inode name". */
static bool parse_mapping(const char *line, struct range *mapping)
{
	static const char private_anonymous[] = "p 00000000 00:00 0 ";
	char *at;

	mapping->start = strtoull(line, &at, 16);
	mapping->end = strtoull(at + 1, &at, 16);
	return !strncmp(at + strlen(" rwx"), private_anonymous, strlen(private_anonymous));
}

/* Widens @range to whole mappings, since watching a part would split one and make mremap() fail. */
static bool find_private_mappings(struct range *range)
{
	FILE *maps = fopen("/proc/thread-self/maps", "re");
	uint64_t reached = range->start;
	char *line = NULL;
	size_t room = 0;

	while (maps && reached < range->end && getline(&line, &room, maps) > 0) {
		struct range mapping;
		const bool suits = parse_mapping(line, &mapping);

		if (mapping.end <= reached)
			continue;
		if (!suits || mapping.start > reached)
			break;
		range->start = least(range->start, mapping.start);
		reached = mapping.end;
	}
	free(line);
	if (maps)
		fclose(maps);
	if (reached < range->end)
		return false;
	range->end = reached;
	return true;
}

bool monitor_watch(struct range range)
{
	struct uffdio_register watch = { .mode = UFFDIO_REGISTER_MODE_WP };

	if (!find_private_mappings(&range))
		return false;
	watch.range = (struct uffdio_range){ range.start, range.end - range.start };
	return !ioctl(watcher, UFFDIO_REGISTER, &watch);
}

/*
 * Another thread can reuse an address before its event is read, and shmat() replaces pages with no
 * event at all. Asking for zero pages shows both: it fails with EAGAIN while an event is pending,
 * with ENOENT unless all of the range is one watched mapping, and else with EEXIST at the first
 * page. UFFDIO_WRITEPROTECT would tell as much, but on Linux 5.10 it makes the next store copy a
 * pinned page.
 */
bool monitor_settle(struct range range)
{
	struct uffdio_zeropage probe = { .range = { range.start, range.end - range.start },
					 .mode = UFFDIO_ZEROPAGE_MODE_DONTWAKE };

	for (int tries = 0;; tries++) {
		probe.zeropage = 0;
		if (!ioctl(watcher, UFFDIO_ZEROPAGE, &probe) || probe.zeropage > 0)
			return false; /* a pinned page would have been there */
		if (errno == EEXIST)
			break;
		if (errno != EAGAIN || tries == SETTLE_TRIES)
			return false;
		sched_yield();
	}
	while (reading)
		sched_yield();
	return true;
}

bool monitor_has_news(uint64_t seen)
{
	return seen != logged;
}

bool monitor_next(uint64_t *seen, struct range *range)
{
	if (*seen == logged)
		return false;
	*range = (struct range){ changes[*seen % LOG_SIZE].start, changes[*seen % LOG_SIZE].end };
	if (logged - *seen < LOG_SIZE) {
		++*seen;
	} else {
		*seen = logged;
		*range = (struct range){ 0, UINT64_MAX };
	}
	return true;
}
