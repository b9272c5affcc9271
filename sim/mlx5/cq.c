/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: their commands, writing entries, overrun and arming. */
#include "transfer.h"

enum {
	FIRST_NUMBER = 0x400,
	KNOWN_FLAGS = MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD |
		      MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX | UAPI_MLX5_CQ_REAL_TIME_TS,
};

/* A CQ's first arm word is 0, so a sweep can tell that it was written only if it held this. */
#define NEVER_ARMED UINT32_MAX

struct mlx5_cq *mlx5_cq_find(const struct mlx5_context *context, uint32_t number)
{
	struct mlx5_cq *cq = sim_ids_find(&context->device->cqs, number - FIRST_NUMBER);

	return cq && mlx5_context_of(cq) == context ? cq : NULL;
}

static uint32_t entries_since(const struct mlx5_cq *cq, uint32_t index)
{
	return (cq->produced - index) & DV_MLX5_NUMBER_MASK;
}

static void fire(struct mlx5_cq *cq)
{
	cq->arming = MLX5_DISARMED;
	cq->fired_sequence = cq->armed_sequence;
	mlx5_record_mark_busy(&cq->record);
	mlx5_raise_completion(&cq->base, cq->number);
}

/* A request with the sequence number of the last event is a repeat of the one that it answered. */
void mlx5_cq_arm(struct mlx5_cq *cq, uint32_t word)
{
	int sequence = word >> DV_MLX5_ARM_SEQUENCE_SHIFT & DV_MLX5_ARM_SEQUENCE_MASK;
	enum mlx5_arming asked = word & DV_MLX5_ARM_SOLICITED ? MLX5_ARMED_SOLICITED : MLX5_ARMED;

	if (word == NEVER_ARMED || sequence == cq->fired_sequence)
		return;
	cq->armed_sequence = sequence;
	cq->arming = MAX(cq->arming, asked);
	if (entries_since(cq, word) > (cq->arming == MLX5_ARMED ? 0 : cq->unsolicited))
		fire(cq);
}

static void swept(struct mlx5_record *record, const uint32_t words[2])
{
	mlx5_cq_arm(CONTAINER_OF(record, struct mlx5_cq, record), words[DV_MLX5_RECORD_ARM]);
}

static bool has_room(struct mlx5_cq *cq, uint32_t slots)
{
	if (cq->base.flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN ||
	    entries_since(cq, cq->consumed) < slots)
		return true;
	/* A client that is gone has not overrun anything. */
	return !mlx5_record_read(&cq->record, DV_MLX5_RECORD_CONSUMED, &cq->consumed) ||
	       entries_since(cq, cq->consumed) < slots;
}

/* A collapsed CQ is polled on the WQE counter, so the last word lands last, and in one piece. */
static void write_collapsed(struct mlx5_cq *cq, const uint8_t *entry, size_t size)
{
	size_t body = size - sizeof(uint64_t);

	sim_memory_write(&cq->ring, cq->slot_size - size, entry, body);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	sim_memory_write(&cq->ring, cq->slot_size - sizeof(uint64_t), entry + body,
			 sizeof(uint64_t));
}

static void write_entry(struct mlx5_cq *cq, struct mlx5_completion *completion)
{
	uint64_t slot_end = (uint64_t)(cq->produced % cq->slots + 1) * cq->slot_size;
	size_t size = completion->cqe.op_own & DV_MLX5_CQE_SCATTER_64 ? sizeof(*completion)
								      : sizeof(completion->cqe);
	const uint8_t *entry = (uint8_t *)(completion + 1) - size;

	if (cq->produced & cq->slots)
		completion->cqe.op_own |= DV_MLX5_CQE_OWNER;
	sim_trace(cq->base.object.context->device, "completion", "o",
		  mlx5_describe_completion(cq, &completion->cqe));
	if (cq->collapsed)
		write_collapsed(cq, entry, size);
	else
		sim_memory_publish(&cq->ring, slot_end - size, entry, size, size - 1);
	cq->produced++;
	cq->unsolicited++;
}

static void overrun(struct mlx5_cq *cq)
{
	sim_cq_report_overrun(&cq->base, cq->number, cq->slots);
	cq->overrun = true;
	mlx5_raise(&cq->base.object, cq->number, IBV_EVENT_CQ_ERR);
}

void mlx5_complete(struct mlx5_cq *cq, struct mlx5_qp *qp, struct mlx5_completion *completion)
{
	struct dv_mlx5_cqe *cqe = &completion->cqe;
	bool failed = cqe->op_own >> DV_MLX5_CQE_KIND_SHIFT >= DV_MLX5_CQE_SEND_ERROR;

	mlx5_push_writes(mlx5_device_of(cq));
	if (!cq->overrun && !has_room(cq, cq->slots))
		overrun(cq);
	if (cq->overrun) {
		mlx5_qp_fail_with_event(qp, IBV_EVENT_QP_FATAL);
		return;
	}
	if (!failed)
		cqe->timestamp = dv_swap64(mlx5_clock_read(mlx5_context_of(cq)));
	write_entry(cq, completion);
	if (failed || cqe->op_own & DV_MLX5_CQE_SOLICITED)
		cq->unsolicited = 0;
	if (cq->arming == MLX5_ARMED || (cq->arming == MLX5_ARMED_SOLICITED && !cq->unsolicited))
		fire(cq);
}

uint8_t *mlx5_completion_payload(struct mlx5_completion *completion, size_t len, bool keep_source)
{
	bool wide = keep_source || len > sizeof(completion->cqe.payload);

	completion->cqe.op_own |= wide ? DV_MLX5_CQE_SCATTER_64 : DV_MLX5_CQE_SCATTER_32;
	return wide ? completion->wide_payload : completion->cqe.payload;
}

static int check_request(struct sim_call *call, const struct sim_cq *base,
			 const struct mlx5_ib_create_cq *request)
{
	if (base->entries >= MLX5_MAX_CQ_RING ||
	    call->udata_length < offsetof(struct mlx5_ib_create_cq, cqe_comp_en) ||
	    request->flags & ~KNOWN_FLAGS || request->reserved0 || request->reserved1 ||
	    (request->cqe_size != DV_MLX5_CQE_SIZE && request->cqe_size != DV_MLX5_WIDE_CQE_SIZE))
		return EINVAL;
	if (request->cqe_comp_en == 1)
		sim_unmodelled(call->device, "CQE compression");
	if (request->cqe_comp_en == 1 || (request->flags & MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD &&
					  request->cqe_size != DV_MLX5_WIDE_CQE_SIZE))
		return EOPNOTSUPP;
	return 0;
}

static int choose_uar(struct sim_call *call, struct mlx5_cq *cq,
		      const struct mlx5_ib_create_cq *request)
{
	const struct mlx5_context *context = call->context->state;

	if (sim_attr(call, UAPI_MLX5_ATTR_CREATE_CQ_UAR_INDEX))
		cq->uar = sim_attr_number(call, UAPI_MLX5_ATTR_CREATE_CQ_UAR_INDEX);
	else if (request->flags & MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX)
		cq->uar = request->uar_page_index;
	else
		return context->terms.tot_bfregs ? 0 : EINVAL;
	return mlx5_uar_exists(context, cq->uar) ? 0 : EINVAL;
}

int mlx5_cq_take_number(struct mlx5_cq *cq)
{
	int error = sim_ids_add(&mlx5_device_of(cq)->cqs, cq, DV_MLX5_NUMBER_MASK - FIRST_NUMBER,
				&cq->number);

	cq->number += FIRST_NUMBER;
	return error;
}

void mlx5_cq_start(struct mlx5_cq *cq)
{
	cq->fired_sequence = -1;
	if (!sim_strict) {
		cq->record.swept = swept;
		mlx5_record_write(&cq->record, DV_MLX5_RECORD_ARM, NEVER_ARMED);
	}
}

static int set_up(struct sim_call *call, struct mlx5_cq *cq,
		  const struct mlx5_ib_create_cq *request)
{
	struct mlx5_ib_create_cq_resp reply = { .cqn = cq->number };
	int error = choose_uar(call, cq, request);

	cq->slots = round_up_pow2(cq->base.entries + 1);
	cq->slot_size = request->cqe_size;
	cq->base.entries = cq->slots - 1;
	if (!error)
		error = sim_memory_from_address(&cq->ring, call->process, request->buf_addr,
						(uint64_t)cq->slots * cq->slot_size,
						SIM_MEMORY_WRITE);
	if (!error)
		error = mlx5_record_attach(call, &cq->record, request->db_addr);
	if (error)
		return error;
	mlx5_cq_start(cq);
	return sim_udata_out(call, &reply, sizeof(reply.cqn));
}

int mlx5_create_cq(struct sim_call *call, struct sim_cq *base)
{
	struct mlx5_cq *cq = mlx5_cq(base);
	struct mlx5_ib_create_cq request;
	int error;

	sim_udata_in(call, &request, sizeof(request));
	sim_note(call, "{s:I, s:i, s:i}", "cqe_size", (json_int_t)request.cqe_size, "driver_flags",
		 request.flags, "uar", request.uar_page_index);
	error = check_request(call, base, &request) ?: mlx5_cq_take_number(cq);
	if (error)
		return error;
	error = set_up(call, cq, &request);
	if (error)
		mlx5_destroy_cq(base);
	return error;
}

void mlx5_destroy_cq(struct sim_cq *base)
{
	struct mlx5_cq *cq = mlx5_cq(base);

	sim_ids_remove(&mlx5_device_of(cq)->cqs, cq->number - FIRST_NUMBER);
	mlx5_unsubscribe(mlx5_context_of(cq), &base->object);
	mlx5_record_detach(&cq->record);
	sim_memory_release(&cq->ring);
}

/* A marker ends the old ring. The client moves what lies before it to the new one. */
static int replace_ring(struct sim_call *call, struct mlx5_cq *cq, uint32_t slots,
			const struct mlx5_ib_resize_cq *request)
{
	struct mlx5_completion marker = { .cqe.op_own = DV_MLX5_CQE_RESIZED
							<< DV_MLX5_CQE_KIND_SHIFT };
	struct sim_memory ring;
	int error;

	if (request->reserved0 || request->reserved1 || request->cqe_size != cq->slot_size ||
	    cq->overrun || !has_room(cq, MIN(slots, cq->slots)))
		return EINVAL;
	error = sim_memory_from_address(&ring, call->process, request->buf_addr,
					(uint64_t)slots * cq->slot_size, SIM_MEMORY_WRITE);
	if (error)
		return error;
	write_entry(cq, &marker);
	sim_memory_release(&cq->ring);
	cq->ring = ring;
	cq->slots = slots;
	cq->base.entries = slots - 1;
	return 0;
}

static int resize_cq(struct sim_call *call)
{
	const struct ib_uverbs_resize_cq *command = sim_request(call, ib_uverbs_resize_cq);
	struct mlx5_cq *cq = sim_object_find(call, UVERBS_OBJECT_CQ, command->cq_handle);
	uint64_t slots = round_up_pow2((uint64_t)command->cqe + 1);
	struct ib_uverbs_resize_cq_resp reply = { .cqe = slots - 1 };
	struct mlx5_ib_resize_cq request;
	int error;

	if (!cq || !command->cqe || slots > MLX5_MAX_CQ_RING)
		return EINVAL;
	sim_note(call, "{s:i, s:i}", "cqn", cq->number, "entries", command->cqe);
	sim_udata_in(call, &request, sizeof(request));
	error = slots == cq->slots ? 0 : replace_ring(call, cq, slots, &request);
	return error ? error : sim_respond(call, &reply, sizeof(reply));
}

/* Moderation only ever holds an event back, so raising each at once stays within its terms. */
static int moderate_cq(struct sim_call *call)
{
	const struct ib_uverbs_ex_modify_cq *command = sim_request(call, ib_uverbs_ex_modify_cq);
	const struct mlx5_cq *cq = sim_object_find(call, UVERBS_OBJECT_CQ, command->cq_handle);

	if (!cq || !command->attr_mask || command->reserved)
		return EINVAL;
	if (command->attr_mask > IBV_CQ_ATTR_MODERATE)
		return EOPNOTSUPP;
	sim_note(call, "{s:i, s:i, s:i}", "cqn", cq->number, "count", command->attr.cq_count,
		 "period", command->attr.cq_period);
	if (command->attr.cq_period >
	    call->device->attr.cq_moderation_caps.max_cq_moderation_period)
		return EINVAL;
	return 0;
}

const struct sim_command mlx5_cq_commands[] = {
	{ SIM_PLAIN(resize_cq, RESIZE_CQ) },
	{ SIM_WRITE_EX("modify_cq", moderate_cq, MODIFY_CQ, sizeof(struct ib_uverbs_ex_modify_cq),
		       0) },
	{ 0 },
};
