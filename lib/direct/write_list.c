/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stages a list of pages. All that the pages have in common is checked once and then kept in
 * registers, and room is looked for once for each stretch of the ring.
 */
#include "internal.h"

enum {
	GROUP = 4, /* pages between two looks at the end of a batch */
};

/* Copies only what a write has, so that the compiler knows the rest. */
DV_ALWAYS_INLINE struct dv_request request_for(const struct dv_request *common,
					       const struct dv_page *page)
{
	return (struct dv_request){ .op = DV_OP_WRITE,
				    .flags = common->flags & DV_UNSIGNALED,
				    .addr = page->local,
				    .len_key = common->len_key,
				    .remote_addr = page->remote,
				    .rkey = common->rkey,
				    .id = common->id };
}

DV_ALWAYS_INLINE void put_efa(uintptr_t at, uint64_t head, struct dv_pending *pending,
			      const struct dv_efa_address *to, struct dv_request request)
{
	dv_efa_put(at, DV_EFA_WQE_WORDS, head + dv_efa_take_slot(pending, &request), to, &request);
}

/* Each of these stages pages as long as it finds room, and returns the first that it left. */
static __attribute__((noinline)) const struct dv_page *
stage_efa(struct dv_sq *sq, const struct dv_peer *peer, struct dv_request common,
	  const struct dv_page *page, const struct dv_page *end)
{
	const struct dv_efa_address to = peer->efa;
	struct dv_pending pending = { .free = sq->pending.free };
	uintptr_t at;

	while (page != end && dv_efa_make_ready(sq, &sq->cursor, &at)) {
		const uint64_t head = sq->head[DV_OP_WRITE] + to.word[0];
		const uintptr_t stop = MIN(MIN(sq->efa_rung + sq->batch, sq->room_end),
					   at + (end - page) * DV_BLOCK);

		for (; at + (size_t)GROUP * DV_BLOCK <= stop;
		     at += (size_t)GROUP * DV_BLOCK, page += GROUP) {
			DV_UNROLL
			for (size_t i = 0; i < GROUP; i++)
				put_efa(at + i * DV_BLOCK, head, &pending, &to,
					request_for(&common, page + i));
		}
		for (; at != stop; at += DV_BLOCK)
			put_efa(at, head, &pending, &to, request_for(&common, page++));
		sq->cursor.at = at;
	}
	sq->pending.free = pending.free;
	return page;
}

DV_ALWAYS_INLINE const struct dv_page *
stage_mlx5(struct dv_sq *sq, uint32_t address_units, const struct dv_peer *peer,
	   struct dv_request common, const struct dv_page *page, const struct dv_page *end)
{
	const uint64_t span = (uint64_t)dv_mlx5_blocks(address_units + 3) * DV_BLOCK;
	const struct dv_peer to = *peer;
	struct dv_cursor cursor = sq->cursor;
	dv_id *id = dv_mlx5_id_at(sq, cursor.at);
	uint64_t head = sq->head[DV_OP_WRITE] + dv_mlx5_head_of(id);

	DV_ASSUME(dv_len_of(&common));
	if (common.flags & DV_UNSIGNALED)
		cursor.stop = MIN(cursor.stop, cursor.at | (sq->signal_period - 1));
	if (cursor.stop < cursor.at + span)
		return page;
	end = page + MIN((size_t)(end - page), (cursor.stop - cursor.at) / span);
#pragma GCC unroll 4
	for (; page != end; page++) {
		const struct dv_request request = request_for(&common, page);

		*id = common.id;
		dv_mlx5_put_wqe((void *)cursor.at, &cursor, head, address_units, &to, &request);
		head += dv_mlx5_head(0, span / DV_BLOCK);
		id += span / DV_BLOCK;
	}
	sq->cursor.at = cursor.at;
	sq->cursor.control = cursor.control;
	return page;
}

static const struct dv_page *stage_stretch(struct dv_sq *sq, const struct dv_peer *peer,
					   const struct dv_request *common,
					   const struct dv_page *page, const struct dv_page *end)
{
	if (common->flags & ~DV_UNSIGNALED || !dv_len_of(common))
		return page;
	if (dv_takes(sq, DV_FORMAT_EFA, common))
		return stage_efa(sq, peer, *common, page, end);
	if (dv_takes(sq, DV_FORMAT_CONNECTED, common))
		return stage_mlx5(sq, DV_MLX5_NO_ADDRESS, peer, *common, page, end);
	if (!dv_takes(sq, DV_FORMAT_ADDRESSED, common))
		return page;
	return dv_mlx5_has_short_address(peer)
		       ? stage_mlx5(sq, DV_MLX5_SHORT_ADDRESS, peer, *common, page, end)
		       : stage_mlx5(sq, DV_MLX5_FULL_ADDRESS, peer, *common, page, end);
}

int dv_sq_write_list(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_page_list *list,
		     uint64_t id, uint32_t flags)
{
	const struct dv_page *page = list->pages, *const end = page + MIN(list->count, INT32_MAX);
	const struct dv_request common = { .op = DV_OP_WRITE,
					   .flags = flags,
					   .id = id,
					   .rkey = list->rkey,
					   .len_key = dv_len_key(list->len, list->lkey) };
	int err = 0;

	/* Between two stretches the general path takes one page, and on its way finds new room. */
	while (!err && page != end && (page = stage_stretch(sq, peer, &common, page, end)) != end) {
		struct dv_request request = request_for(&common, page);

		/* Once a page is staged, the rest are valid too, and need only new room. */
		if (page != list->pages && !is_efa(sq->pending.state->cq) && mlx5_find_room(sq))
			continue;
		request.flags = flags;
		err = dv_internal_sq_stage(sq, peer, &request);
		page += !err;
	}
	return page != list->pages ? (int)(page - list->pages) : err;
}
