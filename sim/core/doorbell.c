/* SPDX-License-Identifier: BSD-2-Clause */
/* Watching doorbells. A pass costs the same however many of them are idle. */
#include <core/model.h>

#include <string.h>

enum {
	IDLE_PER_PASS = 256,
	PASSES_TO_IDLE = 2048,
};

/* The busy doorbells come first. */
static struct sim_doorbell **watched;
static uint32_t watched_count;
static uint32_t watched_size;
static uint32_t busy_count;
static uint32_t next_idle;
static uint64_t pass;

static void exchange_places(uint32_t a, uint32_t b)
{
	struct sim_doorbell *first = watched[a];

	watched[a] = watched[b];
	watched[a]->position = a;
	watched[b] = first;
	first->position = b;
}

static void make_idle(struct sim_doorbell *doorbell)
{
	if (doorbell->position < busy_count)
		exchange_places(doorbell->position, --busy_count);
}

void sim_doorbell_watch(struct sim_doorbell *doorbell, struct sim_region *region, size_t offset,
			size_t width, void (*rung)(struct sim_doorbell *doorbell, uint64_t value))
{
	*doorbell = (struct sim_doorbell){
		.rung = rung,
		.region = region,
		.offset = offset,
		.width = width,
		.position = watched_count,
	};
	memset(region->bytes + offset, 0xff, width);
	if (!region->doorbells)
		region->doorbells = sim_alloc(region->length / 4 * sizeof(void *));
	region->doorbells[offset / 4] = doorbell;
	if (watched_count == watched_size) {
		watched_size = MAX(2 * watched_size, 64);
		watched = sim_resize(watched, watched_size * sizeof(void *));
	}
	watched[watched_count++] = doorbell;
}

void sim_doorbell_unwatch(struct sim_doorbell *doorbell)
{
	if (!doorbell->region)
		return;
	make_idle(doorbell);
	exchange_places(doorbell->position, --watched_count);
	doorbell->region->doorbells[doorbell->offset / 4] = NULL;
	doorbell->region = NULL;
}

/* Loads before it exchanges, so that an idle word's cache line stays shared. */
static bool take_value(const struct sim_doorbell *doorbell, uint64_t *value)
{
	void *word = doorbell->region->bytes + doorbell->offset;

	if (doorbell->width == sizeof(uint32_t)) {
		if (__atomic_load_n((uint32_t *)word, __ATOMIC_RELAXED) == UINT32_MAX)
			return false;
		*value = __atomic_exchange_n((uint32_t *)word, UINT32_MAX, __ATOMIC_ACQUIRE);
	} else {
		if (__atomic_load_n((uint64_t *)word, __ATOMIC_RELAXED) == UINT64_MAX)
			return false;
		*value = __atomic_exchange_n((uint64_t *)word, UINT64_MAX, __ATOMIC_ACQUIRE);
	}
	return true;
}

bool sim_doorbell_sample(struct sim_doorbell *doorbell)
{
	uint64_t value;

	if (sim_strict || !doorbell->region || !take_value(doorbell, &value))
		return false;
	doorbell->last_pass = pass;
	if (doorbell->position >= busy_count)
		exchange_places(doorbell->position, busy_count++);
	doorbell->rung(doorbell, value);
	return true;
}

bool sim_doorbells_need_sampling(void)
{
	return watched_count && !sim_strict;
}

bool sim_doorbells_sample(void)
{
	bool rung = false;

	if (!sim_doorbells_need_sampling())
		return false;
	pass++;
	for (uint32_t i = 0; i < busy_count; i++) {
		if (sim_doorbell_sample(watched[i]))
			rung = true;
		else if (pass - watched[i]->last_pass > PASSES_TO_IDLE)
			make_idle(watched[i]);
	}
	for (uint32_t left = MIN(watched_count - busy_count, IDLE_PER_PASS); left; left--) {
		if (next_idle < busy_count || next_idle >= watched_count)
			next_idle = MIN(busy_count, watched_count - 1);
		rung |= sim_doorbell_sample(watched[next_idle++]);
	}
	return rung;
}

void sim_region_store(struct sim_region *region, size_t offset, const void *bytes, size_t length)
{
	struct sim_doorbell *doorbell = region->doorbells ? region->doorbells[offset / 4] : NULL;
	uint64_t value = 0;

	memcpy(region->bytes + offset, bytes, length);
	if (region->stored) {
		region->stored(region, offset, length);
	} else if (doorbell && doorbell->offset == offset && doorbell->width == length) {
		memcpy(&value, bytes, length);
		doorbell->rung(doorbell, value);
	} else {
		sim_violation(region->context->device, "stray-store", "doorbell page", NULL,
			      "a store of %zu bytes at offset %zu is not exactly one doorbell of a "
			      "live queue",
			      length, offset);
	}
}
