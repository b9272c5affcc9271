/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs objects behind a struct dv_queues. */
#ifndef DIRECT_QUEUES_H
#define DIRECT_QUEUES_H

#include "internal.h"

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
	enum qp_kind kind;	       /* of @qp */
	struct ibv_qp_attr settings;   /* its path leads to our own port */
	struct ibv_qp_attr connection; /* RC: the same, once it has a peer */
	uint32_t flags;		       /* DV_CREATE_* */
	bool roce;
	bool connected;
};

/* peer.c: fills the address, but for its QP number, and the settings of the QPs. */
int describe_port(struct dv_queues *queues, const struct dv_queues_attr *attr);

#endif
