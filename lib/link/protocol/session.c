/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A greeting rides on each packet until it is answered, so a first message waits for nothing. RDMA
 * waits for the answer: on EFA, a target serves reads and writes only to those whom it knows.
 */
#include <time.h>

#include <lib/link/protocol/channel.h>

enum {
	LINGER_NAP_NS = 20000,
	GOODBYE_MS = 10,
	MAX_DOUBTS = 3,
};

void peer_use(struct dvl_endpoint *ep, struct peer *peer)
{
	const uint8_t common = peer->address.transports & ep->address.transports;

	if (peer->state != PEER_IDLE)
		return;
	peer->state = PEER_GREETING;
	peer->session = ++ep->sessions;
	peer->sent = peer->acked = peer->checked = hash_of(++ep->serial) >> 32;
	peer->max_eager = least(peer->address.max_eager, ep->address.max_eager);
	if (peer->index == NO_INDEX && !table_add(&ep->indexed, peer, NO_INDEX, &peer->index)) {
		peer_give_up(ep, peer, -ENOMEM, "out of memory");
		return;
	}
	if (common & DVL_OVER_SHM)
		shm_connect(ep, peer);
	/* A local peer gets routes too, for device memory. */
	if (common & ~DVL_OVER_SHM) {
		peer->caps = ep->nic->caps;
		nic_connect(ep, peer, peer->address.rails, ENTRY_RAILS);
	}
	if (peer->shm || peer->rails)
		peer_owe(ep, peer, OWES_GREETING);
	else
		peer_give_up(ep, peer, -ECONNRESET, NULL);
}

void peer_await(struct dvl_endpoint *ep, struct peer *peer)
{
	peer_use(ep, peer);
	peer->awaited = true;
}

/* With no @why, the text that is there already says it. */
void peer_give_up(struct dvl_endpoint *ep, struct peer *peer, int status, const char *why)
{
	if (peer->status)
		return;
	if (why && peer->number != DVL_UNKNOWN_PEER)
		leave_error(ECONNRESET, "gave up peer %u: %s", peer->number, why);
	peer->status = status;
	peer_attend(ep, peer);
}

void peer_fail(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->state = PEER_FAILED;
	peer->clear = false;
	for (uint32_t i = 0; i < request_count(ep); i++) {
		struct request *request = request_at(ep, i);

		if (request->step != STEP_NONE && request->peer == peer)
			request_finish(ep, request, peer->status);
	}
	list_remove(&peer->attention);
	list_init(&peer->attention);
	ep->news = true;
}

void peer_disconnect(struct dvl_endpoint *ep, struct peer *peer)
{
	held_free(&peer->early);
	held_free(&peer->resend);
	shm_disconnect(peer);
	if (!peer->in_flight)
		nic_disconnect(ep, peer);
}

static bool has_packets_under_way(const struct peer *peer)
{
	return peer->in_flight != peer->chunks || peer->resend;
}

void greeting_fill(const struct dvl_endpoint *ep, const struct peer *peer,
		   struct wire_greeting *greeting)
{
	*greeting = (struct wire_greeting){
		.from = ep->address,
		.to = peer->address.id,
		.index = peer->index,
		.session = peer->session,
		.echo = peer->their_session,
		.first = peer->acked,
		.delivered = has_packets_under_way(peer) ? peer->acked : peer->sent,
		.max_payload = ep->max_payload,
		.state = peer->state,
		.caps = peer->caps,
	};
	if (peer->routes)
		nic_describe(ep->nic, peer, greeting->rails, MAX_RAILS);
}

static void hear(struct dvl_endpoint *ep, struct peer *peer, const struct wire_greeting *greeting)
{
	peer->state = PEER_HEARD;
	peer->word = greeting->index << HEADER_INDEX_SHIFT;
	peer->their_session = greeting->session;
	peer->expected = greeting->first;
	peer->max_payload = peer->shm ? MAX_PAYLOAD : least(greeting->max_payload, ep->max_payload);
	peer->caps &= greeting->caps;
	if (peer->routes)
		nic_connect(ep, peer, greeting->rails, MAX_RAILS);
	if (peer->shm || peer->rails)
		return;
	peer_give_up(ep, peer, -ECONNRESET, "no rail works at both ends");
	if (ep->shm)
		shm_refuse(ep->shm, peer->address.id);
}

/* A record of its own carries the refusal, so that it cannot disturb a session. */
static void refuse_session(struct dvl_endpoint *ep, const struct wire_greeting *greeting)
{
	struct peer *peer = peer_new(&greeting->from);

	if (!peer)
		return;
	peer_use(ep, peer);
	hear(ep, peer, greeting);
	peer->state = PEER_REFUSING;
}

static void start_afresh(struct dvl_endpoint *ep, struct peer *peer)
{
	peer_disconnect(ep, peer);
	peer->state = PEER_IDLE;
	peer->status = 0;
	peer->retry_ns = peer->backoff = peer->owes = peer->slowed = peer->doubts = 0;
	peer->put_refused = false;
}

/* Returns the peer whose session this greeting belongs to or starts, or NULL. */
static struct peer *session_of(struct dvl_endpoint *ep, const struct wire_greeting *greeting,
			       const struct packet *whole)
{
	struct peer *peer = peer_find(ep, greeting->from.id);
	const bool live = peer && peer->state != PEER_IDLE && peer->state != PEER_FAILED;
	const bool first = greeting->state == PEER_GREETING;
	const int32_t newer = peer && peer->their_session
				      ? (int32_t)(greeting->session - peer->their_session)
				      : 1;

	if (greeting->state == PEER_REFUSING) {
		if (live && greeting->echo == peer->session)
			peer_give_up(ep, peer, -ECONNRESET, "it has given us up");
		return NULL;
	}
	/* Whatever it echoes: both ends may have heard a session that is over. */
	if (live && peer->state != PEER_GREETING && newer > 0) {
		peer_give_up(ep, peer, -ECONNRESET, "it has started a new session");
		held_insert(&ep->deferred, whole);
		return NULL;
	}
	if (newer < 0 || (live && !first && greeting->echo != peer->session))
		return NULL;
	if (!live && (!first || !newer)) {
		refuse_session(ep, greeting);
		return NULL;
	}
	if (peer && !live)
		start_afresh(ep, peer);
	return peer_find_or_add(ep, &greeting->from);
}

static bool promise_is_open(const struct peer *peer)
{
	return peer->doubts && peer->promised - peer->expected - 1 <= WINDOW;
}

struct peer *greeting_take(struct dvl_endpoint *ep, struct packet *packet)
{
	const struct packet whole = *packet;
	struct wire_greeting greeting;
	struct peer *peer;

	if (!packet_take(packet, &greeting, sizeof(greeting)) || greeting.to != ep->address.id ||
	    greeting.index >= NO_INDEX || greeting.max_payload < MIN_PAYLOAD ||
	    greeting.state < PEER_GREETING || greeting.state > PEER_REFUSING ||
	    address_check(ep, &greeting.from)) {
		ep->counters.rejected_packets++;
		return NULL;
	}
	peer = session_of(ep, &greeting, &whole);
	if (!peer)
		return NULL;
	peer_use(ep, peer);
	if (peer->state == PEER_GREETING)
		hear(ep, peer, &greeting);
	if (greeting.state == PEER_GREETING)
		packet->header.ack = peer->acked; /* it cannot know one yet */
	else if (peer->state == PEER_HEARD)
		peer->state = PEER_READY;
	peer_owe(ep, peer, greeting.state == PEER_READY ? OWES_CREDIT : OWES_GREETING);
	if (!promise_is_open(peer))
		peer->doubts = 0;
	if (!peer->doubts || (int32_t)(greeting.delivered - peer->promised) > 0)
		peer->promised = greeting.delivered;
	peer->doubts = peer->doubts ?: 1;
	return peer;
}

/* A NIC can acknowledge a packet and then die with it. Its sender has kept no copy by then. */
static void check_promise(struct dvl_endpoint *ep, struct peer *peer)
{
	if (promise_is_open(peer))
		transports_drain(ep);
	peer->doubts = promise_is_open(peer) ? peer->doubts + 1 : 0;
	if (peer->doubts == MAX_DOUBTS)
		peer_give_up(ep, peer, -ECONNRESET, "a NIC acknowledged a packet and then lost it");
}

/* One probe follows the last packet of a while, for check_promise() at the other end. */
static void probe(struct dvl_endpoint *ep, struct peer *peer)
{
	const bool unchecked = peer->sent != peer->acked && peer->sent != peer->checked;

	if (!peer->shm) {
		if ((peer->awaited || unchecked) && !has_packets_under_way(peer))
			peer_owe(ep, peer, OWES_GREETING);
	} else if (peer->awaited && !shm_lives(peer)) {
		peer_give_up(ep, peer, -ECONNRESET, "it has closed or died, or cannot answer");
	} else if (peer->awaited && shm_keeps_up(peer->shm)) {
		peer_owe(ep, peer, OWES_GREETING);
	}
	peer->awaited = false;
	check_promise(ep, peer);
}

void peers_probe(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < request_count(ep); i++) {
		const struct request *request = request_at(ep, i);

		if (request->step != STEP_NONE && request->peer)
			peer_await(ep, request->peer);
	}
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (peer && peer->status)
			peer_collect(ep, peer);
		else if (peer)
			probe(ep, peer);
	}
}

static bool takes_leave(const struct peer *peer, const struct peer *only)
{
	return peer && !peer->status && (!only || peer == only);
}

static bool must_linger(const struct dvl_endpoint *ep, const struct peer *only)
{
	for (uint32_t i = 0; i < request_count(ep); i++)
		if (request_at(ep, i)->more.flags & DVL_INJECT &&
		    takes_leave(request_at(ep, i)->peer, only))
			return true;
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		const struct peer *peer = ep->indexed.items[i];

		if (takes_leave(peer, only) && (peer->in_flight || !list_empty(&peer->attention)))
			return true;
	}
	return false;
}

static void linger(struct dvl_endpoint *ep, const struct peer *only, uint32_t ms)
{
	const struct timespec nap = { .tv_nsec = LINGER_NAP_NS };
	const uint64_t deadline = now_ns() + ms * NS_PER_MS;

	while (must_linger(ep, only) && now_ns() < deadline) {
		nic_break_silence(ep);
		if (!progress(ep))
			nanosleep(&nap, NULL);
	}
}

void peers_part(struct dvl_endpoint *ep, struct peer *only)
{
	linger(ep, only, ep->attr.linger_ms);
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (takes_leave(peer, only)) {
			peer_owe(ep, peer, OWES_BYE);
			channel_flush(ep, peer);
		}
	}
	/* Briefly: the peer may be closing too, and its probes would tell it the same. */
	linger(ep, only, GOODBYE_MS);
}
