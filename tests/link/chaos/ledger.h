/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the processes of the random test share. Ranks write down all that they do and see, and the
 * supervisor compares the entries at the end. The memory that puts and gets aim at is here too, so
 * that an initiator can check and reuse its target the moment an operation completes.
 */
#ifndef TESTS_LINK_CHAOS_LEDGER_H
#define TESTS_LINK_CHAOS_LEDGER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include <dverbs/link.h>

enum {
	MOST_AT_ONCE = 8,
	MOST_RANKS = 24, /* in one round, with those that have replaced others */
	MOST_ENTRIES = 1 << 18,
	CELLS = 2,
	CELL_SIZE = 40000,
	UNDER_WAY = 1, /* a status */
};

enum rank_state {
	STARTING,
	RUNNING,
	DRAINED, /* after the round: all its operations have completed, and it still receives */
	CLOSING,
	KILLED, /* or it has exited without dvl_close() */
};

struct rank {
	_Atomic enum rank_state state;
	atomic_bool in_own_namespace;
	bool may_leave;
	uint32_t flags; /* of its endpoint */
	pid_t pid;
	struct dvl_address address;
	struct dvl_key key;
	/* When it last returned from removing each rank. UINT64_MAX during the call. */
	_Atomic uint64_t removed[MOST_RANKS];
	uint8_t cells[MOST_RANKS][CELLS][CELL_SIZE]; /* by initiator */
};

/* A message, or a put with a signal. Its number is its tag, and the seed of its bytes. */
struct entry {
	uint8_t from, to, cell;
	bool is_put, injected;
	uint32_t len;
	uint64_t session; /* it cannot have begun before this time */
	_Atomic int status;
	_Atomic int arrivals;
	uint64_t receive;     /* how many the receiver had posted before the one that took it */
	_Atomic bool written; /* its sender may be killed while it fills this in */
};

enum deed {
	DID_REMOVE,
	DID_CLOSE,
	DID_EXIT,
	DID_FORK,
	DID_UNSHARE,
	DID_KILL,
	DID_STOP,
	DID_CANCEL,
	DID_FLUSH,
	DID_PUT,
	DID_GET,
	DID_USE_SHM,
	DID_USE_NIC,
	DEEDS,
};

struct ledger {
	atomic_bool winding_down, over;
	_Atomic uint64_t clock, steps;
	_Atomic uint32_t rank_count, entry_count;
	_Atomic uint32_t deeds[DEEDS];
	struct entry entries[MOST_ENTRIES];
	struct rank ranks[MOST_RANKS];
};

/* Whether @to may have dropped, or refused, what @from sent in a session from that time on. */
static inline bool was_removed(const struct ledger *ledger, int from, int to, uint64_t session)
{
	return ledger->ranks[to].removed[from] > session;
}

/* Is rank @number until the round is over, or until it leaves. It exits with 1 at a fault. */
_Noreturn void run_rank(struct ledger *ledger, int number, uint64_t seed);

#endif
