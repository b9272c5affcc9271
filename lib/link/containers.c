/* SPDX-License-Identifier: BSD-2-Clause */
#include <lib/link/containers.h>

enum {
	FIRST_BITS = 4,
};

bool table_append(struct table *table, void *item, uint32_t limit)
{
	if (table->count >= limit)
		return false;
	if (table->count == table->room) {
		const uint32_t room = least(table->room + table->room / 4 + UINT64_C(16), limit);
		void **items = realloc(table->items, room * sizeof(*items));

		if (!items)
			return false;
		table->items = items;
		table->room = room;
	}
	table->items[table->count++] = item;
	return true;
}

bool table_add(struct table *table, void *item, uint32_t limit, uint32_t *index)
{
	while (table_get(table, table->lowest_gap))
		table->lowest_gap++;
	if (table->lowest_gap == table->count && !table_append(table, item, limit))
		return false;
	*index = table->lowest_gap++;
	table->items[*index] = item;
	return true;
}

void table_clear(struct table *table, uint32_t index)
{
	table->items[index] = NULL;
	table->lowest_gap = least(table->lowest_gap, index);
}

void table_free(struct table *table)
{
	for (uint32_t i = 0; i < table->count; i++)
		free(table->items[i]);
	free(table->items);
}

bool index_init(struct index *index)
{
	*index = (struct index){ calloc(1 << FIRST_BITS, sizeof(void *)), 64 - FIRST_BITS, 0 };
	return index->bins;
}

static struct keyed **bin_of(const struct index *index, uint64_t key, uint64_t scope)
{
	const uint64_t mixed = hash_of(key ^ hash_of(scope));

	/* A second round, since one leaves keys that differ only in high bits in few bins. */
	return &index->bins[hash_of(mixed ^ mixed >> 32) >> index->shift];
}

struct keyed *index_find(const struct index *index, uint64_t key, uint64_t scope)
{
	struct keyed *item = *bin_of(index, key, scope);

	while (item && (item->key != key || item->scope != scope))
		item = item->next;
	return item;
}

static void link_at(struct keyed **link, struct keyed *item)
{
	item->link = link;
	item->next = *link;
	if (item->next)
		item->next->link = &item->next;
	*link = item;
}

/* Without memory the bins just get longer. */
static void grow(struct index *index)
{
	const size_t count = (size_t)1 << (64 - index->shift);
	struct keyed **old = index->bins, **bins = calloc(2 * count, sizeof(void *));

	if (!bins)
		return;
	index->bins = bins;
	index->shift--;
	for (size_t i = 0; i < count; i++) {
		for (struct keyed *item = old[i], *next; item; item = next) {
			next = item->next;
			link_at(bin_of(index, item->key, item->scope), item);
		}
	}
	free(old);
}

void index_add(struct index *index, struct keyed *item, uint64_t key, uint64_t scope)
{
	struct keyed *oldest = index_find(index, key, scope);

	*item = (struct keyed){ LIST_INITIALIZER(item->queue), .key = key, .scope = scope };
	if (oldest) {
		list_append(&oldest->queue, &item->queue);
		return;
	}
	link_at(bin_of(index, key, scope), item);
	if (++index->keys > UINT64_C(1) << (64 - index->shift))
		grow(index);
}

void index_remove(struct index *index, struct keyed *item)
{
	if (item->link) {
		*item->link = item->next;
		if (item->next)
			item->next->link = item->link;
		if (list_empty(&item->queue))
			index->keys--;
		else
			link_at(item->link, CONTAINER_OF(item->queue.next, struct keyed, queue));
	}
	list_remove(&item->queue);
}
