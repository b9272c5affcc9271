/* SPDX-License-Identifier: BSD-2-Clause */
/* ibv_post_recv() and ibv_post_srq_recv(). @shared is a constant that tells which. */
#include "recv.h"

static COLD int refuse_receive(const struct mlx5_qp *qp, const struct ibv_recv_wr *wr)
{
	const struct recv_queue *rq = &qp->rq;
	const bool is_full = outstanding(rq->posted, &rq->retired) >= rq->depth;

	if (rq->claimed)
		return refuse(EBUSY, "the receives of QP %u belong to the direct API", rq->number);
	if (!rq->depth)
		return refuse(ENOMEM, "QP %u has no receive queue: %s", rq->number,
			      qp->base.ibv.srq ? "post to its SRQ" : "its max_recv_wr is 0");
	if (!rq->ready)
		return refuse(
			EINVAL,
			"QP %u is in state %s, and takes receives only once it has reached INIT",
			rq->number, qp_state_name(qp->base.ibv.state));
	if (!is_full && (unsigned int)wr->num_sge > rq->max_sge)
		return refuse(EINVAL, "num_sge %d on QP %u: its max_recv_sge is %u", wr->num_sge,
			      rq->number, rq->max_sge);
	return refuse_full("receive queue of QP", rq->number, rq->depth);
}

static COLD int refuse_shared_receive(const struct recv_queue *rq, const struct ibv_recv_wr *wr)
{
	if (rq->claimed)
		return refuse(EBUSY, "SRQ %u belongs to the direct API", rq->number);
	if ((unsigned int)wr->num_sge > rq->max_sge)
		return refuse(EINVAL, "num_sge %d on SRQ %u: its max_sge is %u", wr->num_sge,
			      rq->number, rq->max_sge);
	return refuse_full("SRQ", rq->number, rq->depth);
}

/* A receive's list, in @room units. An empty SGE is dropped, and one that is too long is cut. */
DV_ALWAYS_INLINE void put_receive(struct dv_mlx5_unit *list, uint32_t room,
				  const struct ibv_sge *sges, int count)
{
	uint32_t used = 0;

	for (const struct ibv_sge *sge = sges; count--; sge++) {
		if (dv_likely(is_plain_length(sge->length)))
			put_sge(&list[used++], sge);
		else if (sge->length)
			dv_mlx5_put_data(&list[used++], sge->addr, MAX_SGE_LENGTH, sge->lkey);
	}
	if (used < room)
		dv_mlx5_put_end(&list[used]);
}

/* The sum covers the slot, the QP's number and the count that the record had before the list. */
static COLD void put_signed(struct recv_queue *rq, struct dv_mlx5_unit *slot,
			    const struct ibv_recv_wr *wr, uint16_t rung)
{
	uint8_t sum =
		xor_of_bytes(&rq->number, sizeof(rq->number)) ^ xor_of_bytes(&rung, sizeof(rung));

	memset(slot, 0, rq->slot_units * sizeof(*slot));
	put_receive(slot + 1, rq->max_sge, wr->sg_list, wr->num_sge);
	sum ^= xor_of_bytes(slot, (1 + wr->num_sge) * sizeof(*slot));
	((uint8_t *)slot)[offsetof(struct dv_mlx5_recv_signature, signature)] = ~sum;
}

DV_ALWAYS_INLINE struct recv_queue *queue_of(void *owner, bool shared)
{
	return shared ? &to_srq(owner)->rq : &to_qp(owner)->rq;
}

/* With only its spare slot left, an SRQ looks at the next. srq_extend() looks further. */
DV_ALWAYS_INLINE bool finds_room(void *owner, bool shared)
{
	const struct recv_queue *rq = queue_of(owner, shared);
	struct mlx5_srq *srq = owner;
	uint32_t neighbour;

	if (!shared)
		return outstanding(rq->posted, &rq->retired) < rq->open_depth;
	if (srq->head != srq->tail)
		return true;
	neighbour = (srq->tail + 1) & (srq->circulating - 1);
	if (dv_unlikely(!srq_is_returned(srq, neighbour)))
		return false;
	srq_append(srq, neighbour);
	return true;
}

/* Any list of receives. Called with the lock, which it releases. */
DV_ALWAYS_INLINE int post_list(void *owner, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad,
			       bool shared)
{
	struct recv_queue *rq = queue_of(owner, shared);
	const uint32_t rung = rq->posted;
	int err = 0;

	for (; wr; wr = wr->next) {
		struct dv_mlx5_unit *slot;

		if (dv_unlikely((unsigned int)wr->num_sge > rq->max_sge ||
				(shared && rq->claimed) ||
				!(finds_room(owner, shared) || (shared && srq_extend(owner))))) {
			err = shared ? refuse_shared_receive(rq, wr) : refuse_receive(owner, wr);
			*bad = wr;
			break;
		}
		slot = recv_slot(rq, take_slot(rq, wr->wr_id, shared));
		if (!shared && dv_unlikely(rq->has_header))
			put_signed(rq, slot, wr, rung);
		else
			put_receive(slot + shared, rq->max_sge, wr->sg_list, wr->num_sge);
	}
	if (rq->posted != rung)
		publish_receives(rq);
	spin_unlock(&rq->lock);
	return err;
}

/* The same steps for a lone receive with one SGE. @one_sge: that is all that a slot holds. */
DV_ALWAYS_INLINE bool post_lone(void *owner, const struct ibv_recv_wr *wr, bool shared,
				bool one_sge)
{
	struct recv_queue *rq = queue_of(owner, shared);
	struct dv_mlx5_unit *list;
	struct ibv_sge sge;
	size_t slot;

	if (dv_unlikely(!wr || wr->next || wr->num_sge != 1))
		return false;
	sge = *wr->sg_list;
	if (dv_unlikely(!is_plain_length(sge.length) || !finds_room(owner, shared)))
		return false;
	slot = take_slot(rq, wr->wr_id, shared);
	list = one_sge ? rq->ring + (slot << shared) : recv_slot(rq, slot);
	KEEP_IN_REGISTER(list);
	list += shared;
	put_sge(list, &sge);
	if (!one_sge)
		dv_mlx5_put_end(list + 1);
	publish_receives(rq);
	return true;
}

#define DEFINE_LONE_POST(name, shared, one_sge, locked)                          \
	static int name##_##one_sge##locked(void *owner, struct ibv_recv_wr *wr, \
					    struct ibv_recv_wr **bad)            \
	{                                                                        \
		lock_if(locked, &queue_of(owner, shared)->lock);                 \
		if (!post_lone(owner, wr, shared, one_sge))                      \
			return name##_list(owner, wr, bad);                      \
		unlock_if(locked, &queue_of(owner, shared)->lock);               \
		return 0;                                                        \
	}

#define DEFINE_POSTS(name, shared)                                                           \
	static OUT_OF_LINE int name##_list(void *owner, struct ibv_recv_wr *wr,              \
					   struct ibv_recv_wr **bad)                         \
	{                                                                                    \
		return post_list(owner, wr, bad, shared);                                    \
	}                                                                                    \
	static int name##_any(void *owner, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) \
	{                                                                                    \
		lock_if(queue_of(owner, shared)->locked, &queue_of(owner, shared)->lock);    \
		return name##_list(owner, wr, bad);                                          \
	}                                                                                    \
	DEFINE_LONE_POST(name, shared, 0, 0)                                                 \
	DEFINE_LONE_POST(name, shared, 0, 1)                                                 \
	DEFINE_LONE_POST(name, shared, 1, 0)                                                 \
	DEFINE_LONE_POST(name, shared, 1, 1)                                                 \
	static __typeof__(name##_any) *const name[2][2] = { { name##_00, name##_01 },        \
							    { name##_10, name##_11 } };

DEFINE_POSTS(post_own, false)
DEFINE_POSTS(post_shared, true)

void THIS_VARIANT(choose_post_recv)(struct recv_queue *rq)
{
	if (rq->shared)
		rq->post =
			rq->claimed ? post_shared_any : post_shared[rq->max_sge == 1][rq->locked];
	else
		rq->post = rq->has_header ? post_own_any : post_own[rq->max_sge == 1][rq->locked];
}
