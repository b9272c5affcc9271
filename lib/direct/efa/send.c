/* SPDX-License-Identifier: BSD-2-Clause */
/* The rare turns of an EFA send queue: a new lap, and descriptors of 128 bytes. */
#include "efa.h"

bool efa_stage_any(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_request *request)
{
	const struct dv_queue_state *queue = sq->pending.state;

	/* The first request comes here for its checks, and only then is there any room. */
	if (!staged_so_far(sq))
		sq->pending.completed = queue->depth;
	return queue->stride == DV_EFA_WQE_SIZE
		       ? dv_efa_stage(sq, &sq->cursor, DV_EFA_WQE_WORDS, &peer->efa, *request)
		       : dv_efa_stage(sq, &sq->cursor, DV_EFA_WIDE_WQE_WORDS, &peer->efa, *request);
}

uint32_t efa_room(const struct dv_sq *sq)
{
	return staged_so_far(sq) ? sq->pending.completed - staged_so_far(sq) / DV_BLOCK
				 : sq->pending.state->depth;
}
