/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/util.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sim_text sim_text_of(const char *format, ...)
{
	struct sim_text text;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text.chars, sizeof(text.chars), format, arguments);
	va_end(arguments);
	return text;
}

void sim_die(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("dverbs: ", stderr);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	exit(2);
}

void *sim_resize(void *memory, size_t size)
{
	memory = realloc(memory, MAX(size, 1));
	if (!memory)
		sim_die("the simulator is out of memory");
	return memory;
}

void *sim_alloc(size_t size)
{
	return memset(sim_resize(NULL, size), 0, size);
}

int sim_ids_add(struct sim_ids *ids, void *item, uint32_t limit, uint32_t *id)
{
	uint32_t number = ids->lowest_free;

	if (ids->count >= limit)
		return ENOMEM;
	while (number < ids->size && ids->items[number])
		number++;
	if (number == ids->size) {
		ids->size = MAX(2 * number, 16);
		ids->items = sim_resize(ids->items, ids->size * sizeof(void *));
		memset(ids->items + number, 0, (ids->size - number) * sizeof(void *));
	}
	ids->items[number] = item;
	ids->count++;
	ids->lowest_free = number + 1;
	*id = number;
	return 0;
}

void sim_ids_remove(struct sim_ids *ids, uint32_t id)
{
	ids->items[id] = NULL;
	ids->count--;
	ids->lowest_free = MIN(ids->lowest_free, id);
}

void sim_ids_free(struct sim_ids *ids)
{
	free(ids->items);
	*ids = (struct sim_ids){ 0 };
}
