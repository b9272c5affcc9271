/* SPDX-License-Identifier: BSD-2-Clause */
/* Logs the bytes of mlx5 rings, and completions. The bytes that need not agree are listed here. */
#include "mlx5.h"

#include <dverbs/hw/barrier.h>
#include <dverbs/hw/mlx5_encode.h>

#define CLEAR(field) memset(&(field), 0, sizeof(field))

static void clear_stale_key(struct dv_mlx5_mkey *key)
{
	CLEAR(key->reserved0);
	CLEAR(key->reserved1);
	CLEAR(key->reserved2);
	CLEAR(key->reserved3);
	if (key->state & DV_MLX5_MKEY_FREE)
		key->start = key->len = key->access = 0;
}

/* What stock leaves from an earlier lap, within a WQE's size. The device reads none of it. */
static void clear_stale(struct dv_mlx5_unit *wqe, uint32_t units)
{
	struct dv_mlx5_ctrl *control = (struct dv_mlx5_ctrl *)wqe;
	uint8_t op = dv_swap32(control->index_op);
	bool atomic = op == DV_MLX5_OP_CMP_SWAP || op == DV_MLX5_OP_FETCH_ADD;
	struct dv_mlx5_unit *next = wqe + 1;
	uint32_t len;

	if (op == DV_MLX5_OP_UMR) {
		clear_stale_key((struct dv_mlx5_mkey *)(wqe + DV_MLX5_BLOCK_UNITS));
		return;
	}
	if (op != DV_MLX5_OP_SEND_IMM && op != DV_MLX5_OP_WRITE_IMM && op != DV_MLX5_OP_SEND_INV)
		CLEAR(control->imm);
	if (current.shape.transport == XRC) {
		CLEAR(((struct dv_mlx5_xrc *)next)->reserved);
		next++;
	} else if (current.shape.transport == UD || current.shape.transport == DC) {
		next = wqe + DV_MLX5_BLOCK_UNITS;
	}
	next += atomic || op == DV_MLX5_OP_WRITE || op == DV_MLX5_OP_WRITE_IMM ||
		op == DV_MLX5_OP_READ;
	if (op == DV_MLX5_OP_FETCH_ADD)
		CLEAR(((struct dv_mlx5_atomic *)next)->compare);
	next += atomic;
	len = next < wqe + units ? dv_swap32((uint32_t)next->word[0]) : 0;
	if (len & DV_MLX5_INLINE) {
		char *padding = (char *)next + DV_MLX5_INLINE_HEADER + (len & ~DV_MLX5_INLINE);

		memset(padding, 0, (char *)(wqe + units) - padding);
	}
}

uint32_t log_new_wqes(void)
{
	const struct dv_mlx5_unit *ring = current.rings.sq.buf;
	const uint32_t ring_units = current.rings.sq.wqe_cnt * DV_MLX5_BLOCK_UNITS;
	const uint16_t first = current.blocks_logged;

	log_bytes("record", current.rings.dbrec, 2 * sizeof(dv_be32));
	while (current.blocks_logged != dv_swap32(current.rings.dbrec[DV_MLX5_RECORD_SEND])) {
		uint32_t start = current.blocks_logged * DV_MLX5_BLOCK_UNITS;
		uint32_t units = ring[start % ring_units].word[0] >> 56;
		struct dv_mlx5_unit wqe[DV_MLX5_MAX_UNITS] = { 0 };

		REQUIRE(units && units <= DV_MLX5_MAX_UNITS);
		for (uint32_t i = 0; i < units; i++)
			wqe[i] = ring[(start + i) % ring_units];
		dv_dma_release();
		clear_stale(wqe, units);
		log_bytes("wqe", wqe, units * sizeof(wqe[0]));
		current.blocks_logged += dv_mlx5_blocks(units);
	}
	return (uint16_t)(current.blocks_logged - first);
}

/* Receives leave nothing stale that differs, so the whole ring must agree. */
void log_receive_ring(void)
{
	struct mlx5dv_qp qp = { 0 };
	struct mlx5dv_srq srq = { 0 };
	struct mlx5dv_obj objects = { .qp = { current.receiver, &qp },
				      .srq = { current.srq, &srq } };

	REQUIRE(!mlx5dv_init_obj(&objects, current.srq ? MLX5DV_OBJ_SRQ : MLX5DV_OBJ_QP));
	log_bytes("record", current.srq ? srq.dbrec : qp.dbrec, sizeof(dv_be32));
	/* Before rdma-core 48, an SRQ links its slots in another order. */
	if (!current.srq)
		log_digest("rq", qp.rq.buf, (size_t)qp.rq.wqe_cnt * qp.rq.stride);
	else if (stock_release >= 48)
		log_digest("srq", srq.buf,
			   (size_t)(current.shape.cap.max_recv_wr + 1) * srq.stride);
}

/* Only the fields that verbs defines for its status, opcode and transport. */
static void log_completion(struct ibv_wc wc)
{
	struct ibv_wc defined = { wc.wr_id, wc.status, .qp_num = wc.qp_num };
	bool received = wc.opcode & IBV_WC_RECV;

	if (wc.status) {
		defined.vendor_err = wc.vendor_err;
	} else {
		defined.opcode = wc.opcode;
		defined.wc_flags = wc.wc_flags & ~IBV_WC_GRH;
		if (received || (wc.opcode >= IBV_WC_RDMA_READ && wc.opcode <= IBV_WC_FETCH_ADD))
			defined.byte_len = wc.byte_len;
		if (received && wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV))
			defined.imm_data = wc.imm_data;
		if (received && current.shape.transport == UD)
			defined = (struct ibv_wc){ wc.wr_id,	     0,
						   wc.opcode,	     0,
						   wc.byte_len,	     { defined.imm_data },
						   wc.qp_num,	     wc.src_qp,
						   wc.wc_flags,	     wc.pkey_index,
						   wc.slid,	     wc.sl,
						   wc.dlid_path_bits };
	}
	log_bytes("wc", &defined, offsetof(struct ibv_wc, dlid_path_bits) + 1);
}

static int poll_extended_cq(struct ibv_cq_ex *cq, int max)
{
	int found = 0;

	if (!max || ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }))
		return 0;
	do
		log_completion((struct ibv_wc){ cq->wr_id,
						cq->status,
						ibv_wc_read_opcode(cq),
						ibv_wc_read_vendor_err(cq),
						ibv_wc_read_byte_len(cq),
						{ ibv_wc_read_imm_data(cq) },
						ibv_wc_read_qp_num(cq),
						ibv_wc_read_src_qp(cq),
						ibv_wc_read_wc_flags(cq),
						0,
						ibv_wc_read_slid(cq),
						ibv_wc_read_sl(cq),
						ibv_wc_read_dlid_path_bits(cq) });
	while (++found < max && !ibv_next_poll(cq));
	ibv_end_poll(cq);
	return found;
}

int poll_and_log(int max, bool extended)
{
	struct ibv_wc wc[64] = { 0 };
	int found;

	REQUIRE(max <= (int)TEST_COUNT(wc));
	found = extended ? poll_extended_cq(current.cq, max)
			 : ibv_poll_cq(ibv_cq_ex_to_cq(current.cq), max, wc);
	for (int i = 0; !extended && i < found; i++)
		log_completion(wc[i]);
	log_call("poll %d: %d", max, found);
	REQUIRE(found >= 0);
	return found;
}
