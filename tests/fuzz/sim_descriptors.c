/* SPDX-License-Identifier: BSD-2-Clause */
/* Sound descriptors with arbitrary bytes changed, and arbitrary doorbells, on both NICs. */
#include "sim_client.h"

#include <string.h>

#include <dverbs/hw/efa_format.h>
#include <dverbs/hw/mlx5_format.h>
#include <uapi/efa.h>

enum {
	MAX_STEPS = 64,
	MLX5_BLOCKS = 4,
};

static struct client client;
static uint32_t sent;
static uint32_t receives;

static void spoil(void *descriptor, size_t size)
{
	for (unsigned int count = input_byte() % 16; count; count--) {
		size_t offset = input_byte() % size;

		((uint8_t *)descriptor)[offset] ^= input_byte();
	}
}

/* Mostly the right count. */
static uint32_t doorbell_value(uint32_t count)
{
	uint8_t byte = input_byte();

	return (uint16_t)(byte < 0xf0 ? count : count + (byte - 0xf8) * input_byte());
}

static uint8_t *efa_ring(uint64_t key)
{
	return sim_region_find(client.context, key)->bytes;
}

static void efa_step(uint8_t choice)
{
	struct dv_efa_span span = { input_byte(), client.key, AT_BUFFER };
	struct dv_efa_recv receive = { AT_BUFFER, receives, 128,
				       client.key | DV_EFA_RECV_FIRST | DV_EFA_RECV_LAST };
	struct uapi_efa_qp_resp keys;
	struct dv_efa_wqe wqe = {
		.ctrl1 = DV_EFA_CTRL1_META | (choice & 0x33),
		.ctrl2 = DV_EFA_CTRL2_FIRST | DV_EFA_CTRL2_LAST | DV_EFA_CTRL2_COMPLETE |
			 sent / RING_ENTRIES % 2,
		.dest_qpn = client.qp->number,
		.count = 1,
		.qkey = QKEY,
		.local = { span, span },
	};
	size_t size = client.wide ? DV_EFA_WIDE_WQE_SIZE : DV_EFA_WQE_SIZE;
	uint32_t value;

	memcpy(&keys, client.qp_udata, sizeof(keys));
	if (choice & 0x80) {
		spoil(&receive, sizeof(receive));
		memcpy(efa_ring(keys.rq_key) + receives++ % RING_ENTRIES * sizeof(receive),
		       &receive, sizeof(receive));
		value = doorbell_value(receives);
		client_ring(&client, keys.rq_db_key, keys.rq_db_offset, &value, sizeof(value));
		return;
	}
	spoil(&wqe, size);
	memcpy(efa_ring(keys.llq_key) + keys.llq_offset + sent++ % RING_ENTRIES * size, &wqe, size);
	value = doorbell_value(sent);
	if (!(choice & 0x40))
		client_ring(&client, keys.sq_db_key, keys.sq_db_offset, &value, sizeof(value));
}

static void put_record(size_t word, uint32_t count)
{
	dv_be32 value = dv_swap32(doorbell_value(count));

	memcpy(client_memory + AT_RECORDS + word * sizeof(value), &value, sizeof(value));
}

/* Every unit is a data segment, but for the address or the remote span that the opcode needs. */
static void mlx5_fill(dv_be32 *words, size_t size, uint8_t opcode)
{
	const struct sim_device *device = client.context->device;
	const dv_be32 data[] = { dv_swap32(8), dv_swap32(client.key), 0, dv_swap32(AT_BUFFER) };
	const dv_be32 remote[] = { 0, dv_swap32(AT_BUFFER), dv_swap32(client.key), 0 };
	const dv_be32 address[] = { dv_swap32(QKEY), 0, dv_swap32(1U << 31 | client.qp->number),
				    dv_swap32(device->port.legacy.lid) };

	for (size_t at = 0; at < size; at += sizeof(data))
		memcpy((uint8_t *)words + at, data, sizeof(data));
	if (opcode && client.qp_type == IBV_QPT_UD) {
		memcpy(words + 4, address, sizeof(address));
		memcpy(words + 12, device->gids[0].raw, sizeof(device->gids[0].raw));
	} else if (opcode && opcode != DV_MLX5_OP_SEND && opcode != DV_MLX5_OP_SEND_IMM) {
		memcpy(words + 4, remote, sizeof(remote));
	}
}

static void mlx5_step(uint8_t choice)
{
	dv_be32 words[MLX5_BLOCKS * DV_MLX5_BLOCK_SIZE / sizeof(dv_be32)];
	unsigned int units = 1 + input_byte() % (sizeof(words) / DV_MLX5_UNIT_SIZE);
	uint8_t opcode = choice & 0x80 ? 0 : choice % 64;

	mlx5_fill(words, sizeof(words), opcode);
	if (choice & 0x80) {
		spoil(words, RECV_SLOT);
		memcpy(client_memory + AT_RQ + receives++ % RING_ENTRIES * RECV_SLOT, words,
		       RECV_SLOT);
		put_record(0, receives);
		return;
	}
	words[0] = dv_swap32((uint16_t)sent << 8 | opcode);
	words[1] = dv_swap32(client.qp->number << 8 | units);
	words[2] = dv_swap32(input_byte());
	words[3] = 0;
	spoil(words, sizeof(words));
	for (size_t at = 0; at < units * DV_MLX5_UNIT_SIZE; at += DV_MLX5_BLOCK_SIZE)
		memcpy(client_memory + AT_SQ + sent++ % RING_ENTRIES * DV_MLX5_BLOCK_SIZE,
		       (uint8_t *)words + at, DV_MLX5_BLOCK_SIZE);
	put_record(1, sent);
	client_ring(&client, 0, DV_MLX5_UAR_SEND_REGISTERS, words,
		    choice & 0x40 ? DV_MLX5_BLOCK_SIZE : sizeof(uint64_t));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	sent = receives = 0;
	client_open(&client, data, size);
	if (!client.is_efa)
		client.context->device->model->mmap(client.context, 0, page_size());
	for (int step = 0; step < MAX_STEPS && input_left(); step++)
		(client.is_efa ? efa_step : mlx5_step)(input_byte());
	client_close(&client);
	return 0;
}
