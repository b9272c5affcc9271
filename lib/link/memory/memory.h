/* SPDX-License-Identifier: BSD-2-Clause */
/* Regions (region.c), their cache (cache.c), and what tells it of unmapping (monitor.c). */
#ifndef LINK_MEMORY_H
#define LINK_MEMORY_H

#include <lib/link/protocol/request.h>

struct dvl_region {
	struct wire_key key; /* with no handle unless the caller registered it */
	struct ibv_mr *mr[MAX_RAILS];
	uint32_t users; /* operations, and the cache */
	bool cached;
	struct list recency;
};

static inline bool region_is_device(const struct dvl_region *region)
{
	return region && region->key.flags & KEY_DEVICE;
}

static inline bool piece_is_device(const struct piece *piece)
{
	return region_is_device(piece->region) || piece->key.flags & KEY_DEVICE;
}

static inline bool region_holds(const struct dvl_region *region, const void *addr, size_t len)
{
	return within((uintptr_t)addr, len, region->key.base, region->key.len);
}

/* These two take NULL. */
static inline struct dvl_region *region_hold(struct dvl_region *region)
{
	if (region)
		region->users++;
	return region;
}

void region_release(struct dvl_region *region);
/* Returns one that is held, and goes with its last holder; or NULL. */
struct dvl_region *region_transient(struct dvl_endpoint *ep, const void *addr, size_t len,
				    uint32_t flags);
void regions_free(struct dvl_endpoint *ep);

/* Refuses a buffer that is NULL, outside its region, or read-only though it will be @written. */
DV_ALWAYS_INLINE int check_buffer(const void *buf, size_t len, const struct dvl_region *region,
				  bool written)
{
	if (!buf && len)
		return refuse(-EINVAL, "a buffer of %zu bytes is NULL", len);
	if (region && len && !region_holds(region, buf, len))
		return refuse(-EINVAL, "%zu bytes at %p are outside their region, %zu bytes at %p",
			      len, buf, (size_t)region->key.len, (void *)region->key.base);
	if (region && len && written && region->key.flags & DVL_READ_ONLY)
		return refuse(-EINVAL, "the region of the buffer at %p is DVL_READ_ONLY", buf);
	return 0;
}

bool cache_works(const struct dvl_endpoint *ep);
/*
 * Returns a held region that covers the range, or NULL if it cannot be registered. @use is
 * DVL_ALLOW_GET for a peer to read it, DVL_READ_ONLY for our NIC to, or 0 for our NIC to write it.
 */
struct dvl_region *cache_acquire(struct dvl_endpoint *ep, const void *addr, size_t len,
				 uint32_t use);
void cache_forget(struct dvl_endpoint *ep, struct dvl_region *region);

struct range {
	uint64_t start, end;
};

/* Returns false if the system does not let us watch. */
bool monitor_start(void);
/* Returns false for memory whose pages could change without an event. */
bool monitor_watch(struct range range);
/* Returns true once all unmapping so far has its event, if the page at @addr is still watched. */
bool monitor_settle(uint64_t addr);
/* Gives the next range that changed after event *@seen; all memory, if events were missed. */
bool monitor_next(uint64_t *seen, struct range *range);

#endif
