/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/model.h>

#include <stdlib.h>

#include <core/event.h>

enum {
	MAX_HANDLES = 1 << 24,
};

void *sim_object_create(struct sim_call *call, uint16_t type, size_t size)
{
	struct sim_object *object = sim_alloc(size);

	object->context = call->context;
	object->type = type;
	if (sim_ids_add(&call->context->objects, object, MAX_HANDLES, &object->handle))
		sim_die("a client of the simulator holds %d objects; is it leaking?", MAX_HANDLES);
	call->created = object;
	sim_note(call, "{si}", "handle", object->handle);
	return object;
}

void *sim_object_find(struct sim_call *call, uint16_t type, uint64_t handle)
{
	struct sim_object *object = sim_ids_find(&call->context->objects, handle);

	if (object && object->type == type)
		return object;
	sim_call_fail(call, EINVAL);
	return NULL;
}

void *sim_attr_object(struct sim_call *call, uint16_t id, uint16_t type)
{
	return sim_object_find(call, type, sim_attr_handle(call, id));
}

static struct sim_object **parent_slot(struct sim_object *object, const void *parent)
{
	for (size_t i = 0; i < SIM_MAX_PARENTS; i++)
		if (object->parents[i] == parent)
			return &object->parents[i];
	abort();
}

void sim_object_use(struct sim_object *object, void *parent)
{
	if (!parent)
		return;
	*parent_slot(object, NULL) = parent;
	((struct sim_object *)parent)->users++;
}

void sim_object_unuse(struct sim_object *object, void *parent)
{
	if (!parent)
		return;
	*parent_slot(object, parent) = NULL;
	((struct sim_object *)parent)->users--;
}

/* Returns how many async events the client has read. */
static uint32_t destroy(struct sim_object *object)
{
	struct sim_context *context = object->context;
	uint32_t events;

	if (object->release)
		object->release(object);
	events = object->async_events;
	if (events)
		events -= sim_event_withdraw(context->async_file, object->user_handle);
	for (size_t i = 0; i < SIM_MAX_PARENTS; i++)
		sim_object_unuse(object, object->parents[i]);
	sim_ids_remove(&context->objects, object->handle);
	free(object);
	return events;
}

int sim_object_destroy(struct sim_call *call, void *target, uint32_t *events_read)
{
	struct sim_object *object = target;
	uint32_t events;

	if (!object)
		return sim_call_fail(call, EINVAL);
	sim_note(call, "{si}", "handle", object->handle);
	if (object->users)
		return EBUSY;
	if (object == call->created)
		call->created = NULL;
	events = destroy(object);
	if (events_read)
		*events_read = events;
	return 0;
}

int sim_destroy_command(struct sim_call *call)
{
	const struct sim_command *command = call->command;
	/* A driver's own objects number their attributes as they do themselves. */
	uint16_t first_attr = command->frees & UAPI_DRIVER_NS;
	uint64_t handle = command->is_method
				  ? sim_attr_handle(call, first_attr)
				  : (uint32_t)call->request[command->response_size ? 1 : 0];
	uint32_t events;
	int err = sim_object_destroy(call, sim_object_find(call, command->frees, handle), &events);

	if (err)
		return err;
	if (command->last_attr)
		return sim_attr_out(call, command->last_attr, &events, sizeof(events));
	return command->response_size ? sim_respond(call, &events, sizeof(events)) : 0;
}

void sim_object_event(struct sim_object *object, uint32_t event)
{
	struct sim_context *context = object->context;

	sim_trace(context->device, "async_event", "{si si}", "type", event, "handle",
		  object->handle);
	if (context->async_file && sim_event_send(context->async_file, object->user_handle, event))
		object->async_events++;
}

void sim_device_event(struct sim_device *device, uint32_t event, uint32_t port)
{
	sim_trace(device, "async_event", "{si si}", "type", event, "port", port);
	LIST_FOR_EACH(context, &device->contexts, struct sim_context, link)
		if (context->async_file)
			sim_event_send(context->async_file, port, event);
}

struct sim_context *sim_context_open(struct sim_device *device)
{
	struct sim_context *context = sim_alloc(sizeof(*context));

	*context = (struct sim_context){ .device = device, .region_fd = -1 };
	list_append(&device->contexts, &context->link);
	return context;
}

/* Destroys what nothing depends on, and says whether there was any. */
static bool destroy_leaves(struct sim_context *context)
{
	uint32_t before = context->objects.count;

	for (uint32_t handle = context->objects.size; handle--;) {
		struct sim_object *object = sim_ids_find(&context->objects, handle);

		if (object && !object->users)
			destroy(object);
	}
	return context->objects.count < before;
}

void sim_context_close(struct sim_context *context)
{
	context->closing = true;
	while (destroy_leaves(context))
		continue;
	if (context->state)
		context->device->model->close(context);
	sim_regions_close(context);
	sim_event_file_release(context->async_file);
	sim_ids_free(&context->objects);
	list_remove(&context->link);
	free(context);
}
