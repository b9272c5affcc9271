/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posts reads and writes. Pieces with one region and one key go out as a run, with one doorbell and
 * one request of ours to stand for them all.
 */
#include <lib/link/nic/rdma.h>

enum {
	MAX_RUN = 64,
};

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
	const struct request_extras *more = &post->parent->more;
	struct dv_page pages[MAX_RUN];
	struct dv_page_list list = { more->pages ? more->pages + (first - more->pieces) : pages, 0,
				     model.len, model.region->lkey[rail], model.key->rkey[rail] };
	size_t count = more->pages ? most : 1;

	for (; count < most && first[count].len == model.len &&
	       first[count].region == model.region && first[count].key == model.key;
	     count++)
		pages[count - 1] = (struct dv_page){ (uintptr_t)first[count - 1].local + here,
						     first[count - 1].remote + there };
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
			      (struct dv_buf){ list.pages[i].local, list.len, list.lkey },
			      (struct dv_remote){ list.pages[i].remote, list.rkey }, not_last);
	return list.count;
}

DV_ALWAYS_INLINE void post_run(struct dvl_endpoint *ep, struct request *request,
			       const struct path *path, uint64_t stripe, int32_t room)
{
	struct request *post = new_post(ep, request, path, POST_RDMA);
	struct cursor *at = &request->more.out;
	const struct piece *piece = &request->more.pieces[at->piece];
	const size_t left = request->more.piece_count - at->piece;
	const uint32_t len = least(piece->len - at->offset, least(stripe, ep->nic->max_rdma));
	int32_t before = 0;
	int err = 0;

	if (left > 1 && len == piece->len) {
		before = stage_pages(ep->nic, post, path, piece,
				     least(least(left, stripe / len), least(room, MAX_RUN)), &err);
		at->piece += before;
		piece += before;
	}
	err |= stage_piece(post, path, request->result.kind == DVL_PUT, piece, at->offset, len);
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
