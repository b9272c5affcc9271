/* SPDX-License-Identifier: BSD-2-Clause */
/* An operation, from its call until its completion is polled, and the steps that it takes. */
#ifndef LINK_REQUEST_H
#define LINK_REQUEST_H

#include <lib/link/endpoint.h>

enum step {
	STEP_NONE, /* spare, or complete */
	STEP_POSTED,
	/* These have something to send, and wait for their turn in the peer's backlog. */
	STEP_SEND,
	STEP_ANSWER,
	STEP_CHOOSE,
	STEP_RDMA,
	STEP_PUT,
	STEP_SEAL,
	STEP_GET,
	STEP_SERVE,
	/* These wait for the peer or a NIC. */
	STEP_AWAIT_DONE,
	STEP_AWAIT_DATA,
	STEP_AWAIT_NIC,
	STEP_DRAIN, /* it has failed, but a NIC still has its buffer */
};

/* Beside the flags of an operation. */
enum {
	REQUEST_PENDING = 1 << 16, /* counts against max_pending */
	REQUEST_INTERNAL = 1 << 17,
	REQUEST_COPYING = 1 << 18, /* its bytes go in packets */
	REQUEST_BLOCK = 128,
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

struct request {
	struct binned entry; /* among the posted, a backlog or the completions; or the next spare */
	struct dvl_completion result;
	struct peer *peer;
	uint8_t *buffer;
	size_t len;
	uint64_t source, ignore, order; /* of a posted receive */
	uint32_t step;
	uint32_t index;

	/* Zero in a spare request, so that a short message need not look at them. */
	struct request_extras {
		struct dvl_region *region; /* held */
		uint64_t id, their_id;
		uint8_t *bounce; /* stands in for the buffer */
		struct piece *pieces;
		size_t piece_count;
		struct cursor out, in;
		struct wire_place place; /* what a peer's get asks for */
		struct request *parent;	 /* the receive that this uploads */
		uint32_t in_flight;
		uint32_t flags;
		int error;
	} more;
};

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
	return CONTAINER_OF(link, struct request, entry.link);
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

/* Returns where to write its completion: inside dvl_poll(), straight to the caller. */
static inline struct dvl_completion *request_report(struct dvl_endpoint *ep,
						    struct request *request)
{
	if (dv_unlikely(!ep->room)) {
		list_append(&ep->done, &request->entry.link);
		return &request->result;
	}
	request_return(ep, request);
	ep->room--;
	return ep->out++;
}

/* request.c */
bool requests_grow(struct dvl_endpoint *ep);
void requests_free(struct dvl_endpoint *ep);
/* Returns NULL without memory. */
struct request *request_new(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind,
			    void *context);
/* As request_new() for a caller's send, put or get. Returns why it cannot be started. */
int request_start(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind, void *context,
		  const struct dvl_options *options, struct request **request);
/* Undoes either for want of memory, and returns -ENOMEM. */
int request_discard(struct dvl_endpoint *ep, struct request *request);
uint64_t request_id(struct dvl_endpoint *ep, struct request *request);
/* NULL unless @id is that of a request to @peer that is under way. */
struct request *request_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id);
/* Moves it on. A step that sends waits behind the peer's other requests. */
void request_step(struct dvl_endpoint *ep, struct request *request, enum step step);
void request_finish(struct dvl_endpoint *ep, struct request *request, int error);

/* Refuses flags outside @allowed. Makes NULL options point to zeroes. */
DV_ALWAYS_INLINE int check_options(const struct dvl_options **options, uint32_t allowed)
{
	static const struct dvl_options none;

	*options = *options ?: &none;
	if ((*options)->flags & ~allowed)
		return refuse(-EINVAL, "flags %#x do not apply to this call, which takes %#x",
			      (*options)->flags & ~allowed, allowed);
	return 0;
}

/* Returns 0, or the status with which to give up @peer. */
typedef int packet_handler(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet);
/* Returns false if there was no room; it is then called again. */
typedef bool step_function(struct dvl_endpoint *ep, struct request *request);

/* send.c */
step_function step_send;
packet_handler on_help, on_done;
/* Where the bytes of a pending send lie; NULL for device memory or any other request. */
const uint8_t *offered_bytes(const struct request *send);

/* receive.c */
step_function step_answer;
packet_handler on_message;
void receive_landed(struct dvl_endpoint *ep, struct request *receive, int error);
void upload_ended(struct dvl_endpoint *ep, struct request *receive, int error);

/* transfer.c */
step_function step_choose, step_rdma, step_put, step_seal, step_get;
packet_handler on_data;
/* Has @request get its one piece. Returns false without memory. */
bool transfer_single(struct dvl_endpoint *ep, struct request *request, const struct piece *piece);
/* One RDMA request has ended. With -EAGAIN, all from @start on is issued again. */
void transfer_chunk_ended(struct dvl_endpoint *ep, struct request *request, struct cursor start,
			  int error);

/* target.c */
step_function step_serve;
packet_handler on_put, on_seal, on_get;

#endif
