/* SPDX-License-Identifier: BSD-2-Clause */
/* Tables. They hold pointers, so what they hold never moves. */
#ifndef LINK_CONTAINERS_H
#define LINK_CONTAINERS_H

#include <common/list.h>

static inline uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

/* Whether @len bytes at @addr lie in the @size bytes at @base, with no sum that could wrap. */
static inline bool within(uint64_t addr, uint64_t len, uint64_t base, uint64_t size)
{
	return len <= size && addr - base <= size - len;
}

static inline uint64_t hash_of(uint64_t key)
{
	return key * UINT64_C(0x9e3779b97f4a7c15);
}

/* Visits the numbers of the bits that are set in @mask, from the lowest. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares @bit. */
#define FOR_EACH_BIT(bit, mask)                 \
	for (uint64_t bit##_left = (mask), bit; \
	     bit##_left && (bit = __builtin_ctzll(bit##_left), 1); bit##_left &= bit##_left - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For links that point to themselves while they are in no list. */
static inline void list_leave(struct list *item)
{
	list_remove(item);
	list_init(item);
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

/* Takes the lowest free number. Returns false without memory, or if that would reach @limit. */
bool table_add(struct table *table, void *item, uint32_t limit, uint32_t *index);
/* Takes the next number, whatever gaps there are. */
bool table_append(struct table *table, void *item, uint32_t limit);
void table_clear(struct table *table, uint32_t index);
/* Frees the items too. */
void table_free(struct table *table);

/*
 * A hash table with a queue for each key. Only the oldest item of a queue is in its bin, so a long
 * queue does not slow the search for another key.
 */
struct keyed {
	struct list queue;
	struct keyed *next, **link; /* in the bin. @link is NULL in all but the oldest */
	uint64_t key, scope;
};

struct index {
	struct keyed **bins;
	uint32_t shift, keys;
};

bool index_init(struct index *index);
void index_add(struct index *index, struct keyed *item, uint64_t key, uint64_t scope);
void index_remove(struct index *index, struct keyed *item);
/* The oldest item with that key in that scope, or NULL. */
struct keyed *index_find(const struct index *index, uint64_t key, uint64_t scope);

/* The next younger item of the same queue, or NULL. */
static inline struct keyed *index_next(const struct keyed *item)
{
	struct keyed *next = CONTAINER_OF(item->queue.next, struct keyed, queue);

	return next->link ? NULL : next;
}

#endif
