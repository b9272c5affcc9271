/* SPDX-License-Identifier: BSD-2-Clause */
/* What the keys in a WQE open: registrations, memory windows and the null key. */
#include <sys/mman.h>

#include "transfer.h"

enum {
	WINDOW_KEY = 1,
	TAG_MASK = 0xff,
	CHANGES_MEMORY =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

/* It names its registration by key, as the device does, so it dies with that. */
struct window {
	struct sim_object object;
	struct sim_key key;
	uint8_t type;
	bool bound;
	uint32_t qpn;
	uint32_t backing_key;
	uint64_t backing_address;
};

static struct window *as_window(struct sim_key *key, const struct sim_pd *pd)
{
	return key && key->kind == WINDOW_KEY && key->pd == pd
		       ? sim_container(key, struct window, key)
		       : NULL;
}

static bool serves(const struct window *window, const struct mlx5_qp *qp)
{
	return window->bound &&
	       (window->qpn == DV_MLX5_MKEY_ANY_QP || window->qpn == qp->base.number);
}

/* Pages that are only read cost nothing, and mlx5_copy() gives back those that it writes. */
static struct sim_memory nowhere;

static bool resolve_null(uint64_t len, struct sim_span *span)
{
	if (!nowhere.local) {
		void *pages = mmap(NULL, MLX5_MAX_MESSAGE, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		if (pages == MAP_FAILED)
			sim_die("cannot reserve address space for the null key: %m");
		sim_memory_from_local(&nowhere, pages, MLX5_MAX_MESSAGE);
	}
	*span = (struct sim_span){ &nowhere, 0, len };
	return len <= nowhere.length;
}

bool mlx5_resolve(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t key, uint32_t access,
		  uint64_t address, uint64_t len, struct sim_span *span)
{
	const struct window *window;

	if (key == MLX5_NULL_KEY)
		return resolve_null(len, span);
	window = as_window(sim_key_find(pd->object.context->device, key), pd);
	if (!window)
		return sim_key_resolve(pd, key, access, address, len, span);
	if (!serves(window, qp) || access & ~window->key.access || address < window->key.iova ||
	    !sim_fits(address - window->key.iova, len, window->key.length))
		return false;
	return sim_key_resolve(pd, window->backing_key,
			       access & CHANGES_MEMORY ? IBV_ACCESS_LOCAL_WRITE : 0,
			       window->backing_address + (address - window->key.iova), len, span);
}

bool mlx5_resolve_list(const struct mlx5_qp *qp, const struct sim_pd *pd,
		       const struct mlx5_list *list, uint64_t len, uint32_t access,
		       const struct sim_memory *wqe, struct mlx5_spans *spans)
{
	for (spans->count = 0; len; spans->count++) {
		const struct mlx5_segment *segment = &list->at[spans->count];
		struct sim_span *span = &spans->at[spans->count];
		uint64_t part = MIN(len, segment->len);

		if (segment->inlined)
			*span = (struct sim_span){ wqe, segment->inlined - wqe->local, part };
		else if (!mlx5_resolve(qp, pd, segment->lkey, access, segment->addr, part, span))
			return false;
		len -= part;
	}
	return true;
}

enum sim_copy_result mlx5_copy(const struct mlx5_spans *to, uint64_t skip,
			       const struct mlx5_spans *from)
{
	enum sim_copy_result result = sim_copy(to->at, to->count, skip, from->at, from->count);

	for (unsigned int i = 0; i < to->count; i++) {
		if (to->at[i].memory == &nowhere)
			madvise(nowhere.local, to->at[i].length, MADV_DONTNEED);
	}
	return result;
}

void mlx5_spans_of(struct mlx5_spans *spans, struct sim_memory *memory, void *bytes, size_t len)
{
	sim_memory_from_local(memory, bytes, len);
	spans->count = 1;
	spans->at[0] = (struct sim_span){ memory, 0, len };
}

static void change_access(struct window *window, uint64_t set, uint8_t granted)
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

	for (size_t i = 0; i < SIM_COUNT(rights); i++) {
		if (set & rights[i].set) {
			window->key.access &= ~rights[i].access;
			window->key.access |= granted & rights[i].granted ? rights[i].access : 0;
		}
	}
}

static void change(struct window *window, const struct mlx5_wqe *wqe)
{
	uint64_t set = dv_swap64(wqe->umr.set);
	uint32_t qpn_tag = dv_swap32(wqe->mkey.qpn_tag);

	if (set & DV_MLX5_UMR_SET_FREE)
		window->bound = !(wqe->mkey.state & DV_MLX5_MKEY_FREE);
	if (set & DV_MLX5_UMR_SET_TAG)
		window->key.value = (window->key.value & ~TAG_MASK) | (qpn_tag & TAG_MASK);
	if (set & DV_MLX5_UMR_SET_QPN)
		window->qpn = qpn_tag >> 8;
	if (set & DV_MLX5_UMR_SET_START)
		window->key.iova = dv_swap64(wqe->mkey.start);
	if (set & DV_MLX5_UMR_SET_LEN)
		window->key.length = dv_swap64(wqe->mkey.len);
	change_access(window, set, wqe->mkey.access);
	if (wqe->list.count) {
		window->backing_key = wqe->list.at[0].lkey;
		window->backing_address = wqe->list.at[0].addr;
	}
}

static bool has_backing(const struct window *window)
{
	uint32_t access = IBV_ACCESS_MW_BIND |
			  (window->key.access & CHANGES_MEMORY ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct sim_span span;

	return sim_key_resolve(window->key.pd, window->backing_key, access, window->backing_address,
			       window->key.length, &span);
}

static bool may_invalidate(const struct window *window, const struct mlx5_qp *qp, uint32_t key)
{
	return window->type == IBV_MW_TYPE_2 &&
	       (!window->bound || (window->key.value == key && window->qpn == qp->base.number));
}

int mlx5_run_umr(const struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	uint32_t key = dv_swap32(wqe->imm);
	struct window *window =
		as_window(sim_key_find_index(qp->base.object.context->device, key), qp->base.pd);
	struct window changed;

	if (!window || (wqe->umr.flags & DV_MLX5_UMR_CHECK_FREE && window->bound) ||
	    (wqe->umr.flags & DV_MLX5_UMR_CHECK_QPN && !may_invalidate(window, qp, key)))
		return DV_MLX5_ERR_BIND;
	changed = *window;
	change(&changed, wqe);
	if (changed.bound && !has_backing(&changed))
		return DV_MLX5_ERR_BIND;
	*window = changed;
	return 0;
}

bool mlx5_invalidate_remotely(const struct mlx5_qp *qp, const struct sim_pd *pd, uint32_t key)
{
	struct window *window = as_window(sim_key_find(pd->object.context->device, key), pd);

	if (!window || !may_invalidate(window, qp, key))
		return false;
	window->bound = false;
	return true;
}

static void release_window(struct sim_object *object)
{
	sim_key_remove(object->context->device, &((struct window *)object)->key);
}

static int alloc_mw(struct sim_call *call)
{
	const struct ib_uverbs_alloc_mw *command = sim_request(call, ib_uverbs_alloc_mw);
	struct sim_pd *pd = sim_object_find(call, UVERBS_OBJECT_PD, command->pd_handle);
	struct ib_uverbs_alloc_mw_resp reply;
	struct window *window;

	sim_note(call, "{s:i, s:i}", "pd", command->pd_handle, "type", command->mw_type);
	if (!pd || (command->mw_type != IBV_MW_TYPE_1 && command->mw_type != IBV_MW_TYPE_2))
		return EINVAL;
	window = sim_object_create(call, UVERBS_OBJECT_MW, sizeof(*window));
	window->key = (struct sim_key){ .pd = pd, .kind = WINDOW_KEY };
	window->type = command->mw_type;
	window->qpn = DV_MLX5_MKEY_ANY_QP;
	sim_object_use(&window->object, pd);
	if (sim_key_add(call->device, &window->key))
		return ENOMEM;
	window->object.release = release_window;
	reply = (struct ib_uverbs_alloc_mw_resp){ window->object.handle, window->key.value };
	return sim_respond(call, &reply, sizeof(reply));
}

const struct sim_command mlx5_window_commands[] = {
	{ SIM_PLAIN(alloc_mw, ALLOC_MW) },
	{ SIM_DESTROY("dealloc_mw", UVERBS_OBJECT_MW, DEALLOC_MW) },
	{ SIM_DESTROY_METHOD("dealloc_mw", UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, 0) },
	{ 0 },
};
