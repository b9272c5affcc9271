/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * UAR pages and their send registers. The first QPs of a context get a register each, later ones
 * share the rest, and a thread domain has its own. Pages stay mapped until the context closes.
 */
#include "context.h"

#include <sys/mman.h>

struct uar_page {
	struct list link;
	char *mapping;
	uint64_t mmap_offset;
	uint32_t size;
	bool is_object;
	uint32_t handle;
	uint32_t first_uar; /* the device's number for it */
	uint32_t count;
	union {
		struct doorbell doorbell;
		char spacing[128]; /* different threads ring them, so they share no cache line */
	} registers[];
};

enum {
	/* A plain doorbell is 8 bytes, so a UAR takes more of those than of BlueFlame registers. */
	UNCACHED_SPACING = 256,
};

static bool is_uncached(enum doorbell_pool pool)
{
	return pool == POOL_UNCACHED || pool == POOL_UNCACHED_PRIVATE;
}

static bool has_static_pages(const struct mlx5_context *context)
{
	return context->grant.tot_bfregs;
}

static void free_page(struct mlx5_context *context, struct uar_page *page)
{
	int saved_errno = errno;
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY);

	if (page->mapping)
		munmap(page->mapping, page->size);
	if (page->is_object) {
		/* Should this fail, closing the context frees the object. */
		uverbs_handle(&call, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, page->handle);
		uverbs_ioctl(&context->base.ibv, &call);
	}
	free(page);
	errno = saved_errno;
}

static bool map_page(struct mlx5_context *context, struct uar_page *page)
{
	page->mapping = uverbs_map(&context->base.ibv, page->mmap_offset, page->size, PROT_WRITE,
				   "a doorbell page");
	return page->mapping;
}

static bool map_object(struct mlx5_context *context, struct uar_page *page, bool uncached)
{
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC);

	handle = uverbs_new_handle(&call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE);
	uverbs_in64(&call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE,
		    uncached ? MLX5DV_UAR_ALLOC_TYPE_NC : MLX5DV_UAR_ALLOC_TYPE_BF);
	uverbs_out(&call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &page->mmap_offset);
	uverbs_out(&call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &page->size);
	uverbs_out(&call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &page->first_uar);
	if (uverbs_result(uverbs_ioctl(&context->base.ibv, &call), "allocate a doorbell page"))
		return false;
	page->is_object = true;
	page->handle = handle->data;
	return map_page(context, page);
}

static bool map_numbered(struct mlx5_context *context, struct uar_page *page, uint32_t command,
			 uint32_t number)
{
	page->size = page_size();
	page->mmap_offset = uapi_mlx5_mmap_page(command, number) * page->size;
	return map_page(context, page);
}

static bool map_for_pool(struct mlx5_context *context, struct uar_page *page,
			 enum doorbell_pool pool)
{
	uint32_t number = context->uars.registers[pool] / page->count;

	if (!has_static_pages(context))
		return map_object(context, page, is_uncached(pool));
	if (pool == POOL_THREAD_DOMAIN)
		return map_numbered(context, page, MLX5_IB_MMAP_ALLOC_WC, number);
	return (context->settings.no_blueflame &&
		map_numbered(context, page, MLX5_IB_MMAP_NC_PAGE, number)) ||
	       map_numbered(context, page, MLX5_IB_MMAP_REGULAR_PAGE, number);
}

/* The kernel counts four slots to a UAR. Register 0 has no BlueFlame, and the last are private. */
static void describe_static(const struct mlx5_context *context, struct doorbell *doorbell,
			    uint32_t index)
{
	uint32_t shared = context->grant.tot_bfregs - context->settings.private_registers;

	doorbell->needs_lock = index && howmany(index, 2) < shared;
	if (!index)
		doorbell->half_size = 0;
}

static void describe_register(struct mlx5_context *context, struct uar_page *page,
			      enum doorbell_pool pool, uint32_t in_page, uint32_t per_uar)
{
	struct doorbell *doorbell = &page->registers[in_page].doorbell;
	uint32_t size = is_uncached(pool) ? UNCACHED_SPACING : context->grant.bf_reg_size;
	uint32_t uar = in_page / per_uar;
	uint32_t in_pool = context->uars.registers[pool] + in_page;

	*doorbell = (struct doorbell){
		.base = page->mapping + uar * DV_MLX5_UAR_SIZE + DV_MLX5_UAR_SEND_REGISTERS +
			in_page % per_uar * size,
		.half_size = is_uncached(pool) ? 0 : size / 2,
		.needs_lock = pool == POOL_SHARED,
		.kernel_index = page->is_object ? page->first_uar + uar : in_pool,
		.kernel_flag =
			page->is_object ? MLX5_QP_FLAG_UAR_PAGE_INDEX : MLX5_QP_FLAG_BFREG_INDEX,
		.context = context,
	};
	doorbell->dv = (struct mlx5dv_devx_uar){ .reg_addr = doorbell->base,
						 .base_addr = page->mapping,
						 .page_id = page->first_uar + uar,
						 .mmap_off = (off_t)page->mmap_offset };
	if (pool == POOL_STATIC)
		describe_static(context, doorbell, in_pool);
	if (context->settings.single_threaded || !doorbell->half_size)
		doorbell->needs_lock = false;
}

static struct uar_page *add_page(struct mlx5_context *context, enum doorbell_pool pool)
{
	uint32_t per_uar = pool == POOL_STATIC || is_uncached(pool) ? DV_MLX5_UAR_REGISTER_SLOTS
								    : DV_MLX5_UAR_USABLE_REGISTERS;
	uint32_t count = context->grant.num_uars_per_page * per_uar;
	struct uar_page *page =
		allocate(sizeof(*page) + count * sizeof(page->registers[0]), "a doorbell page");

	if (!page)
		return NULL;
	page->count = count;
	if (!map_for_pool(context, page, pool)) {
		free_page(context, page);
		return NULL;
	}
	for (uint32_t i = 0; i < count; i++) {
		describe_register(context, page, pool, i, per_uar);
		page->registers[i].doorbell.idle_since = ++context->uars.clock;
	}
	context->uars.registers[pool] += count;
	list_append(&context->uars.pages[pool], &page->link);
	return page;
}

int uars_open(struct mlx5_context *context)
{
	enum doorbell_pool first = has_static_pages(context) ? POOL_STATIC : POOL_UNCACHED;
	uint32_t slots = context->grant.tot_bfregs / DV_MLX5_UAR_USABLE_REGISTERS *
			 DV_MLX5_UAR_REGISTER_SLOTS;
	struct uars *uars = &context->uars;
	struct uar_page *page;

	page = add_page(context, first);
	if (!page)
		return errno;
	uars->cq_page = page->mapping;
	if (first == POOL_UNCACHED)
		uars->uncached = &page->registers[0].doorbell;
	while (uars->registers[POOL_STATIC] < slots)
		if (!add_page(context, POOL_STATIC))
			return errno;
	return 0;
}

void uars_close(struct mlx5_context *context)
{
	for (int pool = 0; pool < POOL_COUNT; pool++)
		LIST_FOR_EACH(page, &context->uars.pages[pool], struct uar_page, link)
			free_page(context, page);
}

/* Among equals, shared registers go by position and the others by how long they have been idle. */
static struct doorbell *least_used(struct mlx5_context *context, enum doorbell_pool pool)
{
	struct doorbell *best = NULL;

	LIST_FOR_EACH(page, &context->uars.pages[pool], struct uar_page, link) {
		for (uint32_t i = 0; i < page->count; i++) {
			struct doorbell *rival = &page->registers[i].doorbell;

			if (!best || rival->users < best->users ||
			    (pool != POOL_SHARED && rival->users == best->users &&
			     rival->idle_since < best->idle_since))
				best = rival;
		}
	}
	return best;
}

static struct doorbell *unused_register(struct mlx5_context *context, enum doorbell_pool pool)
{
	struct doorbell *doorbell = least_used(context, pool);

	return doorbell && !doorbell->users ? doorbell : NULL;
}

static struct doorbell *register_in_new_page(struct mlx5_context *context, enum doorbell_pool pool)
{
	return add_page(context, pool) ? least_used(context, pool) : NULL;
}

static struct doorbell *choose_for_qp(struct mlx5_context *context)
{
	const struct settings *settings = &context->settings;
	const uint32_t *registers = context->uars.registers;
	struct doorbell *doorbell;

	if (settings->no_blueflame || !context->grant.bf_reg_size)
		return context->uars.uncached;
	doorbell = unused_register(context, POOL_PRIVATE);
	if (doorbell)
		return doorbell;
	if (registers[POOL_PRIVATE] < settings->private_registers)
		return register_in_new_page(context, POOL_PRIVATE);
	if (registers[POOL_SHARED] < settings->registers - settings->private_registers)
		return register_in_new_page(context, POOL_SHARED);
	return least_used(context, POOL_SHARED);
}

static struct doorbell *choose_own(struct mlx5_context *context, enum doorbell_pool pool)
{
	struct doorbell *doorbell = unused_register(context, pool);

	if (!doorbell && pool == POOL_THREAD_DOMAIN && has_static_pages(context) &&
	    context->uars.registers[pool] >= context->grant.num_dyn_bfregs)
		return refuse_null(ENOSPC, "all %u send registers for thread domains are in use",
				   context->grant.num_dyn_bfregs);
	return doorbell ?: register_in_new_page(context, pool);
}

struct doorbell *take_doorbell(struct mlx5_context *context, enum doorbell_use use)
{
	struct doorbell *doorbell;

	pthread_mutex_lock(&context->mutex);
	if (use == FOR_QP)
		doorbell = choose_for_qp(context);
	else if (use == FOR_THREAD_DOMAIN && !context->grant.bf_reg_size)
		doorbell = context->uars.uncached
				   ?: refuse_null(EOPNOTSUPP,
						  "a thread domain needs write combining or UAR "
						  "objects, and the kernel offers neither");
	else
		doorbell = choose_own(context, use == FOR_PROGRAM_UNCACHED ? POOL_UNCACHED_PRIVATE
									   : POOL_THREAD_DOMAIN);
	if (doorbell)
		doorbell->users++;
	pthread_mutex_unlock(&context->mutex);
	return doorbell;
}

struct doorbell *static_doorbell(struct mlx5_context *context, uint32_t index)
{
	LIST_FOR_EACH(page, &context->uars.pages[POOL_STATIC], struct uar_page, link) {
		if (index < page->count)
			return &page->registers[index].doorbell;
		index -= page->count;
	}
	return NULL;
}

void release_doorbell(struct doorbell *doorbell)
{
	struct mlx5_context *context = doorbell->context;

	pthread_mutex_lock(&context->mutex);
	doorbell->users--;
	doorbell->idle_since = ++context->uars.clock;
	pthread_mutex_unlock(&context->mutex);
}
