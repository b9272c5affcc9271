/* SPDX-License-Identifier: BSD-2-Clause */
/* The EFA half of the differential driver: efa_objects.c makes things, efa_traffic.c uses them. */
#ifndef DIFFERENTIAL_EFA_H
#define DIFFERENTIAL_EFA_H

#include <infiniband/efadv.h>

#include "driver.h"

enum {
	CQ_COUNT = 3,
	CQ_DEPTH = 1024,
	QP_COUNT = 4,
	BUFFER_SIZE = 1 << 17,
	BUFFER_IOVA = 1 << 28,
	QKEY = 0x11223344,
	CURRENT_RELEASE = 65,
};

struct cq {
	struct ibv_cq *ibv;
	struct ibv_cq_ex *ex; /* NULL for a plain one */
	uint64_t wc_flags, efa_wc_flags;
	uint64_t completions;
};

struct qp {
	struct ibv_qp *ibv;
	struct ibv_qp_ex *ex; /* NULL for a plain one */
	struct ibv_qp_init_attr_ex attr;
	struct efadv_qp_init_attr efa_attr;
	struct ibv_mr *mr;
	uint64_t sends, receive_sges;
};

/*
 * The first QP lives for the whole run and gets most of the traffic, so that its counters wrap.
 * Those on the stranger PD hold no AH, and so learn their senders' GIDs.
 */
extern struct world {
	struct ibv_context *context;
	struct efadv_device_attr device;
	struct ibv_pd *pd, *threaded_pd, *stranger_pd;
	struct ibv_td *td;
	struct ibv_mr *mr, *stranger_mr;
	struct ibv_ah *ah;
	struct ibv_comp_channel *channel;
	struct cq cqs[CQ_COUNT];
	struct qp qps[QP_COUNT];
	uint8_t *buffer;
} world;

static inline bool device_has(uint32_t capability)
{
	return world.device.device_caps & capability;
}

static inline bool stock_is_current(void)
{
	return stock_release >= CURRENT_RELEASE;
}

/* efa_objects.c */

void choose_qp(struct qp *qp);
struct ibv_qp *create_qp(struct ibv_qp_init_attr_ex *attr, struct efadv_qp_init_attr *efa_attr,
			 uint32_t inlen);
void replace_qp(void);
void change_qp_state(void);

/* efa_attempts.c: calls that are as often invalid as not, and leave nothing behind. */

void attempt_query(void);
void attempt_cq(void);
void attempt_qp(void);
void attempt_memory(void);
void attempt_domain(void);
void attempt_counter(void);

/* efa_traffic.c */

void drain_cqs(void);
/* Empties the CQs, and logs only the completions of live QPs. */
void skip_leftovers(void);
void check_coverage(void);

#endif
