/* SPDX-License-Identifier: BSD-2-Clause */
/* Telling the device of staged WQEs, by the sequences that <dverbs/hw/barrier.h> lists. */
#ifndef MLX5_DOORBELL_H
#define MLX5_DOORBELL_H

#include "send.h"

/* Whether ring_usual() may serve the queue. */
static inline bool rings_usually(const struct send_queue *sq)
{
	const uint32_t most = sq->blueflame_units[true];

	return sq->has_usual && !sq->signs && most == sq->blueflame_units[false] &&
	       (!most || most >= sq->usual_blocks * DV_MLX5_BLOCK_UNITS);
}

/* Ring for whatever was staged since the cursor was at @since. */
void ring_since(struct send_queue *sq, uint32_t since);

/*
 * Publish the record, and return the half of the register to write. The barrier also lets the
 * caller read the WQEs back as plain words.
 */
DV_ALWAYS_INLINE dv_mmio64 *begin_doorbell(struct send_queue *sq, enum register_kind kind)
{
	const uint32_t blocks = next_block(sq);
	struct doorbell *doorbell = sq->doorbell;

	HANDED_TO_DEVICE(sq);
	dv_dma_release();
	*sq->record = dv_mlx5_record(blocks);
	if (kind == ANY_REGISTER && doorbell->needs_lock)
		spin_lock_wc(&doorbell->lock);
	else
		dv_wc_fence();
	return (dv_mmio64 *)(doorbell->base + (kind == NO_BLUEFLAME ? 0 : doorbell->offset));
}

/* The fence comes before the unlock, or the next holder's doorbell could overtake this one. */
DV_ALWAYS_INLINE void end_doorbell(struct doorbell *doorbell, enum register_kind kind)
{
	dv_wc_fence();
	if (kind == NO_BLUEFLAME || (kind == ANY_REGISTER && !doorbell->half_size))
		return;
	doorbell->offset ^= doorbell->half_size;
	/* Harmless where the register needs no lock, and cheaper than asking again. */
	if (kind == ANY_REGISTER)
		spin_unlock(&doorbell->lock);
}

/* A register under a lock has a precedent only with rdma-core's narrower stores. */
DV_ALWAYS_INLINE void copy_block(dv_mmio64 *half, uint32_t n, const struct dv_mlx5_unit *block,
				 enum register_kind kind)
{
	if (kind == OWN_BLUEFLAME)
		dv_mmio_copy_block(half + n * BLOCK_WORDS, block);
	else
		dv_mmio_store_block(half + n * BLOCK_WORDS, (const uint64_t *)block);
}

/* Ring for one usual WQE of @blocks, or with 0 for a batch that BlueFlame cannot take. */
DV_ALWAYS_INLINE void ring_usual(struct send_queue *sq, const struct dv_mlx5_unit *control,
				 uint32_t blocks, enum register_kind kind)
{
	struct doorbell *doorbell = sq->doorbell;
	dv_mmio64 *half = begin_doorbell(sq, kind);

	if (blocks &&
	    (kind == OWN_BLUEFLAME || (kind == ANY_REGISTER && sq->blueflame_units[false]))) {
		copy_block(half, 0, control, kind);
		if (blocks > 1)
			copy_block(half, 1, control + DV_MLX5_BLOCK_UNITS, kind);
	} else {
		dv_mmio_store64(half, control->word[0]);
	}
	end_doorbell(doorbell, kind);
}

#endif
