/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs and checks the rounds of one case. */
#include "measure.h"

#include <err.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum {
	CREATED_QPS = 128,
	FIRST_SETTLE_US = 300,
	PAUSE_US = 50,
	PATIENCE_S = 60,
	THREADS = 2
};

/* What one thread drives. */
struct lane {
	const struct path *path;
	const struct bench_case *what;
	struct rig *rig;
	struct memory memory;
	uint32_t ops; /* in a round */
	uint32_t sent, received;
	uint8_t completions[RECEIVE_ID + MOST_OPS]; /* by id */
	uint8_t stamp;
	useconds_t settle_us;
	bool came_early;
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
uint32_t counted_lap(step_fn *step, struct rig *rig, uint32_t first, uint32_t count);
__attribute__((noinline)) uint32_t counted_lap(step_fn *step, struct rig *rig, uint32_t first,
					       uint32_t count)
{
	uint32_t done = step(rig, first, count);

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

static bool is_poll(enum step step)
{
	return step == POLL_SENDS || step == POLL_SENDS_SINGLY || step == POLL_RECVS;
}

static bool takes_receives(const struct lane *lane)
{
	const enum step post = lane->what->post;

	return post == SEND_INLINE || post == SEND_SGES || post == WRITE_IMM_BATCHES ||
	       (lane->rig->setup.efa && (post == POST_SEND || post == POST_SEND_INLINE));
}

static void post(struct lane *lane, enum step step, uint32_t first, uint32_t count)
{
	if (lane->path->step(lane->rig, step)(lane->rig, first, count) != count)
		errx(1, "%s: a request was refused", lane->what->name);
}

static bool has_arrived(const struct lane *lane, uint32_t op)
{
	const struct memory *memory = &lane->memory;

	return !memcmp(memory->target[op], memory->source[op], memory->len[op]);
}

static void await_bytes(const struct lane *lane, uint32_t first, uint32_t count)
{
	const double deadline = now_ns() + PATIENCE_S * 1e9;

	for (uint32_t i = first; i < first + count; i++) {
		while (!has_arrived(lane, i)) {
			if (now_ns() > deadline)
				errx(1, "%s: the bytes of operation %u did not arrive",
				     lane->what->name, i);
			usleep(PAUSE_US);
		}
	}
}

/* Left to itself the device would empty one queue after the other, and interleave nothing. */
static void post_in_waves(struct lane *lane)
{
	const uint32_t wave = lane->what->many_senders ? lane->rig->setup.senders : lane->ops;

	for (uint32_t first = 0; first < lane->ops; first += wave) {
		post(lane, lane->what->post, first, MIN(wave, lane->ops - first));
		if (lane->what->many_senders)
			await_bytes(lane, first, MIN(wave, lane->ops - first));
	}
}

static void count_polled(struct lane *lane, uint32_t found)
{
	for (const uint64_t *id = lane->rig->polled; found--; id++) {
		if (*id >= sizeof(lane->completions))
			errx(1, "%s: a completion has a wrong id", lane->what->name);
		lane->completions[*id]++;
		++*(*id < RECEIVE_ID ? &lane->sent : &lane->received);
	}
}

static void poll_the_rest(struct lane *lane, enum step poll, const uint32_t *count)
{
	const double deadline = now_ns() + PATIENCE_S * 1e9;

	while (*count < lane->ops) {
		const uint32_t found = lane->path->step(lane->rig, poll)(
			lane->rig, *count, MIN(lane->ops - *count, LAP));

		count_polled(lane, found);
		if (now_ns() > deadline)
			errx(1, "%s: %u of %u completions came", lane->what->name, *count,
			     lane->ops);
		if (found < LAP)
			usleep(PAUSE_US);
	}
}

static void prepare(struct lane *lane)
{
	const struct bench_case *what = lane->what;

	lane->stamp++;
	for (uint32_t i = 0; i < lane->ops; i++)
		memset(lane->memory.source[i], lane->stamp + i, SLOT);
	memset(lane->completions, 0, sizeof(lane->completions));
	lane->sent = lane->received = 0;
	if (takes_receives(lane) && what->measured != POST_RECV)
		post(lane, POST_RECV, 0, lane->ops);
	if (is_poll(what->measured))
		post_in_waves(lane);
}

/* The pages of a list may all complete with the id of its first. */
static bool completed_once(const struct lane *lane, uint32_t op)
{
	const uint8_t *count = lane->completions;

	return (count[op] == 1 ||
		(lane->what->post == WRITE_LISTS && count[op - op % LIST] == LIST)) &&
	       count[RECEIVE_ID + op] == takes_receives(lane);
}

static void finish(struct lane *lane)
{
	const struct bench_case *what = lane->what;

	if (what->post == NOTHING)
		return;
	if (what->measured == POST_RECV)
		post(lane, what->post, 0, lane->ops);
	poll_the_rest(lane, POLL_SENDS, &lane->sent);
	if (takes_receives(lane))
		poll_the_rest(lane, what->one_cq ? POLL_SENDS : POLL_RECVS, &lane->received);
	for (uint32_t i = 0; i < lane->ops; i++)
		if (!completed_once(lane, i) || !has_arrived(lane, i))
			errx(1, "%s: operation %u did not complete once, with its bytes",
			     what->name, i);
}

/* Only the last lap's time is kept. The others bring back what the device's process evicted. */
static void time_lane(struct lane *lane)
{
	const enum step measured = lane->what->measured;
	step_fn *step = lane->path->step(lane->rig, measured);

	for (uint32_t first = 0; first < lane->ops; first += LAP) {
		const double start = now_ns();
		const uint32_t done = lane->what->manner == ALONE
					      ? counted_lap(step, lane->rig, first, LAP)
					      : step(lane->rig, first, LAP);

		lane->ns = now_ns() - start;
		if (is_poll(measured))
			count_polled(lane, done);
		else if (done != LAP)
			errx(1, "%s: an operation failed", lane->what->name);
		lane->came_early = done != LAP;
		if (lane->came_early)
			return;
	}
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

/* The second thread leaves the one CPU that the benchmark keeps to. */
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

/* False if a poll came before the device was done. The next one then waits longer. */
static bool run_round(struct lane *lane, int lanes, bool stop)
{
	for (int i = 0; i < lanes; i++)
		prepare(&lane[i]);
	if (is_poll(lane->what->measured))
		usleep(lane->settle_us);
	if (stop)
		stop_device();
	if (lanes == THREADS)
		time_both(lane);
	else
		time_lane(lane);
	resume_device();
	for (int i = 0; i < lanes; i++)
		finish(&lane[i]);
	if (lane->came_early)
		lane->settle_us += lane->settle_us / 2;
	return !lane->came_early;
}

static void run_rounds(struct lane *lane, int lanes, uint32_t rounds, struct result *result)
{
	const double clock_cost = clock_cost_ns();

	/*
	 * A single lap binds the symbols, and leaves the end of a lone ring in each measured
	 * lap. The device runs meanwhile, since UCX creates queues when it first needs them.
	 */
	lane[0].ops = lane[lanes - 1].ops = LAP;
	lane->settle_us = FIRST_SETTLE_US;
	run_round(lane, lanes, false);
	lane[0].ops = lane[lanes - 1].ops = lane->what->many_senders ? MOST_OPS : QUEUE_DEPTH;
	while (rounds) {
		if (!run_round(lane, lanes, true))
			continue;
		result->ns =
			fmin(result->ns, (fmax(lane[0].ns, lane[lanes - 1].ns) - clock_cost) / LAP);
		result->dump = lanes == 1 ? dumps - 1 : -1;
		rounds--;
	}
}

/* Without the heap's spare room at its top. */
static long address_space_bytes(void)
{
	char line[256];

	malloc_trim(0);
	read_line("/proc/self/statm", line, sizeof(line));
	return strtol(line, NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* The device must answer, so its time is in the figure, for every path alike. */
static void create_qps(struct lane *lane, struct result *result)
{
	step_fn *create = lane->path->step(lane->rig, CREATE_QP);
	const long before = address_space_bytes();

	for (int i = 0; i < CREATED_QPS; i++) {
		double start = now_ns();

		if (!counted_lap(create, lane->rig, i, 1))
			err(1, "cannot create QP %d", i);
		result->ns = fmin(result->ns, now_ns() - start);
	}
	result->bytes = (address_space_bytes() - before) / CREATED_QPS;
	result->dump = dumps - 1;
	result->ops = 1;
}

static bool can_run(const struct lane *lane)
{
	const struct bench_case *what = lane->what;

	return lane->path->step(lane->rig, what->measured) &&
	       (what->post == NOTHING || lane->path->step(lane->rig, what->post));
}

static uint32_t length_of(enum lengths lengths, uint32_t op)
{
	const uint32_t shortest = sizeof(uint64_t) + 1;

	if (lengths == VARYING)
		return shortest + op * 5 % (MOST_BYTES - shortest + 1);
	return lengths == ALIKE ? MOST_BYTES : lengths == ONE_WORD ? sizeof(uint64_t) : 0;
}

struct result measure(const struct path *path, struct setup setup, const struct bench_case *what,
		      uint32_t rounds)
{
	const int lanes = what->manner == TWO_THREADS ? THREADS : 1;
	struct result result = { .ns = INFINITY, .dump = -1 };
	struct lane *lane = aligned_alloc(SLOT, lanes * sizeof(*lane));

	if (!lane)
		err(1, "no memory");
	setup.blueflame = what->blueflame;
	setup.extended_poll = what->extended_poll;
	setup.senders = what->many_senders ? 0 : 1;
	setup.peers = setup.rc ? 1 : MOST_PEERS;
	setup.one_cq = what->one_cq;
	for (int i = 0; i < lanes; i++) {
		lane[i] = (struct lane){ .path = path, .what = what };
		for (uint32_t op = 0; op < MOST_OPS; op++)
			lane[i].memory.len[op] = length_of(what->lengths, op);
		setup.memory = &lane[i].memory;
		lane[i].rig = path->open(&setup);
	}
	if (can_run(lane)) {
		result.ops = LAP;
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
