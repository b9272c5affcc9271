/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shares send queues and buffers among peers, so that those which have died or stopped cannot keep
 * them from the others.
 *
 * A peer may take from a pool while it holds less than is left, so each that gets stuck takes at
 * most half. Beyond that, a reserve lets each peer have a little. A peer that must wait is served
 * again by its own completions or, if it expects none, from a list in which all take turns.
 */
#include <lib/link/protocol/channel.h>

enum {
	/* An initiator that has drained no further for this long is taken to be stuck. */
	STUCK_NS = 2000000,
	TIMED_SLEEP_NS = 500000,
};

static int32_t wait_in(struct dvl_endpoint *ep, struct peer *peer, struct list *waiters)
{
	if (list_empty(&peer->in_waiters))
		list_append(waiters, &peer->in_waiters);
	want_clock(ep);
	return 0;
}

static bool has_turn(const struct nic *nic, const struct peer *peer, const struct list *waiters)
{
	return list_empty(waiters) || nic->served == peer;
}

/* How many a peer may take that holds @held of the pool, and @own of those for this purpose. */
static int32_t pool_room(struct dvl_endpoint *ep, struct peer *peer, struct pool *pool,
			 int32_t held, int32_t own, int32_t quota)
{
	const int32_t room =
		MAX((pool->free - held + 1) / 2, MIN(quota - own, pool->free + pool->reserve));

	if (room > 0 && has_turn(ep->nic, peer, &pool->waiters))
		return room;
	return own ? 0 : wait_in(ep, peer, &pool->waiters);
}

void initiator_disown(struct nic *nic, struct initiator *initiator)
{
	if (initiator->owner)
		initiator->owner->initiator = &nic->none;
	initiator->owner = NULL;
}

/* Opens an initiator again if it has drained. Returns whether it is idle and can be used. */
static bool reopen(struct dvl_endpoint *ep, struct initiator *initiator)
{
	if (initiator->in_flight)
		return false;
	if (initiator->failed && dv_sq_reset(&initiator->queues.sq)) {
		rail_break(ep, initiator->rail, dv_last_error());
		return false;
	}
	initiator->failed = initiator->doubt_all = false;
	initiator->doubt_peer = NULL;
	initiator->limit = initiator->depth;
	initiator->drained_ns = 0;
	return true;
}

/* Owners must let go when others wait, or a busy one would keep its initiator for ever. */
static uint32_t close_and_count_moving(struct rail *rail)
{
	const uint64_t now = now_ns();
	uint32_t moving = 0;

	for (uint32_t i = 0; i < rail->pool_size; i++) {
		struct initiator *initiator = rail->pool[i];

		if (!initiator->drained_ns || initiator->in_flight != initiator->drained_to) {
			initiator->drained_ns = now;
			initiator->drained_to = initiator->in_flight;
		}
		initiator->limit = 0;
		moving += now - initiator->drained_ns < STUCK_NS;
	}
	return moving;
}

/* A dead peer keeps its initiator until the NIC gives up, so stuck ones are replaced meanwhile. */
static struct initiator *find_dedicated(struct dvl_endpoint *ep, struct rail *rail)
{
	const uint32_t usual = ep->attr.max_initiators ?: USUAL_INITIATORS;

	/* One that needs no reset first. */
	for (int failed = 0; failed < 2; failed++)
		for (uint32_t i = 0; i < rail->pool_size; i++)
			if (rail->pool[i]->failed == failed && reopen(ep, rail->pool[i]))
				return rail->pool[i];
	if (ep->nic->broken & 1 << rail->index)
		return NULL;
	if (rail->pool_size < least(usual, rail->pool_limit) ||
	    close_and_count_moving(rail) < usual)
		return rail_grow(ep, rail);
	return NULL;
}

static int32_t dedicated_room(struct dvl_endpoint *ep, struct peer *peer, struct path *path)
{
	struct initiator *initiator = path->initiator;
	struct rail *rail = path->rail;

	if (initiator->in_flight)
		return 0;
	initiator = has_turn(ep->nic, peer, &rail->waiters) ? find_dedicated(ep, rail) : NULL;
	if (!initiator)
		return wait_in(ep, peer, &rail->waiters);
	initiator_disown(ep->nic, path->initiator);
	initiator_disown(ep->nic, initiator);
	initiator->owner = path;
	path->initiator = initiator;
	return initiator->limit;
}

static int32_t shared_room(struct dvl_endpoint *ep, struct peer *peer, struct path *path)
{
	struct rail *rail = path->rail;
	struct initiator *initiator;

	while (peer->index % rail->pool_limit >= rail->pool_size)
		rail_grow(ep, rail);
	initiator = path->initiator = rail->pool[peer->index % rail->pool_limit];
	if (!initiator->limit)
		reopen(ep, initiator);
	if (initiator->in_flight < initiator->limit)
		return initiator->limit - initiator->in_flight;
	return wait_in(ep, peer, &rail->waiters);
}

int32_t nic_room(struct dvl_endpoint *ep, struct peer *peer, struct path *path, int32_t own)
{
	struct nic *nic = ep->nic;
	const int32_t in_pool = pool_room(ep, peer, &nic->shorts, peer->in_flight, own, nic->quota);
	int32_t in_queue = path->initiator->limit - path->initiator->in_flight;

	if (!in_pool || nic->broken & 1 << path->rail->index || !requests_have_spare(ep))
		return 0;
	if (in_queue <= 0)
		in_queue = !nic->is_mlx5 || ep->attr.flags & DVL_SHARED_INITIATORS
				   ? shared_room(ep, peer, path)
				   : dedicated_room(ep, peer, path);
	return MIN(in_pool, in_queue);
}

uint8_t *nic_take_buffer(struct dvl_endpoint *ep, struct peer *peer, size_t size)
{
	struct pool *longs = &ep->nic->longs;

	if (size <= SHORT_BUFFER)
		return pool_take(&ep->nic->shorts);
	if (!pool_room(ep, peer, longs, peer->long_buffers, peer->long_buffers, 1))
		return NULL;
	longs->free--;
	peer->long_buffers++;
	return pool_take(longs);
}

static uint8_t *reserve(struct dvl_endpoint *ep, struct peer *peer, struct path *path, size_t len)
{
	const struct nic *nic = ep->nic;
	const bool room = (ep->spare && list_empty(&nic->shorts.waiters) &&
			   nic_has_room(nic, peer, path->initiator)) ||
			  nic_room(ep, peer, path, peer->in_flight - peer->rdma_in_flight);
	uint8_t *buffer = room ? nic_take_buffer(ep, peer, sizeof(struct wire_header) + len) : NULL;

	if (buffer)
		count_in_flight(ep->nic, peer, path->initiator, 1);
	return buffer;
}

struct request *nic_reserve_packet(struct dvl_endpoint *ep, struct peer *peer, struct path *path,
				   size_t len)
{
	uint8_t *buffer = reserve(ep, peer, path, len);
	struct request *post = buffer ? request_take(ep) : NULL;

	if (post) {
		post->peer = peer;
		post->initiator = path->initiator;
		post->buffer = buffer;
		post->len = len;
	}
	return post;
}

bool nic_reserve_again(struct dvl_endpoint *ep, struct request *packet, struct path *path)
{
	uint8_t *buffer = reserve(ep, packet->peer, path, packet->len);

	if (buffer) {
		packet->buffer = buffer;
		packet->initiator = path->initiator;
	}
	return buffer;
}

void nic_send(struct dvl_endpoint *ep, struct request *packet, const struct path *path)
{
	struct initiator *initiator = packet->initiator;
	struct dv_sq *sq = &initiator->queues.sq;
	const struct dv_buf buf = { (uintptr_t)packet->buffer,
				    sizeof(struct wire_header) + packet->len, initiator->lkey };

	packet->path = path;
	if (buf.len <= ep->nic->inline_limit
		    ? dv_sq_send(sq, &path->to, buf, (uintptr_t)packet, DV_INLINE)
		    : dv_sq_send(sq, &path->to, buf, (uintptr_t)packet, 0))
		rail_break(ep, initiator->rail, dv_last_error());
	else
		dv_sq_ring(sq);
}

/* One that gets nothing stays first. One that gets something and wants more goes to the back. */
static bool serve_list(struct dvl_endpoint *ep, struct list *waiters)
{
	bool worked = false;

	while (!list_empty(waiters)) {
		struct peer *peer = CONTAINER_OF(waiters->next, struct peer, in_waiters);
		const int32_t before = peer->in_flight;

		list_leave(&peer->in_waiters);
		ep->nic->served = peer;
		channel_flush(ep, peer);
		ep->nic->served = NULL;
		if (peer->in_flight == before && waiters->prev == &peer->in_waiters) {
			list_remove(&peer->in_waiters);
			list_append(waiters->next, &peer->in_waiters);
			break;
		}
		worked |= peer->in_flight != before;
	}
	return worked;
}

bool nic_serve_waiters(struct dvl_endpoint *ep)
{
	struct nic *nic = ep->nic;
	bool worked = serve_list(ep, &nic->shorts.waiters);

	worked |= serve_list(ep, &nic->longs.waiters);
	for (uint32_t i = 0; i < nic->rail_count; i++)
		worked |= serve_list(ep, &nic->rails[i].waiters);
	return worked;
}

uint64_t nic_next_look(const struct dvl_endpoint *ep)
{
	if (ep->nic->timed)
		return now_ns() + TIMED_SLEEP_NS;
	for (const struct rail *rail = ep->rails; rail; rail = rail->next)
		if (!list_empty(&rail->waiters) && rail->pool_size < rail->pool_limit)
			return now_ns() + STUCK_NS;
	return NEVER;
}
