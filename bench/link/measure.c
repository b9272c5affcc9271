/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * usage: PROGRAM time|count TRANSPORT
 *
 * The first prints the time of a message between two processes, at four lengths. The second is for
 * count.sh: a send, its posted receive and their completions.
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

#include <bench/counted.h>

#include "side.h"

enum {
	BATCH = 16,
	LONGEST_COUNTED = 100,
	WARM_MESSAGES = 2048,
	COUNTED_MESSAGES = 64,
	SETTLE_US = 3000,
	LONGEST_TIMED = 1 << 20,
	ROUNDS = 40,
};

static char sources[BATCH][LONGEST_COUNTED], targets[BATCH][LONGEST_COUNTED];
static struct side *sender, *receiver;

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

COUNTED void counted_post(size_t len, int batch)
{
	for (int i = 0; i < batch; i++)
		side_recv(receiver, targets[i], len, i);
	for (int i = 0; i < batch; i++)
		side_send(sender, sources[i], len, i);
}

COUNTED unsigned int counted_poll(void)
{
	return side_poll(sender) + side_poll(receiver);
}

/* Each poll comes after the device has had time to finish, so that none spins. */
static void exchange(size_t len, int batch, int messages, int settle_us)
{
	static char stamp;

	for (; messages; messages -= batch) {
		memset(sources, ++stamp, sizeof(sources));
		counted_post(len, batch);
		do
			usleep(settle_us);
		while (counted_poll());
		for (int i = 0; i < batch; i++)
			if (memcmp(sources[i], targets[i], len) != 0)
				errx(1, "the wrong bytes arrived");
	}
}

static void count(const char *transport)
{
	static const size_t lengths[] = { 8, 24, LONGEST_COUNTED };
	static struct side_address addresses[2];

	sender = side_open(transport, &addresses[0]);
	receiver = side_open(transport, &addresses[1]);
	side_connect(sender, &addresses[1]);
	side_connect(receiver, &addresses[0]);
	exchange(LONGEST_COUNTED, BATCH, WARM_MESSAGES, SETTLE_US / 10);
	for (int round = 0; round < 6 * REPEATS; round++) {
		const size_t len = lengths[round / 2 % 3];
		const int batch = round % 2 ? BATCH : 1;

		begin_case();
		exchange(len, batch, COUNTED_MESSAGES, batch > 1 ? 4 * SETTLE_US : SETTLE_US);
		end_case(COUNTED_MESSAGES, "%zux%d", len, batch);
	}
	side_close(sender);
	side_close(receiver);
}

/* Half a round trip. Each end sends on what it got, so no byte stays in the other's cache. */
static double one_way_ns(struct side *side, bool first, uint8_t *bytes[2], size_t len)
{
	const int trips = len <= 1024 ? 500 : 8;
	const double start = now_ns();

	for (int i = 0; i < trips; i++) {
		uint8_t *in = bytes[i % 2], *out = bytes[(i + first) % 2];

		side_recv(side, in, len, 1);
		if (!first)
			finish(side);
		out[len - 1] = first ? (uint8_t)i : out[len - 1];
		side_send(side, out, len, 1);
		finish(side);
		if (in[len - 1] != (uint8_t)i)
			errx(1, "the wrong bytes arrived");
	}
	return (now_ns() - start) / trips / 2;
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
	static const size_t lengths[] = { 8, 1024, 64 << 10, LONGEST_TIMED };
	static _Alignas(4096) uint8_t bytes[2][LONGEST_TIMED];
	static struct side_address address;
	struct side *side;
	int sockets[2];
	bool first;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets))
		err(1, "socketpair");
	first = fork();
	close(sockets[!first]);
	keep_to_cpu(first);
	side = side_open(transport, &address);
	trade(sockets[first], &address);
	side_connect(side, &address);
	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
		double best = 1e9;

		for (int round = 0; round < ROUNDS; round++) {
			const double ns = one_way_ns(
				side, first, (uint8_t *[]){ bytes[0], bytes[1] }, lengths[i]);

			best = ns < best ? ns : best;
		}
		if (first)
			printf("%.0f ", best);
	}
	trade(sockets[first], &address);
	side_close(side);
	if (first)
		wait(NULL);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "time"))
		time_pair(argv[2]);
	else if (argc == 3 && !strcmp(argv[1], "count"))
		count(argv[2]);
	else
		errx(2, "give 'time' or 'count', and a transport");
	return 0;
}
