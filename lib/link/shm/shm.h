/* SPDX-License-Identifier: BSD-2-Clause */
/* The shared-memory transport: reaching a peer's segment (shm_out.c), and our own (shm_in.c). */
#ifndef LINK_SHM_H
#define LINK_SHM_H

#include <lib/link/endpoint.h>

#define SEGMENT_NAME "dvlink-%016llx"

/* How far one end has got in a lane. Both counts run free. */
struct lane_position {
	uint32_t slots, bytes;
};

/* Our lane in a peer's segment. */
struct shm_link {
	struct lane_slot *next;
	struct lane *lane;
	struct lane_position put, taken;
	int wake_fd;
	bool can_fetch;
	struct segment *segment;
};

/* A peer's lane in ours. */
struct inbox {
	const struct lane_slot *next;
	uint64_t
		stamp; /* that it will have when it is filled. In a broken lane none can equal it */
	struct lane *lane;
	struct lane_position taken;
	uint32_t told_bytes;
	uint64_t sender;
};

struct shm {
	struct segment *segment;
	struct inbox *end; /* of those in use */
	uint32_t claims;
	int fd, wake[2];
	bool adopted[SEGMENT_LANES];
	struct inbox inboxes[SEGMENT_LANES];
};

/* Steps @at over a body of @len bytes that is too long for a slot, and returns where it lies. */
static inline uint8_t *lane_body(struct lane *lane, struct lane_position *at, uint32_t len)
{
	const uint32_t span = (len + BODY_ALIGN - 1) & -BODY_ALIGN;
	uint32_t offset = at->bytes % LANE_BYTES;

	if (offset + span > LANE_BYTES) {
		at->bytes += LANE_BYTES - offset;
		offset = 0;
	}
	at->bytes += span;
	return lane->bytes + offset;
}

/* shm_out.c */
/* Whether that process still holds the segment of endpoint @id as that file. */
bool segment_exists(uint32_t pid, uint32_t fd, uint64_t id);
struct segment *segment_map(int fd);
/* Returns why the segment at @address is out of reach, or 0. */
int shm_check(const struct wire_address *address);
/* Sets peer->shm, or leaves an error text. */
void shm_connect(struct dvl_endpoint *ep, struct peer *peer);
void shm_disconnect(struct peer *peer);
bool shm_lives(const struct peer *peer);
/* Whether the peer has been taking what we send. */
bool shm_keeps_up(const struct shm_link *link);
uint8_t *shm_reserve_slowly(struct shm_link *link, size_t len);
void shm_wake_sleeper(struct shm_link *link);

DV_ALWAYS_INLINE bool shm_has_slot(const struct shm_link *link, size_t len)
{
	return len <= SLOT_BODY && link->put.slots - link->taken.slots < LANE_SLOTS;
}

/* Returns where to put a body for shm_send(), or NULL if the lane is full. */
DV_ALWAYS_INLINE uint8_t *shm_reserve(struct shm_link *link, size_t len)
{
	return shm_has_slot(link, len) ? link->next->body : shm_reserve_slowly(link, len);
}

/* shm_wake() must follow. A sleeper stores its flag and then loads the stamp, so one of us sees. */
DV_ALWAYS_INLINE void shm_send(struct shm_link *link, struct wire_header header, size_t len)
{
	struct lane_slot *slot = link->next;
	const uint32_t stamp = link->put.slots + 1;

	slot->header = header;
	atomic_store_explicit(&slot->len, len, memory_order_relaxed);
	if (link->wake_fd < 0)
		atomic_store_explicit(&slot->stamp, stamp, memory_order_release);
	else
		atomic_store(&slot->stamp, stamp);
	link->put.slots = stamp;
	link->next = &link->lane->slots[stamp % LANE_SLOTS];
}

DV_ALWAYS_INLINE void shm_wake(struct shm_link *link)
{
	if (link && dv_unlikely(atomic_load(&link->segment->sleeping)))
		shm_wake_sleeper(link);
}

/* shm_copy.c */
/* Returns -EOPNOTSUPP if the peer is not local, or the system does not let us read the peer's
 * memory. */
int shm_fetch(struct dvl_endpoint *ep, struct peer *peer, uint8_t *to, size_t len,
	      const struct wire_offer *offer);
void shm_help(struct dvl_endpoint *ep, const struct peer *peer, const struct wire_help *help,
	      const uint8_t *message);

/* shm_in.c */
int shm_open_segment(struct dvl_endpoint *ep);
void shm_close_segment(struct shm *shm);
void shm_adopt_lanes(struct dvl_endpoint *ep);
void shm_take(struct dvl_endpoint *ep, struct inbox *inbox, int most);
/* Frees the lanes of senders that have left, and with @ask_system of those that died. */
void shm_free_lanes(struct dvl_endpoint *ep, bool ask_system);
void shm_refuse(struct shm *shm, uint64_t sender);
void shm_arm(struct shm *shm);

DV_ALWAYS_INLINE bool inbox_has_packet(const struct inbox *inbox)
{
	return atomic_load(&inbox->next->stamp) == inbox->stamp;
}

/* Takes up to @most packets from each lane. Returns whether it did anything. */
DV_ALWAYS_INLINE bool shm_poll(struct dvl_endpoint *ep, int most)
{
	struct shm *shm = ep->shm;
	bool worked = atomic_load(&shm->segment->claims) != shm->claims;

	if (dv_unlikely(worked))
		shm_adopt_lanes(ep);
	for (struct inbox *inbox = shm->inboxes; inbox != shm->end; inbox++) {
		if (inbox_has_packet(inbox)) {
			shm_take(ep, inbox, most);
			worked = true;
		}
	}
	return worked;
}

#endif
