/* SPDX-License-Identifier: BSD-2-Clause */
/* Our own segment, and taking packets from its lanes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "channel.h"

enum {
	POLL_BATCH = 32,
	/* A full lane holds several times this, so its sender is always told of room. */
	TELL_SLOTS = LANE_SLOTS / 8,
	TELL_BYTES = LANE_BYTES / 8,
};

int shm_open_segment(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm = calloc(1, sizeof(*shm));
	struct segment *segment;
	char name[32];

	if (!shm)
		return refuse_memory();
	shm->wake[0] = shm->wake[1] = -1;
	snprintf(name, sizeof(name), SEGMENT_NAME, (unsigned long long)ep->address.id);
	shm->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (shm->fd < 0 || fchmod(shm->fd, S_IRUSR | S_IWUSR) ||
	    ftruncate(shm->fd, sizeof(*segment)) ||
	    fcntl(shm->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return refuse_errno("create a shared segment");
	if (ep->epoll_fd >= 0 &&
	    (pipe2(shm->wake, O_CLOEXEC | O_NONBLOCK) || waiting_add(ep, shm->wake[0])))
		return refuse_errno("create a pipe to be woken through");
	segment = mmap(NULL, sizeof(*segment), PROT_READ | PROT_WRITE, MAP_SHARED, shm->fd, 0);
	if (segment == MAP_FAILED)
		return refuse_errno("map a shared segment");
	madvise(segment, sizeof(*segment), MADV_DONTFORK);
	madvise(segment, sizeof(*segment), MADV_DONTDUMP);
	segment->header = (struct segment_header){ WIRE_MAGIC, WIRE_VERSION, shm->wake[1],
						   sizeof(*segment), ep->address.id };
	shm->segment = segment;
	ep->address.transports |= DVL_OVER_SHM;
	ep->address.pid = getpid();
	ep->address.fd = shm->fd;
	return 0;
}

void shm_close_segment(struct shm *shm)
{
	if (!shm)
		return;
	if (shm->segment)
		munmap(shm->segment, sizeof(*shm->segment));
	close_file(shm->fd);
	close_file(shm->wake[0]);
	close_file(shm->wake[1]);
	free(shm);
}

static void tell_room(struct dvl_endpoint *ep, struct inbox *inbox)
{
	struct lane *lane = inbox->lane;
	struct peer *peer;

	inbox->told = inbox->taken;
	atomic_store(&lane->taken_slots, inbox->taken.slots);
	atomic_store(&lane->taken_bytes, inbox->taken.bytes);
	if (!atomic_load(&lane->stalled))
		return;
	atomic_store(&lane->stalled, 0);
	peer = peer_find(ep, inbox->sender);
	if (peer && peer->shm)
		shm_wake(peer->shm);
}

static __attribute__((cold)) void break_off(struct dvl_endpoint *ep, struct inbox *inbox)
{
	struct peer *peer = peer_find(ep, inbox->sender);

	inbox->broken = true;
	ep->counters.rejected_packets++;
	atomic_store(&inbox->lane->refused, 1);
	if (peer && peer->state != PEER_IDLE)
		peer_give_up(ep, peer, -EPROTO, "its lane in our shared segment is damaged");
}

DV_ALWAYS_INLINE const struct lane_slot *next_slot(const struct inbox *inbox)
{
	const struct lane_slot *slot = &inbox->lane->slots[inbox->taken.slots % LANE_SLOTS];
	const uint32_t stamp = atomic_load(&slot->stamp);

	return stamp == inbox->taken.slots + 1 && !inbox->broken ? slot : NULL;
}

static void take_packets(struct dvl_endpoint *ep, struct inbox *inbox, int most)
{
	for (const struct lane_slot *slot; most-- && (slot = next_slot(inbox));) {
		/* Each is read once, as the sender could change it after our check. */
		const uint32_t len = *(const volatile uint32_t *)&slot->len;
		const struct wire_header header = slot->header;
		const uint8_t *body = slot->body;

		atomic_signal_fence(memory_order_seq_cst);

		if (dv_unlikely(len > MAX_BODY)) {
			break_off(ep, inbox);
			return;
		}
		if (len > SLOT_BODY)
			body = lane_body(inbox->lane, &inbox->taken, len);
		channel_arrived(ep, header, body, len);
		inbox->taken.slots++;
		if (inbox->taken.slots - inbox->told.slots >= TELL_SLOTS ||
		    inbox->taken.bytes - inbox->told.bytes >= TELL_BYTES)
			tell_room(ep, inbox);
	}
}

static bool sender_is_gone(const struct inbox *inbox, bool ask_system)
{
	const uint32_t pid = atomic_load(&inbox->lane->pid);

	return atomic_load(&inbox->lane->left) ||
	       (ask_system && pid && !segment_exists(pid, inbox->lane->fd, inbox->sender));
}

static void free_lanes(struct dvl_endpoint *ep, bool ask_system)
{
	struct shm *shm = ep->shm;

	for (uint32_t i = shm->inbox_count; i--;) {
		struct inbox *inbox = &shm->inboxes[i];
		const size_t index = inbox->lane - shm->segment->lanes;

		if (!sender_is_gone(inbox, ask_system))
			continue;
		take_packets(ep, inbox, LANE_SLOTS);
		if (fallocate(shm->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			      (char *)inbox->lane - (char *)shm->segment, sizeof(struct lane)))
			memset(inbox->lane, 0, sizeof(struct lane));
		*inbox = shm->inboxes[--shm->inbox_count];
		shm->adopted[index] = false;
		atomic_store(&shm->segment->senders[index], 0);
	}
}

static void adopt_lanes(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm;

	shm->claims = atomic_load(&shm->segment->claims);
	for (int i = 0; i < SEGMENT_LANES; i++) {
		const uint64_t sender = atomic_load(&shm->segment->senders[i]);

		if (!sender || shm->adopted[i])
			continue;
		shm->adopted[i] = true;
		shm->inboxes[shm->inbox_count++] =
			(struct inbox){ .lane = &shm->segment->lanes[i], .sender = sender };
	}
	free_lanes(ep, false);
}

DV_ALWAYS_INLINE bool poll_lanes(struct dvl_endpoint *ep, int most)
{
	struct shm *shm = ep->shm;
	bool worked = false;

	if (dv_unlikely(atomic_load(&shm->segment->claims) != shm->claims)) {
		adopt_lanes(ep);
		worked = true;
	}
	for (uint32_t i = 0; i < shm->inbox_count; i++) {
		if (next_slot(&shm->inboxes[i])) {
			take_packets(ep, &shm->inboxes[i], most);
			worked = true;
		}
	}
	return worked;
}

bool shm_poll(struct dvl_endpoint *ep)
{
	return poll_lanes(ep, POLL_BATCH);
}

void shm_drain(struct dvl_endpoint *ep)
{
	poll_lanes(ep, LANE_SLOTS);
}

void shm_reap(struct dvl_endpoint *ep)
{
	free_lanes(ep, true);
}

void shm_refuse(struct shm *shm, uint64_t sender)
{
	for (uint32_t i = 0; i < shm->inbox_count; i++)
		if (shm->inboxes[i].sender == sender)
			atomic_store(&shm->inboxes[i].lane->refused, 1);
}

void shm_arm(struct shm *shm)
{
	char bytes[64];

	while (read(shm->wake[0], bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	atomic_store(&shm->segment->sleeping, 1);
}
