/* SPDX-License-Identifier: BSD-2-Clause */
/* A context's regions lie one after another in a sparse memfd. No part of it is used twice. */
#include <core/model.h>

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_CHOSEN_KEY (UINT64_C(1) << 40)
#define MAX_REGION (UINT64_C(1) << 32)

static int compare_keys(const void *left, const void *right)
{
	uint64_t a = ((const struct sim_region *)left)->key;
	uint64_t b = ((const struct sim_region *)right)->key;

	return (a > b) - (a < b);
}

struct sim_region *sim_region_find(struct sim_context *context, uint64_t key)
{
	struct sim_region wanted = { .key = key };
	struct sim_region **found = tfind(&wanted, &context->regions, compare_keys);

	return found ? *found : NULL;
}

static void *map_new_part(struct sim_context *context, size_t length)
{
	if (context->region_fd < 0) {
		context->region_fd = memfd_create("dverbs-sim", MFD_CLOEXEC | MFD_ALLOW_SEALING);
		fcntl(context->region_fd, F_ADD_SEALS, F_SEAL_SHRINK);
	}
	if (ftruncate(context->region_fd, context->region_end + length))
		return MAP_FAILED;
	return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, context->region_fd,
		    context->region_end);
}

struct sim_region *sim_region_create(struct sim_context *context, uint64_t key, size_t length,
				     unsigned int flags)
{
	struct sim_region *region;
	void *bytes;

	if (key == SIM_ANY_KEY)
		key = FIRST_CHOSEN_KEY + context->region_end;
	if (!length || length > MAX_REGION || sim_region_find(context, key))
		return NULL;
	length = roundup(length, page_size());
	bytes = map_new_part(context, length);
	if (bytes == MAP_FAILED)
		return NULL;

	region = sim_alloc(sizeof(*region));
	*region = (struct sim_region){
		.context = context,
		.key = key,
		.length = length,
		.bytes = bytes,
		.flags = flags,
		.file_offset = context->region_end,
	};
	context->region_end += length;
	if (!tsearch(region, &context->regions, compare_keys))
		sim_die("the simulator is out of memory");
	return region;
}

static void free_region(void *node)
{
	struct sim_region *region = node;

	madvise(region->bytes, region->length, MADV_REMOVE);
	munmap(region->bytes, region->length);
	free(region->doorbells);
	free(region);
}

void sim_region_destroy(struct sim_region *region)
{
	if (!region)
		return;
	tdelete(region, &region->context->regions, compare_keys);
	free_region(region);
}

void sim_regions_close(struct sim_context *context)
{
	tdestroy(context->regions, free_region);
	if (context->region_fd >= 0)
		close(context->region_fd);
}
