/* SPDX-License-Identifier: BSD-2-Clause */
/* Picks a request's encoder in the direct API. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_POST_H
#define DVERBS_DIRECT_POST_H

#include <dverbs/inline/efa.h>
#include <dverbs/inline/mlx5.h>

/*
 * One compare finds the queue's route, that it has the operation and that the length fits. On mlx5
 * it also turns away an empty buffer, whose length less one is the largest of all.
 */
DV_ALWAYS_INLINE bool dv_takes(const struct dv_sq *sq, enum dv_route route,
			       const struct dv_request *request)
{
	const bool efa = route == DV_ROUTE_EFA, inlined = request->flags & DV_INLINE;
	const uint32_t known = DV_INLINE | DV_UNSIGNALED | (efa ? 0 : DV_FENCE);

	if (!dv_serves(efa ? DV_NIC_EFA : DV_NIC_MLX5))
		return false;
	if (request->flags & ~known || (efa && dv_mlx5_is_atomic(request)))
		return false;
	return request->local.len - !efa < sq->bound[route][request->op][inlined];
}

/* Only the addresses of copies escape, so the caller's values stay in registers. */
DV_ALWAYS_INLINE int dv_post_by_library(struct dv_sq *sq, struct dv_peer peer,
					struct dv_request request)
{
	return dv_internal_sq_stage(sq, &peer, &request);
}

DV_ALWAYS_INLINE int dv_post(struct dv_sq *sq, const struct dv_peer *peer,
			     struct dv_request request, uint64_t id, uint32_t flags)
{
	/* Read before any branch, which lets the compiler keep it in a register through a loop. */
	const uint64_t at = sq->cursor.staged;
	const struct dv_mlx5_segments segments = dv_mlx5_segments_of(&request);
	bool staged = false;

	request.id = id;
	request.flags = flags;
	if (dv_likely(dv_takes(sq, DV_ROUTE_EFA, &request)))
		staged = dv_efa_stage(sq, at, DV_EFA_WQE_WORDS, peer, &request);
	else if (dv_likely(dv_takes(sq, DV_ROUTE_CONNECTED, &request)))
		staged = dv_mlx5_stage(sq, &sq->cursor, at, true, false, peer, &request, segments);
	else if (dv_likely(dv_takes(sq, DV_ROUTE_ADDRESSED, &request)))
		staged = dv_mlx5_stage(sq, &sq->cursor, at, true, true, peer, &request, segments);
	if (dv_unlikely(!staged))
		return dv_post_by_library(sq, *peer, request);
	/* A ring that follows need not ask whether anything is staged. */
	if (sq->cursor.staged == sq->rung)
		__builtin_unreachable();
	return 0;
}

/* Field by field, since a struct that is copied whole stays in memory. */
DV_ALWAYS_INLINE void dv_burst_load(struct dv_burst *burst)
{
	const struct dv_cursor *from = &burst->sq->cursor;

	burst->cursor.staged = from->staged;
	burst->cursor.ring_origin = from->ring_origin;
	burst->cursor.stop = from->stop;
	burst->cursor.slot_origin = from->slot_origin;
	burst->cursor.head = from->head;
	burst->cursor.newest = from->newest;
	burst->efa_peer.word[1] = burst->peer->word[1];
	burst->efa_peer.word[2] = burst->peer->word[2];
	/* On EFA the head takes in all of a write's word 0 but its tag; a constant undoes that. */
	burst->efa_peer.word[0] = -dv_efa_shape(DV_EFA_OP_WRITE, 1);
	if (dv_is_efa(burst->sq->nic))
		burst->cursor.head += burst->peer->word[0] + dv_efa_shape(DV_EFA_OP_WRITE, 1);
}

DV_ALWAYS_INLINE void dv_burst_write_back(const struct dv_burst *burst)
{
	burst->sq->cursor.staged = burst->cursor.staged;
	if (dv_serves(DV_NIC_MLX5))
		burst->sq->cursor.newest = burst->cursor.newest;
}

DV_ALWAYS_INLINE int dv_burst_post(struct dv_burst *burst, struct dv_request request, uint64_t id,
				   uint32_t flags)
{
	struct dv_cursor *cursor = &burst->cursor;
	const uint64_t at = cursor->staged;
	const struct dv_mlx5_segments segments = dv_mlx5_segments_of(&request);
	struct dv_sq *sq = burst->sq;
	struct dv_request copy;
	int err;

	request.id = id;
	request.flags = flags;
	if (dv_likely(dv_takes(sq, DV_ROUTE_EFA, &request))) {
		if (dv_likely(at != cursor->stop)) {
			dv_efa_put_request(cursor, at, DV_EFA_WQE_WORDS, &burst->efa_peer,
					   &request);
			return 0;
		}
	} else if (dv_likely(dv_takes(sq, DV_ROUTE_CONNECTED, &request))) {
		if (dv_mlx5_stage(sq, cursor, at, false, false, burst->peer, &request, segments))
			return 0;
	} else if (dv_likely(dv_takes(sq, DV_ROUTE_ADDRESSED, &request))) {
		if (dv_mlx5_stage(sq, cursor, at, false, true, burst->peer, &request, segments))
			return 0;
	}
	dv_burst_write_back(burst);
	copy = request;
	err = dv_internal_sq_stage(sq, burst->peer, &copy);
	dv_burst_load(burst);
	return err;
}

DV_ALWAYS_INLINE struct dv_request dv_request_of(enum dv_op op, struct dv_buf local,
						 struct dv_remote remote)
{
	const struct dv_request request = { local, remote, 0, 0, 0, (uint32_t)op, 0, 0, false };

	return request;
}

DV_ALWAYS_INLINE struct dv_request dv_send_of(struct dv_buf local)
{
	const struct dv_remote nowhere = { 0, 0 };

	return dv_request_of(DV_OP_SEND, local, nowhere);
}

DV_ALWAYS_INLINE struct dv_request dv_with_imm(struct dv_request request, uint32_t imm)
{
	request.imm = imm;
	request.has_imm = true;
	return request;
}

DV_ALWAYS_INLINE int dv_post_atomic(struct dv_sq *sq, const struct dv_peer *peer,
				    struct dv_request request, uint64_t operand, uint64_t compare,
				    uint64_t id, uint32_t flags)
{
	request.operand = operand;
	request.compare = compare;
	if (dv_unlikely(request.local.len != DV_MLX5_ATOMIC_SIZE))
		return dv_post_by_library(sq, *peer, request);
	return dv_post(sq, peer, request, id, flags);
}

#endif
