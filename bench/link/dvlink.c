/* SPDX-License-Identifier: BSD-2-Clause */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <dverbs/link.h>

#include "side.h"

struct side {
	struct dvl_endpoint *ep;
	const struct dvl_options *options;
	dvl_peer peer;
	unsigned int pending;
};

static __attribute__((noinline)) _Noreturn void fail(int status)
{
	errx(1, "%s: %s", strerror(-status), dvl_last_error());
}

static void check(int status)
{
	if (status)
		fail(status);
}

struct side *side_open(const char *transport, struct side_address *own)
{
	static const struct dvl_options zeroes;
	const uint32_t without = strstr(transport, "shm") ? DVL_NO_NIC : DVL_NO_SHM;
	const uint32_t waking = strstr(transport, "wake") ? 0 : DVL_NO_WAIT;
	/* A probe costs by the second, and counting stretches each message to milliseconds. */
	const struct dvl_attr attr = { .size = sizeof(attr),
				       .flags = without | waking,
				       .probe_ms = UINT32_MAX };
	struct side *side = calloc(1, sizeof(*side));

	side->options = strstr(transport, "options") ? &zeroes : NULL;
	check(dvl_open(&side->ep, &attr));
	dvl_get_address(side->ep, (struct dvl_address *)own);
	return side;
}

void side_connect(struct side *side, const struct side_address *other)
{
	check(dvl_insert(side->ep, (const struct dvl_address *)other, &side->peer));
}

void side_send(struct side *side, const void *buf, size_t len, uint64_t tag)
{
	side->pending++;
	check(dvl_send(side->ep, side->peer, buf, len, tag, side, side->options));
}

void side_recv(struct side *side, void *buf, size_t len, uint64_t tag)
{
	side->pending++;
	check(dvl_recv(side->ep, side->peer, buf, len, tag, side, side->options));
}

unsigned int side_poll(struct side *side)
{
	struct dvl_completion done[16];
	const int count = dvl_poll(side->ep, done, 16);

	for (int i = 0; i < count; i++)
		check(done[i].status);
	return side->pending -= count;
}

void side_close(struct side *side)
{
	dvl_close(side->ep);
	free(side);
}
