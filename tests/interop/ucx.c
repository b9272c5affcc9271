/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two UCX workers, on mlx5_0 and mlx5_1, exchange checked data by every means that UCP has.
 * EXPECT_UCX names the release that must be loaded, and EXPECT_TRANSPORT what it must choose.
 * ORIGIN_PORT and TARGET_PORT name other devices.
 */
#include <stdio.h>
#include <stdlib.h>

#include <support/fixture.h>
#include <ucp/api/ucp.h>

enum {
	MAX_SIZE = 1 << 20,
	BURST = 300, /* more than a send queue holds */
	BURST_SIZE = 100,
	TAG = 0x7a6,
};

/* Short, copied, zero-copy and rendezvous. */
static const size_t sizes[] = { 0, 1, 8, 31, 64, 200, 2000, 4096, 8300, 70000, MAX_SIZE };

static struct side {
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_ep_h to_other;
	ucp_mem_h registration;
	_Alignas(uint64_t) uint8_t bytes[MAX_SIZE];
} sides[2];

static struct side *const origin = &sides[0], *const target = &sides[1];
static const ucp_request_param_t plain;

static void check(ucs_status_t status)
{
	if (status != UCS_OK)
		ck_abort_msg("UCX says: %s", ucs_status_string(status));
}

static void finish(ucs_status_ptr_t request)
{
	unsigned int turns = 0;
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(request)) {
		check(UCS_PTR_STATUS(request));
		return;
	}
	while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
		if (!(ucp_worker_progress(origin->worker) + ucp_worker_progress(target->worker)))
			test_pause(&turns, "a UCX request");
	}
	ucp_request_free(request);
	check(status);
}

static void open_side(struct side *side, const char *device)
{
	ucp_params_t features = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				  .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
					      UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 };
	ucp_mem_map_params_t range = { .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
						     UCP_MEM_MAP_PARAM_FIELD_LENGTH,
				       .address = side->bytes,
				       .length = MAX_SIZE };
	ucp_config_t *config;

	check(ucp_config_read(NULL, NULL, &config));
	check(ucp_config_modify(config, "NET_DEVICES", device));
	check(ucp_init(&features, config, &side->context));
	ucp_config_release(config);
	check(ucp_worker_create(side->context, &(ucp_worker_params_t){ 0 }, &side->worker));
	check(ucp_mem_map(side->context, &range, &side->registration));
}

static void connect_to(struct side *side, const struct side *other)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_address_t *address;
	size_t size;

	check(ucp_worker_get_address(other->worker, &address, &size));
	params.address = address;
	check(ucp_ep_create(side->worker, &params, &side->to_other));
	ucp_worker_release_address(other->worker, address);
}

static void expect_in(const char *text, const char *variable)
{
	const char *wanted = getenv(variable);

	ck_assert_msg(wanted && strstr(text, wanted), "%s is not met by: %.2000s", variable, text);
}

static void expect_transport(void)
{
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	ucp_ep_print_info(origin->to_other, stream);
	fclose(stream);
	expect_in(text, "EXPECT_TRANSPORT");
	free(text);
}

static void close_side(struct side *side)
{
	check(ucp_mem_unmap(side->context, side->registration));
	ucp_worker_destroy(side->worker);
	ucp_cleanup(side->context);
}

static void exchange_tagged(struct side *from, struct side *to)
{
	for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
		void *send;

		test_fill(from->bytes, sizes[i], i);
		memset(to->bytes, 0, sizes[i]);
		send = ucp_tag_send_nbx(from->to_other, from->bytes, sizes[i], TAG, &plain);
		finish(ucp_tag_recv_nbx(to->worker, to->bytes, sizes[i], TAG, -1, &plain));
		finish(send);
		test_expect_filled(to->bytes, sizes[i], i);
	}
}

static void send_a_burst(void)
{
	void *sends[BURST];

	test_fill(origin->bytes, BURST * BURST_SIZE, 77);
	for (size_t i = 0; i < BURST; i++)
		sends[i] = ucp_tag_send_nbx(origin->to_other, origin->bytes + i * BURST_SIZE,
					    BURST_SIZE, TAG, &plain);
	for (size_t i = 0; i < BURST; i++)
		finish(ucp_tag_recv_nbx(target->worker, target->bytes + i * BURST_SIZE, BURST_SIZE,
					TAG, -1, &plain));
	for (size_t i = 0; i < BURST; i++)
		finish(sends[i]);
	test_expect_filled(target->bytes, BURST * BURST_SIZE, 77);
}

static void put_and_get(ucp_rkey_h key)
{
	uint64_t there = (uintptr_t)target->bytes;

	for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
		test_fill(origin->bytes, sizes[i], 100 + i);
		finish(ucp_put_nbx(origin->to_other, origin->bytes, sizes[i], there, key, &plain));
		finish(ucp_ep_flush_nbx(origin->to_other, &plain));
		test_expect_filled(target->bytes, sizes[i], 100 + i);

		test_fill(target->bytes, sizes[i], 200 + i);
		finish(ucp_get_nbx(origin->to_other, origin->bytes, sizes[i], there, key, &plain));
		test_expect_filled(origin->bytes, sizes[i], 200 + i);
	}
}

/* A fence is a read through a key that only DEVX can make. */
static void put_around_a_fence(ucp_rkey_h key)
{
	const uint64_t there = (uintptr_t)target->bytes, words[] = { 11, 22 };

	for (int i = 0; i < 2; i++) {
		finish(ucp_put_nbx(origin->to_other, &words[i], 8, there + 8 * i, key, &plain));
		check(ucp_worker_fence(origin->worker));
	}
	finish(ucp_ep_flush_nbx(origin->to_other, &plain));
	ck_assert_mem_eq(target->bytes, words, sizeof(words));
}

/* Returns the old value. A swap puts @reply in its place if that equals @operand. */
static uint64_t atomically(ucp_rkey_h key, size_t size, ucp_atomic_op_t operation, uint64_t operand,
			   uint64_t reply)
{
	ucp_request_param_t params = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
		.datatype = ucp_dt_make_contig(size),
		.reply_buffer = &reply,
	};

	finish(ucp_atomic_op_nbx(origin->to_other, operation, &operand, 1, (uintptr_t)target->bytes,
				 key, &params));
	return reply;
}

static void use_atomics(ucp_rkey_h key, size_t size)
{
	const uint64_t word = 1000;

	memcpy(target->bytes, &word, sizeof(word));
	ck_assert_uint_eq(atomically(key, size, UCP_ATOMIC_OP_ADD, 24, 0), 1000);
	ck_assert_uint_eq(atomically(key, size, UCP_ATOMIC_OP_CSWAP, 1024, 7), 1024);
	ck_assert_uint_eq(atomically(key, size, UCP_ATOMIC_OP_XOR, 9, 0), 7);
	ck_assert_uint_eq(atomically(key, size, UCP_ATOMIC_OP_AND, 6, 0), 14);
	ck_assert_uint_eq(atomically(key, size, UCP_ATOMIC_OP_SWAP, 3, 0), 6);
	ck_assert_uint_eq(atomically(key, size, UCP_ATOMIC_OP_OR, 0, 0), 3);
}

static void access_remotely(void)
{
	ucp_rkey_h key;
	void *packed;
	size_t size;

	check(ucp_rkey_pack(target->context, target->registration, &packed, &size));
	check(ucp_ep_rkey_unpack(origin->to_other, packed, &key));
	ucp_rkey_buffer_release(packed);
	put_and_get(key);
	/* Over UD a fence waits for the target, which this thread drives too. */
	if (strncmp(getenv("EXPECT_TRANSPORT") ?: "", "ud_", 3) != 0)
		put_around_a_fence(key);
	use_atomics(key, 4);
	use_atomics(key, 8);
	ucp_rkey_destroy(key);
}

START_TEST(data_arrives_intact)
{
	expect_in(ucp_get_version_string(), "EXPECT_UCX");
	open_side(origin, getenv("ORIGIN_PORT") ?: "mlx5_0:1");
	open_side(target, getenv("TARGET_PORT") ?: "mlx5_1:1");
	connect_to(origin, target);
	connect_to(target, origin);
	exchange_tagged(origin, target);
	exchange_tagged(target, origin);
	send_a_burst();
	access_remotely();
	expect_transport();
	finish(ucp_ep_close_nbx(origin->to_other, &plain));
	finish(ucp_ep_close_nbx(target->to_other, &plain));
	close_side(origin);
	close_side(target);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("UCX");
	TCase *tests = tcase_create("ucp");

	tcase_add_test(tests, data_arrives_intact);
	suite_add_tcase(suite, tests);
	return suite;
}
