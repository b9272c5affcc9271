/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * ibv_post_send(). It stores each descriptor straight to the device. For a lone request with one
 * SGE, that step is compiled without the loop around it.
 */
#include "send.h"

#include <dverbs/hw/copy.h>

static COLD int refuse_opcode(const struct efa_qp *qp, enum ibv_wr_opcode opcode)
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

/* What a request's descriptor holds. */
enum payload {
	ONE_BUFFER,
	ONE_INLINE,
	ANY_PAYLOAD,
};

/* Puts any list into zeroed words, and returns the descriptor's count. */
static OUT_OF_LINE uint32_t put_list(uint64_t *data, const struct ibv_send_wr *wr)
{
	uint32_t bytes = 0;

	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		if (wr->send_flags & IBV_SEND_INLINE) {
			dv_copy_short((char *)data + bytes, (const void *)sge->addr, sge->length);
			bytes += sge->length;
		} else {
			dv_efa_put_local(data, sge->addr, sge->length, sge->lkey);
			data += 2;
		}
	}
	return wr->send_flags & IBV_SEND_INLINE ? bytes : (uint32_t)wr->num_sge;
}

/* Stores the descriptor of a request that has passed its checks. */
DV_ALWAYS_INLINE void store_request(struct efa_sq *sq, uint32_t position,
				    const struct ibv_send_wr *wr, enum payload payload,
				    unsigned int traits)
{
	const struct efa_sq_place at = efa_sq_place_of(sq, position, traits);
	const bool inlined =
		payload == ANY_PAYLOAD ? wr->send_flags & IBV_SEND_INLINE : payload == ONE_INLINE;
	struct dv_efa_request request = {
		.head = efa_sq_head(at, wr->wr_id, traits),
		.id_high = efa_sq_id_high(wr->wr_id, traits),
		.op = DV_EFA_OP_SEND | (inlined ? DV_EFA_CTRL1_INLINE : 0),
		.address = dv_efa_address_of(wr->wr.ud.remote_qpn, efa_ah_number(wr->wr.ud.ah),
					     wr->wr.ud.remote_qkey),
	};
	uint64_t word[DV_EFA_WIDE_WQE_WORDS];

	if (wr->opcode == IBV_WR_SEND_WITH_IMM) {
		/* Set here and not in @op, which so stays a constant for the encoder. */
		request.head |= dv_efa_shape(DV_EFA_CTRL1_IMM, 0) ^ dv_efa_shape(0, 0);
		request.imm = dv_swap32(wr->imm_data);
	}
	if (payload == ANY_PAYLOAD) {
		memset(word, 0, efa_sq_words(traits) * sizeof(*word));
		dv_efa_encode_header(word, &request, put_list(word + DV_EFA_DATA_WORD, wr));
	} else {
		request.addr = wr->sg_list->addr;
		request.len_key = dv_len_key(wr->sg_list->length, wr->sg_list->lkey);
		dv_efa_encode(word, efa_sq_words(traits), &request);
	}
	dv_mmio_store_block(at.slot, word);
	if (traits & EFA_SQ_WIDE)
		dv_mmio_store_block(at.slot + DV_EFA_WQE_WORDS, word + DV_EFA_WQE_WORDS);
}

DV_ALWAYS_INLINE int check_request(const struct efa_qp *qp, const struct ibv_send_wr *wr)
{
	if (dv_unlikely(!is_send(wr)))
		return refuse_opcode(qp, wr->opcode);
	if (wr->send_flags & IBV_SEND_INLINE && wr->num_sge >= 0) {
		size_t bytes = 0;

		for (int i = 0; i < wr->num_sge; i++)
			bytes += wr->sg_list[i].length;
		if (dv_unlikely(bytes > qp->sq.max_inline))
			return efa_sq_check_inline(qp, bytes);
	} else if (dv_unlikely((uint32_t)wr->num_sge > qp->sq.queue.max_sge)) {
		return refuse(EINVAL, "QP %u: num_sge %d is outside 0 to its max_send_sge of %u",
			      qp->base.ibv.qp_num, wr->num_sge, qp->sq.queue.max_sge);
	}
	return dv_likely(wr->wr.ud.ah) ? 0 : efa_sq_refuse_null_ah(qp);
}

/* These two are called with the lock, which they release. */

DV_ALWAYS_INLINE int send_list(struct efa_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
			       unsigned int traits)
{
	struct efa_sq *sq = &qp->sq;
	uint32_t position;
	int err = 0;

	for (position = sq->queue.posted; wr; wr = wr->next) {
		if (!efa_sq_admits(sq, wr->send_flags))
			err = efa_sq_admit_slowly(qp, wr->send_flags, position - sq->queue.posted);
		if (dv_unlikely(err || (err = check_request(qp, wr)))) {
			*bad = wr;
			break;
		}
		if (wr->num_sge == 1 && !(wr->send_flags & IBV_SEND_INLINE))
			store_request(sq, position++, wr, ONE_BUFFER, traits);
		else
			store_request(sq, position++, wr, ANY_PAYLOAD, traits);
		if (position - sq->queue.posted == sq->max_batch && wr->next) {
			efa_sq_ring(sq, position);
			dv_wc_fence();
		}
	}
	if (position != sq->queue.posted)
		efa_sq_ring(sq, position);
	spin_unlock(&sq->queue.lock);
	return err;
}

/* False, with nothing done, unless the list is one good request with one SGE. */
DV_ALWAYS_INLINE bool send_one(struct efa_sq *sq, const struct ibv_send_wr *wr,
			       enum payload payload, unsigned int traits)
{
	uint32_t position;

	if (dv_unlikely(wr->next || wr->num_sge != 1 || !is_send(wr) || !wr->wr.ud.ah ||
			(payload == ONE_INLINE && wr->sg_list->length > sq->max_inline) ||
			!efa_sq_admits(sq, wr->send_flags)))
		return false;
	position = sq->queue.posted;
	store_request(sq, position, wr, payload, traits);
	efa_sq_ring(sq, position + 1);
	spin_unlock(&sq->queue.lock);
	return true;
}

/* Three functions, so that none saves registers on behalf of another. */
#define SEND_PATHS(traits)                                                                     \
	static OUT_OF_LINE int send_list_##traits(struct efa_qp *qp, struct ibv_send_wr *wr,   \
						  struct ibv_send_wr **bad)                    \
	{                                                                                      \
		return send_list(qp, wr, bad, traits);                                         \
	}                                                                                      \
	static OUT_OF_LINE int send_inline_##traits(struct efa_qp *qp, struct ibv_send_wr *wr, \
						    struct ibv_send_wr **bad)                  \
	{                                                                                      \
		return send_one(&qp->sq, wr, ONE_INLINE, traits)                               \
			       ? 0                                                             \
			       : send_list_##traits(qp, wr, bad);                              \
	}                                                                                      \
	static int send_single_##traits(struct efa_qp *qp, struct ibv_send_wr *wr,             \
					struct ibv_send_wr **bad)                              \
	{                                                                                      \
		if (wr && wr->send_flags & IBV_SEND_INLINE)                                    \
			return send_inline_##traits(qp, wr, bad);                              \
		return wr && send_one(&qp->sq, wr, ONE_BUFFER, traits)                         \
			       ? 0                                                             \
			       : send_list_##traits(qp, wr, bad);                              \
	}

EFA_FOR_ALL_TRAITS(SEND_PATHS)

#define SEND_PATH_ROW(traits) { send_list_##traits, send_single_##traits },

void efa_sq_choose_path(struct efa_sq *sq)
{
	static efa_send_path *const paths[][2] = { EFA_FOR_ALL_TRAITS(SEND_PATH_ROW) };

	sq->post = paths[efa_sq_traits(sq)][sq->queue.max_sge > 0];
}

int efa_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct efa_qp *qp = efa_qp_of(ibv);

	efa_sq_enter(&qp->sq, qp->locked);
	return qp->sq.post(qp, wr, bad);
}
