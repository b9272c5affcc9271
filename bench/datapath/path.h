/* SPDX-License-Identifier: BSD-2-Clause */
/* One way to drive a NIC, as the benchmark's cases see it. */
#ifndef BENCH_PATH_H
#define BENCH_PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	BATCH = 16,	       /* writes to a doorbell, and completions to a poll */
	LAP = 256,	       /* operations under the clock */
	QUEUE_DEPTH = 2 * LAP, /* of a lone QP: a lap to warm up, and the one to measure */
	MOST_SENDERS = 1000,   /* each with a queue of BATCH */
	MOST_OPS = 1024 + LAP, /* in a round over those, whose warm-up reaches them all */
	CREATED_DEPTH = 256,
};

/* All of it is registered. Operation i moves @source to @target[i], whose address is its id. */
struct memory {
	uint64_t source;
	uint64_t target[MOST_OPS];
};

struct setup {
	bool efa;
	bool stock;    /* which provider must serve the device */
	bool unlocked; /* under a thread domain, with single-threaded CQs */
	bool extended_poll;
	bool blueflame;	  /* else the 8-byte doorbell */
	uint32_t senders; /* QPs on the send CQ; 0 for as many as the device takes */
	uint32_t len;	  /* 8, but the compiler must not know */
	struct memory *memory;
	const char *library; /* the file whose code is measured */
};

/* A path's queues. Its own state follows this. */
struct rig {
	struct setup setup;
};

enum step {
	NOTHING,
	POST_SEND,	  /* a send on EFA, a write on mlx5; each with its doorbell */
	POST_SEND_INLINE, /* the same, inline */
	WRITE,		  /* each with its doorbell */
	WRITE_BATCHES,
	WRITE_TO_EACH, /* one write from each sender in turn */
	SEND,	       /* a message on either NIC */
	POST_RECV,     /* each with its doorbell */
	POLL_SENDS,
	POLL_RECVS,
	POLL_EMPTY,
	CREATE_QP, /* idle, and of CREATED_DEPTH */
	STEPS,
};

/*
 * Does the @count operations from @first on and returns that, or less if one was refused. A poll
 * returns how many it found before the CQ ran empty, and keeps them until the next.
 */
typedef uint32_t step_fn(struct rig *rig, uint32_t first, uint32_t count);

struct path {
	/* Sets senders and library in its setup. NULL, after a message, on failure. */
	struct rig *(*open)(const struct setup *setup);
	void (*close)(struct rig *rig);
	/* NULL if this rig cannot do the step. */
	step_fn *(*step)(struct rig *rig, enum step step);
	/* The index i of a kept completion's operation, or -1 if it failed. */
	int64_t (*polled_id)(struct rig *rig, uint32_t index);
	bool has_locks; /* so that each case also runs unlocked */
};

static inline int64_t index_of_id(const struct rig *rig, uint64_t id)
{
	return (id - (uintptr_t)rig->setup.memory->target) / sizeof(uint64_t);
}

/* Each worker program defines this. NULL for a name that it lacks. */
const struct path *find_path(const char *name, bool efa);

#endif
