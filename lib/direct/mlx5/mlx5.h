/* SPDX-License-Identifier: BSD-2-Clause */
/* What the mlx5 files of libdverbs share. struct nic says what most of them do. */
#ifndef DIRECT_MLX5_H
#define DIRECT_MLX5_H

#include "../internal.h"

#include <infiniband/mlx5dv.h>

/* What a send queue's pending.completed holds while there is nothing new to retire. */
#define NOTHING_COMPLETED UINT64_MAX

/* address.c */
/* Whether a WQE may carry only the first 16 bytes of an address vector without a GRH. */
bool mlx5_has_short_av(const struct provider *provider, struct ibv_context *context);
int mlx5_encode_peer(struct dv_peer *peer, const struct dv_queue_state *queue, struct ibv_ah *ah,
		     uint32_t qpn, uint64_t key);

/* poll.c */
void mlx5_arm(const struct dv_cq_state *cq);
void mlx5_expect(struct dv_qp_entry *entry);
enum entry_kind mlx5_identify(const struct dv_cq *cq, const char *at, uint32_t *qpn);
bool mlx5_take_any(const struct dv_qp_entry *entry, const char *at, struct dv_completion *out);
/* While any completion is forced, the polls look at each one of the queue. */
void mlx5_count_forced(struct dv_queue_state *queue, uint32_t count);

static inline int mlx5_reveal(const struct provider *provider, struct mlx5dv_obj *object,
			      uint64_t type)
{
	return try_verb(PROVIDER_FUNCTION(provider, mlx5dv_init_obj)(object, type),
			"find the object's ring");
}

/* Unit @unit of the WQE that starts at block @index, wherever the ring wraps. */
static inline void *mlx5_unit_at(const struct dv_queue_state *queue, uint32_t index, uint32_t unit)
{
	const uint32_t units = (queue->pending->mask + 1) * DV_MLX5_BLOCK_UNITS;

	return queue->ring +
	       (size_t)((index * DV_MLX5_BLOCK_UNITS + unit) & (units - 1)) * DV_MLX5_UNIT_SIZE;
}

static inline uint32_t mlx5_units_of(const struct dv_mlx5_ctrl *ctrl)
{
	return dv_swap32(ctrl->qpn_units) & DV_MLX5_MAX_UNITS;
}

/* Where the outstanding WQE with this 16-bit index starts, or a place that is not yet staged. */
static inline uint64_t mlx5_position_of(const struct dv_queue_state *queue, uint16_t index)
{
	return queue->retired + (uint64_t)(uint16_t)(index - queue->retired / DV_BLOCK) * DV_BLOCK;
}

/* The device follows an SRQ's links, so each one mirrors the slot's own next pointer. */
static inline void mlx5_link_slot(struct dv_slot *slot, struct dv_slot *next)
{
	((struct dv_mlx5_srq_link *)slot->descriptor - 1)->next =
		dv_swap16(dv_mlx5_summary_counter(next->tag));
	slot->next = next;
}

#endif
