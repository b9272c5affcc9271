/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: PROGRAM time TRANSPORT
 *        PROGRAM count TRANSPORT BATCH [BYSTANDERS]
 *
 * The first prints latency and bandwidth between two processes. The second passes 8-byte messages
 * inside functions named counted_*, for callgrind, and prints how many; BYSTANDERS receives with
 * other tags stay posted meanwhile.
 */
#include <err.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "side.h"

enum {
	MOST_BATCH = 16,
	WARM_MESSAGES = 2048,
	COUNTED_MESSAGES = 256,
	SETTLE_US = 3000,
	PINGS = 500,
	LATENCY_ROUNDS = 100,
	BIG = 1 << 20,
	BIG_WINDOW = 8,
	BANDWIDTH_ROUNDS = 20,
};

static uint64_t sources[MOST_BATCH], targets[MOST_BATCH];
static struct side *sender, *receiver;
static unsigned int bystanders;

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static void finish(struct side *side)
{
	while (side_poll(side))
		continue;
}

static inline void post(int batch, uint64_t first_tag)
{
	for (int i = 0; i < batch; i++)
		side_recv(receiver, &targets[i], sizeof(targets[i]), first_tag + i);
	for (int i = 0; i < batch; i++)
		side_send(sender, &sources[i], sizeof(sources[i]), first_tag + i);
}

static inline bool poll_both(void)
{
	return side_poll(sender) + side_poll(receiver) == bystanders;
}

void counted_post(int batch, uint64_t first_tag);
__attribute__((noinline)) void counted_post(int batch, uint64_t first_tag)
{
	post(batch, first_tag);
}

bool counted_poll(void);
__attribute__((noinline)) bool counted_poll(void)
{
	return poll_both();
}

/* Each poll comes after the device has had time to finish, so that none spins. */
static void count(const char *transport, int batch)
{
	static struct side_address addresses[2];
	static uint64_t unused;

	sender = side_open(transport, &addresses[0]);
	receiver = side_open(transport, &addresses[1]);
	side_connect(sender, &addresses[1]);
	side_connect(receiver, &addresses[0]);
	for (unsigned int i = 0; i < bystanders; i++)
		side_recv(receiver, &unused, sizeof(unused), 1000000 + i);
	for (int done = 0; done < WARM_MESSAGES + COUNTED_MESSAGES; done += batch) {
		const bool counts = done >= WARM_MESSAGES;

		for (int i = 0; i < batch; i++)
			sources[i] = done + i + 1;
		counts ? counted_post(batch, done) : post(batch, done);
		do
			usleep(counts ? SETTLE_US : SETTLE_US / 10);
		while (!(counts ? counted_poll() : poll_both()));
		if (memcmp(sources, targets, sizeof(sources)) != 0)
			errx(1, "the wrong bytes arrived");
	}
	printf("%d\n", COUNTED_MESSAGES);
}

static double one_way_ns(struct side *side, bool first)
{
	const double start = now_ns();

	for (int i = 0; i < PINGS; i++) {
		side_recv(side, targets, 8, 1);
		if (!first)
			finish(side);
		side_send(side, sources, 8, 1);
		finish(side);
	}
	return (now_ns() - start) / PINGS / 2;
}

/* The sender writes each window anew, or its bytes would stay in the receiver's cache. */
static double bytes_per_ns(struct side *side, bool first, uint8_t *bytes, int round)
{
	double start;

	if (first)
		memset(bytes, round, (size_t)BIG * BIG_WINDOW);
	start = now_ns();
	for (size_t i = 0; i < BIG_WINDOW; i++)
		first ? side_send(side, bytes + i * BIG, BIG, 2)
		      : side_recv(side, bytes + i * BIG, BIG, 2);
	finish(side);
	first ? side_recv(side, targets, 8, 3) : side_send(side, sources, 8, 3);
	finish(side);
	for (size_t i = 0; i < (size_t)BIG * BIG_WINDOW; i += BIG / 4 - 1)
		if (bytes[i] != (uint8_t)round)
			errx(1, "the wrong bytes arrived");
	return (double)BIG * BIG_WINDOW / (now_ns() - start);
}

static void keep_to_cpu(int nth)
{
	cpu_set_t allowed, one;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !nth--)
			CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		errx(1, "timing needs two CPUs");
}

static void trade(int socket, struct side_address *address)
{
	if (write(socket, address, sizeof(*address)) < 0 ||
	    read(socket, address, sizeof(*address)) != sizeof(*address))
		errx(1, "the other process has failed");
}

/* The best of many short rounds, which other load can only make worse. */
static void time_pair(const char *transport)
{
	static struct side_address address;
	double latency = 1e9, bandwidth = 0;
	struct side *side;
	int sockets[2];
	uint8_t *bytes;
	bool first;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets))
		err(1, "socketpair");
	first = fork();
	close(sockets[!first]);
	keep_to_cpu(first);
	bytes = aligned_alloc(4096, (size_t)BIG * BIG_WINDOW);
	side = side_open(transport, &address);
	trade(sockets[first], &address);
	side_connect(side, &address);
	for (int round = 0; round < LATENCY_ROUNDS; round++) {
		const double ns = one_way_ns(side, first);

		latency = ns < latency ? ns : latency;
	}
	for (int round = 0; round < BANDWIDTH_ROUNDS; round++) {
		const double rate = bytes_per_ns(side, first, bytes, round);

		bandwidth = rate > bandwidth ? rate : bandwidth;
	}
	trade(sockets[first], &address);
	side_close(side);
	free(bytes);
	if (first && wait(NULL) > 0)
		printf("%.0f %.1f\n", latency, bandwidth);
}

int main(int argc, char **argv)
{
	const long batch = argc > 3 ? strtol(argv[3], NULL, 10) : 0;

	bystanders = argc > 4 ? strtoul(argv[4], NULL, 10) : 0;
	if (argc == 3 && !strcmp(argv[1], "time"))
		time_pair(argv[2]);
	else if (batch >= 1 && batch <= MOST_BATCH && !strcmp(argv[1], "count"))
		count(argv[2], batch);
	else
		errx(2, "give 'time TRANSPORT' or 'count TRANSPORT BATCH [BYSTANDERS]'");
	return 0;
}
