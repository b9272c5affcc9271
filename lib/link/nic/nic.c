/* SPDX-License-Identifier: BSD-2-Clause */
/* Initiators, RDMA, completions, and what to do when they fail. */
#include <lib/link/protocol/channel.h>

enum {
	STREAK = 16,	       /* requests after which an owner is taken to stay */
	NO_PACKET = INT32_MAX, /* as the length of a work */
};

static void disown(struct initiator *initiator)
{
	if (initiator->owner)
		initiator->owner->initiator = NULL;
	initiator->owner = NULL;
}

void route_drop(struct peer *peer, uint32_t rail)
{
	if (peer->routes[rail].initiator)
		disown(peer->routes[rail].initiator);
	peer->routes[rail].initiator = NULL;
	peer->rails &= ~(1 << rail);
}

static struct initiator *find_dedicated(struct dvl_endpoint *ep, struct rail *rail)
{
	struct initiator *fresh;

	for (uint32_t i = 0; i < rail->pool_size; i++)
		if (!rail->pool[i]->in_flight && !rail->pool[i]->closed)
			return rail->pool[i];
	fresh = rail_grow(ep, rail);
	/* Owners must let go, or a busy one would keep its initiator for ever. */
	for (uint32_t i = 0; !fresh && i < rail->pool_size; i++)
		rail->pool[i]->closed = true;
	return fresh;
}

struct initiator *initiator_find(struct dvl_endpoint *ep, struct peer *peer, struct route *route)
{
	struct rail *rail = route->rail;

	if (route->initiator)
		return NULL;
	if (!ep->nic->is_mlx5 || ep->attr.flags & DVL_SHARED_INITIATORS) {
		while (peer->index % rail->pool_limit >= rail->pool_size)
			rail_grow(ep, rail);
		route->initiator = rail->pool[peer->index % rail->pool_limit];
		return route->initiator->closed ? NULL : route->initiator;
	}
	route->initiator = find_dedicated(ep, rail);
	if (route->initiator) {
		disown(route->initiator);
		route->initiator->owner = route;
		route->initiator->silent_from = route->initiator->posted + STREAK;
	}
	return route->initiator;
}

static void reopen(struct dvl_endpoint *ep, struct initiator *initiator)
{
	if (initiator->rail->doomed)
		return;
	if (initiator->failed && dv_sq_reset(&initiator->queues.sq)) {
		rail_doom(ep, initiator->rail, dv_last_error());
		return;
	}
	disown(initiator);
	initiator->closed = initiator->failed = initiator->doubt_all = false;
	initiator->doubt_peer = NULL;
}

struct route *nic_next_route(struct peer *peer)
{
	const uint32_t later = peer->rails & -(2U << peer->last_rail);

	peer->last_rail = __builtin_ctz(later ?: peer->rails);
	return &peer->routes[peer->last_rail];
}

/* An empty write to ourselves, which completes whatever has become of the peer. */
static void break_silence(struct dvl_endpoint *ep, struct initiator *initiator)
{
	struct work *work;

	if (!initiator->first_silent || initiator->last_silent->order + 1 != initiator->posted ||
	    initiator->failed || !ep->nic->spare)
		return;
	work = work_take(ep->nic, initiator->last_silent->peer, initiator);
	work->len = NO_PACKET;
	if (dv_sq_write(&initiator->queues.sq, &initiator->rail->self, (struct dv_buf){ 0 },
			(struct dv_remote){ 0 }, (uintptr_t)work, 0))
		rail_doom(ep, initiator->rail, dv_last_error());
	dv_sq_ring(&initiator->queues.sq);
}

void nic_break_silence(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; ep->nic && ep->nic->is_mlx5 && i < ep->nic->rail_count; i++)
		for (uint32_t j = 0; j < ep->nic->rails[i].pool_size; j++)
			break_silence(ep, ep->nic->rails[i].pool[j]);
}

bool nic_stage_rdma(struct dvl_endpoint *ep, struct request *request, uint32_t len, bool write)
{
	const struct cursor at = request->more.out;
	const struct piece *piece = &request->more.pieces[at.piece];
	struct peer *peer = request->peer;
	const uint32_t last_rail = peer->last_rail;
	struct route *route = nic_next_route(peer);
	struct rail *rail = route->rail;
	const struct dv_remote remote = { piece->remote + at.offset, piece->key.rkey[rail->index] };
	struct dv_buf local = { (uintptr_t)piece->local + at.offset, len, rail->lkey };
	struct work *work = NULL;
	struct dv_sq *sq;

	/* A peer that has stopped answering must not hold all the works until they time out. */
	if (peer->in_flight <= ep->attr.send_depth / 2)
		work = nic_reserve(ep, peer, route);
	if (!work) {
		peer->last_rail = last_rail;
		return false;
	}
	peer->chunks++;
	work->request = request;
	work->start = at;
	work->len = len;
	if (piece->region)
		local.lkey = piece->region->mr[rail->index]->lkey;
	else
		local.addr = (uintptr_t)work->buffer;
	if (!piece->region && write)
		memcpy(work->buffer, piece->local + at.offset, len);
	sq = &work->initiator->queues.sq;
	if (write ? dv_sq_write(sq, work->to, local, remote, (uintptr_t)work, 0)
		  : dv_sq_read(sq, work->to, local, remote, (uintptr_t)work, 0))
		rail_doom(ep, rail, dv_last_error());
	return true;
}

void nic_ring(struct dvl_endpoint *ep, struct peer *peer)
{
	for (uint32_t i = 0; peer->routes && i < ep->nic->rail_count; i++)
		if (peer->routes[i].initiator)
			dv_sq_ring(&peer->routes[i].initiator->queues.sq);
}

static void lose_rail(struct dvl_endpoint *ep, struct peer *peer, const struct rail *rail,
		      const char *why)
{
	if (!(peer->rails & 1 << rail->index))
		return;
	route_drop(peer, rail->index);
	if (!peer->rails && !peer->shm)
		peer_give_up(ep, peer, -ECONNRESET, why);
	else if (peer->number != DVL_UNKNOWN_PEER)
		leave_error(EIO, "dropped %s for peer %u: %s",
			    ibv_get_device_name(rail->context->device), peer->number, why);
}

/* With @spare_last, a peer that has no other rail keeps trying this one. */
static void everyone_loses(struct dvl_endpoint *ep, struct rail *rail, bool spare_last,
			   const char *why)
{
	rail->down = true;
	for (uint32_t i = 0; i < ep->indexed.count; i++) {
		struct peer *peer = ep->indexed.items[i];

		if (peer && peer->routes && !(spare_last && peer->rails == 1 << rail->index))
			lose_rail(ep, peer, rail, why);
	}
}

void rail_doom(struct dvl_endpoint *ep, struct rail *rail, const char *why)
{
	rail->doomed = true;
	everyone_loses(ep, rail, false, why);
}

DV_ALWAYS_INLINE void retire(struct dvl_endpoint *ep, struct work *work)
{
	struct initiator *initiator = work->initiator;

	work->peer->in_flight--;
	work->initiator = NULL;
	work->next = ep->nic->spare;
	ep->nic->spare = work;
	if (!--initiator->in_flight && dv_unlikely(initiator->closed))
		reopen(ep, initiator);
}

/* Whatever became of @reported, the silent packets before it have arrived. */
static void retire_silent(struct dvl_endpoint *ep, const struct work *reported)
{
	struct initiator *initiator = reported->initiator;

	for (struct work *work;
	     (work = initiator->first_silent) && work->order <= reported->order;) {
		initiator->first_silent = work->next;
		if (work != reported)
			retire(ep, work);
	}
}

/* -EAGAIN if it did not arrive and may be tried again; -ETIMEDOUT if it may have, or still may. */
static int outcome_of(const struct work *work, int status)
{
	const struct initiator *initiator = work->initiator;

	switch (status) {
	case IBV_WC_SUCCESS:
		return 0;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return -EAGAIN;
	case IBV_WC_REM_ACCESS_ERR:
		return work->request ? -EACCES : -ETIMEDOUT;
	case IBV_WC_LOC_PROT_ERR:
		return work->request ? -EFAULT : -ETIMEDOUT;
	case IBV_WC_WR_FLUSH_ERR:
		if (initiator->failed && !initiator->doubt_all &&
		    initiator->doubt_peer != work->peer)
			return -EAGAIN;
		return -ETIMEDOUT;
	default:
		return -ETIMEDOUT;
	}
}

static void chunk_ended(struct dvl_endpoint *ep, struct work *work, int outcome)
{
	struct request *request = work->request;
	const struct piece *piece = &request->more.pieces[work->start.piece];
	const bool write = request->result.kind == DVL_PUT;

	/* Nothing fences a write that is lost on its way, so only a read is tried again. */
	if (outcome == -ETIMEDOUT)
		outcome = work->peer->status ?: write ? -ETIMEDOUT : -EAGAIN;
	else if (!outcome && piece->region)
		ep->counters.direct_bytes += work->len;
	else if (!outcome && !write)
		memcpy(piece->local + work->start.offset, work->buffer, work->len);
	work->peer->chunks--;
	work->request = NULL;
	transfer_chunk_ended(ep, request, work->start, outcome);
}

static __attribute__((noinline)) void work_ended(struct dvl_endpoint *ep, struct work *work,
						 int status, int vendor)
{
	struct initiator *initiator = work->initiator;
	const int outcome = outcome_of(work, status);
	const bool mlx5 = ep->nic->is_mlx5;

	/* A DC initiator stops at its first failure, and flushes the rest, whoever it was for. */
	if (status && mlx5 && !initiator->failed) {
		initiator->failed = initiator->closed = true;
		initiator->doubt_all = status == IBV_WC_WR_FLUSH_ERR;
		initiator->doubt_peer = outcome == -ETIMEDOUT ? work->peer : NULL;
	}
	if (outcome == -ETIMEDOUT)
		lose_rail(ep, work->peer, initiator->rail,
			  dv_explain(mlx5 ? DV_NIC_MLX5 : DV_NIC_EFA, status, vendor));
	if (work->request) {
		chunk_ended(ep, work, outcome);
	} else if (work->len != NO_PACKET) {
		const struct packet packet = { *(struct wire_header *)work->buffer, work_body(work),
					       work->len };

		channel_bounced(ep, work->peer, &packet, status == IBV_WC_RNR_RETRY_EXC_ERR);
	}
	retire(ep, work);
}

DV_ALWAYS_INLINE void packet_arrived(struct dvl_endpoint *ep, struct rail *rail,
				     const struct dv_completion *done)
{
	const uint8_t *buffer = (const uint8_t *)(uintptr_t)done->id;
	const struct wire_header *header = (const void *)buffer;
	const size_t len = done->len - sizeof(*header);

	if (dv_likely(!done->status && done->kind == DV_RECEIVED && len <= MAX_BODY))
		channel_arrived(ep, header, buffer + sizeof(*header), len);
	else if (done->status == IBV_WC_WR_FLUSH_ERR)
		rail_doom(ep, rail, "its receive queue has failed");
	else
		ep->counters.rejected_packets++;
	rail->used[rail->used_count++] = done->id;
	if (rail->used_count == rail->repost_batch)
		rail_repost(rail);
}

DV_ALWAYS_INLINE void take_completion(struct dvl_endpoint *ep, struct rail *rail,
				      const struct dv_completion *done)
{
	struct work *work = (struct work *)(uintptr_t)done->id;

	if (done->kind != DV_SENT) {
		packet_arrived(ep, rail, done);
		return;
	}
	if (work->initiator->first_silent)
		retire_silent(ep, work);
	if (dv_likely(!done->status && !work->request))
		retire(ep, work);
	else
		work_ended(ep, work, done->status, done->vendor);
}

void rail_take(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *done,
	       int count)
{
	if (dv_unlikely(count < 0))
		rail_doom(ep, rail, dv_last_error());
	while (count-- > 0)
		take_completion(ep, rail, done++);
}

void rail_take_all(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *first,
		   int count)
{
	struct dv_completion rest[CQ_BATCH];

	if (dv_likely(count > 0)) {
		take_completion(ep, rail, first);
		count = dv_cq_poll(&rail->first.queues.cq, rest, CQ_BATCH);
	}
	if (count)
		rail_take(ep, rail, rest, count);
}

static void drain_rail(struct dvl_endpoint *ep, struct rail *rail)
{
	uint32_t turns = (ep->attr.recv_depth + ep->attr.send_depth) / CQ_BATCH + 1;

	while (turns-- && rail_poll(ep, rail))
		continue;
}

bool rail_bury(struct dvl_endpoint *ep, struct rail *rail)
{
	if (!rail->pool_size)
		return false;
	drain_rail(ep, rail);
	rail_stop(rail);
	for (uint32_t i = 0; i < ep->attr.send_depth; i++) {
		struct work *work = &ep->nic->works[i];

		if (work->initiator && work->initiator->rail == rail)
			work_ended(ep, work, IBV_WC_FATAL_ERR, 0);
	}
	return true;
}

void nic_drain(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < ep->nic->rail_count; i++)
		if (ep->nic->rails[i].pool_size)
			drain_rail(ep, &ep->nic->rails[i]);
}

void nic_check(struct dvl_endpoint *ep)
{
	nic_break_silence(ep);
	for (uint32_t i = 0; i < ep->nic->rail_count; i++) {
		struct rail *rail = &ep->nic->rails[i];
		struct ibv_async_event event;

		while (!rail->doomed && !ibv_get_async_event(rail->context, &event)) {
			const enum ibv_event_type type = event.event_type;

			ibv_ack_async_event(&event);
			if (type == IBV_EVENT_PORT_ACTIVE)
				rail->down = false;
			else if (type == IBV_EVENT_PORT_ERR)
				everyone_loses(ep, rail, true, ibv_event_type_str(type));
			else if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR ||
				 type == IBV_EVENT_SRQ_ERR)
				rail_doom(ep, rail, ibv_event_type_str(type));
		}
	}
}
