/* SPDX-License-Identifier: BSD-2-Clause */
/* Watching doorbells. Idle ones cost the same however many there are. */
#include <core/model.h>

#include <string.h>

/* Idle doorbells get a few percent of the time that passes, and at least a few looks a pass. */
enum {
	IDLE_PER_PASS = 32,
	NS_PER_IDLE_LOOK = 250,
	PASSES_TO_IDLE = 2048,
};

/* Enough to look at a doorbell without touching the queue that it belongs to. */
struct entry {
	void *word;
	uint32_t width;
	struct sim_doorbell *doorbell;
};

/* The busy doorbells come first. */
static struct entry *watched;
static uint32_t watched_count;
static uint32_t watched_size;
static uint32_t busy_count;
static uint32_t next_idle;
static uint64_t pass;

static void exchange_places(uint32_t a, uint32_t b)
{
	struct entry first = watched[a];

	watched[a] = watched[b];
	watched[a].doorbell->position = a;
	watched[b] = first;
	first.doorbell->position = b;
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
		watched = sim_resize(watched, watched_size * sizeof(*watched));
	}
	watched[watched_count++] = (struct entry){ region->bytes + offset, width, doorbell };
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

/* A load, since an exchange would take an idle word's cache line from the client. */
static bool is_rung(const struct entry *entry)
{
	if (entry->width == sizeof(uint32_t))
		return __atomic_load_n((uint32_t *)entry->word, __ATOMIC_RELAXED) != UINT32_MAX;
	return __atomic_load_n((uint64_t *)entry->word, __ATOMIC_RELAXED) != UINT64_MAX;
}

static uint64_t take_value(const struct entry *entry)
{
	if (entry->width == sizeof(uint32_t))
		return __atomic_exchange_n((uint32_t *)entry->word, UINT32_MAX, __ATOMIC_ACQUIRE);
	return __atomic_exchange_n((uint64_t *)entry->word, UINT64_MAX, __ATOMIC_ACQUIRE);
}

bool sim_doorbell_sample(struct sim_doorbell *doorbell)
{
	uint64_t value;

	if (sim_strict || !doorbell->region || !is_rung(&watched[doorbell->position]))
		return false;
	value = take_value(&watched[doorbell->position]);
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

static bool sample_some_idle(void)
{
	static uint64_t last_ns;
	uint64_t now = sim_now_ns();
	uint64_t looks = IDLE_PER_PASS + (now - last_ns) / NS_PER_IDLE_LOOK;
	bool rung = false;

	last_ns = now;
	for (looks = MIN(looks, watched_count - busy_count); looks; looks--, next_idle++) {
		if (next_idle < busy_count || next_idle >= watched_count)
			next_idle = MIN(busy_count, watched_count - 1);
		if (is_rung(&watched[next_idle]))
			rung |= sim_doorbell_sample(watched[next_idle].doorbell);
	}
	return rung;
}

bool sim_doorbells_sample(void)
{
	bool rung = false;

	if (!sim_doorbells_need_sampling())
		return false;
	pass++;
	for (uint32_t i = 0; i < busy_count; i++) {
		struct sim_doorbell *doorbell = watched[i].doorbell;

		if (sim_doorbell_sample(doorbell))
			rung = true;
		else if (pass - doorbell->last_pass > PASSES_TO_IDLE)
			make_idle(doorbell);
	}
	return sample_some_idle() || rung;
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
