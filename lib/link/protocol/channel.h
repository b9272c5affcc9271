/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets to and from one peer, in order and once, over transports that promise neither. A credit
 * comes back as soon as its packet is handled, matched or not, so credits cannot deadlock.
 */
#ifndef LINK_CHANNEL_H
#define LINK_CHANNEL_H

#include <lib/link/memory/memory.h>
#include <lib/link/nic/nic.h>
#include <lib/link/protocol/match.h>
#include <lib/link/protocol/peer.h>
#include <lib/link/shm/shm.h>

/* A packet to send: its body is the prefix, then the payload. */
struct outgoing {
	enum packet_type type;
	uint32_t flags, data;
	uint64_t tag;
	const void *prefix, *payload;
	size_t prefix_len, len;
};

/* Returns false if the packet must wait. */
bool channel_send(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out);
/* Sends as much as there is room for of what waits for @peer. */
void channel_flush(struct dvl_endpoint *ep, struct peer *peer);
/* Flushes or fails each peer that needs it. Returns whether it did anything. */
bool channels_serve(struct dvl_endpoint *ep);
/* Takes any packet, and checks all of it. */
void channel_receive(struct dvl_endpoint *ep, const struct wire_header *header, const uint8_t *body,
		     size_t len);
/* A NIC could not deliver @packet. With @pause, the peer had no buffer for it. */
void channel_bounced(struct dvl_endpoint *ep, struct peer *peer, const struct packet *packet,
		     bool pause);
/* Takes all that has arrived so far. */
void transports_drain(struct dvl_endpoint *ep);
/* Puts a copy of @packet first in @list. Returns false without memory. */
bool held_insert(struct held_packet **list, const struct packet *packet);
void held_free(struct held_packet **list);

/* Most payloads are a word or two, for which a call costs more than the copy. */
DV_ALWAYS_INLINE void copy_bytes(uint8_t *to, const uint8_t *from, size_t len)
{
	if (dv_likely(len == 8)) {
		memcpy(to, from, 8);
	} else if (len - 8 <= 8) {
		memcpy(to, from, 8);
		memcpy(to + len - 8, from + len - 8, 8);
	} else if (len) {
		memcpy(to, from, len);
	}
}

DV_ALWAYS_INLINE bool channel_has_credit(const struct peer *peer)
{
	return peer->sent - peer->acked < WINDOW;
}

DV_ALWAYS_INLINE struct wire_header compose(const struct dvl_endpoint *ep, struct peer *peer,
					    const struct wire_greeting *greeting,
					    struct outgoing out, uint8_t *body)
{
	const struct wire_header header = {
		.word = (greeting ? (uint32_t)NO_INDEX << HEADER_INDEX_SHIFT : peer->word) |
			out.type << HEADER_TYPE_SHIFT | out.flags | ep->slow_down,
		.seq = out.type == PACKET_CREDIT ? 0 : peer->sent++,
		.ack = peer->expected,
		.data = out.data,
		.tag = out.tag,
	};

	peer->untold = 0;
	if (greeting)
		body = mempcpy(body, greeting, sizeof(*greeting));
	copy_bytes(body, out.prefix, out.prefix_len);
	copy_bytes(body + out.prefix_len, out.payload, out.len);
	return header;
}

/* Sends whatever the credits say, over peer->shm if @local. Returns false if there is no room. */
DV_ALWAYS_INLINE bool channel_post(struct dvl_endpoint *ep, struct peer *peer, bool local,
				   const struct wire_greeting *greeting, struct outgoing out)
{
	const size_t len = (greeting ? sizeof(*greeting) : 0) + out.prefix_len + out.len;
	struct shm_link *shm = peer->shm;
	uint8_t *body = local ? shm_reserve(shm, len) : NULL;
	struct work *work = local ? NULL : nic_reserve(ep, peer, nic_route_for(peer, len));

	if (body)
		shm_send(shm, compose(ep, peer, greeting, out, body), len);
	if (work)
		nic_send(ep, work, compose(ep, peer, greeting, out, work_body(work)), len);
	return body || work;
}

/* Packets overtake one another, so only news counts. */
DV_ALWAYS_INLINE void channel_take_credit(struct peer *peer, uint32_t word, uint32_t ack)
{
	if (ack - peer->acked - 1 >= peer->sent - peer->acked)
		return;
	peer->acked = ack;
	peer->backoff = 0; /* it is taking packets again */
	peer->slowed = word & HEADER_SLOW_DOWN;
}

DV_ALWAYS_INLINE void channel_count(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->expected++;
	if (dv_unlikely(++peer->untold >= WINDOW / 2))
		peer_owe(ep, peer, OWES_CREDIT);
}

/*
 * The entry for every packet: channel_receive(), with the commonest case spelt out, which is an
 * eager message that is next in line, has a receive, and wants no answer.
 */
DV_ALWAYS_INLINE void channel_arrived(struct dvl_endpoint *ep, const struct wire_header *header,
				      const uint8_t *body, size_t len)
{
	/* Read once, as a local sender could change it after our check. */
	const uint32_t word = __atomic_load_n(&header->word, __ATOMIC_RELAXED);
	const uint8_t kind = word & ~(DVL_UNTAGGED | DVL_DATA | HEADER_SLOW_DOWN);
	struct peer *peer = table_get(&ep->indexed, word >> HEADER_INDEX_SHIFT);
	struct request *receive = NULL;
	struct dvl_completion *result;

	/* A peer that takes turns with us will get an answer, so its slot can be on its way. */
	if (peer && !peer->untold && peer->shm)
		__builtin_prefetch(peer->shm->next, 1);
	if (dv_likely(kind == PACKET_EAGER << HEADER_TYPE_SHIFT && peer &&
		      peer->state == PEER_READY && header->seq == peer->expected && !peer->early))
		receive = match_receive(ep, source_of(peer, word), header->tag);
	if (dv_unlikely(!receive || len > receive->len || receive->more.region)) {
		channel_receive(ep, header, body, len);
		return;
	}
	match_unpost(ep, receive);
	channel_take_credit(peer, word, header->ack);
	channel_count(ep, peer);
	result = request_report(ep, receive);
	result->context = receive->result.context;
	result->tag = header->tag;
	result->len = result->sent_len = len;
	result->peer = peer->number;
	result->data = header->data;
	result->status = 0;
	result->kind = DVL_RECEIVED;
	result->flags = word & (DVL_UNTAGGED | DVL_DATA);
	result->sender = result->reserved = 0;
	copy_bytes(receive->buffer, body, len);
}

#endif
