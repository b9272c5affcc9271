/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moves the pieces of a put, a get or an offer without the other end's CPU: by a copy between
 * processes, or by RDMA. What neither can do goes in packets (relay.c).
 */
#include <lib/link/nic/rdma.h>
#include <lib/link/protocol/channel.h>

enum {
	MAX_RETRIES = 64,
};

static bool writes(const struct request *request)
{
	return request->result.kind == DVL_PUT;
}

/* Gives the unregistered pieces from @first on one region, as far as they are contiguous. */
static struct piece *register_run(struct dvl_endpoint *ep, struct request *request,
				  struct piece *first)
{
	struct piece *end = first + 1, *last = request->more.pieces + request->more.piece_count;
	const uint8_t rails = request->more.rails & request->peer->rails;
	struct dvl_region *region;

	while (end < last && !end->region && end->local == end[-1].local + end[-1].len)
		end++;
	region = region_for_transfer(ep, first->local, end[-1].local + end[-1].len - first->local,
				     writes(request) ? DVL_READ_ONLY : 0, rails, false);
	if (!region)
		return end;
	request->more.rails &= region->key.rails;
	for (struct piece *piece = first; piece < end; piece++)
		piece->region = region;
	/* A run with one region holds it once. */
	if (first > request->more.pieces && first[-1].region == region)
		region_release(region);
	if (end < last && end->region == region)
		region_release(region);
	return end;
}

/* What stays without a region is copied through packet buffers, which needs no help either. */
static void register_pieces(struct dvl_endpoint *ep, struct request *request)
{
	struct piece *piece = request->more.pieces, *end = piece + request->more.piece_count;

	while (piece < end)
		piece = piece->region ? piece + 1 : register_run(ep, request, piece);
}

void transfer_moved(struct dvl_endpoint *ep, struct request *request)
{
	const int error = request->more.error;

	if (request->result.kind == DVL_RECEIVED)
		receive_moved(ep, request);
	else if (request->more.their_id)
		request_step(ep, request, STEP_ANSWER);
	else if (request->more.packet)
		request_step(ep, request, STEP_AWAIT_PACKET);
	else if (error || request->flags & REQUEST_ENDED)
		request_finish(ep, request, error);
	else if (request->more.rails_written && needs_flush(ep, request))
		request_step(ep, request, STEP_FLUSH);
	else if (request->flags & DVL_SIGNAL)
		request_step(ep, request, STEP_PUT_END);
	else
		request_finish(ep, request, 0);
}

bool step_choose(struct dvl_endpoint *ep, struct request *request)
{
	struct peer *peer = request->peer;
	int err = request->more.piece_count ? -EOPNOTSUPP : 0;

	if (err && peer->shm && !(request->flags & REQUEST_DEVICE))
		err = shm_transfer(ep, request);
	if (err != -EOPNOTSUPP) {
		request->more.error = err;
		transfer_moved(ep, request);
		return true;
	}
	request->more.rails &= peer->paths ? ALL_RAILS : 0;
	/* Only its greeting tells what its NICs can do. */
	if (request->more.rails && !peer->listening)
		return false;
	if (!request->more.rails ||
	    !(peer->caps & (writes(request) ? DV_CAN_WRITE : DV_CAN_READ))) {
		transfer_in_packets(ep, request);
		return true;
	}
	if (request->flags & REQUEST_UNREGISTERED && request->more.rails & peer->rails)
		register_pieces(ep, request);
	if (request->result.kind == DVL_RECEIVED)
		receive_read(ep, request);
	else
		request_step(ep, request, STEP_RDMA);
	return true;
}

/* An even share for each rail, but never so little that a request costs more than it carries. */
static uint64_t stripe_of(const struct request *request, uint8_t rails)
{
	uint64_t share;

	if (!(rails & (rails - 1)))
		return UINT64_MAX;
	share = request->result.len / __builtin_popcount(rails) + 1;
	return share < MIN_STRIPE ? MIN_STRIPE : share;
}

/* A ConnectX completes a receive only after the earlier writes of the same initiator. */
void put_signal_early(struct dvl_endpoint *ep, struct request *put, struct path *path)
{
	if (put->flags & DVL_SIGNAL && ep->nic->is_mlx5 && !put->peer->shm &&
	    !(put->flags & DVL_DELIVERED) && put->more.rails_written == 1 << path->rail->index)
		put_send_end(ep, put, path);
}

/* Returns false if some of it must wait. */
DV_ALWAYS_INLINE bool issue(struct dvl_endpoint *ep, struct request *request, uint8_t rails)
{
	const uint64_t stripe = stripe_of(request, rails);
	struct request_extras *more = &request->more;
	struct path *path;

	do {
		path = path_in_turn(request->peer, rails);
		if (!nic_post_rdma(ep, request, path, stripe))
			return false;
	} while (more->out.piece < more->piece_count);
	put_signal_early(ep, request, path);
	return true;
}

void transfer_start_rdma(struct dvl_endpoint *ep, struct request *request)
{
	struct peer *peer = request->peer;

	if (dv_likely(issue(ep, request, request->more.rails & peer->rails & peer->rdma_rails)))
		request->step = STEP_AWAIT_RDMA;
	else
		request_step(ep, request, STEP_RDMA);
}

/*
 * The peer may be leaving, and then that is the reason to give. So what its NIC refused, or never
 * answered, is reported only once a packet has got through.
 */
static void rdma_over(struct dvl_endpoint *ep, struct request *request)
{
	if (request->more.error && request->flags & REQUEST_PENDING)
		request_step(ep, request, STEP_PUT_END);
	else
		transfer_moved(ep, request);
}

/*
 * A ConnectX refuses a request for a queue whose number has passed to another endpoint just as it
 * refuses a wrong key. So the key is at fault only if a probe then gets through on that rail.
 * Returns false until that is known.
 */
static bool judge_refusal(struct request *request)
{
	struct request_extras *more = &request->more;
	const uint8_t rails = more->rails_refused & request->peer->rails;

	if (rails && !more->error) {
		if (paths_await_probe(request->peer, rails))
			return false;
		/* The key of an offer is refused only once that is withdrawn. */
		more->error = request->result.kind == DVL_RECEIVED ? -ECONNRESET : -EACCES;
	}
	more->rails_refused = 0;
	return true;
}

bool step_rdma(struct dvl_endpoint *ep, struct request *request)
{
	struct request_extras *more = &request->more;
	struct peer *peer = request->peer;
	const uint8_t rails = more->rails & peer->rails & peer->rdma_rails;

	if (!judge_refusal(request))
		return false;
	if (more->error) {
		/* Nothing more is issued. */
	} else if (rails) {
		if (!issue(ep, request, rails))
			return false;
	} else if (more->in_flight || !peer->confirmed || paths_may_return(ep, peer, more->rails)) {
		return false;
	} else if (request->flags & REQUEST_DEVICE) {
		more->error = -ETIMEDOUT;
	} else {
		transfer_in_packets(ep, request);
		return true;
	}
	request_step(ep, request, STEP_AWAIT_RDMA);
	if (!more->in_flight)
		rdma_over(ep, request);
	return true;
}

bool step_flush(struct dvl_endpoint *ep, struct request *put)
{
	struct request_extras *more = &put->more;

	if (!judge_refusal(put))
		return false;
	FOR_EACH_BIT(rail, more->error ? 0 : more->rails_written) {
		if (put->peer->rails & 1 << rail) {
			if (!nic_read_status(ep, put, rail, 0))
				return false;
		} else if (paths_may_return(ep, put->peer, 1 << rail)) {
			return false;
		} else {
			more->error = -ETIMEDOUT;
		}
		more->rails_written &= ~(1 << rail);
	}
	request_step(ep, put, STEP_AWAIT_RDMA);
	if (!more->in_flight)
		rdma_over(ep, put);
	return true;
}

/* The signal lies behind a write that failed, so it has not been delivered ahead of its data. */
static void void_signal(struct request *put)
{
	struct wire_header *header = post_header(put->more.packet);

	header->word ^= (PACKET_PUT_END ^ PACKET_EMPTY) << HEADER_TYPE_SHIFT;
	put->more.packet->parent = NULL;
	put->more.packet = NULL;
	put->flags &= ~REQUEST_ENDED;
}

/* Moving the same bytes twice is harmless while the request has not completed. */
static void issue_again(struct dvl_endpoint *ep, struct request *request,
			const struct request *post)
{
	struct cursor *out = &request->more.out;

	if (post->step == POST_STATUS_READ) {
		request->more.rails_written |= 1 << post->initiator->rail->index;
		request_step(ep, request, STEP_FLUSH);
		request->more.retries += post->outcome == -ETIMEDOUT;
		return;
	}
	/* The many runs that one failure takes with it count as one try. */
	if (post->start.piece < out->piece ||
	    (post->start.piece == out->piece && post->start.offset < out->offset)) {
		*out = post->start;
		request->more.retries += post->outcome == -ETIMEDOUT;
	}
	request_step(ep, request, STEP_RDMA);
}

static void rdma_failed(struct dvl_endpoint *ep, struct request *request,
			const struct request *post)
{
	struct request_extras *more = &request->more;
	/* Nothing stops a write that is lost on its way, so only a read is tried again. */
	const bool lost_write =
		post->outcome == -ETIMEDOUT && writes(request) && post->step != POST_STATUS_READ;

	if (more->packet)
		void_signal(request);
	if (lost_write && more->error != -ECONNRESET)
		more->error = -ETIMEDOUT;
	if (more->error || request->step == STEP_DRAIN)
		return;
	if (post->outcome == -EACCES) {
		const uint8_t rail = 1 << post->initiator->rail->index;

		more->rails_refused |= rail;
		request->peer->rails_to_try |= rail;
	}
	if (post->outcome == -EAGAIN || post->outcome == -EACCES ||
	    (post->outcome == -ETIMEDOUT && more->retries < MAX_RETRIES))
		issue_again(ep, request, post);
	else
		more->error = post->outcome == -ETIMEDOUT ? -EFAULT : post->outcome;
}

void transfer_rdma_ended(struct dvl_endpoint *ep, struct request *request,
			 const struct request *post)
{
	const bool check = post->step == POST_STATUS_READ && request->result.kind == DVL_RECEIVED;

	request->more.in_flight--;
	if (dv_unlikely(post->outcome) && !check)
		rdma_failed(ep, request, post);
	else
		request->more.retries = 0;
	if (request->step == STEP_DRAIN)
		request_finish(ep, request, 0);
	else if (check)
		receive_checked(ep, request,
				!post->outcome && post->start.offset == request->offer.status);
	else if (!request->more.in_flight && request->step == STEP_AWAIT_RDMA)
		rdma_over(ep, request);
}
