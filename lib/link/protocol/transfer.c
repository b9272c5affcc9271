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
				*end = piece + (more->pages ? 1 : more->piece_count);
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
	more->pages = NULL;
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
 * cache do. Returns the end of the pieces. Each, from @last on, gets one of the @pages too.
 */
static struct piece *take_pairs(struct cut *cut, struct piece *last, struct dv_page *pages,
				uint64_t *total)
{
	const struct dvl_local *local = cut->local + 1;
	const struct dvl_remote *remote = cut->remote + 1;
	const struct dvl_local *end =
		local + least(cut->local_end - local, cut->remote_end - remote);
	const struct piece model = *last;
	const struct dvl_key *given = cut->remote->key;
	const uint64_t here = model.region->key.base, here_room = model.region->key.len - model.len;
	const uint64_t there = model.key->base, there_room = model.key->len - model.len;
	const uint64_t here_io = here + model.region->io_offset;
	const uint64_t there_io = there + io_offset(model.key);
	struct piece *piece = last + 1;

	*pages++ = (struct dv_page){ (uintptr_t)model.local - here + here_io,
				     model.remote - there + there_io };
	for (; local < end && local->region == model.region && remote->key == given &&
	       local->len == model.len && remote->len == model.len;
	     local++, remote++) {
		uint64_t from, to;

		/* Stored before its check, which saves two moves. It counts only after that. */
		piece->local = local->addr;
		piece->remote = to = remote->addr;
		from = dv_opaque((uintptr_t)piece->local - here);
		to = dv_opaque(to - there);
		if (from > here_room || to > there_room)
			break;
		memcpy(&piece->region, &model.region,
		       sizeof(model) - offsetof(struct piece, region));
		piece++->len = model.len;
		*pages++ = (struct dv_page){ from + here_io, to + there_io };
	}
	*total += (piece - last - 1) * model.len;
	*cut = (struct cut){ local, cut->local_end, remote, cut->remote_end, 0, 0 };
	return piece;
}

/* Cuts at every edge of either list. A key is copied once for each run that has it. */
static int cut_lists(struct dvl_endpoint *ep, struct request *request,
		     const struct dvl_transfer *lists, struct wire_key *key, struct dv_page *pages,
		     bool put)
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
			piece = take_pairs(&cut, piece, pages, &total);
		else
			piece++;
		more->piece_count = piece - more->pieces;
		more->pages = first && more->piece_count > 1 ? pages : NULL;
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
	struct wire_key *keys;

	if (err || !most)
		return err;
	request->more.pieces = reallocarray(
		NULL, most, sizeof(struct piece) + sizeof(*keys) + sizeof(struct dv_page));
	if (!request->more.pieces)
		return refuse_memory();
	keys = (struct wire_key *)(request->more.pieces + most);
	return cut_lists(ep, request, lists, keys, (struct dv_page *)(keys + most), put);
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
	return peer->clear_caps & (put ? DV_CAN_WRITE : DV_CAN_READ);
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

void transfer_spell_out(struct request *request)
{
	struct request_extras *more = &request->more;

	if (more->pieces)
		return;
	request->piece.key = &request->key;
	more->pieces = &request->piece;
	more->piece_count = more->out.piece = 1;
	more->rails = request->piece.region->key.rails & request->key.rails;
	more->rails_written = (request->result.kind == DVL_PUT) << request->path->rail->index;
	if (request->step == STEP_AWAIT_WHOLE)
		request->step = STEP_AWAIT_RDMA;
}

/* Gives @request its piece and key, if one read or write can move that. Returns its rails, or 0. */
DV_ALWAYS_INLINE uint8_t take_whole(const struct dvl_endpoint *ep, const struct peer *peer,
				    struct request *request, const struct dvl_transfer *lists,
				    bool put)
{
	const struct dvl_local *local = lists->local;
	const struct dvl_remote *remote = lists->remote;
	const struct wire_key *key = &request->key;
	struct piece *piece = &request->piece;

	if (dv_unlikely(lists->local_count != 1 || lists->remote_count != 1 || !local || !remote ||
			!remote->key))
		return 0;
	memcpy(&request->key, remote->key, sizeof(*key));
	piece->len = remote->len;
	piece->remote = remote->addr;
	if (dv_unlikely(!key_suits(peer, key, put) || key->flags & DVL_DEVICE_MEMORY ||
			!within(piece->remote, piece->len, key->base, key->len) ||
			local->len != piece->len))
		return 0;
	/* With several rails, a longer one is striped. */
	if (dv_unlikely(piece->len - 1 >= ep->nic->max_unstriped) &&
	    (peer->rails & (peer->rails - 1) || piece->len - 1 >= ep->nic->max_rdma))
		return 0;
	piece->region = local->region;
	piece->local = local->addr;
	if (dv_unlikely(!piece->region ||
			!region_is_plain(ep, piece->region, piece->local, piece->len, !put)))
		return 0;
	return piece->region->key.rails & key->rails;
}

/* Whether a signal or a flush may have to follow its write. */
DV_ALWAYS_INLINE bool has_sequel(const struct dvl_endpoint *ep, uint32_t flags, bool put)
{
	return put && (flags & (DVL_SIGNAL | DVL_DATA | DVL_DELIVERED) || ep->nic->flushes_puts);
}

static __attribute__((noinline)) int
go_on_in_steps(struct dvl_endpoint *ep, struct request *request, const struct dvl_options *options)
{
	transfer_spell_out(request);
	request->result.tag = request->flags & DVL_SIGNAL ? options->signal : 0;
	request->result.data = request->flags & DVL_DATA ? options->data : 0;
	put_signal_early(ep, request, (struct path *)request->path);
	request->step = STEP_AWAIT_RDMA; /* its write is judged before its signal */
	return 0;
}

static __attribute__((noinline)) int post_whole(struct dvl_endpoint *ep, struct request *request,
						const struct dvl_options *options)
{
	const bool put = request->result.kind == DVL_PUT;

	request->piece.key = &request->key;
	if (stage_piece(request, request->path, put, &request->piece, 0, request->piece.len))
		rail_break(ep, request->initiator->rail, dv_last_error());
	dv_sq_ring(&request->initiator->queues.sq);
	return has_sequel(ep, request->flags, put) ? go_on_in_steps(ep, request, options) : 0;
}

/*
 * The usual case of start(): one registered buffer that needs no striping, and room on a NIC. The
 * request is then its own post.
 */
DV_ALWAYS_INLINE int start_quickly(struct dvl_endpoint *ep, dvl_peer number,
				   const struct dvl_transfer *lists, void *context,
				   const struct dvl_options *options, bool put)
{
	struct request *request = ep->spare;
	struct peer *peer;
	struct initiator *initiator;
	struct path *path;
	uint32_t flags;
	uint8_t rails;

	options = options_or_none(options);
	if (dv_unlikely(!request))
		return start(ep, number, lists, context, options, put);
	request->result = (struct dvl_completion){ .context = context,
						   .peer = number,
						   .kind = put ? DVL_PUT : DVL_GOT };
	peer = table_get(&ep->numbered, number);
	if (dv_unlikely(!peer || options->flags & ~(put ? PUT_FLAGS : DVL_QUIET) ||
			!takes_rdma_at_once(peer, put) || peer->pending >= ep->attr.max_pending))
		goto in_steps;
	rails = take_whole(ep, peer, request, lists, put) & peer->rails & peer->rdma_rails;
	if (dv_unlikely(!rails))
		goto in_steps;
	request->path = path = path_in_turn(peer, rails);
	request->initiator = initiator = path->initiator;
	if (dv_unlikely(!nic_has_room(ep->nic, peer, initiator)))
		goto in_steps;

	request_take(ep);
	count_in_flight(ep->nic, peer, initiator, 1);
	peer->rdma_in_flight++;
	peer->pending++;
	list_append(&peer->requests, &request->more.sibling);
	request->result.len = request->piece.len;
	request->peer = peer;
	request->step = STEP_AWAIT_WHOLE;
	flags = options->flags;
	request->flags = flags | REQUEST_PENDING;
	request->more.in_flight = request->more.own_post = 1;
	DV_ASSUME(request->piece.region);
	region_hold(request->piece.region);
	if (dv_unlikely(!post_whole_quickly(request, path, peer->last_rail, put)))
		return post_whole(ep, request, options);
	if (dv_unlikely(has_sequel(ep, flags, put)))
		return go_on_in_steps(ep, request, options);
	return 0;
in_steps:
	return start(ep, request->result.peer, lists, request->result.context, options, put);
}

int dvl_put(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options)
{
	return start_quickly(ep, number, transfer, context, options, true);
}

int dvl_get(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options)
{
	return start_quickly(ep, number, transfer, context, options, false);
}
