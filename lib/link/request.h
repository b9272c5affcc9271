/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation, from its call until its completion is polled. */
#ifndef LINK_REQUEST_H
#define LINK_REQUEST_H

#include "endpoint.h"

enum step {
	STEP_NONE, /* spare, or complete */
	STEP_POSTED,
	/* These have something to send, and wait for their turn in the peer's backlog. */
	STEP_EAGER,
	STEP_OFFER,
	STEP_PULL,
	STEP_PUSH,
	STEP_ANSWER,
	STEP_CHOOSE,
	STEP_RDMA,
	STEP_PUT,
	STEP_SEAL,
	STEP_GET,
	STEP_SERVE,
	/* These wait for the peer or a NIC. */
	STEP_OFFERED,
	STEP_COLLECT,
	STEP_AWAIT_DONE,
	STEP_UPLOAD,
	STEP_DRAIN, /* it has failed, but a NIC still has its buffer */
};

/* Beside the flags of an operation. */
enum {
	REQUEST_PENDING = 1 << 16, /* counts against max_pending */
	REQUEST_INTERNAL = 1 << 17,
	REQUEST_QUEUED = 1 << 18,
	REQUEST_COPYING = 1 << 19,
};

/* A stretch that is contiguous at both ends. */
struct piece {
	uint8_t *local;
	uint64_t remote, len;
	struct dvl_region *region; /* held. NULL: the bytes pass through a packet buffer */
	struct wire_key key;
};

struct cursor {
	size_t piece;
	uint64_t offset;
};

static inline void cursor_advance(struct cursor *cursor, const struct piece *piece, uint64_t len)
{
	cursor->offset += len;
	if (cursor->offset == piece->len)
		*cursor = (struct cursor){ cursor->piece + 1, 0 };
}

struct request {
	struct binned entry; /* in a matcher, a backlog or the completions; or the next spare */
	struct dvl_completion result;
	struct peer *peer;
	uint8_t *buffer;
	size_t len;
	uint64_t ignore, order;
	uint32_t step;
	uint32_t index;

	/* Zero in a spare request, so that a short message need not look at them. */
	struct request_extras {
		struct dvl_region *region; /* held */
		uint64_t id;		   /* what the peer calls it */
		uint64_t their_id;
		uint8_t *bounce; /* stands in for the buffer */
		struct piece *pieces;
		size_t piece_count;
		struct cursor out, in;
		struct wire_place place; /* what a peer's get asks for */
		struct request *parent;
		uint32_t in_flight;
		uint32_t flags;
		int error;
	} more;
};

enum {
	REQUEST_BLOCK = 128
};

bool requests_grow(struct dvl_endpoint *ep);
void requests_free(struct dvl_endpoint *ep);

static inline uint32_t request_count(const struct dvl_endpoint *ep)
{
	return ep->request_blocks.count * REQUEST_BLOCK;
}

static inline struct request *request_at(const struct dvl_endpoint *ep, uint32_t index)
{
	return (struct request *)ep->request_blocks.items[index / REQUEST_BLOCK] +
	       index % REQUEST_BLOCK;
}

static inline struct request *request_of(struct list *link)
{
	return container_of(link, struct request, entry.link);
}

/* There must be a spare. */
static inline struct request *request_take(struct dvl_endpoint *ep)
{
	struct request *request = ep->spare;

	ep->spare = (struct request *)request->entry.link.next;
	return request;
}

static inline void request_return(struct dvl_endpoint *ep, struct request *request)
{
	request->entry.link.next = (struct list *)ep->spare;
	ep->spare = request;
}

/* Returns NULL without memory. */
struct request *request_new(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind,
			    void *context);
/* As request_new() for a caller's send, put or get. Returns why it cannot be started. */
int request_start(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind, void *context,
		  const struct dvl_options *options, struct request **request);
/* Undoes either, with no completion. */
void request_discard(struct dvl_endpoint *ep, struct request *request);

uint64_t request_id(struct dvl_endpoint *ep, struct request *request);
/* NULL unless @id is that of a request to @peer that is under way. */
struct request *request_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id);

/* Move on to a step that sends, behind the peer's other requests, or to one that waits. */
void request_queue(struct dvl_endpoint *ep, struct request *request, enum step step);
void request_park(struct request *request, enum step step);
/* Take the step of the first request of a backlog. Returns false if it must wait for room. */
bool request_advance(struct dvl_endpoint *ep, struct request *request);
void request_finish(struct dvl_endpoint *ep, struct request *request, int error);

/* Refuses flags outside @allowed. Makes NULL options point to zeroes. */
int check_options(const struct dvl_options **options, uint32_t allowed);

#endif
