/* SPDX-License-Identifier: BSD-2-Clause */
/* Order, credits and resending. */
#include "channel.h"

enum {
	FIRST_PAUSE_NS = 32000,
	MAX_BACKOFF = 12,
	MAX_BURST = 7,
};

bool channel_send(struct dvl_endpoint *ep, struct peer *peer, const struct outgoing *out)
{
	return (channel_has_credit(peer) || out->type <= PACKET_CREDIT ||
		out->type == PACKET_BYE) &&
	       channel_post(ep, peer, *out);
}

bool channel_send_unnumbered(struct dvl_endpoint *ep, struct peer *peer, enum packet_type type,
			     const void *body, size_t len)
{
	return channel_send(ep, peer,
			    &(struct outgoing){ .type = type, .payload = body, .len = len });
}

/* Keeps @list sorted and without doubles. Returns false without memory. */
static bool hold(struct held_packet **list, const struct packet *packet)
{
	struct held_packet *held;

	while (*list && (int32_t)((*list)->header.seq - packet->header.seq) < 0)
		list = &(*list)->next;
	if (*list && (*list)->header.seq == packet->header.seq)
		return true;
	held = malloc(sizeof(*held) + packet->len);
	if (!held)
		return false;
	*held = (struct held_packet){ .next = *list, .len = packet->len, .header = packet->header };
	memcpy(held->body, packet->body, packet->len);
	*list = held;
	return true;
}

void held_free(struct held_packet **list)
{
	while (*list) {
		struct held_packet *held = *list;

		*list = held->next;
		free(held);
	}
}

void channel_bounced(struct dvl_endpoint *ep, struct peer *peer, const struct packet *packet,
		     bool pause)
{
	const enum packet_type type = type_of(&packet->header);

	if (peer->status)
		return;
	ep->counters.resent_packets++;
	peer_owe(ep, peer,
		 type == PACKET_HELLO	 ? OWES_HELLO
		 : type == PACKET_CREDIT ? OWES_CREDIT
					 : 0);
	if (type > PACKET_CREDIT && !hold(&peer->resend, packet))
		peer_give_up(ep, peer, -ENOMEM, "out of memory");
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
	if (peer->in_flight)
		return;
	if (peer->burst)
		peer->backoff = 0;
	for (uint32_t left = 1U << peer->burst; left && peer->resend; left--) {
		struct held_packet *held = peer->resend;
		struct work *work = nic_reserve(ep, peer, peer->home_rail);

		if (!work)
			break;
		memcpy(work->buffer + sizeof(held->header), held->body, held->len);
		nic_send(ep, work, held->header, held->len);
		peer->resend = held->next;
		free(held);
	}
	peer->burst += peer->in_flight && peer->burst < MAX_BURST;
}

static void pay_debts(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->owes & OWES_HELLO && hello_send(ep, peer))
		peer->owes &= ~OWES_HELLO;
	if (peer->owes & OWES_CREDIT && channel_send_unnumbered(ep, peer, PACKET_CREDIT, NULL, 0))
		peer->owes &= ~OWES_CREDIT;
	if (peer->owes == OWES_BYE && channel_send_unnumbered(ep, peer, PACKET_BYE, NULL, 0))
		peer->owes = 0;
}

void channel_flush(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->status || (peer->retry_ns && now_ns() < peer->retry_ns))
		return;
	peer->retry_ns = 0;
	if (peer->resend)
		resend(ep, peer);
	pay_debts(ep, peer);
	while (peer->state == PEER_READY && !peer->resend && !peer->status &&
	       !(peer->owes & OWES_HELLO) && !list_empty(&peer->backlog))
		if (!request_advance(ep, request_of(peer->backlog.next)))
			break;
	if (!peer->status && !peer->owes && !peer->resend && list_empty(&peer->backlog)) {
		list_remove(&peer->attention);
		list_init(&peer->attention);
	}
}

/* What a peer sent before it went must not be lost because another transport told us first. */
static void fail_after_arrivals(struct dvl_endpoint *ep, struct peer *peer)
{
	if (ep->shm)
		shm_drain(ep);
	if (ep->nic)
		nic_drain(ep);
	peer_fail(ep, peer);
	peer_collect(ep, peer);
}

/* A peer that got something sent goes to the back, so those who wait are served in order. */
bool channels_serve(struct dvl_endpoint *ep)
{
	struct list served;
	bool worked = false;

	list_init(&served);
	for (struct list *before = &ep->attention; before->next != &ep->attention;) {
		struct list *at = before->next;
		struct peer *peer = container_of(at, struct peer, attention);
		const uint32_t activity = peer->sent + peer->in_flight;

		if (peer->status) {
			fail_after_arrivals(ep, peer);
			worked = true;
			continue;
		}
		channel_flush(ep, peer);
		if (list_empty(at) || peer->status) {
			worked = true;
		} else if (activity != peer->sent + peer->in_flight) {
			list_remove(at);
			list_append(&served, at);
			worked = true;
		} else {
			before = at;
		}
	}
	while (!list_empty(&served)) {
		struct list *at = served.next;

		list_remove(at);
		list_append(&ep->attention, at);
	}
	if (!list_empty(&ep->attention))
		nic_break_silence(ep);
	return worked;
}

static int on_bye(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	peer_give_up(ep, peer, -ECONNRESET, "it has closed, or removed us");
	return 0;
}

static __attribute__((cold)) void reject(struct dvl_endpoint *ep, struct peer *peer, int status)
{
	ep->counters.rejected_packets++;
	peer_give_up(ep, peer, status,
		     status == -ENOMEM ? "out of memory" : "it sent a malformed packet");
	/* Handling later packets would leave a gap in its messages. */
	peer->state = PEER_REFUSING;
}

static void handle(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	static packet_handler *const handlers[PACKET_TYPES] = {
		[PACKET_EAGER] = on_message, [PACKET_OFFER] = on_message, [PACKET_PULL] = on_pull,
		[PACKET_DATA] = on_data,     [PACKET_DONE] = on_done,	  [PACKET_PUT] = on_put,
		[PACKET_SEAL] = on_seal,     [PACKET_GET] = on_get,	  [PACKET_HELP] = on_help,
		[PACKET_BYE] = on_bye,
	};
	const enum packet_type type = type_of(&packet->header);
	int err;

	channel_count(ep, peer, &packet->header);
	err = type < PACKET_TYPES ? handlers[type](ep, peer, packet) : -EPROTO;
	if (err)
		reject(ep, peer, err);
}

void channel_take_early(struct dvl_endpoint *ep, struct peer *peer)
{
	while (peer->state == PEER_READY && peer->early &&
	       peer->early->header.seq == peer->expected) {
		struct held_packet *held = peer->early;
		struct packet packet = { held->header, held->body, held->len };

		peer->early = held->next;
		handle(ep, peer, &packet);
		free(held);
	}
}

void channel_receive(struct dvl_endpoint *ep, struct packet *packet)
{
	struct peer *peer = table_get(&ep->indexed, packet->header.word >> HEADER_PEER_SHIFT);
	const enum packet_type type = type_of(&packet->header);

	if (type == PACKET_HELLO) {
		ep->counters.rejected_packets += !on_hello(ep, packet);
	} else if (!peer || peer->state > PEER_READY) {
		ep->counters.rejected_packets++;
	} else if (type == PACKET_CREDIT) {
		if (peer->state == PEER_READY)
			channel_take_credit(peer, &packet->header);
	} else if (peer->state == PEER_READY && packet->header.seq == peer->expected) {
		handle(ep, peer, packet);
		channel_take_early(ep, peer);
	} else if (packet->header.seq - peer->expected <= WINDOW) {
		if (!hold(&peer->early, packet))
			reject(ep, peer, -ENOMEM);
	} else {
		/* One that was resent though it had arrived is no fault. */
		ep->counters.rejected_packets += peer->expected - packet->header.seq > 2 * WINDOW;
	}
}
