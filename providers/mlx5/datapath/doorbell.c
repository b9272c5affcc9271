/* SPDX-License-Identifier: BSD-2-Clause */
/* Rings for WQEs of any number and size. */
#include "doorbell.h"

static COLD void sign_from(const struct send_queue *sq, uint16_t block)
{
	while (block != next_block(sq)) {
		struct dv_mlx5_unit *control = send_unit(sq, block, 0);
		uint32_t units = *units_field(control);
		uint8_t sum = 0;

		for (uint32_t n = 0; n < units; n++)
			sum ^= xor_of_bytes(send_unit(sq, block, n), DV_MLX5_UNIT_SIZE);
		((uint8_t *)control)[offsetof(struct dv_mlx5_ctrl, signature)] = ~sum;
		block += dv_mlx5_blocks(units);
	}
}

/* A lone WQE goes by BlueFlame if the register takes it. Else the last one's first word does. */
void ring_since(struct send_queue *sq, uint32_t since)
{
	const uint32_t first = since / BLOCK_WORDS, blocks = (uint16_t)(next_block(sq) - first);
	const uint32_t most = sq->blueflame_units[sq->inlined];
	dv_mmio64 *half;
	uint32_t units;

	sq->inlined = false;
	if (dv_unlikely(sq->state.cursor & CURSOR_UNUSUAL)) {
		sq->state.cursor &= ~CURSOR_UNUSUAL;
		sq->stop = 0;
	}
	if (!blocks)
		return;
	if (dv_unlikely(sq->signs))
		sign_from(sq, first);
	half = begin_doorbell(sq, ANY_REGISTER);
	units = *units_field(sq->last.control);
	if (blocks == dv_mlx5_blocks(units) && units > 1 && units <= most) {
		for (uint32_t n = 0; n < blocks; n++)
			copy_block(half, n, send_unit(sq, first + n, 0), sq->register_kind);
	} else {
		dv_mmio_store64(half, sq->last.control->word[0]);
	}
	end_doorbell(sq->doorbell, ANY_REGISTER);
}
