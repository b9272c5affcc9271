/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends a peer's packets, and sends them again if they bounce.
 *
 * A peer is served only after something has happened to it: a call, a packet, a completion or the
 * end of a pause. So peers that wait cost the others nothing.
 */
#include <lib/link/protocol/channel.h>

enum {
	FIRST_PAUSE_NS = 64000,
	MAX_BURST_BITS = 7,
};

static void compose(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out,
		    bool greets, struct wire_header *header, uint8_t *body)
{
	const uint32_t word = peer->word | out->type << HEADER_TYPE_SHIFT | out->flags |
			      (greets ? (uint32_t)NO_INDEX << HEADER_INDEX_SHIFT : 0);

	if (greets) {
		struct wire_greeting greeting;

		greeting_fill(ep, peer, &greeting);
		peer->checked = greeting.delivered;
		body = mempcpy(body, &greeting, sizeof(greeting));
	}
	channel_number(peer, header, word, out->data, out->tag);
	peer->sent -= out->type == PACKET_NOTICE;
	copy_bytes(body, out->prefix, out->prefix_len);
	copy_bytes(body + out->prefix_len, out->payload, out->len);
}

static bool packet_by_lane(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out,
			   bool greets, size_t len)
{
	uint8_t *body = shm_reserve(peer->shm, len);

	if (!body)
		return false;
	compose(ep, peer, out, greets, &peer->shm->next->header, body);
	atomic_store_explicit(&peer->shm->next->len, len, memory_order_relaxed);
	shm_send(peer->shm, peer->shm->next);
	if (out->awaiter)
		request_finish(ep, out->awaiter, 0);
	return true;
}

static bool packet_by_nic(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out,
			  bool greets, size_t len)
{
	struct path *path = out->path ?: path_for_packet(peer, len);
	struct request *post = path ? nic_reserve_packet(ep, peer, path, len) : NULL;

	if (!post)
		return false;
	post->flags = REQUEST_INTERNAL | (out->flags & DVL_INJECT);
	post->result.kind = DVL_SENT;
	post->seq = peer->sent;
	compose(ep, peer, out, greets, post_header(post), post_body(post));
	if (out->type == PACKET_NOTICE) {
		post->step = out->path ? POST_PROBE : POST_NOTICE;
		peer->probes_in_flight += post->step == POST_PROBE;
		post->seq = peer->session;
		post->flags |= peer->state == SESSION_ENDING ? REQUEST_ENDED : 0;
	} else {
		post->step = PACKET_IN_FLIGHT;
		list_append(&peer->unacked, &post->link);
	}
	if (out->awaiter) {
		post->parent = out->awaiter;
		out->awaiter->more.packet = post;
		request_step(ep, out->awaiter, STEP_AWAIT_PACKET);
	}
	nic_send(ep, post, path);
	return true;
}

bool channel_send(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out)
{
	const bool notice = out->type == PACKET_NOTICE, probe = notice && out->path;
	const bool greets = !peer->confirmed || peer->owes & OWES_GREETING || probe;
	const size_t len = (greets ? sizeof(struct wire_greeting) : 0) + out->prefix_len + out->len;

	if (peer->failure || peer->resume_ns ||
	    (!notice &&
	     (peer->state != SESSION_OPEN || peer->bounced || !channel_has_credit(peer))))
		return false;
	if (!(peer->shm && !probe ? packet_by_lane : packet_by_nic)(ep, peer, out, greets, len))
		return false;
	if (!probe)
		peer->owes = 0;
	return true;
}

void channel_pause(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->resume_ns)
		return;
	peer->resume_ns = now_ns() + ((uint64_t)FIRST_PAUSE_NS << peer->pause_level);
	list_append(&ep->paused[peer->pause_level], &peer->in_paused);
	ep->paused_count++;
	peer->pause_level += peer->pause_level < PAUSE_LEVELS - 1;
	peer->burst_bits = 0;
	peer->quick_word = NO_QUICK_WORD;
	want_clock(ep);
}

void channel_unpause(struct dvl_endpoint *ep, struct peer *peer)
{
	if (!peer->resume_ns)
		return;
	peer->resume_ns = 0;
	list_leave(&peer->in_paused);
	ep->paused_count--;
}

/* The pauses of one list are equally long, so its first ends first. */
static struct peer *first_paused(const struct list *list)
{
	return list_empty(list) ? NULL : CONTAINER_OF(list->next, struct peer, in_paused);
}

void channels_resume(struct dvl_endpoint *ep, uint64_t now)
{
	for (int level = 0; level < PAUSE_LEVELS; level++) {
		for (struct peer *peer;
		     (peer = first_paused(&ep->paused[level])) && peer->resume_ns <= now;) {
			channel_unpause(ep, peer);
			peer_attend(ep, peer);
		}
	}
	if (ep->paused_count)
		want_clock(ep);
}

uint64_t channels_next_resume(const struct dvl_endpoint *ep)
{
	uint64_t when = NEVER;

	for (int level = 0; ep->paused_count && level < PAUSE_LEVELS; level++)
		if (first_paused(&ep->paused[level]))
			when = least(when, first_paused(&ep->paused[level])->resume_ns);
	return when;
}

/* Takes a packet out of the peer's list, and tells whoever waits for it. */
static void packet_finish(struct dvl_endpoint *ep, struct request *packet, int status)
{
	struct request *awaiter = packet->parent;

	list_remove(&packet->link);
	if (awaiter) {
		awaiter->more.packet = packet->parent = NULL;
		if (!status)
			request_finish(ep, awaiter, 0);
	}
	if (packet->step == PACKET_BOUNCED)
		free(packet->buffer);
	if (packet->step >= PACKET_BOUNCED) {
		request_complete(ep, packet, status);
		return;
	}
	request_detach(ep, packet, status);
	packet->step = POST_ABANDONED;
}

/* The peer has handled it, whatever its NIC has said so far. */
static bool has_credit_back(const struct peer *peer, const struct request *packet)
{
	return (int32_t)(packet->seq - peer->credited) < 0;
}

bool channel_abandon(struct dvl_endpoint *ep, struct peer *peer, int status)
{
	bool lost = false;

	LIST_FOR_EACH(packet, &peer->unacked, struct request, link) {
		const bool arrived = has_credit_back(peer, packet);

		lost |= !arrived && !(packet->flags & REQUEST_INTERNAL);
		packet_finish(ep, packet, arrived ? 0 : status);
	}
	peer->bounced = peer->acked_early = 0;
	return lost;
}

/* A send completes only with all before it, since the peer could not deliver it over a gap. */
static void packet_acked(struct dvl_endpoint *ep, struct peer *peer, struct request *packet)
{
	packet->step = PACKET_ACKED;
	peer->acked_early++;
	while (peer->acked_early && request_of(peer->unacked.next)->step == PACKET_ACKED) {
		peer->acked_early--;
		packet_finish(ep, request_of(peer->unacked.next), 0);
	}
}

/* Its buffer goes back to the pool, so that a peer which is stopped keeps none. */
static void packet_bounced(struct dvl_endpoint *ep, struct peer *peer, struct request *packet)
{
	const size_t size = sizeof(struct wire_header) + packet->len;
	uint8_t *copy = malloc(size);

	packet->buffer = copy ? memcpy(copy, packet->buffer, size) : NULL;
	packet->step = PACKET_BOUNCED;
	ep->counters.resent_packets++;
	if (!copy)
		session_fail(ep, peer, -ENOMEM, "out of memory");
	if (!peer->bounced++ && peer->parting)
		parting_cancel_packets(ep, peer);
}

static void notice_ended(struct dvl_endpoint *ep, struct peer *peer, const struct request *notice,
			 int outcome)
{
	const bool greeted = post_header(notice)->word >> HEADER_INDEX_SHIFT == NO_INDEX;
	const bool goodbye = notice->flags & REQUEST_ENDED;

	if (notice->seq != peer->session ||
	    peer->state != (goodbye ? SESSION_ENDING : SESSION_OPEN))
		return;
	if (outcome)
		peer->owes |= greeted ? OWES_GREETING : OWES_CREDIT;
	else if (goodbye)
		session_ended(ep, peer);
}

void channel_packet_ended(struct dvl_endpoint *ep, struct request *packet, int outcome)
{
	struct peer *peer = packet->peer;

	if (outcome == -ENOBUFS && packet->step != POST_ABANDONED && packet->step != POST_PROBE)
		channel_pause(ep, peer);
	if (packet->step < POST_NOTICE) {
		if (!outcome || has_credit_back(peer, packet))
			packet_acked(ep, peer, packet);
		else
			packet_bounced(ep, peer, packet);
	} else {
		if (packet->step == POST_NOTICE)
			notice_ended(ep, peer, packet, outcome);
		packet->flags |= REQUEST_INTERNAL;
		request_complete(ep, packet, 0);
	}
	if (outcome || peer->busy || peer->acked_early)
		peer_attend(ep, peer);
}

/* In bursts that double while they get through, so that a full receiver is not flooded. */
static void resend(struct dvl_endpoint *ep, struct peer *peer)
{
	uint32_t left = 1U << peer->burst_bits;

	if (peer->burst_bits)
		peer->pause_level = 0;
	LIST_FOR_EACH(packet, &peer->unacked, struct request, link) {
		uint8_t *copy = packet->buffer;
		struct path *path = path_for_packet(peer, 0);

		if (packet->step != PACKET_BOUNCED)
			continue;
		if (!left || !path || !nic_reserve_again(ep, packet, path))
			break;
		memcpy(packet->buffer, copy, sizeof(struct wire_header) + packet->len);
		free(copy);
		packet->step = PACKET_IN_FLIGHT;
		peer->bounced--;
		left--;
		nic_send(ep, packet, path);
	}
	peer->burst_bits += left != 1U << peer->burst_bits && peer->burst_bits < MAX_BURST_BITS;
}

static void pay_debts(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->owes)
		channel_send(ep, peer, &(struct outgoing){ .type = PACKET_NOTICE });
}

static void run_queue(struct dvl_endpoint *ep, struct peer *peer, enum queue which)
{
	static step_function *const steps[] = {
		[STEP_SEND] = step_send,       [STEP_ANSWER] = step_answer,
		[STEP_PULL] = step_pull,       [STEP_PUT] = step_put,
		[STEP_PUT_END] = step_put_end, [STEP_GET] = step_get,
		[STEP_CONFIRM] = step_confirm, [STEP_SERVE] = step_serve,
		[STEP_CHOOSE] = step_choose,   [STEP_RDMA] = step_rdma,
		[STEP_FLUSH] = step_flush,     [STEP_CHECK] = step_check,
	};
	struct list *queue = &peer->queues[which];

	while (!list_empty(queue) && !peer->failure &&
	       steps[request_of(queue->next)->step](ep, request_of(queue->next)))
		continue;
}

static void flush_open(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->rails_to_try)
		paths_probe(ep, peer);
	if (peer->bounced && !peer->resume_ns && !has_packets_in_flight(peer))
		resend(ep, peer);
	if (!list_empty(&peer->queues[QUEUE_ZERO_COPY])) {
		/* Any packet pays a debt, but RDMA sends none, and could take all the room. */
		pay_debts(ep, peer);
		run_queue(ep, peer, QUEUE_ZERO_COPY);
	}
	peer->answers_first = !peer->answers_first;
	run_queue(ep, peer, peer->answers_first ? QUEUE_PACKETS : QUEUE_MESSAGES);
	run_queue(ep, peer, peer->answers_first ? QUEUE_MESSAGES : QUEUE_PACKETS);
	if (peer->holds_receives && channel_is_blocked(peer))
		receives_release(ep, peer);
	if (peer->parting)
		parting_go_on(ep, peer);
	else if (peer->dismissed)
		session_fail_when_quiet(ep, peer);
	pay_debts(ep, peer);
}

static bool has_work(const struct peer *peer)
{
	for (int i = 0; i < QUEUES; i++)
		if (!list_empty(&peer->queues[i]))
			return true;
	return peer->state != SESSION_OPEN || peer->parting || peer->owes || peer->bounced ||
	       peer->rails_to_try || peer->resume_ns || peer->dismissed;
}

void channel_flush(struct dvl_endpoint *ep, struct peer *peer)
{
	bool work;

	if (peer->state != SESSION_OPEN && peer->state != SESSION_ENDING) {
		if (!peer->in_flight)
			paths_close(ep, peer);
		if (!list_empty(&peer->later)) {
			peer->state = SESSION_NONE;
			session_start(ep, peer);
		}
	}
	if (peer->state == SESSION_OPEN && !peer->failure)
		flush_open(ep, peer);
	else if (peer->state == SESSION_ENDING)
		pay_debts(ep, peer);
	if (peer->failure)
		return;
	list_leave(&peer->attention);
	work = has_work(peer);
	peer->busy = work || peer->acked_early;
	peer->clear = !work && peer->confirmed && !peer->slowed && !peer->lost_sends &&
		      (peer->shm || peer->rails);
	peer->clear_caps = peer->clear && !peer->shm ? peer->caps : 0;
	peer->lane_below = peer->nic_below = 0;
	if (peer->clear)
		*(peer->shm ? &peer->lane_below : &peer->nic_below) =
			least(peer->max_eager, peer->shm ? SLOT_BODY : SHORT_BODY) + 1;
	peer->quick_word = peer->listening && !peer->parting && !peer->early && !peer->slowed &&
					   !peer->resume_ns
				   ? peer->source
				   : NO_QUICK_WORD;
}

bool channels_serve(struct dvl_endpoint *ep)
{
	const bool worked = ep->deferred.count || !list_empty(&ep->attention);

	if (ep->deferred.count)
		greetings_settle(ep);
	while (!list_empty(&ep->attention)) {
		struct peer *peer = CONTAINER_OF(ep->attention.next, struct peer, attention);

		/* What it sent before it went must not be lost because we heard of that first. */
		if (peer->failure)
			greetings_settle(ep);
		if (peer->failure)
			session_end(ep, peer);
		channel_flush(ep, peer);
	}
	return worked;
}
