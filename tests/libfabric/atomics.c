/* SPDX-License-Identifier: BSD-2-Clause */
/* Atomics: every operation on every type, every form of call, order and access. */
#include "world.h"

#include <complex.h>

#define APPLIED (FI_ATOMIC | FI_WRITE)
#define FETCHED (FI_ATOMIC | FI_READ)
#define OP_DIFF (FI_MSWAP + 1)

enum {
	CASES = 5,
	WINDOW_SIZE = 8192,
};

/* The operations' results, worked out for these inputs. */
static const int olds[CASES] = { 6, 6, 6, 0, 5 };
static const int operands[CASES] = { 3, 9, 0, 0, 5 };
static const int compares[CASES] = { 6, 5, 7, 0, 4 };
static const int results[][CASES] = {
	[FI_MIN] = { 3, 6, 0, 0, 5 },	      [FI_MAX] = { 6, 9, 6, 0, 5 },
	[FI_SUM] = { 9, 15, 6, 0, 10 },	      [FI_PROD] = { 18, 54, 0, 0, 25 },
	[FI_LOR] = { 1, 1, 1, 0, 1 },	      [FI_LAND] = { 1, 1, 0, 0, 1 },
	[FI_BOR] = { 7, 15, 6, 0, 5 },	      [FI_BAND] = { 2, 0, 0, 0, 5 },
	[FI_LXOR] = { 0, 0, 1, 0, 0 },	      [FI_BXOR] = { 5, 15, 6, 0, 0 },
	[FI_ATOMIC_READ] = { 6, 6, 6, 0, 5 }, [FI_ATOMIC_WRITE] = { 3, 9, 0, 0, 5 },
	[FI_CSWAP] = { 3, 6, 6, 0, 5 },	      [FI_CSWAP_NE] = { 6, 9, 0, 0, 5 },
	[FI_CSWAP_LE] = { 3, 9, 6, 0, 5 },    [FI_CSWAP_LT] = { 6, 9, 6, 0, 5 },
	[FI_CSWAP_GE] = { 3, 6, 0, 0, 5 },    [FI_CSWAP_GT] = { 6, 6, 0, 0, 5 },
	[FI_MSWAP] = { 2, 3, 0, 0, 5 },	      [OP_DIFF] = { 3, -3, 6, 0, 0 },
};

/* clang-format off */
#define EACH_TYPE(X) \
	X(FI_INT8, int8_t) X(FI_INT16, int16_t) X(FI_INT32, int32_t) X(FI_INT64, int64_t) \
	X(FI_UINT8, uint8_t) X(FI_UINT16, uint16_t) X(FI_UINT32, uint32_t) X(FI_UINT64, uint64_t) \
	X(FI_INT128, __int128) X(FI_UINT128, unsigned __int128) \
	X(FI_FLOAT, float) X(FI_DOUBLE, double) X(FI_LONG_DOUBLE, long double) \
	X(FI_FLOAT_COMPLEX, float complex) X(FI_DOUBLE_COMPLEX, double complex) \
	X(FI_LONG_DOUBLE_COMPLEX, long double complex)
/* clang-format on */

static struct window window;

static void store(enum fi_datatype datatype, uint8_t *bytes, const int *values)
{
#define STORE(name, type)                                     \
	for (int i = 0; datatype == (name) && i < CASES; i++) \
		memcpy(bytes + i * sizeof(type), &(type){ values[i] }, sizeof(type));
	EACH_TYPE(STORE)
}

static bool holds(enum fi_datatype datatype, const uint8_t *bytes, const int *values)
{
	bool equal = true;

#define COMPARE(name, type)                                             \
	for (int i = 0; datatype == (name) && i < CASES; i++) {         \
		type value;                                             \
                                                                        \
		memcpy(&value, bytes + i * sizeof(type), sizeof(type)); \
		equal &= value == (type)values[i];                      \
	}
	EACH_TYPE(COMPARE)
	return equal;
}

static bool is_valid(enum fi_datatype type, int op)
{
	const bool is_complex = type == FI_FLOAT_COMPLEX || type == FI_DOUBLE_COMPLEX ||
				type == FI_LONG_DOUBLE_COMPLEX;

	if (op == OP_DIFF)
		return fi_version() >= FI_VERSION(2, 0);
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return type <= FI_UINT64 || type >= FI_INT128;
	return !is_complex || (op > FI_MAX && op < FI_CSWAP_LE);
}

static void check_operation(enum fi_datatype type, int op, size_t offset)
{
	const bool comparing = op >= FI_CSWAP && op <= FI_MSWAP;
	const uint64_t address = window.address + offset;
	uint8_t operand[CASES * 32], compare[CASES * 32], old[CASES * 32] = { 0 };
	const int verdict = is_valid(type, op) ? 0 : -FI_EOPNOTSUPP;
	size_t count;

	ck_assert_int_eq(fi_compare_atomicvalid(alice->ep, type, op, &count),
			 comparing ? verdict : -FI_EOPNOTSUPP);
	ck_assert_int_eq(fi_fetch_atomicvalid(alice->ep, type, op, &count),
			 comparing ? -FI_EOPNOTSUPP : verdict);
	ck_assert_int_eq(fi_atomicvalid(alice->ep, type, op, &count),
			 comparing || op == FI_ATOMIC_READ ? -FI_EOPNOTSUPP : verdict);
	store(type, window.bytes + offset, olds);
	store(type, operand, operands);
	store(type, compare, compares);
	ck_assert_int_eq(
		comparing
			? fi_compare_atomic(alice->ep, operand, CASES, NULL, compare, NULL, old,
					    NULL, 1, address, window.key, type, op, NULL)
			: fi_fetch_atomic(alice->ep, op == FI_ATOMIC_READ ? NULL : operand, CASES,
					  NULL, old, NULL, 1, address, window.key, type, op, NULL),
		verdict);
	if (verdict)
		return;
	expect_entry(alice, NULL, FETCHED);
	ck_assert_msg(holds(type, old, olds) && holds(type, window.bytes + offset, results[op]),
		      "operation %d on datatype %d", op, type);
}

START_TEST(every_operation_works_on_every_type_at_any_alignment)
{
	for (enum fi_datatype type = 0; type <= FI_UINT128; type++)
		for (int op = 0; op <= OP_DIFF; op++)
			for (size_t offset = 0; offset < 2; offset++)
				check_operation(type, op, offset);
}

static void apply(const void *operand, enum fi_datatype type, enum fi_op op)
{
	expect_ok(fi_atomic(alice->ep, operand, 1, NULL, 1, window.address, window.key, type, op,
			    NULL));
	expect_entry(alice, NULL, APPLIED);
}

START_TEST(signs_overflow_and_imaginary_parts_count)
{
	int64_t *word = (int64_t *)window.bytes;
	double complex *number = (double complex *)window.bytes;

	apply(&(int64_t){ -1 }, FI_UINT64, FI_MIN);
	ck_assert_int_eq(*word, 0);
	apply(&(int64_t){ -1 }, FI_INT64, FI_MIN);
	ck_assert_int_eq(*word, -1);
	apply(&(int64_t){ INT64_MIN }, FI_INT64, FI_SUM);
	ck_assert_int_eq(*word, INT64_MAX);
	*number = 1 + 2 * I;
	apply(&(double complex){ 3 + 4 * I }, FI_DOUBLE_COMPLEX, FI_PROD);
	ck_assert(*number == -5 + 10 * I);
}

START_TEST(lists_and_messages_reach_several_targets)
{
	uint32_t in[3] = { 1, 2, 3 }, expected[3] = { 2, 0, 3 }, old[3];
	struct fi_ioc operand_list[] = { { in, 1 }, { in + 1, 2 } };
	struct fi_ioc old_list[] = { { old, 2 }, { old + 2, 1 } }, compare = { expected, 3 };
	const struct fi_rma_ioc targets[] = { { window.address, 2, window.key },
					      { window.address + 12, 1, window.key } };
	const struct fi_msg_atomic message = { operand_list, NULL,   2,	   1, targets, 2,
					       FI_UINT32,    FI_SUM, NULL, 9 };
	struct fi_msg_atomic swap = message;

	expect_ok(fi_atomicv(alice->ep, operand_list, NULL, 2, 1, window.address, window.key,
			     FI_UINT32, FI_SUM, NULL));
	expect_ok(fi_atomicmsg(alice->ep, &message, FI_REMOTE_CQ_DATA));
	expect_entries(alice, 2);
	ck_assert_uint_eq(
		expect_entry(bob, NULL, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA).data, 9);
	ck_assert_mem_eq(window.bytes, ((uint32_t[]){ 2, 4, 3, 3 }), 16);

	swap.op = FI_CSWAP;
	expect_ok(fi_compare_atomicmsg(alice->ep, &swap, &compare, NULL, 1, old_list, NULL, 2, 0));
	expect_entries(alice, 1);
	ck_assert_mem_eq(old, ((uint32_t[]){ 2, 4, 3 }), 12);
	expect_ok(fi_fetch_atomicmsg(alice->ep, &message, old_list, NULL, 2, 0));
	expect_entries(alice, 1);
	ck_assert_mem_eq(old, ((uint32_t[]){ 1, 4, 3 }), 12);
	ck_assert_mem_eq(window.bytes, ((uint32_t[]){ 2, 6, 3, 6 }), 16);
	expect_code(fi_fetch_atomicmsg(alice->ep, &message, old_list, NULL, 1, 0), FI_EINVAL);
}

START_TEST(the_stated_count_is_the_limit)
{
	static uint8_t zeroes[WINDOW_SIZE], old[WINDOW_SIZE];
	uint8_t *bytes = new_filled(WINDOW_SIZE, 1);
	struct fi_atomic_attr attr;

	expect_ok(fi_query_atomic(alice->domain, FI_UINT16, FI_CSWAP, &attr, FI_COMPARE_ATOMIC));
	ck_assert_uint_eq(attr.size, 2);
	for (size_t excess = 0; excess < 2; excess++)
		ck_assert_int_eq(fi_compare_atomic(alice->ep, bytes, attr.count + excess, NULL,
						   zeroes, NULL, old, NULL, 1, window.address,
						   window.key, FI_UINT16, FI_CSWAP, NULL),
				 excess ? -FI_EMSGSIZE : 0);
	expect_entries(alice, 1);
	test_expect_filled(window.bytes, attr.count * attr.size, 1);
	free(bytes);
}

START_TEST(atomics_keep_their_order)
{
	enum {
		COUNT = 300
	};
	static uint64_t old[COUNT];

	for (uint64_t i = 0; i < COUNT; i++) {
		expect_ok(fi_inject_atomic(alice->ep, &i, 1, 1, window.address, window.key,
					   FI_UINT64, FI_ATOMIC_WRITE));
		expect_ok(fi_fetch_atomic(alice->ep, NULL, 1, NULL, &old[i], NULL, 1,
					  window.address, window.key, FI_UINT64, FI_ATOMIC_READ,
					  NULL));
	}
	expect_entries(alice, COUNT);
	for (uint64_t i = 0; i < COUNT; i++)
		ck_assert_uint_eq(old[i], i);
}

START_TEST(nothing_changes_unless_all_targets_are_open)
{
	struct window readable = open_window(bob, 8, FI_REMOTE_READ);
	const struct fi_rma_ioc closed[] = { { readable.address, 1, readable.key },
					     { window.address + WINDOW_SIZE - 7, 1, window.key },
					     { window.address - 8, 1, window.key },
					     { window.address, 1, window.key + 1 } };
	uint64_t ones[2] = { 1, 1 };

	for (size_t i = 0; i < TEST_COUNT(closed); i++) {
		const struct fi_rma_ioc targets[] = { { window.address, 1, window.key },
						      closed[i] };
		const struct fi_msg_atomic message = { &(struct fi_ioc){ ones, 2 },
						       NULL,
						       1,
						       1,
						       targets,
						       2,
						       FI_UINT64,
						       FI_SUM,
						       alice,
						       0 };

		expect_ok(fi_atomicmsg(alice->ep, &message, 0));
		expect_error(alice, alice, FI_EACCES);
	}
	ck_assert(!window.bytes[0] && !readable.bytes[0]);
	expect_ok(fi_fetch_atomic(alice->ep, NULL, 1, NULL, ones, NULL, 1, readable.address,
				  readable.key, FI_UINT64, FI_ATOMIC_READ, NULL));
	expect_entry(alice, NULL, FETCHED);
	close_window(&readable);
}

static void set_up(void)
{
	open_pair();
	window = open_window(bob, WINDOW_SIZE, REMOTE_ACCESS);
}

static void tear_down(void)
{
	close_window(&window);
	close_world();
}

void add_atomic_tests(Suite *suite)
{
	TCase *tests = test_add_case(suite, "arithmetic", set_up, tear_down);

	tcase_set_tags(tests, "local");
	tcase_add_test(tests, every_operation_works_on_every_type_at_any_alignment);
	tcase_add_test(tests, signs_overflow_and_imaginary_parts_count);
	tests = test_add_case(suite, "atomics", set_up, tear_down);
	tcase_add_test(tests, lists_and_messages_reach_several_targets);
	tcase_add_test(tests, the_stated_count_is_the_limit);
	tcase_add_test(tests, atomics_keep_their_order);
	tcase_add_test(tests, nothing_changes_unless_all_targets_are_open);
}
