/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared receive queues, basic and XRC. */
#include "queues.h"

enum {
	FIRST_NUMBER = 0x80,
	MIN_SLOT_SIZE = 32,
};

struct mlx5_srq *mlx5_srq_find(const struct mlx5_device *device, uint32_t number)
{
	return sim_ids_find(&device->srqs, number - FIRST_NUMBER);
}

static bool is_below_limit(const struct mlx5_srq *srq)
{
	return (uint16_t)(srq->rq.posted - srq->rq.taken) < srq->limit;
}

void mlx5_srq_check_limit(struct mlx5_srq *srq)
{
	if (is_below_limit(srq) && mlx5_rq_refresh(mlx5_device_of(srq), &srq->rq) &&
	    is_below_limit(srq)) {
		srq->limit = 0;
		mlx5_raise(&srq->object, srq->rq.owner, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
}

static void release_srq(struct sim_object *object)
{
	struct mlx5_srq *srq = (struct mlx5_srq *)object;

	sim_ids_remove(&mlx5_device_of(srq)->srqs, srq->rq.owner - FIRST_NUMBER);
	mlx5_unsubscribe(mlx5_context_of(srq), object);
	mlx5_record_detach(&srq->record);
	sim_memory_release(&srq->rq.ring);
}

int mlx5_srq_init(struct mlx5_srq *srq)
{
	struct mlx5_device *device = mlx5_device_of(srq);

	if (sim_ids_add(&device->srqs, srq, device->base.attr.base.max_srq, &srq->rq.owner))
		return ENOMEM;
	srq->rq.owner += FIRST_NUMBER;
	srq->rq.shared = true;
	srq->rq.record = &srq->record;
	srq->object.release = release_srq;
	return 0;
}

static int find_parents(struct sim_call *call, struct mlx5_srq *srq,
			const struct ib_uverbs_create_xsrq *command)
{
	srq->pd = sim_object_find(call, UVERBS_OBJECT_PD, command->pd_handle);
	sim_object_use(&srq->object, srq->pd);
	if (command->srq_type == IB_UVERBS_SRQT_XRC) {
		struct sim_object *xrcd =
			sim_object_find(call, UVERBS_OBJECT_XRCD, command->xrcd_handle);

		srq->cq = sim_object_find(call, UVERBS_OBJECT_CQ, command->cq_handle);
		srq->domain = mlx5_domain_of(xrcd);
		sim_object_use(&srq->object, xrcd);
		sim_object_use(&srq->object, srq->cq);
	}
	return call->error;
}

/* The kernel works the geometry out from the attributes, as the provider did for its buffer. */
static int take_ring(struct sim_call *call, struct mlx5_srq *srq,
		     const struct ib_uverbs_create_xsrq *command)
{
	uint64_t slot_size = round_up_pow2(
		MAX(MIN_SLOT_SIZE, ((uint64_t)command->max_sge + 1) * DV_MLX5_UNIT_SIZE));
	struct mlx5_rq *rq = &srq->rq;
	struct mlx5_ib_create_srq request;
	int error = 0;

	if (!sim_udata_in(call, &request, sizeof(request)) || request.reserved0 ||
	    request.reserved1 || command->max_wr >= MLX5_MAX_RING || slot_size > MLX5_MAX_RECV_SIZE)
		return EINVAL;
	sim_note(call, "{s:I, s:I}", "driver_flags", (json_int_t)request.flags, "user_index",
		 (json_int_t)request.uidx);
	rq->slots = round_up_pow2(command->max_wr + 1);
	rq->slot_size = slot_size;
	rq->header_size = sizeof(struct dv_mlx5_srq_link);
	rq->linked = true;
	if (srq->domain)
		error = mlx5_take_user_index(call->context->state, request.uidx, &srq->user_index);
	if (!error)
		error = sim_memory_from_address(&rq->ring, call->process, request.buf_addr,
						rq->slots * slot_size, 0);
	return error ? error : mlx5_record_attach(call, &srq->record, request.db_addr);
}

static int create(struct sim_call *call, const struct ib_uverbs_create_xsrq *command,
		  struct ib_uverbs_create_srq_resp *reply)
{
	struct mlx5_ib_create_srq_resp driver_reply = { 0 };
	struct mlx5_srq *srq;
	int error;

	sim_note(call, "{s:I, s:I, s:I, s:I}", "type", (json_int_t)command->srq_type, "max_wr",
		 (json_int_t)command->max_wr, "max_sge", (json_int_t)command->max_sge, "limit",
		 (json_int_t)command->srq_limit);
	if (command->srq_type > IB_UVERBS_SRQT_XRC) {
		sim_unmodelled(call->device, "tag matching");
		return EOPNOTSUPP;
	}
	srq = sim_object_create(call, UVERBS_OBJECT_SRQ, sizeof(*srq));
	if (mlx5_srq_init(srq))
		return ENOMEM;
	srq->object.user_handle = command->user_handle;
	error = find_parents(call, srq, command) ?: take_ring(call, srq, command);
	if (error)
		return error;
	*reply = (struct ib_uverbs_create_srq_resp){
		.srq_handle = srq->object.handle,
		.max_wr = srq->rq.slots - 1,
		.max_sge = command->max_sge,
		.srqn = srq->domain ? srq->rq.owner : 0,
	};
	driver_reply.srqn = srq->rq.owner;
	return sim_udata_out(call, &driver_reply, sizeof(driver_reply.srqn));
}

static int create_and_respond(struct sim_call *call, const struct ib_uverbs_create_xsrq *command)
{
	struct ib_uverbs_create_srq_resp reply;

	return create(call, command, &reply) ?: sim_respond(call, &reply, sizeof(reply));
}

static int create_basic(struct sim_call *call)
{
	const struct ib_uverbs_create_srq *basic = sim_request(call, ib_uverbs_create_srq);
	struct ib_uverbs_create_xsrq command = {
		.user_handle = basic->user_handle,
		.pd_handle = basic->pd_handle,
		.max_wr = basic->max_wr,
		.max_sge = basic->max_sge,
		.srq_limit = basic->srq_limit,
	};

	return create_and_respond(call, &command);
}

static int create_typed(struct sim_call *call)
{
	return create_and_respond(call, sim_request(call, ib_uverbs_create_xsrq));
}

static int create_by_method(struct sim_call *call)
{
	struct ib_uverbs_create_xsrq command = {
		.user_handle = sim_attr_number(call, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE),
		.srq_type = sim_attr_number(call, UVERBS_ATTR_CREATE_SRQ_TYPE),
		.pd_handle = sim_attr_handle(call, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE),
		.max_wr = sim_attr_number(call, UVERBS_ATTR_CREATE_SRQ_MAX_WR),
		.max_sge = sim_attr_number(call, UVERBS_ATTR_CREATE_SRQ_MAX_SGE),
		.srq_limit = sim_attr_number(call, UVERBS_ATTR_CREATE_SRQ_LIMIT),
	};
	struct ib_uverbs_create_srq_resp reply;
	int error;

	if (command.srq_type == IB_UVERBS_SRQT_XRC) {
		command.xrcd_handle = sim_attr_handle(call, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE);
		command.cq_handle = sim_attr_handle(call, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE);
	}
	error = call->error ?: create(call, &command, &reply);
	if (error)
		return error;
	sim_attr_put(call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, reply.max_wr);
	sim_attr_put(call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, reply.max_sge);
	sim_attr_put(call, UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, reply.srqn);
	return sim_attr_out_handle(call, UVERBS_ATTR_CREATE_SRQ_HANDLE, reply.srq_handle);
}

static int modify_srq(struct sim_call *call)
{
	const struct ib_uverbs_modify_srq *command = sim_request(call, ib_uverbs_modify_srq);
	struct mlx5_srq *srq = sim_object_find(call, UVERBS_OBJECT_SRQ, command->srq_handle);

	sim_note(call, "{s:I, s:I}", "mask", (json_int_t)command->attr_mask, "limit",
		 (json_int_t)command->srq_limit);
	if (!srq || command->attr_mask & IBV_SRQ_MAX_WR)
		return EINVAL;
	if (command->attr_mask & IBV_SRQ_LIMIT) {
		if (command->srq_limit >= srq->rq.slots)
			return EINVAL;
		srq->limit = command->srq_limit;
	}
	return 0;
}

static int query_srq(struct sim_call *call)
{
	const struct mlx5_srq *srq = sim_object_find(
		call, UVERBS_OBJECT_SRQ, sim_request(call, ib_uverbs_query_srq)->srq_handle);
	struct ib_uverbs_query_srq_resp reply = { 0 };

	if (!srq)
		return call->error;
	reply.max_wr = srq->rq.slots - 1;
	reply.max_sge = srq->rq.slot_size / DV_MLX5_UNIT_SIZE - 1;
	reply.srq_limit = srq->limit;
	return sim_respond(call, &reply, sizeof(reply));
}

const struct sim_command mlx5_srq_commands[] = {
	{ SIM_WRITE("create_srq", create_basic, CREATE_SRQ, sizeof(struct ib_uverbs_create_srq),
		    sizeof(struct ib_uverbs_create_srq_resp)) },
	{ SIM_WRITE("create_srq", create_typed, CREATE_XSRQ, sizeof(struct ib_uverbs_create_xsrq),
		    sizeof(struct ib_uverbs_create_srq_resp)) },
	{ SIM_METHOD("create_srq", create_by_method, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE,
		     UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM) },
	{ SIM_WRITE("modify_srq", modify_srq, MODIFY_SRQ, sizeof(struct ib_uverbs_modify_srq), 0) },
	{ SIM_PLAIN(query_srq, QUERY_SRQ) },
	{ SIM_DESTROY_WITH_EVENTS("destroy_srq", UVERBS_OBJECT_SRQ, DESTROY_SRQ) },
	{ SIM_DESTROY_METHOD("destroy_srq", UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY,
			     UVERBS_ATTR_DESTROY_SRQ_RESP) },
	{ 0 },
};
