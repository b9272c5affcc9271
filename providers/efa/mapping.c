/* SPDX-License-Identifier: BSD-2-Clause */
/* Maps rings and registers, which the kernel gives as a key and an offset into its first page. */
#include "efa.h"

#include <sys/mman.h>

void *efa_map(struct ibv_context *context, struct efa_mapping *mapping, uint64_t key, size_t offset,
	      size_t size, int protection, const char *what)
{
	mapping->size = roundup(offset + size, page_size());
	mapping->pages = uverbs_map(context, key, mapping->size, protection, what);
	return mapping->pages ? (char *)mapping->pages + offset : NULL;
}

void efa_unmap(const struct efa_mapping *mapping)
{
	if (mapping->pages)
		munmap(mapping->pages, mapping->size);
}
