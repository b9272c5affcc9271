/* SPDX-License-Identifier: BSD-2-Clause */
/* Plugging into libibverbs. Only this module and ops.h know its private layouts. */
#ifndef PROVIDERS_LIBIBVERBS_H
#define PROVIDERS_LIBIBVERBS_H

#include <common/util.h>
#include <providers/common/ops.h>

struct pci_id {
	uint16_t vendor, device;
};

struct provider {
	const char *name;
	uint32_t driver_id;
	uint32_t kernel_abi;
	const struct pci_id *pci_ids; /* ends with zeros */
	const struct verbs_ops *ops;
	/* A process that imports one of these is left to the stock provider. Ends with NULL. */
	const char *const *stock_entry_points;
	/* Both take over cmd_fd by passing it to context_create(). import may be NULL. */
	struct ibv_context *(*open)(struct ibv_device *device, int cmd_fd);
	struct ibv_context *(*import)(struct ibv_device *device, int cmd_fd);
};

/* The first member of a provider's context. */
struct provider_context {
	/* libibverbs keeps a struct before the context, and releases add to its front. */
	char library_room[512];
	struct ibv_context ibv;
	bool imported;
	/* What the kernel turned out to lack; see uverbs.c. */
	bool no_ioctls;
	uint32_t missing_methods[32];
};

/* The first member of a provider's QP. libibverbs keeps a flag word behind its ibv_qp_ex. */
union provider_qp {
	struct ibv_qp ibv;
	struct ibv_qp_ex ex;
	char library_room[384];
};

enum mr_kind {
	MR_PLAIN,
	MR_NULL,
	MR_IMPORTED,
	MR_DMABUF,
};

/* The first member of a provider's MR. libibverbs reads all three on deregistration. */
struct provider_mr {
	struct ibv_mr ibv;
	enum mr_kind kind;
	int access;
};

static inline struct provider_context *to_provider_context(struct ibv_context *context)
{
	return CONTAINER_OF(context, struct provider_context, ibv);
}

/*
 * Call from the library's constructor. On a libibverbs whose layouts cannot be vouched for, it
 * prints one line and leaves the devices to the stock provider.
 */
void provider_register(const struct provider *provider);
extern const struct provider *this_provider;
/* An address in the libibverbs that we are plugged into. */
const void *libibverbs_address(void);
bool provider_owns(const struct ibv_device *device);
/* An address in the library that serves the device. */
const void *provider_of(const struct ibv_device *device);

/* A zeroed context of size bytes with the provider's ops set. Closes cmd_fd if it fails. */
void *context_create(struct ibv_device *device, int cmd_fd, size_t size);
/* Closes the context's files and frees it. */
void context_destroy(struct ibv_context *context);
void context_set_core_support(struct ibv_context *context, uint64_t core_support);

/* What libibverbs does after its own create calls, for a CQ that a dv call made. */
void cq_init_public(struct ibv_cq *cq, struct ibv_comp_channel *channel, void *cq_context);

/* Let ibv_qp_to_qp_ex() succeed. */
void qp_mark_extended(union provider_qp *qp);

/* How much of an ibv_port_attr the query_port op may write. */
size_t port_attr_size(void);

#endif
