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

DV_ALWAYS_INLINE void run_ended(struct dvl_endpoint *ep, struct request *post)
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
}

/* It was its own post. From here on it takes the steps of any other. */
DV_ALWAYS_INLINE void whole_ended(struct dvl_endpoint *ep, struct request *request, int status,
				  int vendor)
{
	struct request post;

	transfer_spell_out(request);
	request->more.own_post = false;
	post.step = POST_RDMA;
	post.parent = request;
	post.peer = request->peer;
	post.initiator = request->initiator;
	post.path = request->path;
	post.start = (struct cursor){ 0 };
	post.len = request->piece.len;
	post.count = 1;
	post.outcome = status ? take_failure(ep, &post, status, vendor) : 0;
	run_ended(ep, &post);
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
	if (id & NOT_LAST || --post->unreported)
		return;
	run_ended(ep, post);
	post->parent = NULL;
	post->step = STEP_NONE;
	request_return(ep, post);
}

void rail_take_sent(struct dvl_endpoint *ep, uint64_t id, int status, int vendor)
{
	struct request *post = (struct request *)(uintptr_t)(id & ~(uint64_t)NOT_LAST);

	if (post->more.own_post)
		whole_ended(ep, post, status, vendor);
	else if (post->step == PACKET_IN_FLIGHT && !status)
		packet_ended(ep, post, 0);
	else
		post_ended(ep, id, status, vendor);
}

static void take_sent(struct dvl_endpoint *ep, const struct dv_completion *done)
{
	struct request *post = (struct request *)(uintptr_t)done->id;

	if (done->status || !nic_end_quickly(ep, post))
		rail_take_sent(ep, done->id, done->status, done->vendor);
	else if (post->flags & (DVL_QUIET | REQUEST_INTERNAL))
		request_return(ep, post);
	else
		*request_report(ep, post) = post->result;
}

static void take_received(struct dvl_endpoint *ep, struct rail *rail,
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
	else
		channel_receive(ep, header, (const uint8_t *)(header + 1), len, NO_LANE);
	if (rail_post_again(!ep->nic->is_mlx5, rail, done->id))
		rail_ring_receives(rail);
}

void rail_take(struct dvl_endpoint *ep, struct rail *rail, const struct dv_completion *done)
{
	if (done->kind == DV_SENT)
		take_sent(ep, done);
	else
		take_received(ep, rail, done);
}

bool rail_poll(struct dvl_endpoint *ep, struct rail *rail, int most)
{
	struct dv_completion done[CQ_BATCH];
	const int count = dv_cq_poll(&rail->first.queues.cq, done, most);

	rail->heard |= count != 0;
	if (dv_unlikely(count < 0))
		rail_break(ep, rail, dv_last_error());
	for (int i = 0; i < count; i++)
		rail_take(ep, rail, &done[i]);
	return count;
}

void rail_drain(struct dvl_endpoint *ep, struct rail *rail)
{
	const struct nic *nic = ep->nic;
	uint32_t turns = (nic->recv_depth + nic->send_depth + nic->shorts.reserve) / CQ_BATCH + 1;

	while (rail->pool_size && turns-- && rail_poll(ep, rail, CQ_BATCH))
		continue;
}

static bool is_on(const struct request *post, const struct rail *rail)
{
	return (post->more.own_post ||
		(is_post(post) && post->step != PACKET_BOUNCED && post->step != PACKET_ACKED)) &&
	       post->initiator->rail == rail;
}

/* Runs of RDMA go first, so that no signal is sent again whose writes have not been judged. */
void rail_end_requests(struct dvl_endpoint *ep, struct rail *rail)
{
	for (int packets = 0; packets < 2; packets++) {
		struct request *post;

		for (uint32_t i = 0; (post = request_at(ep, i)); i++) {
			if (!is_on(post, rail) ||
			    (is_post(post) && post->step < POST_RDMA) != packets)
				continue;
			post->unreported = 1;
			rail_take_sent(ep, (uintptr_t)post, IBV_WC_FATAL_ERR, 0);
		}
	}
}

void nic_arm(struct dvl_endpoint *ep)
{
	for (struct rail *rail = ep->rails; rail && !ep->nic->timed; rail = rail->next) {
		/* This takes the old events, and may take the one that it asks for. */
		if (dv_cq_wait(&rail->first.queues.cq, 0) == -EIO)
			rail_break(ep, rail, dv_last_error());
		else
			dv_cq_arm(&rail->first.queues.cq);
	}
}
