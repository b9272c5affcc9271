/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Removing a peer, closing, and flushing. A session that we leave stays open until it has delivered
 * what callers were promised, and has learnt the fate of each put that the peer may still act on.
 */
#include <lib/link/protocol/channel.h>

enum {
	COURTESY_MS =
		2000,	 /* for what was not promised: answers, and sends that had not completed */
	GOODBYE_MS = 20, /* the peer may be closing too, and its probes would tell it the same */
	STANDSTILL_MS = 20,
	IMPATIENT_MS = 1000,
};

/* Its caller was told that it is on its way, or will not be told that it is not. */
static bool is_promised(const struct request *request)
{
	return request->result.kind == DVL_SENT && request->flags & (DVL_INJECT | DVL_QUIET) &&
	       (request->flags & DVL_INJECT || is_post(request));
}

static void cancel_send(struct dvl_endpoint *ep, struct request *send)
{
	if (send->more.packet)
		return; /* its NIC is about to say that it has arrived */
	if (!is_promised(send) ||
	    (send->step == STEP_AWAIT_DONE && !(send->flags & REQUEST_OFFERED)))
		request_finish(ep, send, -ECANCELED);
	else if (send->flags & DVL_DELIVERED) {
		/* Its bytes still go, but we cannot stay until a receive takes them. */
		request_detach(ep, send, -ECANCELED);
		send->flags &= ~DVL_DELIVERED;
	}
}

static void cancel(struct dvl_endpoint *ep, struct request *request)
{
	if (request->step == STEP_ANSWER)
		request_detach(ep, request, request->more.error);
	else if ((request->step == STEP_SERVE && request->flags & REQUEST_OFFERED) ||
		 (request->flags & REQUEST_UPLOAD && !ep->closing))
		return;
	else if (request->result.kind == DVL_SENT)
		cancel_send(ep, request);
	else if (request->result.kind == DVL_PUT)
		put_cancel(ep, request);
	else
		request_finish(ep, request, -ECANCELED);
}

void parting_cancel_packets(struct dvl_endpoint *ep, struct peer *peer)
{
	LIST_FOR_EACH(packet, &peer->unacked, struct request, link) {
		struct request *send = packet->parent;

		if (send && send->result.kind == DVL_SENT && !is_promised(send))
			request_finish(ep, send, -ECANCELED);
		else if (!is_promised(packet))
			request_detach(ep, packet, -ECANCELED);
	}
}

static void part_from(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->removed = true;
	peer->status = peer->flush_status = peer->lost_sends = 0;
	posted_end(ep, peer, -ECANCELED, 0);
	unexpected_drop(ep, peer);
	LIST_FOR_EACH(request, &peer->later, struct request, more.sibling)
		cancel(ep, request);
	if (peer->state != SESSION_OPEN) {
		session_stop_listening(peer);
	} else if (!peer->parting) {
		peer->parting = true;
		peer->quick_word = NO_QUICK_WORD;
		offers_withdraw(ep, peer, false);
		LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling)
			cancel(ep, request);
		if (peer->bounced)
			parting_cancel_packets(ep, peer);
		peer_attend(ep, peer);
	}
}

void parting_go_on(struct dvl_endpoint *ep, struct peer *peer)
{
	if (list_empty(&peer->requests) && list_empty(&peer->unacked))
		session_fail(ep, peer, -ECANCELED, NULL);
	else if (!peer->said_parting && !list_empty(&peer->requests) &&
		 list_empty(&peer->queues[QUEUE_MESSAGES]))
		peer->said_parting =
			channel_send(ep, peer, &(struct outgoing){ .type = PACKET_PARTING });
}

int on_parting(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	/* If both are leaving, neither wants what the other still has. */
	peer->ended_by_peer |= peer->parting;
	if (peer->parting)
		session_fail(ep, peer, -ECANCELED, NULL);
	else
		unexpected_visit(ep, peer, receive_rescue);
	return 0;
}

static bool is_leaving(const struct peer *peer)
{
	return peer->parting || peer->state == SESSION_ENDING || !list_empty(&peer->later);
}

/*
 * Stays while the peer keeps taking our packets. Later calls finish what is left. After one that
 * has stood still it waits less for a while, so that removing many stopped peers holds up no
 * others.
 */
static void see_off(struct dvl_endpoint *ep, struct peer *peer)
{
	const uint64_t end = deadline_of(ep->attr.linger_ms ?: COURTESY_MS);
	const uint64_t patience =
		STANDSTILL_MS * NS_PER_MS / (now_ns() < ep->impatient_until_ns ? 100 : 1);
	uint64_t standstill = now_ns() + patience;

	peer->holds++;
	channels_serve(ep);
	for (uint32_t idle = 0; is_leaving(peer) && now_ns() < least(end, standstill);) {
		const uint32_t before = peer->sent;

		back_off(progress(ep), &idle);
		if (peer->sent != before)
			standstill = now_ns() + patience;
	}
	if (is_leaving(peer))
		ep->impatient_until_ns = deadline_of(IMPATIENT_MS);
	peer->holds--;
}

int dvl_remove(struct dvl_endpoint *ep, dvl_peer number)
{
	struct peer *peer = NULL;
	const int err = contact_remove(ep, number, &peer);

	if (err || !peer)
		return err;
	part_from(ep, peer);
	peer->number = DVL_UNKNOWN_PEER;
	see_off(ep, peer);
	if (peer_is_unused(peer) && !peer->their_session)
		peer_free(ep, peer);
	return 0;
}

/* Probes free its record, as they do that of any sender without a number. */
int dvl_forget(struct dvl_endpoint *ep, dvl_peer number)
{
	struct peer *peer = NULL;
	const int err = contact_remove(ep, number, &peer);

	if (err || !peer)
		return err;
	posted_end(ep, peer, -ECANCELED, DVL_CONTROL);
	peer->flush_status = peer->lost_sends = 0;
	peer->number = DVL_UNKNOWN_PEER;
	return 0;
}

static bool has_promises(const struct peer *peer)
{
	LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling)
		if (is_promised(request))
			return true;
	LIST_FOR_EACH(packet, &peer->unacked, struct request, link)
		if (is_promised(packet))
			return true;
	return !list_empty(&peer->later);
}

static bool is_parting(const struct peer *peer)
{
	return peer->parting;
}

/* Makes progress until no peer has @work. Returns false if @deadline came first. */
static bool finish(struct dvl_endpoint *ep, bool (*work)(const struct peer *), uint64_t deadline)
{
	uint32_t idle = 0;

	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		while (ep->indexed.items[i] && work(ep->indexed.items[i])) {
			bool worked;

			if (now_ns() >= deadline)
				return false;
			want_clock(ep);
			worked = progress(ep);
			if (work == has_promises && !worked)
				worked = progress_siblings(ep);
			back_off(worked, &idle);
		}
	}
	return true;
}

void peers_part(struct dvl_endpoint *ep)
{
	const uint64_t limit = ep->attr.linger_ms ? deadline_of(ep->attr.linger_ms) : NEVER;

	ep->closing = true;
	/* Only a probe tells that a peer which we wait for has gone. */
	ep->attr.probe_ms = least(ep->attr.probe_ms, COURTESY_MS);
	ep->next_probe_ns = least(ep->next_probe_ns, deadline_of(ep->attr.probe_ms));
	for (uint32_t i = 0; i < ep->indexed.count; i++)
		if (ep->indexed.items[i])
			part_from(ep, ep->indexed.items[i]);
	channels_serve(ep);
	finish(ep, has_promises, limit);
	finish(ep, is_parting, limit == NEVER ? deadline_of(COURTESY_MS) : limit);
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (!peer)
			continue;
		LIST_FOR_EACH(request, &peer->later, struct request, more.sibling)
			request_finish(ep, request, -ECANCELED);
		if (peer->parting)
			session_fail(ep, peer, -ECANCELED, NULL);
	}
	channels_serve(ep);
	finish(ep, is_leaving, deadline_of(GOODBYE_MS));
}

static bool has_operations(const struct peer *peer)
{
	LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling)
		if (request->flags & REQUEST_PENDING)
			return true;
	return !list_empty(&peer->unacked) || !list_empty(&peer->later);
}

int dvl_flush(struct dvl_endpoint *ep, dvl_peer number, int timeout_ms)
{
	const uint64_t deadline = deadline_of(timeout_ms);
	struct peer *peer = NULL;
	int *status, err = number == DVL_ANY_PEER ? 0 : peer_of(ep, number, &peer);

	if (err)
		return err;
	progress(ep);
	for (uint32_t idle = 0; peer && has_operations(peer); back_off(progress(ep), &idle)) {
		if (now_ns() >= deadline)
			return -ETIMEDOUT;
		want_clock(ep);
	}
	if (!peer && !finish(ep, has_operations, deadline))
		return -ETIMEDOUT;
	status = peer ? &peer->flush_status : &ep->flush_status;
	err = *status;
	*status = 0;
	if (peer)
		peer->lost_sends = false;
	return err ? refuse(err,
			    "a session ended (%s) with operations under way, or its peer dropped "
			    "messages",
			    strerror(-err))
		   : 0;
}
