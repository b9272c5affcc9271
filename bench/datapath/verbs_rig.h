/* SPDX-License-Identifier: BSD-2-Clause */
/* The queues of the stock and verbs paths, on whichever provider is loaded. */
#ifndef BENCH_VERBS_RIG_H
#define BENCH_VERBS_RIG_H

#include <infiniband/mlx5dv.h>

#include "device.h"

struct verbs_job {
	struct ibv_sge from;
	uint64_t to;
	struct ibv_ah *ah;
	uint32_t rkey, qpn;
};

struct verbs_receiver {
	struct ibv_cq_ex *cq; /* NULL if it completes to the senders' */
	struct ibv_srq *srq;  /* of a DCT */
	struct ibv_qp *qp;
};

struct verbs_rig {
	struct rig rig;
	struct verbs_device device;
	struct ibv_td *td;
	struct ibv_pd *domain; /* the PD, or with a thread domain their parent */
	struct ibv_cq_ex *send_cq;
	struct ibv_ah *ah;
	struct mlx5dv_qp_ex *dci; /* the lone sender, if it is one */
	struct verbs_job job[MOST_OPS];
	uint32_t qp_count, receiver_count;
	struct verbs_receiver receiver[MOST_PEERS]; /* on RC they are all the same */
	struct ibv_qp *qp[MOST_SENDERS];	    /* each of many talks to itself */
};

struct rig *verbs_open(const struct setup *setup);
void verbs_close(struct rig *rig);
step_fn verbs_add_qps;

#endif
