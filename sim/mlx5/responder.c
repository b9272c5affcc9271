/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiving end of a WQE: access rights, receives, and what an error does to the responder. */
#include "transfer.h"

/* Where a message lands. With XRC the SRQ that it names decides, and otherwise the QP. */
struct responder {
	struct mlx5_device *device;
	struct mlx5_qp *qp;
	struct mlx5_srq *srq;
	struct mlx5_rq *rq;
	struct mlx5_cq *cq;
	const struct sim_pd *pd;
	uint32_t user_index;
};

static struct responder responder_for(struct mlx5_qp *qp, struct mlx5_srq *srq)
{
	bool xrc = qp->transport == MLX5_XRC_RECV;
	struct responder to = {
		.device = mlx5_device_of(qp),
		.qp = qp,
		.srq = srq,
		.rq = srq ? &srq->rq : &qp->rq,
		.cq = xrc && srq ? srq->cq : mlx5_cq(qp->base.recv_cq),
		.pd = xrc && srq ? srq->pd : qp->base.pd,
		.user_index = xrc && srq ? srq->user_index : qp->user_index,
	};

	if (srq && !mlx5_context_of(srq)->terms.cqe_version)
		to.user_index = srq->rq.owner;
	return to;
}

static void complete_receive(const struct responder *to, const struct mlx5_receive *receive,
			     struct mlx5_completion *completion)
{
	completion->cqe.user_index = dv_swap32(to->user_index);
	completion->cqe.op_qpn = dv_swap32(to->qp->base.number);
	completion->cqe.counter = dv_swap16(receive->counter);
	mlx5_rq_take(to->device, to->rq, receive);
	if (to->srq)
		mlx5_srq_check_limit(to->srq);
	mlx5_complete(to->cq, to->qp, completion);
}

static void fail_receive(const struct responder *to, const struct mlx5_receive *receive,
			 enum dv_mlx5_syndrome syndrome)
{
	struct mlx5_completion completion = {
		.cqe.op_own = DV_MLX5_CQE_RECV_ERROR << DV_MLX5_CQE_KIND_SHIFT,
	};

	completion.cqe.syndrome = syndrome;
	complete_receive(to, receive, &completion);
	mlx5_qp_fail(to->qp);
}

void mlx5_flush_receives(struct mlx5_qp *qp)
{
	struct responder to = responder_for(qp, NULL);
	struct mlx5_receive receive;

	/* The bound is for a client that keeps posting. */
	for (uint32_t i = 0; i < qp->rq.slots && !mlx5_rq_peek(to.device, to.rq, &receive); i++)
		fail_receive(&to, &receive, DV_MLX5_ERR_FLUSHED);
}

/* For errors that no receive is there to report. UC drops such a message and carries on. */
static int refuse(struct mlx5_qp *qp, enum dv_mlx5_syndrome syndrome)
{
	if (qp->transport != MLX5_UC)
		mlx5_qp_fail_with_event(qp, syndrome == DV_MLX5_ERR_REMOTE_ACCESS
						    ? IBV_EVENT_QP_ACCESS_ERR
						    : IBV_EVENT_QP_REQ_ERR);
	return syndrome;
}

/* A process that has just died should look as it will once its QPs are gone. */
static bool is_gone(const struct responder *to)
{
	uint32_t word;

	return !mlx5_record_read(to->srq ? &to->srq->record : &to->qp->record, 0, &word);
}

static int find_receive(const struct responder *to, struct mlx5_message *message,
			struct mlx5_receive *receive)
{
	struct mlx5_qp *sender = message->sender;
	int result = mlx5_rq_peek(to->device, to->rq, receive);

	message->rnr_timer = to->qp->base.attr.min_rnr_timer;
	if (!result && sender->transport != MLX5_UD && sender->transport != MLX5_UC &&
	    sim_fault_strikes(sender->base.object.context->device, &sender->random, SIM_FAULT_RNR))
		return DV_MLX5_ERR_RNR_RETRIES;
	return result;
}

static bool has_header(const struct mlx5_message *message)
{
	return message->sender->transport == MLX5_UD && message->path.is_global;
}

static struct mlx5_completion announce(const struct mlx5_message *message, uint32_t len)
{
	static const uint8_t kinds[] = {
		[DV_MLX5_OP_SEND] = DV_MLX5_CQE_RECV,
		[DV_MLX5_OP_SEND_IMM] = DV_MLX5_CQE_RECV_IMM,
		[DV_MLX5_OP_SEND_INV] = DV_MLX5_CQE_RECV_INV,
		[DV_MLX5_OP_WRITE_IMM] = DV_MLX5_CQE_RECV_WRITE_IMM,
	};
	const struct mlx5_device *from = mlx5_device_of(message->sender);
	const struct mlx5_wqe *wqe = message->wqe;
	struct mlx5_completion completion = { 0 };
	struct dv_mlx5_cqe *cqe = &completion.cqe;

	cqe->slid = dv_swap16(from->base.port.legacy.lid);
	cqe->flags_src_qp =
		dv_swap32(message->sender->base.number | mlx5_path_flags(from, &message->path) |
			  (has_header(message) ? DV_MLX5_CQE_GRH : 0));
	cqe->imm = wqe->opcode == DV_MLX5_OP_SEND ? 0 : wqe->imm;
	cqe->len = dv_swap32(len);
	cqe->op_own = kinds[wqe->opcode] << DV_MLX5_CQE_KIND_SHIFT |
		      (wqe->flags & DV_MLX5_CTRL_SOLICITED ? DV_MLX5_CQE_SOLICITED : 0);
	return completion;
}

static enum sim_copy_result write_header(const struct mlx5_spans *buffers,
					 const struct mlx5_message *message)
{
	uint8_t header[DV_MLX5_GRH_SIZE];
	struct sim_memory memory;
	struct mlx5_spans spans;

	mlx5_path_header(mlx5_device_of(message->sender), &message->path, message->len, header);
	mlx5_spans_of(&spans, &memory, header, sizeof(header));
	return mlx5_copy(buffers, 0, &spans);
}

static enum sim_copy_result scatter(const struct responder *to, const struct mlx5_message *message,
				    const struct mlx5_receive *receive, uint32_t skip,
				    struct mlx5_completion *completion)
{
	struct sim_memory payload;
	struct mlx5_spans buffers;

	if (!mlx5_resolve_list(to->qp, to->srq ? to->srq->pd : to->pd, &receive->list,
			       skip + message->len, IBV_ACCESS_LOCAL_WRITE, NULL, &buffers) ||
	    (has_header(message) && write_header(&buffers, message) != SIM_COPIED))
		return SIM_COPY_BAD_TARGET;
	if (message->len && message->len <= to->qp->max_scattered_receive)
		mlx5_spans_of(&buffers, &payload,
			      mlx5_completion_payload(completion, message->len,
						      to->qp->transport == MLX5_DCT),
			      message->len);
	return mlx5_copy(&buffers, skip, &message->local);
}

static int take_send(const struct responder *to, struct mlx5_message *message)
{
	uint32_t skip = to->qp->transport == MLX5_UD ? DV_MLX5_GRH_SIZE : 0;
	struct mlx5_completion completion = announce(message, skip + message->len);
	struct mlx5_receive receive;
	int result = find_receive(to, message, &receive);

	if (result)
		return result;
	if (skip + message->len > receive.list.len) {
		fail_receive(to, &receive, DV_MLX5_ERR_LOCAL_LENGTH);
		return DV_MLX5_ERR_REMOTE_INVALID;
	}
	switch (scatter(to, message, &receive, skip, &completion)) {
	case SIM_COPY_BAD_SOURCE:
		return DV_MLX5_ERR_LOCAL_PROTECTION;
	case SIM_COPY_BAD_TARGET:
		if (is_gone(to))
			return DV_MLX5_ERR_RETRIES;
		fail_receive(to, &receive, DV_MLX5_ERR_LOCAL_PROTECTION);
		return DV_MLX5_ERR_REMOTE_OP;
	case SIM_COPIED:
		break;
	}
	if (message->wqe->opcode == DV_MLX5_OP_SEND_INV &&
	    !mlx5_invalidate_remotely(to->qp, to->pd, dv_swap32(message->wqe->imm))) {
		fail_receive(to, &receive, DV_MLX5_ERR_LOCAL_ACCESS);
		return DV_MLX5_ERR_REMOTE_ACCESS;
	}
	complete_receive(to, &receive, &completion);
	return 0;
}

static bool takes_atomic(const struct mlx5_qp *qp, const struct mlx5_message *message)
{
	uint8_t least_mode = MLX5_ATOMICS_PLAIN;

	if (mlx5_op_is_masked(message->wqe->opcode))
		least_mode = message->len == DV_MLX5_ATOMIC_SIZE ? MLX5_ATOMICS_8_BYTES
								 : MLX5_ATOMICS_UP_TO_8_BYTES;
	return qp->atomic_mode >= least_mode && !(message->wqe->remote_addr % message->len);
}

/* The key of an empty message is not looked at. */
static int open_remote(const struct responder *to, const struct mlx5_message *message,
		       uint32_t access, struct mlx5_spans *remote)
{
	const struct ib_uverbs_query_qp_resp *attr = &to->qp->base.attr;
	const struct mlx5_wqe *wqe = message->wqe;

	if (!(attr->qp_access_flags & access) ||
	    (access != IBV_ACCESS_REMOTE_WRITE && to->qp->transport != MLX5_DCT &&
	     !attr->max_dest_rd_atomic) ||
	    (access == IBV_ACCESS_REMOTE_ATOMIC && !takes_atomic(to->qp, message)))
		return refuse(to->qp, DV_MLX5_ERR_REMOTE_INVALID);
	remote->count = message->len ? 1 : 0;
	if (message->len && (wqe->rkey == MLX5_NULL_KEY ||
			     !mlx5_resolve(to->qp, to->pd, wqe->rkey, access, wqe->remote_addr,
					   message->len, remote->at)))
		return refuse(to->qp, DV_MLX5_ERR_REMOTE_ACCESS);
	return 0;
}

/* @remote_failure is the result that blames the responder's memory. */
static int judge_copy(const struct responder *to, enum sim_copy_result result,
		      enum sim_copy_result remote_failure)
{
	if (result == SIM_COPIED)
		return 0;
	if (result != remote_failure)
		return DV_MLX5_ERR_LOCAL_PROTECTION;
	return is_gone(to) ? DV_MLX5_ERR_RETRIES : refuse(to->qp, DV_MLX5_ERR_REMOTE_ACCESS);
}

static int take_write(const struct responder *to, struct mlx5_message *message)
{
	bool notifies = message->wqe->opcode == DV_MLX5_OP_WRITE_IMM;
	struct mlx5_receive receive;
	struct mlx5_spans remote;
	int result = open_remote(to, message, IBV_ACCESS_REMOTE_WRITE, &remote);

	if (!result && notifies)
		result = find_receive(to, message, &receive);
	if (!result)
		result = judge_copy(to,
				    notifies ? mlx5_copy(&remote, 0, &message->local)
					     : mlx5_place_write(to->device, message, &remote),
				    SIM_COPY_BAD_TARGET);
	if (!result && notifies) {
		struct mlx5_completion completion = announce(message, message->len);

		complete_receive(to, &receive, &completion);
	}
	return result;
}

static int take_read(const struct responder *to, struct mlx5_message *message)
{
	struct mlx5_spans remote;
	int result = open_remote(to, message, IBV_ACCESS_REMOTE_READ, &remote);

	return result ? result
		      : judge_copy(to, mlx5_copy(&message->local, 0, &remote), SIM_COPY_BAD_SOURCE);
}

static uint64_t apply_atomic(const struct mlx5_wqe *wqe, uint64_t before)
{
	uint64_t stops = wqe->carry_stops;

	if (wqe->opcode == DV_MLX5_OP_FETCH_ADD || wqe->opcode == DV_MLX5_OP_MASKED_FETCH_ADD)
		return ((before & ~stops) + (wqe->swap_add & ~stops)) ^
		       ((before ^ wqe->swap_add) & stops);
	if ((before ^ wqe->compare) & wqe->compare_mask)
		return before;
	return (before & ~wqe->swap_mask) | (wqe->swap_add & wqe->swap_mask);
}

/*
 * Atomic among the devices' own operations, which is all that IBV_ATOMIC_HCA promises. Memory is in
 * the host's little-endian order. So is a result of 8 bytes, but one of 4 is big-endian.
 */
static int take_atomic(const struct responder *to, struct mlx5_message *message)
{
	struct mlx5_spans remote = { 0 }, response;
	struct sim_memory memory;
	uint64_t before = 0, after;
	int result = open_remote(to, message, IBV_ACCESS_REMOTE_ATOMIC, &remote);

	if (result)
		return result;
	if (!remote.at->memory)
		return refuse(to->qp, DV_MLX5_ERR_REMOTE_ACCESS);
	mlx5_spans_of(&response, &memory, &before, message->len);
	result = judge_copy(to, mlx5_copy(&response, 0, &remote), SIM_COPY_BAD_SOURCE);
	if (result)
		return result;
	after = apply_atomic(message->wqe, before);
	if (after != before &&
	    !sim_memory_write(remote.at->memory, remote.at->offset, &after, message->len))
		return judge_copy(to, SIM_COPY_BAD_TARGET, SIM_COPY_BAD_TARGET);
	if (message->len == sizeof(uint32_t))
		before = dv_swap32(before);
	else if (message->big_endian_result)
		before = dv_swap64(before);
	return mlx5_copy(&message->local, 0, &response) == SIM_COPIED
		       ? 0
		       : DV_MLX5_ERR_LOCAL_PROTECTION;
}

/* Both ends cut a message into packets by their own MTU, and refuse packets of another size. */
static bool mtus_clash(const struct mlx5_qp *qp, const struct mlx5_message *message)
{
	uint8_t ours = qp->base.attr.path_mtu, theirs = message->sender->base.attr.path_mtu;

	return ours != theirs && message->len > 128U << MIN(ours, theirs);
}

static int admit(struct mlx5_qp *qp, const struct mlx5_message *message)
{
	const struct mlx5_qp *sender = message->sender;
	enum ibv_qp_state state = qp->base.state;

	if (state != IBV_QPS_RTR && state != IBV_QPS_RTS && state != IBV_QPS_SQE)
		return DV_MLX5_ERR_RETRIES;
	if (!mlx5_partitions_match(mlx5_device_of(sender), sender->base.attr.pkey_index,
				   mlx5_device_of(qp), qp->base.attr.pkey_index))
		return DV_MLX5_ERR_RETRIES;
	if (qp->transport == MLX5_UD)
		return message->qkey == qp->base.attr.qkey ? 0 : DV_MLX5_ERR_RETRIES;
	if (qp->transport == MLX5_DCT)
		return dv_swap64(message->wqe->av.dc_key) == qp->dc_key ? 0
									: DV_MLX5_ERR_REMOTE_ACCESS;
	if (state == IBV_QPS_RTR && !qp->established)
		mlx5_qp_event(qp, IBV_EVENT_COMM_EST);
	qp->established = true;
	return mtus_clash(qp, message) ? refuse(qp, DV_MLX5_ERR_REMOTE_INVALID) : 0;
}

int mlx5_respond(struct mlx5_qp *qp, struct mlx5_message *message)
{
	struct mlx5_srq *srq = (struct mlx5_srq *)qp->base.srq;
	uint8_t opcode = message->wqe->opcode;
	int result = admit(qp, message);
	struct responder to;

	if (result)
		return result;
	if (qp->transport == MLX5_XRC_RECV) {
		srq = mlx5_srq_find(mlx5_device_of(qp), message->wqe->srqn);
		if (!srq || srq->domain != mlx5_domain_of(qp->base.xrcd))
			return refuse(qp, DV_MLX5_ERR_REMOTE_INVALID);
	}
	to = responder_for(qp, srq);
	if (opcode != DV_MLX5_OP_WRITE)
		mlx5_push_writes(to.device);
	if (mlx5_op_is_atomic(opcode))
		return take_atomic(&to, message);
	if (opcode == DV_MLX5_OP_READ)
		return take_read(&to, message);
	return mlx5_op_has_remote(opcode) ? take_write(&to, message) : take_send(&to, message);
}
