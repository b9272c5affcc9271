/* SPDX-License-Identifier: BSD-2-Clause */
/* What each atomic operation does to each type. */
#include "control.h"

enum {
	OP_DIFF = FI_MSWAP + 1, /* FI_DIFF, since libfabric 2.0 */
	LARGEST_ELEMENT = sizeof(long double _Complex),
};

#define BIT(op) (UINT32_C(1) << (op))
#define ORDERED_SWAPS (BIT(FI_CSWAP_LE) | BIT(FI_CSWAP_LT) | BIT(FI_CSWAP_GE) | BIT(FI_CSWAP_GT))
#define COMPARING_OPS (BIT(FI_CSWAP) | BIT(FI_CSWAP_NE) | ORDERED_SWAPS | BIT(FI_MSWAP))
#define INTEGER_OPS (BIT(OP_DIFF + 1) - 1)
#define REAL_OPS (INTEGER_OPS & ~(BIT(FI_BOR) | BIT(FI_BAND) | BIT(FI_BXOR) | BIT(FI_MSWAP)))
#define COMPLEX_OPS (REAL_OPS & ~(BIT(FI_MIN) | BIT(FI_MAX) | ORDERED_SWAPS))

/* The cases of a switch that returns the new value, given `old`, `operand` and `compare`. */
#define COMMON_CASES                                   \
	case FI_LOR:                                   \
		return old || operand;                 \
	case FI_LAND:                                  \
		return old && operand;                 \
	case FI_LXOR:                                  \
		return !old != !operand;               \
	case FI_ATOMIC_WRITE:                          \
		return operand;                        \
	case FI_CSWAP:                                 \
		return compare == old ? operand : old; \
	case FI_CSWAP_NE:                              \
		return compare != old ? operand : old;

#define ORDERED_CASES                                  \
	case FI_MIN:                                   \
		return operand < old ? operand : old;  \
	case FI_MAX:                                   \
		return operand > old ? operand : old;  \
	case FI_CSWAP_LE:                              \
		return compare <= old ? operand : old; \
	case FI_CSWAP_LT:                              \
		return compare < old ? operand : old;  \
	case FI_CSWAP_GE:                              \
		return compare >= old ? operand : old; \
	case FI_CSWAP_GT:                              \
		return compare > old ? operand : old;

#define FLOATING_CASES                \
	case FI_SUM:                  \
		return old + operand; \
	case OP_DIFF:                 \
		return old - operand; \
	case FI_PROD:                 \
		return old * operand;

/* The builtins make signed integers wrap around too. */
#define INTEGER_CASES                                       \
	case FI_SUM:                                        \
		__builtin_add_overflow(old, operand, &old); \
		return old;                                 \
	case OP_DIFF:                                       \
		__builtin_sub_overflow(old, operand, &old); \
		return old;                                 \
	case FI_PROD:                                       \
		__builtin_mul_overflow(old, operand, &old); \
		return old;                                 \
	case FI_BOR:                                        \
		return old | operand;                       \
	case FI_BAND:                                       \
		return old & operand;                       \
	case FI_BXOR:                                       \
		return old ^ operand;                       \
	case FI_MSWAP:                                      \
		return (operand & compare) | (old & ~compare);

/* Defines update_NAME(), which takes its three values at any alignment. */
#define DEFINE_UPDATE(name, type, cases)                                                         \
	static type compute_##name(int op, type old, type operand, type compare)                 \
	{                                                                                        \
		switch (op) {                                                                    \
			cases /* NOLINT(bugprone-macro-parentheses) */                           \
		}                                                                                \
		return old;                                                                      \
	}                                                                                        \
	static void update_##name(int op, void *value, const void *operand, const void *compare) \
	{                                                                                        \
		type in[3];                                                                      \
                                                                                                 \
		memcpy(&in[0], value, sizeof(type));                                             \
		memcpy(&in[1], operand, sizeof(type));                                           \
		memcpy(&in[2], compare, sizeof(type));                                           \
		in[0] = compute_##name(op, in[0], in[1], in[2]);                                 \
		memcpy(value, &in[0], sizeof(type));                                             \
	}

#define DEFINE_INTEGER(name, type) \
	DEFINE_UPDATE(name, type, COMMON_CASES ORDERED_CASES INTEGER_CASES)
#define DEFINE_REAL(name, type) DEFINE_UPDATE(name, type, COMMON_CASES ORDERED_CASES FLOATING_CASES)
#define DEFINE_COMPLEX(name, type) DEFINE_UPDATE(name, type, COMMON_CASES FLOATING_CASES)

DEFINE_INTEGER(int8, int8_t)
DEFINE_INTEGER(uint8, uint8_t)
DEFINE_INTEGER(int16, int16_t)
DEFINE_INTEGER(uint16, uint16_t)
DEFINE_INTEGER(int32, int32_t)
DEFINE_INTEGER(uint32, uint32_t)
DEFINE_INTEGER(int64, int64_t)
DEFINE_INTEGER(uint64, uint64_t)
DEFINE_INTEGER(int128, __int128)
DEFINE_INTEGER(uint128, unsigned __int128)
DEFINE_REAL(float, float)
DEFINE_REAL(double, double)
DEFINE_REAL(long_double, long double)
DEFINE_COMPLEX(float_complex, float _Complex)
DEFINE_COMPLEX(double_complex, double _Complex)
DEFINE_COMPLEX(long_double_complex, long double _Complex)

static const struct datatype {
	size_t size;
	uint32_t ops;
	void (*update)(int op, void *value, const void *operand, const void *compare);
} datatypes[] = {
	[FI_INT8] = { 1, INTEGER_OPS, update_int8 },
	[FI_UINT8] = { 1, INTEGER_OPS, update_uint8 },
	[FI_INT16] = { 2, INTEGER_OPS, update_int16 },
	[FI_UINT16] = { 2, INTEGER_OPS, update_uint16 },
	[FI_INT32] = { 4, INTEGER_OPS, update_int32 },
	[FI_UINT32] = { 4, INTEGER_OPS, update_uint32 },
	[FI_INT64] = { 8, INTEGER_OPS, update_int64 },
	[FI_UINT64] = { 8, INTEGER_OPS, update_uint64 },
	[FI_INT128] = { 16, INTEGER_OPS, update_int128 },
	[FI_UINT128] = { 16, INTEGER_OPS, update_uint128 },
	[FI_FLOAT] = { sizeof(float), REAL_OPS, update_float },
	[FI_DOUBLE] = { sizeof(double), REAL_OPS, update_double },
	[FI_LONG_DOUBLE] = { sizeof(long double), REAL_OPS, update_long_double },
	[FI_FLOAT_COMPLEX] = { 2 * sizeof(float), COMPLEX_OPS, update_float_complex },
	[FI_DOUBLE_COMPLEX] = { 2 * sizeof(double), COMPLEX_OPS, update_double_complex },
	[FI_LONG_DOUBLE_COMPLEX] = { LARGEST_ELEMENT, COMPLEX_OPS, update_long_double_complex },
};

size_t atomic_size(enum request_kind kind, unsigned int op, unsigned int type)
{
	static const uint32_t ops_of_kind[] = {
		[REQUEST_ATOMIC] = ~(COMPARING_OPS | BIT(FI_ATOMIC_READ)),
		[REQUEST_FETCH_ATOMIC] = ~COMPARING_OPS,
		[REQUEST_COMPARE_ATOMIC] = COMPARING_OPS,
	};

	if (kind >= ARRAY_SIZE(ops_of_kind) || op > OP_DIFF || type >= ARRAY_SIZE(datatypes) ||
	    (op == OP_DIFF && FI_MAJOR(fi_version()) < 2))
		return 0;
	return BIT(op) & ops_of_kind[kind] & datatypes[type].ops ? datatypes[type].size : 0;
}

/* Defines a function that updates an aligned word, so that the CPU's own atomics may share it. */
#define DEFINE_WORD_UPDATE(bits)                                                                 \
	static void update_word##bits(const struct datatype *type, int op, void *target,         \
				      const void *operand, const void *compare, void *old_value) \
	{                                                                                        \
		uint##bits##_t *word = target, old = __atomic_load_n(word, __ATOMIC_SEQ_CST),    \
			       value;                                                            \
                                                                                                 \
		do {                                                                             \
			value = old;                                                             \
			type->update(op, &value, operand, compare);                              \
		} while (value != old &&                                                         \
			 !__atomic_compare_exchange_n(word, &old, value, true, __ATOMIC_SEQ_CST, \
						      __ATOMIC_SEQ_CST));                        \
		memcpy(old_value, &old, sizeof(old));                                            \
	}

DEFINE_WORD_UPDATE(8)
DEFINE_WORD_UPDATE(16)
DEFINE_WORD_UPDATE(32)
DEFINE_WORD_UPDATE(64)

/* Atomic only among the endpoints of the domain, which take turns. */
static void update_plainly(const struct datatype *type, int op, void *target, const void *operand,
			   const void *compare, void *old_value)
{
	memcpy(old_value, target, type->size);
	if (op != FI_ATOMIC_READ)
		type->update(op, target, operand, compare);
}

void atomic_apply(enum fi_op op, enum fi_datatype datatype, size_t count, uint8_t *targets,
		  const uint8_t *operands, const uint8_t *compares, uint8_t *old_values)
{
	static __typeof__(update_plainly) *const by_size[LARGEST_ELEMENT + 1] = {
		[1] = update_word8, [2] = update_word16, [4] = update_word32, [8] = update_word64
	};
	const struct datatype *type = &datatypes[datatype];
	__typeof__(update_plainly) *update = by_size[type->size];

	if (!update || (uintptr_t)targets % type->size)
		update = update_plainly;
	for (size_t at = 0; at < count * type->size; at += type->size)
		update(type, op, targets + at, operands + at, compares + at, old_values + at);
}
