/* SPDX-License-Identifier: BSD-2-Clause */
/* A receive of any form: also peeking, claiming, discarding and cancelling. */
#include "endpoint.h"

/* What FI_CLAIM keeps in the program's struct fi_context between its two calls. */
struct claim {
	struct dvl_message *message;
	struct endpoint *owner; /* NULL once the message is taken */
};

static_assert(sizeof(struct claim) <= sizeof(struct fi_context), "a claim lies in an fi_context");

static void discarded(struct endpoint *ep, struct operation *op, const struct dvl_completion *done)
{
	struct dvl_completion whole = *done;

	if (done->status == -EMSGSIZE) {
		whole.status = 0;
		whole.len = done->sent_len;
	}
	report_uncounted(ep, op->context, op->flags, NULL, &whole);
	operation_free(ep, op);
}

static int take_claimed(struct endpoint *ep, struct operation *op, struct dvl_message *message,
			const struct buffers *buffers)
{
	if (buffers)
		return dvl_recvv_claimed(ep->link, message, buffers->at, buffers->count, op, NULL);
	op->on_done = discarded;
	return dvl_recv_claimed(ep->link, message, NULL, 0, op, NULL);
}

static int peek(struct endpoint *ep, dvl_peer peer, const struct fi_msg_tagged *message,
		uint64_t flags)
{
	const uint64_t entry_flags = FI_TAGGED | FI_RECV | FI_COMPLETION;
	const struct dvl_options options = { .ignore = message->ignore };
	struct dvl_completion found;
	struct dvl_message *claimed;
	struct operation *op;
	int err;

	/* A program may wait by peeking, and read nothing but the answers. */
	endpoint_progress(ep);
	op = operation_new(ep, message->context, entry_flags);
	if (!op)
		return -FI_EAGAIN;
	err = dvl_probe(ep->link, peer, message->tag, &found,
			flags & (FI_CLAIM | FI_DISCARD) ? &claimed : NULL, &options);
	if (err && err != -ENOMSG)
		return operation_posted(ep, op, err);
	if (!err && flags & FI_DISCARD)
		return operation_posted(ep, op, take_claimed(ep, op, claimed, NULL));
	operation_free(ep, op);
	if (!err && flags & FI_CLAIM)
		*(struct claim *)message->context = (struct claim){ claimed, ep };
	if (err)
		found = (struct dvl_completion){ .status = err, .tag = message->tag };
	found.len = found.sent_len;
	report_uncounted(ep, message->context, entry_flags, NULL, &found);
	return 0;
}

/* @buffers is NULL to discard it. */
static int receive_claimed(struct endpoint *ep, struct claim *claim, const struct buffers *buffers,
			   uint64_t entry_flags)
{
	struct operation *op;
	int err;

	if (claim->owner != ep)
		return reject(-FI_EINVAL, "the context holds no message claimed on this endpoint");
	op = operation_new(ep, claim, entry_flags);
	if (!op)
		return -FI_EAGAIN;
	err = take_claimed(ep, op, claim->message, buffers);
	if (!err)
		claim->owner = NULL;
	return operation_posted(ep, op, err);
}

static int receive_buffers(struct endpoint *ep, dvl_peer peer, const struct buffers *buffers,
			   const struct fi_msg_tagged *message, void *context, uint64_t flags)
{
	struct dvl_options options = { .flags = flags & FI_MSG ? DVL_UNTAGGED : 0,
				       .ignore = message->ignore };
	const struct dvl_local only = buffers->count ? buffers->at[0] : (struct dvl_local){ 0 };

	if (buffers->count > 1)
		return dvl_recvv(ep->link, peer, buffers->at, buffers->count, message->tag, context,
				 &options);
	options.region = only.region;
	return dvl_recv(ep->link, peer, only.addr, only.len, message->tag, context, &options);
}

static int receive(struct endpoint *ep, dvl_peer peer, const struct buffers *buffers,
		   const struct fi_msg_tagged *message, uint64_t flags)
{
	struct operation *op;
	int err;

	if (flags == (FI_TAGGED | FI_RECV | FI_COMPLETION) && !ep->counters[COUNT_RECV]) {
		err = receive_buffers(ep, peer, buffers, message, message->context, flags);
		return err ? post_failed(ep, message->context, flags, err) : 0;
	}
	op = operation_new(ep, message->context, flags);
	if (!op)
		return -FI_EAGAIN;
	op->peer = peer;
	if (flags & FI_MULTI_RECV || (flags & FI_MSG && !list_empty(&ep->held)))
		return hold_receive(ep, op, buffers);
	list_move(&ep->receives, &op->link);
	return operation_posted(ep, op, receive_buffers(ep, peer, buffers, message, op, flags));
}

static int check_flags(const struct fi_msg_tagged *message, uint64_t flags)
{
	const uint64_t how = flags & (FI_PEEK | FI_CLAIM);

	if (flags & FI_DISCARD && how != FI_PEEK && how != FI_CLAIM)
		return reject(-FI_EBADFLAGS, "FI_DISCARD goes with one of FI_PEEK and FI_CLAIM");
	if (flags & FI_CLAIM && !message->context)
		return reject(-FI_EINVAL, "FI_CLAIM needs a struct fi_context as the context");
	if (flags & FI_MULTI_RECV && message->iov_count != 1)
		return reject(-FI_EINVAL, "FI_MULTI_RECV takes one buffer, not %zu",
			      message->iov_count);
	return 0;
}

static int receive_locked(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	const uint64_t entry_flags =
		FI_RECV | (flags & (MESSAGE_CAPS | FI_COMPLETION | FI_MULTI_RECV));
	const bool claimed = (flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	dvl_peer peer = DVL_ANY_PEER;
	struct buffers buffers;
	int err =
		endpoint_check(ep, FI_RECV | (flags & MESSAGE_CAPS)) ?: check_flags(message, flags);

	buffers.count = buffers.len = 0;
	if (!err && !claimed && ep->caps & FI_DIRECTED_RECV && message->addr != FI_ADDR_UNSPEC)
		err = find_peer(ep, message->addr, &peer);
	if (!err && !(flags & (FI_PEEK | FI_DISCARD)))
		err = buffers_from_iov(&buffers, ep->domain, message->msg_iov, message->desc,
				       message->iov_count, true);
	if (err)
		return err;
	if (flags & FI_PEEK)
		return peek(ep, peer, message, flags);
	if (claimed)
		return receive_claimed(ep, message->context, flags & FI_DISCARD ? NULL : &buffers,
				       entry_flags);
	return receive(ep, peer, &buffers, message, entry_flags);
}

ssize_t post_receive(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	int err;

	domain_lock(ep->domain);
	err = receive_locked(ep, message, flags);
	domain_unlock(ep->domain);
	return err;
}

/* NULL names no operation: it is the context of every injected send. */
static int cancel_locked(struct endpoint *ep, void *context)
{
	if (!ep->enabled || !context)
		return -FI_ENOENT;
	if (!dvl_cancel(ep->link, context))
		return 0;
	LIST_FOR_EACH(op, &ep->receives, struct operation, link) {
		if (op->context == context && !dvl_cancel(ep->link, op)) {
			list_remove(&op->link);
			list_init(&op->link);
			return 0;
		}
	}
	LIST_FOR_EACH(op, &ep->held, struct operation, link) {
		if (op->context == context) {
			end_held(ep, op, -ECANCELED);
			return 0;
		}
	}
	return -FI_ENOENT;
}

ssize_t cancel_operation(struct fid *fid, void *context)
{
	struct endpoint *ep = (struct endpoint *)fid;
	int err;

	domain_lock(ep->domain);
	err = cancel_locked(ep, context);
	domain_unlock(ep->domain);
	return err;
}
