/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that every NIC has. A model's own struct for one starts with the struct here. */
#ifndef SIM_CORE_VERBS_H
#define SIM_CORE_VERBS_H

#include <infiniband/verbs.h>

#include <core/memory.h>
#include <core/object.h>

struct sim_pd {
	struct sim_object object;
	uint32_t number; /* unique on the device */
};

struct sim_mr {
	struct sim_object object;
	struct sim_key key; /* both lkey and rkey */
	struct sim_memory memory;
};

/*
 * For other ways to register: an MR that the model has accepted, with its key, whose memory is yet
 * to be set. NULL, with call->error set, on failure.
 */
struct sim_mr *sim_mr_create(struct sim_call *call, struct sim_pd *pd, uint64_t iova,
			     uint64_t length, uint32_t access);
/* Sets the memory of @mr to the caller's at @start, as its key describes it. */
int sim_mr_take_memory(struct sim_call *call, struct sim_mr *mr, uint64_t start);
/* The kernel's own rules for access flags. Returns 0 or an errno. */
int sim_mr_check_access(uint32_t access);

struct sim_ah {
	struct sim_object object;
	struct sim_pd *pd;
	struct ib_uverbs_ah_attr attr;
};

struct sim_cq {
	struct sim_object object;
	uint32_t entries; /* as asked; the model leaves here what the reply should say */
	uint32_t flags;	  /* IB_UVERBS_CQ_FLAGS_* */
	struct sim_event_file *channel; /* or NULL */
	uint32_t events;
};

/* Sends one completion event, if the CQ has a channel. Arming is the model's business. */
void sim_cq_notify(struct sim_cq *cq);
void sim_cq_report_overrun(const struct sim_cq *cq, uint32_t number, uint32_t slots);

struct sim_qp {
	struct sim_object object;
	uint32_t number; /* set by the model */
	uint32_t type;	 /* IB_UVERBS_QPT_* */
	uint32_t flags;	 /* IB_UVERBS_QP_CREATE_*, without SQ_SIG_ALL */
	bool signal_all;
	/* Each may be NULL where the type allows. The core holds them for the QP. */
	struct sim_pd *pd;
	struct sim_cq *send_cq;
	struct sim_cq *recv_cq;
	struct sim_object *srq;
	struct sim_object *xrcd;
	struct ib_uverbs_qp_cap cap; /* as asked; the model leaves here what the reply should say */
	enum ibv_qp_state state;
	/* Every attribute set so far. QUERY_QP answers from it, @state and @cap. */
	struct ib_uverbs_query_qp_resp attr;
};

/* The states that a modify command leads from and to, whether or not it names them. */
enum ibv_qp_state sim_qp_state_before(const struct sim_qp *qp,
				      const struct ib_uverbs_modify_qp *change);
enum ibv_qp_state sim_qp_state_after(const struct sim_qp *qp,
				     const struct ib_uverbs_modify_qp *change);
/* The InfiniBand table of transitions and their masks, for RC, UC, UD and both XRC types. */
bool sim_qp_transition_ok(uint32_t type, enum ibv_qp_state from, enum ibv_qp_state to,
			  uint32_t mask);
/* Stores the attributes in the mask, and the new state. */
void sim_qp_apply(struct sim_qp *qp, const struct ib_uverbs_modify_qp *change);

#endif
