/* SPDX-License-Identifier: BSD-2-Clause */
/* The tables of addresses and peers. */
#include <lib/link/protocol/channel.h>

/* Scopes in the index of contacts. */
enum {
	VISIBLE,
	HIDDEN,
};

struct contact *contact_find(const struct dvl_endpoint *ep, uint64_t id)
{
	return (struct contact *)index_find(&ep->contacts_by_id, id, VISIBLE);
}

struct peer *peer_find(const struct dvl_endpoint *ep, uint64_t id)
{
	const struct contact *contact = contact_find(ep, id);

	return contact ? contact->peer : NULL;
}

static struct contact *contact_add(struct dvl_endpoint *ep, const struct wire_address *address,
				   uint64_t scope)
{
	struct contact *contact = malloc(sizeof(*contact));

	if (!contact)
		return NULL;
	*contact = (struct contact){ .number = DVL_UNKNOWN_PEER, .address = *address };
	index_add(&ep->contacts_by_id, &contact->by_id, address->id, scope);
	return contact;
}

static void contact_free_if_unused(struct dvl_endpoint *ep, struct contact *contact)
{
	if (contact->peer || contact->number != DVL_UNKNOWN_PEER)
		return;
	index_remove(&ep->contacts_by_id, &contact->by_id);
	free(contact);
}

static void init_lists(struct peer *peer)
{
	struct list *lists[] = { &peer->unacked,   &peer->attention, &peer->requests,
				 &peer->later,	   &peer->receives,  &peer->in_slowed,
				 &peer->in_paused, &peer->in_waiters };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		list_init(lists[i]);
	for (int i = 0; i < QUEUES; i++)
		list_init(&peer->queues[i]);
}

/* Takes NULL, and gives NULL without memory. */
static struct peer *peer_at(struct dvl_endpoint *ep, struct contact *contact)
{
	struct peer *peer;

	if (!contact || contact->peer)
		return contact ? contact->peer : NULL;
	peer = calloc(1, sizeof(*peer));
	if (!peer || !table_add(&ep->indexed, peer, NO_INDEX, &peer->index)) {
		free(peer);
		contact_free_if_unused(ep, contact);
		return NULL;
	}
	init_lists(peer);
	peer->source = peer->index << HEADER_INDEX_SHIFT;
	peer->contact = contact;
	peer->id = contact->address.id;
	peer->number = contact->number;
	peer->max_eager = least(contact->address.max_eager, ep->address.max_eager);
	peer->quick_word = NO_QUICK_WORD;
	if (peer->number != DVL_UNKNOWN_PEER)
		ep->numbered.items[peer->number] = peer;
	return contact->peer = peer;
}

struct peer *peer_find_or_add(struct dvl_endpoint *ep, const struct wire_address *address)
{
	return peer_at(ep, contact_find(ep, address->id) ?: contact_add(ep, address, VISIBLE));
}

struct peer *peer_add_hidden(struct dvl_endpoint *ep, const struct wire_address *address)
{
	const struct keyed *other = index_find(&ep->contacts_by_id, address->id, HIDDEN);

	/* One goodbye at a time, however many packets ask for it. */
	for (; other; other = index_next(other))
		if (((const struct contact *)other)->peer->state != SESSION_ENDED)
			return NULL;
	return peer_at(ep, contact_add(ep, address, HIDDEN));
}

static int refuse_number(const struct dvl_endpoint *ep, dvl_peer number)
{
	if (number < ep->contacts.count)
		return refuse(-EINVAL, "peer %u was removed", number);
	return refuse(-EINVAL, "there is no peer %u; %u were inserted", number, ep->contacts.count);
}

int peer_of(struct dvl_endpoint *ep, dvl_peer number, struct peer **peer)
{
	struct contact *contact = table_get(&ep->contacts, number);

	if (!contact)
		return refuse_number(ep, number);
	*peer = peer_at(ep, contact);
	return *peer ? 0 : refuse_memory();
}

int peer_refusal(const struct peer *peer)
{
	const int status = peer_status(peer);

	return refuse(status, "peer %u was given up (%s); remove and insert it to try again",
		      peer->number, strerror(-status));
}

/* Returns why neither transport leads to @address, or 0. */
static int check_reach(struct dvl_endpoint *ep, const struct wire_address *address)
{
	const uint8_t common = address->transports & ep->address.transports;
	int err = 0;

	if (common & ~DVL_OVER_SHM) {
		err = devices_check_network(ep->address.network, address->network);
		if (!err || !(common & DVL_OVER_SHM))
			return err;
	}
	if (!shm_check(address))
		return 0;
	/* One that is out of reach now may have left messages. */
	greetings_settle(ep);
	if (peer_find(ep, address->id))
		return 0;
	return err ? devices_check_network(ep->address.network, address->network)
		   : shm_check(address);
}

static bool give_number(struct dvl_endpoint *ep, struct contact *contact)
{
	struct peer *peer = contact->peer;

	if (!table_append(&ep->numbered, peer, DVL_UNKNOWN_PEER))
		return false;
	if (!table_append(&ep->contacts, contact, DVL_UNKNOWN_PEER)) {
		ep->numbered.count--;
		return false;
	}
	contact->number = ep->contacts.count - 1;
	if (!peer)
		return true;
	peer->number = contact->number;
	/* How a session ended that the caller never had is of no concern, unless by a death. */
	if (!peer->gone)
		peer->status = 0;
	if (!peer->status && peer->state == SESSION_ENDED)
		peer->state = SESSION_NONE;
	peer->removed = false;
	return true;
}

int dvl_insert(struct dvl_endpoint *ep, const struct dvl_address *from, dvl_peer *number)
{
	struct wire_address address;
	struct contact *contact;
	int err;

	memcpy(&address, from, sizeof(address));
	err = address_check(ep, &address) ?: check_reach(ep, &address);
	if (err)
		return err;
	contact = contact_find(ep, address.id) ?: contact_add(ep, &address, VISIBLE);
	if (!contact)
		return refuse_memory();
	if (contact->number == DVL_UNKNOWN_PEER && !give_number(ep, contact)) {
		contact_free_if_unused(ep, contact);
		return refuse_memory();
	}
	*number = contact->number;
	return 0;
}

int contact_remove(struct dvl_endpoint *ep, dvl_peer number, struct peer **peer)
{
	struct contact *contact = table_get(&ep->contacts, number);

	if (!contact)
		return refuse_number(ep, number);
	*peer = contact->peer;
	ep->contacts.items[number] = ep->numbered.items[number] = NULL;
	contact->number = DVL_UNKNOWN_PEER;
	contact_free_if_unused(ep, contact);
	return 0;
}

int dvl_get_sender(struct dvl_endpoint *ep, const struct dvl_completion *completion,
		   struct dvl_address *address)
{
	const struct contact *contact = contact_find(ep, completion->sender);

	if (!contact)
		return refuse(-ENOENT, "the completion has no sender, or one that has left since");
	memcpy(address, &contact->address, sizeof(*address));
	return 0;
}

bool peer_is_unused(const struct peer *peer)
{
	return peer->number == DVL_UNKNOWN_PEER && !peer->holds && !peer->in_flight &&
	       list_empty(&peer->requests) && list_empty(&peer->later) &&
	       (peer->state == SESSION_NONE || peer->state == SESSION_ENDED);
}

void peer_free(struct dvl_endpoint *ep, struct peer *peer)
{
	session_stop_listening(peer);
	shm_disconnect(ep, peer);
	paths_close(ep, peer);
	channel_unpause(ep, peer);
	list_remove(&peer->attention);
	list_remove(&peer->in_waiters);
	list_remove(&peer->in_slowed);
	table_clear(&ep->indexed, peer->index);
	peer->contact->peer = NULL;
	contact_free_if_unused(ep, peer->contact);
	free(peer);
}

void peers_free(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->indexed.count; i++)
		if (ep->indexed.items[i])
			peer_free(ep, ep->indexed.items[i]);
	table_free(&ep->contacts);
	free(ep->indexed.items);
	free(ep->numbered.items);
}
