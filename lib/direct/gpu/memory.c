/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that a GPU queue needs, through the program's struct dv_gpu_memory. */
#include "gpu.h"

#include <pthread.h>
#include <sys/mman.h>

/* Queues share pages of registers and of doorbell records, and CUDA maps a page only once. */
struct gpu_mapping {
	struct list link;
	char *host, *gpu;
	size_t size, users;
	struct dv_gpu_memory memory;
};

static struct list mappings = LIST_INITIALIZER(mappings);
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

static int report(int err, const char *action, size_t size)
{
	return err ? refuse(err, "cannot %s, %zu bytes: %s", action, size, strerror(-err)) : 0;
}

int gpu_alloc(struct dv_gpu_state *state, size_t size, const struct dv_gpu_block **block)
{
	struct dv_gpu_block *added = &state->blocks[state->block_count];
	int err;

	size = roundup(size, page_size());
	*added = (struct dv_gpu_block){ .dmabuf = -1 };
	err = report(state->memory.alloc(state->memory.context, size, added), "allocate GPU memory",
		     size);
	state->block_count += !err;
	*block = added;
	return err;
}

int gpu_copy(const struct dv_gpu_state *state, void *to_gpu, const void *from, size_t size)
{
	return report(state->memory.copy(state->memory.context, to_gpu, from, size),
		      "copy to the GPU", size);
}

int gpu_alloc_host(struct dv_gpu_state *state, size_t size, void **host, void *gpu)
{
	size = roundup(size, page_size());
	*host = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (*host == MAP_FAILED)
		return refuse_errno("allocate host memory for a GPU queue");
	state->host_pages[state->host_count].addr = *host;
	state->host_pages[state->host_count++].size = size;
	return gpu_map(state, *host, size, false, gpu);
}

static int find_or_map(const struct dv_gpu_memory *memory, char *host, size_t size, bool io,
		       struct gpu_mapping **found)
{
	struct gpu_mapping *added;
	void *gpu = NULL;
	int err;

	LIST_FOR_EACH(mapping, &mappings, struct gpu_mapping, link) {
		/* Not by the calls, since each file that includes gpu.cuh has its own copies. */
		if (mapping->host == host && mapping->size >= size &&
		    mapping->memory.context == memory->context) {
			*found = mapping;
			return 0;
		}
	}
	added = allocate(sizeof(*added), "a mapping for the GPU");
	if (!added)
		return -ENOMEM;
	err = report(memory->map(memory->context, host, size, io, &gpu),
		     io ? "map the NIC into the GPU" : "map host memory into the GPU", size);
	if (err) {
		free(added);
		return err;
	}
	*added = (struct gpu_mapping){ .host = host, .gpu = gpu, .size = size, .memory = *memory };
	list_append(&mappings, &added->link);
	*found = added;
	return 0;
}

int gpu_map(struct dv_gpu_state *state, const volatile void *host, size_t size, bool io, void *gpu)
{
	const size_t offset = (uintptr_t)host % page_size();
	struct gpu_mapping *mapping;
	int err;

	pthread_mutex_lock(&mappings_lock);
	err = find_or_map(&state->memory, (char *)host - offset,
			  roundup(offset + size, page_size()), io, &mapping);
	if (!err) {
		char *addr = mapping->gpu + offset;

		mapping->users++;
		state->mappings[state->mapping_count++] = mapping;
		memcpy(gpu, &addr, sizeof(addr));
	}
	pthread_mutex_unlock(&mappings_lock);
	return err;
}

void gpu_unmap_all(struct dv_gpu_state *state)
{
	pthread_mutex_lock(&mappings_lock);
	while (state->mapping_count) {
		struct gpu_mapping *mapping = state->mappings[--state->mapping_count];

		if (--mapping->users)
			continue;
		mapping->memory.unmap(mapping->memory.context, mapping->host);
		list_remove(&mapping->link);
		free(mapping);
	}
	pthread_mutex_unlock(&mappings_lock);
}

void gpu_free_all(struct dv_gpu_state *state)
{
	while (state->block_count)
		state->memory.free(state->memory.context, &state->blocks[--state->block_count]);
	for (; state->host_count; state->host_count--)
		munmap(state->host_pages[state->host_count - 1].addr,
		       state->host_pages[state->host_count - 1].size);
}
