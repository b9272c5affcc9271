/* SPDX-License-Identifier: BSD-2-Clause */
/* Contexts, the objects that their handles name, and the events that those raise. */
#ifndef SIM_CORE_OBJECT_H
#define SIM_CORE_OBJECT_H

#include <core/call.h>

struct sim_event_file;

/* One open of a device node. */
struct sim_context {
	struct sim_device *device;
	void *state; /* the model's; NULL until GET_CONTEXT succeeds */
	struct sim_ids objects;
	struct sim_event_file *async_file;
	bool closing; /* its objects are going because the client closed it or died */
	struct list link;

	int region_fd;
	uint64_t region_end;
	void *regions;
};

enum {
	SIM_MAX_PARENTS = 6,
};

/* The first member of every object. */
struct sim_object {
	struct sim_context *context;
	uint16_t type; /* UVERBS_OBJECT_*, or a driver's id */
	uint32_t handle;
	uint32_t users;	      /* while there are any, destroying it is EBUSY */
	uint64_t user_handle; /* names it in events */
	uint32_t async_events;
	struct sim_object *parents[SIM_MAX_PARENTS];
	/* Undoes all but the allocation, also when the client dies. Set it once there is need. */
	void (*release)(struct sim_object *object);
};

/* A zeroed object with a handle. If the command goes on to fail, the core destroys it. */
void *sim_object_create(struct sim_call *call, uint16_t type, size_t size);
/* NULL, with EINVAL in call->error, unless @handle names an object of @type. */
void *sim_object_find(struct sim_call *call, uint16_t type, uint64_t handle);
/* The same for the handle in an attribute. */
void *sim_attr_object(struct sim_call *call, uint16_t id, uint16_t type);
/* Keeps @parent, which may be NULL, alive as long as @object. */
void sim_object_use(struct sim_object *object, void *parent);
void sim_object_unuse(struct sim_object *object, void *parent);
/*
 * Returns 0, EBUSY, or call->error if @object is NULL. Unread async events are withdrawn, and the
 * number that the client did read goes to @events_read unless that is NULL.
 */
int sim_object_destroy(struct sim_call *call, void *object, uint32_t *events_read);

/* Destroys the object whose handle comes first, and replies with its events if there is room. */
int sim_destroy_command(struct sim_call *call);

#define SIM_DESTROY(name, type, command) \
	SIM_WRITE(name, sim_destroy_command, command, sizeof(uint32_t), 0), .frees = (type)
#define SIM_DESTROY_WITH_EVENTS(name, type, command)                                       \
	SIM_WRITE(name, sim_destroy_command, command, sizeof(struct ib_uverbs_destroy_qp), \
		  sizeof(uint32_t)),                                                       \
		.frees = (type)
#define SIM_DESTROY_METHOD(name, type, method, last_attr) \
	SIM_METHOD(name, sim_destroy_command, type, method, last_attr), .frees = (type)

/* @event is an enum ibv_event_type. */
void sim_object_event(struct sim_object *object, uint32_t event);
/* To every context of the device; @port is 0 for an event of the device itself. */
void sim_device_event(struct sim_device *device, uint32_t event, uint32_t port);

/* For the core. */
struct sim_context *sim_context_open(struct sim_device *device);
void sim_context_close(struct sim_context *context);

#endif
