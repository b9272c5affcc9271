/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs: qp.c makes them; post_send.c, wr.c and recv.c post to them. */
#ifndef EFA_QP_H
#define EFA_QP_H

#include "cq.h"

struct efa_qp;
typedef int efa_send_path(struct efa_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
typedef int efa_recv_path(struct efa_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* A descriptor that ibv_wr_* calls are building. A queue of 64-byte ones keeps only that much. */
union efa_draft {
	struct dv_efa_wqe wqe;
	uint64_t word[DV_EFA_WIDE_WQE_WORDS];
};

struct efa_sq {
	efa_send_path *post;
	dv_mmio64 *ring;
	uint32_t phase_scale; /* times a position, puts the lap's parity at the phase bit */
	/*
	 * A request passes if its flags, ORed with these, are EFA_GOOD_FLAGS. While the queue takes
	 * no requests, all bits are set.
	 */
	uint32_t added_flags;
	int32_t room; /* for at least so many more requests, besides the drafts */
	uint32_t max_inline;
	uint32_t max_batch; /* descriptors between two doorbells */
	struct efa_queue queue;

	/*
	 * ibv_wr_*, which may be aborted and so cannot write to the device as it goes. The first
	 * draft is never posted: it absorbs setters that have no request to work on.
	 */
	union efa_draft *drafts, *draft;
	size_t wqe_size;
	int batch_error;
	uint32_t max_rdma_sge;
	bool inline_write, signals_all;
};

struct efa_rq {
	efa_recv_path *post;
	struct dv_efa_recv_words *ring;
	uint32_t written; /* descriptors, where queue.posted counts requests */
	uint32_t ring_mask;
	struct efa_queue queue;
	bool unsolicited;
};

struct efa_qp {
	union provider_qp base;
	struct efa_sq sq;
	struct efa_rq rq;
	struct efadv_qp dv;
	bool locked; /* false under a thread domain */
};

static inline struct efa_qp *efa_qp_of(struct ibv_qp *qp)
{
	return (struct efa_qp *)qp;
}

static inline bool efa_needs_wide_wqes(uint32_t max_inline, bool inline_write)
{
	return inline_write || max_inline > DV_EFA_MAX_INLINE;
}

/* Whether the direct API has the queue, or the @cq that it completes to. */
static inline bool efa_is_taken(const struct efa_queue *queue, struct ibv_cq *cq)
{
	return queue->claimed || efa_cq_of(cq)->claimed;
}

/* qp_attr.c */

/* The deepest queue with these limits, or a negative errno with a text. */
int efa_max_send_depth(const struct efa_context *context, uint32_t max_sge, uint32_t max_inline,
		       bool inline_write);
int efa_max_recv_depth(const struct efa_context *context, uint32_t max_sge);
int efa_check_qp_attr(const struct efa_context *context, const struct ibv_qp_init_attr_ex *attr,
		      const struct efadv_qp_init_attr *efa_attr);
/* For the calls of libibverbs, which cannot make an SRD QP. */
int efa_check_is_ud(enum ibv_qp_type type);

/* qp.c */

struct ibv_qp *efa_new_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
			  const struct efadv_qp_init_attr *efa_attr);
struct ibv_qp *efa_new_basic_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				uint32_t driver_qp_type);
/* Call whenever the state or the owner changes: the fast paths check neither. */
void efa_qp_follow_state(struct efa_qp *qp);

/* send.c, post_send.c, wr.c and recv.c */

void efa_sq_choose_path(struct efa_sq *sq);
void efa_sq_follow_state(struct efa_qp *qp);
int efa_wr_init(struct efa_qp *qp, uint64_t send_ops, uint64_t efa_wr_flags);
void efa_rq_follow_state(struct efa_qp *qp);

#endif
