/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with NICs, and shows it to local peers. */
#include <lib/link/memory/memory.h>
#include <lib/link/shm/shm.h>

enum {
	REGION_FLAGS = DVL_ALLOW_PUT | DVL_ALLOW_GET | DVL_READ_ONLY | DVL_DEVICE_MEMORY,
	/* A registration is a command to the firmware. Up to this length copying is cheaper. */
	LONGEST_COPY = 1 << 20,
	LEAST_FOR_A_RAIL = 1 << 20,
};

/* Scopes in the domain's index. */
enum {
	BY_HANDLE,
	BY_POINTER,
};

struct dmabuf {
	int fd;
	uint64_t offset;
};

static void deregister(struct dvl_region *region)
{
	FOR_EACH_BIT(i, region->key.rails)
		ibv_dereg_mr(region->mr[i]);
	region->key.rails = 0;
}

void region_free(struct dvl_region *region)
{
	if (region->twin)
		deregister(region->twin);
	deregister(region);
	free(region->twin);
	free(region);
}

/*
 * NICs reuse their short keys, so each region gets a random address of its own: an old key then
 * names a range that the new region does not have. The address keeps its place in a huge page, and
 * stays below 2^47 as a pointer would.
 */
static uint64_t fresh_io_address(uint64_t base, uint64_t len)
{
	const uint64_t page = len >= 1 << 30 ? 1 << 30 : len >= 1 << 21 ? 1 << 21 : 1 << 16;
	const uint64_t room = (UINT64_C(1) << IO_ADDRESS_BITS) - 2 * page;

	return (random_word() % (len < room ? room - len : 1) & -page) + page + base % page;
}

static int access_of(const struct domain *domain, uint32_t flags)
{
	const bool puts = flags & DVL_ALLOW_PUT && domain->caps & DV_CAN_WRITE;
	const bool gets = flags & DVL_ALLOW_GET && domain->caps & DV_CAN_READ;

	/* Only puts need PCIe's order: a later one must not overtake one that has completed. */
	return (flags & DVL_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE) |
	       (puts ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_RELAXED_ORDERING) |
	       (gets ? IBV_ACCESS_REMOTE_READ : 0);
}

/* Returns 0, or an errno with a text and nothing registered. */
static int register_on(struct dvl_region *region, uint8_t rails, const struct dmabuf *dmabuf)
{
	struct wire_key *key = &region->key;
	const int access = access_of(region->domain, key->flags);
	const uint64_t iova = key->base + region->io_offset;

	FOR_EACH_BIT(i, rails) {
		struct ibv_pd *pd = region->domain->pds[i];
		struct ibv_mr *mr =
			dmabuf ? ibv_reg_dmabuf_mr(pd, dmabuf->offset, key->len, iova, dmabuf->fd,
						   access)
			       : ibv_reg_mr_iova2(pd, (void *)key->base, key->len, iova, access);
		const int err = errno > 0 ? errno : EIO;

		if (!mr) {
			deregister(region);
			return refuse(err, "%s cannot register %zu bytes at %p: %s%s",
				      ibv_get_device_name(pd->context->device), (size_t)key->len,
				      (void *)key->base, strerror(err),
				      err == ENOMEM ? "; check ulimit -l" : "");
		}
		region->mr[i] = mr;
		region->lkey[i] = mr->lkey;
		key->rkey[i] = mr->rkey;
		key->rails |= 1 << i;
	}
	return 0;
}

static uint8_t lowest_working(const struct domain *domain, uint8_t rails)
{
	rails = rails & ~domain->down ?: rails;
	return rails & -rails;
}

/* Each rail counts against the limit on locked memory, and so does what the cache keeps. */
static int register_as_fits(struct dvl_region *region, uint8_t rails, const struct dmabuf *dmabuf)
{
	struct domain *domain = region->domain;
	int err;

	rails &= ((1 << domain->devices.count) - 1) & ~domain->broken;
	if (domain->short_of_memory && !dmabuf && region->kind != REGION_STATUS)
		rails = lowest_working(domain, rails);
	err = register_on(region, rails, dmabuf);
	if (err && err != ENOMEM && rails) {
		domain_read_events(domain);
		if (rails & domain->broken)
			err = register_on(region, rails &= ~domain->broken, dmabuf);
	}
	if (err == ENOMEM && region->kind != REGION_CACHED && cache_drop_all())
		err = register_on(region, rails, dmabuf);
	if (err == ENOMEM && region->kind != REGION_STATUS &&
	    rails != lowest_working(domain, rails))
		err = register_on(region, lowest_working(domain, rails), dmabuf);
	return err;
}

static struct dvl_region *create(struct dvl_endpoint *ep, const struct dvl_local *range,
				 uint32_t flags, uint8_t rails, enum region_kind kind,
				 const struct dmabuf *dmabuf)
{
	struct dvl_region *region = allocate(sizeof(*region), "a region");
	const uint64_t base = (uintptr_t)range->addr;
	int err;

	if (!region)
		return NULL;
	region->key = (struct wire_key){ .version = WIRE_VERSION,
					 .flags = flags,
					 .owner = ep->domain->id,
					 .handle = fresh_io_address(base, range->len),
					 .base = base,
					 .len = range->len };
	region->io_offset = io_offset(&region->key);
	region->domain = ep->domain;
	region->kind = kind;
	region->users = 1;
	err = register_as_fits(region, rails, dmabuf);
	if (err) {
		free(region);
		errno = err;
		return NULL;
	}
	return region;
}

struct dvl_region *region_new(struct dvl_endpoint *ep, const void *addr, size_t len, uint32_t flags,
			      uint8_t rails, enum region_kind kind)
{
	return create(ep, &(struct dvl_local){ (void *)addr, len, NULL }, flags, rails, kind, NULL);
}

/* As many of @rails as get a share that is worth a registration, from a random one on. */
static uint8_t rails_worth(struct dvl_endpoint *ep, uint8_t rails, size_t len)
{
	const uint32_t first = ep->domain->short_of_memory ? 0 : hash_of(++ep->serial) >> 61;
	size_t wanted = len / LEAST_FOR_A_RAIL ?: 1;
	uint8_t chosen = 0;

	for (uint32_t i = first; wanted && i < first + MAX_RAILS; i++) {
		if (rails & 1 << i % MAX_RAILS) {
			chosen |= 1 << i % MAX_RAILS;
			wanted--;
		}
	}
	return chosen;
}

struct dvl_region *region_for_transfer(struct dvl_endpoint *ep, const void *addr, size_t len,
				       uint32_t use, uint8_t rails, bool must)
{
	struct dvl_region *region = NULL;

	if (ep->attr.cache_regions && len > MAX_PAYLOAD && !must)
		region = cache_acquire(ep, addr, len, use);
	if (region && region->key.rails & rails)
		return region;
	region_release(region);
	if (len <= LONGEST_COPY && !must)
		return NULL;
	region = region_new(ep, addr, len, use ? use | DVL_READ_ONLY : 0,
			    must ? rails : rails_worth(ep, rails, len), REGION_TRANSIENT);
	ep->counters.registrations += !!region;
	return region;
}

struct dvl_region *region_find(const struct domain *domain, const struct wire_place *place,
			       uint64_t len, uint8_t need)
{
	struct keyed *found = index_find(&domain->regions, place->handle, BY_HANDLE);
	struct dvl_region *region =
		found ? CONTAINER_OF(found, struct dvl_region, by_handle) : NULL;

	return region && region->key.flags & need && region_holds(region, (void *)place->addr, len)
		       ? region
		       : NULL;
}

struct wire_key key_of_part(const struct dvl_endpoint *ep, const struct dvl_local *part)
{
	struct wire_key key = { .version = WIRE_VERSION,
				.flags = DVL_ALLOW_GET,
				.owner = ep->domain->id };

	if (part->region) {
		key = part->region->key;
		key.handle = (uintptr_t)part->addr + part->region->io_offset;
	}
	key.base = (uintptr_t)part->addr;
	key.len = part->len;
	return key;
}

int check_buffer(const struct dvl_endpoint *ep, const struct dvl_local *span, bool written)
{
	const struct dvl_region *region = span->region;

	if (!span->addr && span->len)
		return refuse(-EINVAL, "a buffer of %zu bytes is NULL", span->len);
	if (!region)
		return 0;
	if (region->domain != ep->domain)
		return refuse(-EINVAL, "the region of the buffer at %p is another endpoint's",
			      span->addr);
	if (span->len && !span_is_inside(span))
		return refuse(-EINVAL, "%zu bytes at %p are outside their region, %zu bytes at %p",
			      span->len, span->addr, (size_t)region->key.len,
			      (void *)region->key.base);
	if (span->len && written && region->key.flags & DVL_READ_ONLY)
		return refuse(-EINVAL, "the region of the buffer at %p is DVL_READ_ONLY",
			      span->addr);
	return 0;
}

static bool is_open_to_copies(const struct wire_key *key)
{
	return key->flags & (DVL_ALLOW_PUT | DVL_ALLOW_GET) && !(key->flags & DVL_DEVICE_MEMORY);
}

/* One that gets no slot is still reached through packets. */
static void publish(struct domain *domain, struct dvl_region *region)
{
	uint32_t slot = NO_SLOT;

	pthread_mutex_lock(&domain->lock);
	if (is_open_to_copies(&region->key))
		table_add(&domain->slots, region, NO_SLOT, &slot);
	region->key.handle |= (uint64_t)slot << IO_ADDRESS_BITS;
	index_add(&domain->regions, &region->by_handle, region->key.handle, BY_HANDLE);
	index_add(&domain->regions, &region->by_pointer, (uintptr_t)region, BY_POINTER);
	list_append(&domain->all_regions, &region->link);
	LIST_FOR_EACH(member, &domain->members, struct dvl_endpoint, in_domain)
		shm_show_region(member->shm, &region->key);
	pthread_mutex_unlock(&domain->lock);
}

static int check_range(const struct dvl_endpoint *ep, const void *addr, size_t len, uint32_t flags)
{
	if (flags & ~REGION_FLAGS)
		return refuse(-EINVAL, "flags %#x are not those of a region", flags);
	if (flags & DVL_ALLOW_PUT && flags & DVL_READ_ONLY)
		return refuse(-EINVAL,
			      "the flags DVL_ALLOW_PUT and DVL_READ_ONLY exclude each other");
	if (flags & DVL_DEVICE_MEMORY && !(ep->domain->caps & DV_CAN_READ))
		return refuse(-EOPNOTSUPP, "device memory needs a NIC that has RDMA read");
	if (!addr || !len || len > UINTPTR_MAX - (uintptr_t)addr)
		return refuse(-EINVAL, "%zu bytes at %p are no range to register", len, addr);
	return 0;
}

static int register_for_caller(struct dvl_endpoint *ep, void *addr, size_t len, uint32_t flags,
			       const struct dmabuf *dmabuf, struct dvl_region **out)
{
	const struct dvl_local range = { addr, len, NULL };
	const bool twinned = flags & DVL_DEVICE_MEMORY && !(ep->domain->caps & DV_CAN_WRITE);
	struct dvl_region *region;
	int err = check_range(ep, addr, len, flags);

	if (err)
		return err;
	region = create(ep, &range, flags, ALL_RAILS, REGION_CALLERS, dmabuf);
	if (region && twinned)
		region->twin = create(ep, &range, DVL_ALLOW_GET | DVL_READ_ONLY | DVL_DEVICE_MEMORY,
				      ALL_RAILS, REGION_CALLERS, dmabuf);
	if (!region || (twinned && !region->twin)) {
		err = -errno;
		region_release(region);
		return err;
	}
	ep->counters.registrations++;
	publish(ep->domain, region);
	*out = region;
	return 0;
}

int dvl_register(struct dvl_endpoint *ep, void *addr, size_t len, uint32_t flags,
		 struct dvl_region **region)
{
	return register_for_caller(ep, addr, len, flags, NULL, region);
}

int dvl_register_dmabuf(struct dvl_endpoint *ep, int fd, uint64_t offset, void *addr, size_t len,
			uint32_t flags, struct dvl_region **region)
{
	return register_for_caller(ep, addr, len, flags | DVL_DEVICE_MEMORY,
				   &(struct dmabuf){ fd, offset }, region);
}

static int withdraw(struct domain *domain, struct dvl_region *region)
{
	if (!index_find(&domain->regions, (uintptr_t)region, BY_POINTER))
		return refuse(-EINVAL, "%p is no region of this endpoint", (void *)region);
	if (region->users > 1)
		return refuse(-EBUSY, "operations that have not completed use the region");
	index_remove(&domain->regions, &region->by_handle);
	index_remove(&domain->regions, &region->by_pointer);
	list_remove(&region->link);
	if (slot_of(&region->key) == NO_SLOT)
		return 0;
	table_clear(&domain->slots, slot_of(&region->key));
	LIST_FOR_EACH(member, &domain->members, struct dvl_endpoint, in_domain) {
		shm_hide_region(member->shm, &region->key);
		shm_stop_copies(member->shm, 0);
	}
	return 0;
}

int dvl_deregister(struct dvl_endpoint *ep, struct dvl_region *region)
{
	int err;

	pthread_mutex_lock(&ep->domain->lock);
	err = withdraw(ep->domain, region);
	pthread_mutex_unlock(&ep->domain->lock);
	if (!err)
		region_free(region);
	return err;
}

void dvl_get_key(const struct dvl_region *region, struct dvl_key *key)
{
	memcpy(key, &region->key, sizeof(*key));
}
