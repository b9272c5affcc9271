/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A CQ's queues by QP number: a hash table with linear probing. Numbers are handed out in runs, so
 * their low bits hash well.
 */
#include "internal.h"

enum {
	FIRST_SIZE = 4,
	/* A collision costs each poll a call, so the table grows up to this sparse to avoid one. */
	MOST_ENTRIES_PER_QP = 32,
};

/* A poll reads these of an unused entry too, before it sees that nothing matches. */
static struct dv_slot no_slot = { .next = &no_slot };
static struct dv_pending no_queue = { .last = &no_slot };

const struct dv_qp_entry unused_entry = { NO_SUMMARY, NO_SUMMARY, &no_queue, UINT32_MAX };

static bool is_used(const struct dv_qp_entry *entry)
{
	return entry->pending != &no_queue;
}

static struct dv_qp_entry *probe(const struct dv_qp_table *table, uint32_t qpn)
{
	uint32_t at = qpn & table->mask;

	while (is_used(&table->entries[at]) && table->entries[at].qpn != qpn)
		at = (at + 1) & table->mask;
	return &table->entries[at];
}

static int resize(struct dv_qp_table *table, uint32_t size)
{
	struct dv_qp_table grown = { malloc(size * sizeof(*table->entries)), size - 1,
				     table->count };

	if (!grown.entries)
		return refuse(-ENOMEM, "no memory for a CQ's table of %u queues", size);
	for (uint32_t i = 0; i < size; i++)
		grown.entries[i] = unused_entry;
	for (uint32_t i = 0; table->entries && i <= table->mask; i++)
		if (is_used(&table->entries[i]))
			*probe(&grown, table->entries[i].qpn) = table->entries[i];
	free(table->entries);
	*table = grown;
	return 0;
}

int qp_table_init(struct dv_qp_table *table)
{
	return resize(table, FIRST_SIZE);
}

struct dv_qp_entry *qp_table_find(const struct dv_qp_table *table, uint32_t qpn)
{
	struct dv_qp_entry *entry = probe(table, qpn);

	return is_used(entry) ? entry : NULL;
}

int qp_table_add(struct dv_qp_table *table, const struct dv_qp_entry *entry)
{
	const uint32_t count = table->count + 1;

	while (table->mask < (is_used(dv_first_entry(table, entry->qpn))
				      ? count * MOST_ENTRIES_PER_QP / 2
				      : count)) {
		const int err = resize(table, 2 * (table->mask + 1));

		if (err)
			return err;
	}
	*probe(table, entry->qpn) = *entry;
	table->count = count;
	return 0;
}

/* Entries behind the hole may have probed past it, so they are put in again. */
void qp_table_remove(struct dv_qp_table *table, struct dv_qp_entry *entry)
{
	uint32_t at = entry - table->entries;

	*entry = unused_entry;
	table->count--;
	while (at = (at + 1) & table->mask, is_used(&table->entries[at])) {
		const struct dv_qp_entry moved = table->entries[at];

		table->entries[at] = unused_entry;
		*probe(table, moved.qpn) = moved;
	}
}

void qp_table_remove_queue(struct dv_qp_table *table, const struct dv_pending *pending)
{
	for (uint32_t i = 0; i <= table->mask; i++)
		while (table->entries[i].pending == pending)
			qp_table_remove(table, &table->entries[i]);
}
