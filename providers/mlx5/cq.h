/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: cq.c makes them, and datapath/poll.h says how they are read. */
#ifndef MLX5_CQ_H
#define MLX5_CQ_H

#include <dverbs/hw/mlx5_decode.h>

#include "datapath/queue.h"

enum {
	CQ_MAX_LOG_SLOTS = 24,
};

/* The pause before a poll that MLX5_STALL_CQ_POLL asks for. */
struct stall {
	int cycles;
	uint64_t since; /* when the last poll ran dry; 0 if it did not */
};

struct mlx5_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	int (*poll)(struct mlx5_cq *cq, int count, struct ibv_wc *wc);
	/* The next entry's address, plus the owner bit that it will have. Read without the lock. */
	uintptr_t cursor;
	/*
	 * The op_own of a successful send on this lap. Bit 8 is set if the ring is foreign, so that
	 * no entry matches, and each gets the full barrier.
	 */
	uint32_t send_op_own;
	struct spinlock lock;
	uint32_t consumed;
	uint32_t mask;
	size_t stride;
	char *entries; /* the entry in slot 0 */
	dv_be32 *consumed_record;
	struct mlx5_context *context;
	dv_be32 null_key;

	/* The current entry of an extended CQ. */
	const struct dv_mlx5_cqe *current;
	enum ibv_wc_opcode opcode;

	bool locked;
	bool foreign; /* the program supplied the ring, which so may not be host memory */
	bool exposed; /* the program reads the ring itself, so we never clean it */
	bool claimed;
	bool compressed;
	bool reads_clock;
	uint32_t number;
	uint32_t events;
	/*
	 * By the logarithm of their slots. An unlocked look may still be reading a ring that a
	 * resize replaced, so those are kept, and used again if their size returns.
	 */
	struct buffer rings[CQ_MAX_LOG_SLOTS + 1];
	struct record record;
	struct provider_pd *parent;
	struct stall stall;
	struct mlx5dv_clock_info clock;
};

static inline struct mlx5_cq *to_cq(void *cq)
{
	return cq;
}

static inline struct buffer *cq_ring(struct mlx5_cq *cq, uint32_t slots)
{
	return &cq->rings[__builtin_ctz(slots)];
}

DV_ALWAYS_INLINE struct dv_mlx5_cqe *cq_entry(const struct mlx5_cq *cq, uint32_t index)
{
	return (struct dv_mlx5_cqe *)(cq->entries + (index & cq->mask) * cq->stride);
}

/* The owner bit that the device gives the entry with this index. */
DV_ALWAYS_INLINE uint32_t cq_lap(const struct mlx5_cq *cq, uint32_t index)
{
	return (index & (cq->mask + 1)) != 0;
}

DV_ALWAYS_INLINE uint8_t load_op_own(const struct dv_mlx5_cqe *cqe)
{
	return *(const volatile uint8_t *)&cqe->op_own;
}

/* Only the low bit of lap counts. */
DV_ALWAYS_INLINE bool is_written(uint8_t op_own, uintptr_t lap)
{
	return !((op_own ^ lap) & DV_MLX5_CQE_OWNER) && op_own < DV_MLX5_CQE_UNUSED
									 << DV_MLX5_CQE_KIND_SHIFT;
}

DV_ALWAYS_INLINE void move_cursor(struct mlx5_cq *cq)
{
	const uint32_t lap = cq_lap(cq, cq->consumed);

	cq->send_op_own = lap | cq->foreign << 8;
	__atomic_store_n(&cq->cursor, (uintptr_t)cq_entry(cq, cq->consumed) + lap,
			 __ATOMIC_RELEASE);
}

/* Give the slots of all that was consumed back to the device. The cursor must have moved. */
DV_ALWAYS_INLINE void publish_consumed(struct mlx5_cq *cq, uint32_t consumed)
{
	dv_be32 *record = cq->consumed_record;

	__atomic_store_n(record, dv_swap32(consumed & DV_MLX5_NUMBER_MASK), __ATOMIC_RELEASE);
}

/* cq.c */

/* As for mlx5dv_create_cq(), but libibverbs' own fields are left to the caller. */
struct ibv_cq_ex *cq_create(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
			    const struct mlx5dv_cq_init_attr *dv);
/*
 * Drop the entries of the owner with this index, which the device no longer writes. Their receives
 * return to srq, if that is not NULL. cq may be NULL.
 */
void cq_purge(struct mlx5_cq *cq, uint32_t owner_index, struct mlx5_srq *srq);
/* Choose again when the CQ has been claimed. */
void cq_choose_polls(struct mlx5_cq *cq);
int refuse_claimed_cq(const struct mlx5_cq *cq);

/* cqe.c */

enum cqe_outcome {
	CQE_REPORTED,
	CQE_ABSORBED, /* of no concern to the program */
	CQE_BAD,      /* with a text; it has changed nothing */
};

/* Any completion: retires its request and fills in all of wc. */
enum cqe_outcome complete_any(const struct mlx5_cq *cq, const struct dv_mlx5_cqe *cqe,
			      struct ibv_wc *wc);

/* poll.c and poll_ex.c */

DECLARE_VARIANTS(choose_poll, struct mlx5_cq *cq);
DECLARE_VARIANTS(choose_extended_poll, struct mlx5_cq *cq);

/* stall.c */

void stall_before_poll(struct mlx5_cq *cq);
void stall_after_poll(struct mlx5_cq *cq, bool found_any, bool drained);

#endif
