/* SPDX-License-Identifier: BSD-2-Clause */
/* How the direct API stages and rings on EFA. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_EFA_H
#define DVERBS_DIRECT_EFA_H

#include <dverbs/hw/efa_decode.h>
#include <dverbs/hw/efa_encode.h>
#include <dverbs/inline/layout.h>

/*
 * Completions come in any order, so a request carries a tag that names its id in a table of the
 * CQ. The device has no unsignalled requests; this bit of the tag has the poll hide a success.
 *
 * A send queue keeps a free tag as a ticket: the address of its id, divided by 8. That spares a
 * load, and the queue's head turns it back into the tag.
 */
enum {
	DV_EFA_TAG_HIDDEN = 0x8000
};

/* Fill @words zeroed words for @request, all but the tag and the phase. */
DV_ALWAYS_INLINE void dv_efa_compose(uint64_t *word, size_t words, const struct dv_peer *peer,
				     const struct dv_request *request)
{
	const struct dv_buf local = request->local;
	uint32_t op = request->has_imm ? (uint32_t)DV_EFA_CTRL1_IMM : 0, count = 1;
	size_t data = DV_EFA_DATA_WORD;

	if (request->op != DV_OP_SEND) {
		op |= request->op == DV_OP_READ ? DV_EFA_OP_READ : DV_EFA_OP_WRITE;
		dv_efa_put_remote(&word[data], request->remote.addr, local.len,
				  request->remote.rkey);
		data = DV_EFA_RDMA_DATA_WORD;
	}
	if (request->flags & DV_INLINE) {
		const size_t room = words - data, most = DV_EFA_WIDE_MAX_INLINE / 8;

		op |= DV_EFA_CTRL1_INLINE;
		count = local.len;
		dv_efa_put_inline(&word[data], room < most ? room : most,
				  (const void *)(uintptr_t)local.addr, local.len);
	} else {
		dv_efa_put_local(&word[data], local.addr, local.len, local.lkey);
	}
	word[0] = dv_summed(peer->word[0] + dv_efa_shape(op, count) +
			    (request->flags & DV_UNSIGNALED ? DV_EFA_TAG_HIDDEN : 0));
	word[1] = peer->word[1] | request->imm;
	word[2] = peer->word[2];
}

/* A descriptor of either size is one block to the queue's positions. */
DV_ALWAYS_INLINE void dv_efa_put_request(struct dv_cursor *cursor, uint64_t at, size_t words,
					 const struct dv_peer *peer,
					 const struct dv_request *request)
{
	const uint64_t ticket = *(const dv_id *)(cursor->slot_origin + at);
	dv_mmio64 *wqe = (dv_mmio64 *)(cursor->ring_origin + at * words);
	uint64_t word[DV_EFA_WIDE_WQE_WORDS] = { 0 };

	*(dv_id *)(ticket * sizeof(dv_id)) = request->id;
	dv_efa_compose(word, words, peer, request);
	word[0] = ticket + cursor->head + word[0];
	dv_mmio_store_block(wqe, word);
	if (words == DV_EFA_WIDE_WQE_WORDS)
		dv_mmio_store_block(wqe + DV_BLOCK_WORDS, word + DV_BLOCK_WORDS);
	cursor->staged = at + DV_BLOCK_WORDS;
}

DV_ALWAYS_INLINE void dv_efa_renew_batch(struct dv_sq *sq)
{
	const uint64_t end = sq->rung + sq->batch;

	sq->batch_end = end < sq->limit ? end : sq->limit;
}

/* The next descriptor may be the first of a batch, so it comes after a fence. */
DV_ALWAYS_INLINE void dv_efa_resume(struct dv_sq *sq)
{
	sq->cursor.stop = sq->batch_end;
	dv_wc_fence();
}

/* @at is the queue's position. False if it is full. */
DV_ALWAYS_INLINE bool dv_efa_stage(struct dv_sq *sq, uint64_t at, size_t words,
				   const struct dv_peer *peer, const struct dv_request *request)
{
	/* Loops that stage several for a ring are better served by a burst. */
	if (dv_likely(at == sq->cursor.stop)) {
		if (dv_unlikely(at == sq->batch_end)) {
			dv_efa_renew_batch(sq);
			if (dv_unlikely(at == sq->batch_end) &&
			    !dv_internal_sq_extend(sq, DV_BLOCK_WORDS))
				return false;
		}
		dv_efa_resume(sq);
	}
	dv_efa_put_request(&sq->cursor, at, words, peer, request);
	return true;
}

DV_ALWAYS_INLINE void dv_efa_ring(struct dv_sq *sq)
{
	const uint64_t staged = sq->cursor.staged;

	sq->rung = staged;
	sq->cursor.stop = staged;
	dv_wc_fence();
	dv_mmio_store32((volatile uint32_t *)sq->doorbell, (uint16_t)(staged / DV_BLOCK_WORDS));
}

DV_ALWAYS_INLINE void dv_efa_stage_recv(struct dv_rq *rq, struct dv_buf buf, uint64_t id)
{
	const uint64_t at = rq->staged, tag = *(const dv_id *)(rq->tag_origin + at * 8);

	((dv_id *)rq->id_origin)[tag] = id;
	dv_efa_put_recv((struct dv_efa_recv_words *)(rq->ring_origin + at * 16), buf.addr, buf.len,
			buf.lkey, DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST, tag);
	rq->staged = at + 1;
}

#endif
