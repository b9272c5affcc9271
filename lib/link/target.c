/* SPDX-License-Identifier: BSD-2-Clause */
/* The target's part in a put or get: signals, and the copying that no NIC does for it. */
#include "channel.h"
#include "memory.h"

/* Returns NULL unless a region lets the CPU do that there. */
static uint8_t *resolve(const struct dvl_endpoint *ep, const struct wire_place *place, uint64_t len,
			uint8_t need)
{
	const struct dvl_region *region = table_get(&ep->regions, place->index);

	if (!region || region->key.serial != place->serial || region_is_device(region) ||
	    (region->key.flags & need) != need ||
	    !within(place->addr, len, region->key.base, region->key.len))
		return NULL;
	return (uint8_t *)(uintptr_t)place->addr;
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
		peer->put_status = -EACCES;
	return 0;
}

int on_seal(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const int status = peer->put_status;
	struct request *request;
	struct wire_seal seal;

	if (!packet_take(packet, &seal, sizeof(seal)))
		return -EPROTO;
	peer->put_status = 0;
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
		request_queue(ep, request, STEP_ANSWER);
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
	request_queue(ep, reply, STEP_SERVE);
	return 0;
}

/* It looks the region up at each turn, so that a slow peer cannot keep one registered. */
bool step_serve(struct dvl_endpoint *ep, struct request *reply)
{
	const uint8_t *from = resolve(ep, &reply->more.place, reply->len, 0);

	if (!from) {
		reply->more.error = -EACCES;
		reply->step = STEP_ANSWER;
		return true;
	}
	if (!push_bytes(ep, reply, from))
		return false;
	request_finish(ep, reply, 0);
	return true;
}
