/* SPDX-License-Identifier: BSD-2-Clause */
/* Our own segment, and taking packets from its lanes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <lib/link/protocol/channel.h>

enum {
	/* A full lane holds several times this, so its sender is always told of room. */
	TELL_SLOTS = LANE_SLOTS / 8,
	TELL_BYTES = LANE_BYTES / 8,
};

int shm_open_segment(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm = calloc(1, sizeof(*shm));
	char name[32];

	if (!shm)
		return refuse_memory();
	shm->end = shm->inboxes;
	shm->wake[0] = shm->wake[1] = -1;
	snprintf(name, sizeof(name), SEGMENT_NAME, (unsigned long long)ep->address.id);
	shm->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (shm->fd < 0 || fchmod(shm->fd, S_IRUSR | S_IWUSR) ||
	    ftruncate(shm->fd, sizeof(struct segment)) ||
	    fcntl(shm->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return refuse_errno("create a shared segment");
	if (ep->epoll_fd >= 0 &&
	    (pipe2(shm->wake, O_CLOEXEC | O_NONBLOCK) || waiting_add(ep, shm->wake[0])))
		return refuse_errno("create a pipe to be woken through");
	shm->segment = segment_map(shm->fd);
	if (!shm->segment)
		return refuse_errno("map a shared segment");
	shm->segment->header = (struct segment_header){ WIRE_MAGIC, WIRE_VERSION, shm->wake[1],
							sizeof(struct segment), ep->address.id };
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

	inbox->told_bytes = inbox->taken.bytes;
	atomic_store(&lane->taken_slots, inbox->taken.slots);
	atomic_store(&lane->taken_bytes, inbox->taken.bytes);
	if (!atomic_load(&lane->stalled))
		return;
	atomic_store(&lane->stalled, 0);
	peer = peer_find(ep, inbox->sender);
	if (peer)
		shm_wake(peer->shm);
}

static __attribute__((cold)) void break_off(struct dvl_endpoint *ep, struct inbox *inbox)
{
	struct peer *peer = peer_find(ep, inbox->sender);

	inbox->stamp = UINT64_MAX;
	ep->counters.rejected_packets++;
	atomic_store(&inbox->lane->refused, 1);
	if (peer && peer->state != PEER_IDLE)
		peer_give_up(ep, peer, -EPROTO, "its lane in our shared segment is damaged");
}

void shm_take(struct dvl_endpoint *ep, struct inbox *inbox, int most)
{
	do {
		const struct lane_slot *slot = inbox->next;
		const uint32_t len = atomic_load_explicit(&slot->len, memory_order_relaxed);
		const uint8_t *body = slot->body;

		if (len > SLOT_BODY) {
			if (dv_unlikely(len > MAX_BODY)) {
				break_off(ep, inbox);
				return;
			}
			body = lane_body(inbox->lane, &inbox->taken, len);
		}
		channel_arrived(ep, &slot->header, body, len);
		inbox->next = &inbox->lane->slots[++inbox->taken.slots % LANE_SLOTS];
		inbox->stamp = inbox->taken.slots + 1;
		if (dv_unlikely(!(inbox->taken.slots % TELL_SLOTS) ||
				inbox->taken.bytes - inbox->told_bytes >= TELL_BYTES))
			tell_room(ep, inbox);
	} while (inbox_has_packet(inbox) && --most);
}

void shm_free_lanes(struct dvl_endpoint *ep, bool ask_system)
{
	struct shm *shm = ep->shm;

	for (struct inbox *inbox = shm->inboxes; inbox != shm->end;) {
		struct lane *lane = inbox->lane;
		const uint32_t pid = ask_system ? atomic_load(&lane->pid) : 0;

		if (!atomic_load(&lane->left) &&
		    (!pid || segment_exists(pid, lane->fd, inbox->sender))) {
			inbox++;
			continue;
		}
		if (inbox_has_packet(inbox))
			shm_take(ep, inbox, LANE_SLOTS);
		if (fallocate(shm->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			      (char *)lane - (char *)shm->segment, sizeof(*lane)))
			memset(lane, 0, sizeof(*lane));
		*inbox = *--shm->end;
		shm->adopted[lane - shm->segment->lanes] = false;
		atomic_store(&shm->segment->senders[lane - shm->segment->lanes], 0);
	}
}

void shm_adopt_lanes(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm;

	shm->claims = atomic_load(&shm->segment->claims);
	for (int i = 0; i < SEGMENT_LANES; i++) {
		const uint64_t sender = atomic_load(&shm->segment->senders[i]);
		struct lane *lane = &shm->segment->lanes[i];

		if (!sender || shm->adopted[i])
			continue;
		shm->adopted[i] = true;
		*shm->end++ = (struct inbox){ lane->slots, 1, lane, .sender = sender };
	}
	/* What a sender left in an old lane comes before what it sends in a new one. */
	shm_free_lanes(ep, false);
}

void shm_refuse(struct shm *shm, uint64_t sender)
{
	for (const struct inbox *inbox = shm->inboxes; inbox != shm->end; inbox++)
		if (inbox->sender == sender)
			atomic_store(&inbox->lane->refused, 1);
}

void shm_arm(struct shm *shm)
{
	char bytes[64];

	while (read(shm->wake[0], bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	atomic_store(&shm->segment->sleeping, 1);
}
