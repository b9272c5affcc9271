/* SPDX-License-Identifier: BSD-2-Clause */
/* A domain: the scope of regions, and of the lock. */
#include <sys/random.h>

#include "endpoint.h"

void domain_count_user(struct domain *domain, int change)
{
	domain_lock(domain);
	domain->users += change;
	domain_unlock(domain);
}

int domain_release(struct domain *domain, const size_t *bound_count, const char *what)
{
	int err = 0;

	domain_lock(domain);
	if (*bound_count)
		err = reject(-FI_EBUSY, "the %s is still bound to %zu endpoints", what,
			     *bound_count);
	else
		domain->users--;
	domain_unlock(domain);
	return err;
}

static int domain_close(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	if (domain->users)
		return reject(-FI_EBUSY, "the domain still has %u open objects", domain->users);
	domain->fabric->users--;
	pthread_mutex_destroy(&domain->lock);
	for (size_t i = 0; i < domain->region_slots; i++)
		free(domain->regions[i]);
	free(domain->regions);
	free(domain);
	return 0;
}

/* No call of ours ends later than it returns, so an EQ has nothing to hear from a domain. */
static int domain_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	if (!other || other->fclass != FI_CLASS_EQ)
		return reject(-FI_EINVAL, "only an EQ can be bound to a domain");
	return flags ? reject_flags(flags, 0) : 0;
}

static int open_endpoint_with_flags(struct fid_domain *domain, struct fi_info *info,
				    struct fid_ep **out, uint64_t flags, void *context)
{
	return flags ? reject_flags(flags, 0) : endpoint_open(domain, info, out, context);
}

static struct fi_ops domain_fid_ops = FID_OPS(domain_close, domain_bind, UNSUPPORTED);

static struct fi_ops_domain domain_ops = {
	.size = END_OF(struct fi_ops_domain, endpoint2),
	.av_open = av_open,
	.cq_open = cq_open,
	.endpoint = endpoint_open,
	.scalable_ep = UNSUPPORTED,
	.cntr_open = counter_open,
	.poll_open = UNSUPPORTED,
	.stx_ctx = UNSUPPORTED,
	.srx_ctx = UNSUPPORTED,
	.query_atomic = query_atomic,
	.query_collective = UNSUPPORTED,
	.endpoint2 = open_endpoint_with_flags,
};

bool is_our_domain(const struct fid_domain *domain)
{
	return domain->ops == &domain_ops;
}

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		void *context)
{
	const struct fi_domain_attr *attr = info ? info->domain_attr : NULL;
	struct domain *domain;
	uint32_t first_key;

	if (!attr || !out)
		return reject(-FI_EINVAL, "a domain needs an fi_info from fi_getinfo()");
	if (!info_fits_domain(attr))
		return reject(-FI_EINVAL, "%s", own_error()->text);
	/* So that a key of one domain is unlikely to open anything in another. */
	if (getrandom(&first_key, sizeof(first_key), 0) < 0)
		return reject(-FI_EIO, "cannot draw a random number");
	domain = calloc(1, sizeof(*domain));
	if (!domain)
		return reject_memory();
	domain->fid = (struct fid_domain){ .fid = { FI_CLASS_DOMAIN, context, &domain_fid_ops },
					   .ops = &domain_ops,
					   .mr = &mr_ops };
	domain->fabric = (struct fabric *)fabric;
	domain->fabric->users++;
	domain->thread_safe = attr->threading != FI_THREAD_DOMAIN;
	domain->key_serial = first_key;
	pthread_mutex_init(&domain->lock, NULL);
	list_init(&domain->sleepers);
	list_init(&domain->endpoints);
	*out = &domain->fid;
	return 0;
}
