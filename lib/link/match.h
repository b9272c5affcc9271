/* SPDX-License-Identifier: BSD-2-Clause */
/* Pairs messages with receives as two plain queues would, but finds an exact tag at once. */
#ifndef LINK_MATCH_H
#define LINK_MATCH_H

#include "request.h"

/* What a receive learns of a message. @bytes are its payload, or a wire_offer. */
struct envelope {
	struct peer *peer;
	uint64_t tag, len;
	uint64_t their_id; /* 0 if the sender wants no answer */
	const uint8_t *bytes;
	uint32_t data, flags;
	bool offered;
	bool withdrawn; /* an offer of a peer that has failed since */
};

/* A message that came before its receive. */
struct dvl_message {
	struct binned entry;
	struct list arrival; /* or its place among the claimed */
	struct envelope envelope;
	size_t size;
	uint8_t bytes[];
};

static inline uint64_t receive_hash(uint64_t tag, const struct peer *source)
{
	return hash_of(tag ^ (uintptr_t)source << 16);
}

static inline bool match_is_loose(const struct request *receive)
{
	return receive->ignore || !receive->peer;
}

static inline void match_post(struct matcher *matcher, struct request *receive)
{
	const uint64_t hash = receive_hash(receive->result.tag, receive->peer);

	receive->step = STEP_POSTED;
	receive->order = matcher->posts++;
	if (match_is_loose(receive))
		matcher->loose++;
	if (receive->ignore)
		list_append(&matcher->wildcards, &receive->entry.link);
	else
		bins_add(&matcher->posted, &receive->entry, hash);
}

static inline void match_unpost(struct matcher *matcher, struct request *receive)
{
	receive->step = STEP_NONE;
	if (match_is_loose(receive))
		matcher->loose--;
	if (receive->ignore)
		list_remove(&receive->entry.link);
	else
		bins_remove(&matcher->posted, &receive->entry);
}

static inline struct request *match_exact(const struct matcher *matcher, const struct peer *source,
					  uint64_t tag)
{
	struct list *bin = bin_of(&matcher->posted, receive_hash(tag, source));

	for (struct list *at = bin->next; at != bin; at = at->next)
		if (request_of(at)->result.tag == tag && request_of(at)->peer == source)
			return request_of(at);
	return NULL;
}

/* The oldest of @exact and the loose receives that match. */
struct request *match_loose(struct matcher *matcher, const struct peer *source, uint64_t tag,
			    struct request *exact);

static inline struct request *match_receive(struct matcher *matcher, const struct peer *source,
					    uint64_t tag)
{
	struct request *exact = match_exact(matcher, source, tag);

	return matcher->loose ? match_loose(matcher, source, tag, exact) : exact;
}

bool match_init(struct matcher *matcher);
/* A NULL @source is any. */
struct dvl_message *match_message(struct matcher *matcher, const struct peer *source, uint64_t tag,
				  uint64_t ignore);
/* Copies the message. Returns false without memory. */
bool match_keep(struct dvl_endpoint *ep, const struct envelope *envelope);
void match_claim(struct dvl_endpoint *ep, struct dvl_message *message);
void match_free_claimed(struct dvl_endpoint *ep, struct dvl_message *message);
void match_withdraw_offers(struct dvl_endpoint *ep, const struct peer *peer);
/* Frees the unclaimed messages of @peer, or with NULL all messages. */
void match_drop(struct dvl_endpoint *ep, const struct peer *peer);

#endif
