/* SPDX-License-Identifier: BSD-2-Clause */
#include "fake_gpu.h"

#include <err.h>
#include <sys/mman.h>

#include <common/util.h>

static bool fails(struct fake_gpu *gpu)
{
	return ++gpu->calls == gpu->failing;
}

static int alloc(void *context, size_t size, struct dv_gpu_block *block)
{
	struct fake_gpu *gpu = context;
	int file;

	if (fails(gpu))
		return -ENOMEM;
	file = memfd_create("gpu", MFD_CLOEXEC);
	if (file < 0 || ftruncate(file, size))
		err(1, "cannot make GPU memory");
	block->addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	block->allocated = (char *)block->addr + size;
	block->dmabuf = gpu->no_dmabuf ? -1 : file;
	if (gpu->no_dmabuf)
		close(file);
	gpu->blocks++;
	return 0;
}

static void free_block(void *context, const struct dv_gpu_block *block)
{
	struct fake_gpu *gpu = context;

	if (block->dmabuf >= 0)
		close(block->dmabuf);
	munmap(block->addr, (char *)block->allocated - (char *)block->addr);
	gpu->blocks--;
}

static int copy(void *context, void *to_gpu, const void *from_host, size_t size)
{
	if (fails(context))
		return -EIO;
	memcpy(to_gpu, from_host, size);
	return 0;
}

/* Like CUDA, it maps no page twice. */
static int map(void *context, void *host, size_t size, bool io, void **on_gpu)
{
	struct fake_gpu *gpu = context;
	char *start = host, *end = start + size;

	if (((uintptr_t)host | size) % page_size() || gpu->mappings == ARRAY_SIZE(gpu->mapped))
		errx(1, "cannot map %zu bytes at %p", size, host);
	for (int i = 0; i < gpu->mappings; i++)
		if (start < gpu->mapped[i].end && gpu->mapped[i].start < end)
			errx(1, "%p is mapped twice", host);
	if (fails(gpu) || (io ? gpu->no_io : gpu->no_host_mapping))
		return -EOPNOTSUPP;
	gpu->mapped[gpu->mappings].start = start;
	gpu->mapped[gpu->mappings++].end = end;
	*on_gpu = host;
	return 0;
}

static void unmap(void *context, void *host)
{
	struct fake_gpu *gpu = context;

	for (int i = 0; i < gpu->mappings; i++) {
		if (gpu->mapped[i].start == host && !msync(host, 1, MS_ASYNC)) {
			gpu->mapped[i] = gpu->mapped[--gpu->mappings];
			return;
		}
	}
	errx(1, "%p was never mapped, or was freed first", host);
}

struct dv_gpu_memory fake_gpu_memory(struct fake_gpu *gpu)
{
	return (struct dv_gpu_memory){ gpu, false, alloc, free_block, copy, map, unmap };
}

bool fake_gpu_maps(const struct fake_gpu *gpu, const void *addr)
{
	for (int i = 0; i < gpu->mappings; i++)
		if (gpu->mapped[i].start <= (const char *)addr &&
		    (const char *)addr < gpu->mapped[i].end)
			return true;
	return false;
}
