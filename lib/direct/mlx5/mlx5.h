/* SPDX-License-Identifier: BSD-2-Clause */
/* What the mlx5 files of libdverbs share. */
#ifndef DIRECT_MLX5_H
#define DIRECT_MLX5_H

#include "../internal.h"

enum {
	MLX5_BLUEFLAME_MOST = 256
};

/* mlx5/poll.c */
bool mlx5_has_completion(const struct dv_cq_state *cq);
void mlx5_arm(struct dv_cq_state *cq, uint32_t events);
/* Lets the runs of a poll take the route's completions, unless one must be hidden. */
void mlx5_expect(struct route *route);
void mlx5_purge(const struct route *route);

/* Unit @unit of the WQE that starts at block @index, wherever the ring wraps. */
static inline void *mlx5_unit_at(const struct dv_ledger *ledger, uint32_t index, uint32_t unit)
{
	const uint32_t units = (ledger->mask + 1) * DV_MLX5_BLOCK_UNITS;

	return ledger->ring +
	       (size_t)((index * DV_MLX5_BLOCK_UNITS + unit) & (units - 1)) * DV_MLX5_UNIT_SIZE;
}

static inline uintptr_t mlx5_tag(const struct dv_ledger *ledger, size_t slot)
{
	return ledger->first_tag + slot * ledger->stride;
}

static inline uint32_t mlx5_units_of(const struct dv_mlx5_ctrl *ctrl)
{
	return dv_swap32(ctrl->qpn_units) & DV_MLX5_MAX_UNITS;
}

/* The position of the outstanding WQE with this 16-bit index, or one that is not yet staged. */
static inline uint64_t mlx5_position_of(const struct dv_ledger *ledger, uint16_t index)
{
	return ledger->retired +
	       (uint64_t)(uint16_t)(index - ledger->retired / DV_BLOCK_WORDS) * DV_BLOCK_WORDS;
}

#endif
