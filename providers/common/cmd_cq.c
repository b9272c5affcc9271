/* SPDX-License-Identifier: BSD-2-Clause */
/* Commands for completion queues. */
#include "cmd.h"

static int create_by_method(struct ibv_cq *cq, const struct cq_request *request, bool method_only,
			    const struct udata *udata)
{
	struct ib_uverbs_attr *handle, *events;
	union uverbs_call call = UVERBS_CALL(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	int err;

	handle = uverbs_new_handle(&call, UVERBS_ATTR_CREATE_CQ_HANDLE);
	uverbs_out(&call, UVERBS_ATTR_CREATE_CQ_RESP_CQE, &cq->cqe);
	uverbs_in32(&call, UVERBS_ATTR_CREATE_CQ_CQE, request->entries);
	uverbs_in64(&call, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, (uintptr_t)cq);
	if (request->channel)
		uverbs_handle(&call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, request->channel->fd);
	uverbs_in32(&call, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, request->vector);
	events = uverbs_handle(&call, UVERBS_ATTR_CREATE_CQ_EVENT_FD, cq->context->async_fd);
	/* The default event file is ours, unless the context came from another process. */
	if (!to_provider_context(cq->context)->imported)
		uverbs_optional(events);
	if (request->in_dmabuf) {
		if (request->fd != -1)
			uverbs_handle(&call, UAPI_ATTR_CREATE_CQ_BUFFER_FD, request->fd);
		uverbs_in64(&call, UAPI_ATTR_CREATE_CQ_BUFFER_OFFSET, request->offset);
		uverbs_in64(&call, UAPI_ATTR_CREATE_CQ_BUFFER_LENGTH, request->length);
	}
	if (request->flags)
		uverbs_in32(&call, UVERBS_ATTR_CREATE_CQ_FLAGS, request->flags);
	uverbs_add_udata(&call, udata);

	/* A kernel that lacks one of these attributes still has the method for other CQs. */
	err = method_only ? uverbs_ioctl(cq->context, &call) : uverbs_try_ioctl(cq->context, &call);
	cq->handle = handle->data;
	return method_only && (err == ENOTTY || err == UVERBS_NO_METHOD) ? EOPNOTSUPP : err;
}

static int create_by_write(struct ibv_cq *cq, const struct cq_request *request,
			   const struct udata *udata)
{
	struct ib_uverbs_ex_create_cq extended = {
		.user_handle = (uintptr_t)cq,
		.cqe = request->entries,
		.comp_vector = request->vector,
		.comp_channel = request->channel ? request->channel->fd : -1,
		.flags = request->flags,
	};
	struct ib_uverbs_create_cq basic = {
		.user_handle = extended.user_handle,
		.cqe = extended.cqe,
		.comp_vector = extended.comp_vector,
		.comp_channel = extended.comp_channel,
	};
	struct ib_uverbs_ex_create_cq_resp reply = { 0 };
	int err;

	if (request->flags && !request->flags_dispensable)
		err = uverbs_ask(cq->context, EXTENDED(CREATE_CQ), &extended, &reply, udata);
	else
		err = uverbs_ask(cq->context, IB_USER_VERBS_CMD_CREATE_CQ, &basic, &reply.base,
				 udata);
	cq->handle = reply.base.cq_handle;
	cq->cqe = reply.base.cqe;
	return err;
}

int cmd_create_cq(struct ibv_context *context, struct ibv_cq *cq, const struct cq_request *request,
		  const struct udata *udata)
{
	bool method_only = request->in_dmabuf || uverbs_needs_ioctl(udata) ||
			   to_provider_context(context)->imported;
	int err;

	cq->context = context;
	err = create_by_method(cq, request, method_only, udata);
	if (err == UVERBS_NO_METHOD)
		err = create_by_write(cq, request, udata);
	return refuse_if(err,
			 "the kernel refused a CQ of %u entries on vector %u of %d%s: %m; "
			 "ibv_query_device gives max_cq and max_cqe",
			 request->entries, request->vector, context->num_comp_vectors,
			 request->in_dmabuf ? ", in a dma-buf" : "");
}

struct ibv_cq *create_basic_cq(struct ibv_context *context, int entries,
			       struct ibv_comp_channel *channel, int vector)
{
	struct ibv_cq_init_attr_ex attr = { entries, .channel = channel, .comp_vector = vector };

	return ibv_cq_ex_to_cq(this_provider->ops->create_cq_ex(context, &attr));
}

int cmd_destroy_cq(struct ibv_cq *cq)
{
	const struct event_counts events = {
		&cq->mutex, &cq->cond, { &cq->comp_events_completed, &cq->async_events_completed }
	};

	return uverbs_destroy_with_events(cq->context, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY,
					  IB_USER_VERBS_CMD_DESTROY_CQ, cq->handle, events,
					  "destroy the CQ");
}
