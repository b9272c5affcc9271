/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The kernel commands that both NICs use. Each sends what libibverbs' own command layer would,
 * fills in the public struct, and returns 0, or an errno with a text. Those without the prefix are
 * whole verbs, which also allocate or free the object.
 */
#ifndef PROVIDERS_CMD_H
#define PROVIDERS_CMD_H

#include <providers/common/uverbs.h>

/* cmd_device.c */

int cmd_get_context(struct ibv_context *context, const struct udata *udata);
/* The same without a text, for a caller that has another request to try. */
int try_get_context(struct ibv_context *context, const struct udata *udata);
/*
 * Fills attr up to size, fw_ver aside, which each NIC formats from *fw_ver in its own way. A size
 * of just orig_attr takes the basic command, which carries no udata.
 */
int cmd_query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		     struct ibv_device_attr_ex *attr, size_t size, uint64_t *fw_ver,
		     const struct udata *udata);
int cmd_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
int cmd_query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed);

/* cmd_memory.c */

int cmd_alloc_pd(struct ibv_context *context, struct ibv_pd *pd, const struct udata *udata);
int cmd_dealloc_pd(struct ibv_pd *pd);
int cmd_reg_mr(struct ibv_pd *pd, struct provider_mr *mr, void *addr, size_t length, uint64_t iova,
	       int access);
int cmd_dereg_mr(struct ibv_mr *mr);
VERB_TYPE(reg_mr) reg_mr;
VERB_TYPE(reg_mr_ex) reg_mr_ex;
VERB_TYPE(reg_dmabuf_mr) reg_dmabuf_mr;
VERB_TYPE(dereg_mr) dereg_mr;
struct ibv_mr *reg_dmabuf_mr_with(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				  int fd, int access, const struct udata *udata);

/* cmd_cq.c */

struct cq_request {
	uint32_t entries;
	struct ibv_comp_channel *channel;
	uint32_t vector;
	uint32_t flags;		/* IB_UVERBS_CQ_FLAGS_* */
	bool flags_dispensable; /* if the kernel has only write(), drop them and go on */
	/* The ring, if it is the caller's. */
	bool in_dmabuf;
	int fd;
	uint64_t offset, length;
};

int cmd_create_cq(struct ibv_context *context, struct ibv_cq *cq, const struct cq_request *request,
		  const struct udata *udata);
/* By the provider's create_cq_ex. */
VERB_TYPE(create_cq) create_basic_cq;

static inline uint32_t cq_flags_of(const struct ibv_cq_init_attr_ex *attr)
{
	return attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
}

/* Blocks until the CQ's events have been acknowledged. */
int cmd_destroy_cq(struct ibv_cq *cq);

/* cmd_qp.c */

/* xrcd_handle is for IBV_QPT_XRC_RECV. attr->cap receives the kernel's reply. */
int cmd_create_qp(struct ibv_context *context, struct ibv_qp *qp, struct ibv_qp_init_attr_ex *attr,
		  uint32_t xrcd_handle, const struct udata *udata);
/* What ibv_create_qp() asks for, in the terms of ibv_create_qp_ex(). */
struct ibv_qp_init_attr_ex extend_qp_attr(struct ibv_pd *pd, const struct ibv_qp_init_attr *attr);
/* The part of the request that the basic and the extended command share. */
void encode_modify_qp(struct ib_uverbs_modify_qp *request, const struct ibv_qp *qp,
		      const struct ibv_qp_attr *attr, int mask);
/* The text for a refused modify, by either command. Returns err. */
int modify_qp_result(int err, const struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
int cmd_modify_qp(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask);
int cmd_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
		 struct ibv_qp_init_attr *init_attr);
/* Blocks until the QP's events have been acknowledged. */
int cmd_destroy_qp(struct ibv_qp *qp);
const char *qp_state_name(enum ibv_qp_state state);

int cmd_create_ah(struct ibv_pd *pd, struct ibv_ah *ah, const struct ibv_ah_attr *attr,
		  const struct udata *udata);
int cmd_destroy_ah(struct ibv_ah *ah);

/* cmd_counter.c */

VERB_TYPE(query_comp_cntr_caps) cmd_query_counter_caps;
int cmd_create_counter(struct ibv_context *context, struct recent_comp_cntr *counter,
		       const struct udata *udata);
int cmd_modify_counter(struct recent_comp_cntr *counter, enum uapi_cntr_entry entry,
		       enum uapi_cntr_modify how, uint64_t value);
VERB_TYPE(qp_attach_comp_cntr) cmd_attach_counter;
VERB_TYPE(destroy_comp_cntr) destroy_counter;

#endif
