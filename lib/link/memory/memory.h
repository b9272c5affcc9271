/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Regions (region.c), and the NICs that they are registered with (domain.c). The cache of
 * registrations (cache.c), and what tells it of unmapping (monitor.c).
 */
#ifndef LINK_MEMORY_H
#define LINK_MEMORY_H

#include <pthread.h>

#include <lib/link/nic/devices.h>
#include <lib/link/protocol/request.h>

/* What endpoints that share their regions have in common. They may be in different threads. */
struct domain {
	struct devices devices;
	struct ibv_pd *pds[MAX_RAILS];
	struct dv_limits limits; /* the least of all devices */
	uint8_t caps;		 /* DV_CAN_READ, DV_CAN_WRITE */
	bool first_efa;		 /* 0xefa0 */
	uint32_t id;
	_Atomic uint8_t down, broken; /* rails, as their devices report them */
	_Atomic bool short_of_memory; /* to pin: a region then takes one rail */

	pthread_mutex_t lock; /* for the rest */
	uint32_t users;
	struct list members;
	struct index regions;
	struct list all_regions;
	struct table slots; /* regions by their place in a segment */
};

enum region_kind {
	REGION_TRANSIENT, /* it goes with its last holder */
	REGION_CACHED,	  /* the same, and the cache is or was one */
	REGION_CALLERS,
	REGION_STATUS, /* the status words, which every rail must have */
};

struct dvl_region {
	struct wire_key key;
	struct domain *domain;
	_Atomic uint32_t users;
	enum region_kind kind;
	uint64_t io_offset;
	uint32_t lkey[MAX_RAILS];
	struct ibv_mr *mr[MAX_RAILS];
	struct dvl_region
		*twin; /* of device memory, for a put's target to read if NICs cannot write */
	struct keyed by_handle, by_pointer;
	struct list link;	     /* in the domain or the cache */
	struct dvl_endpoint *cacher; /* whose count it is in */
};

/* domain.c */
/* Gives the endpoint its domain and its id. */
int domain_open(struct dvl_endpoint *ep);
/* From the first to the second, local peers of the endpoint can reach the domain's regions. */
void domain_join(struct dvl_endpoint *ep);
void domain_leave(struct dvl_endpoint *ep);
void domain_close(struct domain *domain);
/* Updates @down and @broken. */
void domain_read_events(struct domain *domain);

/* region.c */
/* Returns a held region on those of @rails that are not broken; or NULL, with errno and a text. */
struct dvl_region *region_new(struct dvl_endpoint *ep, const void *addr, size_t len, uint32_t flags,
			      uint8_t rails, enum region_kind kind);
void region_free(struct dvl_region *region);
/*
 * Returns a held region for an unregistered buffer, on some of @rails; or NULL if that fails, or
 * if copying is cheaper and it is no @must. @use is DVL_ALLOW_GET for a peer to read the buffer,
 * DVL_READ_ONLY for our NIC to, or 0 for our NIC to write it.
 */
struct dvl_region *region_for_transfer(struct dvl_endpoint *ep, const void *addr, size_t len,
				       uint32_t use, uint8_t rails, bool must);
/* The caller's region that allows @need there, or NULL. The domain's lock must be held. */
struct dvl_region *region_find(const struct domain *domain, const struct wire_place *place,
			       uint64_t len, uint8_t need);
/* A key that lets a peer read @part. Without a region it is on no rail. */
struct wire_key key_of_part(const struct dvl_endpoint *ep, const struct dvl_local *part);
/* Refuses a buffer that is NULL or has the wrong region, which may be one that is not @written. */
int check_buffer(const struct dvl_endpoint *ep, const struct dvl_local *span, bool written);

static inline bool region_is_device(const struct dvl_region *region)
{
	return region && region->key.flags & DVL_DEVICE_MEMORY;
}

static inline bool region_holds(const struct dvl_region *region, const void *addr, size_t len)
{
	return within((uintptr_t)addr, len, region->key.base, region->key.len);
}

/* Whether check_buffer() would pass the buffer, and the CPU may copy it. */
DV_ALWAYS_INLINE bool region_is_plain(const struct dvl_endpoint *ep,
				      const struct dvl_region *region, const void *addr, size_t len,
				      bool written)
{
	return region->domain == ep->domain &&
	       !(region->key.flags & (DVL_DEVICE_MEMORY | (written ? DVL_READ_ONLY : 0))) &&
	       region_holds(region, addr, len);
}

static inline bool span_is_inside(const struct dvl_local *span)
{
	return !span->region || region_holds(span->region, span->addr, span->len);
}

/* These two take NULL. */
static inline struct dvl_region *region_hold(struct dvl_region *region)
{
	if (region)
		atomic_fetch_add_explicit(&region->users, 1, memory_order_relaxed);
	return region;
}

static inline void region_release(struct dvl_region *region)
{
	if (region && atomic_fetch_sub(&region->users, 1) == 1)
		region_free(region);
}

/* The same for a region from dvl_register(), which its domain holds too, so it is not freed. */
static inline void region_release_registered(struct dvl_region *region)
{
	atomic_fetch_sub(&region->users, 1);
}

/* cache.c */
/* Sets attr.cache_regions to 0 if no cache can work. */
void cache_start(struct dvl_endpoint *ep);
void cache_stop(struct dvl_endpoint *ep);
/* As region_for_transfer(). NULL also for memory that cannot be cached. */
struct dvl_region *cache_acquire(struct dvl_endpoint *ep, const void *addr, size_t len,
				 uint32_t use);
/* Lets go of memory that has been unmapped. */
void cache_drop_stale(void);
/* Empties the caches of all endpoints. Returns whether there was anything in them. */
bool cache_drop_all(void);

/* monitor.c */
struct range {
	uint64_t start, end;
};

/* Returns false if the system does not let us watch. */
bool monitor_start(void);
/* Returns false for memory whose pages could change without an event. */
bool monitor_watch(struct range range);
/* Returns true once all unmapping so far has its event, if all of @range is still watched. */
bool monitor_settle(struct range range);
bool monitor_has_news(uint64_t seen);
/* Gives the next range that changed after event *@seen; all memory, if events were missed. */
bool monitor_next(uint64_t *seen, struct range *range);

#endif
