/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and the thread and parent domains that the kernel knows nothing of. */
#ifndef PROVIDERS_DOMAIN_H
#define PROVIDERS_DOMAIN_H

#include <providers/common/cmd.h>

/* The first member of a provider's thread domain. */
struct provider_td {
	struct ibv_td ibv;
	uint32_t users; /* parent domains */
};

/* A protection domain, or a parent domain that wraps one. */
struct provider_pd {
	struct ibv_pd ibv;
	uint32_t number; /* the device's */
	uint32_t users;	 /* parent domains; for a parent domain, queues */

	struct provider_pd *wrapped;
	struct provider_td *td;
	void *(*alloc)(struct ibv_pd *pd, void *cookie, size_t size, size_t alignment,
		       uint64_t resource);
	void (*free)(struct ibv_pd *pd, void *cookie, void *memory, uint64_t resource);
	void *cookie;
};

static inline struct provider_pd *to_pd(struct ibv_pd *pd)
{
	return (struct provider_pd *)pd;
}

/* The caller takes the number from the reply in @udata. */
struct provider_pd *new_pd(struct ibv_context *context, const struct udata *udata);
/* These two free a parent domain too. */
int dealloc_pd(struct ibv_pd *pd);
void unimport_pd(struct ibv_pd *pd);
/* A thread domain of @size bytes. @err is for a comp_mask that is not 0. */
void *new_td(struct ibv_context *context, const struct ibv_td_init_attr *attr, size_t size,
	     int err);
int dealloc_td(struct ibv_td *td);

/* The NICs differ in the comp_mask bits that they support, and in the errno for any other. */
struct ibv_pd *new_parent_domain(const struct ibv_parent_domain_init_attr *attr, uint32_t supported,
				 int err);
int check_cq_parent(const struct ibv_cq_init_attr_ex *attr);

/* Keeps a parent domain alive for a queue, and returns it. Both ignore NULL and a plain PD. */
struct provider_pd *parent_hold(struct ibv_pd *pd);
void parent_release(struct provider_pd *parent);

#endif
