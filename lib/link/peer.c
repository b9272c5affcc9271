/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses, and the tables of peers. */
#include "peer.h"

#include "match.h"
#include "shm.h"

enum {
	NIC_TRANSPORTS = DVL_OVER_EFA | DVL_OVER_MLX5
};

static struct peer **id_bin(const struct dvl_endpoint *ep, uint64_t id)
{
	return &ep->by_id[(hash_of(id) >> 32) & (ep->id_bins - 1)];
}

static void link_by_id(struct dvl_endpoint *ep, struct peer *peer)
{
	struct peer **bin = id_bin(ep, peer->address.id);

	peer->next_by_id = *bin;
	*bin = peer;
}

static void unlink_by_id(struct dvl_endpoint *ep, const struct peer *peer)
{
	if (peer_find(ep, peer->address.id) != peer)
		return;
	for (struct peer **at = id_bin(ep, peer->address.id);; at = &(*at)->next_by_id) {
		if (*at == peer) {
			*at = peer->next_by_id;
			ep->id_count--;
			return;
		}
	}
}

static bool grow_id_bins(struct dvl_endpoint *ep)
{
	const uint32_t old_bins = ep->id_bins, bins = old_bins ? 2 * old_bins : 16;
	struct peer **old = ep->by_id, **by_id = calloc(bins, sizeof(void *));

	if (!by_id)
		return false;
	ep->by_id = by_id;
	ep->id_bins = bins;
	for (uint32_t i = 0; i < old_bins; i++) {
		for (struct peer *peer = old[i], *next; peer; peer = next) {
			next = peer->next_by_id;
			link_by_id(ep, peer);
		}
	}
	free(old);
	return true;
}

struct peer *peer_find(const struct dvl_endpoint *ep, uint64_t id)
{
	struct peer *peer = ep->id_bins ? *id_bin(ep, id) : NULL;

	while (peer && peer->address.id != id)
		peer = peer->next_by_id;
	return peer;
}

struct peer *peer_new(const struct wire_address *address)
{
	struct peer *peer = calloc(1, sizeof(*peer));

	if (!peer)
		return NULL;
	peer->address = *address;
	peer->number = DVL_UNKNOWN_PEER;
	peer->index = MAX_PEERS;
	list_init(&peer->attention);
	list_init(&peer->backlog);
	return peer;
}

struct peer *peer_find_or_add(struct dvl_endpoint *ep, const struct wire_address *address)
{
	struct peer *peer = peer_find(ep, address->id);

	if (peer)
		return peer;
	if (ep->id_count == ep->id_bins && !grow_id_bins(ep))
		return NULL;
	peer = peer_new(address);
	if (!peer)
		return NULL;
	link_by_id(ep, peer);
	ep->id_count++;
	return peer;
}

static void peer_free(struct dvl_endpoint *ep, struct peer *peer)
{
	peer_disconnect(ep, peer);
	unlink_by_id(ep, peer);
	list_remove(&peer->attention);
	if (peer->index != MAX_PEERS)
		table_clear(&ep->indexed, peer->index);
	free(peer);
}

void peer_collect(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->state != PEER_FAILED || peer->in_flight)
		return;
	if (peer->number == DVL_UNKNOWN_PEER && !peer->holds)
		peer_free(ep, peer);
	else
		peer_disconnect(ep, peer);
}

void peers_free(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->indexed.count; i++)
		if (ep->indexed.items[i])
			peer_free(ep, ep->indexed.items[i]);
	for (uint32_t i = 0; i < ep->id_bins; i++) {
		for (struct peer *peer = ep->by_id[i], *next; peer; peer = next) {
			next = peer->next_by_id;
			free(peer);
		}
	}
	free(ep->by_id);
	free(ep->indexed.items);
	free(ep->numbered.items);
}

static const char *transport_names(uint8_t transports)
{
	static const char *const names[] = {
		"nothing", "shared memory",	     "EFA", "shared memory and EFA",
		"mlx5",	   "shared memory and mlx5",
	};

	return transports < sizeof(names) / sizeof(names[0]) ? names[transports]
							     : "an unknown transport";
}

int address_check(const struct dvl_endpoint *ep, const struct wire_address *address)
{
	const uint8_t common = address->transports & ep->address.transports;

	if (address->magic != WIRE_MAGIC)
		return refuse(EPROTO, "this is not a dvlink address: it starts with %#06x",
			      address->magic);
	if (address->version != WIRE_VERSION)
		return refuse(EPROTO, "the address has version %u, and this library speaks %u",
			      address->version, WIRE_VERSION);
	if (!address->id || address->max_payload < sizeof(struct wire_hello))
		return refuse(EPROTO, "the address is damaged");
	if (!common)
		return refuse(EHOSTUNREACH, "the peer has %s, and this endpoint has %s",
			      transport_names(address->transports),
			      transport_names(ep->address.transports));
	return 0;
}

int dvl_insert(struct dvl_endpoint *ep, const struct dvl_address *from, dvl_peer *number)
{
	struct wire_address address;
	struct peer *peer;
	int err;

	memcpy(&address, from, sizeof(address));
	err = address_check(ep, &address);
	if (err)
		return err;
	if (!(address.transports & ep->address.transports & NIC_TRANSPORTS) &&
	    !peer_find(ep, address.id)) {
		err = shm_check(&address);
		if (err)
			return err;
	}
	peer = peer_find_or_add(ep, &address);
	if (!peer || (peer->number == DVL_UNKNOWN_PEER &&
		      !table_append(&ep->numbered, peer, DVL_UNKNOWN_PEER, &peer->number)))
		return refuse_memory();
	*number = peer->number;
	return 0;
}

int dvl_remove(struct dvl_endpoint *ep, dvl_peer number)
{
	struct peer *peer = table_get(&ep->numbered, number);

	if (!peer)
		return refuse_number(ep, number);
	if (peer->state != PEER_IDLE)
		peers_part(ep, peer);
	peer->status = -ECANCELED;
	peer_fail(ep, peer);
	match_drop(ep, peer);
	ep->numbered.items[number] = NULL;
	peer->number = DVL_UNKNOWN_PEER;
	unlink_by_id(ep, peer);
	peer_collect(ep, peer);
	return 0;
}

int refuse_number(const struct dvl_endpoint *ep, dvl_peer number)
{
	if (number < ep->numbered.count)
		return refuse(EINVAL, "peer %u was removed", number);
	return refuse(EINVAL, "there is no peer %u; %u were inserted", number, ep->numbered.count);
}

int peer_refusal(const struct peer *peer)
{
	return refuse(-peer->status, "peer %u was given up (%s); remove and insert it to try again",
		      peer->number, strerror(-peer->status));
}
