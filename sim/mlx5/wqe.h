/* SPDX-License-Identifier: BSD-2-Clause */
/* Decodes send and receive WQEs. It trusts no byte of them and touches nothing else. */
#ifndef SIM_MLX5_WQE_H
#define SIM_MLX5_WQE_H

#include <dverbs/hw/mlx5_format.h>

enum mlx5_transport {
	MLX5_RC,
	MLX5_UC,
	MLX5_UD,
	MLX5_XRC_SEND,
	MLX5_XRC_RECV,
	MLX5_DCI,
	MLX5_DCT,
};

enum {
	MLX5_MAX_WQE_BLOCKS = 16,
	MLX5_MAX_WQE_SIZE = MLX5_MAX_WQE_BLOCKS * DV_MLX5_BLOCK_SIZE,
	MLX5_MAX_RECV_SIZE = 512,
	MLX5_MAX_MESSAGE = 1 << 30,
};

/* Operations that only programs which build their own WQEs use. */
enum {
	MLX5_OP_WAIT = 0x0f, /* until a CQ has a given entry */
	MLX5_OP_DUMP = 0x23, /* reads local memory, and so pushes earlier writes out */
};

/* A local buffer, bytes inside the WQE, or an entry of an indirect key. */
struct mlx5_segment {
	const uint8_t *inlined;
	uint64_t addr;
	uint32_t len;
	uint32_t lkey;
	uint32_t stride;
};

struct mlx5_list {
	unsigned int count;
	uint64_t len;
	struct mlx5_segment at[DV_MLX5_MAX_UNITS];
};

/* In host order, except imm. It points into the bytes that it was decoded from. */
struct mlx5_wqe {
	const uint8_t *bytes;
	uint32_t qpn;
	uint16_t index;
	uint8_t opcode;
	uint8_t modifier;
	uint8_t flags;
	uint8_t units;
	uint16_t stream;
	dv_be32 imm;

	uint32_t srqn;
	struct dv_mlx5_av av; /* a short one is padded with zeros */
	bool short_av;
	uint64_t remote_addr;
	uint32_t rkey;
	uint64_t swap_add;
	uint64_t compare;
	uint64_t swap_mask;
	uint64_t compare_mask;
	uint64_t carry_stops; /* an add carries nothing out of these bits */
	uint32_t wait_cqn;
	uint32_t wait_index;
	struct dv_mlx5_umr umr;
	struct dv_mlx5_mkey mkey;
	uint32_t rounds; /* of a UMR's list */
	struct mlx5_list list;

	/* A field that must be zero and is not. The device runs such a WQE. */
	const char *reserved;
};

/* Why the device cannot run a WQE. */
struct mlx5_wqe_flaw {
	enum dv_mlx5_syndrome syndrome;
	const char *rule;
	const char *text;
};

/* How many blocks the WQE that starts with @ctrl takes: at least 1, whatever it says. */
unsigned int mlx5_wqe_blocks(const struct dv_mlx5_ctrl *ctrl);

/* @bytes holds mlx5_wqe_blocks() blocks. Returns NULL for a sound WQE. */
const struct mlx5_wqe_flaw *mlx5_decode_wqe(struct mlx5_wqe *wqe, const uint8_t *bytes,
					    enum mlx5_transport transport);

struct mlx5_segment mlx5_decode_pointer(const struct dv_mlx5_data *data);
/* @size is at most MLX5_MAX_RECV_SIZE. */
void mlx5_decode_receive(struct mlx5_list *list, const uint8_t *bytes, size_t size);

static inline uint8_t mlx5_reverse_level(const struct dv_mlx5_av *av)
{
	return dv_swap32(av->dest) >> 24 & 0xf;
}

bool mlx5_wqe_signature_holds(const struct mlx5_wqe *wqe);
bool mlx5_op_is_atomic(uint8_t opcode);
bool mlx5_op_is_masked(uint8_t opcode);
bool mlx5_op_needs_devx(uint8_t opcode);
bool mlx5_op_has_remote(uint8_t opcode);
const char *mlx5_op_name(uint8_t opcode);
const char *mlx5_transport_name(enum mlx5_transport transport);

#endif
