/* SPDX-License-Identifier: BSD-2-Clause */
/* The EFA provider's context and its plain objects. CQs are in cq.h, QPs in qp.h. */
#ifndef EFA_EFA_H
#define EFA_EFA_H

#include <dverbs/hw/efa_decode.h>
#include <dverbs/hw/efa_encode.h>
#include <infiniband/efadv.h>
#include <uapi/efa.h>

#include <providers/common/datapath.h>
#include <providers/common/domain.h>

#include "verbs.h"

struct efa_limits {
	uint32_t send_sge, recv_sge, rdma_sge;
	uint32_t inline_bytes, wide_inline_bytes;
	uint32_t send_depth, wide_send_depth;
	uint32_t recv_descriptors;
};

struct efa_context {
	struct provider_context base;
	struct uapi_efa_context_resp setup;
	struct uapi_efa_device_resp device;
	struct efa_limits reported; /* by the device */
	struct efa_limits limits;   /* as far as the formats hold them too */
	/* The bits that tell the numbers of live QPs apart. */
	uint32_t qpn_mask;
	/* For each value of those bits, how many times a QP has started afresh with it. */
	uint16_t *generations;
};

struct efa_ah {
	struct ibv_ah ibv;
	uint16_t number;
};

static inline struct efa_context *efa_context_of(struct ibv_context *context)
{
	return CONTAINER_OF(context, struct efa_context, base.ibv);
}

static inline uint16_t efa_ah_number(const struct ibv_ah *ah)
{
	return ((const struct efa_ah *)ah)->number;
}

/* capability is a UAPI_EFA_CAP_ bit. */
static inline bool efa_has(const struct efa_context *context, uint32_t capability)
{
	return context->device.caps & capability;
}

/* Rings are sized in powers of two, and even a request for nothing gets one entry. */
static inline uint32_t efa_ring_entries(uint32_t wanted)
{
	return round_up_pow2(MAX(wanted, 1));
}

/* device.c */

extern const struct efa_limits efa_format_limits;
void efa_describe_device(const struct efa_context *context, struct efadv_device_attr *attr);

/* mapping.c */

/* The mapping of one register or ring. All zeros is none. */
struct efa_mapping {
	void *pages;
	size_t size;
};

/* Returns the address of the byte at offset, or NULL with a text. */
void *efa_map(struct ibv_context *context, struct efa_mapping *mapping, uint64_t key, size_t offset,
	      size_t size, int protection, const char *what);
void efa_unmap(const struct efa_mapping *mapping);

/* mr.c and counter.c */

int efa_describe_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr);
struct recent_comp_cntr *efa_new_counter(struct ibv_context *context,
					 const struct recent_comp_cntr_init_attr *attr,
					 const struct efadv_comp_cntr_init_attr *efa_attr);

#endif
