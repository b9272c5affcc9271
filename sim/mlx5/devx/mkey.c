/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands for memory keys. Their entries are checked only when a request uses them. */
#include <stdlib.h>

#include "devx.h"

enum {
	MODE_UMEM = 1,
	MODE_KLM = 2, /* each entry has its own length */
	MODE_KSM = 3, /* all have the same */
	MIN_LOG_ENTRY_SIZE = 12,
	MAX_LOG_ENTRY_SIZE = 31,
};

static void take_list(struct mlx5_command *command, struct mlx5_key *key)
{
	uint32_t count = mlx5_get_within(command, MKEY_ENTRIES, "translations_octword_actual_size",
					 0, key->capacity);
	struct mlx5_segment *list;

	if (count > (command->in_size - QUEUE_COMMAND_SIZE) / sizeof(struct dv_mlx5_data)) {
		mlx5_refuse(command, STATUS_SHORT_INPUT, "it ends before its %u entries do", count);
		return;
	}
	list = sim_alloc(count * sizeof(*list));
	for (uint32_t i = 0; i < count; i++) {
		struct dv_mlx5_data entry;

		memcpy(&entry, command->in + QUEUE_COMMAND_SIZE + i * sizeof(entry), sizeof(entry));
		list[i] = mlx5_decode_pointer(&entry);
	}
	mlx5_key_set_list(key, list, count, 1);
	free(list);
}

static void take_umem(struct mlx5_command *command, struct mlx5_key *key)
{
	const struct mlx5_umem *umem = mlx5_use_umem(command, key, MKEY_UMEM);

	if (!umem)
		return;
	key->key.memory = &umem->memory;
	key->key.offset = mlx5_get(command->in, MKEY_UMEM_OFFSET);
	if (!sim_fits(key->key.offset, key->key.length, umem->memory.length) ||
	    (key->key.access & MLX5_CHANGES_MEMORY && !umem->writable))
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    "umem %u is too short for the key, or not writable", umem->id);
}

static void read_context(struct mlx5_command *command, struct mlx5_key *key)
{
	const uint8_t *in = command->in;

	key->free = mlx5_get(in, MKC_FREE);
	key->takes_umrs = mlx5_get(in, MKC_TAKES_UMRS);
	key->peer_may_invalidate = mlx5_get(in, MKC_REMOTE_INVALIDATE);
	key->qpn = mlx5_get(in, MKC_QPN);
	key->key.iova = mlx5_get(in, MKC_START);
	key->key.length = mlx5_get(in, MKC_ALL_ADDRESSES) ? UINT64_MAX : mlx5_get(in, MKC_LENGTH);
	mlx5_key_set_tag(key, mlx5_get(in, MKC_TAG));
	mlx5_key_set_access(key, mlx5_get(in, MKC_ACCESS));
}

static int create_mkey(struct mlx5_command *command)
{
	struct mlx5_key *key = mlx5_create_object(command, sizeof(*key));
	struct sim_pd *pd = mlx5_use_pd(command, key, MKC_PD);
	unsigned int mode =
		mlx5_get(command->in, MKC_MODE_HIGH) << 2 | mlx5_get(command->in, MKC_MODE_LOW);

	if (mlx5_get(command->in, MKC_SIGNATURES))
		mlx5_refuse_unmodelled(command, "keys with signatures or encryption");
	if (mode < MODE_UMEM || mode > MODE_KSM)
		mlx5_refuse(command, STATUS_BAD_PARAMETER,
			    "access mode %u is not MTT on a umem, KLM or KSM", mode);
	if (command->status)
		return command->status;
	if (mlx5_key_add(key, pd, mode == MODE_UMEM ? MLX5_KEY_DIRECT : MLX5_KEY_INDIRECT))
		return mlx5_refuse(command, STATUS_LIMIT, "the device has no more keys");
	read_context(command, key);
	mlx5_set(command->out, OBJECT_NUMBER, key->key.value >> 8);
	sim_note(command->call, "{s:I}", "key", (json_int_t)key->key.value);
	if (mode == MODE_UMEM) {
		take_umem(command, key);
		return command->status;
	}
	key->capacity = mlx5_get_within(command, MKC_CAPACITY, "translations_octword_size", 0,
					1 << MLX5_LOG_MAX_KEY_ENTRIES);
	if (mode == MODE_KSM)
		key->entry_size = UINT64_C(1)
				  << mlx5_get_within(command, MKC_LOG_ENTRY_SIZE, "log_entity_size",
						     MIN_LOG_ENTRY_SIZE, MAX_LOG_ENTRY_SIZE);
	take_list(command, key);
	return command->status;
}

/* The kernel takes no verbs registration or window for this command. */
static void *named_key(const struct mlx5_command *command)
{
	const struct sim_key *key = sim_key_find_index(&command->device->base,
						       mlx5_get(command->in, OBJECT_NUMBER) << 8);
	struct sim_object *target = command->target;

	return key && target->type == MLX5_IB_OBJECT_DEVX_OBJ &&
			       (uintptr_t)key == (uintptr_t)target + offsetof(struct mlx5_key, key)
		       ? target
		       : NULL;
}

static int query_mkey(struct mlx5_command *command)
{
	const struct mlx5_key *key = command->target;
	uint32_t access = key->key.access;
	uint8_t *out = command->out;

	mlx5_set(out, MKC_ACCESS,
		 DV_MLX5_MKEY_LOCAL_READ |
			 (access & IBV_ACCESS_LOCAL_WRITE ? DV_MLX5_MKEY_LOCAL_WRITE : 0) |
			 (access & IBV_ACCESS_REMOTE_READ ? DV_MLX5_MKEY_REMOTE_READ : 0) |
			 (access & IBV_ACCESS_REMOTE_WRITE ? DV_MLX5_MKEY_REMOTE_WRITE : 0) |
			 (access & IBV_ACCESS_REMOTE_ATOMIC ? DV_MLX5_MKEY_ATOMIC : 0));
	mlx5_set(out, MKC_MODE_LOW,
		 key->key.memory   ? MODE_UMEM
		 : key->entry_size ? MODE_KSM
				   : MODE_KLM);
	mlx5_set(out, MKC_FREE, key->free);
	mlx5_set(out, MKC_TAKES_UMRS, key->takes_umrs);
	mlx5_set(out, MKC_REMOTE_INVALIDATE, key->peer_may_invalidate);
	mlx5_set(out, MKC_QPN, key->qpn);
	mlx5_set(out, MKC_TAG, key->key.value);
	mlx5_set(out, MKC_PD, key->key.pd->number);
	mlx5_set(out, MKC_START, key->key.iova);
	mlx5_set(out, MKC_LENGTH, key->key.length);
	mlx5_set(out, MKC_CAPACITY, key->capacity);
	return 0;
}

const struct mlx5_operation mlx5_mkey_operations[] = {
	{ "CREATE_MKEY", OP_CREATE_MKEY, MLX5_CREATE, create_mkey, .in_size = QUEUE_COMMAND_SIZE },
	{ "QUERY_MKEY", OP_QUERY_MKEY, MLX5_QUERY, query_mkey, 0, QUEUE_COMMAND_SIZE, named_key },
	{ 0 },
};
