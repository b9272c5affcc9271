/* SPDX-License-Identifier: BSD-2-Clause */
/* The files from which a program reads DEVX events and replies, one for each read(). */
#ifndef SIM_MLX5_DEVX_CHANNEL_H
#define SIM_MLX5_DEVX_CHANNEL_H

#include <limits.h>

#include <core/event.h>
#include <core/model.h>

enum {
	MLX5_MAX_CHANNEL_DATA = PIPE_BUF - sizeof(uint64_t),
};

struct mlx5_channel {
	struct sim_event_file file;
	bool omits_data;

	/* Messages that the client has not been seen to read. A pipe holds only a few. */
	struct list piped, waiting;
	uint64_t piped_bytes, unread_data;
	uint64_t sent, read;
	struct sim_task refill;
};

/* The client's fd goes to the attribute @id. NULL, with call->error set, on failure. */
struct mlx5_channel *mlx5_channel_create(struct sim_call *call, uint16_t id,
					 enum sim_event_kind kind);

/* Returns the message's number, counted from 1. */
uint64_t mlx5_channel_send(struct mlx5_channel *channel, uint64_t cookie, const void *data,
			   size_t size);
bool mlx5_channel_has_read(struct mlx5_channel *channel, uint64_t number);
uint64_t mlx5_channel_unread_data(struct mlx5_channel *channel);

#endif
