/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs messages with receives as two plain queues would, at a cost that does not grow with them.
 *
 * Both sides keep their newest few entries in a plain list, which is all that most programs ever
 * fill, and the cheapest to search. That of receives is a ring, whose requests are used in place.
 * What falls off its old end goes into hash tables: posted.c for receives, unexpected.c for
 * messages. A search looks among those older entries first.
 */
#ifndef LINK_MATCH_H
#define LINK_MATCH_H

#include <dverbs/direct.h>

#include <lib/link/protocol/request.h>

enum {
	RECENT = 32,
	NOT_IN_SOURCE = DVL_DATA | DVL_INJECT, /* all else in an eager header may serve as one */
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
	uint32_t source;
	uint64_t order;
	struct view_entry *entries; /* one for each view, once it is among the older ones */
	struct request *rescue;	    /* that is fetching its bytes */
	uint8_t *rescued;	    /* those bytes */
	bool claimed;
	uint8_t bytes[];
};

static inline uint32_t any_source(uint32_t source)
{
	return source | (uint32_t)NO_INDEX << HEADER_INDEX_SHIFT;
}

/* A peer, or NULL for any, and the queue, in the bits that a header has for them. */
static inline uint32_t source_of(const struct peer *peer, uint32_t flags)
{
	return (peer ? peer->source : any_source(0)) | (flags & HEADER_QUEUE);
}

/* What a receive or a probe asks for. The bits of @tag outside @mask need not match. */
struct pattern {
	uint32_t source;
	uint64_t tag, mask;
};

static inline bool matches(struct pattern pattern, uint32_t source, uint64_t tag)
{
	return !((pattern.tag ^ tag) & pattern.mask) &&
	       (pattern.source == source || pattern.source == any_source(source));
}

/* posted.c */
void match_init(struct dvl_endpoint *ep);
/* Returns false without memory. */
bool posted_start(struct dvl_endpoint *ep);
void match_free_all(struct dvl_endpoint *ep);
/* Makes posted_has_room() true. Returns false without memory. */
bool posted_make_room(struct dvl_endpoint *ep, struct posted *posted);
void posted_add(struct dvl_endpoint *ep, struct request *receive, struct pattern pattern);
/* Has probes check the peers that the recent receives name. */
void posted_await_recent(struct dvl_endpoint *ep);
/* Takes out the oldest receive that a message from @source matches. NULL if there is none. */
struct request *posted_take(struct dvl_endpoint *ep, uint32_t source, uint64_t tag);
struct request *posted_find_recent(struct dvl_endpoint *ep, const void *context);
/* Completes a receive that got no message. */
void posted_withdraw(struct dvl_endpoint *ep, struct request *receive, int status);
/* The same for all that name @peer, but for those with a flag of @spared. */
void posted_end(struct dvl_endpoint *ep, struct peer *peer, int status, uint32_t spared);

DV_ALWAYS_INLINE struct request *next_in_ring(const struct request *receive)
{
	return request_of(receive->link.next);
}

/* Whether the first vacant request can be used, which the last cannot. */
DV_ALWAYS_INLINE bool posted_has_room(const struct posted *posted)
{
	return next_in_ring(posted->vacant) != posted->oldest;
}

DV_ALWAYS_INLINE struct request *posted_match_recent(struct posted *posted, uint32_t source,
						     uint64_t tag)
{
	for (struct request *at = posted->oldest; at != posted->vacant; at = next_in_ring(at)) {
		if (dv_unlikely((at->result.tag ^ tag) & at->mask))
			continue;
		if (dv_likely(!((at->source ^ source) & ~NOT_IN_SOURCE)) ||
		    !((at->source ^ any_source(dv_opaque(source))) & ~NOT_IN_SOURCE))
			return at;
	}
	return NULL;
}

/* Makes a recent receive of one plain buffer the last of the vacant ones. */
DV_ALWAYS_INLINE void posted_vacate(struct posted *posted, struct request *receive)
{
	if (dv_likely(receive == posted->oldest))
		posted->oldest = next_in_ring(receive);
	else
		list_move(&posted->oldest->link, &receive->link);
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
