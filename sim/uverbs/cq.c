/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues and channels. */
#include <uverbs/commands.h>

#include <core/event.h>

static int create_comp_channel(struct sim_call *call)
{
	struct ib_uverbs_create_comp_channel_resp response = { 0 };

	if (!sim_respond(call, &response, sizeof(response)))
		sim_event_file_create(call, SIM_COMPLETION_EVENTS, 0, call->response.address);
	return call->error;
}

void sim_cq_notify(struct sim_cq *cq)
{
	if (!cq->channel)
		return;
	sim_trace(cq->object.context->device, "cq_event", "{si}", "handle", cq->object.handle);
	cq->events += sim_event_send(cq->channel, cq->object.user_handle, 0);
}

void sim_cq_report_overrun(const struct sim_cq *cq, uint32_t number, uint32_t slots)
{
	sim_violation(cq->object.context->device, "cq-overrun", SIM_TEXT("CQ %u", number), NULL,
		      "a completion arrived while all %u entries were unpolled", slots);
}

static void withdraw_events(struct sim_cq *cq)
{
	if (cq->events)
		cq->events -= sim_event_withdraw(cq->channel, cq->object.user_handle);
}

static void release_cq(struct sim_object *object)
{
	struct sim_device *device = object->context->device;
	struct sim_cq *cq = (struct sim_cq *)object;

	device->model->destroy_cq(cq);
	device->cq_count--;
	withdraw_events(cq);
	sim_event_file_release(cq->channel);
}

/* Every route comes here. NULL, with call->error set, on failure. */
static struct sim_cq *create(struct sim_call *call, const struct ib_uverbs_ex_create_cq *request)
{
	struct sim_device *device = call->device;
	struct sim_cq *cq;

	sim_note(call, "{sI si si sb}", "entries", (json_int_t)request->cqe, "vector",
		 request->comp_vector, "flags", request->flags, "channel",
		 request->comp_channel >= 0);
	if (request->comp_vector >= device->comp_vectors || request->comp_mask || request->reserved)
		sim_call_fail(call, EINVAL);
	if (device->cq_count >= device->attr.base.max_cq)
		sim_call_fail(call, ENOMEM);
	if (call->error)
		return NULL;
	cq = sim_object_create(call, UVERBS_OBJECT_CQ, MAX(device->model->cq_size, sizeof(*cq)));
	cq->object.user_handle = request->user_handle;
	cq->entries = request->cqe;
	cq->flags = request->flags;
	if (request->comp_channel >= 0)
		cq->channel =
			sim_event_file_find(call, SIM_COMPLETION_EVENTS, request->comp_channel);
	if (call->error)
		return NULL;
	call->error = device->model->create_cq(call, cq);
	if (call->error)
		return NULL;
	if (cq->channel)
		sim_event_file_hold(cq->channel);
	device->cq_count++;
	cq->object.release = release_cq;
	return cq;
}

static int create_by_write(struct sim_call *call, const struct ib_uverbs_ex_create_cq *request)
{
	struct ib_uverbs_ex_create_cq_resp response = { .response_length = sizeof(response) };
	struct sim_cq *cq = create(call, request);

	if (!cq)
		return call->error;
	response.base.cq_handle = cq->object.handle;
	response.base.cqe = cq->entries;
	return sim_respond(call, &response, sizeof(response));
}

static int create_cq(struct sim_call *call)
{
	const struct ib_uverbs_create_cq *plain = sim_request(call, ib_uverbs_create_cq);
	struct ib_uverbs_ex_create_cq request = {
		.user_handle = plain->user_handle,
		.cqe = plain->cqe,
		.comp_vector = plain->comp_vector,
		.comp_channel = plain->comp_channel,
	};

	return create_by_write(call, &request);
}

static int create_cq_ex(struct sim_call *call)
{
	return create_by_write(call, sim_request(call, ib_uverbs_ex_create_cq));
}

static int create_cq_method(struct sim_call *call)
{
	const uint32_t known_flags =
		IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	struct ib_uverbs_ex_create_cq request = {
		.user_handle = sim_attr_number(call, UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
		.cqe = sim_attr_number(call, UVERBS_ATTR_CREATE_CQ_CQE),
		.comp_vector = sim_attr_number(call, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR),
		.flags = sim_attr_number_or(call, UVERBS_ATTR_CREATE_CQ_FLAGS, 0),
		.comp_channel = -1,
	};
	struct sim_cq *cq;

	if (sim_attr(call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL))
		request.comp_channel = sim_attr_handle(call, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL);
	if (request.flags & ~known_flags)
		return EINVAL;
	cq = create(call, &request);
	if (!cq)
		return call->error;
	sim_attr_put(call, UVERBS_ATTR_CREATE_CQ_RESP_CQE, cq->entries);
	return sim_attr_out_handle(call, UVERBS_ATTR_CREATE_CQ_HANDLE, cq->object.handle);
}

static int destroy(struct sim_call *call, uint64_t handle,
		   struct ib_uverbs_destroy_cq_resp *response)
{
	struct sim_cq *cq = sim_object_find(call, UVERBS_OBJECT_CQ, handle);

	if (cq && !cq->object.users) {
		withdraw_events(cq);
		response->comp_events_reported = cq->events;
		cq->events = 0;
	}
	return sim_object_destroy(call, cq, &response->async_events_reported);
}

static int destroy_cq(struct sim_call *call)
{
	struct ib_uverbs_destroy_cq_resp response;

	return destroy(call, sim_request(call, ib_uverbs_destroy_cq)->cq_handle, &response)
		       ?: sim_respond(call, &response, sizeof(response));
}

static int destroy_cq_method(struct sim_call *call)
{
	struct ib_uverbs_destroy_cq_resp response;
	int err = destroy(call, sim_attr_handle(call, UVERBS_ATTR_DESTROY_CQ_HANDLE), &response);

	return err ? err : sim_attr_put(call, UVERBS_ATTR_DESTROY_CQ_RESP, response);
}

const struct sim_command sim_cq_commands[] = {
	{ SIM_PLAIN(create_comp_channel, CREATE_COMP_CHANNEL) },
	{ SIM_PLAIN(create_cq, CREATE_CQ) },
	{ SIM_PLAIN(destroy_cq, DESTROY_CQ), .frees = UVERBS_OBJECT_CQ },
	{ SIM_WRITE_EX("create_cq", create_cq_ex, CREATE_CQ, sizeof(struct ib_uverbs_ex_create_cq),
		       sizeof(struct ib_uverbs_ex_create_cq_resp)) },
	{ SIM_METHOD("create_cq", create_cq_method, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE,
		     UAPI_ATTR_CREATE_CQ_BUFFER_OFFSET) },
	{ SIM_METHOD("destroy_cq", destroy_cq_method, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY,
		     UVERBS_ATTR_DESTROY_CQ_RESP),
	  .frees = UVERBS_OBJECT_CQ },
	{ 0 },
};
