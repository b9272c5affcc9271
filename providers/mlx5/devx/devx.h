/* SPDX-License-Identifier: BSD-2-Clause */
/* DEVX: firmware commands that the kernel passes on, and the objects that they make. */
#ifndef MLX5_DEVX_H
#define MLX5_DEVX_H

#include "../context.h"
#include "firmware.h"

/* Each call in exports.def that is ours, under its name without mlx5dv_. */
#define OURS(prefix, name, ...) __typeof__(prefix##name) name;
#define STOCKS(...)
#include "../exports.def"

/* A command, and room for its reply. */
struct exchange {
	const void *command;
	size_t command_size;
	void *reply;
	size_t reply_size;
};

/* The same from two arrays. */
#define EXCHANGE(command, reply) \
	(&(struct exchange){ command, sizeof(command), reply, sizeof(reply) })

/* Programs carry these three from export to import, perhaps to a process that stock serves. */

struct var_identity {
	uint32_t handle, page_id, length, reserved;
	uint64_t mmap_offset;
};

struct umem_identity {
	uint32_t handle, id;
};

struct object_identity {
	uint32_t handle;
	uint32_t steering_type; /* as stock's software steering numbers them; else 0 */
	uint32_t id;		/* the firmware's, for general objects and those of steering */
	uint64_t tir_address;
	uint8_t log_count;
};

struct mlx5dv_devx_obj {
	struct ibv_context *context;
	struct object_identity identity;
};

/*
 * command.c. These return 0 or an errno, and leave a text. The errno is EREMOTEIO if the firmware
 * refused, and then the reply has its status.
 */

/* @method is one of MLX5_IB_OBJECT_DEVX_OBJ. @handle may be that of a verbs object. */
int send_to_object(struct ibv_context *context, uint16_t method, uint32_t handle,
		   const struct exchange *exchange);
int send_create(struct ibv_context *context, const struct exchange *exchange, uint32_t *handle);
/* The one that leaves no text. */
int try_general(struct ibv_context *context, const struct exchange *exchange);
/* For a method that takes nothing but the handle. */
int destroy_handle(struct ibv_context *context, uint16_t object, uint16_t method, uint32_t handle,
		   const char *action);
int check_attr_size(size_t size, const char *what);

/* For the commands that we build: turns EREMOTEIO into what the status means, also in errno. */
int translate_status(int err, const void *reply);

/* object.c: devx_obj_create() for a @command of ours, whose reply is only a header. */
struct mlx5dv_devx_obj *create_object(struct ibv_context *context, const void *command, size_t size,
				      uint8_t reply[HEADER_SIZE]);

static inline bool has_object_type(struct ibv_context *context, enum object_type type)
{
	return to_context(context)->caps.object_types >> type & 1;
}

/* sched.c */
uint32_t id_of_leaf(const struct mlx5dv_sched_leaf *leaf);

/* reserved_qpn.c */
void reserved_qpns_close(struct mlx5_context *context);

#endif
