/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's part in a put or get: signals, and the copying that no NIC does for it. */
#include <lib/link/protocol/channel.h>

/* Returns NULL unless a region lets the CPU do that there. */
static uint8_t *resolve(const struct dvl_endpoint *ep, const struct wire_place *place, uint64_t len,
			uint8_t need)
{
	const struct dvl_region *region = table_get(&ep->regions, place->handle % ID_INDEXES);
	uint8_t *bytes = (uint8_t *)(uintptr_t)place->addr;

	if (!region || region->key.handle != place->handle || region_is_device(region) ||
	    !(region->key.flags & need) || !region_holds(region, bytes, len))
		return NULL;
	return bytes;
}

static struct request *new_reply(struct dvl_endpoint *ep, struct peer *peer, uint64_t their_id)
{
	struct request *reply = request_new(ep, peer, DVL_SENT, NULL);

	if (reply) {
		reply->more.flags = REQUEST_INTERNAL;
		reply->more.their_id = their_id;
	}
	return reply;
}

int on_put(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct wire_place place;
	uint8_t *to;

	if (!packet_take(packet, &place, sizeof(place)))
		return -EPROTO;
	to = resolve(ep, &place, packet->len, DVL_ALLOW_PUT);
	if (to)
		memcpy(to, packet->body, packet->len);
	else
		peer->put_refused = true;
	return 0;
}

int on_seal(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const int status = peer->put_refused ? -EACCES : 0;
	struct request *request;
	struct wire_seal seal;

	if (!packet_take(packet, &seal, sizeof(seal)))
		return -EPROTO;
	peer->put_refused = false;
	if (seal.signals && !status) {
		request = request_new(ep, peer, DVL_SIGNALED, NULL);
		if (!request)
			return -ENOMEM;
		request->result.tag = packet->header.tag;
		request->result.len = seal.len;
		request->result.data = packet->header.data;
		request->result.flags = packet->header.word & DVL_DATA;
		request_finish(ep, request, 0);
	}
	if (seal.id) {
		request = new_reply(ep, peer, seal.id);
		if (!request)
			return -ENOMEM;
		request->more.error = status;
		request_step(ep, request, STEP_ANSWER);
	}
	return 0;
}

int on_get(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *reply;
	struct wire_get ask;

	if (!packet_take(packet, &ask, sizeof(ask)))
		return -EPROTO;
	reply = new_reply(ep, peer, packet->header.tag);
	if (!reply)
		return -ENOMEM;
	reply->more.place = ask.place;
	reply->len = ask.len;
	request_step(ep, reply, STEP_SERVE);
	return 0;
}

/* It looks the bytes up at each turn, so that a slow peer cannot keep a region registered. */
bool step_serve(struct dvl_endpoint *ep, struct request *reply)
{
	const struct wire_place *place = &reply->more.place;
	const struct request *send = request_find(ep, reply->peer, place->handle);
	const uint8_t *from = offered_bytes(send);

	if (!from || place->addr != (uintptr_t)from || reply->len > send->len)
		from = resolve(ep, place, reply->len, DVL_ALLOW_GET);
	if (!from) {
		reply->more.error = -EACCES;
		request_step(ep, reply, STEP_ANSWER);
		return true;
	}
	for (uint64_t *offset = &reply->more.out.offset; *offset < reply->len;) {
		const struct outgoing out = {
			.type = PACKET_DATA,
			.tag = reply->more.their_id,
			.payload = from + *offset,
			.len = least(reply->len - *offset, reply->peer->max_payload),
		};

		if (!channel_send(ep, reply->peer, &out))
			return false;
		*offset += out.len;
		ep->counters.copied_bytes += out.len;
	}
	request_finish(ep, reply, 0);
	return true;
}
