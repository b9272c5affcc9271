/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state that the inline half of the direct API shares with libdverbs. Programs own these
 * structs but use none of their fields. They are compiled into programs, so a change to anything
 * here needs a new DV_LAYOUT_VERSION, with the library still serving the old ones.
 */
#ifndef DVERBS_DIRECT_LAYOUT_H
#define DVERBS_DIRECT_LAYOUT_H

#include <dverbs/barrier.h>
#include <dverbs/direct_types.h>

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
 * reached back that far, so the inline code needs no mask; @limit never passes the lap's end.
 */
struct dv_sq {
	uint64_t staged;
	uint64_t stop; /* staging leaves the straight path here */
	uintptr_t ring_origin;
	uintptr_t slot_origin; /* EFA: free tags. mlx5: ids */
	uint64_t head;	       /* the part of word 0 that holds for the whole lap */
	uint64_t rung;
	volatile void *doorbell;
	uint64_t limit; /* there is room up to here, as far as we last looked */

	/* EFA */
	dv_id *ids; /* by tag */
	uint64_t batch;
	uint64_t batch_end; /* the lesser of @limit and a whole batch past @rung */

	/* mlx5 */
	uint64_t last; /* word 0 of the newest WQE */
	volatile dv_be32 *record;
	uint64_t blueflame_words; /* a block, or a count never reached if there is no BlueFlame */
	uint32_t *half;		  /* the offset of the register's half to write next */
	uint32_t half_size;	  /* 0 if the register is not ours to toggle */
	uint32_t signal_period;	  /* a completion is forced at each multiple of this */

	/* Lengths below this, by inline or not, go inline. Zero on all routes but the queue's. */
	uint32_t bound[DV_ROUTES][DV_OPS][2];
	uint32_t nic;
	struct dv_ledger *ledger;
};

struct dv_rq {
	uint64_t staged; /* in receives */
	uint64_t stop;
	uintptr_t ring_origin; /* mlx5: the first slot's buffer, as tags are offsets from it */
	uintptr_t tag_origin;
	dv_id *ids;		     /* EFA: by tag. mlx5: at the tag's offset */
	volatile uint32_t *doorbell; /* mlx5: the record */
	uint32_t nic;
	struct dv_ledger *ledger;
};

/* On both NICs, bit 0 of one byte in an entry flips with each lap that the device writes. */
struct dv_cq {
	const volatile uint8_t *next_flags;
	uint32_t phase;
	struct dv_cq_state *state;
};

struct dv_peer {
	uint64_t word[6];  /* EFA: its part of words 0 to 2. mlx5: the address vector */
	struct ibv_ah *ah; /* if dv_peer_open() made it */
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
int dv_internal_cq_poll(struct dv_cq *cq, struct dv_completion *done, int max);
/* Looks for @words of room before the lap's end. On EFA it rings if the batch is full. */
bool dv_internal_sq_extend(struct dv_sq *sq, uint64_t words);
/* Stages or refuses whatever the inline code does not handle. */
int dv_internal_sq_stage(struct dv_sq *sq, const struct dv_peer *peer,
			 const struct dv_request *request);
void dv_internal_sq_blueflame(struct dv_sq *sq);
int dv_internal_rq_stage(struct dv_rq *rq, struct dv_buf buf, uint64_t id);

DV_ALWAYS_INLINE bool dv_is_efa(uint32_t nic)
{
	return DV_NIC == DV_NIC_ANY ? nic == DV_NIC_EFA : DV_NIC == DV_NIC_EFA;
}

#ifdef __cplusplus
}
#endif

#endif
