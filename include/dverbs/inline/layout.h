/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state that the inline half of the direct API shares with libdverbs. Programs own these
 * structs but use none of their fields. They are compiled into programs, so a change to anything
 * here needs a new DV_LAYOUT_VERSION, with the library still serving the old ones.
 */
#ifndef DVERBS_DIRECT_LAYOUT_H
#define DVERBS_DIRECT_LAYOUT_H

#include <dverbs/direct_types.h>
#include <dverbs/hw/barrier.h>

/* Define DV_NIC as DV_NIC_EFA or DV_NIC_MLX5 in the whole program to compile the other out. */
#ifndef DV_NIC
#define DV_NIC DV_NIC_ANY
#endif

#define DV_LAYOUT_VERSION 1
#define DV_LAYOUT (DV_LAYOUT_VERSION | (uint32_t)(DV_NIC) << 16)

#ifdef __cplusplus
extern "C" {
#endif

/* A request's id. Not uint64_t, so the compiler knows that storing one changes no queue state. */
typedef unsigned long long dv_id;

/* The shapes of descriptor that are written inline. */
enum dv_route {
	DV_ROUTE_EFA,
	DV_ROUTE_CONNECTED, /* mlx5 RC and UC */
	DV_ROUTE_ADDRESSED, /* mlx5 UD and DC: an address vector in each WQE */
	DV_ROUTES,
};

enum dv_op {
	DV_OP_SEND,
	DV_OP_WRITE,
	DV_OP_READ,
	DV_OP_FETCH_ADD,
	DV_OP_CMP_SWAP,
	DV_OPS,
};

/* A send queue counts in 8-byte words, which index a ring without a shift. */
enum {
	DV_BLOCK_WORDS = 8
};

struct dv_ledger;
struct dv_cq_state;
struct dv_queues_state;

/*
 * Positions run free. An origin is where position 0 would lie if the current lap of its array
 * reached back that far, so the inline code needs no mask; @stop never passes the lap's end.
 */
struct dv_cursor {
	uint64_t staged;
	uintptr_t ring_origin;
	uint64_t stop;	       /* staging leaves the straight path here */
	uintptr_t slot_origin; /* EFA: free tickets. mlx5: ids */
	uint64_t head;	       /* what word 0 needs added, all through the lap */
	const dv_id *newest;   /* mlx5: the WQE that was staged last */
};

struct dv_sq {
	struct dv_cursor cursor;
	volatile void *doorbell;
	uint64_t rung;

	/* EFA. A ring pulls @stop back, so that the next descriptor comes after a fence. */
	uint64_t batch;
	uint64_t batch_end; /* at most @limit, and a batch past some earlier ring */
	uint64_t limit;	    /* there is room up to here, as far as we last looked */

	/* mlx5 */
	volatile dv_be16 *record; /* its low half; the other stays 0 */
	uint64_t blueflame_words; /* a block with a register of its own, else never met */
	uintptr_t half_size;	  /* toggles @doorbell between the halves of such a register */
	uint32_t signal_period;	  /* a completion is forced at each multiple of this */

	/* Lengths below this, by inline or not, go inline. Zero on all routes but the queue's. */
	uint32_t bound[DV_ROUTES][DV_OPS][2];
	uint32_t nic;
	struct dv_ledger *ledger;
};

struct dv_rq {
	uint64_t staged; /* in receives */
	uint64_t stop;
	uintptr_t ring_origin; /* EFA */
	uintptr_t tag_origin;
	uintptr_t id_origin;	 /* plus a tag, or on EFA 8 times a tag, is where its id lies */
	volatile void *doorbell; /* mlx5: the low half of the record */
	uint32_t nic;
	struct dv_ledger *ledger;
};

/* On both NICs, bit 0 of one byte in an entry flips with each lap that the device writes. */
struct dv_cq {
	const volatile uint8_t *next_flags;
	uint32_t phase;
	uint32_t nic;
	struct dv_cq_state *state;
};

struct dv_peer {
	uint64_t word[6];  /* EFA: its part of words 0 to 2. mlx5: the address vector */
	struct ibv_ah *ah; /* if dv_peer_open() made it */
};

/* A local variable, so the compiler can keep all of it in registers. */
struct dv_burst {
	struct dv_sq *sq;
	struct dv_cursor cursor;
	const struct dv_peer *peer;
	struct dv_peer efa_peer; /* a copy of the words that EFA uses */
};

struct dv_request {
	struct dv_buf local;
	struct dv_remote remote;
	uint64_t id;
	uint64_t operand;
	uint64_t compare;
	uint32_t op;
	uint32_t flags;
	uint32_t imm;
	bool has_imm;
};

/* What the inline functions call. */
int dv_internal_cq_attach(struct dv_cq *cq, struct ibv_cq *from, uint32_t layout);
int dv_internal_efa_poll(struct dv_cq *cq, struct dv_completion *done, int max);
int dv_internal_mlx5_poll(struct dv_cq *cq, struct dv_completion *done, int max);
/* Looks for @words of room before the lap's end. On EFA it rings if the batch is full. */
bool dv_internal_sq_extend(struct dv_sq *sq, uint64_t words);
/* Stages or refuses whatever the inline code does not handle. */
int dv_internal_sq_stage(struct dv_sq *sq, const struct dv_peer *peer,
			 const struct dv_request *request);
void dv_internal_sq_blueflame(struct dv_sq *sq, const void *newest);
int dv_internal_rq_stage(struct dv_rq *rq, struct dv_buf buf, uint64_t id);

/* The same value, but the compiler does not regroup the sum that made it. */
DV_ALWAYS_INLINE uint64_t dv_summed(uint64_t value)
{
	if (!__builtin_constant_p(value))
		__asm__("" : "+r"(value));
	return value;
}

/* Whether the program was compiled to drive @nic. */
DV_ALWAYS_INLINE bool dv_serves(enum dv_nic nic)
{
	const uint32_t named = DV_NIC;

	return named == DV_NIC_ANY || named == (uint32_t)nic;
}

DV_ALWAYS_INLINE bool dv_is_efa(uint32_t nic)
{
	return !dv_serves(DV_NIC_MLX5) || (dv_serves(DV_NIC_EFA) && nic == DV_NIC_EFA);
}

#ifdef __cplusplus
}
#endif

#endif
