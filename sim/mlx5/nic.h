/* SPDX-License-Identifier: BSD-2-Clause */
/* A simulated ConnectX: the device, its contexts, and what lies between two ports. */
#ifndef SIM_MLX5_NIC_H
#define SIM_MLX5_NIC_H

#include <string.h>

#include <core/model.h>
#include <uapi/mlx5.h>

#include "wqe.h"

enum {
	MLX5_FIRST_DYNAMIC_PAGE = 9 << 8, /* from command 9 up, ioctls hand out the mmap offsets */
	MLX5_MAX_RING = 1 << 15,
	MLX5_MAX_CQ_RING = 1 << 22,
	MLX5_MAX_RD_ATOMIC = 16,
	MLX5_MAX_LOG_STREAMS = 6,
	MLX5_MAX_STATIC_REGISTERS = 512,
	MLX5_REGISTER_SIZE = 512,
	MLX5_REGISTER_HALF = MLX5_REGISTER_SIZE / 2,
	MLX5_PORT_MTU = 4096,
	MLX5_FULL_MEMBER = 0x8000, /* in a P_Key */
	MLX5_NO_TRAFFIC_CLASS = 256,
	MLX5_NULL_KEY = 0x1ff, /* reads as zeros and swallows writes */
};

struct mlx5_device {
	struct sim_device base;

	/* Settings. */
	uint64_t connectx;
	uint64_t roce;
	uint64_t dynamic_uar;
	uint64_t first_uar;
	uint64_t cqe_version;
	uint64_t blueflame;
	uint64_t scatter_to_cqe;
	uint64_t atomics;
	uint64_t ece;
	uint64_t odp;
	uint64_t data_direct;
	uint64_t clock_khz;
	uint64_t device_memory;
	uint64_t max_qp;
	uint64_t dc;
	uint64_t bond;
	uint64_t dc_rd_atomic;
	uint64_t compact_av;
	uint64_t devx;
	uint64_t dci_streams;
	uint64_t pci_atomics;
	uint64_t ooo_dp;
	uint64_t extras;
	uint64_t write_delay;

	/* Settings of the port and its network. */
	uint64_t vf;
	uint64_t down;
	uint64_t roce_off;
	uint64_t gbps;
	uint64_t subnet;
	uint64_t pkey;
	uint64_t pkey_index;
	uint64_t ipv4;
	uint64_t ipv6;
	uint64_t gid_gap;
	uint64_t traffic_class;
	uint64_t service_levels;
	uint64_t adaptive_routing;
	uint64_t late_rdma;

	struct sim_ids qps;
	struct sim_ids cqs;
	struct sim_ids srqs;
	struct sim_ids umems;
	struct sim_ids extra_objects;
	uint32_t extras_made;
	uint64_t device_memory_used;
	struct list contexts;
	struct list domains;
	struct list memberships;
	struct sim_task clock_tick;
	struct list late_writes;
	struct sim_task landing;
};

struct mlx5_context {
	struct mlx5_device *device;
	struct mlx5_ib_alloc_ucontext_resp terms;
	bool devx; /* it has a user context in the firmware */
	struct list link;

	struct list uars;
	struct sim_ids uar_numbers;
	/* With legacy UARs the kernel shares the send registers out. */
	uint32_t private_registers;
	uint32_t register_users[MLX5_MAX_STATIC_REGISTERS];
	struct list bursts;

	struct list record_pages;
	uint32_t record_page_count;
	uint32_t busy_page_count;
	struct sim_task sweep;
	struct sim_task busy_sweep;

	struct sim_region *clock;
	struct sim_region *clock_info;
	uint64_t clock_info_ns;
	struct sim_ids device_memories;

	/* A tree by object, so that an event costs little among many queues. */
	void *subscriptions;
};

static inline struct mlx5_device *mlx5_device(struct sim_device *device)
{
	return (struct mlx5_device *)device;
}

/* Of any object. */
static inline struct mlx5_context *mlx5_context_of(const void *object)
{
	return ((const struct sim_object *)object)->context->state;
}

static inline struct mlx5_device *mlx5_device_of(const void *object)
{
	return mlx5_device(((const struct sim_object *)object)->context->device);
}

/* context.c */
extern const struct sim_command mlx5_context_commands[];
int mlx5_open(struct sim_call *call);
void mlx5_close(struct sim_context *base);
int mlx5_create_pd(struct sim_call *call, struct sim_pd *pd);
/* The user index that completions will carry. Returns 0 or EINVAL. */
int mlx5_take_user_index(const struct mlx5_context *context, uint32_t asked, uint32_t *index);

/* devx/events.c */
/* Sends an object's event, to its DEVX subscribers or else to the verbs async file. */
void mlx5_raise(struct sim_object *object, uint32_t number, enum ibv_event_type event);
void mlx5_raise_completion(struct sim_cq *cq, uint32_t number);
void mlx5_raise_port_down(struct mlx5_device *device);
/* For an object that is going; with NULL, for the context's events of the port. */
void mlx5_unsubscribe(struct mlx5_context *context, const struct sim_object *object);

/* clock.c */
int mlx5_clock_open(struct sim_context *base, struct mlx5_context *context);
/* Also brings the context's clock page up to date, so that it is never behind a timestamp. */
uint64_t mlx5_clock_read(struct mlx5_context *context);

/* port.c. Returns NULL, or why the settings do not go together. */
const char *mlx5_port_init(struct mlx5_device *device);

/* path.c. A path is what the kernel calls an address handle's attributes. */
int mlx5_create_ah(struct sim_call *call, struct sim_ah *ah);
bool mlx5_is_multicast(const uint8_t gid[16]);
bool mlx5_on_one_network(const struct mlx5_device *from, struct sim_device *to);
/* Whether the device has the source address that @path asks for. */
bool mlx5_path_starts(const struct mlx5_device *device, const struct ib_uverbs_qp_dest *path);
bool mlx5_carries_level(const struct mlx5_device *device, uint8_t service_level);
/* Whether the two entries of P_Key tables let their owners talk. */
bool mlx5_partitions_match(const struct mlx5_device *from, uint16_t from_index,
			   const struct mlx5_device *to, uint16_t to_index);
void mlx5_port_mac(const struct mlx5_device *device, uint8_t mac[6]);
bool mlx5_gid_is_ipv4(const uint8_t gid[16]);
/* Returns 0 or an errno. */
int mlx5_path_resolve(const struct mlx5_device *device, const uint8_t dgid[16], uint8_t mac[6]);
struct ib_uverbs_qp_dest mlx5_path_from_av(const struct mlx5_device *device,
					   const struct dv_mlx5_av *av);
/* NULL if a packet on @path arrives nowhere. */
struct mlx5_device *mlx5_path_end(const struct mlx5_device *from,
				  const struct ib_uverbs_qp_dest *path);
/* The bits of a completion's flags_src_qp that tell how the packet travelled. */
uint32_t mlx5_path_flags(const struct mlx5_device *from, const struct ib_uverbs_qp_dest *path);
void mlx5_path_header(const struct mlx5_device *from, const struct ib_uverbs_qp_dest *path,
		      uint32_t payload, uint8_t header[DV_MLX5_GRH_SIZE]);

/* memory.c */
extern const struct sim_command mlx5_memory_commands[];
int mlx5_create_mr(struct sim_call *call, struct sim_mr *mr);

#endif
