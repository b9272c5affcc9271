/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory for rings and doorbell records, from the program's allocator if it has given one. */
#include "context.h"

#include <strings.h>
#include <sys/mman.h>

#include <linux/mman.h>

enum {
	RECORD_SIZE = 2 * sizeof(dv_be32),
	HUGE_PAGE_SIZE = 2 << 20,
};

/* Records take a cache line each, so that queues of different threads share none. */
struct record_page {
	struct list link;
	struct buffer buffer;
	uint32_t capacity, used;
	bool taken[];
};

static void *ask_parent(struct provider_pd *parent, size_t size, size_t alignment,
			uint64_t resource)
{
	if (!parent || !parent->alloc || !parent->free)
		return IBV_ALLOCATOR_USE_DEFAULT;
	return parent->alloc(&parent->ibv, parent->cookie, size, alignment, resource);
}

static void return_pages(struct mlx5_context *context, const struct buffer *buffer)
{
	if (buffer->source == BUFFER_CONTEXT_ALLOCATOR)
		context->allocator.free(buffer->start, context->allocator.data);
	else if (buffer->size)
		munmap(buffer->start, buffer->size);
}

/* Pages from the heap would leave gaps in it, and scatter the queues' state that polls read. */
static void *map_pages(size_t size, int flags)
{
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags,
			   -1, 0);

	return start == MAP_FAILED ? NULL : start;
}

static int take_pages(struct mlx5_context *context, struct buffer *buffer, size_t size)
{
	const struct mlx5dv_ctx_allocators *allocator = &context->allocator;
	struct buffer pages = { .size = roundup(size, page_size()), .source = BUFFER_MAPPED };

	if (allocator->alloc && allocator->free) {
		pages.source = BUFFER_CONTEXT_ALLOCATOR;
		pages.start = allocator->alloc(pages.size, allocator->data);
		if (pages.start)
			memset(pages.start, 0, size);
	} else {
		pages.start = size ? map_pages(pages.size, MAP_POPULATE) : NULL;
	}
	if (!pages.start && size)
		return refuse(ENOMEM, "%s has no %zu bytes for a queue",
			      pages.source == BUFFER_MAPPED ? "the process"
							    : "the context's allocator",
			      pages.size);
	if (ibv_dontfork_range(pages.start, pages.size)) {
		return_pages(context, &pages);
		return refuse(ENOMEM, "cannot keep a queue of %zu bytes from child processes",
			      size);
	}
	*buffer = pages;
	return 0;
}

static bool take_huge_pages(struct buffer *buffer, size_t size)
{
	const size_t whole = roundup(size, HUGE_PAGE_SIZE);
	void *start = map_pages(whole, MAP_HUGETLB | MAP_HUGE_2MB);

	if (!start)
		return false;
	if (ibv_dontfork_range(start, whole)) {
		munmap(start, whole);
		return false;
	}
	*buffer = (struct buffer){ .start = start, .size = whole, .source = BUFFER_MAPPED };
	return true;
}

/* The context's allocator comes before what the environment asks for. */
static int take_ring(struct mlx5_context *context, struct buffer *buffer, size_t size,
		     uint64_t resource)
{
	const char *variable = resource == MLX5DV_RES_TYPE_CQ	 ? "MLX_CQ_ALLOC_TYPE"
			       : resource == MLX5DV_RES_TYPE_SRQ ? "MLX_SRQ_ALLOC_TYPE"
								 : "MLX_QP_ALLOC_TYPE";
	const char *type = size && !context->allocator.alloc ? getenv(variable) ?: "" : "";
	const bool insists = !strcasecmp(type, "HUGE");

	if ((insists || !strcasecmp(type, "PREFER_HUGE") || !strcasecmp(type, "ALL")) &&
	    take_huge_pages(buffer, size))
		return 0;
	if (insists)
		return refuse(ENOMEM,
			      "%s is HUGE, and there are no free huge pages for a queue of %zu "
			      "bytes; raise vm.nr_hugepages, or set it to PREFER_HUGE",
			      variable, size);
	return take_pages(context, buffer, size);
}

int buffer_alloc(struct mlx5_context *context, struct provider_pd *parent, struct buffer *buffer,
		 size_t size, size_t alignment, uint64_t resource)
{
	void *start = ask_parent(parent,
				 resource == MLX5DV_RES_TYPE_SRQ ? size : roundup(size, alignment),
				 alignment, resource);

	if (start == IBV_ALLOCATOR_USE_DEFAULT)
		return take_ring(context, buffer, size, resource);
	if (!start && size)
		return refuse(ENOMEM, "the parent domain's allocator has no %zu bytes for a queue",
			      size);
	*buffer = (struct buffer){ start, size, BUFFER_PARENT_DOMAIN, (uint8_t)resource };
	return 0;
}

void buffer_free(struct mlx5_context *context, struct provider_pd *parent, struct buffer *buffer)
{
	int saved_errno = errno;

	if (parent && buffer->source == BUFFER_PARENT_DOMAIN) {
		parent->free(&parent->ibv, parent->cookie, buffer->start,
			     (uint64_t)RDMA_DRIVER_MLX5 << 32 | buffer->resource);
	} else if (buffer->source != BUFFER_NONE) {
		ibv_dofork_range(buffer->start, buffer->size);
		return_pages(context, buffer);
	}
	*buffer = (struct buffer){ 0 };
	errno = saved_errno;
}

static struct record_page *page_with_room(struct mlx5_context *context)
{
	uint32_t capacity = page_size() / context->grant.cache_line_size;
	struct record_page *page;

	if (!list_empty(&context->pages_with_room))
		return CONTAINER_OF(context->pages_with_room.prev, struct record_page, link);
	page = allocate(sizeof(*page) + capacity * sizeof(page->taken[0]), "doorbell records");
	if (!page || take_pages(context, &page->buffer, page_size())) {
		free(page);
		return NULL;
	}
	page->capacity = capacity;
	list_append(&context->pages_with_room, &page->link);
	return page;
}

static int take_record(struct mlx5_context *context, struct record *record)
{
	struct record_page *page = page_with_room(context);
	size_t line = 0;

	if (!page)
		return ENOMEM;
	while (page->taken[line])
		line++;
	page->taken[line] = true;
	if (++page->used == page->capacity)
		list_remove(&page->link);
	record->page = page;
	record->words =
		(dv_be32 *)((char *)page->buffer.start + line * context->grant.cache_line_size);
	/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): it assumes a page size of 0 */
	memset(record->words, 0, RECORD_SIZE);
	return 0;
}

int record_alloc(struct mlx5_context *context, struct provider_pd *parent, struct record *record)
{
	void *words = ask_parent(parent, RECORD_SIZE, RECORD_SIZE, MLX5DV_RES_TYPE_DBR);
	int err;

	if (!words)
		return refuse(ENOMEM, "the parent domain's allocator has no doorbell record");
	if (words != IBV_ALLOCATOR_USE_DEFAULT) {
		*record = (struct record){ .words = words };
		return 0;
	}
	pthread_mutex_lock(&context->mutex);
	err = take_record(context, record);
	pthread_mutex_unlock(&context->mutex);
	return err;
}

static void return_record(struct mlx5_context *context, const struct record *record)
{
	struct record_page *page = record->page;
	size_t offset = (char *)record->words - (char *)page->buffer.start;

	page->taken[offset / context->grant.cache_line_size] = false;
	if (page->used-- == page->capacity)
		list_append(&context->pages_with_room, &page->link);
	if (!page->used) {
		list_remove(&page->link);
		buffer_free(context, NULL, &page->buffer);
		free(page);
	}
}

void record_free(struct mlx5_context *context, struct provider_pd *parent, struct record *record)
{
	int saved_errno = errno;

	if (record->page) {
		pthread_mutex_lock(&context->mutex);
		return_record(context, record);
		pthread_mutex_unlock(&context->mutex);
	} else if (record->words) {
		parent->free(&parent->ibv, parent->cookie, record->words, MLX5DV_RES_TYPE_DBR);
	}
	errno = saved_errno;
}
