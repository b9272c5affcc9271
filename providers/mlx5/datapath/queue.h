/* SPDX-License-Identifier: BSD-2-Clause */
/* The state of send queues, receive queues and SRQs, which posts and polls share. */
#ifndef MLX5_QUEUE_H
#define MLX5_QUEUE_H

#include <dverbs/hw/mlx5_movbe.h>

#include "../context.h"

/* The first three are in the order of enum ibv_qp_type. */
enum transport {
	TRANSPORT_RC,
	TRANSPORT_UC,
	TRANSPORT_UD,
	TRANSPORT_XRC,
	TRANSPORT_DC,
};

/* What is known of a queue's send register, so that a post can be compiled for it. */
enum register_kind {
	ANY_REGISTER,
	OWN_BLUEFLAME, /* it needs no lock, and takes every usual WQE whole */
	NO_BLUEFLAME,  /* it has no halves, and so no state: any thread may write it at any time */
};

enum {
	OPCODES = IBV_WR_SEND_WITH_INV + 1,
	CONTROL_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED,
	MAX_SGE_LENGTH = INT32_MAX,
	BLOCK_WORDS = DV_MLX5_BLOCK_SIZE / sizeof(uint64_t),
};

/*
 * A send queue's cursor is the 16-bit index of its next block, times BLOCK_WORDS. These flags lie
 * above that, so the comparison that looks for room also fails while one of them is set.
 */
#define CURSOR_INCOMPLETE (UINT32_C(1) << 31) /* the last request still waits for a setter */
#define CURSOR_FENCE (UINT32_C(1) << 30)      /* the next request must wait for a key change */
#define CURSOR_UNUSUAL (UINT32_C(1) << 29)    /* the last one is not a usual WQE; see send.h */

/* All that staging a request changes, so that a copy is enough to undo it. See send.c. */
struct send_state {
	uint32_t cursor;
	uint16_t surplus;    /* the blocks of all WQEs so far, less their weights */
	uint16_t usual_from; /* from this block on, each WQE has the usual size */
};

#define NOTHING_RETIRED UINT32_MAX

/* A WQE that is being built. */
struct wqe {
	struct dv_mlx5_unit *control;
	struct dv_mlx5_unit *payload;
};

struct send_queue {
	/* A poll reads these, and writes retired. The arrays go by the first block of a WQE. */
	uint64_t *wr_ids;
	uint64_t *plain_ids; /* the same, or NULL once the queue has had a raw WQE */
	uint8_t *wc_opcodes; /* of a UMR, and after a raw WQE of any */
	four_words wc_tail;  /* of a completion, from imm_data on: qpn, between zeros */
	uint32_t qpn;
	uint32_t retired; /* the index of the last WQE that completed, or NOTHING_RETIRED */
	uint32_t mask;	  /* of a block's index */

	struct spinlock lock;
	/* Any usual WQE that starts below stop has room, and ends before the ring does. */
	uint32_t stop;
	struct send_state state;
	struct send_state rung; /* as of ibv_wr_start() */
	/* Where the ring and wr_ids would start if they had not wrapped since cursor 0. */
	uintptr_t ring_origin, ids_origin;
	struct wqe last;
	struct wqe nowhere; /* the scratch block, which takes what a setter cannot place */
	dv_be32 *record;
	struct doorbell *doorbell;
	uint32_t flag_words[CONTROL_FLAGS + 1]; /* dv_mlx5_ctrl_flags(), by send flags */
	uint64_t heads[OPCODES]; /* dv_mlx5_shaped_head() of a usual WQE at index 0 */
	size_t max_inline;
	uint32_t usual_opcodes;	    /* a bit for each that ibv_post_send() makes a usual WQE of */
	uint8_t blueflame_units[2]; /* the largest WQE to copy, by inlined */
	bool inlined;		    /* since the last doorbell */
	int error;		    /* the batch's first */

	struct dv_mlx5_unit *ring;
	uint32_t depth;
	uint16_t tail;	/* the WQEs before this block are known to have completed */
	uint16_t freed; /* their weights */
	uint8_t slot_units;
	uint8_t max_sge;
	uint8_t max_read_sge; /* at most max_sge, so any request may have that many */
	uint8_t transport, register_kind;
	uint8_t usual_blocks; /* 1 if the queue has no usual WQEs */
	uint8_t blank_units;  /* 1, for a payload that is not set yet, unless a slot has no room */
	bool has_usual, locked, ready, claimed, signs, has_atomics;

	const struct mlx5_mkey *key; /* that the last request configures, while it is incomplete */
	uint32_t setters_left;
	struct dv_mlx5_unit scratch[DV_MLX5_BLOCK_UNITS];
};

/* A QP's receive queue, or the part of an SRQ that is like one. */
struct recv_queue {
	uint64_t *wr_ids;
	uint32_t mask;	 /* of a slot's index */
	uint32_t number; /* of the QP or SRQ */
	uint32_t retired;
	uint32_t slot_units;
	struct dv_mlx5_unit *ring;
	bool has_header; /* before each list: a link in an SRQ, and else a signature */

	struct spinlock lock;
	uint32_t posted;
	uint32_t open_depth; /* depth, or 0 while the queue's state or a claim refuses receives */
	dv_be32 *record;
	uint32_t depth;
	uint32_t max_sge;
	bool locked, ready, claimed, shared;
	int (*post)(void *qp_or_srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
};

/* The device follows links from slot to slot. Posts fill head; tail is the spare at the end. */
struct mlx5_srq {
	struct ibv_srq ibv;
	struct recv_queue rq;
	uint32_t head, tail;
	/* 1 for each slot that has completed and is not linked in yet. Pollers take no lock. */
	uint8_t *returned;
	uint16_t *links;      /* a copy of those in the ring */
	uint32_t circulating; /* all slots, less the reserve while that has never been needed */
	/* A second list, where a slot that met a page fault rests while the kernel reads it. */
	uint32_t reserve_head, reserve_tail;

	struct buffer buffer;
	struct record record;
	struct provider_pd *parent;
	struct mlx5_cq *cq; /* only with XRC */
	uint32_t owner_index;
	bool has_owner;
};

static inline struct mlx5_srq *to_srq(struct ibv_srq *srq)
{
	return (struct mlx5_srq *)srq;
}

/* The program has its completion, so the slot can be posted again. */
DV_ALWAYS_INLINE void srq_return_slot(uint8_t *returned, size_t slot)
{
	__atomic_store_n(&returned[slot], 1, __ATOMIC_RELEASE);
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *recv_slot(const struct recv_queue *rq, size_t slot)
{
	return rq->ring + slot * rq->slot_units;
}

static inline uint32_t send_blocks(const struct send_queue *sq)
{
	return sq->depth ? sq->mask + 1 : 0;
}

static inline uint32_t recv_slots(const struct recv_queue *rq)
{
	return rq->depth || rq->shared ? rq->mask + 1 : 0;
}

DV_ALWAYS_INLINE uint32_t next_block(const struct send_queue *sq)
{
	return (uint16_t)(sq->state.cursor / BLOCK_WORDS);
}

/* Unit @n of the WQE that starts on @block. */
DV_ALWAYS_INLINE struct dv_mlx5_unit *send_unit(const struct send_queue *sq, uint32_t block,
						uint32_t n)
{
	size_t index = (block + n / DV_MLX5_BLOCK_UNITS) & sq->mask;

	return sq->ring + index * DV_MLX5_BLOCK_UNITS + n % DV_MLX5_BLOCK_UNITS;
}

DV_ALWAYS_INLINE uint8_t *units_field(struct dv_mlx5_unit *control)
{
	return (uint8_t *)control + END_OF(struct dv_mlx5_ctrl, qpn_units) - 1;
}

DV_ALWAYS_INLINE uint8_t op_of(const struct dv_mlx5_unit *control)
{
	return control->word[0] >> 24;
}

/* The units that name the destination of each request. */
DV_ALWAYS_INLINE uint32_t address_units(enum transport transport)
{
	if (transport == TRANSPORT_UD || transport == TRANSPORT_DC)
		return DV_MLX5_FULL_ADDRESS;
	return transport == TRANSPORT_XRC ? DV_MLX5_SHORT_ADDRESS : DV_MLX5_NO_ADDRESS;
}

/* The device reads a length of 0 as 2 GiB, and bit 31 as a flag. */
DV_ALWAYS_INLINE bool is_plain_length(uint32_t len)
{
	return (int32_t)len > 0;
}

#ifdef DV_MLX5_MOVBE
#define put_data dv_mlx5_store_data
#else
#define put_data dv_mlx5_put_data
#endif

/* A field at a time: the program has often just stored one, and a wider load would wait for it. */
DV_ALWAYS_INLINE void put_sge(struct dv_mlx5_unit *unit, const struct ibv_sge *sge)
{
	put_data(unit, sge->addr, sge->length, sge->lkey);
}

/* What MLX5_QP_SIGNATURE makes the device check. */
static inline uint8_t xor_of_bytes(const void *bytes, size_t size)
{
	uint8_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum ^= ((const uint8_t *)bytes)[i];
	return sum;
}

/* A poller moves retired under its CQ's lock, which a poster does not hold. */
DV_ALWAYS_INLINE uint32_t outstanding(uint32_t posted, const uint32_t *retired)
{
	return posted - __atomic_load_n(retired, __ATOMIC_ACQUIRE);
}

DV_ALWAYS_INLINE void retire(uint32_t *retired, uint32_t count)
{
	__atomic_store_n(retired, count, __ATOMIC_RELEASE);
}

/* recv.c and srq_list.c */

/* Choose again when an SRQ has been claimed. */
DECLARE_VARIANTS(choose_post_recv, struct recv_queue *rq);
void srq_link_slots(struct mlx5_srq *srq);
/* A page fault aborted the receive in this slot; the sender will try again. */
void srq_repost(struct mlx5_srq *srq, uint32_t slot);

#endif
