/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs. */
#include <uverbs/commands.h>

#include <string.h>

#define NO_HANDLE UINT64_MAX

/* A request to create a QP, as all routes can put it. */
struct qp_request {
	uint64_t user_handle;
	uint64_t pd, send_cq, recv_cq, srq, xrcd;
	uint32_t type;
	uint32_t flags;
	struct ib_uverbs_qp_cap cap;
};

static void release_qp(struct sim_object *object)
{
	struct sim_device *device = object->context->device;

	device->model->destroy_qp((struct sim_qp *)object);
	device->qp_count--;
}

static void *take_parent(struct sim_call *call, struct sim_qp *qp, uint16_t type, uint64_t handle)
{
	void *parent = sim_object_find(call, type, handle);

	sim_object_use(&qp->object, parent);
	return parent;
}

static void take_parents(struct sim_call *call, struct sim_qp *qp, const struct qp_request *request)
{
	if (qp->type == IB_UVERBS_QPT_XRC_TGT) {
		qp->xrcd = take_parent(call, qp, UVERBS_OBJECT_XRCD, request->xrcd);
		return;
	}
	qp->pd = take_parent(call, qp, UVERBS_OBJECT_PD, request->pd);
	qp->send_cq = take_parent(call, qp, UVERBS_OBJECT_CQ, request->send_cq);
	if (qp->type == IB_UVERBS_QPT_XRC_INI) {
		qp->cap.max_recv_wr = qp->cap.max_recv_sge = 0;
		return;
	}
	qp->recv_cq = take_parent(call, qp, UVERBS_OBJECT_CQ, request->recv_cq);
	if (request->srq != NO_HANDLE)
		qp->srq = take_parent(call, qp, UVERBS_OBJECT_SRQ, request->srq);
}

static json_t *handle_of(const void *object)
{
	return object ? json_integer(((const struct sim_object *)object)->handle) : NULL;
}

static void note_qp(struct sim_call *call, const struct sim_qp *qp)
{
	sim_note(call, "{si si sb so* so* so* so* so* si si si si si}", "type", qp->type, "flags",
		 qp->flags, "signal_all", qp->signal_all, "pd", handle_of(qp->pd), "send_cq",
		 handle_of(qp->send_cq), "recv_cq", handle_of(qp->recv_cq), "srq",
		 handle_of(qp->srq), "xrcd", handle_of(qp->xrcd), "max_send_wr",
		 qp->cap.max_send_wr, "max_recv_wr", qp->cap.max_recv_wr, "max_send_sge",
		 qp->cap.max_send_sge, "max_recv_sge", qp->cap.max_recv_sge, "max_inline_data",
		 qp->cap.max_inline_data);
}

static bool is_known_type(uint32_t type)
{
	return (type >= IB_UVERBS_QPT_RC && type <= IB_UVERBS_QPT_UD) ||
	       (type >= IB_UVERBS_QPT_RAW_PACKET && type <= IB_UVERBS_QPT_XRC_TGT) ||
	       type == IB_UVERBS_QPT_DRIVER;
}

/* NULL, with call->error set, on failure. */
static struct sim_qp *create(struct sim_call *call, const struct qp_request *request)
{
	struct sim_device *device = call->device;
	struct sim_qp *qp =
		sim_object_create(call, UVERBS_OBJECT_QP, MAX(device->model->qp_size, sizeof(*qp)));

	qp->object.user_handle = request->user_handle;
	qp->type = request->type;
	qp->flags = request->flags & ~IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
	qp->signal_all = request->flags & IB_UVERBS_QP_CREATE_SQ_SIG_ALL;
	qp->cap = request->cap;
	take_parents(call, qp, request);
	note_qp(call, qp);
	if (!is_known_type(qp->type))
		sim_call_fail(call, EINVAL);
	if (device->qp_count >= device->attr.base.max_qp)
		sim_call_fail(call, ENOMEM);
	if (call->error)
		return NULL;
	call->error = device->model->create_qp(call, qp);
	if (call->error)
		return NULL;
	device->qp_count++;
	qp->object.release = release_qp;
	sim_note(call, "{si}", "qpn", qp->number);
	return qp;
}

static int create_by_write(struct sim_call *call, const struct ib_uverbs_ex_create_qp *wire)
{
	struct qp_request request = {
		.user_handle = wire->user_handle,
		.pd = wire->pd_handle,
		.xrcd = wire->pd_handle,
		.send_cq = wire->send_cq_handle,
		.recv_cq = wire->recv_cq_handle,
		.srq = wire->is_srq ? wire->srq_handle : NO_HANDLE,
		.type = wire->qp_type,
		.flags = wire->create_flags |
			 (wire->sq_sig_all ? IB_UVERBS_QP_CREATE_SQ_SIG_ALL : 0),
		.cap = { wire->max_send_wr, wire->max_recv_wr, wire->max_send_sge,
			 wire->max_recv_sge, wire->max_inline_data },
	};
	struct ib_uverbs_ex_create_qp_resp response = { .response_length = sizeof(response) };
	struct sim_qp *qp;

	if (wire->comp_mask)
		return EOPNOTSUPP;
	qp = create(call, &request);
	if (!qp)
		return call->error;
	response.base.qp_handle = qp->object.handle;
	response.base.qpn = qp->number;
	memcpy(&response.base.max_send_wr, &qp->cap, sizeof(qp->cap));
	return sim_respond(call, &response, sizeof(response));
}

/* The plain request is the response address, then the start of the extended one. */
static int create_qp(struct sim_call *call)
{
	struct ib_uverbs_ex_create_qp wire = { 0 };

	memcpy(&wire, call->request + 1, offsetof(struct ib_uverbs_ex_create_qp, reserved));
	return create_by_write(call, &wire);
}

static int create_qp_ex(struct sim_call *call)
{
	return create_by_write(call, sim_request(call, ib_uverbs_ex_create_qp));
}

static uint64_t optional_handle(struct sim_call *call, uint16_t id)
{
	return sim_attr(call, id) ? sim_attr_handle(call, id) : NO_HANDLE;
}

static int create_qp_method(struct sim_call *call)
{
	struct qp_request request = {
		.user_handle = sim_attr_number(call, UVERBS_ATTR_CREATE_QP_USER_HANDLE),
		.pd = optional_handle(call, UVERBS_ATTR_CREATE_QP_PD_HANDLE),
		.xrcd = optional_handle(call, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE),
		.send_cq = optional_handle(call, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE),
		.recv_cq = optional_handle(call, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE),
		.srq = optional_handle(call, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE),
		.type = sim_attr_number(call, UVERBS_ATTR_CREATE_QP_TYPE),
		.flags = sim_attr_number_or(call, UVERBS_ATTR_CREATE_QP_FLAGS, 0),
	};
	struct sim_qp *qp;

	sim_attr_in(call, UVERBS_ATTR_CREATE_QP_CAP, &request.cap, sizeof(request.cap));
	qp = create(call, &request);
	if (!qp)
		return call->error;
	sim_attr_put(call, UVERBS_ATTR_CREATE_QP_RESP_CAP, qp->cap);
	sim_attr_put(call, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, qp->number);
	return sim_attr_out_handle(call, UVERBS_ATTR_CREATE_QP_HANDLE, qp->object.handle);
}

static int check_path(const struct sim_device *device, const struct ib_uverbs_qp_dest *path)
{
	return sim_check_address(device, path->port_num, path->is_global, path->sgid_index);
}

static int check_change(const struct sim_device *device, const struct ib_uverbs_modify_qp *change)
{
	uint32_t mask = change->attr_mask;
	int err = 0;

	if (((mask & IBV_QP_PORT) && change->port_num != SIM_PORT) ||
	    ((mask & IBV_QP_STATE) && change->qp_state > IBV_QPS_ERR) ||
	    ((mask & IBV_QP_CUR_STATE) && change->cur_qp_state > IBV_QPS_ERR))
		return EINVAL;
	if (mask & IBV_QP_AV)
		err = check_path(device, &change->dest);
	if (!err && (mask & IBV_QP_ALT_PATH))
		err = check_path(device, &change->alt_dest);
	return err;
}

static int modify_qp(struct sim_call *call)
{
	const struct ib_uverbs_ex_modify_qp *change = sim_request(call, ib_uverbs_ex_modify_qp);
	struct sim_qp *qp = sim_object_find(call, UVERBS_OBJECT_QP, change->base.qp_handle);
	struct ib_uverbs_ex_modify_qp_resp response = { .response_length = sizeof(response) };
	int err;

	sim_note(call, "o", sim_qp_describe_change(&change->base));
	if (!qp)
		return call->error;
	err = check_change(call->device, &change->base)
		      ?: call->device->model->modify_qp(call, qp, change);
	return err ?: sim_respond(call, &response, sizeof(response));
}

static int modify_qp_plain(struct sim_call *call)
{
	if (sim_request(call, ib_uverbs_modify_qp)->attr_mask >= 2 * IBV_QP_DEST_QPN)
		return EOPNOTSUPP;
	return modify_qp(call);
}

static int query_qp(struct sim_call *call)
{
	const struct ib_uverbs_query_qp *request = sim_request(call, ib_uverbs_query_qp);
	struct sim_qp *qp = sim_object_find(call, UVERBS_OBJECT_QP, request->qp_handle);
	struct ib_uverbs_query_qp_resp response;
	int err;

	sim_note(call, "{si si}", "handle", request->qp_handle, "mask", request->attr_mask);
	if (!qp)
		return call->error;
	err = call->device->model->query_qp(call, qp, request->attr_mask);
	if (err)
		return err;
	response = qp->attr;
	response.qp_state = response.cur_qp_state = qp->state;
	memcpy(&response.max_send_wr, &qp->cap, sizeof(qp->cap));
	return sim_respond(call, &response, sizeof(response));
}

const struct sim_command sim_qp_commands[] = {
	{ SIM_PLAIN(create_qp, CREATE_QP) },
	{ SIM_PLAIN(query_qp, QUERY_QP) },
	{ SIM_DESTROY_WITH_EVENTS("destroy_qp", UVERBS_OBJECT_QP, DESTROY_QP) },
	{ SIM_WRITE("modify_qp", modify_qp_plain, MODIFY_QP, sizeof(struct ib_uverbs_modify_qp),
		    0) },
	{ SIM_WRITE_EX("modify_qp", modify_qp, MODIFY_QP, sizeof(struct ib_uverbs_modify_qp), 0) },
	{ SIM_WRITE_EX("create_qp", create_qp_ex, CREATE_QP,
		       offsetof(struct ib_uverbs_ex_create_qp, create_flags),
		       sizeof(struct ib_uverbs_ex_create_qp_resp)) },
	{ SIM_METHOD("create_qp", create_qp_method, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE,
		     UVERBS_ATTR_CREATE_QP_RESP_QP_NUM) },
	{ SIM_DESTROY_METHOD("destroy_qp", UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY,
			     UVERBS_ATTR_DESTROY_QP_RESP) },
	{ 0 },
};
