/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that put and get, and the cutting of their two lists into pieces. */
#include <inttypes.h>

#include <lib/link/nic/rdma.h>
#include <lib/link/protocol/channel.h>

enum {
	PUT_FLAGS = DVL_QUIET | DVL_DELIVERED | DVL_SIGNAL | DVL_DATA,
};

void transfer_free_pieces(struct request *request)
{
	struct request_extras *more = &request->more;
	const struct dvl_region *held = NULL;

	if (!more->pieces)
		return;
	for (const struct piece *piece = more->pieces,
				*end = piece + (more->alike ? 1 : more->piece_count);
	     piece < end; piece++) {
		if (piece->region != held)
			region_release(piece->region);
		held = piece->region;
	}
	if (dv_unlikely(more->readable)) {
		for (size_t i = 0; i < more->piece_count; i++)
			region_release(more->readable[i]);
		free(more->readable);
		more->readable = NULL;
	}
	if (more->pieces != &request->piece)
		free(more->pieces);
	more->pieces = NULL;
	more->piece_count = 0;
	more->alike = false;
}

bool transfer_keep_readable(struct request *request, size_t piece, struct dvl_region *region)
{
	struct request_extras *more = &request->more;

	more->readable = more->readable ?: calloc(more->piece_count, sizeof(void *));
	if (more->readable)
		more->readable[piece] = region;
	return more->readable;
}

static __attribute__((cold)) int refuse_remote(const struct request *request,
					       const struct dvl_remote *remote, size_t index)
{
	const bool put = request->result.kind == DVL_PUT;
	struct wire_key key;

	if (!remote->key)
		return refuse(-EINVAL, "remote[%zu] has no key", index);
	memcpy(&key, remote->key, sizeof(key));
	if (key.version != WIRE_VERSION)
		return refuse(-EACCES, "the key of remote[%zu] has version %u, and ours have %u",
			      index, key.version, WIRE_VERSION);
	if (key.owner != (uint32_t)request->peer->id)
		return refuse(-EACCES, "the key of remote[%zu] is not one of peer %u", index,
			      request->peer->number);
	if (!(key.flags & (put ? DVL_ALLOW_PUT : DVL_ALLOW_GET)))
		return refuse(-EACCES, "the region of remote[%zu] lacks %s", index,
			      put ? "DVL_ALLOW_PUT" : "DVL_ALLOW_GET");
	return refuse(-EACCES,
		      "remote[%zu], %" PRIu64 " bytes at %#" PRIx64
		      ", is outside its region of %" PRIu64 " bytes at %#" PRIx64,
		      index, remote->len, remote->addr, key.len, key.base);
}

static __attribute__((cold)) int refuse_lengths(const struct dvl_transfer *lists)
{
	uint64_t local = 0, remote = 0;

	for (size_t i = 0; i < lists->local_count; i++)
		local += lists->local[i].len;
	for (size_t i = 0; i < lists->remote_count; i++)
		remote += lists->remote[i].len;
	return refuse(-EINVAL, "the local list has %" PRIu64 " bytes, and the remote one %" PRIu64,
		      local, remote);
}

DV_ALWAYS_INLINE bool region_suits(const struct dvl_endpoint *ep, const struct dvl_region *region,
				   bool put)
{
	return region->domain == ep->domain && (put || !(region->key.flags & DVL_READ_ONLY));
}

DV_ALWAYS_INLINE bool key_suits(const struct peer *peer, const struct wire_key *key, bool put)
{
	return key->version == WIRE_VERSION && key->owner == (uint32_t)peer->id &&
	       key->flags & (put ? DVL_ALLOW_PUT : DVL_ALLOW_GET);
}

/* Checks and holds the region of a run of pieces. */
DV_ALWAYS_INLINE bool take_region(const struct dvl_endpoint *ep, struct request *request,
				  struct dvl_region *region, bool put)
{
	if (!region) {
		request->flags |= REQUEST_UNREGISTERED;
		return true;
	}
	if (!region_suits(ep, region, put))
		return false;
	request->flags |= region_is_device(region) ? REQUEST_DEVICE : 0;
	request->more.rails &= region->key.rails;
	region_hold(region);
	return true;
}

/* Checks the key of a run of pieces, and copies it to @key. */
DV_ALWAYS_INLINE bool take_key(struct request *request, const struct dvl_key *given,
			       struct wire_key *key, bool put)
{
	if (!given)
		return false;
	memcpy(key, given, sizeof(*key));
	request->flags |= key->flags & DVL_DEVICE_MEMORY ? REQUEST_DEVICE : 0;
	request->more.rails &= key->rails;
	return key_suits(request->peer, key, put);
}

/* One piece, the usual put or get, fits in the request. */
DV_ALWAYS_INLINE int split_pair(struct dvl_endpoint *ep, struct request *request,
				const struct dvl_transfer *lists, bool put)
{
	const struct dvl_local *local = lists->local;
	const struct dvl_remote *remote = lists->remote;

	if (dv_unlikely(!local->addr || !span_is_inside(local) ||
			!take_region(ep, request, local->region, put)))
		return check_buffer(ep, local, !put);
	request->piece = (struct piece){ local->addr, remote->addr, local->len, local->region,
					 &request->key };
	request->more.pieces = &request->piece;
	request->more.piece_count = 1;
	request->result.len = local->len;
	if (dv_unlikely(!take_key(request, remote->key, &request->key, put) ||
			!within(remote->addr, remote->len, request->key.base, request->key.len)))
		return refuse_remote(request, remote, 0);
	return 0;
}

/* Where the cutting stands in both lists. */
struct cut {
	const struct dvl_local *local, *local_end;
	const struct dvl_remote *remote, *remote_end;
	uint64_t local_used, remote_used;
};

/* Steps over what is used up or empty. Returns whether both lists have more. */
static bool skip_empty(struct cut *cut)
{
	for (; cut->local < cut->local_end && cut->local_used == cut->local->len; cut->local++)
		cut->local_used = 0;
	for (; cut->remote < cut->remote_end && cut->remote_used == cut->remote->len; cut->remote++)
		cut->remote_used = 0;
	return cut->local < cut->local_end && cut->remote < cut->remote_end;
}

/*
 * Takes the entries that pair up one to one after @last, with its region and key, as the pages of a
 * cache do. Returns the end of the pieces.
 */
static struct piece *take_pairs(struct cut *cut, struct piece *last, uint64_t *total)
{
	const struct dvl_local *local = cut->local + 1;
	const struct dvl_remote *remote = cut->remote + 1;
	const struct dvl_local *end =
		local + least(cut->local_end - local, cut->remote_end - remote);
	const struct piece model = *last;
	const struct dvl_key *given = cut->remote->key;
	const uint64_t here = model.region->key.base, here_room = model.region->key.len - model.len;
	const uint64_t there = model.key->base, there_room = model.key->len - model.len;
	struct piece *piece = last + 1;

	for (; local < end && local->region == model.region && remote->key == given &&
	       local->len == model.len && remote->len == model.len &&
	       (uintptr_t)local->addr - here <= here_room && remote->addr - there <= there_room;
	     local++, remote++)
		*piece++ = (struct piece){ local->addr, remote->addr, model.len, model.region,
					   model.key };
	*total += (piece - last - 1) * model.len;
	*cut = (struct cut){ local, cut->local_end, remote, cut->remote_end, 0, 0 };
	return piece;
}

/* Cuts at every edge of either list. A key is copied once for each run that has it. */
static int cut_lists(struct dvl_endpoint *ep, struct request *request,
		     const struct dvl_transfer *lists, struct wire_key *key, bool put)
{
	struct cut cut = { lists->local,
			   lists->local + lists->local_count,
			   lists->remote,
			   lists->remote + lists->remote_count,
			   0,
			   0 };
	struct request_extras *more = &request->more;
	const struct dvl_key *given = NULL;
	struct piece *piece = more->pieces;
	uint64_t total = 0;

	while (skip_empty(&cut)) {
		const struct dvl_local *local = cut.local;
		const struct dvl_remote *remote = cut.remote;
		const bool first = piece == more->pieces;
		const uint64_t len =
			least(local->len - cut.local_used, remote->len - cut.remote_used);

		if (!first && remote->key != given)
			key++;
		if (((first || remote->key != given) &&
		     !take_key(request, remote->key, key, put)) ||
		    !within(remote->addr, remote->len, key->base, key->len))
			return refuse_remote(request, remote, remote - lists->remote);
		if (!local->addr || !span_is_inside(local) ||
		    ((first || local->region != piece[-1].region) &&
		     !take_region(ep, request, local->region, put)))
			return check_buffer(ep, local, !put);
		given = remote->key;
		*piece = (struct piece){ (uint8_t *)local->addr + cut.local_used,
					 remote->addr + cut.remote_used, len, local->region, key };
		total += len;
		cut.local_used += len;
		cut.remote_used += len;
		if (local->region && len == local->len && len == remote->len)
			piece = take_pairs(&cut, piece, &total);
		else
			piece++;
		more->piece_count = piece - more->pieces;
		more->alike = first && local->region;
	}
	request->result.len = total;
	return cut.local < cut.local_end || cut.remote < cut.remote_end ? refuse_lengths(lists) : 0;
}

static __attribute__((noinline)) int split_lists(struct dvl_endpoint *ep, struct request *request,
						 const struct dvl_transfer *lists, bool put)
{
	const size_t most = lists->local_count + lists->remote_count;
	const int err = check_list(lists->local, lists->local_count)
				?: check_list(lists->remote, lists->remote_count);

	if (err || !most)
		return err;
	request->more.pieces =
		reallocarray(NULL, most, sizeof(struct piece) + sizeof(struct wire_key));
	if (!request->more.pieces)
		return refuse_memory();
	return cut_lists(ep, request, lists, (struct wire_key *)(request->more.pieces + most), put);
}

DV_ALWAYS_INLINE int split(struct dvl_endpoint *ep, struct request *request,
			   const struct dvl_transfer *lists, bool put)
{
	request->more.rails = ALL_RAILS;
	if (lists->local_count == 1 && lists->remote_count == 1 && lists->local && lists->remote &&
	    lists->local->len == lists->remote->len && lists->local->len)
		return split_pair(ep, request, lists, put);
	return split_lists(ep, request, lists, put);
}

int transfer_split(struct dvl_endpoint *ep, struct request *request,
		   const struct dvl_transfer *lists)
{
	request->more.out = request->more.in = (struct cursor){ 0 };
	return split(ep, request, lists, false);
}

/* Whether there is no choice to make, and nothing waits. */
DV_ALWAYS_INLINE bool takes_rdma_at_once(const struct peer *peer, bool put)
{
	return peer->quick_below && !peer->shm && peer->caps & (put ? DV_CAN_WRITE : DV_CAN_READ);
}

DV_ALWAYS_INLINE bool is_plain_rdma(const struct request *request, bool put)
{
	const struct peer *peer = request->peer;

	return takes_rdma_at_once(peer, put) && request->more.piece_count &&
	       request->more.rails & peer->rails & peer->rdma_rails &&
	       !(request->flags & REQUEST_UNREGISTERED);
}

static __attribute__((noinline)) int start(struct dvl_endpoint *ep, dvl_peer number,
					   const struct dvl_transfer *lists, void *context,
					   const struct dvl_options *options, bool put)
{
	struct peer *peer = table_get(&ep->numbered, number);
	struct request *request = NULL;
	int err = peer ? 0 : peer_of(ep, number, &peer);

	err = err ?: check_options(&options, put ? PUT_FLAGS : DVL_QUIET);
	err = err ?: request_new(ep, peer, put ? DVL_PUT : DVL_GOT, context, options, &request);
	if (dv_unlikely(!request))
		return err;
	request->result.tag = options->flags & DVL_SIGNAL ? options->signal : 0;
	err = split(ep, request, lists, put);
	if (dv_unlikely(err)) {
		request_discard(ep, request);
	} else if (is_plain_rdma(request, put)) {
		peer->pending++;
		list_append(&peer->requests, &request->more.sibling);
		transfer_start_rdma(ep, request);
	} else {
		request_submit(ep, request);
	}
	return err;
}

/* The rails on which one read or write can move @local, with @key as the other end's; or 0. */
DV_ALWAYS_INLINE uint8_t rails_for_whole(const struct dvl_endpoint *ep, const struct peer *peer,
					 const struct dvl_local *local,
					 const struct dvl_remote *remote, struct wire_key *key,
					 bool put)
{
	const struct dvl_region *region = local->region;
	const size_t len = local->len;

	if (dv_unlikely(!region || !remote->key || len != remote->len ||
			len - 1 >= ep->nic->max_rdma || !local->addr ||
			!region_suits(ep, region, put) || !region_holds(region, local->addr, len)))
		return 0;
	memcpy(key, remote->key, sizeof(*key));
	if (dv_unlikely(!key_suits(peer, key, put) ||
			!within(remote->addr, len, key->base, key->len) ||
			(key->flags | region->key.flags) & DVL_DEVICE_MEMORY))
		return 0;
	return region->key.rails & key->rails;
}

/*
 * The usual case of start(): one registered buffer that needs no striping, and room on a NIC. It
 * leaves the request as start() would, so all that may go wrong later takes the general way.
 */
DV_ALWAYS_INLINE bool start_quickly(struct dvl_endpoint *ep, struct peer *peer,
				    const struct dvl_transfer *lists, void *context,
				    const struct dvl_options *options, bool put)
{
	const uint32_t flags = options ? options->flags : 0;
	const struct dvl_local *local = lists->local;
	const struct dvl_remote *remote = lists->remote;
	struct request *request = ep->spare, *post;
	struct path *path;
	uint8_t rails;

	if (dv_unlikely(!peer || flags & ~(put ? PUT_FLAGS : DVL_QUIET) ||
			lists->local_count != 1 || lists->remote_count != 1 || !local || !remote ||
			!takes_rdma_at_once(peer, put) || peer->pending >= ep->attr.max_pending ||
			!request || !request->link.next))
		return false;
	if (dv_unlikely(local->len > MIN_STRIPE) && peer->rails & (peer->rails - 1))
		return false;
	rails = rails_for_whole(ep, peer, local, remote, &request->key, put);
	if (dv_unlikely(!(rails & peer->rails & peer->rdma_rails)))
		return false;
	path = path_in_turn(peer, rails & peer->rails & peer->rdma_rails);
	if (dv_unlikely(!nic_has_room(ep->nic, peer, path->initiator)))
		return false;

	request_take(ep);
	request->result = (struct dvl_completion){ .context = context,
						   .len = local->len,
						   .peer = peer->number,
						   .kind = put ? DVL_PUT : DVL_GOT };
	request->peer = peer;
	request->step = STEP_AWAIT_RDMA;
	request->flags = flags | REQUEST_PENDING;
	request->piece = (struct piece){ local->addr, remote->addr, local->len, local->region,
					 &request->key };
	request->more.pieces = &request->piece;
	request->more.piece_count = 1;
	request->more.rails = rails;
	request->more.rails_written = put << path->rail->index;
	peer->pending++;
	list_append(&peer->requests, &request->more.sibling);
	post = new_post(ep, request, path,
			put && (flags & DVL_SIGNAL || needs_flush(ep, request)) ? POST_RDMA
										: POST_WHOLE_RDMA);
	post->len = request->piece.len;
	request->more.out.piece = 1;
	region_hold(request->piece.region);
	ring(ep, post, 1, stage_piece(post, path, put, &request->piece, 0, post->len));
	if (flags & (DVL_SIGNAL | DVL_DATA)) {
		request->result.tag = flags & DVL_SIGNAL ? options->signal : 0;
		request->result.data = flags & DVL_DATA ? options->data : 0;
		put_signal_early(ep, request, path);
		request->step = STEP_AWAIT_RDMA; /* its write is judged before its signal */
	}
	return true;
}

int dvl_put(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options)
{
	return start_quickly(ep, table_get(&ep->numbered, number), transfer, context, options, true)
		       ? 0
		       : start(ep, number, transfer, context, options, true);
}

int dvl_get(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options)
{
	return start_quickly(ep, table_get(&ep->numbered, number), transfer, context, options,
			     false)
		       ? 0
		       : start(ep, number, transfer, context, options, false);
}
