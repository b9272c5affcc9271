/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The x86-64 stores that compilers emit. The fault gave the address, so only the rest is
 * decoded.
 */
#include <shim/shim.h>

#ifdef __x86_64__

#include <cpuid.h>

/* Opcodes with their escape bytes. */
enum {
	XCHG = 0x87,
	MOV_BYTE = 0x88,
	MOV = 0x89,
	MOVS_BYTE = 0xa4,
	MOVS = 0xa5,
	MOV_IMMEDIATE = 0xc7,
	MOVUPS = 0x0f11,
	MOVLPS = 0x0f13,
	MOVHPS = 0x0f17,
	MOVAPS = 0x0f29,
	MOVNTPS = 0x0f2b,
	MOVD = 0x0f7e,
	MOVDQ = 0x0f7f,
	MOVNTI = 0x0fc3,
	MOVQ = 0x0fd6,
	MOVNTDQ = 0x0fe7,
	MOVBE = 0x0f38f1,
};

/* The parts of the saved state that hold vector registers. */
enum {
	STATE_YMM_HIGH = 2,
	STATE_ZMM_HIGH = 6,
	STATE_ZMM_16_TO_31 = 7,
	STATE_PRESENT_OFFSET = 512,
};

struct instruction {
	const uint8_t *next;
	uint32_t opcode;
	uint8_t prefix; /* 0x66, 0xf2, 0xf3 or 0 */
	bool wide;
	unsigned int source; /* the register's number */
	size_t vector_size;
};

static void read_vector_prefix(struct instruction *it)
{
	static const uint8_t prefixes[] = { 0, 0x66, 0xf3, 0xf2 };
	uint8_t kind = *it->next++;
	uint8_t first = *it->next++;
	uint8_t second = kind == 0xc5 ? first & 0x7f : *it->next++;
	bool usable = kind == 0xc5 || (first & 7) == 1;

	it->source = first & 0x80 ? 0 : 8;
	it->wide = second & 0x80;
	it->prefix = prefixes[second & 3];
	it->vector_size = second & 4 ? 32 : 16;
	if (kind == 0x62) {
		uint8_t third = *it->next++;

		it->source += first & 0x10 ? 0 : 16;
		it->vector_size = 16 << (third >> 5 & 3);
		usable = usable && !(third & 7); /* no write mask */
	}
	it->opcode = usable ? 0x0f00 | *it->next : 0;
	it->next++;
}

static void read_opcode(struct instruction *it)
{
	if (*it->next == 0xc4 || *it->next == 0xc5 || *it->next == 0x62) {
		read_vector_prefix(it);
		return;
	}
	for (; *it->next == 0x66 || *it->next == 0xf2 || *it->next == 0xf3; it->next++)
		it->prefix = *it->next;
	if ((*it->next & 0xf0) == 0x40) {
		it->wide = *it->next & 8;
		it->source = *it->next++ & 4 ? 8 : 0;
	}
	it->vector_size = 16;
	do
		it->opcode = it->opcode << 8 | *it->next++;
	while (it->opcode == 0x0f || it->opcode == 0x0f38);
}

static void read_operands(struct instruction *it)
{
	uint8_t modrm = *it->next++;
	unsigned int mode = modrm >> 6;
	unsigned int base = modrm & 7;

	it->source += modrm >> 3 & 7;
	if (base == 4)
		base = *it->next++ & 7;
	if (mode == 1)
		it->next += 1;
	else if (mode == 2 || base == 5)
		it->next += 4;
}

static uint64_t integer_register(const ucontext_t *context, unsigned int number)
{
	static const int places[] = { REG_RAX, REG_RCX, REG_RDX, REG_RBX,
				      REG_RSP, REG_RBP, REG_RSI, REG_RDI };

	return context->uc_mcontext.gregs[number < 8 ? places[number] : REG_R8 + (int)number - 8];
}

/* A part that is not marked present is all zero. */
static void read_state(const ucontext_t *context, unsigned int part, size_t offset, uint8_t *to,
		       size_t length)
{
	const uint8_t *state = (const uint8_t *)context->uc_mcontext.fpregs;
	unsigned int start;
	unsigned int unused;

	__cpuid_count(0xd, part, unused, start, unused, unused);
	if (state[STATE_PRESENT_OFFSET] >> part & 1)
		memcpy(to, state + start + offset, length);
	else
		memset(to, 0, length);
}

static size_t from_vector(const ucontext_t *context, unsigned int number, size_t size, uint8_t *to)
{
	if (number >= 16) {
		read_state(context, STATE_ZMM_16_TO_31, (number - 16) * 64, to, 64);
		return size;
	}
	memcpy(to, &context->uc_mcontext.fpregs->_xmm[number], 16);
	if (size > 16)
		read_state(context, STATE_YMM_HIGH, number * 16, to + 16, 16);
	if (size > 32)
		read_state(context, STATE_ZMM_HIGH, number * 32, to + 32, 32);
	return size;
}

static size_t from_integer(const ucontext_t *context, struct instruction *it, uint8_t *to)
{
	size_t size = it->wide ? 8 : it->prefix == 0x66 ? 2 : 4;
	uint64_t value = integer_register(context, it->source);

	if (it->opcode == MOV_IMMEDIATE) {
		int32_t immediate = 0;

		memcpy(&immediate, it->next, size == 2 ? 2 : 4);
		it->next += size == 2 ? 2 : 4;
		value = (int64_t)immediate;
	} else if (it->opcode == MOVBE) {
		value = __builtin_bswap64(value) >> (64 - 8 * size);
	}
	memcpy(to, &value, sizeof(value));
	return it->opcode == MOV_BYTE ? 1 : size;
}

static size_t read_source(const ucontext_t *context, struct instruction *it, uint8_t *to)
{
	switch (it->opcode) {
	case XCHG: /* a sequentially consistent store, whose result nobody uses */
	case MOV_BYTE:
	case MOV:
	case MOV_IMMEDIATE:
	case MOVNTI:
	case MOVBE:
		return from_integer(context, it, to);
	case MOVUPS:
		if (it->prefix == 0xf2 || it->prefix == 0xf3)
			return from_vector(context, it->source, it->prefix == 0xf2 ? 8 : 4, to);
		return from_vector(context, it->source, it->vector_size, to);
	case MOVAPS:
	case MOVNTPS:
	case MOVDQ:
	case MOVNTDQ:
		return from_vector(context, it->source, it->vector_size, to);
	case MOVD:
		return from_vector(context, it->source, it->wide ? 8 : 4, to);
	case MOVQ:
	case MOVLPS:
		return from_vector(context, it->source, 8, to);
	case MOVHPS:
		from_vector(context, it->source, 16, to);
		memcpy(to, to + 8, 8);
		return 8;
	default:
		return 0;
	}
}

/* A string copy, which is how UCX fills a BlueFlame register. Each fault takes a line of it. */
static size_t take_string(greg_t *registers, const struct instruction *it, uint8_t *to)
{
	const size_t unit = it->opcode == MOVS_BYTE ? 1 : it->wide ? 8 : 4;
	const size_t left = it->prefix == 0xf3 ? registers[REG_RCX] * unit : unit;
	const size_t length = left < SIM_MAX_STORE ? left : SIM_MAX_STORE;

	memcpy(to, (const void *)registers[REG_RSI], length);
	registers[REG_RSI] += length;
	registers[REG_RDI] += length;
	if (it->prefix == 0xf3)
		registers[REG_RCX] -= length / unit;
	if (length == left)
		registers[REG_RIP] = (greg_t)it->next;
	return length;
}

size_t shim_take_store(ucontext_t *context, uint8_t bytes[SIM_MAX_STORE])
{
	greg_t *next = &context->uc_mcontext.gregs[REG_RIP];
	struct instruction it = { .next = (const uint8_t *)*next };
	size_t length;

	read_opcode(&it);
	if ((it.opcode == MOVS || it.opcode == MOVS_BYTE) && it.prefix != 0x66)
		return take_string(context->uc_mcontext.gregs, &it, bytes);
	read_operands(&it);
	length = read_source(context, &it, bytes);
	if (length)
		*next = (greg_t)it.next;
	return length;
}

#endif
