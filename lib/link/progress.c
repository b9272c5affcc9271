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

	ep->polls_to_clock = POLLS_PER_CLOCK;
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

DV_ALWAYS_INLINE bool progress_inline(struct dvl_endpoint *ep)
{
	bool worked = false;

	if (ep->shm)
		worked |= shm_poll(ep, LANE_BATCH);
	if (ep->nic)
		worked |= nic_poll(ep);
	if (dv_unlikely(!list_empty(&ep->attention)))
		worked |= channels_serve(ep);
	if (dv_unlikely(!--ep->polls_to_clock))
		worked |= run_timers(ep);
	return worked;
}

bool progress(struct dvl_endpoint *ep)
{
	return progress_inline(ep);
}

void transports_drain(struct dvl_endpoint *ep)
{
	if (ep->shm)
		shm_poll(ep, LANE_SLOTS);
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++)
		rail_drain(ep, &ep->nic->rails[i]);
}

/*
 * A caller who always leaves completions behind needs progress too. Only signals come unasked, so
 * it pauses while many of them wait.
 */
static __attribute__((noinline)) int poll_behind(struct dvl_endpoint *ep,
						 const struct dvl_completion *done, int count)
{
	for (int i = 0; ep->signals_waiting && i < count; i++)
		ep->signals_waiting -= done[i].kind == DVL_SIGNALED;
	if (ep->signals_waiting < WINDOW)
		progress(ep);
	return count;
}

int dvl_poll(struct dvl_endpoint *ep, struct dvl_completion *done, int max)
{
	struct dvl_completion *out = done;

	if (dv_unlikely(max <= 0)) {
		progress(ep);
		return 0;
	}
	if (!list_empty(&ep->done)) {
		struct list *const first = ep->done.next, *last, *at = first;

		do {
			*out++ = request_of(last = at)->result;
			at = at->next;
		} while (at != &ep->done && out != done + max);
		/* They are linked as spare requests are. */
		last->next = (struct list *)ep->spare;
		ep->spare = request_of(first);
		ep->done.next = at;
		at->prev = &ep->done;
		if (at != &ep->done)
			return poll_behind(ep, done, max);
		ep->signals_waiting = 0;
	}
	ep->out = out;
	ep->end = done + max;
	progress_inline(ep);
	ep->end = ep->out; /* outside this call, request_report() must queue completions */
	return ep->out - done;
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
		when = least(when, nic_next_look(ep->nic));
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
		shm_arm(ep->shm);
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
