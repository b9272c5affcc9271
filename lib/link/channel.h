/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets to and from one peer, in order and once, over transports that promise neither. A credit
 * comes back as soon as its packet is handled, matched or not, so credits cannot deadlock.
 */
#ifndef LINK_CHANNEL_H
#define LINK_CHANNEL_H

#include "match.h"
#include "memory.h"
#include "nic.h"
#include "peer.h"
#include "shm.h"

/* Most payloads are a word or two, for which a call costs more than the copy. */
DV_ALWAYS_INLINE void copy_bytes(uint8_t *to, const uint8_t *from, size_t len)
{
	if (len == 8) {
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

DV_ALWAYS_INLINE struct wire_header channel_header(const struct dvl_endpoint *ep, struct peer *peer,
						   enum packet_type type, uint32_t flags,
						   uint64_t tag, uint32_t data)
{
	/* A hello, which is also the probe, gives its reader no credit. */
	if (type != PACKET_HELLO)
		peer->told = peer->expected;
	return (struct wire_header){
		.word = peer->word | type << HEADER_TYPE_SHIFT | flags | ep->slow_down,
		.seq = type > PACKET_CREDIT ? peer->sent++ : 0,
		.ack = peer->expected,
		.data = data,
		.tag = tag,
	};
}

/* A packet to send: its body is the prefix, then the payload. */
struct outgoing {
	enum packet_type type;
	uint32_t flags, data;
	uint64_t tag;
	const void *prefix, *payload;
	size_t prefix_len, len;
};

/* Sends whatever the credits say. Returns false if the transport has no room. */
DV_ALWAYS_INLINE bool channel_post(struct dvl_endpoint *ep, struct peer *peer, struct outgoing out)
{
	const size_t len = out.prefix_len + out.len;
	struct shm_link *shm = peer->shm;
	struct work *work = NULL;
	uint8_t *body;

	if (shm) {
		body = shm_reserve(shm, len);
		if (dv_unlikely(!body))
			return false;
	} else {
		work = nic_reserve(ep, peer, nic_rail_for(peer, len));
		if (dv_unlikely(!work))
			return false;
		body = work->buffer + sizeof(struct wire_header);
	}
	copy_bytes(body, out.prefix, out.prefix_len);
	copy_bytes(body + out.prefix_len, out.payload, out.len);
	if (shm)
		shm_send(shm, channel_header(ep, peer, out.type, out.flags, out.tag, out.data),
			 len);
	else
		nic_send(ep, work, channel_header(ep, peer, out.type, out.flags, out.tag, out.data),
			 len);
	return true;
}

/* These return false if the packet must wait. */
bool channel_send(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out);
bool channel_send_unnumbered(struct dvl_endpoint *ep, struct peer *peer, enum packet_type type,
			     const void *body, size_t len);

/* Sends as much as there is room for of what waits for @peer. */
void channel_flush(struct dvl_endpoint *ep, struct peer *peer);
/* Flushes or fails each peer that needs it. Returns whether it did anything. */
bool channels_serve(struct dvl_endpoint *ep);

/* Takes any packet, and checks all of it. */
void channel_receive(struct dvl_endpoint *ep, struct packet *packet);
void channel_take_early(struct dvl_endpoint *ep, struct peer *peer);
/* A NIC could not deliver @packet. With @pause, the peer had no buffer for it. */
void channel_bounced(struct dvl_endpoint *ep, struct peer *peer, const struct packet *packet,
		     bool pause);
void held_free(struct held_packet **list);

/* Packets overtake one another, so only news counts. */
DV_ALWAYS_INLINE void channel_take_credit(struct peer *peer, const struct wire_header *header)
{
	if (header->ack - peer->acked - 1 >= peer->sent - peer->acked)
		return;
	peer->acked = header->ack;
	peer->backoff = 0; /* it is taking packets again */
	peer->eager_bound = header->word & HEADER_SLOW_DOWN ? 0 : peer->max_eager + 1;
}

DV_ALWAYS_INLINE void channel_count(struct dvl_endpoint *ep, struct peer *peer,
				    const struct wire_header *header)
{
	channel_take_credit(peer, header);
	if (dv_unlikely(++peer->expected - peer->told >= WINDOW / 2))
		peer_owe(ep, peer, OWES_CREDIT);
}

/* The receive for a packet that is next in line, a whole message, and wants no answer; or NULL. */
DV_ALWAYS_INLINE struct request *awaiting_receive(struct dvl_endpoint *ep, const struct peer *peer,
						  const struct wire_header *header)
{
	const uint8_t kind = header->word & ~(DVL_UNTAGGED | DVL_DATA | HEADER_SLOW_DOWN);

	if (dv_unlikely(kind != PACKET_EAGER << HEADER_TYPE_SHIFT || !peer ||
			peer->state != PEER_READY || header->seq != peer->expected || peer->early))
		return NULL;
	return match_receive(&ep->matchers[header->word & DVL_UNTAGGED], peer, header->tag);
}

/* The entry for every packet: channel_receive(), with the commonest case spelt out. */
DV_ALWAYS_INLINE void channel_arrived(struct dvl_endpoint *ep, struct wire_header header,
				      const uint8_t *body, size_t len)
{
	struct peer *peer = table_get(&ep->indexed, header.word >> HEADER_PEER_SHIFT);
	struct request *receive = awaiting_receive(ep, peer, &header);

	if (dv_unlikely(!receive || len > receive->len || region_is_device(receive->more.region))) {
		channel_receive(ep, &(struct packet){ header, body, len });
		return;
	}
	if (receive->more.region) {
		receive->more.region->users--; /* the caller's, so it stays */
		receive->more.region = NULL;
	}
	match_unpost(&ep->matchers[header.word & DVL_UNTAGGED], receive);
	receive->result.tag = header.tag;
	receive->result.len = receive->result.sent_len = len;
	receive->result.peer = peer->number;
	receive->result.data = header.data;
	receive->result.flags = header.word & (DVL_UNTAGGED | DVL_DATA);
	list_append(&ep->done, &receive->entry.link);
	channel_count(ep, peer, &header);
	copy_bytes(receive->buffer, body, len);
}

#endif
