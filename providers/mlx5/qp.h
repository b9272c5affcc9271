/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs. The state of their queues is in datapath/queue.h. */
#ifndef MLX5_QP_H
#define MLX5_QP_H

#include "cq.h"

struct mlx5_qp {
	union provider_qp base;
	int (*post_send)(struct mlx5_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	struct send_queue sq;
	struct recv_queue rq;
	struct mlx5dv_qp_ex dv;

	struct buffer buffer; /* the receive ring, then the send ring */
	struct record record;
	struct provider_pd *parent;
	struct doorbell *borrowed_doorbell; /* to be released */
	struct mlx5_cq *send_cq, *recv_cq;
	uint32_t owner_index;
	uint32_t ece_wanted, ece_granted;
	bool has_owner, is_dct;
	bool out_of_order; /* MLX5DV_QP_CREATE_OOO_DP: receives may complete in any order */
	bool send_claimed, recv_claimed; /* the queue itself, and not just its CQ */
};

static inline struct mlx5_qp *to_qp(void *qp)
{
	return qp;
}

/* qp_attr.c and qp_size.c */

enum {
	ATOMIC_OPS = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	KEY_OPS = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV,
	KEY_DV_OPS = MLX5DV_QP_EX_WITH_MR_LIST | MLX5DV_QP_EX_WITH_MR_INTERLEAVED |
		     MLX5DV_QP_EX_WITH_MKEY_CONFIGURE,
	BIND_UNITS = 3 * DV_MLX5_BLOCK_UNITS,
};

struct qp_plan {
	enum transport transport;
	bool has_builders, configures_keys;
	uint32_t max_unordered_receives; /* 0 unless the QP is to be out of order */
	struct uapi_mlx5_qp_cmd request; /* so far without rings, doorbell or user index */
};

int plan_qp(const struct mlx5_context *context, const struct ibv_qp_init_attr_ex *attr,
	    const struct mlx5dv_qp_init_attr *dv, struct qp_plan *plan);
/* Both fill in the queue's geometry and limits, and update cap. */
int size_send_queue(const struct mlx5_context *context, struct send_queue *sq,
		    struct ibv_qp_init_attr_ex *attr, bool configures_keys);
int size_recv_queue(const struct mlx5_context *context, struct recv_queue *rq,
		    struct ibv_qp_init_attr_ex *attr, uint32_t max_unordered);

/* qp_modify.c: opens or resets the queues of a QP that has just entered @state. */
void follow_state(struct mlx5_qp *qp, enum ibv_qp_state state);
/* qp.c: drops the QP's completions from its CQs. */
void qp_purge(struct mlx5_qp *qp);

/* send.c, post_send.c and wr.c */

/* Prepares what every request shares, once the QP has its number and doorbell. */
void prepare_send_queue(struct mlx5_qp *qp, bool signal_all);
DECLARE_VARIANTS(choose_post_send, struct mlx5_qp *qp);
DECLARE_VARIANTS(set_builders, struct mlx5_qp *qp);

#endif
