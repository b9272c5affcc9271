/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the registrations of unregistered buffers while their pages stay the same. */
#include <unistd.h>

#include "memory.h"

static struct dvl_region *region_of(struct list *link)
{
	return container_of(link, struct dvl_region, recency);
}

bool cache_works(const struct dvl_endpoint *ep)
{
	return ep->nic && !(ep->attr.flags & DVL_NO_CACHE) && monitor_start();
}

void cache_forget(struct dvl_endpoint *ep, struct dvl_region *region)
{
	if (!region->cached)
		return;
	region->cached = false;
	list_remove(&region->recency);
	ep->cache.count--;
	region_release(ep, region);
}

static void forget_range(struct dvl_endpoint *ep, struct range range)
{
	struct list *regions = &ep->cache.regions;

	for (struct list *at = regions->next, *next; at != regions; at = next) {
		const struct wire_key *key = &region_of(at)->key;

		next = at->next;
		if (key->base < range.end && range.start < key->base + key->len)
			cache_forget(ep, region_of(at));
	}
}

void dvl_invalidate(struct dvl_endpoint *ep, const void *addr, size_t len)
{
	const uint64_t start = (uintptr_t)addr;

	forget_range(ep, (struct range){ start, start + least(len, UINT64_MAX - start) });
}

static void catch_up(struct dvl_endpoint *ep)
{
	for (struct range range; monitor_next(&ep->cache.seen, &range);)
		forget_range(ep, range);
}

static struct dvl_region *find(struct dvl_endpoint *ep, const void *addr, size_t len)
{
	struct list *regions = &ep->cache.regions;

	for (struct list *at = regions->prev; at != regions; at = at->prev) {
		struct dvl_region *region = region_of(at);

		if (region_holds(region, addr, len)) {
			list_remove(at);
			list_append(regions, at);
			return region_hold(region);
		}
	}
	return NULL;
}

/*
 * Writable if it can be, which serves both directions. Pinning for writing also gives the range
 * pages of its own, where a pin for reading could be left with the shared zero page.
 */
static struct dvl_region *pin(struct dvl_endpoint *ep, struct range range, bool written)
{
	const void *start = (const void *)range.start;
	const size_t len = range.end - range.start;
	struct dvl_region *region = region_transient(ep, start, len, 0);

	if (!region && !written)
		region = region_transient(ep, start, len, DVL_READ_ONLY);
	return region;
}

struct dvl_region *cache_acquire(struct dvl_endpoint *ep, const void *addr, size_t len,
				 bool written)
{
	const uint64_t page = getpagesize(), start = (uintptr_t)addr;
	const struct range pages = { start & -page, (start + len + page - 1) & -page };
	struct dvl_region *region;
	bool keep = cache_works(ep);

	if (keep) {
		const bool settled = monitor_settle(pages.start);

		catch_up(ep);
		region = settled ? find(ep, addr, len) : NULL;
		if (region)
			return region;
		if (!settled)
			forget_range(ep, pages);
		keep = monitor_watch(pages);
	}
	region = pin(ep, pages, written);
	/* What we keep may be what fills the limit on locked memory. */
	if (!region && ep->cache.count) {
		dvl_invalidate(ep, NULL, SIZE_MAX);
		region = pin(ep, pages, written);
	}
	if (!region || !keep || region->key.flags & DVL_READ_ONLY)
		return region;
	if (ep->cache.count == ep->attr.cache_regions)
		cache_forget(ep, region_of(ep->cache.regions.next));
	region->cached = true;
	list_append(&ep->cache.regions, &region_hold(region)->recency);
	ep->cache.count++;
	return region;
}
