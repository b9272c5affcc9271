/* SPDX-License-Identifier: BSD-2-Clause */
/* Order, credits and resending. */
#include <lib/link/protocol/channel.h>

enum {
	FIRST_PAUSE_NS = 32000,
	MAX_BACKOFF = 12,
	MAX_BURST = 7,
};

/* A copy of a packet that came early, or must be sent again. */
struct held_packet {
	struct held_packet *next;
	struct packet packet;
	uint8_t body[];
};

bool held_insert(struct held_packet **list, const struct packet *packet)
{
	struct held_packet *held = malloc(sizeof(*held) + packet->len);

	if (!held)
		return false;
	*held = (struct held_packet){ .next = *list, .packet = *packet };
	held->packet.body = memcpy(held->body, packet->body, packet->len);
	*list = held;
	return true;
}

static struct held_packet *held_pop(struct held_packet **list)
{
	struct held_packet *held = *list;

	*list = held->next;
	return held;
}

void held_free(struct held_packet **list)
{
	while (*list)
		free(held_pop(list));
}

/* Keeps @list sorted and without doubles. */
static void hold(struct dvl_endpoint *ep, struct peer *peer, struct held_packet **list,
		 const struct packet *packet)
{
	while (*list && (int32_t)((*list)->packet.header.seq - packet->header.seq) < 0)
		list = &(*list)->next;
	if ((!*list || (*list)->packet.header.seq != packet->header.seq) &&
	    !held_insert(list, packet))
		peer_give_up(ep, peer, -ENOMEM, "out of memory");
}

bool channel_send(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out)
{
	const bool greets = peer->state != PEER_READY || peer->owes & OWES_GREETING;
	struct wire_greeting greeting;

	if (peer->status ||
	    (!channel_has_credit(peer) && out->type != PACKET_CREDIT && out->type != PACKET_BYE))
		return false;
	if (greets)
		greeting_fill(ep, peer, &greeting);
	if (!channel_post(ep, peer, peer->shm, greets ? &greeting : NULL, *out))
		return false;
	shm_wake(peer->shm);
	if (greets)
		peer->checked = greeting.delivered;
	peer->owes &= out->type == PACKET_BYE ? 0 : OWES_BYE;
	if (peer->state == PEER_REFUSING)
		peer_give_up(ep, peer, -ECONNRESET, NULL);
	return true;
}

void channel_bounced(struct dvl_endpoint *ep, struct peer *peer, const struct packet *packet,
		     bool pause)
{
	const bool greeted = packet->header.word >> HEADER_INDEX_SHIFT == NO_INDEX;

	if (peer->status)
		return;
	ep->counters.resent_packets++;
	peer_attend(ep, peer);
	if (type_of(&packet->header) == PACKET_CREDIT)
		peer->owes |= greeted ? OWES_GREETING : OWES_CREDIT;
	else if (packet->header.seq - peer->acked < peer->sent - peer->acked)
		hold(ep, peer, &peer->resend, packet);
	if (pause && !peer->retry_ns) {
		const uint64_t span = (uint64_t)FIRST_PAUSE_NS << peer->backoff;

		/* At random, so that many senders do not all come back at once. */
		peer->retry_ns = now_ns() + span + (hash_of(++ep->serial) >> 32) % span;
		peer->backoff += peer->backoff < MAX_BACKOFF;
		peer->burst = 0;
	}
}

/* In bursts that double while they get through, so that a full receiver is not flooded. */
static void resend(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->burst)
		peer->backoff = 0;
	for (uint32_t left = 1U << peer->burst; left && peer->resend && peer->rails; left--) {
		const struct packet *packet = &peer->resend->packet;
		struct work *work = nic_reserve(ep, peer, nic_route_for(peer, 0));

		if (!work)
			break;
		memcpy(work_body(work), packet->body, packet->len);
		nic_send(ep, work, packet->header, packet->len);
		free(held_pop(&peer->resend));
	}
	peer->burst += peer->in_flight && peer->burst < MAX_BURST;
}

static void pay_debts(struct dvl_endpoint *ep, struct peer *peer)
{
	const struct outgoing out = { .type = peer->owes & OWES_BYE ? PACKET_BYE : PACKET_CREDIT };

	if (peer->owes)
		channel_send(ep, peer, &out);
}

void channel_flush(struct dvl_endpoint *ep, struct peer *peer)
{
	static step_function *const steps[] = {
		[STEP_SEND] = step_send, [STEP_ANSWER] = step_answer, [STEP_CHOOSE] = step_choose,
		[STEP_RDMA] = step_rdma, [STEP_PUT] = step_put,	      [STEP_SEAL] = step_seal,
		[STEP_GET] = step_get,	 [STEP_SERVE] = step_serve,
	};

	if (peer->status || (peer->retry_ns && now_ns() < peer->retry_ns))
		return;
	peer->retry_ns = 0;
	if (peer->resend && !peer->in_flight)
		resend(ep, peer);
	while (!peer->resend && !peer->status && !list_empty(&peer->backlog)) {
		struct request *request = request_of(peer->backlog.next);

		/* Any packet pays a debt, but RDMA sends none, and could take all the room. */
		if (request->step == STEP_RDMA)
			pay_debts(ep, peer);
		if (!steps[request->step](ep, request))
			break;
	}
	pay_debts(ep, peer);
	if (!peer->status && !peer->owes && !peer->resend && list_empty(&peer->backlog)) {
		list_remove(&peer->attention);
		list_init(&peer->attention);
		peer->clear = peer->state == PEER_READY;
	}
}

void transports_drain(struct dvl_endpoint *ep)
{
	if (ep->shm)
		shm_poll(ep, LANE_SLOTS);
	if (ep->nic)
		nic_drain(ep);
}

/* What a peer sent before it went must not be lost because another transport told us first. */
static void fail_after_arrivals(struct dvl_endpoint *ep, struct peer *peer)
{
	struct held_packet *deferred;

	transports_drain(ep);
	peer_fail(ep, peer);
	peer_collect(ep, peer);
	deferred = ep->deferred;
	ep->deferred = NULL;
	while (deferred) {
		channel_receive(ep, &deferred->packet.header, deferred->body, deferred->packet.len);
		free(held_pop(&deferred));
	}
}

/* A peer that got something sent goes to the back, so those who wait are served in order. */
bool channels_serve(struct dvl_endpoint *ep)
{
	struct list served;
	bool worked = false;

	list_init(&served);
	for (struct list *before = &ep->attention; before->next != &ep->attention;) {
		struct list *at = before->next;
		struct peer *peer = CONTAINER_OF(at, struct peer, attention);
		const uint32_t activity = peer->sent + peer->in_flight;

		channel_flush(ep, peer);
		if (peer->status) {
			fail_after_arrivals(ep, peer);
		} else if (!list_empty(at) && activity == peer->sent + peer->in_flight) {
			before = at;
			continue;
		} else if (!list_empty(at)) {
			list_move(&served, at);
		}
		worked = true;
	}
	while (!list_empty(&served))
		list_move(&ep->attention, served.next);
	if (!list_empty(&ep->attention))
		nic_break_silence(ep);
	return worked;
}

static int on_bye(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	peer_give_up(ep, peer, -ECONNRESET, "it has closed, or removed us");
	return 0;
}

static void handle(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	static packet_handler *const handlers[PACKET_TYPES] = {
		[PACKET_EAGER] = on_message, [PACKET_OFFER] = on_message, [PACKET_HELP] = on_help,
		[PACKET_GET] = on_get,	     [PACKET_DATA] = on_data,	  [PACKET_PUT] = on_put,
		[PACKET_SEAL] = on_seal,     [PACKET_DONE] = on_done,	  [PACKET_BYE] = on_bye,
	};
	const enum packet_type type = type_of(&packet->header);
	int err;

	channel_take_credit(peer, packet->header.word, packet->header.ack);
	channel_count(ep, peer);
	err = type < PACKET_TYPES ? handlers[type](ep, peer, packet) : -EPROTO;
	if (!err)
		return;
	ep->counters.rejected_packets++;
	peer_give_up(ep, peer, err,
		     err == -ENOMEM ? "out of memory" : "it sent a malformed packet");
	/* Handling later packets would leave a gap in its messages. */
	peer->state = PEER_REFUSING;
}

static bool takes_packets(const struct peer *peer)
{
	return peer && (peer->state == PEER_HEARD || peer->state == PEER_READY);
}

void channel_receive(struct dvl_endpoint *ep, const struct wire_header *header, const uint8_t *body,
		     size_t len)
{
	struct packet packet = { *header, body, len };
	const uint32_t index = packet.header.word >> HEADER_INDEX_SHIFT, seq = packet.header.seq;
	struct peer *peer =
		index == NO_INDEX ? greeting_take(ep, &packet) : table_get(&ep->indexed, index);

	if (!takes_packets(peer)) {
		ep->counters.rejected_packets += index != NO_INDEX;
	} else if (type_of(&packet.header) == PACKET_CREDIT) {
		channel_take_credit(peer, packet.header.word, packet.header.ack);
	} else if (seq == peer->expected) {
		handle(ep, peer, &packet);
		while (takes_packets(peer) && peer->early &&
		       peer->early->packet.header.seq == peer->expected) {
			struct held_packet *held = held_pop(&peer->early);

			handle(ep, peer, &held->packet);
			free(held);
		}
	} else if (seq - peer->expected <= WINDOW) {
		hold(ep, peer, &peer->early, &packet);
	} else {
		/* One that was resent though it had arrived is no fault. */
		ep->counters.rejected_packets += peer->expected - seq > 2 * WINDOW;
	}
}
