/* SPDX-License-Identifier: BSD-2-Clause */
/* Our own direction of a session, from its start to its goodbye. */
#include <lib/link/protocol/channel.h>

/* Returns false if none leads to the peer. For want of files or memory, probes try for a while. */
static bool connect_transports(struct dvl_endpoint *ep, struct peer *peer)
{
	const struct wire_address *address = &peer->contact->address;
	const uint8_t common = address->transports & ep->address.transports;
	struct wire_rail rails[MAX_RAILS];
	const int err = common & DVL_OVER_SHM ? shm_connect(ep, peer) : 0;

	/* A local peer gets paths too, for device memory. */
	if (common & ~DVL_OVER_SHM &&
	    !devices_check_network(ep->address.network, address->network)) {
		address_unpack(address, rails);
		paths_open(ep, peer, rails);
	}
	if (peer->shm || peer->rails) {
		peer->connect_by_ns = 0;
		return true;
	}
	peer->connect_by_ns = peer->connect_by_ns ?: deadline_of(ep->attr.timeout_ms);
	return (err == -EMFILE || err == -ENFILE || err == -ENOMEM) &&
	       now_ns() < peer->connect_by_ns;
}

void session_reconnect(struct dvl_endpoint *ep, struct peer *peer)
{
	if (!connect_transports(ep, peer))
		session_fail(ep, peer, -ECONNRESET, NULL);
	peer_attend(ep, peer);
}

void session_start(struct dvl_endpoint *ep, struct peer *peer)
{
	bool connected;

	if (peer->state != SESSION_NONE)
		return;
	peer->state = SESSION_OPEN;
	peer->session = ++ep->sessions;
	peer->sent = peer->credited = peer->checked = hash_of(++ep->serial) >> 32;
	peer->status = peer->word = peer->pause_level = peer->rdma_rails = 0;
	peer->confirmed = peer->said_parting = peer->slowed = false;
	peer->gone = peer->ended_by_peer = peer->dropped = false;
	peer->forget_ns = peer->connect_by_ns = 0;
	peer->max_payload = ep->max_payload;
	peer->caps = ep->nic ? ep->domain->caps : 0;
	list_leave(&peer->in_slowed);
	connected = connect_transports(ep, peer);
	peer_owe(ep, peer, OWES_GREETING);
	LIST_FOR_EACH(request, &peer->later, struct request, more.sibling) {
		list_move(&peer->requests, &request->more.sibling);
		request_begin(ep, request);
	}
	/* It was inserted again and removed again, and these are what was promised between. */
	peer->parting = peer->removed;
	if (!connected)
		session_fail(ep, peer, -ECONNRESET, NULL);
}

/* With no @why, the text that is there already says it. */
void session_fail(struct dvl_endpoint *ep, struct peer *peer, int status, const char *why)
{
	if (peer->state == SESSION_ENDING)
		session_ended(ep, peer);
	if (peer->state != SESSION_OPEN || peer->failure)
		return;
	if (why && peer->number != DVL_UNKNOWN_PEER && !peer->parting)
		leave_error(ECONNRESET, "gave up peer %u: %s", peer->number, why);
	peer->failure = status;
	peer_attend(ep, peer);
}

void session_refused(struct dvl_endpoint *ep, struct peer *peer, const char *why)
{
	peer->ended_by_peer = true;
	session_fail(ep, peer, -ECONNRESET, why);
}

void session_lose(struct dvl_endpoint *ep, struct peer *peer, const char *why)
{
	peer->gone = true;
	session_refused(ep, peer, why);
}

void session_note_loss(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->state != SESSION_OPEN || peer->parting || peer->number == DVL_UNKNOWN_PEER)
		return;
	peer->lost_sends = true;
	peer->flush_status = ep->flush_status = -ECONNRESET;
}

void session_stop_listening(struct peer *peer)
{
	peer->listening = false;
	peer->quick_word = NO_QUICK_WORD;
	peer->doubts = 0;
	held_free(&peer->early);
	shm_forget_inbox(peer);
}

/*
 * Without the peer's word, it may yet handle the packets of a put that lie in its memory. A write
 * or signal that no rail could deliver for the whole timeout has ended.
 */
static bool may_still_land(const struct request *request)
{
	const struct peer *peer = request->peer;

	return request->result.kind == DVL_PUT && !peer->ended_by_peer &&
	       (request->flags & REQUEST_IN_PACKETS ||
		(request->flags & REQUEST_ENDED && peer->rails));
}

void session_fail_when_quiet(struct dvl_endpoint *ep, struct peer *peer)
{
	LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling) {
		if (peer->state != SESSION_OPEN || !may_still_land(request))
			continue;
		peer->dismissed = true;
		posted_end(ep, peer, -ECONNRESET, 0);
		return;
	}
	session_fail(ep, peer, -ECONNRESET, "it has removed us, or given us up");
}

/* A receive that only has to answer has its result. */
static bool is_unfinished(const struct request *request)
{
	return request->flags & REQUEST_PENDING ||
	       (request->result.kind == DVL_RECEIVED && request->step != STEP_ANSWER);
}

static void end_requests(struct dvl_endpoint *ep, struct peer *peer, int status)
{
	bool lost = channel_abandon(ep, peer, status);

	LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling) {
		lost |= request->flags & REQUEST_PENDING;
		/* Otherwise, what a NIC said of a peer that was leaving is beside the point. */
		if (may_still_land(request))
			request->more.error = -ETIMEDOUT;
		else if (is_unfinished(request) && request->more.error != -ECANCELED)
			request->more.error = status;
		request_finish(ep, request, status);
	}
	if (peer->parting)
		return;
	if (lost)
		peer->flush_status = ep->flush_status = status;
	posted_end(ep, peer, status, 0);
	peer->status = status;
	ep->news = true;
}

/*
 * Unless the peer was removed or is known to have stopped sending, we go on listening: its sends
 * complete as our NICs acknowledge them, so their messages must be delivered.
 */
void session_end(struct dvl_endpoint *ep, struct peer *peer)
{
	const bool by_nic = !peer->shm && peer->rails && !peer->gone;
	const int status = peer->failure;

	if (peer->ended_by_peer && !peer->gone && peer->sent != peer->credited)
		session_note_loss(ep, peer);
	offers_withdraw(ep, peer, true);
	/* It may reach us though we cannot reach it, and then only its own lane can tell it. */
	if (!peer->shm && peer->inbox)
		atomic_store(&peer->inbox->lane->refused, 1);
	shm_disconnect(ep, peer);
	peer->state = SESSION_ENDING;
	peer->failure = peer->owes = peer->rails_to_try = 0;
	end_requests(ep, peer, status);
	if (peer->parting || peer->gone)
		session_stop_listening(peer);
	peer->parting = peer->serving = peer->dismissed = false;
	peer_owe(ep, peer, OWES_GREETING);
	if (!by_nic)
		session_ended(ep, peer);
}

void session_ended(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->state = peer->status || peer->removed ? SESSION_ENDED : SESSION_NONE;
	peer->owes = peer->rails_to_try = 0;
	channel_unpause(ep, peer);
	list_leave(&peer->in_waiters);
	peer_attend(ep, peer);
}
