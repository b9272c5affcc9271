/* SPDX-License-Identifier: BSD-2-Clause */
/* Verbs QPs that each talk to themselves, on whichever provider is loaded. */
#ifndef BENCH_VERBS_RIG_H
#define BENCH_VERBS_RIG_H

#include "device.h"

struct verbs_rig {
	struct rig rig;
	struct device device;
	struct ibv_td *td;
	struct ibv_pd *domain; /* the PD, or with a thread domain their parent */
	struct ibv_cq_ex *send_cq, *recv_cq;
	struct ibv_ah *ah;
	uint32_t qp_count;
	struct ibv_qp *qp[MOST_SENDERS];
	struct ibv_wc polled[LAP + BATCH];
};

struct rig *verbs_open(const struct setup *setup);
void verbs_close(struct rig *rig);
step_fn verbs_add_qps;

#endif
