/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a context, and the queries that let another process import it. */
#include <stdlib.h>

#include "doorbell.h"

enum {
	DYNAMIC_REGISTERS = 1024,
	CACHE_LINE = 64,
	UMR_CHANGES_TAG = 1 << 5, /* in the reply's comp_mask */
};

static int read_request(struct sim_call *call, struct mlx5_ib_alloc_ucontext_req_v2 *request)
{
	if (call->udata_length != sizeof(struct mlx5_ib_alloc_ucontext_req) &&
	    call->udata_length < offsetof(struct mlx5_ib_alloc_ucontext_req_v2, max_cqe_version))
		return EINVAL;
	sim_udata_in(call, request, sizeof(*request));
	if (request->flags & ~MLX5_IB_ALLOC_UCTX_DEVX || request->comp_mask || request->reserved0 ||
	    request->reserved1 || request->reserved2)
		return EOPNOTSUPP;
	request->total_num_bfregs =
		roundup(request->total_num_bfregs, DV_MLX5_UAR_USABLE_REGISTERS);
	if (request->num_low_latency_bfregs > request->total_num_bfregs - 1)
		return EINVAL;
	return request->flags && !mlx5_device(call->device)->devx ? EINVAL : 0;
}

static struct mlx5_ib_alloc_ucontext_resp offer_terms(const struct mlx5_device *device)
{
	return (struct mlx5_ib_alloc_ucontext_resp){
		.response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
		.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET |
			     MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_DUMP_FILL_MKEY |
			     (device->ece ? MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE : 0) |
			     (device->devx ? UMR_CHANGES_TAG : 0),
		.cmds_supp_uhw =
			MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
		.num_ports = 1,
		.qp_tab_size = device->max_qp,
		.max_send_wqebb = MLX5_MAX_RING,
		.max_recv_wr = MLX5_MAX_RING,
		.max_srq_recv_wr = MLX5_MAX_RING,
		.max_sq_desc_sz = MLX5_MAX_WQE_SIZE,
		.max_rq_desc_sz = MLX5_MAX_RECV_SIZE,
		.cache_line_size = CACHE_LINE,
		.bf_reg_size = device->blueflame ? MLX5_REGISTER_SIZE : 0,
		.log_uar_size = __builtin_ctzl(page_size()),
		.num_uars_per_page = 1,
		.eth_min_inline = device->roce ? MLX5_USER_INLINE_MODE_NONE : 0,
		.clock_info_versions = 1 << MLX5_IB_CLOCK_INFO_V1,
		.dump_fill_mkey = MLX5_NULL_KEY,
	};
}

int mlx5_open(struct sim_call *call)
{
	struct mlx5_device *device = mlx5_device(call->device);
	struct mlx5_ib_alloc_ucontext_resp terms = offer_terms(device);
	struct mlx5_ib_alloc_ucontext_req_v2 request;
	struct mlx5_context *context;
	int error = read_request(call, &request);

	if (error)
		return error;
	terms.cqe_version = MIN(device->cqe_version, request.max_cqe_version);
	terms.response_length = MIN(sizeof(terms), call->udata_out.length);
	if (!device->dynamic_uar || !(request.lib_caps & MLX5_LIB_CAP_DYN_UAR)) {
		if (!request.total_num_bfregs)
			return EINVAL;
		if (request.total_num_bfregs > MLX5_MAX_STATIC_REGISTERS)
			return ENOMEM;
		terms.tot_bfregs = request.total_num_bfregs;
		terms.num_dyn_bfregs = DYNAMIC_REGISTERS;
	}
	if (sim_udata_out(call, &terms, sizeof(terms)))
		return call->error;

	context = sim_alloc(sizeof(*context));
	context->device = device;
	context->terms = terms;
	context->devx = request.flags & MLX5_IB_ALLOC_UCTX_DEVX;
	if (context->devx)
		sim_note(call, "{s:b}", "devx", true);
	list_init(&context->uars);
	list_init(&context->bursts);
	list_init(&context->record_pages);
	context->private_registers = request.num_low_latency_bfregs;
	error = mlx5_clock_open(call->context, context);
	if (error) {
		free(context);
		return error;
	}
	list_append(&device->contexts, &context->link);
	call->context->state = context;
	return 0;
}

void mlx5_close(struct sim_context *base)
{
	struct mlx5_context *context = base->state;

	list_remove(&context->link);
	mlx5_unsubscribe(context, NULL);
	mlx5_uars_close(context);
	sim_task_cancel(&context->sweep);
	sim_task_cancel(&context->busy_sweep);
	sim_ids_free(&context->device_memories);
	free(context);
	base->state = NULL;
}

int mlx5_create_pd(struct sim_call *call, struct sim_pd *pd)
{
	struct mlx5_ib_alloc_pd_resp reply = { .pdn = pd->number };

	return sim_udata_out(call, &reply, sizeof(reply));
}

int mlx5_take_user_index(const struct mlx5_context *context, uint32_t asked, uint32_t *index)
{
	*index = context->terms.cqe_version ? asked : 0;
	return *index >= UAPI_MLX5_NO_USER_INDEX ? EINVAL : 0;
}

static int query_context(struct sim_call *call)
{
	const struct mlx5_context *context = call->context->state;
	uint64_t core_support = IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS;

	sim_attr_put(call, UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS, call->device->comp_vectors);
	sim_attr_put(call, UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, core_support);
	return sim_attr_put(call, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, context->terms);
}

static int query_pd(struct sim_call *call)
{
	struct sim_pd *pd = sim_attr_object(call, MLX5_IB_ATTR_QUERY_PD_HANDLE, UVERBS_OBJECT_PD);

	if (!pd)
		return call->error;
	return sim_attr_put(call, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, pd->number);
}

/* All that it can report is about the embedded switch, which is off. */
static int query_port(struct sim_call *call)
{
	struct uapi_mlx5_port_resp reply = { 0 };

	if (sim_attr_number(call, UAPI_MLX5_ATTR_QUERY_PORT_NUM) != SIM_PORT)
		return sim_call_fail(call, EINVAL);
	return sim_attr_put(call, UAPI_MLX5_ATTR_QUERY_PORT_RESP, reply);
}

static int refuse_steering(struct sim_call *call)
{
	sim_unmodelled(call->device, "flow steering");
	return EPROTONOSUPPORT;
}

const struct sim_command mlx5_context_commands[] = {
	{ SIM_METHOD("query_context", query_context, UVERBS_OBJECT_DEVICE,
		     UVERBS_METHOD_QUERY_CONTEXT, UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT) },
	{ SIM_METHOD("query_pd", query_pd, UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, 0) },
	{ SIM_METHOD("query_vport", query_port, UVERBS_OBJECT_DEVICE, UAPI_MLX5_METHOD_QUERY_PORT,
		     0) },
	{ SIM_METHOD("create_flow_matcher", refuse_steering, MLX5_IB_OBJECT_FLOW_MATCHER,
		     MLX5_IB_METHOD_FLOW_MATCHER_CREATE, 0) },
	{ 0 },
};
