/* SPDX-License-Identifier: BSD-2-Clause */
/* A CQ's table of queues by QP number. Numbers are handed out in runs, so low bits hash well. */
#include "internal.h"

enum {
	FIRST_BUCKETS = 16
};

/* These end the chains of even and of odd buckets. Every other route has a next. */
static struct dv_ledger even_end = { .route.expected = EXPECTS(NO_ENTRY_OF(0)) };
static struct dv_ledger odd_end = { .route.expected = EXPECTS(NO_ENTRY_OF(1)) };

static struct route **new_buckets(uint32_t count)
{
	struct route **bucket = malloc(count * sizeof(void *));

	for (uint32_t i = 0; bucket && i < count; i++)
		bucket[i] = i % 2 ? &odd_end.route : &even_end.route;
	return bucket;
}

int routes_init(struct routes *routes)
{
	routes->bucket = new_buckets(FIRST_BUCKETS);
	routes->mask = FIRST_BUCKETS - 1;
	return routes->bucket ? 0 : refuse(-ENOMEM, "no memory for a CQ's table of queues");
}

void routes_free(struct routes *routes)
{
	free(routes->bucket);
}

struct route *routes_find(const struct routes *routes, uint32_t qpn)
{
	for (struct route *at = routes->bucket[qpn & routes->mask]; at->next; at = at->next)
		if (at->qpn == qpn)
			return at;
	return NULL;
}

struct route *routes_find_sharer(const struct routes *routes, const struct dv_ledger *ledger)
{
	for (uint32_t i = 0; i <= routes->mask; i++)
		for (struct route *at = routes->bucket[i]; at->next; at = at->next)
			if (at->ledger == ledger && at != &ledger->route)
				return at;
	return NULL;
}

static void link_route(struct routes *routes, struct route *route)
{
	struct route **head = &routes->bucket[route->qpn & routes->mask];

	route->next = *head;
	*head = route;
}

/* Without memory the chains only get longer. */
static void grow(struct routes *routes)
{
	struct routes old = *routes;
	struct route **bucket = new_buckets(2 * (old.mask + 1));

	if (!bucket)
		return;
	routes->bucket = bucket;
	routes->mask = 2 * old.mask + 1;
	for (uint32_t i = 0; i <= old.mask; i++) {
		for (struct route *at = old.bucket[i], *next; at->next; at = next) {
			next = at->next;
			link_route(routes, at);
		}
	}
	free(old.bucket);
}

void routes_add(struct routes *routes, struct route *route)
{
	if (++routes->count > routes->mask / 4)
		grow(routes);
	link_route(routes, route);
}

void routes_remove(struct routes *routes, struct route *route)
{
	struct route **link = &routes->bucket[route->qpn & routes->mask];

	while (*link != route)
		link = &(*link)->next;
	*link = route->next;
	routes->count--;
}
