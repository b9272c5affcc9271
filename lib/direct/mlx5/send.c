/* SPDX-License-Identifier: BSD-2-Clause */
/* The rare turns of an mlx5 send queue: new room, a WQE that wraps, a forced completion. */
#include "mlx5.h"

enum {
	BLUEFLAME_MOST = 256
};

/* A completion frees its own WQE and all before it. The poll only noted which. */
static void retire(struct dv_queue_state *queue)
{
	const uint16_t index = dv_mlx5_summary_counter(queue->pending->completed);
	uint64_t end;

	if (queue->pending->completed == NOTHING_COMPLETED)
		return;
	end = mlx5_position_of(queue, index) +
	      (uint64_t)dv_mlx5_blocks(mlx5_units_of(mlx5_unit_at(queue, index, 0))) * DV_BLOCK;
	if (end <= staged_so_far(queue->sq))
		queue->retired = end;
	queue->pending->completed = NOTHING_COMPLETED;
}

static uint64_t free_bytes(struct dv_queue_state *queue)
{
	retire(queue);
	return queue->retired + (uint64_t)queue->depth * DV_BLOCK - staged_so_far(queue->sq);
}

/* Only for a request that is about to be staged, since BlueFlame counts on that in a new lap. */
static void renew_cursor(struct dv_sq *sq, uint64_t room)
{
	uint64_t head;

	if (sq->cursor.at >= sq->end)
		sq->cursor.at = dv_start_next_lap(sq, sq->cursor.at, &sq->mlx5_rung);
	sq->cursor.stop = MIN(sq->cursor.at + room, sq->end);
	head = dv_mlx5_head(sq->pending.state->qpn, dv_blocks_before(sq, sq->cursor.at)) -
	       dv_mlx5_head_of(dv_mlx5_id_at(sq, sq->cursor.at));
	DV_UNROLL
	for (int op = 0; op < DV_OPS; op++)
		sq->head[op] = dv_mlx5_shaped_head(head, dv_mlx5_op_of(op), DV_MLX5_BLOCK_UNITS);
}

bool mlx5_find_room(struct dv_sq *sq)
{
	const uint64_t longest = (uint64_t)sq->pending.state->longest * DV_BLOCK;
	uint64_t room;

	if (sq->cursor.at < sq->cursor.stop || (room = free_bytes(sq->pending.state)) < longest)
		return false;
	renew_cursor(sq, room);
	return true;
}

static uint32_t index_at(const struct dv_sq *sq, uintptr_t at)
{
	return dv_blocks_before(sq, at) & sq->pending.mask;
}

uint32_t mlx5_room(struct dv_sq *sq)
{
	return free_bytes(sq->pending.state) / DV_BLOCK / sq->pending.state->longest;
}

static uint32_t address_units(enum qp_kind kind, const struct dv_peer *peer)
{
	if (kind != QP_UD && kind != QP_DCI)
		return DV_MLX5_NO_ADDRESS;
	return dv_mlx5_has_short_address(peer) ? DV_MLX5_SHORT_ADDRESS : DV_MLX5_FULL_ADDRESS;
}

bool mlx5_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request)
{
	struct dv_queue_state *queue = sq->pending.state;
	const struct dv_mlx5_request mlx5 =
		dv_mlx5_request_of(address_units(queue->kind, peer), peer, request);
	const uint64_t units = dv_mlx5_units(&mlx5),
		       span = dv_whole_blocks(units * DV_MLX5_UNIT_SIZE);
	const uint64_t room = free_bytes(queue);
	struct dv_mlx5_unit aside[DV_MLX5_MAX_UNITS], *wqe;
	struct dv_request sent = *request;
	uint32_t index;

	if (span > room)
		return false;
	renew_cursor(sq, room);
	index = index_at(sq, sq->cursor.at);
	if (sent.flags & DV_UNSIGNALED && dv_mlx5_must_signal(sq, sq->cursor.at, span)) {
		sent.flags &= ~DV_UNSIGNALED;
		queue->forced[index] = true;
		mlx5_count_forced(queue, queue->forced_count + 1);
	}
	/* A WQE that wraps is encoded aside. Inline bytes may leave its end unwritten. */
	wqe = sq->cursor.at + span <= sq->end ? (void *)sq->cursor.at : aside;
	dv_mlx5_put(&aside[units - 1], 0, 0);
	dv_mlx5_put_wqe(wqe, &sq->cursor, dv_mlx5_begin_wqe(sq, sq->cursor.at, request),
			mlx5.address_units, peer, &sent);
	for (uint32_t i = 0; wqe == aside && i < units; i++)
		memcpy(mlx5_unit_at(queue, index, i), &aside[i], sizeof(aside[i]));
	return true;
}

/* A register that others may write has a half_size of 0, and so keeps to one half. */
static dv_mmio64 *take_half(struct dv_sq *sq)
{
	uint32_t *shared = sq->pending.state->shared_half;
	const uintptr_t half = (uintptr_t)sq->doorbell + (shared ? *shared : 0);

	if (shared)
		*shared ^= sq->half_size;
	else
		sq->doorbell = (volatile void *)(half ^ sq->half_size);
	return (dv_mmio64 *)half;
}

void dv_internal_sq_blueflame(struct dv_sq *sq)
{
	const uint64_t blocks = (sq->cursor.at - sq->mlx5_rung) / DV_BLOCK;
	const uint32_t first = index_at(sq, sq->mlx5_rung);
	const struct dv_queue_state *queue = sq->pending.state;
	dv_mmio64 *half = take_half(sq);

	dv_mlx5_publish(sq);
	if (blocks * DV_MLX5_BLOCK_SIZE > MIN(sq->half_size, BLUEFLAME_MOST) ||
	    blocks != dv_mlx5_blocks(mlx5_units_of(mlx5_unit_at(queue, first, 0))))
		dv_mmio_store64(half, sq->cursor.control);
	else
		for (uint32_t i = 0; i < blocks; i++)
			dv_mmio_copy_block(half + i * (DV_BLOCK / sizeof(*half)),
					   mlx5_unit_at(queue, first + i, 0));
	dv_wc_fence();
}
