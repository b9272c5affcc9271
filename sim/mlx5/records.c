/* SPDX-License-Identifier: BSD-2-Clause */
/* Doorbell records, kept by the page that they lie in so that one read fetches many. */
#include <stdlib.h>

#include "doorbell.h"

enum {
	PAGE_BYTES = 4096,
	RECORD_BYTES = 2 * sizeof(dv_be32),
};

/* Reading a page takes a few microseconds, so sweeps take a few percent of the device's time. */
#define REST_PER_PAGE_NS (100 * SIM_US)
#define BUSY_FOR_NS (200 * SIM_MS)

struct mlx5_record_page {
	struct mlx5_context *context;
	struct sim_memory memory;
	uint64_t busy_until_ns;
	struct list records;
	struct list link;
};

static void sweep_page(const struct mlx5_record_page *page)
{
	dv_be32 words[PAGE_BYTES / sizeof(dv_be32)];

	if (!sim_memory_read(&page->memory, 0, words, sizeof(words)))
		return;
	LIST_FOR_EACH(record, &page->records, struct mlx5_record, link) {
		const dv_be32 *own = &words[record->offset / sizeof(dv_be32)];

		if (record->swept)
			record->swept(record, (uint32_t[]){ dv_swap32(own[0]), dv_swap32(own[1]) });
	}
}

static void sweep(struct sim_task *task)
{
	struct mlx5_context *context = CONTAINER_OF(task, struct mlx5_context, sweep);

	LIST_FOR_EACH(page, &context->record_pages, struct mlx5_record_page, link)
		sweep_page(page);
}

void mlx5_sweep_soon(struct mlx5_context *context, uint64_t delay_ns)
{
	context->sweep.run = sweep;
	sim_task_schedule(&context->sweep,
			  MAX(delay_ns, context->record_page_count * REST_PER_PAGE_NS));
}

static void sweep_busy_pages(struct sim_task *task)
{
	struct mlx5_context *context = CONTAINER_OF(task, struct mlx5_context, busy_sweep);
	uint64_t now = sim_now_ns();

	context->busy_page_count = 0;
	LIST_FOR_EACH(page, &context->record_pages, struct mlx5_record_page, link) {
		if (page->busy_until_ns > now) {
			sweep_page(page);
			context->busy_page_count++;
		}
	}
}

/* Queues that had work lately are not kept waiting for the sweep over all. */
void mlx5_sweep_after_store(struct mlx5_context *context)
{
	uint32_t busy_pages = MAX(context->busy_page_count, 1);

	mlx5_sweep_soon(context, 0);
	context->busy_sweep.run = sweep_busy_pages;
	if (context->record_page_count > 1)
		sim_task_schedule(&context->busy_sweep, busy_pages * REST_PER_PAGE_NS);
}

void mlx5_record_mark_busy(const struct mlx5_record *record)
{
	record->page->busy_until_ns = sim_now_ns() + BUSY_FOR_NS;
}

static void join_page(struct mlx5_context *context, struct mlx5_record *record,
		      struct sim_memory *memory)
{
	record->page = sim_alloc(sizeof(*record->page));
	record->page->context = context;
	record->page->memory = *memory;
	list_init(&record->page->records);
	list_append(&record->page->records, &record->link);
	list_append(&context->record_pages, &record->page->link);
	context->record_page_count++;
}

static int attach(struct mlx5_context *context, struct mlx5_record *record,
		  struct sim_process *process, uint64_t address, unsigned int flags)
{
	struct sim_memory memory;
	int error;

	record->offset = address % PAGE_BYTES;
	if (address % sizeof(dv_be32) || !sim_fits(record->offset, RECORD_BYTES, PAGE_BYTES))
		return EINVAL;
	address -= record->offset;
	LIST_FOR_EACH(page, &context->record_pages, struct mlx5_record_page, link) {
		if (page->memory.address == address && page->memory.process == process) {
			record->page = page;
			list_append(&page->records, &record->link);
			return 0;
		}
	}
	error = sim_memory_from_address(&memory, process, address, PAGE_BYTES, flags);
	if (!error)
		join_page(context, record, &memory);
	return error;
}

int mlx5_record_attach(struct sim_call *call, struct mlx5_record *record, uint64_t address)
{
	return attach(call->context->state, record, call->process, address, SIM_MEMORY_WRITE);
}

int mlx5_record_attach_within(struct mlx5_context *context, struct mlx5_record *record,
			      const struct sim_memory *memory, uint64_t offset)
{
	if (!sim_fits(offset, RECORD_BYTES, memory->length))
		return EINVAL;
	return attach(context, record, memory->process, memory->address + offset,
		      SIM_MEMORY_ON_DEMAND);
}

void mlx5_record_detach(struct mlx5_record *record)
{
	struct mlx5_record_page *page = record->page;

	if (!page)
		return;
	list_remove(&record->link);
	record->page = NULL;
	if (!list_empty(&page->records))
		return;
	list_remove(&page->link);
	page->context->record_page_count--;
	sim_memory_release(&page->memory);
	free(page);
}

bool mlx5_record_read(const struct mlx5_record *record, unsigned int word, uint32_t *value)
{
	dv_be32 stored;

	if (!record->page ||
	    !sim_memory_read(&record->page->memory, record->offset + word * sizeof(stored), &stored,
			     sizeof(stored)))
		return false;
	*value = dv_swap32(stored);
	return true;
}

bool mlx5_record_write(const struct mlx5_record *record, unsigned int word, uint32_t value)
{
	dv_be32 stored = dv_swap32(value);

	return sim_memory_write(&record->page->memory, record->offset + word * sizeof(stored),
				&stored, sizeof(stored));
}
