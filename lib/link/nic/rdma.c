/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posts reads and writes. Pieces with one region and one key go out as a run, with one doorbell and
 * one request of ours to stand for them all.
 */
#include <lib/link/nic/nic.h>

enum {
	MAX_RUN = 64,
};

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

/* Memory without a region goes through a packet buffer, one at a time. */
static __attribute__((noinline)) bool
post_buffered(struct dvl_endpoint *ep, struct request *request, const struct path *path)
{
	struct cursor *at = &request->more.out;
	const struct piece *piece = &request->more.pieces[at->piece];
	const uint32_t len = least(piece->len - at->offset, least(MAX_PAYLOAD, ep->nic->max_rdma));
	const bool write = request->result.kind == DVL_PUT;
	uint8_t *buffer = nic_take_buffer(ep, request->peer, len);
	struct request *post;

	if (!buffer)
		return false;
	post = new_post(ep, request, path, POST_BUFFERED_RDMA);
	post->buffer = buffer;
	post->len = len;
	if (write)
		memcpy(buffer, piece->local + at->offset, len);
	ring(ep, post, 1,
	     stage(post, path, write,
		   (struct dv_buf){ (uintptr_t)buffer, len, path->initiator->lkey },
		   remote_of(piece, at->offset, path->rail->index), 0));
	cursor_advance(at, piece, len);
	return true;
}

/* Stages up to @most whole pieces like @first, but never the request's last. Returns how many. */
static __attribute__((noinline)) int32_t stage_pages(const struct nic *nic, struct request *post,
						     const struct path *path,
						     const struct piece *first, size_t most,
						     int *err)
{
	const struct piece model = *first;
	const uint32_t rail = path->rail->index;
	const uint64_t here = model.region->io_offset, there = io_offset(model.key);
	const uint64_t not_last = nic->is_mlx5 ? NOT_LAST : 0;
	struct dv_page pages[MAX_RUN];
	struct dv_page_list list = { pages, 0, model.len, model.region->lkey[rail],
				     model.key->rkey[rail] };
	size_t count = 0;

	for (const struct piece *piece = first;
	     count < most && piece->len == model.len && piece->region == model.region &&
	     piece->key == model.key;
	     piece++)
		pages[count++] =
			(struct dv_page){ (uintptr_t)piece->local + here, piece->remote + there };
	/* The last is left to the caller, who has it signalled. */
	list.count = count - 1;
	if (post->parent->result.kind == DVL_PUT) {
		*err = dv_sq_write_list(&post->initiator->queues.sq, &path->to, &list,
					(uintptr_t)post | not_last,
					not_last ? DV_UNSIGNALED : 0) != (int)list.count;
		return list.count;
	}
	for (uint32_t i = 0; i < list.count; i++)
		*err |= stage(post, path, false,
			      (struct dv_buf){ pages[i].local, list.len, list.lkey },
			      (struct dv_remote){ pages[i].remote, list.rkey }, not_last);
	return list.count;
}

DV_ALWAYS_INLINE void post_run(struct dvl_endpoint *ep, struct request *request,
			       const struct path *path, uint64_t stripe, int32_t room)
{
	struct request *post = new_post(ep, request, path, POST_RDMA);
	struct cursor *at = &request->more.out;
	const struct piece *piece = &request->more.pieces[at->piece];
	const size_t left = request->more.piece_count - at->piece;
	const uint32_t rail = path->rail->index;
	const uint32_t len = least(piece->len - at->offset, least(stripe, ep->nic->max_rdma));
	int32_t before = 0;
	int err = 0;

	if (left > 1 && len == piece->len) {
		before = stage_pages(ep->nic, post, path, piece,
				     least(least(left, stripe / len), least(room, MAX_RUN)), &err);
		at->piece += before;
		piece += before;
	}
	err |= stage(
		post, path, request->result.kind == DVL_PUT,
		(struct dv_buf){ (uintptr_t)piece->local + at->offset + piece->region->io_offset,
				 len, piece->region->lkey[rail] },
		remote_of(piece, at->offset, rail), 0);
	post->len = (size_t)len * (before + 1);
	cursor_advance(at, piece, len);
	ring(ep, post, before + 1, err);
}

bool nic_post_rdma(struct dvl_endpoint *ep, struct request *request, struct path *path,
		   uint64_t stripe)
{
	struct peer *peer = request->peer;
	const bool alone = request->more.piece_count - request->more.out.piece == 1;
	const int32_t room = alone && ep->spare && nic_has_room(ep->nic, peer, path->initiator)
				     ? 1
				     : nic_room(ep, peer, path, peer->rdma_in_flight);

	if (dv_unlikely(!room))
		return false;
	if (request->more.pieces[request->more.out.piece].region)
		post_run(ep, request, path, stripe, room);
	else if (!post_buffered(ep, request, path))
		return false;
	request->more.rails_written |= (request->result.kind == DVL_PUT) << path->rail->index;
	return true;
}

bool nic_read_status(struct dvl_endpoint *ep, struct request *request, uint32_t rail, uint32_t word)
{
	struct peer *peer = request->peer;
	struct path *path = &peer->paths[rail];
	const struct wire_key *key = &peer->status_key;
	const struct dv_remote remote = { key->base + io_offset(key) + word * sizeof(uint64_t),
					  key->rkey[rail] };
	struct request *post;

	if (!nic_room(ep, peer, path, peer->rdma_in_flight))
		return false;
	post = new_post(ep, request, path, POST_STATUS_READ);
	post->buffer = nic_take_buffer(ep, peer, sizeof(uint64_t));
	ring(ep, post, 1,
	     stage(post, path, false,
		   (struct dv_buf){ (uintptr_t)post->buffer, sizeof(uint64_t),
				    path->initiator->lkey },
		   remote, 0));
	return true;
}
