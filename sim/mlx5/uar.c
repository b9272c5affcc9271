/* SPDX-License-Identifier: BSD-2-Clause */
/* UAR pages, dynamic and legacy, and what a sampled store to one sets off. */
#include <stdlib.h>

#include <rdma/mlx5_user_ioctl_verbs.h>

#include "queues.h"

enum {
	MAX_DYNAMIC_UARS = 1 << 15,
};

struct uar_object {
	struct sim_object object;
	uint32_t index;
	struct mlx5_uar *uar;
};

static struct mlx5_context *context_of(const struct sim_doorbell *doorbell)
{
	return doorbell->region->context->state;
}

static void send_rung(struct sim_doorbell *doorbell, uint64_t value)
{
	struct mlx5_context *context = context_of(doorbell);
	struct mlx5_qp *qp = mlx5_qp_find(context->device, (uint32_t)dv_swap64(value) >> 8);

	if (qp && mlx5_context_of(qp) == context)
		sim_task_schedule(&qp->task, 0);
	mlx5_sweep_after_store(context);
}

static void arm_rung(struct sim_doorbell *doorbell, uint64_t value)
{
	struct mlx5_context *context = context_of(doorbell);
	struct mlx5_cq *cq = mlx5_cq_find(context, (uint32_t)dv_swap64(value));
	uint32_t word;

	/* The store may be older than what a sweep has seen, but the record never is. */
	if (cq && mlx5_record_read(&cq->record, DV_MLX5_RECORD_ARM, &word))
		mlx5_cq_arm(cq, word);
	mlx5_sweep_after_store(context);
}

static struct mlx5_uar *create_uar(struct sim_context *base, uint64_t key, uint32_t number)
{
	struct sim_region *region = sim_region_create(base, key, page_size(), SIM_REGION_DOORBELLS);
	struct mlx5_uar *uar;

	if (!region)
		return NULL;
	uar = sim_alloc(sizeof(*uar));
	uar->context = base->state;
	uar->number = number;
	uar->region = region;
	list_append(&uar->context->uars, &uar->link);
	region->owner = uar;
	if (sim_strict) {
		region->stored = mlx5_uar_stored;
		return uar;
	}
	sim_doorbell_watch(&uar->arm, region, DV_MLX5_UAR_CQ_REGISTER, sizeof(uint64_t), arm_rung);
	for (unsigned int i = 0; i < MLX5_UAR_HALVES; i++)
		sim_doorbell_watch(&uar->send[i], region,
				   DV_MLX5_UAR_SEND_REGISTERS + i * MLX5_REGISTER_HALF,
				   sizeof(uint64_t), send_rung);
	return uar;
}

static void destroy_uar(struct mlx5_uar *uar)
{
	mlx5_bursts_drop(uar);
	sim_doorbell_unwatch(&uar->arm);
	for (unsigned int i = 0; i < MLX5_UAR_HALVES; i++)
		sim_doorbell_unwatch(&uar->send[i]);
	sim_region_destroy(uar->region);
	list_remove(&uar->link);
	free(uar);
}

void mlx5_uars_close(struct mlx5_context *context)
{
	LIST_FOR_EACH(uar, &context->uars, struct mlx5_uar, link)
		destroy_uar(uar);
	sim_ids_free(&context->uar_numbers);
}

bool mlx5_uar_exists(const struct mlx5_context *context, uint32_t number)
{
	LIST_FOR_EACH(uar, &context->uars, struct mlx5_uar, link) {
		if (uar->number == number)
			return true;
	}
	return false;
}

/* The last registers are for one QP each. The first is for all, when there is no other. */
uint32_t mlx5_register_take(struct mlx5_context *context)
{
	uint32_t *users = context->register_users;
	uint32_t total = context->terms.tot_bfregs;
	uint32_t first_private = total - context->private_registers;
	uint32_t best = first_private;

	while (best < total && users[best])
		best++;
	if (best == total) {
		best = first_private > 1;
		for (uint32_t i = 2; i < first_private; i++)
			best = users[i] < users[best] ? i : best;
	}
	users[best]++;
	return best;
}

/* Legacy UARs are numbered from 0: the static ones, then those that the client adds. */
int mlx5_mmap(struct sim_context *base, uint64_t key, uint64_t length)
{
	const struct mlx5_context *context = base->state;
	uint64_t page = key / page_size();
	uint8_t command = page >> 8;
	uint64_t index = (page & 0xff) | page >> 16 << 8;
	bool added = command == MLX5_IB_MMAP_ALLOC_WC;
	uint32_t statics, limit;

	if (command == MLX5_IB_MMAP_GET_CONTIGUOUS_PAGES)
		return ENOSYS;
	if (command > MLX5_IB_MMAP_NC_PAGE && !added)
		return 0;
	if (!context->device->blueflame && (added || command == MLX5_IB_MMAP_WC_PAGE))
		return EPERM;
	statics = context->terms.tot_bfregs / DV_MLX5_UAR_USABLE_REGISTERS;
	limit = added ? context->terms.num_dyn_bfregs / DV_MLX5_UAR_USABLE_REGISTERS : statics;
	if (index >= limit || length != page_size())
		return EINVAL;
	if (sim_region_find(base, key))
		return added ? EINVAL : 0;
	return create_uar(base, key, added ? statics + index : index) ? 0 : ENOMEM;
}

static void release_uar(struct sim_object *object)
{
	struct uar_object *holder = (struct uar_object *)object;

	if (holder->uar)
		destroy_uar(holder->uar);
	sim_ids_remove(&mlx5_context_of(object)->uar_numbers, holder->index);
}

static int alloc_uar(struct sim_call *call)
{
	struct mlx5_context *context = call->context->state;
	uint64_t type = sim_attr_number(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE);
	uint32_t length = page_size();
	struct uar_object *holder;
	uint64_t key;

	if (!context->device->dynamic_uar)
		return EPROTONOSUPPORT;
	if (type != MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC &&
	    (type != MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF || !context->device->blueflame))
		return sim_call_fail(call, EOPNOTSUPP);
	holder = sim_object_create(call, MLX5_IB_OBJECT_UAR, sizeof(*holder));
	if (sim_ids_add(&context->uar_numbers, holder, MAX_DYNAMIC_UARS, &holder->index))
		return ENOMEM;
	holder->object.release = release_uar;
	key = (uint64_t)(MLX5_FIRST_DYNAMIC_PAGE + holder->index) * length;
	holder->uar = create_uar(call->context, key, context->device->first_uar + holder->index);
	if (!holder->uar)
		return ENOMEM;
	sim_note(call, "{s:s, s:i}", "type", type ? "non-cached" : "blueflame", "uar",
		 holder->uar->number);
	sim_attr_put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, key);
	sim_attr_put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, length);
	sim_attr_put(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, holder->uar->number);
	return sim_attr_out_handle(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, holder->object.handle);
}

const struct sim_command mlx5_uar_commands[] = {
	{ SIM_METHOD("alloc_uar", alloc_uar, MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, 0) },
	{ SIM_DESTROY_METHOD("free_uar", MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY, 0) },
	{ 0 },
};
