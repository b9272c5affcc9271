/* SPDX-License-Identifier: BSD-2-Clause */
/* Polling, and sleeping without missing a wake-up. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

#include <lib/link/protocol/channel.h>

enum {
	NS_PER_S = 1000000000,
	POLLS_PER_CLOCK = 32,
	LANE_BATCH = 32,
};

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
}

static void check_if_due(struct dvl_endpoint *ep)
{
	const uint64_t now = now_ns();

	ep->polls_to_clock = POLLS_PER_CLOCK;
	if (now < ep->next_probe_ns)
		return;
	ep->next_probe_ns = now + ep->attr.probe_ms * NS_PER_MS;
	if (ep->shm)
		shm_free_lanes(ep, true);
	if (ep->nic)
		nic_check(ep);
	peers_probe(ep);
}

DV_ALWAYS_INLINE bool progress_inline(struct dvl_endpoint *ep)
{
	bool worked = false;

	if (dv_unlikely(!--ep->polls_to_clock))
		check_if_due(ep);
	if (ep->shm)
		worked |= shm_poll(ep, LANE_BATCH);
	if (ep->nic)
		worked |= nic_poll(ep);
	if (!list_empty(&ep->attention))
		worked |= channels_serve(ep);
	return worked;
}

bool progress(struct dvl_endpoint *ep)
{
	return progress_inline(ep);
}

/* A caller who left completions behind lets no more in, so signals cannot pile up. */
int dvl_poll(struct dvl_endpoint *ep, struct dvl_completion *done, int max)
{
	if (dv_unlikely(max <= 0)) {
		progress(ep);
		return 0;
	}
	ep->out = done;
	ep->room = max;
	while (!list_empty(&ep->done)) {
		struct request *request = request_of(ep->done.next);

		if (dv_unlikely(!ep->room))
			return max;
		list_remove(&request->entry.link);
		*request_report(ep, request) = request->result;
	}
	progress_inline(ep);
	max -= ep->room;
	ep->room = 0;
	return max;
}

int waiting_add(struct dvl_endpoint *ep, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(ep->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

int waiting_open(struct dvl_endpoint *ep)
{
	ep->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (ep->epoll_fd >= 0)
		ep->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (ep->timer_fd < 0 || waiting_add(ep, ep->timer_fd))
		return refuse_errno("create the files to wait on");
	return 0;
}

/* Setting the timer also clears it. */
static void set_timer(struct dvl_endpoint *ep)
{
	uint64_t when = ep->next_probe_ns;

	for (struct list *at = ep->attention.next; at != &ep->attention; at = at->next) {
		const struct peer *peer = CONTAINER_OF(at, struct peer, attention);

		if (peer->retry_ns)
			when = least(when, peer->retry_ns);
	}
	timerfd_settime(ep->timer_fd, TFD_TIMER_ABSTIME,
			&(struct itimerspec){ .it_value = timespec_of(when) }, NULL);
}

static int refuse_waiting(void)
{
	return refuse(-EINVAL, "the endpoint was opened with DVL_NO_WAIT");
}

/* Every source is armed, every time, and only then looked at once more. */
static bool may_sleep(struct dvl_endpoint *ep)
{
	check_if_due(ep);
	if (ep->shm)
		shm_arm(ep->shm);
	if (ep->nic)
		nic_arm(ep);
	if (progress(ep) || ep->news || !list_empty(&ep->done))
		return false;
	set_timer(ep);
	return true;
}

int dvl_arm(struct dvl_endpoint *ep)
{
	if (ep->epoll_fd < 0)
		return refuse_waiting();
	if (list_empty(&ep->done) && may_sleep(ep))
		return ep->epoll_fd;
	ep->news = false;
	return -EAGAIN;
}

int dvl_wait(struct dvl_endpoint *ep, int timeout_ms)
{
	const uint64_t end = timeout_ms < 0 ? UINT64_MAX : now_ns() + timeout_ms * NS_PER_MS;
	struct pollfd file = { .fd = ep->epoll_fd, .events = POLLIN };

	if (ep->epoll_fd < 0)
		return refuse_waiting();
	for (;;) {
		const bool worked = list_empty(&ep->done) && progress(ep);
		struct timespec left;
		uint64_t now;

		if (ep->news || !list_empty(&ep->done)) {
			ep->news = false;
			return 0;
		}
		now = now_ns();
		if (now >= end)
			return -ETIMEDOUT;
		left = timespec_of(end - now);
		if (!worked && may_sleep(ep) &&
		    ppoll(&file, 1, timeout_ms < 0 ? NULL : &left, NULL) < 0)
			return refuse_errno("sleep");
	}
}
