/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_post_recv(). The device learns of receives from the doorbell record alone. */
#include "recv.h"

void set_recv_readiness(struct recv_queue *rq, bool ready)
{
	lock_if(rq->locked, &rq->lock);
	rq->ready = ready;
	rq->open_depth = ready && !rq->claimed ? rq->depth : 0;
	if (!ready)
		rq->posted = rq->retired = 0;
	unlock_if(rq->locked, &rq->lock);
}

static COLD int refuse_receive(const struct mlx5_qp *qp, const struct ibv_recv_wr *wr)
{
	const struct recv_queue *rq = &qp->rq;
	const bool has_room = outstanding(rq->posted, &rq->retired) < rq->depth;

	if (rq->claimed)
		return refuse(EBUSY, "the receives of QP %u belong to the direct API", rq->qpn);
	if (!rq->depth)
		return refuse(ENOMEM, "QP %u has no receive queue: %s", rq->qpn,
			      qp->base.ibv.srq ? "post to its SRQ" : "its max_recv_wr is 0");
	if (!rq->ready)
		return refuse(
			EINVAL,
			"QP %u is in state %s, and takes receives only once it has reached INIT",
			rq->qpn, qp_state_name(qp->base.ibv.state));
	if (has_room && (unsigned int)wr->num_sge > rq->max_sge)
		return refuse(EINVAL, "num_sge %d on QP %u: its max_recv_sge is %u", wr->num_sge,
			      rq->qpn, rq->max_sge);
	return refuse_full("receive queue of QP", rq->qpn, rq->depth);
}

/* The sum covers the slot, the QP's number and the count that the record had before the list. */
static COLD void put_signed(struct recv_queue *rq, struct dv_mlx5_unit *slot,
			    const struct ibv_recv_wr *wr, uint16_t rung)
{
	uint8_t sum = xor_of_bytes(&rq->qpn, sizeof(rq->qpn)) ^ xor_of_bytes(&rung, sizeof(rung));

	memset(slot, 0, rq->slot_units * sizeof(*slot));
	put_receive(slot + 1, rq->max_sge, wr->sg_list, wr->num_sge);
	sum ^= xor_of_bytes(slot, (1 + wr->num_sge) * sizeof(*slot));
	((uint8_t *)slot)[offsetof(struct dv_mlx5_recv_signature, signature)] = ~sum;
}

DV_ALWAYS_INLINE bool has_room(const struct recv_queue *rq)
{
	const uint32_t retired = __atomic_load_n(&rq->retired, __ATOMIC_ACQUIRE);

	return rq->posted - retired < rq->open_depth;
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *take_slot(struct recv_queue *rq, uint64_t wr_id,
						uint32_t slot_units)
{
	const size_t index = rq->posted++ & rq->mask;

	rq->wr_ids[index] = wr_id;
	return rq->ring + index * slot_units;
}

DV_ALWAYS_INLINE void publish(struct recv_queue *rq)
{
	const dv_be32 record = dv_mlx5_record(rq->posted);

	HANDED_TO_DEVICE(rq);
	dv_dma_release();
	*rq->record = record;
}

/* Any list of receives. Called with the lock, which it releases. */
static OUT_OF_LINE int post_list(struct mlx5_qp *qp, struct ibv_recv_wr *wr,
				 struct ibv_recv_wr **bad)
{
	struct recv_queue *rq = &qp->rq;
	const uint32_t rung = rq->posted;
	int err = 0;

	for (; wr; wr = wr->next) {
		struct dv_mlx5_unit *slot;

		if (dv_unlikely(!has_room(rq) || (unsigned int)wr->num_sge > rq->max_sge)) {
			err = refuse_receive(qp, wr);
			*bad = wr;
			break;
		}
		slot = take_slot(rq, wr->wr_id, rq->slot_units);
		if (dv_unlikely(rq->signs))
			put_signed(rq, slot, wr, rung);
		else
			put_receive(slot, rq->max_sge, wr->sg_list, wr->num_sge);
	}
	if (rq->posted != rung)
		publish(rq);
	spin_unlock(&rq->lock);
	return err;
}

static OUT_OF_LINE int post_any(struct mlx5_qp *qp, struct ibv_recv_wr *wr,
				struct ibv_recv_wr **bad)
{
	lock_if(qp->rq.locked, &qp->rq.lock);
	return post_list(qp, wr, bad);
}

/* The same steps for a lone receive with one SGE. */
DV_ALWAYS_INLINE int post(struct mlx5_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			  bool one_unit, bool locked)
{
	struct recv_queue *rq = &qp->rq;
	const struct ibv_sge *sge;
	uint32_t units;

	if (locked && dv_unlikely(!spin_trylock(&rq->lock)))
		return post_any(qp, wr, bad);
	if (dv_unlikely(!is_lone_receive(wr) || !has_room(rq)))
		return post_list(qp, wr, bad);
	sge = wr->sg_list;
	units = one_unit ? 1 : rq->slot_units;
	put_one_receive(take_slot(rq, wr->wr_id, units), sge, one_unit);
	publish(rq);
	unlock_if(locked, &rq->lock);
	return 0;
}

DEFINE_RECEIVE_POSTS(struct mlx5_qp)

void choose_post_recv(struct mlx5_qp *qp)
{
	qp->post_recv = qp->rq.signs ? post_any : posts[qp->rq.slot_units == 1][qp->rq.locked];
}

int mlx5_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return to_qp(qp)->post_recv(to_qp(qp), wr, bad);
}
