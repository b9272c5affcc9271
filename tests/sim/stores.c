/* SPDX-License-Identifier: BSD-2-Clause */
/* The shim's reading of a store must give the bytes that the processor writes for it. */
#include <support/fixture.h>

#include <signal.h>
#include <sys/mman.h>

#include <shim/shim.h>

enum {
	PAGE = 4096,
};

static uint8_t *closed;
static uint8_t emulated[PAGE];

static void on_fault(int number, siginfo_t *info, void *context)
{
	uint8_t bytes[SIM_MAX_STORE];
	size_t length = shim_take_store(context, bytes);

	if (!length)
		_exit(1);
	memcpy(emulated + ((uint8_t *)info->si_addr - closed), bytes, length);
}

#ifdef __x86_64__

#define RUN(instructions, to, from)      \
	__asm__ volatile("" instructions \
			 : "+D"(to)      \
			 : "S"(from)     \
			 : "rax", "rcx", "r9", "r13", "xmm1", "xmm9", "memory")

static void store_plainly(uint8_t *to, const uint8_t *from)
{
	RUN("mov (%1), %%rax; mov 8(%1), %%r9; mov %0, %%r13; mov $10, %%ecx;"
	    "mov %%eax, (%0); mov %%r9, 8(%0); mov %%r9w, 16(%%r13); mov %%al, 20(%0);"
	    "mov %%r9d, 0x200(%0,%%rcx,4); movl $0x12345678, 24(%0); movq $-2, 0x300(%0);"
	    "movw $0x1234, 28(%0); movnti %%rax, 32(%0); add $40, %%r13; xchg %%r9, (%%r13);"
	    "movups (%1), %%xmm1; movups 16(%1), %%xmm9;"
	    "movups %%xmm1, 48(%0); movaps %%xmm9, 64(%0); movdqu %%xmm9, 81(%0);"
	    "movntdq %%xmm1, 112(%0); movq %%xmm9, 128(%0); movd %%xmm1, 140(%0);"
	    "movhps %%xmm9, 152(%0); movlps %%xmm1, 168(%0); movsd %%xmm1, 184(%0);"
	    "movss %%xmm9, 200(%0)",
	    to, from);
	to += 0x700;
	__asm__ volatile("mov $25, %%ecx; rep movsl; movsq; mov $3, %%ecx; rep movsb"
			 : "+D"(to), "+S"(from)
			 :
			 : "rcx", "memory");
}

static void store_wide(uint8_t *to, const uint8_t *from)
{
	if (__builtin_cpu_supports("avx2"))
		RUN("vmovdqu (%1), %%ymm1; vmovdqu 32(%1), %%ymm9; mov %0, %%r13; mov (%1), %%rax;"
		    "vmovdqu %%ymm1, 0x400(%0); vmovups %%ymm9, 0x440(%%r13);"
		    "vmovdqa %%xmm9, 0x480(%0); vmovq %%xmm1, 0x4a0(%0);"
		    "movbe %%eax, 0x4b0(%0); movbe %%rax, 0x4c0(%0); vzeroupper",
		    to, from);
	if (__builtin_cpu_supports("avx512vl"))
		RUN("vmovdqu64 (%1), %%zmm9; vmovdqu64 1(%1), %%zmm25; vmovdqu64 %%zmm9, 0x500(%0);"
		    "vmovdqa64 %%zmm25, 0x580(%0); vmovdqu64 %%xmm25, 0x600(%0); vzeroupper",
		    to, from);
}

#else

#define RUN(instructions, to, from)      \
	__asm__ volatile("" instructions \
			 : "+r"(to)      \
			 : "r"(from)     \
			 : "x9", "x10", "x11", "v0", "v1", "v2", "v3", "memory")

static void store_plainly(uint8_t *to, const uint8_t *from)
{
	RUN("ldp x9, x10, [%1]; mov x11, 40;"
	    "str w9, [%0]; str x10, [%0, 8]; strh w9, [%0, 16]; strb w10, [%0, 20];"
	    "stur x9, [%0, 25]; str x10, [%0, x11]; str x9, [%0, 48]!; str w10, [%0], 16;"
	    "stlr x9, [%0]; str wzr, [%0]; stp x9, x10, [%0, 16]!; stp w9, w10, [%0], 32;"
	    "stnp x10, x9, [%0]",
	    to, from);
}

static void store_wide(uint8_t *to, const uint8_t *from)
{
	to += 0x400;
	RUN("ld1 {v0.2d-v3.2d}, [%1]; mov x11, 64;"
	    "str q1, [%0], 32; str d2, [%0], 32; stp q2, q3, [%0], 64;"
	    "st1 {v0.2d-v3.2d}, [%0], 64; st4 {v0.2d-v3.2d}, [%0], x11;"
	    "st1 {v1.8b}, [%0], x11; st2 {v1.4s-v2.4s}, [%0]",
	    to, from);
}

#endif

START_TEST(every_form_of_store_is_read_right)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };
	void (*store)(uint8_t * to, const uint8_t *from) = _i ? store_wide : store_plainly;
	static _Alignas(64) uint8_t real[PAGE];
	uint8_t source[2 * SIM_MAX_STORE];

	test_fill(source, sizeof(source), 1);
	closed = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &action, NULL);
	store(real, source);
	store(closed, source);
	for (size_t i = 0; i < PAGE; i++)
		if (emulated[i] != real[i])
			ck_abort_msg("byte %zu is %#x, not %#x", i, emulated[i], real[i]);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("trapped stores");
	TCase *tests = test_add_case(suite, "stores", NULL, NULL);

	tcase_add_loop_test(tests, every_form_of_store_is_read_right, 0, 2);
	return suite;
}
