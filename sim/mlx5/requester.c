/* SPDX-License-Identifier: BSD-2-Clause */
/* The sending end of a WQE: local keys, finding the responder, retries and the completion. */
#include <stdlib.h>

#include "transfer.h"

enum {
	RETRY_FOREVER = 7,
	ACK_TIMEOUT_UNIT_NS = 4096,
	MULTICAST_QPN = 0xffffff,
	WAIT_PERIOD_NS = 50 * SIM_US,
};

#define QKEY_OF_THE_QP (UINT32_C(1) << 31)

static bool is_reliable(const struct mlx5_qp *qp)
{
	return qp->transport != MLX5_UD && qp->transport != MLX5_UC;
}

static bool fetches(const struct mlx5_wqe *wqe)
{
	return wqe->opcode == DV_MLX5_OP_READ || mlx5_op_is_atomic(wqe->opcode);
}

static void report(struct mlx5_qp *qp, const struct mlx5_wqe *wqe,
		   struct mlx5_completion *completion)
{
	struct dv_mlx5_cqe *cqe = &completion->cqe;

	cqe->user_index = dv_swap32(qp->user_index);
	cqe->op_qpn = dv_swap32((uint32_t)wqe->opcode << 24 | qp->base.number);
	cqe->counter = dv_swap16(qp->sq.next);
	qp->sq.reported = qp->sq.next + mlx5_wqe_blocks((const struct dv_mlx5_ctrl *)wqe->bytes);
	mlx5_complete_in_turn(qp, completion);
}

/* A DCI with streams goes on with the others, until too many have failed. */
static bool fails_only_its_stream(struct mlx5_qp *qp, const struct mlx5_wqe *wqe, int syndrome)
{
	if (!qp->log_streams || syndrome == DV_MLX5_ERR_LOCAL_QP_OP)
		return false;
	qp->sq.failed_streams |= mlx5_stream_bit(qp, wqe->stream);
	return __builtin_popcountll(qp->sq.failed_streams) < 1 << qp->log_failed_streams;
}

void mlx5_request_fail(struct mlx5_qp *qp, const struct mlx5_wqe *wqe, int syndrome)
{
	struct mlx5_completion completion = {
		.cqe.op_own = DV_MLX5_CQE_SEND_ERROR << DV_MLX5_CQE_KIND_SHIFT,
	};

	completion.cqe.syndrome = syndrome;
	mlx5_catch_up(qp);
	report(qp, wqe, &completion);
	if (fails_only_its_stream(qp, wqe, syndrome))
		return;
	if (is_reliable(qp))
		mlx5_qp_fail(qp);
	else if (qp->base.state == IBV_QPS_RTS)
		qp->base.state = IBV_QPS_SQE;
}

static uint32_t packets_of(const struct mlx5_message *message)
{
	uint32_t mtu = 128U << message->sender->base.attr.path_mtu;

	return MAX(1, howmany(message->len, mtu));
}

/* A connected responder ignores all but its own peer, and a reliable one all but the next PSN. */
static bool is_connected(const struct mlx5_qp *qp, const struct mlx5_qp *peer)
{
	const struct ib_uverbs_query_qp_resp *ours = &qp->base.attr, *theirs = &peer->base.attr;

	if (mlx5_path_end(mlx5_device_of(peer), &theirs->dest) != mlx5_device_of(qp))
		return false;
	return qp->transport == MLX5_UC ||
	       (theirs->dest_qp_num == qp->base.number && theirs->rq_psn == ours->sq_psn);
}

static struct mlx5_qp *find_responder(const struct mlx5_message *message, uint32_t number)
{
	static const enum mlx5_transport counterpart[] = {
		[MLX5_RC] = MLX5_RC,   [MLX5_UC] = MLX5_UC,
		[MLX5_UD] = MLX5_UD,   [MLX5_XRC_SEND] = MLX5_XRC_RECV,
		[MLX5_DCI] = MLX5_DCT,
	};
	const struct mlx5_qp *qp = message->sender;
	const struct mlx5_device *device = mlx5_path_end(mlx5_device_of(qp), &message->path);
	struct mlx5_qp *peer = device ? mlx5_qp_find(device, number) : NULL;

	return peer && peer->transport == counterpart[qp->transport] ? peer : NULL;
}

static int send_addressed(struct mlx5_message *message)
{
	const struct dv_mlx5_av *av = &message->wqe->av;
	uint32_t number = dv_swap32(av->dest) & DV_MLX5_NUMBER_MASK;
	struct mlx5_qp *qp = message->sender, *peer;

	message->path = mlx5_path_from_av(mlx5_device_of(qp), av);
	message->qkey =
		dv_swap32(av->qkey) & QKEY_OF_THE_QP ? qp->base.attr.qkey : dv_swap32(av->qkey);
	if (qp->transport == MLX5_UD && number == MULTICAST_QPN)
		return mlx5_multicast(message);
	/* A DCT has no path of its own, so it answers on the level that the request names. */
	if (qp->transport == MLX5_DCI &&
	    !mlx5_carries_level(mlx5_device_of(qp), mlx5_reverse_level(av))) {
		sim_explain("the fabric does not carry the reverse service level %u",
			    mlx5_reverse_level(av));
		return DV_MLX5_ERR_RETRIES;
	}
	peer = find_responder(message, number);
	return peer ? mlx5_respond(peer, message) : DV_MLX5_ERR_RETRIES;
}

static int send_connected(struct mlx5_message *message)
{
	struct ib_uverbs_query_qp_resp *attr = &message->sender->base.attr;
	struct mlx5_qp *peer;
	int result;

	message->path = attr->dest;
	peer = find_responder(message, attr->dest_qp_num);
	if (!peer || !is_connected(message->sender, peer))
		return DV_MLX5_ERR_RETRIES;
	result = mlx5_respond(peer, message);
	if (!result) {
		attr->sq_psn = (attr->sq_psn + packets_of(message)) & DV_MLX5_NUMBER_MASK;
		peer->base.attr.rq_psn = attr->sq_psn;
	}
	return result;
}

static bool response_fits_completion(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	return fetches(wqe) && wqe->flags & DV_MLX5_CTRL_SIGNALED && wqe->list.len &&
	       wqe->list.len <= qp->max_scattered_response;
}

static int deliver(struct mlx5_message *message)
{
	const struct mlx5_qp *qp = message->sender;

	if (qp->sq.unreachable)
		return DV_MLX5_ERR_RETRIES;
	return qp->transport == MLX5_UD || qp->transport == MLX5_DCI ? send_addressed(message)
								     : send_connected(message);
}

/* Later requests without a fence then find the old bytes in the buffer. */
static int deliver_with_late_response(struct mlx5_message *message)
{
	uint8_t *response = sim_alloc(message->len);
	struct sim_memory memory;
	int result;

	mlx5_spans_of(&message->local, &memory, response, message->len);
	result = deliver(message);
	if (!result)
		mlx5_delay_response(message->sender, &message->wqe->list, response);
	free(response);
	return result;
}

static int transmit(struct mlx5_qp *qp, const struct mlx5_wqe *wqe, struct mlx5_message *message,
		    struct mlx5_completion *completion)
{
	bool scatters = response_fits_completion(qp, wqe);
	struct sim_memory inlined, payload;
	int result;

	if (wqe->list.len > (qp->transport == MLX5_UD ? MLX5_PORT_MTU : 1U << qp->log_max_message))
		return DV_MLX5_ERR_LOCAL_LENGTH;
	if (mlx5_op_is_atomic(wqe->opcode) && !mlx5_device_of(qp)->atomics)
		return DV_MLX5_ERR_LOCAL_QP_OP;
	message->sender = qp;
	message->wqe = wqe;
	/*
	 * UCX reads an atomic's result in a completion as big-endian, and the stock provider as the
	 * host's. We cannot tell which is right, so each gets what it expects.
	 */
	message->big_endian_result = scatters && qp->connected_by_devx;
	message->len = wqe->list.len;
	completion->cqe.len = dv_swap32(message->len);
	sim_memory_from_local(&inlined, (void *)wqe->bytes, wqe->units * DV_MLX5_UNIT_SIZE);
	if (!mlx5_resolve_list(qp, qp->base.pd, &wqe->list, message->len,
			       fetches(wqe) ? IBV_ACCESS_LOCAL_WRITE : 0, &inlined,
			       &message->local))
		return DV_MLX5_ERR_LOCAL_PROTECTION;
	if (scatters)
		mlx5_spans_of(&message->local, &payload,
			      mlx5_completion_payload(completion, message->len, false),
			      message->len);
	if (fetches(wqe) && !scatters && mlx5_response_is_late(qp, message->len))
		result = deliver_with_late_response(message);
	else
		result = deliver(message);
	if (!is_reliable(qp) && result == DV_MLX5_ERR_RNR_RETRIES)
		sim_explain("a message was dropped, as its target had no receive");
	return is_reliable(qp) || result == DV_MLX5_ERR_LOCAL_PROTECTION ? result : 0;
}

/* Codes 1 to 31 run from 0.01 ms in steps of 1, 2, 3, 4, 6, 8, 12...; 0 is the longest. */
static uint64_t rnr_delay_ns(uint8_t code)
{
	unsigned int step = code ? code : 32;
	uint64_t units = step == 1 ? 1 : (uint64_t)(2 + step % 2) << (step / 2 - 1);

	return units * 10 * SIM_US;
}

static void remind_of_receive(struct mlx5_qp *qp)
{
	struct mlx5_sq *sq = &qp->sq;
	uint64_t now = sim_now_ns();

	if (!sq->hint_ns)
		sq->hint_ns = now + SIM_PATIENCE_NS;
	if (now < sq->hint_ns)
		return;
	sq->hint_ns = UINT64_MAX;
	sim_hint(qp->base.object.context->device, qp->sq_name,
		 "WQE %u is still waiting for its target to post a receive", sq->next);
}

/* Returns how long to wait before the next attempt, or 0 if there is none. */
static uint64_t retry_delay_ns(struct mlx5_qp *qp, int result, uint8_t rnr_timer)
{
	const struct ib_uverbs_query_qp_resp *attr = &qp->base.attr;

	if (result == DV_MLX5_ERR_RNR_RETRIES) {
		qp->sq.timeouts = 0;
		remind_of_receive(qp);
		if (attr->rnr_retry == RETRY_FOREVER || qp->sq.rnr_naks++ < attr->rnr_retry)
			return rnr_delay_ns(rnr_timer);
	} else if (result == DV_MLX5_ERR_RETRIES) {
		/* A timeout of 0 never expires. */
		if (!attr->timeout)
			return UINT64_MAX / 4;
		qp->sq.timeouts++;
		return (uint64_t)ACK_TIMEOUT_UNIT_NS << attr->timeout;
	}
	return 0;
}

/* Draws the faults that strike a message as a whole. Returns how long they hold it back. */
static uint64_t start(struct mlx5_qp *qp)
{
	struct sim_device *device = qp->base.object.context->device;
	struct mlx5_sq *sq = &qp->sq;

	sq->started = true;
	sq->timeouts = sq->rnr_naks = 0;
	sq->hint_ns = 0;
	sq->unreachable = sim_fault_strikes(device, &qp->random, SIM_FAULT_UNREACHABLE) ||
			  (qp->transport == MLX5_UD &&
			   sim_fault_strikes(device, &qp->random, SIM_FAULT_UD_LOSS));
	return sim_fault_hold_ns(device, &qp->random);
}

/* Only the read matters, which pushes out the writes before it. */
static int dump(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	struct sim_memory inlined;
	struct mlx5_spans spans;

	sim_memory_from_local(&inlined, (void *)wqe->bytes, wqe->units * DV_MLX5_UNIT_SIZE);
	return mlx5_resolve_list(qp, qp->base.pd, &wqe->list, wqe->list.len, 0, &inlined, &spans)
		       ? 0
		       : DV_MLX5_ERR_LOCAL_PROTECTION;
}

static int wait_for_entry(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe, uint64_t *delay_ns)
{
	const struct mlx5_cq *cq = mlx5_cq_find(mlx5_context_of(qp), wqe->wait_cqn);

	if (!cq)
		return DV_MLX5_ERR_LOCAL_QP_OP;
	/* GPU kernels give as few as 16 bits of the index. */
	if ((int16_t)(cq->produced - wqe->wait_index) <= 0)
		*delay_ns = WAIT_PERIOD_NS;
	return 0;
}

/* Only plain writes pass the parts of earlier writes, and nothing with a fence passes anything. */
static void keep_order(struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	if ((wqe->flags & DV_MLX5_CTRL_FENCE_MASK) > DV_MLX5_CTRL_SMALL_FENCE ||
	    wqe->opcode == DV_MLX5_OP_UMR || wqe->opcode == MLX5_OP_DUMP ||
	    (qp->writes_in_flight && wqe->opcode != DV_MLX5_OP_WRITE))
		mlx5_catch_up(qp);
	mlx5_push_writes(mlx5_device_of(qp));
}

bool mlx5_request(struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	uint64_t delay_ns = qp->sq.started ? 0 : start(qp);
	struct mlx5_completion completion = { 0 };
	struct mlx5_message message;
	int result = 0;

	message.rnr_timer = 0;
	keep_order(qp, wqe);
	if (delay_ns || wqe->opcode == DV_MLX5_OP_NOP) {
		/* Nothing leaves the device. */
	} else if (wqe->opcode == DV_MLX5_OP_UMR) {
		result = mlx5_run_umr(qp, wqe);
	} else if (wqe->opcode == MLX5_OP_DUMP) {
		result = dump(qp, wqe);
	} else if (wqe->opcode == MLX5_OP_WAIT) {
		result = wait_for_entry(qp, wqe, &delay_ns);
	} else if (qp->sq.timeouts > qp->base.attr.retry_cnt) {
		result = DV_MLX5_ERR_RETRIES;
	} else {
		result = transmit(qp, wqe, &message, &completion);
		delay_ns = retry_delay_ns(qp, result, message.rnr_timer);
	}
	if (delay_ns) {
		qp->sq.resume_ns = sim_now_ns() + delay_ns;
		return false;
	}
	if (result)
		mlx5_request_fail(qp, wqe, result);
	else if (wqe->flags & DV_MLX5_CTRL_SIGNALED)
		report(qp, wqe, &completion);
	return true;
}
