/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Packets to and from one peer, in order and once, over transports that promise neither. A credit
 * comes back as soon as its packet is handled, matched or not, so credits cannot deadlock.
 */
#ifndef LINK_CHANNEL_H
#define LINK_CHANNEL_H

#include <dverbs/hw/copy.h>

#include <lib/link/memory/memory.h>
#include <lib/link/nic/nic.h>
#include <lib/link/protocol/match.h>
#include <lib/link/shm/shm.h>

#define NO_QUICK_WORD UINT32_MAX

enum {
	SHORT_COPY = 128, /* the most that copy_bytes() copies without a call */
};

/* A packet to send: its body is the prefix, then the payload. */
struct outgoing {
	enum packet_type type;
	uint32_t flags, data;
	uint64_t tag;
	const void *prefix, *payload;
	size_t prefix_len, len;
	/* Finished, perhaps at once, when the packet and all before it are in the peer's memory. */
	struct request *awaiter;
	struct path *path; /* NULL lets the channel choose */
};

/* A copy of a packet that came too early. */
struct held_packet {
	struct held_packet *next;
	uint64_t rank, arrival; /* of a greeting that was put off */
	struct packet packet;
	uint8_t body[];
};

/* outgoing.c */
/* Returns false if the packet must wait. */
bool channel_send(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out);
/* Does as much as there is room for of what waits for @peer. */
void channel_flush(struct dvl_endpoint *ep, struct peer *peer);
/* Serves each peer that asked for attention. Returns whether there was one. */
bool channels_serve(struct dvl_endpoint *ep);
/* What a NIC says of a packet: 0, -ENOBUFS if the peer had no buffer, or another error. */
void channel_packet_ended(struct dvl_endpoint *ep, struct request *packet, int outcome);
/* Ends the packets of a session that is over. Returns whether a caller's send was among them. */
bool channel_abandon(struct dvl_endpoint *ep, struct peer *peer, int status);
/* Sends the peer nothing for a while, which doubles each time. */
void channel_pause(struct dvl_endpoint *ep, struct peer *peer);
void channel_unpause(struct dvl_endpoint *ep, struct peer *peer);
void channels_resume(struct dvl_endpoint *ep, uint64_t now);
uint64_t channels_next_resume(const struct dvl_endpoint *ep);

/* incoming.c */
/* Takes any packet, and checks all of it. */
void channel_receive(struct dvl_endpoint *ep, const struct wire_header *header, const uint8_t *body,
		     size_t len, uint32_t lane);
/* The same once its sender is known. */
void channel_accept(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet);
/* What fresh credit means for a peer that waits for it, or whose flow control is on. */
void channel_take_news(struct dvl_endpoint *ep, struct peer *peer, uint32_t word);
/* NULL without memory. */
struct held_packet *held_copy(const struct packet *packet);
void held_free(struct held_packet **list);

/* The first @head bytes and the last 32, which may overlap. */
DV_ALWAYS_INLINE void copy_ends(uint8_t *to, const uint8_t *from, size_t len, size_t head)
{
	memcpy(to, from, head);
	DV_KEEP_APART(len); /* or gcc works out the addresses of each case before it chooses */
	memcpy(to + len - 32, from + len - 32, 16);
	memcpy(to + len - 16, from + len - 16, 16);
}

/* A short message calls nothing. */
DV_ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t len)
{
	if (dv_likely(len <= 32))
		dv_copy_short(to, from, len);
	else if (len <= 64)
		copy_ends(to, from, len, 32);
	else if (len <= 96)
		copy_ends(to, from, len, 64);
	else if (len <= SHORT_COPY)
		copy_ends(to, from, len, 96);
	else
		memcpy(to, from, len);
}

DV_ALWAYS_INLINE bool channel_has_credit(const struct peer *peer)
{
	return peer->sent - peer->credited < WINDOW;
}

/* Whether the peer takes no packets for now. */
static inline bool channel_is_blocked(const struct peer *peer)
{
	return !channel_has_credit(peer) || peer->resume_ns;
}

/* Packets overtake one another, so only news counts. Returns whether @credit was that. */
DV_ALWAYS_INLINE bool channel_note_credit(struct peer *peer, uint32_t credit)
{
	if (credit - peer->credited - 1 >= peer->sent - peer->credited)
		return false;
	peer->credited = credit;
	return true;
}

/* Takes the credit of a header with this @word. */
static inline void channel_take_credit(struct dvl_endpoint *ep, struct peer *peer, uint32_t word,
				       uint32_t credit)
{
	if (channel_note_credit(peer, credit) &&
	    (peer->busy || peer->slowed || word & HEADER_SLOW_DOWN))
		channel_take_news(ep, peer, word);
}

/* Whom a header names as its sender, or NULL. */
DV_ALWAYS_INLINE struct peer *sender_of(const struct dvl_endpoint *ep,
					const struct wire_header *header)
{
	return table_get(&ep->indexed, header->word >> HEADER_INDEX_SHIFT);
}

/* Starts the next numbered packet. It carries all the credit that we owe. */
DV_ALWAYS_INLINE void channel_number(struct peer *peer, struct wire_header *header, uint32_t word,
				     uint32_t data, uint64_t tag)
{
	header->word = word;
	header->data = data;
	header->seq = peer->sent++;
	header->credit = peer->expected;
	header->tag = tag;
	peer->told = peer->expected;
}

/* Counts a packet that was next in line. */
DV_ALWAYS_INLINE void channel_count(struct dvl_endpoint *ep, struct peer *peer)
{
	if (dv_unlikely(++peer->expected - peer->told >= WINDOW / 2))
		peer_owe(ep, peer, OWES_CREDIT);
}

/*
 * The usual case of channel_receive(): an eager message that is next in line, wants no answer, and
 * fits a plain receive among the recent ones, whose completion goes to @out. Returns false, having
 * done nothing, for all else. @peer, which may be NULL, is the presumed sender.
 */
DV_ALWAYS_INLINE bool channel_take_quickly(struct dvl_endpoint *ep, struct peer *peer,
					   const struct wire_header *header, const void *body,
					   size_t len, struct dvl_completion *out)
{
	/* Read once, as a local sender could change them after our check. */
	const uint32_t word = __atomic_load_n(&header->word, __ATOMIC_RELAXED);
	struct request *receive;
	uint64_t tag;

	if (dv_unlikely(!peer))
		return false;
	if (dv_unlikely((word & ~(DVL_UNTAGGED | DVL_DATA | DVL_INJECT)) != peer->quick_word ||
			header->seq != peer->expected || ep->posted->older))
		return false;
	tag = __atomic_load_n(&header->tag, __ATOMIC_RELAXED);
	receive = posted_match_recent(ep->posted, word, tag);
	if (dv_unlikely(!receive || len > receive->len || receive->more.spans))
		return false;
	/* Field by field, around the copy, so that few values are live at a time. */
	out->tag = tag;
	out->len = out->sent_len = len;
	out->status = 0;
	out->kind = DVL_RECEIVED;
	out->flags = word & HEADER_SHOWN;
	posted_vacate(ep->posted, receive);
	copy_bytes(receive->buffer, body, len);
	out->context = receive->result.context;
	out->peer = peer->number;
	out->data = header->data;
	out->sender = peer->id;
	out->reserved = 0;
	if (header->credit != peer->credited && channel_note_credit(peer, header->credit)) {
		/* It takes turns with us, so fetch the slot that our answer will fill. */
		if (peer->shm)
			__builtin_prefetch(peer->shm->next, 1);
		/* With a quick word, there is neither flow control nor a pause to end. */
		if (dv_unlikely(peer->busy)) {
			peer->pause_level = 0;
			peer_attend(ep, peer);
		}
	}
	channel_count(ep, peer);
	return true;
}

#endif
