/* SPDX-License-Identifier: BSD-2-Clause */
/* The kinds of QP, and the steps from RESET to ready for each. */
#include "qp_states.h"

#include "port.h"
#include "util.h"
#include "verb_error.h"

#define ON_PORT (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PATH (IBV_QP_AV | IBV_QP_PATH_MTU)
#define CONNECTION (PATH | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RETRIES                                                                 \
	(IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

enum {
	RNR_RETRY_FOR_EVER = 7
};

static const struct {
	const char *name;
	int init, rtr, rts;
} kinds[] = {
	[QP_SRD] = { "SRD", ON_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY },
	[QP_UD] = { "UD", ON_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
	[QP_RC] = { "RC", ON_PORT | IBV_QP_ACCESS_FLAGS,
		    CONNECTION | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER, RETRIES },
	[QP_UC] = { "UC", ON_PORT | IBV_QP_ACCESS_FLAGS, CONNECTION, IBV_QP_SQ_PSN },
	[QP_DCI] = { "DCI", ON_PORT, PATH, RETRIES },
	[QP_DCT] = { "DCT", ON_PORT | IBV_QP_ACCESS_FLAGS, PATH | IBV_QP_MIN_RNR_TIMER, 0 },
};

const char *qp_kind_name(enum qp_kind kind)
{
	return kinds[kind].name;
}

int find_qp_kind(const struct ibv_qp *qp, bool on_efa, enum qp_kind *kind)
{
	switch (qp->qp_type) {
	case IBV_QPT_UD:
		*kind = QP_UD;
		return 0;
	case IBV_QPT_RC:
		*kind = QP_RC;
		return 0;
	case IBV_QPT_UC:
		*kind = QP_UC;
		return 0;
	case IBV_QPT_DRIVER:
		if (on_efa)
			*kind = QP_SRD;
		else
			*kind = qp->srq ? QP_DCT : QP_DCI;
		return 0;
	default:
		return refuse(-EOPNOTSUPP, "QP %u has type %d; use SRD, UD, RC, UC or DC",
			      qp->qp_num, qp->qp_type);
	}
}

int stop_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };
	return try_verb(ibv_modify_qp(qp, &attr, IBV_QP_STATE), "move the QP to RESET");
}

/*
 * The kernel holds a DCI to the card's read depth for DC. That may be below the one for RC which
 * ibv_query_device() reports, and only DEVX can ask for it.
 */
static int modify_qp(struct ibv_qp *qp, enum qp_kind kind, struct ibv_qp_attr *attr, int mask)
{
	int err;

	while ((err = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask)) == EINVAL && kind == QP_DCI &&
	       mask & IBV_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > 1)
		attr->max_rd_atomic /= 2;
	return err;
}

int start_qp(struct ibv_qp *qp, enum qp_kind kind, const struct ibv_qp_attr *settings,
	     enum ibv_qp_state goal)
{
	struct {
		int mask;
		const char *action;
	} steps[] = {
		[IBV_QPS_INIT] = { kinds[kind].init, "move the QP to INIT" },
		[IBV_QPS_RTR] = { kinds[kind].rtr, "make the QP ready to receive" },
		[IBV_QPS_RTS] = { kinds[kind].rts, "make the QP ready to send" },
	};
	struct ibv_qp_attr attr = *settings;

	/* This is SRD's default, and the first EFA devices take no setting at all. */
	if (kind == QP_SRD && attr.rnr_retry == RNR_RETRY_FOR_EVER)
		steps[IBV_QPS_RTS].mask &= ~IBV_QP_RNR_RETRY;
	for (attr.qp_state = qp->state + 1; attr.qp_state <= MIN(goal, IBV_QPS_RTS);
	     attr.qp_state++) {
		int err = try_verb(modify_qp(qp, kind, &attr, steps[attr.qp_state].mask),
				   steps[attr.qp_state].action);

		if (err)
			return err;
	}
	return 0;
}

/* The kernel returns no path for a DCI. Any from its port will do, as each WQE brings its own. */
static int rebuild_path(struct ibv_qp *qp, struct ibv_qp_attr *settings)
{
	struct dv_queues_attr wanted = { .port = settings->port_num };
	union ibv_gid gid;
	struct port port;
	const int err =
		read_port_settings(&wanted, &gid) ?: choose_port(qp->context, &wanted, &port);

	if (!err)
		settings->ah_attr = path_to_own_port(&port);
	return err;
}

int query_qp_settings(struct ibv_qp *qp, enum qp_kind kind, struct ibv_qp_attr *settings)
{
	int mask = IBV_QP_STATE | kinds[kind].init | kinds[kind].rtr | kinds[kind].rts;
	struct ibv_qp_init_attr init;
	int err = try_verb(ibv_query_qp(qp, settings, mask, &init), "query the QP");

	if (err)
		return err;
	/* The two ends of a connection have counted differently, but can agree on this. */
	settings->sq_psn = settings->rq_psn = 0;
	return kind == QP_DCI ? rebuild_path(qp, settings) : 0;
}
