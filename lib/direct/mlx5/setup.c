/* SPDX-License-Identifier: BSD-2-Clause */
/* What an mlx5 device can do, how its QPs are created, and where their rings are. */
#include "mlx5.h"

enum {
	/* Control, address vector, remote address and atomic operands: the most before the data. */
	LONGEST_HEAD_UNITS = 6,
	BEFORE_INLINE = LONGEST_HEAD_UNITS * DV_MLX5_UNIT_SIZE + DV_MLX5_INLINE_HEADER,
	MOST_INLINE = DV_MLX5_MAX_UNITS * DV_MLX5_UNIT_SIZE - BEFORE_INLINE,
	LONGEST_WQE = 256, /* that a DCI is sure to take, however the provider sizes its slots */
};

static int query(const struct provider *provider, struct ibv_context *context,
		 struct dv_limits *limits)
{
	struct ibv_device_attr device;
	int err = try_verb(ibv_query_device(context, &device), "query the device");

	if (err)
		return err;
	limits->caps = DV_CAN_WRITE | DV_CAN_READ | DV_CAN_ORDER |
		       (device.atomic_cap == IBV_ATOMIC_NONE ? 0 : DV_CAN_ATOMIC);
	limits->max_rdma = limits->max_send;
	limits->max_inline_send = limits->max_inline_write = LONGEST_WQE - BEFORE_INLINE;
	limits->max_recv = INT32_MAX;
	limits->send_depth = device.max_qp_wr / (LONGEST_WQE / DV_MLX5_BLOCK_SIZE);
	limits->recv_depth = MIN(device.max_qp_wr, device.max_srq_wr);
	return 0;
}

/* A provider rounds inline room up to whole blocks, after the longest head of the QP's kind. */
static uint32_t request_slots(enum qp_kind kind, uint32_t max_inline)
{
	const uint32_t head = kind == QP_UD   ? DV_MLX5_BLOCK_UNITS
			      : kind == QP_RC ? LONGEST_HEAD_UNITS - DV_MLX5_BLOCK_UNITS + 1
					      : LONGEST_HEAD_UNITS;

	return dv_mlx5_blocks(head + dv_mlx5_inline_units(max_inline));
}

static struct ibv_qp *create_qp(const struct provider *provider, enum qp_kind kind,
				struct ibv_qp_init_attr_ex *init, const struct dv_queues_attr *attr)
{
	struct mlx5dv_qp_init_attr mlx5 = {
		.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
		.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE,
	};
	struct ibv_device_attr device;

	if (ibv_query_device(init->pd->context, &device))
		return NULL;
	if (kind == QP_DCT || kind == QP_DCI) {
		mlx5.comp_mask |= MLX5DV_QP_INIT_ATTR_MASK_DC;
		mlx5.dc_init_attr.dc_type = kind == QP_DCT ? MLX5DV_DCTYPE_DCT : MLX5DV_DCTYPE_DCI;
		mlx5.dc_init_attr.dct_access_key = kind == QP_DCT ? attr->key : 0;
	}
	/* Naming the operations keeps room for a window bind out of every slot. */
	if (kind != QP_DCT) {
		init->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		init->send_ops_flags = IBV_QP_EX_WITH_SEND;
	}
	if (kind == QP_RC || kind == QP_DCI) {
		init->send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
		if (device.atomic_cap != IBV_ATOMIC_NONE)
			init->send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	}
	return PROVIDER_FUNCTION(provider, mlx5dv_create_qp)(init->pd->context, init, &mlx5);
}

static int open_cq(struct dv_cq_state *state)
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
	state->buffer = ring.buf;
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
static void set_register(struct dv_queue_state *queue, const struct mlx5dv_qp *rings,
			 uint32_t *shared_half)
{
	const bool own = queue->private_register;
	struct dv_sq *sq = queue->sq;

	sq->doorbell = rings->bf.reg;
	sq->half_size = own || shared_half ? rings->bf.size : 0;
	sq->blueflame_size = own && sq->half_size ? DV_BLOCK : UINT64_MAX;
	queue->shared_half = own ? NULL : shared_half;
	queue->limits.caps |= sq->half_size ? DV_CAN_BLUEFLAME : 0;
}

static int open_sq(struct dv_queue_state *queue)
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
	limits->max_inline_send = MIN(limits->max_inline_send, MOST_INLINE);
	limits->max_inline_write = MIN(limits->max_inline_write, MOST_INLINE);
	queue->longest = longest_request(addressed, limits->caps, limits->max_inline_send);
	if (rings.sq.stride != DV_MLX5_BLOCK_SIZE || rings.sq.wqe_cnt < queue->longest)
		return refuse(-EINVAL, "QP %u has %u blocks of %u bytes, too few for one request",
			      qp->qp_num, rings.sq.wqe_cnt, rings.sq.stride);
	queue->forced = allocate(rings.sq.wqe_cnt * sizeof(bool), "the state of a queue");
	if (!queue->forced ||
	    set_ring(queue, rings.sq.buf, rings.sq.wqe_cnt, rings.sq.stride, rings.sq.wqe_cnt))
		return -ENOMEM;
	if (provider->ext &&
	    (err = try_verb(provider->ext->claim_sq(qp, &details), "take over the send queue")))
		return err;
	queue->depth = MAX(queue->depth, queue->longest);
	queue->short_addresses = queue->kind == QP_DCI && mlx5_has_short_av(provider, qp->context);
	limits->send_depth = queue->depth / queue->longest;
	sq->size = (size_t)rings.sq.wqe_cnt * DV_BLOCK;
	sq->id_origin =
		(uintptr_t)sq->pending.ids - (uintptr_t)rings.sq.buf / (DV_BLOCK / sizeof(dv_id));
	sq->record = low_half(&rings.dbrec[DV_MLX5_RECORD_SEND]);
	sq->signal_period = signal_period(queue->depth, queue->longest);
	set_register(queue, &rings, details.blueflame_offset);
	allow_fast_path(queue, addressed ? DV_FORMAT_ADDRESSED : DV_FORMAT_CONNECTED);
	return 0;
}

/* These two describe the ring, and find its record. */
static int open_own_ring(struct dv_queue_state *queue, dv_be32 **record)
{
	const struct provider *provider = &queue->cq->provider;
	struct mlx5dv_qp rings = { 0 };
	const int err = mlx5_reveal(provider, &(struct mlx5dv_obj){ .qp = { queue->qp, &rings } },
				    MLX5DV_OBJ_QP);

	if (err)
		return err;
	/* Over a stock provider, nothing reveals them but the setting that asks for them. */
	if (!provider->ext && getenv("MLX5_QP_SIGNATURE"))
		return refuse(-EOPNOTSUPP, "the direct API writes no WQE signatures; "
					   "unset MLX5_QP_SIGNATURE");
	*record = &rings.dbrec[DV_MLX5_RECORD_RECV];
	return set_ring(queue, rings.rq.buf, rings.rq.wqe_cnt, rings.rq.stride, rings.rq.wqe_cnt);
}

static int open_shared_ring(struct dv_queue_state *queue, dv_be32 **record)
{
	struct mlx5dv_srq list = { 0 };
	const int err =
		mlx5_reveal(&queue->cq->provider,
			    &(struct mlx5dv_obj){ .srq = { queue->srq, &list } }, MLX5DV_OBJ_SRQ);

	if (err)
		return err;
	if (list.head || !powerof2(list.tail + 1))
		return refuse(-EBUSY, "the SRQ has already been posted to; attach a new one");
	*record = list.dbrec;
	/* One slot stays spare, to link freed ones to. */
	return set_ring(queue, list.buf, list.tail + 1, list.stride, list.tail);
}

static int open_rq(struct dv_queue_state *queue)
{
	const struct dv_provider_ext *ext = queue->cq->provider.ext;
	struct ibv_qp *qp = queue->qp;
	const size_t link = qp->srq ? sizeof(struct dv_mlx5_srq_link) : 0;
	dv_be32 *record = NULL;
	int err;

	queue->srq = qp->srq;
	err = (qp->srq ? open_shared_ring : open_own_ring)(queue, &record)
		      ?: check_unused(qp, record);
	if (!err && ext)
		err = try_verb(qp->srq ? ext->claim_srq(qp->srq) : ext->claim_rq(qp),
			       "take over the receive queue");
	if (err)
		return err;
	queue->rq->doorbell = low_half(record);
	for (size_t i = 0; i <= queue->pending->mask; i++) {
		struct dv_slot *slot = &queue->slots[i];

		slot->tag = dv_mlx5_summary_of_counter(i);
		slot->descriptor = queue->ring + i * queue->stride + link;
		/* A receive has one buffer, so what ends its list is written once. */
		if (queue->stride > link + DV_MLX5_UNIT_SIZE)
			dv_mlx5_put_end((struct dv_mlx5_unit *)slot->descriptor + 1);
	}
	return 0;
}

static void rewind_queue(struct dv_queue_state *queue)
{
	struct dv_pending *pending = queue->pending;
	struct dv_sq *sq = queue->sq;

	if (sq) {
		queue->retired = 0;
		*sq->record = 0;
		pending->completed = NOTHING_COMPLETED;
		memset(queue->forced, 0, pending->mask + 1);
		mlx5_count_forced(queue, 0);
		return;
	}
	*(volatile dv_be16 *)queue->rq->doorbell = 0;
	if (queue->srq)
		mlx5_link_slot(pending->last, queue->slots);
}

const struct nic mlx5_nic = {
	.id = DV_NIC_MLX5,
	.name = "mlx5",
	.summary_to_end = DV_MLX5_CQE_SIZE - DV_MLX5_SUMMARY_OFFSET,
	.query = query,
	.request_slots = request_slots,
	.create_qp = create_qp,
	.open_cq = open_cq,
	.arm = mlx5_arm,
	.open_sq = open_sq,
	.open_rq = open_rq,
	.rewind = rewind_queue,
	.encode_peer = mlx5_encode_peer,
	.expect = mlx5_expect,
	.identify = mlx5_identify,
	.take_any = mlx5_take_any,
};
