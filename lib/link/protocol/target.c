/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's part in a put or get: signals, and the copying that nothing else can do for it. */
#include <lib/link/protocol/channel.h>

/* Nothing is done for a peer in a session that we are leaving, or have left. */
static bool is_served(const struct peer *peer)
{
	return peer->serving && !peer->parting;
}

int answer(struct dvl_endpoint *ep, struct peer *peer, uint64_t their_id, int status)
{
	struct request *reply;

	if (peer->state != SESSION_OPEN)
		return 0;
	reply = request_new_internal(ep, peer, DVL_GOT);
	if (!reply)
		return -ENOMEM;
	reply->more.their_id = their_id;
	reply->more.error = status;
	request_step(ep, reply, STEP_ANSWER);
	return 0;
}

int on_put(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const struct dvl_region *region;
	struct wire_place place;

	if (!packet_take(packet, &place, sizeof(place)))
		return -EPROTO;
	if (!is_served(peer))
		return 0;
	pthread_mutex_lock(&ep->domain->lock);
	region = region_find(ep->domain, &place, packet->len, DVL_ALLOW_PUT);
	if (region && !region_is_device(region))
		memcpy((void *)place.addr, packet->body, packet->len);
	else
		peer->put_refused = true;
	pthread_mutex_unlock(&ep->domain->lock);
	return 0;
}

/* It becomes a get of our own, which answers when it ends. */
int on_pull(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct wire_pull pull;
	struct dvl_local to;
	struct request *get;

	if (!packet_take(packet, &pull, sizeof(pull)) || !packet->header.tag)
		return -EPROTO;
	get = is_served(peer) ? request_new_internal(ep, peer, DVL_GOT) : NULL;
	if (!get)
		return is_served(peer) ? -ENOMEM : 0;
	get->more.their_id = packet->header.tag;
	pthread_mutex_lock(&ep->domain->lock);
	to = (struct dvl_local){ (void *)pull.to.addr, pull.from.len,
				 region_find(ep->domain, &pull.to, pull.from.len, DVL_ALLOW_PUT) };
	get->more.error = -EACCES;
	if (to.region) {
		const struct dvl_remote from = { pull.from.base, pull.from.len,
						 (void *)&pull.from };

		get->more.error =
			transfer_split(ep, get, &(struct dvl_transfer){ &to, 1, &from, 1 });
	}
	pthread_mutex_unlock(&ep->domain->lock);
	/* Packets cannot fetch it: the key is not that of a region. */
	get->flags |= REQUEST_DEVICE;
	request_step(ep, get, get->more.error ? STEP_ANSWER : STEP_CHOOSE);
	return 0;
}

static int give_signal(struct dvl_endpoint *ep, const struct peer *peer,
		       const struct wire_header *header, uint64_t len)
{
	if (!requests_have_spare(ep))
		return -ENOMEM;
	ep->signals_waiting += ep->out == ep->end;
	*request_report(ep, request_take(ep)) = (struct dvl_completion){
		.tag = header->tag,
		.len = len,
		.peer = peer->number,
		.data = header->data,
		.kind = DVL_SIGNALED,
		.flags = header->word & DVL_DATA,
		.sender = peer->id,
	};
	return 0;
}

int on_put_end(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const bool answered = packet->header.word & DVL_DELIVERED;
	const int status = answered && peer->put_refused ? -EACCES : 0;
	uint64_t words[2] = { 0 };
	int err = 0;

	if (!packet_take(packet, words, answered ? sizeof(words) : sizeof(words[0])))
		return -EPROTO;
	/* One that wants no answer is complete at its sender, so its signal is due in any case. */
	if (answered ? !is_served(peer) : peer->parting) {
		peer->dropped |= !answered && packet->header.word & DVL_SIGNAL;
		return 0;
	}
	if (packet->header.word & DVL_SIGNAL && !status)
		err = give_signal(ep, peer, &packet->header, words[0]);
	if (err || !answered)
		return err;
	peer->put_refused = false;
	return answer(ep, peer, words[1], status);
}

int on_get(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const bool message = type_of(&packet->header) == PACKET_FETCH;
	struct request *reply;
	struct wire_get ask;

	if (!packet_take(packet, &ask, sizeof(ask)))
		return -EPROTO;
	if (message ? peer->state != SESSION_OPEN : !is_served(peer))
		return 0;
	reply = request_new_internal(ep, peer, DVL_GOT);
	if (!reply)
		return -ENOMEM;
	reply->flags |= message ? REQUEST_OFFERED : 0;
	reply->more.their_id = packet->header.tag;
	reply->place = ask.place;
	reply->len = ask.len;
	request_step(ep, reply, STEP_SERVE);
	return 0;
}

/* Sends the rest of the reply, from the @spans at its cursor. -EAGAIN if it must wait. */
static int send_data(struct dvl_endpoint *ep, struct request *reply, const struct dvl_local *spans)
{
	struct cursor *at = &reply->more.out;

	do {
		struct outgoing out = { .type = PACKET_DATA, .tag = reply->more.their_id };

		if (reply->len) {
			out.payload = (uint8_t *)spans[at->piece].addr + at->offset;
			out.len = least(least(spans[at->piece].len - at->offset, reply->len),
					reply->peer->max_payload);
		}
		if (!channel_send(ep, reply->peer, &out))
			return -EAGAIN;
		ep->counters.copied_bytes += out.len;
		reply->len -= out.len;
		reply->result.len += out.len;
		at->offset += out.len;
		if (reply->len && at->offset == spans[at->piece].len)
			*at = (struct cursor){ at->piece + 1, 0 };
	} while (reply->len);
	return 0;
}

static int serve_offer(struct dvl_endpoint *ep, struct request *reply)
{
	const struct request *send = offer_find(ep, reply->peer, reply->place.handle);

	if (!send)
		return -ECONNRESET;
	if (reply->len > send->result.len - reply->result.len)
		return -EPROTO;
	if (reply->len && send->flags & REQUEST_DEVICE)
		return -EOPNOTSUPP;
	return send_data(ep, reply, send->more.spans);
}

static int serve_region(struct dvl_endpoint *ep, struct request *reply)
{
	const struct dvl_local span = { (void *)reply->place.addr, reply->result.len + reply->len,
					NULL };
	const struct dvl_region *region;
	int err = -EACCES;

	pthread_mutex_lock(&ep->domain->lock);
	region = region_find(ep->domain, &reply->place, span.len, DVL_ALLOW_GET);
	if (region && !region_is_device(region))
		err = send_data(ep, reply, &span);
	pthread_mutex_unlock(&ep->domain->lock);
	return err;
}

/* It looks the bytes up at each turn, so that a slow peer cannot keep a region registered. */
bool step_serve(struct dvl_endpoint *ep, struct request *reply)
{
	const int err =
		reply->flags & REQUEST_OFFERED ? serve_offer(ep, reply) : serve_region(ep, reply);

	if (err == -EAGAIN)
		return false;
	reply->more.error = err;
	if (err)
		request_step(ep, reply, STEP_ANSWER);
	else
		request_finish(ep, reply, 0);
	return true;
}
