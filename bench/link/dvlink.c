/* SPDX-License-Identifier: BSD-2-Clause */
#include <stdlib.h>

#include "endpoints.h"
#include "side.h"

struct side {
	struct dvl_endpoint *ep;
	dvl_peer peer;
	unsigned int pending;
};

struct side *side_open(const char *transport, struct side_address *own)
{
	struct side *side = calloc(1, sizeof(*side));

	side->ep = open_endpoint(strcmp(transport, "shm") ? DVL_NO_SHM : DVL_NO_NIC);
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
	check(dvl_send(side->ep, side->peer, buf, len, tag, side, NULL));
}

void side_recv(struct side *side, void *buf, size_t len, uint64_t tag)
{
	side->pending++;
	check(dvl_recv(side->ep, side->peer, buf, len, tag, side, NULL));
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
