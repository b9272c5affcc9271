/* SPDX-License-Identifier: BSD-2-Clause */
/* The EFA driver's posts and polls, and its table of steps. */
#include "efa.h"

#include <errno.h>

#include <inttypes.h>

#include <support/late.h>

enum {
	MAX_LIST = 40,
	MAX_SGES = 4,
	WRAP = 1 << 16,
	CALLS_TO_WRAP = 200000,
};

/* Successful completions by kind, and what else a run must have met. */
static struct {
	uint64_t sent, written, received, write_received, failed, full, refused;
} met;

/* Writes that may complete without a receive, which nothing else keeps from overflowing a CQ. */
static uint32_t unbounded_completions;

static struct qp *some_qp(void)
{
	return &world.qps[one_in(3) ? random_below(QP_COUNT) : 0];
}

static bool rarely(void)
{
	return one_in(150);
}

/* A request that the device fails may stop its QP, so the first QP gets none. */
static bool sabotage(const struct qp *qp)
{
	return qp != world.qps && one_in(60);
}

static void note_result(int err)
{
	met.full += err == ENOMEM;
	met.refused += err == EINVAL;
}

static struct ibv_sge registered_sge(const struct qp *qp, uint32_t length)
{
	/* The device never sees a key's top byte. */
	uint32_t lkey = qp->mr->lkey | (one_in(20) ? UINT32_C(0xa5) << 24 : 0);

	return (struct ibv_sge){ BUFFER_IOVA + random_below(BUFFER_SIZE - length), length,
				 sabotage(qp) ? lkey ^ 0x5555 : lkey };
}

static uint32_t some_length(void)
{
	return one_in(20) ? random_below(3000) : random_below(48);
}

/* Pieces that together mostly fit the QP's inline limit. */
static uint32_t inline_piece(const struct qp *qp, uint32_t pieces)
{
	uint32_t share = qp->attr.cap.max_inline_data / pieces;

	return rarely() ? share + pieces : one_in(4) ? share : random_below(share + 1);
}

static void *inline_source(void)
{
	return world.buffer + random_below(BUFFER_SIZE / 2);
}

static uint32_t some_send_flags(const struct qp *qp)
{
	if (rarely())
		return PICK(0, IBV_SEND_SIGNALED | IBV_SEND_FENCE, IBV_SEND_SOLICITED,
			    IBV_SEND_SIGNALED | IBV_SEND_IP_CSUM);
	return (qp->attr.sq_sig_all && one_in(2) ? 0 : IBV_SEND_SIGNALED) |
	       (one_in(3) ? IBV_SEND_INLINE : 0);
}

static uint32_t some_sge_count(uint32_t limit)
{
	return rarely() ? limit + 1 : limit && !one_in(3) ? 1 : random_below(limit + 1);
}

static uint32_t some_destination(const struct qp *qp)
{
	return sabotage(qp) ? 200 : (one_in(2) ? qp : some_qp())->ibv->qp_num;
}

static uint32_t some_list_length(void)
{
	return one_in(3) ? 1 : random_below(one_in(3) ? MAX_LIST : 8);
}

static void choose_send(const struct qp *qp, struct ibv_send_wr *wr, struct ibv_sge *sges)
{
	*wr = (struct ibv_send_wr){
		.wr_id = random_bits(),
		.opcode = rarely() ? PICK(IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_TSO)
				   : PICK(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM),
		.send_flags = some_send_flags(qp),
		.imm_data = random_bits(),
		.sg_list = sges,
		.wr.ud = { world.ah, some_destination(qp), QKEY },
	};
	if (wr->send_flags & IBV_SEND_INLINE) {
		wr->num_sge = some_sge_count(MAX_SGES - 1);
		for (int i = 0; i < wr->num_sge; i++)
			sges[i] = (struct ibv_sge){ (uintptr_t)inline_source(),
						    inline_piece(qp, wr->num_sge), 0 };
	} else {
		wr->num_sge = some_sge_count(qp->attr.cap.max_send_sge);
		for (int i = 0; i < wr->num_sge; i++)
			sges[i] = registered_sge(qp, some_length());
	}
}

static void post_sends(void)
{
	struct ibv_send_wr wrs[MAX_LIST], *bad = NULL;
	struct ibv_sge sges[MAX_LIST][MAX_SGES];
	uint32_t count = some_list_length(), posted;
	struct qp *qp = some_qp();
	int err;

	for (uint32_t i = 0; i < count; i++) {
		choose_send(qp, &wrs[i], sges[i]);
		wrs[i].next = i + 1 < count ? &wrs[i + 1] : NULL;
	}
	err = ibv_post_send(qp->ibv, count ? wrs : NULL, &bad);
	posted = bad ? bad - wrs : count;
	log_call("post_send %u on %u: %d after %u", count, qp->ibv->qp_num, err, posted);
	qp->sends += posted;
	note_result(err);
}

static void post_receives(void)
{
	struct ibv_recv_wr wrs[MAX_LIST], *bad = NULL;
	struct ibv_sge sges[MAX_LIST][MAX_SGES];
	uint32_t count = some_list_length(), posted;
	struct qp *qp = some_qp();
	uint32_t limit = qp->attr.cap.max_recv_sge;
	/* Older releases let a length of 64 KiB wrap. */
	uint32_t longest = stock_is_current() ? 70000 : UINT16_MAX;
	int err;

	if (!qp->ibv)
		return;
	for (uint32_t i = 0; i < count; i++) {
		wrs[i] = (struct ibv_recv_wr){ random_bits(), i + 1 < count ? &wrs[i + 1] : NULL,
					       sges[i], some_sge_count(limit) ?: limit };
		for (int j = 0; j < wrs[i].num_sge; j++)
			sges[i][j] = registered_sge(qp, one_in(20) ? PICK(0, 7, UINT16_MAX, longest)
								   : 6100);
	}
	err = ibv_post_recv(qp->ibv, count ? wrs : NULL, &bad);
	posted = bad ? bad - wrs : count;
	log_call("post_recv %u on %u: %d after %u", count, qp->ibv->qp_num, err, posted);
	for (uint32_t i = 0; i < count && i < posted; i++)
		qp->receive_sges += wrs[i].num_sge;
	note_result(err);
}

static void set_inline_data(const struct qp *qp)
{
	struct ibv_data_buf pieces[MAX_SGES];
	uint32_t count = random_below(MAX_SGES + 1);

	if (one_in(2)) {
		ibv_wr_set_inline_data(qp->ex, inline_source(), inline_piece(qp, 1));
		return;
	}
	for (uint32_t i = 0; i < count; i++)
		pieces[i] = (struct ibv_data_buf){ inline_source(), inline_piece(qp, count) };
	ibv_wr_set_inline_data_list(qp->ex, count, pieces);
}

static void set_sges(const struct qp *qp, bool rdma)
{
	uint32_t count = rdma ? 1U + rarely() : some_sge_count(qp->attr.cap.max_send_sge);
	struct ibv_sge sges[MAX_SGES];

	for (uint32_t i = 0; i < count; i++)
		sges[i] = registered_sge(qp, rdma && one_in(200) ? 66000 : some_length());
	if (count == 1 && one_in(2))
		ibv_wr_set_sge(qp->ex, sges[0].lkey, sges[0].addr, sges[0].length);
	else
		ibv_wr_set_sge_list(qp->ex, count, sges);
}

/* Returns the operation, as its bit in send_ops_flags. */
static uint64_t begin_request(const struct qp *qp)
{
	uint64_t operation =
		PICK(IBV_QP_EX_WITH_SEND, IBV_QP_EX_WITH_SEND_WITH_IMM, IBV_QP_EX_WITH_RDMA_READ,
		     IBV_QP_EX_WITH_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM);
	uint32_t rkey = world.mr->rkey ^ (stock_is_current() && rarely() ? 0x77000000 : 0);
	uint64_t target = BUFFER_IOVA + random_below(BUFFER_SIZE / 4);

	qp->ex->wr_id = random_bits();
	qp->ex->wr_flags = some_send_flags(qp);
	switch (operation & qp->attr.send_ops_flags) {
	case IBV_QP_EX_WITH_RDMA_READ:
		ibv_wr_rdma_read(qp->ex, rkey, target);
		return operation;
	case IBV_QP_EX_WITH_RDMA_WRITE:
		ibv_wr_rdma_write(qp->ex, rkey, target);
		return operation;
	case IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp->ex, rkey, target, random_bits());
		unbounded_completions++;
		return operation;
	case IBV_QP_EX_WITH_SEND_WITH_IMM:
		ibv_wr_send_imm(qp->ex, random_bits());
		return IBV_QP_EX_WITH_SEND;
	default:
		ibv_wr_send(qp->ex);
		return IBV_QP_EX_WITH_SEND;
	}
}

static void build_request(const struct qp *qp)
{
	uint64_t operation = begin_request(qp);
	bool rdma = operation != IBV_QP_EX_WITH_SEND, address_first = one_in(2);
	bool may_inline = !rdma || (operation != IBV_QP_EX_WITH_RDMA_READ &&
				    qp->efa_attr.flags & EFADV_QP_FLAGS_INLINE_WRITE);

	if (address_first)
		ibv_wr_set_ud_addr(qp->ex, world.ah, some_destination(qp), QKEY);
	/* Older releases do not refuse inline data where there is no room for it. */
	if (may_inline ? one_in(3) : stock_is_current() && rarely())
		set_inline_data(qp);
	else
		set_sges(qp, rdma);
	if (!address_first)
		ibv_wr_set_ud_addr(qp->ex, world.ah, some_destination(qp), QKEY);
	if (qp->efa_attr.wr_flags && one_in(4))
		efadv_wr_set_processing_hints(LATE(efadv_qp_from_ibv_qp_ex)(qp->ex),
					      random_below(4));
}

static void run_session(void)
{
	uint32_t count = some_list_length();
	struct qp *qp = some_qp();
	int err = ECANCELED;

	if (!qp->ex)
		return;
	if (unbounded_completions > CQ_DEPTH / 4)
		drain_cqs();
	ibv_wr_start(qp->ex);
	for (uint32_t i = 0; i < count; i++)
		build_request(qp);
	if (one_in(15))
		ibv_wr_abort(qp->ex);
	else
		err = ibv_wr_complete(qp->ex);
	log_call("session of %u on %u: %d", count, qp->ibv->qp_num, err);
	qp->sends += err ? 0 : count;
	note_result(err);
}

static void log_extras(struct ibv_cq_ex *ex)
{
	struct efadv_cq *dv = efadv_cq_from_ibv_cq_ex(ex);
	struct {
		union ibv_gid gid;
		int32_t err, unsolicited;
	} extras = { 0 };

	extras.err = efadv_wc_read_sgid(dv, &extras.gid);
	if (device_has(EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV))
		extras.unsolicited = efadv_wc_is_unsolicited(dv);
	log_bytes("extras", &extras, sizeof(extras));
}

static void note_completion(const struct ibv_wc *wc, struct ibv_cq_ex *ex)
{
	if (wc->status) {
		met.failed++;
		return;
	}
	met.sent += wc->opcode == IBV_WC_SEND;
	met.written += wc->opcode == IBV_WC_RDMA_WRITE;
	met.received += wc->opcode == IBV_WC_RECV;
	met.write_received += wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
	if (ex && ex == world.cqs[2].ex && wc->opcode & IBV_WC_RECV)
		log_extras(ex);
	/* The slot of the entry that is being read must still count as taken. */
	if (ex && one_in(50))
		post_receives();
}

static int poll_some(struct cq *cq, int max)
{
	int found = cq->ex && one_in(3) ? poll_extended(cq->ex, cq->wc_flags, max, note_completion)
					: poll_plain(cq->ibv, max, note_completion);

	cq->completions += found > 0 ? found : 0;
	return found;
}

static void poll_a_cq(void)
{
	poll_some(&world.cqs[one_in(2) ? 0 : random_below(CQ_COUNT)], PICK(0, 1, 4, 16, 64, 64));
}

void skip_leftovers(void)
{
	for (struct cq *cq = world.cqs; cq < world.cqs + CQ_COUNT; cq++) {
		struct ibv_wc wc;
		int found;

		while ((found = ibv_poll_cq(cq->ibv, 1, &wc))) {
			REQUIRE(found == 1 || found == -EINVAL);
			if (found == 1)
				log_call("left: %" PRIu64 ", status %d", wc.wr_id, wc.status);
		}
	}
}

void drain_cqs(void)
{
	for (size_t i = 0; i < CQ_COUNT; i++)
		while (poll_some(&world.cqs[i], 64))
			;
	unbounded_completions = 0;
}

static void arm_and_take_events(void)
{
	int solicited_only = one_in(10);
	struct ibv_cq *cq;
	void *cq_context;

	if (!world.cqs[0].ibv->channel)
		return;
	while (!ibv_get_cq_event(world.channel, &cq, &cq_context)) {
		log_call("event for the first CQ: %d", cq == world.cqs[0].ibv);
		ibv_ack_cq_events(cq, 1);
	}
	log_call("arm %d: %d", solicited_only, ibv_req_notify_cq(world.cqs[0].ibv, solicited_only));
}

static void digest_buffer(void)
{
	log_digest("buffer", world.buffer, BUFFER_SIZE);
}

void check_coverage(void)
{
	REQUIRE(met.sent && met.received && met.failed && met.full && met.refused);
	if (device_has(EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE))
		REQUIRE(met.written && met.write_received);
	if (calls_wanted >= CALLS_TO_WRAP)
		REQUIRE(world.qps[0].sends > WRAP && world.qps[0].receive_sges > WRAP &&
			world.cqs[0].completions > WRAP);
}

const struct step nic_steps[] = {
	{ post_sends, 150 },	     { run_session, 150 },   { post_receives, 220 },
	{ poll_a_cq, 400 },	     { replace_qp, 8 },	     { change_qp_state, 25 },
	{ arm_and_take_events, 15 }, { digest_buffer, 1 },   { attempt_query, 10 },
	{ attempt_cq, 5 },	     { attempt_qp, 10 },     { attempt_memory, 5 },
	{ attempt_domain, 3 },	     { attempt_counter, 3 }, { NULL, 0 },
};
