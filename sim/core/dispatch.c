/* SPDX-License-Identifier: BSD-2-Clause */
/* The three routes to a command: write(), an ioctl method, and a write wrapped in an ioctl. */
#include <core/model.h>

#include <string.h>
#include <unistd.h>

#include <core/process.h>
#include <uverbs/commands.h>

const struct sim_command *const sim_core_commands[] = {
	sim_device_commands, sim_memory_commands, sim_cq_commands, sim_qp_commands, NULL,
};

static const struct sim_command *search(const struct sim_command *const *tables, bool is_method,
					uint32_t number)
{
	for (; tables && *tables; tables++)
		for (const struct sim_command *command = *tables; command->name; command++)
			if (command->is_method == is_method && command->number == number)
				return command;
	return NULL;
}

static const struct sim_command *find_command(const struct sim_call *call, bool is_method,
					      uint32_t number)
{
	const struct sim_command *own = search(call->device->model->commands, is_method, number);

	if (own && own->exists && !own->exists(call->device))
		return NULL;
	return own ? own : search(sim_core_commands, is_method, number);
}

/* Providers probe with other unknown commands and then fall back, so only these get a hint. */
static int refuse_write(const struct sim_call *call, uint32_t number)
{
	if (call->device->model != &sim_mlx5_model)
		return EOPNOTSUPP;
	if (number == (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_FLOW))
		sim_unmodelled(call->device, "flow steering");
	else if (number == (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_WQ))
		sim_unmodelled(call->device, "receive work queues and RSS");
	return EOPNOTSUPP;
}

static int admit(struct sim_call *call, const struct sim_command *command)
{
	bool opens = !strcmp(command->name, "get_context");

	if (opens == (call->context->state != NULL))
		return EINVAL;
	if (call->device->failed && !command->frees)
		return EIO;
	return sim_fault_fails_command(call->device) ? ENOMEM : call->error;
}

static void trace_command(struct sim_call *call, const char *name, const char *route, int err)
{
	json_t *fields = json_pack("{ss ss}", "name", name, "route", route);

	json_object_update(fields, call->notes);
	if (call->udata_length && call->device->model->plain_udata)
		json_object_set_new(fields, "udata", sim_json_hex(call->udata, call->udata_length));
	json_object_set_new(fields, "errno", json_integer(err));
	sim_trace_write(call->device, "command", fields);
}

static int run(struct sim_call *call, const struct sim_command *command, const char *route)
{
	int err = admit(call, command);

	call->command = command;
	if (!err)
		err = command->run(call);
	if (err && call->created)
		sim_object_destroy(call, call->created, NULL);
	if (err && call->new_fd >= 0) {
		close(call->new_fd);
		call->new_fd = -1;
	}
	if (sim_tracing)
		trace_command(call, command->name, route, err);
	json_decref(call->notes);
	return err;
}

static int run_write(struct sim_call *call, const struct sim_command *command, const char *route)
{
	if (call->request_length < command->request_size ||
	    call->response.length < command->response_size)
		return ENOSPC;
	return run(call, command, route);
}

static struct sim_user_buffer output_attr(const struct sim_call *call, uint16_t id)
{
	const struct ib_uverbs_attr *attr = sim_attr(call, id);

	return attr ? (struct sim_user_buffer){ attr->data, attr->len }
		    : (struct sim_user_buffer){ 0 };
}

static uint32_t input_attr(struct sim_call *call, uint16_t id, void *to)
{
	size_t length = sim_attr(call, id) ? sim_attr_in(call, id, to, SIM_MAX_REQUEST) : 0;

	if (length <= SIM_MAX_REQUEST)
		return length;
	sim_call_fail(call, EINVAL);
	return 0;
}

static int invoke_write(struct sim_call *call)
{
	uint64_t number = sim_attr_number(call, UVERBS_ATTR_WRITE_CMD);
	const struct sim_command *command = find_command(call, false, number);

	call->request_length = input_attr(call, UVERBS_ATTR_CORE_IN, call->request);
	call->response = output_attr(call, UVERBS_ATTR_CORE_OUT);
	if (call->error)
		return call->error;
	return command ? run_write(call, command, "ioctl-write") : refuse_write(call, number);
}

static int check_attrs(const struct sim_call *call, uint16_t last_attr)
{
	const uint16_t known_flags = UVERBS_ATTR_F_MANDATORY | UVERBS_ATTR_F_VALID_OUTPUT;

	for (uint32_t i = 0; i < call->attr_count; i++) {
		const struct ib_uverbs_attr *attr = &call->attrs[i];

		if (attr->attr_id > last_attr && attr->attr_id < UAPI_DRIVER_NS &&
		    (attr->flags & UVERBS_ATTR_F_MANDATORY))
			return EPROTONOSUPPORT;
		if (sim_attr(call, attr->attr_id) != attr || (attr->flags & ~known_flags))
			return EINVAL;
	}
	return 0;
}

static int read_ioctl(struct sim_call *call, uint64_t address, struct ib_uverbs_ioctl_hdr *header)
{
	size_t attr_bytes;

	if (sim_process_read(call->process, address, header, sizeof(*header)))
		return EFAULT;
	attr_bytes = header->num_attrs * sizeof(call->attrs[0]);
	if (header->num_attrs > SIM_MAX_ATTRS || header->length != sizeof(*header) + attr_bytes)
		return EINVAL;
	if (header->reserved1 || header->reserved2)
		return EPROTONOSUPPORT;
	if (header->driver_id != call->device->model->driver_id)
		return EINVAL;
	call->attr_count = header->num_attrs;
	call->attrs_address = address + sizeof(*header);
	return sim_process_read(call->process, call->attrs_address, call->attrs, attr_bytes)
		       ? EFAULT
		       : 0;
}

int sim_call_ioctl(struct sim_call *call, uint64_t address)
{
	const struct sim_command *command;
	struct ib_uverbs_ioctl_hdr header;
	bool wraps_write;
	int err;

	if (!call->device->ioctl)
		return ENOTTY;
	err = read_ioctl(call, address, &header);
	if (err)
		return err;
	wraps_write = header.object_id == UVERBS_OBJECT_DEVICE &&
		      header.method_id == UVERBS_METHOD_INVOKE_WRITE;
	command = find_command(call, true, (uint32_t)header.object_id << 16 | header.method_id);
	if (!command && !wraps_write) {
		if (header.object_id == UVERBS_OBJECT_COUNTERS &&
		    call->device->model == &sim_mlx5_model)
			sim_unmodelled(call->device, "flow counters");
		return EPROTONOSUPPORT;
	}
	err = check_attrs(call, command ? command->last_attr : UVERBS_ATTR_WRITE_CMD);
	if (err)
		return err;
	/* A driver's own objects and methods number their attributes where udata would be. */
	if (header.object_id < UAPI_DRIVER_NS && header.method_id < UAPI_DRIVER_NS) {
		call->udata_length = input_attr(call, UVERBS_ATTR_UHW_IN, call->udata);
		call->udata_out = output_attr(call, UVERBS_ATTR_UHW_OUT);
	}
	return command ? run(call, command, "ioctl") : invoke_write(call);
}

/* Takes the command's struct and the driver data that follows it. */
static int read_request(struct sim_call *call, uint64_t address, uint64_t core, uint64_t udata)
{
	if (core > SIM_MAX_REQUEST || udata > SIM_MAX_REQUEST)
		return EINVAL;
	call->request_length = core;
	call->udata_length = udata;
	if (sim_process_read(call->process, address, call->request, core) ||
	    sim_process_read(call->process, address + core, call->udata, udata))
		return EFAULT;
	return 0;
}

static void place_response(struct sim_call *call, uint64_t address, uint32_t core, uint32_t udata)
{
	call->response = (struct sim_user_buffer){ address, core };
	call->udata_out = (struct sim_user_buffer){ address + core, udata };
}

static int read_plain(struct sim_call *call, const struct sim_command *command,
		      const struct ib_uverbs_cmd_hdr *header, uint64_t address, uint64_t length)
{
	uint32_t out = header->out_words * 4;
	int err;

	if (header->in_words * UINT64_C(4) != sizeof(*header) + length)
		return EINVAL;
	if (length < command->request_size || out < command->response_size)
		return ENOSPC;
	err = read_request(call, address, command->request_size, length - command->request_size);
	if (command->response_size)
		place_response(call, call->request[0], command->response_size,
			       out - command->response_size);
	return err;
}

static int read_extended(struct sim_call *call, const struct ib_uverbs_cmd_hdr *header,
			 uint64_t address, uint64_t length)
{
	struct ib_uverbs_ex_cmd_hdr extension;

	if (length < sizeof(extension))
		return EINVAL;
	if (sim_process_read(call->process, address, &extension, sizeof(extension)))
		return EFAULT;
	if (extension.cmd_hdr_reserved ||
	    (header->in_words + extension.provider_in_words) * UINT64_C(8) !=
		    length - sizeof(extension) ||
	    !extension.response != !(header->out_words || extension.provider_out_words))
		return EINVAL;
	place_response(call, extension.response, header->out_words * 8,
		       extension.provider_out_words * 8);
	return read_request(call, address + sizeof(extension), header->in_words * 8,
			    extension.provider_in_words * 8);
}

int sim_call_write(struct sim_call *call, uint64_t address, uint64_t length)
{
	const struct sim_command *command;
	struct ib_uverbs_cmd_hdr header;
	int err;

	if (length < sizeof(header))
		return EINVAL;
	if (sim_process_read(call->process, address, &header, sizeof(header)))
		return EFAULT;
	command = find_command(call, false, header.command);
	if (!command)
		return refuse_write(call, header.command);
	address += sizeof(header);
	length -= sizeof(header);
	if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		err = read_extended(call, &header, address, length);
	else
		err = read_plain(call, command, &header, address, length);
	return err ? err : run_write(call, command, "write");
}
