/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/loop.h>

#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <core/model.h>

/*
 * A device that spins takes the core that a spinning client needs, so it naps between samples. The
 * naps grow with the time since the last sign of life.
 */
#define SHORTEST_NAP_NS (20 * SIM_US)
#define LONGEST_NAP_NS SIM_MS
#define IDLE_TIME_PER_NAP 256

static bool quitting;

/* The second holds only the watches that wait for a close. */
static int all_watches = -1, closes = -1;

static int epoll_fd(void)
{
	if (all_watches < 0) {
		all_watches = epoll_create1(EPOLL_CLOEXEC);
		closes = epoll_create1(EPOLL_CLOEXEC);
	}
	return all_watches;
}

void sim_watch_start(struct sim_watch *watch, int fd, bool for_input,
		     void (*ready)(struct sim_watch *watch))
{
	struct epoll_event event = { .events = for_input ? EPOLLIN : 0, .data.ptr = watch };

	*watch = (struct sim_watch){ fd, ready };
	if (epoll_ctl(epoll_fd(), EPOLL_CTL_ADD, fd, &event) ||
	    (!for_input && epoll_ctl(closes, EPOLL_CTL_ADD, fd, &event)))
		sim_die("the simulator cannot watch a file: %m");
}

void sim_watch_stop(struct sim_watch *watch)
{
	epoll_ctl(epoll_fd(), EPOLL_CTL_DEL, watch->fd, NULL);
	epoll_ctl(closes, EPOLL_CTL_DEL, watch->fd, NULL);
	close(watch->fd);
	watch->fd = -1;
}

/* One at a time, since a handler may free what other watches belong to. */
static bool handle_one(int watches, int timeout_ms)
{
	struct epoll_event event;
	struct sim_watch *watch;

	if (epoll_wait(watches, &event, 1, timeout_ms) != 1)
		return false;
	watch = event.data.ptr;
	watch->ready(watch);
	return true;
}

void sim_loop_notice_closes(void)
{
	while (handle_one(closes, 0))
		continue;
}

static bool wait_and_handle(uint64_t ns)
{
	struct timespec timeout = { ns / (1000 * SIM_MS), ns % (1000 * SIM_MS) };
	struct pollfd any = { .fd = epoll_fd(), .events = POLLIN };

	if (!ns)
		return handle_one(epoll_fd(), 0);
	sim_trace_flush();
	if (ns == UINT64_MAX)
		return handle_one(epoll_fd(), -1);
	return ppoll(&any, 1, &timeout, NULL) > 0 && handle_one(epoll_fd(), 0);
}

void sim_loop_pass(void)
{
	sim_doorbells_sample();
	sim_tasks_run();
	handle_one(epoll_fd(), 0);
}

static uint64_t nap_ns(uint64_t idle_ns)
{
	if (!sim_doorbells_need_sampling())
		return UINT64_MAX;
	return MIN(MAX(idle_ns / IDLE_TIME_PER_NAP, SHORTEST_NAP_NS), LONGEST_NAP_NS);
}

void sim_loop_run(void)
{
	uint64_t active_ns = sim_now_ns();
	bool handled = false;

	prctl(PR_SET_TIMERSLACK, 1);
	while (!quitting) {
		bool rung = sim_doorbells_sample();
		uint64_t wait_ns = 0;

		sim_tasks_run();
		if (rung || handled)
			active_ns = sim_now_ns();
		if (!rung) {
			uint64_t nap = nap_ns(sim_now_ns() - active_ns);

			wait_ns = sim_tasks_wait_ns();
			wait_ns = MIN(wait_ns, nap);
		}
		handled = wait_and_handle(wait_ns);
	}
}

void sim_loop_quit(void)
{
	quitting = true;
}
