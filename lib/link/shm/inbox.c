/* SPDX-License-Identifier: BSD-2-Clause */
/* Our own segment, and taking packets from its lanes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <lib/link/protocol/channel.h>

/* Where no other process is likely to have memory, which makes the guard word tell them apart. */
static void *random_place(void)
{
	return (void *)(UINT64_C(1) << 45 | (random_word() >> 19 & -MAPPING_ALIGN));
}

/* Through a file of its own, so that the mapping keeps our lock and no child of fork() does. */
static int map_and_lock(struct shm *shm)
{
	char path[64];
	int fd, err = 0;

	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", shm->fd);
	fd = open(path, O_RDWR | O_CLOEXEC);
	/* Without /proc no peer will find the segment either. */
	if (fd < 0 && errno == ENOENT)
		fd = fcntl(shm->fd, F_DUPFD_CLOEXEC, 0);
	if (fd >= 0 && segment_lock(fd, OWNER_LOCK, true))
		shm->segment = segment_map(fd, 0, sizeof(struct segment), random_place());
	if (!shm->segment)
		err = refuse_errno("map a shared segment");
	close_file(fd);
	return err;
}

int shm_open_segment(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm = calloc(1, sizeof(*shm));
	char name[32];
	int err;

	if (!shm)
		return refuse_memory();
	shm->wake[0] = shm->wake[1] = -1;
	snprintf(name, sizeof(name), SEGMENT_NAME, (unsigned long long)ep->address.id);
	shm->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (shm->fd < 0 || fchmod(shm->fd, S_IRUSR | S_IWUSR) ||
	    ftruncate(shm->fd, lane_offset(0)) ||
	    fcntl(shm->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		return refuse_errno("create a shared segment");
	if (ep->epoll_fd >= 0 &&
	    (pipe2(shm->wake, O_CLOEXEC | O_NONBLOCK) || waiting_add(ep, shm->wake[0])))
		return refuse_errno("create a pipe to be woken through");
	err = map_and_lock(shm);
	if (!shm->segment)
		return err;
	shm->segment->header = (struct segment_header){ .magic = WIRE_MAGIC,
							.version = WIRE_VERSION,
							.wake_fd = shm->wake[1],
							.size = sizeof(struct segment),
							.id = ep->address.id,
							.guard = (uintptr_t)&shm->segment->guard };
	ep->bell = &shm->segment->bell;
	ep->address.transports |= DVL_OVER_SHM;
	ep->address.pid = getpid();
	ep->address.fd = shm->fd;
	return 0;
}

void shm_close_segment(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm;

	if (!shm)
		return;
	for (uint32_t i = 0; i < shm->inboxes.count; i++) {
		const struct inbox *inbox = shm->inboxes.items[i];

		if (inbox)
			munmap(inbox->lane, sizeof(*inbox->lane));
	}
	table_free(&shm->inboxes);
	if (shm->segment)
		munmap(shm->segment, sizeof(*shm->segment));
	close_file(shm->fd);
	close_file(shm->wake[0]);
	close_file(shm->wake[1]);
	free(shm);
}

void shm_tell_room(struct dvl_endpoint *ep, struct inbox *inbox)
{
	const uint32_t taken = inbox->stamp - 1;
	struct lane *lane = inbox->lane;

	inbox->next = &lane->slots[taken % LANE_SLOTS];
	inbox->told_bytes = inbox->taken_bytes;
	atomic_store_explicit(&lane->taken_slots, taken, memory_order_release);
	atomic_store(&lane->taken_bytes, inbox->taken_bytes);
	/* Without a peer it has yet to be greeted, which serves as well. */
	if (atomic_load(&lane->stalled) && atomic_exchange(&lane->stalled, 0) && inbox->peer)
		peer_owe(ep, inbox->peer, OWES_CREDIT);
}

static __attribute__((cold)) void break_off(struct dvl_endpoint *ep, struct inbox *inbox)
{
	static const struct lane_slot never_filled;

	inbox->next = &never_filled;
	inbox->stamp = 1;
	ep->counters.rejected_packets++;
	atomic_store(&inbox->lane->refused, 1);
	if (inbox->peer)
		session_fail(ep, inbox->peer, -EPROTO, "its lane in our shared segment is damaged");
}

void shm_take(struct dvl_endpoint *ep, struct inbox *inbox, int most)
{
	do {
		const struct lane_slot *slot = inbox->next;
		const uint32_t len = atomic_load_explicit(&slot->len, memory_order_relaxed);
		const uint8_t *body = slot->body;

		if (dv_unlikely(len > SLOT_BODY)) {
			if (dv_unlikely(len > MAX_BODY)) {
				break_off(ep, inbox);
				return;
			}
			body = lane_body(inbox->lane, &inbox->taken_bytes, len);
		}
		channel_receive(ep, &slot->header, body, len, inbox->number);
		inbox->next++;
		if (!(inbox->stamp++ % TELL_SLOTS) ||
		    inbox->taken_bytes - inbox->told_bytes >= TELL_BYTES)
			shm_tell_room(ep, inbox);
	} while (inbox_has_packet(inbox) && --most);
}

static void take_all(struct dvl_endpoint *ep, struct inbox *inbox)
{
	if (inbox_has_packet(inbox))
		shm_take(ep, inbox, LANE_SLOTS);
}

/* The inbox of a lane that has a sender, made on first sight. NULL if that fails for now. */
static struct inbox *inbox_of(struct shm *shm, uint32_t number)
{
	const uint64_t sender = atomic_load(&shm->segment->senders[number]);
	struct inbox *inbox = table_get(&shm->inboxes, number);
	struct stat file;

	if (inbox || !sender)
		return inbox;
	while (shm->inboxes.count <= number)
		if (!table_append(&shm->inboxes, NULL, MAX_LANES))
			return NULL;
	if (fstat(shm->fd, &file) || (uint64_t)file.st_size < lane_offset(number + 1))
		return NULL;
	inbox = malloc(sizeof(*inbox));
	if (!inbox)
		return NULL;
	*inbox = (struct inbox){ .stamp = 1, .number = number, .sender = sender };
	inbox->lane = segment_map(shm->fd, lane_offset(number), sizeof(struct lane), NULL);
	if (!inbox->lane) {
		free(inbox);
		return NULL;
	}
	inbox->next = inbox->lane->slots;
	return shm->inboxes.items[number] = inbox;
}

/* Returns the link to it among the polled lanes, or their end. */
static struct inbox **place_of(struct dvl_endpoint *ep, const struct inbox *inbox)
{
	struct inbox **at = &ep->lanes;

	while (*at && *at != inbox)
		at = &(*at)->next_polled;
	return at;
}

static void stop_polling(struct dvl_endpoint *ep, struct inbox *inbox)
{
	struct inbox **at = place_of(ep, inbox);

	if (!*at)
		return;
	*at = inbox->next_polled;
	inbox->next_polled = NULL;
	ep->shm->polled_count--;
}

static void start_polling(struct dvl_endpoint *ep, struct inbox *inbox)
{
	struct shm *shm = ep->shm;
	struct inbox **at = place_of(ep, inbox), *oldest = ep->lanes;

	shm->polled_count += !*at;
	*at = inbox;
	if (shm->polled_count > POLLED_LANES) {
		stop_polling(ep, oldest);
		atomic_store(&oldest->lane->polled, 0);
		take_all(ep, oldest);
	}
	atomic_store(&inbox->lane->polled, 1);
}

/* Its sender has left or died. What it had sent is taken first. */
static void free_lane(struct dvl_endpoint *ep, struct inbox *inbox)
{
	struct shm *shm = ep->shm;
	struct lane *lane = inbox->lane;
	const uint32_t left = atomic_load(&lane->left);
	const struct wire_greeting goodbye = { .from.id = inbox->sender,
					       .session = lane->session,
					       .echo = lane->echo,
					       .flags = GREETING_GOODBYE |
							(left ?: GREETING_CLOSED) };

	take_all(ep, inbox);
	greeting_defer_goodbye(ep, &goodbye, lane->credit);
	stop_polling(ep, inbox);
	if (inbox->peer)
		shm_forget_inbox(inbox->peer);
	for (int i = 0; i < COPY_SLOTS; i++) {
		uint64_t copier = atomic_load(&shm->segment->copiers[i]);

		if (copier && (copier >> COPIER_THREAD_BITS) % MAX_LANES == inbox->number)
			atomic_compare_exchange_strong(&shm->segment->copiers[i], &copier, 0);
	}
	if (fallocate(shm->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		      lane_offset(inbox->number), lane_offset(1) - lane_offset(0)))
		memset(lane, 0, sizeof(*lane));
	munmap(lane, sizeof(*lane));
	shm->inboxes.items[inbox->number] = NULL;
	atomic_store(&shm->segment->senders[inbox->number], 0);
	free(inbox);
}

static void answer_lane(struct dvl_endpoint *ep, uint32_t number, int most)
{
	struct inbox *inbox = inbox_of(ep->shm, number);

	if (inbox && atomic_load(&inbox->lane->left)) {
		free_lane(ep, inbox);
	} else if (inbox) {
		start_polling(ep, inbox);
		if (inbox_has_packet(inbox))
			shm_take(ep, inbox, most);
	}
}

static uint32_t lanes_used(const struct segment *segment)
{
	return least(atomic_load(&segment->lanes_used), MAX_LANES);
}

static void answer_bell(struct dvl_endpoint *ep, int most)
{
	struct segment *segment = ep->shm->segment;

	FOR_EACH_BIT(first, atomic_exchange(&segment->bell, 0))
		for (uint32_t word = first; word * 64 < lanes_used(segment); word += 64)
			FOR_EACH_BIT(bit, atomic_exchange(&segment->rung[word], 0))
				answer_lane(ep, word * 64 + bit, most);
}

bool shm_poll(struct dvl_endpoint *ep, int most)
{
	bool worked = atomic_load(&ep->shm->segment->bell);

	if (worked)
		answer_bell(ep, most);
	for (struct inbox *inbox = ep->lanes; inbox; inbox = inbox->next_polled) {
		if (inbox_has_packet(inbox)) {
			shm_take(ep, inbox, most);
			worked = true;
		}
	}
	return worked;
}

/* It also finds the packet of a sender that was stopped before it could ring. */
void shm_check_senders(struct dvl_endpoint *ep)
{
	for (uint32_t i = 0; i < lanes_used(ep->shm->segment); i++) {
		struct inbox *inbox = inbox_of(ep->shm, i);

		if (!inbox)
			continue;
		if (!segment_is_locked(ep->shm->fd, i) || atomic_load(&inbox->lane->left))
			free_lane(ep, inbox);
		else
			take_all(ep, inbox);
	}
}

/* The lane may have been freed, and even claimed again, since the packet came through it. */
static struct inbox *inbox_from(const struct dvl_endpoint *ep, uint32_t lane, uint64_t sender)
{
	struct inbox *inbox = table_get(&ep->shm->inboxes, lane);

	return inbox && inbox->sender == sender ? inbox : NULL;
}

void shm_adopt_inbox(struct dvl_endpoint *ep, struct peer *peer, uint32_t lane)
{
	struct inbox *inbox = inbox_from(ep, lane, peer->id);

	if (!inbox || inbox->lane->session != peer->their_session)
		return;
	inbox->peer = peer;
	peer->inbox = inbox;
	if (peer->shm) {
		close_file(peer->shm->fd);
		peer->shm->fd = -1;
	}
}

void shm_forget_inbox(struct peer *peer)
{
	if (peer->inbox)
		peer->inbox->peer = NULL;
	peer->inbox = NULL;
}

void shm_refuse(struct dvl_endpoint *ep, uint32_t lane, uint64_t sender)
{
	const struct inbox *inbox = inbox_from(ep, lane, sender);

	if (inbox)
		atomic_store(&inbox->lane->refused, 1);
}

/* The lanes stay in the list, and the first ring of each sets its flag again. */
void shm_arm(struct dvl_endpoint *ep)
{
	struct shm *shm = ep->shm;
	char bytes[64];

	while (read(shm->wake[0], bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	for (struct inbox *inbox = ep->lanes; inbox; inbox = inbox->next_polled)
		if (atomic_load(&inbox->lane->polled))
			atomic_store(&inbox->lane->polled, 0);
	atomic_store(&shm->segment->sleeping, 1);
}
