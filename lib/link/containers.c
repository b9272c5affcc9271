/* SPDX-License-Identifier: BSD-2-Clause */
/* How tables grow. */
#include <lib/link/containers.h>

#include <stdlib.h>

enum {
	FIRST_BITS = 6,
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

static struct list *empty_heads(size_t count)
{
	struct list *heads = malloc(count * sizeof(*heads));

	for (size_t i = 0; heads && i < count; i++)
		list_init(&heads[i]);
	return heads;
}

bool bins_init(struct bins *bins)
{
	*bins = (struct bins){ empty_heads(1 << FIRST_BITS), 64 - FIRST_BITS,
			       (1 << FIRST_BITS) / BINS_PER_ITEM };
	return bins->heads;
}

/* Without memory the bins just get longer. */
void bins_grow(struct bins *bins)
{
	const size_t count = (size_t)1 << (64 - bins->shift);
	struct list *old = bins->heads, *heads = empty_heads(2 * count);

	bins->room += count / BINS_PER_ITEM;
	if (!heads)
		return;
	bins->heads = heads;
	bins->shift--;
	for (size_t i = 0; i < count; i++) {
		for (struct list *at = old[i].next, *next; at != &old[i]; at = next) {
			next = at->next;
			list_append(bin_of(bins, CONTAINER_OF(at, struct binned, link)->hash), at);
		}
	}
	free(old);
}
