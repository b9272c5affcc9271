/* SPDX-License-Identifier: BSD-2-Clause */
/* The rare turns of an mlx5 send queue: a new lap, a WQE that wraps, a forced completion. */
#include "mlx5.h"

/* A completion frees its own WQE and all before it. The poll only noted which. */
static void retire(struct dv_ledger *ledger)
{
	uint64_t end;

	if (ledger->completed == NOTHING_COMPLETED)
		return;
	end = mlx5_position_of(ledger, ledger->completed) +
	      dv_mlx5_blocks(mlx5_units_of(mlx5_unit_at(ledger, ledger->completed, 0))) *
		      (uint64_t)DV_BLOCK_WORDS;
	if (end <= ledger->sq->cursor.staged)
		ledger->retired = end;
	ledger->completed = NOTHING_COMPLETED;
}

/* If there is room for @words, aim the queue at the lap in which they start. */
static bool find_room(struct dv_sq *sq, uint64_t words)
{
	struct dv_ledger *ledger = sq->ledger;
	const uint64_t size = (uint64_t)(ledger->mask + 1) * DV_BLOCK_WORDS;
	const uint64_t lap = lap_start(sq->cursor.staged, size);
	const uint64_t index_lap = lap_start(lap / DV_BLOCK_WORDS, DV_MLX5_INDEX_MASK + 1);
	uint64_t room;

	retire(ledger);
	room = ledger->retired + (uint64_t)ledger->depth * DV_BLOCK_WORDS;
	if (sq->cursor.staged + words > room)
		return false;
	sq->cursor.ring_origin = (uintptr_t)ledger->ring - lap * 8;
	sq->cursor.slot_origin = (uintptr_t)ledger->slot - lap;
	sq->cursor.head = dv_swap64(dv_mlx5_ctrl_qpn(ledger->route.qpn)) + dv_mlx5_usual_shape() -
			  (index_lap << 40);
	sq->cursor.stop = MIN(room, lap + size);
	return true;
}

bool mlx5_extend(struct dv_sq *sq, uint64_t words)
{
	return find_room(sq, words) && sq->cursor.staged + words <= sq->cursor.stop;
}

bool mlx5_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request)
{
	struct dv_ledger *ledger = sq->ledger;
	const bool addressed = ledger->kind == QP_UD || ledger->kind == QP_DCI;
	const bool empty = !request->local.len;
	const uint32_t units = dv_mlx5_request_units(addressed, empty, request);
	const uint64_t words = (uint64_t)dv_mlx5_blocks(units) * DV_BLOCK_WORDS;
	const uint32_t index = (uint32_t)(sq->cursor.staged / DV_BLOCK_WORDS) & ledger->mask;
	struct dv_mlx5_unit wqe[DV_MLX5_MAX_UNITS];
	struct dv_request sent = *request;

	if (!find_room(sq, words))
		return false;
	if (sent.flags & DV_UNSIGNALED && dv_mlx5_must_signal(sq, sq->cursor.staged, words)) {
		sent.flags &= ~DV_UNSIGNALED;
		ledger->hidden[index] = true;
		ledger->hidden_count++;
		mlx5_expect(&ledger->route);
	}
	/* Inline bytes may leave the end of the last unit unwritten. */
	dv_mlx5_put(&wqe[units - 1], 0, 0);
	sq->cursor.newest = mlx5_unit_at(ledger, index, 0);
	dv_mlx5_compose(wqe, &sq->cursor, sq->cursor.staged, addressed, empty, peer, &sent,
			dv_mlx5_segments_of(&sent));
	for (uint32_t i = 0; i < units; i++)
		memcpy(mlx5_unit_at(ledger, index, i), &wqe[i], sizeof(wqe[i]));
	ledger->slot[index] = sent.id;
	sq->cursor.staged += words;
	return true;
}

/* A register that others may write has a half_size of 0, and so keeps to one half. */
static dv_mmio64 *take_half(struct dv_sq *sq)
{
	uint32_t *shared = sq->ledger->shared_half;
	const uintptr_t half = (uintptr_t)sq->doorbell + (shared ? *shared : 0);

	if (shared)
		*shared ^= sq->half_size;
	else
		sq->doorbell = (volatile void *)(half ^ sq->half_size);
	return (dv_mmio64 *)half;
}

void dv_internal_sq_blueflame(struct dv_sq *sq, const void *newest)
{
	const uint64_t blocks = (sq->cursor.staged - sq->rung) / DV_BLOCK_WORDS;
	const uint32_t first = sq->rung / DV_BLOCK_WORDS;
	const struct dv_ledger *ledger = sq->ledger;
	dv_mmio64 *half;

	if (!blocks)
		return;
	half = take_half(sq);
	dv_mlx5_publish(sq);
	if (blocks * DV_MLX5_BLOCK_SIZE > MIN(sq->half_size, MLX5_BLUEFLAME_MOST) ||
	    blocks != dv_mlx5_blocks(mlx5_units_of(newest)))
		dv_mmio_store64(half, *(const dv_id *)newest);
	else
		for (uint32_t i = 0; i < blocks; i++)
			dv_mmio_copy_block(half + i * DV_BLOCK_WORDS,
					   mlx5_unit_at(ledger, first + i, 0));
	dv_wc_fence();
}
