/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_post_recv(). The device learns of receives from the doorbell record alone. */
#include "../qp.h"
#include "../verbs.h"

void refresh_recv_queue(struct recv_queue *rq)
{
	rq->quick_depth = rq->ready && !rq->claimed && !rq->signs ? rq->depth : 0;
}

static COLD int check_receive(const struct mlx5_qp *qp, const struct ibv_recv_wr *wr)
{
	const struct recv_queue *rq = &qp->rq;

	if (rq->claimed)
		return refuse(EBUSY, "the receives of QP %u belong to the direct API", rq->qpn);
	if (!rq->depth)
		return refuse(ENOMEM, "QP %u has no receive queue: %s", rq->qpn,
			      qp->base.ibv.srq ? "post to its SRQ" : "its max_recv_wr is 0");
	if (outstanding(rq->posted, &rq->retired) >= rq->depth)
		return refuse_full("receive queue of QP", rq->qpn, rq->depth);
	if (!rq->ready)
		return refuse(
			EINVAL,
			"QP %u is in state %s, and takes receives only once it has reached INIT",
			rq->qpn, qp_state_name(qp->base.ibv.state));
	if ((unsigned int)wr->num_sge > rq->max_sge)
		return refuse(EINVAL, "num_sge %d on QP %u: its max_recv_sge is %u", wr->num_sge,
			      rq->qpn, rq->max_sge);
	return 0;
}

/* The sum covers the slot, the QP's number and the count that the record had before the list. */
static COLD void stage_signed(struct recv_queue *rq, const struct ibv_recv_wr *wr, uint16_t rung)
{
	struct dv_mlx5_unit *slot = recv_slot(rq, rq->posted);
	uint8_t sum = xor_of_bytes(&rq->qpn, sizeof(rq->qpn)) ^ xor_of_bytes(&rung, sizeof(rung));

	memset(slot, 0, rq->slot_units * sizeof(*slot));
	put_receive(slot + 1, rq->max_sge, wr);
	sum ^= xor_of_bytes(slot, (1 + wr->num_sge) * sizeof(*slot));
	((uint8_t *)slot)[offsetof(struct dv_mlx5_recv_signature, signature)] = ~sum;
}

DV_ALWAYS_INLINE void publish(struct recv_queue *rq, uint32_t posted)
{
	HANDED_TO_DEVICE(rq);
	dv_dma_release();
	*rq->record = dv_mlx5_record(posted);
}

DV_ALWAYS_INLINE bool has_quick_room(const struct recv_queue *rq)
{
	uint32_t retired = __atomic_load_n(&rq->retired, __ATOMIC_ACQUIRE);

	return rq->posted - retired < rq->quick_depth;
}

/* Any list of receives. Called with the lock, which it releases. */
static OUT_OF_LINE int post_list(struct mlx5_qp *qp, struct ibv_recv_wr *wr,
				 struct ibv_recv_wr **bad)
{
	struct recv_queue *rq = &qp->rq;
	uint32_t rung = rq->posted;
	int err = 0;

	for (; wr; wr = wr->next) {
		if (dv_unlikely(!has_quick_room(rq) || (unsigned int)wr->num_sge > rq->max_sge)) {
			err = check_receive(qp, wr);
			if (err) {
				*bad = wr;
				break;
			}
		}
		if (dv_unlikely(rq->signs))
			stage_signed(rq, wr, rung);
		else
			put_receive(recv_slot(rq, rq->posted), rq->max_sge, wr);
		rq->wr_ids[rq->posted++ & rq->mask] = wr->wr_id;
	}
	if (rq->posted != rung)
		publish(rq, rq->posted);
	unlock_if(rq->locked, &rq->lock);
	return err;
}

static OUT_OF_LINE int post_contended(struct mlx5_qp *qp, struct ibv_recv_wr *wr,
				      struct ibv_recv_wr **bad)
{
	spin_lock(&qp->rq.lock);
	return post_list(qp, wr, bad);
}

/* narrow: a slot holds exactly one SGE. */
DV_ALWAYS_INLINE int post(struct mlx5_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			  bool narrow, bool locked)
{
	struct recv_queue *rq = &qp->rq;
	struct dv_mlx5_unit *slot;
	const struct ibv_sge *sge;
	uint32_t posted;
	size_t index;

	if (dv_unlikely(locked && !spin_trylock(&rq->lock)))
		return post_contended(qp, wr, bad);
	if (dv_unlikely(!wr || wr->next || wr->num_sge != 1 || !has_quick_room(rq)))
		return post_list(qp, wr, bad);
	sge = wr->sg_list;
	if (dv_unlikely(!is_plain_length(sge->length)))
		return post_list(qp, wr, bad);
	posted = rq->posted;
	index = posted & rq->mask;
	rq->wr_ids[index] = wr->wr_id;
	slot = narrow ? rq->ring + index : recv_slot(rq, posted);
	put_sge(slot, sge);
	if (!narrow)
		dv_mlx5_put_end(slot + 1);
	rq->posted = ++posted;
	publish(rq, posted);
	unlock_if(locked, &rq->lock);
	return 0;
}

#define DEFINE_POST(name, narrow, locked)                                                     \
	static int name(struct mlx5_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) \
	{                                                                                     \
		return post(qp, wr, bad, narrow, locked);                                     \
	}

DEFINE_POST(post_narrow, true, false)
DEFINE_POST(post_narrow_locked, true, true)
DEFINE_POST(post_wide, false, false)
DEFINE_POST(post_wide_locked, false, true)

void choose_post_recv(struct mlx5_qp *qp)
{
	if (qp->rq.slot_units == 1)
		qp->post_recv = qp->rq.locked ? post_narrow_locked : post_narrow;
	else
		qp->post_recv = qp->rq.locked ? post_wide_locked : post_wide;
}

int mlx5_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return to_qp(qp)->post_recv(to_qp(qp), wr, bad);
}
