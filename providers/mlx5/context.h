/* SPDX-License-Identifier: BSD-2-Clause */
/* A context, and what its queues get from it: memory, doorbell registers and user indices. */
#ifndef MLX5_CONTEXT_H
#define MLX5_CONTEXT_H

#include <dverbs/hw/mlx5_encode.h>
#include <infiniband/mlx5dv_recent.h>
#include <uapi/mlx5.h>

#include <common/list.h>
#include <providers/common/cmd_extra.h>
#include <providers/common/datapath.h>
#include <providers/common/domain.h>

#include "datapath/variant.h"
#include "devx/caps.h"

/* A post happens before its completion by way of the device, which ThreadSanitizer cannot see. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define HANDED_TO_DEVICE(queue) __tsan_release(queue)
#define BACK_FROM_DEVICE(queue) __tsan_acquire(queue)
#else
#define HANDED_TO_DEVICE(queue) ((void)0)
#define BACK_FROM_DEVICE(queue) ((void)0)
#endif

/* settings.c: the MLX5_* variables that apply to a whole context. */

struct stall_settings {
	bool enabled;
	int loops; /* negative: adapt the delay between min and max */
	int min, max, step_up, step_down;
};

struct settings {
	bool single_threaded;
	bool no_blueflame;
	bool blueflame_only_inline;
	bool freeze_on_error;
	bool movbe;
	uint32_t registers;	    /* for QPs outside thread domains */
	uint32_t private_registers; /* those of them that serve one QP each */
	struct stall_settings stall;
};

int read_settings(struct settings *settings);
/* Whether the variable is set to this text. */
bool setting_is(const char *name, const char *text);
/* Leaves *value alone if the variable is not set. */
int read_number_setting(const char *name, int *value);

/* uar.c */

/* A send register. */
struct doorbell {
	char *base;
	uint32_t offset;    /* of the half to write next */
	uint32_t half_size; /* 0 if it takes no BlueFlame, and so has no halves */
	bool needs_lock;
	struct spinlock lock;

	uint32_t kernel_index; /* with kernel_flag, how a new QP names it */
	uint32_t kernel_flag;
	uint32_t users;
	uint64_t idle_since;
	struct mlx5_context *context;
	struct mlx5dv_devx_uar dv; /* the same, as a program sees it */
};

enum doorbell_pool {
	POOL_THREAD_DOMAIN, /* and for programs that ask for BlueFlame */
	POOL_PRIVATE,
	POOL_SHARED,
	POOL_UNCACHED,	       /* the context's one page for plain doorbells */
	POOL_UNCACHED_PRIVATE, /* for programs that ask for their own */
	POOL_STATIC,	       /* a kernel without UAR objects assigns these itself */
	POOL_COUNT,
};

enum doorbell_use {
	FOR_QP,
	FOR_THREAD_DOMAIN,
	FOR_PROGRAM_BLUEFLAME,
	FOR_PROGRAM_UNCACHED,
};

struct uars {
	struct list pages[POOL_COUNT];
	uint32_t registers[POOL_COUNT];
	uint64_t clock; /* orders idle_since */
	void *cq_page;
	struct doorbell *uncached; /* NULL if the pages are static */
};

int uars_open(struct mlx5_context *context);
void uars_close(struct mlx5_context *context);
/* NULL with a text on failure. */
struct doorbell *take_doorbell(struct mlx5_context *context, enum doorbell_use use);
/* NULL if the kernel names a register that it did not grant. */
struct doorbell *static_doorbell(struct mlx5_context *context, uint32_t index);
void release_doorbell(struct doorbell *doorbell);

/* owners.c */

enum owner_kind {
	OWNER_NONE,
	OWNER_QP,
	OWNER_SRQ,
};

/* The queues that a completion's user index stands for. */
struct owner {
	struct send_queue *sq; /* of depth 0 if there is none */
	struct recv_queue *rq; /* the QP's own, or that of the SRQ */
	struct mlx5_srq *srq;
	uint32_t number; /* of the QP or SRQ; version 0 completions have only that */
	enum owner_kind kind;
};

/*
 * Pollers read the table without a lock, so one that was outgrown lives as long as the context.
 * An entry changes only while no completion names it.
 */
struct owner_table {
	uint32_t size;
	uint32_t indexed; /* size, or 0 if completions carry no user index */
	struct owner_table *outgrown;
	struct owner entries[];
};

int owners_grow(struct mlx5_context *context);
void owners_close(struct mlx5_context *context);
/* Takes the lowest free index. */
int owner_add(struct mlx5_context *context, struct owner owner, uint32_t *index);
void owner_set_number(struct mlx5_context *context, uint32_t index, uint32_t number);
void owner_remove(struct mlx5_context *context, uint32_t index);
/* NULL if no live queue owns the completion. */
const struct owner *owner_of(const struct owner_table *table, const struct dv_mlx5_cqe *cqe);
/* Whether the completion belongs to the entry with this index. */
bool owner_matches(const struct owner_table *table, uint32_t index, const struct dv_mlx5_cqe *cqe);

/* domain.c */

struct mlx5_td {
	struct provider_td base;
	struct doorbell *doorbell;
};

/* buffer.c */

/* libibverbs exports these at a public version, but declares them in its private header. */
int ibv_dontfork_range(void *base, size_t size);
int ibv_dofork_range(void *base, size_t size);

enum buffer_source {
	BUFFER_NONE,
	BUFFER_MAPPED,
	BUFFER_CONTEXT_ALLOCATOR,
	BUFFER_PARENT_DOMAIN,
};

/* Memory that the device reads or writes. */
struct buffer {
	void *start;
	size_t size;
	enum buffer_source source;
	uint8_t resource; /* the low half of MLX5DV_RES_TYPE_* */
};

struct record_page;

struct record {
	dv_be32 *words;
	struct record_page *page; /* NULL if the parent domain supplied it */
};

/*
 * Zeroed whole pages, unless the parent domain supplies the memory, with that alignment and
 * without a promise that the CPU may write to it. Freeing what is all zeros does nothing.
 */
int buffer_alloc(struct mlx5_context *context, struct provider_pd *parent, struct buffer *buffer,
		 size_t size, size_t alignment, uint64_t resource);
void buffer_free(struct mlx5_context *context, struct provider_pd *parent, struct buffer *buffer);
int record_alloc(struct mlx5_context *context, struct provider_pd *parent, struct record *record);
void record_free(struct mlx5_context *context, struct provider_pd *parent, struct record *record);

/* context.c and device.c */

enum {
	CACHED_PORTS = 2,
	/* A read's WQE also holds a control and a remote-address segment. */
	FORMAT_READ_SGE = DV_MLX5_MAX_READ_UNITS - 2,
};

struct port_traits {
	bool known;
	bool is_roce;
	bool needs_grh;
};

struct mlx5_context {
	struct provider_context base;
	struct settings settings;
	struct mlx5_ib_alloc_ucontext_resp grant; /* the kernel's reply to the open: its limits */
	struct uapi_mlx5_device_resp device;
	struct firmware_caps caps;
	bool has_atomics;
	uint32_t reported_read_sge; /* the kernel's max_sge_rd */
	uint64_t max_dm_size;
	uint32_t null_key; /* DV_MLX5_END_LKEY if there is none */
	struct port_traits ports[CACHED_PORTS];
	void *counter_page;
	const struct uapi_mlx5_clock_page *clock_page;
	struct mlx5dv_ctx_allocators allocator;

	pthread_mutex_t mutex; /* guards changes to all that follows */
	struct uars uars;
	struct owner_table *owners;
	uint32_t first_free_owner;   /* no lower index is free */
	struct list pages_with_room; /* for doorbell records */
	struct list qpn_blocks;
};

static inline struct mlx5_context *to_context(struct ibv_context *context)
{
	return (struct mlx5_context *)to_provider_context(context);
}

static inline struct owner_table *current_owners(struct mlx5_context *context)
{
	BACK_FROM_DEVICE(context);
	return __atomic_load_n(&context->owners, __ATOMIC_ACQUIRE);
}

/* Fills in what the context remembers of the device and its ports. */
int learn_device(struct mlx5_context *context);
int get_port_traits(struct mlx5_context *context, uint8_t port, struct port_traits *traits);
/* ibv_open_device() with the attributes of mlx5dv_open_device(), which may be NULL. */
struct ibv_context *open_with(struct ibv_device *device, const struct mlx5dv_context_attr *attr);

/* ah.c and dm.c */

struct mlx5_ah {
	struct ibv_ah ibv;
	struct dv_mlx5_av av;
	bool in_kernel, is_global;
	struct mlx5dv_devx_obj *mapping; /* to a QP, or NULL */
};

/* 0 if the path's port exists and the path has the headers that it needs. */
int check_path(struct mlx5_context *context, const struct ibv_ah_attr *path,
	       struct port_traits *port);

struct mlx5_dm {
	struct ibv_dm ibv;
	void *mapping;
	volatile uint32_t *words;
	size_t length;
	uint64_t mmap_offset;
};

#endif
