/* SPDX-License-Identifier: BSD-2-Clause */
/* WQEs and completions as JSON, for the trace and for reports of broken rules. */
#include "queues.h"

static void add_number(json_t *object, const char *name, uint64_t value)
{
	json_object_set_new(object, name, json_integer((json_int_t)value));
}

static json_t *describe_segment(struct mlx5_device *device, const struct mlx5_segment *segment)
{
	json_t *buffer;

	if (segment->inlined)
		return sim_json_inline(segment->inlined, segment->len);
	buffer = sim_json_buffer(segment->lkey,
				 sim_key_relative(&device->base, segment->lkey, segment->addr),
				 segment->len);
	if (segment->stride)
		add_number(buffer, "stride", segment->stride);
	return buffer;
}

json_t *mlx5_describe_list(struct mlx5_device *device, const struct mlx5_list *list)
{
	json_t *segments = json_array();

	for (unsigned int i = 0; i < list->count; i++)
		json_array_append_new(segments, describe_segment(device, &list->at[i]));
	return segments;
}

static void describe_target(json_t *fields, struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	struct mlx5_device *device = mlx5_device_of(qp);
	struct ib_uverbs_qp_dest path = qp->base.attr.dest;

	if (qp->transport == MLX5_XRC_SEND)
		add_number(fields, "srqn", wqe->srqn);
	if (qp->transport == MLX5_UD || qp->transport == MLX5_DCI) {
		struct dv_mlx5_av av = wqe->av;

		/* A Q_Key fills only half of its field. */
		if (qp->transport == MLX5_UD)
			av.dc_key = av.qkey;
		path = mlx5_path_from_av(device, &av);
		add_number(fields, "dest_qpn", dv_swap32(av.dest) & DV_MLX5_NUMBER_MASK);
		json_object_set_new(fields, "address", sim_json_hex(&av, sizeof(av)));
	}
	if (mlx5_op_has_remote(wqe->opcode)) {
		struct mlx5_device *peer = mlx5_path_end(device, &path);
		uint64_t offset =
			sim_key_relative(peer ? &peer->base : NULL, wqe->rkey, wqe->remote_addr);

		json_object_set_new(fields, "remote",
				    sim_json_buffer(wqe->rkey, offset, wqe->list.len));
	}
}

static void describe_key_change(json_t *fields, const struct mlx5_wqe *wqe)
{
	uint64_t set = dv_swap64(wqe->umr.set);

	add_number(fields, "umr_flags", wqe->umr.flags);
	add_number(fields, "umr_mask", set);
	add_number(fields, "qpn_tag", dv_swap32(wqe->mkey.qpn_tag));
	json_object_set_new(fields, "free", json_boolean(wqe->mkey.state & DV_MLX5_MKEY_FREE));
	if (set & DV_MLX5_UMR_SET_LEN) {
		add_number(fields, "access", wqe->mkey.access);
		add_number(fields, "length", dv_swap64(wqe->mkey.len));
	} else if (set & DV_MLX5_UMR_SET_LOCAL_WRITE) {
		add_number(fields, "access", wqe->mkey.access);
	}
	if (wqe->rounds > 1)
		add_number(fields, "rounds", wqe->rounds);
}

static void describe_operands(json_t *fields, const struct mlx5_wqe *wqe)
{
	if (wqe->opcode == DV_MLX5_OP_CMP_SWAP || wqe->opcode == DV_MLX5_OP_MASKED_CMP_SWAP)
		add_number(fields, "compare", wqe->compare);
	add_number(fields, "swap_add", wqe->swap_add);
	if (wqe->opcode == DV_MLX5_OP_MASKED_CMP_SWAP) {
		add_number(fields, "compare_mask", wqe->compare_mask);
		add_number(fields, "swap_mask", wqe->swap_mask);
	}
	if (wqe->opcode == DV_MLX5_OP_MASKED_FETCH_ADD)
		add_number(fields, "boundaries", wqe->carry_stops);
}

/* Only what the device looks at, so bytes that a poster leaves stale do not show. */
json_t *mlx5_describe_wqe(struct mlx5_qp *qp, const struct mlx5_wqe *wqe)
{
	uint8_t opcode = wqe->opcode;
	json_t *fields = json_pack("{s:s, s:i, s:i, s:s, s:i, s:i, s:i}", "queue", "sq", "qpn",
				   wqe->qpn, "index", wqe->index, "op", mlx5_op_name(opcode),
				   "opcode", opcode, "units", wqe->units, "flags", wqe->flags);

	if (opcode == DV_MLX5_OP_SEND_IMM || opcode == DV_MLX5_OP_WRITE_IMM)
		add_number(fields, "imm", dv_swap32(wqe->imm));
	if (opcode == DV_MLX5_OP_SEND_INV || opcode == DV_MLX5_OP_UMR)
		add_number(fields, "key", dv_swap32(wqe->imm));
	if (opcode == DV_MLX5_OP_UMR)
		describe_key_change(fields, wqe);
	else if (opcode == MLX5_OP_WAIT)
		json_object_update_new(fields, json_pack("{s:i, s:i}", "cqn", wqe->wait_cqn,
							 "entry", wqe->wait_index));
	else if (opcode != DV_MLX5_OP_NOP && opcode != MLX5_OP_DUMP)
		describe_target(fields, qp, wqe);
	if (mlx5_op_is_atomic(opcode))
		describe_operands(fields, wqe);
	if (qp->log_streams)
		add_number(fields, "stream", wqe->stream);
	json_object_set_new(fields, "local", mlx5_describe_list(mlx5_device_of(qp), &wqe->list));
	return fields;
}

json_t *mlx5_describe_completion(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe)
{
	static const struct {
		const char *queue;
		const char *name;
	} kinds[] = {
		[DV_MLX5_CQE_SENT] = { "sq", "sent" },
		[DV_MLX5_CQE_RECV_WRITE_IMM] = { "rq", "received_write_imm" },
		[DV_MLX5_CQE_RECV] = { "rq", "received" },
		[DV_MLX5_CQE_RECV_IMM] = { "rq", "received_imm" },
		[DV_MLX5_CQE_RECV_INV] = { "rq", "received_inv" },
		[DV_MLX5_CQE_RESIZED] = { "cq", "resized" },
		[DV_MLX5_CQE_SEND_ERROR] = { "sq", "send_error" },
		[DV_MLX5_CQE_RECV_ERROR] = { "rq", "receive_error" },
	};
	unsigned int kind = cqe->op_own >> DV_MLX5_CQE_KIND_SHIFT;
	bool failed = kind >= DV_MLX5_CQE_SEND_ERROR;
	json_t *fields = json_pack("{s:s, s:i, s:i, s:s, s:i, s:i}", "queue", kinds[kind].queue,
				   "qpn", dv_swap32(cqe->op_qpn) & DV_MLX5_NUMBER_MASK, "cqn",
				   cq->number, "kind", kinds[kind].name, "index",
				   dv_swap16(cqe->counter), "status", failed ? cqe->syndrome : 0);

	if (!failed)
		add_number(fields, "length", dv_swap32(cqe->len));
	if (cqe->imm)
		add_number(fields, "imm", dv_swap32(cqe->imm));
	if (cqe->op_own & DV_MLX5_CQE_FORMAT_MASK)
		json_object_set_new(fields, "scattered", json_true());
	if (cqe->op_own & DV_MLX5_CQE_SOLICITED)
		json_object_set_new(fields, "solicited", json_true());
	return fields;
}
