/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that receive and probe. fetch.c moves a message into its receive. */
#include <lib/link/protocol/channel.h>

DV_ALWAYS_INLINE struct pattern pattern_of(const struct peer *peer, uint64_t tag,
					   const struct dvl_options *options)
{
	/* Untagged messages all have the tag 0. */
	return (struct pattern){ source_of(peer, options->flags),
				 options->flags & DVL_UNTAGGED ? 0 : tag, ~options->ignore };
}

/* Returns 0 with the message, -ENOMSG, or why none will come. */
static int look_for(struct dvl_endpoint *ep, dvl_peer number, uint64_t tag,
		    const struct dvl_options *options, struct peer **peer,
		    struct dvl_message **message)
{
	const int err = number == DVL_ANY_PEER ? 0 : peer_of(ep, number, peer);

	if (err)
		return err;
	*message = unexpected_find(ep, pattern_of(*peer, tag, options));
	if (*message)
		return 0;
	return *peer && (*peer)->status ? peer_refusal(*peer) : -ENOMSG;
}

int dvl_probe(struct dvl_endpoint *ep, dvl_peer number, uint64_t tag, struct dvl_completion *found,
	      struct dvl_message **claim, const struct dvl_options *options)
{
	struct dvl_message *message = NULL;
	struct peer *peer = NULL;
	int err;

	progress(ep);
	err = check_options(&options, HEADER_QUEUE)
		      ?: look_for(ep, number, tag, options, &peer, &message);
	if (err && peer)
		peer_await(ep, peer);
	if (!message)
		return err;
	found->context = NULL;
	receive_describe(found, &message->envelope, SIZE_MAX);
	if (claim) {
		unexpected_claim(ep, message);
		*claim = message;
	}
	return 0;
}

/* One buffer of host memory that an eager message could fill needs neither list nor region. */
static bool is_plain(const struct dvl_local *spans, size_t count)
{
	return count == 1 &&
	       (!spans->region || (spans->len <= MAX_PAYLOAD && !region_is_device(spans->region)));
}

static int new_receive(struct dvl_endpoint *ep, const struct dvl_local *spans, size_t count,
		       void *context, struct request **out)
{
	struct request *receive;
	size_t len = 0;
	int err = check_list(spans, count);

	for (size_t i = 0; !err && i < count; i++) {
		err = check_buffer(ep, &spans[i], true);
		if (__builtin_add_overflow(len, spans[i].len, &len))
			len = SIZE_MAX;
	}
	if (err)
		return err;
	if (!requests_have_spare(ep))
		return refuse_memory();
	receive = request_take(ep);
	receive->result.context = context;
	receive->peer = NULL;
	receive->len = len;
	receive->flags = is_plain(spans, count) ? 0 : REQUEST_SPANS;
	receive->buffer = receive->flags ? NULL : spans->addr;
	if (receive->flags && !request_keep_spans(receive, spans, count)) {
		request_discard(ep, receive);
		return refuse_memory();
	}
	*out = receive;
	return 0;
}

static void take_message(struct dvl_endpoint *ep, struct request *receive,
			 struct dvl_message *message)
{
	struct peer *peer = message->envelope.peer;

	if (message->rescue) {
		receive_describe(&receive->result, &message->envelope, receive->len);
		message->rescue->heir = receive;
	} else {
		receive_deliver(ep, receive, &message->envelope);
	}
	unexpected_free(ep, message);
	if (!list_empty(&peer->attention))
		channel_flush(ep, peer);
}

int dvl_recvv_claimed(struct dvl_endpoint *ep, struct dvl_message *message,
		      const struct dvl_local *spans, size_t count, void *context,
		      const struct dvl_options *options)
{
	struct request *receive = NULL;
	const int err = check_options(&options, HEADER_QUEUE)
				?: new_receive(ep, spans, count, context, &receive);

	if (receive)
		take_message(ep, receive, message);
	return err;
}

int dvl_recv_claimed(struct dvl_endpoint *ep, struct dvl_message *message, void *buf, size_t len,
		     void *context, const struct dvl_options *options)
{
	const struct dvl_local span = { buf, len, options ? options->region : NULL };

	return dvl_recvv_claimed(ep, message, &span, 1, context, options);
}

int dvl_recvv(struct dvl_endpoint *ep, dvl_peer number, const struct dvl_local *spans, size_t count,
	      uint64_t tag, void *context, const struct dvl_options *options)
{
	struct dvl_message *message = NULL;
	struct request *receive = NULL;
	struct peer *peer = NULL;
	int err = check_options(&options, HEADER_QUEUE)
			  ?: look_for(ep, number, tag, options, &peer, &message);

	if (!err || err == -ENOMSG)
		err = new_receive(ep, spans, count, context, &receive);
	if (!receive)
		return err;
	if (message)
		take_message(ep, receive, message);
	else
		posted_add(ep, receive, pattern_of(peer, tag, options));
	return 0;
}

/* The first vacant request holds the rest of dvl_recv()'s arguments. */
static __attribute__((noinline)) int receive_any(struct dvl_endpoint *ep, dvl_peer number,
						 const struct dvl_options *options)
{
	const struct request *vacant = ep->posted->vacant;

	return dvl_recvv(ep, number,
			 &(struct dvl_local){ vacant->buffer, vacant->len, options->region }, 1,
			 vacant->result.tag, vacant->result.context, options);
}

static __attribute__((noinline)) int post_with_room(struct dvl_endpoint *ep)
{
	if (!posted_make_room(ep, ep->posted))
		return refuse_memory();
	ep->posted->vacant = next_in_ring(ep->posted->vacant);
	return 0;
}

DV_ALWAYS_INLINE int post_vacant(struct dvl_endpoint *ep, struct request *receive)
{
	if (dv_unlikely(!posted_has_room(ep->posted)))
		return post_with_room(ep);
	ep->posted->vacant = next_in_ring(receive);
	return 0;
}

static __attribute__((noinline)) int post_with_options(struct dvl_endpoint *ep, dvl_peer number,
						       const struct dvl_options *options)
{
	struct request *receive = ep->posted->vacant;

	if (options->flags & ~DVL_UNTAGGED ||
	    (options->region &&
	     (receive->len > MAX_PAYLOAD ||
	      !region_is_plain(ep, options->region, receive->buffer, receive->len, true))))
		return receive_any(ep, number, options);
	if (options->flags) {
		receive->source |= DVL_UNTAGGED;
		receive->result.tag = 0;
	}
	return post_vacant(ep, receive);
}

/* The usual case of dvl_recvv(): one buffer that is_plain(), and no message to look at. */
int dvl_recv(struct dvl_endpoint *ep, dvl_peer number, void *buf, size_t len, uint64_t tag,
	     void *context, const struct dvl_options *options)
{
	struct request *receive = ep->posted->vacant;
	const struct peer *peer;

	receive->result.context = context;
	receive->result.tag = tag;
	receive->buffer = buf;
	receive->len = len;
	options = options_or_none(options);
	peer = table_get(&ep->numbered, number);
	if (dv_unlikely(peer ? peer->status : number != DVL_ANY_PEER))
		return receive_any(ep, number, options);
	receive->source = source_of(peer, 0);
	receive->mask = ~options->ignore;
	if (dv_unlikely((dv_unlikely(!buf) && len) || ep->unexpected.count))
		return receive_any(ep, number, options);
	if (dv_unlikely(options->flags | (uintptr_t)options->region))
		return post_with_options(ep, number, options);
	return post_vacant(ep, receive);
}
