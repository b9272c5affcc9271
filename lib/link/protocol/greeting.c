/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Greetings and goodbyes, which decide whose packets we take. A greeting rides on each packet until
 * it is answered, so a first message waits for nothing.
 *
 * Rails and lanes overtake one another. So a greeting that starts or ends a session is put off
 * until every transport has been emptied of what the peer sent before it.
 */
#include <lib/link/protocol/channel.h>

enum {
	MAX_DRAINS = 8,
};

uint8_t goodbye_flags(const struct dvl_endpoint *ep, const struct peer *peer)
{
	const bool last =
		ep->closing && list_empty(&peer->later) && peer_find(ep, peer->id) == peer;

	return GREETING_GOODBYE | (last ? GREETING_CLOSED : 0) |
	       (peer->dropped ? GREETING_DROPPED : 0);
}

void greeting_fill(const struct dvl_endpoint *ep, const struct peer *peer,
		   struct wire_greeting *greeting)
{
	const bool over = peer->state != SESSION_OPEN;

	*greeting = (struct wire_greeting){
		.from = ep->address,
		.to = peer->id,
		.index = peer->index,
		.session = peer->session,
		.echo = peer->listening || over ? peer->their_session : 0,
		.first = peer->credited,
		.delivered = list_empty(&peer->unacked) ? peer->sent
							: request_of(peer->unacked.next)->seq,
		.max_payload = ep->max_payload,
		.flags = (peer->confirmed ? GREETING_CONFIRMED : 0) |
			 (over ? goodbye_flags(ep, peer) : 0),
	};
	if (ep->nic)
		paths_describe(ep, peer, greeting);
}

/* Oldest session first, and its goodbye last. A closed endpoint sends nothing after that. */
static uint64_t rank_of(const struct wire_greeting *greeting)
{
	if (greeting->flags & GREETING_CLOSED)
		return UINT64_MAX;
	return 2 * (uint64_t)greeting->session + !!(greeting->flags & GREETING_GOODBYE);
}

static void defer(struct dvl_endpoint *ep, const struct wire_greeting *greeting,
		  const struct packet *whole)
{
	struct held_packet *held = held_copy(whole);

	if (!held || !table_append(&ep->deferred, held, UINT32_MAX)) {
		free(held);
		return;
	}
	memcpy(held->body, greeting, sizeof(*greeting)); /* as it was checked */
	held->rank = rank_of(greeting);
	held->arrival = ep->deferred.count;
	want_clock(ep);
}

void greeting_defer_goodbye(struct dvl_endpoint *ep, const struct wire_greeting *goodbye,
			    uint32_t credit)
{
	const struct packet packet = { { .word = PACKET_NOTICE << HEADER_TYPE_SHIFT,
					 .credit = credit },
				       (const uint8_t *)goodbye,
				       sizeof(*goodbye),
				       NO_LANE };

	defer(ep, goodbye, &packet);
}

/* Tells the sender that we do not go on with its session. A hidden record carries the goodbye. */
static void refuse_session(struct dvl_endpoint *ep, const struct wire_greeting *greeting,
			   const struct packet *packet, uint32_t ours, uint32_t echo)
{
	struct peer *peer;

	if (packet->lane != NO_LANE) {
		if (echo == greeting->session)
			shm_refuse(ep, packet->lane, greeting->from.id);
		return;
	}
	peer = ep->nic ? peer_add_hidden(ep, &greeting->from) : NULL;
	if (!peer)
		return;
	peer->removed = true;
	peer->session = ours;
	peer->their_session = echo;
	peer->state = SESSION_ENDING;
	paths_open(ep, peer, greeting->rails);
	paths_avoid(ep, peer, 0, ~greeting->working);
	peer_owe(ep, peer, OWES_GREETING);
	if (!peer->rails)
		session_ended(ep, peer);
}

static void take_goodbye(struct dvl_endpoint *ep, const struct wire_greeting *goodbye,
			 uint32_t credit)
{
	struct peer *peer = peer_find(ep, goodbye->from.id);
	bool ours, theirs;

	if (!peer)
		return;
	ours = goodbye->echo == peer->session;
	theirs = goodbye->session >= peer->their_session && goodbye->session;
	channel_take_credit(ep, peer, 0, credit);
	if (theirs) {
		peer->their_session = goodbye->session;
		session_stop_listening(peer);
	}
	if (goodbye->flags & GREETING_DROPPED && ours)
		session_note_loss(ep, peer);
	if (goodbye->flags & GREETING_CLOSED)
		session_lose(ep, peer, "it has closed or died");
	else if (ours)
		session_refused(ep, peer, "it has removed us, or given us up");
	/*
	 * If it echoes an older session of ours, it has yet to hear of this one. A goodbye that
	 * this endpoint sent to itself is no news.
	 */
	else if (theirs && !peer->parting && peer->id != ep->address.id &&
		 (!goodbye->echo || peer->number == DVL_UNKNOWN_PEER))
		session_fail_when_quiet(ep, peer);
	if (peer->failure)
		session_end(ep, peer);
	else if (peer->dismissed)
		peer_attend(ep, peer);
}

/* The peer has a new session. Ours goes on only if it had not been paired with the old one. */
static void make_way(struct dvl_endpoint *ep, struct peer *peer,
		     const struct wire_greeting *greeting)
{
	peer->dismissed = false;
	if (peer->confirmed && greeting->echo != peer->session)
		session_refused(ep, peer, "it has started a new session");
	if (peer->failure)
		session_end(ep, peer);
	if (peer->state == SESSION_ENDING)
		session_ended(ep, peer);
	session_stop_listening(peer);
	LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling)
		if (peer->their_session && !(request->flags & (REQUEST_PENDING | REQUEST_UPLOAD)))
			request_finish(ep, request, -ECONNRESET);
	if (peer->state == SESSION_OPEN)
		return;
	peer->state = SESSION_NONE;
	peer->removed = ep->closing;
	session_start(ep, peer);
}

/* Returns the peer, now listening to the new session that @greeting starts; or NULL. */
static struct peer *listen_to(struct dvl_endpoint *ep, const struct wire_greeting *greeting,
			      const struct packet *packet)
{
	struct peer *peer = peer_find(ep, greeting->from.id);
	const bool open = peer && peer->state == SESSION_OPEN;

	if (ep->closing && !open) {
		refuse_session(ep, greeting, packet, 0, greeting->session);
		return NULL;
	}
	/* A mere answer to a session of ours that is over must not bring that back to life. */
	if (peer && !open && greeting->echo && greeting->echo == peer->session &&
	    type_of(&packet->header) == PACKET_NOTICE && peer->their_session) {
		refuse_session(ep, greeting, packet, peer->session, peer->their_session);
		return NULL;
	}
	peer = peer ?: peer_find_or_add(ep, &greeting->from);
	if (!peer)
		return NULL;
	make_way(ep, peer, greeting);
	peer->listening = peer->serving = true;
	peer->their_session = greeting->session;
	peer->heard++;
	peer->expected = peer->told = greeting->first;
	peer->put_refused = false;
	if (!peer->shm)
		peer->max_payload = least(greeting->max_payload, ep->max_payload);
	return peer;
}

/* What any greeting of the session that we listen to tells us. */
static void hear(struct dvl_endpoint *ep, struct peer *peer, const struct wire_greeting *greeting,
		 const struct packet *packet)
{
	if (packet->lane != NO_LANE && !peer->inbox)
		shm_adopt_inbox(ep, peer, packet->lane);
	/* The peer has missed our goodbye. We may have opened a new session since. */
	if (peer->state != SESSION_OPEN || !peer->serving) {
		refuse_session(ep, greeting, packet,
			       peer->state == SESSION_OPEN ? 0 : peer->session, greeting->session);
		return;
	}
	if (greeting->echo == peer->session) {
		peer->confirmed = true;
		peer->word = (peer->word & HEADER_SLOW_DOWN) | greeting->index
								       << HEADER_INDEX_SHIFT;
	}
	if (peer->paths)
		paths_hear(ep, peer, greeting);
	probe_note_promise(peer, greeting->delivered);
	peer_owe(ep, peer, greeting->flags & GREETING_CONFIRMED ? OWES_CREDIT : OWES_GREETING);
}

/* @whole is the packet with its greeting, or NULL if that has been put off once. */
static struct peer *take(struct dvl_endpoint *ep, const struct wire_greeting *greeting,
			 struct packet *packet, const struct packet *whole)
{
	struct peer *peer = peer_find(ep, greeting->from.id);
	const uint32_t known = peer ? peer->their_session : 0;
	const bool goodbye = greeting->flags & GREETING_GOODBYE;

	if (whole && (goodbye || greeting->session > known)) {
		defer(ep, greeting, whole);
		return NULL;
	}
	if (goodbye) {
		take_goodbye(ep, greeting, packet->header.credit);
		return NULL;
	}
	if (greeting->session < known)
		return NULL;
	/* We have forgotten a confirmed session that we do not know, and could not read it. */
	if (peer && greeting->session == known ? !peer->listening
					       : greeting->flags & GREETING_CONFIRMED) {
		refuse_session(ep, greeting, packet, 0, greeting->session);
		return NULL;
	}
	if (greeting->session > known)
		peer = listen_to(ep, greeting, packet);
	if (!peer)
		return NULL;
	hear(ep, peer, greeting, packet);
	if (greeting->echo != peer->session)
		packet->header.credit = peer->credited; /* it is not about our packets */
	return peer;
}

struct peer *greeting_take(struct dvl_endpoint *ep, struct packet *packet)
{
	const struct packet whole = *packet;
	struct wire_greeting greeting;

	if (packet_take(packet, &greeting, sizeof(greeting)) && greeting.to == ep->address.id &&
	    greeting.index < NO_INDEX && greeting.max_payload >= MIN_PAYLOAD &&
	    (greeting.session || greeting.flags & GREETING_GOODBYE) &&
	    !address_check(ep, &greeting.from))
		return take(ep, &greeting, packet, &whole);
	ep->counters.rejected_packets++;
	return NULL;
}

static int by_rank(const void *a, const void *b)
{
	const struct held_packet *first = *(void *const *)a, *second = *(void *const *)b;

	if (first->rank != second->rank)
		return first->rank < second->rank ? -1 : 1;
	return first->arrival < second->arrival ? -1 : 1;
}

void greetings_settle(struct dvl_endpoint *ep)
{
	struct table *deferred = &ep->deferred;

	/* What one turn finds may have a forerunner on a transport that the turn had passed. */
	for (uint32_t turn = 0, before = UINT32_MAX; turn < MAX_DRAINS && before != deferred->count;
	     turn++) {
		before = deferred->count;
		transports_drain(ep);
	}
	if (deferred->count)
		qsort(deferred->items, deferred->count, sizeof(void *), by_rank);
	for (uint32_t i = 0; i < deferred->count; i++) {
		struct held_packet *held = deferred->items[i];
		struct wire_greeting greeting;
		struct peer *peer = packet_take(&held->packet, &greeting, sizeof(greeting))
					    ? take(ep, &greeting, &held->packet, NULL)
					    : NULL;

		if (peer)
			channel_accept(ep, peer, &held->packet);
		free(held);
	}
	deferred->count = 0;
}
