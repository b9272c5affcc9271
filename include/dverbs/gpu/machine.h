/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The loads, stores, fences and warp operations of the GPU API. Under nvcc each is one PTX
 * instruction. Any other compiler gets the CPU's nearest equivalent, so that a kernel's code can be
 * tested on threads.
 */
#ifndef DVERBS_GPU_MACHINE_H
#define DVERBS_GPU_MACHINE_H

#include <dverbs/hw/barrier.h>

#ifdef __CUDACC__

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1208
#error "<dverbs/gpu.cuh> needs CUDA 12.8 or newer"
#endif
/* Otherwise nvcc only warns when a kernel calls a host function, and drops the statement. */
#pragma nv_diag_error 20011

#define DV_GPU_CALL __device__ DV_ALWAYS_INLINE

/* With @block, these are atomic only among the threads of one block. */
DV_GPU_CALL uint32_t dv_gpu_load(const uint32_t *at, bool block)
{
	uint32_t value;

	if (block)
		asm volatile("ld.relaxed.cta.global.b32 %0, [%1];"
			     : "=r"(value)
			     : "l"(at)
			     : "memory");
	else
		asm volatile("ld.relaxed.gpu.global.b32 %0, [%1];"
			     : "=r"(value)
			     : "l"(at)
			     : "memory");
	return value;
}

DV_GPU_CALL void dv_gpu_store(uint32_t *at, uint32_t value, bool block)
{
	if (block)
		asm volatile("st.relaxed.cta.global.b32 [%0], %1;" ::"l"(at), "r"(value)
			     : "memory");
	else
		asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(at), "r"(value)
			     : "memory");
}

/* Returns the value from before. */
DV_GPU_CALL uint32_t dv_gpu_add(uint32_t *at, uint32_t value, bool block)
{
	if (block)
		asm volatile("atom.relaxed.cta.global.add.u32 %0, [%1], %0;"
			     : "+r"(value)
			     : "l"(at)
			     : "memory");
	else
		asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], %0;"
			     : "+r"(value)
			     : "l"(at)
			     : "memory");
	return value;
}

/*
 * The same for 1 or -1. @all_ones is UINT32_MAX, from where the assembler cannot see it. Otherwise
 * it spends ten instructions on merging the adds of a warp's lanes, which DV_GPU_WARP does better.
 */
DV_GPU_CALL uint32_t dv_gpu_step(uint32_t *at, bool up, uint32_t all_ones, bool block)
{
	if (block)
		return up ? atomicInc_block(at, all_ones) : atomicDec_block(at, all_ones);
	return up ? atomicInc(at, all_ones) : atomicDec(at, all_ones);
}

DV_GPU_CALL uint32_t dv_gpu_exchange(uint32_t *at, uint32_t value)
{
	return atomicExch(at, value);
}

/* Of memory that the NIC or the CPU writes, or reads. */
DV_GPU_CALL uint64_t dv_gpu_load_system(const uint64_t *at)
{
	uint64_t value;

	asm volatile("ld.relaxed.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(at) : "memory");
	return value;
}

DV_GPU_CALL void dv_gpu_store_system(uint32_t *at, uint32_t value)
{
	asm volatile("st.relaxed.sys.global.b32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

/* One plain store of exactly this width. */
DV_GPU_CALL void dv_gpu_put32(void *at, uint32_t value)
{
	asm volatile("st.weak.global.b32 [%0], %1;" ::"l"(at), "r"(value) : "memory");
}

DV_GPU_CALL void dv_gpu_put64(void *at, uint64_t value)
{
	asm volatile("st.weak.global.b64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

DV_GPU_CALL void dv_gpu_put128(void *at, uint64_t low, uint64_t high)
{
	asm volatile("st.weak.global.cs.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(at),
		     "r"((uint32_t)low), "r"((uint32_t)(low >> 32)), "r"((uint32_t)high),
		     "r"((uint32_t)(high >> 32))
		     : "memory");
}

DV_GPU_CALL void dv_gpu_put_register(void *at, uint64_t value)
{
	asm volatile("st.mmio.relaxed.sys.global.b64 [%0], %1;" ::"l"(at), "l"(value) : "memory");
}

/* The fences reach the whole GPU or, with @system, the CPU and other devices too. */
DV_GPU_CALL void dv_gpu_fence(bool system)
{
	if (system)
		__threadfence_system();
	else
		__threadfence();
}

/* Fences in one direction came with sm_90. */
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define DV_GPU_ONE_WAY(kind, scope) asm volatile("fence." kind "." scope ";" ::: "memory")
#else
#define DV_GPU_ONE_WAY(kind, scope) asm volatile("fence.acq_rel." scope ";" ::: "memory")
#endif

DV_GPU_CALL void dv_gpu_release(bool system)
{
	if (system)
		DV_GPU_ONE_WAY("release", "sys");
	else
		DV_GPU_ONE_WAY("release", "gpu");
}

DV_GPU_CALL void dv_gpu_acquire(bool system)
{
	if (system)
		DV_GPU_ONE_WAY("acquire", "sys");
	else
		DV_GPU_ONE_WAY("acquire", "gpu");
}

/* In a loop that waits for another thread. */
DV_GPU_CALL void dv_gpu_pause(void)
{
}

DV_GPU_CALL uint32_t dv_gpu_lane(void)
{
	uint32_t lane;

	asm("mov.u32 %0, %%laneid;" : "=r"(lane));
	return lane;
}

#define dv_gpu_count_bits(bits) ((uint32_t)__popc(bits))
#define dv_gpu_ballot(vote) __ballot_sync(UINT32_MAX, vote)
#define dv_gpu_from_first_lane(value) __shfl_sync(UINT32_MAX, value, 0)
#define dv_gpu_sync_warp() __syncwarp()

#else

#include <sched.h>

#define DV_GPU_CALL DV_ALWAYS_INLINE

#define dv_gpu_load(at, block) ((void)(block), __atomic_load_n(at, __ATOMIC_ACQUIRE))
#define dv_gpu_store(at, value, block) \
	((void)(block), __atomic_store_n(at, value, __ATOMIC_RELEASE))
#define dv_gpu_add(at, value, block) \
	((void)(block), __atomic_fetch_add(at, value, __ATOMIC_ACQ_REL))
#define dv_gpu_step(at, up, all_ones, block) dv_gpu_add(at, (up) ? 1 : (all_ones), block)
#define dv_gpu_exchange(at, value) __atomic_exchange_n(at, value, __ATOMIC_ACQ_REL)
#define dv_gpu_load_system(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define dv_gpu_store_system(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define dv_gpu_put32(at, value) __atomic_store_n((uint32_t *)(at), value, __ATOMIC_RELEASE)
#define dv_gpu_put64(at, value) dv_mmio_store64((dv_mmio64 *)(at), value)
#define dv_gpu_put128(at, low, high) (dv_gpu_put64(at, low), dv_gpu_put64((char *)(at) + 8, high))
#define dv_gpu_put_register(at, value) (dv_gpu_put64(at, value), dv_wc_fence())
#define dv_gpu_fence(system) ((void)(system), dv_wc_fence())
#define dv_gpu_release(system) dv_gpu_fence(system)
#define dv_gpu_acquire(system) ((void)(system), dv_dma_acquire())
#define dv_gpu_pause() ((void)sched_yield())
#define dv_gpu_count_bits(bits) ((uint32_t)__builtin_popcount(bits))

/* A thread is a warp of one lane, unless the program has defined all four of these. */
#ifndef dv_gpu_lane
#define dv_gpu_lane() 0u
#define dv_gpu_ballot(vote) ((uint32_t) !!(vote))
#define dv_gpu_from_first_lane(value) (value)
#define dv_gpu_sync_warp() ((void)0)
#endif

#endif

#endif
