/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with every rail. */
#include "memory.h"
#include "nic.h"

struct source {
	const void *addr;
	size_t len;
	uint32_t flags;
	int fd; /* with KEY_DEVICE */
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
				    const struct source *source)
{
	const bool puts = source->flags & DVL_ALLOW_PUT && nic->caps & DV_CAN_WRITE;
	const bool gets = source->flags & DVL_ALLOW_GET && nic->caps & DV_CAN_READ;
	const int access = (source->flags & DVL_READ_ONLY ? 0 : IBV_ACCESS_LOCAL_WRITE) |
			   (puts ? IBV_ACCESS_REMOTE_WRITE : 0) |
			   (gets ? IBV_ACCESS_REMOTE_READ : 0);

	if (source->flags & KEY_DEVICE)
		return ibv_reg_dmabuf_mr(pd, source->offset, source->len, (uintptr_t)source->addr,
					 source->fd, access);
	return ibv_reg_mr(pd, (void *)source->addr, source->len, access);
}

static int region_new(struct dvl_endpoint *ep, const struct source *source, struct dvl_region **out)
{
	struct dvl_region *region = calloc(1, sizeof(*region));

	if (!region)
		return refuse_memory();
	region->key = (struct wire_key){ .version = WIRE_VERSION,
					 .flags = source->flags | (ep->nic ? KEY_ON_NICS : 0),
					 .owner = ep->address.id,
					 .base = (uintptr_t)source->addr,
					 .len = source->len };
	for (uint32_t i = 0; ep->nic && i < ep->nic->rail_count; i++) {
		const struct rail *rail = &ep->nic->rails[i];
		int err;

		if (rail->doomed)
			continue;
		region->mr[i] = register_with(ep->nic, rail->pd, source);
		if (region->mr[i]) {
			region->key.rkey[i] = region->mr[i]->rkey;
			continue;
		}
		err = errno > 0 ? errno : EIO;
		region_free(region);
		return refuse(err, "%s cannot register %zu bytes at %p: %s%s",
			      ibv_get_device_name(rail->context->device), source->len, source->addr,
			      strerror(err), err == ENOMEM ? "; check ulimit -l" : "");
	}
	ep->counters.registrations++;
	*out = region;
	return 0;
}

struct dvl_region *region_transient(struct dvl_endpoint *ep, const void *addr, size_t len,
				    uint32_t flags)
{
	struct dvl_region *region = NULL;

	region_new(ep, &(struct source){ .addr = addr, .len = len, .flags = flags }, &region);
	return region_hold(region);
}

void region_release(struct dvl_region *region)
{
	if (region && !--region->users && !region->key.handle)
		region_free(region);
}

static int register_for_caller(struct dvl_endpoint *ep, const struct source *source, uint32_t flags,
			       struct dvl_region **out)
{
	struct dvl_region *region = NULL;
	uint32_t index;
	int err;

	if (flags & ~(DVL_ALLOW_PUT | DVL_ALLOW_GET | DVL_READ_ONLY))
		return refuse(EINVAL, "flags %#x are not those of a region", flags);
	if (flags & DVL_ALLOW_PUT && flags & DVL_READ_ONLY)
		return refuse(EINVAL,
			      "the flags DVL_ALLOW_PUT and DVL_READ_ONLY exclude each other");
	if (!source->addr || !source->len || source->len > UINTPTR_MAX - (uintptr_t)source->addr)
		return refuse(EINVAL, "%zu bytes at %p are no range to register", source->len,
			      source->addr);
	err = region_new(ep, source, &region);
	if (err)
		return err;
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
	const struct source source = { .addr = addr, .len = len, .flags = flags };

	return register_for_caller(ep, &source, flags, region);
}

int dvl_register_dmabuf(struct dvl_endpoint *ep, int fd, uint64_t offset, void *addr, size_t len,
			uint32_t flags, struct dvl_region **region)
{
	const struct source source = { addr, len, flags | KEY_DEVICE, fd, offset };

	if (!ep->nic || !(ep->nic->caps & DV_CAN_READ))
		return refuse(EOPNOTSUPP, "device memory needs a NIC that has RDMA read");
	return register_for_caller(ep, &source, flags, region);
}

int dvl_deregister(struct dvl_endpoint *ep, struct dvl_region *region)
{
	if (region->users)
		return refuse(EBUSY, "operations that have not completed use the region");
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

int check_buffer(const void *buf, size_t len, const struct dvl_region *region, bool written)
{
	if (!len)
		return 0;
	if (!buf)
		return refuse(EINVAL, "a buffer of %zu bytes is NULL", len);
	if (region && !region_holds(region, buf, len))
		return refuse(EINVAL, "%zu bytes at %p are outside their region, %zu bytes at %p",
			      len, buf, (size_t)region->key.len, (void *)region->key.base);
	if (region && written && region->key.flags & DVL_READ_ONLY)
		return refuse(EINVAL, "the region of the buffer at %p is DVL_READ_ONLY", buf);
	return 0;
}
