/* SPDX-License-Identifier: BSD-2-Clause */
/* The rare turns of an mlx5 send queue: new room, a WQE that wraps, a forced completion. */
#include "mlx5.h"

/* A completion frees its own WQE and all before it. The poll only noted which. */
static void retire(struct dv_queue_state *queue)
{
	const uint16_t index = dv_mlx5_summary_counter(queue->pending->completed);
	uint64_t end;

	if (queue->pending->completed == NOTHING_COMPLETED)
		return;
	end = mlx5_position_of(queue, index) +
	      dv_mlx5_words(mlx5_units_of(mlx5_unit_at(queue, index, 0)));
	if (end <= mlx5_staged(queue->sq))
		queue->retired = end;
	queue->pending->completed = NOTHING_COMPLETED;
}

/* Brings the cursor up to date, and returns the words that are free. */
static uint64_t find_room(struct dv_sq *sq)
{
	struct dv_queue_state *queue = sq->pending.state;
	uint64_t end;

	if (sq->cursor.at >= sq->size) {
		start_next_lap(sq, sq->size);
		sq->cursor.head = dv_mlx5_head(queue->qpn, (uint16_t)(sq->lap / DV_BLOCK_WORDS));
	}
	retire(queue);
	end = queue->retired + (uint64_t)queue->depth * DV_BLOCK_WORDS - sq->lap;
	sq->cursor.stop = MIN(end, sq->size);
	return end - sq->cursor.at;
}

uint32_t mlx5_room(struct dv_sq *sq)
{
	return find_room(sq) / DV_BLOCK_WORDS / sq->pending.state->longest;
}

static uint32_t address_units(enum qp_kind kind, const struct dv_peer *peer)
{
	if (kind != QP_UD && kind != QP_DCI)
		return DV_MLX5_NO_ADDRESS;
	return dv_mlx5_has_short_address(peer) ? DV_MLX5_SHORT_ADDRESS : DV_MLX5_FULL_ADDRESS;
}

/* Encodes the WQE aside, since it may wrap, or have no room for an empty payload. */
static void put_through_copy(struct dv_sq *sq, const struct dv_mlx5_request *mlx5, uint64_t id)
{
	const uint32_t units = dv_mlx5_units(mlx5), index = sq->cursor.at / DV_BLOCK_WORDS;
	struct dv_mlx5_unit wqe[DV_MLX5_MAX_UNITS];

	dv_mlx5_put(&wqe[units - 1], 0, 0); /* inline bytes may leave its end unwritten */
	dv_mlx5_encode(wqe, wqe + DV_MLX5_BLOCK_UNITS, mlx5);
	for (uint32_t i = 0; i < units; i++)
		memcpy(mlx5_unit_at(sq->pending.state, index, i), &wqe[i], sizeof(wqe[i]));
	sq->pending.ids[index] = id;
	sq->cursor.newest = sq->cursor.at;
	sq->cursor.at += dv_mlx5_words(units);
}

bool mlx5_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request)
{
	struct dv_queue_state *queue = sq->pending.state;
	const uint64_t room = find_room(sq), at = sq->cursor.at;
	struct dv_mlx5_request mlx5 =
		dv_mlx5_request_of(&sq->cursor, address_units(queue->kind, peer), peer, request);
	const uint64_t words = dv_mlx5_words(dv_mlx5_units(&mlx5));

	if (words > room)
		return false;
	if (request->flags & DV_UNSIGNALED && dv_mlx5_must_signal(sq, at, words)) {
		mlx5.flags |= DV_MLX5_CTRL_SIGNALED;
		queue->forced[at / DV_BLOCK_WORDS] = true;
		mlx5_count_forced(queue, queue->forced_count + 1);
	}
	if (at + dv_mlx5_words(dv_mlx5_written_units(&mlx5)) <= sq->cursor.stop)
		dv_mlx5_put_wqe(&sq->cursor, &sq->pending, &mlx5, words, request->id);
	else
		put_through_copy(sq, &mlx5, request->id);
	/* Inline code takes the cursor to lie within the ring. */
	if (sq->cursor.at > sq->size)
		find_room(sq);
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
	const uint64_t blocks = (sq->cursor.at - sq->rung) / DV_BLOCK_WORDS;
	const uint32_t newest = sq->cursor.newest / DV_BLOCK_WORDS;
	const struct dv_queue_state *queue = sq->pending.state;
	dv_mmio64 *half;

	if (!blocks)
		return;
	half = take_half(sq);
	dv_mlx5_publish(sq);
	if (blocks * DV_MLX5_BLOCK_SIZE > MIN(sq->half_size, MLX5_BLUEFLAME_MOST) ||
	    blocks != dv_mlx5_blocks(mlx5_units_of(mlx5_unit_at(queue, newest, 0))))
		dv_mmio_store64(half, sq->cursor.ring[sq->cursor.newest]);
	else
		for (uint32_t i = 0; i < blocks; i++)
			dv_mmio_copy_block(half + i * DV_BLOCK_WORDS,
					   mlx5_unit_at(queue, newest + i, 0));
	dv_wc_fence();
}
