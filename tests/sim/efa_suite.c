/* SPDX-License-Identifier: BSD-2-Clause */
#include "efa_suite.h"

#include <signal.h>

#include <dverbs/hw/efa_format.h>

TCase *pair_case(Suite *suite, const char *name)
{
	return test_add_case(suite, name, open_reliable, close_ends);
}

void signal_device(int number)
{
	const char *pid = getenv("DVERBS_SIM_PID");

	ck_assert(pid && !kill(strtol(pid, NULL, 10), number));
}

/* A read if there is a @remote. */
static void stage(struct end *end, uint64_t id, struct ibv_sge sge, const struct ibv_sge *remote)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(end->qp);

	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (remote)
		ibv_wr_rdma_read(qp, remote->lkey, remote->addr);
	else
		ibv_wr_send(qp);
	ibv_wr_set_sge(qp, sge.lkey, sge.addr, sge.length);
	ibv_wr_set_ud_addr(qp, end->ah, end->peer_qpn, end->qkey);
}

static void post_one(struct end *end, uint64_t id, struct ibv_sge sge, const struct ibv_sge *remote)
{
	ibv_wr_start(ibv_qp_to_qp_ex(end->qp));
	stage(end, id, sge, remote);
	ck_assert_int_eq(ibv_wr_complete(ibv_qp_to_qp_ex(end->qp)), 0);
}

void post_send(struct end *end, uint64_t id, struct ibv_sge sge)
{
	post_one(end, id, sge, NULL);
}

void post_read(struct end *end, uint64_t id, struct ibv_sge local, struct ibv_sge remote)
{
	post_one(end, id, local, &remote);
}

void post_sends(struct end *end, unsigned int count)
{
	ibv_wr_start(ibv_qp_to_qp_ex(end->qp));
	for (unsigned int id = 0; id < count; id++)
		stage(end, id, bytes_at(end, id * sizeof(uint64_t), sizeof(uint64_t)), NULL);
	ck_assert_int_eq(ibv_wr_complete(ibv_qp_to_qp_ex(end->qp)), 0);
}

struct ibv_wc expect_efa(struct end *end, unsigned int efa_status)
{
	struct ibv_wc completion;

	test_wait(end->cq, &completion, 1);
	ck_assert_uint_eq(completion.vendor_err, efa_status);
	ck_assert_int_eq(completion.status == IBV_WC_SUCCESS, efa_status == DV_EFA_OK);
	return completion;
}

void exchange(struct end *a, struct end *b, uint32_t length)
{
	static uint32_t seed;
	uint32_t prefix = a->qp->qp_type == IBV_QPT_UD ? DV_EFA_UD_PREFIX : 0;
	struct ibv_wc arrival;

	test_fill(a->buffer, length, ++seed);
	post_receive(b, seed, bytes_at(b, 0, prefix + length));
	post_send(a, seed, bytes_at(a, 0, length));
	ck_assert_uint_eq(expect_efa(a, DV_EFA_OK).wr_id, seed);
	arrival = expect_efa(b, DV_EFA_OK);
	ck_assert_uint_eq(arrival.wr_id, seed);
	ck_assert_uint_eq(arrival.byte_len, prefix + length);
	ck_assert_uint_eq(arrival.src_qp, a->qp->qp_num);
	test_expect_filled(b->buffer + prefix, length, seed);
}
