/* SPDX-License-Identifier: BSD-2-Clause */
/* What the benchmarks of dvlink share. Each call exits on failure. */
#ifndef BENCH_LINK_ENDPOINTS_H
#define BENCH_LINK_ENDPOINTS_H

#include <err.h>
#include <string.h>

#include <dverbs/link.h>

static inline void check(int status)
{
	if (__builtin_expect(status, 0))
		errx(1, "%s: %s", strerror(-status), dvl_last_error());
}

/* Without probes: they cost by the second, and counting stretches a message to milliseconds. */
static inline struct dvl_endpoint *open_endpoint(uint32_t flags)
{
	struct dvl_endpoint *ep;

	check(dvl_open(
		&ep, &(struct dvl_attr){ sizeof(struct dvl_attr), flags, .probe_ms = UINT32_MAX }));
	return ep;
}

static inline dvl_peer insert(struct dvl_endpoint *ep, const struct dvl_endpoint *other)
{
	struct dvl_address address;
	dvl_peer peer;

	dvl_get_address(other, &address);
	check(dvl_insert(ep, &address, &peer));
	return peer;
}

#endif
