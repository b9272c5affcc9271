/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How the device learns of work. Many queues share a UAR register, so a sampled store can be
 * overwritten unseen. The doorbell records are therefore the truth and a store is a hint: it starts
 * the queue that it names, and a sweep over the context's records soon finds any other.
 */
#ifndef SIM_MLX5_DOORBELL_H
#define SIM_MLX5_DOORBELL_H

#include "nic.h"

struct mlx5_record {
	struct mlx5_record_page *page;
	uint32_t offset;
	/* Optional. Takes the two words in host order, and must not detach a record. */
	void (*swept)(struct mlx5_record *record, const uint32_t words[2]);
	struct list link;
};

/* Returns 0 or an errno. */
int mlx5_record_attach(struct sim_call *call, struct mlx5_record *record, uint64_t address);
/* The same for a record in memory that the device already holds. */
int mlx5_record_attach_within(struct mlx5_context *context, struct mlx5_record *record,
			      const struct sim_memory *memory, uint64_t offset);
/* Harmless on a zeroed record. */
void mlx5_record_detach(struct mlx5_record *record);
/* In host order. False if the client's memory is gone. */
bool mlx5_record_read(const struct mlx5_record *record, unsigned int word, uint32_t *value);
bool mlx5_record_write(const struct mlx5_record *record, unsigned int word, uint32_t value);
/* Sweeps no sooner than @delay_ns, and later if that keeps many idle queues from costing much. */
void mlx5_sweep_soon(struct mlx5_context *context, uint64_t delay_ns);
void mlx5_sweep_after_store(struct mlx5_context *context);
void mlx5_record_mark_busy(const struct mlx5_record *record);

enum {
	MLX5_UAR_HALVES = 2 * DV_MLX5_UAR_USABLE_REGISTERS,
};

struct mlx5_uar {
	struct mlx5_context *context;
	uint32_t number;
	struct sim_region *region;
	struct sim_doorbell send[MLX5_UAR_HALVES];
	struct sim_doorbell arm;
	/* Under --strict: how many doorbells each send register has taken. */
	uint32_t rings[DV_MLX5_UAR_USABLE_REGISTERS];
	uint64_t last_thread[DV_MLX5_UAR_USABLE_REGISTERS];
	bool threads_share[DV_MLX5_UAR_USABLE_REGISTERS];
	struct list link;
};

/* uar.c */
extern const struct sim_command mlx5_uar_commands[];
int mlx5_mmap(struct sim_context *base, uint64_t key, uint64_t length);
void mlx5_uars_close(struct mlx5_context *context);
bool mlx5_uar_exists(const struct mlx5_context *context, uint32_t number);
/* Legacy UARs: gives a QP the least used of the static registers. */
uint32_t mlx5_register_take(struct mlx5_context *context);

/* stores.c: the UAR under --strict. */
void mlx5_uar_stored(struct sim_region *region, size_t offset, size_t length);
/* Forgets the unfinished copies to @uar, which is about to go. */
void mlx5_bursts_drop(struct mlx5_uar *uar);

#endif
