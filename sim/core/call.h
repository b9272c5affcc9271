/* SPDX-License-Identifier: BSD-2-Clause */
/* One uverbs command, whichever route it came by, and the tables that dispatch it. */
#ifndef SIM_CORE_CALL_H
#define SIM_CORE_CALL_H

#include <uapi/uverbs.h>

#include <core/report.h>

enum {
	SIM_MAX_ATTRS = 64,
	SIM_MAX_REQUEST = 512,
};

struct sim_user_buffer {
	uint64_t address;
	uint32_t length;
};

struct sim_call {
	const struct sim_command *command;
	struct sim_context *context;
	struct sim_device *device;
	struct sim_process *process; /* the caller, which after a fork is not who opened it */
	/* A write command's struct, without headers and padded with zeroes. */
	uint64_t request[SIM_MAX_REQUEST / sizeof(uint64_t)];
	uint32_t request_length;
	struct sim_user_buffer response;
	/* Driver data. */
	uint8_t udata[SIM_MAX_REQUEST];
	uint32_t udata_length;
	struct sim_user_buffer udata_out;
	/* Set by the first helper below that fails; the command then fails with it. */
	int error;

	struct ib_uverbs_attr attrs[SIM_MAX_ATTRS];
	uint32_t attr_count;
	uint64_t attrs_address;
	struct sim_object *created;
	json_t *notes;
	int new_fd;
	uint64_t new_fd_address;
};

/* Helpers record their failure in call->error: fetch all arguments, then test it once. */
int sim_call_fail(struct sim_call *call, int error);

/* Write commands. The reply is cut to the caller's buffer. Returns call->error. */
#define sim_request(call, type) ((const struct type *)(const void *)(call)->request)
int sim_respond(struct sim_call *call, const void *response, size_t size);

/* Copies the driver data, padded with zeroes. False if there is more and it is not all zero. */
bool sim_udata_in(struct sim_call *call, void *to, size_t size);
/* Cut to call->udata_out.length. Returns call->error. */
int sim_udata_out(struct sim_call *call, const void *from, size_t size);

/* ioctl attributes. A missing input is EINVAL, so ask sim_attr() first about optional ones. */
const struct ib_uverbs_attr *sim_attr(const struct sim_call *call, uint16_t id);
uint64_t sim_attr_number(struct sim_call *call, uint16_t id); /* up to 8 bytes, or a constant */
uint64_t sim_attr_number_or(struct sim_call *call, uint16_t id, uint64_t fallback);
uint64_t sim_attr_handle(struct sim_call *call, uint16_t id); /* an object handle or an fd */
/* Pads with zeroes, and returns the length that the caller gave. */
size_t sim_attr_in(struct sim_call *call, uint16_t id, void *to, size_t size);
/* Does nothing if the caller did not ask for it. Cut or padded to fit. Returns call->error. */
int sim_attr_out(struct sim_call *call, uint16_t id, const void *from, size_t size);
#define sim_attr_put(call, id, value) sim_attr_out(call, id, &(value), sizeof(value))
int sim_attr_out_handle(struct sim_call *call, uint16_t id, uint64_t handle);
/* Where the attribute's own data field lies in the caller's memory. */
uint64_t sim_attr_data_address(const struct sim_call *call, const struct ib_uverbs_attr *attr);

/* Adds the fields of a json_pack() object format to this command's line in the trace. */
#define sim_note(call, ...)                                          \
	do {                                                         \
		if (sim_tracing)                                     \
			sim_call_note(call, json_pack(__VA_ARGS__)); \
	} while (0)
void sim_call_note(struct sim_call *call, json_t *fields);

/* A table of commands ends with an entry without a name. */
struct sim_command {
	const char *name;		   /* in the trace; the same for every route to one verb */
	int (*run)(struct sim_call *call); /* returns 0 or an errno */
	bool is_method;
	uint32_t number;	/* the write command, or object << 16 | method */
	uint16_t request_size;	/* the least; for a plain write command, where udata starts */
	uint16_t response_size; /* the same for the reply */
	uint16_t last_attr;	/* mandatory core attributes above it are EPROTONOSUPPORT */
	uint16_t frees; /* the type of object that it destroys; a failed device still takes it */
	/* Optional. Where it says no, the device's kernel has no such command. */
	bool (*exists)(const struct sim_device *device);
};

/* These give an entry's fields. SIM_PLAIN is for a command whose structs are named after it. */
#define SIM_WRITE(name_, run_, command, request, response)                     \
	.name = (name_), .run = (run_), .number = IB_USER_VERBS_CMD_##command, \
	.request_size = (request), .response_size = (response)
#define SIM_PLAIN(verb, command)                                         \
	SIM_WRITE(#verb, verb, command, sizeof(struct ib_uverbs_##verb), \
		  sizeof(struct ib_uverbs_##verb##_resp))
#define SIM_WRITE_EX(name_, run_, command, request, response)                       \
	.name = (name_), .run = (run_),                                             \
	.number = IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##command, \
	.request_size = (request), .response_size = (response)
#define SIM_METHOD(name_, run_, object, method, last_attr_) \
	.name = (name_), .run = (run_), .is_method = true,  \
	.number = (uint32_t)(object) << 16 | (method), .last_attr = (last_attr_)

/* For the main loop: these run the command at @address in the caller's memory. */
int sim_call_ioctl(struct sim_call *call, uint64_t address);
int sim_call_write(struct sim_call *call, uint64_t address, uint64_t length);

#endif
