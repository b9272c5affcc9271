/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint. docs/dvlink-protocol.md has the protocol, and a map of the source. */
#ifndef LINK_ENDPOINT_H
#define LINK_ENDPOINT_H

#include <common/verb_error.h>
#include <lib/link/containers.h>
#include <lib/link/wire.h>

#define NS_PER_MS UINT64_C(1000000)
#define NEVER UINT64_MAX

enum {
	PAUSE_LEVELS = 13,
	MAX_VIEWS = 16,
	WANTS_ATTENTION = INT32_MIN / 2, /* negative, and far from overflow */
};

/* Receives that wait for a message. protocol/match.h explains this and the next. */
struct posted {
	/* A ring of requests: the recent receives from @oldest on, then one or more vacant ones. */
	struct request *oldest, *vacant;
	uint32_t ring_size;
	size_t older;	   /* how many have left the ring for a table */
	struct list kinds; /* of those */
	uint64_t indexed;  /* so far, which numbers them */
};

/* Messages that wait for a receive. */
struct unexpected {
	size_t count, recent_count; /* without the claimed */
	struct list recent, older, claimed;
	uint64_t indexed;
	uint64_t wasted; /* steps over messages that a better view would have skipped */
	uint32_t view_count, next_view;
	struct view {
		uint64_t mask;
		bool by_source;
		struct index index;
	} views[MAX_VIEWS];
	struct list slowed; /* peers that were told to send offers */
};

struct dvl_endpoint {
	struct list done;		   /* requests whose completion waits to be polled */
	struct dvl_completion *out, *end;  /* where completions go instead, while there is room */
	struct dvl_completion *poll_first; /* the array of dvl_poll(), and its end */
	intptr_t poll_end;
	struct request *spare;
	struct table numbered; /* peers by dvl_peer; NULL until first use */
	struct table indexed;  /* peers by the index in headers */
	struct shm *shm;
	struct nic *nic;
	/* What a poll looks at. The senders of all other lanes ring the bell. */
	const _Atomic uint64_t *bell;
	struct inbox *lanes;
	struct rail *rails;
	struct list attention;	  /* peers for which the next progress has something to do */
	int32_t polls_to_clock;	  /* with WANTS_ATTENTION, so that one test finds any chore */
	uint32_t signals_waiting; /* in @done */
	/* The second is for DVL_CONTROL, whose receives may stay and must slow no others. */
	struct posted posted[2];
	struct unexpected unexpected;

	struct table contacts; /* by dvl_peer */
	struct index contacts_by_id;
	struct index cancellable; /* by context: older receives, and sends that have not left */
	struct table request_blocks;
	struct table deferred;		  /* greetings that start or end a session */
	struct list paused[PAUSE_LEVELS]; /* peers that had no buffer for us, by length of pause */
	uint32_t paused_count;
	uint32_t sessions;
	uint32_t silent_peers; /* given up without proof, and of no more use to the caller */
	uint16_t max_payload;
	bool news; /* a wait should end, though there may be no completion */
	bool closing;
	int flush_status;
	uint64_t serial; /* starts at random */
	uint64_t next_probe_ns;
	uint64_t impatient_until_ns; /* with peers that are being removed */
	int epoll_fd, timer_fd;
	struct domain *domain;
	struct list in_domain, in_process;
	uint32_t cache_count; /* under the cache's lock */
	struct wire_address address;
	struct dvl_attr attr;
	struct dvl_info counters;
};

#define refuse_memory() refuse(-ENOMEM, "out of memory")

static inline void close_file(int fd)
{
	if (fd >= 0)
		close(fd);
}

/* endpoint.c */
uint64_t random_word(void);
/* In a process with one thread nobody else could poll its other endpoints, so this does. */
bool progress_siblings(struct dvl_endpoint *ep);

/* progress.c */
uint64_t now_ns(void);
/* When @timeout_ms from now will be. A negative one never ends. */
uint64_t deadline_of(int64_t timeout_ms);
/* Polls the transports, and does the chores. Returns whether it did anything. */
bool progress(struct dvl_endpoint *ep);
/* Serves the peers that want it, counts a poll, and now and then looks at the clock. */
bool do_chores(struct dvl_endpoint *ep);
/* For a loop that waits with progress(): sleeps longer the more turns in a row did nothing. */
void back_off(bool worked, uint32_t *idle_turns);
/* Takes all that has arrived so far. */
void transports_drain(struct dvl_endpoint *ep);
int waiting_open(struct dvl_endpoint *ep);
int waiting_add(struct dvl_endpoint *ep, int fd);

/* Has the current or next progress look at the clock, and at peers that wait for a NIC. */
static inline void want_clock(struct dvl_endpoint *ep)
{
	ep->polls_to_clock = 0;
}

#endif
