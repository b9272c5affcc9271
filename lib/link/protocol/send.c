/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender's half of a message: in one packet, or offered for the receiver to get. */
#include <lib/link/protocol/channel.h>

enum {
	SEND_FLAGS = DVL_UNTAGGED | DVL_DATA | DVL_DELIVERED | DVL_QUIET | DVL_INJECT,
	MAX_ERRNO = 4095,
	WORD = 8,
};

const uint8_t *offered_bytes(const struct request *send)
{
	if (!send || !(send->more.flags & REQUEST_PENDING) || send->result.kind != DVL_SENT ||
	    region_is_device(send->more.region))
		return NULL;
	return send->buffer;
}

static struct wire_offer offer_of(struct dvl_endpoint *ep, struct request *send)
{
	struct wire_offer offer = { .handle_addr = (uintptr_t)&send->more.id };

	if (!send->more.region && !(send->more.flags & REQUEST_COPYING) && !send->peer->shm &&
	    send->peer->caps & DV_CAN_READ && send->len > send->peer->max_eager)
		send->more.region = cache_acquire(ep, send->buffer, send->len, DVL_ALLOW_GET);
	if (send->more.region)
		offer.key = send->more.region->key;
	else
		send->more.flags |= REQUEST_COPYING;
	offer.key.handle = request_id(ep, send);
	offer.key.base = (uintptr_t)send->buffer;
	offer.key.len = send->len;
	return offer;
}

bool step_send(struct dvl_endpoint *ep, struct request *send)
{
	struct peer *peer = send->peer;
	struct outgoing out = { .type = PACKET_EAGER,
				.flags = send->more.flags & HEADER_FLAGS,
				.tag = send->result.tag,
				.data = send->result.data,
				.payload = send->buffer,
				.len = send->len };
	struct wire_offer offer;

	if (send->len > peer->max_eager || peer->slowed || region_is_device(send->more.region)) {
		offer = offer_of(ep, send);
		out.type = PACKET_OFFER;
		out.payload = &offer;
		out.len = sizeof(offer);
	} else if (out.flags & DVL_DELIVERED) {
		request_id(ep, send);
		out.prefix = &send->more.id;
		out.prefix_len = sizeof(send->more.id);
	}
	if (!channel_send(ep, peer, &out))
		return false;
	if (out.type == PACKET_OFFER || out.prefix)
		request_step(ep, send, STEP_AWAIT_DONE);
	else
		request_finish(ep, send, 0);
	return true;
}

int on_help(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const struct request *send = request_find(ep, peer, packet->header.tag);
	const uint8_t *bytes = offered_bytes(send);
	struct wire_help help;

	if (!packet_take(packet, &help, sizeof(help)) || !bytes ||
	    !within(help.offset, help.len, 0, send->len) || help.lane >= SEGMENT_LANES)
		return -EPROTO;
	if (peer->shm)
		shm_help(ep, peer, &help, bytes);
	return 0;
}

int on_done(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *request = request_find(ep, peer, packet->header.tag);
	const uint32_t error = packet->header.data;

	/* A get ends at its first refusal, and more may follow. */
	if (error > MAX_ERRNO || (!error && (!request || request->step != STEP_AWAIT_DONE)))
		return -EPROTO;
	if (request)
		request_finish(ep, request, -(int)error);
	return 0;
}

static int check_source(const void *buf, size_t len, const struct dvl_options *options)
{
	if (region_is_device(options->region) && options->flags & DVL_INJECT)
		return refuse(-EINVAL, "DVL_INJECT would have the CPU copy device memory");
	if (region_is_device(options->region) && !(options->region->key.flags & DVL_ALLOW_GET))
		return refuse(-EINVAL, "sending from device memory needs DVL_ALLOW_GET");
	return check_buffer(buf, len, options->region, false);
}

static __attribute__((noinline)) int send_slowly(struct dvl_endpoint *ep, struct peer *peer,
						 const void *buf, size_t len, uint64_t tag,
						 void *context, const struct dvl_options *options)
{
	struct request *send;
	const int err = check_options(&options, SEND_FLAGS)
				?: check_source(buf, len, options)
				?: request_start(ep, peer, DVL_SENT, context, options, &send);

	if (err)
		return err;
	send->buffer = (uint8_t *)buf;
	send->len = send->result.len = len;
	send->result.tag = options->flags & DVL_UNTAGGED ? 0 : tag;
	if (options->flags & DVL_INJECT && len) {
		send->more.bounce = malloc(len);
		if (!send->more.bounce)
			return request_discard(ep, send);
		send->buffer = memcpy(send->more.bounce, buf, len);
	} else if (options->region && options->region->key.flags & DVL_ALLOW_GET) {
		send->more.region = region_hold(options->region);
	}
	request_step(ep, send, STEP_SEND);
	channel_flush(ep, peer);
	return 0;
}

/* An eager message to a peer that is clear needs no steps. */
DV_ALWAYS_INLINE bool send_at_once(struct dvl_endpoint *ep, struct peer *peer, bool local,
				   const void *buf, size_t len, uint64_t tag, void *context,
				   uint32_t flags, uint32_t data)
{
	const struct outgoing out = { .type = PACKET_EAGER,
				      .flags = flags & HEADER_FLAGS,
				      .tag = flags & DVL_UNTAGGED ? 0 : tag,
				      .data = flags & DVL_DATA ? data : 0,
				      .payload = buf,
				      .len = len };

	if (dv_unlikely(!peer->clear || peer->slowed || len > peer->max_eager || (!buf && len) ||
			!channel_has_credit(peer) || !ep->spare ||
			!channel_post(ep, peer, local, NULL, out)))
		return false;
	if (!(flags & DVL_QUIET)) {
		struct request *send = request_take(ep);

		send->result.context = context;
		send->result.tag = out.tag;
		send->result.len = len;
		send->result.sent_len = 0;
		send->result.peer = peer->number;
		send->result.data = out.data;
		send->result.status = 0;
		send->result.kind = DVL_SENT;
		send->result.flags = 0;
		list_append(&ep->done, &send->entry.link);
	}
	if (local)
		shm_wake(peer->shm);
	return true;
}

/* One word is the commonest payload, and a constant length halves the cost of encoding it. */
static __attribute__((noinline, hot)) int send_any(struct dvl_endpoint *ep, struct peer *peer,
						   const void *buf, size_t len, uint64_t tag,
						   void *context, const struct dvl_options *options)
{
	const struct dvl_region *region = options ? options->region : NULL;
	const uint32_t flags = options ? options->flags : 0, data = options ? options->data : 0;

	if (!(flags & ~(SEND_FLAGS & ~DVL_DELIVERED)) &&
	    (!region || (!region_is_device(region) && region_holds(region, buf, len))) &&
	    (len == WORD ? send_at_once(ep, peer, peer->shm, buf, WORD, tag, context, flags, data)
			 : send_at_once(ep, peer, peer->shm, buf, len, tag, context, flags, data)))
		return 0;
	return send_slowly(ep, peer, buf, len, tag, context, options);
}

/* Apart from dvl_send(), which then has few registers to save for a local peer. */
static __attribute__((noinline, hot)) int send_word_by_nic(struct dvl_endpoint *ep,
							   struct peer *peer, const void *buf,
							   uint64_t tag, void *context)
{
	if (dv_likely(send_at_once(ep, peer, false, buf, WORD, tag, context, 0, 0)))
		return 0;
	return send_slowly(ep, peer, buf, WORD, tag, context, NULL);
}

int dvl_send(struct dvl_endpoint *ep, dvl_peer number, const void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	struct peer *peer = table_get(&ep->numbered, number);

	if (dv_unlikely(!peer))
		return refuse_number(ep, number);
	if (options || len != WORD)
		return send_any(ep, peer, buf, len, tag, context, options);
	if (!peer->shm)
		return send_word_by_nic(ep, peer, buf, tag, context);
	if (dv_likely(shm_has_slot(peer->shm, len) &&
		      send_at_once(ep, peer, true, buf, len, tag, context, 0, 0)))
		return 0;
	return send_any(ep, peer, buf, len, tag, context, options);
}
