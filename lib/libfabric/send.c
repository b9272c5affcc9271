/* SPDX-License-Identifier: BSD-2-Clause */
/* A send of any form. */
#include "endpoint.h"

/*
 * An unmatched message counts as delivered once the peer has buffered it. Only FI_MATCH_COMPLETE
 * waits for a receive.
 */
uint32_t send_flags_of(uint64_t flags)
{
	uint32_t ours =
		(flags & FI_MSG ? DVL_UNTAGGED : 0) | (flags & FI_REMOTE_CQ_DATA ? DVL_DATA : 0) |
		(flags & FI_INJECT ? DVL_INJECT : 0) | (flags & FI_COMPLETION ? 0 : DVL_QUIET);

	if ((flags & (FI_INJECT | FI_COMPLETION)) == FI_INJECT)
		ours |= INJECTED;
	if (flags & FI_MATCH_COMPLETE)
		return ours | DVL_DELIVERED;
	return flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE) ? ours | DVL_ARRIVED : ours;
}

static int send_buffers(struct endpoint *ep, dvl_peer peer, const struct buffers *buffers,
			const struct fi_msg_tagged *message, void *context, uint64_t flags)
{
	struct dvl_options options = { .flags = send_flags_of(flags), .data = message->data };
	const struct dvl_local only = buffers->count ? buffers->at[0] : (struct dvl_local){ 0 };

	if (buffers->count > 1)
		return dvl_sendv(ep->link, peer, buffers->at, buffers->count, message->tag, context,
				 &options);
	options.region = only.region;
	return dvl_send(ep->link, peer, only.addr, only.len, message->tag, context, &options);
}

static int send_locked(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	const uint64_t entry_flags = FI_SEND | (flags & (MESSAGE_CAPS | FI_COMPLETION));
	struct buffers buffers;
	struct operation *op;
	dvl_peer peer;
	int err = endpoint_check(ep, FI_SEND | (flags & MESSAGE_CAPS))
			  ?: find_peer(ep, message->addr, &peer)
			  ?: buffers_from_iov(&buffers, ep->domain, message->msg_iov, message->desc,
					      message->iov_count, false);

	if (err)
		return err;
	if (flags & FI_INJECT && buffers.len > INJECT_SIZE)
		return reject(-FI_EMSGSIZE, "%zu bytes are injected, and inject_size is %d",
			      buffers.len, INJECT_SIZE);
	if (!ep->counters[COUNT_SEND] && (flags & FI_TAGGED || !(flags & FI_COMPLETION))) {
		err = send_buffers(ep, peer, &buffers, message, message->context, flags);
		return err ? post_failed(ep, message->context, entry_flags, err) : 0;
	}
	op = operation_new(ep, message->context, entry_flags);
	if (!op)
		return -FI_EAGAIN;
	return operation_posted(
		ep, op, send_buffers(ep, peer, &buffers, message, op, flags | FI_COMPLETION));
}

ssize_t post_send(struct endpoint *ep, const struct fi_msg_tagged *message, uint64_t flags)
{
	int err;

	domain_lock(ep->domain);
	err = send_locked(ep, message, flags);
	domain_unlock(ep->domain);
	return err;
}
