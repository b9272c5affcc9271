/* SPDX-License-Identifier: BSD-2-Clause */
/* Small tools for the device process: arithmetic, texts, allocation and numbered tables. */
#ifndef SIM_CORE_UTIL_H
#define SIM_CORE_UTIL_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <common/list.h>

static inline bool sim_is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

static inline bool sim_is_zero(const void *bytes, size_t size)
{
	return !size ||
	       (!*(const char *)bytes && !memcmp(bytes, (const char *)bytes + 1, size - 1));
}

/* Whether [offset, offset + length) lies inside [0, size). Nothing here can overflow. */
static inline bool sim_fits(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset <= size && length <= size - offset;
}

struct sim_text {
	char chars[512];
};

/* Formats a string that lives to the end of the statement, or of its variable. */
struct sim_text sim_text_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define SIM_TEXT(...) (sim_text_of(__VA_ARGS__).chars)

/* These end the process when memory runs out, so sizes that a client chose need a bound first. */
void *sim_alloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *sim_resize(void *memory, size_t size) __attribute__((returns_nonnull));

/* Says on stderr why the simulator cannot go on, and exits. */
void sim_die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* Numbers things from 0 up. All zeroes is an empty table. */
struct sim_ids {
	void **items;
	uint32_t size;
	uint32_t count;
	uint32_t lowest_free;
};

/* Gives @item the lowest free number. Returns 0, or ENOMEM if @limit numbers are taken. */
int sim_ids_add(struct sim_ids *ids, void *item, uint32_t limit, uint32_t *id);
void sim_ids_remove(struct sim_ids *ids, uint32_t id);
void sim_ids_free(struct sim_ids *ids);

static inline void *sim_ids_find(const struct sim_ids *ids, uint64_t id)
{
	return id < ids->size ? ids->items[id] : NULL;
}

#endif
