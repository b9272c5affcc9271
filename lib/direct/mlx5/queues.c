/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the rings of mlx5 queues, and prepares them for the direct path. */
#include "../create.h"
#include "mlx5.h"

#include <infiniband/mlx5dv.h>

static int reveal(const struct provider *provider, struct mlx5dv_obj *object, uint64_t type)
{
	return try_verb(PROVIDER_FUNCTION(provider, mlx5dv_init_obj)(object, type),
			"find the object's ring");
}

static int open_cq(const struct provider *provider, struct ibv_cq *cq, struct dv_cq_state **out)
{
	struct mlx5dv_cq ring = { 0 };
	struct dv_cq_details details;
	struct dv_cq_state *state;
	char *first;
	int err;

	if (provider->ext &&
	    (err = try_verb(provider->ext->claim_cq(cq, &details), "take over the CQ")))
		return err;
	err = reveal(provider, &(struct mlx5dv_obj){ .cq = { cq, &ring } }, MLX5DV_OBJ_CQ);
	if (err)
		return err;
	if (ring.cqe_size != DV_MLX5_CQE_SIZE && ring.cqe_size != DV_MLX5_WIDE_CQE_SIZE)
		return refuse(-EOPNOTSUPP, "the CQ has entries of %u bytes", ring.cqe_size);
	first = (char *)ring.buf + ring.cqe_size - DV_MLX5_CQE_SIZE;
	if (((struct dv_mlx5_cqe *)first)->op_own >> DV_MLX5_CQE_KIND_SHIFT != DV_MLX5_CQE_UNUSED)
		return refuse(-EBUSY, "the CQ has already had a completion; attach a new one");
	state = cq_state_new(1, first, ring.cqe_cnt, ring.cqe_size);
	if (!state)
		return -ENOMEM;
	/* Then the owner bit alone tells an entry that is not yet written, on the first lap too. */
	for (size_t i = 0; i < ring.cqe_cnt; i++)
		((struct dv_mlx5_cqe *)(first + i * ring.cqe_size))->op_own |= DV_MLX5_CQE_OWNER;
	state->record = ring.dbrec;
	state->doorbell = (char *)ring.cq_uar + DV_MLX5_UAR_CQ_REGISTER;
	state->number = ring.cqn;
	*out = state;
	return 0;
}

static void close_cq(struct dv_cq_state *cq)
{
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

static void set_bounds(struct dv_sq *sq, bool addressed, const struct dv_limits *limits)
{
	uint32_t(*bound)[2] = sq->bound[addressed ? DV_ROUTE_ADDRESSED : DV_ROUTE_CONNECTED];

	bound[DV_OP_SEND][false] = limits->max_send;
	bound[DV_OP_SEND][true] = limits->max_inline_send;
	bound[DV_OP_WRITE][false] = limits->max_rdma;
	bound[DV_OP_WRITE][true] = limits->max_inline_write;
	if (limits->caps & DV_CAN_READ)
		bound[DV_OP_READ][false] = limits->max_rdma;
	if (limits->caps & DV_CAN_ATOMIC)
		bound[DV_OP_FETCH_ADD][false] = bound[DV_OP_CMP_SWAP][false] = DV_MLX5_ATOMIC_SIZE;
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
	return period * DV_BLOCK_WORDS;
}

/* BlueFlame needs a register that no other thread writes: the queue's, or its thread domain's. */
static void set_register(struct dv_sq *sq, const struct mlx5dv_qp *rings, bool own,
			 uint32_t *shared_half, struct dv_limits *limits)
{
	sq->doorbell = rings->bf.reg;
	sq->half_size = own || shared_half ? rings->bf.size : 0;
	sq->blueflame_words = own && sq->half_size ? DV_BLOCK_WORDS : UINT64_MAX;
	sq->ledger->shared_half = own ? NULL : shared_half;
	limits->caps |= sq->half_size ? DV_CAN_BLUEFLAME : 0;
}

static int open_sq(struct dv_sq *sq, struct ibv_qp *qp, struct dv_cq_state *cq,
		   const struct attach_hints *hints, struct dv_limits *limits)
{
	const bool addressed = qp->qp_type == IBV_QPT_UD || qp->qp_type == IBV_QPT_DRIVER;
	struct dv_sq_details details = { 0 };
	struct mlx5dv_qp rings = { 0 };
	struct dv_ledger *ledger;
	uint32_t longest;
	int err =
		reveal(&cq->provider, &(struct mlx5dv_obj){ .qp = { qp, &rings } }, MLX5DV_OBJ_QP);

	err = err ?: check_unused(qp, &rings.dbrec[DV_MLX5_RECORD_SEND]);
	if (err)
		return err;
	limits->max_inline_send = MIN(limits->max_inline_send, MLX5_MOST_INLINE);
	limits->max_inline_write = MIN(limits->max_inline_write, MLX5_MOST_INLINE);
	longest = longest_request(addressed, limits->caps, limits->max_inline_send);
	if (rings.sq.stride != DV_MLX5_BLOCK_SIZE || rings.sq.wqe_cnt < longest)
		return refuse(-EINVAL, "QP %u has %u blocks of %u bytes, too few for one request",
			      qp->qp_num, rings.sq.wqe_cnt, rings.sq.stride);
	if (cq->provider.ext &&
	    (err = try_verb(cq->provider.ext->claim_sq(qp, &details), "take over the send queue")))
		return err;
	ledger = ledger_new(rings.sq.buf, rings.sq.wqe_cnt, rings.sq.stride, rings.sq.wqe_cnt,
			    hints);
	if (!ledger)
		return -ENOMEM;
	ledger->hidden = calloc(rings.sq.wqe_cnt, sizeof(bool));
	if (!ledger->hidden) {
		free(ledger);
		return refuse(-ENOMEM, "no memory for the state of QP %u", qp->qp_num);
	}
	ledger->depth = MAX(ledger->depth, longest);
	limits->send_depth = ledger->depth / longest;
	sq->ledger = ledger;
	sq->record = low_half(&rings.dbrec[DV_MLX5_RECORD_SEND]);
	sq->signal_period = signal_period(ledger->depth, longest);
	set_register(sq, &rings, hints->private_register, details.blueflame_offset, limits);
	set_bounds(sq, addressed, limits);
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
	int err = reveal(provider, &(struct mlx5dv_obj){ .qp = { qp, &rings } }, MLX5DV_OBJ_QP);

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
	int err = reveal(provider, &(struct mlx5dv_obj){ .srq = { srq, &list } }, MLX5DV_OBJ_SRQ);

	if (err)
		return err;
	if (list.head || !powerof2(list.tail + 1))
		return refuse(-EBUSY, "the SRQ has already been posted to; attach a new one");
	*ring = (struct receive_ring){ list.buf, list.dbrec, list.tail + 1, list.stride,
				       sizeof(struct dv_mlx5_srq_link) };
	return 0;
}

static int open_rq(struct dv_rq *rq, struct ibv_qp *qp, struct dv_cq_state *cq,
		   const struct attach_hints *hints, struct dv_limits *limits)
{
	const struct dv_provider_ext *ext = cq->provider.ext;
	struct receive_ring ring = { 0 };
	int err = qp->srq ? find_shared_ring(&cq->provider, qp->srq, &ring)
			  : find_own_ring(&cq->provider, qp, &ring);

	err = err ?: check_unused(qp, ring.record);
	if (err)
		return err;
	if (ext && (err = try_verb(qp->srq ? ext->claim_srq(qp->srq) : ext->claim_rq(qp),
				   "take over the receive queue")))
		return err;
	/* One slot of an SRQ stays spare, to link freed ones to. */
	rq->ledger = ledger_new(ring.slots, ring.count, ring.stride, ring.count - !!qp->srq, hints);
	if (!rq->ledger)
		return -ENOMEM;
	rq->ledger->ids = calloc(ring.count, ring.stride);
	if (!rq->ledger->ids) {
		free(rq->ledger);
		return refuse(-ENOMEM, "no memory for the ids of %u receives", ring.count);
	}
	rq->ledger->srq = qp->srq;
	rq->ledger->first_tag = (uintptr_t)ring.slots + ring.data_offset;
	rq->id_origin = (uintptr_t)rq->ledger->ids - rq->ledger->first_tag;
	rq->doorbell = low_half(ring.record);
	/* A receive has one buffer, so what ends its list is written once. */
	if (ring.stride > ring.data_offset + DV_MLX5_UNIT_SIZE)
		for (size_t slot = 0; slot < ring.count; slot++)
			dv_mlx5_put_end((struct dv_mlx5_unit *)mlx5_tag(rq->ledger, slot) + 1);
	return 0;
}

static int rewind_queue(struct dv_ledger *ledger)
{
	struct dv_sq *sq = ledger->sq;

	mlx5_purge(&ledger->route);
	if (sq) {
		sq->cursor.staged = sq->cursor.stop = sq->rung = ledger->retired = 0;
		*sq->record = 0;
		ledger->completed = NOTHING_COMPLETED;
		ledger->hidden_count = 0;
		mlx5_expect(&ledger->route);
		memset(ledger->hidden, 0, ledger->mask + 1);
		return 0;
	}
	ledger->rq->staged = ledger->rq->stop = ledger->returned = 0;
	*(volatile dv_be16 *)ledger->rq->doorbell = 0;
	for (uint64_t slot = 0; slot <= ledger->mask; slot++)
		return_tag(ledger, mlx5_tag(ledger, slot));
	return 0;
}

static void close_queue(struct dv_ledger *ledger)
{
	free(ledger->hidden);
	free(ledger->ids);
}

static int encode_peer(struct dv_peer *peer, const struct dv_ledger *ledger, struct ibv_ah *ah,
		       uint32_t qpn, uint64_t key)
{
	struct mlx5dv_ah handle = { 0 };
	struct dv_mlx5_av av;
	int err = reveal(&ledger->cq->provider, &(struct mlx5dv_obj){ .ah = { ah, &handle } },
			 MLX5DV_OBJ_AH);

	if (err)
		return err;
	if (qpn > DV_MLX5_NUMBER_MASK)
		return refuse(-EINVAL, "QP number %u has more than 24 bits", qpn);
	memcpy(&av, handle.av, sizeof(av));
	av.dest = dv_swap32(qpn | DV_MLX5_AV_FULL);
	if (ledger->kind == QP_DCI)
		av.dc_key = dv_swap64(key);
	else
		av.qkey = dv_swap32(key);
	memcpy(peer->word, &av, sizeof(av));
	return 0;
}

const struct nic mlx5_nic = {
	.id = DV_NIC_MLX5,
	.name = "mlx5",
	.open_cq = open_cq,
	.close_cq = close_cq,
	.has_completion = mlx5_has_completion,
	.arm = mlx5_arm,
	.open_sq = open_sq,
	.open_rq = open_rq,
	.rewind = rewind_queue,
	.expect = mlx5_expect,
	.purge = mlx5_purge,
	.close_queue = close_queue,
	.encode_peer = encode_peer,
};
