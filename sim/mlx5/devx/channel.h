/* SPDX-License-Identifier: BSD-2-Clause */
/* The files from which a program reads DEVX events and replies, one for each read(). */
#ifndef SIM_MLX5_DEVX_CHANNEL_H
#define SIM_MLX5_DEVX_CHANNEL_H

#include <limits.h>

#include <common/list.h>
#include <core/loop.h>
#include <core/model.h>

enum {
	MLX5_MAX_CHANNEL_DATA = PIPE_BUF - sizeof(uint64_t),
};

enum mlx5_channel_kind {
	MLX5_REPLIES,
	MLX5_EVENTS,
};

struct mlx5_channel {
	struct sim_watch watch; /* the write end of a pipe; -1 once the client has closed it */
	ino_t inode;
	enum mlx5_channel_kind kind;
	bool omits_data;
	uint32_t references; /* one of them is the client's */

	/* Messages that the client has not been seen to read. A pipe holds only a few. */
	struct list piped, waiting;
	uint64_t piped_bytes, unread_data;
	uint64_t sent, read;
	struct sim_task refill;
	struct list link;
};

/* The client's fd goes to the attribute @id. NULL, with call->error set, on failure. */
struct mlx5_channel *mlx5_channel_create(struct sim_call *call, uint16_t id,
					 enum mlx5_channel_kind kind);
/* NULL, with EBADF in call->error, unless the attribute is an fd of that kind. */
struct mlx5_channel *mlx5_channel_find(struct sim_call *call, uint16_t id,
				       enum mlx5_channel_kind kind);
void mlx5_channel_release(struct mlx5_channel *channel);

/* Returns the message's number, counted from 1. */
uint64_t mlx5_channel_send(struct mlx5_channel *channel, uint64_t cookie, const void *data,
			   size_t size);
bool mlx5_channel_has_read(struct mlx5_channel *channel, uint64_t number);
uint64_t mlx5_channel_unread_data(struct mlx5_channel *channel);

#endif
