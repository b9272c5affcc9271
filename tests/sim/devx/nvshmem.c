/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands and WQEs of NVSHMEM's transports ibgda, which DeepEP uses too, and ibdevx. */
#include "devx.h"

#include <infiniband/mlx5dv_recent.h>

enum {
	ALL_SIZES = 3, /* atomic_mode */
	LEN = 3000,
	AT_WORDS = 4096, /* in both buffers */
};

static struct site here, there;
static struct queue sender, receiver;
static struct segments address; /* DC: it follows each control segment */

/* It passes over a device that lacks any of this. */
static void check_caps(const struct end *end)
{
	const struct command *caps = query_caps(end, CAPS_GENERAL);

	ck_assert_uint_eq(get_field(caps, CAP(0x1fc, 4)), 1); /* cqe_version */
	ck_assert_uint_eq(get_field(caps, CAP(0x200, 1)), 1); /* compact_address_vector */
	ck_assert_uint_eq(get_field(caps, CAP(0x26b, 5)), 9); /* log_bf_reg_size */
	caps = query_caps(end, CAPS_ATOMIC);
	ck_assert_uint_eq(get_field(caps, CAP(0x90, 16)) & 0xf, 0xf); /* atomic_operations */
	ck_assert_uint_eq(get_field(caps, CAP(0xb0, 16)) & 0xc, 0xc); /* atomic_size_qp */
	ck_assert_uint_eq(get_field(caps, CAP(0xd0, 16)) & 0xc, 0xc); /* atomic_size_dc */
}

static void set_up(struct site *site, struct end *end, int nth, uint32_t uar_type)
{
	open_device(end, nth, (struct shape){ .srq = true });
	check_caps(end);
	open_site(site, end, false, uar_type, MLX5DV_UAR_ALLOC_TYPE_BF);
}

/* On InfiniBand the address vector is compact. */
static void aim_at_a_verbs_dct(void)
{
	struct ibv_ah *ah = ibv_create_ah(near.pd, &far.address);
	struct mlx5dv_ah known = { 0 };
	const dv_be32 *av;

	far.shape.dc = MLX5DV_DCTYPE_DCT;
	far.shape.type = IBV_QPT_DRIVER;
	far.qp = create_qp(&far);
	bring_up(&far, far.qp, &near, 0);
	ck_assert(ah &&
		  !mlx5dv_init_obj(&(struct mlx5dv_obj){ .ah = { ah, &known } }, MLX5DV_OBJ_AH));
	av = (const dv_be32 *)known.av;
	ADD(&address, HALVES(DC_KEY), far.qp->qp_num | (near.roce ? DV_MLX5_AV_FULL : 0));
	for (int i = 3; i < (near.roce ? 12 : 4); i++)
		ADD(&address, dv_swap32(av[i]));
	ck_assert_int_eq(ibv_destroy_ah(ah), 0);
}

static void move_bytes(uint32_t seed)
{
	struct segments wqe = address;

	test_fill(near.buffer, LEN, seed);
	add_remote(&wqe, 0);
	add_local(&wqe, 0, LEN);
	post_wqe(&sender, DV_MLX5_OP_WRITE, &wqe);
	await_queue(&sender);
	memset(near.buffer, 0, LEN);
	wqe = address;
	add_remote(&wqe, 0);
	add_local(&wqe, 0, LEN);
	post_wqe(&sender, DV_MLX5_OP_READ, &wqe);
	await_queue(&sender);
	test_expect_filled(far.buffer, LEN, seed);
	test_expect_filled(near.buffer, LEN, seed);
}

static void apply(uint32_t op, size_t size, uint64_t before, const struct segments *operands,
		  uint64_t after)
{
	struct segments wqe = address;
	uint64_t *target = (uint64_t *)(far.buffer + AT_WORDS), fetched = 0;

	*target = before;
	add_remote(&wqe, AT_WORDS);
	add_words(&wqe, operands->count, operands->word);
	add_local(&wqe, AT_WORDS, size);
	post_wqe(&sender, op, &wqe);
	await_queue(&sender);
	ck_assert_uint_eq(*target, after);
	memcpy(&fetched, near.buffer + AT_WORDS, size);
	/* The card's mode for byte order covers 8-byte results only. */
	ck_assert_uint_eq(size == 8 ? fetched : dv_swap32(fetched),
			  size == 8 ? before : (uint32_t)before);
}

#define OPERANDS(...) \
	(&(struct segments){ { __VA_ARGS__ }, TEST_COUNT(((uint32_t[]){ __VA_ARGS__ })) })

static void use_masked_atomics(void)
{
	/* The carry stays inside the 4 bytes. */
	apply(OP_ADD_32, 4, 0x7ffffffff, OPERANDS(2, 0, 0, 0), 0x700000001);
	/* With a boundary at every bit, an add is an XOR. */
	apply(OP_ADD_64, 8, 0xff00ff00ff, OPERANDS(HALVES(0x0f0f0f0f0f), HALVES(-1)), 0xf00ff00ff0);
	apply(OP_CMP_SWAP_32, 4, 0x900000005, OPERANDS(6, 5, -1U, -1U), 0x900000006);
	apply(OP_CMP_SWAP_32, 4, 0x900000004, OPERANDS(6, 5, -1U, -1U), 0x900000004);
	/* With nothing to compare, a swap of some bits is an OR. */
	apply(OP_CMP_SWAP_64, 8, 0x100000001,
	      OPERANDS(HALVES(0x200000002), HALVES(0), HALVES(0x200000002), HALVES(0)),
	      0x300000003);
}

static void tear_down(void)
{
	destroy_queue(&sender);
	destroy_queue(&receiver);
	close_site(&here);
	close_site(&there);
}

START_TEST(ibgda_moves_checked_data)
{
	const int service = _i ? SERVICE_DCI : SERVICE_RC;
	struct segments dump = { 0 };

	set_up(&here, &near, 0, RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED);
	set_up(&there, &far, 1, RECENT_MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED);
	here.queue_count++; /* its queues lie behind others in one umem */
	create_cq(&sender, &here, true);
	create_qp_from(&sender, describe_qp(&sender, service));
	if (service == SERVICE_RC) {
		create_cq(&receiver, &there, true);
		create_qp_from(&receiver, describe_qp(&receiver, service));
		connect_queue(&receiver, &near, sender.qpn, ALL_SIZES);
	} else {
		aim_at_a_verbs_dct();
	}
	connect_queue(&sender, &far, receiver.qpn, ALL_SIZES);
	for (uint32_t round = 0; round < BLOCKS; round++)
		move_bytes(round);
	use_masked_atomics();
	add_local(&dump, 0, 1);
	post_wqe(&sender, OP_DUMP, &dump);
	await_queue(&sender);
	ck_assert_uint_eq(sender.memory->entries[1].op_own, 0xff);
	tear_down();
}
END_TEST

/* Its completions come on verbs CQs, which it reads by itself. */
START_TEST(ibdevx_moves_checked_data)
{
	struct mlx5dv_cq cq = { 0 };
	struct segments wqe = { 0 };
	unsigned int turns = 0;
	const struct dv_mlx5_cqe *entry;

	set_up(&here, &near, 0, MLX5DV_UAR_ALLOC_TYPE_BF);
	set_up(&there, &far, 1, MLX5DV_UAR_ALLOC_TYPE_BF);
	sender = (struct queue){ .site = &here, .memory = here.memory };
	receiver = (struct queue){ .site = &there, .memory = there.memory };
	create_qp_from(&sender, describe_qp(&sender, SERVICE_RC));
	create_qp_from(&receiver, describe_qp(&receiver, SERVICE_RC));
	connect_queue(&sender, &far, receiver.qpn, ALL_SIZES);
	connect_queue(&receiver, &near, sender.qpn, ALL_SIZES);
	ck_assert(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { near.cq, &cq } }, MLX5DV_OBJ_CQ));
	entry = cq.buf;

	test_fill(near.buffer, LEN, 1);
	add_remote(&wqe, 0);
	add_local(&wqe, 0, LEN);
	post_wqe(&sender, DV_MLX5_OP_WRITE, &wqe);
	while (__atomic_load_n(&entry->op_own, __ATOMIC_ACQUIRE) >> DV_MLX5_CQE_KIND_SHIFT ==
	       DV_MLX5_CQE_UNUSED)
		test_pause(&turns, "a completion");
	ck_assert_uint_eq(entry->op_own >> DV_MLX5_CQE_KIND_SHIFT, DV_MLX5_CQE_SENT);
	test_expect_filled(far.buffer, LEN, 1);
	tear_down();
}
END_TEST

void add_nvshmem_tests(Suite *suite)
{
	TCase *tests = add_case(suite, "nvshmem");

	tcase_add_loop_test(tests, ibgda_moves_checked_data, 0, 2);
	tcase_add_test(tests, ibdevx_moves_checked_data);
}
