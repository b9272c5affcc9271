/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets to and from one peer, in order and once, over transports that promise neither. A credit
 * comes back as soon as its packet is handled, matched or not, so credits cannot deadlock.
 */
#ifndef LINK_CHANNEL_H
#define LINK_CHANNEL_H

#include "nic.h"
#include "peer.h"
#include "shm.h"

/* Most payloads are a word or two, for which a call costs more than the copy. */
DV_ALWAYS_INLINE void copy_bytes(uint8_t *to, const uint8_t *from, size_t len)
{
	if (len - 8 <= 8) {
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

/* The entry for every packet. It checks all of it. */
void channel_receive(struct dvl_endpoint *ep, struct packet *packet);
void channel_take_early(struct dvl_endpoint *ep, struct peer *peer);
/* A NIC could not deliver @packet. With @pause, the peer had no buffer for it. */
void channel_bounced(struct dvl_endpoint *ep, struct peer *peer, const struct packet *packet,
		     bool pause);
void held_free(struct held_packet **list);

#endif
