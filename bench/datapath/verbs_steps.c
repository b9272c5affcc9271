/* SPDX-License-Identifier: BSD-2-Clause */
/* The measured loops of the stock and verbs paths, which differ only in the provider. */
#include "verbs_rig.h"

#define SPECIALISED static inline __attribute__((always_inline))

static uint64_t target_of(const struct rig *rig, uint32_t index)
{
	return (uintptr_t)&rig->setup.memory->target[index];
}

static struct ibv_sge source_of(const struct verbs_rig *rig)
{
	return (struct ibv_sge){ (uintptr_t)&rig->rig.setup.memory->source, rig->rig.setup.len,
				 rig->device.mr->lkey };
}

SPECIALISED uint32_t post(struct rig *base, uint32_t first, uint32_t count, bool write,
			  unsigned int flags)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	struct ibv_sge source = source_of(rig);
	struct ibv_qp *qp = rig->qp[0];
	struct ibv_send_wr *refused, request = {
		.sg_list = &source,
		.num_sge = 1,
		.opcode = write ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED | flags,
	};
	const uint64_t target = target_of(base, first);

	if (write)
		request.wr.rdma.rkey = rig->device.mr->rkey;
	else
		request.wr.ud = (typeof(request.wr.ud)){ rig->ah, qp->qp_num, SETUP_QKEY };
	for (uint64_t at = target; at != target + 8 * (uint64_t)count; at += 8) {
		request.wr_id = at;
		if (write)
			request.wr.rdma.remote_addr = at;
		if (ibv_post_send(qp, &request, &refused))
			return 0;
	}
	return count;
}

static uint32_t post_send(struct rig *rig, uint32_t first, uint32_t count)
{
	return post(rig, first, count, false, 0);
}

static uint32_t post_write(struct rig *rig, uint32_t first, uint32_t count)
{
	return post(rig, first, count, true, 0);
}

static uint32_t post_inline(struct rig *rig, uint32_t first, uint32_t count)
{
	return rig->setup.efa ? post(rig, first, count, false, IBV_SEND_INLINE)
			      : post(rig, first, count, true, IBV_SEND_INLINE);
}

SPECIALISED uint32_t write_from(struct verbs_rig *rig, struct ibv_qp *from, bool efa,
				uint32_t batch, uint64_t first, uint64_t end)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(from);
	const struct ibv_sge source = source_of(rig);
	const uint32_t rkey = rig->device.mr->rkey, qpn = from->qp_num;
	const uint64_t target = target_of(&rig->rig, 0);
	struct ibv_ah *ah = rig->ah;

	qp->wr_flags = IBV_SEND_SIGNALED;
	for (uint64_t at = target + 8 * first; at != target + 8 * end;) {
		const uint64_t batch_end = at + 8 * batch;

		ibv_wr_start(qp);
		do {
			qp->wr_id = at;
			ibv_wr_rdma_write(qp, rkey, at);
			ibv_wr_set_sge(qp, source.lkey, source.addr, source.length);
			if (efa)
				ibv_wr_set_ud_addr(qp, ah, qpn, SETUP_QKEY);
		} while ((at += 8) != batch_end);
		if (ibv_wr_complete(qp))
			return 0;
	}
	return end - first;
}

SPECIALISED uint32_t write_batches_of(struct rig *base, uint32_t batch, uint32_t first,
				      uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;

	return base->setup.efa ? write_from(rig, rig->qp[0], true, batch, first, first + count)
			       : write_from(rig, rig->qp[0], false, batch, first, first + count);
}

static uint32_t write_singly(struct rig *rig, uint32_t first, uint32_t count)
{
	return write_batches_of(rig, 1, first, count);
}

static uint32_t write_batches(struct rig *rig, uint32_t first, uint32_t count)
{
	return write_batches_of(rig, BATCH, first, count);
}

static uint32_t write_to_each(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	uint32_t i = first;

	while (i < first + count &&
	       write_from(rig, rig->qp[i % rig->qp_count], base->setup.efa, 1, i, i + 1))
		i++;
	return i - first;
}

static uint32_t post_recv(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	struct ibv_sge buffer = source_of(rig);
	struct ibv_recv_wr *refused, request = { .sg_list = &buffer, .num_sge = 1 };
	const uint64_t target = target_of(base, first);
	struct ibv_qp *qp = rig->qp[0];

	for (uint64_t at = target; at != target + 8 * (uint64_t)count; at += 8) {
		request.wr_id = buffer.addr = at;
		if (ibv_post_recv(qp, &request, &refused))
			return 0;
	}
	return count;
}

SPECIALISED uint32_t poll_cq(struct ibv_cq_ex *from, struct ibv_wc *to, uint32_t count)
{
	struct ibv_cq *cq = ibv_cq_ex_to_cq(from);
	struct ibv_wc *at = to;
	int found;

	while (at < to + count && (found = ibv_poll_cq(cq, BATCH, at)) > 0)
		at += found;
	return at - to;
}

static uint32_t poll_sends(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;

	return poll_cq(rig->send_cq, rig->polled, count);
}

static uint32_t poll_recvs(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;

	return poll_cq(rig->recv_cq, rig->polled, count);
}

static uint32_t poll_sends_extended(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	struct ibv_wc *to = rig->polled, *end = to + count;
	struct ibv_poll_cq_attr attr = { 0 };
	struct ibv_cq_ex *cq = rig->send_cq;

	while (to < end && !ibv_start_poll(cq, &attr)) {
		const struct ibv_wc *batch_end = to + BATCH;

		do {
			to->wr_id = cq->wr_id;
			to->status = cq->status;
		} while (++to != batch_end && !ibv_next_poll(cq));
		ibv_end_poll(cq);
	}
	return to - rig->polled;
}

static uint32_t poll_empty(struct rig *base, uint32_t first, uint32_t count)
{
	struct verbs_rig *rig = (struct verbs_rig *)base;
	struct ibv_cq *cq = ibv_cq_ex_to_cq(rig->send_cq);

	for (uint32_t i = 0; i < count; i++)
		if (ibv_poll_cq(cq, BATCH, rig->polled))
			return i;
	return count;
}

static step_fn *step_of(struct rig *base, enum step step)
{
	const struct verbs_rig *rig = (struct verbs_rig *)base;
	step_fn *const steps[STEPS] = {
		[POST_SEND] = base->setup.efa ? post_send : post_write,
		[POST_SEND_INLINE] = post_inline,
		[WRITE] = rig->device.can_write ? write_singly : NULL,
		[WRITE_BATCHES] = rig->device.can_write ? write_batches : NULL,
		[WRITE_TO_EACH] = rig->device.can_write ? write_to_each : NULL,
		[SEND] = post_send,
		[POST_RECV] = post_recv,
		[POLL_SENDS] = base->setup.extended_poll ? poll_sends_extended : poll_sends,
		[POLL_RECVS] = poll_recvs,
		[POLL_EMPTY] = poll_empty,
		[CREATE_QP] = verbs_add_qps,
	};

	return base->setup.unlocked && !rig->td ? NULL : steps[step];
}

static int64_t polled_id(struct rig *rig, uint32_t index)
{
	const struct ibv_wc *wc = &((struct verbs_rig *)rig)->polled[index];

	return wc->status ? -1 : index_of_id(rig, wc->wr_id);
}

const struct path verbs_path = { verbs_open, verbs_close, step_of, polled_id, true };
