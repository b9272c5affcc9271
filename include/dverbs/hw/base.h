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

#define dv_swap16(value) __builtin_bswap16(value)
#define dv_swap32(value) __builtin_bswap32(value)
#define dv_swap64(value) __builtin_bswap64(value)

#define dv_likely(condition) __builtin_expect(!!(condition), 1)
#define dv_unlikely(condition) __builtin_expect(!!(condition), 0)

/* For bodies that constant arguments specialise; left to itself the compiler would outline them. */
#define DV_ALWAYS_INLINE static inline __attribute__((always_inline))

#endif
