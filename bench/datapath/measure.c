/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs and checks the rounds of one case. */
#include "measure.h"

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	CREATED_QPS = 64,
	FIRST_SETTLE_US = 300,
	PATIENCE_S = 60,
	THREADS = 2
};

struct lane {
	const struct path *path;
	const struct bench_case *what;
	struct rig *rig;
	struct memory memory;
	uint32_t ops, done;
	double ns;
};

static long dumps;

static double now_ns(void)
{
	static struct timespec first;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	if (!first.tv_sec)
		first = now;
	return (now.tv_sec - first.tv_sec) * 1e9 + now.tv_nsec;
}

static double clock_cost_ns(void)
{
	double least = INFINITY;

	for (int i = 0; i < 1000; i++) {
		double start = now_ns();

		least = fmin(least, now_ns() - start);
	}
	return least;
}

/* callgrind is told to count this function, and to write a dump each time that it returns. */
uint32_t counted_round(step_fn *step, struct rig *rig, uint32_t ops);
__attribute__((noinline)) uint32_t counted_round(step_fn *step, struct rig *rig, uint32_t ops)
{
	uint32_t done = step(rig, 0, ops);

	dumps++;
	return done;
}

static void read_line(const char *path, char *line, int size)
{
	FILE *file = fopen(path, "re");

	if (!file || !fgets(line, size, file))
		err(1, "cannot read %s", path);
	fclose(file);
}

static pid_t device_process(void)
{
	const char *pid = getenv("DVERBS_SIM_PID");

	if (!pid)
		errx(1, "run this through `dverbs bench`");
	return strtol(pid, NULL, 10);
}

static void stop_device(void)
{
	char path[64], line[256];

	snprintf(path, sizeof(path), "/proc/%d/stat", device_process());
	kill(device_process(), SIGSTOP);
	do {
		sched_yield();
		read_line(path, line, sizeof(line));
	} while (!strstr(line, ") T"));
}

static void resume_device(void)
{
	kill(device_process(), SIGCONT);
}

static void do_all(struct lane *lane, enum step step)
{
	if (lane->path->step(lane->rig, step)(lane->rig, 0, lane->ops) != lane->ops)
		errx(1, "%s: a request was refused", lane->what->name);
}

/* Poll what the measured step has left, and see each id once. */
static void collect(struct lane *lane, enum step poll)
{
	uint32_t done = poll == lane->what->measured ? lane->done : 0;
	const double deadline = now_ns() + PATIENCE_S * 1e9;
	bool seen[MOST_OPS] = { false };

	while (done < lane->ops) {
		done += lane->path->step(lane->rig, poll)(lane->rig, done, lane->ops - done);
		if (now_ns() > deadline)
			errx(1, "%s: %u of %u completions came", lane->what->name, done, lane->ops);
		if (done < lane->ops)
			usleep(50);
	}
	for (uint32_t i = 0; i < done; i++) {
		int64_t id = lane->path->polled_id(lane->rig, i);

		if (id < 0 || id >= lane->ops || seen[id])
			errx(1, "%s: completion %u failed, or has a wrong id", lane->what->name, i);
		seen[id] = true;
	}
}

static bool takes_receives(const struct lane *lane)
{
	const enum step post = lane->what->post;

	return post == SEND ||
	       (lane->rig->setup.efa && (post == POST_SEND || post == POST_SEND_INLINE));
}

static void prepare(struct lane *lane)
{
	const struct bench_case *what = lane->what;

	lane->memory.source += UINT64_C(0x0101010101010101);
	if (takes_receives(lane) && what->measured != POST_RECV)
		do_all(lane, POST_RECV);
	if (what->measured == POLL_SENDS || what->measured == POLL_RECVS)
		do_all(lane, what->post);
}

static void finish(struct lane *lane)
{
	const struct bench_case *what = lane->what;
	const bool polled = what->measured == POLL_SENDS || what->measured == POLL_RECVS;

	if (!polled && lane->done != lane->ops)
		errx(1, "%s: an operation failed", what->name);
	if (what->post == NOTHING)
		return;
	if (what->measured == POST_RECV)
		do_all(lane, what->post);
	/* A path keeps one poll's completions at a time, so the measured ones go first. */
	collect(lane, what->measured == POLL_RECVS ? POLL_RECVS : POLL_SENDS);
	if (takes_receives(lane))
		collect(lane, what->measured == POLL_RECVS ? POLL_SENDS : POLL_RECVS);
	for (uint32_t i = 0; i < lane->ops; i++)
		if (lane->memory.target[i] != lane->memory.source)
			errx(1, "%s: the bytes of operation %u did not arrive", what->name, i);
}

static void time_lane(struct lane *lane)
{
	step_fn *step = lane->path->step(lane->rig, lane->what->measured);
	double start = now_ns();

	lane->done = lane->what->manner == ALONE ? counted_round(step, lane->rig, lane->ops)
						 : step(lane->rig, 0, lane->ops);
	lane->ns = now_ns() - start;
}

static void *time_lane_in_step(void *lane)
{
	static uint32_t arrivals;
	const uint32_t mine = __atomic_fetch_add(&arrivals, 1, __ATOMIC_ACQ_REL);

	while (__atomic_load_n(&arrivals, __ATOMIC_ACQUIRE) / THREADS == mine / THREADS)
		;
	time_lane(lane);
	return NULL;
}

/* The benchmark keeps to one CPU, so that the rings stay in its cache; the second thread leaves it.
 */
static void time_both(struct lane lane[THREADS])
{
	pthread_attr_t elsewhere;
	pthread_t other;
	cpu_set_t cpus;

	memset(&cpus, 0xff, sizeof(cpus));
	CPU_CLR(sched_getcpu(), &cpus);
	pthread_attr_init(&elsewhere);
	pthread_attr_setaffinity_np(&elsewhere, sizeof(cpus), &cpus);
	if (pthread_create(&other, &elsewhere, time_lane_in_step, &lane[1]))
		errx(1, "cannot start a thread on a second CPU");
	time_lane_in_step(&lane[0]);
	pthread_join(other, NULL);
	pthread_attr_destroy(&elsewhere);
}

/* A poll that came before the device was done does not count, and the next one waits longer. */
static void run_rounds(struct lane *lane, int lanes, uint32_t rounds, struct result *result)
{
	const bool polls = lane->what->measured == POLL_SENDS || lane->what->measured == POLL_RECVS;
	const double clock_cost = clock_cost_ns();
	useconds_t settle_us = FIRST_SETTLE_US;

	while (rounds) {
		for (int i = 0; i < lanes; i++)
			prepare(&lane[i]);
		if (polls)
			usleep(settle_us);
		stop_device();
		if (lanes == THREADS)
			time_both(lane);
		else
			time_lane(lane);
		resume_device();
		for (int i = 0; i < lanes; i++)
			finish(&lane[i]);
		if (lane->done < lane->ops) {
			settle_us += settle_us / 2;
			continue;
		}
		result->ns = fmin(result->ns,
				  (fmax(lane[0].ns, lane[lanes - 1].ns) - clock_cost) / lane->ops);
		result->dump = lanes == 1 ? dumps - 1 : -1;
		rounds--;
	}
}

static long address_space_bytes(void)
{
	char line[256];

	read_line("/proc/self/statm", line, sizeof(line));
	return strtol(line, NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* The device must answer, so its time is in the figure, for every path alike. */
static void create_qps(struct lane *lane, struct result *result)
{
	const long before = address_space_bytes();

	for (int i = 0; i < CREATED_QPS; i++) {
		double start = now_ns();

		if (!lane->path->add_qp(lane->rig))
			err(1, "cannot create QP %d", i);
		result->ns = fmin(result->ns, now_ns() - start);
	}
	result->bytes = (address_space_bytes() - before) / CREATED_QPS;
}

static bool can_run(const struct lane *lane)
{
	const struct bench_case *what = lane->what;

	return lane->path->step(lane->rig, what->measured) &&
	       (what->post == NOTHING || lane->path->step(lane->rig, what->post)) &&
	       (what->manner != CREATING || lane->path->add_qp);
}

struct result measure(const struct path *path, struct setup setup, const struct bench_case *what,
		      uint32_t rounds)
{
	const int lanes = what->manner == TWO_THREADS ? THREADS : 1;
	struct result result = { .ns = INFINITY, .dump = -1 };
	struct lane *lane = calloc(lanes, sizeof(*lane));

	if (!lane)
		err(1, "no memory");
	setup.blueflame = what->blueflame;
	setup.extended_poll = what->extended_poll;
	setup.senders = what->many_senders ? 0 : 1;
	for (int i = 0; i < lanes; i++) {
		setup.memory = &lane[i].memory;
		lane[i] = (struct lane){ .path = path, .what = what, .rig = path->open(&setup) };
		if (!lane[i].rig)
			exit(1);
		lane[i].ops = what->many_senders ? MOST_OPS : QUEUE_DEPTH;
	}
	if (can_run(lane)) {
		result.ops = lane->ops;
		result.senders = lane->rig->setup.senders;
		result.library = lane->rig->setup.library;
		if (what->manner == CREATING)
			create_qps(lane, &result);
		else
			run_rounds(lane, lanes, rounds, &result);
	}
	for (int i = 0; i < lanes; i++)
		path->close(lane[i].rig);
	free(lane);
	return result;
}
