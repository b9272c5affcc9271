/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the registrations of unregistered buffers while their pages stay the same. */
#include <lib/link/memory/memory.h>

static struct dvl_region *region_of(struct list *link)
{
	return CONTAINER_OF(link, struct dvl_region, recency);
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
	ep->cache_count--;
	region_release(region);
}

static void forget_range(struct dvl_endpoint *ep, struct range range)
{
	for (struct list *at = ep->cache.next, *next; at != &ep->cache; at = next) {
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

static struct dvl_region *find(struct dvl_endpoint *ep, struct range pages, const void *addr,
			       size_t len, uint32_t use)
{
	if (!monitor_settle(pages.start))
		forget_range(ep, pages);
	for (struct range changed; monitor_next(&ep->cache_events, &changed);)
		forget_range(ep, changed);
	for (struct list *at = ep->cache.prev; at != &ep->cache; at = at->prev) {
		struct dvl_region *region = region_of(at);

		if (region_holds(region, addr, len) &&
		    !(use & ~region->key.flags & DVL_ALLOW_GET)) {
			list_move(&ep->cache, at);
			return region_hold(region);
		}
	}
	return NULL;
}

/*
 * Just these bytes, so that a peer can read no others. They are writable if they can be, which
 * gives them pages of their own, where a pin for reading could be left with the shared zero page.
 */
static struct dvl_region *pin(struct dvl_endpoint *ep, const void *addr, size_t len, uint32_t use)
{
	struct dvl_region *region = region_transient(ep, addr, len, use & DVL_ALLOW_GET);

	return region || !use ? region : region_transient(ep, addr, len, use | DVL_READ_ONLY);
}

struct dvl_region *cache_acquire(struct dvl_endpoint *ep, const void *addr, size_t len,
				 uint32_t use)
{
	const uint64_t page = getpagesize(), start = (uintptr_t)addr;
	const struct range pages = { start & -page, (start + len + page - 1) & -page };
	bool keep = cache_works(ep);
	struct dvl_region *region = keep ? find(ep, pages, addr, len, use) : NULL;

	if (region)
		return region;
	keep = keep && monitor_watch(pages);
	region = pin(ep, addr, len, use);
	/* What we keep may be what fills the limit on locked memory. */
	if (!region && ep->cache_count) {
		dvl_invalidate(ep, NULL, SIZE_MAX);
		region = pin(ep, addr, len, use);
	}
	if (!region || !keep || region->key.flags & DVL_READ_ONLY)
		return region;
	if (ep->cache_count == ep->attr.cache_regions)
		cache_forget(ep, region_of(ep->cache.next));
	region->cached = true;
	list_append(&ep->cache, &region_hold(region)->recency);
	ep->cache_count++;
	return region;
}
