/* SPDX-License-Identifier: BSD-2-Clause */
/* The parts of posting a read or write, for rdma.c and for the usual put or get. */
#ifndef LINK_RDMA_H
#define LINK_RDMA_H

#include <lib/link/nic/nic.h>

DV_ALWAYS_INLINE struct request *new_post(struct dvl_endpoint *ep, struct request *request,
					  const struct path *path, enum step step)
{
	struct request *post = request_take(ep);

	post->step = step;
	post->parent = request;
	post->peer = request->peer;
	post->initiator = path->initiator;
	post->path = path;
	post->start = request->more.out;
	post->outcome = 0;
	request->more.in_flight++;
	return post;
}

/* A ConnectX completes in order, so there only the last of a run is signalled. */
DV_ALWAYS_INLINE void ring(struct dvl_endpoint *ep, struct request *post, int32_t count, int err)
{
	struct initiator *initiator = post->initiator;

	post->count = count;
	post->unreported = ep->nic->is_mlx5 ? 1 : count;
	post->peer->rdma_in_flight += count;
	count_in_flight(ep->nic, post->peer, initiator, count);
	if (dv_unlikely(err))
		rail_break(ep, initiator->rail, dv_last_error());
	dv_sq_ring(&initiator->queues.sq);
}

DV_ALWAYS_INLINE int stage(struct request *post, const struct path *path, bool write,
			   struct dv_buf local, struct dv_remote remote, uint64_t not_last)
{
	struct dv_sq *sq = &post->initiator->queues.sq;
	const uint64_t id = (uintptr_t)post | not_last;
	const uint32_t flags = not_last ? DV_UNSIGNALED : 0;

	return write ? dv_sq_write(sq, &path->to, local, remote, id, flags)
		     : dv_sq_read(sq, &path->to, local, remote, id, flags);
}

DV_ALWAYS_INLINE struct dv_remote remote_of(const struct piece *piece, uint64_t offset,
					    uint32_t rail)
{
	return (struct dv_remote){ piece->remote + offset + io_offset(piece->key),
				   piece->key->rkey[rail] };
}

/* The last of a run: @len bytes of a registered piece. */
DV_ALWAYS_INLINE int stage_piece(struct request *post, const struct path *path, bool write,
				 const struct piece *piece, uint64_t offset, uint32_t len)
{
	const uint32_t rail = path->rail->index;
	const struct dv_buf local = { (uintptr_t)piece->local + offset + piece->region->io_offset,
				      len, piece->region->lkey[rail] };

	return stage(post, path, write, local, remote_of(piece, offset, rail), 0);
}

/* Posts the piece of @request under its own name. Returns false if that needs a second look. */
DV_ALWAYS_INLINE bool post_whole_quickly(struct request *request, const struct path *path,
					 uint32_t rail, bool write)
{
	const struct piece *piece = &request->piece;
	const struct dv_buf local = { (uintptr_t)piece->local + piece->region->io_offset,
				      piece->len, piece->region->lkey[rail] };
	const struct dv_remote remote = { piece->remote + io_offset(&request->key),
					  request->key.rkey[rail] };

	DV_ASSUME(local.len);
	return nic_post_quickly(path->initiator, path,
				dv_request_of(write ? DV_OP_WRITE : DV_OP_READ, local, &remote, 0,
					      (uintptr_t)request, 0));
}

/*
 * An acknowledgement from a ConnectX does not show that the bytes are visible. What follows on the
 * same rail sees them; for anything else a read must push them through first.
 */
static inline bool needs_flush(const struct dvl_endpoint *ep, const struct request *put)
{
	return ep->nic->flushes_puts ||
	       (ep->nic->is_mlx5 && (put->peer->shm || put->flags & DVL_DELIVERED));
}

#endif
