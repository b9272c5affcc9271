/* SPDX-License-Identifier: BSD-2-Clause */
/* Notices rails that go down, hang or break, and those that come back. */
#include <lib/link/protocol/channel.h>

/* Peers are told, and so need not wait for a timeout. New ones learn it from our address. */
static void update_working(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic;
	const uint8_t all = (1 << nic->rail_count) - 1, before = nic->working;
	struct wire_rail rails[MAX_RAILS];

	nic->working = all & ~(ep->domain->down | nic->hung | nic->broken);
	if (nic->working != before) {
		nic_describe(nic, rails);
		address_pack(&ep->address, rails, nic->working);
	}
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (!peer || !peer->paths)
			continue;
		paths_avoid(ep, peer, (before & ~nic->working) | nic->hung | nic->broken, 0);
		if (peer->state == SESSION_OPEN && nic->working != before)
			peer_owe(ep, peer, OWES_GREETING);
	}
}

void rail_break(struct dvl_endpoint *ep, struct rail *rail, const char *why)
{
	if (ep->nic->broken & 1 << rail->index)
		return;
	leave_error(EIO, "gave up %s: %s", rail_name(ep, rail->index), why);
	ep->nic->broken |= 1 << rail->index;
	for (uint32_t i = 0; i < rail->pool_size; i++)
		rail->pool[i]->limit = 0;
	want_clock(ep);
}

void nic_stop_broken(struct dvl_endpoint *ep)
{
	FOR_EACH_BIT(i, ep->nic->broken & ~ep->nic->stopped) {
		struct rail *rail = &ep->nic->rails[i];

		rail_drain(ep, rail);
		rail_stop(ep, rail);
		update_working(ep);
		rail_end_requests(ep, rail);
	}
}

/* A bare header from the rail to itself. It has a buffer and a place in the queue of its own. */
static void ping(struct dvl_endpoint *ep, struct rail *rail)
{
	struct request *post = requests_have_spare(ep) ? request_take(ep) : NULL;

	if (!post)
		return;
	post->step = POST_PING;
	post->flags = REQUEST_INTERNAL;
	post->initiator = &rail->first;
	post->buffer = pool_take(&ep->nic->shorts);
	post->len = 0;
	*post_header(post) =
		(struct wire_header){ .word = (uint32_t)NO_INDEX << HEADER_INDEX_SHIFT |
					      PACKET_NOTICE << HEADER_TYPE_SHIFT };
	rail->ping_ns = now_ns();
	nic_send(ep, post, &(struct path){ .to = rail->self });
}

void rail_ping_ended(struct dvl_endpoint *ep, struct rail *rail, bool answered)
{
	rail->ping_ns = 0;
	if (answered && ep->nic->hung & 1 << rail->index) {
		ep->nic->hung &= ~(1 << rail->index);
		update_working(ep);
	}
}

/* A reset takes our buffers back from the device, and keeps the address that peers have. */
static void reset_hung(struct dvl_endpoint *ep, struct rail *rail)
{
	leave_error(ETIMEDOUT, "%s has completed nothing for %u ms", rail_name(ep, rail->index),
		    ep->attr.timeout_ms);
	if (dv_sq_reset(&rail->first.queues.sq)) {
		rail_break(ep, rail, "it hangs, and cannot be reset");
		return;
	}
	ep->nic->hung |= 1 << rail->index;
	update_working(ep);
	rail_end_requests(ep, rail);
	rail_post_receives(ep->nic, rail);
}

/*
 * An EFA that hangs raises no event. Requests that do not complete prove nothing, as a stopped peer
 * can hold them, so the rail is then asked to reach itself.
 */
static void watch_for_hang(struct dvl_endpoint *ep, struct rail *rail)
{
	const bool hung = ep->nic->hung & 1 << rail->index;

	if (rail->ping_ns) {
		rail_drain(ep, rail);
		if (rail->ping_ns && rail->heard)
			rail->ping_ns = now_ns();
		else if (rail->ping_ns && !hung &&
			 now_ns() - rail->ping_ns >= ep->attr.timeout_ms * NS_PER_MS)
			reset_hung(ep, rail);
	} else if (hung || (rail->first.in_flight && !rail->heard)) {
		ping(ep, rail);
	}
	rail->heard = false;
}

void nic_check_rails(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic;

	domain_read_events(ep->domain);
	FOR_EACH_BIT(i, ep->domain->broken)
		rail_break(ep, &nic->rails[i], "the device has failed");
	for (struct rail *rail = ep->rails; rail && !nic->is_mlx5; rail = rail->next)
		if (!(nic->broken & 1 << rail->index))
			watch_for_hang(ep, rail);
	if (nic->working !=
	    (((1 << nic->rail_count) - 1) & ~(ep->domain->down | nic->hung | nic->broken)))
		update_working(ep);
}
