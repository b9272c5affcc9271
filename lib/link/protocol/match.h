/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs messages with receives as two plain queues would, at a cost that does not grow with them.
 *
 * Both sides keep their newest few entries in a plain list, which is all that most programs ever
 * fill, and the cheapest to search. What falls off its old end goes into hash tables: posted.c for
 * receives, unexpected.c for messages. A search looks among those older entries first.
 */
#ifndef LINK_MATCH_H
#define LINK_MATCH_H

#include <dverbs/direct.h>

#include <lib/link/protocol/request.h>

enum {
	RECENT = 32,
	SOURCE_SHIFT = 8,
};

/* What a receive learns of a message. */
struct envelope {
	struct peer *peer;
	uint64_t tag, len;
	uint64_t their_id;    /* 0 if the sender wants no answer */
	const uint8_t *bytes; /* its payload, or the body of its PACKET_OFFER */
	uint32_t size;	      /* of those */
	uint32_t data, flags;
	uint32_t heard; /* the peer's count of sessions when it came */
	bool offered, waited;
};

/* A message that came before its receive. */
struct dvl_message {
	struct list link;
	struct envelope envelope;
	uint64_t source, order;
	struct view_entry *entries; /* one for each view, once it is among the older ones */
	struct request *rescue;	    /* that is fetching its bytes */
	uint8_t *rescued;	    /* those bytes */
	bool claimed;
	uint8_t bytes[];
};

/* A peer, or NULL for any, and the queue, as one word to hash and compare. */
static inline uint64_t source_of(const struct peer *peer, uint32_t flags)
{
	return (uintptr_t)peer << SOURCE_SHIFT | (flags & HEADER_QUEUE);
}

static inline uint64_t any_source(uint64_t source)
{
	return (uint8_t)source;
}

/* What a receive or a probe asks for. The bits of @tag outside @mask need not match. */
struct pattern {
	uint64_t source, tag, mask;
};

static inline bool matches(struct pattern pattern, uint64_t source, uint64_t tag)
{
	return !((pattern.tag ^ tag) & pattern.mask) &&
	       (pattern.source == source || pattern.source == any_source(dv_opaque(source)));
}

/* posted.c */
void match_init(struct dvl_endpoint *ep);
void match_free_all(struct dvl_endpoint *ep);
void posted_index_oldest(struct dvl_endpoint *ep, struct posted *posted);
/* Takes out the oldest receive that a message from @source matches. NULL if there is none. */
struct request *posted_take(struct dvl_endpoint *ep, uint64_t source, uint64_t tag);
struct request *posted_find_recent(struct dvl_endpoint *ep, const void *context);
/* Completes a receive that got no message. */
void posted_withdraw(struct dvl_endpoint *ep, struct request *receive, int status);
/* The same for all that name @peer, but for those with a flag of @spared. */
void posted_end(struct dvl_endpoint *ep, struct peer *peer, int status, uint32_t spared);

/* By the flags of a receive or a message, or by its source_of(). */
DV_ALWAYS_INLINE struct posted *posted_for(struct dvl_endpoint *ep, uint64_t flags)
{
	return &ep->posted[!!(flags & DVL_CONTROL)];
}

DV_ALWAYS_INLINE void posted_add(struct dvl_endpoint *ep, struct posted *posted,
				 struct request *receive, struct pattern pattern)
{
	receive->source = pattern.source;
	receive->result.tag = pattern.tag;
	receive->mask = pattern.mask;
	list_append(&posted->recent, &receive->link);
	if (dv_unlikely(--posted->room < 0))
		posted_index_oldest(ep, posted);
}

DV_ALWAYS_INLINE struct request *posted_match_recent(struct posted *posted, uint64_t source,
						     uint64_t tag)
{
	for (struct list *at = posted->recent.next; at != &posted->recent; at = at->next) {
		struct request *receive = request_of(at);

		if (dv_likely(matches(
			    (struct pattern){ receive->source, receive->result.tag, receive->mask },
			    source, tag)))
			return receive;
	}
	return NULL;
}

DV_ALWAYS_INLINE void posted_remove_recent(struct posted *posted, struct request *receive)
{
	list_remove(&receive->link);
	posted->room++;
}

/* unexpected.c */
bool unexpected_start(struct unexpected *all);
/* The oldest message that @pattern matches, or NULL. */
struct dvl_message *unexpected_find(struct dvl_endpoint *ep, struct pattern pattern);
/* Copies the message. Returns false without memory. */
bool unexpected_keep(struct dvl_endpoint *ep, const struct envelope *envelope);
void unexpected_claim(struct dvl_endpoint *ep, struct dvl_message *message);
void unexpected_free(struct dvl_endpoint *ep, struct dvl_message *message);
/* Calls @visit, which may free it, for each message of @peer. */
void unexpected_visit(struct dvl_endpoint *ep, const struct peer *peer,
		      void (*visit)(struct dvl_endpoint *ep, struct dvl_message *message));
/* Frees the unclaimed messages of @peer. */
void unexpected_drop(struct dvl_endpoint *ep, const struct peer *peer);
void unexpected_free_all(struct dvl_endpoint *ep);

#endif
