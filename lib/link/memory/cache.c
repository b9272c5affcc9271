/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps the registrations of unregistered buffers, for endpoints that ask for it. The process has
 * one list of them, so that whoever runs short of locked memory, or forks, can drop them all.
 */
#include <lib/link/memory/memory.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list regions = LIST_INITIALIZER(regions); /* the most recently used is last */
static _Atomic uint64_t events_seen;

static void forget(struct dvl_region *region)
{
	list_remove(&region->link);
	region->cacher->cache_count--;
	region_release(region);
}

/* Of one endpoint, or with NULL of all. */
static void forget_range(const struct dvl_endpoint *ep, struct range range)
{
	LIST_FOR_EACH(region, &regions, struct dvl_region, link)
		if ((!ep || region->cacher == ep) && region->key.base < range.end &&
		    range.start < region->key.base + region->key.len)
			forget(region);
}

static void forget_changed(void)
{
	uint64_t seen = events_seen;

	for (struct range changed; monitor_next(&seen, &changed);)
		forget_range(NULL, changed);
	events_seen = seen;
}

static bool drop(const struct dvl_endpoint *ep, struct range range)
{
	bool any;

	pthread_mutex_lock(&lock);
	any = !list_empty(&regions);
	forget_range(ep, range);
	pthread_mutex_unlock(&lock);
	return any;
}

bool cache_drop_all(void)
{
	return drop(NULL, (struct range){ 0, UINT64_MAX });
}

void cache_stop(struct dvl_endpoint *ep)
{
	drop(ep, (struct range){ 0, UINT64_MAX });
}

void dvl_invalidate(struct dvl_endpoint *ep, const void *addr, size_t len)
{
	const uint64_t start = (uintptr_t)addr;

	drop(NULL, (struct range){ start, start + least(len, UINT64_MAX - start) });
}

void cache_drop_stale(void)
{
	if (!monitor_has_news(events_seen))
		return;
	pthread_mutex_lock(&lock);
	forget_changed();
	pthread_mutex_unlock(&lock);
}

/*
 * After ibv_fork_init() a child would lack the registered pages. Without it, older kernels give the
 * parent a new page at its next store, and leave the NIC with the child's.
 */
static void before_fork(void)
{
	pthread_mutex_lock(&lock);
	forget_range(NULL, (struct range){ 0, UINT64_MAX });
}

static void after_fork(void)
{
	pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
}

void cache_start(struct dvl_endpoint *ep)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if (ep->attr.cache_regions && ep->nic && monitor_start())
		pthread_once(&once, watch_forks);
	else
		ep->attr.cache_regions = 0;
}

static struct dvl_region *find(const struct dvl_endpoint *ep, const void *addr, size_t len,
			       uint32_t use)
{
	for (struct list *at = regions.prev; at != &regions; at = at->prev) {
		struct dvl_region *region = CONTAINER_OF(at, struct dvl_region, link);

		if (region->cacher == ep && region_holds(region, addr, len) &&
		    !(use & ~region->key.flags & DVL_ALLOW_GET)) {
			list_move(&regions, at);
			return region_hold(region);
		}
	}
	return NULL;
}

static void forget_oldest(const struct dvl_endpoint *ep)
{
	LIST_FOR_EACH(region, &regions, struct dvl_region, link) {
		if (region->cacher == ep) {
			forget(region);
			return;
		}
	}
}

/*
 * Just these bytes, so that a peer can read no others. They are pinned as writable, which gives
 * them pages of their own: a pin for reading could be left with the shared zero page.
 */
static struct dvl_region *add(struct dvl_endpoint *ep, const void *addr, size_t len, uint32_t use)
{
	struct dvl_region *region;

	if (ep->cache_count == ep->attr.cache_regions)
		forget_oldest(ep);
	region = region_new(ep, addr, len, use & DVL_ALLOW_GET, ALL_RAILS, REGION_CACHED);
	if (!region && errno == ENOMEM && !list_empty(&regions)) {
		forget_range(NULL, (struct range){ 0, UINT64_MAX });
		region = region_new(ep, addr, len, use & DVL_ALLOW_GET, ALL_RAILS, REGION_CACHED);
	}
	if (!region)
		return NULL;
	region->cacher = ep;
	list_append(&regions, &region->link);
	ep->cache_count++;
	ep->counters.registrations++;
	return region_hold(region);
}

struct dvl_region *cache_acquire(struct dvl_endpoint *ep, const void *addr, size_t len,
				 uint32_t use)
{
	const uint64_t page = page_size(), start = (uintptr_t)addr;
	const struct range pages = { start & -page, (start + len + page - 1) & -page };
	struct dvl_region *region;

	pthread_mutex_lock(&lock);
	if (!monitor_settle(pages))
		forget_range(NULL, pages);
	forget_changed();
	region = find(ep, addr, len, use);
	if (!region && monitor_watch(pages))
		region = add(ep, addr, len, use);
	pthread_mutex_unlock(&lock);
	return region;
}
