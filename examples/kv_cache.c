/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A prefill process moves KV-cache pages into the slots that a decode process has chosen, with one
 * put and one signal for each layer. Decode can start on a layer while later ones still travel.
 *
 *   dverbs run --sim efa -- example-kv-cache        (or --sim mlx5, or real NICs)
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <dverbs/link.h>

enum {
	LAYERS = 4,
	SLOTS = 16,
	PAGES = 5,
	PAGE_BYTES = 16384,
};

/* Where decode wants the pages of one prompt. */
struct order {
	struct dvl_key key;
	uint64_t cache;
	uint32_t slots[PAGES];
};

/* For GPU memory, register its dma-buf with dvl_register_dmabuf() instead. */
static uint8_t cache[LAYERS][SLOTS][PAGE_BYTES];
static struct dvl_endpoint *ep;
static struct dvl_region *region;
static dvl_peer other;

static void check(int status)
{
	if (status)
		errx(1, "%s: %s", strerror(-status), dvl_last_error());
}

static struct dvl_completion next_completion(void)
{
	struct dvl_completion done;

	while (!dvl_poll(ep, &done, 1))
		dvl_wait(ep, -1);
	check(done.status);
	return done;
}

static void prefill(void)
{
	struct order order;

	check(dvl_recv(ep, other, &order, sizeof(order), 0, NULL, NULL));
	next_completion();
	for (int layer = 0; layer < LAYERS; layer++) {
		const struct dvl_local pages = { cache[layer], sizeof(cache[0][0]) * PAGES,
						 region };
		const struct dvl_options options = { .flags = DVL_SIGNAL, .signal = layer };
		struct dvl_remote slots[PAGES];

		for (int page = 0; page < PAGES; page++) {
			const uint64_t slot = layer * SLOTS + order.slots[page];

			memset(cache[layer][page], 1 + layer * PAGES + page, PAGE_BYTES);
			slots[page] = (struct dvl_remote){ order.cache + slot * PAGE_BYTES,
							   PAGE_BYTES, &order.key };
		}
		check(dvl_put(ep, other, &(struct dvl_transfer){ &pages, 1, slots, PAGES }, NULL,
			      &options));
	}
	for (int layer = 0; layer < LAYERS; layer++)
		next_completion();
}

static void decode(void)
{
	struct order order = { .cache = (uintptr_t)cache, .slots = { 11, 2, 7, 14, 3 } };

	dvl_get_key(region, &order.key);
	check(dvl_send(ep, other, &order, sizeof(order), 0, NULL,
		       &(struct dvl_options){ .flags = DVL_QUIET }));
	for (int i = 0; i < LAYERS; i++) {
		const int layer = next_completion().tag; /* layers may come in any order */

		for (int page = 0; page < PAGES; page++)
			for (int at = 0; at < PAGE_BYTES; at++)
				if (cache[layer][order.slots[page]][at] != 1 + layer * PAGES + page)
					errx(1, "page %d of layer %d is wrong", page, layer);
		printf("layer %d: %d pages in place\n", layer, PAGES);
	}
}

int main(void)
{
	const struct dvl_attr attr = { .size = sizeof(attr), .flags = DVL_NO_SHM };
	struct dvl_address address;
	int sockets[2], status = 0;
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) || (child = fork()) < 0)
		err(1, "cannot start the prefill process");
	close(sockets[!child]);
	check(dvl_open(&ep, &attr));
	check(dvl_register(ep, cache, sizeof(cache), DVL_ALLOW_PUT, &region));
	dvl_get_address(ep, &address);
	if (write(sockets[!!child], &address, sizeof(address)) < 0 ||
	    read(sockets[!!child], &address, sizeof(address)) != sizeof(address))
		errx(1, "the other process has failed");
	check(dvl_insert(ep, &address, &other));
	if (child)
		decode();
	else
		prefill();
	dvl_close(ep);
	return child && (wait(&status) < 0 || status);
}
