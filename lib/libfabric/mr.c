/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory regions. They belong to the domain, and so may be older than any endpoint, and outlive
 * all. dvlink has them for as long as one endpoint is open.
 */
#include "endpoint.h"

#define ALL_ACCESS (FI_SEND | FI_RECV | MEMORY_MODIFIERS)
#define WRITING_ACCESS (FI_RECV | FI_READ | FI_REMOTE_WRITE)

struct region *region_find(const struct domain *domain, uint64_t key)
{
	struct region *region =
		key_index(key) < domain->region_slots ? domain->regions[key_index(key)] : NULL;

	return region && key && region->fid.key == key ? region : NULL;
}

bool region_holds(const struct region *region, uint64_t address, size_t len)
{
	const uint64_t offset = address - (uintptr_t)region->start;

	return offset <= region->len && len <= region->len - offset;
}

/*
 * A descriptor only saves work, and without FI_MR_LOCAL a program may pass anything for one. So it
 * is the key, which can be looked up, and not a pointer.
 */
static struct dvl_region *registration_of(const struct domain *domain, const void *descriptor,
					  const struct iovec *iov, bool written)
{
	const struct region *region = region_find(domain, (uintptr_t)descriptor);

	if (!region || !region_holds(region, (uintptr_t)iov->iov_base, iov->iov_len) ||
	    (written && !(region->access & WRITING_ACCESS)))
		return NULL;
	return region->registered;
}

int buffers_from_iov(struct buffers *buffers, const struct domain *domain, const struct iovec *iov,
		     void *const *descriptors, size_t count, bool written)
{
	if (count > IOV_LIMIT)
		return reject(-FI_EINVAL, "%zu buffers are given, and iov_limit is %d", count,
			      IOV_LIMIT);
	if (count && !iov)
		return reject(-FI_EINVAL, "the list of %zu buffers is NULL", count);
	buffers->count = buffers->len = 0;
	for (size_t i = 0; i < count; i++) {
		if (!iov[i].iov_len)
			continue;
		if (!iov[i].iov_base)
			return reject(-FI_EINVAL, "a buffer of %zu bytes is NULL", iov[i].iov_len);
		if (iov[i].iov_len > MAX_MESSAGE_SIZE - buffers->len)
			return reject(-FI_EMSGSIZE, "a buffer of %zu bytes exceeds max_msg_size",
				      iov[i].iov_len);
		buffers->len += iov[i].iov_len;
		buffers->at[buffers->count++] =
			(struct dvl_local){ iov[i].iov_base, iov[i].iov_len,
					    descriptors ? registration_of(domain, descriptors[i],
									  &iov[i], written)
							: NULL };
	}
	return 0;
}

void buffers_gather(const struct buffers *buffers, uint8_t *to)
{
	for (size_t i = 0; i < buffers->count; i++)
		to = mempcpy(to, buffers->at[i].addr, buffers->at[i].len);
}

static int register_with(struct dvl_endpoint *link, struct region *region)
{
	const uint32_t flags = (region->access & FI_REMOTE_WRITE ? DVL_ALLOW_PUT : 0) |
			       (region->access & FI_REMOTE_READ ? DVL_ALLOW_GET : 0) |
			       (region->access & WRITING_ACCESS ? 0 : DVL_READ_ONLY);
	int err;

	if (!link || !region->len)
		return 0;
	err = dvl_register(link, region->start, region->len, flags, &region->registered);
	/* Open MPI asks for every access to the source of a put, even if that is constant. */
	if (err == -EFAULT && region->access & WRITING_ACCESS &&
	    region->access & ~WRITING_ACCESS & ALL_ACCESS) {
		region->access &= ~WRITING_ACCESS;
		return register_with(link, region);
	}
	return err ? reject_as_link(err) : 0;
}

int regions_register(struct domain *domain, struct dvl_endpoint *link)
{
	int err = 0;

	for (size_t i = 0; !err && i < domain->region_slots; i++)
		if (domain->regions[i]->fid.key)
			err = register_with(link, domain->regions[i]);
	return err;
}

void regions_forget(struct domain *domain)
{
	for (size_t i = 0; i < domain->region_slots; i++)
		domain->regions[i]->registered = NULL;
}

/*
 * MPICH asks for FI_THREAD_DOMAIN, and yet registers from several threads while others poll. So
 * whoever changes a region, or serves a peer from it, always locks. Posts look descriptors up
 * without the lock, so the table never moves, and a closed region stays in it with the key 0.
 */
static void regions_lock(struct domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

static void regions_unlock(struct domain *domain)
{
	if (domain->thread_safe)
		domain_unlock(domain);
	else
		pthread_mutex_unlock(&domain->lock);
}

static int region_close(struct fid *fid)
{
	struct region *region = (struct region *)fid;
	struct domain *domain = region->domain;
	const size_t index = key_index(region->fid.key);
	int err = 0;

	regions_lock(domain);
	if (region->registered)
		err = dvl_deregister(any_link(domain), region->registered);
	if (!err) {
		region->fid.key = 0;
		domain->first_free_slot = MIN(domain->first_free_slot, index);
		domain->users--;
	}
	regions_unlock(domain);
	return err ? reject_as_link(err) : 0;
}

/* A region serves every endpoint from the start, but some programs bind and enable it anyway. */
static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (!other || other->fclass != FI_CLASS_EP)
		return reject(-FI_ENOSYS,
			      "a region counts no accesses: FI_RMA_EVENT is not offered");
	return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
	return command == FI_ENABLE ? 0 : -FI_ENOSYS;
}

static struct fi_ops region_fid_ops = FID_OPS(region_close, region_bind, region_control);

static struct region *free_slot(struct domain *domain)
{
	size_t index = domain->first_free_slot;

	while (index < domain->region_slots && domain->regions[index]->fid.key)
		index++;
	domain->first_free_slot = index;
	if (index < domain->region_slots)
		return domain->regions[index];
	/* Only the pages that are used take memory. */
	domain->regions = domain->regions ?: calloc(MAX_REGIONS, sizeof(void *));
	if (!domain->regions || index == MAX_REGIONS ||
	    !(domain->regions[index] = calloc(1, sizeof(struct region))))
		return NULL;
	__atomic_store_n(&domain->region_slots, index + 1, __ATOMIC_RELEASE);
	return domain->regions[index];
}

static int add_region(struct domain *domain, struct region *wanted, struct fid_mr **out)
{
	struct region *region = free_slot(domain);
	int err;

	if (domain->first_free_slot == MAX_REGIONS)
		return reject(-FI_ENOSPC, "the domain has its limit of %d regions", MAX_REGIONS);
	err = region ? register_with(any_link(domain), wanted) : reject_memory();
	if (err)
		return err;
	*region = *wanted;
	region->fid.key = ++domain->key_serial * MAX_REGIONS + domain->first_free_slot;
	region->fid.mem_desc = (void *)region->fid.key;
	domain->users++;
	*out = &region->fid;
	return 0;
}

static int register_buffer(struct fid *fid, const void *buf, size_t len, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **out, void *context)
{
	struct domain *domain = (struct domain *)fid;
	struct region wanted = { .fid.fid = { FI_CLASS_MR, context, &region_fid_ops },
				 .domain = domain,
				 .start = (uint8_t *)buf,
				 .len = len,
				 .access = access };
	int err;

	if (flags)
		return reject_flags(flags, 0);
	/* Programs also pass the kinds of operation, which add nothing. */
	if (access & ~(ALL_ACCESS | MESSAGE_CAPS | MEMORY_CAPS) || offset || !out)
		return reject(-FI_EINVAL, "the access %#llx or the offset %llu is not valid",
			      access & ~0ULL, offset & ~0ULL);
	if ((!buf && len) || len > UINTPTR_MAX - (uintptr_t)buf)
		return reject(-FI_EINVAL, "%zu bytes at %p are no range to register", len, buf);
	regions_lock(domain);
	err = add_region(domain, &wanted, out);
	regions_unlock(domain);
	return err;
}

static int register_iov(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			uint64_t offset, uint64_t requested_key, uint64_t flags,
			struct fid_mr **out, void *context)
{
	if (count != 1 || !iov)
		return reject(-FI_EINVAL, "%zu buffers are given, and mr_iov_limit is 1", count);
	return register_buffer(fid, iov->iov_base, iov->iov_len, access, offset, requested_key,
			       flags, out, context);
}

/* Without FI_HMEM, attr->iface means nothing, and an old program's struct ends before it. */
static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			 struct fid_mr **out)
{
	if (!attr)
		return reject(-FI_EINVAL, "the attributes of a region are NULL");
	if (flags)
		return reject_flags(flags, 0);
	return register_iov(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			    attr->requested_key, flags, out, attr->context);
}

struct fi_ops_mr mr_ops = {
	.size = sizeof(mr_ops),
	.reg = register_buffer,
	.regv = register_iov,
	.regattr = register_attr,
};
