/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint and its peers. docs/dvlink.md has a map of the source. */
#ifndef LINK_ENDPOINT_H
#define LINK_ENDPOINT_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <lib/link/containers.h>
#include <lib/link/wire.h>

enum {
	OWES_GREETING = 1 << 0,
	OWES_CREDIT = 1 << 1,
	OWES_BYE = 1 << 2,
};

/* A body lies in a transport's buffer, perhaps a shared one, and is valid for one call. */
struct packet {
	struct wire_header header;
	const uint8_t *body;
	size_t len;
};

/* Copies the start of the body to @to, and skips it. Returns false if the body is shorter. */
static inline bool packet_take(struct packet *packet, void *to, size_t size)
{
	if (packet->len < size)
		return false;
	memcpy(to, packet->body, size);
	packet->body += size;
	packet->len -= size;
	return true;
}

struct peer {
	uint32_t sent, acked, checked; /* our packets; the last as our latest probe named it */
	uint32_t expected, promised;   /* theirs; the last as their latest probe named it */
	uint32_t word;		       /* their index for us, in its place in a header */
	struct shm_link *shm;	       /* packets take this if there is one */
	struct route *routes;	       /* one for each rail */
	struct list attention;	       /* linked to itself while nothing waits to be done */
	struct list backlog;	       /* requests with something to send, oldest first */
	struct held_packet *early, *resend;
	uint64_t retry_ns;
	dvl_peer number;
	uint32_t index; /* from first use */
	uint32_t session, their_session;
	uint32_t holds; /* messages and requests that point here though it may have failed */
	uint16_t in_flight, chunks; /* requests on NICs, and those of them that are RDMA */
	int16_t status;		    /* set first; the next progress then fails the peer */
	uint16_t max_eager, max_payload;
	uint8_t state, owes, caps;
	uint8_t untold;		  /* packets handled since it last had credit */
	uint8_t slowed;		  /* it wants offers at every length */
	uint8_t rails, last_rail; /* a mask of those that work, and the latest to take a turn */
	uint8_t backoff;	  /* a power of two, as @burst is */
	bool clear;		  /* ready, and nothing waits to be sent */
	uint8_t burst : 3;
	uint8_t doubts : 2;   /* 1 once a promise is open, and more as it stays so */
	bool awaited : 1;     /* since the last probes */
	bool put_refused : 1; /* a packet since its last PACKET_SEAL */
	struct wire_address address;
};

struct dvl_endpoint {
	struct list done;	    /* requests whose completion waits to be polled */
	struct dvl_completion *out; /* inside dvl_poll(), the rest of the caller's array */
	int room;
	uint32_t polls_to_clock;
	struct request *spare;
	struct table numbered; /* peers by dvl_peer */
	struct table indexed;  /* peers in use, by the index in headers */
	struct shm *shm;
	struct nic *nic;
	struct list attention; /* peers, in the order in which they are served */
	uint32_t slow_down;    /* HEADER_SLOW_DOWN or 0 */

	uint32_t loose;	       /* receives that leave the source or a tag bit open */
	uint64_t posts;	       /* of receives, so far */
	struct bins posted;    /* receives for one tag, by tag and source */
	struct list wildcards; /* the other receives */
	struct bins waiting;   /* unexpected messages that are not claimed, by tag */
	struct list arrivals;  /* all unexpected messages, oldest first */

	struct table request_blocks;
	struct table regions;
	struct list cache; /* regions; the most recently used is last */
	uint32_t cache_count;
	uint64_t cache_events;	      /* of the monitor, that it has acted on */
	void *peers_by_id;	      /* for tsearch() */
	struct held_packet *deferred; /* of sessions whose forerunners have yet to end */
	uint32_t pending;
	uint32_t sessions;
	uint16_t max_payload;
	bool news;	 /* a wait should end, though there may be no completion */
	uint64_t serial; /* starts at random */
	uint64_t next_probe_ns;
	int epoll_fd, timer_fd;
	struct wire_address address;
	struct dvl_attr attr;
	struct dvl_info counters;
};

/* An id is a serial number above a place in a table. */
enum {
	ID_INDEX_BITS = 24,
	ID_INDEXES = 1 << ID_INDEX_BITS,
};

static inline uint64_t new_id(struct dvl_endpoint *ep, uint32_t index)
{
	return UINT64_C(1) << 63 | ++ep->serial << ID_INDEX_BITS | index;
}

#define refuse_memory() refuse(-ENOMEM, "out of memory")

static inline void close_file(int fd)
{
	if (fd >= 0)
		close(fd);
}

/* progress.c */
#define NS_PER_MS UINT64_C(1000000)
uint64_t now_ns(void);
/* Returns whether it did anything. */
bool progress(struct dvl_endpoint *ep);
int waiting_open(struct dvl_endpoint *ep);
int waiting_add(struct dvl_endpoint *ep, int fd);

#endif
