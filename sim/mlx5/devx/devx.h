/* SPDX-License-Identifier: BSD-2-Clause */
/* DEVX: firmware commands that a program builds itself, and that the kernel only screens. */
#ifndef SIM_MLX5_DEVX_H
#define SIM_MLX5_DEVX_H

#include "../transfer.h"
#include "format.h"

enum {
	MLX5_FIRST_EQN = 7,
	MLX5_MAX_UMEMS = 1 << 21,
	MLX5_LOG_MAX_KEY_ENTRIES = 16,
	MLX5_LOG_RESERVED_QPNS = 2, /* in one object */

	/* Types of general object. */
	MLX5_TYPE_SCHEDULING = 0x26,
	MLX5_TYPE_RESERVED_QPNS = 0x2c,
	MLX5_TYPE_ADDRESS_MAPPING = 0x3a,
};

#define MLX5_EXTRA_TYPES                                                                \
	(UINT64_C(1) << MLX5_TYPE_SCHEDULING | UINT64_C(1) << MLX5_TYPE_RESERVED_QPNS | \
	 UINT64_C(1) << MLX5_TYPE_ADDRESS_MAPPING)

/* The ioctl methods, each of which has its own list of commands. */
enum mlx5_method {
	MLX5_GENERAL,
	MLX5_CREATE,
	MLX5_MODIFY,
	MLX5_QUERY,
};

/* A command on its way through the firmware. */
struct mlx5_command {
	struct sim_call *call;
	struct mlx5_device *device;
	struct mlx5_context *context;
	/* Both have room for any field, whatever size the caller gave. */
	const uint8_t *in;
	uint8_t *out;
	size_t in_size, out_size;
	void *target; /* of a modify or a query */

	uint8_t status; /* of the first refusal */
	char reason[160];
};

struct mlx5_operation {
	const char *name; /* NULL ends a table */
	uint16_t opcode;
	enum mlx5_method method;
	int (*run)(struct mlx5_command *command); /* returns a status */
	uint16_t in_size, out_size;		  /* the least */
	/* For a modify or a query: the object that the command's number stands for, or NULL. */
	void *(*find)(const struct mlx5_command *command);
};

struct mlx5_umem {
	struct sim_object object;
	struct sim_memory memory;
	uint32_t id;
	bool writable;
};

/* ioctl.c */
extern const struct sim_command mlx5_devx_commands[];
bool mlx5_has_devx(const struct sim_device *device);

#define MLX5_DEVX_METHOD(name, run, object, method) \
	SIM_METHOD(name, run, MLX5_IB_OBJECT_##object, method, 0), .exists = mlx5_has_devx

/* firmware.c. NULL for an opcode that the model does not have. */
const struct mlx5_operation *mlx5_find_operation(uint16_t opcode);
/* Runs the command, and fills in the reply. */
void mlx5_execute(struct mlx5_command *command, const struct mlx5_operation *operation);
/* These keep the first refusal, and return its status. So look all up, then test once. */
int mlx5_refuse(struct mlx5_command *command, uint8_t status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
int mlx5_refuse_unmodelled(struct mlx5_command *command, const char *feature);
/* The value of a field, or 0 after refusing one that is out of range. */
uint64_t mlx5_get_within(struct mlx5_command *command, uint32_t field, const char *name,
			 uint64_t min, uint64_t max);
/* The caller's object that a field names, which @user then keeps alive. NULL after a refusal. */
struct sim_pd *mlx5_use_pd(struct mlx5_command *command, void *user, uint32_t field);
struct sim_cq *mlx5_use_cq(struct mlx5_command *command, void *user, uint32_t field);
struct sim_object *mlx5_use_srq(struct mlx5_command *command, void *user, uint32_t field);
struct mlx5_umem *mlx5_use_umem(struct mlx5_command *command, void *user, uint32_t field);
uint32_t mlx5_get_uar(struct mlx5_command *command, uint32_t field);
void *mlx5_create_object(struct mlx5_command *command, size_t size);

/* umem.c. After a refusal, also an earlier one, these do nothing. */
extern const struct sim_command mlx5_umem_commands[];
struct mlx5_umem *mlx5_umem_find(const struct mlx5_device *device, uint32_t id);
void mlx5_take_ring(struct mlx5_command *command, struct sim_memory *ring,
		    const struct mlx5_umem *umem, uint64_t offset, uint64_t length);
void mlx5_take_record(struct mlx5_command *command, void *user, struct mlx5_record *record,
		      uint32_t umem_field, uint32_t offset_field);

/* qp_state.c */
void *mlx5_named_qp(const struct mlx5_command *command);
/* Writes the fields that transitions set. */
void mlx5_tell_qp_settings(const struct mlx5_qp *qp, uint8_t *out);

/* qp.c. A QP or a DCT that is destroyed with its object. */
struct mlx5_qp *mlx5_create_devx_qp(struct mlx5_command *command, enum mlx5_transport transport);
uint8_t mlx5_get_scatter(struct mlx5_command *command, uint32_t field, struct sim_cq *cq);

/* extras.c */
extern const struct sim_command mlx5_extra_commands[];

/* events.c */
extern const struct sim_command mlx5_event_commands[];

extern const struct mlx5_operation mlx5_general_operations[], mlx5_cq_operations[],
	mlx5_qp_operations[], mlx5_qp_state_operations[], mlx5_dct_operations[],
	mlx5_rmp_operations[], mlx5_mkey_operations[], mlx5_extra_operations[];

#endif
