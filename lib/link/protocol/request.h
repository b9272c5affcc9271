/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A request is an operation, from its call until its completion is polled, and the steps that it
 * takes. The same struct stands for each packet and each run of RDMA that is on a NIC, so a short
 * message needs just one.
 */
#ifndef LINK_REQUEST_H
#define LINK_REQUEST_H

#include <dverbs/direct.h>

#include <lib/link/protocol/peer.h>

/* What a request does next or, from PACKET_SHORT_SEND on, what it is on a NIC. The order counts. */
enum step {
	STEP_NONE,
	STEP_LATER, /* it waits for the next session */
	/* These wait for their turn in one of the peer's queues. */
	STEP_SEND,
	STEP_ANSWER, /* send PACKET_DONE */
	STEP_PULL,   /* these four send the packets of their names */
	STEP_PUT,
	STEP_PUT_END,
	STEP_GET,
	STEP_CONFIRM, /* ask the sender whether its offer still stands */
	STEP_SERVE,   /* send the bytes that a peer has asked for */
	STEP_CHOOSE,  /* between a copy between processes, RDMA and packets */
	STEP_RDMA,
	STEP_FLUSH, /* read from each rail, to push the writes on it through */
	STEP_CHECK, /* read the sender's counter, to see whether its offer still stands */
	/* These wait for the peer or a NIC. */
	STEP_AWAIT_DONE,
	STEP_AWAIT_PULLS,
	STEP_AWAIT_DATA,
	STEP_AWAIT_CONFIRM,
	STEP_AWAIT_RDMA,
	STEP_AWAIT_WHOLE, /* its one read or write, whose success completes it */
	STEP_AWAIT_PACKET,
	STEP_DRAIN, /* it has failed, but a NIC still has its buffer */
	/* Numbered packets, in the peer's list of those without an acknowledgement. */
	PACKET_SHORT_SEND, /* in flight in a short buffer, and itself the caller's send */
	PACKET_LONG_SEND,  /* the same in a long one */
	PACKET_IN_FLIGHT,
	PACKET_BOUNCED, /* it did not arrive, and its bytes are on the heap until the next try */
	PACKET_ACKED,	/* but an older one is not */
	/* The rest of what can be on a NIC. */
	POST_NOTICE,
	POST_PROBE,
	POST_ABANDONED, /* a packet of a session that is over */
	POST_PING,	/* from a rail to itself */
	POST_RDMA,
	POST_BUFFERED_RDMA,
	POST_STATUS_READ,
};

/* Beside the flags of an operation. */
enum {
	REQUEST_PENDING = 1 << 16,  /* a caller's send, put or get; it counts against max_pending */
	REQUEST_INTERNAL = 1 << 17, /* it gives no completion */
	REQUEST_OFFERED = 1 << 18,  /* a send that is an offer, or a reply that serves one */
	REQUEST_DEVICE = 1 << 19,   /* some of its bytes are device memory, at either end */
	REQUEST_UNREGISTERED = 1 << 20, /* some of its local bytes have no region */
	REQUEST_IN_PACKETS = 1 << 21,	/* a put that the target's CPU may be working on */
	REQUEST_ENDED = 1 << 22,	/* a put whose PACKET_PUT_END has left */
	REQUEST_LASTING = 1 << 23,	/* a receive of an offer with OFFER_LASTING */
	REQUEST_LOCAL = 1 << 24,	/* the same for OFFER_LOCAL */
	REQUEST_READ = 1 << 25,		/* a receive that has begun to read the offer */
	REQUEST_WAITED = 1 << 26,	/* a receive whose offer came before it */
	REQUEST_RESCUE = 1 << 27,	/* it receives an injected offer into the heap */
	REQUEST_CANCELLABLE = 1 << 28,	/* it is in ep->cancellable */
	REQUEST_UPLOAD = 1 << 29,	/* a receive that reads its own copy into device memory */
	REQUEST_SPANS = 1 << 30,	/* a posted receive with a list of buffers, or a region */
	REQUEST_BLOCK = 128,
};

/* A stretch that is contiguous at both ends. */
struct piece {
	uint8_t *local;
	uint64_t remote, len;
	struct dvl_region *region; /* NULL: the bytes pass through a packet buffer */
	const struct wire_key *key;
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
	struct list link; /* among the posted, in a queue, or among the completions */
	struct dvl_completion result;
	struct peer *peer;
	uint8_t *buffer;
	size_t len;
	uint32_t step, flags;
	union {
		struct { /* a posted receive */
			uint64_t mask;
			uint32_t source;
			struct posted_kind *kind; /* once it is among the older ones */
			uint64_t order;
		};
		struct { /* on a NIC */
			struct initiator *initiator;
			const struct path *path;
			uint32_t seq;
			int32_t count, unreported; /* RDMA requests, and those still to complete */
			int outcome;
			struct cursor start;
		};
	};
	struct request *parent; /* whom this packet or RDMA serves. NULL in a spare */
	uint32_t index;

	/* Zero in a spare request, so that a short message need not look at them. */
	struct request_extras {
		struct list sibling; /* in the peer's requests, later or receives */
		uint64_t id, their_id;
		struct dvl_local *spans; /* a message's buffers, with their regions held */
		size_t span_count;
		struct piece *pieces; /* the first of each run with one region holds it */
		size_t piece_count;
		struct cursor out, in;
		uint8_t *copy; /* stands in for the caller's buffers */
		struct dvl_region *
			*readable;	/* for each piece, what another NIC reads it through */
		struct request *packet; /* whose acknowledgement it waits for */
		uint32_t in_flight;	/* runs of RDMA */
		uint32_t own_post; /* it is on a NIC itself, with no post; also in other steps */
		uint32_t pulls;
		int error;
		uint8_t rails; /* on which all its pieces are registered, at both ends */
		uint8_t rails_written, retries;
		uint8_t rails_refused; /* on which a NIC has refused its key */
		/* If all pieces have one length, region and key: their addresses for a NIC. */
		struct dv_page *pages;
	} more;

	/* Room for what most requests have at most one of. Not zeroed. */
	struct dvl_local span;
	struct piece piece;
	struct wire_key key;
	struct keyed by_context;
	union {
		struct keyed by_match;	 /* an older posted receive */
		struct wire_place place; /* what a peer's get asks for */
		struct {		 /* a receive that has its message */
			struct wire_offer offer;
			struct dvl_message *rescued;
			struct request *heir; /* the receive that took it during the rescue */
			struct peer *sender;  /* while the message is uploaded to device memory */
			uint32_t heard;
		};
	};
};

static inline struct request *request_of(struct list *link)
{
	return CONTAINER_OF(link, struct request, link);
}

/* Whether it stands for a packet or a run of RDMA, and not for an operation. */
static inline bool is_post(const struct request *request)
{
	return request->step >= PACKET_SHORT_SEND;
}

/* There must be a spare. */
static inline struct request *request_take(struct dvl_endpoint *ep)
{
	struct request *request = ep->spare;

	ep->spare = (struct request *)request->link.next;
	return request;
}

static inline void request_return(struct dvl_endpoint *ep, struct request *request)
{
	request->link.next = (struct list *)ep->spare;
	ep->spare = request;
}

/* Returns where to write its completion: inside dvl_poll(), straight to the caller. */
static inline struct dvl_completion *request_report(struct dvl_endpoint *ep,
						    struct request *request)
{
	if (dv_unlikely(ep->out == ep->end)) {
		list_append(&ep->done, &request->link);
		return &request->result;
	}
	request_return(ep, request);
	return ep->out++;
}

/* A caller who was told to retry may be asleep, and a quiet request gives no completion. */
static inline void request_end_pending(struct dvl_endpoint *ep, struct peer *peer)
{
	if (dv_unlikely(peer->pending-- == ep->attr.max_pending))
		ep->news = true;
}

/* request.c */
bool requests_grow(struct dvl_endpoint *ep);
void requests_free(struct dvl_endpoint *ep);
/* NULL past the end of the pool. */
struct request *request_at(const struct dvl_endpoint *ep, uint32_t index);

static inline bool requests_have_spare(struct dvl_endpoint *ep)
{
	return ep->spare || requests_grow(ep);
}

/* A request of our own in the peer's session, which gives no completion. NULL without memory. */
struct request *request_new_internal(struct dvl_endpoint *ep, struct peer *peer,
				     enum dvl_kind kind);
/* Makes a caller's send, put or get, for request_submit() or request_discard(). */
int request_new(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind, void *context,
		const struct dvl_options *options, struct request **request);
void request_submit(struct dvl_endpoint *ep, struct request *request);
void request_discard(struct dvl_endpoint *ep, struct request *request);
/* Gives a caller's request its first step. */
void request_begin(struct dvl_endpoint *ep, struct request *request);
/* Moves it on. A step that needs room waits behind the peer's other requests of its kind. */
void request_step(struct dvl_endpoint *ep, struct request *request, enum step step);
/* Completes it, as soon as no NIC has its buffers. An error that it has already goes first. */
void request_finish(struct dvl_endpoint *ep, struct request *request, int error);
/* Reports its completion and frees it, or only frees it if there is nothing to report. */
void request_complete(struct dvl_endpoint *ep, struct request *request, int error);
/* Gives the caller its completion now, and lets the request go on without one. */
void request_detach(struct dvl_endpoint *ep, struct request *request, int error);
/* What packets call it. */
uint64_t request_id(struct dvl_endpoint *ep, struct request *request);
/* NULL unless @id is that of a request to @peer that is under way. */
struct request *request_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id);
void request_make_cancellable(struct dvl_endpoint *ep, struct request *request);
void request_make_final(struct dvl_endpoint *ep, struct request *request);
/* Copies a caller's list of buffers, and holds their regions. Returns false without memory. */
bool request_keep_spans(struct request *request, const struct dvl_local *spans, size_t count);

extern const struct dvl_options no_options;

DV_ALWAYS_INLINE const struct dvl_options *options_or_none(const struct dvl_options *options)
{
	/* Opaque, so that the choice is a move and no branch. */
	const struct dvl_options *none = (const void *)dv_opaque((uintptr_t)&no_options);

	return options ?: none;
}

/* Refuses flags outside @allowed. Makes NULL options point to zeroes. */
DV_ALWAYS_INLINE int check_options(const struct dvl_options **options, uint32_t allowed)
{
	*options = *options ?: &no_options;
	if (dv_unlikely((*options)->flags & ~allowed))
		return refuse(-EINVAL, "flags %#x do not apply to this call, which takes %#x",
			      (*options)->flags & ~allowed, allowed);
	return 0;
}

static inline int check_list(const void *list, size_t count)
{
	return list || !count ? 0 : refuse(-EINVAL, "a list of %zu entries is NULL", count);
}

/* Returns 0, or the status with which to end the session. */
typedef int packet_handler(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet);
/* Returns false if it must wait. It is called again when what it lacked may be there. */
typedef bool step_function(struct dvl_endpoint *ep, struct request *request);

/* parting.c */
packet_handler on_parting;

/* send.c */
step_function step_send;

/* offer.c */
size_t offer_most_parts(const struct dvl_endpoint *ep);
step_function offer_send;
/* NULL unless @id is that of an offer to @peer that still stands. */
struct request *offer_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id);
packet_handler on_help, on_done;
/* After this no receive of the peer's gets the bytes of our offers, but for injected ones. */
void offers_withdraw(struct dvl_endpoint *ep, struct peer *peer, bool injected_too);

/* fetch.c */
struct envelope;
packet_handler on_message;
step_function step_answer, step_check, step_confirm;
/* What a completion says of a message, of which @room bytes fit. It keeps the context. */
void receive_describe(struct dvl_completion *result, const struct envelope *envelope, size_t room);
/* Gives @receive, which is in no list, its message. */
void receive_deliver(struct dvl_endpoint *ep, struct request *receive,
		     const struct envelope *envelope);
/* The next stage of a receive: after the choice of RDMA, after the bytes, or after a check. */
void receive_read(struct dvl_endpoint *ep, struct request *receive);
void receive_moved(struct dvl_endpoint *ep, struct request *receive);
void receive_checked(struct dvl_endpoint *ep, struct request *receive, bool stands);
/* Completes the receives whose answers wait for a peer that takes no packets. */
void receives_release(struct dvl_endpoint *ep, struct peer *peer);
/* Fetches an injected offer before its receive, since the sender wants to leave. */
void receive_rescue(struct dvl_endpoint *ep, struct dvl_message *message);
/* Tidies up after a receive that has ended in any way. */
void receive_ending(struct dvl_endpoint *ep, struct request *receive, int error);

/* transfer.c */
/* Checks both lists and cuts them into the request's pieces. */
int transfer_split(struct dvl_endpoint *ep, struct request *request,
		   const struct dvl_transfer *lists);
/* Takes over the hold on a region that a piece is read through. False without memory. */
bool transfer_keep_readable(struct request *request, size_t piece, struct dvl_region *region);
/* Fills in what a whole put or get does without, as long as nothing goes wrong. */
void transfer_spell_out(struct request *request);
void transfer_free_pieces(struct request *request);

/* zero_copy.c */
step_function step_choose, step_rdma, step_flush;
/* Issues the RDMA of a request that is in no queue, as far as there is room. */
void transfer_start_rdma(struct dvl_endpoint *ep, struct request *request);
/* Posts its signal, if it has one, right behind its last write where the NIC keeps that order. */
void put_signal_early(struct dvl_endpoint *ep, struct request *put, struct path *path);
/* All bytes have moved, or more.error says why not. */
void transfer_moved(struct dvl_endpoint *ep, struct request *request);
/* A run of RDMA has ended. With -EAGAIN, all from its start on is issued again. */
void transfer_rdma_ended(struct dvl_endpoint *ep, struct request *request,
			 const struct request *post);

/* relay.c */
step_function step_pull, step_put, step_put_end, step_get;
packet_handler on_data;
void transfer_in_packets(struct dvl_endpoint *ep, struct request *request);
bool put_send_end(struct dvl_endpoint *ep, struct request *put, struct path *path);
void put_pulled(struct dvl_endpoint *ep, struct request *put, int error);
void put_cancel(struct dvl_endpoint *ep, struct request *put);

/* target.c */
step_function step_serve;
packet_handler on_put, on_pull, on_put_end, on_get;
/* Queues a PACKET_DONE. Returns 0 or -ENOMEM. */
int answer(struct dvl_endpoint *ep, struct peer *peer, uint64_t their_id, int status);

#endif
