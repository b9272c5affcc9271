/* SPDX-License-Identifier: BSD-2-Clause */
/* The NIC transport: set-up through verbs (rail.c), and traffic through the direct API (nic.c). */
#ifndef LINK_NIC_H
#define LINK_NIC_H

#include <dverbs/direct.h>

#include "request.h"

enum {
	MAX_INITIATORS = 64,
	BUFFER_SIZE = 8256,    /* a packet, in whole cache lines */
	STRIPED_PACKET = 2048, /* from this length packets take turns on the rails */
};
static_assert(BUFFER_SIZE >= sizeof(struct wire_header) + MAX_BODY, "a packet fits its buffer");

/* A send queue. EFA has one for all peers; mlx5 a pool of DC initiators. */
struct initiator {
	struct dv_queues queues;
	struct rail *rail;
	struct route *owner; /* if dedicated. It keeps an idle one until another peer needs it */
	uint32_t in_flight;
	bool closed; /* it takes nothing until it has drained */
	bool failed; /* and must then be reset */
	/* Whose writes may have left before the failure, though they are reported as flushed. */
	bool doubt_all;
	const struct peer *doubt_peer;
};

struct route {
	struct initiator *initiator;
	struct dv_peer to;
	bool open;
};

/* The first initiator owns the rail's CQ and receive queue. */
struct rail {
	struct initiator first;
	struct initiator *pool[MAX_INITIATORS];
	uint32_t pool_size, pool_limit;
	uint32_t lkey;
	uint32_t inline_limit;
	uint8_t index;
	bool down;   /* new peers avoid it */
	bool doomed; /* its queues are beyond use, and will be destroyed */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
};

/* One request on a NIC, with a buffer of its own. */
struct work {
	struct work *next;
	struct peer *peer;
	struct initiator *initiator; /* NULL while it is spare */
	struct request *request;     /* NULL for a packet */
	uint8_t *buffer;
	uint32_t len;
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
	struct rail rails[];
};

static inline bool rail_has_queues(const struct rail *rail)
{
	return rail->pool_size;
}

/* rail.c */
/* Leaves ep->nic NULL on a host that has none and need not. */
int nic_open(struct dvl_endpoint *ep);
void nic_close(struct dvl_endpoint *ep);
/* Destroys the queues, after which the NIC touches no buffer. */
void rail_stop(struct rail *rail);
/* Returns NULL if the pool cannot grow. */
struct initiator *rail_grow(struct dvl_endpoint *ep, struct rail *rail);
void nic_describe(const struct nic *nic, struct wire_hello *hello);
/* Opens the routes that are not open yet, and adds them to peer->rails. */
void nic_connect(struct dvl_endpoint *ep, struct peer *peer, const struct dv_address *addresses,
		 uint32_t count);
void nic_disconnect(struct dvl_endpoint *ep, struct peer *peer);
void nic_arm(struct dvl_endpoint *ep);

/* devices.c: opens the NICs that @names lists, or the nearest. Returns how many, or an errno. */
int devices_open(const char *names, struct ibv_context *contexts[MAX_RAILS]);

/* nic.c */
/* Returns NULL if the peer must wait for one. */
struct initiator *initiator_find(struct dvl_endpoint *ep, struct peer *peer, uint32_t rail);
uint32_t nic_next_rail(struct peer *peer);
/* Stages @len bytes at the request's cursor. Returns false if there is no room. */
bool nic_stage_rdma(struct dvl_endpoint *ep, struct request *request, uint32_t len, bool write);
void nic_ring(struct dvl_endpoint *ep, struct peer *peer);
bool nic_poll(struct dvl_endpoint *ep);
void nic_drain(struct dvl_endpoint *ep);
/* Acts on what the devices report of themselves. */
void nic_check(struct dvl_endpoint *ep);
__attribute__((cold)) void rail_doom(struct dvl_endpoint *ep, struct rail *rail, const char *why);

DV_ALWAYS_INLINE uint32_t nic_rail_for(struct peer *peer, size_t len)
{
	return dv_likely(len < STRIPED_PACKET) ? peer->home_rail : nic_next_rail(peer);
}

/* Returns a work that is bound for the peer and must now be staged, or NULL. */
DV_ALWAYS_INLINE struct work *nic_reserve(struct dvl_endpoint *ep, struct peer *peer, uint32_t rail)
{
	struct initiator *initiator = peer->routes[rail].initiator;
	struct work *work = ep->nic->spare;

	if (dv_unlikely(!work))
		return NULL;
	if (dv_unlikely(!initiator || initiator->closed)) {
		initiator = initiator_find(ep, peer, rail);
		if (!initiator)
			return NULL;
	}
	ep->nic->spare = work->next;
	work->peer = peer;
	work->initiator = initiator;
	initiator->in_flight++;
	peer->in_flight++;
	return work;
}

/* The packet stays in its buffer, also when sent inline, until we know that it arrived. */
DV_ALWAYS_INLINE void nic_send(struct dvl_endpoint *ep, struct work *work,
			       struct wire_header header, size_t body_len)
{
	struct dv_sq *sq = &work->initiator->queues.sq;
	struct rail *rail = work->initiator->rail;
	const struct dv_peer *to = &work->peer->routes[rail->index].to;
	const struct dv_buf buf = { (uintptr_t)work->buffer, sizeof(header) + body_len,
				    rail->lkey };
	int err;

	*(struct wire_header *)work->buffer = header;
	work->len = body_len;
	if (buf.len <= rail->inline_limit)
		err = dv_sq_send(sq, to, buf, (uintptr_t)work, DV_INLINE);
	else
		err = dv_sq_send(sq, to, buf, (uintptr_t)work, 0);
	if (dv_unlikely(err))
		rail_doom(ep, rail, dv_last_error());
	dv_sq_ring(sq);
}

#endif
