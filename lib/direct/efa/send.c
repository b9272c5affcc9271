/* SPDX-License-Identifier: BSD-2-Clause */
/* The rare turns of an EFA send queue: a new lap, and descriptors of 128 bytes. */
#include "efa.h"

bool efa_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request)
{
	if (sq->cursor.at == sq->size) {
		start_next_lap(sq, sq->size);
		sq->cursor.head ^= dv_efa_phase(1);
	}
	if (sq->pending.state->stride == DV_EFA_WIDE_WQE_SIZE)
		return dv_efa_stage(sq, &sq->cursor, DV_EFA_WIDE_WQE_WORDS, peer, request);
	return dv_efa_stage(sq, &sq->cursor, DV_EFA_WQE_WORDS, peer, request);
}

uint32_t efa_room(const struct dv_sq *sq)
{
	return sq->pending.completed - (sq->lap + sq->cursor.at) / DV_BLOCK_WORDS;
}
