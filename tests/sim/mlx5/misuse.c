/* SPDX-License-Identifier: BSD-2-Clause */
/* Clients that break the contract, or die, harm only themselves. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "raw.h"

enum {
	OPEN_SIZE = 4096, /* how much of far's buffer the garbage holds a key to */
};

START_TEST(a_full_cq_overruns)
{
	struct ibv_send_wr wr;

	open_ends((struct shape){ .cq_entries = 3 }, (struct shape){ 0 });
	wr = request(IBV_WR_RDMA_WRITE, NULL);
	for (wr.wr_id = 0; wr.wr_id < 5; wr.wr_id++)
		post(near.qp, wr);
	test_expect_event(near.context, IBV_EVENT_CQ_ERR);
	test_expect_event(near.context, IBV_EVENT_QP_FATAL);
	ck_assert_int_eq(state_of(near.qp), IBV_QPS_ERR);
	for (uint64_t id = 0; id < 4; id++)
		ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, id);
	test_expect_empty(near.cq);
}

static void scramble(void *memory, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)memory)[i] = random();
}

/* Sound WQEs with a few bytes changed get much further into the device than noise does. */
static void post_garbage(const struct raw *raw, uint32_t rkey)
{
	static const uint8_t opcodes[] = { DV_MLX5_OP_WRITE,	DV_MLX5_OP_WRITE_IMM,
					   DV_MLX5_OP_SEND,	DV_MLX5_OP_SEND_INV,
					   DV_MLX5_OP_READ,	DV_MLX5_OP_FETCH_ADD,
					   DV_MLX5_OP_CMP_SWAP, DV_MLX5_OP_UMR };
	uint16_t count = 1 + random() % 8;
	struct raw_write *wqe = NULL;

	scramble(raw->qp.sq.buf, (size_t)raw->qp.sq.wqe_cnt * raw->qp.sq.stride);
	for (uint16_t i = 0; i < count; i++) {
		wqe = raw_stage(raw, i);
		wqe->ctrl.index_op = dv_swap32(i << 8 | opcodes[random() % COUNT(opcodes)]);
		wqe->remote.rkey = dv_swap32(rkey);
		wqe->remote.addr = dv_swap64((uintptr_t)far.buffer + random() % (2 * OPEN_SIZE));
		wqe->data[0].len = dv_swap32(random() % OPEN_SIZE);
		for (int changes = random() % 3; changes; changes--)
			scramble((uint8_t *)wqe + random() % sizeof(*wqe), 1);
	}
	raw_ring(raw, wqe, random() % 8 ? count : random());
}

static void scramble_receives(const struct raw *raw)
{
	scramble(raw->qp.rq.buf, (size_t)raw->qp.rq.wqe_cnt * raw->qp.rq.stride);
	raw->qp.dbrec[DV_MLX5_RECORD_RECV] = dv_swap32(random() % (2 * raw->qp.rq.wqe_cnt + 1));
	scramble(raw->cq.dbrec, 2 * sizeof(uint32_t));
}

static void check_bystanders(struct end *one, struct end *other, unsigned int seed)
{
	struct ibv_sge sge = bytes_at(one, 0, 300);

	test_fill(one->buffer, sge.length, seed);
	post_receive(other, seed, bytes_at(other, 0, sge.length));
	post(one->qp, request(IBV_WR_SEND, &sge));
	expect(one->cq, IBV_WC_SUCCESS);
	ck_assert_uint_eq(expect(other->cq, IBV_WC_SUCCESS).wr_id, seed);
	ck_assert_mem_eq(other->buffer, one->buffer, sge.length);
}

static void restart(struct end *end, const struct end *peer)
{
	move_to(end->qp, IBV_QPS_RESET);
	bring_up(end, end->qp, peer, peer->qp->qp_num);
}

START_TEST(garbage_in_rings_stays_within_its_keys)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	static const uint8_t untouched[BUFFER_SIZE];
	const struct shape shape = { .type = types[_i], .cq_entries = 1 << 16 };
	struct raw sender, receiver;
	struct end bystanders[2];
	struct ibv_mr *narrow;

	srandom(_i);
	open_ends(shape, shape);
	ck_assert((narrow = ibv_reg_mr(far.pd, far.buffer, OPEN_SIZE, FULL_ACCESS)));
	ck_assert(!ibv_rereg_mr(far.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0));
	sender = raw_attach(&near);
	receiver = raw_attach(&far);
	open_two(&bystanders[0], &bystanders[1], (struct shape){ 0 }, (struct shape){ 0 });

	for (int round = 0; round < 200; round++) {
		scramble(near.buffer, OPEN_SIZE);
		if (round % 2)
			scramble_receives(&receiver);
		post_garbage(&sender, narrow->rkey);
		check_bystanders(&bystanders[0], &bystanders[1], round);
		restart(&near, &far);
		restart(&far, &near);
	}
	ck_assert(!memcmp(far.buffer + OPEN_SIZE, untouched, BUFFER_SIZE - OPEN_SIZE));
	ck_assert(shape.type == IBV_QPT_UD || memcmp(far.buffer, untouched, OPEN_SIZE) != 0);
	ck_assert_int_eq(ibv_dereg_mr(narrow), 0);
	close_end(&bystanders[0]);
	close_end(&bystanders[1]);
}

/* What it holds: a connected QP, and all of the device's memory. */
static void live_until_killed(int report)
{
	struct ibv_alloc_dm_attr all = { .length = 128 << 10 };

	open_device(&far, 1, (struct shape){ 0 });
	far.qp = create_qp(&far);
	bring_up(&far, far.qp, &near, near.qp->qp_num);
	ck_assert(ibv_alloc_dm(far.context, &all));
	ck_assert(write(report, &far.qp->qp_num, sizeof(uint32_t)) == sizeof(uint32_t));
	pause();
}

START_TEST(a_killed_peer_falls_silent_and_its_objects_go)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_alloc_dm_attr all = { .length = 128 << 10 };
	unsigned int turns = 0;
	struct ibv_dm *dm;
	int report[2];
	uint32_t qpn;
	pid_t peer;

	open_device(&near, 0, (struct shape){ 0 });
	near.qp = create_qp(&near);
	ck_assert_int_eq(pipe(report), 0);
	peer = fork();
	if (!peer)
		live_until_killed(report[1]);
	ck_assert(read(report[0], &qpn, sizeof(qpn)) == sizeof(qpn));
	open_device(&far, 1, (struct shape){ 0 });
	bring_up(&near, near.qp, &far, qpn);
	ck_assert(!ibv_alloc_dm(far.context, &all));

	/* It has no receive, so the send is retried for as long as it lives. */
	post(near.qp, send);
	ck_assert(!kill(peer, SIGKILL) && waitpid(peer, NULL, 0) == peer);
	expect(near.cq, IBV_WC_RETRY_EXC_ERR);
	while (!(dm = ibv_alloc_dm(far.context, &all)))
		test_pause(&turns, "the dead peer's device memory");
	ck_assert_int_eq(ibv_free_dm(dm), 0);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("mlx5 misuse");
	TCase *tests = add_case(suite, "misuse");

	tcase_add_test(tests, a_full_cq_overruns);
	tcase_add_loop_test(tests, garbage_in_rings_stays_within_its_keys, 0, 3);
	tcase_add_test(tests, a_killed_peer_falls_silent_and_its_objects_go);
	return suite;
}
