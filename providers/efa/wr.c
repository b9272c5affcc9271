/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ibv_wr_* calls. They build drafts in host memory; ibv_wr_complete() gives each its id and
 * phase and stores it to the device. Until then the queue is unchanged, so nothing needs rolling
 * back. A draft keeps its wr_id in word 3, and its second 64 bytes are unset unless it is inline.
 */
#include "send.h"

#include <dverbs/hw/copy.h>

static struct efa_qp *qp_of(struct ibv_qp_ex *ex)
{
	return (struct efa_qp *)ex;
}

DV_ALWAYS_INLINE union efa_draft *draft_after(union efa_draft *draft, size_t bytes)
{
	return (union efa_draft *)((char *)draft + bytes);
}

/* Batches */

/* Drops the drafts, and turns the rest of the batch's calls into no-ops. */
static void fail_batch(struct efa_sq *sq, int err)
{
	sq->batch_error = err;
	sq->draft = sq->drafts;
	sq->room = 0;
}

/* A batch reports its first failure, so a later one must leave no text either. */
#define FAIL_BATCH(sq, refusal) fail_batch(sq, (sq)->batch_error ?: (refusal))

static void start_locked(struct ibv_qp_ex *ex)
{
	efa_sq_enter(&qp_of(ex)->sq, true);
}

static void start_unlocked(struct ibv_qp_ex *ex)
{
	efa_sq_enter(&qp_of(ex)->sq, false);
}

static void abort_batch(struct ibv_qp_ex *ex)
{
	fail_batch(&qp_of(ex)->sq, 0);
	spin_unlock(&qp_of(ex)->sq.queue.lock);
}

DV_ALWAYS_INLINE void store_draft(struct efa_sq_place at, const union efa_draft *draft,
				  unsigned int traits)
{
	static const uint64_t zeros[DV_EFA_WQE_WORDS];
	const uint64_t *word = draft->word, wr_id = word[3];
	const uint64_t head = efa_sq_head(at, wr_id, traits) | word[0];

	dv_mmio_store_block(at.slot,
			    (uint64_t[]){ head, word[1], word[2], efa_sq_id_high(wr_id, traits),
					  word[4], word[5], word[6], word[7] });
	if (traits & EFA_SQ_WIDE)
		dv_mmio_store_block(at.slot + DV_EFA_WQE_WORDS,
				    draft->wqe.ctrl1 & DV_EFA_CTRL1_INLINE ? word + DV_EFA_WQE_WORDS
									   : zeros);
}

DV_ALWAYS_INLINE int complete_many(struct efa_sq *sq, unsigned int traits)
{
	const size_t size = efa_sq_words(traits) * sizeof(uint64_t);
	uint32_t position = sq->queue.posted;
	const uint32_t end = position + (size_t)((char *)sq->draft - (char *)sq->drafts) / size;
	union efa_draft *draft = sq->drafts;
	int err;

	/* Each turn goes as far as the last draft, the next doorbell or the ring's end. */
	while (position != end) {
		struct efa_sq_place at = efa_sq_place_of(sq, position, traits);
		const uint32_t ring_at =
			sq->queue.posted + MIN(end - sq->queue.posted, sq->max_batch);
		const size_t stop = MIN(at.index + (ring_at - position), sq->queue.depth);

		position += stop - at.index;
		do {
			draft = draft_after(draft, size);
			store_draft(at, draft, traits);
			at.slot += efa_sq_words(traits);
		} while (++at.index != stop);
		if (position == ring_at) {
			efa_sq_ring(sq, position);
			if (position != end)
				dv_wc_fence();
		}
	}
	err = sq->batch_error;
	sq->draft = sq->drafts;
	sq->batch_error = 0;
	spin_unlock(&sq->queue.lock);
	return err;
}

/* Returns false, with nothing done, unless the batch holds exactly one request. */
DV_ALWAYS_INLINE bool complete_one(struct efa_sq *sq, unsigned int traits)
{
	union efa_draft *first = draft_after(sq->drafts, efa_sq_words(traits) * sizeof(uint64_t));
	const uint32_t position = sq->queue.posted;

	if (sq->draft != first)
		return false;
	sq->draft = sq->drafts;
	store_draft(efa_sq_place_of(sq, position, traits), first, traits);
	efa_sq_ring(sq, position + 1);
	spin_unlock(&sq->queue.lock);
	return true;
}

#define DEFINE_COMPLETE(traits)                                                               \
	static OUT_OF_LINE int complete_many_##traits(struct ibv_qp_ex *ex)                   \
	{                                                                                     \
		return complete_many(&qp_of(ex)->sq, traits);                                 \
	}                                                                                     \
	static int complete_##traits(struct ibv_qp_ex *ex)                                    \
	{                                                                                     \
		return complete_one(&qp_of(ex)->sq, traits) ? 0 : complete_many_##traits(ex); \
	}

EFA_FOR_ALL_TRAITS(DEFINE_COMPLETE)

/* Builders */

/* A request with no immediate passes 0 for it. */
DV_ALWAYS_INLINE void add_draft(struct efa_qp *qp, uint32_t rkey, uint64_t remote_addr, __be32 imm,
				uint32_t op)
{
	const struct dv_efa_request request = { .id_high = qp->base.ex.wr_id,
						.op = op,
						.imm = dv_swap32(imm) };
	union efa_draft *draft = draft_after(qp->sq.draft, qp->sq.wqe_size);

	qp->sq.draft = draft;
	dv_efa_encode_header(draft->word, &request, 0);
	memset(draft->word + DV_EFA_DATA_WORD, 0, DV_EFA_MAX_INLINE);
	if ((op & DV_EFA_CTRL1_OP_MASK) != DV_EFA_OP_SEND)
		dv_efa_put_remote(draft->word + DV_EFA_DATA_WORD, remote_addr, 0, rkey);
}

/* Either the request is refused, or completions have made room since we last looked. */
static OUT_OF_LINE void build_slowly(struct efa_qp *qp, uint32_t rkey, uint64_t remote_addr,
				     __be32 imm, uint32_t op)
{
	struct efa_sq *sq = &qp->sq;
	const uint32_t drafted = ((char *)sq->draft - (char *)sq->drafts) / sq->wqe_size;
	const int err = sq->batch_error ?: efa_sq_admit_slowly(qp, qp->base.ex.wr_flags, drafted);

	if (err)
		fail_batch(sq, err);
	else
		add_draft(qp, rkey, remote_addr, imm, op);
}

DV_ALWAYS_INLINE void build(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, __be32 imm,
			    uint32_t op)
{
	if (efa_sq_admits(&qp_of(ex)->sq, ex->wr_flags))
		add_draft(qp_of(ex), rkey, remote_addr, imm, op);
	else
		build_slowly(qp_of(ex), rkey, remote_addr, imm, op);
}

static void build_send(struct ibv_qp_ex *ex)
{
	build(ex, 0, 0, 0, DV_EFA_OP_SEND);
}

static void build_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	build(ex, 0, 0, imm, DV_EFA_OP_SEND | DV_EFA_CTRL1_IMM);
}

static void build_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	build(ex, rkey, remote_addr, 0, DV_EFA_OP_READ);
}

static void build_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	build(ex, rkey, remote_addr, 0, DV_EFA_OP_WRITE);
}

static void build_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, __be32 imm)
{
	build(ex, rkey, remote_addr, imm, DV_EFA_OP_WRITE | DV_EFA_CTRL1_IMM);
}

/* Setters */

DV_ALWAYS_INLINE uint8_t op_of(const union efa_draft *draft)
{
	return draft->wqe.ctrl1 & DV_EFA_CTRL1_OP_MASK;
}

DV_ALWAYS_INLINE struct dv_efa_span local_span(uint64_t addr, uint32_t length, uint32_t lkey)
{
	return (struct dv_efa_span){ length, lkey & DV_EFA_LKEY_MASK, addr };
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	union efa_draft *draft = qp_of(ex)->sq.draft;

	*(uint8_t *)&draft->wqe.count = 1; /* no count reaches the other byte */
	if (op_of(draft) == DV_EFA_OP_SEND) {
		draft->wqe.local[0] = local_span(addr, length, lkey);
	} else {
		draft->wqe.rdma.remote.len = length;
		draft->wqe.rdma.local = local_span(addr, length, lkey);
	}
}

static COLD void refuse_sge_list(struct efa_qp *qp, size_t count)
{
	struct efa_sq *sq = &qp->sq;

	if (op_of(sq->draft) == DV_EFA_OP_SEND)
		FAIL_BATCH(sq, refuse(EINVAL, "QP %u: %zu SGEs are over its max_send_sge of %u",
				      qp->base.ibv.qp_num, count, sq->queue.max_sge));
	else
		FAIL_BATCH(sq, refuse(EINVAL,
				      "QP %u: %zu SGEs in an RDMA read or write are over the "
				      "max_sge_rd of %u; post one request for each",
				      qp->base.ibv.qp_num, count, sq->max_rdma_sge));
}

static void set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct efa_sq *sq = &qp_of(ex)->sq;
	union efa_draft *draft = sq->draft;

	if (dv_unlikely(count >
			(op_of(draft) == DV_EFA_OP_SEND ? sq->queue.max_sge : sq->max_rdma_sge))) {
		refuse_sge_list(qp_of(ex), count);
		return;
	}
	/* The limits leave a second SGE to sends alone. */
	if (count > 0)
		set_sge(ex, list[0].lkey, list[0].addr, list[0].length);
	if (count > 1)
		draft->wqe.local[1] = local_span(list[1].addr, list[1].length, list[1].lkey);
	draft->wqe.count = count;
}

DV_ALWAYS_INLINE bool takes_inline(const struct efa_sq *sq, size_t bytes)
{
	return bytes <= sq->max_inline &&
	       (op_of(sq->draft) == DV_EFA_OP_SEND ||
		(op_of(sq->draft) == DV_EFA_OP_WRITE && sq->inline_write));
}

static COLD void refuse_inline(struct efa_qp *qp, size_t bytes)
{
	FAIL_BATCH(&qp->sq,
		   efa_sq_check_inline(qp, bytes)
			   ?: refuse(EINVAL,
				     "QP %u: a read takes no inline data, and a write only "
				     "with EFADV_QP_FLAGS_INLINE_WRITE",
				     qp->base.ibv.qp_num));
}

/* Marks the draft as inline, and returns the zeroed words for its bytes. */
DV_ALWAYS_INLINE uint64_t *make_inline(struct efa_sq *sq, size_t bytes)
{
	union efa_draft *draft = sq->draft;

	if (sq->wqe_size == DV_EFA_WIDE_WQE_SIZE)
		memset(draft->word + DV_EFA_WQE_WORDS, 0, DV_EFA_WQE_SIZE);
	draft->wqe.ctrl1 |= DV_EFA_CTRL1_INLINE;
	draft->wqe.count = bytes;
	if (op_of(draft) == DV_EFA_OP_SEND)
		return draft->word + DV_EFA_DATA_WORD;
	draft->wqe.rdma.remote.len = bytes;
	return draft->word + DV_EFA_RDMA_DATA_WORD;
}

static void set_inline(struct ibv_qp_ex *ex, void *data, size_t bytes)
{
	struct efa_sq *sq = &qp_of(ex)->sq;

	if (dv_unlikely(!takes_inline(sq, bytes)))
		refuse_inline(qp_of(ex), bytes);
	else
		dv_copy_short(make_inline(sq, bytes), data, bytes);
}

static void set_inline_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	struct efa_sq *sq = &qp_of(ex)->sq;
	size_t bytes = 0;
	char *to;

	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(bytes, list[i].length, &bytes))
			bytes = SIZE_MAX;
	if (dv_unlikely(!takes_inline(sq, bytes))) {
		refuse_inline(qp_of(ex), bytes);
		return;
	}
	to = (char *)make_inline(sq, bytes);
	for (size_t i = 0; i < count; i++)
		if (list[i].length)
			to = mempcpy(to, list[i].addr, list[i].length);
}

static COLD void refuse_address(struct efa_qp *qp)
{
	FAIL_BATCH(&qp->sq, efa_sq_refuse_null_ah(qp));
}

static void set_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	union efa_draft *draft = qp_of(ex)->sq.draft;

	if (dv_unlikely(!ah)) {
		refuse_address(qp_of(ex));
		return;
	}
	draft->wqe.dest_qpn = qpn;
	draft->wqe.ah = efa_ah_number(ah);
	draft->wqe.qkey = qkey;
}

static void set_hints(struct efadv_qp *dv, uint32_t hints)
{
	CONTAINER_OF(dv, struct efa_qp, dv)->sq.draft->wqe.ctrl3 =
		hints & EFADV_WR_PROCESSING_HINT_BURST_PPS_SENSITIVE ? DV_EFA_CTRL3_BURST : 0;
}

#define COMPLETE_ROW(traits) complete_##traits,
#define IF_ASKED(operation, builder) (send_ops & IBV_QP_EX_WITH_##operation ? (builder) : NULL)

int efa_wr_init(struct efa_qp *qp, uint64_t send_ops, uint64_t efa_wr_flags)
{
	static int (*const completers[])(struct ibv_qp_ex *) = { EFA_FOR_ALL_TRAITS(COMPLETE_ROW) };
	struct ibv_qp_ex *ex = &qp->base.ex;
	struct efa_sq *sq = &qp->sq;

	/* Not zeroed, so that pages which no batch reaches are never touched. */
	sq->drafts = malloc((sq->queue.depth + 1) * sq->wqe_size);
	if (!sq->drafts)
		return refuse(ENOMEM, "out of memory for the drafts of %u sends", sq->queue.depth);
	memset(sq->drafts, 0, sq->wqe_size);
	sq->draft = sq->drafts;

	ex->wr_start = qp->locked ? start_locked : start_unlocked;
	ex->wr_complete = completers[efa_sq_traits(sq)];
	ex->wr_abort = abort_batch;
	ex->wr_send = IF_ASKED(SEND, build_send);
	ex->wr_send_imm = IF_ASKED(SEND_WITH_IMM, build_send_imm);
	ex->wr_rdma_read = IF_ASKED(RDMA_READ, build_read);
	ex->wr_rdma_write = IF_ASKED(RDMA_WRITE, build_write);
	ex->wr_rdma_write_imm = IF_ASKED(RDMA_WRITE_WITH_IMM, build_write_imm);
	ex->wr_set_ud_addr = set_address;
	ex->wr_set_sge = set_sge;
	ex->wr_set_sge_list = set_sge_list;
	ex->wr_set_inline_data = set_inline;
	ex->wr_set_inline_data_list = set_inline_list;
	if (efa_wr_flags & EFADV_WR_EX_WITH_PROCESSING_HINTS)
		qp->dv.wr_set_processing_hints = set_hints;
	qp_mark_extended(&qp->base);
	return 0;
}
