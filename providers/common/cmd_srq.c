/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands for shared receive queues, and the XRC domains that some of them belong to. */
#include "cmd_extra.h"

static int create_by_method(struct ibv_srq *srq, const struct ib_uverbs_create_xsrq *request,
			    struct ib_uverbs_create_srq_resp *reply, const struct udata *udata)
{
	struct ib_uverbs_attr *handle;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE);
	int err;

	if (request->srq_type == IBV_SRQT_XRC) {
		uverbs_handle(&call, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, request->xrcd_handle);
		uverbs_handle(&call, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, request->cq_handle);
		uverbs_out(&call, UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, &reply->srqn);
	}
	handle = uverbs_new_handle(&call, UVERBS_ATTR_CREATE_SRQ_HANDLE);
	uverbs_in64(&call, UVERBS_ATTR_CREATE_SRQ_TYPE, request->srq_type);
	uverbs_in64(&call, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, request->user_handle);
	uverbs_handle(&call, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, request->pd_handle);
	uverbs_in32(&call, UVERBS_ATTR_CREATE_SRQ_MAX_WR, request->max_wr);
	uverbs_in32(&call, UVERBS_ATTR_CREATE_SRQ_MAX_SGE, request->max_sge);
	uverbs_in32(&call, UVERBS_ATTR_CREATE_SRQ_LIMIT, request->srq_limit);
	uverbs_handle(&call, UVERBS_ATTR_CREATE_SRQ_EVENT_FD, srq->context->async_fd);
	uverbs_out(&call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, &reply->max_wr);
	uverbs_out(&call, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, &reply->max_sge);
	uverbs_add_udata(&call, udata);
	err = uverbs_try_ioctl(srq->context, &call);
	reply->srq_handle = handle->data;
	return err;
}

static int create_by_write(struct ibv_srq *srq, struct ib_uverbs_create_xsrq *request,
			   struct ib_uverbs_create_srq_resp *reply, const struct udata *udata)
{
	struct ib_uverbs_create_srq basic = {
		.user_handle = request->user_handle,
		.pd_handle = request->pd_handle,
		.max_wr = request->max_wr,
		.max_sge = request->max_sge,
		.srq_limit = request->srq_limit,
	};

	if (to_provider_context(srq->context)->imported)
		return EOPNOTSUPP;
	if (request->srq_type == IBV_SRQT_XRC)
		return uverbs_ask(srq->context, IB_USER_VERBS_CMD_CREATE_XSRQ, request, reply,
				  udata);
	return uverbs_ask(srq->context, IB_USER_VERBS_CMD_CREATE_SRQ, &basic, reply, udata);
}

int cmd_create_srq(struct ibv_pd *pd, struct ibv_srq *srq, struct ibv_srq_attr *sizes,
		   struct ibv_xrcd *xrcd, struct ibv_cq *cq, const struct udata *udata)
{
	struct ib_uverbs_create_xsrq request = {
		.user_handle = (uintptr_t)srq,
		.srq_type = xrcd ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd_handle = pd->handle,
		.xrcd_handle = xrcd ? handle_of_xrcd(xrcd) : 0,
		.cq_handle = xrcd ? cq->handle : 0,
		.max_wr = sizes->max_wr,
		.max_sge = sizes->max_sge,
		.srq_limit = sizes->srq_limit,
	};
	struct ib_uverbs_create_srq_resp reply = { 0 };
	int err;

	*srq = (struct ibv_srq){
		.context = pd->context,
		.pd = pd,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
	};
	err = create_by_method(srq, &request, &reply, udata);
	if (err == UVERBS_NO_METHOD)
		err = create_by_write(srq, &request, &reply, udata);
	if (err)
		return refuse(err,
			      "the kernel refused an SRQ of %u slots with %u SGEs each: %m; "
			      "ibv_query_device gives max_srq, max_srq_wr and max_srq_sge",
			      sizes->max_wr, sizes->max_sge);
	srq->handle = reply.srq_handle;
	sizes->max_wr = reply.max_wr;
	sizes->max_sge = reply.max_sge;
	return 0;
}

int cmd_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	struct ib_uverbs_modify_srq request = {
		.srq_handle = srq->handle,
		.attr_mask = mask,
		.max_wr = attr->max_wr,
		.srq_limit = attr->srq_limit,
	};

	return refuse_if(uverbs_tell(srq->context, IB_USER_VERBS_CMD_MODIFY_SRQ, &request),
			 "the kernel refused to modify the SRQ with attr_mask %#x, max_wr %u "
			 "and srq_limit %u: %m",
			 mask, attr->max_wr, attr->srq_limit);
}

int cmd_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct ib_uverbs_query_srq request = { .srq_handle = srq->handle };
	struct ib_uverbs_query_srq_resp reply = { 0 };
	int err = uverbs_ask(srq->context, IB_USER_VERBS_CMD_QUERY_SRQ, &request, &reply, NULL);

	if (!err)
		*attr = (struct ibv_srq_attr){ reply.max_wr, reply.max_sge, reply.srq_limit };
	return uverbs_result(err, "query the SRQ");
}

int cmd_destroy_srq(struct ibv_srq *srq)
{
	const struct event_counts events = { &srq->mutex, &srq->cond, { &srq->events_completed } };

	return uverbs_destroy_with_events(srq->context, UVERBS_OBJECT_SRQ,
					  UVERBS_METHOD_SRQ_DESTROY, IB_USER_VERBS_CMD_DESTROY_SRQ,
					  srq->handle, events, "destroy the SRQ");
}

struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	const uint32_t needed = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
	struct ib_uverbs_open_xrcd request = { .fd = attr->fd, .oflags = attr->oflags };
	struct ib_uverbs_open_xrcd_resp reply = { 0 };
	struct provider_xrcd *xrcd;
	int err;

	if (attr->comp_mask != needed)
		return refuse_null(attr->comp_mask > needed ? EOPNOTSUPP : EINVAL,
				   "XRCD comp_mask %#x: it must be FD and OFLAGS, %#x",
				   attr->comp_mask, needed);
	xrcd = allocate(sizeof(*xrcd), "an XRC domain");
	if (!xrcd)
		return NULL;
	err = refuse_if(uverbs_ask(context, IB_USER_VERBS_CMD_OPEN_XRCD, &request, &reply, NULL),
			"the kernel refused an XRC domain on fd %d with oflags %#o: %m", attr->fd,
			attr->oflags);
	*xrcd = (struct provider_xrcd){ .ibv.context = context, .handle = reply.xrcd_handle };
	return keep_unless(err, xrcd);
}

int close_xrcd(struct ibv_xrcd *xrcd)
{
	return free_unless(uverbs_destroy(xrcd->context, UVERBS_OBJECT_XRCD,
					  UVERBS_METHOD_XRCD_DESTROY, IB_USER_VERBS_CMD_CLOSE_XRCD,
					  handle_of_xrcd(xrcd), "close the XRC domain"),
			   xrcd);
}
