/* SPDX-License-Identifier: BSD-2-Clause */
/* Firmware commands that start out sound, and then have any of their fields changed. */
#include "sim_client.h"

#include <stdlib.h>
#include <string.h>

#include <mlx5/devx/devx.h>

enum {
	MAX_STEPS = 48,
	AT_INPUT = AT_COMMAND + 0x200,
	INPUT_ROOM = 0x200,
	UMEM_SIZE = AT_BUFFER - AT_RECORDS,
	OUTPUT_ROOM = AT_RECORDS - AT_RESPONSE,
};

static struct client client;
static uint8_t *const in = client_memory + AT_INPUT;
static uint32_t umem, uar;

/* Attribute N of these methods has the id of the first plus N. */
static int call(uint16_t object, uint16_t method, const struct ib_uverbs_attr *attrs, size_t count)
{
	struct ib_uverbs_ioctl_hdr header = { .length = sizeof(header) + count * sizeof(*attrs),
					      .object_id = object,
					      .method_id = method,
					      .num_attrs = count,
					      .driver_id = RDMA_DRIVER_MLX5 };
	uint8_t bytes[sizeof(header) + 8 * sizeof(*attrs)];

	memcpy(bytes, &header, sizeof(header));
	for (size_t i = 0; i < count; i++) {
		struct ib_uverbs_attr attr = attrs[i];

		attr.attr_id = UAPI_DRIVER_NS + i;
		memcpy(bytes + sizeof(header) + i * sizeof(attr), &attr, sizeof(attr));
	}
	return client_send(&client, true, bytes, header.length);
}

static void register_umem(void)
{
	const struct ib_uverbs_attr attrs[] = { { 0 },
						{ .len = 8, .data = AT_RECORDS },
						{ .len = 8, .data = UMEM_SIZE },
						{ .len = 4, .data = IBV_ACCESS_LOCAL_WRITE },
						{ .len = 4, .data = AT_RESPONSE } };

	if (call(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, attrs, ARRAY_SIZE(attrs)))
		abort();
	memcpy(&umem, client_memory + AT_RESPONSE, sizeof(umem));
}

static void allocate_uar(void)
{
	const struct ib_uverbs_attr attrs[] = {
		{ 0 },
		{ .len = 8 }, /* for BlueFlame */
		{ .len = 8, .data = AT_RESPONSE + 8 },
		{ .len = 4, .data = AT_RESPONSE + 16 },
		{ .len = 4, .data = AT_RESPONSE },
	};

	if (call(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, attrs, ARRAY_SIZE(attrs)))
		abort();
	memcpy(&uar, client_memory + AT_RESPONSE, sizeof(uar));
}

static const struct sim_object *object_at(uint32_t handle)
{
	return sim_ids_find(&client.context->objects, handle);
}

static void describe_creation(uint16_t opcode, uint32_t srq)
{
	const uint32_t pd = ((const struct sim_pd *)object_at(0))->number;
	const uint32_t cq = mlx5_cq(client.qp->send_cq)->number;
	const struct {
		uint16_t opcode;
		uint32_t field;
		uint64_t value;
	} fields[] = {
		{ OP_CREATE_CQ, CQC_RECORD_UMEM, umem },
		{ OP_CREATE_CQ, CQC_EQN, MLX5_FIRST_EQN },
		{ OP_CREATE_CQ, CQC_UAR, uar },
		{ OP_CREATE_CQ, CQ_UMEM, umem },
		{ OP_CREATE_QP, QPC_UAR, uar },
		{ OP_CREATE_QP, QPC_MIGRATION, 3 },
		{ OP_CREATE_QP, QPC_PD, pd },
		{ OP_CREATE_QP, QPC_SEND_CQ, cq },
		{ OP_CREATE_QP, QPC_RECEIVE_CQ, cq },
		{ OP_CREATE_QP, QPC_RECORD_UMEM, umem },
		{ OP_CREATE_QP, QP_UMEM, umem },
		{ OP_CREATE_RMP, RMP_STATE, 1 },
		{ OP_CREATE_RMP, RMP_PD, pd },
		{ OP_CREATE_RMP, RMP_LOG_STRIDE, 5 },
		{ OP_CREATE_RMP, RMP_RECORD_UMEM, umem },
		{ OP_CREATE_RMP, RMP_UMEM, umem },
		{ OP_CREATE_DCT, DCTC_CQ, cq },
		{ OP_CREATE_DCT, DCTC_PD, pd },
		{ OP_CREATE_DCT, DCTC_SRQ, srq },
		{ OP_CREATE_DCT, DCTC_MTU, IBV_MTU_1024 },
		{ OP_CREATE_DCT, DCTC_PORT, SIM_PORT },
		{ OP_CREATE_MKEY, MKC_MODE_LOW, 2 },
		{ OP_CREATE_MKEY, MKC_QPN, DV_MLX5_NUMBER_MASK },
		{ OP_CREATE_MKEY, MKC_PD, pd },
		{ OP_CREATE_MKEY, MKC_CAPACITY, 4 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i].opcode == opcode)
			mlx5_set(in, fields[i].field, fields[i].value);
}

static void change_fields(void)
{
	for (unsigned int count = input_byte() % 8; count; count--) {
		const uint32_t bit =
			(input_byte() << 4 | input_byte() % 16) % (INPUT_ROOM * 8 - 64);
		const uint8_t shape = input_byte();
		uint64_t value = input_byte();

		if (shape & 0x80)
			value = shape & 0x40 ? -value : UINT64_C(1) << value % 64;
		mlx5_set(in, FIELD(bit, 1 + shape % 64), value);
	}
}

static const uint16_t opcodes[] = {
	OP_CREATE_CQ,
	OP_CREATE_QP,
	OP_CREATE_RMP,
	OP_CREATE_DCT,
	OP_CREATE_MKEY,
	OP_RST2INIT_QP,
	OP_INIT2RTR_QP,
	OP_RTR2RTS_QP,
	OP_RTS2RTS_QP,
	OP_2ERR_QP,
	OP_2RST_QP,
	OP_QUERY_QP,
	OP_QUERY_CQ,
	OP_MODIFY_CQ,
	OP_QUERY_DCT,
	OP_MODIFY_RMP,
	OP_QUERY_RMP,
	OP_QUERY_MKEY,
	OP_INIT2INIT_QP,
	OP_SQERR2RTS_QP,
	OP_QUERY_HCA_CAP,
	OP_QUERY_LAG,
	OP_QUERY_ROCE_ADDRESS,
	OP_QUERY_HCA_VPORT_CONTEXT,
};

/* The latest object made, as the kernel and as the firmware know it. */
struct made {
	uint32_t handle, number;
};

static int send_command(uint16_t opcode, struct made *made, bool changed)
{
	static const uint16_t methods[] = { [MLX5_CREATE] = MLX5_IB_METHOD_DEVX_OBJ_CREATE,
					    [MLX5_MODIFY] = MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
					    [MLX5_QUERY] = MLX5_IB_METHOD_DEVX_OBJ_QUERY };
	const enum mlx5_method method = mlx5_find_operation(opcode)->method;
	const uint8_t lengths = changed ? input_byte() : 0;
	const struct ib_uverbs_attr attrs[] = {
		{ .data = made->handle },
		{ .len = lengths % 4 == 3 ? lengths + 9 : INPUT_ROOM, .data = AT_INPUT },
		{ .len = lengths % 4 == 2 ? lengths : OUTPUT_ROOM, .data = AT_RESPONSE },
	};
	int err;

	memset(in, 0, INPUT_ROOM);
	mlx5_set(in, IN_OPCODE, opcode);
	if (method == MLX5_CREATE)
		describe_creation(opcode, made->number);
	else if (method != MLX5_GENERAL)
		mlx5_set(in, OBJECT_NUMBER, made->number);
	if (method == MLX5_MODIFY) {
		mlx5_set(in, PATH_PORT, SIM_PORT);
		mlx5_set(in, QPC_MTU, IBV_MTU_1024);
	}
	if (changed)
		change_fields();
	if (method == MLX5_GENERAL)
		return call(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, attrs + 1, 2);
	err = call(MLX5_IB_OBJECT_DEVX_OBJ, methods[method], attrs, ARRAY_SIZE(attrs));
	if (!err && method == MLX5_CREATE) {
		struct ib_uverbs_attr handle;

		memcpy(&handle, client_memory + AT_COMMAND + sizeof(struct ib_uverbs_ioctl_hdr),
		       sizeof(handle));
		*made = (struct made){ handle.data,
				       mlx5_get(client_memory + AT_RESPONSE, OBJECT_NUMBER) };
	}
	return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct made made = { 0 };

	client_open(&client, data, size);
	if (!client.is_efa) {
		register_umem();
		allocate_uar();
		/* If the sound ones failed, the fuzzer would pass while reaching little. */
		for (size_t i = 0; opcodes[i] != OP_RST2INIT_QP; i++)
			if (send_command(opcodes[i], &made, false))
				sim_die("the sound command %#x has failed", opcodes[i]);
	}
	for (int step = 0; !client.is_efa && step < MAX_STEPS && input_left(); step++) {
		const uint8_t choice = input_byte();

		if (choice >= 0xf0)
			call(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
			     &(struct ib_uverbs_attr){ .data = choice % 16 }, 1);
		else
			send_command(opcodes[choice % ARRAY_SIZE(opcodes)], &made, true);
	}
	client_close(&client);
	return 0;
}
