/* SPDX-License-Identifier: BSD-2-Clause */
/* How tables grow. */
#include "containers.h"

#include <stdlib.h>

enum {
	FIRST_BINS = 64,
	BINS_PER_ITEM = 2, /* so that a look-up seldom meets a stranger */
};

bool table_add(struct table *table, void *item, uint32_t limit, uint32_t *index)
{
	while (table_get(table, table->lowest_gap))
		table->lowest_gap++;
	if (table->lowest_gap >= limit)
		return false;
	if (table->lowest_gap == table->room) {
		const uint32_t room = least(table->room + table->room / 4 + UINT64_C(16), limit);
		void **items = realloc(table->items, room * sizeof(*items));

		if (!items)
			return false;
		table->items = items;
		table->room = room;
	}
	table->count += table->lowest_gap == table->count;
	*index = table->lowest_gap++;
	table->items[*index] = item;
	return true;
}

void table_free(struct table *table, void (*free_item)(void *item))
{
	for (uint32_t i = 0; i < table->count; i++)
		if (table->items[i])
			free_item(table->items[i]);
	free(table->items);
}

void table_clear(struct table *table, uint32_t index)
{
	table->items[index] = NULL;
	table->lowest_gap = least(table->lowest_gap, index);
}

/* Without memory the bins just get longer. */
bool bins_grow(struct bins *bins)
{
	struct list *old = bins->heads;
	const size_t old_count = old ? (size_t)1 << (64 - bins->shift) : 0;
	const size_t count = old ? 2 * old_count : FIRST_BINS;
	struct list *heads = malloc(count * sizeof(*heads));

	bins->room += (count - old_count) / BINS_PER_ITEM;
	if (!heads)
		return false;
	bins->heads = heads;
	bins->shift = 64 - __builtin_ctzll(count);
	for (size_t i = 0; i < count; i++)
		list_init(&heads[i]);
	for (size_t i = 0; i < old_count; i++)
		for (struct list *at; (at = old[i].next) != &old[i];)
			list_move(bin_of(bins, container_of(at, struct binned, link)->hash), at);
	free(old);
	return true;
}
