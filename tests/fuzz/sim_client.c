/* SPDX-License-Identifier: BSD-2-Clause */
#include "sim_client.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <uapi/efa.h>
#include <uapi/mlx5.h>

#include <core/loop.h>
#include <core/process.h>
#include <uverbs/commands.h>

#define DEVICES "efa-newest,efa-newest:sub_cqs=2:cq_doorbell,mlx5,mlx5-roce"

enum {
	DEVICE_COUNT = 4,
	RESPONSE_ROOM = 1024,
	PD = 0, /* the handles */
	CQ = 2,
	QP = 3,
};

static struct sim_process *process;
static const uint8_t *input;
static size_t input_size;

void input_start(const uint8_t *data, size_t size)
{
	input = data;
	input_size = size;
}

bool input_left(void)
{
	return input_size;
}

uint8_t input_byte(void)
{
	if (!input_size)
		return 0;
	input_size--;
	return *input++;
}

void input_bytes(void *to, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)to)[i] = input_byte();
}

static void run_one_pass(void)
{
	sim_loop_pass();
	if (sim_strict)
		sim_tasks_settle();
}

int client_send(struct client *client, bool as_ioctl, const void *bytes, size_t length)
{
	struct sim_call call = {
		.context = client->context,
		.device = client->context->device,
		.process = process,
		.new_fd = -1,
	};
	int err;

	memcpy(client_memory + AT_COMMAND, bytes, length);
	err = as_ioctl ? sim_call_ioctl(&call, AT_COMMAND)
		       : sim_call_write(&call, AT_COMMAND, length);
	if (call.new_fd >= 0)
		close(call.new_fd);
	run_one_pass();
	return err;
}

/* An extended command has this header, and a plain one only the first part. */
struct headers {
	struct ib_uverbs_cmd_hdr plain;
	struct ib_uverbs_ex_cmd_hdr extension;
};

int client_write(struct client *client, uint32_t command, const void *core, size_t core_size,
		 const void *udata, size_t udata_size)
{
	bool extended = command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	size_t header_size = extended ? sizeof(struct headers) : sizeof(struct ib_uverbs_cmd_hdr);
	size_t length = header_size + core_size + udata_size;
	uint8_t bytes[sizeof(struct headers) + 2 * SIM_MAX_REQUEST];
	struct headers headers = {
		{ command, extended ? core_size / 8 : length / 4,
		  RESPONSE_ROOM / (extended ? 16 : 4) },
		{ AT_RESPONSE, udata_size / 8, RESPONSE_ROOM / 16, 0 },
	};

	memcpy(bytes, &headers, header_size);
	memcpy(bytes + header_size, core, core_size);
	memcpy(bytes + header_size + core_size, udata, udata_size);
	return client_send(client, false, bytes, length);
}

void client_ring(struct client *client, uint64_t key, size_t offset, const void *bytes,
		 size_t length)
{
	struct sim_region *region = sim_region_find(client->context, key);

	if (!region)
		abort();
	if (sim_strict)
		sim_region_store(region, offset, bytes, length);
	else
		memcpy(region->bytes + offset, bytes, length);
	run_one_pass();
}

const struct sim_command *client_pick_command(const struct client *client, unsigned int number)
{
	const struct sim_command *const *lists[] = { sim_core_commands,
						     client->context->device->model->commands };

	for (;;)
		for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
			for (const struct sim_command *const *table = lists[i]; *table; table++)
				for (const struct sim_command *command = *table; command->name;
				     command++)
					if (!number--)
						return command;
}

/* If the set-up stopped working, the fuzzer would pass while reaching nothing. */
static void must(struct client *client, uint32_t command, const void *core, size_t core_size,
		 const void *udata, size_t udata_size)
{
	int err = client_write(client, command, core, core_size, udata ? udata : "", udata_size);

	if (err)
		sim_die("command %u of the set-up failed: %s", command, strerror(err));
}

#define MUST(command, core, udata, udata_size) \
	must(client, IB_USER_VERBS_CMD_##command, &(core), sizeof(core), udata, udata_size)

static void open_domain(struct client *client)
{
	struct uapi_efa_context_cmd efa = { .known_limits = UINT32_MAX };
	struct mlx5_ib_alloc_ucontext_req_v2 mlx5 = { .total_num_bfregs = 2,
						      .flags = MLX5_IB_ALLOC_UCTX_DEVX,
						      .max_cqe_version = 1 };
	struct ib_uverbs_reg_mr mr = {
		AT_RESPONSE,
		AT_BUFFER,
		BUFFER_SIZE,
		AT_BUFFER,
		PD,
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
			(client->is_efa ? 0 : IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND),
	};
	const uint64_t response = AT_RESPONSE;

	if (client->is_efa)
		MUST(GET_CONTEXT, response, &efa, sizeof(efa));
	else
		MUST(GET_CONTEXT, response, &mlx5, sizeof(mlx5));
	MUST(ALLOC_PD, response, NULL, 0);
	MUST(REG_MR, mr, NULL, 0);
	memcpy(&client->key, client_memory + AT_RESPONSE + sizeof(uint32_t), sizeof(client->key));
}

static void create_queues(struct client *client, bool wide)
{
	struct sim_device *device = client->context->device;
	struct ib_uverbs_create_cq cq = { .response = AT_RESPONSE,
					  .cqe = 63 + client->is_efa,
					  .comp_channel = -1 };
	struct ib_uverbs_create_qp qp = {
		.response = AT_RESPONSE,
		.send_cq_handle = CQ,
		.recv_cq_handle = CQ,
		.max_send_wr = RING_ENTRIES,
		.max_recv_wr = RING_ENTRIES,
		.qp_type = client->qp_type,
	};
	struct uapi_efa_cq_cmd efa_cq = { .entry_size = 32, .num_sub_cqs = 1 + device->index };
	struct uapi_efa_qp_cmd efa_qp = { .rq_ring_size = RING_ENTRIES * 16,
					  .sq_ring_size = RING_ENTRIES * 64 << wide };
	struct mlx5_ib_create_cq mlx5_cq = { .buf_addr = AT_CQ,
					     .db_addr = AT_RECORDS + 64,
					     .cqe_size = 64 << wide };
	struct uapi_mlx5_qp_cmd mlx5_qp = {
		.buf_addr = AT_RQ,
		.db_addr = AT_RECORDS,
		.sq_wqe_count = RING_ENTRIES,
		.rq_wqe_count = RING_ENTRIES,
		.rq_wqe_shift = __builtin_ctz(RECV_SLOT),
		.flags = wide ? MLX5_QP_FLAG_SCATTER_CQE | MLX5_QP_FLAG_ALLOW_SCATTER_CQE : 0,
	};

	if (client->is_efa) {
		MUST(CREATE_CQ, cq, &efa_cq, sizeof(efa_cq));
		MUST(CREATE_QP, qp, &efa_qp, sizeof(efa_qp));
	} else {
		MUST(CREATE_CQ, cq, &mlx5_cq, sizeof(mlx5_cq));
		MUST(CREATE_QP, qp, &mlx5_qp, sizeof(mlx5_qp));
	}
	memcpy(client->qp_udata,
	       client_memory + AT_RESPONSE + sizeof(struct ib_uverbs_create_qp_resp),
	       sizeof(client->qp_udata));
	client->qp = sim_ids_find(&client->context->objects, QP);
}

static void connect_to_self(struct client *client)
{
	static const uint32_t datagram[] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0,
					     IBV_QP_SQ_PSN };
	static const uint32_t reliable[] = {
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC,
	};
	const struct sim_device *device = client->context->device;
	const uint32_t *masks = client->qp_type == IBV_QPT_RC ? reliable : datagram;
	struct ib_uverbs_create_ah ah = { .response = AT_RESPONSE,
					  .attr = { .is_global = true, .port_num = SIM_PORT } };
	struct ib_uverbs_modify_qp change = {
		.dest = { .dlid = device->port.legacy.lid,
			  .is_global = true,
			  .port_num = SIM_PORT },
		.qp_handle = QP,
		.qkey = QKEY,
		.dest_qp_num = client->qp->number,
		.port_num = SIM_PORT,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
		.path_mtu = IBV_MTU_1024,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 1,
	};

	memcpy(change.dest.dgid, device->gids[0].raw, sizeof(change.dest.dgid));
	memcpy(ah.attr.grh.dgid, device->gids[0].raw, sizeof(ah.attr.grh.dgid));
	for (change.qp_state = IBV_QPS_INIT; change.qp_state <= IBV_QPS_RTS; change.qp_state++) {
		change.attr_mask = IBV_QP_STATE | *masks++;
		MUST(MODIFY_QP, change, NULL, 0);
	}
	if (client->is_efa)
		MUST(CREATE_AH, ah, NULL, 0);
}

void client_open(struct client *client, const uint8_t *data, size_t size)
{
	uint8_t choices;

	if (!process) {
		json_t *setup = json_object();

		process = sim_process_create(1);
		sim_devices_create(DEVICES);
		sim_trace_open(AT_FDCWD, "/dev/null", setup);
		json_decref(setup);
	}
	input_start(data, size);
	choices = input_byte();
	memset(client_memory, 0, sizeof(client_memory));
	sim_strict = choices & 0x10;
	sim_seeded = choices & 0x20;
	sim_tracing = false;

	*client = (struct client){ .context = sim_context_open(
					   sim_device_at(choices % DEVICE_COUNT)) };
	client->is_efa = client->context->device->model == &sim_efa_model;
	client->qp_type = choices & 4 ? IBV_QPT_UD : client->is_efa ? IBV_QPT_DRIVER : IBV_QPT_RC;
	open_domain(client);
	client->wide = choices & 8;
	create_queues(client, client->wide);
	connect_to_self(client);
	sim_tracing = choices >= 0xc0;
}

void client_close(struct client *client)
{
	sim_context_close(client->context);
	run_one_pass();
}
