/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiver's half of a message. */
#include "channel.h"
#include "match.h"
#include "memory.h"

static void describe(struct dvl_completion *result, const struct envelope *envelope, size_t room)
{
	result->tag = envelope->tag;
	result->len = least(envelope->len, room);
	result->sent_len = envelope->len;
	result->peer = envelope->peer->number;
	result->data = envelope->data;
	result->flags = envelope->flags & (DVL_UNTAGGED | DVL_DATA);
}

/* The one way to tell a sender that its bytes are in the caller's buffer. */
static void conclude(struct dvl_endpoint *ep, struct request *receive, int error)
{
	receive->more.error = error;
	if (receive->more.their_id && receive->peer->state == PEER_READY)
		request_queue(ep, receive, STEP_ANSWER);
	else
		request_finish(ep, receive, error);
}

bool step_answer(struct dvl_endpoint *ep, struct request *request)
{
	const struct outgoing out = { .type = PACKET_DONE,
				      .tag = request->more.their_id,
				      .data = -request->more.error };

	if (!channel_send(ep, request->peer, &out))
		return false;
	request_finish(ep, request, 0);
	return true;
}

/* The CPU cannot copy to device memory, so the endpoint gets the bounce buffer from itself. */
static int upload(struct dvl_endpoint *ep, struct request *receive)
{
	const size_t len = receive->result.len;
	struct peer *self = peer_find_or_add(ep, &ep->address);
	struct request *get = self ? request_new(ep, self, DVL_GOT, NULL) : NULL;
	struct piece piece = {
		receive->buffer, (uintptr_t)receive->more.bounce, len, receive->more.region, { 0 }
	};

	if (!get)
		return -ENOMEM;
	peer_use(ep, self);
	get->more.region = region_transient(ep, receive->more.bounce, len, DVL_READ_ONLY);
	if (get->more.region)
		piece.key = get->more.region->key;
	if (self->status || !get->more.region || !transfer_single(get, &piece)) {
		request_discard(ep, get);
		return -ENOMEM;
	}
	get->more.flags = REQUEST_INTERNAL;
	get->more.parent = receive;
	get->result.len = len;
	receive->more.in_flight++;
	receive->peer->holds++;
	request_park(receive, STEP_UPLOAD);
	request_queue(ep, get, STEP_CHOOSE);
	return 0;
}

void upload_ended(struct dvl_endpoint *ep, struct request *receive, int error)
{
	receive->more.in_flight--;
	receive->peer->holds--;
	/* If the sender has gone meanwhile, its message is whole all the same. */
	if (receive->step == STEP_DRAIN)
		receive->more.their_id = 0;
	conclude(ep, receive, error);
}

void receive_landed(struct dvl_endpoint *ep, struct request *receive, int error)
{
	if (!error && receive->more.bounce) {
		error = upload(ep, receive);
		if (!error)
			return;
	}
	conclude(ep, receive, error);
}

/* Where the CPU may put the bytes, or NULL without memory. */
static uint8_t *landing_of(struct request *receive)
{
	if (!region_is_device(receive->more.region))
		return receive->buffer;
	receive->more.bounce = malloc(receive->result.len);
	return receive->more.bounce;
}

static bool fetch_by_nic(struct dvl_endpoint *ep, struct request *receive,
			 const struct wire_offer *offer)
{
	const struct peer *peer = receive->peer;
	const bool device = offer->key.flags & KEY_DEVICE || region_is_device(receive->more.region);
	const struct piece piece = { receive->buffer, offer->addr, receive->result.len,
				     receive->more.region, offer->key };

	if (!offer->key.rails || !(peer->caps & DV_CAN_READ) || !peer->rails ||
	    (peer->shm && !device) || !transfer_single(receive, &piece))
		return false;
	if (!pieces_register(ep, receive)) {
		free(receive->more.pieces);
		receive->more.pieces = NULL;
		receive->more.piece_count = 0;
		return false;
	}
	request_queue(ep, receive, STEP_RDMA);
	return true;
}

/* Returns -EINPROGRESS, or how it ended. */
static int fetch(struct dvl_endpoint *ep, struct request *receive, const struct wire_offer *offer)
{
	struct piece piece = { .len = receive->result.len };
	int err;

	if (fetch_by_nic(ep, receive, offer))
		return -EINPROGRESS;
	if (offer->key.flags & KEY_DEVICE)
		return -EOPNOTSUPP;
	piece.local = landing_of(receive);
	if (!piece.local)
		return -ENOMEM;
	err = shm_fetch(ep, receive->peer, piece.local, piece.len, offer);
	if (!err)
		ep->counters.direct_bytes += piece.len;
	if (err != -EOPNOTSUPP)
		return err;
	if (!transfer_single(receive, &piece))
		return -ENOMEM;
	request_queue(ep, receive, STEP_PULL);
	return -EINPROGRESS;
}

static void deliver(struct dvl_endpoint *ep, struct request *receive,
		    const struct envelope *envelope)
{
	int err = 0;

	describe(&receive->result, envelope, receive->len);
	receive->peer = envelope->peer;
	receive->more.their_id = envelope->withdrawn ? 0 : envelope->their_id;
	if (envelope->offered && envelope->withdrawn) {
		err = -ECONNRESET;
	} else if (envelope->offered && receive->result.len) {
		struct wire_offer offer;

		memcpy(&offer, envelope->bytes, sizeof(offer));
		err = fetch(ep, receive, &offer);
	} else if (receive->result.len) {
		uint8_t *landing = landing_of(receive);

		if (landing)
			memcpy(landing, envelope->bytes, receive->result.len);
		else
			err = -ENOMEM;
	}
	if (err != -EINPROGRESS)
		receive_landed(ep, receive, err);
}

bool step_pull(struct dvl_endpoint *ep, struct request *receive)
{
	const struct wire_pull pull = { request_id(ep, receive), receive->result.len };
	const struct outgoing out = { .type = PACKET_PULL,
				      .tag = receive->more.their_id,
				      .payload = &pull,
				      .len = sizeof(pull) };

	if (!channel_send(ep, receive->peer, &out))
		return false;
	request_park(receive, STEP_COLLECT);
	return true;
}

int on_data(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *request = request_find(ep, peer, packet->header.tag);
	const struct piece *piece;
	struct cursor *in;

	if (!request)
		return 0; /* the rest of a get that was refused in part */
	in = &request->more.in;
	if (request->step != STEP_COLLECT &&
	    !(request->step == STEP_GET && in->piece < request->more.out.piece))
		return -EPROTO;
	piece = &request->more.pieces[in->piece];
	if (packet->len > piece->len - in->offset)
		return -EPROTO;
	memcpy(piece->local + in->offset, packet->body, packet->len);
	cursor_advance(in, piece, packet->len);
	if (in->piece < request->more.piece_count)
		return 0;
	if (request->result.kind == DVL_RECEIVED)
		receive_landed(ep, request, 0);
	else
		request_finish(ep, request, 0);
	return 0;
}

int on_message(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct envelope envelope = { .peer = peer,
				     .tag = packet->header.tag,
				     .data = packet->header.data,
				     .flags = packet->header.word & HEADER_FLAGS,
				     .offered = type_of(&packet->header) == PACKET_OFFER };
	struct matcher *matcher = &ep->matchers[envelope.flags & DVL_UNTAGGED];
	struct request *receive = match_receive(matcher, peer, envelope.tag);
	struct wire_offer offer;

	if (envelope.offered) {
		if (!packet_take(packet, &offer, sizeof(offer)))
			return -EPROTO;
		envelope.their_id = offer.id;
		envelope.len = offer.len;
		envelope.bytes = (const uint8_t *)&offer;
	} else {
		if (envelope.flags & DVL_DELIVERED &&
		    !packet_take(packet, &envelope.their_id, sizeof(envelope.their_id)))
			return -EPROTO;
		envelope.len = packet->len;
		envelope.bytes = packet->body;
	}
	if (!receive)
		return match_keep(ep, &envelope) ? 0 : -ENOMEM;
	match_unpost(matcher, receive);
	deliver(ep, receive, &envelope);
	return 0;
}

static int new_receive(struct dvl_endpoint *ep, struct peer *peer, void *buf, size_t len,
		       void *context, const struct dvl_options *options, struct request **receive)
{
	const int err = check_buffer(buf, len, options->region, true);

	if (err)
		return err;
	*receive = request_new(ep, peer, DVL_RECEIVED, context);
	if (!*receive)
		return refuse_memory();
	(*receive)->buffer = buf;
	(*receive)->len = len;
	(*receive)->more.region = region_hold(options->region);
	return 0;
}

int dvl_recv_claimed(struct dvl_endpoint *ep, struct dvl_message *message, void *buf, size_t len,
		     void *context, const struct dvl_options *options)
{
	struct peer *peer = message->envelope.peer;
	struct request *receive;
	int err = check_options(&options, DVL_UNTAGGED);

	if (!err)
		err = new_receive(ep, peer, buf, len, context, options, &receive);
	if (err)
		return err;
	deliver(ep, receive, &message->envelope);
	match_free_claimed(ep, message);
	channel_flush(ep, peer);
	return 0;
}

/* What a receive or a probe asks for. */
struct wish {
	struct matcher *matcher;
	struct peer *peer;
	uint64_t tag, ignore;
};

static int make_wish(struct dvl_endpoint *ep, dvl_peer number, uint64_t tag,
		     const struct dvl_options **options, struct wish *wish)
{
	const int err = check_options(options, DVL_UNTAGGED);
	const bool untagged = (*options)->flags & DVL_UNTAGGED;

	*wish = (struct wish){ &ep->matchers[untagged], table_get(&ep->numbered, number),
			       untagged ? 0 : tag, untagged ? 0 : (*options)->ignore };
	return wish->peer || number == DVL_ANY_PEER ? err : refuse_number(ep, number);
}

static bool has_failed(const struct peer *peer)
{
	return peer && peer->state == PEER_FAILED;
}

int dvl_probe(struct dvl_endpoint *ep, dvl_peer number, uint64_t tag, struct dvl_completion *found,
	      struct dvl_message **claim, const struct dvl_options *options)
{
	struct dvl_message *message;
	struct wish wish;
	const int err = make_wish(ep, number, tag, &options, &wish);

	if (err)
		return err;
	progress(ep);
	ep->news = false;
	message = match_message(wish.matcher, wish.peer, wish.tag, wish.ignore);
	if (!message) {
		if (wish.peer)
			peer_await(ep, wish.peer);
		return has_failed(wish.peer) ? peer_refusal(wish.peer) : -ENOMSG;
	}
	*found = (struct dvl_completion){ .kind = DVL_RECEIVED };
	describe(found, &message->envelope, SIZE_MAX);
	if (claim) {
		match_claim(ep, message);
		*claim = message;
	}
	return 0;
}

static __attribute__((noinline)) int receive_slowly(struct dvl_endpoint *ep, dvl_peer number,
						    void *buf, size_t len, uint64_t tag,
						    void *context,
						    const struct dvl_options *options)
{
	struct dvl_message *message;
	struct request *receive;
	struct wish wish;
	int err = make_wish(ep, number, tag, &options, &wish);

	if (!err)
		err = check_buffer(buf, len, options->region, true);
	if (err)
		return err;
	message = match_message(wish.matcher, wish.peer, wish.tag, wish.ignore);
	if (message) {
		if (!ep->spare && !requests_grow(ep))
			return refuse_memory();
		match_claim(ep, message);
		return dvl_recv_claimed(ep, message, buf, len, context, options);
	}
	if (has_failed(wish.peer))
		return peer_refusal(wish.peer);
	err = new_receive(ep, wish.peer, buf, len, context, options, &receive);
	if (err)
		return err;
	receive->result.tag = wish.tag;
	receive->result.flags = options->flags;
	receive->ignore = wish.ignore;
	match_post(wish.matcher, receive);
	return 0;
}

int dvl_recv(struct dvl_endpoint *ep, dvl_peer number, void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	struct matcher *matcher = &ep->matchers[0];
	struct peer *peer = table_get(&ep->numbered, number);
	struct request *receive;

	if (dv_unlikely(options || !buf || !ep->spare ||
			(peer ? peer->state == PEER_FAILED : number != DVL_ANY_PEER) ||
			(!list_empty(&matcher->arrivals) &&
			 !list_empty(bin_of(&matcher->waiting, hash_of(tag))))))
		return receive_slowly(ep, number, buf, len, tag, context, options);
	receive = request_take(ep);
	receive->result.context = context;
	receive->result.tag = tag;
	receive->result.peer = number;
	receive->result.status = 0;
	receive->result.kind = DVL_RECEIVED;
	receive->result.flags = 0;
	receive->peer = peer;
	receive->buffer = buf;
	receive->len = len;
	receive->ignore = 0;
	match_post(matcher, receive);
	return 0;
}
