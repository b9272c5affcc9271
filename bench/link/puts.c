/* SPDX-License-Identifier: BSD-2-Clause */
/* For count.sh: what a put of registered pages costs its initiator, with the completion. */
#include <unistd.h>

#include <bench/counted.h>

#include "endpoints.h"

enum {
	PAGES = 64,
	PAGE = 4096,
	SETTLE_US = 30000,
	KINDS = 3,
};

static const struct kind {
	const char *name;
	int pages;
	struct dvl_options options;
} kinds[KINDS] = { { "put", 1, { 0 } },
		   { "put_list", PAGES, { 0 } },
		   { "put_signal", 1, { .flags = DVL_SIGNAL } } };

static uint8_t source[PAGES][PAGE], target[PAGES][PAGE];
static struct dvl_local local[PAGES];
static struct dvl_remote remote[PAGES];

COUNTED void counted_puts(struct dvl_endpoint *ep, dvl_peer peer, size_t each,
			  const struct dvl_options *options)
{
	for (size_t i = 0; i < PAGES; i += each)
		check(dvl_put(ep, peer, &(struct dvl_transfer){ &local[i], each, &remote[i], each },
			      NULL, options));
}

COUNTED int counted_poll(struct dvl_endpoint *ep)
{
	struct dvl_completion done[PAGES];
	const int count = dvl_poll(ep, done, PAGES);

	for (int i = 0; i < count; i++)
		check(done[i].status);
	return count;
}

int main(void)
{
	struct dvl_endpoint *from = open_endpoint(DVL_NO_SHM), *to = open_endpoint(DVL_NO_SHM);
	const dvl_peer peer = insert(from, to);
	struct dvl_region *here, *there;
	struct dvl_key key;

	check(dvl_register(from, source, sizeof(source), 0, &here));
	check(dvl_register(to, target, sizeof(target), DVL_ALLOW_PUT, &there));
	dvl_get_key(there, &key);
	for (int i = 0; i < PAGES; i++) {
		local[i] = (struct dvl_local){ source[i], PAGE, here };
		remote[i] = (struct dvl_remote){ (uintptr_t)target[i * 5 % PAGES], PAGE, &key };
	}
	for (int round = 0; round < KINDS * (REPEATS + 1); round++) {
		const struct kind *kind = &kinds[round % KINDS];
		const int each = kind->pages;

		memset(source, round + 1, sizeof(source));
		begin_case();
		counted_puts(from, peer, each, &kind->options);
		for (int left = PAGES / each; left; left -= counted_poll(from)) {
			usleep(SETTLE_US);
			dvl_poll(to, NULL, 0);
		}
		end_case(PAGES, "%s", kind->name);
		if (memcmp(source, target, sizeof(source)) != 0)
			errx(1, "the wrong bytes arrived");
	}
	dvl_close(from);
	dvl_close(to);
}
