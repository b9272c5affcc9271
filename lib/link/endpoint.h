/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint, from the top:
 *
 *   send.c, receive.c,      the protocols, as steps of a request (request.c); match.h pairs
 *   transfer.c, target.c    messages with receives
 *   channel.c               numbered packets to each peer (peer.c, session.c), and their credits
 *   shm.h, nic.h            move packets and bytes, in any order
 */
#ifndef LINK_ENDPOINT_H
#define LINK_ENDPOINT_H

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "containers.h"
#include "wire.h"

enum peer_state {
	PEER_IDLE,
	PEER_GREETING,
	PEER_HEARD,
	PEER_READY,
	PEER_REFUSING, /* exists only to send HELLO_REFUSED */
	PEER_FAILED,
};

enum {
	OWES_HELLO = 1 << 0,
	OWES_CREDIT = 1 << 1,
	OWES_BYE = 1 << 2,
};

/* A copy of a packet that came early, or must be sent again. */
struct held_packet {
	struct held_packet *next;
	size_t len;
	struct wire_header header;
	uint8_t body[];
};

struct peer {
	uint32_t sent, acked;	 /* our packets */
	uint32_t expected, told; /* theirs */
	uint32_t word;		 /* their index for us, in its place in a header */
	uint32_t eager_bound;	 /* shorter messages go eagerly now; 0 while none may */
	struct shm_link *shm;	 /* packets take this if there is one */
	struct route *routes;	 /* one for each rail */
	struct list attention;	 /* linked to itself while nothing waits to be done */
	struct list backlog;	 /* requests with something to send, oldest first */
	struct held_packet *early, *resend;
	struct peer *next_by_id;
	uint64_t retry_ns;
	dvl_peer number;
	uint32_t index; /* from first use */
	uint32_t session, their_session;
	uint32_t in_flight; /* requests on NICs */
	uint32_t holds;	    /* messages and requests that point here though it may have failed */
	int16_t status;	    /* set first; the next progress then fails the peer */
	int16_t put_status; /* of the packets since its last PACKET_SEAL */
	uint16_t max_eager, max_payload;
	uint8_t state, owes, caps;
	uint8_t rails; /* a mask of those that work */
	uint8_t home_rail, last_rail;
	uint8_t backoff : 4, burst : 3; /* powers of two */
	bool awaited;
	struct wire_address address;
};

struct matcher {
	struct bins posted;    /* receives for one tag, by tag and source */
	struct list wildcards; /* the other receives */
	struct bins waiting;   /* unexpected messages, by tag */
	struct list arrivals;  /* the same, oldest first */
	uint64_t posts;
	uint32_t loose; /* receives that leave the source or a tag bit open */
};

struct dvl_region {
	struct wire_key key;
	struct ibv_mr *mr[MAX_RAILS];
	uint32_t lkey[MAX_RAILS];
	uint32_t users; /* operations, and the cache */
	bool transient; /* made for an unregistered buffer */
	bool cached;
	struct list recency;
};

struct cache {
	struct list regions; /* the most recently used is last */
	uint32_t count;
	uint64_t seen; /* events of the monitor */
};

struct dvl_endpoint {
	struct list done; /* requests whose completion waits to be polled */
	struct request *spare;
	struct table numbered; /* peers by dvl_peer */
	struct table indexed;  /* peers in use, by the index in headers */
	struct shm *shm;
	struct nic *nic;
	struct list attention; /* peers, in the order in which they are served */
	uint32_t slow_down;    /* HEADER_SLOW_DOWN or 0 */
	uint32_t polls_to_clock;
	bool behind;		    /* the last poll had no room for all completions */
	struct matcher matchers[2]; /* by DVL_UNTAGGED */

	struct table request_blocks;
	struct table regions;
	struct list claimed;
	struct cache cache;
	struct peer **by_id;
	uint32_t id_bins, id_count;
	uint32_t pending;
	bool news; /* an unexpected message came since the last wait */
	bool closing;
	uint64_t serial; /* starts at random */
	uint64_t next_probe_ns;
	int epoll_fd, timer_fd;
	struct wire_address address;
	struct dvl_attr attr;
	struct dvl_info counters;
};

/* Leave the text for dvl_last_error(). As an expression, refuse() is the negative errno. */
__attribute__((cold, format(printf, 1, 2))) void leave_error(const char *format, ...);
#define refuse(err, ...) (leave_error(__VA_ARGS__), -(err))
/* For a call that has just set errno. */
__attribute__((cold)) int refuse_errno(const char *action);

static inline int refuse_memory(void)
{
	return refuse(ENOMEM, "out of memory");
}

static inline void close_file(int fd)
{
	if (fd >= 0)
		close(fd);
}

/* progress.c */
uint64_t now_ns(void);
bool progress(struct dvl_endpoint *ep);
int waiting_open(struct dvl_endpoint *ep);
int waiting_add(struct dvl_endpoint *ep, int fd);

#endif
