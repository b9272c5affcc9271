/* SPDX-License-Identifier: BSD-2-Clause */
/* The state machine of a queue pair, and its attributes. */
#include <uverbs/commands.h>

#include <string.h>

#define STEP(from, to) (IBV_QPS_##from << 4 | IBV_QPS_##to)

/* The attributes that a step needs, and those that it also takes. */
struct rule {
	uint32_t required;
	uint32_t optional;
};

/* What the rules depend on. */
struct transport {
	bool connected;
	bool reliable;
	bool requests; /* it may issue reads and atomics */
	bool responds; /* it may serve them */
};

static uint32_t when(bool condition, uint32_t attributes)
{
	return condition ? attributes : 0;
}

static uint32_t retry_attributes(struct transport is)
{
	return when(is.reliable, IBV_QP_TIMEOUT) |
	       when(is.requests, IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

static uint32_t responder_attributes(struct transport is)
{
	return when(is.responds, IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static bool find_rule(struct transport is, unsigned int step, struct rule *rule)
{
	uint32_t admission = is.connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY;
	uint32_t migration = when(is.connected, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
	uint32_t running =
		IBV_QP_CUR_STATE | admission | migration | when(is.responds, IBV_QP_MIN_RNR_TIMER);

	switch (step) {
	case STEP(RESET, INIT):
		rule->required = IBV_QP_PKEY_INDEX | IBV_QP_PORT | admission;
		return true;
	case STEP(INIT, INIT):
		rule->optional = IBV_QP_PKEY_INDEX | IBV_QP_PORT | admission;
		return true;
	case STEP(INIT, RTR):
		rule->required = responder_attributes(is) |
				 when(is.connected, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
							    IBV_QP_RQ_PSN);
		rule->optional =
			IBV_QP_PKEY_INDEX | admission | when(is.connected, IBV_QP_ALT_PATH);
		return true;
	case STEP(RTR, RTS):
		rule->required = IBV_QP_SQ_PSN | retry_attributes(is);
		rule->optional = running;
		return true;
	case STEP(RTS, RTS):
	case STEP(SQD, RTS):
		rule->optional = running;
		return true;
	case STEP(RTS, SQD):
		rule->optional = IBV_QP_EN_SQD_ASYNC_NOTIFY;
		return true;
	case STEP(SQD, SQD):
		rule->optional = IBV_QP_PKEY_INDEX | admission | migration |
				 when(is.connected, IBV_QP_AV) | when(is.reliable, IBV_QP_PORT) |
				 retry_attributes(is) | responder_attributes(is);
		return true;
	case STEP(SQE, RTS):
		rule->optional = when(!is.reliable, IBV_QP_CUR_STATE | admission);
		return true;
	default:
		return false;
	}
}

bool sim_qp_transition_ok(uint32_t type, enum ibv_qp_state from, enum ibv_qp_state to,
			  uint32_t mask)
{
	struct transport is = {
		.connected = type != IB_UVERBS_QPT_UD,
		.reliable = type != IB_UVERBS_QPT_UD && type != IB_UVERBS_QPT_UC,
		.requests = type == IB_UVERBS_QPT_RC || type == IB_UVERBS_QPT_XRC_INI,
		.responds = type == IB_UVERBS_QPT_RC || type == IB_UVERBS_QPT_XRC_TGT,
	};
	bool stops = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
	struct rule rule = { 0 };

	if (!stops && !find_rule(is, from << 4 | to, &rule))
		return false;
	return (mask & rule.required) == rule.required &&
	       !(mask & ~(rule.required | rule.optional | IBV_QP_STATE));
}

enum ibv_qp_state sim_qp_state_before(const struct sim_qp *qp,
				      const struct ib_uverbs_modify_qp *change)
{
	return change->attr_mask & IBV_QP_CUR_STATE ? change->cur_qp_state : qp->state;
}

enum ibv_qp_state sim_qp_state_after(const struct sim_qp *qp,
				     const struct ib_uverbs_modify_qp *change)
{
	return change->attr_mask & IBV_QP_STATE ? change->qp_state
						: sim_qp_state_before(qp, change);
}

#define ATTRIBUTE(bit, field)                                                      \
	{                                                                          \
#field, IBV_QP_##bit, offsetof(struct ib_uverbs_modify_qp, field), \
			offsetof(struct ib_uverbs_query_qp_resp, field),           \
			sizeof(((struct ib_uverbs_modify_qp *)NULL)->field)        \
	}

/* Where each attribute lies in a modify command, and in the answer to a query. */
static const struct attribute {
	const char *name;
	uint32_t bit;
	size_t in_change;
	size_t in_query;
	size_t size;
} attributes[] = {
	ATTRIBUTE(STATE, qp_state),
	ATTRIBUTE(CUR_STATE, cur_qp_state),
	ATTRIBUTE(ACCESS_FLAGS, qp_access_flags),
	ATTRIBUTE(PKEY_INDEX, pkey_index),
	ATTRIBUTE(PORT, port_num),
	ATTRIBUTE(QKEY, qkey),
	ATTRIBUTE(AV, dest),
	ATTRIBUTE(PATH_MTU, path_mtu),
	ATTRIBUTE(TIMEOUT, timeout),
	ATTRIBUTE(RETRY_CNT, retry_cnt),
	ATTRIBUTE(RNR_RETRY, rnr_retry),
	ATTRIBUTE(RQ_PSN, rq_psn),
	ATTRIBUTE(MAX_QP_RD_ATOMIC, max_rd_atomic),
	ATTRIBUTE(ALT_PATH, alt_dest),
	ATTRIBUTE(ALT_PATH, alt_pkey_index),
	ATTRIBUTE(ALT_PATH, alt_port_num),
	ATTRIBUTE(ALT_PATH, alt_timeout),
	ATTRIBUTE(MIN_RNR_TIMER, min_rnr_timer),
	ATTRIBUTE(SQ_PSN, sq_psn),
	ATTRIBUTE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	ATTRIBUTE(PATH_MIG_STATE, path_mig_state),
	ATTRIBUTE(DEST_QPN, dest_qp_num),
};

void sim_qp_apply(struct sim_qp *qp, const struct ib_uverbs_modify_qp *change)
{
	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (change->attr_mask & attributes[i].bit)
			memcpy((char *)&qp->attr + attributes[i].in_query,
			       (const char *)change + attributes[i].in_change, attributes[i].size);
	qp->state = sim_qp_state_after(qp, change);
}

static json_t *describe_value(const void *bytes, size_t size)
{
	uint32_t number = 0;

	if (size > sizeof(number))
		return sim_json_hex(bytes, size);
	memcpy(&number, bytes, size);
	return json_integer(number);
}

json_t *sim_qp_describe_change(const struct ib_uverbs_modify_qp *change)
{
	json_t *fields =
		json_pack("{si si}", "handle", change->qp_handle, "mask", change->attr_mask);

	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (change->attr_mask & attributes[i].bit)
			json_object_set_new(
				fields, attributes[i].name,
				describe_value((const char *)change + attributes[i].in_change,
					       attributes[i].size));
	return fields;
}
