/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Orderings between the CPU and a NIC, and stores to its registers.
 *
 * No simulator can show that a weaker fence is safe, so each sequence is, as a whole, one that
 * already ships for that NIC:
 *
 *   EFA send      wc_fence, descriptors, wc_fence, doorbell          rdma-core and libfabric
 *   EFA receive   descriptors, dma_release, doorbell                 rdma-core and libfabric
 *   mlx5 send     WQEs, dma_release, record, wc_fence, register,
 *                 wc_fence                                           rdma-core
 *   mlx5 receive  WQEs, dma_release, record                          rdma-core
 *   poll          ownership bit, dma_acquire, rest of the entry      rdma-core
 *
 * We depart from rdma-core in three places, each again a whole sequence:
 *
 *   poll          ownership bit, host_acquire, rest of the entry     Linux's efa and mlx5e drivers
 *   doorbell      mlx5 send, 8 bytes to one half and with no lock    DPDK's mlx5_doorbell_ring()
 *   BlueFlame     mlx5 send to each half in turn, copied by 16-byte
 *                 stores on x86-64                                   UCX's bf_post_mt mode
 *
 * The providers poll that way, unless the program supplied the ring's memory or it has sub-CQs. The
 * direct API uses all three, and the mlx5 provider that BlueFlame on a register without a lock.
 * Each of these drivers either always changes halves or never, so a program that mixes the two on
 * one queue has no precedent among them.
 */
#ifndef DVERBS_BARRIER_H
#define DVERBS_BARRIER_H

#include <dverbs/hw/base.h>

/* Earlier stores to host memory reach the device before later ones. */
DV_ALWAYS_INLINE void dv_dma_release(void)
{
#ifdef __x86_64__
	__asm__ volatile("" ::: "memory");
#else
	__asm__ volatile("dmb oshst" ::: "memory");
#endif
}

/* Later loads see what the device wrote before the value that was just loaded. */
DV_ALWAYS_INLINE void dv_dma_acquire(void)
{
#ifdef __x86_64__
	__asm__ volatile("lfence" ::: "memory");
#else
	__asm__ volatile("dmb oshld" ::: "memory");
#endif
}

/* The same for a ring known to lie in cacheable host memory, where x86-64 keeps loads in order. */
DV_ALWAYS_INLINE void dv_host_acquire(void)
{
#ifdef __x86_64__
	__asm__ volatile("" ::: "memory");
#else
	dv_dma_acquire();
#endif
}

/* No store passes this point in either direction, write-combining stores included. */
DV_ALWAYS_INLINE void dv_wc_fence(void)
{
#ifdef __x86_64__
	__asm__ volatile("sfence" ::: "memory");
#else
	__asm__ volatile("dsb st" ::: "memory");
#endif
}

/*
 * A word of device memory. It is not uint64_t, so the compiler knows that storing one changes no
 * queue state, which can then stay in registers.
 */
typedef volatile unsigned long long dv_mmio64;

/* One store of exactly this width, with the bytes as they are. */
DV_ALWAYS_INLINE void dv_mmio_store32(volatile uint32_t *reg, uint32_t value)
{
	*reg = value;
}

DV_ALWAYS_INLINE void dv_mmio_store64(dv_mmio64 *reg, uint64_t value)
{
	*reg = value;
}

/*
 * Store one aligned 64-byte block to write-combining memory with the widths that rdma-core uses:
 * eight ascending words on x86-64, one NEON store on aarch64.
 */
DV_ALWAYS_INLINE void dv_mmio_store_block(dv_mmio64 *block, const uint64_t word[8])
{
#ifdef __x86_64__
	block[0] = word[0];
	block[1] = word[1];
	block[2] = word[2];
	block[3] = word[3];
	block[4] = word[4];
	block[5] = word[5];
	block[6] = word[6];
	block[7] = word[7];
#else
	typedef uint64_t pair __attribute__((vector_size(16)));
	/* st4 interleaves its four registers, which must be consecutive. */
	register pair first __asm__("v28") = { word[0], word[4] };
	register pair second __asm__("v29") = { word[1], word[5] };
	register pair third __asm__("v30") = { word[2], word[6] };
	register pair fourth __asm__("v31") = { word[3], word[7] };

	__asm__ volatile("st4 {v28.2d, v29.2d, v30.2d, v31.2d}, %0"
			 : "=Q"(*(dv_mmio64(*)[8])block)
			 : "w"(first), "w"(second), "w"(third), "w"(fourth));
#endif
}

/* Copy one aligned block of a ring to a BlueFlame register. */
DV_ALWAYS_INLINE void dv_mmio_copy_block(dv_mmio64 *block, const void *from)
{
#ifdef __x86_64__
	typedef long long quarter __attribute__((vector_size(16), may_alias));
	volatile quarter *to = (volatile quarter *)block;

	to[0] = ((const quarter *)from)[0];
	to[1] = ((const quarter *)from)[1];
	to[2] = ((const quarter *)from)[2];
	to[3] = ((const quarter *)from)[3];
#else
	uint64_t word[8];

	__builtin_memcpy(word, from, sizeof(word));
	dv_mmio_store_block(block, word);
#endif
}

#endif
