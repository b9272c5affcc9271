/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs objects behind a struct dv_queues. */
#ifndef DIRECT_QUEUES_H
#define DIRECT_QUEUES_H

#include "create.h"

enum {
	ADDRESS_VERSION = 1
};

struct dv_queues_state {
	struct provider provider;
	struct ibv_pd *pd;
	struct ibv_td *td; /* these two give an mlx5 QP a register of its own */
	struct ibv_pd *parent;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp; /* with DC, the initiator */
	struct ibv_srq *srq;
	struct ibv_qp *dct;
	enum qp_kind kind;	     /* of @qp */
	struct ibv_qp_attr settings; /* its path leads to our own port until RC connects */
	uint32_t flags;		     /* DV_CREATE_* */
	bool roce;
	bool connected;
};

/* Tells dv_sq_reset() how the QP was made ready to send. */
static inline void keep_settings(struct dv_queues *queues, const struct ibv_qp_attr *settings)
{
	if (!queues->sq.pending.state)
		return;
	queues->sq.pending.state->settings = *settings;
	queues->sq.pending.state->settings_are_ours = true;
}

/* peer.c: fills the address, but for its QP number, and the settings of the QPs. */
int describe_port(struct dv_queues *queues, const struct dv_queues_attr *attr);

/* shared_ah.c */
int get_ah(struct ibv_pd *pd, struct ibv_ah_attr *path, bool efa, struct dv_shared_ah **handle);
struct ibv_ah *verbs_ah(const struct dv_shared_ah *handle);
void put_ah(struct dv_shared_ah *handle);

#endif
