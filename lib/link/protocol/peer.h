/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers: how they are found (peer.c), and how a session with one begins and ends (session.c). */
#ifndef LINK_PEER_H
#define LINK_PEER_H

#include <lib/link/endpoint.h>

/* Returns NULL without memory. The peer is in no table. */
struct peer *peer_new(const struct wire_address *address);
struct peer *peer_find(const struct dvl_endpoint *ep, uint64_t id);
/* Finds the peer with this address, or adds one that has no number yet. */
struct peer *peer_find_or_add(struct dvl_endpoint *ep, const struct wire_address *address);
/* Returns why no endpoint at @address could be reached from @ep. */
int address_check(const struct dvl_endpoint *ep, const struct wire_address *address);
/* Frees what a failed peer no longer needs, and the peer too if nothing leads to it. */
void peer_collect(struct dvl_endpoint *ep, struct peer *peer);
void peers_free(struct dvl_endpoint *ep);
__attribute__((cold)) int refuse_number(const struct dvl_endpoint *ep, dvl_peer number);
__attribute__((cold)) int peer_refusal(const struct peer *peer);

/* Have progress serve @peer until nothing is left to do for it. */
static inline void peer_attend(struct dvl_endpoint *ep, struct peer *peer)
{
	peer->clear = false;
	if (list_empty(&peer->attention))
		list_append(&ep->attention, &peer->attention);
}

static inline void peer_owe(struct dvl_endpoint *ep, struct peer *peer, uint8_t packets)
{
	peer->owes |= packets;
	peer_attend(ep, peer);
}

/* At first use: choose the transport and limits, and greet. A failure shows in peer->status. */
void peer_use(struct dvl_endpoint *ep, struct peer *peer);
/* Has the next round of probes check that @peer lives. */
void peer_await(struct dvl_endpoint *ep, struct peer *peer);
/* Safe anywhere, as it only marks the peer. Progress takes what has arrived, then fails it. */
void peer_give_up(struct dvl_endpoint *ep, struct peer *peer, int status, const char *why);
void peer_fail(struct dvl_endpoint *ep, struct peer *peer);
void peer_disconnect(struct dvl_endpoint *ep, struct peer *peer);
/* Lets what was sent to @only, or with NULL to anyone, leave, and says goodbye. */
void peers_part(struct dvl_endpoint *ep, struct peer *only);
void peers_probe(struct dvl_endpoint *ep);

void greeting_fill(const struct dvl_endpoint *ep, const struct peer *peer,
		   struct wire_greeting *greeting);
/* Takes the greeting off @packet. Returns whose the rest is, or NULL if it is not to be handled. */
struct peer *greeting_take(struct dvl_endpoint *ep, struct packet *packet);

#endif
