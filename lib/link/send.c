/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender's half of a message: in one packet, or offered for the receiver to fetch. */
#include "channel.h"
#include "memory.h"

enum {
	SEND_FLAGS = DVL_UNTAGGED | DVL_DATA | DVL_DELIVERED | DVL_QUIET | DVL_INJECT,
	MAX_ERRNO = 4095,
};

static const uint8_t *source_of(const struct request *send)
{
	return send->more.bounce ? send->more.bounce : send->buffer;
}

static struct outgoing envelope_of(const struct request *send, enum packet_type type)
{
	return (struct outgoing){ .type = type,
				  .flags = send->more.flags & HEADER_FLAGS,
				  .tag = send->result.tag,
				  .data = send->result.data };
}

bool step_eager(struct dvl_endpoint *ep, struct request *send)
{
	struct outgoing out = envelope_of(send, PACKET_EAGER);
	uint64_t id;

	if (send->len >= send->peer->eager_bound || region_is_device(send->more.region)) {
		send->step = STEP_OFFER;
		return true;
	}
	if (out.flags & DVL_DELIVERED) {
		id = request_id(ep, send);
		out.prefix = &id;
		out.prefix_len = sizeof(id);
	}
	out.payload = source_of(send);
	out.len = send->len;
	if (!channel_send(ep, send->peer, &out))
		return false;
	if (out.flags & DVL_DELIVERED)
		request_park(send, STEP_AWAIT_DONE);
	else
		request_finish(ep, send, 0);
	return true;
}

bool step_offer(struct dvl_endpoint *ep, struct request *send)
{
	struct peer *peer = send->peer;
	struct outgoing out = envelope_of(send, PACKET_OFFER);
	struct wire_offer offer = { .id = request_id(ep, send),
				    .id_addr = (uintptr_t)&send->more.id,
				    .addr = (uintptr_t)source_of(send),
				    .len = send->len };

	if (!send->more.region && !(send->more.flags & REQUEST_COPYING) && !peer->shm &&
	    peer->caps & DV_CAN_READ && send->len > peer->max_eager)
		send->more.region = cache_acquire(ep, source_of(send), send->len, false);
	if (send->more.region)
		offer.key = send->more.region->key;
	else
		send->more.flags |= REQUEST_COPYING;
	out.payload = &offer;
	out.len = sizeof(offer);
	if (!channel_send(ep, peer, &out))
		return false;
	request_park(send, STEP_OFFERED);
	return true;
}

int on_pull(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *send = request_find(ep, peer, packet->header.tag);
	struct wire_pull pull;

	if (!packet_take(packet, &pull, sizeof(pull)) || !send || send->step != STEP_OFFERED ||
	    pull.len > send->len || region_is_device(send->more.region))
		return -EPROTO;
	send->more.their_id = pull.id;
	send->len = pull.len;
	request_queue(ep, send, STEP_PUSH);
	return 0;
}

int on_help(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const struct request *send = request_find(ep, peer, packet->header.tag);
	struct wire_help help;

	if (!packet_take(packet, &help, sizeof(help)) || !send || send->step != STEP_OFFERED ||
	    !within(help.offset, help.len, 0, send->len) || help.lane >= SEGMENT_LANES ||
	    region_is_device(send->more.region))
		return -EPROTO;
	if (peer->shm)
		shm_help(ep, peer, &help, source_of(send));
	return 0;
}

bool push_bytes(struct dvl_endpoint *ep, struct request *request, const uint8_t *from)
{
	uint64_t *offset = &request->more.out.offset;

	while (*offset < request->len) {
		const struct outgoing out = {
			.type = PACKET_DATA,
			.tag = request->more.their_id,
			.payload = from + *offset,
			.len = least(request->len - *offset, request->peer->max_payload),
		};

		if (!channel_send(ep, request->peer, &out))
			return false;
		*offset += out.len;
		ep->counters.copied_bytes += out.len;
	}
	return true;
}

bool step_push(struct dvl_endpoint *ep, struct request *send)
{
	if (!push_bytes(ep, send, source_of(send)))
		return false;
	request_park(send, STEP_AWAIT_DONE);
	return true;
}

int on_done(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *request = request_find(ep, peer, packet->header.tag);
	const uint32_t error = packet->header.data;

	if (error > MAX_ERRNO)
		return -EPROTO;
	/* A get ends at its first refusal, and more may follow. */
	if (!request)
		return error ? 0 : -EPROTO;
	if (request->step != STEP_OFFERED && request->step != STEP_AWAIT_DONE &&
	    !(error && request->result.kind == DVL_GOT))
		return -EPROTO;
	request_finish(ep, request, -(int)error);
	return 0;
}

static int check_source(const void *buf, size_t len, const struct dvl_options *options)
{
	if (options->flags & DVL_INJECT && region_is_device(options->region))
		return refuse(EINVAL, "DVL_INJECT would have the CPU copy device memory");
	return check_buffer(buf, len, options->region, false);
}

static __attribute__((noinline)) int send_slowly(struct dvl_endpoint *ep, dvl_peer number,
						 const void *buf, size_t len, uint64_t tag,
						 void *context, const struct dvl_options *options)
{
	struct peer *peer = table_get(&ep->numbered, number);
	struct request *send;
	int err;

	if (!peer)
		return refuse_number(ep, number);
	err = check_options(&options, SEND_FLAGS);
	if (!err)
		err = check_source(buf, len, options);
	if (!err)
		err = request_start(ep, peer, DVL_SENT, context, options, &send);
	if (err)
		return err;
	send->buffer = (uint8_t *)buf;
	send->len = send->result.len = len;
	send->result.tag = options->flags & DVL_UNTAGGED ? 0 : tag;
	if (options->flags & DVL_INJECT && len) {
		send->more.bounce = malloc(len);
		if (!send->more.bounce) {
			request_discard(ep, send);
			return refuse_memory();
		}
		memcpy(send->more.bounce, buf, len);
	} else {
		send->more.region = region_hold(options->region);
	}
	request_queue(ep, send, STEP_EAGER);
	channel_flush(ep, peer);
	return 0;
}

DV_ALWAYS_INLINE bool send_at_once(struct dvl_endpoint *ep, dvl_peer number, const void *buf,
				   size_t len, uint64_t tag, void *context, uint32_t flags,
				   uint32_t data)
{
	struct peer *peer = table_get(&ep->numbered, number);
	const struct outgoing out = { .type = PACKET_EAGER,
				      .flags = flags & HEADER_FLAGS,
				      .tag = flags & DVL_UNTAGGED ? 0 : tag,
				      .data = flags & DVL_DATA ? data : 0,
				      .payload = buf,
				      .len = len };
	struct request *send;

	if (dv_unlikely(!peer || len >= peer->eager_bound || !list_empty(&peer->attention) ||
			!channel_has_credit(peer) || !ep->spare || (!buf && len) ||
			!channel_post(ep, peer, out)))
		return false;
	if (flags & DVL_QUIET)
		return true;
	send = request_take(ep);
	send->result.context = context;
	send->result.tag = out.tag;
	send->result.len = len;
	send->result.sent_len = 0;
	send->result.peer = number;
	send->result.data = out.data;
	send->result.status = 0;
	send->result.kind = DVL_SENT;
	send->result.flags = 0;
	list_append(&ep->done, &send->entry.link);
	return true;
}

static __attribute__((noinline)) int send_any(struct dvl_endpoint *ep, dvl_peer number,
					      const void *buf, size_t len, uint64_t tag,
					      void *context, const struct dvl_options *options)
{
	const struct dvl_region *region = options ? options->region : NULL;
	const uint32_t flags = options ? options->flags : 0;

	if (!(flags & ~(SEND_FLAGS & ~DVL_DELIVERED)) &&
	    (!region || (!region_is_device(region) && region_holds(region, buf, len))) &&
	    send_at_once(ep, number, buf, len, tag, context, flags, options ? options->data : 0))
		return 0;
	return send_slowly(ep, number, buf, len, tag, context, options);
}

/* One word is the commonest payload, and a constant length halves the cost of encoding it. */
int dvl_send(struct dvl_endpoint *ep, dvl_peer number, const void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	if (options || len != sizeof(uint64_t))
		return send_any(ep, number, buf, len, tag, context, options);
	if (dv_likely(send_at_once(ep, number, buf, sizeof(uint64_t), tag, context, 0, 0)))
		return 0;
	return send_slowly(ep, number, buf, sizeof(uint64_t), tag, context, NULL);
}
