/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encoders for mlx5 WQE segments. Each composes whole 8-byte words, so that whatever is constant
 * or was prepared when the queue was created costs no swap. None checks a limit or wraps.
 */
#ifndef DVERBS_MLX5_ENCODE_H
#define DVERBS_MLX5_ENCODE_H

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
 * three parts.
 */
DV_ALWAYS_INLINE uint64_t dv_mlx5_ctrl_qpn(uint32_t qpn)
{
	return (uint64_t)dv_swap32(qpn << 8) << 32;
}

DV_ALWAYS_INLINE uint64_t dv_mlx5_ctrl_shape(uint8_t op, uint32_t units)
{
	return (uint64_t)op << 24 | (uint64_t)units << 56;
}

DV_ALWAYS_INLINE uint64_t dv_mlx5_ctrl_index(uint32_t block)
{
	return dv_swap32((uint32_t)(uint16_t)block << 8);
}

/* The second word. @flags are DV_MLX5_CTRL_*, and @imm is already in network order. */
DV_ALWAYS_INLINE uint64_t dv_mlx5_ctrl_flags(uint8_t flags, dv_be32 imm)
{
	return (uint64_t)flags << 24 | (uint64_t)imm << 32;
}

DV_ALWAYS_INLINE void dv_mlx5_put(struct dv_mlx5_unit *unit, uint64_t first, uint64_t second)
{
	unit->word[0] = first;
	unit->word[1] = second;
}

DV_ALWAYS_INLINE void dv_mlx5_put_xrc(struct dv_mlx5_unit *unit, uint32_t srqn)
{
	dv_mlx5_put(unit, dv_swap32(srqn), 0);
}

DV_ALWAYS_INLINE void dv_mlx5_put_remote(struct dv_mlx5_unit *unit, uint64_t addr, uint32_t rkey)
{
	dv_mlx5_put(unit, dv_swap64(addr), dv_swap32(rkey));
}

DV_ALWAYS_INLINE void dv_mlx5_put_atomic(struct dv_mlx5_unit *unit, uint64_t swap_add,
					 uint64_t compare)
{
	dv_mlx5_put(unit, dv_swap64(swap_add), dv_swap64(compare));
}

/* @len_lkey has the length in its low half, as one load of an ibv_sge's last 8 bytes gives it. */
DV_ALWAYS_INLINE void dv_mlx5_put_packed_data(struct dv_mlx5_unit *unit, uint64_t addr,
					      uint64_t len_lkey)
{
	dv_mlx5_put(unit, dv_swap64(len_lkey << 32 | len_lkey >> 32), dv_swap64(addr));
}

/* @len must be from 1 to 2^31 - 1: the device reads 0 as 2 GiB and bit 31 as inline data. */
DV_ALWAYS_INLINE void dv_mlx5_put_data(struct dv_mlx5_unit *unit, uint64_t addr, uint32_t len,
				       uint32_t lkey)
{
	dv_mlx5_put(unit, dv_swap64((uint64_t)len << 32 | lkey), dv_swap64(addr));
}

/* Ends the list of a receive that does not fill its slot. */
DV_ALWAYS_INLINE void dv_mlx5_put_end(struct dv_mlx5_unit *unit)
{
	dv_mlx5_put_data(unit, 0, 0, DV_MLX5_END_LKEY);
}

/* The units that @len inline bytes take. An empty payload is left out, and takes none. */
DV_ALWAYS_INLINE uint32_t dv_mlx5_inline_units(uint32_t len)
{
	return (len + DV_MLX5_INLINE_HEADER + DV_MLX5_UNIT_SIZE - 1) / DV_MLX5_UNIT_SIZE;
}

DV_ALWAYS_INLINE uint32_t dv_mlx5_blocks(uint32_t units)
{
	return (units + DV_MLX5_BLOCK_UNITS - 1) / DV_MLX5_BLOCK_UNITS;
}

/* Copies with moves of fixed size, which may overlap, and touches no byte outside either range. */
DV_ALWAYS_INLINE void dv_mlx5_copy(uint8_t *to, const uint8_t *from, size_t len)
{
	if (len >= 8) {
		if (len <= 16) {
			__builtin_memcpy(to, from, 8);
			__builtin_memcpy(to + len - 8, from + len - 8, 8);
			return;
		}
		for (size_t done = 0; done < len - 16; done += 16) {
			__builtin_memcpy(to + done, from + done, 16);
			/* Keeps the compiler from turning the loop into a call. */
			__asm__("" : "+r"(done));
		}
		__builtin_memcpy(to + len - 16, from + len - 16, 16);
	} else if (len >= 4) {
		__builtin_memcpy(to, from, 4);
		__builtin_memcpy(to + len - 4, from + len - 4, 4);
	} else if (len) {
		to[0] = from[0];
		to[len / 2] = from[len / 2];
		to[len - 1] = from[len - 1];
	}
}

DV_ALWAYS_INLINE void dv_mlx5_put_inline_header(struct dv_mlx5_unit *unit, uint32_t len)
{
	dv_be32 header = dv_swap32(len | DV_MLX5_INLINE);

	__builtin_memcpy(unit, &header, sizeof(header));
}

/* @len is not 0, and dv_mlx5_inline_units(len) units lie between @unit and the ring's end. */
DV_ALWAYS_INLINE void dv_mlx5_put_inline(struct dv_mlx5_unit *unit, const void *bytes, uint32_t len)
{
	dv_mlx5_put_inline_header(unit, len);
	dv_mlx5_copy((uint8_t *)unit + DV_MLX5_INLINE_HEADER, (const uint8_t *)bytes, len);
}

/* The value of a QP's or SRQ's doorbell record for a count that runs free. */
DV_ALWAYS_INLINE dv_be32 dv_mlx5_record(uint32_t count)
{
	return dv_swap32((uint16_t)count);
}

#endif
