/* SPDX-License-Identifier: BSD-2-Clause */
/* One way to drive a NIC, as the benchmark's cases see it. */
#ifndef BENCH_PATH_H
#define BENCH_PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SPECIALISED static inline __attribute__((always_inline))

enum {
	BATCH = 16,	       /* writes to a doorbell, and completions to a poll */
	LIST = 64,	       /* pages in a list */
	LAP = 256,	       /* operations under the clock */
	QUEUE_DEPTH = 2 * LAP, /* of a lone QP: a lap to warm up, and the one to measure */
	MOST_PEERS = 4,
	MOST_SENDERS = 1000,   /* each with a queue of BATCH */
	MOST_OPS = 1024 + LAP, /* in a round over those, whose warm-up reaches them all */
	CREATED_DEPTH = 256,
	MOST_BYTES = 32, /* of an operation: what EFA takes inline */
	HEAD = 4,	 /* of those, what the first of two buffers holds */
	SLOT = 64,
	RECEIVE_ID = MOST_OPS, /* added to the id of a receive */
};

/* All of it is registered. Operation i has the id i, and moves len[i] bytes to peer i % peers. */
struct memory {
	_Alignas(SLOT) uint8_t source[MOST_OPS][SLOT];
	uint8_t target[MOST_OPS][SLOT];
	uint32_t len[MOST_OPS];
};

struct setup {
	bool efa;
	bool stock;    /* which provider must serve the device */
	bool rc;       /* else SRD or DC */
	bool unlocked; /* under a thread domain, with single-threaded CQs */
	bool extended_poll;
	bool blueflame;	  /* else the 8-byte doorbell */
	bool one_cq;	  /* for the receives too; else each peer has its own */
	uint32_t senders; /* QPs on the send CQ; 0 for as many as the device takes */
	uint32_t peers;
	struct memory *memory;
	const char *library; /* the file whose code is measured */
};

/* A path's queues. Its own state follows this. */
struct rig {
	struct setup setup;
	uint64_t polled[LAP + MOST_PEERS * BATCH]; /* the ids that the latest poll step found */
};

enum step {
	NOTHING,
	POST_SEND,	  /* ibv_post_send: a send on EFA, a write on mlx5 */
	POST_SEND_INLINE, /* the same, inline */
	WRITE,
	WRITE_BATCHES,
	WRITE_IMM_BATCHES,
	WRITE_LISTS,
	WRITE_TO_EACH, /* one write from each sender in turn */
	SEND_INLINE,
	SEND_SGES, /* from two buffers */
	FETCH_ADD, /* of 0 to the source, so that the target gets it */
	POST_RECV,
	POLL_SENDS,
	POLL_SENDS_SINGLY,
	POLL_RECVS,
	POLL_EMPTY,
	CREATE_QP, /* idle, and of CREATED_DEPTH */
	STEPS,
};

/*
 * Does the @count operations from @first on and returns that, or less if one was refused. Each has
 * a doorbell, but in batches and lists. A poll returns how many it found before the CQ ran empty,
 * and exits if one has failed.
 */
typedef uint32_t step_fn(struct rig *rig, uint32_t first, uint32_t count);

struct path {
	/* Sets senders and library in its setup. It exits on failure. */
	struct rig *(*open)(const struct setup *setup);
	void (*close)(struct rig *rig);
	/* NULL if this rig cannot do the step. */
	step_fn *(*step)(struct rig *rig, enum step step);
	bool has_locks; /* so that each case also runs unlocked */
};

/* Each worker program defines this. NULL for a name that it lacks. */
const struct path *find_path(const char *name, bool efa);

#endif
