/* SPDX-License-Identifier: BSD-2-Clause */
/* Byte-order types and compiler hints that the other headers build on. */
#ifndef DVERBS_BASE_H
#define DVERBS_BASE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if !(defined(__x86_64__) || defined(__aarch64__)) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "dverbs runs on x86-64 and little-endian aarch64"
#endif

/* The host is little-endian, so dv_le* fields are used as they are and dv_be* need a swap. */
typedef uint16_t dv_le16;
typedef uint32_t dv_le32;
typedef uint64_t dv_le64;
typedef uint16_t dv_be16;
typedef uint32_t dv_be32;
typedef uint64_t dv_be64;

#define dv_likely(condition) __builtin_expect(!!(condition), 1)
#define dv_unlikely(condition) __builtin_expect(!!(condition), 0)

/* For bodies that constant arguments specialise; left to itself the compiler would outline them. */
#define DV_ALWAYS_INLINE static inline __attribute__((always_inline))

/* The same for a function that GPU kernels call too. */
#ifdef __CUDACC__
#define DV_HW_INLINE __host__ __device__ DV_ALWAYS_INLINE
#else
#define DV_HW_INLINE DV_ALWAYS_INLINE
#endif

/* Before a loop with a constant count, so that the array which it fills can stay in registers. */
#if defined(__CUDA_ARCH__) || defined(__clang__)
#define DV_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define DV_UNROLL
#else
#define DV_UNROLL _Pragma("GCC unroll 16")
#endif

/* In a kernel, nvcc drops a statement that uses __builtin_bswap*(), with no more than a warning. */
#ifdef __CUDA_ARCH__
#define dv_swap16(value) ((uint16_t)__byte_perm(value, 0, 0x4401))
#define dv_swap32(value) __byte_perm(value, 0, 0x0123)
__device__ DV_ALWAYS_INLINE uint64_t dv_swap64(uint64_t value)
{
	return (uint64_t)dv_swap32((uint32_t)value) << 32 | dv_swap32((uint32_t)(value >> 32));
}
#else
#define dv_swap16(value) __builtin_bswap16(value)
#define dv_swap32(value) __builtin_bswap32(value)
#define dv_swap64(value) __builtin_bswap64(value)
#endif

/* dv_swap32() as a whole word. gcc does not know that x86-64's swap clears the upper half. */
DV_HW_INLINE uint64_t dv_swap32_wide(uint32_t value)
{
#if defined(__x86_64__) && !defined(__clang__) && !defined(__CUDACC__)
	uint64_t word;

	if (!__builtin_constant_p(value)) {
		__asm__("bswap %k0" : "=r"(word) : "0"(value));
		return word;
	}
#endif
	return dv_swap32(value);
}

/* A buffer's length and key in one word, as one load from an ibv_sge or dv_buf gives them. */
DV_HW_INLINE uint64_t dv_len_key(uint32_t len, uint32_t key)
{
	return len | (uint64_t)key << 32;
}

#endif
