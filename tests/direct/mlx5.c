/* SPDX-License-Identifier: BSD-2-Clause */
/* What only mlx5 has: scatter to CQE, SRQs, DC, and registers that threads may share. */
#include "pair.h"

#include <pthread.h>
#include <stdlib.h>

enum {
	THREADS = 6,
	TARGETS = REGION / 2
};

struct connection {
	struct ibv_qp *from, *to;
	struct dv_sq sq;
	struct dv_peer peer;
};

static struct ibv_cq *verbs_cq;
static struct dv_cq cq;

static void attach_new_cq(void)
{
	verbs_cq = ibv_create_cq(context, 32 * DEPTH, NULL, NULL, 0);
	EXPECT_OK(dv_cq_attach(&cq, verbs_cq));
}

static void destroy_cq(void)
{
	EXPECT_OK(dv_cq_detach(&cq));
	EXPECT_OK(ibv_destroy_cq(verbs_cq));
}

static void open_connection(struct connection *connection, struct ibv_srq *srq)
{
	connection->from = create_plain_qp(verbs_cq, NULL);
	connection->to = create_plain_qp(verbs_cq, srq);
	connect_plain_qp(connection->from, connection->to);
	connect_plain_qp(connection->to, connection->from);
	EXPECT_OK(dv_sq_attach(&connection->sq, connection->from, &cq));
	EXPECT_OK(dv_peer_init(&connection->peer, &connection->sq, NULL, 0, 0));
}

static void close_connection(struct connection *connection)
{
	dv_sq_detach(&connection->sq);
	EXPECT_OK(ibv_destroy_qp(connection->from));
	EXPECT_OK(ibv_destroy_qp(connection->to));
}

/* Returns the receive's completion. */
static struct dv_completion send_and_wait(struct connection *connection, uint32_t len)
{
	struct dv_completion first, second;

	test_fill(bytes_at(0), len, len);
	EXPECT_OK(dv_sq_send(&connection->sq, &connection->peer, local_at(0, len), 0, 0));
	dv_sq_ring(&connection->sq);
	first = wait_for(&cq);
	second = wait_for(&cq);
	ck_assert(!first.status && !second.status && first.kind + second.kind == DV_RECEIVED);
	return first.kind == DV_RECEIVED ? first : second;
}

/* The loop's two bits switch scatter to CQE on, and choose 128-byte entries. */
START_TEST(small_payloads_reach_the_buffer)
{
	const uint64_t word = 0x1122334455667788;
	struct connection connection;
	struct dv_rq rq;

	setenv("MLX5_SCATTER_TO_CQE", _i & 1 ? "1" : "0", true);
	setenv("MLX5_CQE_SIZE", _i & 2 ? "128" : "64", true);
	attach_new_cq();
	open_connection(&connection, NULL);
	EXPECT_OK(dv_rq_attach(&rq, connection.to, &cq));
	for (uint32_t len = 1; len <= 80; len++) {
		memset(bytes_at(TARGETS), 0, 2048);
		EXPECT_OK(dv_rq_recv(&rq, local_at(TARGETS, 80), len));
		dv_rq_ring(&rq);
		ck_assert_uint_eq(send_and_wait(&connection, len).len, len);
		test_expect_filled(bytes_at(TARGETS), len, len);
		EXPECT_OK(dv_sq_read(&connection.sq, &connection.peer,
				     local_at(TARGETS + 1024, len), remote_at(0), 5, 0));
		dv_sq_ring(&connection.sq);
		expect_success(&cq, DV_SENT, 5);
		test_expect_filled(bytes_at(TARGETS + 1024), len, len);
		ck_assert(!*bytes_at(TARGETS + len) && !*bytes_at(TARGETS + 1024 + len));
	}
	memcpy(bytes_at(0), &word, sizeof(word));
	EXPECT_OK(dv_sq_fetch_add(&connection.sq, &connection.peer, local_at(TARGETS, 8),
				  remote_at(0), 1, 6, DV_FENCE));
	dv_sq_ring(&connection.sq);
	expect_success(&cq, DV_SENT, 6);
	ck_assert_mem_eq(bytes_at(TARGETS), &word, sizeof(word));
	dv_rq_detach(&rq);
	close_connection(&connection);
	destroy_cq();
}
END_TEST

static uint32_t fill_with_receives(struct dv_rq *rq)
{
	static uint32_t next;
	uint32_t count = 0;

	for (; !dv_rq_recv(rq, local_at(TARGETS + next * 128, 128), TARGETS + next * 128); next++)
		count++;
	dv_rq_ring(rq);
	return count;
}

START_TEST(qps_share_an_srq_and_one_that_leaves_returns_its_slots)
{
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1 + _i, 0 } });
	struct connection staying, leaving;
	struct dv_completion none;
	struct dv_rq rq;

	attach_new_cq();
	open_connection(&leaving, srq);
	open_connection(&staying, srq);
	EXPECT_OK(dv_rq_attach(&rq, leaving.to, &cq));
	EXPECT_OK(dv_rq_share(&rq, staying.to));
	EXPECT_REFUSED(dv_rq_share(&rq, staying.to), EBUSY, "already");
	EXPECT_REFUSED(dv_rq_share(&rq, staying.from), EINVAL, "SRQ");
	ck_assert_uint_ge(fill_with_receives(&rq), DEPTH);

	/* The strict simulator has completed these by the time that the ring returns. */
	for (int i = 0; i < 3; i++)
		EXPECT_OK(dv_sq_send(&leaving.sq, &leaving.peer, local_at(0, 8), 0, 0));
	dv_sq_ring(&leaving.sq);
	EXPECT_OK(dv_rq_unshare(&rq, leaving.to));
	EXPECT_REFUSED(dv_rq_unshare(&rq, leaving.to), ENOENT, "does not share");
	close_connection(&leaving);
	ck_assert_uint_eq(fill_with_receives(&rq), 3);
	ck_assert_int_eq(dv_cq_poll(&cq, &none, 1), 0);

	for (uint32_t len = 1; len < 6 * DEPTH; len++) {
		const struct dv_completion done = send_and_wait(&staying, len);

		ck_assert_uint_eq(done.qpn, staying.to->qp_num);
		test_expect_filled(bytes_at(done.id), len, len);
		ck_assert_uint_eq(fill_with_receives(&rq), 1);
	}
	dv_rq_detach(&rq);
	close_connection(&staying);
	EXPECT_OK(ibv_destroy_srq(srq));
	destroy_cq();
}
END_TEST

START_TEST(a_dci_that_met_a_dead_peer_flushes_until_it_is_reset)
{
	struct end dead = { 0 }, other = { 0 };
	struct dv_queues_attr attr = usual_attr(DV_RELIABLE);

	attr.ack_timeout = 10;
	open_pair(attr);
	open_ends(&other, &dead, &attr);
	EXPECT_OK(dv_queues_destroy(&dead.queues));
	EXPECT_OK(dv_sq_write(&sender.queues.sq, &other.peer, local_at(0, 8), remote_at(8), 1, 0));
	EXPECT_OK(dv_sq_write(&sender.queues.sq, &sender.peer, local_at(0, 8), remote_at(8), 2,
			      DV_UNSIGNALED));
	dv_sq_ring(&sender.queues.sq);
	ck_assert_uint_eq(wait_for(&sender.queues.cq).status, IBV_WC_RETRY_EXC_ERR);
	ck_assert_uint_eq(wait_for(&sender.queues.cq).status, IBV_WC_WR_FLUSH_ERR);
	EXPECT_OK(dv_sq_reset(&sender.queues.sq));
	expect_message_passes(&sender, &sender.queues.cq, &target, &target.queues.cq);
	close_end(&dead);
	close_end(&other);
}
END_TEST

/* Also when several requests leave it nothing to copy. */
START_TEST(blueflame_rings_write_the_halves_in_turn)
{
	struct dv_queues_attr attr = usual_attr(DV_CONNECTED);
	struct dv_sq *sq = &sender.queues.sq;

	attr.flags = DV_CREATE_BLUEFLAME;
	open_pair(attr);
	for (int count = 1; count <= 3; count++) {
		const volatile void *half = sq->doorbell;

		for (int i = 0; i < count; i++)
			EXPECT_OK(
				dv_sq_write(sq, &sender.peer, local_at(0, 8), remote_at(8), i, 0));
		dv_sq_ring_blueflame(sq);
		ck_assert(sq->doorbell != half);
		for (int i = 0; i < count; i++)
			expect_success(&sender.queues.cq, DV_SENT, i);
	}
}
END_TEST

struct worker {
	pthread_t thread;
	struct end from, to;
	size_t base;
};

static void *write_many(void *argument)
{
	struct worker *worker = argument;
	struct dv_queues *queues = &worker->from.queues;

	for (uint32_t i = 0; i < 200; i++) {
		const uint32_t len = 1 + i % INLINE_BYTES;

		test_fill(bytes_at(worker->base), len, worker->base + i);
		EXPECT_OK(dv_sq_write(&queues->sq, &worker->from.peer, local_at(worker->base, len),
				      remote_at(TARGETS + worker->base), i, i % 2 ? DV_INLINE : 0));
		dv_sq_ring_blueflame(&queues->sq);
		expect_success(&queues->cq, DV_SENT, i);
		test_expect_filled(bytes_at(TARGETS + worker->base), len, worker->base + i);
	}
	return NULL;
}

/* A provider shares registers from the fifth QP on, but each of these has its own, asked or not. */
START_TEST(six_threads_drive_six_qps)
{
	static struct worker worker[THREADS];
	struct dv_queues_attr attr = usual_attr(DV_CONNECTED);

	attr.flags = _i ? DV_CREATE_BLUEFLAME : 0;
	for (size_t i = 0; i < THREADS; i++) {
		open_ends(&worker[i].from, &worker[i].to, &attr);
		worker[i].base = i * 4096;
	}
	dv_query_queues(&worker[THREADS - 1].from.queues.sq, NULL, &limits);
	ck_assert_uint_eq(limits.caps & DV_CAN_BLUEFLAME, DV_CAN_BLUEFLAME);
	for (size_t i = 0; i < THREADS; i++)
		EXPECT_OK(pthread_create(&worker[i].thread, NULL, write_many, &worker[i]));
	for (size_t i = 0; i < THREADS; i++)
		EXPECT_OK(pthread_join(worker[i].thread, NULL));
	for (size_t i = 0; i < THREADS; i++) {
		close_end(&worker[i].from);
		close_end(&worker[i].to);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("direct on mlx5");
	TCase *tcase = add_case(suite, "mlx5");

	tcase_add_loop_test(tcase, small_payloads_reach_the_buffer, 0, 4);
	tcase_add_loop_test(tcase, qps_share_an_srq_and_one_that_leaves_returns_its_slots, 0, 2);
	tcase_add_test(tcase, a_dci_that_met_a_dead_peer_flushes_until_it_is_reset);
	tcase_add_test(tcase, blueflame_rings_write_the_halves_in_turn);
	tcase_add_loop_test(tcase, six_threads_drive_six_qps, 0, 2);
	return suite;
}
