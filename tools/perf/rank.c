/* SPDX-License-Identifier: BSD-2-Clause */
/* What one rank of `dverbs perf` does. Rank i is peer i, and rank 0 keeps the time. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "perf.h"

enum {
	TAG_DATA,
	TAG_PLAN,
	TAG_DONE,
	MOST_WINDOW = 32,
	WINDOW_BYTES = 4 << 20, /* of a rank, unless one message to each peer is more */
	SIZE_STEP = 8,
	SPINS = 20000,
	CROWDED_SPINS = 20,
};

struct job {
	const struct perf_rank *rank;
	const struct perf_card *plan;
	uint8_t *out, *in;
	struct dvl_options out_options, in_options;
	size_t size;
	uint32_t window;
	uint32_t pending;
	uint32_t round;
};

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec * 1e-9;
}

static void check(const struct job *job, int status)
{
	if (status)
		errx(1, "rank %u: %s: %s", job->rank->index, strerror(-status), dvl_last_error());
}

static void finish(struct job *job)
{
	const int spins = job->rank->crowded ? CROWDED_SPINS : SPINS;
	struct dvl_completion done[MOST_WINDOW];

	for (int idle = 0; job->pending;) {
		const int count = dvl_poll(job->rank->ep, done, MOST_WINDOW);

		for (int i = 0; i < count; i++)
			check(job, done[i].status);
		job->pending -= count;
		idle = count ? 0 : idle + 1;
		if (idle > spins)
			dvl_wait(job->rank->ep, -1);
	}
}

/* Differs for each pair of ranks, round, message and position. */
static uint8_t pattern(const struct job *job, uint32_t from, uint32_t to, size_t slot, size_t at)
{
	const uint64_t seed = ((uint64_t)job->round << 24 | from << 16 | to << 8 | slot) + 1;

	return (seed * UINT64_C(0xbf58476d1ce4e5b9) + at * UINT64_C(0x9e3779b97f4a7c15)) >> 56;
}

static size_t offset_of(const struct job *job, uint32_t peer, size_t slot)
{
	return ((size_t)(peer - (peer > job->rank->index)) * job->window + slot) * job->size;
}

static void send_data(struct job *job, uint32_t peer, size_t slot)
{
	uint8_t *bytes = job->out + offset_of(job, peer, slot);

	for (size_t at = 0; job->plan->verify && at < job->size; at++)
		bytes[at] = pattern(job, job->rank->index, peer, slot, at);
	check(job,
	      dvl_send(job->rank->ep, peer, bytes, job->size, TAG_DATA, NULL, &job->out_options));
	job->pending++;
}

static void receive_data(struct job *job, uint32_t peer, size_t slot)
{
	check(job, dvl_recv(job->rank->ep, peer, job->in + offset_of(job, peer, slot), job->size,
			    TAG_DATA, NULL, &job->in_options));
	job->pending++;
}

static void verify(struct job *job, uint32_t peer, size_t slot)
{
	const uint8_t *bytes = job->in + offset_of(job, peer, slot);

	for (size_t at = 0; job->plan->verify && at < job->size; at++)
		if (bytes[at] != pattern(job, peer, job->rank->index, slot, at))
			errx(1, "rank %u: byte %zu of %zu from rank %u is wrong", job->rank->index,
			     at, job->size, peer);
}

static void ping_pong(struct job *job)
{
	const uint32_t self = job->rank->index;

	if (self > 1)
		return;
	receive_data(job, !self, 0);
	if (self)
		finish(job);
	send_data(job, !self, 0);
	finish(job);
	verify(job, !self, 0);
}

static void with_all(struct job *job, void (*action)(struct job *job, uint32_t peer, size_t slot))
{
	for (uint32_t step = 1; step < job->rank->count; step++)
		for (size_t slot = 0; slot < job->window; slot++)
			action(job, (job->rank->index + step) % job->rank->count, slot);
}

static void all_to_all(struct job *job)
{
	with_all(job, receive_data);
	with_all(job, send_data);
	finish(job);
	with_all(job, verify);
}

/* Between rank 0 and each of the others, in either direction. */
static void star(struct job *job, bool outward, uint64_t tag, uint32_t *value, size_t len)
{
	const bool hub = !job->rank->index;

	for (uint32_t peer = hub; peer < (hub ? job->rank->count : 1); peer++) {
		check(job, hub == outward
				   ? dvl_send(job->rank->ep, peer, value, len, tag, NULL, NULL)
				   : dvl_recv(job->rank->ep, peer, value, len, tag, NULL, NULL));
		job->pending++;
	}
	finish(job);
}

/* Returns the seconds of a round, from the last of batches that grow until the time is used. */
static double time_rounds(struct job *job, void (*round)(struct job *job))
{
	const double goal = job->plan->ms_per_size * 1e-3;
	double each = 0;

	for (uint32_t rounds = 1;;) {
		double start;

		star(job, true, TAG_PLAN, &rounds, sizeof(rounds));
		if (!rounds)
			return each;
		start = now_s();
		for (uint32_t i = 0; i < rounds; i++, job->round++)
			round(job);
		star(job, false, TAG_DONE, NULL, 0);
		each = (now_s() - start) / rounds;
		rounds = each * rounds * 2 >= goal && (rounds > 1 || !goal) ? 0 : 2 * rounds;
	}
}

static uint8_t *registered(const struct job *job, size_t len, uint32_t flags,
			   struct dvl_options *options)
{
	uint8_t *bytes = calloc(len, 1);

	if (!bytes)
		errx(1, "no memory for %zu bytes; lower --max-size or --ranks", len);
	/* If the limit on locked memory forbids it, dvlink manages without. */
	if (dvl_register(job->rank->ep, bytes, len, flags, &options->region))
		options->region = NULL;
	return bytes;
}

static void print_heading(const struct job *job)
{
	struct dvl_info info = { .size = sizeof(info) };

	check(job, dvl_query(job->rank->ep, 1, &info));
	printf("%u ranks over ", job->rank->count);
	if (info.transports == DVL_OVER_SHM)
		printf("shared memory");
	else
		printf("%u %s rail%s", info.rails, info.transports == DVL_OVER_EFA ? "EFA" : "mlx5",
		       info.rails == 1 ? "" : "s");
	printf("; inline to %u bytes, eager to %u\n%10s %14s %14s %12s\n", info.max_inline,
	       info.max_eager, "bytes", "latency, us", "messages/s", "MB/s");
}

static void measure_size(struct job *job)
{
	const size_t count = job->rank->count, peers = count - 1;
	double latency, rate;

	job->window = MAX(1, MIN(MOST_WINDOW, WINDOW_BYTES / (job->size * peers)));
	latency = time_rounds(job, ping_pong) / 2;
	rate = count * peers * job->window / time_rounds(job, all_to_all);
	if (job->rank->index)
		return;
	printf("%10zu %14.2f %14.0f %12.1f\n", job->size, latency * 1e6, rate,
	       rate * job->size * 1e-6);
	fflush(stdout);
}

void perf_measure(struct perf_rank *rank)
{
	struct job job = { .rank = rank, .plan = &rank->cards[0] };
	const size_t most = job.plan->max_size, one_each = most * (rank->count - 1);
	const size_t space = MAX(one_each, MIN(WINDOW_BYTES, one_each * MOST_WINDOW));
	dvl_peer peer;

	for (uint32_t i = 0; i < rank->count; i++)
		check(&job, dvl_insert(rank->ep, &rank->cards[i].address, &peer));
	job.out = registered(&job, space, DVL_ALLOW_GET, &job.out_options);
	job.in = registered(&job, space, 0, &job.in_options);
	star(&job, false, TAG_DONE, NULL, 0);
	if (!rank->index)
		print_heading(&job);
	for (size_t size = SIZE_STEP; job.size < most; size *= SIZE_STEP) {
		job.size = MIN(size, most);
		measure_size(&job);
	}
	if (!rank->index && job.plan->verify)
		puts("Every byte was verified.");
	dvl_close(rank->ep);
	free(job.out);
	free(job.in);
}
