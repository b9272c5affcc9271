/* SPDX-License-Identifier: BSD-2-Clause */
/* The pool of requests, and what all their steps share. */
#include <lib/link/protocol/channel.h>

bool requests_grow(struct dvl_endpoint *ep)
{
	struct request *block = calloc(REQUEST_BLOCK, sizeof(*block));
	uint32_t number;

	if (!block || !table_add(&ep->request_blocks, block, ID_INDEXES / REQUEST_BLOCK, &number)) {
		free(block);
		return false;
	}
	for (uint32_t i = REQUEST_BLOCK; i--;) {
		block[i].index = number * REQUEST_BLOCK + i;
		request_return(ep, &block[i]);
	}
	return true;
}

static void release_extras(struct dvl_endpoint *ep, struct request *request)
{
	struct request_extras *more = &request->more;

	for (size_t i = 0; i < more->piece_count; i++)
		region_release(more->pieces[i].region);
	region_release(more->region);
	/* A caller who was told to retry may be asleep, and a quiet request gives no completion. */
	if (more->flags & REQUEST_PENDING && ep->pending-- == ep->attr.max_pending)
		ep->news = true;
	free(more->pieces);
	free(more->bounce);
	explicit_bzero(more, sizeof(*more)); /* a local peer may be reading the id */
	request->step = STEP_NONE;
}

void requests_free(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < request_count(ep); i++)
		release_extras(ep, request_at(ep, i));
	table_free(&ep->request_blocks, free);
}

struct request *request_new(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind,
			    void *context)
{
	struct request *request;

	if (!ep->spare && !requests_grow(ep))
		return NULL;
	request = request_take(ep);
	request->peer = peer;
	request->result =
		(struct dvl_completion){ .context = context, .kind = kind, .peer = peer->number };
	return request;
}

int request_start(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind, void *context,
		  const struct dvl_options *options, struct request **request)
{
	peer_use(ep, peer);
	if (peer->status)
		return peer_refusal(peer);
	if (ep->pending >= ep->attr.max_pending)
		return -EAGAIN;
	*request = request_new(ep, peer, kind, context);
	if (!*request)
		return refuse_memory();
	ep->pending++;
	(*request)->more.flags = options->flags | REQUEST_PENDING;
	(*request)->result.data = options->flags & DVL_DATA ? options->data : 0;
	return 0;
}

int request_discard(struct dvl_endpoint *ep, struct request *request)
{
	release_extras(ep, request);
	request_return(ep, request);
	return refuse_memory();
}

uint64_t request_id(struct dvl_endpoint *ep, struct request *request)
{
	if (!request->more.id)
		request->more.id = new_id(ep, request->index);
	return request->more.id;
}

struct request *request_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id)
{
	const uint32_t index = id % ID_INDEXES;
	struct request *request = id && index < request_count(ep) ? request_at(ep, index) : NULL;

	return request && request->more.id == id && request->peer == peer ? request : NULL;
}

static bool sends(enum step step)
{
	return step >= STEP_SEND && step <= STEP_SERVE;
}

void request_step(struct dvl_endpoint *ep, struct request *request, enum step step)
{
	if (sends(request->step) && !sends(step))
		list_remove(&request->entry.link);
	if (!sends(request->step) && sends(step)) {
		list_append(&request->peer->backlog, &request->entry.link);
		peer_attend(ep, request->peer);
	}
	request->step = step;
}

void request_finish(struct dvl_endpoint *ep, struct request *request, int error)
{
	struct request *parent = request->more.parent;
	struct dvl_completion *result = &request->result;
	const uint32_t flags = request->more.flags;

	if (request->step == STEP_POSTED)
		match_withdraw(ep, request);
	/*
	 * A receive that only has to answer is whole, unless it read a buffer that may be
	 * reused.
	 */
	if (!request->more.error && (request->step != STEP_ANSWER || request->more.pieces))
		request->more.error = error;
	error = request->more.error;
	request->more.id = 0;
	request_step(ep, request, STEP_DRAIN);
	if (request->more.in_flight)
		return;

	/* The peer may not know that the offer is void, so its key must stop working. */
	if (error && request->more.region)
		cache_forget(ep, request->more.region);
	release_extras(ep, request);
	result->status = !error && result->sent_len > result->len ? -EMSGSIZE : error;
	if (flags & REQUEST_INTERNAL || (flags & DVL_QUIET && !error))
		request_return(ep, request);
	else
		*request_report(ep, request) = *result;
	if (parent)
		upload_ended(ep, parent, error);
}

int dvl_cancel(struct dvl_endpoint *ep, void *context)
{
	for (uint32_t i = 0; i < request_count(ep); i++) {
		struct request *request = request_at(ep, i);

		if ((request->step == STEP_POSTED || request->step == STEP_SEND) &&
		    request->result.context == context) {
			request_finish(ep, request, -ECANCELED);
			return 0;
		}
	}
	return refuse(-ENOENT, "no unmatched receive or unsent message has the context %p",
		      context);
}
