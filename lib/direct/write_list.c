/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stages a list of pages. All that the pages have in common is checked once and then kept in
 * registers, and room is looked for once for each stretch of the ring.
 */
#include "internal.h"

enum {
	GROUP = 4, /* pages between two looks at the end of a batch */
};

struct stretch {
	const struct dv_page *page, *end;
	struct dv_request request; /* all but the addresses */
};

DV_ALWAYS_INLINE struct dv_request request_for(struct dv_request request,
					       const struct dv_page *page)
{
	request.op = DV_OP_WRITE;
	request.flags &= DV_UNSIGNALED;
	request.imm = 0;
	request.has_imm = false;
	request.addr = page->local;
	request.remote_addr = page->remote;
	return request;
}

DV_ALWAYS_INLINE void put_efa(uintptr_t at, uint64_t head, struct dv_pending *pending,
			      const struct dv_efa_address *to, struct dv_request request)
{
	dv_efa_put((dv_mmio64 *)at, DV_EFA_WQE_WORDS, head, pending, to, &request);
}

/* These two stage the pages that need no new lap or forced completion. */
static __attribute__((noinline)) void stage_efa(struct dv_sq *sq, const struct dv_peer *peer,
						struct stretch *stretch)
{
	const struct dv_efa_address to = peer->efa;
	const struct dv_request common = stretch->request;
	const struct dv_page *page = stretch->page;
	struct dv_pending pending = { .free = sq->pending.free };
	const uint64_t head = sq->cursor.head;
	uintptr_t at = sq->cursor.at;
	const uintptr_t end = MIN(dv_efa_room_end(sq), at + (stretch->end - page) * DV_BLOCK);

	if (end <= at)
		return;
	do {
		uintptr_t stop;

		if (at == sq->rung + sq->batch)
			dv_efa_ring(sq, &(struct dv_cursor){ .at = at });
		dv_wc_fence();
		stop = MIN(end, sq->rung + sq->batch);
		while (at + (size_t)GROUP * DV_BLOCK <= stop) {
			DV_UNROLL
			for (size_t i = 0; i < GROUP; i++)
				put_efa(at + i * DV_BLOCK, head, &pending, &to,
					request_for(common, page + i));
			at += (size_t)GROUP * DV_BLOCK;
			page += GROUP;
		}
		for (; at != stop; at += DV_BLOCK)
			put_efa(at, head, &pending, &to, request_for(common, page++));
	} while (at != end);
	sq->cursor.at = sq->cursor.stop = sq->batch_end = end;
	sq->pending.free = pending.free;
	stretch->page = page;
}

DV_ALWAYS_INLINE void stage_mlx5(struct dv_sq *sq, uint32_t address_units,
				 const struct dv_peer *peer, struct stretch *stretch)
{
	const uint64_t span = dv_mlx5_span(address_units + 3);
	const struct dv_request common = stretch->request;
	const struct dv_page *page = stretch->page, *end;
	const struct dv_peer to = *peer;
	struct dv_cursor cursor = sq->cursor;
	uint64_t head =
		dv_mlx5_shaped_head(cursor.head + dv_mlx5_head_of(cursor.at), DV_MLX5_OP_WRITE, 0);
	dv_id *id = dv_mlx5_id_at(sq, cursor.at);

	DV_ASSUME(dv_len_of(&common));
	if (common.flags & DV_UNSIGNALED)
		cursor.stop = MIN(cursor.stop, cursor.at | (sq->signal_period - 1));
	if (cursor.stop < cursor.at + span)
		return;
	end = page + MIN((size_t)(stretch->end - page), (cursor.stop - cursor.at) / span);
	do {
		const struct dv_request request = request_for(common, page);

		*id = common.id;
		dv_mlx5_put_wqe((void *)cursor.at, &cursor, head, address_units, &to, &request);
		head += dv_mlx5_head_of(span);
		id += span / DV_BLOCK;
	} while (++page != end);
	sq->cursor.at = cursor.at;
	sq->cursor.control = cursor.control;
	stretch->page = page;
}

static void stage_stretch(struct dv_sq *sq, const struct dv_peer *peer, struct stretch *stretch)
{
	const struct dv_request first = request_for(stretch->request, stretch->page),
				*request = &first;

	if (stretch->request.flags & ~DV_UNSIGNALED)
		return;
	if (dv_takes(sq, DV_FORMAT_EFA, false, request))
		stage_efa(sq, peer, stretch);
	else if (dv_takes(sq, DV_FORMAT_CONNECTED, false, request))
		stage_mlx5(sq, DV_MLX5_NO_ADDRESS, peer, stretch);
	else if (!dv_takes(sq, DV_FORMAT_ADDRESSED, false, request))
		return;
	else if (dv_mlx5_has_short_address(peer))
		stage_mlx5(sq, DV_MLX5_SHORT_ADDRESS, peer, stretch);
	else
		stage_mlx5(sq, DV_MLX5_FULL_ADDRESS, peer, stretch);
}

int dv_sq_write_list(struct dv_sq *sq, const struct dv_peer *peer, const struct dv_page_list *list,
		     uint64_t id, uint32_t flags)
{
	const struct dv_buf local = { 0, list->len, list->lkey };
	const struct dv_remote remote = { 0, list->rkey };
	struct stretch stretch = { list->pages, list->pages + MIN(list->count, INT32_MAX),
				   dv_rdma_of(DV_OP_WRITE, local, remote, id, flags) };
	int err = 0;

	while (stretch.page != stretch.end) {
		stage_stretch(sq, peer, &stretch);
		if (stretch.page == stretch.end)
			break;
		/* The general path takes one page, and on its way finds new room. */
		stretch.request.addr = stretch.page->local;
		stretch.request.remote_addr = stretch.page->remote;
		err = dv_internal_sq_stage(sq, peer, &stretch.request);
		if (err)
			break;
		stretch.page++;
	}
	return stretch.page != list->pages ? (int)(stretch.page - list->pages) : err;
}
