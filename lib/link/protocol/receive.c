/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiver's half of a message. */
#include <lib/link/protocol/channel.h>

static void describe(struct dvl_completion *result, const struct envelope *envelope, size_t room)
{
	*result = (struct dvl_completion){ .context = result->context,
					   .tag = envelope->tag,
					   .len = least(envelope->len, room),
					   .sent_len = envelope->len,
					   .peer = envelope->peer->number,
					   .data = envelope->data,
					   .kind = DVL_RECEIVED,
					   .flags = envelope->flags & (DVL_UNTAGGED | DVL_DATA) };
}

/* The one way to tell a sender that its bytes are in the caller's buffer. */
static void conclude(struct dvl_endpoint *ep, struct request *receive, int error)
{
	receive->more.error = error;
	if (receive->more.their_id)
		request_step(ep, receive, STEP_ANSWER);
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
	struct peer *self = peer_find_or_add(ep, &ep->address);
	struct request *get = self ? request_new(ep, self, DVL_GOT, NULL) : NULL;
	struct piece piece = { .local = receive->buffer,
			       .remote = (uintptr_t)receive->more.bounce,
			       .len = receive->result.len,
			       .region = receive->more.region };

	if (!get)
		return -ENOMEM;
	peer_use(ep, self);
	get->more.region = region_transient(ep, receive->more.bounce, piece.len, DVL_ALLOW_GET);
	if (get->more.region)
		piece.key = get->more.region->key;
	if (self->status || !get->more.region || !transfer_single(ep, get, &piece))
		return request_discard(ep, get);
	get->more.flags = REQUEST_INTERNAL;
	get->more.parent = receive;
	get->result.len = piece.len;
	receive->more.in_flight++;
	receive->peer->holds++;
	request_step(ep, receive, STEP_AWAIT_NIC);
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

/* Gets an offered message. Returns -EINPROGRESS, or how it ended. */
static int fetch(struct dvl_endpoint *ep, struct request *receive, const struct wire_offer *offer)
{
	struct piece piece = { receive->buffer, offer->key.base, receive->result.len,
			       receive->more.region, offer->key };
	int err = -EOPNOTSUPP;

	if (region_is_device(piece.region) && !nic_reaches(receive->peer, &piece, DV_CAN_READ)) {
		piece.local = landing_of(receive);
		piece.region = NULL;
	}
	if (!piece.local)
		return -ENOMEM;
	if (!piece_is_device(&piece))
		err = shm_fetch(ep, receive->peer, piece.local, piece.len, offer);
	if (err != -EOPNOTSUPP)
		return err;
	return transfer_single(ep, receive, &piece) ? -EINPROGRESS : -ENOMEM;
}

static void deliver(struct dvl_endpoint *ep, struct request *receive,
		    const struct envelope *envelope)
{
	const bool gone = envelope->peer->state == PEER_FAILED ||
			  envelope->peer->session != envelope->session;
	int err = 0;

	describe(&receive->result, envelope, receive->len);
	receive->peer = envelope->peer;
	receive->more.their_id = gone ? 0 : envelope->their_id;
	if (envelope->offered && gone) {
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

int on_message(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const uint32_t flags = packet->header.word & HEADER_FLAGS;
	struct request *receive = match_receive(ep, source_of(peer, flags), packet->header.tag);
	struct envelope envelope = { .peer = peer,
				     .tag = packet->header.tag,
				     .data = packet->header.data,
				     .flags = flags,
				     .session = peer->session,
				     .offered = type_of(&packet->header) == PACKET_OFFER };
	struct wire_offer offer;

	if (envelope.offered) {
		if (!packet_take(packet, &offer, sizeof(offer)))
			return -EPROTO;
		envelope.their_id = offer.key.handle;
		envelope.len = offer.key.len;
		envelope.bytes = (const uint8_t *)&offer;
	} else {
		if (flags & DVL_DELIVERED &&
		    !packet_take(packet, &envelope.their_id, sizeof(envelope.their_id)))
			return -EPROTO;
		envelope.len = packet->len;
		envelope.bytes = packet->body;
	}
	if (!receive)
		return match_keep(ep, &envelope) ? 0 : -ENOMEM;
	match_unpost(ep, receive);
	deliver(ep, receive, &envelope);
	return 0;
}

/* Makes sure of a spare request too. */
DV_ALWAYS_INLINE int check_landing(struct dvl_endpoint *ep, void *buf, size_t len,
				   const struct dvl_options **options)
{
	return check_options(options, DVL_UNTAGGED)
		       ?: check_buffer(buf, len, (*options)->region, true)
		       ?: (ep->spare || requests_grow(ep) ? 0 : refuse_memory());
}

DV_ALWAYS_INLINE struct request *new_receive(struct dvl_endpoint *ep, void *buf, size_t len,
					     void *context, struct dvl_region *region)
{
	struct request *receive = request_take(ep);

	receive->result.context = context;
	receive->buffer = buf;
	receive->len = len;
	/* A packet's worth of host memory is copied in any case. */
	if (region && (len > MAX_PAYLOAD || region_is_device(region)))
		receive->more.region = region_hold(region);
	return receive;
}

int dvl_recv_claimed(struct dvl_endpoint *ep, struct dvl_message *message, void *buf, size_t len,
		     void *context, const struct dvl_options *options)
{
	struct peer *peer = message->envelope.peer;
	const int err = check_landing(ep, buf, len, &options);

	if (err)
		return err;
	deliver(ep, new_receive(ep, buf, len, context, options->region), &message->envelope);
	match_free(ep, message);
	channel_flush(ep, peer);
	return 0;
}

/* What a receive or a probe asks for. */
struct wish {
	struct peer *peer;
	uint64_t source, tag, ignore;
};

/* Returns 0 with the message, -ENOMSG, or why none will come. */
DV_ALWAYS_INLINE int look_for(struct dvl_endpoint *ep, dvl_peer number, uint64_t tag,
			      const struct dvl_options *options, struct wish *wish,
			      struct dvl_message **message)
{
	struct peer *peer = table_get(&ep->numbered, number);
	const bool tagged = !(options->flags & DVL_UNTAGGED);

	if (!peer && number != DVL_ANY_PEER)
		return refuse_number(ep, number);
	*wish = (struct wish){ peer, source_of(peer, options->flags), tagged ? tag : 0,
			       tagged ? options->ignore : 0 };
	*message = list_empty(&ep->arrivals)
			   ? NULL
			   : match_message(ep, wish->source, wish->tag, wish->ignore);
	if (*message)
		return 0;
	return peer && peer->state == PEER_FAILED ? peer_refusal(peer) : -ENOMSG;
}

int dvl_probe(struct dvl_endpoint *ep, dvl_peer number, uint64_t tag, struct dvl_completion *found,
	      struct dvl_message **claim, const struct dvl_options *options)
{
	struct dvl_message *message = NULL;
	struct wish wish = { 0 };
	int err;

	progress(ep);
	err = check_options(&options, DVL_UNTAGGED)
		      ?: look_for(ep, number, tag, options, &wish, &message);
	if (err && wish.peer)
		peer_await(ep, wish.peer);
	if (!message)
		return err;
	found->context = NULL;
	describe(found, &message->envelope, SIZE_MAX);
	if (claim) {
		match_claim(ep, message);
		*claim = message;
	}
	return 0;
}

DV_ALWAYS_INLINE int post(struct dvl_endpoint *ep, struct request *receive, struct wish wish)
{
	receive->peer = wish.peer;
	receive->source = wish.source;
	receive->result.tag = wish.tag;
	receive->ignore = wish.ignore;
	match_post(ep, receive);
	return 0;
}

static __attribute__((noinline)) int receive_any(struct dvl_endpoint *ep, dvl_peer number,
						 void *buf, size_t len, uint64_t tag, void *context,
						 const struct dvl_options *options)
{
	struct dvl_message *message = NULL;
	struct wish wish = { 0 };
	const int err = check_landing(ep, buf, len, &options)
				?: look_for(ep, number, tag, options, &wish, &message);

	if (err == -ENOMSG)
		return post(ep, new_receive(ep, buf, len, context, options->region), wish);
	return message ? dvl_recv_claimed(ep, message, buf, len, context, options) : err;
}

/* The commonest case of receive_any(), spelt out. */
int dvl_recv(struct dvl_endpoint *ep, dvl_peer number, void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	struct peer *peer = table_get(&ep->numbered, number);

	if (options || !buf || !ep->spare || !list_empty(&ep->arrivals) ||
	    (peer ? peer->state == PEER_FAILED : number != DVL_ANY_PEER))
		return receive_any(ep, number, buf, len, tag, context, options);
	return post(ep, new_receive(ep, buf, len, context, NULL),
		    (struct wish){ peer, source_of(peer, 0), tag, 0 });
}
