/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state that the inline half of the direct API shares with libdverbs. Programs own these
 * structs but use none of their fields.
 *
 * This folder and hw/ are compiled into programs. So a change to anything here that the direct API
 * uses needs a new DV_LAYOUT_VERSION, which is also the number in the library's soname.
 */
#ifndef DVERBS_INLINE_LAYOUT_H
#define DVERBS_INLINE_LAYOUT_H

#include <dverbs/direct_types.h>
#include <dverbs/hw/barrier.h>
#include <dverbs/hw/efa_encode.h>
#include <dverbs/hw/mlx5_encode.h>

/* Define DV_NIC as DV_NIC_EFA or DV_NIC_MLX5 in the whole program to compile the other out. */
#ifndef DV_NIC
#define DV_NIC DV_NIC_ANY
#endif

/* A public inline call. The library defines this as nothing, once, to export each as a symbol. */
#ifndef DV_INLINE_CALL
#define DV_INLINE_CALL DV_ALWAYS_INLINE
#endif

#define DV_LAYOUT_VERSION 3
#define DV_LAYOUT (DV_LAYOUT_VERSION | (uint32_t)(DV_NIC) << 16)

#ifdef __cplusplus
extern "C" {
#endif

/* A request's id. Not uint64_t, so the compiler knows that storing one changes no queue state. */
typedef unsigned long long dv_id;

/* The kinds of descriptor that are written inline. */
enum dv_format {
	DV_FORMAT_EFA,
	DV_FORMAT_ADDRESSED, /* mlx5 UD and DC: an address vector in each WQE */
	DV_FORMAT_CONNECTED, /* mlx5 RC and UC */
	DV_FORMATS,
};

enum dv_op {
	DV_OP_SEND,
	DV_OP_SEND_IMM,
	DV_OP_WRITE,
	DV_OP_WRITE_IMM,
	DV_OP_READ,
	DV_OP_FETCH_ADD,
	DV_OP_CMP_SWAP,
	DV_OPS,
};

enum {
	DV_BLOCK = 64, /* what a send queue's doorbell counts; an EFA descriptor counts as one */
	/* EFA completes every request. This bit of the tag has the poll hide a success. */
	DV_EFA_TAG_UNSIGNALED = 1,
};

/* The library's side of the structs below. */
struct dv_queue_state;
struct dv_cq_state;
struct dv_queues_state;
struct dv_shared;

/*
 * Holds a request's id until it completes. A receive queue links its slots in the order in which
 * the NIC takes its descriptors. An EFA send queue, which completes in any order, keeps the free
 * ones on a stack.
 */
struct dv_slot {
	dv_id id;
	struct dv_slot *next;
	uint64_t tag;	  /* what tells it in a completion; of a send, its offset in words */
	void *descriptor; /* of a receive */
};

/*
 * The outstanding requests of a queue: all of it that a poll reads or writes. A new or reset queue
 * has no room, so that its first request goes to the library, which checks the struct.
 */
struct dv_pending {
	__extension__ union {
		/*
		 * Sends. EFA: the depth plus the completions so far, which is how many may have
		 * been staged in all. mlx5: the summary of the newest completion.
		 */
		uint64_t completed;
		uint64_t room; /* receives: how many more fit */
	};
	struct dv_slot *free; /* the next slot to use */
	__extension__ union {
		struct dv_slot *slots; /* EFA send */
		struct dv_slot *last;  /* receive: the one that completed last */
		dv_id *ids;	       /* mlx5 send: by the first block of the WQE */
	};
	uint64_t mask; /* the ring's entries, less one */
	struct dv_queue_state *state;
};

/*
 * Where a send queue stages. Positions are addresses in the ring, but an EFA descriptor of 128
 * bytes counts as one block too, and so lies at twice its position's offset.
 */
struct dv_cursor {
	uintptr_t at;
	uintptr_t stop; /* up to here nothing needs a second look: room, the ring's end, a fence */
	uint64_t control; /* mlx5: the first word of the last WQE */
};

/*
 * With each lap, @origin moves one ring back, as if the laps lay end to end:
 *
 *   origin                    ring      rung     at      stop     end
 *     | . . earlier laps . . . |---------|-staged-|--free--|--------|
 */
struct dv_sq {
	struct dv_cursor cursor;
	/*
	 * @at as of the last doorbell; before the ring if that was a lap ago. The other NIC's is
	 * UINTPTR_MAX, so one compare tells both the NIC and that something is staged.
	 */
	uintptr_t efa_rung, mlx5_rung;
	uintptr_t origin, end;
	uintptr_t size; /* of the ring */
	volatile void *doorbell;
	struct dv_pending pending;

	/* mlx5 */
	uintptr_t id_origin;	  /* the id of the WQE at address A lies at id_origin + A / 8 */
	uint64_t signal_period;	  /* a completion is forced at each multiple of this */
	volatile dv_be16 *record; /* its low half; the other stays 0 */
	uint64_t blueflame_size;  /* DV_BLOCK with a register of its own, else UINT64_MAX */
	uintptr_t half_size;	  /* toggles @doorbell between the halves of such a register */

	/* EFA */
	uint64_t batch;	       /* the most that one doorbell may announce */
	uintptr_t room_end;    /* of the room in this lap, as of some earlier look */
	uint64_t len_key_mask; /* as a constant it would take a register of the caller's */
	/* Registered memory for an empty read or write to name. */
	uint64_t empty_addr, empty_len_key;

	/*
	 * By operation, what a descriptor's first word starts from. EFA: this lap's phase and the
	 * shape with one buffer. mlx5: the QP number, the opcode, the size of one block, and what
	 * turns dv_mlx5_head_of() into an index of this lap.
	 */
	uint64_t head[DV_OPS];
	/*
	 * By operation, DV_INLINE and format: a shorter request than this needs no library call.
	 * It is 0 for all formats but the queue's, so one compare also picks the NIC.
	 */
	uint32_t bound[DV_OPS][2][DV_FORMATS];
};

struct dv_rq {
	struct dv_pending pending;
	uint64_t staged;
	volatile void *doorbell; /* mlx5: the low half of the record */
};

/*
 * Leads from the QP number in a completion to a queue. The 8 bytes of a completion that hold its
 * QP number, status and phase bit are its summary, so one masked compare tells a plain success.
 */
struct dv_qp_entry {
	uint64_t expected;
	uint64_t checked; /* the bits that must be as expected */
	struct dv_pending *pending;
	uint64_t qpn; /* as wide as the word of a dv_completion that it fills */
};

/* A hash table. Inline code looks only at entries[qpn & mask], and leaves a miss to the library. */
struct dv_qp_table {
	struct dv_qp_entry *entries;
	uint32_t mask;
	uint32_t count;
};

/* The pointers lead to summaries. On both NICs one bit there flips with each lap. */
struct dv_cq_ring {
	const char *next;
	uint64_t phase; /* that bit, as the device writes it in this lap */
	const char *first;
	const char *last;
};

struct dv_cq {
	struct dv_cq_ring ring;
	uint64_t phase_bit; /* 0 while only the library can tell whether the CQ is empty */
	/* For the CQ's NIC, the ring's last entry. NULL sends every poll to the library. */
	const char *efa_stop, *mlx5_stop;
	uint64_t stride;
	struct dv_qp_table senders, receivers;
	struct dv_qp_entry first_sender; /* a copy, which spares the hash where there is only one */
	uint32_t consumed;
	volatile uint32_t *doorbell; /* takes @consumed. EFA may have none; mlx5 has a record */
	const uint32_t *events;	     /* how many the CQ's channel has had */
	struct dv_cq_state *state;
};

struct dv_peer {
	__extension__ union {
		struct dv_mlx5_av mlx5;
		struct dv_efa_address efa;
	};
	/*
	 * mlx5: 0 with a short address vector, else UINT32_MAX. So a length above it means both a
	 * short vector and a payload, which is the usual WQE.
	 */
	uint32_t short_above;
	struct dv_shared *ah; /* if dv_peer_open() made it */
};

/* A local variable, so the compiler can keep its copy of the cursor in registers. */
struct dv_burst {
	struct dv_sq *sq;
	const struct dv_peer *peer;
	struct dv_cursor cursor;
	struct dv_efa_address efa; /* a copy of the peer's */
};

/* The arguments of any dv_sq_*() call that stages. Inlined, it lives in registers. */
struct dv_request {
	uint64_t addr;
	uint64_t len_key; /* dv_len_key() */
	uint64_t remote_addr;
	uint64_t id;
	uint64_t operand; /* the immediate, or what an atomic adds or stores */
	uint64_t compare;
	uint32_t rkey;
	uint32_t op; /* enum dv_op */
	uint32_t flags;
};

/* What the inline code calls. */
int dv_internal_cq_attach(struct dv_cq *cq, struct ibv_cq *from, uint32_t layout);
/* These two are for a CQ whose next entry is new, and is not the last of its ring. */
int dv_internal_efa_poll(struct dv_cq *cq, struct dv_completion *done, int max);
int dv_internal_mlx5_poll(struct dv_cq *cq, struct dv_completion *done, int max);
int dv_internal_cq_poll(struct dv_cq *cq, struct dv_completion *done, int max);
/* These two stage or refuse whatever the inline code does not handle. */
__attribute__((cold)) int dv_internal_sq_stage(struct dv_sq *sq, const struct dv_peer *peer,
					       const struct dv_request *request);
__attribute__((cold)) int dv_internal_rq_stage(struct dv_rq *rq, uint64_t addr, uint32_t len,
					       uint32_t lkey, uint64_t id);
void dv_internal_sq_blueflame(struct dv_sq *sq);

/* The same value, but the compiler does not regroup the arithmetic on either side. */
DV_ALWAYS_INLINE uint64_t dv_opaque(uint64_t value)
{
	if (!__builtin_constant_p(value))
		__asm__("" : "+r"(value));
	return value;
}

/* Has @field loaded again. Keeping it from an earlier load would cost a register and a move. */
#define DV_FORGET(field) __asm__("" : "+m"(field))

/* The same as dv_opaque(), at the end of a branch that must not be merged with its neighbour. */
#define DV_KEEP_APART(value) __asm__ volatile("" : "+r"(value))

#define DV_ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())

/* Whether the program was compiled to drive @nic. */
DV_ALWAYS_INLINE bool dv_serves(enum dv_nic nic)
{
	const uint32_t named = DV_NIC;

	return named == DV_NIC_ANY || named == (uint32_t)nic;
}

#ifdef __cplusplus
}
#endif

#endif
