/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes completions, and tells from a failure's status what became of the request. */
#include <lib/link/protocol/channel.h>

/* The peer's NIC answered that it has no queue of that number and key. */
static bool says_absent(const struct nic *nic, const struct request *post, int status)
{
	if (nic->is_mlx5)
		return status == IBV_WC_REM_ACCESS_ERR && post->step < POST_RDMA;
	return status == IBV_WC_REM_INV_RD_REQ_ERR;
}

/*
 * -ENOBUFS if the peer had no buffer, -EAGAIN if the request was not carried out for another
 * passing reason, and -ETIMEDOUT if it may have been, or still may be.
 */
static int outcome_of(const struct nic *nic, const struct request *post, int status)
{
	const struct initiator *initiator = post->initiator;
	const bool rdma = post->step >= POST_RDMA;

	if (says_absent(nic, post, status))
		return -EAGAIN;
	switch (status) {
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return rdma ? -EAGAIN : -ENOBUFS;
	case IBV_WC_REM_ACCESS_ERR:
		return rdma ? -EACCES : -ETIMEDOUT;
	case IBV_WC_LOC_PROT_ERR:
		return rdma ? -EFAULT : -ETIMEDOUT;
	case IBV_WC_REM_OP_ERR: /* EFA: it has closed its path to us */
		return rdma && !nic->is_mlx5 ? -ECONNRESET : -ETIMEDOUT;
	case IBV_WC_WR_FLUSH_ERR:
		if (initiator->failed && !initiator->doubt_all &&
		    initiator->doubt_peer != post->peer)
			return -EAGAIN;
		return -ETIMEDOUT;
	default:
		return -ETIMEDOUT;
	}
}

static __attribute__((cold)) int take_failure(struct dvl_endpoint *ep, const struct request *post,
					      int status, int vendor)
{
	const struct nic *nic = ep->nic;
	struct initiator *initiator = post->initiator;
	const uint32_t path = post->path - post->peer->paths;
	const int outcome = outcome_of(nic, post, status);
	const bool absent = says_absent(nic, post, status);
	/* Its forerunner on the initiator has said it already. */
	const bool repeats = status == IBV_WC_WR_FLUSH_ERR && initiator->failed;

	/* A DC initiator stops at its first failure, and flushes the rest, whoever it was for. */
	if (nic->is_mlx5 && !initiator->failed) {
		initiator->failed = true;
		initiator->limit = 0;
		initiator->doubt_all = status == IBV_WC_WR_FLUSH_ERR;
		initiator->doubt_peer = outcome == -ETIMEDOUT ? post->peer : NULL;
	}
	if (post->step == POST_PROBE && repeats)
		post->peer->rails_to_try |= (post->peer->state == SESSION_OPEN) << path;
	else if ((absent || outcome == -ETIMEDOUT) && !repeats)
		path_failed(ep, post->peer, path, absent, post->step == POST_PROBE,
			    dv_explain(nic->is_mlx5 ? DV_NIC_MLX5 : DV_NIC_EFA, status, vendor));
	return outcome;
}

static void packet_ended(struct dvl_endpoint *ep, struct request *post, int outcome)
{
	struct peer *peer = post->peer;
	const uint32_t path = post->path - peer->paths;
	uint8_t *buffer = post->buffer;

	count_in_flight(ep->nic, peer, post->initiator, -1);
	if (post->step == POST_PROBE) {
		peer->paths[path].probing = false;
		peer->probes_in_flight--;
		if (!outcome || outcome == -ENOBUFS)
			path_works(ep, peer, path);
	}
	channel_packet_ended(ep, post, outcome);
	nic_return_buffer(ep->nic, peer, buffer);
}

static void take_buffered(struct dvl_endpoint *ep, struct request *post)
{
	const struct request *request = post->parent;

	if (post->step == POST_STATUS_READ)
		memcpy(&post->start.offset, post->buffer, sizeof(uint64_t));
	else if (!post->outcome && request->result.kind != DVL_PUT && request->step != STEP_DRAIN)
		memcpy(request->more.pieces[post->start.piece].local + post->start.offset,
		       post->buffer, post->len);
	nic_return_buffer(ep->nic, post->peer, post->buffer);
}

static void run_ended(struct dvl_endpoint *ep, struct request *post)
{
	struct peer *peer = post->peer;

	count_in_flight(ep->nic, peer, post->initiator, -post->count);
	peer->rdma_in_flight -= post->count;
	if (post->step >= POST_BUFFERED_RDMA)
		take_buffered(ep, post);
	else if (!post->outcome)
		ep->counters.direct_bytes += post->len;
	if (peer->busy)
		peer_attend(ep, peer);
	transfer_rdma_ended(ep, post->parent, post);
	post->parent = NULL;
	post->step = STEP_NONE;
	request_return(ep, post);
}

static __attribute__((noinline)) void post_ended(struct dvl_endpoint *ep, uint64_t id, int status,
						 int vendor)
{
	struct request *post = (struct request *)(uintptr_t)(id & ~(uint64_t)NOT_LAST);
	int outcome;

	if (post->step == POST_PING) {
		pool_return(&ep->nic->shorts, post->buffer);
		rail_ping_ended(ep, post->initiator->rail,
				!status || status == IBV_WC_RNR_RETRY_EXC_ERR);
		request_complete(ep, post, 0);
		return;
	}
	outcome = status ? take_failure(ep, post, status, vendor) : 0;
	if (post->step < POST_RDMA) {
		packet_ended(ep, post, outcome);
		return;
	}
	/* The gravest of a run counts. */
	if (outcome && (outcome == -ETIMEDOUT || !post->outcome || post->outcome == -EAGAIN))
		post->outcome = outcome;
	if (!(id & NOT_LAST) && !--post->unreported)
		run_ended(ep, post);
}

/* Whether it is the peer's oldest unfinished packet, and the peer has no queued work. */
DV_ALWAYS_INLINE bool is_oldest(const struct request *post)
{
	return post->peer->unacked.next == &post->link && !post->peer->busy;
}

/* The usual case of run_ended(), and of request_finish() after it. */
DV_ALWAYS_INLINE bool take_whole_quickly(struct dvl_endpoint *ep, struct request *post)
{
	struct request *request = post->parent;
	struct peer *peer = post->peer;

	if (dv_unlikely(peer->busy || request->step != STEP_AWAIT_RDMA))
		return false;
	count_in_flight(ep->nic, peer, post->initiator, -1);
	peer->rdma_in_flight--;
	ep->counters.direct_bytes += post->len;
	post->parent = NULL;
	post->step = request->step = STEP_NONE;
	request_return(ep, post);
	list_remove(&request->more.sibling);
	/* These are all the extras that it has; zeroing the lot takes a slow string store. */
	request->more.sibling = (struct list){ 0 };
	request->more.pieces = NULL;
	request->more.piece_count = request->more.out.piece = request->more.in_flight = 0;
	request->more.rails = request->more.rails_written = 0;
	region_release(request->piece.region);
	request_end_pending(ep, peer);
	if (request->flags & DVL_QUIET)
		request_return(ep, request);
	else
		*request_report(ep, request) = request->result;
	return true;
}

/* The usual case of packet_ended(). Returns false, having done nothing, for all else. */
DV_ALWAYS_INLINE bool take_sent_quickly(struct dvl_endpoint *ep, uint64_t id)
{
	struct request *post = (struct request *)(uintptr_t)id;
	struct peer *peer = post->peer;
	struct nic *nic = ep->nic;

	if (dv_likely(post->step == PACKET_SHORT_SEND) && dv_likely(is_oldest(post)))
		pool_return(&nic->shorts, post->buffer);
	else if (post->step == PACKET_LONG_SEND && is_oldest(post))
		nic_return_buffer(nic, peer, post->buffer);
	else
		return post->step == POST_WHOLE_RDMA && take_whole_quickly(ep, post);
	count_in_flight(nic, peer, post->initiator, -1);
	list_remove(&post->link);
	post->step = STEP_NONE;
	if (post->flags & (DVL_QUIET | REQUEST_INTERNAL))
		request_return(ep, post);
	else
		*request_report(ep, post) = post->result;
	return true;
}

DV_ALWAYS_INLINE void take_sent(struct dvl_endpoint *ep, const struct dv_completion *done)
{
	struct request *post = (struct request *)(uintptr_t)done->id;

	if (dv_unlikely(done->status))
		post_ended(ep, done->id, done->status, done->vendor);
	else if (post->step == POST_RDMA && !--post->unreported)
		run_ended(ep, post);
	else if (post->step != POST_RDMA && !take_sent_quickly(ep, done->id))
		post_ended(ep, done->id, 0, 0);
}

/* The queue has a place for every buffer, so this cannot fail. It rings once for a batch. */
DV_ALWAYS_INLINE void release_buffer(struct rail *rail, uint64_t buffer)
{
	struct dv_rq *rq = &rail->first.queues.rq;

	dv_rq_recv(rq, (struct dv_buf){ buffer, LONG_BUFFER, rail->recv_lkey }, buffer);
	if (dv_unlikely(!--rail->until_doorbell)) {
		rail->until_doorbell = rail->repost_batch;
		dv_rq_ring(rq);
	}
}

DV_ALWAYS_INLINE bool take_received_quickly(struct dvl_endpoint *ep, struct rail *rail, uint64_t id,
					    uint32_t size)
{
	const struct wire_header *header = (const void *)(uintptr_t)id;
	const size_t len = size - sizeof(*header);

	if (dv_unlikely(len > MAX_BODY ||
			!channel_take_quickly(ep, sender_of(ep, header), header,
					      (const uint8_t *)(header + 1), len)))
		return false;
	release_buffer(rail, id);
	return true;
}

DV_ALWAYS_INLINE void take_received(struct dvl_endpoint *ep, struct rail *rail,
				    const struct dv_completion *done)
{
	const struct wire_header *header = (const void *)(uintptr_t)done->id;
	const size_t len = done->len - sizeof(*header);

	if (done->status == IBV_WC_WR_FLUSH_ERR) {
		rail_break(ep, rail, "its receive queue has failed");
		return;
	}
	if (done->status || done->kind != DV_RECEIVED || len > MAX_BODY)
		ep->counters.rejected_packets++;
	else if (!channel_take_quickly(ep, sender_of(ep, header), header,
				       (const uint8_t *)(header + 1), len))
		channel_receive(ep, header, (const uint8_t *)(header + 1), len, NO_LANE);
	release_buffer(rail, done->id);
}

void rail_take(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *done,
	       int count)
{
	rail->heard = true;
	if (dv_unlikely(count < 0)) {
		rail_break(ep, rail, dv_last_error());
		return;
	}
	for (const struct dv_completion *end = done + count; done < end; done++) {
		if (done->kind == DV_SENT)
			take_sent(ep, done);
		else
			take_received(ep, rail, done);
	}
}

/* Takes a batch of any completions. */
static __attribute__((noinline)) bool poll_any(struct dvl_endpoint *ep, struct rail *rail)
{
	struct dv_completion done[CQ_BATCH];
	const int count = dv_cq_poll(&rail->first.queues.cq, done, CQ_BATCH);

	if (count)
		rail_take(ep, rail, done, count);
	return count;
}

/* The same, after a success that has left the CQ already. */
static __attribute__((noinline)) bool poll_after(struct dvl_endpoint *ep, struct rail *rail,
						 uint64_t id, uint8_t kind, uint32_t len)
{
	rail_take(ep, rail, &(struct dv_completion){ .id = id, .kind = kind, .len = len }, 1);
	poll_any(ep, rail);
	return true;
}

/* Eager messages are handled as they leave the CQ, until something else comes. */
DV_ALWAYS_INLINE bool poll_rail(bool efa, struct dvl_endpoint *ep, struct rail *rail,
				uint64_t summary)
{
	struct dv_cq *cq = &rail->first.queues.cq;
	uint32_t taken = 0;

	do {
		struct dv_completion done;

		if (!dv_looks_received(efa, summary)) {
			if (dv_unlikely(!dv_take_next(efa, false, cq, summary, &done)))
				break;
			if (dv_unlikely(!take_sent_quickly(ep, done.id))) {
				dv_consume(efa, cq, taken + 1);
				return poll_after(ep, rail, done.id, DV_SENT, 0);
			}
		} else {
			if (dv_unlikely(!dv_take_next(efa, true, cq, summary, &done)))
				break;
			if (dv_unlikely(!take_received_quickly(ep, rail, done.id, done.len))) {
				dv_consume(efa, cq, taken + 1);
				return poll_after(ep, rail, done.id, DV_RECEIVED, done.len);
			}
		}
		taken++;
		summary = dv_summary_at(cq, cq->ring.next);
	} while (!(summary & dv_phase_bit(efa)) && taken != CQ_BATCH);
	if (dv_unlikely(!taken))
		return poll_any(ep, rail);
	rail->heard = true;
	dv_consume(efa, cq, taken);
	if (dv_unlikely(!(summary & dv_phase_bit(efa))))
		poll_any(ep, rail);
	return true;
}

bool rail_poll_efa(struct dvl_endpoint *ep, struct rail *rail, uint64_t summary)
{
	return poll_rail(true, ep, rail, summary);
}

bool rail_poll_mlx5(struct dvl_endpoint *ep, struct rail *rail, uint64_t summary)
{
	return poll_rail(false, ep, rail, summary);
}

void rail_drain(struct dvl_endpoint *ep, struct rail *rail)
{
	const struct nic *nic = ep->nic;
	uint32_t turns = (nic->recv_depth + nic->send_depth + nic->shorts.reserve) / CQ_BATCH + 1;
	struct dv_completion done[CQ_BATCH];

	for (int count; rail->pool_size && turns-- &&
			(count = dv_cq_poll(&rail->first.queues.cq, done, CQ_BATCH));)
		rail_take(ep, rail, done, count);
}

static bool is_on(const struct request *post, const struct rail *rail)
{
	return is_post(post) && post->step != PACKET_BOUNCED && post->step != PACKET_ACKED &&
	       post->initiator->rail == rail;
}

/* Runs of RDMA go first, so that no signal is sent again whose writes have not been judged. */
void rail_end_requests(struct dvl_endpoint *ep, struct rail *rail)
{
	for (int packets = 0; packets < 2; packets++) {
		struct request *post;

		for (uint32_t i = 0; (post = request_at(ep, i)); i++) {
			if (!is_on(post, rail) || (post->step < POST_RDMA) != packets)
				continue;
			post->unreported = 1;
			post_ended(ep, (uintptr_t)post, IBV_WC_FATAL_ERR, 0);
		}
	}
}

void nic_arm(struct dvl_endpoint *ep)
{
	for (struct rail *rail = ep->nic->polled; rail && !ep->nic->timed; rail = rail->next) {
		/* This takes the old events, and may take the one that it asks for. */
		if (dv_cq_wait(&rail->first.queues.cq, 0) == -EIO)
			rail_break(ep, rail, dv_last_error());
		else
			dv_cq_arm(&rail->first.queues.cq);
	}
}
