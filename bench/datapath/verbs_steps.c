/* SPDX-License-Identifier: BSD-2-Clause */
/* The measured loops of the stock and verbs paths, which differ only in the provider. */
#include "verbs_rig.h"

#include <sys/param.h>

SPECIALISED uint32_t post(struct rig *base, uint32_t first, uint32_t count, bool write,
			  unsigned int flags)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	struct ibv_qp *qp = rig->qp[0];
	struct ibv_send_wr *refused, request = {
		.num_sge = 1,
		.opcode = write ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED | flags,
	};
	struct verbs_job *job = &rig->job[first];

	if (!write)
		request.wr.ud.remote_qkey = SETUP_QKEY;
	for (uint64_t id = first, end = id + count; id != end; id++, job++) {
		request.wr_id = id;
		request.sg_list = &job->from;
		if (write) {
			request.wr.rdma.remote_addr = job->to;
			request.wr.rdma.rkey = job->rkey;
		} else {
			request.wr.ud.ah = job->ah;
			request.wr.ud.remote_qpn = job->qpn;
		}
		if (ibv_post_send(qp, &request, &refused))
			return 0;
	}
	return count;
}

static uint32_t post_send(struct rig *rig, uint32_t first, uint32_t count)
{
	return rig->setup.efa ? post(rig, first, count, false, 0)
			      : post(rig, first, count, true, 0);
}

static uint32_t post_inline(struct rig *rig, uint32_t first, uint32_t count)
{
	return rig->setup.efa ? post(rig, first, count, false, IBV_SEND_INLINE)
			      : post(rig, first, count, true, IBV_SEND_INLINE);
}

SPECIALISED void build(struct ibv_qp_ex *qp, struct mlx5dv_qp_ex *dci, bool efa, enum step step,
		       const struct verbs_job *job, uint64_t id)
{
	const struct ibv_sge *from = &job->from;

	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (step == WRITE)
		ibv_wr_rdma_write(qp, job->rkey, job->to);
	else if (step == WRITE_IMM_BATCHES)
		ibv_wr_rdma_write_imm(qp, job->rkey, job->to, id);
	else if (step == FETCH_ADD)
		ibv_wr_atomic_fetch_add(qp, job->rkey, from->addr, 0);
	else
		ibv_wr_send(qp);
	if (dci)
		mlx5dv_wr_set_dc_addr(dci, job->ah, job->qpn, SETUP_QKEY);
	else if (efa)
		ibv_wr_set_ud_addr(qp, job->ah, job->qpn, SETUP_QKEY);
	if (step == SEND_INLINE)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)from->addr, from->length);
	else if (step == SEND_SGES)
		ibv_wr_set_sge_list(qp, 2,
				    (struct ibv_sge[]){ { from->addr, HEAD, from->lkey },
							{ from->addr + HEAD, from->length - HEAD,
							  from->lkey } });
	else
		ibv_wr_set_sge(qp, from->lkey, step == FETCH_ADD ? job->to : from->addr,
			       from->length);
}

SPECIALISED uint32_t post_from(struct ibv_qp *from, struct mlx5dv_qp_ex *dci, bool efa,
			       enum step step, uint32_t batch, const struct verbs_job *job,
			       uint64_t id, uint32_t count)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(from);

	for (const uint64_t end = id + count; id != end;) {
		ibv_wr_start(qp);
		for (const uint64_t batch_end = id + batch; id != batch_end;)
			build(qp, dci, efa, step, job++, id++);
		if (ibv_wr_complete(qp))
			return 0;
	}
	return count;
}

/* A loop for each kind of QP, as a program would have it. */
#define POST_STEP(name, step, batch)                                                              \
	static uint32_t name(struct rig *base, uint32_t first, uint32_t count)                    \
	{                                                                                         \
		struct verbs_rig *rig = (struct verbs_rig *)base;                                 \
		const struct verbs_job *job = &rig->job[first];                                   \
                                                                                                  \
		if (rig->dci)                                                                     \
			return post_from(rig->qp[0], rig->dci, false, step, batch, job, first,    \
					 count);                                                  \
		if (base->setup.efa)                                                              \
			return post_from(rig->qp[0], NULL, true, step, batch, job, first, count); \
		return post_from(rig->qp[0], NULL, false, step, batch, job, first, count);        \
	}

POST_STEP(write_singly, WRITE, 1)
POST_STEP(write_batches, WRITE, BATCH)
POST_STEP(write_imm_batches, WRITE_IMM_BATCHES, BATCH)
POST_STEP(write_lists, WRITE, LIST)
POST_STEP(send_inline, SEND_INLINE, 1)
POST_STEP(send_sges, SEND_SGES, 1)
POST_STEP(fetch_add, FETCH_ADD, 1)

static uint32_t write_to_each(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	uint32_t id = first;

	while (id < first + count && post_from(rig->qp[id % rig->qp_count], NULL, base->setup.efa,
					       WRITE, 1, &rig->job[id], id, 1))
		id++;
	return id - first;
}

SPECIALISED uint32_t post_recv_to(struct verbs_rig *rig, bool srq, uint32_t first, uint32_t count)
{
	struct ibv_sge buffer = { rig->job[first].to, SLOT, rig->device.mr->lkey };
	struct ibv_recv_wr *refused, request = { .sg_list = &buffer, .num_sge = 1 };

	for (uint64_t id = RECEIVE_ID + first, end = id + count; id != end; id++) {
		const struct verbs_receiver *receiver = &rig->receiver[id % MOST_PEERS];

		request.wr_id = id;
		if (srq ? ibv_post_srq_recv(receiver->srq, &request, &refused)
			: ibv_post_recv(receiver->qp, &request, &refused))
			return 0;
		buffer.addr += SLOT;
	}
	return count;
}

static uint32_t post_recv(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;

	return rig->dci ? post_recv_to(rig, true, first, count)
			: post_recv_to(rig, false, first, count);
}

static __attribute__((noinline)) uint64_t *poll_cq(struct ibv_cq_ex *from, uint64_t *ids, int count,
						   int at_once)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(from);
	struct ibv_wc done[BATCH];

	for (int found; count > 0 && (found = ibv_poll_cq(cq, at_once, done)) > 0; count -= found) {
		for (int i = 0; i < found; i++) {
			if (done[i].status)
				fail_completion(done[i].status);
			*ids++ = done[i].wr_id;
		}
	}
	return ids;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	return poll_cq(((struct verbs_rig *)base)->send_cq, base->polled, count, BATCH) -
	       base->polled;
}

static uint32_t poll_sends_singly(struct rig *base, uint32_t first, uint32_t count)
{
	return poll_cq(((struct verbs_rig *)base)->send_cq, base->polled, count, 1) - base->polled;
}

static uint32_t poll_recvs(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	uint64_t *ids = base->polled;

	for (uint32_t i = 0; i < rig->receiver_count; i++)
		ids = poll_cq(rig->receiver[i].cq, ids, howmany(count, rig->receiver_count), BATCH);
	return ids - base->polled;
}

static uint32_t poll_sends_extended(struct rig *base, uint32_t first, uint32_t count)
{
	struct ibv_cq_ex *cq = ((struct verbs_rig *)base)->send_cq;
	struct ibv_poll_cq_attr attr = { 0 };
	uint64_t *ids = base->polled;

	while (ids < base->polled + count && !ibv_start_poll(cq, &attr)) {
		const uint64_t *batch_end = ids + BATCH;

		do {
			if (cq->status)
				fail_completion(cq->status);
			*ids = cq->wr_id;
		} while (++ids != batch_end && !ibv_next_poll(cq));
		ibv_end_poll(cq);
	}
	return ids - base->polled;
}

static uint32_t poll_empty(struct rig *base, uint32_t first, uint32_t count)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(((struct verbs_rig *)base)->send_cq);
	struct ibv_wc done[BATCH];

	for (uint32_t i = 0; i < count; i++)
		if (ibv_poll_cq(cq, BATCH, done))
			return i;
	return count;
}

static step_fn *step_of(struct rig *base, enum step step)
{
	const struct verbs_rig *rig = (struct verbs_rig *)base;
	/* Older stock providers for EFA have no write. */
	const bool writes = rig->device.operations & IBV_QP_EX_WITH_RDMA_WRITE;
	step_fn *const steps[STEPS] = {
		[POST_SEND] = post_send,
		[POST_SEND_INLINE] = post_inline,
		[WRITE] = writes ? write_singly : NULL,
		[WRITE_BATCHES] = writes ? write_batches : NULL,
		[WRITE_IMM_BATCHES] = writes ? write_imm_batches : NULL,
		[WRITE_LISTS] = writes ? write_lists : NULL,
		[WRITE_TO_EACH] = writes ? write_to_each : NULL,
		[SEND_INLINE] = send_inline,
		[SEND_SGES] = send_sges,
		[FETCH_ADD] = fetch_add,
		[POST_RECV] = post_recv,
		[POLL_SENDS] = base->setup.extended_poll ? poll_sends_extended : poll_sends,
		[POLL_SENDS_SINGLY] = poll_sends_singly,
		[POLL_RECVS] = poll_recvs,
		[POLL_EMPTY] = poll_empty,
		[CREATE_QP] = verbs_add_qps,
	};

	return base->setup.unlocked && !rig->td ? NULL : steps[step];
}

const struct path verbs_path = { verbs_open, verbs_close, step_of, true };
