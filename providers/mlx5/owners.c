/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the queue that a completion belongs to, by one lookup however many queues there are. */
#include "qp.h"

enum {
	FIRST_SIZE = 64,
};

/* It has no depth and no ids, which spares a poll a test for NULL. */
static struct send_queue no_sends;
static const struct owner nobody = { .sq = &no_sends };

/* Makes the table, or doubles it. */
int owners_grow(struct mlx5_context *context)
{
	struct owner_table *old = context->owners, *table;
	uint32_t size = old ? MIN(2 * old->size, UAPI_MLX5_NO_USER_INDEX) : FIRST_SIZE;

	if (old && size == old->size)
		return refuse(ENOMEM, "a context holds at most %u QPs and SRQs", size);
	table = allocate(sizeof(*table) + size * sizeof(struct owner), "the table of queues");
	if (!table)
		return ENOMEM;
	table->size = size;
	table->indexed = context->grant.cqe_version ? size : 0;
	table->outgrown = old;
	for (uint32_t i = 0; i < size; i++)
		table->entries[i] = old && i < old->size ? old->entries[i] : nobody;
	__atomic_store_n(&context->owners, table, __ATOMIC_RELEASE);
	return 0;
}

void owners_close(struct mlx5_context *context)
{
	while (context->owners) {
		struct owner_table *table = context->owners;

		context->owners = table->outgrown;
		free(table);
	}
}

int owner_add(struct mlx5_context *context, struct owner owner, uint32_t *index)
{
	uint32_t at;
	int err = 0;

	pthread_mutex_lock(&context->mutex);
	at = context->first_free_owner;
	while (at < context->owners->size && context->owners->entries[at].kind != OWNER_NONE)
		at++;
	if (at == context->owners->size)
		err = owners_grow(context);
	if (!err) {
		owner.number = UINT32_MAX; /* until the kernel has chosen it */
		owner.sq = owner.sq ?: &no_sends;
		context->owners->entries[at] = owner;
		context->first_free_owner = at + 1;
		*index = at;
	}
	pthread_mutex_unlock(&context->mutex);
	return err;
}

void owner_set_number(struct mlx5_context *context, uint32_t index, uint32_t number)
{
	pthread_mutex_lock(&context->mutex);
	context->owners->entries[index].number = number;
	HANDED_TO_DEVICE(context);
	pthread_mutex_unlock(&context->mutex);
}

void owner_remove(struct mlx5_context *context, uint32_t index)
{
	pthread_mutex_lock(&context->mutex);
	context->owners->entries[index] = nobody;
	context->first_free_owner = MIN(context->first_free_owner, index);
	pthread_mutex_unlock(&context->mutex);
}

static uint32_t user_index(const struct dv_mlx5_cqe *cqe)
{
	return dv_mlx5_decode(cqe).user_index & DV_MLX5_NUMBER_MASK;
}

/* In a version 0 completion the user index is the number of an SRQ, or 0. */
static bool has_number(const struct owner *owner, enum owner_kind kind,
		       const struct dv_mlx5_cqe *cqe)
{
	return owner->kind == kind &&
	       owner->number == (kind == OWNER_SRQ ? user_index(cqe) : dv_mlx5_decode(cqe).qpn);
}

const struct owner *owner_of(const struct owner_table *table, const struct dv_mlx5_cqe *cqe)
{
	uint32_t index = user_index(cqe);
	enum owner_kind kind;

	if (table->indexed)
		return index < table->size && table->entries[index].kind != OWNER_NONE
			       ? &table->entries[index]
			       : NULL;
	/* Only Connect-IB lacks user indices, which is not worth a second structure. */
	kind = index && dv_mlx5_is_receive(dv_mlx5_decode(cqe).kind) ? OWNER_SRQ : OWNER_QP;
	for (uint32_t i = 0; i < table->size; i++)
		if (has_number(&table->entries[i], kind, cqe))
			return &table->entries[i];
	return NULL;
}

bool owner_matches(const struct owner_table *table, uint32_t index, const struct dv_mlx5_cqe *cqe)
{
	const struct owner *owner = &table->entries[index];

	return table->indexed ? user_index(cqe) == index : has_number(owner, owner->kind, cqe);
}
