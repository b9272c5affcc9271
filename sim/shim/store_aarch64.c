/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The aarch64 stores that compilers emit. The fault gave the address, so only the rest is
 * decoded.
 */
#include <shim/shim.h>

#ifdef __aarch64__

#include <signal.h>

enum {
	ZERO_OR_STACK = 31,
};

static uint32_t bits(uint32_t word, unsigned int high, unsigned int low)
{
	return word >> low & ((2U << (high - low)) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned int high, unsigned int low)
{
	return (int32_t)(word << (31 - high)) >> (31 - high + low);
}

/* The kernel saves the vector registers in the first record. */
static const uint8_t *register_bytes(const mcontext_t *machine, bool is_vector, unsigned int number)
{
	static const uint64_t zero;

	if (is_vector)
		return (const uint8_t *)&(
			       (const struct fpsimd_context *)(const void *)machine->__reserved)
			->vregs[number % 32];
	return number == ZERO_OR_STACK ? (const uint8_t *)&zero
				       : (const uint8_t *)&machine->regs[number];
}

static void advance_base(mcontext_t *machine, uint32_t word, int64_t by)
{
	machine->regs[bits(word, 9, 5)] += by;
}

/* STR, STUR and STLR. */
static size_t store_one(mcontext_t *machine, uint32_t word, uint8_t *to)
{
	bool is_vector = bits(word, 26, 26);
	size_t size = is_vector && bits(word, 23, 23) ? 16 : 1U << bits(word, 31, 30);

	memcpy(to, register_bytes(machine, is_vector, bits(word, 4, 0)), size);
	if ((word & 0x3b200400) == 0x38000400)
		advance_base(machine, word, signed_bits(word, 20, 12));
	return size;
}

/* STP and STNP. */
static size_t store_pair(mcontext_t *machine, uint32_t word, uint8_t *to)
{
	bool is_vector = bits(word, 26, 26);
	size_t size = 4U << (is_vector ? bits(word, 31, 30) : bits(word, 31, 31));

	memcpy(to, register_bytes(machine, is_vector, bits(word, 4, 0)), size);
	memcpy(to + size, register_bytes(machine, is_vector, bits(word, 14, 10)), size);
	if (bits(word, 23, 23))
		advance_base(machine, word, signed_bits(word, 21, 15) * (int64_t)size);
	return 2 * size;
}

/* ST1 puts its registers one after another; ST2 to ST4 interleave their elements. */
static size_t store_list(mcontext_t *machine, uint32_t word, uint8_t *to)
{
	static const uint8_t counts[16] = {
		[0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2
	};
	size_t count = counts[bits(word, 15, 12)];
	size_t size = 8U << bits(word, 30, 30);
	size_t element = bits(word, 13, 13) ? size : 1U << bits(word, 11, 10);
	unsigned int step = bits(word, 20, 16);

	for (size_t at = 0; at < size; at += element)
		for (size_t i = 0; i < count; i++, to += element)
			memcpy(to, register_bytes(machine, true, bits(word, 4, 0) + i) + at,
			       element);
	if (bits(word, 23, 23))
		advance_base(machine, word,
			     step == ZERO_OR_STACK ? count * size : machine->regs[step]);
	return count * size;
}

size_t shim_take_store(ucontext_t *context, uint8_t bytes[SIM_MAX_STORE])
{
	mcontext_t *machine = &context->uc_mcontext;
	uint32_t word = *(const uint32_t *)machine->pc;
	bool is_atomic = (word & 0x3b200c00) == 0x38200000;
	size_t length = 0;

	if (((word & 0x3a400000) == 0x38000000 && !is_atomic) || (word & 0x3ffffc00) == 0x089ffc00)
		length = store_one(machine, word, bytes);
	else if ((word & 0x3a400000) == 0x28000000)
		length = store_pair(machine, word, bytes);
	else if ((word & 0xbf600000) == 0x0c000000)
		length = store_list(machine, word, bytes);
	if (length)
		machine->pc += sizeof(word);
	return length;
}

#endif
