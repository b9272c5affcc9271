/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors and completions as JSON. Addresses count from the start of their registration, in the
 * raw bytes too, so that two runs can be compared.
 */
#include <efa/efa.h>

#include <string.h>

static const char *op_name(unsigned int op)
{
	static const char *const names[] = { "send", "read", "write" };

	return op < ARRAY_SIZE(names) ? names[op] : "unknown";
}

static json_t *describe_span(struct sim_device *device, struct dv_efa_span *span, uint32_t key)
{
	span->addr = sim_key_relative(device, key, span->addr);
	return sim_json_buffer(span->key, span->addr, span->len);
}

static void describe_data(const struct efa_qp *qp, struct dv_efa_wqe *wqe, json_t *fields)
{
	struct efa_device *device = efa_device_of(&qp->base.object);
	const struct efa_dest *dest = sim_ids_find(&device->dests, wqe->ah);
	bool is_send = efa_op(wqe) == DV_EFA_OP_SEND;
	struct dv_efa_span *spans = is_send ? wqe->local : &wqe->rdma.local;
	size_t count = MIN(wqe->count, is_send ? DV_EFA_MAX_SEND_SGE : DV_EFA_MAX_RDMA_SGE);
	json_t *local = json_array();

	if (!is_send)
		json_object_set_new(fields, "remote",
				    describe_span(dest ? dest->peer : NULL, &wqe->rdma.remote,
						  wqe->rdma.remote.key));
	if (wqe->ctrl1 & DV_EFA_CTRL1_INLINE)
		json_array_append_new(
			local, sim_json_inline(spans, MIN(wqe->count, DV_EFA_WIDE_MAX_INLINE)));
	else
		for (size_t i = 0; i < count; i++)
			json_array_append_new(local,
					      describe_span(&device->base, &spans[i],
							    spans[i].key & DV_EFA_LKEY_MASK));
	json_object_set_new(fields, "local", local);
}

static json_int_t request_id(uint16_t low, const uint16_t high[3])
{
	uint16_t words[] = { low, high[0], high[1], high[2] };
	json_int_t id;

	memcpy(&id, words, sizeof(id));
	return id;
}

json_t *efa_describe_wqe(const struct efa_qp *qp, const struct dv_efa_wqe *wqe, uint32_t index)
{
	struct dv_efa_wqe copy = { 0 };
	json_t *fields;

	memcpy(&copy, wqe ? wqe : efa_queue_slot(&qp->sq, index), qp->sq.entry_size);
	fields =
		json_pack("{ss si sI ss sI si si si sI si si so*}", "queue", "sq", "qpn",
			  qp->base.number, "index", (json_int_t)index, "op", op_name(efa_op(&copy)),
			  "req_id", request_id(copy.req_id, copy.req_id_high), "phase",
			  copy.ctrl2 & DV_EFA_CTRL2_PHASE, "ah", copy.ah, "dest_qpn", copy.dest_qpn,
			  "qkey", (json_int_t)copy.qkey, "hint", copy.ctrl3, "count", copy.count,
			  "imm", copy.ctrl1 & DV_EFA_CTRL1_IMM ? json_integer(copy.imm) : NULL);
	describe_data(qp, &copy, fields);
	json_object_set_new(fields, "raw", sim_json_hex(&copy, qp->sq.entry_size));
	return fields;
}

json_t *efa_describe_recv(const struct efa_qp *qp, uint32_t index)
{
	struct dv_efa_recv copy;
	uint32_t key;

	memcpy(&copy, efa_queue_slot(&qp->rq, index), sizeof(copy));
	key = copy.lkey_ctrl & DV_EFA_LKEY_MASK;
	copy.addr = sim_key_relative(qp->base.object.context->device, key, copy.addr);
	return json_pack("{ss si sI si s[o] sb sb so}", "queue", "rq", "qpn", qp->base.number,
			 "index", (json_int_t)index, "req_id", copy.req_id, "local",
			 sim_json_buffer(key, copy.addr, copy.len), "first",
			 !!(copy.lkey_ctrl & DV_EFA_RECV_FIRST), "last",
			 !!(copy.lkey_ctrl & DV_EFA_RECV_LAST), "raw",
			 sim_json_hex(&copy, sizeof(copy)));
}

static json_t *describe_arrival(const struct dv_efa_cqe *entry, unsigned int op)
{
	uint32_t length =
		entry->recv.len | (op == DV_EFA_OP_WRITE ? (uint32_t)entry->len_high << 16 : 0);

	return json_pack("{sI si si sb so*}", "length", (json_int_t)length, "src_ah",
			 entry->recv.src_ah, "src_qpn", entry->recv.src_qpn, "unsolicited",
			 !!(entry->flags & DV_EFA_CQE_UNSOLICITED), "imm",
			 entry->flags & DV_EFA_CQE_IMM ? json_integer(entry->imm) : NULL);
}

json_t *efa_describe_cqe(const struct efa_cq *cq, uint16_t sub_cq, const struct dv_efa_cqe *entry)
{
	bool is_send = entry->flags & DV_EFA_CQE_SEND_QUEUE;
	unsigned int op = (entry->flags & DV_EFA_CQE_OP_MASK) >> DV_EFA_CQE_OP_SHIFT;
	json_t *fields = json_pack(
		"{ss si si si ss sI si}", "queue", is_send ? "sq" : "rq", "qpn", entry->qpn, "cqn",
		cq->number, "sub_cq", sub_cq, "op", op_name(op), "req_id",
		is_send ? request_id(entry->req_id, entry->req_id_high) : entry->req_id, "status",
		entry->status);

	if (!is_send)
		json_object_update_new(fields, describe_arrival(entry, op));
	json_object_set_new(fields, "raw", sim_json_hex(entry, cq->entry_size));
	return fields;
}
