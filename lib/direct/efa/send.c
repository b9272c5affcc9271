/* SPDX-License-Identifier: BSD-2-Clause */
/* The rare turns of an EFA send queue: a new lap, and descriptors of 128 bytes. */
#include "efa.h"

/* Positions move on by one block for each descriptor, so this one lies twice as far in. */
static bool stage_wide(struct dv_sq *sq, const struct dv_peer *peer,
		       const struct dv_request *request)
{
	struct dv_cursor *cursor = &sq->cursor;
	char *ring = sq->pending.state->ring;

	if (cursor->at == cursor->stop && !dv_efa_resume(sq, cursor))
		return false;
	dv_efa_put((dv_mmio64 *)(ring + 2 * (cursor->at - (uintptr_t)ring)), DV_EFA_WIDE_WQE_WORDS,
		   cursor->head, &sq->pending, &peer->efa, request);
	cursor->at += DV_BLOCK;
	cursor->stop = sq->batch_end;
	return true;
}

bool efa_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request)
{
	const struct dv_request sent =
		dv_len_of(request) ? *request : dv_emptied(sq, true, *request);

	if (sq->cursor.at == sq->end) {
		start_next_lap(sq);
		sq->cursor.head ^= dv_efa_phase(1);
	}
	return sq->pending.state->stride == DV_EFA_WIDE_WQE_SIZE
		       ? stage_wide(sq, peer, &sent)
		       : dv_efa_stage(sq, &sq->cursor, peer, &sent);
}

uint32_t efa_room(const struct dv_sq *sq)
{
	return sq->pending.completed - staged_so_far(sq) / DV_BLOCK;
}
