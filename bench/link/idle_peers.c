/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints the heap bytes that each of 100,000 inserted addresses costs, and fails above 256. */
#include <malloc.h>
#include <stdio.h>

#include "endpoints.h"

enum {
	PEERS = 100000,
	ID_OFFSET = 16, /* inside the address's random id */
	MOST_BYTES = 256,
};

static size_t heap_bytes(void)
{
	const struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

int main(void)
{
	struct dvl_endpoint *ep = open_endpoint(DVL_NO_SHM);
	struct dvl_address address;
	size_t before, each;
	dvl_peer peer;

	dvl_get_address(ep, &address);
	before = heap_bytes();
	for (uint32_t i = 0; i < PEERS; i++) {
		memcpy(&address.bytes[ID_OFFSET], &i, sizeof(i));
		if (dvl_insert(ep, &address, &peer) || peer != i)
			errx(1, "address %u: %s", i, dvl_last_error());
	}
	each = (heap_bytes() - before) / PEERS;
	dvl_close(ep);
	printf("%zu\n", each);
	return each > MOST_BYTES;
}
