/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_post_recv(). As with sends, its steps are also compiled for a lone request with one SGE. */
#include "qp.h"

static bool is_ready(const struct efa_qp *qp)
{
	return qp->base.ibv.state != IBV_QPS_RESET && qp->base.ibv.state != IBV_QPS_ERR;
}

DV_ALWAYS_INLINE bool is_full(const struct efa_rq *rq)
{
	uint32_t limit = efa_queue_limit(&rq->queue);

	return rq->queue.posted == limit;
}

DV_ALWAYS_INLINE int admit(const struct efa_qp *qp, const struct ibv_recv_wr *wr)
{
	const struct efa_queue *queue = &qp->rq.queue;

	if (dv_unlikely(!is_ready(qp)))
		return refuse(EINVAL, "QP %u is in state %s, which takes no receives",
			      qp->base.ibv.qp_num, qp_state_name(qp->base.ibv.state));
	/* Each SGE is one descriptor, so a request with none could never complete. */
	if (dv_unlikely((uint32_t)wr->num_sge - 1 >= queue->max_sge))
		return refuse(EINVAL, "QP %u: num_sge %d is outside 1 to its max_recv_sge of %u",
			      qp->base.ibv.qp_num, wr->num_sge, queue->max_sge);
	if (dv_unlikely(is_full(&qp->rq)))
		return refuse_full("receive queue of QP", qp->base.ibv.qp_num, queue->depth);
	return 0;
}

DV_ALWAYS_INLINE void store_request(struct efa_rq *rq, const struct ibv_recv_wr *wr, int sges)
{
	uint64_t tag =
		efa_take_tag(&rq->queue.tags, rq->queue.posted & rq->queue.tags.mask, wr->wr_id);
	uint32_t first = DV_EFA_RECV_FIRST;

	for (const struct ibv_sge *sge = wr->sg_list; sges--; sge++, tag = 0, first = 0) {
		dv_efa_put_recv(&rq->ring[rq->written & rq->ring_mask], sge->addr, sge->length,
				sge->lkey, first | (sges ? 0 : DV_EFA_RECV_LAST), tag);
		add_in_place(&rq->written, 1, __ATOMIC_RELAXED);
	}
	add_in_place(&rq->queue.posted, 1, __ATOMIC_RELAXED);
}

DV_ALWAYS_INLINE void ring(struct efa_rq *rq)
{
	const uint16_t written = low_half(&rq->written);

	dv_dma_release();
	dv_mmio_store32(rq->queue.doorbell, written);
}

static OUT_OF_LINE int recv_list(struct efa_qp *qp, struct ibv_recv_wr *wr,
				 struct ibv_recv_wr **bad)
{
	struct efa_rq *rq = &qp->rq;
	int err = 0;

	if (qp->locked)
		spin_lock(&rq->queue.lock);
	for (; wr; wr = wr->next) {
		err = admit(qp, wr);
		if (dv_unlikely(err)) {
			*bad = wr;
			break;
		}
		store_request(rq, wr, wr->num_sge);
	}
	if (rq->queue.doorbell)
		ring(rq);
	if (qp->locked)
		spin_unlock(&rq->queue.lock);
	return err;
}

DV_ALWAYS_INLINE int recv_one(struct efa_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			      bool locked)
{
	struct efa_rq *rq = &qp->rq;
	bool full;

	if (dv_unlikely(!wr || wr->next || wr->num_sge != 1))
		return recv_list(qp, wr, bad);
	if (locked)
		spin_lock(&rq->queue.lock);
	full = is_full(rq);
	if (dv_likely(!full)) {
		store_request(rq, wr, 1);
		ring(rq);
	}
	if (locked)
		spin_unlock(&rq->queue.lock);
	return full ? recv_list(qp, wr, bad) : 0;
}

static int recv_locked(struct efa_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return recv_one(qp, wr, bad, true);
}

static int recv_unlocked(struct efa_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return recv_one(qp, wr, bad, false);
}

static int recv_refused(struct efa_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	*bad = wr;
	return refuse(EBUSY, "the receive queue of QP %u or its CQ belongs to the direct API",
		      qp->base.ibv.qp_num);
}

void efa_rq_follow_state(struct efa_qp *qp)
{
	efa_recv_path *path = qp->locked ? recv_locked : recv_unlocked;

	if (!is_ready(qp))
		path = recv_list;
	if (efa_is_taken(&qp->rq.queue, qp->base.ibv.recv_cq))
		path = recv_refused;
	__atomic_store_n(&qp->rq.post, path, __ATOMIC_RELAXED);
}

int efa_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct efa_qp *qp = efa_qp_of(ibv);

	return __atomic_load_n(&qp->rq.post, __ATOMIC_RELAXED)(qp, wr, bad);
}
