/* SPDX-License-Identifier: BSD-2-Clause */
/* Moves the bytes of puts, gets and offered messages, by RDMA or else in packets. */
#include <inttypes.h>

#include <lib/link/protocol/channel.h>

enum {
	MIN_STRIPE = 32 * 1024
};

static bool writes(const struct request *request)
{
	return request->result.kind == DVL_PUT;
}

static void cursor_advance(struct cursor *cursor, const struct piece *piece, uint64_t len)
{
	cursor->offset += len;
	if (cursor->offset == piece->len)
		*cursor = (struct cursor){ cursor->piece + 1, 0 };
}

bool transfer_single(struct dvl_endpoint *ep, struct request *request, const struct piece *piece)
{
	request->more.pieces = malloc(sizeof(*piece));
	if (!request->more.pieces)
		return false;
	*request->more.pieces = *piece;
	request->more.piece_count = 1;
	region_hold(piece->region);
	request_step(ep, request, STEP_CHOOSE);
	return true;
}

/* Registers the pieces that need it. Returns false if one is out of the NICs' reach. */
static bool prepare_rdma(struct dvl_endpoint *ep, struct request *request)
{
	const bool write = writes(request);

	for (size_t i = 0; i < request->more.piece_count; i++) {
		struct piece *piece = &request->more.pieces[i];

		if (!nic_reaches(request->peer, piece, write ? DV_CAN_WRITE : DV_CAN_READ))
			return false;
		/* Copying a packet's worth is cheaper than even finding a registration. */
		if (piece->region || piece->len <= MAX_PAYLOAD)
			continue;
		piece->region =
			cache_acquire(ep, piece->local, piece->len, write ? DVL_READ_ONLY : 0);
		if (!piece->region)
			return false;
	}
	return true;
}

static void all_moved(struct dvl_endpoint *ep, struct request *request)
{
	const int error = request->more.error;

	if (request->result.kind == DVL_RECEIVED)
		receive_landed(ep, request, error);
	else if (!error && request->more.flags & DVL_SIGNAL)
		request_step(ep, request, STEP_SEAL);
	else
		request_finish(ep, request, error);
}

bool step_choose(struct dvl_endpoint *ep, struct request *request)
{
	bool device = false;

	if (request->peer->state != PEER_READY)
		return false;
	for (size_t i = 0; i < request->more.piece_count; i++)
		device |= piece_is_device(&request->more.pieces[i]);
	if (!request->more.piece_count) {
		all_moved(ep, request);
	} else if ((device || !request->peer->shm) && prepare_rdma(ep, request)) {
		request_step(ep, request, STEP_RDMA);
	} else if (device) {
		request->more.error = -EOPNOTSUPP;
		all_moved(ep, request);
	} else {
		request->more.flags |= REQUEST_COPYING;
		request_step(ep, request, writes(request) ? STEP_PUT : STEP_GET);
	}
	return true;
}

/* An even share for each rail, but never so little that a request costs more than it carries. */
static uint64_t stripe_of(const struct dvl_endpoint *ep, const struct request *request)
{
	const uint64_t rails = __builtin_popcount(request->peer->rails);
	const uint64_t share = (request->result.len + rails - 1) / rails;

	return least(share < MIN_STRIPE ? MIN_STRIPE : share, ep->nic->max_rdma);
}

bool step_rdma(struct dvl_endpoint *ep, struct request *request)
{
	struct cursor *out = &request->more.out;
	uint64_t stripe;

	if (!request->peer->rails && !request->more.error)
		request->more.error = -ECONNRESET;
	stripe = request->more.error ? 0 : stripe_of(ep, request);
	while (!request->more.error && out->piece < request->more.piece_count) {
		const struct piece *piece = &request->more.pieces[out->piece];
		const uint64_t len = least(piece->len - out->offset, stripe);

		if (!request->peer->rails || !nic_stage_rdma(ep, request, len, writes(request))) {
			nic_ring(ep, request->peer);
			return false;
		}
		request->more.in_flight++;
		cursor_advance(out, piece, len);
	}
	nic_ring(ep, request->peer);
	request_step(ep, request, STEP_AWAIT_NIC);
	if (!request->more.in_flight)
		all_moved(ep, request);
	return true;
}

void transfer_chunk_ended(struct dvl_endpoint *ep, struct request *request, struct cursor start,
			  int error)
{
	struct request_extras *more = &request->more;

	more->in_flight--;
	if (request->step == STEP_DRAIN) {
		request_finish(ep, request, 0);
		return;
	}
	if (error == -EAGAIN) {
		/* Moving the same bytes twice is harmless while the request has not completed. */
		if (start.piece < more->out.piece ||
		    (start.piece == more->out.piece && start.offset < more->out.offset))
			more->out = start;
		request_step(ep, request, STEP_RDMA);
	} else if (!more->error) {
		more->error = error;
	}
	if (!more->in_flight && request->step == STEP_AWAIT_NIC)
		all_moved(ep, request);
}

bool step_put(struct dvl_endpoint *ep, struct request *put)
{
	for (struct cursor *at = &put->more.out; at->piece < put->more.piece_count;) {
		const struct piece *piece = &put->more.pieces[at->piece];
		const struct wire_place place = { piece->key.handle, piece->remote + at->offset };
		const struct outgoing out = {
			.type = PACKET_PUT,
			.prefix = &place,
			.prefix_len = sizeof(place),
			.payload = piece->local + at->offset,
			.len = least(piece->len - at->offset, put->peer->max_payload),
		};

		if (!channel_send(ep, put->peer, &out))
			return false;
		ep->counters.copied_bytes += out.len;
		cursor_advance(at, piece, out.len);
	}
	request_step(ep, put, STEP_SEAL);
	return true;
}

/* A put in packets always waits for its answer, which alone can tell of a refusal. */
bool step_seal(struct dvl_endpoint *ep, struct request *put)
{
	const uint32_t flags = put->more.flags;
	const struct wire_seal seal = {
		.id = flags & (DVL_DELIVERED | REQUEST_COPYING) ? request_id(ep, put) : 0,
		.len = put->result.len,
		.signals = !!(flags & DVL_SIGNAL),
	};
	const struct outgoing out = { .type = PACKET_SEAL,
				      .flags = flags & DVL_DATA,
				      .tag = put->result.tag,
				      .data = put->result.data,
				      .payload = &seal,
				      .len = sizeof(seal) };

	if (!channel_send(ep, put->peer, &out))
		return false;
	if (seal.id)
		request_step(ep, put, STEP_AWAIT_DONE);
	else
		request_finish(ep, put, 0);
	return true;
}

bool step_get(struct dvl_endpoint *ep, struct request *get)
{
	for (size_t *at = &get->more.out.piece; *at < get->more.piece_count; ++*at) {
		const struct piece *piece = &get->more.pieces[*at];
		const struct wire_get ask = { { piece->key.handle, piece->remote }, piece->len };
		const struct outgoing out = { .type = PACKET_GET,
					      .tag = request_id(ep, get),
					      .payload = &ask,
					      .len = sizeof(ask) };

		if (!channel_send(ep, get->peer, &out))
			return false;
	}
	request_step(ep, get, STEP_AWAIT_DATA);
	return true;
}

int on_data(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *get = request_find(ep, peer, packet->header.tag);
	const struct piece *piece;
	struct cursor *in;

	if (!get)
		return 0; /* the rest of one that was refused in part */
	in = &get->more.in;
	if ((get->step != STEP_GET && get->step != STEP_AWAIT_DATA) ||
	    in->piece >= get->more.out.piece)
		return -EPROTO;
	piece = &get->more.pieces[in->piece];
	if (packet->len > piece->len - in->offset)
		return -EPROTO;
	memcpy(piece->local + in->offset, packet->body, packet->len);
	cursor_advance(in, piece, packet->len);
	if (in->piece == get->more.piece_count)
		all_moved(ep, get);
	return 0;
}

static int check_remote(const struct peer *peer, const struct dvl_remote *remote, size_t index,
			bool put)
{
	struct wire_key key;

	if (!remote->key)
		return refuse(-EINVAL, "remote[%zu] has no key", index);
	memcpy(&key, remote->key, sizeof(key));
	if (key.version != WIRE_VERSION || key.owner != (uint32_t)peer->address.id)
		return refuse(-EACCES, "the key of remote[%zu] is not one of peer %u", index,
			      peer->number);
	if (!(key.flags & (put ? DVL_ALLOW_PUT : DVL_ALLOW_GET)))
		return refuse(-EACCES, "the region of remote[%zu] lacks %s", index,
			      put ? "DVL_ALLOW_PUT" : "DVL_ALLOW_GET");
	if (!within(remote->addr, remote->len, key.base, key.len))
		return refuse(-EACCES,
			      "remote[%zu], %" PRIu64 " bytes at %#" PRIx64
			      ", is outside its region of %" PRIu64 " bytes at %#" PRIx64,
			      index, remote->len, remote->addr, key.len, key.base);
	return 0;
}

static int check_transfer(const struct peer *peer, const struct dvl_transfer *transfer, bool put,
			  uint64_t *total)
{
	uint64_t remote_total = 0;
	bool overflow = false;
	int err = 0;

	*total = 0;
	for (size_t i = 0; !err && i < transfer->local_count; i++) {
		const struct dvl_local *local = &transfer->local[i];

		err = check_buffer(local->addr, local->len, local->region, !put);
		overflow |= __builtin_add_overflow(*total, local->len, total);
	}
	for (size_t i = 0; !err && i < transfer->remote_count; i++) {
		const struct dvl_remote *remote = &transfer->remote[i];

		err = remote->len ? check_remote(peer, remote, i, put) : 0;
		overflow |= __builtin_add_overflow(remote_total, remote->len, &remote_total);
	}
	if (!err && (overflow || *total != remote_total))
		return refuse(-EINVAL,
			      "the local list has %" PRIu64 " bytes, and the remote one %" PRIu64,
			      *total, remote_total);
	return err;
}

/* Cuts at every edge of either list. Returns false without memory. */
static bool split(struct request *request, const struct dvl_transfer *transfer)
{
	const struct dvl_local *local = transfer->local;
	const struct dvl_remote *remote = transfer->remote;
	uint64_t local_used = 0, remote_used = 0;
	struct piece *piece;

	if (!request->result.len)
		return true;
	piece = reallocarray(NULL, transfer->local_count + transfer->remote_count, sizeof(*piece));
	if (!piece)
		return false;
	request->more.pieces = piece;
	for (uint64_t left = request->result.len; left; left -= piece++->len) {
		for (; local_used == local->len; local_used = 0)
			local++;
		for (; remote_used == remote->len; remote_used = 0)
			remote++;
		piece->local = (uint8_t *)local->addr + local_used;
		piece->remote = remote->addr + remote_used;
		piece->len = least(local->len - local_used, remote->len - remote_used);
		piece->region = region_hold(local->region);
		memcpy(&piece->key, remote->key, sizeof(piece->key));
		local_used += piece->len;
		remote_used += piece->len;
		request->more.piece_count++;
	}
	return true;
}

static int start(struct dvl_endpoint *ep, dvl_peer number, enum dvl_kind kind,
		 const struct dvl_transfer *transfer, void *context,
		 const struct dvl_options *options)
{
	const uint32_t allowed =
		kind == DVL_PUT ? DVL_QUIET | DVL_DELIVERED | DVL_SIGNAL | DVL_DATA : DVL_QUIET;
	struct peer *peer = table_get(&ep->numbered, number);
	struct request *request;
	uint64_t total = 0;
	int err;

	if (!peer)
		return refuse_number(ep, number);
	err = check_options(&options, allowed);
	err = err ?: check_transfer(peer, transfer, kind == DVL_PUT, &total);
	err = err ?: request_start(ep, peer, kind, context, options, &request);
	if (err)
		return err;
	request->result.len = total;
	request->result.tag = options->flags & DVL_SIGNAL ? options->signal : 0;
	if (!split(request, transfer))
		return request_discard(ep, request);
	request_step(ep, request, STEP_CHOOSE);
	channel_flush(ep, peer);
	return 0;
}

int dvl_put(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options)
{
	return start(ep, number, DVL_PUT, transfer, context, options);
}

int dvl_get(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_transfer *transfer,
	    void *context, const struct dvl_options *options)
{
	return start(ep, number, DVL_GOT, transfer, context, options);
}
