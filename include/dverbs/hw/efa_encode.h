/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Encoders for EFA descriptors. A send descriptor is composed as whole 8-byte words, which stay in
 * registers until they are stored to the device. None checks a limit.
 *
 *   word 0      request id (16 bits) | dv_efa_phase | dv_efa_shape | dv_efa_dest
 *   word 1      immediate in host order | dv_efa_ah | dv_efa_hints
 *   word 2      Q_Key
 *   word 3      dv_efa_id_high, or 0
 *   words 4...  spans, or inline bytes; a read or write starts with the remote span
 */
#ifndef DVERBS_EFA_ENCODE_H
#define DVERBS_EFA_ENCODE_H

#include <dverbs/hw/efa_format.h>

enum {
	DV_EFA_WQE_WORDS = DV_EFA_WQE_SIZE / 8,
	DV_EFA_WIDE_WQE_WORDS = DV_EFA_WIDE_WQE_SIZE / 8,
	DV_EFA_DATA_WORD = offsetof(struct dv_efa_wqe, bytes) / 8,
	DV_EFA_RDMA_DATA_WORD = offsetof(struct dv_efa_wqe, rdma.bytes) / 8,
};

/* @op is a dv_efa_op, perhaps with DV_EFA_CTRL1_IMM and _INLINE. @count is in spans or bytes. */
DV_ALWAYS_INLINE uint64_t dv_efa_shape(uint32_t op, uint32_t count)
{
	const uint64_t ctrl2 = DV_EFA_CTRL2_FIRST | DV_EFA_CTRL2_LAST | DV_EFA_CTRL2_COMPLETE;

	return (uint64_t)(op | DV_EFA_CTRL1_META) << 16 | ctrl2 << 24 | (uint64_t)count << 48;
}

DV_ALWAYS_INLINE uint64_t dv_efa_phase(uint64_t lap)
{
	return (lap & DV_EFA_CTRL2_PHASE) << 24;
}

DV_ALWAYS_INLINE uint64_t dv_efa_dest(uint16_t qpn)
{
	return (uint64_t)qpn << 32;
}

DV_ALWAYS_INLINE uint64_t dv_efa_ah(uint16_t number)
{
	return (uint64_t)number << 32;
}

DV_ALWAYS_INLINE uint64_t dv_efa_hints(uint8_t ctrl3)
{
	return (uint64_t)ctrl3 << 48;
}

DV_ALWAYS_INLINE uint64_t dv_efa_id_high(uint64_t id)
{
	return id & ~UINT64_C(0xffff);
}

DV_ALWAYS_INLINE void dv_efa_put_remote(uint64_t word[2], uint64_t addr, uint32_t len,
					uint32_t rkey)
{
	word[0] = len | (uint64_t)rkey << 32;
	word[1] = addr;
}

DV_ALWAYS_INLINE void dv_efa_put_local(uint64_t word[2], uint64_t addr, uint32_t len, uint32_t lkey)
{
	dv_efa_put_remote(word, addr, len, lkey & DV_EFA_LKEY_MASK);
}

/* Up to 7 bytes as a word padded with zeros. It reads nothing outside them. */
DV_ALWAYS_INLINE uint64_t dv_efa_part_word(const uint8_t *bytes, size_t len)
{
	uint32_t low, high;

	if (len >= 4) {
		__builtin_memcpy(&low, bytes, 4);
		__builtin_memcpy(&high, bytes + len - 4, 4);
		return low | (uint64_t)high << (len - 4) * 8;
	}
	if (!len)
		return 0;
	return bytes[0] | (uint64_t)bytes[len / 2] << len / 2 * 8 |
	       (uint64_t)bytes[len - 1] << (len - 1) * 8;
}

/* Gather @len bytes into @words zeroed words, any of which it may store. @words is a constant. */
DV_ALWAYS_INLINE void dv_efa_put_inline(uint64_t *word, size_t words, const void *data, size_t len)
{
	const uint8_t *bytes = (const uint8_t *)data;
	uint64_t rest = len % 8 ? dv_efa_part_word(bytes + len / 8 * 8, len % 8) : 0;

	/* Storing before the test keeps each index a constant, and so the words in registers. */
#pragma GCC unroll 10
	for (size_t i = 0; i < words; i++) {
		uint64_t whole;

		word[i] = rest;
		if (len < i * 8 + 8)
			return;
		__builtin_memcpy(&whole, bytes + i * 8, 8);
		word[i] = whole;
	}
}

/*
 * A receive descriptor in its ring. Its words are not uint64_t, so the compiler knows that storing
 * one changes no queue state.
 */
struct dv_efa_recv_words {
	unsigned long long word[2];
};

/* @ends is DV_EFA_RECV_FIRST, _LAST, both or 0. A longer buffer than the format holds is cut. */
DV_ALWAYS_INLINE void dv_efa_put_recv(struct dv_efa_recv_words *to, uint64_t addr, uint32_t len,
				      uint32_t lkey, uint32_t ends, uint64_t req_id)
{
	uint64_t held = len < DV_EFA_MAX_RECV_LEN ? len : (uint32_t)DV_EFA_MAX_RECV_LEN;

	to->word[0] = addr;
	to->word[1] = req_id + (held << 16 | (uint64_t)((lkey & DV_EFA_LKEY_MASK) | ends) << 32);
}

/* The value of the CQ doorbell, without DV_EFA_CQ_DB_ARM. Both counts run free. */
DV_ALWAYS_INLINE uint32_t dv_efa_cq_doorbell(uint32_t consumed, uint32_t events)
{
	return (consumed & DV_EFA_CQ_DB_CONSUMED_MASK) |
	       (events << DV_EFA_CQ_DB_EVENTS_SHIFT & DV_EFA_CQ_DB_EVENTS_MASK);
}

#endif
