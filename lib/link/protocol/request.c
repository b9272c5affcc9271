/* SPDX-License-Identifier: BSD-2-Clause */
/* The pool of requests, and what all their steps share. */
#include <lib/link/protocol/channel.h>

/* An id is a serial number above a place in the pool. */
enum {
	ID_INDEX_BITS = 24,
	ID_INDEXES = 1 << ID_INDEX_BITS,
};

const struct dvl_options no_options;

bool requests_grow(struct dvl_endpoint *ep)
{
	struct request *block = calloc(REQUEST_BLOCK, sizeof(*block));

	if (!block || !table_append(&ep->request_blocks, block, ID_INDEXES / REQUEST_BLOCK)) {
		free(block);
		return false;
	}
	for (uint32_t i = REQUEST_BLOCK; i--;) {
		block[i].index = (ep->request_blocks.count - 1) * REQUEST_BLOCK + i;
		request_return(ep, &block[i]);
	}
	return true;
}

struct request *request_at(const struct dvl_endpoint *ep, uint32_t index)
{
	struct request *block = table_get(&ep->request_blocks, index / REQUEST_BLOCK);

	return block ? block + index % REQUEST_BLOCK : NULL;
}

bool request_keep_spans(struct request *request, const struct dvl_local *spans, size_t count)
{
	struct dvl_local *kept = count > 1 ? calloc(count, sizeof(*kept)) : &request->span;

	if (!kept)
		return false;
	request->more.spans = kept;
	for (const struct dvl_local *span = spans; span < spans + count; span++)
		if (span->len)
			*kept++ = (struct dvl_local){ span->addr, span->len,
						      region_hold(span->region) };
	request->more.span_count = kept - request->more.spans;
	return true;
}

static void release_extras(struct request *request)
{
	struct request_extras *more = &request->more;

	transfer_free_pieces(request);
	if (more->spans) {
		for (size_t i = 0; i < more->span_count; i++)
			region_release(more->spans[i].region);
		if (more->spans != &request->span)
			free(more->spans);
	}
	if (more->copy)
		free(more->copy);
	*more = (struct request_extras){ 0 };
}

void requests_free(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->request_blocks.count * REQUEST_BLOCK; i++)
		release_extras(request_at(ep, i));
	table_free(&ep->request_blocks);
}

static struct request *take_for(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind,
				uint32_t flags)
{
	struct request *request = request_take(ep);

	request->peer = peer;
	request->step = STEP_NONE;
	request->flags = flags;
	request->result = (struct dvl_completion){ .kind = kind, .peer = peer->number };
	return request;
}

struct request *request_new_internal(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind)
{
	struct request *request;

	if (!requests_have_spare(ep))
		return NULL;
	request = take_for(ep, peer, kind, REQUEST_INTERNAL);
	list_append(&peer->requests, &request->more.sibling);
	return request;
}

/* A new session must not carry a message past a gap that the caller does not know of. */
static __attribute__((cold)) int refuse_peer(struct peer *peer)
{
	peer->lost_sends = false;
	if (peer_status(peer))
		return peer_refusal(peer);
	return refuse(-ECONNRESET,
		      "peer %u has started afresh, and dropped messages of ours before that",
		      peer->number);
}

int request_new(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind, void *context,
		const struct dvl_options *options, struct request **request)
{
	if (dv_unlikely(peer->state == SESSION_NONE))
		session_start(ep, peer);
	if (dv_unlikely(peer_status(peer) || peer->lost_sends))
		return refuse_peer(peer);
	if (dv_unlikely(peer->pending >= ep->attr.max_pending))
		return -EAGAIN;
	if (dv_unlikely(!requests_have_spare(ep)))
		return refuse_memory();
	*request = take_for(ep, peer, kind, options->flags | REQUEST_PENDING);
	(*request)->result.context = context;
	(*request)->result.data = options->flags & DVL_DATA ? options->data : 0;
	return 0;
}

void request_discard(struct dvl_endpoint *ep, struct request *request)
{
	release_extras(request);
	request_return(ep, request);
}

void request_begin(struct dvl_endpoint *ep, struct request *request)
{
	request_step(ep, request, request->result.kind == DVL_SENT ? STEP_SEND : STEP_CHOOSE);
}

void request_submit(struct dvl_endpoint *ep, struct request *request)
{
	struct peer *peer = request->peer;

	peer->pending++;
	if (dv_unlikely(peer->parting || peer->state != SESSION_OPEN)) {
		list_append(&peer->later, &request->more.sibling);
		request->step = STEP_LATER;
		return;
	}
	list_append(&peer->requests, &request->more.sibling);
	request_begin(ep, request);
	channel_flush(ep, peer);
}

uint64_t request_id(struct dvl_endpoint *ep, struct request *request)
{
	if (!request->more.id)
		request->more.id =
			UINT64_C(1) << 63 | ++ep->serial << ID_INDEX_BITS | request->index;
	return request->more.id;
}

struct request *request_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id)
{
	struct request *request = id ? request_at(ep, id % ID_INDEXES) : NULL;

	return request && request->more.id == id && request->peer == peer ? request : NULL;
}

/* QUEUES for a step that waits in none. */
static enum queue queue_of(enum step step)
{
	if (step < STEP_SEND || step > STEP_CHECK)
		return QUEUES;
	return step == STEP_SEND    ? QUEUE_MESSAGES
	       : step < STEP_CHOOSE ? QUEUE_PACKETS
				    : QUEUE_ZERO_COPY;
}

void request_step(struct dvl_endpoint *ep, struct request *request, enum step step)
{
	const enum queue from = queue_of(request->step), to = queue_of(step);

	request->step = step;
	if (from == to)
		return;
	if (from != QUEUES)
		list_remove(&request->link);
	if (to != QUEUES) {
		list_append(&request->peer->queues[to], &request->link);
		peer_attend(ep, request->peer);
	}
}

static int status_of(const struct request *request, int error)
{
	return !error && request->result.sent_len > request->result.len ? -EMSGSIZE : error;
}

void request_complete(struct dvl_endpoint *ep, struct request *request, int error)
{
	request->step = STEP_NONE;
	request->result.status = status_of(request, error);
	if (error && request->result.kind == DVL_SENT)
		request->result.flags = request->flags & HEADER_QUEUE;
	if (request->flags & REQUEST_INTERNAL || (request->flags & DVL_QUIET && !error))
		request_return(ep, request);
	else
		*request_report(ep, request) = request->result;
}

void request_detach(struct dvl_endpoint *ep, struct request *request, int error)
{
	struct request *double_;

	if (request->flags & REQUEST_INTERNAL || !requests_have_spare(ep))
		return;
	double_ = request_take(ep);
	double_->result = request->result;
	double_->flags = request->flags;
	request_complete(ep, double_, error);
	request_make_final(ep, request);
	request->flags |= REQUEST_INTERNAL;
	/* A receive has its bytes by now, and the caller may want to deregister them. */
	if (request->result.kind == DVL_RECEIVED) {
		transfer_free_pieces(request);
		for (; request->more.span_count; request->more.span_count--)
			region_release(request->more.spans[request->more.span_count - 1].region);
	}
}

void request_finish(struct dvl_endpoint *ep, struct request *request, int error)
{
	struct request_extras *more = &request->more;
	struct peer *peer = request->peer;

	/* A receive that only has to answer is whole, whatever becomes of its sender. */
	if (!more->error && request->step != STEP_ANSWER)
		more->error = error;
	error = more->error;
	if (dv_unlikely(error == -ECONNRESET) && request->flags & REQUEST_PENDING &&
	    request->step != STEP_DRAIN) {
		ep->flush_status = error;
		peer->flush_status = peer->parting ? 0 : error;
	}
	more->id = 0;
	if (more->packet)
		more->packet->parent = NULL;
	more->packet = NULL;
	request_make_final(ep, request);
	request_step(ep, request, STEP_DRAIN);
	if (more->in_flight)
		return;

	if (more->sibling.next)
		list_remove(&more->sibling);
	if (request->result.kind == DVL_RECEIVED)
		receive_ending(ep, request, error);
	if (request->flags & REQUEST_PENDING)
		request_end_pending(ep, peer);
	if (dv_unlikely(peer && peer->parting))
		peer_attend(ep, peer);
	release_extras(request);
	request_complete(ep, request, error);
}

void request_make_cancellable(struct dvl_endpoint *ep, struct request *request)
{
	request->flags |= REQUEST_CANCELLABLE;
	index_add(&ep->cancellable, &request->by_context, (uintptr_t)request->result.context, 0);
}

void request_make_final(struct dvl_endpoint *ep, struct request *request)
{
	if (dv_likely(!(request->flags & REQUEST_CANCELLABLE)))
		return;
	request->flags &= ~REQUEST_CANCELLABLE;
	index_remove(&ep->cancellable, &request->by_context);
}

int dvl_cancel(struct dvl_endpoint *ep, void *context)
{
	struct keyed *found = index_find(&ep->cancellable, (uintptr_t)context, 0);
	struct request *request = found ? CONTAINER_OF(found, struct request, by_context)
					: posted_find_recent(ep, context);

	if (!request)
		return refuse(-ENOENT, "no unmatched receive or unsent message has the context %p",
			      context);
	if (request->flags & REQUEST_PENDING)
		request_finish(ep, request, -ECANCELED);
	else
		posted_withdraw(ep, request, -ECANCELED);
	return 0;
}
