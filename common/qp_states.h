/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps from RESET to ready for each kind of QP. Calls return 0, or -errno with a text. */
#ifndef COMMON_QP_STATES_H
#define COMMON_QP_STATES_H

#include <stdbool.h>

#include <infiniband/verbs.h>

enum qp_kind {
	QP_SRD,
	QP_UD,
	QP_RC,
	QP_UC,
	QP_DCI,
	QP_DCT
};

/* SRD and DC share one QP type, so it takes @on_efa to tell them apart. */
int find_qp_kind(const struct ibv_qp *qp, bool on_efa, enum qp_kind *kind);
const char *qp_kind_name(enum qp_kind kind);
/* Move the QP to RESET. */
int stop_qp(struct ibv_qp *qp);
/* Step from the QP's state up to @goal. Each step takes the fields of @settings that it needs. */
int start_qp(struct ibv_qp *qp, enum qp_kind kind, const struct ibv_qp_attr *settings,
	     enum ibv_qp_state goal);
/* What start_qp() needs to bring a QP back to where it is. */
int query_qp_settings(struct ibv_qp *qp, enum qp_kind kind, struct ibv_qp_attr *settings);

#endif
