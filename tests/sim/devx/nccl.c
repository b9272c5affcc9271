/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands and WQEs of NCCL's GPU-initiated networking. */
#include "devx.h"

#include <infiniband/mlx5dv_recent.h>

enum {
	EIGHT_BYTES = 1, /* atomic_mode */
	READY_TO_SEND = 3,
	LEN = 5000,
	AT_COUNTER = 8192,
};

static struct site here, there;
/* The second pair carries a counter, which follows the first's data. */
static struct queue senders[2], receivers[2];

static void query_source_address(const struct end *end)
{
	struct command *command = command_of(QUERY_ROCE_ADDRESS);

	set_field(command, 0x40, 16, end->address.grh.sgid_index);
	ck_assert_int_eq(ask(end, command), 0);
	ck_assert_mem_eq(command->out + 16, end->address.grh.dgid.raw, 16);
}

static void set_up(struct site *site, struct end *end, int nth, struct queue queues[2])
{
	open_device(end, nth, (struct shape){ 0 });
	if (get_field(query_caps(end, CAPS_GENERAL), CAP(0x20, 1))) /* hca_cap_2 */
		query_caps(end, CAPS_GENERAL_2);
	query_caps(end, CAPS_ROCE); /* on InfiniBand too */
	if (end->roce)
		query_source_address(end);
	open_site(site, end, true, RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED,
		  MLX5DV_UAR_ALLOC_TYPE_NC);
	for (int i = 0; i < 2; i++) {
		struct command *command;

		create_cq(&queues[i], site, false);
		command = describe_qp(&queues[i], SERVICE_RC);
		set_field(command, QPC(0x49f, 1), i); /* cd_master */
		create_qp_from(&queues[i], command);
	}
}

static void expect_ready(const struct queue *queue, uint32_t peer_qpn)
{
	struct command *command = command_of(QUERY_QP);

	set_field(command, NUMBER, queue->qpn);
	ck_assert(!mlx5dv_devx_obj_query(queue->qp, command->in, 16, command->out,
					 sizeof(command->out)));
	ck_assert_uint_eq(get_field(command, QPC(0, 4)), READY_TO_SEND);
	ck_assert_uint_eq(get_field(command, QPC(0xa8, 24)), peer_qpn);
}

static void post_transfer(uint32_t op)
{
	struct segments wqe = { 0 };

	add_remote(&wqe, 0);
	add_local(&wqe, 0, LEN);
	post_wqe(senders, op, &wqe);
}

/* The add waits in its own queue for the next completion of the other. */
static void count_after_a_write(uint64_t round)
{
	const volatile uint64_t *counter = (uint64_t *)(far.buffer + AT_COUNTER);
	struct segments wqe = { 0 };

	ADD(&wqe, 0, 0, senders->posted, senders->cqn);
	post_wqe(&senders[1], OP_WAIT, &wqe);
	add_remote(&wqe, AT_COUNTER);
	ADD(&wqe, HALVES(1), HALVES(0));
	add_local(&wqe, AT_COUNTER, 8);
	post_wqe(&senders[1], DV_MLX5_OP_FETCH_ADD, &wqe);
	test_expect_empty(near.cq);
	ck_assert_uint_eq(*counter, round);

	test_fill(near.buffer, LEN, round);
	post_transfer(DV_MLX5_OP_WRITE);
	await_queue(&senders[1]);
	ck_assert_uint_eq(*counter, round + 1);
	test_expect_filled(far.buffer, LEN, round);
}

static void read_and_flush(uint32_t seed)
{
	struct segments wqe = { 0 };

	test_fill(far.buffer, LEN, seed);
	post_transfer(DV_MLX5_OP_READ);
	await_queue(senders);
	add_local(&wqe, 0, 1);
	post_wqe(senders, OP_DUMP, &wqe);
	post_wqe(senders, DV_MLX5_OP_NOP, &wqe);
	await_queue(senders);
	test_expect_filled(near.buffer, LEN, seed);
}

START_TEST(gdaki_moves_checked_data)
{
	set_up(&here, &near, 0, senders);
	set_up(&there, &far, 1, receivers);
	for (int i = 0; i < 2; i++) {
		connect_queue(&senders[i], &far, receivers[i].qpn, EIGHT_BYTES);
		connect_queue(&receivers[i], &near, senders[i].qpn, EIGHT_BYTES);
		expect_ready(&senders[i], receivers[i].qpn);
	}
	for (uint32_t round = 0; round < BLOCKS / 2 + 1; round++) {
		count_after_a_write(round);
		read_and_flush(round + 1000);
	}
	for (int i = 0; i < 2; i++) {
		destroy_queue(&senders[i]);
		destroy_queue(&receivers[i]);
	}
	close_site(&here);
	close_site(&there);
}
END_TEST

void add_nccl_tests(Suite *suite)
{
	tcase_add_test(add_case(suite, "nccl"), gdaki_moves_checked_data);
}
