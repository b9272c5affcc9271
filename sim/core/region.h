/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory that the device offers to mmap, and the doorbells in it. */
#ifndef SIM_CORE_REGION_H
#define SIM_CORE_REGION_H

#include <core/util.h>

struct sim_context;
struct sim_doorbell;
struct sim_process;

enum {
	SIM_REGION_READ_ONLY = 1 << 0,
	SIM_REGION_DOORBELLS = 1 << 1, /* under --strict every store to it is trapped */
};

#define SIM_ANY_KEY UINT64_MAX /* the core picks one, of 2^40 or more */

struct sim_region {
	struct sim_context *context;
	uint64_t key; /* the client's mmap offset */
	size_t length;
	uint8_t *bytes; /* shared: the client can change them at any time */
	unsigned int flags;
	/*
	 * Optional, --strict only: takes every trapped store in place of the watched doorbells.
	 * The bytes are in the region by then. Wide stores arrive whole, up to 64 bytes.
	 */
	void (*stored)(struct sim_region *region, size_t offset, size_t length);
	/* Whose store is being handled. */
	const struct sim_process *process;
	uint64_t thread;
	void *owner; /* the model's */

	uint64_t file_offset;
	struct sim_doorbell **doorbells; /* by offset / 4 */
};

/* Zeroed, and rounded up to whole pages. NULL if @key is taken or memory is short. */
struct sim_region *sim_region_create(struct sim_context *context, uint64_t key, size_t length,
				     unsigned int flags);
/* Takes NULL too. Its doorbells must be unwatched first. */
void sim_region_destroy(struct sim_region *region);
struct sim_region *sim_region_find(struct sim_context *context, uint64_t key);

/*
 * A watched word of 4 or 8 bytes. The core keeps it at all ones and takes away whatever else it
 * finds there, so a repeated value counts. Without --strict the word is sampled, and a store can be
 * overwritten before it is seen; busy doorbells are sampled on every pass and idle ones in turns.
 */
struct sim_doorbell {
	/* @value is as in memory, not swapped. It may schedule tasks, but not unwatch doorbells. */
	void (*rung)(struct sim_doorbell *doorbell, uint64_t value);
	struct sim_region *region;
	uint32_t offset;
	uint32_t width;
	uint32_t position;
	uint64_t last_pass;
};

void sim_doorbell_watch(struct sim_doorbell *doorbell, struct sim_region *region, size_t offset,
			size_t width, void (*rung)(struct sim_doorbell *doorbell, uint64_t value));
/* Harmless on a zeroed doorbell. */
void sim_doorbell_unwatch(struct sim_doorbell *doorbell);
/* Looks now, for a decision that must count every store made so far. Says whether it was rung. */
bool sim_doorbell_sample(struct sim_doorbell *doorbell);

/* For the core. */
void sim_regions_close(struct sim_context *context);
bool sim_doorbells_sample(void);
bool sim_doorbells_need_sampling(void);
void sim_region_store(struct sim_region *region, size_t offset, const void *bytes, size_t length);

#endif
