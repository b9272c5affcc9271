/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stages a list of pages. All that the pages have in common is checked once and then kept in
 * registers, and room is looked for once for each stretch of the ring.
 */
#include "internal.h"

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
	DV_ASSUME(dv_len_of(&request));
	request.addr = page->local;
	request.remote_addr = page->remote;
	return request;
}

/* These two stage the pages that fit before the cursor's stop. */
static __attribute__((noinline)) void stage_efa(struct dv_sq *sq, const struct dv_peer *peer,
						struct stretch *stretch)
{
	const struct dv_peer to = { .efa = peer->efa };
	const struct dv_request common = stretch->request;
	const struct dv_page *page = stretch->page;

	while (page != stretch->end &&
	       (sq->cursor.at != sq->cursor.stop || dv_efa_resume(sq, &sq->cursor))) {
		struct dv_cursor cursor = sq->cursor;
		struct dv_pending pending = { .free = sq->pending.free };
		const size_t count =
			MIN((size_t)(stretch->end - page), (sq->batch_end - cursor.at) / DV_BLOCK);
		const struct dv_page *end = page + count;

		do {
			const struct dv_request request = request_for(common, page);

			dv_efa_put((dv_mmio64 *)cursor.at, DV_EFA_WQE_WORDS, cursor.head, &pending,
				   &to, &request);
			cursor.at += DV_BLOCK;
		} while (++page != end);
		sq->cursor.at = cursor.at;
		sq->cursor.stop = sq->batch_end;
		sq->pending.free = pending.free;
	}
	stretch->page = page;
}

DV_ALWAYS_INLINE void stage_mlx5(struct dv_sq *sq, uint32_t address_units,
				 const struct dv_peer *peer, struct stretch *stretch)
{
	const uint64_t span = dv_mlx5_span(address_units + 3);
	const uintptr_t ids = sq->id_origin;
	const struct dv_request common = stretch->request;
	const struct dv_page *page = stretch->page, *end;
	const struct dv_peer to = *peer;
	struct dv_cursor cursor = sq->cursor;
	uint64_t stop = cursor.stop;

	/* The WQE that must be signalled is left to the caller. */
	if (common.flags & DV_UNSIGNALED)
		stop = MIN(stop, cursor.at | (sq->signal_period - 1));
	if (stop < cursor.at + span)
		return;
	end = page + MIN((size_t)(stretch->end - page), (stop - cursor.at) / span);
	do {
		const struct dv_request request = request_for(common, page);

		dv_mlx5_put_wqe((void *)cursor.at, &cursor, ids, address_units, &to, &request);
	} while (++page != end);
	sq->cursor.at = cursor.at;
	sq->cursor.control = cursor.control;
	stretch->page = page;
}

static void stage_stretch(struct dv_sq *sq, const struct dv_peer *peer, struct stretch *stretch)
{
	const struct dv_request *request = &stretch->request;

	if (request->flags & ~DV_UNSIGNALED)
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
