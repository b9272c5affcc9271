/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A session starts with three greetings, which exchange rails and first packet numbers. Nothing
 * else is sent before: on EFA, a target serves reads and writes only to those whom it knows.
 */
#include <time.h>

#include "channel.h"
#include "match.h"

enum {
	LINGER_NAP_NS = 20000,
	GOODBYE_NS = 10000000,
};

static bool shares_nic(const struct dvl_endpoint *ep, const struct peer *peer)
{
	return peer->address.transports & ep->address.transports & ~DVL_OVER_SHM;
}

void peer_use(struct dvl_endpoint *ep, struct peer *peer)
{
	const struct wire_address *theirs = &peer->address;

	if (peer->state != PEER_IDLE)
		return;
	peer->state = PEER_GREETING;
	peer->session = peer->expected = peer->told = hash_of(++ep->serial) >> 32;
	if (peer->index == MAX_PEERS &&
	    !table_fill_gap(&ep->indexed, peer, MAX_PEERS, &peer->index)) {
		peer_give_up(ep, peer, -ENOMEM, "out of memory");
		return;
	}
	if (theirs->transports & ep->address.transports & DVL_OVER_SHM)
		shm_connect(ep, peer);
	/* A local peer gets routes too, for device memory. */
	if (shares_nic(ep, peer))
		nic_connect(ep, peer, &theirs->first_rail, 1);
	if (!peer->shm && !peer->rails) {
		peer_give_up(ep, peer, -ECONNRESET, NULL);
		return;
	}
	peer->max_payload =
		peer->shm ? MAX_PAYLOAD : least(theirs->max_payload, ep->address.max_payload);
	peer->max_eager = least(least(theirs->max_eager, ep->address.max_eager), peer->max_payload);
	peer_owe(ep, peer, OWES_HELLO);
}

/* With no @why, the text that is there already says it. */
void peer_give_up(struct dvl_endpoint *ep, struct peer *peer, int status, const char *why)
{
	if (peer->status)
		return;
	if (why && peer->number != DVL_UNKNOWN_PEER)
		leave_error("gave up peer %u: %s", peer->number, why);
	peer->status = status;
	peer_attend(ep, peer);
}

void peer_fail(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->state = PEER_FAILED;
	peer->eager_bound = 0;
	peer->owes = 0;
	for (uint32_t i = 0; i < request_count(ep); i++) {
		struct request *request = request_at(ep, i);

		if (request->step != STEP_NONE && request->peer == peer)
			request_finish(ep, request, peer->status);
	}
	match_withdraw_offers(ep, peer);
	list_remove(&peer->attention);
	list_init(&peer->attention);
	ep->news = true;
}

void peer_disconnect(struct dvl_endpoint *ep, struct peer *peer)
{
	held_free(&peer->early);
	held_free(&peer->resend);
	shm_disconnect(peer);
	nic_disconnect(ep, peer);
}

static enum hello_stage stage_of(const struct peer *peer)
{
	switch (peer->state) {
	case PEER_GREETING:
		return HELLO_FIRST;
	case PEER_HEARD:
		return HELLO_HEARD;
	case PEER_READY:
		return HELLO_READY;
	default:
		return HELLO_REFUSED;
	}
}

bool hello_send(struct dvl_endpoint *ep, struct peer *peer)
{
	struct wire_hello hello = { .from = ep->address,
				    .to = peer->address.id,
				    .index = peer->index,
				    .session = peer->session,
				    .echo = peer->their_session,
				    .stage = stage_of(peer) };

	if (peer->routes)
		nic_describe(ep->nic, &hello);
	if (!channel_send_unnumbered(ep, peer, PACKET_HELLO, &hello, sizeof(hello)))
		return false;
	if (peer->state == PEER_REFUSING)
		peer_give_up(ep, peer, -ECONNRESET, NULL);
	return true;
}

static void hear(struct dvl_endpoint *ep, struct peer *peer, const struct wire_hello *hello)
{
	peer->state = PEER_HEARD;
	peer->word = hello->index << HEADER_PEER_SHIFT;
	peer->their_session = peer->sent = peer->acked = hello->session;
	if (peer->routes && hello->rails) {
		peer->caps = hello->caps & ep->nic->caps;
		nic_connect(ep, peer, hello->rail, hello->rails);
	}
}

/* A record of its own carries the refusal, so that it cannot disturb a session. */
static void refuse_session(struct dvl_endpoint *ep, const struct wire_hello *hello)
{
	struct peer *peer = peer_new(&hello->from);

	if (!peer)
		return;
	peer_use(ep, peer);
	hear(ep, peer, hello);
	peer->state = PEER_REFUSING;
}

static void start_afresh(struct dvl_endpoint *ep, struct peer *peer)
{
	peer_disconnect(ep, peer);
	peer->state = PEER_IDLE;
	peer->status = peer->put_status = 0;
	peer->retry_ns = peer->backoff = 0;
}

/* Returns the peer whose session this greeting belongs to or starts, or NULL. */
static struct peer *session_of(struct dvl_endpoint *ep, const struct wire_hello *hello)
{
	struct peer *peer = peer_find(ep, hello->from.id);
	const bool first = hello->stage == HELLO_FIRST;
	const bool live = peer && peer->state != PEER_IDLE && peer->state != PEER_FAILED;
	const bool same = peer && peer->state != PEER_IDLE && hello->session == peer->their_session;

	if (hello->to != ep->address.id || (!live && (!first || same))) {
		refuse_session(ep, hello);
		return NULL;
	}
	if (live && !first && hello->echo != peer->session)
		return NULL;
	/* A peer repeats its greeting until it is answered, so this one can go unheard. */
	if (live && peer->state != PEER_GREETING && !same) {
		peer_give_up(ep, peer, -ECONNRESET, "it has started a new session");
		return NULL;
	}
	if (peer && peer->state == PEER_FAILED) {
		if (peer->in_flight)
			return NULL;
		start_afresh(ep, peer);
	}
	return peer ? peer : peer_find_or_add(ep, &hello->from);
}

bool on_hello(struct dvl_endpoint *ep, struct packet *packet)
{
	struct wire_hello hello;
	struct peer *peer;

	if (!packet_take(packet, &hello, sizeof(hello)) || address_check(ep, &hello.from) ||
	    hello.rails > MAX_RAILS || hello.index >= MAX_PEERS || hello.stage > HELLO_REFUSED)
		return false;
	if (hello.stage == HELLO_REFUSED) {
		peer = table_get(&ep->indexed, packet->header.word >> HEADER_PEER_SHIFT);
		if (peer && hello.to == ep->address.id && hello.echo == peer->session)
			peer_give_up(ep, peer, -ECONNRESET, "it has restarted, or has given us up");
		return true;
	}
	peer = ep->closing && hello.stage == HELLO_FIRST ? NULL : session_of(ep, &hello);
	if (!peer)
		return true;
	peer_use(ep, peer);
	if (!peer->shm && !peer->rails && ep->shm)
		shm_refuse(ep->shm, hello.from.id);
	if (peer->state == PEER_GREETING)
		hear(ep, peer, &hello);
	if (hello.stage != HELLO_READY)
		peer_owe(ep, peer, OWES_HELLO);
	if (hello.stage != HELLO_FIRST && peer->state == PEER_HEARD) {
		peer->state = PEER_READY;
		peer->eager_bound = peer->max_eager + 1;
		channel_take_early(ep, peer);
	}
	return true;
}

static void probe(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->status)
		return;
	if (peer->shm && !shm_lives(peer))
		peer_give_up(ep, peer, -ECONNRESET, "it has closed or died, or cannot answer");
	else if (peer->shm ? shm_keeps_up(peer->shm) : !peer->in_flight)
		peer_owe(ep, peer, OWES_HELLO);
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

		if (peer && peer->awaited) {
			peer->awaited = false;
			probe(ep, peer);
		} else if (peer) {
			peer_collect(ep, peer);
		}
	}
}

static bool is_sending(const struct peer *peer)
{
	return peer && !peer->status &&
	       (peer->in_flight || peer->resend || peer->owes & OWES_BYE ||
		(peer->state == PEER_READY && (peer->owes || !list_empty(&peer->backlog))));
}

static bool must_linger(const struct dvl_endpoint *ep, const struct peer *only)
{
	for (uint32_t i = 0; i < request_count(ep); i++) {
		const struct request *request = request_at(ep, i);

		if (request->more.flags & DVL_INJECT && (!only || request->peer == only))
			return true;
	}
	for (uint32_t i = 0; !only && i < ep->indexed.count; i++)
		if (is_sending(ep->indexed.items[i]))
			return true;
	return is_sending(only);
}

static void linger(struct dvl_endpoint *ep, const struct peer *only, uint64_t deadline)
{
	const struct timespec nap = { .tv_nsec = LINGER_NAP_NS };

	while (must_linger(ep, only) && now_ns() < deadline) {
		nic_break_silence(ep);
		if (!progress(ep))
			nanosleep(&nap, NULL);
	}
}

void peers_part(struct dvl_endpoint *ep, struct peer *only)
{
	const uint64_t deadline = now_ns() + ep->attr.linger_ms * UINT64_C(1000000);

	linger(ep, only, deadline);
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (peer && peer->state == PEER_READY && (!only || peer == only)) {
			peer_owe(ep, peer, OWES_BYE);
			channel_flush(ep, peer);
		}
	}
	/* Briefly: the peer may be closing too, and its probes will tell it what a goodbye would.
	 */
	linger(ep, only, now_ns() + GOODBYE_NS);
}
