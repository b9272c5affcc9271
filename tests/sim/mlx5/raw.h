/* SPDX-License-Identifier: BSD-2-Clause */
/* Posts to a QP's rings without the provider, one step at a time, so that a test can misstep. */
#ifndef TESTS_SIM_MLX5_RAW_H
#define TESTS_SIM_MLX5_RAW_H

#include <dverbs/hw/mlx5_format.h>

#include "model.h"

struct raw_write {
	struct dv_mlx5_ctrl ctrl;
	struct dv_mlx5_remote remote;
	struct dv_mlx5_data data[2];
};

struct raw {
	struct mlx5dv_qp qp;
	struct mlx5dv_cq cq;
	uint32_t qpn;
	uint32_t polled;
};

struct raw raw_attach(const struct end *end);
/* Puts a sound, signalled write of 8 bytes from near to far in the ring. */
struct raw_write *raw_stage(const struct raw *raw, uint16_t index);
void raw_record(const struct raw *raw, uint16_t posted);
/* Stores @size bytes to the QP's register, @offset bytes into it. */
void raw_store(const struct raw *raw, size_t offset, const void *bytes, size_t size);
/* The record, then the doorbell. */
void raw_ring(const struct raw *raw, const struct raw_write *last, uint16_t posted);
/* Waits for the next completion, and returns its syndrome or 0. */
int raw_poll(struct raw *raw);

#endif
