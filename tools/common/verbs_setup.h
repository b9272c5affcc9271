/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Plain verbs set-up on either NIC and either provider, for the tools and the benchmark. They do
 * not link libefa, since that would choose the provider. Calls that return an int give 0, or a
 * negative errno with its text in setup_error().
 */
#ifndef TOOLS_VERBS_SETUP_H
#define TOOLS_VERBS_SETUP_H

#include <stdbool.h>

#include <infiniband/verbs.h>

#include <common/provider_ext.h>

enum {
	SETUP_QKEY = 0x11
};

struct verbs_device {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_ah_attr path; /* to its own port */
	uint64_t operations;	 /* of its reliable QPs */
};

const char *setup_error(void);

/* The device @name, or the first if NULL. It fails if the wrong provider serves the device. */
int open_verbs_context(struct ibv_context **context, const char *name, bool stock);
/* The same, with @memory registered for all that the device can do. A failure leaves nothing. */
int open_verbs_device(struct verbs_device *device, const char *name, bool stock, void *memory,
		      size_t size);
void close_verbs_device(struct verbs_device *device);

/* A function of the provider that serves @context; NULL if it has none of that name. */
#define PROVIDER_FUNCTION(context, name) ((typeof(&(name)))provider_symbol(context, #name))
void *provider_symbol(struct ibv_context *context, const char *name);
/* The file that serves @context. */
const char *provider_file(struct ibv_context *context);
/* NULL unless the provider is ours. */
const struct dv_provider_ext *provider_extension(struct ibv_context *context);
bool is_efa(struct ibv_context *context);

/* The IBV_QP_EX_WITH_* operations of the device's reliable QPs. */
uint64_t reliable_operations(struct ibv_context *context);
/* A UD QP with one SGE. With @operations, it also has the ibv_wr_* calls. */
struct ibv_qp_init_attr_ex usual_qp_attr(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth,
					 uint32_t max_inline, uint64_t operations);
/* Creates it as SRD on EFA, and as RC elsewhere. */
struct ibv_qp *create_reliable_qp(struct ibv_qp_init_attr_ex *attr);
/* The path that leads to our own port. */
int path_to_self(struct ibv_context *context, struct ibv_ah_attr *path);
/* Settings for start_qp() that suit every kind of QP. Datagram QPs ignore both arguments. */
struct ibv_qp_attr usual_qp_settings(const struct ibv_ah_attr *path, uint32_t peer_qpn);
/* Makes @qp ready with those. */
int connect_qp(struct ibv_qp *qp, const struct ibv_ah_attr *path, uint32_t peer_qpn);

#endif
