/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The encoder of EFA descriptors, for the provider, the direct API and GPU kernels:
 * dv_efa_encode(), and the fields that it is made of. A send descriptor is composed as whole 8-byte
 * words, which stay in registers until they are stored to the device. No limit is checked here.
 *
 *   word 0      request id (16 bits) | dv_efa_phase | dv_efa_shape | dv_efa_dest
 *   word 1      immediate in host order | dv_efa_ah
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
DV_HW_INLINE uint64_t dv_efa_shape(uint32_t op, uint32_t count)
{
	const uint64_t ctrl2 = DV_EFA_CTRL2_FIRST | DV_EFA_CTRL2_LAST | DV_EFA_CTRL2_COMPLETE;

	return ((uint64_t)(op | DV_EFA_CTRL1_META) << 16 | ctrl2 << 24) + ((uint64_t)count << 48);
}

DV_HW_INLINE uint64_t dv_efa_phase(uint64_t lap)
{
	return (lap & DV_EFA_CTRL2_PHASE) << 24;
}

DV_HW_INLINE uint64_t dv_efa_dest(uint16_t qpn)
{
	return (uint64_t)qpn << 32;
}

DV_HW_INLINE uint64_t dv_efa_ah(uint16_t number)
{
	return (uint64_t)number << 32;
}

DV_HW_INLINE uint64_t dv_efa_id_high(uint64_t id)
{
	return id & ~UINT64_C(0xffff);
}

DV_HW_INLINE void dv_efa_put_remote(uint64_t word[2], uint64_t addr, uint32_t len, uint32_t rkey)
{
	word[0] = dv_len_key(len, rkey);
	word[1] = addr;
}

DV_HW_INLINE void dv_efa_put_local(uint64_t word[2], uint64_t addr, uint32_t len, uint32_t lkey)
{
	dv_efa_put_remote(word, addr, len, lkey & DV_EFA_LKEY_MASK);
}

/* Up to 7 bytes as a word padded with zeros. It reads nothing outside them. */
DV_HW_INLINE uint64_t dv_efa_part_word(const uint8_t *bytes, size_t len)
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

DV_HW_INLINE uint64_t dv_efa_load_word(const uint8_t *bytes)
{
	uint64_t word;

	__builtin_memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Gather @len bytes into @words zeroed words. @words is a constant. */
DV_HW_INLINE void dv_efa_put_inline(uint64_t *word, size_t words, const void *data, size_t len)
{
	const uint8_t *bytes = (const uint8_t *)data;
	uint64_t last;

	if (len < 8) {
		word[0] = dv_efa_part_word(bytes, len);
		return;
	}
	/* The last 8 bytes, less those that belong to the word before. */
	last = dv_efa_load_word(bytes + len - 8) >> ((0 - len) * 8 % 64);
	/* Storing before the test keeps each index a constant, and so the words in registers. */
	DV_UNROLL
	for (size_t i = 0; i < words; i++) {
		word[i] = last;
		if (i + 1 == words || len <= i * 8 + 8)
			return;
		word[i] = dv_efa_load_word(bytes + i * 8);
	}
}

/* A destination, as its share of a descriptor's first three words. */
struct dv_efa_address {
	uint64_t word[3];
};

DV_HW_INLINE struct dv_efa_address dv_efa_address_of(uint16_t qpn, uint16_t ah, uint32_t qkey)
{
	const struct dv_efa_address address = { { dv_efa_dest(qpn), dv_efa_ah(ah), qkey } };

	return address;
}

struct dv_efa_request {
	uint64_t head;	  /* the request id's low 16 bits | dv_efa_phase() */
	uint64_t id_high; /* dv_efa_id_high(), or 0 */
	uint32_t op;	  /* enum dv_efa_op, perhaps with DV_EFA_CTRL1_IMM and _INLINE */
	uint32_t imm;
	struct dv_efa_address address;
	uint64_t remote_addr;
	uint32_t rkey;
	uint64_t addr;
	uint64_t len_key; /* dv_len_key() */
};

/* Fill the words that come before the data. @count is in spans or inline bytes. */
DV_HW_INLINE void dv_efa_encode_header(uint64_t *word, const struct dv_efa_request *request,
				       uint32_t count)
{
	word[0] = request->head + request->address.word[0] + dv_efa_shape(request->op, count);
	word[1] = request->address.word[1] + request->imm;
	word[2] = request->address.word[2];
	word[3] = request->id_high;
}

/* Fill a whole descriptor of @words, a constant, with one buffer or with inline bytes. */
DV_HW_INLINE void dv_efa_encode(uint64_t *word, size_t words, const struct dv_efa_request *request)
{
	const bool inlined = request->op & DV_EFA_CTRL1_INLINE;
	const uint32_t len = (uint32_t)request->len_key;
	const size_t most = DV_EFA_WIDE_MAX_INLINE / 8;
	size_t data = DV_EFA_DATA_WORD;

	dv_efa_encode_header(word, request, inlined ? len : 1);
	DV_UNROLL
	for (size_t i = data; i < words; i++)
		word[i] = 0;
	if ((request->op & DV_EFA_CTRL1_OP_MASK) != DV_EFA_OP_SEND) {
		dv_efa_put_remote(&word[data], request->remote_addr, len, request->rkey);
		data = DV_EFA_RDMA_DATA_WORD;
	}
	if (inlined) {
		dv_efa_put_inline(&word[data], words - data < most ? words - data : most,
				  (const void *)(uintptr_t)request->addr, len);
	} else {
		word[data] = request->len_key & dv_len_key(UINT32_MAX, DV_EFA_LKEY_MASK);
		word[data + 1] = request->addr;
	}
}

/*
 * A receive descriptor in its ring. Its words are not uint64_t, so the compiler knows that storing
 * one changes no queue state, and volatile, or gcc spends instructions to store both at once.
 */
struct dv_efa_recv_words {
	volatile unsigned long long word[2];
};

/* @ends is DV_EFA_RECV_FIRST, _LAST, both or 0. A longer buffer than the format holds is cut. */
DV_HW_INLINE void dv_efa_put_recv(struct dv_efa_recv_words *to, uint64_t addr, uint32_t len,
				  uint32_t lkey, uint32_t ends, uint64_t req_id)
{
	uint64_t held = len < DV_EFA_MAX_RECV_LEN ? len : (uint32_t)DV_EFA_MAX_RECV_LEN;

	to->word[0] = addr;
	to->word[1] = req_id + (held << 16) + ((uint64_t)((lkey & DV_EFA_LKEY_MASK) | ends) << 32);
}

/* The value of the CQ doorbell, without DV_EFA_CQ_DB_ARM. Both counts run free. */
DV_HW_INLINE uint32_t dv_efa_cq_doorbell(uint32_t consumed, uint32_t events)
{
	return (consumed & DV_EFA_CQ_DB_CONSUMED_MASK) |
	       (events << DV_EFA_CQ_DB_EVENTS_SHIFT & DV_EFA_CQ_DB_EVENTS_MASK);
}

#endif
