/* SPDX-License-Identifier: BSD-2-Clause */
/* How the direct API stages and rings on EFA. Include <dverbs/direct.h>. */
#ifndef DVERBS_DIRECT_EFA_H
#define DVERBS_DIRECT_EFA_H

#include <dverbs/direct_layout.h>
#include <dverbs/efa_encode.h>

/*
 * Completions come in any order, so a request carries a tag that names its id in a table of the
 * CQ. The device has no unsignalled requests; this bit of the tag has the poll hide a success.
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
	word[0] = peer->word[0] | dv_efa_shape(op, count) |
		  (request->flags & DV_UNSIGNALED ? DV_EFA_TAG_HIDDEN : 0);
	word[1] = peer->word[1] | request->imm;
	word[2] = peer->word[2];
}

/* Whether a descriptor may be written now. The first of a batch comes after a fence. */
DV_ALWAYS_INLINE bool dv_efa_has_room(struct dv_sq *sq)
{
	if (sq->staged != sq->stop)
		return true;
	if (dv_unlikely(sq->staged == sq->batch_end) && !dv_internal_sq_extend(sq, DV_BLOCK_WORDS))
		return false;
	sq->stop = sq->batch_end;
	dv_wc_fence();
	return true;
}

/* A descriptor of either size is one block to the queue's positions. */
DV_ALWAYS_INLINE bool dv_efa_stage(struct dv_sq *sq, size_t words, const struct dv_peer *peer,
				   const struct dv_request *request)
{
	uint64_t word[DV_EFA_WIDE_WQE_WORDS] = { 0 };
	uint64_t at, tag;
	dv_mmio64 *wqe;

	if (dv_unlikely(!dv_efa_has_room(sq)))
		return false;
	at = sq->staged;
	wqe = (dv_mmio64 *)(sq->ring_origin + at * words);
	tag = *(const dv_id *)(sq->slot_origin + at);
	sq->ids[tag] = request->id;
	dv_efa_compose(word, words, peer, request);
	word[0] |= sq->head | tag;
	dv_mmio_store_block(wqe, word);
	if (words == DV_EFA_WIDE_WQE_WORDS)
		dv_mmio_store_block(wqe + DV_BLOCK_WORDS, word + DV_BLOCK_WORDS);
	sq->staged = at + DV_BLOCK_WORDS;
	return true;
}

DV_ALWAYS_INLINE void dv_efa_ring(struct dv_sq *sq)
{
	const uint64_t staged = sq->staged, batch_end = staged + sq->batch;

	sq->rung = staged;
	sq->stop = staged;
	sq->batch_end = batch_end < sq->limit ? batch_end : sq->limit;
	dv_wc_fence();
	dv_mmio_store32((volatile uint32_t *)sq->doorbell, (uint16_t)(staged / DV_BLOCK_WORDS));
}

DV_ALWAYS_INLINE void dv_efa_stage_recv(struct dv_rq *rq, struct dv_buf buf, uint64_t id)
{
	const uint64_t at = rq->staged, tag = *(const dv_id *)(rq->tag_origin + at * 8);

	rq->ids[tag] = id;
	dv_efa_put_recv((struct dv_efa_recv_words *)(rq->ring_origin + at * 16), buf.addr, buf.len,
			buf.lkey, DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST, tag);
	rq->staged = at + 1;
}

#endif
