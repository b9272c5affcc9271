/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The decoder of mlx5 completion entries, for the provider, the direct API and GPU kernels. A field
 * that the caller does not use is never loaded.
 */
#ifndef DVERBS_MLX5_DECODE_H
#define DVERBS_MLX5_DECODE_H

#include <dverbs/hw/mlx5_format.h>

struct dv_mlx5_completion {
	uint32_t kind;	 /* enum dv_mlx5_cqe_kind */
	uint32_t format; /* 0, DV_MLX5_CQE_SCATTER_32, _SCATTER_64 or _COMPRESSED */
	uint32_t qpn;
	uint32_t user_index; /* with the bits that lie above DV_MLX5_NUMBER_MASK */
	uint32_t op;	     /* of a send's WQE */
	uint32_t counter;
	uint32_t len;
	dv_be32 imm;
	/* Of an error. */
	uint8_t syndrome, vendor_syndrome;
	/* Of a receive, unless DV_MLX5_CQE_SCATTER_32 has put its payload in their place. */
	uint32_t src_qpn;
	uint16_t slid;
	uint8_t service_level, path_bits;
	bool has_grh;
};

/* Call it only after the owner bit has been seen and a barrier has followed. */
DV_HW_INLINE struct dv_mlx5_completion dv_mlx5_decode(const struct dv_mlx5_cqe *cqe)
{
	const uint32_t source = dv_swap32(cqe->flags_src_qp);
	struct dv_mlx5_completion done;

	done.kind = cqe->op_own >> DV_MLX5_CQE_KIND_SHIFT;
	done.format = cqe->op_own & DV_MLX5_CQE_FORMAT_MASK;
	done.qpn = dv_swap32(cqe->op_qpn) & DV_MLX5_NUMBER_MASK;
	done.user_index = dv_swap32(cqe->user_index);
	done.op = cqe->op_qpn & 0xff;
	done.counter = dv_swap16(cqe->counter);
	done.len = dv_swap32(cqe->len);
	done.imm = cqe->imm;
	done.syndrome = cqe->syndrome;
	done.vendor_syndrome = cqe->vendor_syndrome;
	done.src_qpn = source & DV_MLX5_NUMBER_MASK;
	done.slid = dv_swap16(cqe->slid);
	done.service_level = source >> DV_MLX5_CQE_SL_SHIFT & 0xf;
	done.path_bits = cqe->path_bits & 0x7f;
	done.has_grh = source & DV_MLX5_CQE_GRH_MASK;
	return done;
}

/* A receive's src_qpn | slid << 32. They are neighbours, so one load and one swap serve both. */
DV_HW_INLINE uint64_t dv_mlx5_source(const struct dv_mlx5_cqe *cqe)
{
	uint64_t both;

	__builtin_memcpy(&both, (const char *)cqe + offsetof(struct dv_mlx5_cqe, slid) - 2, 8);
	return dv_swap64(both) & ((uint64_t)UINT16_MAX << 32 | DV_MLX5_NUMBER_MASK);
}

DV_HW_INLINE bool dv_mlx5_is_send(uint32_t kind)
{
	return kind == DV_MLX5_CQE_SENT || kind == DV_MLX5_CQE_SEND_ERROR;
}

DV_HW_INLINE bool dv_mlx5_is_receive(uint32_t kind)
{
	return (kind >= DV_MLX5_CQE_RECV_WRITE_IMM && kind <= DV_MLX5_CQE_RECV_INV) ||
	       kind == DV_MLX5_CQE_RECV_ERROR;
}

/*
 * An entry's summary is its last 8 bytes as one load gives them. They hold the owner bit, the kind,
 * the format and the QP number, so one compare tells an ordinary success of a known queue.
 */
#define DV_MLX5_SUMMARY_OFFSET offsetof(struct dv_mlx5_cqe, op_qpn)

DV_HW_INLINE const struct dv_mlx5_cqe *dv_mlx5_cqe_of(const char *summary)
{
	return (const struct dv_mlx5_cqe *)(summary - DV_MLX5_SUMMARY_OFFSET);
}

DV_HW_INLINE uint64_t dv_mlx5_summary(uint32_t qpn, uint32_t op_own)
{
	return dv_swap32(qpn) | (uint64_t)op_own << 56;
}

/* The part of a summary that holds @counter. */
DV_HW_INLINE uint64_t dv_mlx5_summary_of_counter(uint16_t counter)
{
	return (uint64_t)dv_swap16(counter) << 32;
}

/* With the WQE's opcode above DV_MLX5_NUMBER_MASK. */
DV_HW_INLINE uint32_t dv_mlx5_summary_qpn(uint64_t summary)
{
	return dv_swap32((uint32_t)summary);
}

DV_HW_INLINE uint32_t dv_mlx5_summary_op_own(uint64_t summary)
{
	return (uint32_t)(summary >> 56);
}

DV_HW_INLINE uint32_t dv_mlx5_summary_counter(uint64_t summary)
{
	return dv_swap16((uint16_t)(summary >> 32));
}

/* The counter's place in a ring of @mask + 1 entries, for one instruction less. */
DV_HW_INLINE uint64_t dv_mlx5_summary_counter_in(uint64_t summary, uint64_t mask)
{
	return dv_swap64(summary) >> 16 & mask;
}

#endif
