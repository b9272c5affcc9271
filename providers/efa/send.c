/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_post_send(). A single valid request with one SGE takes a path compiled for its QP's traits.
 * That path hands everything else, untouched, to the one that takes lists and explains refusals.
 */
#include "send.h"

static bool is_ready(const struct efa_qp *qp)
{
	return qp->base.ibv.state == IBV_QPS_RTS || qp->base.ibv.state == IBV_QPS_SQD;
}

static __attribute__((cold, noinline)) int refuse_admission(const struct efa_qp *qp,
							    unsigned int flags)
{
	uint32_t qpn = qp->base.ibv.qp_num;

	if (efa_sq_is_taken(qp))
		return refuse(EBUSY, "the send queue of QP %u or its CQ belongs to the direct API",
			      qpn);
	if (!is_ready(qp))
		return refuse(EINVAL, "QP %u is in state %s; sending needs RTS", qpn,
			      qp_state_name(qp->base.ibv.state));
	if (!(flags & IBV_SEND_SIGNALED))
		return refuse(EINVAL,
			      "QP %u: EFA has no unsignalled sends; set IBV_SEND_SIGNALED or "
			      "sq_sig_all",
			      qpn);
	if (flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE))
		return refuse(EINVAL, "QP %u: send flags %#x: EFA has only SIGNALED and INLINE",
			      qpn, flags);
	return refuse_full("send queue of QP", qpn, qp->sq.queue.depth);
}

DV_ALWAYS_INLINE int admit(const struct efa_qp *qp, unsigned int send_flags, uint32_t position)
{
	unsigned int flags = send_flags | qp->sq.implied_flags;

	if (dv_likely(efa_sq_open_depth(&qp->sq) &&
		      (flags & ~IBV_SEND_INLINE) == IBV_SEND_SIGNALED &&
		      position != efa_queue_limit(&qp->sq.queue)))
		return 0;
	return refuse_admission(qp, flags);
}

int efa_sq_admit(const struct efa_qp *qp, unsigned int send_flags, uint32_t position)
{
	return admit(qp, send_flags, position);
}

int efa_sq_check_inline(const struct efa_qp *qp, size_t bytes)
{
	if (bytes > qp->sq.max_inline)
		return refuse(EINVAL, "QP %u: %zu inline bytes are over its max_inline_data of %u",
			      qp->base.ibv.qp_num, bytes, qp->sq.max_inline);
	return 0;
}

int efa_sq_refuse_null_ah(const struct efa_qp *qp)
{
	return refuse(EINVAL, "QP %u: the request's AH is NULL", qp->base.ibv.qp_num);
}

static __attribute__((cold)) int refuse_opcode(const struct efa_qp *qp, enum ibv_wr_opcode opcode)
{
	const char *advice = "EFA has no such operation";

	if (opcode == IBV_WR_RDMA_READ)
		advice = "use ibv_wr_rdma_read on an extended SRD QP";
	else if (opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		advice = "use ibv_wr_rdma_write or ibv_wr_rdma_write_imm on an extended SRD QP";
	return refuse(EINVAL, "QP %u: ibv_post_send takes only sends, not opcode %d; %s",
		      qp->base.ibv.qp_num, opcode, advice);
}

DV_ALWAYS_INLINE bool is_send(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM;
}

/* The words before the data of an admitted request, whose shape is given. Returns its slot. */
DV_ALWAYS_INLINE dv_mmio64 *put_header(struct efa_sq *sq, uint32_t position, uint64_t *word,
				       const struct ibv_send_wr *wr, uint64_t shape,
				       unsigned int traits)
{
	size_t index = position & sq->queue.mask;

	word[0] = efa_sq_id(sq, index, wr->wr_id, traits);
	word[0] |= efa_sq_phase(sq, position) | shape | dv_efa_dest(wr->wr.ud.remote_qpn);
	word[1] = dv_efa_ah(efa_ah_number(wr->wr.ud.ah));
	word[2] = wr->wr.ud.remote_qkey;
	word[3] = efa_sq_id_high(wr->wr_id, traits);
	if (wr->opcode == IBV_WR_SEND_WITH_IMM) {
		word[0] |= dv_efa_shape(DV_EFA_CTRL1_IMM, 0);
		word[1] |= dv_swap32(wr->imm_data);
	}
	return sq->ring + index * efa_sq_words(traits);
}

/* Word by word, since the compiler keeps an array that memset() has touched in memory. */
DV_ALWAYS_INLINE void clear_data(uint64_t *word, unsigned int traits)
{
#pragma GCC unroll 12
	for (size_t i = DV_EFA_DATA_WORD; i < efa_sq_words(traits); i++)
		word[i] = 0;
}

DV_ALWAYS_INLINE void put_sge(uint64_t *word, const struct ibv_sge *sge)
{
	dv_efa_put_local(word, sge->addr, sge->length, sge->lkey);
}

/* Lists */

static __attribute__((noinline)) int gather_inline(const struct efa_qp *qp,
						   const struct ibv_send_wr *wr, uint64_t *data,
						   uint32_t *count)
{
	size_t bytes = 0;

	for (int i = 0; i < wr->num_sge; i++)
		bytes += wr->sg_list[i].length;
	if (efa_sq_check_inline(qp, bytes))
		return EINVAL;
	*count = 0;
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (sge->length)
			memcpy((char *)data + *count, (const void *)sge->addr, sge->length);
		*count += sge->length;
	}
	return 0;
}

/* Checks a request, puts its data into zeroed words, and gives its shape. */
DV_ALWAYS_INLINE int put_data(const struct efa_qp *qp, const struct ibv_send_wr *wr, uint64_t *word,
			      uint64_t *shape)
{
	uint64_t *data = word + DV_EFA_DATA_WORD;
	uint32_t op = DV_EFA_OP_SEND, count = wr->num_sge;

	if (dv_unlikely(!is_send(wr)))
		return refuse_opcode(qp, wr->opcode);
	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge >= 0) {
		op |= DV_EFA_CTRL1_INLINE;
		if (gather_inline(qp, wr, data, &count))
			return EINVAL;
	} else if (dv_likely(count <= qp->sq.queue.max_sge)) {
		static_assert(DV_EFA_MAX_SEND_SGE == 2, "both are written out");
		if (count > 0)
			put_sge(data, &wr->sg_list[0]);
		if (count > 1)
			put_sge(data + 2, &wr->sg_list[1]);
	} else {
		return refuse(EINVAL, "QP %u: num_sge %d is outside 0 to its max_send_sge of %u",
			      qp->base.ibv.qp_num, wr->num_sge, qp->sq.queue.max_sge);
	}
	if (dv_unlikely(!wr->wr.ud.ah))
		return efa_sq_refuse_null_ah(qp);
	*shape = dv_efa_shape(op, count);
	return 0;
}

DV_ALWAYS_INLINE int send_list(struct efa_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
			       unsigned int traits)
{
	struct efa_sq *sq = &qp->sq;
	uint32_t position;
	int err = 0;

	efa_sq_enter(sq, traits);
	for (position = sq->queue.posted; wr; wr = wr->next) {
		uint64_t word[DV_EFA_WIDE_WQE_WORDS], shape = 0;

		clear_data(word, traits);
		err = admit(qp, wr->send_flags, position) ?: put_data(qp, wr, word, &shape);
		if (dv_unlikely(err)) {
			*bad = wr;
			break;
		}
		efa_sq_store(put_header(sq, position++, word, wr, shape, traits), word, traits);
		if (position - sq->queue.posted == sq->max_batch && wr->next) {
			efa_sq_ring(sq, position);
			dv_wc_fence();
		}
	}
	if (position != sq->queue.posted)
		efa_sq_ring(sq, position);
	efa_sq_leave(sq, traits);
	return err;
}

/* One request */

/* Returns false, with nothing done, if the queue is full. */
DV_ALWAYS_INLINE bool send_one(struct efa_sq *sq, const struct ibv_send_wr *wr, bool inlined,
			       unsigned int traits)
{
	const size_t inline_words =
		(traits & EFA_SQ_WIDE ? DV_EFA_WIDE_MAX_INLINE : DV_EFA_MAX_INLINE) / 8;
	uint64_t word[DV_EFA_WIDE_WQE_WORDS], shape = dv_efa_shape(DV_EFA_OP_SEND, 1);
	const struct ibv_sge *sge = wr->sg_list;
	uint32_t position;

	efa_sq_enter(sq, traits);
	position = sq->queue.posted;
	if (dv_unlikely(position == efa_queue_limit(&sq->queue))) {
		efa_sq_leave(sq, traits);
		return false;
	}
	clear_data(word, traits);
	if (inlined) {
		shape = dv_efa_shape(DV_EFA_OP_SEND | DV_EFA_CTRL1_INLINE, sge->length);
		dv_efa_put_inline(word + DV_EFA_DATA_WORD, inline_words, (const void *)sge->addr,
				  sge->length);
	} else {
		put_sge(word + DV_EFA_DATA_WORD, sge);
	}
	efa_sq_store(put_header(sq, position, word, wr, shape, traits), word, traits);
	efa_sq_ring(sq, position + 1);
	efa_sq_leave(sq, traits);
	return true;
}

DV_ALWAYS_INLINE bool is_single(const struct ibv_send_wr *wr)
{
	return wr && !wr->next && wr->num_sge == 1 && is_send(wr) && wr->wr.ud.ah;
}

/* Three functions, so that none saves registers on behalf of another. */
#define SEND_PATHS(traits)                                                                         \
	static __attribute__((noinline)) int send_list_##traits(                                   \
		struct efa_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)               \
	{                                                                                          \
		return send_list(qp, wr, bad, traits);                                             \
	}                                                                                          \
	static __attribute__((noinline)) int send_inline_##traits(                                 \
		struct efa_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)               \
	{                                                                                          \
		if (dv_likely(wr->sg_list->length <= qp->sq.max_inline &&                          \
			      send_one(&qp->sq, wr, true, traits)))                                \
			return 0;                                                                  \
		return send_list_##traits(qp, wr, bad);                                            \
	}                                                                                          \
	static int send_single_##traits(struct efa_qp *qp, struct ibv_send_wr *wr,                 \
					struct ibv_send_wr **bad)                                  \
	{                                                                                          \
		unsigned int flags = is_single(wr) ? wr->send_flags | qp->sq.implied_flags : 0;    \
                                                                                                   \
		if (flags == IBV_SEND_SIGNALED && dv_likely(send_one(&qp->sq, wr, false, traits))) \
			return 0;                                                                  \
		if (flags == (IBV_SEND_SIGNALED | IBV_SEND_INLINE))                                \
			return send_inline_##traits(qp, wr, bad);                                  \
		return send_list_##traits(qp, wr, bad);                                            \
	}

EFA_FOR_THREE_TRAITS(SEND_PATHS)

#define SEND_PATH_ROW(traits) { send_single_##traits, send_list_##traits },

void efa_sq_choose_path(struct efa_qp *qp)
{
	static const struct {
		efa_send_path *single, *list;
	} paths[] = { EFA_FOR_THREE_TRAITS(SEND_PATH_ROW) };
	bool open = is_ready(qp) && !efa_sq_is_taken(qp);
	unsigned int traits = efa_sq_traits(qp);

	__atomic_store_n(&qp->sq.open_depth, open ? qp->sq.queue.depth : 0, __ATOMIC_RELAXED);
	__atomic_store_n(&qp->sq.post,
			 open && qp->sq.queue.max_sge ? paths[traits].single : paths[traits].list,
			 __ATOMIC_RELAXED);
}

int efa_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct efa_qp *qp = efa_qp_of(ibv);

	return __atomic_load_n(&qp->sq.post, __ATOMIC_RELAXED)(qp, wr, bad);
}
