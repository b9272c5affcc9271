/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Steps of the encoder and the decoder in the form that is shortest with MOVBE and SSSE3. They give
 * the same bytes. DV_MLX5_MOVBE says whether the compiler may use those, and so whether they exist.
 */
#ifndef DVERBS_MLX5_MOVBE_H
#define DVERBS_MLX5_MOVBE_H

#include <dverbs/hw/mlx5_format.h>

#if defined(__MOVBE__) && defined(__SSSE3__) && !defined(__CUDACC__)
#define DV_MLX5_MOVBE

#include <tmmintrin.h>

/* dv_mlx5_put_data(), by a store for each field. */
DV_ALWAYS_INLINE void dv_mlx5_store_data(void *unit, uint64_t addr, uint32_t len, uint32_t lkey)
{
	struct dv_mlx5_data *data = (struct dv_mlx5_data *)unit;

	data->len = dv_swap32(len);
	data->lkey = dv_swap32(lkey);
	data->addr = dv_swap64(addr);
}

/* For a shuffle: byte @n of @field, within its 16 bytes of the entry. -1 gives a zero. */
#define DV_MLX5_BYTE(field, n) (offsetof(struct dv_mlx5_cqe, field) % 16 + (n))

/* Of a receive, as 32-bit words: 0, len, imm, 0. */
DV_ALWAYS_INLINE __m128i dv_mlx5_shuffle_message(const struct dv_mlx5_cqe *cqe)
{
	/* clang-format off */
	const __m128i order = _mm_setr_epi8(
		-1, -1, -1, -1,
		DV_MLX5_BYTE(len, 3), DV_MLX5_BYTE(len, 2), DV_MLX5_BYTE(len, 1), DV_MLX5_BYTE(len, 0),
		DV_MLX5_BYTE(imm, 0), DV_MLX5_BYTE(imm, 1), DV_MLX5_BYTE(imm, 2), DV_MLX5_BYTE(imm, 3),
		-1, -1, -1, -1);
	/* clang-format on */

	return _mm_shuffle_epi8(
		_mm_loadu_si128((const __m128i *)cqe + offsetof(struct dv_mlx5_cqe, len) / 16),
		order);
}

/* src_qpn and has_grh take 32 bits each, pkey_index and slid 16, and the last two 8. */
DV_ALWAYS_INLINE __m128i dv_mlx5_shuffle_source(const struct dv_mlx5_cqe *cqe)
{
	/* clang-format off */
	const __m128i order = _mm_setr_epi8(
		DV_MLX5_BYTE(flags_src_qp, 3), DV_MLX5_BYTE(flags_src_qp, 2),
		DV_MLX5_BYTE(flags_src_qp, 1), -1,
		DV_MLX5_BYTE(flags_src_qp, 0), -1, -1, -1,
		-1, -1, DV_MLX5_BYTE(slid, 1), DV_MLX5_BYTE(slid, 0),
		DV_MLX5_BYTE(flags_src_qp, 0), DV_MLX5_BYTE(path_bits, 0), -1, -1);
	/* clang-format on */
	const __m128i bits = _mm_setr_epi32(-1, DV_MLX5_CQE_GRH_MASK >> 24, -1, 0x7f0f);
	const __m128i most = _mm_setr_epi32(-1, 1, -1, -1);
	const __m128i bytes =
		_mm_loadu_si128((const __m128i *)cqe + offsetof(struct dv_mlx5_cqe, slid) / 16);
	dv_be16 pkey_index;

	__builtin_memcpy(&pkey_index, (const char *)&cqe->imm + 2, sizeof(pkey_index));
	return _mm_insert_epi16(
		_mm_min_epu8(_mm_and_si128(_mm_shuffle_epi8(bytes, order), bits), most),
		dv_swap16(pkey_index), 4);
}

#endif
#endif
