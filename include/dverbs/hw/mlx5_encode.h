/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The encoder of mlx5 WQEs, for the provider, the direct API and GPU kernels. A dv_mlx5_request is
 * written by dv_mlx5_encode_control(), _operands() and _payload(), in that order. Fields of a
 * request that are constants cost nothing. No limit is checked here.
 */
#ifndef DVERBS_MLX5_ENCODE_H
#define DVERBS_MLX5_ENCODE_H

#include <dverbs/hw/copy.h>
#include <dverbs/hw/mlx5_format.h>

/*
 * A segment in a ring. Its words are not uint64_t, so the compiler knows that storing one changes
 * no queue state. Read it back through another type only after a barrier.
 */
struct dv_mlx5_unit {
	unsigned long long word[2];
};

/*
 * The first word of a control segment is also the doorbell. It is the OR, or the sum, of these
 * three parts. They serve a doorbell that stands alone; a WQE is built from dv_mlx5_head().
 */
DV_HW_INLINE uint64_t dv_mlx5_ctrl_qpn(uint32_t qpn)
{
	return (uint64_t)dv_swap32(qpn << 8) << 32;
}

DV_HW_INLINE uint64_t dv_mlx5_ctrl_shape(uint8_t op, uint32_t units)
{
	return (uint64_t)op << 24 | (uint64_t)units << 56;
}

DV_HW_INLINE uint64_t dv_mlx5_ctrl_index(uint32_t block)
{
	return dv_swap32((uint32_t)(uint16_t)block << 8);
}

/* The second word. @flags are DV_MLX5_CTRL_*, and @imm is already in network order. */
DV_HW_INLINE uint64_t dv_mlx5_ctrl_flags(uint8_t flags, dv_be32 imm)
{
	return (uint64_t)flags << 24 | (uint64_t)imm << 32;
}

/* The same for an immediate in host order. */
DV_HW_INLINE uint64_t dv_mlx5_ctrl_flags_swapped(uint8_t flags, uint32_t imm)
{
	return dv_swap64((uint64_t)flags << 32 | imm);
}

DV_HW_INLINE void dv_mlx5_put(struct dv_mlx5_unit *unit, uint64_t first, uint64_t second)
{
	unit->word[0] = first;
	unit->word[1] = second;
}

DV_HW_INLINE void dv_mlx5_put_xrc(struct dv_mlx5_unit *unit, uint32_t srqn)
{
	dv_mlx5_put(unit, dv_swap32(srqn), 0);
}

DV_HW_INLINE void dv_mlx5_put_remote(struct dv_mlx5_unit *unit, uint64_t addr, uint32_t rkey)
{
	dv_mlx5_put(unit, dv_swap64(addr), dv_swap32_wide(rkey));
}

DV_HW_INLINE void dv_mlx5_put_atomic(struct dv_mlx5_unit *unit, uint64_t swap_add, uint64_t compare)
{
	dv_mlx5_put(unit, dv_swap64(swap_add), dv_swap64(compare));
}

/* dv_mlx5_put_data() for a dv_len_key(). */
DV_HW_INLINE void dv_mlx5_put_packed_data(struct dv_mlx5_unit *unit, uint64_t addr,
					  uint64_t len_lkey)
{
	dv_mlx5_put(unit, dv_swap64(len_lkey << 32 | len_lkey >> 32), dv_swap64(addr));
}

/* @len must be from 1 to 2^31 - 1: the device reads 0 as 2 GiB and bit 31 as inline data. */
DV_HW_INLINE void dv_mlx5_put_data(struct dv_mlx5_unit *unit, uint64_t addr, uint32_t len,
				   uint32_t lkey)
{
	dv_mlx5_put(unit, dv_swap64((uint64_t)len << 32 | lkey), dv_swap64(addr));
}

/* Ends the list of a receive that does not fill its slot. */
DV_HW_INLINE void dv_mlx5_put_end(struct dv_mlx5_unit *unit)
{
	dv_mlx5_put_data(unit, 0, 0, DV_MLX5_END_LKEY);
}

/* The units that @len inline bytes and their header take. */
DV_HW_INLINE uint32_t dv_mlx5_inline_units(uint32_t len)
{
	return (len + DV_MLX5_INLINE_HEADER + DV_MLX5_UNIT_SIZE - 1) / DV_MLX5_UNIT_SIZE;
}

DV_HW_INLINE uint32_t dv_mlx5_blocks(uint32_t units)
{
	return (units + DV_MLX5_BLOCK_UNITS - 1) / DV_MLX5_BLOCK_UNITS;
}

DV_HW_INLINE void dv_mlx5_put_inline_header(struct dv_mlx5_unit *unit, uint32_t len)
{
	dv_be32 header = dv_swap32(len | DV_MLX5_INLINE);

	__builtin_memcpy(unit, &header, sizeof(header));
}

/* dv_mlx5_inline_units(len) units lie between @unit and the ring's end. */
DV_HW_INLINE void dv_mlx5_put_inline(struct dv_mlx5_unit *unit, const void *bytes, uint32_t len)
{
	dv_mlx5_put_inline_header(unit, len);
	dv_copy_short((uint8_t *)unit + DV_MLX5_INLINE_HEADER, (const uint8_t *)bytes, len);
}

/* The value of a QP's or SRQ's doorbell record for a count that runs free. */
DV_HW_INLINE dv_be32 dv_mlx5_record(uint32_t count)
{
	return dv_swap32((uint16_t)count);
}

/* What names the destination, in units after the control segment. */
enum {
	DV_MLX5_NO_ADDRESS = 0,	   /* RC and UC */
	DV_MLX5_SHORT_ADDRESS = 1, /* a 16-byte address vector, or an XRC segment */
	DV_MLX5_FULL_ADDRESS = 3,
};

struct dv_mlx5_request {
	uint64_t head;	/* dv_mlx5_head() */
	uint32_t op;	/* enum dv_mlx5_op */
	uint32_t flags; /* DV_MLX5_CTRL_* */
	dv_be32 imm;
	uint32_t address_units;
	const struct dv_mlx5_unit *address; /* NULL leaves those units for the caller to write */
	uint64_t remote_addr;
	uint32_t rkey;
	uint64_t swap_add, compare;
	bool inlined;
	uint64_t addr;
	uint64_t len_key; /* dv_len_key() */
};

/*
 * The QP number and the WQE's index, placed as in the control segment but in host order. Heads add:
 * that of a later WQE is this plus dv_mlx5_head(0, blocks), as long as the index fits 16 bits.
 */
DV_HW_INLINE uint64_t dv_mlx5_head(uint32_t qpn, uint64_t index)
{
	return index << 40 | qpn << 8;
}

DV_HW_INLINE bool dv_mlx5_is_atomic_op(uint32_t op)
{
	return op == DV_MLX5_OP_CMP_SWAP || op == DV_MLX5_OP_FETCH_ADD;
}

/* The remote address, and then an atomic's values. */
DV_HW_INLINE uint32_t dv_mlx5_operand_units(uint32_t op)
{
	if (dv_mlx5_is_atomic_op(op))
		return 2;
	return op == DV_MLX5_OP_WRITE || op == DV_MLX5_OP_WRITE_IMM || op == DV_MLX5_OP_READ;
}

/* All that comes before the payload. */
DV_HW_INLINE uint32_t dv_mlx5_header_units(const struct dv_mlx5_request *request)
{
	return 1 + request->address_units + dv_mlx5_operand_units(request->op);
}

/* The units that the encoder may write to. The WQE has one less if its payload is empty. */
DV_HW_INLINE uint32_t dv_mlx5_written_units(const struct dv_mlx5_request *request)
{
	return dv_mlx5_header_units(request) +
	       (request->inlined ? dv_mlx5_inline_units((uint32_t)request->len_key) : 1);
}

/* An empty payload is left out, since the device would read its length as 2 GiB. */
DV_HW_INLINE uint64_t dv_mlx5_units(const struct dv_mlx5_request *request)
{
	return (uint64_t)dv_mlx5_written_units(request) - !(uint32_t)request->len_key;
}

/* Unit @index of a WQE. Its @second block follows the @first, unless the ring ends between them. */
DV_HW_INLINE struct dv_mlx5_unit *dv_mlx5_unit_of(struct dv_mlx5_unit *first,
						  struct dv_mlx5_unit *second, uint32_t index)
{
	return index < DV_MLX5_BLOCK_UNITS ? first + index : second + (index - DV_MLX5_BLOCK_UNITS);
}

/* A head with the opcode and the size. It adds as a head does, so a queue can keep one ready. */
DV_HW_INLINE uint64_t dv_mlx5_shaped_head(uint64_t head, uint32_t op, uint64_t units)
{
	return head + ((uint64_t)op << 32) + units;
}

/* @flags is a dv_mlx5_ctrl_flags(). */
DV_HW_INLINE void dv_mlx5_encode_control(struct dv_mlx5_unit *first, uint64_t shaped_head,
					 uint64_t flags)
{
	dv_mlx5_put(first, dv_swap64(shaped_head), flags);
}

/* Write what lies between the control segment and the payload. Returns where the payload goes. */
DV_HW_INLINE struct dv_mlx5_unit *dv_mlx5_encode_operands(struct dv_mlx5_unit *first,
							  struct dv_mlx5_unit *second,
							  const struct dv_mlx5_request *request)
{
	uint32_t next = 1 + request->address_units;

	if (request->address)
		__builtin_memcpy(first + 1, request->address,
				 request->address_units * sizeof(*first));
	if (dv_mlx5_operand_units(request->op))
		dv_mlx5_put_remote(dv_mlx5_unit_of(first, second, next++), request->remote_addr,
				   request->rkey);
	if (dv_mlx5_is_atomic_op(request->op))
		dv_mlx5_put_atomic(dv_mlx5_unit_of(first, second, next++), request->swap_add,
				   request->compare);
	return dv_mlx5_unit_of(first, second, next);
}

/* Write all but the payload of a WQE of @units in all. Returns where the payload goes. */
DV_HW_INLINE struct dv_mlx5_unit *dv_mlx5_encode_header(struct dv_mlx5_unit *first,
							struct dv_mlx5_unit *second,
							const struct dv_mlx5_request *request,
							uint64_t units)
{
	dv_mlx5_encode_control(first, dv_mlx5_shaped_head(request->head, request->op, units),
			       dv_mlx5_ctrl_flags((uint8_t)request->flags, request->imm));
	return dv_mlx5_encode_operands(first, second, request);
}

/* Write one buffer or inline bytes, which must not cross the ring's end. */
DV_HW_INLINE void dv_mlx5_encode_payload(struct dv_mlx5_unit *payload,
					 const struct dv_mlx5_request *request)
{
	if (request->inlined)
		dv_mlx5_put_inline(payload, (const void *)(uintptr_t)request->addr,
				   (uint32_t)request->len_key);
	else
		dv_mlx5_put_packed_data(payload, request->addr, request->len_key);
}

#endif
