/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plain verbs set-up on either NIC and either provider, for the tools and the benchmark. They do
 * not link libefa, since that would choose the provider.
 */
#ifndef TOOLS_VERBS_SETUP_H
#define TOOLS_VERBS_SETUP_H

#include <stdbool.h>

#include <infiniband/verbs.h>

#include <common/provider_ext.h>

enum {
	SETUP_QKEY = 0x11
};

/* The file that serves @context. */
const char *provider_file(struct ibv_context *context);
/* NULL unless the provider is ours. */
const struct dv_provider_ext *provider_extension(struct ibv_context *context);
bool is_efa(struct ibv_context *context);

/* The IBV_QP_EX_WITH_* operations of the device's reliable QPs. */
uint64_t reliable_operations(struct ibv_context *context);
/* SRD on EFA, RC elsewhere. */
struct ibv_qp *create_reliable_qp(struct ibv_qp_init_attr_ex *attr);
/* The path that leads to our own first port. Returns 0 or an errno, as does connect_qp(). */
int path_to_self(struct ibv_context *context, struct ibv_ah_attr *path);
/* Brings an SRD, UD or RC QP to RTS. Only RC uses @path and @peer_qpn. */
int connect_qp(struct ibv_qp *qp, const struct ibv_ah_attr *path, uint32_t peer_qpn);

#endif
