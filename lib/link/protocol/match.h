/* SPDX-License-Identifier: BSD-2-Clause */
/* Pairs messages with receives as two plain queues would, but finds an exact tag at once. */
#ifndef LINK_MATCH_H
#define LINK_MATCH_H

#include <lib/link/protocol/request.h>

/* What a receive learns of a message. @bytes are its payload, or a wire_offer. */
struct envelope {
	struct peer *peer;
	uint64_t tag, len;
	uint64_t their_id; /* 0 if the sender wants no answer */
	const uint8_t *bytes;
	uint32_t data, flags;
	uint32_t session;
	bool offered;
};

/* A message that came before its receive. */
struct dvl_message {
	struct binned entry;
	struct list arrival;
	struct envelope envelope;
	uint32_t size;
	bool claimed;
	uint8_t bytes[];
};

/* A peer, or NULL for any, and the queue, as one word to hash and compare. */
static inline uint64_t source_of(const struct peer *peer, uint32_t flags)
{
	return (uintptr_t)peer | (flags & DVL_UNTAGGED);
}

static inline uint64_t receive_hash(uint64_t tag, uint64_t source)
{
	return hash_of(tag ^ source << 16);
}

/* The receive has its tag, peer, source and ignored bits. */
DV_ALWAYS_INLINE void match_post(struct dvl_endpoint *ep, struct request *receive)
{
	const uint64_t hash = receive_hash(receive->result.tag, receive->source);
	const bool wild = receive->ignore;

	if (wild || !receive->peer)
		ep->loose++;
	receive->step = STEP_POSTED;
	receive->order = ep->posts++;
	if (wild)
		list_append(&ep->wildcards, &receive->entry.link);
	else
		bins_add(&ep->posted, &receive->entry, hash);
}

DV_ALWAYS_INLINE void match_unpost(struct dvl_endpoint *ep, struct request *receive)
{
	if (receive->ignore || !receive->peer)
		ep->loose--;
	if (!receive->ignore)
		ep->posted.room++;
	receive->step = STEP_NONE;
	list_remove(&receive->entry.link);
}

DV_ALWAYS_INLINE struct request *match_exact(const struct dvl_endpoint *ep, uint64_t source,
					     uint64_t tag)
{
	struct list *bin = bin_of(&ep->posted, receive_hash(tag, source));

	for (struct list *at = bin->next; at != bin; at = at->next)
		if (dv_likely(request_of(at)->result.tag == tag &&
			      request_of(at)->source == source))
			return request_of(at);
	return NULL;
}

/* The oldest receive that a message from @source matches, or NULL. */
DV_ALWAYS_INLINE struct request *match_receive(struct dvl_endpoint *ep, uint64_t source,
					       uint64_t tag)
{
	const uint64_t anyone = source & DVL_UNTAGGED;
	struct request *best = match_exact(ep, source, tag), *other;

	if (!ep->loose)
		return best;
	other = match_exact(ep, anyone, tag);
	if (!best || (other && other->order < best->order))
		best = other;
	for (struct list *at = ep->wildcards.next; at != &ep->wildcards; at = at->next) {
		other = request_of(at);
		if (best && best->order < other->order)
			break;
		if (!((other->result.tag ^ tag) & ~other->ignore) &&
		    (other->source == anyone || other->source == source))
			return other;
	}
	return best;
}

/* Unposts a receive that got no message. */
void match_withdraw(struct dvl_endpoint *ep, struct request *receive);
/* The oldest message that such a receive would take, or NULL. */
struct dvl_message *match_message(struct dvl_endpoint *ep, uint64_t source, uint64_t tag,
				  uint64_t ignore);
/* Copies the message. Returns false without memory. */
bool match_keep(struct dvl_endpoint *ep, const struct envelope *envelope);
void match_claim(struct dvl_endpoint *ep, struct dvl_message *message);
void match_free(struct dvl_endpoint *ep, struct dvl_message *message);
/* Frees the unclaimed messages of @peer, or with NULL all messages. */
void match_drop(struct dvl_endpoint *ep, const struct peer *peer);

#endif
