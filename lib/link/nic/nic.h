/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The NIC transport, on the direct API: set-up (open.c), the ways to a peer (path.c), sharing the
 * queues and buffers among peers (room.c), RDMA (rdma.c), completions (poll.c), and rails that fail
 * (health.c).
 */
#ifndef LINK_NIC_H
#define LINK_NIC_H

#include <dverbs/direct.h>

#include <lib/link/memory/memory.h>

enum {
	PATH_TRIES = 4,
	USUAL_INITIATORS = 8,
	MAX_INITIATORS = 128,
	MAX_REPOST_BATCH = 16,
	CQ_BATCH = 32, /* completions that a poll takes before it frees their entries */
	/* Inline packets leave a descriptor at its usual size: one block on EFA, two for DC. */
	EFA_INLINE = 32,
	MLX5_INLINE = 60,
	SHORT_BUFFER = 128,
	SHORT_BODY = SHORT_BUFFER - sizeof(struct wire_header),
	LONG_BUFFER = 8576,	/* any packet, in whole cache lines */
	STRIPED_PACKET = 2048,	/* from this length packets take turns on the rails */
	MIN_STRIPE = 32 * 1024, /* no read or write is cut shorter to share it among them */
	/* In the id of an RDMA request whose success is implied by the last of its run. */
	NOT_LAST = 1,
};
static_assert(LONG_BUFFER >= sizeof(struct wire_header) + MAX_BODY, "a packet fits its buffer");

/* A send queue. EFA has one for all peers; mlx5 a pool of DC initiators. */
struct initiator {
	int32_t in_flight;
	int32_t limit; /* its depth, or 0 while it must drain */
	uint32_t lkey; /* of the send buffers */
	struct rail *rail;
	struct dv_queues queues;
	struct path *owner; /* if dedicated. It keeps an idle one until another peer needs it */
	int32_t depth;
	bool failed; /* it must be reset once it has drained */
	/* Whose writes may have left before the failure, though they are reported as flushed. */
	bool doubt_all;
	const struct peer *doubt_peer;
	/* When it was last seen to drain, and how far. */
	uint64_t drained_ns;
	int32_t drained_to;
};

/* The way to one peer over one rail. path.c says how rails are paired. */
struct path {
	struct initiator *initiator; /* never NULL, but perhaps one that has no room */
	struct dv_peer to;
	struct rail *rail; /* NULL until it is open */
	uint8_t failures;  /* in a row */
	bool probing;
	bool absent; /* the peer's NIC says that it has no such queue */
};

/* The first initiator owns the rail's CQ and receive queue. */
struct rail {
	struct initiator first;
	struct rail *next;		    /* that is polled */
	const struct dv_qp_entry *receiver; /* where the CQ knows the receive queue */
	uint32_t recv_lkey;
	uint32_t until_doorbell, repost_batch; /* in receive buffers that have gone back */
	uint8_t index;
	bool heard;	     /* a completion, since the last check */
	struct list waiters; /* peers, for an initiator */
	struct initiator *pool[MAX_INITIATORS];
	uint32_t pool_size, pool_limit;
	uint8_t *recv_buffers;
	struct ibv_mr *send_mr, *recv_mr;
	struct dv_address address;
	struct dv_peer self; /* EFA */
	uint64_t ping_ns;    /* when the ping left that is still under way, or 0 */
};

/* Free buffers, each of which starts with a pointer to the next. */
struct pool {
	void *next;
	int32_t free;	 /* beyond the reserve, so it may be negative */
	int32_t reserve; /* for peers that have next to nothing under way */
	struct list waiters;
};

struct nic {
	/* Its count is that of all requests, also of those that need no buffer or a long one. */
	struct pool shorts;
	struct pool longs;
	uint32_t inline_limit;
	uint32_t rail_count;
	uint32_t max_rdma;
	size_t max_unstriped; /* the lesser of that and MIN_STRIPE */
	int32_t quota;	      /* the requests that a peer may take from the reserve */
	bool is_mlx5;
	bool flushes_puts; /* all of them: see needs_flush() */
	bool timed;	   /* its CQs give no events, so a sleeper wakes by the clock */
	/* Masks of rails. */
	uint8_t working;
	uint8_t hung;		   /* it completed nothing, and was reset */
	uint8_t broken;		   /* for good */
	uint8_t stopped;	   /* its queues are destroyed */
	const struct peer *served; /* the waiter whose turn it is */
	uint32_t send_depth, recv_depth, long_count, spare_initiators;
	uint8_t *buffers; /* the status words, short ones, long ones, then each rail's receives */
	size_t buffers_size;
	uint8_t *first_long;
	_Atomic uint64_t *status;
	struct dvl_region *status_region;
	struct initiator none; /* it never has room */
	struct rail rails[MAX_RAILS];
};

static inline struct wire_header *post_header(const struct request *post)
{
	return (struct wire_header *)post->buffer;
}

static inline uint8_t *post_body(const struct request *post)
{
	return post->buffer + sizeof(struct wire_header);
}

static inline const char *rail_name(const struct dvl_endpoint *ep, uint32_t rail)
{
	return ibv_get_device_name(ep->domain->devices.list[rail].context->device);
}

/* open.c */
int nic_open(struct dvl_endpoint *ep);
/* Destroys the queues, after which no NIC touches a buffer for us. */
void nic_stop(struct dvl_endpoint *ep);
void rail_stop(struct dvl_endpoint *ep, struct rail *rail);
void nic_close(struct dvl_endpoint *ep);
/* Returns NULL if the pool cannot grow. */
struct initiator *rail_grow(struct dvl_endpoint *ep, struct rail *rail);
void rail_post_receives(const struct nic *nic, struct rail *rail);
void nic_describe(const struct nic *nic, struct wire_rail rails[MAX_RAILS]);
/* The Q_Key or DC key of the endpoint with that id. */
uint32_t queue_key_of(uint64_t id);

/* path.c */
/* At the start of a session. Leaves peer->paths NULL, and a text, if none can be opened. */
void paths_open(struct dvl_endpoint *ep, struct peer *peer,
		const struct wire_rail rails[MAX_RAILS]);
void paths_close(struct dvl_endpoint *ep, struct peer *peer);
void paths_describe(const struct dvl_endpoint *ep, const struct peer *peer,
		    struct wire_greeting *greeting);
void paths_hear(struct dvl_endpoint *ep, struct peer *peer, const struct wire_greeting *greeting);
/* Stops using the paths over those rails of @ours and of @theirs, until a probe gets through. */
void paths_avoid(struct dvl_endpoint *ep, struct peer *peer, uint8_t ours, uint8_t theirs);
/* Makes the failed paths due for a probe, and sends the probes that are due. */
void paths_retry(struct dvl_endpoint *ep, struct peer *peer);
void paths_probe(struct dvl_endpoint *ep, struct peer *peer);
/* Whether a probe is due, or under way, on one of @rails. */
bool paths_await_probe(const struct peer *peer, uint8_t rails);
/* Whether it is worth waiting for one of @rails. */
bool paths_may_return(const struct dvl_endpoint *ep, const struct peer *peer, uint8_t rails);
/* A request got no answer or, if @absent, the answer that the peer's queue is not there. */
void path_failed(struct dvl_endpoint *ep, struct peer *peer, uint32_t rail, bool absent, bool probe,
		 const char *why);
void path_works(struct dvl_endpoint *ep, struct peer *peer, uint32_t rail);

/* The next of @rails, of which there must be one. */
static inline struct path *path_in_turn(struct peer *peer, uint32_t rails)
{
	peer->last_rail = __builtin_ctz((rails & -(2U << peer->last_rail)) ?: rails);
	return &peer->paths[peer->last_rail];
}

/* NULL while no path works. */
static inline struct path *path_for_packet(struct peer *peer, size_t len)
{
	return len < STRIPED_PACKET || !peer->rails ? peer->path : path_in_turn(peer, peer->rails);
}

/* room.c */
/*
 * How many requests the peer may post on @path now, beside the @own of that kind that it has under
 * way. With 0 it will be served again when there may be room.
 */
int32_t nic_room(struct dvl_endpoint *ep, struct peer *peer, struct path *path, int32_t own);
/* A buffer of @size bytes, for one of those requests; or NULL, as for no room. */
uint8_t *nic_take_buffer(struct dvl_endpoint *ep, struct peer *peer, size_t size);
/* A request with a buffer for a body of @len bytes, which nic_send() must now get; or NULL. */
struct request *nic_reserve_packet(struct dvl_endpoint *ep, struct peer *peer, struct path *path,
				   size_t len);
/* The same for a packet that bounced. */
bool nic_reserve_again(struct dvl_endpoint *ep, struct request *packet, struct path *path);
/* The packet stays in its buffer, also when sent inline, until we know that it arrived. */
void nic_send(struct dvl_endpoint *ep, struct request *packet, const struct path *path);
void initiator_disown(struct nic *nic, struct initiator *initiator);
/* Returns whether one got something sent. */
bool nic_serve_waiters(struct dvl_endpoint *ep);
/* When a sleeper must wake though no event comes, or NEVER. */
uint64_t nic_next_look(const struct dvl_endpoint *ep);

/* rdma.c */
/* Posts a run of at most @stripe bytes from the request's cursor. Returns false without room. */
bool nic_post_rdma(struct dvl_endpoint *ep, struct request *request, struct path *path,
		   uint64_t stripe);
/* Reads one of the peer's status words, which also flushes our writes on that rail. */
bool nic_read_status(struct dvl_endpoint *ep, struct request *request, uint32_t rail,
		     uint32_t word);

/* poll.c */
/* Takes up to @most, at most CQ_BATCH, completions of any kind. Returns whether there was one. */
bool rail_poll(struct dvl_endpoint *ep, struct rail *rail, int most);
/* Takes one that has left the CQ. The second is for a send that nic_end_quickly() has refused. */
void rail_take(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *done);
void rail_take_sent(struct dvl_endpoint *ep, uint64_t id, int status, int vendor);
void rail_drain(struct dvl_endpoint *ep, struct rail *rail);
/* Ends the requests of a rail whose queues were reset or destroyed. */
void rail_end_requests(struct dvl_endpoint *ep, struct rail *rail);
void nic_arm(struct dvl_endpoint *ep);

/* health.c */
/* Safe anywhere. The queues are destroyed by nic_stop_broken(). */
__attribute__((cold)) void rail_break(struct dvl_endpoint *ep, struct rail *rail, const char *why);
void nic_stop_broken(struct dvl_endpoint *ep);
/* Acts on what the devices report of themselves, and finds those that hang. */
void nic_check_rails(struct dvl_endpoint *ep);
void rail_ping_ended(struct dvl_endpoint *ep, struct rail *rail, bool answered);

static inline bool rail_has_news(const struct rail *rail)
{
	const struct dv_cq *cq = &rail->first.queues.cq;

	return !(dv_summary_at(cq, cq->ring.next) & cq->phase_bit);
}

/* Stages a receive buffer whose packet has been handled. Returns whether it is time to ring. */
DV_ALWAYS_INLINE bool rail_post_again(bool efa, struct rail *rail, uint64_t buffer)
{
	struct dv_rq *rq = &rail->first.queues.rq;

	/* On mlx5 buffers come round in order, and so find their descriptor as it was a lap ago. */
	if (!efa && dv_likely(rq->pending.free->id == buffer)) {
		rq->pending.free = rq->pending.free->next;
		rq->pending.room--;
		rq->staged++;
	} else {
		/* It has just freed its own place. */
		DV_ASSUME((int64_t)rq->pending.room > 0);
		DV_ASSUME(dv_is_efa_doorbell(rq->doorbell) == efa);
		dv_rq_recv(rq, (struct dv_buf){ buffer, LONG_BUFFER, rail->recv_lkey }, buffer);
	}
	return !--rail->until_doorbell;
}

DV_ALWAYS_INLINE void rail_ring_receives(struct rail *rail)
{
	rail->until_doorbell = rail->repost_batch;
	dv_rq_ring(&rail->first.queues.rq);
}

DV_ALWAYS_INLINE uint8_t *pool_take(struct pool *pool)
{
	void **buffer = pool->next;

	pool->next = *buffer;
	return (uint8_t *)buffer;
}

DV_ALWAYS_INLINE void pool_return(struct pool *pool, uint8_t *buffer)
{
	*(void **)buffer = pool->next;
	pool->next = buffer;
}

static inline void nic_return_buffer(struct nic *nic, struct peer *peer, uint8_t *buffer)
{
	const bool is_long = buffer >= nic->first_long;

	nic->longs.free += is_long;
	peer->long_buffers -= is_long;
	pool_return(is_long ? &nic->longs : &nic->shorts, buffer);
}

/* Counts @count requests as on the NIC or, if it is negative, as back. */
DV_ALWAYS_INLINE void count_in_flight(struct nic *nic, struct peer *peer,
				      struct initiator *initiator, int32_t count)
{
	nic->shorts.free -= count;
	peer->in_flight += count;
	initiator->in_flight += count;
}

/* The usual case of nic_room(), which never waits. */
DV_ALWAYS_INLINE bool nic_has_room(const struct nic *nic, const struct peer *peer,
				   const struct initiator *initiator)
{
	return peer->in_flight < nic->shorts.free && initiator->in_flight < initiator->limit;
}

/* Whether it is the peer's oldest unfinished packet, and the peer has no queued work. */
DV_ALWAYS_INLINE bool is_oldest(const struct request *packet)
{
	return packet->peer->unacked.next == &packet->link && !packet->peer->busy;
}

/* The usual success, of an eager send or a whole put or get, which is then ready to be reported. */
DV_ALWAYS_INLINE bool nic_end_quickly(struct dvl_endpoint *ep, struct request *request)
{
	struct peer *peer = request->peer;

	if (dv_likely(request->step == PACKET_SHORT_SEND) && dv_likely(is_oldest(request))) {
		list_remove(&request->link);
		pool_return(&ep->nic->shorts, request->buffer);
	} else if (request->step == STEP_AWAIT_WHOLE && !peer->busy) {
		list_remove(&request->more.sibling);
		request->more.sibling.next = NULL;
		request->more.in_flight = request->more.own_post = 0;
		region_release_registered(request->piece.region);
		peer->rdma_in_flight--;
		ep->counters.direct_bytes += request->piece.len;
		request_end_pending(ep, peer);
	} else if (request->step == PACKET_LONG_SEND && is_oldest(request)) {
		list_remove(&request->link);
		nic_return_buffer(ep->nic, peer, request->buffer);
	} else {
		return false;
	}
	count_in_flight(ep->nic, peer, request->initiator, -1);
	request->step = STEP_NONE;
	return true;
}

/* Stages and rings, unless the direct API would have to call its library for that. */
DV_ALWAYS_INLINE bool nic_post_quickly(struct initiator *initiator, const struct path *path,
				       struct dv_request request)
{
	struct dv_sq *sq = &initiator->queues.sq;

	if (dv_likely(dv_takes(sq, DV_FORMAT_ADDRESSED, &request))) {
		if (dv_unlikely(!dv_mlx5_stage(sq, &sq->cursor, true, &path->to, &request)))
			return false;
		dv_mlx5_ring(sq);
		return true;
	}
	if (dv_unlikely(!dv_takes(sq, DV_FORMAT_EFA, &request) ||
			!dv_efa_stage(sq, &sq->cursor, DV_EFA_WQE_WORDS, &path->to.efa, request)))
		return false;
	dv_efa_ring(sq, &sq->cursor, sq->cursor.at);
	return true;
}

#endif
