/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moves a message into its receive. An eager one is copied. An offered one is fetched as a get
 * would fetch it, and counts only if the sender still stood by it when the last byte had been read.
 */
#include <lib/link/protocol/channel.h>

void receive_describe(struct dvl_completion *result, const struct envelope *envelope, size_t room)
{
	*result = (struct dvl_completion){ .context = result->context,
					   .tag = envelope->tag,
					   .len = least(envelope->len, room),
					   .sent_len = envelope->len,
					   .peer = envelope->peer->number,
					   .data = envelope->data,
					   .kind = DVL_RECEIVED,
					   .flags = envelope->flags & HEADER_SHOWN,
					   .sender = envelope->peer->id };
}

/* Whether the session in which @peer had sent its @heard'th stream of packets can still answer. */
static bool can_answer(const struct peer *peer, uint32_t heard)
{
	return peer->state == SESSION_OPEN && !peer->parting && peer->listening &&
	       peer->heard == heard;
}

static void join_session(struct request *receive, struct peer *peer)
{
	if (receive->more.sibling.next)
		list_remove(&receive->more.sibling);
	list_append(&peer->requests, &receive->more.sibling);
	receive->peer = peer;
}

/*
 * The one way to tell a sender that its bytes are in the caller's buffer. The receive completes
 * once that answer has left, since its caller may then stop polling; or sooner, if the sender is to
 * blame.
 */
static void conclude(struct dvl_endpoint *ep, struct request *receive, int error)
{
	struct peer *sender = receive->flags & REQUEST_UPLOAD ? receive->sender : receive->peer;

	receive->more.error = error;
	if (!receive->more.their_id || !can_answer(sender, receive->heard)) {
		request_finish(ep, receive, error);
		return;
	}
	request_step(ep, receive, STEP_NONE);
	join_session(receive, sender);
	request_step(ep, receive, STEP_ANSWER);
	if (!channel_is_blocked(sender))
		sender->holds_receives = true;
	else if (!error)
		request_detach(ep, receive, 0);
}

void receives_release(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->holds_receives = false;
	LIST_FOR_EACH(request, &peer->queues[QUEUE_PACKETS], struct request, link)
		if (request->step == STEP_ANSWER && !request->more.error)
			request_detach(ep, request, 0);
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

/* The CPU cannot write device memory, so the endpoint gets its own copy of the message by RDMA. */
static int upload(struct dvl_endpoint *ep, struct request *receive)
{
	const struct dvl_local copy = { receive->more.copy, receive->result.len, NULL };
	struct peer *self = peer_find_or_add(ep, &ep->address);
	struct dvl_region *region;
	struct wire_key key;
	int err;

	if (!self || !ep->nic || ep->closing)
		return self ? -EOPNOTSUPP : -ENOMEM;
	/* The caller may have removed its own address. */
	if (self->state != SESSION_OPEN) {
		self->removed = false;
		self->status = 0;
		session_ended(ep, self);
	}
	session_start(ep, self);
	region = region_for_transfer(ep, copy.addr, copy.len, DVL_ALLOW_GET, self->rails, true);
	if (self->state != SESSION_OPEN || !region) {
		region_release(region);
		return region ? -ECONNRESET : -ENOMEM;
	}
	transfer_free_pieces(receive);
	request_step(ep, receive, STEP_NONE);
	receive->sender = receive->peer;
	receive->sender->holds++;
	receive->flags = REQUEST_UPLOAD | REQUEST_SPANS;
	join_session(receive, self);
	key = key_of_part(ep, &(struct dvl_local){ copy.addr, copy.len, region });
	err = transfer_split(ep, receive,
			     &(struct dvl_transfer){
				     receive->more.spans, receive->more.span_count,
				     &(struct dvl_remote){ key.base, key.len, (void *)&key }, 1 });
	if (err || !transfer_keep_readable(receive, 0, region)) {
		region_release(region);
		return err ?: -ENOMEM;
	}
	request_step(ep, receive, STEP_CHOOSE);
	return 0;
}

/* All bytes are here, or will not come. */
static void landed(struct dvl_endpoint *ep, struct request *receive, int error)
{
	if (!error && receive->more.copy && !(receive->flags & (REQUEST_UPLOAD | REQUEST_RESCUE))) {
		error = upload(ep, receive);
		if (!error)
			return;
	}
	conclude(ep, receive, error);
}

void receive_read(struct dvl_endpoint *ep, struct request *receive)
{
	const bool check = receive->flags & REQUEST_LASTING && receive->flags & REQUEST_WAITED;

	receive->flags |= check ? 0 : REQUEST_READ;
	request_step(ep, receive, check ? STEP_CHECK : STEP_RDMA);
}

void receive_moved(struct dvl_endpoint *ep, struct request *receive)
{
	const int error = receive->more.error;

	if (!error && receive->flags & REQUEST_LASTING && receive->flags & REQUEST_READ)
		request_step(ep, receive, STEP_CHECK);
	else /* A copy or a fetch is refused only once the offer is withdrawn. */
		landed(ep, receive, error == -EACCES ? -ECONNRESET : error);
}

bool step_check(struct dvl_endpoint *ep, struct request *receive)
{
	const uint8_t rails = receive->peer->rails & receive->peer->rdma_rails;

	if (!rails) {
		request_step(ep, receive, STEP_CONFIRM);
		return true;
	}
	if (!nic_read_status(ep, receive, __builtin_ctz(rails), receive->offer.status_index))
		return false;
	request_step(ep, receive, STEP_AWAIT_CONFIRM);
	return true;
}

/* The counter serves other offers too, so after a change only the sender can tell. */
bool step_confirm(struct dvl_endpoint *ep, struct request *receive)
{
	const struct wire_get nothing = { .place.handle = receive->offer.id };
	const struct outgoing out = { .type = PACKET_FETCH,
				      .tag = request_id(ep, receive),
				      .payload = &nothing,
				      .len = sizeof(nothing) };

	if (!channel_send(ep, receive->peer, &out))
		return false;
	request_step(ep, receive, STEP_AWAIT_CONFIRM);
	return true;
}

void receive_checked(struct dvl_endpoint *ep, struct request *receive, bool stands)
{
	if (!stands) {
		request_step(ep, receive, STEP_CONFIRM);
	} else if (!(receive->flags & REQUEST_READ)) {
		receive->flags |= REQUEST_READ;
		request_step(ep, receive, STEP_RDMA);
	} else {
		receive->flags &= ~REQUEST_LASTING;
		landed(ep, receive, 0);
	}
}

/* Cuts the receive's buffers to the message. Returns whether one is device memory. */
static bool trim_spans(struct request *receive)
{
	struct request_extras *more = &receive->more;
	size_t left = receive->result.len, kept = 0;
	bool device = false;

	if (!(receive->flags & REQUEST_SPANS))
		request_keep_spans(receive,
				   &(struct dvl_local){ receive->buffer, receive->len, NULL }, 1);
	for (; kept < more->span_count && left; left -= more->spans[kept++].len) {
		more->spans[kept].len = least(more->spans[kept].len, left);
		device |= region_is_device(more->spans[kept].region);
	}
	while (more->span_count > kept)
		region_release(more->spans[--more->span_count].region);
	return device;
}

static int start_fetch(struct dvl_endpoint *ep, struct request *receive,
		       const struct envelope *envelope)
{
	const size_t count = (envelope->size - sizeof(receive->offer)) / sizeof(struct wire_key);
	const struct dvl_key *keys = (const void *)(envelope->bytes + sizeof(receive->offer));
	struct dvl_remote parts[MAX_PARTS];
	uint64_t left = receive->result.len;
	int err;

	memcpy(&receive->offer, envelope->bytes, sizeof(receive->offer));
	for (size_t i = 0; i < count; left -= parts[i++].len) {
		struct wire_key key;

		memcpy(&key, &keys[i], sizeof(key));
		parts[i] = (struct dvl_remote){ key.base, least(key.len, left), &keys[i] };
	}
	receive->flags |= (receive->offer.flags & OFFER_LASTING ? REQUEST_LASTING : 0) |
			  (receive->offer.flags & OFFER_LOCAL ? REQUEST_LOCAL : 0) |
			  (envelope->waited ? REQUEST_WAITED : 0) | (envelope->flags & DVL_INJECT);
	err = transfer_split(ep, receive,
			     &(struct dvl_transfer){ receive->more.spans, receive->more.span_count,
						     parts, count });
	if (err)
		return err == -ENOMEM ? err : -EPROTO;
	join_session(receive, envelope->peer);
	request_step(ep, receive, STEP_CHOOSE);
	return 0;
}

static int copy_eager(struct request *receive, const uint8_t *from, bool device)
{
	if (device) {
		receive->more.copy = malloc(receive->result.len);
		if (!receive->more.copy)
			return -ENOMEM;
		memcpy(receive->more.copy, from, receive->result.len);
		return 0;
	}
	for (size_t i = 0; i < receive->more.span_count; from += receive->more.spans[i++].len)
		memcpy(receive->more.spans[i].addr, from, receive->more.spans[i].len);
	return 0;
}

void receive_deliver(struct dvl_endpoint *ep, struct request *receive,
		     const struct envelope *envelope)
{
	bool device;
	int err;

	receive_describe(&receive->result, envelope, receive->len);
	if (!receive->flags && !envelope->offered && !envelope->their_id) {
		copy_bytes(receive->buffer, envelope->bytes, receive->result.len);
		request_complete(ep, receive, 0);
		return;
	}
	receive->peer = envelope->peer;
	receive->heard = envelope->heard;
	receive->step = STEP_NONE;
	receive->more.their_id = envelope->their_id;
	device = trim_spans(receive);
	if (!envelope->offered) {
		landed(ep, receive, copy_eager(receive, envelope->bytes, device));
		return;
	}
	/* An empty message has lost nothing with its sender. */
	if (!can_answer(envelope->peer, envelope->heard))
		err = envelope->len ? -ECONNRESET : 0;
	else
		err = receive->result.len ? start_fetch(ep, receive, envelope) : 0;
	if (err || !receive->result.len)
		conclude(ep, receive, err);
}

static int read_offer(struct packet *packet, struct envelope *envelope)
{
	struct wire_offer offer;

	if (!packet_take(packet, &offer, sizeof(offer)) || packet->len % sizeof(struct wire_key) ||
	    packet->len > MAX_PARTS * sizeof(struct wire_key))
		return -EPROTO;
	envelope->their_id = offer.id;
	envelope->len = offer.len;
	return 0;
}

static int read_eager(struct dvl_endpoint *ep, struct packet *packet, struct envelope *envelope)
{
	uint64_t id = 0;

	if (envelope->flags & HEADER_ANSWER && !packet_take(packet, &id, sizeof(id)))
		return -EPROTO;
	envelope->bytes = packet->body;
	envelope->len = envelope->size = packet->len;
	if (envelope->flags & DVL_DELIVERED)
		envelope->their_id = id;
	else if (id)
		return answer(ep, envelope->peer, id, 0);
	return 0;
}

int on_message(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct envelope envelope = { .peer = peer,
				     .tag = packet->header.tag,
				     .bytes = packet->body,
				     .size = packet->len,
				     .data = packet->header.data,
				     .flags = (uint8_t)packet->header.word,
				     .heard = peer->heard,
				     .offered = type_of(&packet->header) == PACKET_OFFER };
	struct request *receive;
	int err;

	if (peer->parting) {
		peer->dropped = true;
		return 0;
	}
	err = envelope.offered ? read_offer(packet, &envelope) : read_eager(ep, packet, &envelope);
	if (err)
		return err;
	receive = posted_take(ep, source_of(peer, envelope.flags), envelope.tag);
	if (!receive)
		return unexpected_keep(ep, &envelope) ? 0 : -ENOMEM;
	receive_deliver(ep, receive, &envelope);
	return 0;
}

/* Without memory the sender has to stay until a receive comes. */
void receive_rescue(struct dvl_endpoint *ep, struct dvl_message *message)
{
	const struct envelope *envelope = &message->envelope;
	struct request *rescue;
	uint8_t *copy;

	if (!envelope->offered || !(envelope->flags & DVL_INJECT) || message->rescue)
		return;
	copy = malloc(envelope->len ?: 1);
	rescue = copy ? request_new_internal(ep, envelope->peer, DVL_RECEIVED) : NULL;
	if (!rescue) {
		free(copy);
		return;
	}
	rescue->flags |= REQUEST_RESCUE;
	rescue->buffer = rescue->more.copy = copy;
	rescue->len = envelope->len;
	rescue->rescued = message;
	rescue->heir = NULL;
	message->rescue = rescue;
	receive_deliver(ep, rescue, envelope);
}

/* From here on the message is as an eager one. */
static void rescue_ended(struct dvl_endpoint *ep, struct request *rescue, int error)
{
	struct dvl_message *message = rescue->rescued;
	const struct dvl_completion *result = &rescue->result;
	const struct envelope envelope = { .peer = rescue->peer,
					   .tag = result->tag,
					   .len = result->len,
					   .bytes = rescue->more.copy,
					   .size = message ? message->envelope.size : 0,
					   .data = result->data,
					   .flags = result->flags };

	if (rescue->heir && error) {
		rescue->heir->step = STEP_NONE;
		request_finish(ep, rescue->heir, error);
	} else if (rescue->heir) {
		receive_deliver(ep, rescue->heir, &envelope);
	} else if (message) {
		message->rescue = NULL;
		if (error)
			return;
		message->envelope = envelope;
		message->rescued = rescue->more.copy;
		rescue->more.copy = NULL;
	}
}

void receive_ending(struct dvl_endpoint *ep, struct request *receive, int error)
{
	const uint32_t flags = receive->flags;

	/* What it has read may be what the sender has since put in its buffer, and never sent. */
	if (error && flags & REQUEST_LASTING && flags & REQUEST_READ)
		for (size_t i = 0; i < receive->more.span_count; i++)
			if (!region_is_device(receive->more.spans[i].region))
				memset(receive->more.spans[i].addr, 0, receive->more.spans[i].len);
	if (flags & REQUEST_UPLOAD) {
		struct peer *sender = receive->sender;

		/* The session with ourselves has ended, and the sender's goes on. */
		if (receive->peer != sender && receive->more.their_id &&
		    can_answer(sender, receive->heard))
			answer(ep, sender, receive->more.their_id, error);
		sender->holds--;
	}
	if (flags & REQUEST_RESCUE)
		rescue_ended(ep, receive, error);
}
