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
		if (!span->region || !region_is_device(span->region))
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

/*
 * From here on @send is the first spare request, and its result has the caller's context and tag.
 * This writes the header of an eager message, and the rest of that result. It returns the flags.
 */
DV_ALWAYS_INLINE uint32_t start_message(struct peer *peer, struct request *send,
					struct wire_header *header, size_t len,
					const struct dvl_options *options)
{
	const uint32_t flags = options->flags, data = flags & DVL_DATA ? options->data : 0;
	struct dvl_completion *result = &send->result;

	memset(&result->sent_len, 0, sizeof(*result) - offsetof(struct dvl_completion, sent_len));
	result->len = len;
	result->peer = peer->number;
	result->data = data;
	if (dv_unlikely(flags & DVL_UNTAGGED))
		result->tag = 0;
	channel_number(peer, header, peer->word | (flags & HEADER_SHOWN), data, result->tag);
	return flags;
}

/* The message is in the receiver's own memory at once, so the send is complete. */
DV_ALWAYS_INLINE void fill_slot(struct dvl_endpoint *ep, struct peer *peer, struct request *send,
				struct lane_slot *slot, size_t len,
				const struct dvl_options *options)
{
	atomic_store_explicit(&slot->len, len, memory_order_relaxed);
	if (dv_likely(!(start_message(peer, send, &slot->header, len, options) & DVL_QUIET))) {
		ep->spare = (struct request *)send->link.next;
		list_append(&ep->done, &send->link);
	}
}

/* The packet is itself the send, which completes when the peer's NIC has acknowledged it. */
DV_ALWAYS_INLINE void make_packet(struct peer *peer, struct request *send, uint8_t *buffer,
				  size_t len, const struct dvl_options *options)
{
	send->step = len > SHORT_BODY ? PACKET_LONG_SEND : PACKET_SHORT_SEND;
	send->seq = peer->sent;
	send->flags = start_message(peer, send, (struct wire_header *)buffer, len, options);
	list_append(&peer->unacked, &send->link);
}

static bool may_send_at_once(const struct peer *peer, size_t len, const struct dvl_options *options)
{
	return peer->clear && len <= peer->max_eager && !(options->flags & ~QUICK_FLAGS) &&
	       channel_has_credit(peer);
}

/* An eager message of any length, if nothing waits before it and there is room. */
static bool send_at_once(struct dvl_endpoint *ep, struct peer *peer, const void *buf, size_t len,
			 const struct dvl_options *options, struct request *send)
{
	struct path *path;

	if (peer->shm) {
		uint8_t *body = shm_reserve(peer->shm, len);

		if (!body)
			return false;
		copy_bytes(body, buf, len);
		fill_slot(ep, peer, send, peer->shm->next, len, options);
		shm_send(peer->shm, peer->shm->next);
		return true;
	}
	path = path_for_packet(peer, len);
	if (!nic_reserve_packet(ep, peer, path, len))
		return false;
	make_packet(peer, send, send->buffer, len, options);
	copy_bytes(post_body(send), buf, len);
	nic_send(ep, send, path);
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
	if (!device && ep->spare && may_send_at_once(peer, len, options)) {
		if (count != 1)
			gather(gathered, spans, count);
		ep->spare->result.context = context;
		ep->spare->result.tag = tag;
		if (send_at_once(ep, peer, count == 1 ? spans->addr : gathered, len, options,
				 ep->spare))
			return 0;
	}
	return send_in_steps(ep, peer, spans, count, len, device, tag, context, options);
}

static __attribute__((noinline)) int send_any(struct dvl_endpoint *ep, dvl_peer number,
					      const void *buf, size_t len, uint64_t tag,
					      void *context, const struct dvl_options *options)
{
	const struct dvl_local span = { (void *)buf, len, options ? options->region : NULL };

	return dvl_sendv(ep, number, &span, 1, tag, context, options);
}

static __attribute__((noinline)) int send_with_checks(struct dvl_endpoint *ep, dvl_peer number,
						      const void *buf, size_t len,
						      const struct dvl_options *options,
						      const struct request *send)
{
	return send_any(ep, number, buf, len, send->result.tag, send->result.context, options);
}

/* These two are the usual cases of send_at_once(): there is room at hand. */
DV_ALWAYS_INLINE int send_by_lane(struct dvl_endpoint *ep, struct peer *peer, const void *buf,
				  size_t len, const struct dvl_options *options,
				  struct request *send)
{
	struct shm_link *link = peer->shm;
	struct lane_slot *slot = link->next;
	uint8_t *body;

	if (dv_unlikely(slot == link->stop) || dv_unlikely(!(body = shm_reserve_body(link, len))))
		return send_with_checks(ep, peer->number, buf, len, options, send);
	copy_bytes(body, buf, len);
	fill_slot(ep, peer, send, slot, len, options);
	return shm_send(link, slot);
}

static __attribute__((noinline)) int post_any(struct dvl_endpoint *ep, struct request *send)
{
	nic_send(ep, send, send->path);
	return 0;
}

DV_ALWAYS_INLINE int send_by_nic(struct dvl_endpoint *ep, struct peer *peer, const void *buf,
				 size_t len, const struct dvl_options *options,
				 struct request *send)
{
	const struct path *path = path_for_packet(peer, len);
	struct initiator *initiator = path->initiator;
	const bool is_long = len > SHORT_BODY;
	struct nic *nic = ep->nic;
	struct dv_buf packet = { 0, sizeof(struct wire_header) + len, 0 };
	uint8_t *buffer;

	if (dv_unlikely(!nic_has_room(nic, peer, initiator) ||
			(is_long && peer->long_buffers >= nic->longs.free)))
		return send_with_checks(ep, peer->number, buf, len, options, send);
	count_in_flight(nic, peer, initiator, 1);
	nic->longs.free -= is_long;
	peer->long_buffers += is_long;
	ep->spare = (struct request *)send->link.next;
	send->peer = peer;
	send->path = path;
	send->initiator = initiator;
	send->len = len;
	send->buffer = buffer = pool_take(is_long ? &nic->longs : &nic->shorts);
	copy_bytes(buffer + sizeof(struct wire_header), buf, len);
	make_packet(peer, send, buffer, len, options);
	packet.addr = (uintptr_t)buffer;
	if (!is_long && packet.len <= nic->inline_limit) {
		DV_ASSUME(packet.len <= MLX5_INLINE);
		return nic_post_quickly(initiator, path,
					dv_request_of(DV_OP_SEND, packet, NULL, 0, (uintptr_t)send,
						      DV_INLINE))
			       ? 0
			       : post_any(ep, send);
	}
	packet.lkey = initiator->lkey;
	return nic_post_quickly(initiator, path,
				dv_request_of(DV_OP_SEND, packet, NULL, 0, (uintptr_t)send, 0))
		       ? 0
		       : post_any(ep, send);
}

/* Apart from the long ones, which call memcpy(), short ones save few registers. */
static __attribute__((noinline)) int send_short_by_nic(struct dvl_endpoint *ep, struct peer *peer,
						       const void *buf, size_t len,
						       const struct dvl_options *options,
						       struct request *send)
{
	DV_ASSUME(len <= SHORT_BODY);
	return send_by_nic(ep, peer, buf, len, options, send);
}

static __attribute__((noinline)) int send_long(struct dvl_endpoint *ep, struct peer *peer,
					       const void *buf, size_t len,
					       const struct dvl_options *options,
					       struct request *send)
{
	if (dv_unlikely(!peer->clear || len > peer->max_eager))
		return send_with_checks(ep, peer->number, buf, len, options, send);
	return peer->shm ? send_by_lane(ep, peer, buf, len, options, send)
			 : send_by_nic(ep, peer, buf, len, options, send);
}

DV_ALWAYS_INLINE int send_plain(struct dvl_endpoint *ep, struct peer *peer, const void *buf,
				size_t len, const struct dvl_options *options, struct request *send)
{
	/* Opaque, or gcc tests the length first, on every call. */
	if (dv_unlikely(!buf) && dv_opaque(len))
		return send_with_checks(ep, peer->number, buf, len, options, send);
	if (dv_unlikely(options->flags & ~QUICK_FLAGS || !channel_has_credit(peer)))
		return send_with_checks(ep, peer->number, buf, len, options, send);
	if (len < peer->nic_below)
		return send_short_by_nic(ep, peer, buf, len, options, send);
	if (dv_unlikely(len >= peer->lane_below))
		return send_long(ep, peer, buf, len, options, send);
	DV_ASSUME(len <= SLOT_BODY);
	return send_by_lane(ep, peer, buf, len, options, send);
}

/* Apart, so that a send without a region saves no registers for the check. */
static __attribute__((noinline)) int send_from_region(struct dvl_endpoint *ep, struct peer *peer,
						      const void *buf, size_t len,
						      const struct dvl_options *options,
						      struct request *send)
{
	return region_is_plain(ep, options->region, buf, len, false)
		       ? send_plain(ep, peer, buf, len, options, send)
		       : send_with_checks(ep, peer->number, buf, len, options, send);
}

/* The usual case of dvl_sendv(): one buffer of host memory, and nothing waits before it. */
int dvl_send(struct dvl_endpoint *ep, dvl_peer number, const void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	struct request *send = ep->spare;
	struct peer *peer;

	if (dv_unlikely(!send))
		return send_any(ep, number, buf, len, tag, context, options);
	send->result.context = context;
	send->result.tag = tag;
	options = options_or_none(options);
	peer = table_get(&ep->numbered, number);
	if (dv_unlikely(!peer))
		return send_with_checks(ep, number, buf, len, options, send);
	if (dv_unlikely(options->region))
		return send_from_region(ep, peer, buf, len, options, send);
	return send_plain(ep, peer, buf, len, options, send);
}
