/* SPDX-License-Identifier: BSD-2-Clause */
/* Addresses, and the tables of peers. */
#include <search.h>

#include <lib/link/protocol/channel.h>

static int by_id(const void *a, const void *b)
{
	const uint64_t first = ((const struct peer *)a)->address.id;
	const uint64_t second = ((const struct peer *)b)->address.id;

	return (first > second) - (first < second);
}

struct peer *peer_find(const struct dvl_endpoint *ep, uint64_t id)
{
	struct peer **found = tfind(&(struct peer){ .address.id = id }, &ep->peers_by_id, by_id);

	return found ? *found : NULL;
}

struct peer *peer_new(const struct wire_address *address)
{
	struct peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return NULL;
	*peer = (struct peer){ .address = *address, .number = DVL_UNKNOWN_PEER, .index = NO_INDEX };
	list_init(&peer->attention);
	list_init(&peer->backlog);
	return peer;
}

struct peer *peer_find_or_add(struct dvl_endpoint *ep, const struct wire_address *address)
{
	struct peer *peer = peer_find(ep, address->id) ?: peer_new(address);

	if (peer && tsearch(peer, &ep->peers_by_id, by_id))
		return peer;
	free(peer);
	return NULL;
}

static void forget_id(struct dvl_endpoint *ep, const struct peer *peer)
{
	if (peer_find(ep, peer->address.id) == peer)
		tdelete(peer, &ep->peers_by_id, by_id);
}

static void peer_free(struct dvl_endpoint *ep, struct peer *peer)
{
	peer_disconnect(ep, peer);
	forget_id(ep, peer);
	list_remove(&peer->attention);
	if (peer->index != NO_INDEX)
		table_clear(&ep->indexed, peer->index);
	free(peer);
}

void peer_collect(struct dvl_endpoint *ep, struct peer *peer)
{
	if (peer->state != PEER_FAILED)
		return;
	if (peer->number == DVL_UNKNOWN_PEER && !peer->holds && !peer->in_flight)
		peer_free(ep, peer);
	else
		peer_disconnect(ep, peer);
}

/* The NICs have been stopped. */
void peers_free(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (peer) {
			peer->in_flight = 0;
			peer_free(ep, peer);
		}
	}
	tdestroy(ep->peers_by_id, free);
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
		return refuse(-EPROTO, "this is not a dvlink address: it starts with %#06x",
			      address->magic);
	if (address->version != WIRE_VERSION)
		return refuse(-EPROTO, "the address has version %u, and this library speaks %u",
			      address->version, WIRE_VERSION);
	if (!address->id)
		return refuse(-EPROTO, "the address is damaged");
	if (!common)
		return refuse(-EHOSTUNREACH, "the peer has %s, and this endpoint has %s",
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
	/* One that is out of reach now may have left messages. */
	if (!err && (address.transports & ep->address.transports) == DVL_OVER_SHM &&
	    shm_check(&address)) {
		transports_drain(ep);
		err = peer_find(ep, address.id) ? 0 : shm_check(&address);
	}
	if (err)
		return err;
	peer = peer_find_or_add(ep, &address);
	if (!peer || (peer->number == DVL_UNKNOWN_PEER &&
		      !table_add(&ep->numbered, peer, DVL_UNKNOWN_PEER, &peer->number)))
		return refuse_memory();
	*number = peer->number;
	return 0;
}

int dvl_remove(struct dvl_endpoint *ep, dvl_peer number)
{
	struct peer *peer = table_get(&ep->numbered, number);

	if (!peer)
		return refuse_number(ep, number);
	peers_part(ep, peer);
	peer->status = -ECANCELED;
	peer_fail(ep, peer);
	match_drop(ep, peer);
	ep->numbered.items[number] = NULL; /* and no gap, as a number is given out once */
	peer->number = DVL_UNKNOWN_PEER;
	forget_id(ep, peer);
	peer_collect(ep, peer);
	return 0;
}

int refuse_number(const struct dvl_endpoint *ep, dvl_peer number)
{
	if (number < ep->numbered.count)
		return refuse(-EINVAL, "peer %u was removed", number);
	return refuse(-EINVAL, "there is no peer %u; %u were inserted", number, ep->numbered.count);
}

int peer_refusal(const struct peer *peer)
{
	return refuse(peer->status, "peer %u was given up (%s); remove and insert it to try again",
		      peer->number, strerror(-peer->status));
}
