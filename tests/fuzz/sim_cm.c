/* SPDX-License-Identifier: BSD-2-Clause */
/* Arbitrary rdma_cm commands, while timers run out, links fail and files close. */
#include "sim_client.h"

#include <stdlib.h>

#include <cm/id.h>
#include <core/process.h>

#define DEVICES "mlx5,mlx5:vf,mlx5-roce:ipv6,efa"

enum {
	DEVICE_COUNT = 4,
	CHANNELS = 2,
	IDS = 8,
	MAX_STEPS = 100,
	PORT = 7000,
};

enum step {
	/* The lower numbers are commands. */
	NOISE = RDMA_USER_CM_CMD_JOIN_MCAST + 1,
	CALL,
	TIME_OUT,
	TOGGLE_LINK,
	REMOVE_DEVICE,
	REOPEN,
	STEP_COUNT,
};

union request {
	struct rdma_ucm_create_id create;
	struct rdma_ucm_query query;   /* also the layout of most others that have a reply */
	struct rdma_ucm_listen listen; /* and of those that have none */
	struct rdma_ucm_bind_ip bind_ip;
	struct rdma_ucm_bind bind;
	struct rdma_ucm_resolve_ip resolve_ip;
	struct rdma_ucm_resolve_addr resolve;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_set_option option;
	struct rdma_ucm_join_ip_mcast join_ip;
	struct rdma_ucm_join_mcast join;
	uint8_t bytes[SIM_MAX_REQUEST];
};

static struct sim_process *process;
static struct cm_channel *channels[CHANNELS];

static int send_request(struct cm_channel *channel, uint32_t command, const union request *request)
{
	struct rdma_ucm_cmd_hdr header = { command, sizeof(*request), SIM_MAX_REQUEST };

	memcpy(client_memory + AT_COMMAND, &header, sizeof(header));
	memcpy(client_memory + AT_COMMAND + sizeof(header), request, sizeof(*request));
	return cm_write(channel, process, AT_COMMAND, sizeof(header) + sizeof(*request));
}

/* A wildcard, a group, or the address of a device. Returns its size. */
static uint16_t input_address(void *field, size_t room)
{
	static const sa_family_t families[] = { AF_INET, AF_INET6, AF_IB, AF_UNSPEC };
	static const uint8_t group[CM_GID_SIZE] = { 0xff, [CM_IPV4_IN_GID] = 239 };
	uint8_t choice = input_byte();
	union cm_address address = { .ib.family = families[choice % 4] };

	if (choice & 0x10)
		cm_device_address(sim_device_at(choice / 4 % DEVICE_COUNT), &address);
	else if (choice & 4)
		cm_address_set_gid(&address, group);
	if (choice & 0x20)
		address.ib.service = htobe64(RDMA_PS_TCP << CM_SPACE_SHIFT);
	if (choice & 0x40)
		cm_address_set_port(&address, PORT);
	memcpy(field, &address, MIN(room, sizeof(address)));
	return cm_address_size(address.family);
}

#define INPUT_ADDRESS(field) input_address(&(field), sizeof(field))

static struct rdma_ucm_conn_param input_param(void)
{
	struct rdma_ucm_conn_param param = { .private_data_len = input_byte() };

	param.valid = input_byte() % 4;
	return param;
}

static void input_request(union request *request, uint32_t command, uint32_t id)
{
	static const uint16_t spaces[] = { RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB };
	uint8_t small = input_byte();

	switch (command) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		request->create = (struct rdma_ucm_create_id){ small, AT_RESPONSE,
							       spaces[small % 4], small / 16, "" };
		break;
	case RDMA_USER_CM_CMD_BIND_IP:
		request->bind_ip.id = id;
		INPUT_ADDRESS(request->bind_ip.addr);
		break;
	case RDMA_USER_CM_CMD_BIND:
		request->bind.id = id;
		request->bind.addr_size = INPUT_ADDRESS(request->bind.addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		request->resolve_ip.id = id;
		INPUT_ADDRESS(request->resolve_ip.src_addr);
		INPUT_ADDRESS(request->resolve_ip.dst_addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		request->resolve.id = id;
		request->resolve.src_size = INPUT_ADDRESS(request->resolve.src_addr);
		request->resolve.dst_size = INPUT_ADDRESS(request->resolve.dst_addr);
		break;
	case RDMA_USER_CM_CMD_CONNECT:
		request->connect =
			(struct rdma_ucm_connect){ .conn_param = input_param(), .id = id };
		break;
	case RDMA_USER_CM_CMD_ACCEPT:
		request->accept = (struct rdma_ucm_accept){ .uid = small,
							    .conn_param = input_param(),
							    .id = id };
		break;
	case RDMA_USER_CM_CMD_SET_OPTION:
		request->option = (struct rdma_ucm_set_option){ AT_BUFFER, id, small & 1,
								small / 2 % 4, input_byte() };
		input_bytes(client_memory + AT_BUFFER, request->option.optlen);
		if (small & 8) {
			request->option.optlen = sizeof(struct ib_path_rec_data);
			memcpy(client_memory + AT_BUFFER, &(uint32_t){ CM_PRIMARY_PATH },
			       sizeof(uint32_t));
		}
		break;
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
		request->join_ip =
			(struct rdma_ucm_join_ip_mcast){ .response = AT_RESPONSE, .id = id };
		INPUT_ADDRESS(request->join_ip.addr);
		break;
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		request->join = (struct rdma_ucm_join_mcast){ .response = AT_RESPONSE, .id = id };
		request->join.addr_size = INPUT_ADDRESS(request->join.addr);
		break;
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
	case RDMA_USER_CM_CMD_LISTEN:
	case RDMA_USER_CM_CMD_REJECT:
	case RDMA_USER_CM_CMD_DISCONNECT:
	case RDMA_USER_CM_CMD_NOTIFY:
		request->listen = (struct rdma_ucm_listen){ id, small };
		break;
	default:
		request->query = (struct rdma_ucm_query){ AT_RESPONSE, id, small };
	}
}

static void send_input(struct cm_channel *channel, uint32_t command, uint32_t id)
{
	union request request = { .bytes = "" };

	input_request(&request, command, id);
	if (input_byte() >= 0xf0) {
		size_t place = input_byte();

		request.bytes[place] = input_byte();
	}
	send_request(channel, command, &request);
}

/* Few inputs would get as far as a request by chance. */
static void call(struct cm_channel *channel, uint32_t id)
{
	send_input(channel, RDMA_USER_CM_CMD_RESOLVE_ADDR, id);
	send_request(channel, RDMA_USER_CM_CMD_RESOLVE_ROUTE,
		     &(union request){ .listen = { id, 1 } });
	send_input(channel, RDMA_USER_CM_CMD_CONNECT, id);
}

static void send_noise(struct cm_channel *channel)
{
	size_t length = input_byte();

	input_bytes(client_memory + AT_COMMAND, length);
	cm_write(channel, process, AT_COMMAND, length);
}

static void take_step(void)
{
	uint8_t step = input_byte() % STEP_COUNT, choice = input_byte();
	struct sim_device *device = sim_device_at(choice % DEVICE_COUNT);
	size_t place = choice / IDS % CHANNELS;
	struct cm_id *id = cm_id_at(choice % IDS);

	if (step < NOISE) {
		send_input(channels[place], step, choice % IDS);
	} else if (step == NOISE) {
		send_noise(channels[place]);
	} else if (step == CALL) {
		call(channels[place], choice % IDS);
	} else if (step == TIME_OUT) {
		for (int times = choice / IDS; times && id && id->timer.heap_position; times--) {
			sim_task_cancel(&id->timer);
			id->timer.run(&id->timer);
		}
	} else if (step == TOGGLE_LINK) {
		device->cut_off = !device->cut_off;
	} else if (step == REMOVE_DEVICE) {
		cm_remove_device(device);
	} else {
		cm_channel_close(channels[place]);
		channels[place] = cm_channel_open(-1, FIRST_CHANNEL_FD + place);
	}
}

/* Each channel starts with a listener and a caller, for connections or for datagrams. */
static void open_channel(size_t place)
{
	struct cm_channel *channel = channels[place] =
		cm_channel_open(-1, FIRST_CHANNEL_FD + place);
	union request create = { .create = { 1, AT_RESPONSE, place ? RDMA_PS_UDP : RDMA_PS_TCP, 0,
					     "" } };
	union request bind = { .bind_ip = { .id = 2 * place,
					    .addr = { .sin6_family = AF_INET6,
						      .sin6_port = htobe16(PORT) } } };
	union request listen = { .listen = { 2 * place, 2 } };

	if (send_request(channel, RDMA_USER_CM_CMD_CREATE_ID, &create) ||
	    send_request(channel, RDMA_USER_CM_CMD_BIND_IP, &bind) ||
	    send_request(channel, RDMA_USER_CM_CMD_LISTEN, &listen) ||
	    send_request(channel, RDMA_USER_CM_CMD_CREATE_ID, &create))
		abort();
}

/* Takes ids 1 and 4 through that many steps of a connection, unless a fault comes between. */
static void start_connection(size_t steps)
{
	const struct {
		uint32_t command;
		union request request;
	} script[] = {
		{ RDMA_USER_CM_CMD_RESOLVE_IP,
		  { .resolve_ip = { .id = 1,
				    .dst_addr = { AF_INET6, htobe16(PORT), 0, in6addr_any,
						  0 } } } },
		{ RDMA_USER_CM_CMD_RESOLVE_ROUTE, { .listen = { 1, 1 } } },
		{ RDMA_USER_CM_CMD_CONNECT, { .connect = { .id = 1, .conn_param.valid = 1 } } },
		{ RDMA_USER_CM_CMD_ACCEPT,
		  { .accept = { .id = 4, .uid = 1, .conn_param.valid = 1 } } },
		{ RDMA_USER_CM_CMD_ACCEPT, { .accept = { .id = 1 } } },
		{ RDMA_USER_CM_CMD_DISCONNECT, { .listen = { 1, 0 } } },
	};

	for (size_t i = 0; i < MIN(steps, ARRAY_SIZE(script)); i++)
		send_request(channels[0], script[i].command, &script[i].request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!process) {
		process = sim_process_create(1);
		sim_devices_create(DEVICES);
		sim_faults_parse("cm-loss=10%,cm-reject=5%");
	}
	input_start(data, size);
	for (size_t place = 0; place < CHANNELS; place++)
		open_channel(place);
	start_connection(input_byte() % 8);
	for (int step = 0; step < MAX_STEPS && input_left(); step++)
		take_step();
	for (size_t place = 0; place < CHANNELS; place++)
		cm_channel_close(channels[place]);
	for (unsigned int i = 0; i < DEVICE_COUNT; i++)
		sim_device_at(i)->cut_off = false;
	/* No timer is left; the next input finds out if an id or a port is. */
	if (sim_tasks_wait_ns() != UINT64_MAX)
		abort();
	return 0;
}
