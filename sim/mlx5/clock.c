/* SPDX-License-Identifier: BSD-2-Clause */
/* The core clock, and the page that converts its cycles to the time of day. */
#include <time.h>

#include "nic.h"

#define TICK_NS SIM_MS
#define SECOND_NS (1000 * SIM_MS)
/* Readers give up on a page that stays locked, so it changes only as often as overflow demands. */
#define INFO_PERIOD_NS (60 * SECOND_NS)

enum {
	CONVERSION_SHIFT = 23,
	CONVERSION_BITS = 41,
};

static uint64_t cycles_at(const struct mlx5_device *device, uint64_t ns)
{
	return (unsigned __int128)ns * device->clock_khz / SIM_MS;
}

static void write_clock_info(struct mlx5_context *context)
{
	struct uapi_mlx5_clock_page *page = (void *)context->clock_info->bytes;
	uint32_t sequence = page->sequence & ~UINT32_C(1);
	struct timespec day;

	clock_gettime(CLOCK_REALTIME, &day);
	context->clock_info_ns = sim_now_ns();
	__atomic_store_n(&page->sequence, sequence + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
	page->nsec = day.tv_sec * SECOND_NS + day.tv_nsec;
	page->cycles = cycles_at(context->device, context->clock_info_ns);
	page->mult = (SIM_MS << CONVERSION_SHIFT) / context->device->clock_khz;
	page->shift = CONVERSION_SHIFT;
	page->mask = (UINT64_C(1) << CONVERSION_BITS) - 1;
	page->overflow_period = INFO_PERIOD_NS;
	__atomic_store_n(&page->sequence, sequence + 2, __ATOMIC_RELEASE);
}

uint64_t mlx5_clock_read(struct mlx5_context *context)
{
	uint64_t now = sim_now_ns();
	uint64_t cycles = cycles_at(context->device, now);

	__atomic_store_n((dv_be64 *)context->clock->bytes, dv_swap64(cycles), __ATOMIC_RELEASE);
	if (now - context->clock_info_ns > INFO_PERIOD_NS)
		write_clock_info(context);
	return cycles;
}

static void tick(struct sim_task *task)
{
	struct mlx5_device *device = CONTAINER_OF(task, struct mlx5_device, clock_tick);

	LIST_FOR_EACH(context, &device->contexts, struct mlx5_context, link) {
		mlx5_clock_read(context);
		sim_task_schedule(task, TICK_NS);
	}
}

static struct sim_region *create_page(struct sim_context *base, uint32_t command)
{
	return sim_region_create(base, uapi_mlx5_mmap_page(command, 0) * page_size(), page_size(),
				 SIM_REGION_READ_ONLY);
}

int mlx5_clock_open(struct sim_context *base, struct mlx5_context *context)
{
	context->clock = create_page(base, MLX5_IB_MMAP_CORE_CLOCK);
	context->clock_info = create_page(base, MLX5_IB_MMAP_CLOCK_INFO);
	if (!context->clock || !context->clock_info) {
		sim_region_destroy(context->clock);
		sim_region_destroy(context->clock_info);
		return ENOMEM;
	}
	write_clock_info(context);
	mlx5_clock_read(context);
	context->device->clock_tick.run = tick;
	sim_task_schedule(&context->device->clock_tick, TICK_NS);
	return 0;
}
