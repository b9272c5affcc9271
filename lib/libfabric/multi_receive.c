/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_MULTI_RECV. A message's place depends on the lengths of those before it, so dvlink gets no
 * receive for such a buffer. We probe for each message, and claim it into its place. Untagged
 * receives that are posted later must not overtake the buffer, and so are served in the same way.
 */
#include "endpoint.h"

struct held {
	struct buffers buffers;
	size_t min_free; /* the option, as it was at the time of posting */
	size_t used;
	size_t arriving; /* messages that have a place, and are not complete */
	bool closed;
	int status; /* why it was closed */
};

static const struct dvl_options untagged = { .flags = DVL_UNTAGGED };

int hold_receive(struct endpoint *ep, struct operation *op, const struct buffers *buffers)
{
	struct held *held = calloc(1, sizeof(*held));

	if (!held) {
		operation_free(ep, op);
		return reject_memory();
	}
	memcpy(held->buffers.at, buffers->at, buffers->count * sizeof(*buffers->at));
	held->buffers.count = buffers->count;
	held->buffers.len = buffers->len;
	held->min_free = MAX(ep->min_multi_recv, 1);
	op->state = held;
	list_move(&ep->held, &op->link);
	return 0;
}

static void stop_holding(struct operation *op)
{
	((struct held *)op->state)->closed = true;
	list_remove(&op->link);
	list_init(&op->link);
}

/* The buffer goes back with an entry of its own, which has no message. */
static void release_if_idle(struct endpoint *ep, struct operation *op)
{
	const struct held *held = op->state;

	if (!held->closed || held->arriving)
		return;
	op->flags = held->status ? op->flags : FI_MULTI_RECV | FI_COMPLETION;
	operation_end(ep, op, held->status);
}

void end_held(struct endpoint *ep, struct operation *op, int status)
{
	((struct held *)op->state)->status = status;
	stop_holding(op);
	release_if_idle(ep, op);
}

/* Messages may complete in any order, and the last to do so gives the buffer back. */
static void message_placed(struct endpoint *ep, struct operation *part,
			   const struct dvl_completion *done)
{
	struct operation *op = part->parent;
	struct held *held = op->state;
	const bool last = !--held->arriving && held->closed && !held->status && !done->status;

	report(ep, op->context, last ? op->flags | FI_COMPLETION : op->flags & ~FI_MULTI_RECV,
	       part->place, done);
	operation_free(ep, part);
	if (last)
		operation_free(ep, op);
	else
		release_if_idle(ep, op);
}

static int claim_into(struct endpoint *ep, dvl_peer peer, const struct dvl_local *buffers,
		      size_t count, struct operation *op)
{
	struct dvl_completion found;
	struct dvl_message *message;

	return dvl_probe(ep->link, peer, 0, &found, &message, &untagged)
		       ?: dvl_recvv_claimed(ep->link, message, buffers, count, op, NULL);
}

/* A message that does not fit waits for the next buffer, unless this one is still empty. */
static int place_next(struct endpoint *ep, struct operation *op, size_t len)
{
	struct held *held = op->state;
	struct dvl_local place = held->buffers.at[0];
	struct operation *part;
	int err;

	if (held->used && len > place.len - held->used) {
		end_held(ep, op, 0);
		return 0;
	}
	part = operation_new(ep, NULL, 0);
	if (!part)
		return -EAGAIN;
	place.addr = (void *)((uintptr_t)place.addr + held->used);
	place.len = MIN(len, place.len - held->used);
	part->on_done = message_placed;
	part->parent = op;
	part->place = place.addr;
	err = claim_into(ep, op->peer, &place, place.len > 0, part);
	if (err) {
		operation_free(ep, part);
		return err;
	}
	held->arriving++;
	held->used += place.len;
	if (held->buffers.len - held->used < held->min_free)
		stop_holding(op);
	return 0;
}

/* A probe makes progress, so its find may have come since an earlier receive looked for it. */
static bool is_for_earlier(struct endpoint *ep, const struct operation *finder, dvl_peer sender)
{
	LIST_FOR_EACH(op, &ep->held, struct operation, link)
		if (op == finder || op->peer == sender)
			return op != finder;
	return false;
}

/* Gives a message of @len bytes, which waits for it, to @op. */
static int serve_one(struct endpoint *ep, struct operation *op, size_t len)
{
	const struct held *held = op->state;
	int err;

	if (op->flags & FI_MULTI_RECV)
		return place_next(ep, op, len);
	err = claim_into(ep, op->peer, held->buffers.at, held->buffers.count, op);
	if (!err)
		stop_holding(op);
	return err;
}

bool serve_held(struct endpoint *ep)
{
	struct list *passed = &ep->held; /* the last receive for which nothing waits */
	int served = 0;

	while (passed->next != &ep->held && served < POLL_BATCH) {
		struct operation *op = CONTAINER_OF(passed->next, struct operation, link);
		struct dvl_completion found;
		int err = dvl_probe(ep->link, op->peer, 0, &found, NULL, &untagged);

		if (!err && is_for_earlier(ep, op, found.peer)) {
			passed = &ep->held;
			continue;
		}
		err = err ?: serve_one(ep, op, found.sent_len);
		if (err == -EAGAIN || (err == -ENOMSG && op->peer == DVL_ANY_PEER))
			break;
		if (err == -ENOMSG) {
			passed = &op->link;
			continue;
		}
		if (err)
			end_held(ep, op, err);
		served++;
	}
	return served;
}
