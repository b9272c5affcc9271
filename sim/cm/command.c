/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading a command and handing it on, with the checks that the kernel makes first. */
#include <cm/id.h>

#include <core/process.h>

enum {
	/* Those that newer kernels take. */
	CMD_RESOLVE_IB_SERVICE = RDMA_USER_CM_CMD_JOIN_MCAST + 1,
	CMD_WRITE_CM_EVENT,
};

struct command {
	const char *name;
	cm_handler *run;
	uint16_t size;
	uint16_t least_out;
	/* Where later releases have added to a request, the size that it had before. */
	uint16_t least_in;
};

#define COMMAND(verb, request) #verb, cm_##verb, sizeof(struct rdma_ucm_##request)
#define UP_TO(type, member) offsetof(struct rdma_ucm_##type, member)

static const struct command commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { COMMAND(create_id, create_id), sizeof(uint32_t), 0 },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { COMMAND(destroy_id, destroy_id), sizeof(uint32_t), 0 },
	[RDMA_USER_CM_CMD_BIND_IP] = { COMMAND(bind_ip, bind_ip), 0, 0 },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { COMMAND(resolve_ip, resolve_ip), 0, 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { COMMAND(resolve_route, resolve_route), 0, 0 },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { COMMAND(query_route, query),
					   UP_TO(query_route_resp, ibdev_index), 0 },
	[RDMA_USER_CM_CMD_CONNECT] = { COMMAND(connect, connect), 0, UP_TO(connect, ece) },
	[RDMA_USER_CM_CMD_LISTEN] = { COMMAND(listen, listen), 0, 0 },
	[RDMA_USER_CM_CMD_ACCEPT] = { COMMAND(accept, accept), 0, UP_TO(accept, ece) },
	[RDMA_USER_CM_CMD_REJECT] = { COMMAND(reject, reject), 0, 0 },
	[RDMA_USER_CM_CMD_DISCONNECT] = { COMMAND(disconnect, disconnect), 0, 0 },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { COMMAND(init_qp_attr, init_qp_attr),
					    sizeof(struct ib_uverbs_qp_attr), 0 },
	[RDMA_USER_CM_CMD_GET_EVENT] = { COMMAND(get_event, get_event), UP_TO(event_resp, reserved),
					 0 },
	[RDMA_USER_CM_CMD_SET_OPTION] = { COMMAND(set_option, set_option), 0, 0 },
	[RDMA_USER_CM_CMD_NOTIFY] = { COMMAND(notify, notify), 0, 0 },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { COMMAND(join_ip_mcast, join_ip_mcast), 0, 0 },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { COMMAND(leave_mcast, destroy_id), sizeof(uint32_t), 0 },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { COMMAND(migrate_id, migrate_id), 0, 0 },
	[RDMA_USER_CM_CMD_QUERY] = { COMMAND(query, query), 0, 0 },
	[RDMA_USER_CM_CMD_BIND] = { COMMAND(bind, bind), 0, 0 },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { COMMAND(resolve_addr, resolve_addr), 0, 0 },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { COMMAND(join_mcast, join_mcast), 0, 0 },
};

int cm_respond(const struct cm_call *call, uint64_t address, const void *response, size_t size)
{
	/* The kernel does not look at the room that the caller states for a lone number. */
	size = size > sizeof(uint32_t) ? MIN(size, call->out) : size;
	return sim_process_put(call->process, address, response, size) ? EFAULT : 0;
}

static bool kernel_knows(uint32_t number)
{
	if (number == CMD_RESOLVE_IB_SERVICE || number == CMD_WRITE_CM_EVENT)
		sim_unmodelled(NULL, "rdma_resolve_addrinfo and rdma_write_cm_event");
	for (unsigned int i = 0; sim_device_at(i); i++)
		if (!sim_device_at(i)->af_ib)
			return number < RDMA_USER_CM_CMD_QUERY;
	return number < ARRAY_SIZE(commands);
}

/* Like the kernel, it reads a request of fixed size whole, however short the caller calls it. */
static int run(struct cm_call *call, const struct command *command, uint64_t address)
{
	uint64_t request[SIM_MAX_REQUEST / sizeof(uint64_t)] = { 0 };
	size_t size = command->size;

	if (call->in < command->least_in)
		return EINVAL;
	if (call->out < command->least_out)
		return ENOSPC;
	if (command->least_in && call->in < size)
		size = command->least_in;
	if (sim_process_read(call->process, address, request, size))
		return EFAULT;
	/* How often a client asks for an event depends on timing. */
	if (command->run != cm_get_event && sim_fault_fails_command(NULL))
		return ENOMEM;
	return command->run(call, request);
}

/* The kernel wants the very credentials that opened the file, and fork() makes a copy of them. */
static bool may_write(struct cm_channel *channel, const struct sim_process *process)
{
	if (!channel->owner)
		channel->owner = process->pid;
	if (channel->owner == process->pid)
		return true;
	sim_hint(sim_device_at(0), "rdma_cm",
		 "Linux refuses an event channel that another process opened; "
		 "create it after fork() or daemon()");
	return false;
}

int cm_write(struct cm_channel *channel, struct sim_process *process, uint64_t address,
	     uint64_t length)
{
	struct cm_call call = { .channel = channel, .process = process, .number = -1 };
	const struct command *command;
	struct rdma_ucm_cmd_hdr header;
	int err;

	if (!may_write(channel, process))
		return EACCES;
	if (length < sizeof(header))
		return EINVAL;
	if (sim_process_read(process, address, &header, sizeof(header)))
		return EFAULT;
	if (!kernel_knows(header.cmd) || sizeof(header) + header.in > length)
		return EINVAL;
	command = &commands[header.cmd];
	if (!command->run)
		return ENOSYS;
	call.in = header.in;
	call.out = header.out;
	err = run(&call, command, address + sizeof(header));
	if (err != EAGAIN)
		sim_trace(call.device, "cm_command", "{ss so* si}", "name", command->name, "id",
			  call.number < 0 ? NULL : json_integer(call.number), "errno", err);
	return err;
}
