/* SPDX-License-Identifier: BSD-2-Clause */
/* The pool of requests, and what all their steps share. */
#include "request.h"

#include "match.h"
#include "memory.h"
#include "peer.h"
#include "protocol.h"

enum {
	INDEX_BITS = 24
};

bool requests_grow(struct dvl_endpoint *ep)
{
	struct request *block = calloc(REQUEST_BLOCK, sizeof(*block));
	uint32_t number;

	if (!block ||
	    !table_append(&ep->request_blocks, block, (1 << INDEX_BITS) / REQUEST_BLOCK, &number)) {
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
		region_release(ep, more->pieces[i].region);
	region_release(ep, more->region);
	if (more->flags & REQUEST_PENDING)
		ep->pending--;
	free(more->pieces);
	free(more->bounce);
	explicit_bzero(more, sizeof(*more)); /* a local peer may be reading the id */
	request->step = STEP_NONE;
}

void requests_free(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < request_count(ep); i++)
		release_extras(ep, request_at(ep, i));
	for (uint32_t i = 0; i < ep->request_blocks.count; i++)
		free(ep->request_blocks.items[i]);
	free(ep->request_blocks.items);
}

struct request *request_new(struct dvl_endpoint *ep, struct peer *peer, enum dvl_kind kind,
			    void *context)
{
	struct request *request;

	if (!ep->spare && !requests_grow(ep))
		return NULL;
	request = request_take(ep);
	request->peer = peer;
	request->result = (struct dvl_completion){ .context = context,
						   .kind = kind,
						   .peer = peer ? peer->number : DVL_ANY_PEER };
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

void request_discard(struct dvl_endpoint *ep, struct request *request)
{
	release_extras(ep, request);
	request_return(ep, request);
}

uint64_t request_id(struct dvl_endpoint *ep, struct request *request)
{
	if (!request->more.id)
		request->more.id = UINT64_C(1) << 63 | ++ep->serial << INDEX_BITS | request->index;
	return request->more.id;
}

struct request *request_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id)
{
	const uint32_t index = id & ((1 << INDEX_BITS) - 1);
	struct request *request = id && index < request_count(ep) ? request_at(ep, index) : NULL;

	return request && request->more.id == id && request->peer == peer ? request : NULL;
}

void request_queue(struct dvl_endpoint *ep, struct request *request, enum step step)
{
	request->step = step;
	if (!(request->more.flags & REQUEST_QUEUED))
		list_append(&request->peer->backlog, &request->entry.link);
	request->more.flags |= REQUEST_QUEUED;
	peer_attend(ep, request->peer);
}

void request_park(struct request *request, enum step step)
{
	request->step = step;
	if (request->more.flags & REQUEST_QUEUED)
		list_remove(&request->entry.link);
	request->more.flags &= ~REQUEST_QUEUED;
}

bool request_advance(struct dvl_endpoint *ep, struct request *request)
{
	static bool (*const steps[])(struct dvl_endpoint *, struct request *) = {
		[STEP_EAGER] = step_eager, [STEP_OFFER] = step_offer,	[STEP_PULL] = step_pull,
		[STEP_PUSH] = step_push,   [STEP_ANSWER] = step_answer, [STEP_CHOOSE] = step_choose,
		[STEP_RDMA] = step_rdma,   [STEP_PUT] = step_put,	[STEP_SEAL] = step_seal,
		[STEP_GET] = step_get,	   [STEP_SERVE] = step_serve,
	};

	return steps[request->step](ep, request);
}

void request_finish(struct dvl_endpoint *ep, struct request *request, int error)
{
	struct request *parent = request->more.parent;
	struct dvl_completion *result = &request->result;
	const uint32_t flags = request->more.flags;

	if (request->step == STEP_POSTED) {
		match_unpost(&ep->matchers[result->flags & DVL_UNTAGGED], request);
		result->len = result->sent_len = result->data = 0;
	}
	/* A receive that only had to answer has its bytes, whatever became of the sender. */
	if (!request->more.error && request->step != STEP_ANSWER)
		request->more.error = error;
	error = request->more.error;
	request->more.id = 0;
	request_park(request, STEP_DRAIN);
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
		list_append(&ep->done, &request->entry.link);
	if (parent)
		upload_ended(ep, parent, error);
}

int check_options(const struct dvl_options **options, uint32_t allowed)
{
	static const struct dvl_options none;

	if (!*options)
		*options = &none;
	if ((*options)->flags & ~allowed)
		return refuse(EINVAL, "flags %#x do not apply to this call, which takes %#x",
			      (*options)->flags & ~allowed, allowed);
	return 0;
}

int dvl_cancel(struct dvl_endpoint *ep, void *context)
{
	for (uint32_t i = 0; i < request_count(ep); i++) {
		struct request *request = request_at(ep, i);

		if (request->step >= STEP_POSTED && request->step <= STEP_OFFER &&
		    request->result.context == context) {
			request_finish(ep, request, -ECANCELED);
			return 0;
		}
	}
	return refuse(ENOENT, "no unmatched receive or unsent message has the context %p", context);
}
