/* SPDX-License-Identifier: BSD-2-Clause */
/* Progress, and sleeping without missing a wake-up. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

#include <lib/link/protocol/channel.h>

enum {
	NS_PER_S = 1000000000,
	POLLS_PER_CLOCK = 32,
	LANE_BATCH = 32,
	SPINS = 64,
	FIRST_NAP_NS = 10000,
	LONGEST_NAP_NS = 1000000,
};

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t deadline_of(int64_t timeout_ms)
{
	return timeout_ms < 0 ? NEVER : now_ns() + timeout_ms * NS_PER_MS;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ ns / NS_PER_S, ns % NS_PER_S };
}

void back_off(bool worked, uint32_t *idle_turns)
{
	struct timespec nap;

	*idle_turns = worked ? 0 : *idle_turns + 1;
	if (*idle_turns <= SPINS)
		return;
	nap = timespec_of(least((uint64_t)(*idle_turns - SPINS) * FIRST_NAP_NS, LONGEST_NAP_NS));
	nanosleep(&nap, NULL);
}

/* All that depends on time. Returns whether it gave a peer something to do. */
static __attribute__((noinline)) bool run_timers(struct dvl_endpoint *ep)
{
	const uint64_t now = now_ns();
	bool worked = false;

	ep->polls_to_clock = POLLS_PER_CLOCK - 1;
	if (ep->attr.cache_regions)
		cache_drop_stale();
	if (now >= ep->next_probe_ns) {
		ep->next_probe_ns = now + ep->attr.probe_ms * NS_PER_MS;
		if (ep->shm)
			shm_check_senders(ep);
		if (ep->nic)
			nic_check_rails(ep);
		peers_probe(ep);
	}
	if (ep->paused_count)
		channels_resume(ep, now);
	if (ep->nic) {
		nic_stop_broken(ep);
		worked = nic_serve_waiters(ep);
	}
	return channels_serve(ep) || worked;
}

bool do_chores(struct dvl_endpoint *ep)
{
	const bool worked = !list_empty(&ep->attention) && channels_serve(ep);

	ep->polls_to_clock &= ~WANTS_ATTENTION;
	return (--ep->polls_to_clock < 0 && run_timers(ep)) || worked;
}

bool progress(struct dvl_endpoint *ep)
{
	bool worked = ep->shm && shm_poll(ep, LANE_BATCH);

	for (struct rail *rail = ep->rails; rail; rail = rail->next)
		worked |= rail_has_news(rail) && rail_poll(ep, rail, CQ_BATCH);
	return do_chores(ep) || worked;
}

void transports_drain(struct dvl_endpoint *ep)
{
	if (ep->shm)
		shm_poll(ep, LANE_SLOTS);
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++)
		rail_drain(ep, &ep->nic->rails[i]);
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
	uint64_t when = least(ep->next_probe_ns, channels_next_resume(ep));

	if (ep->nic)
		when = least(when, nic_next_look(ep));
	timerfd_settime(ep->timer_fd, TFD_TIMER_ABSTIME,
			&(struct itimerspec){ .it_value = timespec_of(when) }, NULL);
}

static int refuse_waiting(void)
{
	return refuse(-EINVAL, "the endpoint was opened with DVL_NO_WAIT");
}

static bool has_news(const struct dvl_endpoint *ep)
{
	return ep->news || !list_empty(&ep->done);
}

/* Every source is armed, every time, and only then looked at once more. */
static bool may_sleep(struct dvl_endpoint *ep)
{
	if (ep->shm)
		shm_arm(ep);
	if (ep->nic)
		nic_arm(ep);
	want_clock(ep);
	if (progress(ep) || has_news(ep) || !list_empty(&ep->attention))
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
	const uint64_t end = deadline_of(timeout_ms);
	struct pollfd file = { .fd = ep->epoll_fd, .events = POLLIN };

	if (ep->epoll_fd < 0)
		return refuse_waiting();
	for (;;) {
		const bool worked = list_empty(&ep->done) && progress(ep);
		struct timespec left;
		uint64_t now;

		if (has_news(ep)) {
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
