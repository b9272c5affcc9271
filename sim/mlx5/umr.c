/* SPDX-License-Identifier: BSD-2-Clause */
/* Indirect keys, memory windows among them, and the UMR requests that change them. */
#include <stdlib.h>

#include "transfer.h"

enum {
	WINDOW_CAPACITY = 4,
	SET_ACCESS = DV_MLX5_UMR_SET_LOCAL_WRITE | DV_MLX5_UMR_SET_REMOTE_READ |
		     DV_MLX5_UMR_SET_REMOTE_WRITE | DV_MLX5_UMR_SET_ATOMIC,
};

struct mlx5_key *mlx5_indirect_key(const struct sim_key *key, const struct sim_pd *pd)
{
	return key && key->kind != MLX5_KEY_DIRECT && key->pd == pd
		       ? CONTAINER_OF(key, struct mlx5_key, key)
		       : NULL;
}

static void release_key(struct sim_object *object)
{
	struct mlx5_key *key = (struct mlx5_key *)object;

	mlx5_push_writes(mlx5_device_of(key));
	mlx5_unsubscribe(mlx5_context_of(key), object);
	sim_key_remove(object->context->device, &key->key);
	free(key->entries);
}

int mlx5_key_add(struct mlx5_key *key, struct sim_pd *pd, unsigned int kind)
{
	key->key.pd = pd;
	key->key.kind = kind;
	if (sim_key_add(key->object.context->device, &key->key))
		return ENOMEM;
	key->object.release = release_key;
	return 0;
}

void mlx5_key_set_tag(struct mlx5_key *key, uint8_t tag)
{
	key->key.value = (key->key.value & ~MLX5_KEY_TAG_MASK) | tag;
}

static void change_access(struct mlx5_key *key, uint64_t set, uint8_t granted)
{
	static const struct {
		uint32_t set;
		uint8_t granted;
		uint32_t access;
	} rights[] = {
		{ DV_MLX5_UMR_SET_LOCAL_WRITE, DV_MLX5_MKEY_LOCAL_WRITE, IBV_ACCESS_LOCAL_WRITE },
		{ DV_MLX5_UMR_SET_REMOTE_READ, DV_MLX5_MKEY_REMOTE_READ, IBV_ACCESS_REMOTE_READ },
		{ DV_MLX5_UMR_SET_REMOTE_WRITE, DV_MLX5_MKEY_REMOTE_WRITE,
		  IBV_ACCESS_REMOTE_WRITE },
		{ DV_MLX5_UMR_SET_ATOMIC, DV_MLX5_MKEY_ATOMIC, IBV_ACCESS_REMOTE_ATOMIC },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		if (set & rights[i].set) {
			key->key.access &= ~rights[i].access;
			key->key.access |= granted & rights[i].granted ? rights[i].access : 0;
		}
	}
}

void mlx5_key_set_access(struct mlx5_key *key, uint8_t granted)
{
	change_access(key, SET_ACCESS, granted);
}

void mlx5_key_set_list(struct mlx5_key *key, const struct mlx5_segment *list, uint32_t count,
		       uint32_t rounds)
{
	free(key->entries);
	key->entries = sim_alloc(count * sizeof(*key->entries));
	key->count = count;
	key->rounds = rounds;
	key->round_length = 0;
	for (uint32_t i = 0; i < count; i++) {
		key->entries[i] = (struct mlx5_key_entry){
			.start = key->round_length,
			.length = key->entry_size ? key->entry_size : list[i].len,
			.address = list[i].addr,
			.key = list[i].lkey,
			.stride = list[i].stride,
		};
		key->round_length += key->entries[i].length;
	}
	if (!key->round_length)
		key->count = 0;
}

static void change_context(struct mlx5_key *key, const struct mlx5_wqe *wqe)
{
	uint64_t set = dv_swap64(wqe->umr.set);
	uint32_t qpn_tag = dv_swap32(wqe->mkey.qpn_tag);

	if (set & DV_MLX5_UMR_SET_FREE)
		key->free = wqe->mkey.state & DV_MLX5_MKEY_FREE;
	if (set & DV_MLX5_UMR_SET_TAG)
		mlx5_key_set_tag(key, qpn_tag);
	if (set & DV_MLX5_UMR_SET_QPN)
		key->qpn = qpn_tag >> 8;
	if (set & DV_MLX5_UMR_SET_START)
		key->key.iova = dv_swap64(wqe->mkey.start);
	if (set & DV_MLX5_UMR_SET_LEN)
		key->key.length = dv_swap64(wqe->mkey.len);
	change_access(key, set, wqe->mkey.access);
}

/* A window is checked when it is bound, and any other key only when it is used. */
static bool lies_in_its_registration(const struct mlx5_key *window, const struct mlx5_wqe *wqe)
{
	uint32_t access = IBV_ACCESS_MW_BIND |
			  (window->key.access & MLX5_CHANGES_MEMORY ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct mlx5_key_entry backing =
		window->count ? window->entries[0] : (struct mlx5_key_entry){ 0 };
	struct sim_span span;

	if (wqe->list.count) {
		backing.key = wqe->list.at[0].lkey;
		backing.address = wqe->list.at[0].addr;
	}
	return wqe->rounds == 1 && sim_key_resolve(window->key.pd, backing.key, access,
						   backing.address, window->key.length, &span);
}

static bool may_invalidate(const struct mlx5_key *key, const struct mlx5_qp *qp, uint32_t value)
{
	bool serves_qp = key->qpn == qp->base.number ||
			 (key->key.kind == MLX5_KEY_INDIRECT && key->qpn == DV_MLX5_MKEY_ANY_QP);

	return key->key.kind != MLX5_KEY_WINDOW_1 &&
	       (key->free || (key->key.value == value && serves_qp));
}

static const char *objection(const struct mlx5_key *key, const struct mlx5_qp *qp,
			     const struct mlx5_wqe *wqe)
{
	if (!key || !key->takes_umrs)
		return "is not a window or a changeable indirect key of the QP's PD";
	if (wqe->umr.flags & DV_MLX5_UMR_CHECK_FREE && !key->free)
		return "is still bound";
	if (wqe->umr.flags & DV_MLX5_UMR_CHECK_QPN && !may_invalidate(key, qp, dv_swap32(wqe->imm)))
		return "is not for this QP to invalidate";
	if (dv_swap16(wqe->umr.list_units) > key->capacity)
		return "has no room for this list; an interleaved one takes one more entry";
	return NULL;
}

int mlx5_run_umr(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	uint32_t value = dv_swap32(wqe->imm);
	struct mlx5_key *key = mlx5_indirect_key(
		sim_key_find_index(qp->base.object.context->device, value), qp->base.pd);
	const char *why = objection(key, qp, wqe);
	struct mlx5_key changed;

	if (why) {
		sim_explain("a UMR names key %#x, which %s", value, why);
		return DV_MLX5_ERR_BIND;
	}
	changed = *key;
	change_context(&changed, wqe);
	if (key->key.kind != MLX5_KEY_INDIRECT && !changed.free &&
	    !lies_in_its_registration(&changed, wqe))
		return DV_MLX5_ERR_BIND;
	*key = changed;
	if (wqe->list.count)
		mlx5_key_set_list(key, wqe->list.at, wqe->list.count, wqe->rounds);
	return 0;
}

bool mlx5_invalidate_remotely(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t value)
{
	struct mlx5_key *key =
		mlx5_indirect_key(sim_key_find(pd->object.context->device, value), pd);

	if (!key || !key->peer_may_invalidate || !may_invalidate(key, qp, value))
		return false;
	key->free = true;
	return true;
}

static int alloc_mw(struct sim_call *call)
{
	const struct ib_uverbs_alloc_mw *command = sim_request(call, ib_uverbs_alloc_mw);
	struct sim_pd *pd = sim_object_find(call, UVERBS_OBJECT_PD, command->pd_handle);
	struct ib_uverbs_alloc_mw_resp reply;
	struct mlx5_key *window;

	sim_note(call, "{s:i, s:i}", "pd", command->pd_handle, "type", command->mw_type);
	if (!pd || (command->mw_type != IBV_MW_TYPE_1 && command->mw_type != IBV_MW_TYPE_2))
		return EINVAL;
	window = sim_object_create(call, UVERBS_OBJECT_MW, sizeof(*window));
	window->free = window->takes_umrs = window->peer_may_invalidate = true;
	window->qpn = DV_MLX5_MKEY_ANY_QP;
	window->capacity = WINDOW_CAPACITY;
	sim_object_use(&window->object, pd);
	if (mlx5_key_add(window, pd, command->mw_type))
		return ENOMEM;
	reply = (struct ib_uverbs_alloc_mw_resp){ window->object.handle, window->key.value };
	return sim_respond(call, &reply, sizeof(reply));
}

const struct sim_command mlx5_window_commands[] = {
	{ SIM_PLAIN(alloc_mw, ALLOC_MW) },
	{ SIM_DESTROY("dealloc_mw", UVERBS_OBJECT_MW, DEALLOC_MW) },
	{ SIM_DESTROY_METHOD("dealloc_mw", UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, 0) },
	{ 0 },
};
