/* SPDX-License-Identifier: BSD-2-Clause */
/* Queue pairs and shared receive queues. */
#ifndef MLX5_QP_H
#define MLX5_QP_H

#include "cq.h"

enum transport {
	TRANSPORT_RC,
	TRANSPORT_UC,
	TRANSPORT_UD,
	TRANSPORT_XRC,
	TRANSPORT_DC,
};

enum {
	/*
	 * The opcodes below this, writes, sends, reads and atomics, have a prepared control
	 * word.
	 */
	PREPARED_OPCODES = IBV_WR_ATOMIC_FETCH_AND_ADD + 1,
	CONTROL_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED,
	WC_RAW_WQE = IBV_WC_DRIVER2,
	WC_FLAGS_SHIFT = 16,
	WORD_BITS = 64, /* of an SRQ's returned slots */
	MAX_SGE_LENGTH = INT32_MAX,
};

/* What a completion needs to know of the WQE that starts on the block with the same index. */
struct send_slot {
	uint64_t wr_id;
	uint32_t posted; /* the queue's count, this request included */
	union {
		uint32_t wc_kind;
		struct {
			uint16_t wc_opcode, wc_flags;
		};
	};
};

/* All that staging a request changes, so that a copy is enough to undo it. */
struct send_state {
	uint32_t posted; /* requests; one that outgrows a slot counts for as many as it fills */
	uint32_t blocks;
	/*
	 * The queue's depth, or 0 while anything rules the quick paths out: its state, a claim,
	 * signatures, a pending fence or a failed batch. So one comparison guards them.
	 */
	uint32_t quick_depth;
	bool fence_next;
	bool inlined;
	bool irregular; /* the batch has needed more than the quick ibv_wr_* calls */
};

struct send_queue {
	/* A poll reads these, and writes retired. */
	struct send_slot *slots;
	uint32_t mask;		   /* of a block's index */
	uint32_t slot_offset_mask; /* the same, in bytes of slots */
	uint32_t qpn;
	uint32_t retired;

	struct spinlock lock;
	struct send_state state;
	struct dv_mlx5_unit *ring;
	dv_be32 *record;
	struct doorbell *doorbell;
	uint64_t heads[PREPARED_OPCODES]; /* control words for one data unit, less the index */
	uint32_t flag_words[CONTROL_FLAGS + 1]; /* second control words, by send flags */
	uint8_t blueflame_units[2];		/* the largest WQE to copy, by state.inlined */
	uint16_t max_inline;

	/* The request being built. */
	struct dv_mlx5_unit *last;    /* its control segment */
	struct dv_mlx5_unit *payload; /* where its data goes; the scratch unit if it takes none */
	struct dv_mlx5_unit *address; /* the segment that still lacks its destination, or NULL */
	struct send_state rung;	      /* as of the start of the batch */
	int error;		      /* the batch's first */
	struct dv_mlx5_unit scratch;

	uint32_t depth;
	uint8_t slot_units;
	uint8_t max_sge;
	uint8_t max_read_sge;
	uint8_t transport;
	uint8_t simple_blocks; /* of a request with one SGE; 0 if that has no quick builder */
	bool locked, ready, claimed, signs, has_atomics;
};

struct recv_queue {
	uint64_t *wr_ids;
	uint32_t mask;
	uint32_t qpn;
	uint32_t retired;
	uint32_t slot_units;
	struct dv_mlx5_unit *ring;
	dv_be32 null_key;
	bool signs;

	struct spinlock lock;
	uint32_t posted;
	uint32_t quick_depth; /* depth, or 0 as for sends */
	dv_be32 *record;
	uint32_t depth;
	uint32_t max_sge;
	bool locked, ready, claimed;
};

struct mlx5_qp {
	union provider_qp base;
	int (*post_send)(struct mlx5_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	int (*post_recv)(struct mlx5_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
	struct send_queue sq;
	struct recv_queue rq;
	struct mlx5dv_qp_ex dv;

	struct buffer buffer; /* the receive ring, then the send ring */
	struct record record;
	struct provider_pd *parent;
	struct doorbell *borrowed_doorbell; /* to be released */
	struct mlx5_cq *send_cq, *recv_cq;
	uint32_t owner_index;
	uint32_t ece_wanted, ece_granted;
	bool has_owner, is_dct;
	bool out_of_order; /* MLX5DV_QP_CREATE_OOO_DP: receives may complete in any order */
	bool send_claimed, recv_claimed; /* the queue itself, and not just its CQ */
};

static inline struct mlx5_qp *to_qp(void *qp)
{
	return qp;
}

/* The device follows links from slot to slot. Posts fill head; tail is the spare at the end. */
struct mlx5_srq {
	struct ibv_srq ibv;
	struct spinlock lock;
	bool locked, claimed, used;
	struct dv_mlx5_unit *ring;
	uint32_t slot_units;
	uint32_t head, tail;
	uint32_t posted;
	uint64_t *wr_ids;
	uint64_t *returned; /* a bit for each slot that was completed and is not linked in yet */
	uint32_t slots;
	uint32_t circulating; /* slots, less the reserve while that has never been needed */
	/* A second list, where a slot that met a page fault rests while the kernel reads it. */
	bool has_reserve;
	uint32_t reserve_head, reserve_tail;

	uint32_t depth;
	uint32_t number;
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

DV_ALWAYS_INLINE struct dv_mlx5_unit *srq_slot(const struct mlx5_srq *srq, uint32_t index)
{
	return srq->ring + index * srq->slot_units;
}

/* The program has its completion, so the slot can be posted again. */
DV_ALWAYS_INLINE void srq_return_slot(struct mlx5_srq *srq, uint32_t slot)
{
	lock_if(srq->locked, &srq->lock);
	srq->returned[slot / WORD_BITS] |= UINT64_C(1) << slot % WORD_BITS;
	unlock_if(srq->locked, &srq->lock);
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *recv_slot(const struct recv_queue *rq, uint32_t index)
{
	return rq->ring + (index & rq->mask) * rq->slot_units;
}

/* Unit n of the WQE that starts on this block. */
DV_ALWAYS_INLINE struct dv_mlx5_unit *send_unit(const struct send_queue *sq, uint32_t block,
						uint32_t n)
{
	size_t index = (block + n / DV_MLX5_BLOCK_UNITS) & sq->mask;

	return sq->ring + index * DV_MLX5_BLOCK_UNITS + n % DV_MLX5_BLOCK_UNITS;
}

DV_ALWAYS_INLINE uint8_t *units_field(struct dv_mlx5_unit *wqe)
{
	return (uint8_t *)wqe + END_OF(struct dv_mlx5_ctrl, qpn_units) - 1;
}

DV_ALWAYS_INLINE uint8_t op_of(const struct dv_mlx5_unit *wqe)
{
	return wqe->word[0] >> 24;
}

/* The units that name the destination of each request. */
DV_ALWAYS_INLINE uint32_t address_units(enum transport transport)
{
	if (transport == TRANSPORT_UD || transport == TRANSPORT_DC)
		return sizeof(struct dv_mlx5_av) / DV_MLX5_UNIT_SIZE;
	return transport == TRANSPORT_XRC;
}

/* The device reads a length of 0 as 2 GiB, and bit 31 as a flag. */
DV_ALWAYS_INLINE bool is_plain_length(uint32_t len)
{
	return (int32_t)len > 0;
}

DV_ALWAYS_INLINE void put_sge(struct dv_mlx5_unit *unit, const struct ibv_sge *sge)
{
	uint64_t len_lkey;

	memcpy(&len_lkey, (const char *)sge + offsetof(struct ibv_sge, length), sizeof(len_lkey));
	dv_mlx5_put_packed_data(unit, sge->addr, len_lkey);
}

/* A receive's list, in room units. An empty SGE is dropped, and one that is too long is cut. */
DV_ALWAYS_INLINE void put_receive(struct dv_mlx5_unit *list, uint32_t room,
				  const struct ibv_recv_wr *wr)
{
	struct dv_mlx5_unit *unit = list;

	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		if (dv_likely(is_plain_length(sge->length)))
			put_sge(unit++, sge);
		else if (sge->length)
			dv_mlx5_put_data(unit++, sge->addr, MAX_SGE_LENGTH, sge->lkey);
	}
	if (unit < list + room)
		dv_mlx5_put_end(unit);
}

DV_ALWAYS_INLINE bool is_short(uint32_t len)
{
	return dv_likely(len - 8 <= 8);
}

/* dv_mlx5_copy() for data that is most often one or two words. */
DV_ALWAYS_INLINE void copy_short(uint8_t *to, const uint8_t *from, uint32_t len)
{
	if (is_short(len)) {
		memcpy(to, from, 8);
		memcpy(to + len - 8, from + len - 8, 8);
	} else {
		dv_mlx5_copy(to, from, len);
	}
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

/* qp_attr.c and qp_size.c */

enum {
	ATOMIC_OPS = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	KEY_OPS = IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV,
	BIND_UNITS = 3 * DV_MLX5_BLOCK_UNITS,
};

struct qp_plan {
	enum transport transport;
	bool has_builders;
	uint32_t max_unordered_receives; /* 0 unless the QP is to be out of order */
	struct uapi_mlx5_qp_cmd request; /* so far without rings, doorbell or user index */
};

int plan_qp(const struct mlx5_context *context, const struct ibv_qp_init_attr_ex *attr,
	    const struct mlx5dv_qp_init_attr *dv, struct qp_plan *plan);
/* Both fill in the queue's geometry and limits, and update cap. */
int size_send_queue(const struct mlx5_context *context, struct send_queue *sq,
		    struct ibv_qp_init_attr_ex *attr);
int size_recv_queue(const struct mlx5_context *context, struct recv_queue *rq,
		    struct ibv_qp_init_attr_ex *attr, uint32_t max_unordered);

static inline uint32_t send_blocks(const struct send_queue *sq)
{
	return sq->depth ? sq->mask + 1 : 0;
}

static inline uint32_t recv_slots(const struct recv_queue *rq)
{
	return rq->depth ? rq->mask + 1 : 0;
}

/* qp.c */

struct ibv_qp *qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
			 const struct mlx5dv_qp_init_attr *dv);
/* qp_modify.c: opens or resets the queues of a QP that has just entered @state. */
void follow_state(struct mlx5_qp *qp, enum ibv_qp_state state);
/* Drops the QP's completions from its CQs. */
void qp_purge(struct mlx5_qp *qp);

/* send.c, post_send.c, wr.c and recv.c */

/* Prepares what every request shares, once the QP has its number and doorbell. */
void prepare_send_queue(struct mlx5_qp *qp, bool signal_all);
void choose_post_send(struct mlx5_qp *qp);
void set_builders(struct mlx5_qp *qp);
void choose_post_recv(struct mlx5_qp *qp);
/* Call these after a change to ready or claimed, with the queue's lock if it may be in use. */
void refresh_send_queue(struct send_queue *sq);
void refresh_recv_queue(struct recv_queue *rq);

/* srq_list.c */

void srq_link_slots(struct mlx5_srq *srq);
/* A page fault aborted the receive in this slot; the sender will try again. */
void srq_repost(struct mlx5_srq *srq, uint32_t slot);

#endif
