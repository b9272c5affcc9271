/* SPDX-License-Identifier: BSD-2-Clause */
/* Feeds the simulated ConnectX's decoders any bytes. What they accept must lie within the WQE. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <mlx5/wqe.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

/* Exactly @size bytes, so that the sanitizer sees a read past them. */
static uint8_t *slot_from(const uint8_t *data, size_t available, size_t size)
{
	uint8_t *slot = calloc(1, size);

	require(slot);
	return memcpy(slot, data, MIN(size, available));
}

/* Only in a key's interleaved list does a length of 0 mean that, and not 2 GiB. */
static void check_list(const struct mlx5_list *list, const uint8_t *start, size_t size, bool of_key)
{
	uint64_t total = 0;

	require(list->count <= size / DV_MLX5_UNIT_SIZE);
	for (unsigned int i = 0; i < list->count; i++) {
		const struct mlx5_segment *segment = &list->at[i];

		require(segment->len || of_key);
		if (segment->inlined)
			require(segment->inlined > start &&
				segment->len <= (size_t)(start + size - segment->inlined));
		total += segment->len;
	}
	require(total == list->len);
}

static void decode_send(const uint8_t *data, size_t size, enum mlx5_transport transport)
{
	struct dv_mlx5_ctrl ctrl;
	struct mlx5_wqe wqe;
	unsigned int blocks;
	uint8_t *slot;

	memcpy(&ctrl, data, sizeof(ctrl));
	blocks = mlx5_wqe_blocks(&ctrl);
	require(blocks && blocks <= MLX5_MAX_WQE_BLOCKS);
	slot = slot_from(data, size, blocks * DV_MLX5_BLOCK_SIZE);
	if (!mlx5_decode_wqe(&wqe, slot, transport)) {
		require(transport != MLX5_DCT && transport != MLX5_XRC_RECV);
		require(transport != MLX5_UD || !mlx5_op_has_remote(wqe.opcode));
		require(!mlx5_op_is_atomic(wqe.opcode) || wqe.list.len == DV_MLX5_ATOMIC_SIZE);
		for (unsigned int i = 0; wqe.opcode == DV_MLX5_OP_READ && i < wqe.list.count; i++)
			require(!wqe.list.at[i].inlined);
	}
	/* The trace describes a flawed WQE too. */
	check_list(&wqe.list, slot, wqe.units * DV_MLX5_UNIT_SIZE, wqe.opcode == DV_MLX5_OP_UMR);
	mlx5_wqe_signature_holds(&wqe);
	free(slot);
}

static void decode_receive(const uint8_t *data, size_t size)
{
	size_t slot_size = MIN(size, MLX5_MAX_RECV_SIZE);
	uint8_t *slot = slot_from(data, size, slot_size);
	struct mlx5_list list;

	mlx5_decode_receive(&list, slot, slot_size);
	check_list(&list, slot, slot_size, false);
	free(slot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < sizeof(struct dv_mlx5_ctrl))
		return 0;
	for (enum mlx5_transport transport = MLX5_RC; transport <= MLX5_DCT; transport++)
		decode_send(data, size, transport);
	decode_receive(data, size);
	return 0;
}
