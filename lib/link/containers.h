/* SPDX-License-Identifier: BSD-2-Clause */
/* Tables. They hold pointers, so what they hold never moves. */
#ifndef LINK_CONTAINERS_H
#define LINK_CONTAINERS_H

#include <common/list.h>
#include <common/verb_error.h>

static inline uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* Whether @len bytes at @addr lie in the @size bytes at @base, with no sum that could wrap. */
static inline bool within(uint64_t addr, uint64_t len, uint64_t base, uint64_t size)
{
	return addr >= base && len <= size && addr - base <= size - len;
}

/* Pointers by number. */
struct table {
	void **items;
	uint32_t count, room;
	uint32_t lowest_gap;
};

static inline void *table_get(const struct table *table, uint32_t index)
{
	return index < table->count ? table->items[index] : NULL;
}

/* Returns false without memory, or if the number would reach @limit. */
bool table_add(struct table *table, void *item, uint32_t limit, uint32_t *index);
/* Leaves a gap for table_add() to fill. */
void table_clear(struct table *table, uint32_t index);
void table_free(struct table *table, void (*free_item)(void *item));

/* A hash table that keeps items of one hash in the order of their arrival. */
struct binned {
	struct list link;
	uint64_t hash;
};

struct bins {
	struct list *heads;
	uint32_t shift;
	int32_t room; /* items to go before it grows. Whoever unlinks one adds 1 */
};

bool bins_init(struct bins *bins);
void bins_grow(struct bins *bins);

static inline uint64_t hash_of(uint64_t key)
{
	return key * UINT64_C(0x9e3779b97f4a7c15);
}

static inline struct list *bin_of(const struct bins *bins, uint64_t hash)
{
	return &bins->heads[hash >> bins->shift];
}

static inline void bins_add(struct bins *bins, struct binned *item, uint64_t hash)
{
	item->hash = hash;
	list_append(bin_of(bins, hash), &item->link);
	if (dv_unlikely(--bins->room < 0))
		bins_grow(bins);
}

#endif
