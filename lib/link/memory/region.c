/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with every rail. */
#include <lib/link/memory/memory.h>
#include <lib/link/nic/nic.h>

struct dmabuf {
	int fd;
	uint64_t offset;
};

static void region_free(void *item)
{
	struct dvl_region *region = item;

	for (int i = 0; i < MAX_RAILS; i++)
		if (region->mr[i])
			ibv_dereg_mr(region->mr[i]);
	free(region);
}

static struct ibv_mr *register_with(const struct nic *nic, struct ibv_pd *pd,
				    const struct wire_key *key, const struct dmabuf *dmabuf)
{
	const bool puts = key->flags & DVL_ALLOW_PUT && nic->caps & DV_CAN_WRITE;
	const bool gets = key->flags & DVL_ALLOW_GET && nic->caps & DV_CAN_READ;
	const int access = (key->flags & DVL_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE) |
			   (puts ? IBV_ACCESS_REMOTE_WRITE : 0) |
			   (gets ? IBV_ACCESS_REMOTE_READ : 0);

	if (dmabuf)
		return ibv_reg_dmabuf_mr(pd, dmabuf->offset, key->len, key->base, dmabuf->fd,
					 access);
	return ibv_reg_mr(pd, (void *)key->base, key->len, access);
}

/* Returns NULL, with errno set and an error text left. */
static struct dvl_region *region_new(struct dvl_endpoint *ep, const void *addr, size_t len,
				     uint32_t flags, const struct dmabuf *dmabuf)
{
	struct dvl_region *region = calloc(1, sizeof(*region));

	if (!region) {
		errno = -refuse_memory();
		return NULL;
	}
	region->key = (struct wire_key){ .version = WIRE_VERSION,
					 .flags = flags | (ep->nic ? KEY_ON_NICS : 0),
					 .owner = ep->address.id,
					 .base = (uintptr_t)addr,
					 .len = len };
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++) {
		const struct rail *rail = &ep->nic->rails[i];
		int err;

		if (rail->doomed)
			continue;
		region->mr[i] = register_with(ep->nic, rail->pd, &region->key, dmabuf);
		if (region->mr[i]) {
			region->key.rkey[i] = region->mr[i]->rkey;
			continue;
		}
		err = errno > 0 ? errno : EIO;
		region_free(region);
		leave_error(err, "%s cannot register %zu bytes at %p: %s%s",
			    ibv_get_device_name(rail->context->device), len, addr, strerror(err),
			    err == ENOMEM ? "; check ulimit -l" : "");
		return NULL;
	}
	ep->counters.registrations++;
	return region;
}

struct dvl_region *region_transient(struct dvl_endpoint *ep, const void *addr, size_t len,
				    uint32_t flags)
{
	return region_hold(region_new(ep, addr, len, flags, NULL));
}

void region_release(struct dvl_region *region)
{
	if (region && !--region->users && !region->key.handle)
		region_free(region);
}

static int register_for_caller(struct dvl_endpoint *ep, void *addr, size_t len, uint32_t flags,
			       const struct dmabuf *dmabuf, struct dvl_region **out)
{
	struct dvl_region *region;
	uint32_t index;

	if (flags & ~(DVL_ALLOW_PUT | DVL_ALLOW_GET | DVL_READ_ONLY))
		return refuse(-EINVAL, "flags %#x are not those of a region", flags);
	if (flags & DVL_ALLOW_PUT && flags & DVL_READ_ONLY)
		return refuse(-EINVAL,
			      "the flags DVL_ALLOW_PUT and DVL_READ_ONLY exclude each other");
	if (!addr || !len || len > UINTPTR_MAX - (uintptr_t)addr)
		return refuse(-EINVAL, "%zu bytes at %p are no range to register", len, addr);
	region = region_new(ep, addr, len, flags | (dmabuf ? KEY_DEVICE : 0), dmabuf);
	if (!region)
		return -errno;
	if (!table_add(&ep->regions, region, ID_INDEXES, &index)) {
		region_free(region);
		return refuse_memory();
	}
	region->key.handle = new_id(ep, index);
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
	if (!ep->nic || !(ep->nic->caps & DV_CAN_READ))
		return refuse(-EOPNOTSUPP, "device memory needs a NIC that has RDMA read");
	return register_for_caller(ep, addr, len, flags, &(struct dmabuf){ fd, offset }, region);
}

int dvl_deregister(struct dvl_endpoint *ep, struct dvl_region *region)
{
	if (region->users)
		return refuse(-EBUSY, "operations that have not completed use the region");
	table_clear(&ep->regions, region->key.handle % ID_INDEXES);
	region_free(region);
	return 0;
}

void dvl_get_key(const struct dvl_region *region, struct dvl_key *key)
{
	memcpy(key, &region->key, sizeof(*key));
}

void regions_free(struct dvl_endpoint *ep)
{
	dvl_invalidate(ep, NULL, SIZE_MAX);
	table_free(&ep->regions, region_free);
}
