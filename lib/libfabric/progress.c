/* SPDX-License-Identifier: BSD-2-Clause */
/* Operations, and the way of a completion from dvlink to a CQ and a counter. */
#include <stdio.h>

#include "endpoint.h"

enum {
	MAX_ROUNDS = 64, /* so that a busy peer cannot keep a call from returning */
};

/* Only the pages of operations that have been used are ever touched. */
bool operations_open(struct endpoint *ep)
{
	list_init(&ep->free_operations);
	list_init(&ep->receives);
	list_init(&ep->held);
	list_init(&ep->stalled);
	ep->polls_to_chores = POLLS_PER_CHORES;
	ep->operations = malloc(MAX_OPERATIONS * sizeof(struct operation));
	return ep->operations;
}

void operations_close(struct endpoint *ep)
{
	for (size_t i = 0; i < ep->operations_made; i++)
		free(ep->operations[i].state);
	free(ep->operations);
}

struct operation *operation_new(struct endpoint *ep, void *context, uint64_t flags)
{
	struct operation *op;

	if (!list_empty(&ep->free_operations)) {
		op = CONTAINER_OF(ep->free_operations.prev, struct operation, link);
		list_remove(&op->link);
	} else if (ep->operations_made < MAX_OPERATIONS) {
		op = &ep->operations[ep->operations_made++];
	} else {
		return NULL;
	}
	*op = (struct operation){ .on_done = operation_finish, .context = context, .flags = flags };
	list_init(&op->link);
	return op;
}

void operation_free(struct endpoint *ep, struct operation *op)
{
	free(op->state);
	op->state = NULL;
	list_move(&ep->free_operations, &op->link);
}

static struct counter *counter_for(const struct endpoint *ep, uint64_t flags)
{
	if (flags & (FI_SEND | FI_RECV))
		return ep->counters[flags & FI_SEND ? COUNT_SEND : COUNT_RECV];
	if (flags & (FI_READ | FI_WRITE))
		return ep->counters[flags & FI_READ ? COUNT_READ : COUNT_WRITE];
	return NULL;
}

/* Whether dvlink has given up a peer or a rail, and so has left a text about that. */
static bool is_peer_fault(int status)
{
	return status == -ECONNRESET || status == -EPROTO || status == -ETIMEDOUT ||
	       status == -EHOSTUNREACH;
}

static void add_detail(struct endpoint *ep, struct event *event, const struct dvl_completion *done)
{
	struct dvl_address sender;
	char *text;

	if (is_peer_fault(done->status) && *dvl_last_error() &&
	    asprintf(&text, "%s: %s", status_text(done->status), dvl_last_error()) >= 0)
		event->detail = text;
	if (done->status || !(ep->caps & FI_SOURCE_ERR) || event->source != FI_ADDR_NOTAVAIL ||
	    !(event->entry.flags & (FI_RECV | FI_REMOTE_WRITE)) ||
	    dvl_get_sender(ep->link, done, &sender))
		return;
	event->detail = malloc(sizeof(sender));
	if (event->detail) {
		memcpy(event->detail, &sender, sizeof(sender));
		event->status = -EADDRNOTAVAIL;
	}
}

void report_uncounted(struct endpoint *ep, void *context, uint64_t flags, void *place,
		      const struct dvl_completion *done)
{
	const bool incoming = flags & (FI_RECV | FI_REMOTE_WRITE | FI_MULTI_RECV);
	const bool moved = !done->status || done->status == -EMSGSIZE;
	struct cq *cq = incoming ? ep->rx.cq : ep->tx.cq;
	struct event event = { .entry = { .op_context = context,
					  .flags = flags & ~FI_COMPLETION,
					  .len = moved ? done->len : 0,
					  .buf = place,
					  .tag = flags & FI_TAGGED ? done->tag : 0 },
			       .source = FI_ADDR_NOTAVAIL,
			       .status = done->status };

	if (!cq || (!done->status && !(flags & FI_COMPLETION)))
		return;
	if (moved && flags & (FI_RECV | FI_REMOTE_WRITE)) {
		event.source = address_of(ep, done->peer);
		event.overflow = done->status ? done->sent_len - done->len : 0;
		if (done->flags & DVL_DATA) {
			event.entry.flags |= FI_REMOTE_CQ_DATA;
			event.entry.data = done->data;
		}
	}
	add_detail(ep, &event, done);
	cq_push(cq, &event);
}

void report(struct endpoint *ep, void *context, uint64_t flags, void *place,
	    const struct dvl_completion *done)
{
	struct counter *counter = counter_for(ep, flags);

	report_uncounted(ep, context, flags, place, done);
	if (counter)
		counter_count(counter, done->status);
}

void operation_finish(struct endpoint *ep, struct operation *op, const struct dvl_completion *done)
{
	report(ep, op->context, op->flags, NULL, done);
	operation_free(ep, op);
}

void operation_end(struct endpoint *ep, struct operation *op, int status)
{
	operation_finish(ep, op, &(struct dvl_completion){ .status = status });
}

int post_failed(struct endpoint *ep, void *context, uint64_t flags, int err)
{
	if (err == -EAGAIN)
		return -FI_EAGAIN;
	if (!is_peer_fault(err) && err != -EACCES)
		return reject_as_link(err);
	report(ep, context, flags, NULL, &(struct dvl_completion){ .status = err });
	return 0;
}

int operation_posted(struct endpoint *ep, struct operation *op, int err)
{
	if (!err)
		return 0;
	err = post_failed(ep, op->context, op->flags, err);
	operation_free(ep, op);
	return err;
}

/* One that has no operation. A signal's tag is the length of its write. */
static void dispatch_bare(struct endpoint *ep, const struct dvl_completion *done)
{
	const uint64_t kind = done->flags & DVL_UNTAGGED ? FI_MSG : FI_TAGGED;

	if (done->kind == DVL_SIGNALED) {
		struct dvl_completion write = *done;

		write.len = done->tag;
		report(ep, NULL, FI_RMA | FI_REMOTE_WRITE | FI_COMPLETION, NULL, &write);
	} else if (!(done->flags & DVL_CONTROL)) { /* its failure also ends the wait for a reply */
		report(ep, done->context,
		       kind | (done->kind == DVL_SENT ? FI_SEND : FI_RECV) | FI_COMPLETION, NULL,
		       done);
	}
}

static bool retry_stalled(struct endpoint *ep)
{
	bool moved = false;

	while (!list_empty(&ep->stalled)) {
		struct operation *op = CONTAINER_OF(ep->stalled.next, struct operation, link);

		list_remove(&op->link);
		list_init(&op->link);
		op->on_done(ep, op, NULL);
		if (ep->stalled.prev == &op->link)
			break;
		moved = true;
	}
	return moved;
}

/* Returns whether it may have started something that is already complete. */
static bool dispatch_once(struct endpoint *ep, const struct dvl_completion *done, int count)
{
	bool started = false;

	for (int i = 0; i < count; i++) {
		struct operation *op = done[i].context;

		if (done[i].kind == DVL_SIGNALED || !is_operation(ep, op)) {
			dispatch_bare(ep, &done[i]);
			continue;
		}
		started |= op->on_done != operation_finish;
		op->on_done(ep, op, &done[i]);
	}
	started |= retry_stalled(ep);
	return serve_held(ep) || started;
}

void endpoint_dispatch(struct endpoint *ep, const struct dvl_completion *done, int count)
{
	struct dvl_completion more[POLL_BATCH];

	ep->polls_to_chores = POLLS_PER_CHORES;
	for (int round = 0; dispatch_once(ep, done, count) && round < MAX_ROUNDS; round++) {
		count = dvl_poll(ep->link, more, POLL_BATCH);
		done = more;
	}
}

void endpoint_progress(struct endpoint *ep)
{
	struct dvl_completion done[POLL_BATCH];

	if (ep->enabled)
		endpoint_dispatch(ep, done, dvl_poll(ep->link, done, POLL_BATCH));
}
