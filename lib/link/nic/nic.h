/* SPDX-License-Identifier: BSD-2-Clause */
/* The NIC transport: set-up through verbs (rail.c), and traffic through the direct API (nic.c). */
#ifndef LINK_NIC_H
#define LINK_NIC_H

#include <dverbs/direct.h>

#include <lib/link/nic/devices.h>
#include <lib/link/protocol/request.h>

enum {
	MAX_INITIATORS = 64,
	MAX_REPOST_BATCH = 16,
	CQ_BATCH = 32,
	SIGNAL_PERIOD = 32,
	BUFFER_SIZE = 8512,    /* a packet, in whole cache lines */
	STRIPED_PACKET = 2048, /* from this length packets take turns on the rails */
};
static_assert(BUFFER_SIZE >= sizeof(struct wire_header) + MAX_BODY, "a packet fits its buffer");

/* A send queue. EFA has one for all peers; mlx5 a pool of DC initiators. */
struct initiator {
	struct dv_queues queues;
	struct rail *rail;
	struct route *owner; /* if dedicated. It keeps an idle one until another peer needs it */
	uint32_t in_flight;
	/* On mlx5 a completion speaks for all before it, so a stream asks for only a few. */
	uint64_t posted, silent_from;
	struct work *first_silent, *last_silent;
	bool closed; /* it takes nothing until it has drained */
	bool failed; /* and must then be reset */
	/* Whose writes may have left before the failure, though they are reported as flushed. */
	bool doubt_all;
	const struct peer *doubt_peer;
};

struct route {
	struct dv_peer to;
	struct initiator *initiator;
	struct rail *rail; /* NULL until it is open */
};

/* The first initiator owns the rail's CQ and receive queue. */
struct rail {
	struct initiator first;
	struct initiator *pool[MAX_INITIATORS];
	uint32_t pool_size, pool_limit;
	uint32_t lkey;
	uint32_t inline_limit;
	uint32_t used_count, repost_batch; /* receive buffers go back together */
	uint64_t used[MAX_REPOST_BATCH];
	uint8_t index;
	bool last;
	bool down;   /* new peers avoid it */
	bool doomed; /* its queues are beyond use, and will be destroyed */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct dv_peer self; /* mlx5 */
};

/* One request on a NIC, with a buffer of its own. */
struct work {
	struct work *next;
	struct peer *peer;
	const struct dv_peer *to;
	struct initiator *initiator; /* NULL while it is spare */
	struct request *request;     /* NULL for a packet */
	uint8_t *buffer;
	uint32_t len;
	uint64_t order; /* on its initiator */
	struct cursor start;
};

struct nic {
	struct work *spare;
	uint32_t rail_count;
	uint32_t max_rdma;
	uint8_t caps;
	bool is_mlx5;
	struct work *works;
	uint8_t *buffers; /* those of the works, then each rail's receives */
	size_t buffers_size;
	struct rail rails[MAX_RAILS];
	struct devices devices;
};

static inline uint8_t *work_body(const struct work *work)
{
	return work->buffer + sizeof(struct wire_header);
}

/* @cap is DV_CAN_READ or DV_CAN_WRITE. */
static inline bool nic_reaches(const struct peer *peer, const struct piece *piece, uint8_t cap)
{
	return peer->rails && peer->caps & cap && piece->key.flags & KEY_ON_NICS;
}

/* rail.c */
/* Leaves ep->nic NULL on a host that has none and need not. */
int nic_open(struct dvl_endpoint *ep);
void nic_close(struct dvl_endpoint *ep);
/* Destroys the queues, after which the NIC touches no buffer. */
void rail_stop(struct rail *rail);
/* Returns NULL if the pool cannot grow. */
struct initiator *rail_grow(struct dvl_endpoint *ep, struct rail *rail);
/* Names our rails, but for those that are down or, given a @peer, do not reach it. */
void nic_describe(const struct nic *nic, const struct peer *peer, struct wire_rail *rails,
		  uint32_t count);
/* Opens the routes that are not open yet, and sets peer->rails. */
void nic_connect(struct dvl_endpoint *ep, struct peer *peer, const struct wire_rail *rails,
		 uint32_t count);
void nic_disconnect(struct dvl_endpoint *ep, struct peer *peer);
/* Gives the used receive buffers back to the NIC. */
void rail_repost(struct rail *rail);
void nic_arm(struct dvl_endpoint *ep);

/* nic.c */
/* Returns NULL if the peer must wait for one. */
struct initiator *initiator_find(struct dvl_endpoint *ep, struct peer *peer, struct route *route);
void route_drop(struct peer *peer, uint32_t rail);
/* The peer must have a rail. */
struct route *nic_next_route(struct peer *peer);
/* Stages @len bytes at the request's cursor. Returns false if there is no room. */
bool nic_stage_rdma(struct dvl_endpoint *ep, struct request *request, uint32_t len, bool write);
void nic_ring(struct dvl_endpoint *ep, struct peer *peer);
/* Brings about a completion for each silent packet. Whoever waits for one must call it. */
void nic_break_silence(struct dvl_endpoint *ep);
/* Handles what dv_cq_poll() returned. */
void rail_take(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *done,
	       int count);
/* The same for one, then polls for more: a lone completion is cheaper to ask for. */
void rail_take_all(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *first,
		   int count);
/* Ends the requests of a doomed rail. Returns false if that was done before. */
__attribute__((cold)) bool rail_bury(struct dvl_endpoint *ep, struct rail *rail);
void nic_drain(struct dvl_endpoint *ep);
/* Acts on what the devices report of themselves. */
void nic_check(struct dvl_endpoint *ep);
__attribute__((cold)) void rail_doom(struct dvl_endpoint *ep, struct rail *rail, const char *why);

DV_ALWAYS_INLINE bool rail_poll(struct dvl_endpoint *ep, struct rail *rail)
{
	struct dv_completion first;
	const int count = dv_cq_poll(&rail->first.queues.cq, &first, 1);

	if (count)
		rail_take_all(ep, rail, &first, count);
	return count;
}

DV_ALWAYS_INLINE bool nic_poll(struct dvl_endpoint *ep)
{
	struct rail *rail = ep->nic->rails;
	bool worked = false;

	do
		worked |= dv_likely(!rail->doomed) ? rail_poll(ep, rail) : rail_bury(ep, rail);
	while (!rail++->last);
	return worked;
}

DV_ALWAYS_INLINE struct route *nic_route_for(struct peer *peer, size_t len)
{
	return dv_likely(len < STRIPED_PACKET) ? &peer->routes[__builtin_ctz(peer->rails)]
					       : nic_next_route(peer);
}

/* There must be a spare work. */
DV_ALWAYS_INLINE struct work *work_take(struct nic *nic, struct peer *peer,
					struct initiator *initiator)
{
	struct work *work = nic->spare;

	nic->spare = work->next;
	work->peer = peer;
	work->initiator = initiator;
	work->order = initiator->posted++;
	initiator->in_flight++;
	peer->in_flight++;
	return work;
}

/* Returns a work that is bound for the peer and must now be staged, or NULL. */
DV_ALWAYS_INLINE struct work *nic_reserve(struct dvl_endpoint *ep, struct peer *peer,
					  struct route *route)
{
	struct initiator *initiator = route->initiator;
	struct work *work = ep->nic->spare;

	if (dv_unlikely(!work))
		return NULL;
	if (dv_unlikely(!initiator || initiator->closed)) {
		initiator = initiator_find(ep, peer, route);
		if (!initiator)
			return NULL;
	}
	work->to = &route->to;
	return work_take(ep->nic, peer, initiator);
}

/* The last spare work is never silent, so that there will be one to break the silence with. */
DV_ALWAYS_INLINE bool keep_silent(const struct nic *nic, struct work *work)
{
	struct initiator *initiator = work->initiator;

	if (work->order < initiator->silent_from || !(work->order % SIGNAL_PERIOD) || !nic->spare)
		return false;
	work->next = NULL;
	if (initiator->first_silent)
		initiator->last_silent->next = work;
	else
		initiator->first_silent = work;
	initiator->last_silent = work;
	return true;
}

/* The packet stays in its buffer, also when sent inline, until we know that it arrived. */
DV_ALWAYS_INLINE void nic_send(struct dvl_endpoint *ep, struct work *work,
			       struct wire_header header, size_t body_len)
{
	struct dv_sq *sq = &work->initiator->queues.sq;
	struct rail *rail = work->initiator->rail;
	const struct dv_buf buf = { (uintptr_t)work->buffer, sizeof(header) + body_len,
				    rail->lkey };
	int err;

	*(struct wire_header *)work->buffer = header;
	work->len = body_len;
	if (buf.len > rail->inline_limit)
		err = dv_sq_send(sq, work->to, buf, (uintptr_t)work, 0);
	else if (keep_silent(ep->nic, work))
		err = dv_sq_send(sq, work->to, buf, (uintptr_t)work, DV_INLINE | DV_UNSIGNALED);
	else
		err = dv_sq_send(sq, work->to, buf, (uintptr_t)work, DV_INLINE);
	if (dv_unlikely(err))
		rail_doom(ep, rail, dv_last_error());
	dv_sq_ring(sq);
}

#endif
