/* SPDX-License-Identifier: BSD-2-Clause */
/* A send queue holds max_send_wr requests, whatever their sizes and wherever the ring ends. */
#include "suite.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <support/late.h>

enum {
	INDICES = DV_MLX5_INDEX_MASK + 1,
	DEPTH = 64,
	MOST_SGES = 8,
	MOST_INLINE = 150,
	PIECE = 16,
};

static unsigned int seed;

/* A write of the start of near's buffer. Returns its length. */
static uint32_t build_any_size(struct ibv_qp_ex *qp, uint64_t id, bool small)
{
	const uint32_t pieces = small ? 1 : rand_r(&seed) % (MOST_SGES + 1);
	const uint32_t inline_bytes = small || rand_r(&seed) % 2 ? 0 : rand_r(&seed) % MOST_INLINE;
	struct ibv_sge sges[MOST_SGES];

	qp->wr_id = id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_rdma_write(qp, far.mr->rkey, (uintptr_t)far.buffer);
	if (inline_bytes) {
		ibv_wr_set_inline_data(qp, near.buffer, inline_bytes);
		return inline_bytes;
	}
	for (size_t i = 0; i < pieces; i++)
		sges[i] = bytes_at(&near, i * PIECE, PIECE);
	ibv_wr_set_sge_list(qp, pieces, sges);
	return pieces * PIECE;
}

/* Stretches of small requests take turns with mixed ones, until the index has wrapped. */
START_TEST(room_is_counted_in_requests)
{
	struct ibv_qp_cap cap = { DEPTH, 0, MOST_SGES, 0, MOST_INLINE };
	struct ibv_qp_ex *qp = open_with((struct shape){ .cq_entries = 256 }, &cap, PLAIN_OPS);
	uint64_t posted = 0, polled = 0;

	test_fill(near.buffer, MOST_INLINE, 1);
	for (uint32_t round = 0; posted < INDICES; round++) {
		const bool small = round % 8 < 4;
		uint32_t length = 0;

		ibv_wr_start(qp);
		build_any_size(qp, 0, false);
		ibv_wr_abort(qp);

		memset(far.buffer, 0, MOST_INLINE);
		ibv_wr_start(qp);
		while (posted - polled < cap.max_send_wr)
			length = build_any_size(qp, posted++, small);
		ck_assert_int_eq(ibv_wr_complete(qp), 0);
		test_expect_filled(far.buffer, length, 1);
		REFUSED(try_post(near.qp, request(IBV_WR_RDMA_WRITE, NULL)), ENOMEM, "full");

		for (uint32_t left = 1 + rand_r(&seed) % DEPTH; left; left--)
			ck_assert_uint_eq(expect(near.cq, IBV_WC_SUCCESS).wr_id, polled++);
	}
}
END_TEST

START_TEST(a_queue_whose_index_is_back_at_0_has_been_used)
{
	struct ibv_qp_cap cap = { .max_send_wr = 256, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with((struct shape){ 0 }, &cap, PLAIN_OPS);
	struct dv_sq_details details;

	for (uint32_t sent = 0; sent < INDICES; sent += cap.max_send_wr) {
		ibv_wr_start(qp);
		for (uint32_t left = cap.max_send_wr; left; left--) {
			qp->wr_flags = left == 1 ? IBV_SEND_SIGNALED : 0;
			ibv_wr_rdma_write(qp, far.mr->rkey, (uintptr_t)far.buffer);
		}
		ck_assert_int_eq(ibv_wr_complete(qp), 0);
		expect(near.cq, IBV_WC_SUCCESS);
	}
	REFUSED(provider_extension(near.context)->claim_sq(near.qp, &details), EBUSY,
		"used through verbs");
}
END_TEST

/* Only its last request shows that something is wrong. */
START_TEST(a_long_batch_fails_as_a_whole)
{
	struct ibv_qp_cap cap = { .max_send_wr = 32, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with((struct shape){ 0 }, &cap, PLAIN_OPS);

	ibv_wr_start(qp);
	for (uint32_t i = 0; i <= cap.max_send_wr; i++)
		build_write(qp, i, bytes_at(&near, 0, 8));
	ck_assert_int_eq(ibv_wr_complete(qp), ENOMEM);
	test_expect_empty(near.cq);
}
END_TEST

/* A raw WQE can have an opcode that a builder also makes. */
static void build_raw_write(struct ibv_qp_ex *qp)
{
	const struct {
		struct dv_mlx5_ctrl control;
		struct dv_mlx5_remote remote;
	} raw = { { dv_swap32(DV_MLX5_OP_WRITE), dv_swap32(near.qp->qp_num << 8 | 2),
		    .flags = DV_MLX5_CTRL_SIGNALED },
		  { dv_swap64((uintptr_t)far.buffer), dv_swap32(far.mr->rkey), 0 } };

	mlx5dv_wr_raw_wqe(mlx5dv_qp_ex_from_ibv_qp_ex(qp), &raw);
}

START_TEST(a_raw_write_is_told_from_its_neighbours)
{
	struct ibv_qp_cap cap = { .max_send_wr = 4, .max_send_sge = 1 };
	struct ibv_qp_ex *qp = open_with((struct shape){ 0 }, &cap, PLAIN_OPS);
	struct ibv_wc wc[3];

	for (int round = 0; round < 8; round++) {
		ibv_wr_start(qp);
		build_write(qp, 1, bytes_at(&near, 0, 8));
		build_raw_write(qp);
		build_write(qp, 2, bytes_at(&near, 0, 8));
		ck_assert_int_eq(ibv_wr_complete(qp), 0);
		test_wait(near.cq, wc, COUNT(wc));
		for (int i = 0; i < COUNT(wc); i++)
			ck_assert_int_eq(wc[i].opcode, i == 1 ? IBV_WC_DRIVER2 : IBV_WC_RDMA_WRITE);
	}
}
END_TEST

static struct ibv_qp_ex *interrupted;
static int array_file;

/* Stands in for another thread, which posts while the poll is in the middle of its entries. */
static void post_raw_write(int signal)
{
	if (ftruncate(array_file, 2L * getpagesize()))
		abort();
	ibv_wr_start(interrupted);
	build_raw_write(interrupted);
	ibv_wr_complete(interrupted);
}

/* The array's second place lies past the end of its file. */
START_TEST(a_raw_write_is_told_also_when_it_joins_a_poll)
{
	struct ibv_qp_cap cap = { .max_send_wr = 4, .max_send_sge = 1 };
	const size_t page = getpagesize();
	struct ibv_wc *wc;
	uint8_t *pages;

	array_file = memfd_create("completions", 0);
	ck_assert(!ftruncate(array_file, page));
	pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, array_file, 0);
	wc = (struct ibv_wc *)(pages + page) - 1;
	interrupted = open_with((struct shape){ 0 }, &cap, PLAIN_OPS);
	ibv_wr_start(interrupted);
	build_write(interrupted, 1, bytes_at(&near, 0, 8));
	build_write(interrupted, 2, bytes_at(&near, 0, 8));
	ck_assert_int_eq(ibv_wr_complete(interrupted), 0);
	sigaction(SIGBUS, &(struct sigaction){ .sa_handler = post_raw_write }, NULL);
	test_wait(near.cq, wc, 3);
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(wc[i].opcode, i == 2 ? IBV_WC_DRIVER2 : IBV_WC_RDMA_WRITE);
}
END_TEST

void add_room_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "room");

	tcase_set_tags(tests, "ours");
	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, room_is_counted_in_requests);
	tcase_add_test(tests, a_queue_whose_index_is_back_at_0_has_been_used);
	tcase_add_test(tests, a_long_batch_fails_as_a_whole);
	tcase_add_test(tests, a_raw_write_is_told_from_its_neighbours);
	tcase_add_test(tests, a_raw_write_is_told_also_when_it_joins_a_poll);
}
