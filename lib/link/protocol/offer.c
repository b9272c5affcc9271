/* SPDX-License-Identifier: BSD-2-Clause */
/* The sender's half of a message that is offered, for the receiver to fetch once it has matched. */
#include <lib/link/protocol/channel.h>

enum {
	MAX_ERRNO = 4095,
};

size_t offer_most_parts(const struct dvl_endpoint *ep)
{
	return least(MAX_PARTS,
		     (ep->max_payload - sizeof(struct wire_offer)) / sizeof(struct wire_key));
}

static bool is_readable(const struct dvl_region *region)
{
	return region && region->key.flags & DVL_ALLOW_GET;
}

/*
 * Registers the buffers that NICs cannot read yet, if that is worth it. Device memory leaves no
 * choice, since then the whole message must go by RDMA.
 */
static void register_spans(struct dvl_endpoint *ep, struct request *send)
{
	const struct peer *peer = send->peer;
	const bool must = send->flags & REQUEST_DEVICE;

	if (!(peer->caps & DV_CAN_READ) || !peer->rails || (peer->shm && !must))
		return;
	for (size_t i = 0; i < send->more.span_count; i++) {
		struct dvl_local *span = &send->more.spans[i];
		struct dvl_region *region;

		if (is_readable(span->region))
			continue;
		region = region_for_transfer(ep, span->addr, span->len, DVL_ALLOW_GET, peer->rails,
					     must);
		if (!region)
			return;
		region_release(span->region);
		span->region = region;
	}
}

/* Returns how many @parts there are. One without rails is for a local reader, or for packets. */
static size_t describe_parts(struct dvl_endpoint *ep, struct request *send,
			     struct wire_offer *offer, struct wire_key *parts)
{
	if (send->more.span_count > offer_most_parts(ep)) {
		*parts = key_of_part(ep, &(struct dvl_local){ .len = send->result.len });
		return 1;
	}
	/* Once, also if the packet has to wait. */
	if (!(send->flags & REQUEST_OFFERED))
		register_spans(ep, send);
	send->flags |= REQUEST_OFFERED;
	offer->flags = send->peer->shm ? OFFER_LOCAL : 0;
	for (size_t i = 0; i < send->more.span_count; i++) {
		struct dvl_local span = send->more.spans[i];

		if (!is_readable(span.region))
			span.region = NULL;
		if (span.region && span.region->kind != REGION_TRANSIENT)
			offer->flags |= OFFER_LASTING;
		parts[i] = key_of_part(ep, &span);
	}
	return send->more.span_count;
}

bool offer_send(struct dvl_endpoint *ep, struct request *send)
{
	struct peer *peer = send->peer;
	struct wire_key parts[MAX_PARTS];
	struct wire_offer offer = { .id = request_id(ep, send),
				    .len = send->result.len,
				    .status_index = peer->index % STATUS_WORDS };
	struct outgoing out = { .type = PACKET_OFFER,
				.flags = send->flags & (HEADER_SHOWN | DVL_INJECT),
				.tag = send->result.tag,
				.data = send->result.data,
				.prefix = &offer,
				.prefix_len = sizeof(offer),
				.payload = parts };

	if (!channel_has_credit(peer))
		return false;
	out.len = describe_parts(ep, send, &offer, parts) * sizeof(*parts);
	offer.status = ep->nic ? ep->nic->status[offer.status_index] : 0;
	if (!channel_send(ep, peer, &out))
		return false;
	send->flags |= REQUEST_OFFERED;
	request_make_final(ep, send);
	request_step(ep, send, STEP_AWAIT_DONE);
	return true;
}

struct request *offer_find(struct dvl_endpoint *ep, const struct peer *peer, uint64_t id)
{
	struct request *send = request_find(ep, peer, id);

	return send && send->flags & REQUEST_OFFERED && send->step == STEP_AWAIT_DONE ? send : NULL;
}

/*
 * A transient registration goes with its send, which stops a NIC's read. A lasting one does not, so
 * its reader checks our counter afterwards. A local reader checks the lane, and is waited for.
 */
void offers_withdraw(struct dvl_endpoint *ep, struct peer *peer, bool injected_too)
{
	bool any = false;

	LIST_FOR_EACH(request, &peer->requests, struct request, more.sibling)
		any |= request->flags & REQUEST_OFFERED;
	if (!any)
		return;
	if (ep->nic)
		atomic_fetch_add(&ep->nic->status[peer->index % STATUS_WORDS], 1);
	if (peer->shm)
		shm_withdraw(ep, peer, injected_too);
}

int on_help(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	const struct request *send = offer_find(ep, peer, packet->header.tag);
	struct wire_help help;

	if (!packet_take(packet, &help, sizeof(help)))
		return -EPROTO;
	if (!send || send->more.span_count != 1 || send->flags & REQUEST_DEVICE)
		return 0;
	if (!within(help.offset, help.len, 0, send->result.len))
		return -EPROTO;
	shm_help(ep, peer, &help, send->more.spans->addr);
	return 0;
}

/* One for a request that has ended is no fault: a get ends at its first refusal, for one. */
int on_done(struct dvl_endpoint *ep, struct peer *peer, struct packet *packet)
{
	struct request *request = request_find(ep, peer, packet->header.tag);
	const int error = -(int)least(packet->header.data, MAX_ERRNO);

	if (packet->header.data > MAX_ERRNO)
		return -EPROTO;
	switch (request ? request->step : STEP_NONE) {
	case STEP_NONE:
		return 0;
	case STEP_AWAIT_DONE:
		request_finish(ep, request, error);
		return 0;
	case STEP_PULL:
	case STEP_AWAIT_PULLS:
		if (!request->more.pulls)
			return -EPROTO;
		put_pulled(ep, request, error);
		return 0;
	case STEP_GET:
	case STEP_AWAIT_DATA:
	case STEP_AWAIT_CONFIRM:
		if (!error)
			return -EPROTO;
		request->more.error = error;
		transfer_moved(ep, request);
		return 0;
	default:
		return error ? 0 : -EPROTO;
	}
}
