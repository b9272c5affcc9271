/* SPDX-License-Identifier: BSD-2-Clause */
/* The initiator's part in a transfer whose bytes go in packets, and the packet that ends a put. */
#include <lib/link/protocol/channel.h>

static bool has_local_device(const struct request *request)
{
	for (size_t i = 0; i < request->more.piece_count; i++)
		if (region_is_device(request->more.pieces[i].region))
			return true;
	return false;
}

/* A message for device memory lands in the heap first. */
static int prepare_receive(struct request *receive)
{
	receive->flags &= ~(REQUEST_LASTING | REQUEST_READ);
	if (receive->flags & REQUEST_UPLOAD)
		return -EOPNOTSUPP;
	if (!has_local_device(receive))
		return 0;
	receive->more.copy = malloc(receive->result.len);
	if (!receive->more.copy)
		return -ENOMEM;
	transfer_free_pieces(receive);
	receive->piece = (struct piece){ .local = receive->more.copy, .len = receive->result.len };
	receive->more.pieces = &receive->piece;
	receive->more.piece_count = 1;
	return 0;
}

void transfer_in_packets(struct dvl_endpoint *ep, struct request *request)
{
	const bool device = request->flags & REQUEST_DEVICE;
	struct request_extras *more = &request->more;
	enum step step = STEP_GET;

	more->out = more->in = (struct cursor){ 0 };
	if (request->result.kind == DVL_RECEIVED) {
		more->error = prepare_receive(request);
	} else if (request->result.kind == DVL_PUT) {
		step = device ? STEP_PULL : STEP_PUT;
		more->error = device && !(request->peer->paths && request->peer->caps & DV_CAN_READ)
				      ? -EOPNOTSUPP
				      : 0;
	} else if (device) {
		more->error = -EOPNOTSUPP;
	}
	if (more->error)
		transfer_moved(ep, request);
	else
		request_step(ep, request, step);
}

/* Returns a region through which the target's NIC can read the piece, or NULL. */
static struct dvl_region *make_readable(struct dvl_endpoint *ep, struct request *put, size_t index)
{
	const struct piece *piece = &put->more.pieces[index];
	struct dvl_region *region;

	if (put->more.readable && put->more.readable[index])
		return put->more.readable[index];
	if (region_is_device(piece->region))
		return piece->region->twin;
	region = region_for_transfer(ep, piece->local, piece->len, DVL_ALLOW_GET, put->peer->rails,
				     true);
	if (region && transfer_keep_readable(put, index, region))
		return region;
	region_release(region);
	return NULL;
}

/*
 * A target that has not answered could take these packets for a new session, after its goodbye has
 * ended the put here.
 */
static bool must_wait_for_target(const struct request *put)
{
	return !put->peer->confirmed;
}

/* Only NICs may touch device memory. Where they cannot write, the target reads. */
bool step_pull(struct dvl_endpoint *ep, struct request *put)
{
	struct request_extras *more = &put->more;

	if (must_wait_for_target(put))
		return false;
	for (; !more->error && more->out.piece < more->piece_count; more->out.piece++) {
		const struct piece *piece = &more->pieces[more->out.piece];
		const struct dvl_local from = { piece->local, piece->len,
						make_readable(ep, put, more->out.piece) };
		const struct wire_pull pull = { { piece->key->handle, piece->remote },
						key_of_part(ep, &from) };
		const struct outgoing out = { .type = PACKET_PULL,
					      .tag = request_id(ep, put),
					      .payload = &pull,
					      .len = sizeof(pull) };

		if (!from.region) {
			more->error = region_is_device(piece->region) ? -EOPNOTSUPP : -ENOMEM;
			break;
		}
		if (!channel_send(ep, put->peer, &out))
			return false;
		put->flags |= REQUEST_IN_PACKETS;
		more->pulls++;
	}
	request_step(ep, put, more->pulls ? STEP_AWAIT_PULLS : STEP_PUT_END);
	return true;
}

void put_pulled(struct dvl_endpoint *ep, struct request *put, int error)
{
	put->more.error = put->more.error ?: error;
	if (!--put->more.pulls && put->step == STEP_AWAIT_PULLS)
		request_step(ep, put, STEP_PUT_END);
}

/* It stays first in its queue until its end has left, so the packets of two puts never mix. */
bool step_put(struct dvl_endpoint *ep, struct request *put)
{
	if (must_wait_for_target(put))
		return false;
	for (struct cursor *at = &put->more.out;
	     !put->more.error && at->piece < put->more.piece_count;) {
		const struct piece *piece = &put->more.pieces[at->piece];
		const struct wire_place place = { piece->key->handle, piece->remote + at->offset };
		const struct outgoing out = {
			.type = PACKET_PUT,
			.prefix = &place,
			.prefix_len = sizeof(place),
			.payload = piece->local + at->offset,
			.len = least(piece->len - at->offset, put->peer->max_payload),
		};

		if (!channel_send(ep, put->peer, &out))
			return false;
		put->flags |= REQUEST_IN_PACKETS;
		ep->counters.copied_bytes += out.len;
		cursor_advance(at, piece, out.len);
	}
	request_step(ep, put, STEP_PUT_END);
	return true;
}

/* A put in packets waits for the target's answer, which alone shows that it has copied them. */
bool put_send_end(struct dvl_endpoint *ep, struct request *put, struct path *path)
{
	const bool answered = put->flags & REQUEST_IN_PACKETS;
	const uint64_t words[] = { put->result.len, answered ? request_id(ep, put) : 0 };
	const struct outgoing out = {
		.type = PACKET_PUT_END,
		.flags = (put->more.error ? 0 : put->flags & (DVL_SIGNAL | DVL_DATA)) |
			 (answered ? DVL_DELIVERED : 0),
		.tag = put->result.tag,
		.data = put->result.data,
		.payload = words,
		.len = answered ? sizeof(words) : sizeof(words[0]),
		.awaiter = answered ? NULL : put,
		.path = path,
	};

	put->flags |= REQUEST_ENDED; /* first, as the put may be complete and gone after the call */
	if (!channel_send(ep, put->peer, &out)) {
		put->flags &= ~REQUEST_ENDED;
		return false;
	}
	if (answered)
		request_step(ep, put, STEP_AWAIT_DONE);
	return true;
}

/* A transfer that a NIC has failed comes here too, to see whether the peer is still there. */
bool step_put_end(struct dvl_endpoint *ep, struct request *request)
{
	if (request->more.error && request->peer->shm)
		shm_probe(ep, request->peer);
	return put_send_end(ep, request, NULL);
}

/* What the target has been sent cannot be taken back, so such a put ends when it has answered. */
void put_cancel(struct dvl_endpoint *ep, struct request *put)
{
	if (put->flags & REQUEST_ENDED && (!put->more.error || put->flags & REQUEST_IN_PACKETS))
		return;
	if (put->flags & REQUEST_IN_PACKETS)
		put->more.error = put->more.error ?: -ECANCELED;
	else
		request_finish(ep, put, -ECANCELED);
}

/* A receive asks for its whole message at once, and a get for each piece. */
bool step_get(struct dvl_endpoint *ep, struct request *get)
{
	const bool message = get->result.kind == DVL_RECEIVED;

	for (size_t *at = &get->more.out.piece; *at < get->more.piece_count;) {
		const struct piece *piece = &get->more.pieces[*at];
		const struct wire_get ask =
			message ? (struct wire_get){ { get->offer.id, 0 }, get->result.len }
				: (struct wire_get){ { piece->key->handle, piece->remote },
						     piece->len };
		const struct outgoing out = { .type = message ? PACKET_FETCH : PACKET_GET,
					      .tag = request_id(ep, get),
					      .payload = &ask,
					      .len = sizeof(ask) };

		if (!channel_send(ep, get->peer, &out))
			return false;
		*at = message ? get->more.piece_count : *at + 1;
	}
	request_step(ep, get, STEP_AWAIT_DATA);
	return true;
}

int on_data(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *get = request_find(ep, peer, packet->header.tag);
	struct cursor *in;

	if (!get || get->more.error)
		return 0; /* the rest of one that has ended */
	if (get->step == STEP_AWAIT_CONFIRM && !get->more.in_flight && !packet->len) {
		receive_checked(ep, get, true);
		return 0;
	}
	if (get->step != STEP_GET && get->step != STEP_AWAIT_DATA)
		return -EPROTO;
	for (in = &get->more.in; packet->len;) {
		const struct piece *piece = &get->more.pieces[in->piece];
		size_t len;

		if (in->piece >= get->more.out.piece)
			return -EPROTO;
		len = least(packet->len, piece->len - in->offset);
		packet_take(packet, piece->local + in->offset, len);
		cursor_advance(in, piece, len);
	}
	if (in->piece == get->more.piece_count)
		transfer_moved(ep, get);
	return 0;
}
