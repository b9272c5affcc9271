/* SPDX-License-Identifier: BSD-2-Clause */
/* Claims a lane in a peer's segment, fills it, and leaves it. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <lib/link/shm/shm.h>

#define SEGMENT_KIND "/memfd:dvlink-"

static int check_file(int fd, uint64_t id)
{
	const int seals = fcntl(fd, F_GET_SEALS);
	struct segment_header header;
	struct stat file;

	if (fstat(fd, &file) || file.st_uid != geteuid())
		return refuse(-EHOSTUNREACH, "the peer's shared segment belongs to another user");
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) || header.magic != WIRE_MAGIC)
		return refuse(-EPROTO, "the peer's shared segment is not one of dvlink");
	if (header.version != WIRE_VERSION)
		return refuse(-EPROTO, "the peer's shared segment has version %u, and ours has %u",
			      header.version, WIRE_VERSION);
	/* One that could shrink would turn our stores into signals. */
	if (header.id != id || header.size != sizeof(struct segment) ||
	    file.st_size < (off_t)sizeof(struct segment) || seals < 0 || !(seals & F_SEAL_SHRINK))
		return refuse(-EPROTO, "the peer's shared segment is damaged");
	return 0;
}

/* Returns the file, or a negative errno. */
static int open_segment(const struct wire_address *address, pid_t *thread)
{
	int fd, err;

	*thread = find_owner(address);
	if (!*thread)
		return refuse(-EHOSTUNREACH,
			      "the peer's shared memory is out of reach: process %u has closed it, "
			      "or is on another host, in another namespace or another user's",
			      address->pid);
	fd = open_file_of(address, thread, address->fd, SEGMENT_KIND);
	if (fd < 0)
		return refuse_errno("open the peer's shared segment");
	err = check_file(fd, address->id);
	if (err)
		close(fd);
	return err ? err : fd;
}

int shm_check(const struct wire_address *address)
{
	pid_t thread;
	const int fd = open_segment(address, &thread);

	return fd < 0 ? fd : close(fd);
}

/* The lock and the mapping that keeps it come first, so that no claimed lane is without them. */
static int try_lane(struct shm_link *link, int fd, uint32_t number, uint64_t id)
{
	uint64_t nobody = 0;
	int err = -EBUSY;

	if (atomic_load(&link->segment->senders[number]) || !segment_lock(fd, number, true))
		return err;
	if (fallocate(fd, 0, lane_offset(number + 1) - 1, 1) ||
	    !(link->lane = segment_map(fd, lane_offset(number), sizeof(struct lane), NULL)))
		err = refuse_errno("map a lane in the peer's shared segment");
	else if (atomic_compare_exchange_strong(&link->segment->senders[number], &nobody, id))
		return 0;
	else
		munmap(link->lane, sizeof(struct lane));
	link->lane = NULL;
	segment_lock(fd, number, false);
	return err;
}

/* Through a file of its own, which only the mapping keeps open. */
static int claim_lane(struct shm_link *link, const struct wire_address *address, uint64_t id)
{
	const int fd = open_file_of(address, &link->thread, address->fd, SEGMENT_KIND);
	_Atomic uint32_t *used = &link->segment->lanes_used;
	uint32_t number = 0;
	int err;

	if (fd < 0)
		return refuse_errno("open the peer's shared segment");
	while ((err = try_lane(link, fd, number, id)) == -EBUSY && ++number < MAX_LANES)
		continue;
	close(fd);
	if (err == -EBUSY)
		return refuse(-ENOSPC, "the peer's shared segment has no room for another sender");
	if (err)
		return err;
	for (uint32_t seen = *used; seen <= number;)
		if (atomic_compare_exchange_weak(used, &seen, number + 1))
			break;
	link->number = number;
	return 0;
}

static void link_free(struct shm_link *link)
{
	close_file(link->fd);
	close_file(link->wake_fd);
	if (link->lane)
		munmap(link->lane, sizeof(*link->lane));
	if (link->segment)
		munmap(link->segment, sizeof(*link->segment));
	free(link);
}

int shm_connect(struct dvl_endpoint *ep, struct peer *peer)
{
	const struct wire_address *address = &peer->contact->address;
	struct shm_link *link = allocate(sizeof(*link), "a local peer");
	int err;

	if (!link)
		return -ENOMEM;
	link->wake_fd = -1;
	link->address = address;
	err = link->fd = open_segment(address, &link->thread);
	if (link->fd >= 0) {
		link->segment = segment_map(link->fd, 0, sizeof(struct segment), NULL);
		err = link->segment ? claim_lane(link, address, ep->address.id)
				    : refuse_errno("map the peer's shared segment");
	}
	if (!link->segment || !link->lane) {
		link_free(link);
		return err;
	}
	link->guard = link->segment->header.guard;
	link->lane->session = peer->session;
	if (link->segment->header.wake_fd >= 0)
		link->wake_fd = open_file_of(address, &link->thread, link->segment->header.wake_fd,
					     "pipe:");
	if (link->wake_fd >= 0 && !file_is_affordable(link->wake_fd)) {
		close(link->wake_fd);
		link->wake_fd = -1;
	}
	peer->shm = link;
	return 0;
}

void shm_disconnect(struct dvl_endpoint *ep, struct peer *peer)
{
	struct shm_link *link = peer->shm;

	if (!link)
		return;
	link->lane->echo = peer->their_session;
	link->lane->credit = peer->expected;
	atomic_store(&link->lane->left, goodbye_flags(ep, peer));
	shm_ring(link);
	link_free(link);
	peer->shm = NULL;
}

/* That we cannot see a process proves nothing: it may have entered a namespace, for one. */
static bool lives(const struct dvl_endpoint *ep, const struct peer *peer)
{
	const struct shm_link *link = peer->shm;

	if (atomic_load(&link->segment->closed))
		return false;
	/* Its goodbye is written before its lock goes, so we look in the other order. */
	if (peer->inbox)
		return segment_is_locked(ep->shm->fd, peer->inbox->number) ||
		       atomic_load(&peer->inbox->lane->left);
	if (link->fd >= 0)
		return segment_is_locked(link->fd, OWNER_LOCK);
	if (!kill(link->address->pid, 0) || errno != ESRCH)
		return true;
	return find_owner(link->address);
}

bool shm_probe(struct dvl_endpoint *ep, struct peer *peer)
{
	if (!lives(ep, peer))
		session_lose(ep, peer, "it has closed or died");
	else if (atomic_load(&peer->shm->lane->refused))
		session_refused(ep, peer, "it has given us up, or cannot answer");
	return !peer->failure;
}

/* By what we last read of the receiver's counters. */
static uint8_t *find_room(struct shm_link *link, size_t len)
{
	const uint32_t at = link->put.slots % LANE_SLOTS,
		       used = link->put.slots - link->taken.slots;

	link->next = link->stop = &link->lane->slots[at];
	if (used >= LANE_SLOTS)
		return NULL;
	link->stop += LANE_SLOTS - MAX(at, used);
	return shm_reserve_body(link, len);
}

/* It looks at the receiver's progress when it must, and once more after asking for a notice. */
uint8_t *shm_reserve(struct shm_link *link, size_t len)
{
	struct lane *lane = link->lane;
	uint8_t *body = find_room(link, len);

	for (int looks = 0; !body && looks < 2; looks++) {
		if (looks && !atomic_load(&lane->stalled))
			atomic_store(&lane->stalled, 1);
		link->taken.slots = atomic_load(&lane->taken_slots);
		link->taken.bytes = atomic_load(&lane->taken_bytes);
		body = find_room(link, len);
	}
	return body;
}

/* If the pipe cannot be opened, the sleeper's timer finds the packet within probe_ms. */
static void wake(struct shm_link *link)
{
	int fd = link->wake_fd;

	if (fd < 0 && find_owner(link->address))
		fd = open_file_of(link->address, &link->thread, link->segment->header.wake_fd,
				  "pipe:");
	if (fd < 0 || write(fd, "", 1) != 1)
		atomic_store(&link->segment->sleeping, 1); /* another sender may do better */
	if (fd != link->wake_fd)
		close_file(fd);
}

int shm_ring(struct shm_link *link)
{
	struct segment *segment = link->segment;
	const uint32_t word = link->number / 64;

	atomic_fetch_or(&segment->rung[word], UINT64_C(1) << link->number % 64);
	atomic_fetch_or(&segment->bell, UINT64_C(1) << word % 64);
	if (atomic_load(&segment->sleeping) && atomic_exchange(&segment->sleeping, 0))
		wake(link);
	return 0;
}
