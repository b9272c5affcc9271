/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sleeping on a CQ or counter. The files of its endpoints tell of what peers do. What other threads
 * do meanwhile, no such file shows: so each sleeper also waits on an eventfd of its own, which
 * domain_unlock() writes to.
 */
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "endpoint.h"

enum {
	NS_PER_MS = 1000000,
	POLLS_BEFORE_NAPPING = 1000,
	NAP_MS = 1,
};

enum readiness {
	HAS_WORK,
	MUST_POLL, /* no file will tell of the next event */
	MAY_SLEEP,
};

uint64_t deadline_after(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : error_clock() + (uint64_t)timeout_ms * NS_PER_MS;
}

int time_left(uint64_t deadline)
{
	const uint64_t now = error_clock();

	if (deadline == UINT64_MAX)
		return -1;
	return now < deadline ? (deadline - now + NS_PER_MS - 1) / NS_PER_MS : 0;
}

static void leave(struct sleeper *sleeper)
{
	list_remove(&sleeper->link);
	list_init(&sleeper->link);
}

void wake_sleepers(struct domain *domain)
{
	LIST_FOR_EACH(sleeper, &domain->sleepers, struct sleeper, link) {
		eventfd_write(sleeper->fd, 1);
		leave(sleeper);
	}
}

/* Joins the sleepers and unlocks. It wakes the others only with cause, or two would never rest. */
static void unlock_to_sleep(struct domain *domain, struct sleeper *sleeper)
{
	if (domain->has_news)
		wake_sleepers(domain);
	domain->has_news = false;
	if (sleeper)
		list_move(&domain->sleepers, &sleeper->link);
	if (domain->thread_safe)
		pthread_mutex_unlock(&domain->lock);
}

static bool watch(struct sink *sink, int fd)
{
	return !epoll_ctl(sink->epoll_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ .events = EPOLLIN });
}

static void close_files(struct sink *sink)
{
	if (sink->epoll_fd >= 0)
		close(sink->epoll_fd);
	if (sink->program.fd >= 0)
		close(sink->program.fd);
}

int check_wait_obj(enum fi_wait_obj wait_obj)
{
	if (wait_obj != FI_WAIT_NONE && wait_obj != FI_WAIT_UNSPEC && wait_obj != FI_WAIT_FD &&
	    wait_obj != FI_WAIT_YIELD)
		return reject(-FI_ENOSYS, "the wait object %d is not supported; FI_WAIT_FD is",
			      wait_obj);
	return 0;
}

int sink_open(struct sink *sink, struct domain *domain, enum fi_wait_obj wait_obj, bool sleeps)
{
	if (check_wait_obj(wait_obj))
		return -FI_ENOSYS;
	*sink = (struct sink){ .domain = domain,
			       .wait_obj = wait_obj,
			       .sleeps = sleeps,
			       .epoll_fd = sleeps ? epoll_create1(EPOLL_CLOEXEC) : -1,
			       .program.fd = sleeps ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1 };
	list_init(&sink->program.link);
	if (sleeps &&
	    (sink->epoll_fd < 0 || sink->program.fd < 0 || !watch(sink, sink->program.fd))) {
		close_files(sink);
		return reject(-FI_EMFILE, "cannot create the files to wait on; check ulimit -n");
	}
	domain_count_user(domain, 1);
	return 0;
}

/* Unlocking takes every sleeper out of the domain's list, ours too. */
int sink_close(struct sink *sink, const char *what)
{
	const int err = domain_release(sink->domain, &sink->feeder_count, what);

	if (err)
		return err;
	close_files(sink);
	free(sink->feeders);
	return 0;
}

int describe_wait(enum fi_wait_obj wait_obj, int fd, int command, void *argument)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!argument)
		return reject(-FI_EINVAL, "there is no place for the wait object");
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = wait_obj;
	else if (wait_obj == FI_WAIT_FD)
		*(int *)argument = fd;
	else
		return reject(-FI_ENODATA, "there is a file to wait on only with FI_WAIT_FD");
	return 0;
}

int sink_control(struct sink *sink, int command, void *argument)
{
	const enum fi_wait_obj without_file = sink->wait_obj ? FI_WAIT_YIELD : FI_WAIT_NONE;

	return describe_wait(sink->sleeps ? FI_WAIT_FD : without_file, sink->epoll_fd, command,
			     argument);
}

static struct feeder *find_feeder(const struct sink *sink, const struct endpoint *ep)
{
	for (size_t i = 0; i < sink->feeder_count; i++)
		if (sink->feeders[i].ep == ep)
			return &sink->feeders[i];
	return NULL;
}

int sink_add(struct sink *sink, struct endpoint *ep)
{
	if (find_feeder(sink, ep))
		return 0;
	if (!grow_array(&sink->feeders, &sink->feeder_slots, sink->feeder_count + 1,
			sizeof(*sink->feeders)))
		return reject_memory();
	sink->feeders[sink->feeder_count++] = (struct feeder){ ep, -1 };
	return 0;
}

void sink_remove(struct sink *sink, struct endpoint *ep)
{
	struct feeder *feeder = find_feeder(sink, ep);

	if (!feeder)
		return;
	if (feeder->fd >= 0)
		epoll_ctl(sink->epoll_fd, EPOLL_CTL_DEL, feeder->fd, NULL);
	*feeder = sink->feeders[--sink->feeder_count];
}

void sink_progress(struct sink *sink)
{
	for (size_t i = 0; i < sink->feeder_count; i++)
		endpoint_progress(sink->feeders[i].ep);
}

static enum readiness arm_feeder(struct sink *sink, struct feeder *feeder)
{
	struct endpoint *ep = feeder->ep;
	int fd;

	if (!ep->enabled)
		return MAY_SLEEP;
	fd = dvl_arm(ep->link);
	if (fd < 0 || serve_held(ep))
		return HAS_WORK;
	if (feeder->fd < 0 && watch(sink, fd))
		feeder->fd = fd;
	return feeder->fd >= 0 && list_empty(&ep->stalled) ? MAY_SLEEP : MUST_POLL;
}

/* The caller looks for events once more after this, or it could miss fi_cq_signal(). */
static enum readiness arm(struct sink *sink)
{
	enum readiness readiness = MAY_SLEEP;
	eventfd_t wakes;

	if (!sink->sleeps)
		return MUST_POLL;
	eventfd_read(sink->program.fd, &wakes);
	for (size_t i = 0; i < sink->feeder_count; i++) {
		const enum readiness of_feeder = arm_feeder(sink, &sink->feeders[i]);

		readiness = MIN(readiness, of_feeder);
	}
	return readiness;
}

/* Returns false if a signal's handler ran. */
static bool sleep_on_files(struct sink *sink, int timeout_ms)
{
	struct sleeper self = { .link = LIST_INITIALIZER(self.link),
				.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	struct pollfd files[] = { { .fd = sink->epoll_fd, .events = POLLIN },
				  { .fd = self.fd, .events = POLLIN } };
	bool interrupted;

	unlock_to_sleep(sink->domain, self.fd < 0 ? NULL : &self);
	interrupted = poll(files, ARRAY_SIZE(files), self.fd < 0 ? NAP_MS : timeout_ms) < 0;
	domain_lock(sink->domain);
	leave(&self);
	if (self.fd >= 0)
		close(self.fd);
	return !interrupted;
}

static bool pause_briefly(struct sink *sink, unsigned int turn)
{
	bool interrupted = false;

	unlock_to_sleep(sink->domain, NULL);
	if (turn < POLLS_BEFORE_NAPPING || sink->wait_obj == FI_WAIT_YIELD)
		sched_yield();
	else
		interrupted = poll(NULL, 0, NAP_MS) < 0;
	domain_lock(sink->domain);
	return !interrupted;
}

int sink_wait(struct sink *sink, int timeout_ms, bool (*is_over)(void *), void *argument)
{
	const uint64_t deadline = deadline_after(timeout_ms);

	if (sink->wait_obj == FI_WAIT_NONE)
		return reject(-FI_EINVAL,
			      "it was opened with FI_WAIT_NONE, and cannot be waited for");
	for (unsigned int turn = 0;; turn++) {
		enum readiness readiness;
		int left_ms;

		sink_progress(sink);
		if (is_over(argument))
			return 0;
		left_ms = time_left(deadline);
		if (!left_ms)
			return -FI_ETIMEDOUT;
		readiness = arm(sink);
		if (is_over(argument))
			return 0;
		if (readiness == MAY_SLEEP
			    ? !sleep_on_files(sink, left_ms)
			    : !pause_briefly(sink, readiness == MUST_POLL ? turn : 0))
			return -FI_EINTR;
	}
}

static bool has_events(struct fid *fid)
{
	struct counter *counter = (struct counter *)fid;
	struct cq *cq = (struct cq *)fid;
	bool changed;

	if (is_our_cq(fid))
		return cq->count || cq->overrun || atomic_exchange(&cq->signaled, false);
	changed = counter->changed;
	counter->changed = false;
	return changed;
}

static int try_sink(struct fid *fid)
{
	struct sink *sink = is_our_cq(fid)	  ? &((struct cq *)fid)->sink
			    : is_our_counter(fid) ? &((struct counter *)fid)->sink
						  : NULL;
	bool idle;

	if (!sink || !sink->sleeps)
		return reject(-FI_EINVAL, "fi_trywait() takes our EQs, CQs and counters that have "
					  "FI_WAIT_FD");
	domain_lock(sink->domain);
	sink_progress(sink);
	idle = arm(sink) == MAY_SLEEP && !has_events(fid);
	leave(&sink->program);
	unlock_to_sleep(sink->domain, idle ? &sink->program : NULL);
	return idle ? 0 : -FI_EAGAIN;
}

int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int err = 0;

	for (int i = 0; !err && i < count; i++) {
		if (!fids || !fids[i])
			return reject(-FI_EINVAL, "an object to wait for is NULL");
		err = is_our_eq(fids[i]) ? eq_try_wait(fids[i]) : try_sink(fids[i]);
	}
	return err;
}
