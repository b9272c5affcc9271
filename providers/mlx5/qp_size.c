/* SPDX-License-Identifier: BSD-2-Clause */
/* The geometry of a QP's rings. Programs size their traffic by the caps, so they equal stock's. */
#include "qp.h"

enum {
	RDMA_OPS = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
		   IBV_QP_EX_WITH_RDMA_READ,
};

static uint64_t declared_ops(const struct send_queue *sq, const struct ibv_qp_init_attr_ex *attr)
{
	if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		return attr->send_ops_flags;
	return sq->transport == TRANSPORT_UD ? 0 : RDMA_OPS | ATOMIC_OPS | KEY_OPS;
}

/* The most that comes before a payload. */
static uint32_t header_units(const struct send_queue *sq, uint64_t ops)
{
	uint32_t operands = ops & ATOMIC_OPS ? 2 : (ops & RDMA_OPS) != 0;

	return 1 + address_units(sq->transport) + operands;
}

static uint32_t inline_bytes(uint32_t units)
{
	return units ? units * DV_MLX5_UNIT_SIZE - DV_MLX5_INLINE_HEADER : 0;
}

/* A slot has room for a bind and a payload together, though no WQE has both. */
static int size_send_slot(const struct mlx5_context *context, struct send_queue *sq,
			  const struct ibv_qp_cap *cap, uint64_t ops, uint32_t *slot_units)
{
	uint32_t header = header_units(sq, ops);
	uint32_t overhead = ops & KEY_OPS ? BIND_UNITS + address_units(sq->transport) : header;
	uint32_t device_units = context->grant.max_sq_desc_sz / DV_MLX5_UNIT_SIZE;
	uint32_t most, payload;

	if (device_units < overhead)
		return refuse(EINVAL,
			      "the QP's operations need WQEs of %u bytes: the device takes %u",
			      overhead * DV_MLX5_UNIT_SIZE, context->grant.max_sq_desc_sz);
	most = MIN(device_units - overhead, DV_MLX5_MAX_UNITS - header);
	if (cap->max_send_sge > most)
		return refuse(EINVAL, "max_send_sge %u: the limit for this type of QP is %u",
			      cap->max_send_sge, most);
	if (cap->max_inline_data > inline_bytes(most))
		return refuse(EINVAL, "max_inline_data %u: the limit for this type of QP is %u",
			      cap->max_inline_data, inline_bytes(most));
	payload = MAX(cap->max_send_sge,
		      cap->max_inline_data ? dv_mlx5_inline_units(cap->max_inline_data) : 0);
	*slot_units = roundup(overhead + payload, DV_MLX5_BLOCK_UNITS);
	sq->max_inline = inline_bytes(MIN(*slot_units - overhead, most));
	return 0;
}

int size_send_queue(const struct mlx5_context *context, struct send_queue *sq,
		    struct ibv_qp_init_attr_ex *attr, bool configures_keys)
{
	const uint64_t ops = declared_ops(sq, attr) | (configures_keys ? KEY_OPS : 0);
	uint32_t max_blocks = context->grant.max_send_wqebb, slot_units = 0, slot_blocks;
	uint64_t blocks;
	int err;

	if (!attr->cap.max_send_wr)
		return 0;
	err = size_send_slot(context, sq, &attr->cap, ops, &slot_units);
	if (err)
		return err;
	slot_blocks = MAX(slot_units / DV_MLX5_BLOCK_UNITS, 1);
	blocks = round_up_pow2((uint64_t)attr->cap.max_send_wr * slot_blocks);
	if (blocks > max_blocks)
		return refuse(EINVAL,
			      "max_send_wr %u: with these SGEs, inline data and operations a "
			      "request takes %u bytes, so the limit is %u",
			      attr->cap.max_send_wr, slot_units * DV_MLX5_UNIT_SIZE,
			      max_blocks / slot_blocks);
	sq->mask = blocks - 1;
	sq->depth = blocks / slot_blocks;
	/* So that a WQE too large for its size field counts as too large for its slot. */
	sq->slot_units = MIN(slot_units, DV_MLX5_MAX_UNITS);
	sq->max_sge = attr->cap.max_send_sge;
	sq->max_read_sge =
		MIN(context->reported_read_sge, FORMAT_READ_SGE - address_units(sq->transport));
	sq->max_read_sge = MIN(sq->max_read_sge, sq->max_sge);
	attr->cap.max_inline_data = sq->max_inline;
	return 0;
}

int size_recv_queue(const struct mlx5_context *context, struct recv_queue *rq,
		    struct ibv_qp_init_attr_ex *attr, uint32_t max_unordered)
{
	uint32_t max_sge = context->grant.max_rq_desc_sz / DV_MLX5_UNIT_SIZE - rq->has_header;
	struct ibv_qp_cap *cap = &attr->cap;
	/* Out of order, a slot may be in use after later ones are done, so half are kept spare. */
	const bool doubled = max_unordered && cap->max_recv_wr > 1;
	uint32_t max_wr = doubled ? max_unordered : context->grant.max_recv_wr, slots;

	/* The field means nothing beside an SRQ, but the kernel would still check it. */
	if (attr->srq && cap->max_recv_wr > max_wr)
		cap->max_recv_wr = 0;
	if (attr->srq || attr->qp_type == IBV_QPT_XRC_SEND || !cap->max_recv_wr)
		return 0;
	if (cap->max_recv_wr > max_wr)
		return refuse(EINVAL, "max_recv_wr %u: the limit is %u", cap->max_recv_wr, max_wr);
	if (cap->max_recv_sge > max_sge)
		return refuse(EINVAL, "max_recv_sge %u: the limit is %u", cap->max_recv_sge,
			      max_sge);
	rq->slot_units = round_up_pow2(MAX(cap->max_recv_sge, 1) + rq->has_header);
	rq->max_sge = rq->slot_units - rq->has_header;
	/* The send ring follows, and must start on a block. */
	slots = MAX(round_up_pow2(cap->max_recv_wr) << doubled,
		    DV_MLX5_BLOCK_UNITS / rq->slot_units);
	rq->depth = slots >> doubled;
	rq->mask = slots - 1;
	return 0;
}
