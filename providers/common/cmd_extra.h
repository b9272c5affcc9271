/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Kernel commands that are the same for every driver, but that EFA has no use for. As in cmd.h,
 * each fills in the public struct and returns 0, or an errno with a text.
 */
#ifndef PROVIDERS_CMD_EXTRA_H
#define PROVIDERS_CMD_EXTRA_H

#include <providers/common/cmd.h>

/* cmd_memory.c: a dma-buf of the device pages at @mmap_offset. Returns its descriptor, or -1. */
int cmd_export_dmabuf(struct ibv_context *context, uint64_t mmap_offset);

/* cmd_srq.c */

struct provider_xrcd {
	struct ibv_xrcd ibv;
	uint32_t handle;
};

static inline uint32_t handle_of_xrcd(const struct ibv_xrcd *xrcd)
{
	return ((const struct provider_xrcd *)xrcd)->handle;
}

/* With an xrcd and its cq, the SRQ is an XRC one. sizes receives the kernel's reply. */
int cmd_create_srq(struct ibv_pd *pd, struct ibv_srq *srq, struct ibv_srq_attr *sizes,
		   struct ibv_xrcd *xrcd, struct ibv_cq *cq, const struct udata *udata);
int cmd_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask);
int cmd_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr);
/* Blocks until the SRQ's events have been acknowledged. */
int cmd_destroy_srq(struct ibv_srq *srq);
VERB_TYPE(open_xrcd) open_xrcd;
VERB_TYPE(close_xrcd) close_xrcd;

/* cmd_modify.c */

int cmd_resize_cq(struct ibv_cq *cq, uint32_t entries, const struct udata *udata);
int cmd_modify_cq(struct ibv_cq *cq, struct ibv_modify_cq_attr *attr);
int cmd_modify_qp_extended(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask,
			   const struct udata *udata);
int cmd_open_qp(struct ibv_context *context, struct ibv_qp *qp,
		const struct ibv_qp_open_attr *attr);
int cmd_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
int cmd_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
/* What cmd_get_context() does, for a file that another process opened. */
int cmd_query_context(struct ibv_context *context, const struct udata *udata);

/* cmd_keys.c */

VERB_TYPE(rereg_mr) cmd_rereg_mr;
VERB_TYPE(advise_mr) cmd_advise_mr;
VERB_TYPE(import_mr) import_mr;
VERB_TYPE(alloc_mw) alloc_mw;
VERB_TYPE(dealloc_mw) dealloc_mw;
int cmd_alloc_dm(struct ibv_context *context, struct ibv_dm *dm,
		 const struct ibv_alloc_dm_attr *attr, const struct udata *udata);
int cmd_free_dm(struct ibv_dm *dm);
VERB_TYPE(reg_dm_mr) reg_dm_mr;

#endif
