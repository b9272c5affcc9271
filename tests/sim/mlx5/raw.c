/* SPDX-License-Identifier: BSD-2-Clause */
#include "raw.h"

struct raw raw_attach(const struct end *end)
{
	struct raw raw = { .qpn = end->qp->qp_num };
	struct mlx5dv_obj objects = { .qp = { end->qp, &raw.qp }, .cq = { end->cq, &raw.cq } };

	ck_assert_int_eq(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
	return raw;
}

struct raw_write *raw_stage(const struct raw *raw, uint16_t index)
{
	struct raw_write *wqe = (struct raw_write *)raw->qp.sq.buf + index % raw->qp.sq.wqe_cnt;

	*wqe = (struct raw_write){
		.ctrl = { .index_op = dv_swap32(index << 8 | DV_MLX5_OP_WRITE),
			  .qpn_units = dv_swap32(raw->qpn << 8 | 3),
			  .flags = DV_MLX5_CTRL_SIGNALED },
		.remote = { dv_swap64((uintptr_t)far.buffer), dv_swap32(far.mr->rkey), 0 },
		.data = { { dv_swap32(8), dv_swap32(near.mr->lkey),
			    dv_swap64((uintptr_t)near.buffer) } },
	};
	return wqe;
}

void raw_record(const struct raw *raw, uint16_t posted)
{
	__atomic_store_n(&raw->qp.dbrec[DV_MLX5_RECORD_SEND], dv_swap32(posted), __ATOMIC_SEQ_CST);
}

void raw_store(const struct raw *raw, size_t offset, const void *bytes, size_t size)
{
	volatile uint64_t *to = (uint64_t *)((char *)raw->qp.bf.reg + offset);

	for (size_t i = 0; i < size / sizeof(uint64_t); i++) {
		uint64_t word;

		memcpy(&word, (const uint64_t *)bytes + i, sizeof(word));
		to[i] = word;
	}
}

void raw_ring(const struct raw *raw, const struct raw_write *last, uint16_t posted)
{
	raw_record(raw, posted);
	raw_store(raw, 0, last, sizeof(uint64_t));
}

int raw_poll(struct raw *raw)
{
	const struct dv_mlx5_cqe *cqe = (struct dv_mlx5_cqe *)raw->cq.buf + raw->polled++;
	unsigned int kind, turns = 0;

	ck_assert_uint_le(raw->polled, raw->cq.cqe_cnt);
	while ((kind = __atomic_load_n(&cqe->op_own, __ATOMIC_ACQUIRE) >> DV_MLX5_CQE_KIND_SHIFT) ==
	       DV_MLX5_CQE_UNUSED)
		test_pause(&turns, "a completion");
	return kind >= DV_MLX5_CQE_SEND_ERROR ? cqe->syndrome : 0;
}
