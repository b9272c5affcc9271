/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Requests that change a memory key: binding or invalidating a window, and configuring an indirect
 * key. Each is a UMR WQE: a block of control, a block with the key's new context, then a list.
 */
#include "../devx/mkey.h"
#include "send.h"

#include <inttypes.h>

#include <providers/common/handover.h>

#define MAX_WINDOW_LENGTH (UINT32_C(1) << 31)

enum {
	LIST_UNIT = 2 * DV_MLX5_BLOCK_UNITS,
	KEY_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
		     IBV_ACCESS_REMOTE_ATOMIC,
	SET_ACCESS = DV_MLX5_UMR_SET_LOCAL_WRITE | DV_MLX5_UMR_SET_REMOTE_READ |
		     DV_MLX5_UMR_SET_REMOTE_WRITE | DV_MLX5_UMR_SET_ATOMIC,
};

static struct dv_mlx5_umr *umr_of(const struct send_queue *sq)
{
	return (struct dv_mlx5_umr *)(sq->last.control + 1);
}

static struct dv_mlx5_mkey *context_of(const struct send_queue *sq)
{
	return (struct dv_mlx5_mkey *)unit_of_last(sq, DV_MLX5_BLOCK_UNITS);
}

/* A UMR that sets only the key's state and tag, and the QP that may use it. */
static int open_umr(struct send_queue *sq, const struct request *request, uint32_t wc_opcode,
		    uint32_t qpn, uint8_t tag)
{
	const int err = stage_control(sq, request, wc_opcode, LIST_UNIT);

	if (err)
		return err;
	*umr_of(sq) = (struct dv_mlx5_umr){
		.flags = DV_MLX5_UMR_INLINE,
		.set = dv_swap64(DV_MLX5_UMR_SET_FREE | DV_MLX5_UMR_SET_TAG),
	};
	*context_of(sq) = (struct dv_mlx5_mkey){ .qpn_tag = dv_swap32(qpn << 8 | tag) };
	sq->state.cursor |= CURSOR_FENCE;
	return 0;
}

static void put_access(const struct send_queue *sq, unsigned int flags)
{
	umr_of(sq)->set |= dv_swap64(SET_ACCESS);
	context_of(sq)->access = (flags & IBV_ACCESS_LOCAL_WRITE ? DV_MLX5_MKEY_LOCAL_WRITE : 0) |
				 (flags & IBV_ACCESS_REMOTE_READ ? DV_MLX5_MKEY_REMOTE_READ : 0) |
				 (flags & IBV_ACCESS_REMOTE_WRITE ? DV_MLX5_MKEY_REMOTE_WRITE : 0) |
				 (flags & IBV_ACCESS_REMOTE_ATOMIC ? DV_MLX5_MKEY_ATOMIC : 0);
}

/* Make room for a list of @entries that maps @length bytes, and pad it to a whole block. */
static int open_list(struct send_queue *sq, uint32_t entries, uint64_t length)
{
	const uint32_t units = roundup(entries, DV_MLX5_BLOCK_UNITS);

	if (resize_last(sq, LIST_UNIT + units))
		return ENOMEM;
	umr_of(sq)->set |= dv_swap64(DV_MLX5_UMR_SET_LEN);
	umr_of(sq)->list_units = dv_swap16(units);
	context_of(sq)->len = dv_swap64(length);
	for (uint32_t n = entries; n < units; n++)
		dv_mlx5_put(unit_of_last(sq, LIST_UNIT + n), 0, 0);
	return 0;
}

/* Windows */

static int put_range(struct send_queue *sq, const struct ibv_mw_bind_info *range)
{
	if (open_list(sq, 1, range->length))
		return ENOMEM;
	dv_mlx5_put_data(unit_of_last(sq, LIST_UNIT), range->addr, range->length, range->mr->lkey);
	put_access(sq, range->mw_access_flags);
	umr_of(sq)->set |= dv_swap64(DV_MLX5_UMR_SET_START);
	if (!(range->mw_access_flags & IBV_ACCESS_ZERO_BASED))
		context_of(sq)->start = dv_swap64(range->addr);
	return 0;
}

/* A type 2 window must be free to be bound, and then belongs to the QP until that frees it. */
int stage_bind(struct send_queue *sq, const struct request *request, enum ibv_mw_type type,
	       uint32_t new_key, const struct ibv_mw_bind_info *range)
{
	const bool belongs_to_qp = type != IBV_MW_TYPE_1;
	int err;

	if (range->length > MAX_WINDOW_LENGTH)
		return refuse(EOPNOTSUPP, "a window of %" PRIu64 " bytes: the limit is %u",
			      range->length, MAX_WINDOW_LENGTH);
	if (range->length && !range->mr)
		return refuse(EINVAL, "a window of %" PRIu64 " bytes needs an MR, but mr is NULL",
			      range->length);
	err = open_umr(sq, request,
		       request->opcode == IBV_WR_BIND_MW ? IBV_WC_BIND_MW : IBV_WC_LOCAL_INV,
		       belongs_to_qp && range->length ? sq->qpn : DV_MLX5_MKEY_ANY_QP, new_key);
	if (err)
		return err;
	umr_of(sq)->flags |= DV_MLX5_UMR_LIST_OFFSET;
	if (belongs_to_qp) {
		umr_of(sq)->set |= dv_swap64(DV_MLX5_UMR_SET_QPN);
		umr_of(sq)->flags |= range->length ? DV_MLX5_UMR_CHECK_FREE : DV_MLX5_UMR_CHECK_QPN;
	}
	if (range->length)
		return put_range(sq, range);
	context_of(sq)->state = DV_MLX5_MKEY_FREE;
	return 0;
}

/* Indirect keys. A request announces its number of setters, and is complete after the last. */

static int stage_configure(struct mlx5_qp *qp, struct mlx5dv_mkey *key,
			   const struct mlx5dv_mkey_conf_attr *attr)
{
	const struct request request = { IBV_WR_BIND_MW, &qp->base.ex.wr_id, &qp->base.ex.wr_flags,
					 .imm = dv_swap32(key->lkey) };

	if (!(*request.flags & IBV_SEND_INLINE))
		return refuse(EOPNOTSUPP, "wr_flags %#x: configuring a key needs IBV_SEND_INLINE",
			      *request.flags);
	if (attr->comp_mask || attr->conf_flags & ~MLX5DV_MKEY_CONF_FLAG_RESET_SIG_ATTR)
		return refuse(EOPNOTSUPP,
			      "key conf_flags %#x and comp_mask %#" PRIx64
			      ": only RESET_SIG_ATTR is defined",
			      attr->conf_flags, attr->comp_mask);
	if ((uint8_t)key->lkey && !to_mkey(key)->may_change_tag)
		return refuse(EOPNOTSUPP, "key %#x: this kernel does not let its low byte change",
			      key->lkey);
	qp->sq.inlined = true;
	return open_umr(&qp->sq, &request, MLX5DV_WC_UMR, DV_MLX5_MKEY_ANY_QP, key->lkey);
}

static void build_configure(struct mlx5dv_qp_ex *dv, struct mlx5dv_mkey *key, uint8_t setters,
			    struct mlx5dv_mkey_conf_attr *attr)
{
	struct send_queue *sq = &qp_of(dv)->sq;

	if (!close_request(sq))
		return;
	fail_batch(sq, stage_configure(qp_of(dv), key, attr));
	sq->key = to_mkey(key);
	sq->setters_left = setters;
	if (setters && !sq->error)
		sq->state.cursor |= CURSOR_INCOMPLETE;
}

/* Counts a setter of the fields in @set. False if the batch has failed, or fails now. */
static bool admit_setter(struct send_queue *sq, uint64_t set, const char *what)
{
	if (sq->error)
		return false;
	if (!(sq->state.cursor & CURSOR_INCOMPLETE))
		fail_batch(sq,
			   refuse(EINVAL,
				  "a key's %s was set on QP %u, but no mlx5dv_wr_mkey_configure "
				  "is waiting for a setter",
				  what, sq->qpn));
	else if (umr_of(sq)->set & dv_swap64(set))
		fail_batch(sq, refuse(EINVAL, "a key's %s was set twice in one request on QP %u",
				      what, sq->qpn));
	else if (!--sq->setters_left)
		sq->state.cursor &= ~CURSOR_INCOMPLETE;
	return !sq->error;
}

static void set_access(struct mlx5dv_qp_ex *dv, uint32_t flags)
{
	struct send_queue *sq = &qp_of(dv)->sq;

	if (!admit_setter(sq, SET_ACCESS, "access"))
		return;
	if (flags & ~KEY_ACCESS)
		fail_batch(sq, refuse(EINVAL, "a key's access_flags %#x: only bits %#x apply",
				      flags, KEY_ACCESS));
	else
		put_access(sq, flags);
}

/* The list travels in the WQE, in the room of inline data. */
static int check_entries(const struct send_queue *sq, uint32_t entries)
{
	const size_t room = (sq->max_inline + DV_MLX5_INLINE_HEADER) / DV_MLX5_UNIT_SIZE;

	if (entries > room || entries > sq->key->max_entries)
		return refuse(ENOMEM,
			      "a layout of %u entries: the key's max_entries is %u, and the "
			      "max_inline_data of QP %u holds %zu",
			      entries, sq->key->max_entries, sq->qpn, room);
	return 0;
}

static void set_list(struct mlx5dv_qp_ex *dv, uint16_t count, const struct ibv_sge *sges)
{
	struct send_queue *sq = &qp_of(dv)->sq;
	uint64_t length = 0;

	if (!admit_setter(sq, DV_MLX5_UMR_SET_LEN, "layout"))
		return;
	for (uint32_t i = 0; i < count; i++)
		length += sges[i].length;
	fail_batch(sq, check_entries(sq, count) ?: open_list(sq, count, length));
	for (uint32_t i = 0; i < count && !sq->error; i++)
		put_sge(unit_of_last(sq, LIST_UNIT + i), &sges[i]);
}

/* The repeat segment is an entry of the list too. */
static int put_interleaved(struct send_queue *sq, uint32_t rounds, uint16_t count,
			   const struct mlx5dv_mr_interleaved *buffers)
{
	uint64_t round_len = 0;

	if (check_entries(sq, 1 + count))
		return ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		if ((uint64_t)buffers[i].bytes_count + buffers[i].bytes_skip > UINT16_MAX)
			return refuse(EINVAL,
				      "entry %u has bytes_count %u and bytes_skip %u: the limit of "
				      "their sum is %d",
				      i, buffers[i].bytes_count, buffers[i].bytes_skip, UINT16_MAX);
		round_len += buffers[i].bytes_count;
	}
	if (open_list(sq, 1 + count, round_len * rounds))
		return ENOMEM;
	*(struct dv_mlx5_repeat *)unit_of_last(sq, LIST_UNIT) =
		(struct dv_mlx5_repeat){ dv_swap32(round_len), dv_swap32(DV_MLX5_UMR_REPEAT),
					 dv_swap32(rounds), .count = dv_swap16(count) };
	for (const struct mlx5dv_mr_interleaved *at = buffers; at < buffers + count; at++)
		*(struct dv_mlx5_stride *)unit_of_last(sq, LIST_UNIT + 1 + at - buffers) =
			(struct dv_mlx5_stride){ dv_swap16(at->bytes_count + at->bytes_skip),
						 dv_swap16(at->bytes_count), dv_swap32(at->lkey),
						 dv_swap64(at->addr) };
	return 0;
}

static void set_interleaved(struct mlx5dv_qp_ex *dv, uint32_t rounds, uint16_t count,
			    const struct mlx5dv_mr_interleaved *buffers)
{
	struct send_queue *sq = &qp_of(dv)->sq;

	if (admit_setter(sq, DV_MLX5_UMR_SET_LEN, "layout"))
		fail_batch(sq, put_interleaved(sq, rounds, count, buffers));
}

static void build_list(struct mlx5dv_qp_ex *dv, struct mlx5dv_mkey *key, uint32_t access,
		       uint16_t count, struct ibv_sge *sges)
{
	build_configure(dv, key, 2, &(struct mlx5dv_mkey_conf_attr){ 0 });
	set_access(dv, access);
	set_list(dv, count, sges);
}

static void build_interleaved(struct mlx5dv_qp_ex *dv, struct mlx5dv_mkey *key, uint32_t access,
			      uint32_t rounds, uint16_t count,
			      struct mlx5dv_mr_interleaved *buffers)
{
	build_configure(dv, key, 2, &(struct mlx5dv_mkey_conf_attr){ 0 });
	set_access(dv, access);
	set_interleaved(dv, rounds, count, buffers);
}

static void refuse_feature(struct mlx5dv_qp_ex *dv, const char *call, const char *feature)
{
	struct send_queue *sq = &qp_of(dv)->sq;

	if (!sq->error)
		fail_batch(sq, refuse_for_stock(call, feature));
}

static void set_signature(struct mlx5dv_qp_ex *dv, const struct mlx5dv_sig_block_attr *attr)
{
	refuse_feature(dv, "mlx5dv_wr_set_mkey_sig_block", "block signatures");
}

static void set_crypto(struct mlx5dv_qp_ex *dv, const struct mlx5dv_crypto_attr *attr)
{
	refuse_feature(dv, "mlx5dv_wr_set_mkey_crypto", "crypto");
}

void refuse_memcpy(struct mlx5dv_qp_ex *dv, uint32_t to_key, uint64_t to, uint32_t from_key,
		   uint64_t from, size_t length)
{
	refuse_feature(dv, "mlx5dv_wr_memcpy", "DMA offload");
}

void set_key_builders(struct mlx5dv_qp_ex *dv)
{
	dv->wr_mr_list = build_list;
	dv->wr_mr_interleaved = build_interleaved;
	dv->wr_mkey_configure = build_configure;
	dv->wr_set_mkey_access_flags = set_access;
	dv->wr_set_mkey_layout_list = set_list;
	dv->wr_set_mkey_layout_interleaved = set_interleaved;
	dv->wr_set_mkey_sig_block = set_signature;
	dv->wr_set_mkey_crypto = set_crypto;
}
