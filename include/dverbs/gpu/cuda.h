/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls of a struct dv_gpu_memory, on the CUDA runtime and its current device. */
#ifndef DVERBS_GPU_CUDA_H
#define DVERBS_GPU_CUDA_H

#include <dverbs/gpu_host.h>

#ifdef __CUDACC__

#include <cudaTypedefs.h>
#include <unistd.h>

/* It also clears the error, or the program would find it after its next launch. */
static inline int dv_cuda_errno(cudaError_t error)
{
	if (error == cudaSuccess)
		return 0;
	cudaGetLastError();
	return error == cudaErrorMemoryAllocation ? -ENOMEM : -EOPNOTSUPP;
}

/* Returns the file, or -1. Asking the runtime for the function spares programs -lcuda. */
static inline int dv_cuda_export(void *addr, size_t size)
{
	void *found = NULL;
	int file;

	if (dv_cuda_errno(cudaGetDriverEntryPointByVersion("cuMemGetHandleForAddressRange", &found,
							   11070, cudaEnableDefault, NULL)) ||
	    !found)
		return -1;
	return ((PFN_cuMemGetHandleForAddressRange_v11070)found)(
		       &file, (CUdeviceptr)addr, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0)
		       ? -1
		       : file;
}

/* A fill, or a copy from pageable memory, returns before it has reached the GPU. */
static inline int dv_cuda_finish(cudaError_t started)
{
	return dv_cuda_errno(started ? started : cudaStreamSynchronize(cudaStreamPerThread));
}

static inline void dv_cuda_free(void *, const struct dv_gpu_block *block)
{
	if (block->dmabuf >= 0)
		close(block->dmabuf);
	dv_cuda_errno(cudaFree(block->allocated));
}

static inline int dv_cuda_alloc(void *, size_t size, struct dv_gpu_block *block)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	int err = dv_cuda_errno(cudaMalloc(&block->allocated, size + page));

	if (err)
		return err;
	block->addr = (void *)(((uintptr_t)block->allocated + page - 1) & ~(page - 1));
	block->dmabuf = dv_cuda_export(block->addr, size);
	err = dv_cuda_finish(cudaMemsetAsync(block->addr, 0, size, cudaStreamPerThread));
	if (err)
		dv_cuda_free(NULL, block);
	return err;
}

static inline int dv_cuda_copy(void *, void *to_gpu, const void *from_host, size_t size)
{
	return dv_cuda_finish(cudaMemcpyAsync(to_gpu, from_host, size, cudaMemcpyHostToDevice,
					      cudaStreamPerThread));
}

static inline void dv_cuda_unmap(void *, void *host)
{
	dv_cuda_errno(cudaHostUnregister(host));
}

static inline int dv_cuda_map(void *, void *host, size_t size, bool io, void **gpu)
{
	const unsigned int flags = cudaHostRegisterMapped | cudaHostRegisterPortable;
	int err = dv_cuda_errno(
		cudaHostRegister(host, size, flags | (io ? cudaHostRegisterIoMemory : 0)));

	/* An emulated NIC keeps its registers in ordinary memory, and EFA's CQ is read-only. */
	if (err)
		err = dv_cuda_errno(
			cudaHostRegister(host, size, flags | (io ? 0 : cudaHostRegisterReadOnly)));
	if (err)
		return err;
	err = dv_cuda_errno(cudaHostGetDevicePointer(gpu, host, 0));
	if (err)
		dv_cuda_unmap(NULL, host);
	return err;
}

#endif

#endif
