/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The shared-memory transport: our own segment and its lanes (inbox.c), our lane in a peer's
 * (link.c), copies between processes (copy.c), and what the kernel tells of a process (process.c).
 */
#ifndef LINK_SHM_H
#define LINK_SHM_H

#include <lib/link/protocol/request.h>

#define SEGMENT_NAME "dvlink-%016llx"

enum {
	POLLED_LANES = 16,
	/* A full lane holds several times this, so its sender is always told of room. */
	TELL_SLOTS = LANE_SLOTS / 8,
	TELL_BYTES = LANE_BYTES / 8,
	OWNER_LOCK =
		MAX_LANES, /* the byte that a segment's owner locks; a sender locks its lane's */
};

/* How far one end has got in a lane. Both counts run free. */
struct lane_position {
	uint32_t slots, bytes;
};

/* Our lane in a peer's segment. */
struct shm_link {
	struct lane_slot *next, *stop; /* up to there, slots are free and in one piece */
	struct lane *lane;
	struct lane_position put, taken;
	struct segment *segment;
	const struct wire_address *address;
	uint32_t number; /* of the lane */
	pid_t thread;	 /* of the peer, which its memory and files are reached through */
	int fd;		 /* the segment, until the peer's lane in ours shows whether it lives */
	int wake_fd;
	uint64_t guard;
	bool cannot_copy;
};

/* A peer's lane in ours. */
struct inbox {
	const struct lane_slot *next;
	uint32_t stamp; /* that it will have once filled */
	struct lane *lane;
	uint32_t taken_bytes, told_bytes;
	uint32_t number;
	uint64_t sender;
	struct peer *peer; /* once it has greeted us */
	struct inbox *next_polled;
};

struct shm {
	struct segment *segment;
	uint32_t polled_count; /* the lanes that had packets last, in the endpoint's list */
	struct table inboxes;  /* by lane */
	int fd, wake[2];
};

/* Steps the count of @bytes over a body that is too long for a slot, and returns where it lies. */
static inline uint8_t *lane_body(struct lane *lane, uint32_t *bytes, uint32_t len)
{
	const uint32_t span = (len + BODY_ALIGN - 1) & -BODY_ALIGN;
	uint32_t offset = *bytes % LANE_BYTES;

	if (dv_unlikely(offset + span > LANE_BYTES)) {
		*bytes += LANE_BYTES - offset;
		offset = 0;
	}
	*bytes += span;
	return lane->bytes + offset;
}

/* process.c */
/* A thread of the process that has the segment at @address, or 0. */
pid_t find_owner(const struct wire_address *address);
/*
 * Opens a file of that process if its name starts with @kind, or returns -1. It goes through
 * @thread, which it replaces with another if that has ended.
 */
int open_file_of(const struct wire_address *address, pid_t *thread, int fd, const char *kind);
/* Whether we can keep @fd open without leaving the program short of files. */
bool file_is_affordable(int fd);
/* Maps part of a segment, at @hint if it can, where no child of fork() will have it. Or NULL. */
void *segment_map(int fd, uint64_t offset, size_t size, void *hint);
/*
 * The lock belongs to the open file, and so lasts as long as a mapping of that does: until its
 * process unmaps it, ends or runs another program. That is the proof of a local peer's death.
 */
bool segment_lock(int fd, uint32_t byte, bool locked);
bool segment_is_locked(int fd, uint32_t byte);
/* False only if @thread is known not to be inside a copy. */
bool thread_may_be_copying(pid_t thread, bool patient);

/* link.c */
/* Returns why the segment at @address is out of reach, or 0. */
int shm_check(const struct wire_address *address);
/* Sets peer->shm, or returns why not. */
int shm_connect(struct dvl_endpoint *ep, struct peer *peer);
/* Leaves the lane, with our goodbye in it. */
void shm_disconnect(struct dvl_endpoint *ep, struct peer *peer);
/* Fails the session if the peer has gone or refuses it. Returns false then. */
bool shm_probe(struct dvl_endpoint *ep, struct peer *peer);
/* Returns where to put a body for shm_send(), or NULL if the lane is full. */
uint8_t *shm_reserve(struct shm_link *link, size_t len);
/* Returns 0, as shm_send() does, so that a caller can end in it. */
int shm_ring(struct shm_link *link);

/* The rest of shm_reserve() once the next slot is free, by the receiver's counts as last read. */
DV_ALWAYS_INLINE uint8_t *shm_reserve_body(struct shm_link *link, size_t len)
{
	uint32_t bytes = link->put.bytes;
	uint8_t *body;

	if (len <= SLOT_BODY)
		return link->next->body;
	body = lane_body(link->lane, &bytes, len);
	if (dv_unlikely(bytes - link->taken.bytes > LANE_BYTES))
		return NULL;
	link->put.bytes = bytes;
	return body;
}

/*
 * Sends the next @slot, which is filled but for its stamp.
 *
 * We store the stamp and then load @polled. A receiver that stops polling the lane clears @polled
 * and then loads the stamp. With sequential consistency, one of us sees the other's store.
 */
DV_ALWAYS_INLINE int shm_send(struct shm_link *link, struct lane_slot *slot)
{
	const struct lane *lane = link->lane;
	const uint32_t stamp = ++link->put.slots;

	link->next = slot + 1;
	atomic_store(&slot->stamp, stamp);
	return dv_likely(atomic_load(&lane->polled)) ? 0 : shm_ring(link);
}

/* copy.c */
/* Moves all pieces of @request. Returns -EOPNOTSUPP if the system does not let us. */
int shm_transfer(struct dvl_endpoint *ep, struct request *request);
void shm_help(struct dvl_endpoint *ep, struct peer *peer, const struct wire_help *help,
	      const uint8_t *message);
void shm_withdraw(struct dvl_endpoint *ep, struct peer *peer, bool injected_too);
void shm_show_region(struct shm *shm, const struct wire_key *key);
void shm_hide_region(struct shm *shm, const struct wire_key *key);
/* Returns once no copy is under way that endpoint @id, or with 0 any, had been allowed before. */
void shm_stop_copies(struct shm *shm, uint64_t id);

/* inbox.c */
int shm_open_segment(struct dvl_endpoint *ep);
void shm_close_segment(struct dvl_endpoint *ep);
/* Takes up to @most packets from each lane. Returns whether it did anything. */
bool shm_poll(struct dvl_endpoint *ep, int most);
/* The same for one lane, which must have a packet. */
void shm_take(struct dvl_endpoint *ep, struct inbox *inbox, int most);
/* Due after each TELL_SLOTS, which is also where the lane wraps, and each TELL_BYTES. */
void shm_tell_room(struct dvl_endpoint *ep, struct inbox *inbox);
/* Frees the lanes of senders that have died. */
void shm_check_senders(struct dvl_endpoint *ep);
void shm_adopt_inbox(struct dvl_endpoint *ep, struct peer *peer, uint32_t lane);
void shm_forget_inbox(struct peer *peer);
void shm_refuse(struct dvl_endpoint *ep, uint32_t lane, uint64_t sender);
void shm_arm(struct dvl_endpoint *ep);

DV_ALWAYS_INLINE bool inbox_has_packet(const struct inbox *inbox)
{
	return atomic_load(&inbox->next->stamp) == inbox->stamp;
}

#endif
