/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that send, and eager messages. offer.c has the longer ones. */
#include <lib/link/protocol/channel.h>

enum {
	QUICK_FLAGS = HEADER_SHOWN | DVL_QUIET | DVL_INJECT | DVL_AT_ONCE,
	SEND_FLAGS = QUICK_FLAGS | HEADER_ANSWER,
};

bool step_send(struct dvl_endpoint *ep, struct request *send)
{
	struct peer *peer = send->peer;
	const bool answered = send->flags & HEADER_ANSWER;
	const uint64_t id = answered ? request_id(ep, send) : 0;
	const struct outgoing out = {
		.type = PACKET_EAGER,
		.flags = send->flags & (HEADER_SHOWN | HEADER_ANSWER | DVL_INJECT),
		.tag = send->result.tag,
		.data = send->result.data,
		.prefix = &id,
		.prefix_len = answered ? sizeof(id) : 0,
		.payload = send->more.span_count ? send->more.spans->addr : NULL,
		.len = send->result.len,
		.awaiter = answered ? NULL : send,
	};

	if (out.len > peer->max_eager || peer->slowed || send->flags & REQUEST_DEVICE)
		return offer_send(ep, send);
	if (!channel_send(ep, peer, &out))
		return false;
	request_make_final(ep, send);
	if (answered)
		request_step(ep, send, STEP_AWAIT_DONE);
	return true;
}

/* Gives their total length, and whether any is device memory. */
static int check_sources(const struct dvl_endpoint *ep, const struct dvl_local *spans, size_t count,
			 uint32_t flags, size_t *total, bool *device)
{
	for (const struct dvl_local *span = spans; span < spans + count; span++) {
		const int err = check_buffer(ep, span, false);

		if (err)
			return err;
		if (__builtin_add_overflow(*total, span->len, total))
			return refuse(-EINVAL,
				      "the lengths of the buffers add up to more than 2^64");
		if (!region_is_device(span->region))
			continue;
		*device |= span->len != 0;
		if (flags & DVL_INJECT)
			return refuse(-EINVAL, "DVL_INJECT would have the CPU copy device memory");
		if (!(span->region->key.flags & DVL_ALLOW_GET))
			return refuse(-EINVAL, "sending from device memory needs DVL_ALLOW_GET");
		if (count > offer_most_parts(ep))
			return refuse(-EINVAL,
				      "a list with device memory has %zu buffers; the most is %zu",
				      count, offer_most_parts(ep));
	}
	return 0;
}

static void gather(uint8_t *to, const struct dvl_local *spans, size_t count)
{
	for (const struct dvl_local *span = spans; span < spans + count; span++)
		if (span->len)
			to = mempcpy(to, span->addr, span->len);
}

static bool keep_sources(struct request *send, const struct dvl_local *spans, size_t count)
{
	const bool eager =
		send->result.len <= send->peer->max_eager && !(send->flags & REQUEST_DEVICE);

	/* Nothing will tell the caller of a quiet send when to let go, so it counts as injected. */
	if (eager && send->flags & DVL_QUIET)
		send->flags |= DVL_INJECT;
	if (!send->result.len || !(send->flags & DVL_INJECT || (eager && count > 1)))
		return request_keep_spans(send, spans, count);
	send->more.copy = malloc(send->result.len);
	if (!send->more.copy)
		return false;
	gather(send->more.copy, spans, count);
	return request_keep_spans(
		send, &(struct dvl_local){ send->more.copy, send->result.len, NULL }, 1);
}

static int send_in_steps(struct dvl_endpoint *ep, struct peer *peer, const struct dvl_local *spans,
			 size_t count, size_t len, bool device, uint64_t tag, void *context,
			 const struct dvl_options *options)
{
	struct request *send;
	const int err = request_new(ep, peer, DVL_SENT, context, options, &send);

	if (err)
		return err;
	send->flags |= device ? REQUEST_DEVICE : 0;
	send->result.len = len;
	send->result.tag = options->flags & DVL_UNTAGGED ? 0 : tag;
	if (!keep_sources(send, spans, count)) {
		request_discard(ep, send);
		return refuse_memory();
	}
	request_make_cancellable(ep, send);
	request_submit(ep, send);
	/* One that has left may be spare again, or a packet, but is no send that waits. */
	if (!(options->flags & DVL_AT_ONCE) || send->step != STEP_SEND || peer->failure)
		return 0;
	peer_await(ep, peer);
	send->flags |= REQUEST_INTERNAL;
	request_finish(ep, send, -ECANCELED);
	return -EAGAIN;
}

/* Writes the header of an eager message, and into @result what its completion will say. */
DV_ALWAYS_INLINE void start_message(struct peer *peer, struct wire_header *header,
				    struct dvl_completion *result, size_t len, uint64_t tag,
				    void *context, uint32_t flags, uint32_t data)
{
	tag = flags & DVL_UNTAGGED ? 0 : tag;
	data = flags & DVL_DATA ? data : 0;
	channel_number(peer, header, peer->word | (flags & HEADER_SHOWN), data, tag);
	*result = (struct dvl_completion){ .kind = DVL_SENT,
					   .context = context,
					   .tag = tag,
					   .len = len,
					   .peer = peer->number,
					   .data = data };
}

/* The message is in the receiver's own memory at once, so the send is complete. */
DV_ALWAYS_INLINE void send_by_lane(struct dvl_endpoint *ep, struct peer *peer, uint8_t *body,
				   const void *buf, size_t len, uint64_t tag, void *context,
				   const struct dvl_options *options)
{
	struct shm_link *link = peer->shm;
	struct wire_header *header = &link->next->header;
	uint32_t flags;

	copy_bytes(body, buf, len);
	flags = options->flags;
	start_message(peer, header, &ep->spare->result, len, tag, context, flags, options->data);
	if (!(flags & DVL_QUIET)) /* else the request that was just filled in stays spare */
		list_append(&ep->done, &request_take(ep)->link);
	shm_send(link, len);
}

/* The packet is itself the send, which completes when the peer's NIC has acknowledged it. */
DV_ALWAYS_INLINE void send_by_nic(struct dvl_endpoint *ep, struct request *packet,
				  struct path *path, const void *buf, size_t len, uint64_t tag,
				  void *context, const struct dvl_options *options)
{
	struct initiator *initiator = packet->initiator;
	struct wire_header *header = post_header(packet);
	struct peer *peer = packet->peer;

	packet->step = len > SHORT_BODY ? PACKET_LONG_SEND : PACKET_SHORT_SEND;
	packet->flags = options->flags;
	packet->seq = peer->sent;
	list_append(&peer->unacked, &packet->link);
	start_message(peer, header, &packet->result, len, tag, context, packet->flags,
		      options->data);
	copy_bytes(header + 1, buf, len);
	nic_send_from(ep, packet, path, initiator, (uint8_t *)header, len);
}

DV_ALWAYS_INLINE bool may_send_at_once(const struct dvl_endpoint *ep, const struct peer *peer,
				       size_t len, const struct dvl_options *options)
{
	return len < peer->quick_below && !(options->flags & ~QUICK_FLAGS) &&
	       channel_has_credit(peer) && ep->spare;
}

/* An eager message of any length, if nothing waits before it and there is room. */
static bool send_at_once(struct dvl_endpoint *ep, struct peer *peer, const void *buf, size_t len,
			 uint64_t tag, void *context, const struct dvl_options *options)
{
	struct request *packet;
	struct path *path;

	if (peer->shm) {
		uint8_t *body = shm_reserve(peer->shm, len);

		if (body)
			send_by_lane(ep, peer, body, buf, len, tag, context, options);
		return body;
	}
	path = path_for_packet(peer, len);
	packet = nic_reserve_packet(ep, peer, path, len);
	if (!packet)
		return false;
	send_by_nic(ep, packet, path, buf, len, tag, context, options);
	return true;
}

int dvl_sendv(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_local *spans, size_t count,
	      uint64_t tag, void *context, const struct dvl_options *options)
{
	uint8_t gathered[MAX_PAYLOAD];
	struct peer *peer = NULL;
	bool device = false;
	size_t len = 0;
	const int err = peer_of(ep, number, &peer)
				?: check_options(&options, SEND_FLAGS)
				?: check_list(spans, count)
				?: check_sources(ep, spans, count, options->flags, &len, &device);

	if (err)
		return err;
	if (!device && may_send_at_once(ep, peer, len, options)) {
		if (count != 1)
			gather(gathered, spans, count);
		if (send_at_once(ep, peer, count == 1 ? spans->addr : gathered, len, tag, context,
				 options))
			return 0;
	}
	return send_in_steps(ep, peer, spans, count, len, device, tag, context, options);
}

static __attribute__((noinline)) int send_any(struct dvl_endpoint *ep, dvl_peer number,
					      const void *buf, size_t len, uint64_t tag,
					      void *context, const struct dvl_options *options)
{
	const struct dvl_local span = { (void *)buf, len, options->region };

	return dvl_sendv(ep, number, &span, 1, tag, context, options);
}

/* The usual case of send_at_once(): there is room at hand. */
DV_ALWAYS_INLINE bool send_quickly(struct dvl_endpoint *ep, struct peer *peer, bool by_lane,
				   const void *buf, size_t len, uint64_t tag, void *context,
				   const struct dvl_options *options)
{
	struct request *packet;
	struct path *path;

	if (by_lane) {
		uint8_t *body = shm_reserve_quickly(peer->shm, len);

		if (dv_unlikely(!body))
			return false;
		send_by_lane(ep, peer, body, buf, len, tag, context, options);
		return true;
	}
	path = path_for_packet(peer, len);
	packet = nic_reserve_quickly(ep, peer, path, len);
	if (dv_unlikely(!packet))
		return false;
	send_by_nic(ep, packet, path, buf, len, tag, context, options);
	return true;
}

/* Apart, each saves few registers. Only the copy of a long message may call memcpy(). */
#define DEFINE_SEND(name, by_lane, longest)                                                   \
	static __attribute__((noinline)) int name(                                            \
		struct dvl_endpoint *ep, struct peer *peer, const void *buf, size_t len,      \
		uint64_t tag, void *context, const struct dvl_options *options)               \
	{                                                                                     \
		DV_ASSUME(len <= (longest));                                                  \
		return send_quickly(ep, peer, by_lane, buf, len, tag, context, options)       \
			       ? 0                                                            \
			       : send_any(ep, peer->number, buf, len, tag, context, options); \
	}

DEFINE_SEND(send_short_by_lane, true, SHORT_BODY)
DEFINE_SEND(send_short_by_nic, false, SHORT_BODY)
DEFINE_SEND(send_long, peer->shm, MAX_PAYLOAD)

/* The usual case of dvl_sendv(): one buffer that needs no check, and nothing that waits before it.
 */
int dvl_send(struct dvl_endpoint *ep, dvl_peer number, const void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	struct peer *peer = table_get(&ep->numbered, number);

	options = options ?: &no_options;
	if (dv_unlikely(!peer || !buf || options->region ||
			!may_send_at_once(ep, peer, len, options)))
		return send_any(ep, number, buf, len, tag, context, options);
	if (len > SHORT_BODY)
		return send_long(ep, peer, buf, len, tag, context, options);
	return peer->shm ? send_short_by_lane(ep, peer, buf, len, tag, context, options)
			 : send_short_by_nic(ep, peer, buf, len, tag, context, options);
}
