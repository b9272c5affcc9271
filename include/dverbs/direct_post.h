/* SPDX-License-Identifier: BSD-2-Clause */
/* Picks a request's encoder in the direct API. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_POST_H
#define DVERBS_DIRECT_POST_H

#include <dverbs/direct_efa.h>
#include <dverbs/direct_mlx5.h>

/*
 * One compare finds the queue's route, that it has the operation and that the length fits. On mlx5
 * it also turns away an empty buffer, whose length less one is the largest of all.
 */
DV_ALWAYS_INLINE bool dv_takes(const struct dv_sq *sq, enum dv_route route,
			       const struct dv_request *request)
{
	const bool efa = route == DV_ROUTE_EFA, inlined = request->flags & DV_INLINE;
	const uint32_t known = DV_INLINE | DV_UNSIGNALED | (efa ? 0 : DV_FENCE);

	if (DV_NIC != DV_NIC_ANY && dv_is_efa(0) != efa)
		return false;
	if (request->flags & ~known || (efa && dv_mlx5_is_atomic(request)))
		return false;
	return request->local.len - !efa < sq->bound[route][request->op][inlined];
}

DV_ALWAYS_INLINE int dv_post(struct dv_sq *sq, const struct dv_peer *peer,
			     struct dv_request request, uint64_t id, uint32_t flags)
{
	struct dv_request copy;
	bool staged = false;

	request.id = id;
	request.flags = flags;
	if (dv_likely(dv_takes(sq, DV_ROUTE_EFA, &request)))
		staged = dv_efa_stage(sq, DV_EFA_WQE_WORDS, peer, &request);
	else if (dv_likely(dv_takes(sq, DV_ROUTE_CONNECTED, &request)))
		staged = dv_mlx5_stage(sq, false, peer, &request);
	else if (dv_likely(dv_takes(sq, DV_ROUTE_ADDRESSED, &request)))
		staged = dv_mlx5_stage(sq, true, peer, &request);
	if (dv_likely(staged))
		return 0;
	/* Only the copy's address escapes, so the request itself stays in registers. */
	copy = request;
	return dv_internal_sq_stage(sq, peer, &copy);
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
	if (dv_unlikely(request.local.len != DV_MLX5_ATOMIC_SIZE)) {
		const struct dv_request copy = request;

		return dv_internal_sq_stage(sq, peer, &copy);
	}
	return dv_post(sq, peer, request, id, flags);
}

#endif
