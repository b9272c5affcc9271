/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel and the firmware refuse, and the events of DEVX objects. */
#include "devx.h"

enum {
	BAD_OPCODE = 2,
	BAD_PARAMETER = 3,
	BAD_RESOURCE = 5,
	BAD_QP_STATE = 0x10,
	SHORT_INPUT = 0x50,
	LAST_WQE_EVENT = 0x13,
};

static struct site site;
static struct queue queue;

static void set_up(void)
{
	open_device(&near, 0, (struct shape){ .srq = true });
	open_site(&site, &near, false, MLX5DV_UAR_ALLOC_TYPE_BF, MLX5DV_UAR_ALLOC_TYPE_NC);
}

static void tear_down(void)
{
	destroy_queue(&queue);
	close_site(&site);
	close_ends();
}

static void expect_status(int err, const struct command *command, uint8_t status)
{
	ck_assert_int_eq(err, EREMOTEIO);
	ck_assert_uint_eq(get_field(command, STATUS), status);
	ck_assert_uint_ne(get_field(command, SYNDROME), 0);
}

static int try_to_create(struct command *command, size_t size)
{
	return mlx5dv_devx_obj_create(near.context, command->in, size, command->out, 16) ? 0
											 : errno;
}

START_TEST(an_unknown_command_gets_a_status)
{
	struct command *command = command_of(0xb00);

	expect_status(ask(&near, command), command, BAD_OPCODE);
	/* The kernel lets neither of these through. */
	ck_assert_int_eq(ask(&near, command_of(0x104)), EINVAL);
	ck_assert_int_eq(ask(&near, command_of(CREATE_CQ)), EINVAL);
}
END_TEST

START_TEST(a_malformed_command_gets_a_status)
{
	static const struct {
		unsigned int bit, width;
		uint64_t value;
		uint8_t status;
	} flaws[] = {
		{ CQC(0x20, 32), 12345, BAD_RESOURCE },	  /* no such umem */
		{ CQC(0x68, 24), 999999, BAD_RESOURCE },  /* no such UAR */
		{ CQC(0xa0, 32), 0, BAD_PARAMETER },	  /* no event queue */
		{ CQC(0x63, 5), 12, BAD_PARAMETER },	  /* a ring that is longer than the umem */
		{ 0x280, 64, -4096ULL, BAD_PARAMETER },	  /* or lies outside it */
		{ CQC(0x1c0, 64), -8ULL, BAD_PARAMETER }, /* the same for the record */
	};
	struct command *command = describe_cq(&queue, &site, false);

	expect_status(try_to_create(command, 0x40), command, SHORT_INPUT);
	for (size_t i = 0; i < TEST_COUNT(flaws); i++) {
		struct command flawed = *command;

		set_field(&flawed, flaws[i].bit, flaws[i].width, flaws[i].value);
		expect_status(try_to_create(&flawed, sizeof(flawed.in)), &flawed, flaws[i].status);
	}
}
END_TEST

START_TEST(a_qp_takes_only_its_own_commands_in_their_order)
{
	struct command *command;

	create_cq(&queue, &site, false);
	create_qp_from(&queue, describe_qp(&queue, SERVICE_RC));
	command = command_of(RTR2RTS_QP);
	expect_status(modify_qp(&queue, command), command, BAD_QP_STATE);
	queue.qpn++;
	ck_assert_int_eq(modify_qp(&queue, command_of(TO_ERROR_QP)), EINVAL);
	ck_assert_int_ne(mlx5dv_devx_umem_dereg(site.umem), 0);
}
END_TEST

START_TEST(a_subscriber_hears_of_a_qps_last_wqe)
{
	struct mlx5dv_devx_event_channel *channel = mlx5dv_devx_create_event_channel(
		near.context, MLX5DV_DEVX_CREATE_EVENT_CHANNEL_FLAGS_OMIT_EV_DATA);
	uint16_t wanted = LAST_WQE_EVENT;
	uint64_t cookie = 0;

	create_cq(&queue, &site, false);
	create_qp_from(&queue, describe_qp(&queue, SERVICE_RC));
	connect_queue(&queue, &near, queue.qpn, 1);
	ck_assert(channel && !mlx5dv_devx_subscribe_devx_event(channel, queue.qp, 2, &wanted, 77));
	ck_assert(!test_is_readable(channel->fd));
	ck_assert_int_eq(modify_qp(&queue, command_of(TO_ERROR_QP)), 0);
	ck_assert_int_eq(mlx5dv_devx_get_event(channel, (void *)&cookie, sizeof(cookie)), 8);
	ck_assert_uint_eq(cookie, 77);
	ck_assert(!test_is_readable(near.context->async_fd));
	mlx5dv_devx_destroy_event_channel(channel);
}
END_TEST

void add_refusal_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "refusals", set_up, tear_down);

	tcase_set_tags(tests, "misuse");
	tcase_add_test(tests, an_unknown_command_gets_a_status);
	tcase_add_test(tests, a_malformed_command_gets_a_status);
	tcase_add_test(tests, a_qp_takes_only_its_own_commands_in_their_order);
	tcase_add_test(test_add_case(suite, "events", set_up, tear_down),
		       a_subscriber_hears_of_a_qps_last_wqe);
}
