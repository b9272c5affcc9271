/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the rings of mlx5 queues, and prepares them for the direct path. */
#include "../create.h"
#include "caps.h"
#include "mlx5.h"

static int open_cq(struct dv_cq_state *state, struct cq_memory *memory)
{
	const struct provider *provider = &state->provider;
	struct mlx5dv_cq ring = { 0 };
	struct dv_cq_details details;
	char *first;
	int err;

	if (provider->ext &&
	    (err = try_verb(provider->ext->claim_cq(state->verbs, &details), "take over the CQ")))
		return err;
	err = mlx5_reveal(provider, &(struct mlx5dv_obj){ .cq = { state->verbs, &ring } },
			  MLX5DV_OBJ_CQ);
	if (err)
		return err;
	if (ring.cqe_size != DV_MLX5_CQE_SIZE && ring.cqe_size != DV_MLX5_WIDE_CQE_SIZE)
		return refuse(-EOPNOTSUPP, "the CQ has entries of %u bytes", ring.cqe_size);
	first = (char *)ring.buf + ring.cqe_size - DV_MLX5_CQE_SIZE;
	if (dv_mlx5_decode((const void *)first).kind != DV_MLX5_CQE_UNUSED)
		return refuse(-EBUSY, "the CQ has already had a completion; attach a new one");
	/* Then the owner bit alone tells an entry that is not yet written, on the first lap too. */
	for (size_t i = 0; i < ring.cqe_cnt; i++)
		((struct dv_mlx5_cqe *)(first + i * ring.cqe_size))->op_own |= DV_MLX5_CQE_OWNER;
	*memory = (struct cq_memory){ ring.buf, 1 };
	state->entries = ring.cqe_cnt;
	state->arm_register = (void *)((char *)ring.cq_uar + DV_MLX5_UAR_CQ_REGISTER);
	state->number = ring.cqn;
	state->cq->stride = ring.cqe_size;
	state->cq->doorbell = ring.dbrec;
	return 0;
}

static dv_be16 *low_half(dv_be32 *record)
{
	return (dv_be16 *)record + 1;
}

static int check_unused(const struct ibv_qp *qp, const dv_be32 *record)
{
	return *record ? refuse(-EBUSY, "QP %u has already been posted to; attach a new one",
				qp->qp_num)
		       : 0;
}

/* Blocks of the longest WQE that a queue with these limits can be asked to write. */
static uint32_t longest_request(bool addressed, uint32_t caps, uint32_t max_inline)
{
	const uint32_t head = (addressed ? DV_MLX5_BLOCK_UNITS : 1) + !!(caps & DV_CAN_WRITE);

	return dv_mlx5_blocks(
		head + MAX(dv_mlx5_inline_units(max_inline), caps & DV_CAN_ATOMIC ? 2u : 1u));
}

/* Unsignalled WQEs after the last forced one must leave room for any request. */
static uint32_t signal_period(uint32_t depth, uint32_t longest)
{
	uint32_t period = 1;

	while (period * 2 <= depth / 4 && period * 2 - 1 + longest <= depth)
		period *= 2;
	return period * DV_BLOCK;
}

/* BlueFlame needs a register that no other thread writes: the queue's, or its thread domain's. */
static void set_register(struct dv_queue_state *queue, const struct mlx5dv_qp *rings, bool own,
			 uint32_t *shared_half)
{
	struct dv_sq *sq = queue->sq;

	sq->doorbell = rings->bf.reg;
	sq->half_size = own || shared_half ? rings->bf.size : 0;
	sq->blueflame_size = own && sq->half_size ? DV_BLOCK : UINT64_MAX;
	queue->shared_half = own ? NULL : shared_half;
	queue->limits.caps |= sq->half_size ? DV_CAN_BLUEFLAME : 0;
}

static int open_sq(struct dv_queue_state *queue, const struct attach_hints *hints)
{
	const bool addressed = queue->kind == QP_UD || queue->kind == QP_DCI;
	const struct provider *provider = &queue->cq->provider;
	struct dv_limits *limits = &queue->limits;
	struct dv_sq_details details = { 0 };
	struct mlx5dv_qp rings = { 0 };
	struct ibv_qp *qp = queue->qp;
	struct dv_sq *sq = queue->sq;
	int err =
		mlx5_reveal(provider, &(struct mlx5dv_obj){ .qp = { qp, &rings } }, MLX5DV_OBJ_QP);

	err = err ?: check_unused(qp, &rings.dbrec[DV_MLX5_RECORD_SEND]);
	if (err)
		return err;
	limits->max_inline_send = MIN(limits->max_inline_send, MLX5_MOST_INLINE);
	limits->max_inline_write = MIN(limits->max_inline_write, MLX5_MOST_INLINE);
	queue->longest = longest_request(addressed, limits->caps, limits->max_inline_send);
	if (rings.sq.stride != DV_MLX5_BLOCK_SIZE || rings.sq.wqe_cnt < queue->longest)
		return refuse(-EINVAL, "QP %u has %u blocks of %u bytes, too few for one request",
			      qp->qp_num, rings.sq.wqe_cnt, rings.sq.stride);
	sq->pending.ids =
		allocate(rings.sq.wqe_cnt * sizeof(dv_id), "the ids of a queue's requests");
	queue->forced = allocate(rings.sq.wqe_cnt * sizeof(bool), "the state of a queue");
	if (!sq->pending.ids || !queue->forced)
		return -ENOMEM;
	if (provider->ext &&
	    (err = try_verb(provider->ext->claim_sq(qp, &details), "take over the send queue")))
		return err;
	set_ring(queue, rings.sq.buf, rings.sq.wqe_cnt, rings.sq.stride, rings.sq.wqe_cnt, hints);
	queue->depth = MAX(queue->depth, queue->longest);
	queue->short_addresses = queue->kind == QP_DCI && mlx5_has_short_av(provider, qp->context);
	limits->send_depth = queue->depth / queue->longest;
	sq->size = (size_t)rings.sq.wqe_cnt * DV_BLOCK;
	sq->end = (uintptr_t)rings.sq.buf + sq->size;
	sq->id_origin =
		(uintptr_t)sq->pending.ids - (uintptr_t)rings.sq.buf / (DV_BLOCK / sizeof(dv_id));
	sq->record = low_half(&rings.dbrec[DV_MLX5_RECORD_SEND]);
	sq->signal_period = signal_period(queue->depth, queue->longest);
	set_register(queue, &rings, hints->private_register, details.blueflame_offset);
	allow_fast_path(queue, addressed ? DV_FORMAT_ADDRESSED : DV_FORMAT_CONNECTED);
	return 0;
}

struct receive_ring {
	char *slots;
	dv_be32 *record;
	uint32_t count, stride;
	uint32_t data_offset;
};

static int find_own_ring(const struct provider *provider, struct ibv_qp *qp,
			 struct receive_ring *ring)
{
	struct mlx5dv_qp rings = { 0 };
	int err =
		mlx5_reveal(provider, &(struct mlx5dv_obj){ .qp = { qp, &rings } }, MLX5DV_OBJ_QP);

	if (err)
		return err;
	/* Over a stock provider, nothing reveals them but the setting that asks for them. */
	if (!provider->ext && getenv("MLX5_QP_SIGNATURE"))
		return refuse(-EOPNOTSUPP, "the direct API writes no WQE signatures; "
					   "unset MLX5_QP_SIGNATURE");
	*ring = (struct receive_ring){ rings.rq.buf, &rings.dbrec[DV_MLX5_RECORD_RECV],
				       rings.rq.wqe_cnt, rings.rq.stride, 0 };
	return 0;
}

static int find_shared_ring(const struct provider *provider, struct ibv_srq *srq,
			    struct receive_ring *ring)
{
	struct mlx5dv_srq list = { 0 };
	int err = mlx5_reveal(provider, &(struct mlx5dv_obj){ .srq = { srq, &list } },
			      MLX5DV_OBJ_SRQ);

	if (err)
		return err;
	if (list.head || !powerof2(list.tail + 1))
		return refuse(-EBUSY, "the SRQ has already been posted to; attach a new one");
	*ring = (struct receive_ring){ list.buf, list.dbrec, list.tail + 1, list.stride,
				       sizeof(struct dv_mlx5_srq_link) };
	return 0;
}

static int open_rq(struct dv_queue_state *queue, const struct attach_hints *hints)
{
	const struct provider *provider = &queue->cq->provider;
	struct receive_ring ring = { 0 };
	struct ibv_qp *qp = queue->qp;
	int err = qp->srq ? find_shared_ring(provider, qp->srq, &ring)
			  : find_own_ring(provider, qp, &ring);

	err = err ?: check_unused(qp, ring.record);
	if (err)
		return err;
	/* One slot of an SRQ stays spare, to link freed ones to. */
	set_ring(queue, ring.slots, ring.count, ring.stride, ring.count - !!qp->srq, hints);
	err = make_slots(queue);
	if (!err && provider->ext)
		err = try_verb(qp->srq ? provider->ext->claim_srq(qp->srq)
				       : provider->ext->claim_rq(qp),
			       "take over the receive queue");
	if (err)
		return err;
	queue->srq = qp->srq;
	queue->rq->doorbell = low_half(ring.record);
	for (size_t i = 0; i < ring.count; i++) {
		struct dv_slot *slot = &queue->slots[i];

		slot->tag = dv_mlx5_summary_of_counter(i);
		slot->descriptor = ring.slots + i * ring.stride + ring.data_offset;
		/* A receive has one buffer, so what ends its list is written once. */
		if (ring.stride > ring.data_offset + DV_MLX5_UNIT_SIZE)
			dv_mlx5_put_end((struct dv_mlx5_unit *)slot->descriptor + 1);
	}
	return 0;
}

static void rewind_queue(struct dv_queue_state *queue)
{
	struct dv_pending *pending = queue->pending;
	struct dv_sq *sq = queue->sq;

	if (sq) {
		/* No room yet, so that the library sees the first request and checks @sq. */
		sq->cursor.at = sq->cursor.stop = sq->mlx5_rung = sq->origin =
			(uintptr_t)queue->ring;
		sq->efa_rung = UINTPTR_MAX;
		queue->retired = 0;
		*sq->record = 0;
		pending->completed = NOTHING_COMPLETED;
		memset(queue->forced, 0, pending->mask + 1);
		mlx5_count_forced(queue, 0);
		return;
	}
	queue->rq->staged = 0;
	*(volatile dv_be16 *)queue->rq->doorbell = 0;
	reset_slots(queue);
	if (queue->srq)
		mlx5_link_slot(pending->last, queue->slots);
}

static void close_queue(struct dv_queue_state *queue)
{
	if (queue->sq)
		free(queue->pending->ids);
	free(queue->forced);
}

const struct nic mlx5_nic = {
	.id = DV_NIC_MLX5,
	.name = "mlx5",
	.summary_to_end = DV_MLX5_CQE_SIZE - DV_MLX5_SUMMARY_OFFSET,
	.open_cq = open_cq,
	.arm = mlx5_arm,
	.open_sq = open_sq,
	.open_rq = open_rq,
	.close_queue = close_queue,
	.rewind = rewind_queue,
	.encode_peer = mlx5_encode_peer,
	.expect = mlx5_expect,
	.identify = mlx5_identify,
	.take_any = mlx5_take_any,
	.discard = mlx5_discard,
	.poll_ring = mlx5_poll_ring,
};
