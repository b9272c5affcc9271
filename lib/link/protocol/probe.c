/* SPDX-License-Identifier: BSD-2-Clause */
/* What happens once each probe_ms: checking that peers live, and forgetting those that left. */
#include <lib/link/protocol/channel.h>

enum {
	MAX_DOUBTS = 3,
	GRACE_TIMEOUTS = 8,
	SILENT_RECORDS = 4096,
};

void peer_await(struct dvl_endpoint *ep, struct peer *peer)
{
	session_start(ep, peer);
	peer->awaited = true;
}

static bool promise_is_open(const struct peer *peer)
{
	return peer->doubts && peer->promised - peer->expected - 1 <= WINDOW;
}

void probe_note_promise(struct peer *peer, uint32_t delivered)
{
	if (!promise_is_open(peer))
		peer->doubts = 0;
	if (!peer->doubts || (int32_t)(delivered - peer->promised) > 0)
		peer->promised = delivered;
	peer->doubts = peer->doubts ?: 1;
}

/* A NIC can acknowledge a packet and then die with it. Its sender has kept no copy by then. */
static void check_promise(struct dvl_endpoint *ep, struct peer *peer)
{
	if (promise_is_open(peer))
		transports_drain(ep);
	peer->doubts = promise_is_open(peer) ? peer->doubts + 1 : 0;
	if (peer->doubts == MAX_DOUBTS)
		session_fail(ep, peer, -ECONNRESET, "a NIC acknowledged a packet and then lost it");
}

/*
 * The peer's NIC answers for it, so one that is busy or stopped passes. A probe also follows the
 * last packet of a while, for check_promise() at the other end. A peer that has
 * returned credit since the last round lives, and is not stuck at a lost packet.
 */
static void probe_by_nic(struct dvl_endpoint *ep, struct peer *peer)
{
	const bool unchecked = peer->sent != peer->credited && peer->sent != peer->checked;
	const bool wanted = peer->awaited || peer->number == DVL_UNKNOWN_PEER ||
			    !list_empty(&peer->requests) || !list_empty(&peer->receives);

	if ((wanted || unchecked) && peer->credited == peer->credited_before &&
	    !has_packets_in_flight(peer) && !peer->bounced)
		peer_owe(ep, peer, OWES_GREETING);
	peer->credited_before = peer->credited;
}

static void probe(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->connect_by_ns)
		session_reconnect(ep, peer);
	else if (peer->shm)
		shm_probe(ep, peer);
	else
		probe_by_nic(ep, peer);
	if (peer->paths)
		paths_retry(ep, peer);
	peer->awaited = false;
	if (peer->busy)
		peer_attend(ep, peer); /* it may have lacked memory */
	check_promise(ep, peer);
}

/*
 * A record stays for one more round, so that dvl_get_sender() finds it. If we gave the peer up
 * without proof it stays longer, since that may send again; and the fewer such there are, the
 * longer.
 */
static void forget_in_time(struct dvl_endpoint *ep, struct peer *peer, uint64_t now,
			   uint32_t silent)
{
	const uint64_t grace_ms = peer->listening ? GRACE_TIMEOUTS * (uint64_t)ep->attr.timeout_ms *
							    (1 + SILENT_RECORDS / (1 + silent))
						  : 0;

	if (!peer_is_unused(peer) || peer->inbox || !list_empty(&ep->done))
		peer->forget_ns = 0;
	else if (!peer->forget_ns)
		peer->forget_ns = now;
	else if ((now - peer->forget_ns) / NS_PER_MS >= grace_ms)
		peer_free(ep, peer);
}

void peers_probe(struct dvl_endpoint *ep)
{
	const uint64_t now = now_ns();
	const uint32_t silent = ep->silent_peers;

	ep->silent_peers = 0;
	posted_await_recent(ep);
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (!peer)
			continue;
		if (!list_empty(&peer->receives))
			peer_await(ep, peer);
		ep->silent_peers += peer->listening && peer->forget_ns;
		if (peer->state == SESSION_OPEN)
			probe(ep, peer);
		else
			forget_in_time(ep, peer, now, silent);
	}
}
