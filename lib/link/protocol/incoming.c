/* SPDX-License-Identifier: BSD-2-Clause */
/* Puts a peer's packets in order, drops doubles, and hands each to its handler. */
#include <lib/link/protocol/channel.h>

struct held_packet *held_copy(const struct packet *packet)
{
	struct held_packet *held = malloc(sizeof(*held) + packet->len);

	if (!held)
		return NULL;
	*held = (struct held_packet){ .packet = *packet };
	held->packet.body = memcpy(held->body, packet->body, packet->len);
	return held;
}

void held_free(struct held_packet **list)
{
	for (struct held_packet *held; (held = *list); free(held))
		*list = held->next;
}

void channel_take_news(struct dvl_endpoint *ep, struct peer *peer, uint32_t word)
{
	peer->slowed = word & HEADER_SLOW_DOWN;
	peer->quick_word = NO_QUICK_WORD;
	peer->pause_level = 0; /* it is taking packets again */
	channel_unpause(ep, peer);
	peer_attend(ep, peer);
}

/* Handling later packets would leave a gap in its messages. */
static void break_off(struct dvl_endpoint *ep, struct peer *peer, int err)
{
	ep->counters.rejected_packets++;
	session_fail(ep, peer, err,
		     err == -ENOMEM ? "out of memory" : "it sent a malformed packet");
	if (peer->inbox)
		atomic_store(&peer->inbox->lane->refused, 1);
	session_stop_listening(peer);
}

static int on_empty(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	return 0;
}

static void handle(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	static packet_handler *const handlers[PACKET_TYPES] = {
		[PACKET_EAGER] = on_message, [PACKET_OFFER] = on_message,
		[PACKET_HELP] = on_help,     [PACKET_FETCH] = on_get,
		[PACKET_GET] = on_get,	     [PACKET_DATA] = on_data,
		[PACKET_PUT] = on_put,	     [PACKET_PULL] = on_pull,
		[PACKET_DONE] = on_done,     [PACKET_PUT_END] = on_put_end,
		[PACKET_EMPTY] = on_empty,   [PACKET_PARTING] = on_parting,
	};
	const enum packet_type type = type_of(&packet->header);
	const bool slowed = packet->header.word & HEADER_SLOW_DOWN;
	int err;

	channel_take_credit(ep, peer, packet->header.word, packet->header.credit);
	if (slowed != peer->slowed) {
		peer->slowed = slowed;
		peer->quick_word = NO_QUICK_WORD;
		peer_attend(ep, peer);
	}
	channel_count(ep, peer);
	err = type < PACKET_TYPES ? handlers[type](ep, peer, packet) : -EPROTO;
	if (err)
		break_off(ep, peer, err);
}

/* Keeps the early packets sorted, and without doubles. */
static void hold(struct dvl_endpoint *ep, struct peer *peer, const struct packet *packet)
{
	struct held_packet **at = &peer->early, *held;

	while (*at && (int32_t)((*at)->packet.header.seq - packet->header.seq) < 0)
		at = &(*at)->next;
	if (*at && (*at)->packet.header.seq == packet->header.seq)
		return;
	held = held_copy(packet);
	if (!held) {
		break_off(ep, peer, -ENOMEM);
		return;
	}
	held->next = *at;
	*at = held;
	peer->quick_word = NO_QUICK_WORD;
}

static void handle_early(struct dvl_endpoint *ep, struct peer *peer)
{
	for (struct held_packet *held;
	     (held = peer->early) && held->packet.header.seq == peer->expected; free(held)) {
		peer->early = held->next;
		handle(ep, peer, &held->packet);
	}
	peer_attend(ep, peer); /* which reopens the quick way */
}

void channel_accept(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const uint32_t seq = packet->header.seq;

	if (type_of(&packet->header) == PACKET_NOTICE) {
		channel_take_credit(ep, peer, packet->header.word, packet->header.credit);
	} else if (seq == peer->expected) {
		handle(ep, peer, packet);
		if (peer->early)
			handle_early(ep, peer);
	} else if (seq - peer->expected <= WINDOW) {
		hold(ep, peer, packet);
	} else {
		/* One that was resent though it had arrived is no fault. */
		ep->counters.rejected_packets += peer->expected - seq > 2 * WINDOW;
	}
	/* Whatever it sent, it has also taken from our lane. */
	if (peer->busy && peer->shm)
		peer_attend(ep, peer);
}

void channel_receive(struct dvl_endpoint *ep, const struct wire_header *header, const uint8_t *body,
		     size_t len, uint32_t lane)
{
	struct packet packet = { *header, body, len, lane };
	const uint32_t index = packet.header.word >> HEADER_INDEX_SHIFT;
	struct peer *peer = table_get(&ep->indexed, index);
	struct dvl_completion result;

	if (ep->spare && channel_take_quickly(ep, peer, &packet.header, body, len, &result)) {
		*request_report(ep, request_take(ep)) = result;
		return;
	}
	if (index == NO_INDEX && type_of(&packet.header) == PACKET_NOTICE && !len)
		return; /* a rail's ping to itself */
	if (index == NO_INDEX)
		peer = greeting_take(ep, &packet);
	if (peer && peer->listening)
		channel_accept(ep, peer, &packet);
	else
		ep->counters.rejected_packets += index != NO_INDEX && !peer;
}
