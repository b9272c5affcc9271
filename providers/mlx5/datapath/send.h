/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Staging requests and ringing for them, for ibv_post_send() and the ibv_wr_* calls alike. The
 * inline functions here are the quick paths; send.c handles every other request. All expect the
 * queue's lock to be held.
 */
#ifndef MLX5_SEND_H
#define MLX5_SEND_H

#include "../qp.h"

enum {
	RELIABLE = 1 << TRANSPORT_RC | 1 << TRANSPORT_XRC | 1 << TRANSPORT_DC,
	NOT_UD = RELIABLE | 1 << TRANSPORT_UC,
	ANY_TRANSPORT = NOT_UD | 1 << TRANSPORT_UD,
	WITH_IMM = IBV_WC_WITH_IMM << WC_FLAGS_SHIFT,
};

struct operation {
	uint8_t op;
	uint8_t operand_units; /* the remote address, then an atomic's values */
	uint8_t transports;
	uint32_t wc_kind;
};

static const struct operation operations[] = {
	[IBV_WR_RDMA_WRITE] = { DV_MLX5_OP_WRITE, 1, NOT_UD, IBV_WC_RDMA_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { DV_MLX5_OP_WRITE_IMM, 1, NOT_UD,
					 IBV_WC_RDMA_WRITE | WITH_IMM },
	[IBV_WR_SEND] = { DV_MLX5_OP_SEND, 0, ANY_TRANSPORT, IBV_WC_SEND },
	[IBV_WR_SEND_WITH_IMM] = { DV_MLX5_OP_SEND_IMM, 0, ANY_TRANSPORT, IBV_WC_SEND | WITH_IMM },
	[IBV_WR_RDMA_READ] = { DV_MLX5_OP_READ, 1, RELIABLE, IBV_WC_RDMA_READ },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { DV_MLX5_OP_CMP_SWAP, 2, RELIABLE, IBV_WC_COMP_SWAP },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { DV_MLX5_OP_FETCH_ADD, 2, RELIABLE, IBV_WC_FETCH_ADD },
	[IBV_WR_LOCAL_INV] = { DV_MLX5_OP_UMR, 0, NOT_UD, IBV_WC_LOCAL_INV },
	[IBV_WR_BIND_MW] = { DV_MLX5_OP_UMR, 0, NOT_UD, IBV_WC_BIND_MW },
	[IBV_WR_SEND_WITH_INV] = { DV_MLX5_OP_SEND_INV, 0, NOT_UD, IBV_WC_SEND },
};

/* What a request has before its payload and destination. */
struct request {
	enum ibv_wr_opcode opcode;
	unsigned int flags;
	uint64_t wr_id;
	dv_be32 imm;
	uint32_t rkey;
	uint64_t remote_addr;
	uint64_t swap_add, compare;
};

/* send.c. Those that return an errno leave a text, and the caller restores the state. */

/* 0 if the queue takes one more request. */
int check_room(const struct send_queue *sq);
int refuse_unready(const struct mlx5_qp *qp, int err);
int refuse_sge_count(const struct send_queue *sq, long count);
/*
 * Stage a request that is complete but for sq->address, and has an empty payload. One of the
 * set_*() calls may then replace that.
 */
int stage_request(struct send_queue *sq, const struct request *request);
/* fixed_len, if not 0, stands for the length of each SGE that has one. */
int set_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count, uint32_t fixed_len);
int set_inline_sges(struct send_queue *sq, const struct ibv_sge *sges, size_t count);
int set_inline_bufs(struct send_queue *sq, const struct ibv_data_buf *bufs, size_t count);
/* Stage a bind of the window whose key is in request->imm. With no length, it invalidates. */
int stage_bind(struct send_queue *sq, const struct request *request, enum ibv_mw_type type,
	       uint32_t new_key, const struct ibv_mw_bind_info *range);
int stage_raw(struct send_queue *sq, uint64_t wr_id, const void *wqe);
/* Ring for whatever was staged from this block on. */
void ring_since(struct send_queue *sq, uint32_t block);

DV_ALWAYS_INLINE bool has_quick_room(const struct send_queue *sq)
{
	uint32_t retired = __atomic_load_n(&sq->retired, __ATOMIC_ACQUIRE);

	return sq->state.posted - retired < sq->state.quick_depth;
}

/*
 * Take the next slot for a WQE of so many blocks, and write its first word. The id and the head
 * come by address so that each is loaded just before its store, which saves registers.
 */
DV_ALWAYS_INLINE struct dv_mlx5_unit *open_wqe(struct send_queue *sq, const uint64_t *head,
					       uint32_t blocks, const uint64_t *wr_id,
					       uint32_t wc_kind)
{
	const size_t ring_bytes_per_slot_byte = DV_MLX5_BLOCK_SIZE / sizeof(struct send_slot);
	uint32_t block = sq->state.blocks, posted = ++sq->state.posted;
	size_t offset = block * (uint32_t)sizeof(struct send_slot) & sq->slot_offset_mask;
	struct send_slot *slot = (struct send_slot *)((char *)sq->slots + offset);
	struct dv_mlx5_unit *wqe;

	sq->state.blocks = block + blocks;
	slot->posted = posted;
	slot->wc_kind = wc_kind;
	slot->wr_id = *wr_id;
	wqe = (struct dv_mlx5_unit *)((char *)sq->ring + offset * ring_bytes_per_slot_byte);
	wqe->word[0] = *head | dv_mlx5_record(block) >> 8;
	return wqe;
}

DV_ALWAYS_INLINE struct dv_mlx5_unit *ring_end(const struct send_queue *sq)
{
	return sq->ring + ((size_t)sq->mask + 1) * DV_MLX5_BLOCK_UNITS;
}

/* The units from the start of a WQE that are its own for sure, and lie in one piece. */
DV_ALWAYS_INLINE uint32_t straight_units(const struct send_queue *sq,
					 const struct dv_mlx5_unit *wqe)
{
	return MIN(sq->slot_units, (size_t)(ring_end(sq) - wqe));
}

/*
 * These two write a payload to @room units, at least one, and return how many it took. They return
 * 0 for one that is empty, does not fit or has an unusual length, and may have written part of it.
 */

DV_ALWAYS_INLINE uint32_t put_sges(struct dv_mlx5_unit *unit, uint32_t room,
				   const struct ibv_sge *sges, size_t count)
{
	if (dv_unlikely(count > room))
		return 0;
	for (size_t i = 0; i < count; i++) {
		if (dv_unlikely(!is_plain_length(sges[i].length)))
			return 0;
		put_sge(&unit[i], &sges[i]);
	}
	return count;
}

/* The two kinds of list differ only in the width of their lengths. */
DV_ALWAYS_INLINE uint32_t put_inline(const struct send_queue *sq, struct dv_mlx5_unit *unit,
				     uint32_t room, const struct ibv_sge *sges,
				     const struct ibv_data_buf *bufs, bool in_sges, size_t count)
{
	const size_t most = MIN(sq->max_inline, room * DV_MLX5_UNIT_SIZE - DV_MLX5_INLINE_HEADER);
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		const size_t len = in_sges ? sges[i].length : bufs[i].length;

		if (dv_unlikely(len > most - total))
			return 0;
		dv_mlx5_copy((uint8_t *)unit + DV_MLX5_INLINE_HEADER + total,
			     in_sges ? (void *)sges[i].addr : bufs[i].addr, len);
		total += len;
	}
	dv_mlx5_put_inline_header(unit, total);
	return total ? dv_mlx5_inline_units(total) : 0;
}

DV_ALWAYS_INLINE uint64_t flag_word(const struct send_queue *sq, unsigned int flags, dv_be32 imm)
{
	return sq->flag_words[flags & CONTROL_FLAGS] | dv_mlx5_ctrl_flags(0, imm);
}

/* key is the vector's first word: a Q_Key or a DC key, already in the device's byte order. */
DV_ALWAYS_INLINE void put_address_vector(struct dv_mlx5_unit *unit, const struct ibv_ah *ah,
					 uint64_t key, uint32_t destination)
{
	const char *av = (const char *)&((const struct mlx5_ah *)ah)->av;
	uint32_t path;

	memcpy(&path, av + offsetof(struct dv_mlx5_av, rate_sl), sizeof(path));
	dv_mlx5_put(unit, key, (uint64_t)path << 32 | dv_swap32(destination | DV_MLX5_AV_FULL));
	memcpy(unit + 1, av + DV_MLX5_AV_SHORT_SIZE,
	       sizeof(struct dv_mlx5_av) - DV_MLX5_AV_SHORT_SIZE);
}

/* They may be read only after begin_doorbell(), whose barrier orders them after the stores. */
DV_ALWAYS_INLINE const uint64_t *words_of(const struct dv_mlx5_unit *block)
{
	return (const uint64_t *)block;
}

/* What is known of a queue's register when a quick path is chosen for it. */
enum ringing {
	RING_ANY,
	RING_OWN_BLUEFLAME, /* it needs no lock, and takes every WQE of one block whole */
	RING_BARE, /* it has no halves, and so no state: any thread may write it at any time */
};

static inline enum ringing ringing_of(const struct send_queue *sq)
{
	if (!sq->depth || sq->doorbell->needs_lock)
		return RING_ANY;
	if (!sq->doorbell->half_size)
		return RING_BARE;
	return sq->blueflame_units[false] >= DV_MLX5_BLOCK_UNITS ? RING_OWN_BLUEFLAME : RING_ANY;
}

/* Publish the record, and return the half of the register to write. */
DV_ALWAYS_INLINE dv_mmio64 *begin_doorbell(struct send_queue *sq, struct doorbell *doorbell,
					   enum ringing known)
{
	dv_be32 record = dv_mlx5_record(sq->state.blocks);

	HANDED_TO_DEVICE(sq);
	dv_dma_release();
	*sq->record = record;
	if (known == RING_ANY && doorbell->needs_lock)
		spin_lock_wc(&doorbell->lock);
	else
		dv_wc_fence();
	return (dv_mmio64 *)(doorbell->base + (known == RING_BARE ? 0 : doorbell->offset));
}

/* The fence comes before the unlock, or the next holder's doorbell could overtake this one. */
DV_ALWAYS_INLINE void end_doorbell(struct doorbell *doorbell, enum ringing known)
{
	dv_wc_fence();
	if (known == RING_BARE || (known == RING_ANY && !doorbell->half_size))
		return;
	doorbell->offset ^= doorbell->half_size;
	/* Harmless where the register needs no lock, and cheaper than asking again. */
	if (known == RING_ANY)
		spin_unlock(&doorbell->lock);
}

/* Ring with the first word of the last WQE. */
DV_ALWAYS_INLINE void ring_doorbell(struct send_queue *sq, const uint64_t *last, enum ringing known)
{
	struct doorbell *doorbell = sq->doorbell;
	dv_mmio64 *half = begin_doorbell(sq, doorbell, known);

	dv_mmio_store64(half, last[0]);
	end_doorbell(doorbell, known);
}

/* Ring with the whole of the only WQE that was staged. Its first block may be a copy. */
DV_ALWAYS_INLINE void ring_blueflame(struct send_queue *sq, const uint64_t *first, uint32_t blocks,
				     enum ringing known)
{
	struct doorbell *doorbell = sq->doorbell;
	dv_mmio64 *half = begin_doorbell(sq, doorbell, known);

	dv_mmio_store_block(half, first);
	for (uint32_t block = sq->state.blocks - blocks + 1; --blocks; block++) {
		half += DV_MLX5_BLOCK_SIZE / sizeof(*half);
		dv_mmio_store_block(half, words_of(send_unit(sq, block, 0)));
	}
	end_doorbell(doorbell, known);
}

/* For a single WQE with a payload, of one or two blocks. */
DV_ALWAYS_INLINE void ring_single(struct send_queue *sq, const uint64_t *first, uint32_t blocks,
				  bool inlined, enum ringing known)
{
	if (known == RING_OWN_BLUEFLAME ||
	    (known == RING_ANY && sq->blueflame_units[inlined] >= blocks * DV_MLX5_BLOCK_UNITS))
		ring_blueflame(sq, first, blocks, known);
	else
		ring_doorbell(sq, first, known);
}

#endif
