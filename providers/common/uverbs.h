/* SPDX-License-Identifier: BSD-2-Clause */
/* The two ways to send the kernel a command: ioctl methods, and the older write() commands. */
#ifndef PROVIDERS_UVERBS_H
#define PROVIDERS_UVERBS_H

#include <uapi/uverbs.h>

#include <common/error.h>
#include <providers/common/libibverbs.h>

enum {
	UVERBS_MAX_ATTRS = 24,
	UVERBS_NO_METHOD = EPROTONOSUPPORT,
};

/* A method call under construction. */
union uverbs_call {
	struct ib_uverbs_ioctl_hdr header;
	char room[sizeof(struct ib_uverbs_ioctl_hdr) +
		  UVERBS_MAX_ATTRS * sizeof(struct ib_uverbs_attr)];
};

#define UVERBS_CALL(object, method)                                       \
	{                                                                 \
		.header = {.object_id = (object), .method_id = (method) } \
	}

/* The NIC driver's part of a command and of its reply. NULL stands for none. */
struct udata {
	const void *in;
	size_t in_size;
	void *out;
	size_t out_size;
	const union uverbs_call *attrs; /* the driver's own attributes, if any */
};

#define UDATA_IN(command) .in = (command), .in_size = sizeof(*(command))
#define UDATA_OUT(reply) .out = (reply), .out_size = sizeof(*(reply))

/* Attributes are mandatory unless passed to uverbs_optional(). */
struct ib_uverbs_attr *uverbs_attr(union uverbs_call *call, uint16_t id, size_t size,
				   uint64_t data);
struct ib_uverbs_attr *uverbs_in(union uverbs_call *call, uint16_t id, const void *data,
				 size_t size);
void uverbs_add_udata(union uverbs_call *call, const struct udata *udata);

#define uverbs_in32(call, id, value) uverbs_attr(call, id, sizeof(uint32_t), (uint32_t)(value))
/* Also for constants and enums, which always travel as 64 bits. */
#define uverbs_in64(call, id, value) uverbs_attr(call, id, sizeof(uint64_t), value)
/* An object's handle, or a file descriptor. */
#define uverbs_handle(call, id, handle) uverbs_attr(call, id, 0, (int64_t)(handle))
/* After the call, the attribute's data holds the handle of the new object. */
#define uverbs_new_handle(call, id) uverbs_attr(call, id, 0, 0)
#define uverbs_out_bytes(call, id, data, size) uverbs_attr(call, id, size, (uintptr_t)(data))
#define uverbs_out(call, id, data) uverbs_out_bytes(call, id, data, sizeof(*(data)))

static inline void uverbs_optional(struct ib_uverbs_attr *attr)
{
	attr->flags &= ~UVERBS_ATTR_F_MANDATORY;
}

/* These three return 0 or an errno, and leave no text. */
int uverbs_ioctl(struct ibv_context *context, union uverbs_call *call);

/* For a method that also exists as a write() command: UVERBS_NO_METHOD says to use that. */
int uverbs_try_ioctl(struct ibv_context *context, union uverbs_call *call);

/*
 * A write() command, wrapped in an ioctl where the kernel allows. The request's response field is
 * filled in here.
 */
int uverbs_write(struct ibv_context *context, uint32_t command, void *request, size_t request_size,
		 void *reply, size_t reply_size, const struct udata *udata);

/* The same for whole structs, with a reply and without. */
#define uverbs_ask(context, command, request, reply, udata) \
	uverbs_write(context, command, request, sizeof(*(request)), reply, sizeof(*(reply)), udata)
#define uverbs_tell(context, command, request) \
	uverbs_write(context, command, request, sizeof(*(request)), NULL, 0, NULL)
#define EXTENDED(command) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##command)

/* Whether the driver's attributes cannot be sent by write(). */
bool uverbs_needs_ioctl(const struct udata *udata);

/* Leaves "the kernel refused to <action>: <cause>" if err is not 0. Returns err. */
int uverbs_result(int err, const char *action);

/* The same for a destroy, which may count as done once the device has been removed. */
int uverbs_destroy_result(int err, const char *action);

/* Destroy an object whose method and write() command both take only the handle. */
int uverbs_destroy(struct ibv_context *context, uint16_t object, uint16_t method,
		   uint32_t write_command, uint32_t handle, const char *action);

/* What a CQ, QP or SRQ counts its acknowledged events in, in the order of the kernel's reply. */
struct event_counts {
	pthread_mutex_t *mutex;
	pthread_cond_t *cond;
	const uint32_t *acknowledged[2]; /* only a CQ has a second */
};

/* The same for one of those. It waits until the program has acknowledged all that it was sent. */
int uverbs_destroy_with_events(struct ibv_context *context, uint16_t object, uint16_t method,
			       uint32_t write_command, uint32_t handle, struct event_counts events,
			       const char *action);

/* Map device memory by its key. NULL with a text on failure; what names the mapping. */
void *uverbs_map(struct ibv_context *context, uint64_t key, size_t size, int protection,
		 const char *what);

#endif
