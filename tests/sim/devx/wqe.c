/* SPDX-License-Identifier: BSD-2-Clause */
#include "devx.h"

void add_words(struct segments *wqe, size_t count, const uint32_t *words)
{
	memcpy(wqe->word + wqe->count, words, count * sizeof(*words));
	wqe->count += count;
}

void add_remote(struct segments *wqe, size_t offset)
{
	ADD(wqe, HALVES((uintptr_t)far.buffer + offset), far.mr->rkey, 0);
}

void add_local(struct segments *wqe, size_t offset, uint32_t len)
{
	ADD(wqe, len, near.mr->lkey, HALVES((uintptr_t)near.buffer + offset));
}

void post_wqe(struct queue *queue, uint32_t op, struct segments *wqe)
{
	const size_t block_words = DV_MLX5_BLOCK_SIZE / sizeof(uint32_t);
	dv_be32 *ring = (dv_be32 *)queue->memory->ring;
	struct segments whole = { 0 };

	ADD(&whole, op | queue->next << 8, queue->qpn << 8 | (1 + wqe->count / 4),
	    DV_MLX5_CTRL_SIGNALED, 0);
	for (size_t i = 0; i < whole.count + wqe->count; i++)
		ring[(queue->next * block_words + i) % (BLOCKS * block_words)] =
			dv_swap32(i < whole.count ? whole.word[i] : wqe->word[i - whole.count]);
	queue->last = queue->next;
	queue->next += (whole.count + wqe->count + block_words - 1) / block_words;
	queue->posted++;
	wqe->count = 0;
	__atomic_store_n(&queue->memory->records[0][DV_MLX5_RECORD_SEND], dv_swap32(queue->next),
			 __ATOMIC_SEQ_CST);
	*(volatile uint64_t *)queue->site->uar->reg_addr =
		dv_swap64((uint64_t)queue->next << 40 | queue->qpn << 8);
}

/* A collapsed CQ has one entry, which the NIC writes over and over. */
void await_queue(const struct queue *queue)
{
	const struct dv_mlx5_cqe *entry =
		&queue->memory->entries[queue->collapsed ? 0 : (queue->posted - 1) % BLOCKS];
	const uint32_t *end = (const uint32_t *)(entry + 1) - 1; /* counter, signature and kind */
	unsigned int turns = 0;
	uint32_t seen;

	while ((seen = dv_swap32(__atomic_load_n(end, __ATOMIC_ACQUIRE))) >> 16 != queue->last ||
	       (uint8_t)seen >> DV_MLX5_CQE_KIND_SHIFT == DV_MLX5_CQE_UNUSED)
		test_pause(&turns, "a completion");
	ck_assert_msg((uint8_t)seen >> DV_MLX5_CQE_KIND_SHIFT == DV_MLX5_CQE_SENT, "syndrome %#x",
		      entry->syndrome);
}
